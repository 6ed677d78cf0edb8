//! A file's schema: a tree whose nodes are numbered from the root down, each before its children.

use std::io;

use orc_rust::proto::Type;
use orc_rust::proto::r#type::Kind;
use skep_schemas::types::MAX_DECIMAL_PRECISION;
use skep_schemas::{Column, Error, HiveType, Result, StructField};

use crate::wire::corrupt;

const MAX_DEPTH: usize = 100;

const PLAIN: [(Kind, HiveType); 12] = [
    (Kind::Boolean, HiveType::Boolean),
    (Kind::Byte, HiveType::TinyInt),
    (Kind::Short, HiveType::SmallInt),
    (Kind::Int, HiveType::Int),
    (Kind::Long, HiveType::BigInt),
    (Kind::Float, HiveType::Float),
    (Kind::Double, HiveType::Double),
    (Kind::String, HiveType::String),
    (Kind::Binary, HiveType::Binary),
    (Kind::Timestamp, HiveType::Timestamp),
    (Kind::TimestampInstant, HiveType::TimestampLocal),
    (Kind::Date, HiveType::Date),
];

#[derive(Clone)]
pub struct Node {
    pub id: u32,
    pub ty: HiveType,
    pub children: Vec<Node>,
}

impl Node {
    pub fn root(types: &[Type]) -> io::Result<Self> {
        let root = Self::next(types, &mut 0, 0)?;
        if matches!(root.ty, HiveType::Struct(_)) { Ok(root) } else { Err(corrupt("its rows are not structs")) }
    }

    fn next(types: &[Type], next: &mut u32, depth: usize) -> io::Result<Self> {
        let malformed = || corrupt("its schema is malformed");
        let id = std::mem::replace(next, *next + 1);
        let stored = types.get(id as usize).filter(|_| depth < MAX_DEPTH).ok_or_else(malformed)?;
        let child = |child: &u32| if child == next { Self::next(types, next, depth + 1) } else { Err(malformed()) };
        let children = stored.subtypes.iter().map(child).collect::<io::Result<Vec<_>>>()?;
        let members = || children.iter().map(|child| child.ty.clone());
        let ty = match (Kind::try_from(stored.kind.unwrap_or(0)).map_err(|_| malformed())?, &children[..]) {
            (Kind::List, [item]) => HiveType::Array(item.ty.clone().into()),
            (Kind::Map, [key, value]) => HiveType::Map(key.ty.clone().into(), value.ty.clone().into()),
            (Kind::Struct, _) if stored.field_names.len() == children.len() => {
                let field = |(name, ty): (&String, _)| StructField { name: name.to_lowercase(), ty };
                HiveType::Struct(stored.field_names.iter().zip(members()).map(field).collect())
            }
            (Kind::Union, _) if (1..128).contains(&children.len()) => HiveType::Union(members().collect()),
            (Kind::Varchar, []) => stored.maximum_length.map_or(HiveType::String, HiveType::Varchar),
            (Kind::Char, []) => stored.maximum_length.map_or(HiveType::String, HiveType::Char),
            (Kind::Decimal, []) => match (stored.precision(), stored.scale()) {
                // Hive 0.11 had no precisions.
                (0, _) => HiveType::Decimal(MAX_DECIMAL_PRECISION, 18),
                (precision @ ..=38, scale) if scale <= precision => HiveType::Decimal(precision as u8, scale as u8),
                _ => return Err(malformed()),
            },
            (kind, []) => PLAIN.into_iter().find(|(plain, _)| *plain == kind).ok_or_else(malformed)?.1,
            _ => return Err(malformed()),
        };
        Ok(Self { id, ty, children })
    }

    /// The names of a struct's fields, in lower case.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let fields = if let HiveType::Struct(fields) = &self.ty { &fields[..] } else { &[] };
        fields.iter().map(|field| field.name.as_str())
    }

    /// The numbers of this node and those below it.
    pub fn ids(&self) -> std::ops::RangeInclusive<u32> {
        self.id..=self.children.last().map_or(self.id, |last| *last.ids().end())
    }
}

/// The schema of a table's files.
pub fn describe(columns: &[Column]) -> Result<Vec<Type>> {
    let fields = columns.iter().map(|column| StructField { name: column.name.clone(), ty: column.ty.clone() });
    let mut types = Vec::new();
    add(&HiveType::Struct(fields.collect()), &mut types)?;
    Ok(types)
}

fn add(ty: &HiveType, types: &mut Vec<Type>) -> Result<u32> {
    let (id, mut described) = (types.len(), Type::default());
    types.push(Type::default());
    let (kind, members): (Kind, Vec<&HiveType>) = match ty {
        HiveType::Array(item) => (Kind::List, vec![item]),
        HiveType::Map(key, value) => (Kind::Map, vec![key, value]),
        HiveType::Union(members) => (Kind::Union, members.iter().collect()),
        HiveType::Struct(fields) => {
            described.field_names = fields.iter().map(|field| field.name.clone()).collect();
            (Kind::Struct, fields.iter().map(|field| &field.ty).collect())
        }
        HiveType::Varchar(length) | HiveType::Char(length) => {
            described.maximum_length = Some(*length);
            (if matches!(ty, HiveType::Char(_)) { Kind::Char } else { Kind::Varchar }, Vec::new())
        }
        &HiveType::Decimal(precision, scale) => {
            (described.precision, described.scale) = (Some(precision.into()), Some(scale.into()));
            (Kind::Decimal, Vec::new())
        }
        _ => match PLAIN.into_iter().find(|(_, plain)| plain == ty) {
            Some((kind, _)) => (kind, Vec::new()),
            None => return Err(Error::invalid(format!("ORC cannot hold the type {ty}")).hint("cast it to another")),
        },
    };
    described.set_kind(kind);
    described.subtypes = members.into_iter().map(|member| add(member, types)).collect::<Result<_>>()?;
    types[id] = described;
    Ok(id as u32)
}
