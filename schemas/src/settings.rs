//! Settings: each one that Skep acts on is declared here once, with its type, default and help.
//!
//! `set` takes any other key too, and only echoes it, unless it starts with `skep.`.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::time::Duration;

use crate::secrets::{is_secret, without_logins};
use crate::{Error, Result};

/// A declared setting, whose value is a `T`.
pub struct Setting<T> {
    pub key: &'static str,
    default: &'static str,
    value: PhantomData<T>,
}

/// A declared setting, whatever its type.
pub struct Declaration {
    pub key: &'static str,
    pub default: &'static str,
    pub help: &'static str,
    accepts: fn(&str) -> bool,
    expected: &'static str,
}

impl Declaration {
    /// As SHOW CONF names it.
    pub fn type_name(&self) -> &'static str {
        match self.expected {
            bool::EXPECTED => "BOOLEAN",
            i64::EXPECTED => "LONG",
            _ => "STRING",
        }
    }
}

/// A type that a setting can have.
pub trait SettingValue: Sized + Default {
    const EXPECTED: &'static str;
    fn parse(text: &str) -> Option<Self>;
}

impl SettingValue for String {
    const EXPECTED: &'static str = "text";
    fn parse(text: &str) -> Option<Self> {
        Some(text.to_owned())
    }
}

impl SettingValue for bool {
    const EXPECTED: &'static str = "true or false";
    fn parse(text: &str) -> Option<Self> {
        text.trim().to_ascii_lowercase().parse().ok()
    }
}

impl SettingValue for i64 {
    const EXPECTED: &'static str = "a whole number";
    fn parse(text: &str) -> Option<Self> {
        text.trim().parse().ok()
    }
}

/// A number of bytes, written as `1048576`, `512MB` or `2g`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Bytes(pub u64);

impl SettingValue for Bytes {
    const EXPECTED: &'static str = "a size such as 512MB";
    fn parse(text: &str) -> Option<Self> {
        let (number, unit) = number_and_unit(text)?;
        let power = ["", "k", "m", "g", "t"].iter().position(|known| *known == unit.trim_end_matches('b'))?;
        number.checked_mul(1 << (10 * power)).map(Bytes)
    }
}

/// A span of time, written as `300`, `300s`, `500ms`, `5m` or `2h`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Period(pub Duration);

impl SettingValue for Period {
    const EXPECTED: &'static str = "a time such as 300s";
    fn parse(text: &str) -> Option<Self> {
        let (number, unit) = number_and_unit(text)?;
        let millis = match unit.trim_end_matches('s') {
            "m" if unit == "ms" => 1,
            "" | "sec" => 1000,
            "m" | "min" => 60_000,
            "h" | "hour" => 3_600_000,
            "d" | "day" => 86_400_000,
            _ => return None,
        };
        Some(Self(Duration::from_millis(u64::from(u32::try_from(number).ok()?) * millis)))
    }
}

fn number_and_unit(text: &str) -> Option<(u64, String)> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    Some((number.parse().ok()?, unit.trim().to_owned()))
}

/// A job's priority, by Hadoop's name for it or as a number. The greater goes first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Priority(pub i8);

impl SettingValue for Priority {
    const EXPECTED: &'static str = "VERY_HIGH, HIGH, NORMAL, LOW, VERY_LOW or a number";
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim().to_ascii_uppercase().replace("DEFAULT", "NORMAL");
        let named = (1..).zip(["VERY_LOW", "LOW", "NORMAL", "HIGH", "VERY_HIGH"]).find(|(_, name)| *name == text);
        named.map(|(number, _)| number).or_else(|| Some(text.parse::<i64>().ok()?.clamp(-128, 127) as i8)).map(Self)
    }
}

/// Where statements run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum ExecutionMode {
    #[default]
    Auto,
    Local,
    Cluster,
}

impl SettingValue for ExecutionMode {
    const EXPECTED: &'static str = "auto, local or cluster";
    fn parse(text: &str) -> Option<Self> {
        let modes = [("auto", Self::Auto), ("local", Self::Local), ("cluster", Self::Cluster)];
        modes.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim())).map(|(_, mode)| mode)
    }
}

