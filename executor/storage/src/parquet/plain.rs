//! Values in the PLAIN encoding, decoded only for the rows that are asked for.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryViewArray, FixedSizeBinaryArray, PrimitiveArray, StringViewArray, make_view};
use arrow::buffer::{Buffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type,
};
use bytes::Bytes;
use parquet::basic::Type as Physical;
use parquet::errors::Result;
use parquet::schema::types::ColumnDescriptor;

use super::runs::cut_short;
use crate::arrays::lossy;

/// How a column's values are stored, and the type that they are read as.
#[derive(Clone)]
pub(super) struct Shape {
    /// None for values that each start with their length.
    width: Option<usize>,
    is_big_endian: bool,
    pub ty: DataType,
}

impl Shape {
    /// None for the rarer types, which the library reads.
    pub fn of(leaf: &ColumnDescriptor, ty: &DataType) -> Option<Self> {
        use DataType::*;
        let width = match (leaf.physical_type(), ty, leaf.type_length()) {
            (Physical::INT32, Int32 | Date32 | Decimal128(..), _) | (Physical::FLOAT, Float32, _) => Some(4),
            (Physical::INT64, Int64 | Decimal128(..) | Timestamp(..), _) | (Physical::DOUBLE, Float64, _) => Some(8),
            (Physical::FIXED_LEN_BYTE_ARRAY, Decimal128(..) | FixedSizeBinary(_), length @ 1..=16) => {
                Some(length as usize)
            }
            (Physical::BYTE_ARRAY, Utf8View | BinaryView, _) => None,
            _ => return None,
        };
        Some(Self { width, is_big_endian: leaf.physical_type() == Physical::FIXED_LEN_BYTE_ARRAY, ty: ty.clone() })
    }

    /// Whether a value needs only to be loaded.
    pub fn is_native(&self) -> bool {
        self.width.is_some() && !self.is_big_endian
    }
}

/// The values of a page that are still to come.
pub(super) struct Plain {
    bytes: Bytes,
    at: usize,
}

/// Some values, none of them NULL.
pub(super) enum Values {
    Fixed(Bytes),
    /// The page, and where in it each one's length is, with the end of the last.
    Sized(Bytes, Vec<u32>),
}

impl Plain {
    pub fn new(bytes: Bytes) -> Self {
        Self { bytes, at: 0 }
    }

    pub fn take(&mut self, count: usize, shape: &Shape) -> Result<Values> {
        let (start, bytes) = (self.at, &self.bytes[..]);
        if let Some(width) = shape.width {
            self.at = Some(start + count * width).filter(|end| *end <= bytes.len()).ok_or_else(cut_short)?;
            return Ok(Values::Fixed(self.bytes.slice(start..self.at)));
        }
        let (mut places, mut at) = (Vec::with_capacity(count.min(bytes.len() / 4) + 1), start);
        for _ in 0..count {
            places.push(at as u32);
            at +=
                4 + u32::from_le_bytes(*bytes.get(at..).and_then(<[u8]>::first_chunk).ok_or_else(cut_short)?) as usize;
        }
        self.at = Some(at).filter(|end| *end <= bytes.len().min(i32::MAX as usize)).ok_or_else(cut_short)?;
        places.push(at as u32);
        Ok(Values::Sized(self.bytes.clone(), places))
    }
}

/// `picks` has the index of each row's value, and anything for a NULL.
fn gather<S, T: Default>(all: &[S], picks: Option<&[u32]>, value: impl Fn(&S) -> T) -> Vec<T> {
    match picks {
        None => all.iter().map(value).collect(),
        Some(picks) => picks.iter().map(|pick| all.get(*pick as usize).map_or_else(T::default, &value)).collect(),
    }
}

impl Values {
    pub fn none(shape: &Shape) -> Self {
        if shape.width.is_some() { Self::Fixed(Bytes::new()) } else { Self::Sized(Bytes::new(), vec![0]) }
    }

