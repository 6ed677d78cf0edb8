//! The Metastore's structs, and the way between them and the catalog's.

use std::collections::BTreeMap;
use std::io;
use std::ops::Deref;
use std::sync::Arc;

use skep_schemas::catalog::{Buckets, Location, Skew, SortColumn, TableId, ViewDefinition};
use skep_schemas::partition::PartitionLocation;
use skep_schemas::{
    Column, Database, Error, HiveType, Partition, PartitionName, Properties, Result, Storage, Table, TableKind,
    TableName,
};
use skep_warehouse::Paths;

use super::Call;
use crate::thrift::wire::{Decode, Encode, Input, LIST, STOP, STRING, STRUCT, begin_field, begin_list, structs};

/// The one catalog, in Hive 3's sense.
pub const CATALOG: &str = "hive";
/// The kind of owner that is a user.
pub const USER: i32 = 1;
/// Hive answers `count(*)` from the statistics of a table that has this, and other engines' writes do not update them.
const EXACT_STATISTICS: &str = "COLUMN_STATS_ACCURATE";
/// Where Spark looks up the bare names in a view, before version 3 and since.
const VIEW_DATABASE: [&str; 2] = ["view.default.database", "view.catalogAndNamespace.part.1"];

/// A name in lower case. Hive 3 puts its catalog before a database's: `@hive#sales`, or `@hive#!` for none.
#[derive(Clone, Default, PartialEq)]
pub struct Name(pub String);

impl Encode for Name {
    const KIND: u8 = STRING;
    fn encode(&self, out: &mut Vec<u8>) {
        self.0.encode(out);
    }
}

impl Decode for Name {
    fn decode(input: &mut Input) -> io::Result<Self> {
        let name = input.read::<String>()?.trim().to_lowercase();
        Ok(Self(name.strip_prefix("@hive#").map_or(&*name, |rest| rest.trim_start_matches('!')).to_owned()))
    }
}

impl Deref for Name {
    type Target = str;
    fn deref(&self) -> &str {
        &self.0
    }
}

structs! {
    Field { 1 name: String, 2 ty: String, 3 comment: Option<String> }
    SerDe { 2 class: Option<String>, 3 properties: Properties }
    Skewed { 1 columns: Vec<String>, 2 values: Vec<Vec<String>>, 3 places: BTreeMap<Vec<String>, String> }
    Descriptor {
        1 columns: Vec<Field>, 2 location: Option<String>, 3 input_format: Option<String>,
        4 output_format: Option<String>, 5 is_compressed: bool, 6 buckets: i32, 7 serde: SerDe,
        8 bucket_columns: Vec<String>, 9 order: Vec<(String, i32)>, 10 properties: Properties, 11 skew: Skewed,
        12 has_skew_directories: bool,
    }
    HiveDatabase {
        1 name: Name, 2 comment: Option<String>, 3 location: String, 4 properties: Properties, 6 owner: String,
        7 owner_kind: i32, 8 catalog: String,
    }
    HiveTable {
        1 name: Name, 2 database: Name, 3 owner: String, 4 created_at: i32, 5 read_at: i32, 6 retention: i32,
        7 storage: Descriptor, 8 keys: Vec<Field>, 9 properties: Properties, 10 original: Option<String>,
        11 expanded: Option<String>, 12 kind: String, 17 catalog: String, 18 owner_kind: i32,
    }
    HivePartition {
        1 values: Vec<String>, 2 database: Name, 3 table: Name, 4 created_at: i32, 6 storage: Option<Descriptor>,
        7 properties: Properties,
    }
}

pub fn fields<'a>(columns: impl IntoIterator<Item = &'a Column>) -> Vec<Field> {
    let field = |Column { name, ty, comment }: &Column| Field {
        name: name.clone(),
        ty: ty.to_string(),
        comment: comment.clone(),
    };
    columns.into_iter().map(field).collect()
}

fn columns(fields: &[Field]) -> Result<Vec<Column>> {
    let column = |Field { name, ty, comment }: &Field| {
        let ty = parse_type(ty).map_err(|error| Error::invalid(format!("Invalid column type {ty}: {error}")))?;
        Ok(Column { name: name.to_lowercase(), ty, comment: comment.clone() })
    };
    fields.iter().map(column).collect()
}

/// The Metastore never quotes the name of a struct's field, whatever is in it.
fn parse_type(text: &str) -> Result<HiveType> {
    skep_hiveql::parse_type(text).or_else(|error| {
        let quoted = text.split_inclusive(['<', ',']).map(|part| match part.rsplit_once(':') {
            Some((name, rest)) => format!("`{}`:{rest}", name.trim().replace('`', "``")),
            None => part.to_owned(),
        });
        skep_hiveql::parse_type(&quoted.collect::<String>()).map_err(|_| error)
    })
}

