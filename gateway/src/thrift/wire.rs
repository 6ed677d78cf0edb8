//! Thrift's binary protocol, as types that read and write themselves.
//!
//! A tuple is a struct whose fields are numbered from 1, which is how arguments and most requests are laid out. A field
//! that is missing takes its default, `None` is not sent, and `()` stands for a field that is passed over. Memory is
//! taken only for bytes that have arrived, never for a length that a message claims.

use std::collections::BTreeMap;
use std::io::{self, Read};

pub const STOP: u8 = 0;
pub const BOOL: u8 = 2;
pub const BYTE: u8 = 3;
pub const DOUBLE: u8 = 4;
pub const I16: u8 = 6;
pub const I32: u8 = 8;
pub const I64: u8 = 10;
pub const STRING: u8 = 11;
pub const STRUCT: u8 = 12;
pub const MAP: u8 = 13;
const SET: u8 = 14;
pub const LIST: u8 = 15;

/// The most that Thrift's own libraries take.
pub const MAX_MESSAGE: usize = 100 << 20;
const MAX_DEPTH: usize = 64;
/// How many times its bytes on the wire an item of a list may take in memory. A real one takes far less.
const MAX_SWELLING: usize = 24;

pub fn malformed(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message.into())
}

/// One message, as it arrives.
pub struct Input<'a> {
    source: &'a mut dyn Read,
    limit: usize,
    used: usize,
    /// While it is set, what is read is copied here.
    copy: Option<Vec<u8>>,
}

impl<'a> Input<'a> {
    pub fn new(source: &'a mut dyn Read, limit: usize) -> Self {
        Self { source, limit, used: 0, copy: None }
    }

    pub fn read<T: Decode>(&mut self) -> io::Result<T> {
        T::decode(self)
    }

    fn check_room(&self, length: usize) -> io::Result<()> {
        if length > self.limit - self.used {
            return Err(malformed(format!("the message is larger than the limit of {} KiB", self.limit >> 10)));
        }
        Ok(())
    }

    fn array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        self.check_room(N)?;
        let mut bytes = [0; N];
        self.source.read_exact(&mut bytes)?;
        self.used += N;
        self.copy.iter_mut().for_each(|copy| copy.extend(bytes));
        Ok(bytes)
    }

    pub fn kind(&mut self) -> io::Result<u8> {
        self.array().map(|[kind]| kind)
    }

    /// A number of bytes or of items, each of which takes a byte at least.
    pub fn length(&mut self) -> io::Result<usize> {
        let length = usize::try_from(self.read::<i32>()?).map_err(|_| malformed("a length is negative"))?;
        self.check_room(length).map(|()| length)
    }

    fn bytes(&mut self) -> io::Result<Vec<u8>> {
        let (length, mut bytes) = (self.length()?, Vec::new());
        while bytes.len() < length {
            let start = bytes.len();
            bytes.resize(length.min(start + (64 << 10)), 0);
            self.source.read_exact(&mut bytes[start..])?;
        }
        self.used += length;
        self.copy.iter_mut().for_each(|copy| copy.extend(&bytes));
        Ok(bytes)
    }

    /// Calls `field` with the number and the kind of each field of a struct.
    pub fn fields(&mut self, mut field: impl FnMut(&mut Self, i16, u8) -> io::Result<()>) -> io::Result<()> {
        loop {
            match self.kind()? {
                STOP => return Ok(()),
                kind => self.read().and_then(|id| field(self, id, kind))?,
            }
        }
    }

    /// As in Thrift, a field of another kind than expected is passed over.
    pub fn field<T: Decode>(&mut self, kind: u8, place: &mut T) -> io::Result<()> {
        if kind == T::KIND { self.read().map(|value| *place = value) } else { self.skip(kind, 0) }
    }

    fn skip(&mut self, kind: u8, depth: usize) -> io::Result<()> {
        match kind {
            _ if depth > MAX_DEPTH => Err(malformed(format!("the message nests deeper than the limit of {MAX_DEPTH}"))),
            BOOL | BYTE => self.array::<1>().map(drop),
            I16 => self.array::<2>().map(drop),
            I32 => self.array::<4>().map(drop),
            I64 | DOUBLE => self.array::<8>().map(drop),
            STRING => self.bytes().map(drop),
            STRUCT => self.fields(|input, _, kind| input.skip(kind, depth + 1)),
            MAP => {
                let kinds = self.array::<2>()?;
                (0..self.length()?).flat_map(|_| kinds).try_for_each(|kind| self.skip(kind, depth + 1))
            }
            LIST | SET => {
                let kind = self.kind()?;
                (0..self.length()?).try_for_each(|_| self.skip(kind, depth + 1))
            }
            _ => Err(malformed(format!("there is no type {kind}"))),
        }
    }

    /// The length of a list or a map, whose items must be of these kinds.
    fn items<const N: usize>(&mut self, expected: [u8; N]) -> io::Result<usize> {
        match (self.array()?, self.length()?) {
            (kinds, length) if kinds == expected || length == 0 => Ok(length),
            _ => Err(malformed("a list or a map holds items of the wrong type")),
        }
    }
}