macro_rules! declare {
    ($($name:ident: $ty:ty = $key:literal, $default:literal, $help:literal;)*) => {
        $(
            #[doc = $help]
            pub const $name: Setting<$ty> = Setting { key: $key, default: $default, value: PhantomData };
        )*
        pub const DECLARED: &[Declaration] = &[$(Declaration {
            key: $key,
            default: $default,
            help: $help,
            accepts: |text| <$ty as SettingValue>::parse(text).is_some(),
            expected: <$ty as SettingValue>::EXPECTED,
        }),*];
    };
}

declare! {
    DEFAULT_FS: String = "fs.defaultFS", "dfs:///", "Where paths without a scheme lie: `dfs:///`, the folder `dfs` in the home; `file:///`; `hdfs://NAMENODE`; or `s3a://BUCKET`.";
    WAREHOUSE_DIR: String = "hive.metastore.warehouse.dir", "/user/hive/warehouse", "The directory of new databases and of the tables of `default`.";
    QUEUE: String = "mapreduce.job.queuename", "default", "The queue in which statements run.";
    PRIORITY: Priority = "mapreduce.job.priority", "NORMAL", "Which of a queue's statements go first.";
    REDUCERS: i64 = "mapreduce.job.reduces", "-1", "How many groups, and so files, DISTRIBUTE BY, SORT BY and CLUSTER BY make; below 1, one, or on a cluster, as many as the rows call for.";
    IGNORE_ERRORS: bool = "hive.cli.errors.ignore", "false", "Go on with a script after a failed statement.";
    PRINT_DATABASE: bool = "hive.cli.print.current.db", "true", "Show the current database in the shell's prompt.";
    SUBSTITUTE: bool = "hive.variable.substitute", "true", "Replace `${name}` in statements.";
    ESCAPE_LINE_ENDS: bool = "hive.cli.print.escape.crlf", "false", "Print line ends in values as `\\n` and `\\r`.";
    PARTITION_KEYS_APART: bool = "hive.display.partition.cols.separately", "true", "Give DESCRIBE a section for the partition keys.";
    PRINT_HEADER: bool = "hive.cli.print.header", "false", "Print column names before rows.";
    UNIQUE_COLUMN_NAMES: bool = "hive.resultset.use.unique.column.names", "true", "Name the columns of `select *` as `table.column`.";
    DYNAMIC_PARTITION: bool = "hive.exec.dynamic.partition", "true", "Allow inserts whose rows choose their partitions.";
    DYNAMIC_PARTITION_MODE: String = "hive.exec.dynamic.partition.mode", "strict", "`strict` wants one static partition value in each dynamic insert; `nonstrict` does not.";
    MAX_DYNAMIC_PARTITIONS: i64 = "hive.exec.max.dynamic.partitions", "1000", "The most partitions that one dynamic insert may write.";
    ERROR_ON_EMPTY_PARTITION: bool = "hive.error.on.empty.partition", "false", "Fail a dynamic insert that writes no rows.";
    INSERT_INTO_EXTERNAL: bool = "hive.insert.into.external.tables", "true", "Allow inserts into external tables.";
    CHECK_PARTITION_VALUES: bool = "hive.typecheck.on.insert", "true", "Convert the values of a PARTITION clause to their keys' types; if not, they stay as written.";
    MAPRED_MODE: String = "hive.mapred.mode", "", "`strict` turns all the `hive.strict.checks` on, and `nonstrict` turns them off.";
    STRICT_CARTESIAN: bool = "hive.strict.checks.cartesian.product", "false", "Refuse joins that have no equality between their sides.";
    STRICT_PARTITION_FILTER: bool = "hive.strict.checks.no.partition.filter", "false", "Refuse to read a partitioned table with no filter on its keys.";
    STRICT_ORDER_BY: bool = "hive.strict.checks.orderby.no.limit", "false", "Refuse ORDER BY without LIMIT.";
    STRICT_TYPES: bool = "hive.strict.checks.type.safety", "true", "With `hive.mapred.mode=strict`, refuse to compare a BIGINT with text or a DOUBLE.";
    GROUP_BY_POSITION: bool = "hive.groupby.position.alias", "false", "Read `GROUP BY 1` as the first selected column.";
    ORDER_BY_POSITION: bool = "hive.orderby.position.alias", "true", "Read `ORDER BY 1` as the first selected column.";
    BY_POSITION: bool = "hive.groupby.orderby.position.alias", "false", "Turns on both of the position settings.";
    QUOTED_IDENTIFIERS: String = "hive.support.quoted.identifiers", "column", "`none` reads a back-quoted name in a select list as a regular expression.";
    LOCAL_TIME_ZONE: String = "hive.local.time.zone", "LOCAL", "The zone of `current_timestamp` and of TIMESTAMP WITH LOCAL TIME ZONE; `LOCAL` is the process's.";
    INTEGER_TIMESTAMP_SECONDS: bool = "hive.int.timestamp.conversion.in.seconds", "false", "An integer that is cast to TIMESTAMP counts seconds, not milliseconds.";
    COMPATIBILITY: String = "hive.compat", "0.12", "`latest` makes the quotient of two integers a DECIMAL.";

    FILE_FORMAT: String = "hive.default.fileformat", "TextFile", "The format of a table that is created with no STORED AS.";
    VIEW_FILE_FORMAT: String = "hive.materializedview.fileformat", "ORC", "The same for materialized views.";
    RCFILE_SERDE: String = "hive.default.rcfile.serde", "org.apache.hadoop.hive.serde2.columnar.LazyBinaryColumnarSerDe", "The SerDe of a table that is created as RCFILE and names none.";
    MANAGED_FILE_FORMAT: String = "hive.default.fileformat.managed", "none", "The same for managed tables alone; `none` leaves it to `hive.default.fileformat`.";
    IGNORE_MISSING: bool = "hive.exec.drop.ignorenonexistent", "true", "Let DROP succeed where there is nothing to drop.";
    CHECK_TYPE_CHANGES: bool = "hive.metastore.disallow.incompatible.col.type.changes", "true", "Refuse to give a column a type to which its own does not convert implicitly.";
    PARTITION_PATTERN: String = "hive.metastore.partition.name.whitelist.pattern", "", "A regular expression for the partition values that ALTER and LOAD may create.";
    MSCK_VALIDATION: String = "hive.msck.path.validation", "throw", "What MSCK does with a directory that spells no partition: `throw` fails, `skip` and `ignore` warn.";
    FORMAT_CHECK: bool = "hive.fileformat.check", "true", "Look into the files that LOAD is given; `false` turns `skep.load.check` off too.";
    RECORD_DELIMITER: String = "textinputformat.record.delimiter", "", "What ends a row in the text files that are read, in place of a line end.";
    PARQUET_BY_POSITION: bool = "parquet.column.index.access", "false", "Match the columns of Parquet files by position, where the table's properties do not say.";
    ORC_BY_POSITION: bool = "orc.force.positional.evolution", "false", "The same for ORC.";
    STRICT_BUCKETING: bool = "hive.strict.checks.bucketing", "true", "Deal loaded rows out to buckets, even from files that are named as buckets.";

    COMPRESS_OUTPUT: bool = "hive.exec.compress.output", "false", "Compress the text, SequenceFile, RCFile and Avro files that inserts write.";
    OUTPUT_CODEC: String = "mapreduce.output.fileoutputformat.compress.codec", "org.apache.hadoop.io.compress.DefaultCodec", "The codec for compressed text, SequenceFile and RCFile.";
    AVRO_CODEC: String = "avro.output.codec", "deflate", "The codec for compressed Avro.";
    ORC_COMPRESSION: String = "orc.compress", "ZLIB", "The codec for ORC, where the table's properties name none.";
    PARQUET_COMPRESSION: String = "parquet.compression", "SNAPPY", "The codec for Parquet, where the table's properties name none.";

    AS_OF: String = "skep.as.of", "", "A version or a time, which makes the session a read-only view of the past.";
    LOAD_CHECK: bool = "skep.load.check", "true", "Refuse to load a file that plainly is not the table's.";
    REMOTE_STORE: String = "skep.remote.store", "", "The directory on HDFS or S3 in whose `.skep` files are staged and retained; by default `/user/USER`, or the bucket's root. Read at the first write there.";
    MEMORY_LIMIT: Bytes = "skep.memory.limit", "0", "The memory that a statement's operators may hold; 0 is three quarters of the machine's or its cgroup's.";
    CACHE_DATA: bool = "skep.cache.data", "true", "Keep Parquet columns that a process reads again and again, decompressed, in up to a quarter of `skep.memory.limit`.";
    EXECUTION_MODE: ExecutionMode = "skep.execution.mode", "auto", "Where statements run: `local`, `cluster`, or with `auto`, on the cluster if there is one and they are large.";
    CLUSTER_MIN_ROWS: i64 = "skep.cluster.min.rows", "2000000", "A statement is large if one of its steps is estimated at so many rows.";
    CLUSTER_TASK_ROWS: i64 = "skep.cluster.task.rows", "4000000", "About how many rows each task of a very large step gets on the cluster. A lower number gives more tasks, and more files.";
    CLUSTER_HOST: String = "skep.cluster.host", "127.0.0.1", "The address on which a server listens for executors and standbys.";
    CLUSTER_PORT: i64 = "skep.cluster.port", "-1", "The port at which they join; -1 is none. It needs `SKEP_CLUSTER_SECRET`.";
    RESTORE_PLANS: bool = "skep.test.restore.plans", "false", "Serialise and restore every plan before it runs.";
    HTTP_HOST: String = "skep.http.host", "127.0.0.1", "The address on which the REST API listens.";
    HTTP_PORT: i64 = "skep.http.port", "8420", "The port of the REST API; -1 is none.";
    TLS_CERTIFICATE: String = "skep.tls.certificate", "", "A PEM file with the server's certificate and then its chain. With it, the REST API speaks only TLS.";
    TLS_KEY: String = "skep.tls.key", "", "A PEM file with that certificate's private key.";
    HTTP_MAX_REQUESTS: i64 = "skep.http.max.requests", "1000", "The most scripts that a server runs or keeps waiting; more get 429.";
    HTTP_MAX_RESULT: Bytes = "skep.http.max.result", "4GB", "The most disk that the rows of one request may take.";
    HTTP_MAX_UPLOAD: Bytes = "skep.http.max.upload", "16GB", "The largest file that can be uploaded.";
    HTTP_RETENTION: i64 = "skep.http.retention.seconds", "86400", "How long a request's outcome, rows and idempotency key are kept.";
    HTTP_SESSION_IDLE: i64 = "skep.http.session.idle.seconds", "604800", "How long a session lasts unused; 0 is for ever.";
    HTTP_DRAIN: i64 = "skep.http.drain.seconds", "30", "How long requests may go on after SIGTERM.";
    HIVESERVER_HOST: String = "hive.server2.thrift.bind.host", "127.0.0.1", "The address on which HiveServer2 listens.";
    HIVESERVER_PORT: i64 = "hive.server2.thrift.port", "10000", "The port of HiveServer2's binary transport; -1 is none.";
    HIVESERVER_TRANSPORT: String = "hive.server2.transport.mode", "binary", "HiveServer2's transport: `binary`, `http` or `all`.";
    HIVESERVER_HTTP_PORT: i64 = "hive.server2.thrift.http.port", "10001", "The port of HiveServer2's HTTP transport.";
    HIVESERVER_HTTP_PATH: String = "hive.server2.thrift.http.path", "cliservice", "The path of HiveServer2's HTTP transport.";
    HIVESERVER_TLS: bool = "hive.server2.use.SSL", "false", "Have HiveServer2 speak only TLS, with `skep.tls.certificate`.";
    TRUST_NAMES: bool = "skep.trust.user.names", "false", "Have HiveServer2 take any user's name with no password, as Hive does.";
    METASTORE_HOST: String = "hive.metastore.thrift.bind.host", "127.0.0.1", "The address on which the Metastore listens.";
    METASTORE_PORT: i64 = "hive.metastore.port", "-1", "The Metastore's port; -1 is none. Its clients send no password.";
    METASTORE_TLS: bool = "hive.metastore.use.SSL", "false", "Have the Metastore speak only TLS, with `skep.tls.certificate`.";
    METASTORE_USER: String = "skep.metastore.user", "admin", "The user as whom the Metastore's clients act.";
    LOCK_TIMEOUT: Period = "hive.txn.timeout", "300s", "How long the Metastore keeps a client's lock with no heartbeat.";
    QUEUES_FILE: String = "skep.queues.file", "", "The queues' configuration, in place of `queues.json` or `capacity-scheduler.xml` in the home. Read as the process starts.";
    OTLP_ENDPOINT: String = "skep.otlp.endpoint", "", "Where traces and a server's metrics go, such as `http://127.0.0.1:4318`. Read as the process starts.";
    OTLP_INTERVAL: i64 = "skep.otlp.interval.seconds", "60", "How often a server sends its metrics.";
}

