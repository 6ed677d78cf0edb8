//! A call and its reply, whatever carries them.

use std::io;

use super::wire::{Decode, Encode, Input, Opaque, STOP, malformed};

pub const CALL: u8 = 1;
pub const REPLY: u8 = 2;
pub const EXCEPTION: u8 = 3;
const ONE_WAY: u8 = 4;

/// The kinds of TApplicationException. The first makes a client fall back on an older call.
pub const UNKNOWN_METHOD: i32 = 1;
pub const INTERNAL_ERROR: i32 = 6;
const PROTOCOL_ERROR: i32 = 7;

#[derive(Clone, Default)]
pub struct Heading {
    pub kind: u8,
    pub method: String,
    pub sequence: i32,
}

impl Heading {
    pub fn read(input: &mut Input) -> io::Result<Self> {
        match input.read::<i32>()?.to_be_bytes() {
            [0x80, 1, _, kind] => Ok(Self { kind, method: input.read()?, sequence: input.read()? }),
            _ => Err(malformed("this is not Thrift's binary protocol")),
        }
    }

    pub fn write(&self, kind: u8, out: &mut Vec<u8>) {
        out.extend([0x80, 1, 0, kind]);
        self.method.encode(out);
        self.sequence.encode(out);
    }
}

/// A call whose heading has been read.
pub struct Exchange<'a, 'b> {
    pub heading: Heading,
    input: &'a mut Input<'b>,
    out: &'a mut Vec<u8>,
}

impl Exchange<'_, '_> {
    /// Reads a call, has `answer` reply to it, and says whether another can follow.
    pub fn run(input: &mut Input, out: &mut Vec<u8>, answer: impl FnOnce(&mut Exchange) -> io::Result<()>) -> bool {
        let (heading, start) = (Heading::read(input), out.len());
        let mut exchange = Exchange { heading: heading.as_ref().cloned().unwrap_or_default(), input, out };
        let outcome = heading.and_then(|_| answer(&mut exchange));
        if let Err(cause) = &outcome {
            exchange.out.truncate(start);
            if cause.kind() == io::ErrorKind::InvalidData {
                exchange.refuse(PROTOCOL_ERROR, &cause.to_string());
            }
        }
        if exchange.heading.kind == ONE_WAY {
            out.truncate(start);
        }
        outcome.is_ok()
    }

    pub fn arguments<A: Decode>(&mut self) -> io::Result<A> {
        self.input.read()
    }

    /// A result is field 0 of the reply, and each exception that the call declares has a field of its own.
    pub fn reply(&mut self, field: i16, value: &impl Encode) {
        self.heading.write(REPLY, self.out);
        value.encode_field(field, self.out);
        self.out.push(STOP);
    }

    pub fn refuse(&mut self, kind: i32, message: &str) {
        self.heading.write(EXCEPTION, self.out);
        (message, kind).encode(self.out);
    }

    pub fn unknown(&mut self) -> io::Result<()> {
        self.arguments::<Opaque>()?;
        self.refuse(UNKNOWN_METHOD, &format!("Invalid method name: '{}'", self.heading.method));
        Ok(())
    }
}
