//! Making arrays, maps, structs and unions, and taking them apart.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, Scalar, UInt32Array, make_comparator, new_empty_array};
use arrow::compute::{SortOptions, interleave, is_null, kernels::cmp, nullif, take};
use arrow::datatypes::DataType;
use skep_schemas::HiveType::{self, *};
use skep_schemas::{Error, Result, StructField};

use crate::call::{Call, apply};
use crate::kernel::{Batch, Computed, list, mismatch, record};
use crate::registry::declare;
use crate::types::{self, array_of, common_type, struct_of};
use crate::{CallContext, Typed, list_field};

declare! {
    /// An array of the values.
    scalar "array" ("any values...") "array(1, 'a')" => r#"["1","a"]"#, array;
    /// A map of alternating keys and values. Of two equal keys, the later value counts.
    scalar "map" ("any keys_and_values...") "map(1, 'a', 2, 'b', 1, 'c')" => r#"{1:"c",2:"b"}"#, map;
    /// A struct whose fields are called col1, col2 and so on.
    scalar "struct" ("any value, any values...") "struct(1, 'a')" => r#"{"col1":1,"col2":"a"}"#, |c| {
        let names = (1..=c.args.len()).map(|place| format!("col{place}")).collect();
        structure(c, names)
    };
    /// A struct of alternating names and values.
    scalar "named_struct" ("any name, any value, any more...") "named_struct('x', 1).x" => "1", named_struct;
    /// A union that holds the value at the tag's place, from 0.
    scalar "create_union" ("int tag, any value, any values...") "create_union(1, 'a', 2)" => "{1:2}", create_union;
    /// The member of a union that has a constant tag, or a struct of all its members.
    scalar "extract_union" ("any union, int tag?") "extract_union(create_union(1, 'a', 2))" => r#"{"tag_0":null,"tag_1":2}"#,
        extract_union;
    /// a[i]: an array's element, from 0, or a map's value; NULL if there is none.
    scalar "index" ("any collection, primitive key") "map('a', 1)['a']" => "1", index;
    /// One field of a struct, or of each struct in an array, by its place.
    scalar "member" ("any struct, int place"), member;
    /// The number of elements or entries; -1 for NULL.
    scalar "size" ("any collection") "size(array(1, 2))" => "2", |mut c| {
        if !matches!(c.ty(0), Map(..)) {
            c.expect(0, "array")?;
        }
        c.kernel(Int, |b| b.map(|slots: Option<Range<usize>>| Some(slots.map_or(-1, |slots| slots.len() as i32))))
    };
    /// The keys, as an array; empty for NULL.
    scalar "map_keys" ("map m") "map_keys(map('a', 1))" => r#"["a"]"#, |c| entries(c, 0);
    /// The values, as an array; empty for NULL.
    scalar "map_values" ("map m") "map_values(map('a', 1))" => "[1]", |c| entries(c, 1);
    /// Whether the value is an element; false if either is NULL.
    scalar "array_contains" ("array a, any value") "array_contains(array(1, 2), 2)" => "true", array_contains;
    /// The elements in ascending order, with NULLs first.
    scalar "sort_array" ("array a") "sort_array(array(3, null, 1))" => "[null,1,3]", |c| {
        if types::contains(c.ty(0), |ty| matches!(ty, Union(_))) {
            return Err(c.invalid("cannot order unions"));
        }
        sort(c, None, false)
    };
    /// Structs ordered by the named fields; a last argument of ASC or DESC gives the direction.
    scalar "sort_array_by" ("array structs, text field, text more...")
        "sort_array_by(array(struct(1), struct(2)), 'col1', 'desc')" => r#"[{"col1":2},{"col1":1}]"#, sort_array_by;
}

/// The given arguments' values, row after row.
pub fn row_major(b: &Batch, columns: impl Iterator<Item = usize>, ty: &DataType) -> Computed {
    let columns: Vec<usize> = columns.collect();
    if columns.is_empty() {
        return Ok(new_empty_array(ty));
    }
    let picks =
        (0..b.rows).flat_map(|row| columns.iter().enumerate().map(move |(at, column)| (at, b.slot(*column, row))));
    interleave(
        &columns.iter().map(|column| b.columns[*column].as_ref()).collect::<Vec<_>>(),
        &picks.collect::<Vec<_>>(),
    )
}

