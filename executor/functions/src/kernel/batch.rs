//! Turns a function of one row into a loop over columns.
//!
//! A kernel names the arguments that it wants by their Rust types, as in `b.map(|(text, n): (&str, i32)| ...)`. A row
//! in which one of them is NULL gives NULL without a call, unless the kernel asks for an `Option`.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::*;
use arrow::error::ArrowError;
use skep_schemas::Error;

use super::{Computed, Kernel, Texts, mismatch, raise};
use crate::list_field;

/// The arguments of one call. A constant is a column of one row.
pub struct Batch<'a> {
    pub columns: &'a [ArrayRef],
    pub rows: usize,
    pub output: &'a DataType,
    failure: Cell<Option<Error>>,
}

/// What one slot of a column reads as.
pub trait Value<'a>: Sized {
    type Values: Copy + Send + Sync + 'a;
    fn values(array: &'a ArrayRef) -> Option<Self::Values>;
    fn at(values: Self::Values, index: usize) -> Self;
}

macro_rules! numbers {
    ($($native:ty: $($arrow:ty)|+;)*) => {$(
        impl<'a> Value<'a> for $native {
            type Values = &'a [$native];

            fn values(array: &'a ArrayRef) -> Option<Self::Values> {
                None$(.or(array.as_primitive_opt::<$arrow>().map(|array| &array.values()[..])))+
            }

            #[inline(always)]
            fn at(values: Self::Values, index: usize) -> Self {
                values[index]
            }
        }
    )*};
}

numbers! {
    i8: Int8Type;
    i16: Int16Type;
    i32: Int32Type | Date32Type;
    i64: Int64Type;
    i128: Decimal128Type;
    f32: Float32Type;
    f64: Float64Type;
}

impl<'a> Value<'a> for bool {
    type Values = &'a BooleanBuffer;

    fn values(array: &'a ArrayRef) -> Option<Self::Values> {
        Some(array.as_boolean_opt()?.values())
    }

    #[inline(always)]
    fn at(values: Self::Values, index: usize) -> Self {
        values.value(index)
    }
}

impl<'a> Value<'a> for &'a str {
    type Values = &'a StringViewArray;

    fn values(array: &'a ArrayRef) -> Option<Self::Values> {
        array.as_string_view_opt()
    }

    #[inline(always)]
    fn at(values: Self::Values, index: usize) -> Self {
        values.value(index)
    }
}

/// The bytes of a text or a BINARY.
impl<'a> Value<'a> for &'a [u8] {
    type Values = Result<&'a StringViewArray, &'a BinaryViewArray>;

    fn values(array: &'a ArrayRef) -> Option<Self::Values> {
        array.as_string_view_opt().map(Ok).or(array.as_binary_view_opt().map(Err))
    }

    #[inline(always)]
    fn at(values: Self::Values, index: usize) -> Self {
        match values {
            Ok(texts) => texts.value(index).as_bytes(),
            Err(bytes) => bytes.value(index),
        }
    }
}

/// Where an array's or a map's members lie among [`Batch::elements`].
impl<'a> Value<'a> for Range<usize> {
    type Values = &'a [i32];

    fn values(array: &'a ArrayRef) -> Option<Self::Values> {
        Some(array.as_list_opt::<i32>()?.value_offsets())
    }

    #[inline(always)]
    fn at(offsets: Self::Values, index: usize) -> Self {
        offsets[index] as usize..offsets[index + 1] as usize
    }
}

pub struct Reader<'a, V: Value<'a>> {
    values: V::Values,
    nulls: Option<&'a NullBuffer>,
    /// All ones for a column and zero for a constant, so that `row & mask` is the index without a branch.
    mask: usize,
}

