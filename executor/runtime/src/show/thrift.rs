//! DESCRIBE EXTENDED and SHOW TABLE EXTENDED, which print the objects and types of Hive's Thrift interface.

use itertools::join;
use skep_schemas::{Column, HiveType, Partition, Result, Table};

use super::facts::{self, list, map, visible};
use crate::context::Context;

fn fields(columns: &[Column]) -> String {
    list(columns.iter().map(|Column { name, ty, comment }| {
        format!("FieldSchema(name:{name}, type:{ty}, comment:{})", visible(comment.as_deref().unwrap_or("null")))
    }))
}

fn location(table: &Table, partition: Option<&Partition>) -> String {
    facts::location(table, partition).map_or_else(|| "null".to_owned(), |location| location.0)
}

pub fn object(context: &Context, table: &Table, partition: Option<&Partition>) -> Result<String> {
    let storage = partition.map_or(&table.storage, |partition| &partition.storage);
    let ([count, bucket_columns, order], skew) = (facts::buckets(storage), storage.skew.as_ref());
    let descriptor = format!(
        "StorageDescriptor(cols:{}, location:{}, inputFormat:{}, outputFormat:{}, compressed:false, numBuckets:{count}, \
         serdeInfo:SerDeInfo(name:null, serializationLib:{}, parameters:{}), bucketCols:{bucket_columns}, \
         sortCols:{order}, parameters:{{}}, skewedInfo:SkewedInfo(skewedColNames:{}, skewedColValues:{}, \
         skewedColValueLocationMaps:{{}}), storedAsSubDirectories:{})",
        fields(&storage.columns),
        location(table, partition),
        storage.input_format,
        storage.output_format,
        storage.serde,
        map(&storage.serde_properties),
        list(skew.iter().flat_map(|skew| &skew.columns)),
        list(skew.iter().flat_map(|skew| &skew.values).map(list)),
        skew.is_some_and(|skew| skew.as_directories),
    );
    let (database, name) = (&table.name.database, &table.name.table);
    let parameters = map(&facts::parameters(context, table, partition)?);
    let view = visible(table.view.as_ref().map_or("null", |view| &view.query));
    Ok(match partition {
        Some(partition) => format!(
            "Partition(values:{}, dbName:{database}, tableName:{name}, createTime:{}, lastAccessTime:0, sd:{descriptor}, \
             parameters:{parameters}, catName:hive)",
            list(&partition.name.0),
            partition.created_at,
        ),
        None => format!(
            "Table(tableName:{name}, dbName:{database}, owner:{}, createTime:{}, lastAccessTime:0, retention:0, \
             sd:{descriptor}, partitionKeys:{}, parameters:{parameters}, viewOriginalText:{view}, \
             viewExpandedText:{view}, tableType:{}, rewriteEnabled:false, catName:hive, ownerType:USER)",
            table.owner,
            table.created_at,
            fields(&table.partition_keys),
            table.kind.hive_name(),
        ),
    })
}

fn thrift_type(ty: &HiveType) -> String {
    match ty {
        HiveType::Boolean => "bool".to_owned(),
        HiveType::TinyInt => "byte".to_owned(),
        HiveType::SmallInt => "i16".to_owned(),
        HiveType::Int => "i32".to_owned(),
        HiveType::BigInt => "i64".to_owned(),
        HiveType::Array(element) => format!("list<{}>", thrift_type(element)),
        HiveType::Map(key, value) => format!("map<{},{}>", thrift_type(key), thrift_type(value)),
        HiveType::Struct(fields) => {
            format!(
                "struct<{}>",
                join(fields.iter().map(|field| format!("{}:{}", field.name, thrift_type(&field.ty))), ",")
            )
        }
        _ => ty.to_string(),
    }
}

/// One table's lines of SHOW TABLE EXTENDED.
pub fn status(context: &Context, table: &Table, partition: Option<Partition>) -> Result<Vec<String>> {
    let partition = partition.as_ref();
    let storage = partition.map_or(&table.storage, |partition| &partition.storage);
    let structure = |name: &str, columns: &[Column]| {
        let members = columns.iter().map(|column| format!("{} {}", thrift_type(&column.ty), column.name));
        if columns.is_empty() { String::new() } else { format!("struct {name} {{ {}}}", join(members, ", ")) }
    };
    let files = facts::contents(context, table, partition)?.files;
    let sizes = || files.iter().map(|file| file.size);
    let updated = files.iter().map(|file| file.modified / 1_000_000).max().unwrap_or(table.created_at * 1000);
    Ok(vec![
        format!("tableName:{}", table.name.table),
        format!("owner:{}", table.owner),
        format!("location:{}", location(table, partition)),
        format!("inputformat:{}", storage.input_format),
        format!("outputformat:{}", storage.output_format),
        format!("columns:{}", structure("columns", &storage.columns)),
        format!("partitioned:{}", !table.partition_keys.is_empty()),
        format!("partitionColumns:{}", structure("partition_columns", &table.partition_keys)),
        format!("totalNumberFiles:{}", files.len()),
        format!("totalFileSize:{}", sizes().sum::<u64>()),
        format!("maxFileSize:{}", sizes().max().unwrap_or(0)),
        format!("minFileSize:{}", sizes().min().unwrap_or(0)),
        "lastAccessTime:0".to_owned(),
        format!("lastUpdateTime:{updated}"),
        String::new(),
    ])
}