fn shared(table: &Table, properties: &Properties) -> Properties {
    properties.iter().filter(|(key, _)| table.shares(key)).map(|(key, value)| (key.clone(), value.clone())).collect()
}

fn taken(properties: &Properties) -> Properties {
    let mut properties = properties.clone();
    properties.remove(EXACT_STATISTICS);
    properties
}

impl Descriptor {
    fn of(storage: &Storage, location: Option<String>) -> Self {
        let class = |name: &String| Some(name.clone()).filter(|name| !name.is_empty());
        let Buckets { columns, sorted_by, count } =
            storage.buckets.clone().unwrap_or(Buckets { columns: Vec::new(), sorted_by: Vec::new(), count: 0 });
        let skew = |Skew { columns, values, .. }| Skewed { columns, values, places: BTreeMap::new() };
        Self {
            columns: fields(&storage.columns),
            location,
            input_format: class(&storage.input_format),
            output_format: class(&storage.output_format),
            buckets: if count == 0 { -1 } else { count as i32 },
            serde: SerDe { class: class(&storage.serde), properties: storage.serde_properties.clone() },
            bucket_columns: columns,
            order: sorted_by.into_iter().map(|column| (column.name, column.ascending.into())).collect(),
            skew: storage.skew.clone().map(skew).unwrap_or_default(),
            has_skew_directories: storage.skew.as_ref().is_some_and(|skew| skew.as_directories),
            ..Self::default()
        }
    }

    fn storage(&self) -> Result<Storage> {
        let names = |names: &[String]| names.iter().map(|name| name.to_lowercase()).collect();
        let order = |(name, order): &(String, i32)| SortColumn { name: name.to_lowercase(), ascending: *order == 1 };
        Ok(Storage {
            columns: columns(&self.columns)?,
            serde: self.serde.class.clone().unwrap_or_default(),
            input_format: self.input_format.clone().unwrap_or_default(),
            output_format: self.output_format.clone().unwrap_or_default(),
            serde_properties: self.serde.properties.clone(),
            buckets: (self.buckets > 0 && !self.bucket_columns.is_empty()).then(|| Buckets {
                columns: names(&self.bucket_columns),
                sorted_by: self.order.iter().map(order).collect(),
                count: self.buckets as u32,
            }),
            skew: (!self.skew.columns.is_empty()).then(|| Skew {
                columns: names(&self.skew.columns),
                values: self.skew.values.clone(),
                as_directories: self.has_skew_directories,
            }),
        })
    }
}

impl HiveDatabase {
    pub fn of(database: Database, paths: &Paths) -> Self {
        let Database { name, comment, location, owner, mut properties, .. } = database;
        properties.retain(|key, _| !key.starts_with("skep.import."));
        let (location, catalog) = (paths.uri(&location), CATALOG.to_owned());
        Self { name: Name(name), comment, location, properties, owner, owner_kind: USER, catalog }
    }
}

impl HiveTable {
    pub fn of(table: &Table, paths: &Paths) -> Self {
        let mut properties = shared(table, &table.properties);
        // Skep keeps a view's query as it was written.
        if let Some(view) = table.view.as_ref().filter(|view| view.original.is_none()) {
            properties.insert(VIEW_DATABASE[0].to_owned(), view.database.clone());
        }
        Self {
            name: Name(table.name.table.clone()),
            database: Name(table.name.database.clone()),
            owner: table.owner.clone(),
            created_at: table.created_at as i32,
            storage: Descriptor::of(&table.storage, table.location.as_ref().map(|location| paths.uri(location))),
            keys: fields(&table.partition_keys),
            properties,
            original: table.view.as_ref().map(|view| view.original.as_ref().unwrap_or(&view.query).clone()),
            expanded: table.view.as_ref().map(|view| view.query.clone()),
            kind: table.kind.hive_name().to_owned(),
            catalog: CATALOG.to_owned(),
            owner_kind: USER,
            ..Self::default()
        }
    }