pub trait Encode {
    const KIND: u8;
    fn encode(&self, out: &mut Vec<u8>);

    fn encode_field(&self, id: i16, out: &mut Vec<u8>) {
        begin_field(Self::KIND, id, out);
        self.encode(out);
    }

    fn encoded(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.encode(&mut out);
        out
    }
}

pub trait Decode: Encode + Default {
    fn decode(input: &mut Input) -> io::Result<Self>;
}

pub fn begin_field(kind: u8, id: i16, out: &mut Vec<u8>) {
    let [high, low] = id.to_be_bytes();
    out.extend([kind, high, low]);
}

pub fn begin_list(kind: u8, length: usize, out: &mut Vec<u8>) {
    out.push(kind);
    (length as i32).encode(out);
}

pub fn encode_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    (bytes.len() as i32).encode(out);
    out.extend_from_slice(bytes);
}

macro_rules! numbers {
    ($($ty:ty = $kind:ident),*) => {$(
        impl Encode for $ty {
            const KIND: u8 = $kind;
            #[inline]
            fn encode(&self, out: &mut Vec<u8>) {
                out.extend_from_slice(&self.to_be_bytes());
            }
        }

        impl Decode for $ty {
            fn decode(input: &mut Input) -> io::Result<Self> {
                input.array().map(Self::from_be_bytes)
            }
        }
    )*};
}

numbers!(i8 = BYTE, i16 = I16, i32 = I32, i64 = I64, f64 = DOUBLE);

impl Encode for bool {
    const KIND: u8 = BOOL;
    fn encode(&self, out: &mut Vec<u8>) {
        out.push(u8::from(*self));
    }
}

impl Decode for bool {
    fn decode(input: &mut Input) -> io::Result<Self> {
        Ok(input.kind()? != 0)
    }
}

impl Encode for str {
    const KIND: u8 = STRING;
    fn encode(&self, out: &mut Vec<u8>) {
        encode_bytes(self.as_bytes(), out);
    }
}

impl Encode for String {
    const KIND: u8 = STRING;
    fn encode(&self, out: &mut Vec<u8>) {
        self.as_str().encode(out);
    }
}

impl Decode for String {
    fn decode(input: &mut Input) -> io::Result<Self> {
        Self::from_utf8(input.bytes()?).map_err(|_| malformed("a string is not UTF-8"))
    }
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Binary(pub Vec<u8>);

impl Encode for Binary {
    const KIND: u8 = STRING;
    fn encode(&self, out: &mut Vec<u8>) {
        encode_bytes(&self.0, out);
    }
}

impl Decode for Binary {
    fn decode(input: &mut Input) -> io::Result<Self> {
        input.bytes().map(Self)
    }
}

/// A struct that is held as its bytes.
#[derive(Clone, PartialEq)]
pub struct Opaque(pub Vec<u8>);

impl Default for Opaque {
    fn default() -> Self {
        Self(vec![STOP])
    }
}

impl Encode for Opaque {
    const KIND: u8 = STRUCT;
    fn encode(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.0);
    }
}

impl Decode for Opaque {
    fn decode(input: &mut Input) -> io::Result<Self> {
        input.copy = Some(Vec::new());
        input.skip(STRUCT, 0)?;
        Ok(Self(input.copy.take().unwrap_or_default()))
    }
}

impl Encode for () {
    const KIND: u8 = STOP;
    fn encode(&self, _: &mut Vec<u8>) {}
    fn encode_field(&self, _: i16, _: &mut Vec<u8>) {}
}

impl Decode for () {
    fn decode(_: &mut Input) -> io::Result<Self> {
        Ok(())
    }
}

impl<T: Encode + ?Sized> Encode for &T {
    const KIND: u8 = T::KIND;
    fn encode(&self, out: &mut Vec<u8>) {
        T::encode(self, out);
    }

    fn encode_field(&self, id: i16, out: &mut Vec<u8>) {
        T::encode_field(self, id, out);
    }
}

impl<T: Encode> Encode for Option<T> {
    const KIND: u8 = T::KIND;
    fn encode(&self, out: &mut Vec<u8>) {
        self.iter().for_each(|value| value.encode(out));
    }

