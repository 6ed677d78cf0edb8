//! Messages between processes: a length, the protocol's version, and JSON.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use skep_schemas::statistics::FileStatistics;
use skep_schemas::{Error, Result};

use crate::Paths;

/// Raise it with any change to a message.
const PROTOCOL: u8 = 5;

pub(super) const SOCKET: &str = "catalog.sock";

impl Paths {
    /// Gives `act` a path to one of the home's private sockets that fits in a socket address, however long the home's is.
    pub fn at_socket<T>(&self, name: &str, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
        let path = self.run().join(name);
        if SocketAddr::from_pathname(&path).is_ok() {
            return act(&path);
        }
        let folder = File::open(self.run())?;
        act(Path::new(&format!("/proc/self/fd/{}/{name}", folder.as_raw_fd())))
    }
}

pub(super) fn encode(message: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = vec![PROTOCOL];
    serde_json::to_writer(&mut bytes, message)
        .map_err(|cause| Error::data(format!("cannot send to the catalog: {cause}")))?;
    Ok(bytes)
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    match bytes.split_first() {
        Some((&PROTOCOL, json)) => serde_json::from_slice(json)
            .map_err(|cause| Error::data(format!("the catalog cannot read a message: {cause}"))),
        _ => Err(Error::unsupported("another version of Skep is using this home").hint("stop it, or use that version")),
    }
}

pub(super) fn send(stream: &mut UnixStream, message: &[u8]) -> io::Result<()> {
    stream.write_all(&[&(message.len() as u64).to_be_bytes(), message].concat())
}

pub(super) fn receive(stream: &mut UnixStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 8];
    stream.read_exact(&mut length)?;
    let (length, mut message) = (u64::from_be_bytes(length), Vec::new());
    if stream.take(length).read_to_end(&mut message)? as u64 != length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(message)
}

/// Statistics that travel in their stored form, since JSON has no infinities and spells sketches at length.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Packed(#[serde(with = "packed")] pub Option<FileStatistics>);

pub(crate) mod packed {
    use serde::{Deserialize, Deserializer, Serializer, de, ser};
    use skep_schemas::statistics::FileStatistics;

    pub fn serialize<S: Serializer>(statistics: &Option<FileStatistics>, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&hex::encode(postcard::to_vec(statistics).map_err(ser::Error::custom)?))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<FileStatistics>, D::Error> {
        let bytes = hex::decode(String::deserialize(deserializer)?).map_err(de::Error::custom)?;
        postcard::from_bytes(&bytes).map_err(de::Error::custom)
    }
}
