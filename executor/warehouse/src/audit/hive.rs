//! Hive's metastore tables and `information_schema`, with the columns that people query.
//!
//! Hive numbers its objects; here each number is a hash of the object's id, so it never changes. A table or partition
//! has one number for itself, its storage descriptor, its columns and its SerDe.

use sha2::{Digest as _, Sha256};
use skep_metastore::PartitionRange;
use skep_schemas::catalog::Location;
use skep_schemas::secrets::shown;
use skep_schemas::{HiveType, Partition, Properties, Result, Storage, Table};
use uuid::Uuid;

use super::{Definition, NULL, Reader, Row, row};

pub(super) const TABLES: &[Definition] = &[
    ("sys.version", "ver_id:bigint schema_version version_comment", |_| {
        Ok(vec![row![1u64, "3.1.0", "Hive release version 3.1.0"]])
    }),
    ("sys.dbs", "db_id:bigint db_location_uri name owner_name owner_type desc", |reader| {
        let databases = reader.databases()?.into_iter();
        Ok(databases.map(|it| row![number(it.id.0, &[]), it.location, it.name, it.owner, "USER", it.comment]).collect())
    }),
    ("sys.database_params", "db_id:bigint param_key param_value", |reader| {
        Ok(reader.databases()?.iter().flat_map(|it| pairs(number(it.id.0, &[]), &it.properties)).collect())
    }),
    (
        "sys.tbls",
        "tbl_id:bigint create_time:int db_id:bigint last_access_time:int owner retention:int sd_id:bigint tbl_name \
         tbl_type view_expanded_text view_original_text is_rewrite_enabled:boolean",
        tables,
    ),
    ("sys.table_params", "tbl_id:bigint param_key param_value", |reader| {
        Ok(reader.all_tables()?.iter().flat_map(|it| pairs(number(it.id.0, &[]), &it.properties)).collect())
    }),
    ("sys.partition_keys", "tbl_id:bigint pkey_comment pkey_name pkey_type integer_idx:int", |reader| {
        let keys = |it: &Table| {
            Vec::from_iter(
                it.partition_keys
                    .iter()
                    .enumerate()
                    .map(|(index, key)| row![number(it.id.0, &[]), key.comment, key.name, key.ty, index]),
            )
        };
        Ok(reader.all_tables()?.iter().flat_map(keys).collect())
    }),
    (
        "sys.partitions",
        "part_id:bigint create_time:int last_access_time:int part_name sd_id:bigint tbl_id:bigint",
        |reader| {
            each_partition(reader, |id, table, it| {
                vec![row![id, it.created_at, 0u64, it.name.path(&table.partition_keys), id, number(table.id.0, &[])]]
            })
        },
    ),
    ("sys.partition_key_vals", "part_id:bigint part_key_val integer_idx:int", |reader| {
        each_partition(reader, |id, _, it| {
            it.name.0.iter().enumerate().map(|(index, value)| row![id, value, index]).collect()
        })
    }),
    ("sys.partition_params", "part_id:bigint param_key param_value", |reader| {
        each_partition(reader, |id, _, it| pairs(id, &it.properties))
    }),
    (
        "sys.sds",
        "sd_id:bigint cd_id:bigint input_format is_compressed:boolean is_storedassubdirectories:boolean location \
         num_buckets:int output_format serde_id:bigint",
        |reader| {
            each_storage(reader, |id, it, location| {
                let (nested, buckets) = (
                    it.skew.as_ref().is_some_and(|skew| skew.as_directories),
                    it.buckets.as_ref().map_or(-1, |buckets| i64::from(buckets.count)),
                );
                vec![row![id, id, it.input_format, false, nested, location, buckets, it.output_format, id]]
            })
        },
    ),
    ("sys.columns_v2", "cd_id:bigint comment column_name type_name integer_idx:int", |reader| {
        each_storage(reader, |id, it, _| {
            it.columns
                .iter()
                .enumerate()
                .map(|(index, column)| row![id, column.comment, column.name, column.ty, index])
                .collect()
        })
    }),
    ("sys.serdes", "serde_id:bigint name slib", |reader| {
        each_storage(reader, |id, it, _| vec![row![id, NULL, it.serde]])
    }),
    ("sys.serde_params", "serde_id:bigint param_key param_value", |reader| {
        each_storage(reader, |id, it, _| pairs(id, &it.serde_properties))
    }),
    ("information_schema.schemata", "catalog_name schema_name schema_owner", |reader| {
        Ok(reader.databases()?.iter().map(|it| row![CATALOG, it.name, it.owner]).collect())
    }),
    ("information_schema.tables", "table_catalog table_schema table_name table_type is_insertable_into", |reader| {
        let row = |it: &Table| {
            let (kind, insertable) = if it.view.is_some() { ("VIEW", "NO") } else { ("BASE_TABLE", "YES") };
            row![CATALOG, it.name.database, it.name.table, kind, insertable]
        };
        Ok(reader.all_tables()?.iter().map(row).collect())
    }),
    (
        "information_schema.columns",
        "table_catalog table_schema table_name column_name ordinal_position:int column_default is_nullable data_type \
         character_maximum_length:int numeric_precision:int numeric_scale:int",
        |reader| Ok(reader.all_tables()?.iter().flat_map(columns).collect()),
    ),
    ("information_schema.views", "table_catalog table_schema table_name view_definition", |reader| {
        let row = |it: &Table| it.view.as_ref().map(|view| row![CATALOG, it.name.database, it.name.table, view.query]);
        Ok(reader.all_tables()?.iter().filter_map(row).collect())
    }),
];

