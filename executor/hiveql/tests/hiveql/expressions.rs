use skep_hiveql::ast::{Expr, ExprKind, Literal};
use skep_hiveql::{parse_expression, parse_type};

/// The tree as nested lists.
fn shape(expr: &Expr) -> String {
    let node = |head: &str, parts: &[&Expr]| {
        format!("({head}{})", parts.iter().map(|part| format!(" {}", shape(part))).collect::<String>())
    };
    let all = |head: &str, parts: &[Expr]| node(head, &parts.iter().collect::<Vec<_>>());
    let not = |negated: &bool| if *negated { "not-" } else { "" };
    match &expr.kind {
        ExprKind::Literal(Literal::Number(digits, kind)) => format!("{digits}:{kind:?}"),
        ExprKind::Literal(literal) => format!("{literal:?}"),
        ExprKind::Column(name) => name.name.clone(),
        ExprKind::Field(base, name) => format!("{}.{}", shape(base), name.name),
        ExprKind::Index(base, index) => node("[]", &[base, index]),
        ExprKind::Star(_) => "*".to_owned(),
        ExprKind::Unary(operator, operand) => node(&format!("{operator:?}"), &[operand]),
        ExprKind::Binary(left, operator, right) => node(operator.symbol(), &[left, right]),
        ExprKind::And(operands) => all("and", operands),
        ExprKind::Or(operands) => all("or", operands),
        ExprKind::Is { operand, test, negated } => node(&format!("{}{test:?}", not(negated)), &[operand]),
        ExprKind::Between { operand, low, high, negated } => {
            node(&format!("{}between", not(negated)), &[operand, low, high])
        }
        ExprKind::InList { operand, list, negated } => all(&format!("{}in {}", not(negated), shape(operand)), list),
        ExprKind::InSubquery { operand, .. } => node("in-query", &[operand]),
        ExprKind::Subquery(_) => "query".to_owned(),
        ExprKind::Cast(operand, ty) => node(&ty.to_string(), &[operand]),
        ExprKind::Call(call) => all(&call.name.name, &call.arguments),
        ExprKind::Interval(value, unit) => node(&format!("{unit:?}"), &[value]),
        other => format!("{other:?}"),
    }
}

#[test]
fn operators_bind_as_in_hive() {
    for (text, tree) in [
        ("a + b * c ^ d - e", "(- (+ a (* b (^ c d))) e)"),
        ("__t._c0-_c1-'2'", r#"(- (- __t._c0 _c1) String("2"))"#),
        ("a | b & c || d + e", "(| a (& b (concat c (+ d e))))"),
        ("a or b and c and not d = e or f", "(or a (and b c (Not (= d e))) f)"),
        ("a = b < c", "(= a (< b c))"),
        ("a = b is null", "(= a (Null b))"),
        ("-a is not true", "(not-True (Minus a))"),
        ("a not between b and c and d", "(and (not-between a b c) d)"),
        ("a not like b", "(Not (like a b))"),
        ("!a regexp b", "(Not (rlike a b))"),
        ("a is distinct from b", "(Not (<=> a b))"),
        ("(a, b) not in ((c, d))", "(not-in (struct a b) (struct c d))"),
        ("a in ((select 1) union (select 2))", "(in-query a)"),
        ("((select 1) + a)", "(+ query a)"),
        ("T.c[i].`F``g` div 2x", "(div ([] t.c i).f`g 2x)"),
        ("count(*) + db.f(名字)", "(+ (count *) (db.f 名字))"),
        ("extract(week from a) - floor(b to day)", "(- (weekofyear a) (floor_day b))"),
        ("cast(a as dec(5)) /* c */ -- d", "(decimal(5,0) a)"),
    ] {
        assert_eq!(shape(&parse_expression(text).unwrap()), tree, "{text}");
    }
}

#[test]
fn literals_have_their_values() {
    for (text, tree) in [
        ("f(1, 1.5, 1e3, .5)", "(f 1:Integral 1.5:Fractional 1e3:Fractional 0.5:Fractional)"),
        ("f(1y, 1S, 1L, 1.0BD, 2D)", "(f 1:TinyInt 1:SmallInt 1:BigInt 1.0:Decimal 2:Double)"),
        (r#"'a' "b""#, r#"String("ab")"#),
        (r"'\001\t\'\;\d\\\%\u4e2d\ud83d\ude00'", r#"String("\u{1}\t';d\\\\%中😀")"#),
        ("_UTF-8 0xE982B5", r#"String("邵")"#),
        ("date '2024-02-29' + 3 days", r#"(+ Date("2024-02-29") (Day 3:Integral))"#),
        ("interval '1-2' year to month", r#"(YearToMonth String("1-2"))"#),
        ("interval (a) hour", "(Hour a)"),
    ] {
        assert_eq!(shape(&parse_expression(text).unwrap()), tree, "{text}");
    }
}

#[test]
fn types_read_back_as_printed() {
    for (text, printed) in [
        ("DOUBLE PRECISION", "double"),
        ("numeric", "decimal(10,0)"),
        ("map<char(2), array<struct<A:int comment 'x', date:date>>>", "map<char(2),array<struct<a:int,date:date>>>"),
        ("uniontype<timestamplocaltz,binary>", "uniontype<timestamp with local time zone,binary>"),
    ] {
        assert_eq!(parse_type(text).unwrap().to_string(), printed);
        assert_eq!(parse_type(printed).unwrap().to_string(), printed);
    }
}
