//! The owner's token: whoever can read the home's file `token` may use the server.

use std::io::{self, Write};
use std::path::Path;

use skep_schemas::{Error, Result};
use subtle::ConstantTimeEq;

pub struct Token(String);

impl Token {
    pub fn load_or_create(path: &Path) -> Result<Self> {
        if !path.exists() {
            create(path).map_err(|cause| Error::io("create", path, cause))?;
        }
        match std::fs::read_to_string(path).map_err(|cause| Error::io("read", path, cause))?.trim() {
            "" => {
                Err(Error::invalid(format!("{} is empty", path.display())).hint("delete it, and a new token is made"))
            }
            token => Ok(Self(token.to_owned())),
        }
    }

    pub fn is(&self, given: &str) -> bool {
        given.as_bytes().ct_eq(self.0.as_bytes()).into()
    }
}

/// The file appears whole, and with a temporary file's mode, 0600. Of two servers, the first to make it wins.
fn create(path: &Path) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    writeln!(file, "{}", hex::encode(rand::random::<[u8; 32]>()))?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => Err(lost.error),
        _ => Ok(()),
    }
}