    fn encode_field(&self, id: i16, out: &mut Vec<u8>) {
        self.iter().for_each(|value| value.encode_field(id, out));
    }
}

impl<T: Decode> Decode for Option<T> {
    fn decode(input: &mut Input) -> io::Result<Self> {
        input.read().map(Some)
    }
}

impl<T: Encode> Encode for [T] {
    const KIND: u8 = LIST;
    fn encode(&self, out: &mut Vec<u8>) {
        begin_list(T::KIND, self.len(), out);
        self.iter().for_each(|item| item.encode(out));
    }
}

impl<T: Encode> Encode for Vec<T> {
    const KIND: u8 = LIST;
    fn encode(&self, out: &mut Vec<u8>) {
        self.as_slice().encode(out);
    }
}

impl<T: Decode> Decode for Vec<T> {
    fn decode(input: &mut Input) -> io::Result<Self> {
        let (length, start, mut items) = (input.items([T::KIND])?, input.used, Vec::new());
        while items.len() < length {
            items.push(input.read()?);
            if size_of_val(items.as_slice()) > MAX_SWELLING * (input.used - start) + 1024 {
                return Err(malformed("the items of a list lack their fields"));
            }
        }
        Ok(items)
    }
}

impl<K: Encode, V: Encode> Encode for BTreeMap<K, V> {
    const KIND: u8 = MAP;
    fn encode(&self, out: &mut Vec<u8>) {
        out.push(K::KIND);
        begin_list(V::KIND, self.len(), out);
        for (key, value) in self {
            key.encode(out);
            value.encode(out);
        }
    }
}

impl<K: Decode + Ord, V: Decode> Decode for BTreeMap<K, V> {
    fn decode(input: &mut Input) -> io::Result<Self> {
        let mut map = Self::new();
        for _ in 0..input.items([K::KIND, V::KIND])? {
            map.insert(input.read()?, input.read()?);
        }
        Ok(map)
    }
}

macro_rules! tuples {
    ($($done:ident $index:tt)*;) => {};
    ($($done:ident $index:tt)*; $next:ident $at:tt $($rest:tt)*) => {
        impl<$($done: Encode,)* $next: Encode> Encode for ($($done,)* $next,) {
            const KIND: u8 = STRUCT;
            fn encode(&self, out: &mut Vec<u8>) {
                $(self.$index.encode_field($index + 1, out);)*
                self.$at.encode_field($at + 1, out);
                out.push(STOP);
            }
        }

        impl<$($done: Decode,)* $next: Decode> Decode for ($($done,)* $next,) {
            fn decode(input: &mut Input) -> io::Result<Self> {
                let mut tuple = Self::default();
                input.fields(|input, id, kind| match id.wrapping_sub(1) {
                    $($index => input.field(kind, &mut tuple.$index),)*
                    $at => input.field(kind, &mut tuple.$at),
                    _ => input.field(kind, &mut ()),
                })?;
                Ok(tuple)
            }
        }

        tuples!($($done $index)* $next $at; $($rest)*);
    };
}

tuples!(; A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10);

/// Declares structs whose fields have names: `Order { 1 column: String, 2 ascending: i32 }`.
macro_rules! structs {
    ($($(#[$doc:meta])* $name:ident { $($id:literal $field:ident: $ty:ty),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Default, PartialEq)]
        pub struct $name {
            $(pub $field: $ty),*
        }

        impl $crate::thrift::wire::Encode for $name {
            const KIND: u8 = $crate::thrift::wire::STRUCT;
            fn encode(&self, out: &mut Vec<u8>) {
                $($crate::thrift::wire::Encode::encode_field(&self.$field, $id, out);)*
                out.push($crate::thrift::wire::STOP);
            }
        }

        impl $crate::thrift::wire::Decode for $name {
            fn decode(input: &mut $crate::thrift::wire::Input) -> std::io::Result<Self> {
                let mut value = Self::default();
                input.fields(|input, id, kind| match id {
                    $($id => input.field(kind, &mut value.$field),)*
                    _ => input.field(kind, &mut ()),
                })?;
                Ok(value)
            }
        }
    )*};
}

/// A struct that is only ever sent: `fields!(1 => id, 7 => "text")`.
macro_rules! fields {
    ($($id:expr => $value:expr),* $(,)?) => {{
        let mut out = Vec::new();
        $($crate::thrift::wire::Encode::encode_field(&$value, $id, &mut out);)*
        out.push($crate::thrift::wire::STOP);
        $crate::thrift::wire::Opaque(out)
    }};
}

pub(super) use {fields, structs};
