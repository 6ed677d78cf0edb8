use skep_hiveql::{error_without_secrets, parse_command, render_error, without_secrets};

#[test]
fn secrets_are_hidden_and_nothing_else() {
    let cases = [
        ("create user ann identified by 'hunter2'", "create user ann identified by (hidden)"),
        ("create usr ann identified /* a */ by hunter2", "create usr ann identified /* a */ by (hidden)"),
        ("alter user ann identifed by 'hunter2", "alter user ann identifed by (hidden)"),
        ("create user ann with password \"hunter2\"", "create user ann with password (hidden)"),
        ("select 1 create user ann identified 'hunter2'", "select 1 create user ann identified (hidden)"),
        ("explain create user a identified by 'hunter2'", "explain create user a identified by (hidden)"),
        ("-- a=b\nset hivevar:db_password==hunter2", "-- a=b\nset hivevar:db_password=(hidden)"),
        (
            "alter table t set tblproperties ('db.password' = 'hunter2', 'a' = 'b')",
            "alter table t set tblproperties ('db.password' = '(hidden)', 'a' = 'b')",
        ),
        ("dfs -ls s3a://KEY:hun/ter2@bucket/a", "dfs -ls s3a://(hidden)@bucket/a"),
        ("set url=jdbc:mysql://h:3306/d?password=hunter2&a=b", "set url=jdbc:mysql://h:3306/d?password=(hidden)&a=b"),
    ];
    for (text, shown) in cases {
        assert_eq!(without_secrets(text), shown);
        if let Err(error) = parse_command(text) {
            let told = render_error(&error_without_secrets(error, text), shown, Default::default());
            assert!(!told.contains("ter2"), "{told}");
        }
    }
    for text in [
        "create table logins (password string comment 'hashed') row format delimited fields terminated by ','",
        "select user from t where password = 'x' and identified group by user",
        "alter user ann no password",
        "set a=the password=x",
        "load data inpath 'hdfs://nn:8020/user/ann@corp/token=1' into table t",
        "",
    ] {
        assert_eq!(without_secrets(text), text);
    }
}
