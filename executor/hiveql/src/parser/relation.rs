//! The FROM clause.

use skep_schemas::{Error, Result, Span};

use super::Parser;
use super::expression::call;
use crate::ast::{
    Call, Expr, Ident, Join, JoinCondition, JoinKind, LateralView, PartitionedFunction, Relation, RelationKind, Sample,
    UniqueJoinSource,
};

const JOINS: &[(&str, JoinKind)] = &[
    ("JOIN", JoinKind::Inner),
    ("INNER JOIN", JoinKind::Inner),
    ("CROSS JOIN", JoinKind::Inner),
    ("LEFT JOIN", JoinKind::Left),
    ("LEFT OUTER JOIN", JoinKind::Left),
    ("LEFT SEMI JOIN", JoinKind::LeftSemi),
    ("RIGHT JOIN", JoinKind::Right),
    ("RIGHT OUTER JOIN", JoinKind::Right),
    ("FULL JOIN", JoinKind::Full),
    ("FULL OUTER JOIN", JoinKind::Full),
];

impl Parser<'_> {
    pub(super) fn relation(&mut self) -> Result<Relation> {
        let start = self.span();
        if let Some(sources) = self.after("UNIQUEJOIN", |parser| parser.list(Self::unique_join_source))? {
            return Ok(Relation { kind: RelationKind::UniqueJoin(sources), span: self.since(start) });
        }
        let first = self.source_with_views()?;
        let mut joins = Vec::new();
        loop {
            if self.eat(",") {
                joins.push(Join { kind: JoinKind::Inner, right: self.source_with_views()?, condition: None });
                continue;
            }
            let Some(kind) = self.choose(JOINS) else { break };
            let right = self.source_with_views()?;
            let condition = match self.after("ON", Self::expression)? {
                Some(condition) => Some(JoinCondition::On(condition)),
                None => self.after("USING", Self::names)?.map(JoinCondition::Using),
            };
            joins.push(Join { kind, right, condition });
        }
        if joins.is_empty() {
            return Ok(first);
        }
        self.with_lateral_views(Relation { kind: RelationKind::Join(Box::new(first), joins), span: self.since(start) })
    }

    fn unique_join_source(&mut self) -> Result<UniqueJoinSource> {
        let (preserve, start, name) = (self.eat("PRESERVE"), self.span(), self.object_name()?);
        let (sample, alias) = (self.after("TABLESAMPLE", Self::sample)?, self.alias()?);
        let kind = RelationKind::Table { name, alias, sample, properties: Vec::new(), as_of: None };
        let relation = Relation { kind, span: self.since(start) };
        Ok(UniqueJoinSource { preserve, relation, keys: self.parenthesized(Self::expressions)? })
    }

    fn source_with_views(&mut self) -> Result<Relation> {
        self.nested(|parser, _| parser.table_source().and_then(|source| parser.with_lateral_views(source)), 0)
    }

    pub(super) fn with_lateral_views(&mut self, mut relation: Relation) -> Result<Relation> {
        while let Some(view) = self.lateral_view()? {
            self.grow()?;
            let span = self.since(relation.span);
            relation = Relation { kind: RelationKind::LateralView(Box::new(relation), Box::new(view)), span };
        }
        Ok(relation)
    }

    pub(super) fn lateral_view(&mut self) -> Result<Option<LateralView>> {
        let start = self.span();
        if self.is(1, "LATERAL") && self.eat(", LATERAL TABLE") {
            return self.lateral_values(start).map(Some);
        }
        if !self.eat("LATERAL VIEW") {
            return Ok(None);
        }
        let (outer, call) = (self.eat("OUTER"), self.call()?);
        if self.is(0, "AS") {
            let hint = "name the view before its columns: LATERAL VIEW explode(x) t AS c";
            return Err(self.expected("the lateral view's alias").hint(hint));
        }
        let alias = self.name()?;
        let mut columns = Vec::new();
        while if columns.is_empty() { self.eat("AS") } else { !self.is(1, "LATERAL") && self.eat(",") } {
            columns.push(self.name()?);
        }
        Ok(Some(LateralView { outer, call, alias, columns, span: self.since(start) }))
    }

    /// `, LATERAL TABLE (VALUES ...) AS t (columns)` is, to Hive, a lateral view of `inline(array(struct(...), ...))`.
    fn lateral_values(&mut self, start: Span) -> Result<LateralView> {
        let called = |name, arguments| Expr { kind: call(name, start, arguments), span: start };
        self.expect("( VALUES")?;
        let rows = self.list(|parser| Ok(called("struct", parser.parenthesized(Self::expressions)?)))?;
        self.expect(")")?;
        self.eat("AS");
        let (alias, columns) = (self.name()?, self.optional_list(Self::name)?);
        let name = Ident { name: "inline".to_owned(), span: start, quoted: false };
        let call = Call { name, distinct: false, arguments: vec![called("array", rows)], over: None };
        Ok(LateralView { outer: false, call, alias, columns, span: self.since(start) })
    }

    pub(super) fn table_source(&mut self) -> Result<Relation> {
        let start = self.span();
        let kind = if self.is_subquery(0) {
            let query = self.subquery()?;
            let missing = |parser: &Self| parser.expected("an alias").hint("a subquery in FROM needs a name: (...) t");
            RelationKind::Subquery { query, alias: self.alias()?.ok_or_else(|| missing(self))?, columns: Vec::new() }
        } else if self.eat("TABLE (") || (self.is(1, "VALUES") && self.eat("(")) {
            let query = Box::new(self.values()?);
            self.expect(")")?;
            self.eat("AS");
            RelationKind::Subquery { query, alias: self.name()?, columns: self.optional_list(Self::name)? }
        } else if self.sees("(") {
            self.parenthesized(Self::relation)?.kind
        } else if self.is(1, "(") && self.is(2, "ON") {
            RelationKind::Function(Box::new(self.partitioned_function()?))
        } else {
            let name = self.object_name()?;
            let properties = if self.sees("(") { self.properties()?.into_iter().collect() } else { Vec::new() };
            let (as_of, sample) = (self.as_of()?, self.after("TABLESAMPLE", Self::sample)?);
            RelationKind::Table { name, properties, as_of, sample, alias: self.alias()? }
        };
        Ok(Relation { kind, span: self.since(start) })
    }

    fn sample(&mut self) -> Result<Sample> {
        self.expect("(")?;
        let sample = if let Some(bucket) = self.after("BUCKET", Self::number)? {
            self.expect("OUT OF")?;
            Sample::Bucket { bucket, of: self.number()?, on: self.after("ON", Self::expressions)?.unwrap_or_default() }
        } else if self.is(1, "PERCENT") {
            let (span, percent) = (self.span(), self.number()?);
            if !(0.0..=100.0).contains(&percent) {
                return Err(Error::invalid("a sample's percentage must be between 0 and 100").at(span));
            }
            self.advance();
            Sample::Percent(percent)
        } else if self.is(1, "ROWS") {
            let rows = self.number()?;
            self.advance();
            Sample::Rows(rows)
        } else {
            let size = self.spelling(0).to_ascii_lowercase();
            let bytes = ["b", "k", "m", "g"]
                .iter()
                .enumerate()
                .find_map(|(power, unit)| size.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(1 << (10 * power)));
            let bytes = bytes.ok_or_else(|| self.expected("BUCKET, n PERCENT, n ROWS or a size such as 100M"))?;
            self.advance();
            Sample::Bytes(bytes)
        };
        self.expect(")")?;
        Ok(sample)
    }

    fn partitioned_function(&mut self) -> Result<PartitionedFunction> {
        let name = self.name()?;
        self.expect("( ON")?;
        let input = self.source_with_views()?;
        let (partition_by, order_by) = self.partitioning()?;
        let argument = |parser: &mut Self| Ok((parser.name()?, parser.parenthesized(Self::expression)?));
        let arguments = if self.sees(")") { Vec::new() } else { self.list(argument)? };
        self.expect(")")?;
        Ok(PartitionedFunction { name, input, partition_by, order_by, arguments, alias: self.alias()? })
    }
}
