//! The first words of a statement, and the short statements.

use skep_schemas::Result;

use super::Parser;
use crate::ast::{ObjectKind, Statement, Transaction};

const EXPLAIN_OPTIONS: &[&str] = &[
    "EXTENDED",
    "FORMATTED",
    "DEPENDENCY",
    "LOGICAL",
    "AUTHORIZATION",
    "ANALYZE",
    "REOPTIMIZATION",
    "LOCKS",
    "AST",
    "CBO",
    "VECTORIZATION",
    "ONLY",
    "SUMMARY",
    "OPERATOR",
    "EXPRESSION",
    "DETAIL",
];

/// Words that, first or after CREATE, DROP, ALTER, SHOW or SET, open a statement that Skep does not have.
const ADMINISTRATION: &[(&[&str], &str)] = &[
    (&["REPL"], "replication"),
    (&["RESOURCE", "POOL", "TRIGGER"], "workload management"),
    (&["ABORT"], "ABORT TRANSACTIONS"),
    (&["COMPILE"], "compiling Groovy"),
];

impl Parser<'_> {
    pub fn statement(&mut self) -> Result<Statement> {
        if !self.eat("EXPLAIN") {
            return self.unexplained();
        }
        let mut options = Vec::new();
        while self.is_any(0, EXPLAIN_OPTIONS) && !self.is(1, "TABLE") {
            options.push(self.advance().to_ascii_lowercase());
        }
        Ok(Statement::Explain { options, statement: Box::new(self.unexplained()?) })
    }

    fn unexplained(&mut self) -> Result<Statement> {
        type Rule<'a> = fn(&mut Parser<'a>) -> Result<Statement>;
        let rules: &[(&str, Rule)] = &[
            ("CREATE", Self::create),
            ("ALTER", Self::alter),
            ("DROP", Self::drop_object),
            ("SHOW", |parser| parser.show().map(Statement::Show)),
            ("DESCRIBE", |parser| parser.describe().map(Statement::Describe)),
            ("DESC", |parser| parser.describe().map(Statement::Describe)),
            ("USE", |parser| parser.name().map(Statement::Use)),
            ("UPDATE", Self::update),
            ("DELETE FROM", Self::delete),
            ("MERGE INTO", Self::merge),
            ("LOAD DATA", Self::load),
            ("EXPORT TABLE", Self::export),
            ("IMPORT", Self::import),
            ("TRUNCATE", Self::truncate),
            ("MSCK", Self::msck),
            ("ANALYZE TABLE", Self::analyze),
            ("KILL QUERY", Self::kill),
            ("LOCK", |parser| parser.lock(true)),
            ("UNLOCK", |parser| parser.lock(false)),
        ];
        if let Some(history) = self.history()? {
            return Ok(Statement::History(Box::new(history)));
        }
        if let Some(access) = self.access()? {
            return Ok(Statement::Access(Box::new(access)));
        }
        if let Some(index) = self.index_statement()? {
            return Ok(Statement::Index(Box::new(index)));
        }
        if let Some(rule) = self.choose(rules) {
            return rule(self);
        }
        if ["SELECT", "FROM", "WITH", "INSERT", "(", "MAP", "REDUCE"].iter().any(|word| self.sees(word)) {
            return self.query_or_insert();
        }
        if self.eat_any(&["RELOAD FUNCTION", "RELOAD FUNCTIONS", "RELOAD"]) {
            return Ok(Statement::ReloadFunctions);
        }
        if let Some(transaction) = self.transaction() {
            return Ok(Statement::Transaction(transaction));
        }
        self.eat("SET");
        self.refuse_administration()?;
        Err(self.expected("a statement"))
    }

    pub(super) fn refuse_administration(&self) -> Result<()> {
        ADMINISTRATION
            .iter()
            .find(|(words, _)| self.is_any(0, words))
            .map_or(Ok(()), |(_, what)| Err(self.unsupported(what)))
    }

    fn transaction(&mut self) -> Option<Transaction> {
        let mut transaction = self.choose(&[
            ("START TRANSACTION", Transaction::Start),
            ("COMMIT", Transaction::Commit),
            ("ROLLBACK", Transaction::Rollback),
            ("SET AUTOCOMMIT TRUE", Transaction::Autocommit(true)),
            ("SET AUTOCOMMIT FALSE", Transaction::Autocommit(false)),
        ])?;
        loop {
            if transaction == Transaction::Start && self.eat("READ ONLY") {
                transaction = Transaction::StartReadOnly;
            } else if !self.eat_any(&["WORK", "ISOLATION LEVEL SNAPSHOT", "READ WRITE", ","]) {
                return Some(transaction);
            }
        }
    }

    pub(super) fn object_kind(&mut self) -> Result<ObjectKind> {
        self.refuse_administration()?;
        let kinds = [
            ("TABLE", ObjectKind::Table),
            ("VIEW", ObjectKind::View),
            ("MATERIALIZED VIEW", ObjectKind::MaterializedView),
        ];
        self.choose(&kinds).ok_or_else(|| self.expected("TABLE, VIEW or DATABASE"))
    }

    fn drop_object(&mut self) -> Result<Statement> {
        if self.eat_any(&["DATABASE", "SCHEMA"]) {
            let (if_exists, name) = (self.eat("IF EXISTS"), self.name()?);
            let cascade = self.choose(&[("CASCADE", true), ("RESTRICT", false)]).unwrap_or(false);
            return Ok(Statement::DropDatabase { name, if_exists, cascade });
        }
        if let Some(temporary) = self.choose(&[("TEMPORARY FUNCTION", true), ("FUNCTION", false)]) {
            return Ok(Statement::DropFunction {
                temporary,
                if_exists: self.eat("IF EXISTS"),
                name: self.object_name()?,
            });
        }
        if self.eat("TEMPORARY MACRO") {
            return Ok(Statement::DropMacro { if_exists: self.eat("IF EXISTS"), name: self.name()? });
        }
        let (kind, if_exists, name) = (self.object_kind()?, self.eat("IF EXISTS"), self.object_name()?);
        Ok(Statement::Drop { kind, name, if_exists, purge: self.eat("PURGE") })
    }

    fn load(&mut self) -> Result<Statement> {
        let local = self.eat("LOCAL");
        self.expect("INPATH")?;
        let (path, overwrite) = (self.string()?, self.eat("OVERWRITE"));
        self.expect("INTO TABLE")?;
        let target = self.table_target()?;
        let input_format = self.after("INPUTFORMAT", |parser| {
            let class = parser.string()?;
            parser.expect("SERDE")?;
            Ok((class, parser.string()?))
        })?;
        Ok(Statement::Load { local, path, overwrite, target, input_format })
    }

    fn export(&mut self) -> Result<Statement> {
        let target = self.table_target()?;
        self.expect("TO")?;
        let path = self.string()?;
        if self.is(0, "FOR") {
            return Err(self.unsupported("replication"));
        }
        Ok(Statement::Export { target, path })
    }

    fn import(&mut self) -> Result<Statement> {
        let external = self.choose(&[("EXTERNAL TABLE", true), ("TABLE", false)]);
        let target = external.map(|_| self.table_target()).transpose()?;
        self.expect("FROM")?;
        let (path, location) = (self.string()?, self.after("LOCATION", Self::string)?);
        Ok(Statement::Import { external: external == Some(true), target, path, location })
    }

    fn truncate(&mut self) -> Result<Statement> {
        self.eat("TABLE");
        let target = self.table_target()?;
        Ok(Statement::Truncate { target, columns: self.after("COLUMNS", Self::names)?.unwrap_or_default() })
    }

    fn msck(&mut self) -> Result<Statement> {
        let (repair, target) = (self.eat("REPAIR"), self.after("TABLE", Self::table_target)?);
        let choices =
            [("ADD PARTITIONS", (true, false)), ("DROP PARTITIONS", (false, true)), ("SYNC PARTITIONS", (true, true))];
        let (add, drop) = self.choose(&choices).unwrap_or((true, false));
        Ok(Statement::Msck { repair, target, add, drop })
    }

    fn analyze(&mut self) -> Result<Statement> {
        let target = self.table_target()?;
        if self.is(0, "CACHE") {
            return Err(self.unsupported("CACHE METADATA"));
        }
        self.expect("COMPUTE STATISTICS")?;
        let no_scan = self.eat("NOSCAN");
        let names = |parser: &mut Self| if parser.is_name(0) { parser.list(Self::name) } else { Ok(Vec::new()) };
        let columns = if no_scan { None } else { self.after("FOR COLUMNS", names)? };
        Ok(Statement::Analyze { target, columns, no_scan })
    }

    fn kill(&mut self) -> Result<Statement> {
        let mut ids = Vec::new();
        // Here strings that follow one another are not one.
        while self.kind(0) == crate::lexer::Kind::String {
            ids.push(crate::lexer::unescape(self.advance()));
        }
        Ok(Statement::KillQuery(if ids.is_empty() { vec![self.string()?] } else { ids }))
    }

    fn lock(&mut self, acquire: bool) -> Result<Statement> {
        let target = self.after("TABLE", Self::table_target)?;
        if target.is_none() {
            if !self.eat_any(&["DATABASE", "SCHEMA"]) {
                return Err(self.expected("TABLE or DATABASE"));
            }
            self.name()?;
        }
        if acquire && !self.eat_any(&["SHARED", "EXCLUSIVE"]) {
            return Err(self.expected("SHARED or EXCLUSIVE"));
        }
        Ok(Statement::Lock { acquire, target })
    }
}
