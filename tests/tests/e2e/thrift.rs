//! The two Thrift services, spoken to through Apache's own library. `ops/clients` has the real clients.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

use ::thrift::protocol::{
    TBinaryInputProtocol, TBinaryOutputProtocol, TFieldIdentifier, TInputProtocol, TListIdentifier, TMessageIdentifier,
    TMessageType, TOutputProtocol, TType,
};

use self::Value::{Bool, Int, List, Long, Struct};
use crate::home::Home;
use crate::server::{ENDLESS, Server, eventually};

#[derive(Debug, Clone, PartialEq)]
enum Value {
    Bool(bool),
    Int(i32),
    Long(i64),
    Bytes(Vec<u8>),
    List(Vec<Value>),
    Struct(BTreeMap<i16, Value>),
    Other,
}

fn text(text: &str) -> Value {
    Value::Bytes(text.into())
}

/// A struct whose fields are numbered from 1. `Other` leaves one out.
fn of<const N: usize>(fields: [Value; N]) -> Value {
    Struct((1..).zip(fields).filter(|(_, value)| *value != Value::Other).collect())
}

impl Value {
    fn at(&self, path: &[i16]) -> &Self {
        path.iter().fold(self, |value, id| match value {
            Struct(fields) if fields.contains_key(id) => &fields[id],
            List(items) => &items[*id as usize],
            _ => panic!("{self:?} has no {path:?}"),
        })
    }

    fn text(&self) -> String {
        let Self::Bytes(bytes) = self else { panic!("{self:?} is no text") };
        String::from_utf8_lossy(bytes).into_owned()
    }

    fn kind(&self) -> TType {
        match self {
            Bool(_) => TType::Bool,
            Int(_) => TType::I32,
            Long(_) => TType::I64,
            Self::Bytes(_) => TType::String,
            List(_) => TType::List,
            _ => TType::Struct,
        }
    }

    fn write(&self, out: &mut dyn TOutputProtocol) -> ::thrift::Result<()> {
        match self {
            Bool(value) => out.write_bool(*value),
            Int(value) => out.write_i32(*value),
            Long(value) => out.write_i64(*value),
            Self::Bytes(bytes) => out.write_bytes(bytes),
            List(items) => {
                out.write_list_begin(&TListIdentifier::new(items[0].kind(), items.len() as i32))?;
                items.iter().try_for_each(|item| item.write(out))
            }
            Struct(fields) => {
                for (id, value) in fields {
                    out.write_field_begin(&TFieldIdentifier::new("", value.kind(), *id))?;
                    value.write(out)?;
                }
                out.write_field_stop()
            }
            Self::Other => Ok(()),
        }
    }

    fn read(kind: TType, input: &mut dyn TInputProtocol) -> ::thrift::Result<Self> {
        Ok(match kind {
            TType::Bool => Bool(input.read_bool()?),
            TType::I32 => Int(input.read_i32()?),
            TType::I64 => Long(input.read_i64()?),
            TType::String => Self::Bytes(input.read_bytes()?),
            TType::List => {
                let list = input.read_list_begin()?;
                List((0..list.size).map(|_| Self::read(list.element_type, input)).collect::<Result<_, _>>()?)
            }
            TType::Struct => {
                let mut fields = BTreeMap::new();
                loop {
                    match input.read_field_begin()? {
                        TFieldIdentifier { field_type: TType::Stop, .. } => break Struct(fields),
                        field => fields.insert(field.id.unwrap(), Self::read(field.field_type, input)?),
                    };
                }
            }
            other => input.skip(other).map(|()| Self::Other)?,
        })
    }
}

fn message(method: &str, arguments: &Value) -> Vec<u8> {
    let mut out = TBinaryOutputProtocol::new(Vec::new(), true);
    out.write_message_begin(&TMessageIdentifier::new(method, TMessageType::Call, 7)).unwrap();
    arguments.write(&mut out).unwrap();
    out.transport
}