impl<'a, V: Value<'a>> Reader<'a, V> {
    pub fn new(array: &'a ArrayRef, rows: usize) -> Computed<Self> {
        let values = V::values(array).ok_or_else(|| mismatch(array))?;
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
        Ok(Self { values, nulls, mask: if array.len() == rows { usize::MAX } else { 0 } })
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Option<V> {
        let index = row & self.mask;
        match self.nulls {
            Some(nulls) if nulls.is_null(index) => None,
            _ => Some(V::at(self.values, index)),
        }
    }
}

/// The arguments that a kernel takes from one row: a [`Value`], an `Option` of one, or a tuple of these.
pub trait Row<'a>: Sized {
    type Readers;
    fn open(batch: &Batch<'a>, column: usize) -> Computed<Self::Readers>;
    fn read(readers: &Self::Readers, row: usize) -> Option<Self>;
}

impl<'a, V: Value<'a>> Row<'a> for V {
    type Readers = Reader<'a, V>;

    fn open(batch: &Batch<'a>, column: usize) -> Computed<Self::Readers> {
        batch.reader(column)
    }

    #[inline(always)]
    fn read(reader: &Self::Readers, row: usize) -> Option<Self> {
        reader.get(row)
    }
}

impl<'a, V: Value<'a>> Row<'a> for Option<V> {
    type Readers = Reader<'a, V>;

    fn open(batch: &Batch<'a>, column: usize) -> Computed<Self::Readers> {
        batch.reader(column)
    }

    #[inline(always)]
    fn read(reader: &Self::Readers, row: usize) -> Option<Self> {
        Some(reader.get(row))
    }
}

macro_rules! tuples {
    ($(($($name:ident $index:tt),+))*) => {$(
        impl<'a, $($name: Row<'a>),+> Row<'a> for ($($name,)+) {
            type Readers = ($($name::Readers,)+);

            fn open(batch: &Batch<'a>, _: usize) -> Computed<Self::Readers> {
                Ok(($($name::open(batch, $index)?,)+))
            }

            #[inline(always)]
            fn read(readers: &Self::Readers, row: usize) -> Option<Self> {
                Some(($($name::read(&readers.$index, row)?,)+))
            }
        }
    )*};
}

tuples! { (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) }

/// A result of fixed size. An `i64` or an `f64` narrows to the function's type as Java's casts do.
pub trait Output: Copy + Default {
    fn array(values: Vec<Self>, nulls: Option<NullBuffer>, ty: &DataType) -> ArrayRef;
}

fn primitives<T: ArrowPrimitiveType>(values: Vec<T::Native>, nulls: Option<NullBuffer>) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(values.into(), nulls))
}

impl Output for bool {
    fn array(values: Vec<Self>, nulls: Option<NullBuffer>, _: &DataType) -> ArrayRef {
        Arc::new(BooleanArray::new(BooleanBuffer::collect_bool(values.len(), |row| values[row]), nulls))
    }
}

impl Output for i32 {
    fn array(values: Vec<Self>, nulls: Option<NullBuffer>, ty: &DataType) -> ArrayRef {
        match ty {
            DataType::Date32 => primitives::<Date32Type>(values, nulls),
            _ => primitives::<Int32Type>(values, nulls),
        }
    }
}

impl Output for i64 {
    fn array(values: Vec<Self>, nulls: Option<NullBuffer>, ty: &DataType) -> ArrayRef {
        match ty {
            DataType::Int8 => primitives::<Int8Type>(values.iter().map(|x| *x as i8).collect(), nulls),
            DataType::Int16 => primitives::<Int16Type>(values.iter().map(|x| *x as i16).collect(), nulls),
            DataType::Int32 => primitives::<Int32Type>(values.iter().map(|x| *x as i32).collect(), nulls),
            _ => primitives::<Int64Type>(values, nulls),
        }
    }
}

impl Output for i128 {
    fn array(values: Vec<Self>, nulls: Option<NullBuffer>, ty: &DataType) -> ArrayRef {
        Arc::new(Decimal128Array::new(values.into(), nulls).with_data_type(ty.clone()))
    }
}