const CATALOG: &str = "default";

fn number(id: Uuid, partition: &[String]) -> u64 {
    let hash =
        partition.iter().fold(Sha256::new_with_prefix(id), |hash, value| hash.chain_update([0xFF]).chain_update(value));
    hash.finalize().iter().take(8).fold(0, |number, byte| number << 8 | u64::from(*byte)) >> 1
}

fn pairs(id: u64, properties: &Properties) -> Vec<Row> {
    properties.iter().map(|(key, value)| row![id, key, &*shown(key, value)]).collect()
}

fn tables(reader: &mut Reader<'_>) -> Result<Vec<Row>> {
    let row = |table: &Table| {
        let kind = table.kind.hive_name();
        let (id, query) = (number(table.id.0, &[]), table.view.as_ref().map(|view| &view.query));
        let database = reader.view.database(&table.name.database)?.map(|database| number(database.id.0, &[]));
        Ok(row![
            id,
            table.created_at,
            database,
            0u64,
            table.owner,
            0u64,
            id,
            table.name.table,
            kind,
            query,
            query,
            false
        ])
    };
    reader.all_tables()?.iter().map(row).collect()
}

fn each_partition(reader: &Reader<'_>, rows_of: impl Fn(u64, &Table, &Partition) -> Vec<Row>) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for table in reader.all_tables()? {
        for partition in reader.view.partitions(table.id, &PartitionRange::default())?.expand()? {
            rows.extend(rows_of(number(table.id.0, &partition.name.0), &table, &partition));
        }
    }
    Ok(rows)
}

fn each_storage(reader: &Reader<'_>, rows_of: fn(u64, &Storage, Option<Location>) -> Vec<Row>) -> Result<Vec<Row>> {
    let mut rows = Vec::from_iter(
        reader.all_tables()?.into_iter().flat_map(|it| rows_of(number(it.id.0, &[]), &it.storage, it.location)),
    );
    rows.extend(each_partition(reader, |id, table, it| rows_of(id, &it.storage, it.directory(table).ok()))?);
    Ok(rows)
}

fn columns(table: &Table) -> Vec<Row> {
    use skep_schemas::catalog::ConstraintRule::{Default, NotNull};
    let row = |(index, column): (usize, &skep_schemas::Column)| {
        let rules = || table.constraints.iter().filter(|it| it.columns.contains(&column.name)).map(|it| &it.rule);
        let default = rules().find_map(|rule| if let Default(value) = rule { Some(value) } else { None });
        let nullable = if rules().any(|rule| *rule == NotNull) { "NO" } else { "YES" };
        let (length, precision, scale) = match column.ty {
            HiveType::Char(length) | HiveType::Varchar(length) => (Some(u64::from(length)), None, None),
            HiveType::Decimal(precision, scale) => (None, Some(i64::from(precision)), Some(i64::from(scale))),
            _ => (None, None, None),
        };
        row![
            CATALOG,
            table.name.database,
            table.name.table,
            column.name,
            index + 1,
            default,
            nullable,
            column.ty,
            length,
            precision,
            scale
        ]
    };
    table.columns().enumerate().map(row).collect()
}