/// The common type of some arguments, where Hive takes nothing but NULLs as strings.
fn element_type(c: &mut Call, indexes: impl Iterator<Item = usize> + Clone) -> Result<HiveType> {
    match c.unify(indexes.clone(), common_type)? {
        Void => indexes.into_iter().try_for_each(|index| c.cast(index, &String)).map(|()| String),
        ty => Ok(ty),
    }
}

fn array(mut c: Call) -> Result<Typed> {
    let count = c.args.len();
    let ty = element_type(&mut c, 0..count)?;
    c.kernel(array_of(ty), move |b| {
        list((0..b.rows).map(|_| Some(count)), row_major(b, 0..count, &DataType::Utf8View)?)
    })
}

fn map(mut c: Call) -> Result<Typed> {
    let count = c.args.len();
    if count % 2 == 1 {
        return Err(c.invalid("takes a value for each key"));
    }
    let (key, value) = (element_type(&mut c, (0..count).step_by(2))?, element_type(&mut c, (1..count).step_by(2))?);
    if !key.is_primitive() {
        return Err(c.invalid(format!("cannot have keys of the type {key}")));
    }
    c.kernel(Map(Box::new(key), Box::new(value)), move |b| {
        let [keys, values] = [0, 1].map(|first| row_major(b, (first..count).step_by(2), &DataType::Utf8View));
        let (keys, values, width) = (keys?, values?, count / 2);
        let encoded = crate::kernel::row_converter(keys.data_type())?.convert_columns(std::slice::from_ref(&keys))?;
        let (mut places, mut firsts, mut lasts) = (hashbrown::HashMap::new(), Vec::new(), Vec::new());
        let lengths = (0..b.rows).map(|row| {
            places.clear();
            for slot in row * width..(row + 1) * width {
                let place = *places.entry(encoded.row(slot)).or_insert(firsts.len());
                if place == firsts.len() {
                    firsts.push(slot as u32);
                    lasts.push(0);
                }
                lasts[place] = slot as u32;
            }
            Some(places.len())
        });
        let (lengths, total) = (lengths.collect::<Vec<_>>(), firsts.len());
        let columns =
            vec![take(&keys, &UInt32Array::from(firsts), None)?, take(&values, &UInt32Array::from(lasts), None)?];
        list(lengths, record(b.output, columns, total)?)
    })
}

fn structure(c: Call, names: Vec<std::string::String>) -> Result<Typed> {
    let ty = struct_of(names.into_iter().zip(c.args.iter().map(|arg| arg.ty.clone())));
    c.kernel(ty, |b| record(b.output, b.all_expanded()?, b.rows))
}

fn named_struct(c: Call) -> Result<Typed> {
    let name = |index| c.constant_text(index).filter(|_| index + 1 < c.args.len()).map(str::to_lowercase);
    let names: Option<Vec<_>> = (0..c.args.len()).step_by(2).map(name).collect();
    let names = names.ok_or_else(|| c.invalid("takes a constant name before each value"))?;
    let ty = struct_of(names.into_iter().zip(c.args.iter().skip(1).step_by(2).map(|arg| arg.ty.clone())));
    c.kernel(ty, |b| {
        record(b.output, (1..b.columns.len()).step_by(2).map(|at| b.expanded(at)).collect::<Computed<_>>()?, b.rows)
    })
}

fn create_union(c: Call) -> Result<Typed> {
    let ty = Union(c.args[1..].iter().map(|arg| arg.ty.clone()).collect());
    c.fallible(true).kernel(ty, |b| {
        let (tags, count) = (b.reader::<i32>(0)?, b.columns.len() as i32 - 1);
        let tag = |row| {
            let tag = tags.get(row).filter(|tag| (0..count.min(128)).contains(tag));
            b.check(tag.ok_or_else(|| Error::data(format!("the tag of create_union must be from 0 to {}", count - 1))))
        };
        let mut columns = vec![crate::kernel::collect(b.rows, &DataType::Int8, |row| tag(row).map(i64::from))];
        for member in 0..count {
            let is_other =
                arrow::array::BooleanArray::from_iter((0..b.rows).map(|row| Some(tags.get(row) != Some(member))));
            columns.push(nullif(&b.expanded(member as usize + 1)?, &is_other)?);
        }
        record(b.output, columns, b.rows)
    })
}