impl Output for f32 {
    fn array(values: Vec<Self>, nulls: Option<NullBuffer>, _: &DataType) -> ArrayRef {
        primitives::<Float32Type>(values, nulls)
    }
}

impl Output for f64 {
    fn array(values: Vec<Self>, nulls: Option<NullBuffer>, ty: &DataType) -> ArrayRef {
        match ty {
            DataType::Float32 => primitives::<Float32Type>(values.iter().map(|x| *x as f32).collect(), nulls),
            _ => primitives::<Float64Type>(values, nulls),
        }
    }
}

/// A column of `rows` results.
#[inline]
pub fn collect<R: Output>(rows: usize, ty: &DataType, mut result: impl FnMut(usize) -> Option<R>) -> ArrayRef {
    let mut values = vec![R::default(); rows];
    let valid = BooleanBuffer::collect_bool(rows, |row| result(row).map(|value| values[row] = value).is_some());
    R::array(values, Some(NullBuffer::new(valid)).filter(|nulls| nulls.null_count() > 0), ty)
}

/// Cuts `elements` into lists of the given lengths; no length is a NULL.
pub fn list(lengths: impl IntoIterator<Item = Option<usize>>, elements: ArrayRef) -> Computed {
    if i32::try_from(elements.len()).is_err() {
        return Err(raise(Error::limit("the arrays of one batch of rows have more than 2^31 elements")));
    }
    let mut valid = NullBufferBuilder::new(0);
    let offsets = OffsetBuffer::from_lengths(lengths.into_iter().map(|length| {
        valid.append(length.is_some());
        length.unwrap_or(0)
    }));
    Ok(Arc::new(ListArray::try_new(list_field(elements.data_type().clone()), offsets, elements, valid.finish())?))
}

/// Puts columns together as the structs of `ty`, which is a struct or a list of structs.
pub fn record(ty: &DataType, columns: Vec<ArrayRef>, rows: usize) -> Computed {
    match ty {
        DataType::List(element) => record(element.data_type(), columns, rows),
        DataType::Struct(fields) => {
            Ok(Arc::new(StructArray::try_new_with_length(fields.clone(), columns, None, rows)?))
        }
        _ => Err(ArrowError::InvalidArgumentError(format!("{ty} has no fields"))),
    }
}

impl<'a> Batch<'a> {
    pub fn new(columns: &'a [ArrayRef], rows: usize, output: &'a DataType) -> Self {
        Self { columns, rows, output, failure: Cell::new(None) }
    }

    pub fn run(&self, kernel: &Kernel) -> Computed {
        let result = kernel(self);
        self.failure.take().map_or(result, |failure| Err(raise(failure)))
    }

    /// The value, or none after noting the error, which fails the call once the batch is done.
    pub fn check<T>(&self, result: Result<T, Error>) -> Option<T> {
        result.map_err(|error| self.failure.set(self.failure.take().or(Some(error)))).ok()
    }

