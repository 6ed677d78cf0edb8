//! Avro's schemas, and the Hive types that they stand for.

use std::sync::Arc;

use hashbrown::HashMap;
use serde_json::{Value, json};
use skep_schemas::types::MAX_DECIMAL_PRECISION;
use skep_schemas::{Column, Error, HiveType, Result, StructField};

/// A named type counts wherever it is used, so that a short schema cannot stand for a vast one.
const MAX_NODES: usize = 200_000;
const MAX_DEPTH: usize = 100;

#[derive(Clone)]
pub struct Node {
    pub kind: Kind,
    /// In a union of null and one other type, which is the rest of this node, the branch that is null.
    pub null_branch: Option<i64>,
    pub ty: HiveType,
    /// For a timestamp, the nanoseconds in its unit, and whether it is an instant rather than what a clock shows.
    pub ticks: Option<(i64, bool)>,
    /// The nodes in it, and how deep they nest.
    size: usize,
    depth: usize,
}

#[derive(Clone)]
pub enum Kind {
    Null,
    Boolean,
    /// An int or a long.
    Integer,
    /// A float, a double or a fixed, of this many bytes.
    Fixed(usize),
    /// Bytes or a string.
    Counted,
    Enum(Arc<[String]>),
    Array(Arc<Node>),
    Map(Arc<Node>),
    Record(Arc<[Field]>),
    Union(Arc<[Node]>),
}

#[derive(Clone)]
pub struct Field {
    /// In lower case, and then its aliases.
    pub names: Vec<String>,
    pub node: Node,
    pub default: Option<Value>,
    doc: Option<String>,
}

fn invalid(cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("the Avro schema is not valid: {cause}"))
}

impl Node {
    /// The fields of a schema, which must be a record.
    pub fn parse(text: &str) -> Result<Arc<[Field]>> {
        let root = Parser::default().node(&serde_json::from_str(text).map_err(invalid)?, "")?;
        match root.kind {
            Kind::Record(_) if root.is_empty() => Err(invalid("its rows would hold nothing")),
            Kind::Record(fields) if root.null_branch.is_none() => Ok(fields),
            _ => Err(invalid("it is not a record")),
        }
    }

    fn new(kind: Kind, ty: HiveType) -> Self {
        let members: Vec<&Node> = match &kind {
            Kind::Array(item) | Kind::Map(item) => vec![item],
            Kind::Record(fields) => fields.iter().map(|field| &field.node).collect(),
            Kind::Union(branches) => branches.iter().collect(),
            _ => Vec::new(),
        };
        let size = 1 + members.iter().map(|member| member.size).sum::<usize>();
        let depth = 1 + members.iter().map(|member| member.depth).max().unwrap_or(0);
        Self { kind, null_branch: None, ty, ticks: None, size, depth }
    }

    /// Whether its values take no bytes, so that nothing bounds how many a block claims.
    fn is_empty(&self) -> bool {
        self.null_branch.is_none()
            && match &self.kind {
                Kind::Null | Kind::Fixed(0) => true,
                Kind::Record(fields) => fields.iter().all(|field| field.node.is_empty()),
                _ => false,
            }
    }
}

pub fn columns(fields: &[Field]) -> Vec<Column> {
    let column =
        |field: &Field| Column { comment: field.doc.clone(), ..Column::new(&field.names[0], field.node.ty.clone()) };
    fields.iter().map(column).collect()
}

#[derive(Default)]
struct Parser {
    /// None while the type is being defined.
    named: HashMap<String, Option<Node>>,
    nodes: usize,
}

impl Parser {
    fn node(&mut self, json: &Value, namespace: &str) -> Result<Node> {
        let node = match json {
            Value::String(name) => self.by_name(name, namespace)?,
            Value::Array(branches) => self.union(branches, namespace)?,
            _ => match json["type"].as_str() {
                Some("array") => match self.node(&json["items"], namespace)? {
                    item if item.is_empty() => return Err(invalid("it has an array whose items hold nothing")),
                    item => Node::new(Kind::Array(item.clone().into()), HiveType::Array(item.ty.into())),
                },
                Some("map") => {
                    let value = self.node(&json["values"], namespace)?;
                    Node::new(Kind::Map(value.clone().into()), HiveType::Map(HiveType::String.into(), value.ty.into()))
                }
                Some(kind @ ("record" | "error" | "enum" | "fixed")) => self.define(kind, json, namespace)?,
                _ if json["type"].is_null() => return Err(invalid(format!("{json:.100} is no type"))),
                _ => with_meaning(self.node(&json["type"], namespace)?, json)?,
            },
        };
        self.nodes += if json.is_string() { node.size } else { 1 };
        if self.nodes > MAX_NODES || node.depth > MAX_DEPTH {
            return Err(Error::limit(format!("an Avro schema can have {MAX_NODES} types, nested {MAX_DEPTH} deep")));
        }
        Ok(node)
    }