fn extract_union(c: Call) -> Result<Typed> {
    let Union(members) = c.ty(0).clone() else { return Err(c.wrong_type(0, "a union")) };
    if c.args.len() == 1 {
        let ty = struct_of(members.into_iter().enumerate().map(|(tag, ty)| (format!("tag_{tag}"), ty)));
        return c.kernel(ty, |b| {
            let unions = b.expanded(0)?;
            let members = unions.as_struct_opt().ok_or_else(|| mismatch(&unions))?.columns()[1..].to_vec();
            nullif(&record(b.output, members, b.rows)?, &is_null(&unions)?)
        });
    }
    let tag = c.constant_integer(1).map(|tag| tag as usize).filter(|tag| *tag < members.len());
    let tag = tag.ok_or_else(|| c.invalid(format!("takes a constant tag below {}", members.len())))?;
    c.kernel(members[tag].clone(), move |b| child(b.column(0)?, tag + 1))
}

/// One field of a column of structs, or of lists of structs; NULL where the struct is.
fn child(parent: &ArrayRef, place: usize) -> Computed {
    if let Some(lists) = parent.as_list_opt::<i32>() {
        let values = child(lists.values(), place)?;
        let field = list_field(values.data_type().clone());
        return Ok(Arc::new(ListArray::try_new(field, lists.offsets().clone(), values, lists.nulls().cloned())?));
    }
    let child =
        parent.as_struct_opt().and_then(|structs| structs.columns().get(place)).ok_or_else(|| mismatch(parent))?;
    if parent.null_count() == 0 { Ok(child.clone()) } else { nullif(child, &is_null(parent)?) }
}

fn fields_of(ty: &HiveType) -> Option<&[StructField]> {
    match ty {
        Struct(fields) => Some(fields),
        Array(element) if matches!(**element, Struct(_)) => fields_of(element),
        _ => None,
    }
}

fn place_of(ty: &HiveType, name: &str) -> Result<usize> {
    let fields = fields_of(ty).ok_or_else(|| Error::invalid(format!("{ty} has no fields, so it has no {name}")))?;
    fields.iter().position(|field| field.name.to_lowercase() == name.to_lowercase()).ok_or_else(|| {
        Error::not_found(format!("{ty} has no field {name}")).suggest(name, fields.iter().map(|field| &field.name))
    })
}

/// `value.name`, of a struct or an array of structs.
pub fn field(value: Typed, name: &str) -> Result<Typed> {
    let place = place_of(&value.ty, name)?;
    field_at(value, place)
}

pub(crate) fn field_at(value: Typed, place: usize) -> Result<Typed> {
    apply("member", [value, Typed::int(place as i32)], &CallContext::default())
}

fn member(c: Call) -> Result<Typed> {
    let place = c.constant_integer(1).unwrap_or(0) as usize;
    let field = fields_of(c.ty(0)).and_then(|fields| fields.get(place)).ok_or_else(|| c.wrong_type(0, "a struct"))?;
    let ty = if matches!(c.ty(0), Array(_)) { array_of(field.ty.clone()) } else { field.ty.clone() };
    c.kernel(ty, move |b| child(b.column(0)?, place))
}

fn entries(c: Call, place: usize) -> Result<Typed> {
    let Map(key, value) = c.ty(0).clone() else { return Err(c.wrong_type(0, "map")) };
    c.kernel(Array(if place == 0 { key } else { value }), move |b| {
        if b.column(0)?.null_count() == 0 {
            return child(b.column(0)?, place);
        }
        // Hive gives an empty array for a NULL map.
        let maps = b.reader::<Range<usize>>(0)?;
        let slots = |row| maps.get(row).unwrap_or_default();
        let all = UInt32Array::from_iter_values((0..b.rows).flat_map(slots).map(|slot| slot as u32));
        list((0..b.rows).map(|row| Some(slots(row).len())), take(&child(b.elements(0)?, place)?, &all, None)?)
    })
}

/// For each row, the first slot among `members`, those of argument 0, that equals argument 1.
fn positions(b: &Batch, members: &ArrayRef) -> Computed<UInt32Array> {
    let (lists, wanted) = (b.reader::<Range<usize>>(0)?, b.column(1)?);
    let search = |is_equal: &dyn Fn(usize, usize) -> bool| {
        (0..b.rows).map(|row| Some(lists.get(row)?.find(|slot| is_equal(*slot, row))? as u32)).collect()
    };
    if wanted.len() == 1 && !wanted.data_type().is_nested() {
        let offsets = b.lists(0)?.offsets();
        let (first, last) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
        let equal = cmp::eq(&members.slice(first, last - first), &Scalar::new(wanted))?;
        let equal = equal.nulls().map_or_else(|| equal.values().clone(), |valid| equal.values() & valid.inner());
        return Ok(search(&|slot, _| equal.value(slot - first)));
    }
    let order = make_comparator(members, wanted, SortOptions::default())?;
    Ok(search(&|slot, row| members.is_valid(slot) && order(slot, b.slot(1, row)).is_eq()))
}