/// Older spellings, and the keys that they stand for.
const ALIASES: &[(&str, &str)] = &[
    ("fs.default.name", DEFAULT_FS.key),
    ("mapred.job.queue.name", QUEUE.key),
    ("tez.queue.name", QUEUE.key),
    ("mapred.job.priority", PRIORITY.key),
    ("mapred.reduce.tasks", REDUCERS.key),
    ("hive.exec.orc.default.compress", ORC_COMPRESSION.key),
    ("mapred.output.compression.codec", OUTPUT_CODEC.key),
];

/// Hive's defaults for tuning keys that scripts ask for. Skep only echoes them.
const INERT_DEFAULTS: &[(&str, &str)] = &[
    ("hive.auto.convert.join", "true"),
    ("hive.exec.max.created.files", "100000"),
    ("hive.exec.max.dynamic.partitions.pernode", "100"),
    ("hive.exec.mode.local.auto", "false"),
    ("hive.mapjoin.smalltable.filesize", "25000000"),
];

/// The settings of one session.
#[derive(Debug, Clone, Default)]
pub struct Settings {
    values: BTreeMap<String, String>,
}

fn canonical(key: &str) -> &str {
    ALIASES.iter().find(|(alias, _)| *alias == key).map_or(key, |(_, key)| key)
}