    pub fn array(&self, shape: &Shape, picks: Option<&[u32]>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        use DataType::*;
        fn array<T: ArrowPrimitiveType>(values: Vec<T::Native>, nulls: Option<NullBuffer>, ty: &DataType) -> ArrayRef {
            Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(ty.clone()))
        }
        let bytes = match self {
            Self::Fixed(bytes) => bytes,
            Self::Sized(page, places) => return texts(page, places, &shape.ty, picks, nulls),
        };
        let (ty, width) = (&shape.ty, shape.width.unwrap_or(1));
        macro_rules! read {
            ($arrow:ty, $stored:ty, $ty:expr) => {
                array::<$arrow>(
                    gather(bytes.as_chunks().0, picks, |it| <$stored>::from_le_bytes(*it).into()),
                    nulls,
                    $ty,
                )
            };
        }
        let value = |index: usize| bytes.get(index * width..(index + 1) * width).unwrap_or(&[0; 16][..width]);
        let values = || {
            (0..picks.map_or(bytes.len() / width, <[u32]>::len))
                .map(|row| value(picks.map_or(row, |it| it[row] as usize)))
        };
        Ok(match ty {
            Int32 => read!(Int32Type, i32, ty),
            Date32 => read!(Date32Type, i32, ty),
            Int64 => read!(Int64Type, i64, ty),
            Timestamp(..) => arrow::compute::cast(&read!(Int64Type, i64, &Int64), ty)?,
            Float32 => read!(Float32Type, f32, ty),
            Float64 => read!(Float64Type, f64, ty),
            Decimal128(..) if shape.is_big_endian => {
                let signed = |bytes: &[u8]| {
                    bytes[1..].iter().fold(i128::from(bytes[0] as i8), |value, byte| value << 8 | i128::from(*byte))
                };
                let short = |bytes: &[u8]| {
                    bytes[1..].iter().fold(i64::from(bytes[0] as i8), |value, byte| value << 8 | i64::from(*byte))
                };
                let values = if width <= 8 {
                    values().map(|it| short(it).into()).collect()
                } else {
                    values().map(signed).collect()
                };
                array::<Decimal128Type>(values, nulls, ty)
            }
            Decimal128(..) if width == 4 => read!(Decimal128Type, i32, ty),
            Decimal128(..) => read!(Decimal128Type, i64, ty),
            _ => {
                let all =
                    picks.map_or_else(|| bytes.clone().into(), |_| Buffer::from_vec(Vec::from_iter(values()).concat()));
                Arc::new(FixedSizeBinaryArray::try_new(width as i32, all, nulls)?)
            }
        })
    }
}

fn texts(
    page: &Bytes,
    places: &[u32],
    ty: &DataType,
    picks: Option<&[u32]>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let view = |ends: &[u32]| {
        let (start, length) = (ends[0] as usize + 4, ends[1] - ends[0] - 4);
        match page[start..].first_chunk() {
            // One load, and no branch on the length.
            Some(head) => {
                let head = u128::from_le_bytes(*head) << 32;
                let inline = head & u128::MAX >> (8 * (12 - length.min(12)));
                u128::from(length)
                    | std::hint::select_unpredictable(
                        length <= 12,
                        inline,
                        u128::from(head as u64) | (start as u128) << 96,
                    )
            }
            None => make_view(&page[start..ends[1] as usize], 0, start as u32),
        }
    };
    let views: ScalarBuffer<u128> = match picks {
        None => places.windows(2).map(view).collect(),
        Some(picks) => {
            picks.iter().map(|pick| places.get(*pick as usize..*pick as usize + 2).map_or(0, view)).collect()
        }
    };
    let buffers = vec![Buffer::from(page.clone())];
    if *ty != DataType::Utf8View {
        return Ok(Arc::new(BinaryViewArray::try_new(views, buffers, nulls)?));
    }
    // Few rows are checked sooner one by one. Otherwise all are, with their lengths, which are mostly ASCII too.
    let stored = &page[places[0] as usize..places[places.len() - 1] as usize];
    let starts_anew = |place: &u32| page.get(*place as usize).is_none_or(|byte| *byte < 0x80);
    if 8 * views.len() < places.len()
        || !(stored.is_ascii() || places.iter().all(starts_anew) && simdutf8::basic::from_utf8(stored).is_ok())
    {
        return Ok(Arc::new(match StringViewArray::try_new(views.clone(), buffers.clone(), nulls.clone()) {
            Ok(texts) => texts,
            Err(_) => lossy(&BinaryViewArray::try_new(views, buffers, nulls)?),
        }));
    }
    #[allow(unsafe_code)]
    // SAFETY: `take` found each value to lie within the page, and the views say where. The values are UTF-8, since all
    // of `stored` is, and each has an ASCII byte before and after it: the last and first of a length below 2 GB.
    Ok(Arc::new(unsafe { StringViewArray::new_unchecked(views, buffers, nulls) }))
}