fn index(mut c: Call) -> Result<Typed> {
    match c.ty(0).clone() {
        Array(element) => {
            c.expect(1, "int")?;
            c.kernel(*element, |b| {
                let (lists, places) = (b.reader::<Range<usize>>(0)?, b.reader::<i32>(1)?);
                let slot = |row| Some(lists.get(row)?.nth(usize::try_from(places.get(row)?).ok()?)? as u32);
                take(b.elements(0)?, &(0..b.rows).map(slot).collect::<UInt32Array>(), None)
            })
        }
        Map(key, value) => {
            if common_type(c.ty(1), &key).is_none() {
                return Err(Error::invalid(format!("a map with keys of {key} cannot be indexed by {}", c.ty(1))));
            }
            c.cast(1, &key)?;
            c.kernel(*value, |b| take(&child(b.elements(0)?, 1)?, &positions(b, &child(b.elements(0)?, 0)?)?, None))
        }
        other => Err(Error::invalid(format!("only an array or a map can be indexed, not {other}"))),
    }
}

fn array_contains(mut c: Call) -> Result<Typed> {
    let Array(element) = c.ty(0) else { return Err(c.wrong_type(0, "array")) };
    let common = types::common_type_for_union(element, c.ty(1)).ok_or_else(|| c.wrong_type(1, &element.to_string()))?;
    let common = if common == Void { String } else { common };
    c.cast(1, &common)?;
    c.cast(0, &array_of(common))?;
    c.kernel(Boolean, |b| Ok(Arc::new(arrow::compute::is_not_null(&positions(b, b.elements(0)?)?)?)))
}

fn sort_array_by(c: Call) -> Result<Typed> {
    let names: Option<Vec<&str>> = (1..c.args.len()).map(|index| c.constant_text(index)).collect();
    let mut names = names.ok_or_else(|| c.invalid("takes constant names"))?;
    let has_several = names.len() > 1;
    let direction =
        names.pop_if(|last| has_several && ["asc", "desc"].iter().any(|word| last.eq_ignore_ascii_case(word)));
    let descending = direction.is_some_and(|word| word.eq_ignore_ascii_case("desc"));
    let places = names.iter().map(|name| place_of(c.ty(0), name)).collect::<Result<_>>()?;
    sort(c, Some(places), descending)
}

/// Sorts by the fields at `places`, or by the whole element.
fn sort(c: Call, places: Option<Vec<usize>>, descending: bool) -> Result<Typed> {
    let ty = c.ty(0).clone();
    let holds_maps = matches!(&ty, Array(element) if matches!(**element, Map(..)));
    c.kernel(ty, move |b| {
        let elements = b.elements(0)?;
        let keys = match &places {
            Some(places) => places.iter().map(|place| child(elements, *place)).collect::<Computed<_>>()?,
            // Maps compare by their entries in the order of the keys.
            None if holds_maps => {
                let maps = Batch::new(std::slice::from_ref(elements), elements.len(), elements.data_type());
                vec![sorted(&maps, &[maps.elements(0)?.clone()], false)?]
            }
            None => vec![elements.clone()],
        };
        sorted(b, &keys, descending)
    })
}

/// The lists of argument 0, each in the order of `keys`, which lie beside their elements.
fn sorted(b: &Batch, keys: &[ArrayRef], descending: bool) -> Computed {
    let (lists, elements) = (b.reader::<Range<usize>>(0)?, b.elements(0)?);
    let options = SortOptions { descending, nulls_first: !descending };
    let orders = keys.iter().map(|key| make_comparator(key, key, options)).collect::<Computed<Vec<_>>>()?;
    let compare =
        |a: &u32, b: &u32| orders.iter().map(|order| order(*a as usize, *b as usize)).find(|order| order.is_ne());
    let mut slots: Vec<u32> = Vec::new();
    let lengths = (0..b.rows).map(|row| {
        let start = slots.len();
        slots.extend(lists.get(row)?.map(|slot| slot as u32));
        slots[start..].sort_by(|a, b| compare(a, b).unwrap_or(std::cmp::Ordering::Equal));
        Some(slots.len() - start)
    });
    list(lengths.collect::<Vec<_>>(), take(elements, &UInt32Array::from(slots), None)?)
}
