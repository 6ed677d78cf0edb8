//! The calls of Hive 2.3, 3.1 and 4 that clients make. A newer call often has an older one's arguments in a request.

use std::collections::BTreeMap;
use std::io;
use std::slice::from_ref;

use skep_schemas::secrets::is_secret;
use skep_schemas::{Error, ErrorKind, Result};

use super::constraints::{self, Constraints, ForeignKey, Formula, NotNull, PrimaryKey, UniqueKey};
use super::databases::{self, HiveFunction};
use super::locks::LockRequest;
use super::objects::{CATALOG, HiveDatabase, HivePartition, HiveTable, Name, fields};
use super::partitions::{self, ALL, Choice};
use super::statistics::{self, Figures, Statistics, subject};
use super::tables::{self, Environment, is_set};
use super::{Call, Client};
use crate::thrift::messages::Exchange;
use crate::thrift::wire::{Opaque, structs};

type Texts = Vec<String>;
type Most = Option<i16>;

structs! {
    PartitionsRequest { 2 database: Name, 3 table: Name, 4 values: Texts, 5 most: Most, 13 paths: Option<Texts> }
}

/// Each line has a call's names, the exceptions that it declares (see [`Client::serve`]), and its arguments in order.
macro_rules! calls {
    ($client:ident, $exchange:ident, $call:ident;
        $($($name:literal)|+ [$($throws:literal)?] ($($argument:tt: $ty:ty),*) => $answer:expr;)*) => {
        match $exchange.heading.method.as_str() {
            $($($name)|+ => $client.serve($exchange, concat!($($throws)?),
                |$call: &Call, ($($argument,)* (),): &($($ty,)* (),)| {
                let _ = $call;
                $answer
            }),)*
            _ => $exchange.unknown(),
        }
    };
}

