use skep_hiveql::split;

#[test]
fn scripts_are_cut_at_semicolons_outside_quotes_and_comments() {
    let cases: &[(&str, &[&str])] = &[
        ("\u{FEFF}a;\r\n b ;;\r\nc", &["1:1 a;", "2:2 b;", "3:1 c"]),
        ("-- it's; a comment\na ';' \"\\\";\" `;`; -- end;", &["2:1 a ';' \"\\\";\" `;`;"]),
        ("/* ; */ 中 /* ' */ -- ;\n; b", &["1:9 中 /* ' */ -- ;;", "2:3 b"]),
        ("dfs -ls /*; !a --b; set x=a\\;b;", &["1:1 dfs -ls /*;", "1:13 !a --b;", "1:21 set x=a\\;b;"]),
        ("a 'open; b;", &["1:1 a 'open; b;"]),
    ];
    for (script, expected) in cases {
        assert!(split(script).all(|piece| script[piece.offset..].starts_with(piece.text)));
        let pieces = split(script).map(|p| format!("{} {}{}", p.position, p.text, if p.terminated { ";" } else { "" }));
        assert_eq!(pieces.collect::<Vec<_>>(), *expected);
    }
}