fn framed(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

fn sasl(mechanism: &str, user: &str, password: &str) -> Vec<u8> {
    [vec![1], framed(mechanism.as_bytes()), vec![2], framed(format!("\0{user}\0{password}").as_bytes())].concat()
}

struct Client {
    socket: TcpStream,
    is_framed: bool,
}

impl Client {
    fn new(address: &str) -> Self {
        Self { socket: TcpStream::connect(address).unwrap(), is_framed: false }
    }

    fn logged_in(server: &Server, user: &str, password: &str) -> Self {
        let (mut client, mut answer) = (Self::new(server.address("HiveServer2")), [0; 5]);
        client.socket.write_all(&sasl("PLAIN", user, password)).unwrap();
        client.socket.read_exact(&mut answer).unwrap();
        assert_eq!(answer, [5, 0, 0, 0, 0]);
        Self { is_framed: true, ..client }
    }

    fn send(&mut self, method: &str, arguments: Value) {
        let bytes = message(method, &arguments);
        self.socket.write_all(&if self.is_framed { framed(&bytes) } else { bytes }).unwrap();
    }

    /// The reply's fields, or those of a TApplicationException.
    fn call(&mut self, method: &str, arguments: Value) -> Value {
        self.send(method, arguments);
        self.socket.read_exact(&mut [0; 4][..if self.is_framed { 4 } else { 0 }]).unwrap();
        let mut input = TBinaryInputProtocol::new(&self.socket, true);
        assert_eq!(input.read_message_begin().unwrap().sequence_number, 7);
        Value::read(TType::Struct, &mut input).unwrap()
    }

    /// HiveServer2's calls have one request and one response.
    fn ask<const N: usize>(&mut self, method: &str, request: [Value; N]) -> Value {
        self.call(method, of([of(request)])).at(&[0]).clone()
    }

    fn open(&mut self) -> Value {
        self.ask("OpenSession", [Int(9)]).at(&[3]).clone()
    }

    /// All that the server says before it hangs up.
    fn last_words(mut self, bytes: &[u8]) -> String {
        let mut said = Vec::new();
        // It may hang up before it has heard everything.
        let _ = self.socket.write_all(bytes).and_then(|()| self.socket.shutdown(Shutdown::Write));
        let _ = self.socket.read_to_end(&mut said);
        String::from_utf8_lossy(&said).into_owned()
    }
}

fn start(home: &Home) -> Server {
    Server::with(home, &["hive.metastore.port=0"])
}

fn gauge(server: &Server, name: &str) -> f64 {
    let metrics = server.text("/metrics");
    metrics.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok()).unwrap()
}

#[test]
fn a_statement_from_its_start_to_its_last_row() {
    let home = Home::new();
    let server = start(&home);
    let mut client = Client::logged_in(&server, "admin", &server.token);
    for (asked, agreed) in [(5, 5), (9, 9), (99, 10)] {
        assert_eq!(client.ask("OpenSession", [Int(asked)]).at(&[2]), &Int(agreed));
    }
    assert!(client.ask("OpenSession", [Int(4)]).at(&[1, 5]).text().contains("older than Hive 0.13"));

    let session = client.open();
    let sql = text("select nullif(n, 2) as n from (select explode(array(1, 2, 3)) as n) t");
    let operation = client.ask("ExecuteStatement", [session.clone(), sql, Value::Other, Bool(true)]).at(&[2]).clone();
    assert_eq!(operation.at(&[3]), &Bool(true), "it is known at once that there will be a result");
    let mut fetch = |orientation| client.ask("FetchResults", [operation.clone(), Int(orientation), Long(2)]);
    let first = fetch(0);
    assert_eq!(first.at(&[2]), &Bool(true));
    assert_eq!([first.at(&[3, 3, 0, 4, 1, 0]), first.at(&[3, 3, 0, 4, 2])], [&Int(1), &Value::Bytes(vec![0b10])]);
    let second = fetch(0);
    assert_eq!([second.at(&[2]), second.at(&[3, 3, 0, 4, 1])], [&Bool(false), &List(vec![Int(3)])]);
    assert_eq!(fetch(4), first);

    assert_eq!(client.call("GetDelegationToken", of([session.clone()])).at(&[2]), &Int(1));
    client.ask("CloseOperation", [operation.clone()]);
    assert!(client.ask("GetOperationStatus", [operation]).at(&[1, 5]).text().starts_with("Invalid OperationHandle"));
    client.ask("CloseSession", [session.clone()]);
    assert!(client.ask("GetSchemas", [session]).at(&[1, 5]).text().starts_with("Invalid SessionHandle"));
}

#[test]
fn only_its_user_has_a_session() {
    let home = Home::new();
    home.sql("create user ann identified by 'a long password'");
    let server = start(&home);
    let hive = || Client::new(server.address("HiveServer2"));
    assert!(hive().last_words(&sasl("PLAIN", "ann", "anonymous")).contains("skep.trust.user.names=true"));
    assert!(hive().last_words(&sasl("PLAIN", "ann", &server.token)).contains("is not right"));
    assert!(hive().last_words(&sasl("GSSAPI", "", "")).contains("use PLAIN"));
    assert_eq!(hive().ask("OpenSession", [Int(9), text("admin"), text("wrong")]).at(&[1, 3]), &text("28000"));

    let mut owner = hive();
    let session = owner.ask("OpenSession", [Int(9), text("admin"), text(&server.token)]).at(&[3]).clone();
    let status =
        |client: &mut Client| client.ask("ExecuteStatement", [session.clone(), text("select 1")]).at(&[1, 1]).clone();
    let mut ann = Client::logged_in(&server, "ann", "a long password");
    assert_eq!([status(&mut owner), status(&mut ann), status(&mut hive())], [Int(0), Int(3), Int(3)]);
}