pub fn answer(client: &Client, exchange: &mut Exchange) -> io::Result<()> {
    let (locks, notifications, id) = (&client.metastore.locks, &client.metastore.notifications, client.session.id);
    calls! { client, exchange, call;
        "set_ugi" ["M"] (user: String, groups: Texts) => {
            client.claimed.replace(user.clone());
            Ok([groups, from_ref(user)].concat())
        };
        // Clients say this as they leave.
        "shutdown" | "flushCache" [] () => Ok(());
        "getVersion" [] () => Ok("3.0");
        "get_config_value" ["M"] (key: String, default: Option<String>) =>
            Ok(setting(call, key).or(default.clone()).unwrap_or_default());
        "getMetaConf" ["M"] (key: String) =>
            setting(call, key).ok_or_else(|| Error::invalid(format!("Invalid configuration key {key}")));
        "get_catalogs" ["M"] () => Ok((vec![CATALOG],));

        "get_all_databases" ["M"] () => databases::names(call, "*");
        "get_databases" ["M"] (pattern: Name) => databases::names(call, pattern);
        "get_database" ["NM"] (name: Name) => databases::get(call, name);
        "get_database_req" ["NM"] ((name,): (Name,)) => databases::get(call, name);
        "create_database" | "create_database_req" ["EIM"] (database: HiveDatabase) => databases::create(call, database);
        "alter_database" ["MN"] (name: Name, database: HiveDatabase) => databases::alter(call, name, database);
        "alter_database_req" ["MN"] ((name, database): (Name, HiveDatabase)) => databases::alter(call, name, database);
        "drop_database" ["NIM"] (name: Name, files: bool, cascade: bool) =>
            databases::drop(call, name, *files, *cascade);
        "drop_database_req" ["NIM"] ((name, (), if_there, files, cascade): (Name, (), bool, bool, bool)) =>
            match databases::drop(call, name, *files, *cascade) {
                Err(error) if *if_there && error.kind == ErrorKind::NotFound => Ok(()),
                outcome => outcome,
            };

        "get_all_functions" ["M"] () => Ok((databases::functions(call)?,));
        "get_functions" ["M"] (db: Name, pattern: String) => databases::function_names(call, db, pattern);
        "get_function" ["MN"] (db: Name, name: Name) => databases::get_function(call, db, name);
        "create_function" ["EIMN"] (function: HiveFunction) => databases::replace_function(call, None, Some(function));
        "alter_function" ["IM"] (db: Name, name: Name, function: HiveFunction) =>
            databases::replace_function(call, Some((db, name)), Some(function));
        "drop_function" ["NM"] (db: Name, name: Name) => databases::replace_function(call, Some((db, name)), None);

        "get_all_tables" ["M"] (db: Name) => tables::names(call, db, "*", None);
        "get_tables" ["M"] (db: Name, pattern: String) => tables::names(call, db, pattern, None);
        "get_tables_by_type" ["M"] (db: Name, pattern: String, kind: String) =>
            tables::names(call, db, pattern, Some(kind));
        "get_materialized_views_for_rewriting" ["M"] () => Ok(Texts::new());
        "get_table_names_by_filter" ["MIN"] (db: Name, filter: String, most: Most) =>
            tables::names_by_filter(call, db, filter, partitions::limit(*most));
        "get_table_meta" ["M"] (dbs: Name, pattern: String, kinds: Texts) =>
            tables::summaries(call, dbs, pattern, kinds);
        "get_table" ["MN"] (db: Name, name: Name) => tables::get(call, db, name);
        "get_table_req" ["MN"] ((db, name): (Name, Name)) => Ok((tables::get(call, db, name)?,));
        "get_table_objects_by_name" [] (db: Name, names: Vec<Name>) => tables::get_many(call, db, names);
        "get_table_objects_by_name_req" ["MIN"]
            ((db, names, (), (), (), (), (), pattern): (Name, Option<Vec<Name>>, (), (), (), (), (), String)) => {
            let matching = || Result::<_>::Ok(tables::names(call, db, pattern, None)?.into_iter().map(Name).collect());
            Ok((tables::get_many(call, db, &names.clone().map_or_else(matching, Ok)?)?,))
        };
        "get_fields" | "get_fields_with_environment_context" ["MN"] (db: Name, name: Name) =>
            Ok(fields(&call.table(db, name)?.storage.columns));
        "get_fields_req" ["MN"] (((), db, name): ((), Name, Name)) =>
            Ok((fields(&call.table(db, name)?.storage.columns),));
        "get_schema" | "get_schema_with_environment_context" ["MN"] (db: Name, name: Name) =>
            Ok(fields(call.table(db, name)?.columns()));
        "get_schema_req" ["MN"] (((), db, name): ((), Name, Name)) => Ok((fields(call.table(db, name)?.columns()),));
        "create_table" | "create_table_with_environment_context" ["EIMN"] (table: HiveTable) =>
            tables::create(call, table, &Constraints::default());
        "create_table_with_constraints" ["EIMN"] (table: HiveTable, a: Vec<PrimaryKey>, b: Vec<ForeignKey>,
            c: Vec<UniqueKey>, d: Vec<NotNull>, e: Vec<Formula>, f: Vec<Formula>) =>
            tables::create(call, table, &Constraints::new(a, b, c, d, e, f));
        "create_table_req" ["EIMN"] ((table, (), a, b, c, d, e, f):
            (HiveTable, (), Vec<PrimaryKey>, Vec<ForeignKey>, Vec<UniqueKey>, Vec<NotNull>, Vec<Formula>,
            Vec<Formula>)) =>
            tables::create(call, table, &Constraints::new(a, b, c, d, e, f));
        "alter_table" | "alter_table_with_environment_context" ["IM"]
            (db: Name, name: Name, table: HiveTable, environment: Environment) =>
            tables::alter(call, db, name, table, environment);
        "alter_table_with_cascade" ["IM"] (db: Name, name: Name, table: HiveTable, cascade: bool) =>
            tables::alter(call, db, name, table, &([("CASCADE".to_owned(), cascade.to_string())].into(),));
        "alter_table_req" ["IM"] (((), db, name, table, environment, (), (), (), (), key, value):
            ((), Name, Name, HiveTable, Environment, (), (), (), (), Option<String>, Option<String>)) => {
            let expected = [("expected_parameter_key", key), ("expected_parameter_value", value)];
            let expected = expected.into_iter().filter_map(|(name, given)| Some((name.to_owned(), given.clone()?)));
            let environment = (environment.0.clone().into_iter().chain(expected).collect(),);
            tables::alter(call, db, name, table, &environment).map(|()| Opaque::default())
        };
        "drop_table" | "drop_table_with_environment_context" ["NM"]
            (db: Name, name: Name, files: bool, environment: Environment) =>
            tables::drop(call, db, name, *files, environment);
        "drop_table_req" ["NM"] (((), db, name, files, environment): ((), Name, Name, bool, Environment)) =>
            tables::drop(call, db, name, *files, environment);
        "truncate_table" ["M"] (db: Name, name: Name, paths: Option<Texts>) => tables::truncate(call, db, name, paths);
        "truncate_table_req" ["M"] ((db, name, paths): (Name, Name, Option<Texts>)) =>
            tables::truncate(call, db, name, paths).map(|()| Opaque::default());
        // Hive 3 has no indexes, and Skep's are of no use to another engine.
        "get_indexes" | "get_index_names" ["NM"] () => Ok(Vec::<Opaque>::new());

        "get_primary_keys" ["MN"] ((db, name): (Name, Name)) => Ok((constraints::get(call, db, name)?.primary,));
        "get_foreign_keys" ["MN"] ((parent_db, parent, db, name): (Name, Name, Name, Name)) =>
            Ok((constraints::foreign_keys(call, (parent_db, parent), (db, name))?,));
        "get_unique_constraints" ["MN"] (((), db, name): ((), Name, Name)) =>
            Ok((constraints::get(call, db, name)?.unique,));
        "get_not_null_constraints" ["MN"] (((), db, name): ((), Name, Name)) =>
            Ok((constraints::get(call, db, name)?.not_null,));
        "get_default_constraints" ["MN"] (((), db, name): ((), Name, Name)) =>
            Ok((constraints::get(call, db, name)?.defaults,));
        "get_check_constraints" ["MN"] (((), db, name): ((), Name, Name)) =>
            Ok((constraints::get(call, db, name)?.checks,));
        "get_all_table_constraints" ["MN"] ((db, name): (Name, Name)) => Ok((constraints::get(call, db, name)?,));

        "get_partition" | "get_partition_with_auth" ["MN"] (db: Name, name: Name, values: Texts) =>
            partitions::get(call, db, name, Choice::Exact(values));
        "get_partition_req" ["MN"] (((), db, name, values): ((), Name, Name, Texts)) =>
            Ok((partitions::get(call, db, name, Choice::Exact(values))?,));
        "get_partition_by_name" ["MN"] (db: Name, name: Name, path: String) =>
            partitions::get(call, db, name, Choice::Path(path));
        "get_partitions" | "get_partitions_with_auth" ["NM"] (db: Name, name: Name, most: Most) =>
            partitions::list(call, db, name, ALL, *most);
        "get_partitions_req" ["NM"] (((), db, name, most): ((), Name, Name, Most)) =>
            Ok((partitions::list(call, db, name, ALL, *most)?,));
        "get_partitions_ps" ["MN"] (db: Name, name: Name, values: Texts, most: Most) =>
            partitions::list(call, db, name, Choice::Values(values), *most);
        "get_partitions_ps_with_auth" ["NM"] (db: Name, name: Name, values: Texts, most: Most) =>
            partitions::list(call, db, name, Choice::Values(values), *most);
        "get_partitions_ps_with_auth_req" ["MN"] (it: PartitionsRequest) => {
            let choice = it.paths.as_deref().map_or(Choice::Values(&it.values), Choice::Paths);
            Ok((partitions::list(call, &it.database, &it.table, choice, it.most)?,))
        };
        "get_partitions_by_names" ["MN"] (db: Name, name: Name, paths: Texts) =>
            partitions::list(call, db, name, Choice::Paths(paths), None);
        "get_partitions_by_names_req" ["MN"] ((db, name, paths): (Name, Name, Texts)) =>
            Ok((partitions::list(call, db, name, Choice::Paths(paths), None)?,));
        "get_partitions_by_filter" ["MN"] (db: Name, name: Name, filter: String, most: Most) =>
            partitions::list(call, db, name, Choice::Filter(filter), *most);
        "get_partitions_by_filter_req" ["MN"] (((), db, name, filter, most): ((), Name, Name, String, Most)) =>
            partitions::list(call, db, name, Choice::Filter(filter), *most);
        "get_num_partitions_by_filter" ["MN"] (db: Name, name: Name, filter: String) =>
            Ok(partitions::names(call, db, name, Choice::Filter(filter), None)?.len() as i32);
        "get_partition_names" ["NM"] (db: Name, name: Name, most: Most) =>
            partitions::names(call, db, name, ALL, *most);
        "fetch_partition_names_req" ["NM"] (((), db, name, most): ((), Name, Name, Most)) =>
            partitions::names(call, db, name, ALL, *most);
        "get_partition_names_ps" ["MN"] (db: Name, name: Name, values: Texts, most: Most) =>
            partitions::names(call, db, name, Choice::Values(values), *most);
        "get_partition_names_ps_req" ["MN"] (((), db, name, values, most): ((), Name, Name, Texts, Most)) =>
            Ok((partitions::names(call, db, name, Choice::Values(values), *most)?,));
        "partition_name_to_spec" ["M"] (path: String) => partitions::pairs(path).map(BTreeMap::from_iter);
        "partition_name_to_vals" ["M"] (path: String) =>
            Ok(partitions::pairs(path)?.into_iter().map(|(_, value)| value).collect::<Texts>());
        "partition_name_has_valid_characters" ["M"] (values: Texts, must: bool) =>
            match call.session.check_partition_values(values) {
                Err(error) if *must => Err(error),
                outcome => Ok(outcome.is_ok()),
            };
        "add_partition" | "add_partition_with_environment_context" ["IEM"] (given: HivePartition) =>
            partitions::add_one(call, given);
        "add_partitions" ["IEM"] (given: Vec<HivePartition>) => given.first().map_or(Ok(0), |first| {
            Ok(partitions::add(call, &first.database, &first.table, given, false)?.list.len() as i32)
        });
        "add_partitions_req" ["IEM"]
            ((db, name, given, if_new, listed): (Name, Name, Vec<HivePartition>, bool, Option<bool>)) =>
            partitions::add(call, db, name, given, *if_new).map(|added| (listed.unwrap_or(true).then_some(added),));
        "append_partition" | "append_partition_with_environment_context" ["IEM"]
            (db: Name, name: Name, values: Texts) =>
            partitions::append(call, db, name, values);
        "append_partition_by_name" | "append_partition_by_name_with_environment_context" ["IEM"]
            (db: Name, name: Name, path: String) =>
            partitions::append(call, db, name, &partitions::name_of(&*call.table(db, name)?, path)?.0);
        "append_partition_req" ["IEM"] (((), db, name, path, values): ((), Name, Name, Option<String>, Texts)) =>
            match path {
                Some(path) =>
            partitions::append(call, db, name, &partitions::name_of(&*call.table(db, name)?, path)?.0),
                None => partitions::append(call, db, name, values),
            };
        "alter_partition" | "alter_partition_with_environment_context" ["IM"]
            (db: Name, name: Name, given: HivePartition) =>
            partitions::alter(call, db, name, from_ref(given));
        "alter_partitions" | "alter_partitions_with_environment_context" ["IM"]
            (db: Name, name: Name, given: Vec<HivePartition>) => partitions::alter(call, db, name, given);
        "alter_partitions_req" ["IM"] (((), db, name, given): ((), Name, Name, Vec<HivePartition>)) =>
            partitions::alter(call, db, name, given).map(|()| Opaque::default());
        "rename_partition" ["IM"] (db: Name, name: Name, values: Texts, given: HivePartition) =>
            partitions::rename(call, db, name, values, given);
        "rename_partition_req" ["IM"] (((), db, name, values, given): ((), Name, Name, Texts, HivePartition)) =>
            partitions::rename(call, db, name, values, given).map(|()| Opaque::default());
        "drop_partition" | "drop_partition_with_environment_context" ["NM"]
            (db: Name, name: Name, values: Texts, files: bool, environment: Environment) => {
            let dropped = partitions::list(call, db, name, Choice::Exact(values), None)?;
            partitions::drop(call, dropped, *files, is_set(environment, "ifPurge")).map(|_| true)
        };
        "drop_partition_by_name" | "drop_partition_by_name_with_environment_context" ["NM"]
            (db: Name, name: Name, path: String, files: bool, environment: Environment) => {
            let dropped = partitions::list(call, db, name, Choice::Path(path), None)?;
            partitions::drop(call, dropped, *files, is_set(environment, "ifPurge")).map(|_| true)
        };
        "drop_partition_req" ["NM"] (((), db, name, path, values, files, environment):
            ((), Name, Name, Option<String>, Texts, bool, Environment)) => {
            let choice = path.as_deref().map_or(Choice::Exact(values), Choice::Path);
            let dropped = partitions::list(call, db, name, choice, None)?;
            partitions::drop(call, dropped, *files, is_set(environment, "ifPurge")).map(|_| true)
        };
        "drop_partitions_req" ["NM"] ((db, name, (paths,), files, if_there, (), environment):
            (Name, Name, (Option<Texts>,), bool, Option<bool>, (), Environment)) => {
            let dropped = partitions::named(call, db, name, paths, if_there.unwrap_or(true))?;
            Ok((partitions::drop(call, dropped, *files, is_set(environment, "ifPurge"))?,))
        };

        "get_table_statistics_req" ["NM"] ((db, name, columns): (Name, Name, Vec<Name>)) =>
            Ok((statistics::of_table(call, db, name, columns)?,));
        "get_partitions_statistics_req" ["NM"] ((db, name, columns, paths): (Name, Name, Vec<Name>, Texts)) =>
            Ok((statistics::of_partitions(call, (db, name), columns, paths)?,));
        // Skep adds no figures up, so it has found those of no partition.
        "get_aggr_stats_for" ["NM"] () => Ok((Vec::<Figures>::new(), 0i64));
        "get_table_column_statistics" ["NMI"] (db: Name, name: Name, column: Name) =>
            statistics::of_column(call, subject(db, name, None), column);
        "get_partition_column_statistics" ["NMI"] (db: Name, name: Name, path: String, column: Name) =>
            statistics::of_column(call, subject(db, name, Some(path)), column);
        "update_table_column_statistics" | "update_partition_column_statistics" ["NIM"] (report: Statistics) =>
            statistics::update(call, from_ref(report), false);
        "update_table_column_statistics_req" | "update_partition_column_statistics_req" ["NIM"]
            ((reports, merged): (Vec<Statistics>, bool)) => Ok((statistics::update(call, reports, *merged)?,));
        "set_aggr_stats_for" ["NIM"] ((reports, merged): (Vec<Statistics>, bool)) =>
            statistics::update(call, reports, *merged);
        "delete_table_column_statistics" ["NMI"] (db: Name, name: Name, column: Option<Name>) =>
            statistics::delete(call, subject(db, name, None), column);
        "delete_partition_column_statistics" ["NMI"] (db: Name, name: Name, path: String, column: Option<Name>) =>
            statistics::delete(call, subject(db, name, Some(path)), column);

        "lock" [] (request: LockRequest) => locks.lock(id, request);
        "check_lock" ["--N"] ((lock,): (i64,)) => locks.check(id, *lock);
        "heartbeat" ["N"] ((lock,): (i64,)) => locks.check(id, *lock).map(drop);
        "unlock" ["N"] ((lock,): (i64,)) => locks.unlock(*lock);
        "show_locks" [] ((db, name): (Option<Name>, Option<Name>)) => Ok((locks.show(db, name),));

        "get_current_notificationEventId" [] () => Ok((notifications.latest(&call.session.warehouse)?,));
        "get_next_notification" [] ((last, most, skipped): (i64, i32, Texts)) =>
            Ok((notifications.after(call.whole_log()?, *last, *most, skipped)?,));
    }
}

fn setting(call: &Call, key: &str) -> Option<String> {
    call.session.settings.text(key).filter(|_| !is_secret(key)).map(str::to_owned)
}
