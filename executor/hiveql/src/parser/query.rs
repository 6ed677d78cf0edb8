//! SELECT and its clauses, and set operations.

use skep_schemas::{Column, HiveType, Result, Span};

use super::Parser;
use crate::ast::{
    Arrangement, Cte, Expr, ExprKind, GroupBy, Grouping, Ident, LateralView, Limit, OrderItem, Query, QueryBody,
    Relation, Select, SelectItem, SetKind, SetOperator, Transform,
};
use crate::lexer::Kind;

const SET_OPERATORS: &[(&str, SetKind)] = &[
    ("UNION", SetKind::Union),
    ("INTERSECT", SetKind::Intersect),
    ("EXCEPT", SetKind::Except),
    ("MINUS", SetKind::Except),
];

impl Parser<'_> {
    pub fn query(&mut self) -> Result<Query> {
        self.nested(
            |parser, _| {
                let (start, with) = (parser.span(), parser.with()?);
                let first = parser.query_term()?;
                parser.finish_query(start, with, first)
            },
            0,
        )
    }

    pub(super) fn with(&mut self) -> Result<Vec<Cte>> {
        let cte = |parser: &mut Self| {
            let name = parser.name()?;
            parser.expect("AS")?;
            Ok(Cte { name, query: *parser.subquery()? })
        };
        Ok(self.after("WITH", |parser| parser.list(cte))?.unwrap_or_default())
    }

    pub(super) fn subquery(&mut self) -> Result<Box<Query>> {
        self.parenthesized(Self::query).map(Box::new)
    }

    /// Whether a query in parentheses starts so far `ahead`: `((select 1) union ...)` does, `((select 1) + 1)` does not.
    pub(super) fn is_subquery(&self, mut ahead: usize) -> bool {
        if !self.is(ahead, "(") {
            return false;
        }
        while self.is(ahead + 1, "(") {
            ahead += 1;
            let next = self.past_parentheses(ahead);
            if !self.is_any(next, &[")", "UNION", "INTERSECT", "EXCEPT", "MINUS", "ORDER", "LIMIT"]) {
                return false;
            }
        }
        self.is_any(ahead + 1, &["SELECT", "FROM", "WITH", "REDUCE"])
            || (self.is(ahead + 1, "MAP") && !self.is(ahead + 2, "("))
    }

    /// An operand of a set operation.
    pub(super) fn query_term(&mut self) -> Result<Query> {
        let start = self.span();
        if self.sees("(") {
            return self.parenthesized(Self::query);
        }
        if let Some(source) = self.after("FROM", Self::relation)? {
            return self.select_from(start, source);
        }
        let mut select = self.select_list()?;
        select.from = self.after("FROM", Self::relation)?;
        self.finish_select(start, select)
    }

    /// The rest of `FROM source SELECT ...`.
    pub(super) fn select_from(&mut self, start: Span, source: Relation) -> Result<Query> {
        let mut select = self.select_list()?;
        select.from = Some(self.with_lateral_views(source)?);
        let query = self.finish_select(start, select)?;
        self.arranged(start, query)
    }

    /// A SELECT that reads the FROM at the head of a multi-insert.
    pub(super) fn select_branch(&mut self) -> Result<(Vec<LateralView>, Query)> {
        let (start, select) = (self.span(), self.select_list()?);
        let mut views = Vec::new();
        while let Some(view) = self.lateral_view()? {
            self.grow()?;
            views.push(view);
        }
        let query = self.finish_select(start, select)?;
        Ok((views, self.arranged(start, query)?))
    }

    /// The set operations and last clauses that follow a query's `first` term.
    pub(super) fn finish_query(&mut self, start: Span, with: Vec<Cte>, first: Query) -> Result<Query> {
        let mut rest = Vec::new();
        while let Some(kind) = self.choose(SET_OPERATORS) {
            let all = self.choose(&[("ALL", true), ("DISTINCT", false)]).unwrap_or(false);
            rest.push((SetOperator { kind, all }, self.query_term()?));
        }
        let query = if rest.is_empty() { first } else { self.plain(start, QueryBody::Set(Box::new(first), rest)) };
        let mut query = self.arranged(start, query)?;
        query.with.splice(..0, with);
        Ok(Query { span: self.since(start), ..query })
    }

    pub(super) fn plain(&self, start: Span, body: QueryBody) -> Query {
        Query { with: Vec::new(), body, arrangement: Arrangement::default(), span: self.since(start) }
    }

    fn arranged(&mut self, start: Span, mut query: Query) -> Result<Query> {
        let arrangement = Arrangement {
            order_by: self.after("ORDER BY", Self::order_items)?.unwrap_or_default(),
            cluster_by: self.after("CLUSTER BY", Self::keys)?.unwrap_or_default(),
            distribute_by: self.after("DISTRIBUTE BY", Self::keys)?.unwrap_or_default(),
            sort_by: self.after("SORT BY", Self::order_items)?.unwrap_or_default(),
            limit: self.after("LIMIT", Self::limit)?,
        };
        if arrangement.is_empty() {
            return Ok(query);
        }
        if !query.arrangement.is_empty() {
            // `(select ... limit 5) order by x` keeps both: a set operation with one operand.
            query = self.plain(start, QueryBody::Set(Box::new(query), Vec::new()));
        }
        Ok(Query { arrangement, span: self.since(start), ..query })
    }

    fn limit(&mut self) -> Result<Limit> {
        let first = self.number()?;
        if let Some(count) = self.after(",", Self::number)? {
            return Ok(Limit { offset: first, count });
        }
        Ok(Limit { offset: self.after("OFFSET", Self::number)?.unwrap_or(0), count: first })
    }

    /// Whether parentheses are next that hold a whole list of keys, as in `GROUP BY (a, b)`, and not just the start of
    /// its first, as in `GROUP BY (a + b) / 2`.
    fn is_parenthesized_list(&self) -> bool {
        if !self.is(0, "(") || self.is_subquery(0) {
            return false;
        }
        let next = self.past_parentheses(0);
        let continues =
            ["ASC", "DESC", "NULLS", "IS", "IN", "NOT", "AND", "OR", "LIKE", "RLIKE", "REGEXP", "BETWEEN", "DIV"];
        self.is_any(next, &[")", ";"]) || (self.kind(next) != Kind::Symbol && !self.is_any(next, &continues))
    }

    pub(super) fn keys(&mut self) -> Result<Vec<Expr>> {
        if self.is_parenthesized_list() { self.parenthesized(Self::expressions) } else { self.expressions() }
    }

    pub(super) fn order_items(&mut self) -> Result<Vec<OrderItem>> {
        let item = |parser: &mut Self| {
            let expr = parser.expression()?;
            let ascending = parser.choose(&[("ASC", true), ("DESC", false)]).unwrap_or(true);
            let nulls_first = parser.choose(&[("NULLS FIRST", true), ("NULLS LAST", false)]).unwrap_or(ascending);
            Ok(OrderItem { expr, ascending, nulls_first })
        };
        if self.is_parenthesized_list() { self.parenthesized_list(item) } else { self.list(item) }
    }

    fn select_list(&mut self) -> Result<Select> {
        let span = self.span();
        let unnamed = |parser: &mut Self| Ok(SelectItem { expr: parser.star_or_expression()?, aliases: Vec::new() });
        let (distinct, items, transform) = if self.eat_any(&["MAP", "REDUCE"]) {
            (false, self.list(unnamed)?, Some(self.transform(span)?))
        } else {
            self.expect("SELECT")?;
            if self.eat("TRANSFORM") {
                (false, self.parenthesized_list(unnamed)?, Some(self.transform(span)?))
            } else {
                let distinct = self.choose(&[("DISTINCT", true), ("ALL", false)]).unwrap_or(false);
                (distinct, self.list(Self::select_item)?, None)
            }
        };
        let (from, filter, group_by, having, windows) = (None, None, None, None, Vec::new());
        Ok(Select { distinct, items, transform, from, filter, group_by, having, windows, span })
    }

    fn select_item(&mut self) -> Result<SelectItem> {
        let expr = self.star_or_expression()?;
        let aliases = if matches!(expr.kind, ExprKind::Star(_)) {
            Vec::new()
        } else if self.is(0, "AS") && self.is(1, "(") {
            self.advance();
            self.names()?
        } else {
            self.alias()?.into_iter().collect()
        };
        Ok(SelectItem { expr, aliases })
    }

    /// Whether a name is next that does not open a clause, as the unreserved LIMIT and SORT can.
    pub(super) fn is_alias(&self) -> bool {
        self.is_name(0)
            && !(self.is(1, "BY") && self.is_any(0, &["SORT", "CLUSTER", "DISTRIBUTE"]))
            && !(self.is(0, "LIMIT") && (self.kind(1) == Kind::Number || self.is_any(1, &["-", ":"])))
    }

    pub(super) fn alias(&mut self) -> Result<Option<Ident>> {
        (self.eat("AS") || self.is_alias()).then(|| self.name()).transpose()
    }

    fn transform(&mut self, start: Span) -> Result<Transform> {
        let input_format = self.row_format()?;
        let record_writer = self.after("RECORDWRITER", Self::string)?;
        self.expect("USING")?;
        let script = self.string()?;
        let column = |parser: &mut Self| {
            let name = parser.name()?.name;
            let ty = if parser.is_type() { parser.data_type()? } else { HiveType::String };
            Ok(Column { name, ty, comment: parser.after("COMMENT", Self::string)? })
        };
        let columns = match self.eat("AS") {
            true if self.sees("(") => self.parenthesized_list(column)?,
            true => self.list(column)?,
            false => Vec::new(),
        };
        let output_format = self.row_format()?;
        let record_reader = self.after("RECORDREADER", Self::string)?;
        let span = self.since(start);
        Ok(Transform { script, input_format, output_format, columns, record_writer, record_reader, span })
    }

    fn finish_select(&mut self, start: Span, mut select: Select) -> Result<Query> {
        let window = |parser: &mut Self| {
            let name = parser.name()?;
            parser.expect("AS")?;
            Ok((name, parser.window()?))
        };
        select.filter = self.after("WHERE", Self::expression)?;
        select.group_by = self.after("GROUP BY", Self::group_by)?;
        select.having = self.after("HAVING", Self::expression)?;
        select.windows = self.after("WINDOW", |parser| parser.list(window))?.unwrap_or_default();
        select.span = self.since(start);
        Ok(self.plain(start, QueryBody::Select(Box::new(select))))
    }

    fn group_by(&mut self) -> Result<GroupBy> {
        if let Some(cube) = self.choose(&[("ROLLUP", false), ("CUBE", true)]) {
            let grouping = if cube { Grouping::Cube } else { Grouping::Rollup };
            return Ok(GroupBy { keys: self.parenthesized(Self::expressions)?, grouping });
        }
        let keys = if self.eat("( )") || self.sees("GROUPING SETS") { Vec::new() } else { self.keys()? };
        let grouping = if self.eat("WITH ROLLUP") {
            Grouping::Rollup
        } else if self.eat("WITH CUBE") {
            Grouping::Cube
        } else if self.eat("GROUPING SETS") {
            Grouping::Sets(self.parenthesized_list(Self::grouping_set)?)
        } else {
            Grouping::Plain
        };
        let keys = match &grouping {
            Grouping::Sets(sets) if keys.is_empty() => sets.concat(),
            _ => keys,
        };
        Ok(GroupBy { keys, grouping })
    }

    fn grouping_set(&mut self) -> Result<Vec<Expr>> {
        if self.eat("( )") {
            Ok(Vec::new())
        } else if self.is(0, "(") && self.is_any(self.past_parentheses(0), &[",", ")"]) {
            self.parenthesized(Self::expressions)
        } else {
            Ok(vec![self.expression()?])
        }
    }
}