#[test]
fn bad_messages_cost_only_their_connection() {
    let home = Home::new();
    let server = start(&home);
    let memory = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", server.process.id())).unwrap();
        status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse::<u64>().unwrap() >> 10
    };
    let whole = message("add_partitions", &of([List(vec![of([List(vec![text("a")]), text("db"), text("t")])])]));
    let heading = &whole[..26];
    let with = |rest: &[u8]| [heading, rest].concat();
    let cases = [
        (with(&[11, 0, 9, 0x7f, 0xff, 0xff, 0xff]), "larger than the limit"),
        (with(&[11, 0, 9, 0xff, 0xff, 0xff, 0xff]), "negative"),
        (with(&[15, 0, 1, 12, 0x7f, 0xff, 0xff, 0xff]), "larger than the limit"),
        (with(&[99, 0, 9]), "no type 99"),
        (with(&[12, 0, 9].repeat(200)), "nests deeper"),
        (vec![0x80, 9, 0, 1], "not Thrift's binary protocol"),
    ];
    let before = memory();
    for (bytes, words) in &cases {
        for address in ["Metastore", "HiveServer2"] {
            assert!(Client::new(server.address(address)).last_words(bytes).contains(words), "{address}: {words}");
        }
        assert!(Client::logged_in(&server, "admin", &server.token).last_words(&framed(bytes)).contains(words));
    }
    let metastore = || Client::new(server.address("Metastore"));
    assert!(
        metastore()
            .last_words(&with(&[&[15, 0, 1, 12, 0, 1, 0, 0], &[0; 64][..]].concat()))
            .contains("lack their fields")
    );
    assert!(metastore().last_words(b"GET / HTTP/1.1\r\n\r\n").contains("larger than the limit"));
    assert!(Client::new(server.address("HiveServer2")).last_words(&[1, 0x7f, 0xff, 0xff, 0xff]).contains("limit"));
    (0..whole.len()).for_each(|length| assert_eq!(metastore().last_words(&whole[..length]), ""));

    // Each of these claims 96 MiB, in a string, a list or a frame, and then says no more.
    let claims = [with(&[11, 0, 9, 6, 0, 0, 0]), with(&[15, 0, 1, 12, 6, 0, 0, 0]), vec![6, 0, 0, 0, 0x80]];
    let stalled: Vec<_> = (0..30).map(|_| metastore()).collect();
    stalled.iter().zip(claims.iter().cycle()).for_each(|(client, claim)| (&client.socket).write_all(claim).unwrap());
    let mut in_frames = Client { is_framed: true, ..metastore() };
    assert_eq!(in_frames.call("get_all_databases", of([])).at(&[0]), &List(vec![text("default")]));
    assert!(memory() < before + 64, "{before} MiB became {}", memory());
    assert_eq!(gauge(&server, "skep_catalog_version"), 0.0);
}

#[test]
fn a_dropped_connection_leaves_nothing_behind() {
    let home = Home::new();
    let server = start(&home);
    for is_async in [false, true] {
        let mut client = Client::logged_in(&server, "admin", &server.token);
        let session = client.open();
        client.ask("ExecuteStatement", [session.clone(), text("create temporary table t as select 1 as n")]);
        client.ask("ExecuteStatement", [session.clone(), text("select * from t")]);
        client.send("ExecuteStatement", of([of([session, text(ENDLESS), Value::Other, Bool(is_async)])]));
        eventually(|| (gauge(&server, "skep_requests") == 1.0).then_some(()));
        assert_eq!(gauge(&server, "skep_sessions"), 1.0);
        drop(client);
        let left = |folder: &str| std::fs::read_dir(home.path().join(".skep").join(folder)).unwrap().count() as f64;
        let all =
            || gauge(&server, "skep_sessions") + gauge(&server, "skep_requests") + left("requests") + left("scratch");
        eventually(|| (all() == 0.0).then_some(()));
    }

    let (exclusive, acquired, waiting) = (Int(3), Int(1), Int(2));
    let request = [List(vec![of([exclusive, Int(2), text("db"), text("t")])])];
    let (mut first, mut second) = (Client::new(server.address("Metastore")), Client::new(server.address("Metastore")));
    assert_eq!(first.ask("lock", request.clone()).at(&[2]), &acquired);
    let lock = second.ask("lock", request);
    assert_eq!(lock.at(&[2]), &waiting);
    drop(first);
    eventually(|| (second.ask("check_lock", [lock.at(&[1]).clone()]).at(&[2]) == &acquired).then_some(()));
}

