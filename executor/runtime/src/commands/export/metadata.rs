//! An export's `_metadata` file, as Hive writes it: JSON whose strings hold the Metastore's structs in Thrift's JSON
//! protocol, where a field is `"NUMBER": {"TYPE": value}` and a list is `["TYPE", length, items...]`.

use std::sync::Arc;

use serde_json::{Map, Value, json};
use skep_schemas::catalog::{Buckets, Skew, SortColumn};
use skep_schemas::{Column, Error, Partition, PartitionName, Properties, Result, Storage, Table};

/// What an import takes from an export.
pub(super) struct Exported {
    pub name: String,
    pub storage: Storage,
    pub partition_keys: Vec<Column>,
    pub properties: Properties,
    pub partitions: Vec<(PartitionName, Arc<Storage>)>,
}

pub(super) fn write(table: &Table, partitions: &[Partition]) -> Result<String> {
    let (name, database) = (text(&table.name.table), text(&table.name.database));
    let location =
        |location: Option<&skep_schemas::catalog::Location>| location.map_or("", |location| &location.0).to_owned();
    let kind = if table.owns_files() { "MANAGED_TABLE" } else { "EXTERNAL_TABLE" };
    let described = fields([
        (1, name.clone()),
        (2, database.clone()),
        (3, text(&table.owner)),
        (4, number(table.created_at)),
        (5, number(0)),
        (6, number(0)),
        (7, descriptor(&table.storage, &location(table.location.as_ref()))),
        (8, columns(&table.partition_keys)),
        (9, map(&table.properties)),
        (12, text(kind)),
    ]);
    let partition = |partition: &Partition| {
        let storage = descriptor(&partition.storage, &partition.directory(table)?.0);
        let (values, created_at, properties) =
            (texts(&partition.name.0), number(partition.created_at), map(&partition.properties));
        let all = [
            (1, values),
            (2, database.clone()),
            (3, name.clone()),
            (4, created_at),
            (5, number(0)),
            (6, storage),
            (7, properties),
        ];
        Ok(fields(all).to_string())
    };
    let partitions = partitions
        .iter()
        .filter(|partition| !partition.name.0.is_empty())
        .map(partition)
        .collect::<Result<Vec<_>>>()?;
    Ok(json!({"version": "0.2", "table": described.to_string(), "partitions": partitions}).to_string())
}

fn descriptor(storage: &Storage, location: &str) -> Value {
    let (buckets, skew) = (storage.buckets.as_ref(), storage.skew.as_ref());
    let order = |column: &SortColumn| fields([(1, text(&column.name)), (2, number(column.ascending.into()))]);
    let skewed_values = skew.iter().flat_map(|skew| &skew.values).map(|value| texts(value)["lst"].take());
    let skewed_columns = texts(skew.map_or(&[], |skew| &skew.columns));
    let skewed =
        fields([(1, skewed_columns), (2, list("lst", skewed_values)), (3, json!({"map": ["lst", "str", 0, {}]}))]);
    let described = fields([
        (1, columns(&storage.columns)),
        (2, text(location)),
        (3, text(&storage.input_format)),
        (4, text(&storage.output_format)),
        (5, json!({"tf": 0})),
        (6, number(buckets.map_or(-1, |buckets| buckets.count.into()))),
        (7, json!({"rec": fields([(2, text(&storage.serde)), (3, map(&storage.serde_properties))])})),
        (8, texts(buckets.map_or(&[], |buckets| &buckets.columns))),
        (9, list("rec", buckets.iter().flat_map(|buckets| &buckets.sorted_by).map(order))),
        (10, map(&Properties::new())),
        (11, json!({"rec": skewed})),
        (12, json!({"tf": 0})),
    ]);
    json!({"rec": described})
}

fn fields(fields: impl IntoIterator<Item = (u8, Value)>) -> Value {
    Value::Object(fields.into_iter().map(|(number, value)| (number.to_string(), value)).collect::<Map<_, _>>())
}

fn text(text: &str) -> Value {
    json!({"str": text})
}

fn number(number: i64) -> Value {
    json!({"i32": number})
}