    fn by_name(&self, name: &str, namespace: &str) -> Result<Node> {
        Ok(match name {
            "null" => Node::new(Kind::Null, HiveType::Void),
            "boolean" => Node::new(Kind::Boolean, HiveType::Boolean),
            "int" => Node::new(Kind::Integer, HiveType::Int),
            "long" => Node::new(Kind::Integer, HiveType::BigInt),
            "float" => Node::new(Kind::Fixed(4), HiveType::Float),
            "double" => Node::new(Kind::Fixed(8), HiveType::Double),
            "bytes" => Node::new(Kind::Counted, HiveType::Binary),
            "string" => Node::new(Kind::Counted, HiveType::String),
            _ => match self.named.get(&format!("{namespace}.{name}")).or(self.named.get(name)) {
                Some(Some(node)) => node.clone(),
                Some(None) => return Err(Error::unsupported(format!("the Avro type {name} holds itself"))),
                None => return Err(invalid(format!("there is no type {name}"))),
            },
        })
    }

    fn union(&mut self, branches: &[Value], namespace: &str) -> Result<Node> {
        let branches = branches.iter().map(|branch| self.node(branch, namespace)).collect::<Result<Vec<_>>>()?;
        let is_union = |branch: &Node| branch.null_branch.is_some() || matches!(branch.kind, Kind::Union(_));
        if !(1..128).contains(&branches.len()) || branches.iter().any(is_union) {
            return Err(invalid("a union has 1 to 127 branches, of which none is a union"));
        }
        let members: Vec<&Node> = branches.iter().filter(|branch| !matches!(branch.kind, Kind::Null)).collect();
        let null_branch = branches.iter().position(|branch| matches!(branch.kind, Kind::Null)).map(|null| null as i64);
        Ok(match (&members[..], branches.len()) {
            ([member], 2) => Node { null_branch, ..(*member).clone() },
            ([], _) => Node::new(Kind::Union(branches.into()), HiveType::Void),
            _ => {
                let ty = HiveType::Union(members.iter().map(|member| member.ty.clone()).collect());
                Node::new(Kind::Union(branches.into()), ty)
            }
        })
    }

    fn define(&mut self, kind: &str, json: &Value, namespace: &str) -> Result<Node> {
        let name = json["name"].as_str().ok_or_else(|| invalid(format!("a {kind} has no name")))?;
        let (namespace, name) =
            name.rsplit_once('.').unwrap_or((json["namespace"].as_str().unwrap_or(namespace), name));
        let full_name = if namespace.is_empty() { name.to_owned() } else { format!("{namespace}.{name}") };
        let list = |key: &str| json[key].as_array().ok_or_else(|| invalid(format!("{name} has no {key}")));
        let texts =
            |list: &[Value]| Vec::from_iter(list.iter().map(|text| text.as_str().unwrap_or_default().to_owned()));
        self.named.insert(full_name.clone(), None);
        let node = match kind {
            "enum" => Node::new(Kind::Enum(texts(list("symbols")?).into()), HiveType::String),
            "fixed" => {
                let size = json["size"].as_u64().ok_or_else(|| invalid(format!("{name} has no size")))?;
                with_meaning(Node::new(Kind::Fixed(size as usize), HiveType::Binary), json)?
            }
            _ => {
                let field = |field: &Value| {
                    let name =
                        field["name"].as_str().ok_or_else(|| invalid(format!("a field of {name} has no name")))?;
                    let aliases = texts(field["aliases"].as_array().map_or(&[], Vec::as_slice));
                    Ok(Field {
                        names: std::iter::once(name)
                            .chain(aliases.iter().map(String::as_str))
                            .map(str::to_lowercase)
                            .collect(),
                        node: self.node(&field["type"], namespace)?,
                        default: field.get("default").cloned(),
                        doc: field["doc"].as_str().map(str::to_owned),
                    })
                };
                let fields = list("fields")?.iter().map(field).collect::<Result<Arc<[Field]>>>()?;
                let member = |field: &Field| StructField { name: field.names[0].clone(), ty: field.node.ty.clone() };
                Node::new(Kind::Record(fields.clone()), HiveType::Struct(fields.iter().map(member).collect()))
            }
        };
        self.named.insert(full_name, Some(node.clone()));
        Ok(node)
    }
}