#[test]
fn the_metastore_opens_only_when_asked_for() {
    let home = Home::new();
    assert!(!Server::start(&home).news.contains("Metastore"));
    let mut process = home.command(&["--service", "metastore", "-p", "0"]).spawn().unwrap();
    let mut line = String::new();
    std::io::BufRead::read_line(&mut std::io::BufReader::new(process.stderr.as_mut().unwrap()), &mut line).unwrap();
    let mut client = Client::new(line.split("thrift://").nth(1).unwrap().split(';').next().unwrap());
    assert_eq!(client.call("create_database", of([of([text("shop")])])), of([]));
    assert_eq!(client.call("get_open_txns", of([])).at(&[2]), &Int(1));
    process.kill().unwrap();
    process.wait().unwrap();
    assert_eq!(home.sql("show databases"), "default\nshop\n");
}

const SHOP: &str = "create database shop comment 'it\\'s; here'; use shop;
    create table teas (id int not null, name string default 'x', constraint pk primary key (id) disable novalidate)
        clustered by (id) into 2 buckets stored as parquet tblproperties ('transactional'='true');
    create table orders (tea int, constraint fk foreign key (tea) references teas (id) disable novalidate)
        partitioned by (dt string) row format delimited fields terminated by '|';
    insert into teas values (1, 'sencha'); insert into orders partition (dt='a/b') values (1);
    alter table orders add columns (cups int); alter table orders set fileformat parquet;
    insert into orders partition (dt='c') values (1, 2);
    create view z_names as select id, name from teas;
    create view a_sales as select name, cups, dt from z_names join orders on tea = id;
    create function upper2 as 'org.apache.hadoop.hive.ql.udf.generic.GenericUDFUpper'";
const SALES: &str = "select * from shop.a_sales order by dt";

#[test]
fn a_dump_makes_the_catalog_again() {
    let (first, second) = (Home::new(), Home::new());
    first.sql(SHOP);
    let script = first.run(&["dump"]).out;
    second.sql(&script);
    assert_eq!(second.sql(SALES), "sencha\tNULL\ta/b\nsencha\t2\tc\n");
    let settled = |script: &str| -> Vec<String> {
        script
            .lines()
            .filter(|line| !line.starts_with("--") && !line.contains("lastDdlTime"))
            .map(str::to_owned)
            .collect()
    };
    assert_eq!(settled(&second.run(&["dump"]).out), settled(&script));
}

#[test]
fn an_import_follows_its_source_and_touches_no_file() {
    let (source, home) = (Home::new(), Home::new());
    source.sql(SHOP);
    let server = start(&source);
    let import = || home.run(&["import-metastore", &format!("thrift://{}", server.address("Metastore"))]);
    let ran = import();
    assert!(ran.err.contains("Brought 1 database(s), 4 table(s), 2 partition(s) and 1 function(s)"), "{}", ran.err);
    assert_eq!(home.sql(SALES), source.sql(SALES));
    assert!(home.sql("describe formatted shop.orders").contains("Parent Column Name:shop.teas.id"));
    let log = home.run(&["log"]).out;
    assert_eq!((import().status, home.run(&["log"]).out), (0, log));

    home.sql("use shop; create table taken (n int); alter table orders add partition (dt='own')");
    source.sql(
        "use shop; create table taken (s string); drop view a_sales; alter table orders add partition (dt='d');
        alter table orders set tblproperties ('EXTERNAL'='TRUE'); alter table orders drop partition (dt='c');
        alter table teas rename to kept",
    );
    let ran = import();
    assert_eq!(ran.status, 1);
    assert!(ran.err.contains("WARNING: shop.taken is not imported"), "{}", ran.err);
    assert_eq!(home.sql("show tables in shop; select name from shop.kept"), "kept\norders\ntaken\nz_names\nsencha\n");
    assert_eq!(home.sql("show partitions shop.orders"), "dt=a%2Fb\ndt=d\ndt=own\n");
    assert!(source.path().join(".skep/dfs/user/hive/warehouse/shop.db/orders/dt=c/000000_0").exists());
}

#[test]
fn a_connection_ends_with_its_credential() {
    let home = Home::new();
    home.sql("create user Ann identified by 'a long password'");
    let server = start(&home);
    let (mut by_sasl, mut plain) =
        (Client::logged_in(&server, "Ann", "a long password"), Client::new(server.address("HiveServer2")));
    let sessions =
        [by_sasl.open(), plain.ask("OpenSession", [Int(9), text("Ann"), text("a long password")]).at(&[3]).clone()];
    home.sql("drop user Ann");
    for (mut client, session) in [by_sasl, plain].into_iter().zip(sessions) {
        client.send("ExecuteStatement", of([of([session, text("create table t (a int)")])]));
        assert_eq!(client.last_words(b""), "");
    }
    assert_eq!(server.rows("show tables"), serde_json::json!([]));
}