fn map(properties: &Properties) -> Value {
    json!({"map": ["str", "str", properties.len(), properties]})
}

fn list(kind: &str, items: impl Iterator<Item = Value>) -> Value {
    let items: Vec<_> = items.collect();
    json!({"lst": ([vec![json!(kind), json!(items.len())], items].concat())})
}

fn texts(texts: &[String]) -> Value {
    list("str", texts.iter().map(|text| json!(text)))
}

fn columns(columns: &[Column]) -> Value {
    list(
        "rec",
        columns.iter().map(|column| {
            let comment = column.comment.as_deref().map(|comment| (3, text(comment)));
            fields([(1, text(&column.name)), (2, text(&column.ty.to_string()))].into_iter().chain(comment))
        }),
    )
}

pub(super) fn read(bytes: &[u8]) -> Result<Exported> {
    let parse = |bytes: &[u8]| serde_json::from_slice::<Value>(bytes).map_err(|cause| Error::data(cause.to_string()));
    let inner = |value: &Value| parse(value.as_str().unwrap_or_default().as_bytes());
    let whole = parse(bytes)?;
    let table = inner(&whole["table"])?;
    let partition_keys = read_columns(&table["8"])?;
    let partition = |value: &Value| {
        let partition = inner(value)?;
        let name = PartitionName(read_texts(&partition["1"]["lst"]));
        if name.0.len() != partition_keys.len() {
            return Err(Error::data("a partition's values do not fit the keys"));
        }
        Ok((name, Arc::new(read_descriptor(&partition["6"]["rec"])?)))
    };
    Ok(Exported {
        name: read_text(&table["1"])?.to_lowercase(),
        storage: read_descriptor(&table["7"]["rec"])?,
        properties: read_map(&table["9"]),
        partitions: whole["partitions"].as_array().into_iter().flatten().map(partition).collect::<Result<_>>()?,
        partition_keys,
    })
}

fn read_descriptor(descriptor: &Value) -> Result<Storage> {
    let order = |order: &Value| Ok(SortColumn { name: read_text(&order["1"])?, ascending: order["2"]["i32"] == 1 });
    let sorted_by = items(&descriptor["9"]["lst"]).map(order).collect::<Result<_>>()?;
    let count = descriptor["6"]["i32"].as_u64().and_then(|count| count.try_into().ok()).unwrap_or(0);
    let buckets = Buckets { columns: read_texts(&descriptor["8"]["lst"]), sorted_by, count };
    let (serde, skew) = (&descriptor["7"]["rec"], &descriptor["11"]["rec"]);
    let values = items(&skew["2"]["lst"]).map(read_texts).collect();
    let skew = Skew { columns: read_texts(&skew["1"]["lst"]), values, as_directories: descriptor["12"]["tf"] == 1 };
    Ok(Storage {
        columns: read_columns(&descriptor["1"])?,
        serde: read_text(&serde["2"])?,
        input_format: read_text(&descriptor["3"])?,
        output_format: read_text(&descriptor["4"])?,
        serde_properties: read_map(&serde["3"]),
        buckets: Some(buckets).filter(|buckets| !buckets.columns.is_empty()),
        skew: Some(skew).filter(|skew| !skew.columns.is_empty()),
    })
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten().skip(2)
}

fn read_text(field: &Value) -> Result<String> {
    field["str"].as_str().map(str::to_owned).ok_or_else(|| Error::data("a field is missing"))
}

fn read_texts(list: &Value) -> Vec<String> {
    items(list).filter_map(Value::as_str).map(str::to_owned).collect()
}

fn read_map(field: &Value) -> Properties {
    let entries = field["map"][3].as_object().into_iter().flatten();
    entries.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect()
}

fn read_columns(field: &Value) -> Result<Vec<Column>> {
    let column = |column: &Value| {
        let (name, ty) = (read_text(&column["1"])?.to_lowercase(), skep_hiveql::parse_type(&read_text(&column["2"])?)?);
        Ok(Column { name, ty, comment: read_text(&column["3"]).ok() })
    };
    items(&field["lst"]).map(column).collect()
}