    pub fn column(&self, index: usize) -> Computed<&'a ArrayRef> {
        self.columns.get(index).ok_or_else(|| ArrowError::InvalidArgumentError(format!("no argument {index}")))
    }

    /// A column with a value for every row, even if it is a constant.
    pub fn expanded(&self, index: usize) -> Computed {
        match self.column(index)? {
            column if column.len() == self.rows => Ok(column.clone()),
            constant => arrow::compute::take(constant, &UInt32Array::from(vec![0; self.rows]), None),
        }
    }

    pub fn all_expanded(&self) -> Computed<Vec<ArrayRef>> {
        (0..self.columns.len()).map(|index| self.expanded(index)).collect()
    }

    /// Where a row's value lies in a column that may be a constant.
    #[inline]
    pub fn slot(&self, index: usize, row: usize) -> usize {
        if self.columns[index].len() == self.rows { row } else { 0 }
    }

    pub fn reader<V: Value<'a>>(&self, index: usize) -> Computed<Reader<'a, V>> {
        Reader::new(self.column(index)?, self.rows)
    }

    /// Readers for the arguments from `first` on.
    pub fn readers<V: Value<'a>>(&self, first: usize) -> Computed<Vec<Reader<'a, V>>> {
        (first..self.columns.len()).map(|index| self.reader(index)).collect()
    }

    pub fn strings(&self, index: usize) -> Computed<&'a StringViewArray> {
        let column = self.column(index)?;
        column.as_string_view_opt().ok_or_else(|| mismatch(column))
    }

    pub fn lists(&self, index: usize) -> Computed<&'a ListArray> {
        let column = self.column(index)?;
        column.as_list_opt().ok_or_else(|| mismatch(column))
    }

    /// The members of all the arrays or maps of one argument.
    pub fn elements(&self, index: usize) -> Computed<&'a ArrayRef> {
        Ok(self.lists(index)?.values())
    }

    #[inline]
    pub fn by_row<R: Output>(&self, result: impl FnMut(usize) -> Option<R>) -> Computed {
        Ok(collect(self.rows, self.output, result))
    }

    #[inline]
    pub fn map<A: Row<'a>, R: Output>(&self, mut function: impl FnMut(A) -> Option<R>) -> Computed {
        let readers = A::open(self, 0)?;
        self.by_row(|row| function(A::read(&readers, row)?))
    }

    /// Like [`map`](Self::map) for a function of two arguments that has a result for any bits: it does not look at
    /// which rows are NULL.
    #[inline]
    pub fn combine<V, R: Output>(&self, function: impl Fn(V, V) -> R) -> Computed
    where
        V: Value<'a, Values = &'a [V]> + Copy + Send + Sync + 'a,
    {
        let (left, right) = (self.reader::<V>(0)?, self.reader::<V>(1)?);
        let (values, nulls) = match (left.mask, right.mask) {
            (0, _) if left.nulls.is_some() => return Ok(new_null_array(self.output, self.rows)),
            (_, 0) if right.nulls.is_some() => return Ok(new_null_array(self.output, self.rows)),
            (0, _) => (right.values.iter().map(|y| function(left.values[0], *y)).collect(), right.nulls.cloned()),
            (_, 0) => (left.values.iter().map(|x| function(*x, right.values[0])).collect(), left.nulls.cloned()),
            _ => {
                let pairs = left.values.iter().zip(right.values);
                (pairs.map(|(x, y)| function(*x, *y)).collect(), NullBuffer::union(left.nulls, right.nulls))
            }
        };
        Ok(R::array(values, nulls, self.output))
    }

    #[inline]
    pub fn text_by_row(&self, mut write: impl FnMut(usize, &mut Vec<u8>) -> Option<()>) -> Computed {
        let mut texts =
            if *self.output == DataType::BinaryView { Texts::binary(self.rows) } else { Texts::new(self.rows) };
        for row in 0..self.rows {
            texts.write(|out| write(row, out));
        }
        texts.finish()
    }

    /// For a function that writes a new text or BINARY.
    #[inline]
    pub fn text<A: Row<'a>>(&self, mut write: impl FnMut(A, &mut Vec<u8>) -> Option<()>) -> Computed {
        let readers = A::open(self, 0)?;
        self.text_by_row(|row, out| write(A::read(&readers, row)?, out))
    }

    /// For a function that gives a part of its first argument, which is then not copied.
    #[inline]
    pub fn slice<A: Row<'a>>(&self, mut part: impl FnMut(A) -> Option<&'a str>) -> Computed {
        let readers = A::open(self, 0)?;
        let mut texts = Texts::parts_of(self.strings(0)?, self.rows);
        for row in 0..self.rows {
            let Some(args) = A::read(&readers, row) else {
                texts.push_null();
                continue;
            };
            match part(args) {
                Some(part) => texts.push_part(row, part),
                None => texts.push_null(),
            }
        }
        texts.finish()
    }
}