    /// A new table. It has no location unless one is given.
    pub fn table(&self, call: &Call) -> Result<Table> {
        let mut properties = taken(&self.properties);
        let is_external = properties.get("EXTERNAL").map(|value| value.eq_ignore_ascii_case("true"));
        let kind = match self.kind.as_str() {
            "VIRTUAL_VIEW" => TableKind::View,
            "MATERIALIZED_VIEW" => TableKind::MaterializedView,
            "" | "MANAGED_TABLE" | "EXTERNAL_TABLE" if is_external.unwrap_or(self.kind == "EXTERNAL_TABLE") => {
                properties.entry("EXTERNAL".to_owned()).or_insert_with(|| "TRUE".to_owned());
                TableKind::External
            }
            "" | "MANAGED_TABLE" | "EXTERNAL_TABLE" => TableKind::Managed,
            kind => return Err(Error::invalid(format!("Skep has no tables of the type {kind}"))),
        };
        let view = matches!(kind, TableKind::View | TableKind::MaterializedView).then(|| ViewDefinition {
            query: self.expanded.clone().or_else(|| self.original.clone()).unwrap_or_default(),
            database: VIEW_DATABASE.iter().find_map(|key| properties.get(*key)).unwrap_or(&self.database.0).clone(),
            sources: Vec::new(),
            definer: call.catalog.definer(),
            original: Some(self.original.clone().unwrap_or_default()),
        });
        let table = Table {
            id: TableId::generate(),
            name: TableName { database: self.database.0.clone(), table: self.name.0.clone() },
            kind,
            owner: call.owner(&self.owner, None),
            created_at: call.now,
            location: call.locate(self.storage.location.as_deref().filter(|_| kind != TableKind::View))?,
            storage: self.storage.storage()?,
            partition_keys: columns(&self.keys)?,
            properties,
            view,
            constraints: Vec::new(),
            temporary: false,
        };
        skep_runtime::rules::check_reported(&table).map(|()| table)
    }
}

/// Reads the partitions of a table. Most have the same storage as the one before, which they then share.
pub struct PartitionReader<'a> {
    call: &'a Call<'a>,
    table: &'a Table,
    last: (Option<Descriptor>, Arc<Storage>),
}

impl<'a> PartitionReader<'a> {
    pub fn new(call: &'a Call, table: &'a Table) -> Self {
        Self { call, table, last: (None, Arc::new(table.storage.clone())) }
    }

    pub fn read(&mut self, given: &HivePartition) -> Result<Partition> {
        let (table, name) = (self.table, PartitionName(given.values.clone()));
        if name.0.len() != table.partition_keys.len() || name.0.is_empty() || name.0.iter().any(String::is_empty) {
            let keys = table.partition_keys.len();
            return Err(Error::invalid(format!("{:?} are not values for the {keys} keys of {}", name.0, table.name)));
        }
        let mut descriptor = given.storage.clone();
        let directory = descriptor.as_mut().and_then(|descriptor| descriptor.location.take());
        if descriptor != self.last.0 {
            let mut storage = descriptor.as_ref().map_or_else(|| Ok(table.storage.clone()), Descriptor::storage)?;
            if storage.columns.is_empty() {
                storage.columns.clone_from(&table.storage.columns);
            }
            self.last = (descriptor, Arc::new(storage));
        }
        let directory: Option<Location> =
            self.call.locate(directory.as_deref().filter(|_| table.location.is_some()))?;
        let location = match directory {
            Some(directory) => skep_runtime::rules::place(table, directory),
            None => PartitionLocation::Relative(name.path(&table.partition_keys)),
        };
        let (storage, properties) = (self.last.1.clone(), taken(&given.properties));
        Ok(Partition { name, location, storage, properties, created_at: self.call.now })
    }
}

/// A list of partitions, each storage of which is encoded once.
pub struct Partitions {
    pub table: Arc<Table>,
    pub list: Vec<Partition>,
    pub paths: Paths,
}

/// The first of them alone.
pub struct OnePartition(pub Partitions);

impl Partitions {
    fn encode_items(&self, out: &mut Vec<u8>) {
        let table = &*self.table;
        let root = table.location.as_ref().map(|root| Location(self.paths.uri(root)));
        let mut last: Option<(&Arc<Storage>, Vec<u8>)> = None;
        for partition in &self.list {
            partition.name.0.encode_field(1, out);
            table.name.database.encode_field(2, out);
            table.name.table.encode_field(3, out);
            (partition.created_at as i32).encode_field(4, out);
            0.encode_field(5, out);
            begin_field(STRUCT, 6, out);
            match &partition.location {
                PartitionLocation::Relative(path) => root.as_ref().map(|root| root.join(path).0).encode_field(2, out),
                PartitionLocation::Absolute(directory) => self.paths.uri(directory).encode_field(2, out),
            }
            last.take_if(|(storage, _)| **storage != partition.storage);
            let describe = || (&partition.storage, Descriptor::of(&partition.storage, None).encoded());
            out.extend_from_slice(&last.get_or_insert_with(describe).1);
            let properties = partition.properties.iter().filter(|(key, _)| table.shares(key));
            properties.collect::<BTreeMap<_, _>>().encode_field(7, out);
            CATALOG.encode_field(9, out);
            out.push(STOP);
        }
    }
}

impl Encode for Partitions {
    const KIND: u8 = LIST;
    fn encode(&self, out: &mut Vec<u8>) {
        begin_list(STRUCT, self.list.len(), out);
        self.encode_items(out);
    }
}

impl Encode for OnePartition {
    const KIND: u8 = STRUCT;
    fn encode(&self, out: &mut Vec<u8>) {
        self.0.encode_items(out);
    }
}