/// Applies a `logicalType`. One that Hive does not know changes nothing.
fn with_meaning(node: Node, json: &Value) -> Result<Node> {
    let number = |key: &str, least: u64, most: u64| {
        let number = json.get(key).map_or(Some(0), Value::as_u64).filter(|number| (least..=most).contains(number));
        number.ok_or_else(|| invalid(format!("the {key} must be a number from {least} to {most}, not {}", json[key])))
    };
    let meaning = json["logicalType"].as_str().unwrap_or_default().to_ascii_lowercase();
    let ticks = match (meaning.strip_prefix("local-").unwrap_or(&meaning), &node.ty) {
        ("timestamp-millis", HiveType::BigInt) => Some(1_000_000),
        ("timestamp-micros", HiveType::BigInt) => Some(1_000),
        _ => None,
    };
    let ty = match (meaning.as_str(), &node.ty) {
        ("decimal", HiveType::Binary) => {
            let precision = number("precision", 1, MAX_DECIMAL_PRECISION.into())?;
            HiveType::Decimal(precision as u8, number("scale", 0, precision)? as u8)
        }
        ("char", HiveType::String) => HiveType::Char(number("maxLength", 1, 255)? as u32),
        ("varchar", HiveType::String) => HiveType::Varchar(number("maxLength", 1, 65_535)? as u32),
        ("date", HiveType::Int) => HiveType::Date,
        ("timestamp-millis", HiveType::BigInt) => HiveType::Timestamp,
        _ => node.ty.clone(),
    };
    Ok(Node { ty, ticks: ticks.map(|nanos| (nanos, !meaning.starts_with("local-"))).or(node.ticks), ..node })
}

/// The schema that Hive makes for columns: every value can be null.
pub fn describe(columns: &[Column]) -> Result<String> {
    Ok(record("baseRecord", columns.iter().map(|column| (&column.name, &column.ty)), &mut 0)?.to_string())
}

fn record<'a>(
    name: &str,
    fields: impl Iterator<Item = (&'a String, &'a HiveType)>,
    records: &mut usize,
) -> Result<Value> {
    let field = |(name, ty): (&String, _)| {
        if name.starts_with(char::is_numeric) || !name.chars().all(|letter| letter.is_alphanumeric() || letter == '_') {
            return Err(Error::invalid(format!("Avro does not take the name {name}")).hint("use letters, digits and _"));
        }
        Ok(json!({"name": name, "type": nullable(ty, records)?, "default": null}))
    };
    Ok(json!({"type": "record", "name": name, "fields": fields.map(field).collect::<Result<Value>>()?}))
}

fn nullable(ty: &HiveType, records: &mut usize) -> Result<Value> {
    let members = match ty {
        HiveType::Void => return Ok(json!("null")),
        HiveType::Union(members) => members,
        _ => std::slice::from_ref(ty),
    };
    let mut branches = vec![json!("null")];
    for member in members {
        let branch = plain(member, records)?;
        let kind = |json: &Value| json.get("type").unwrap_or(json).clone();
        if kind(&branch) != "record" && branches.iter().any(|other| kind(other) == kind(&branch)) {
            return Err(Error::invalid(format!("Avro cannot tell the members of {ty} apart")));
        }
        branches.push(branch);
    }
    Ok(branches.into())
}

fn plain(ty: &HiveType, records: &mut usize) -> Result<Value> {
    Ok(match ty {
        HiveType::Boolean => json!("boolean"),
        HiveType::TinyInt | HiveType::SmallInt | HiveType::Int => json!("int"),
        HiveType::BigInt => json!("long"),
        HiveType::Float => json!("float"),
        HiveType::Double => json!("double"),
        HiveType::String => json!("string"),
        HiveType::Binary => json!("bytes"),
        HiveType::Char(length) => json!({"type": "string", "logicalType": "char", "maxLength": length}),
        HiveType::Varchar(length) => json!({"type": "string", "logicalType": "varchar", "maxLength": length}),
        HiveType::Date => json!({"type": "int", "logicalType": "date"}),
        HiveType::Timestamp => json!({"type": "long", "logicalType": "timestamp-millis"}),
        HiveType::Decimal(precision, scale) => {
            json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
        }
        HiveType::Array(item) => json!({"type": "array", "items": nullable(item, records)?}),
        HiveType::Map(key, value) if key.is_text() => json!({"type": "map", "values": nullable(value, records)?}),
        HiveType::Struct(fields) => {
            *records += 1;
            record(&format!("record_{}", *records - 1), fields.iter().map(|field| (&field.name, &field.ty)), records)?
        }
        _ => return Err(Error::invalid(format!("Avro cannot hold the type {ty}")).hint("cast it to another")),
    })
}