fn defaults() -> impl Iterator<Item = (&'static str, &'static str)> {
    let declared = DECLARED.iter().map(|setting| (setting.key, setting.default));
    declared.filter(|(_, default)| !default.is_empty()).chain(INERT_DEFAULTS.iter().copied())
}

impl Settings {
    pub fn get<T: SettingValue>(&self, setting: &Setting<T>) -> T {
        T::parse(self.values.get(setting.key).map_or(setting.default, String::as_str)).unwrap_or_default()
    }

    pub fn is_set<T>(&self, setting: &Setting<T>) -> bool {
        self.values.contains_key(setting.key)
    }

    /// One of the `hive.strict.checks`, which `hive.mapred.mode` overrides.
    pub fn strict(&self, check: &Setting<bool>) -> bool {
        match self.get(&MAPRED_MODE).as_str() {
            "" => self.get(check),
            mode => mode.eq_ignore_ascii_case("strict"),
        }
    }

    /// The value of any key as text, or its default.
    pub fn text(&self, key: &str) -> Option<&str> {
        let key = canonical(key);
        let default = || defaults().find(|(known, _)| *known == key).map(|(_, default)| default);
        self.values.get(key).map(String::as_str).or_else(default)
    }

    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let key = canonical(key);
        match DECLARED.iter().find(|setting| setting.key == key) {
            Some(setting) if !(setting.accepts)(value) => {
                return Err(Error::invalid(format!("{key} takes {}, not '{value}'", setting.expected)));
            }
            None if key.starts_with("skep.") => {
                let known = DECLARED.iter().map(|setting| setting.key);
                return Err(Error::not_found(format!("there is no setting {key}")).suggest(key, known));
            }
            _ => {}
        }
        self.values.insert(key.to_owned(), value.to_owned());
        Ok(())
    }

    /// Gives `key` the value that it has in `initial`, or none.
    pub fn reset(&mut self, key: &str, initial: &Settings) {
        let key = canonical(key);
        self.values.remove(key);
        self.values.extend(initial.values.get(key).map(|value| (key.to_owned(), value.clone())));
    }

    pub fn without_secrets(&self) -> Self {
        Self {
            values: self
                .values
                .iter()
                .filter(|(key, value)| !is_secret(key) && without_logins(value) == **value)
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect(),
        }
    }

    /// The keys that were set.
    pub fn given(&self) -> impl Iterator<Item = (&String, &String)> {
        self.values.iter()
    }

    /// Every key that has a value or a default, in order.
    pub fn all(&self) -> BTreeMap<&str, &str> {
        let mut all: BTreeMap<&str, &str> = defaults().collect();
        all.extend(self.values.iter().map(|(key, value)| (key.as_str(), value.as_str())));
        all
    }
}
