//! Who a client is: by SASL PLAIN, or by what it sends in place of that.

use std::io::{self, Read};

use skep_schemas::settings::TRUST_NAMES;
use skep_schemas::{Error, ErrorKind, Result};

use crate::service::Service;
use crate::thrift::connection::{Connection, MAX_GREETING};
use crate::thrift::wire::{Binary, Input, encode_bytes, malformed};

/// The first bytes of SASL's messages.
const START: u8 = 1;
const OK: u8 = 2;
const BAD: u8 = 3;
const COMPLETE: u8 = 5;

/// JDBC sends this where it was given no name.
const NOBODY: &str = "anonymous";

/// The user whose password or token this is. A token needs no name.
pub fn admit(service: &Service, name: &str, secret: &str) -> Result<String> {
    let (named, is_trusted) =
        (Some(name).filter(|name| !["", NOBODY].contains(name)), service.settings.get(&TRUST_NAMES));
    if named.is_some_and(|name| is_trusted && skep_warehouse::is_plain_name(name)) {
        return Ok(name.to_owned());
    }
    match service.authenticate(named, secret) {
        Err(error) if error.kind != ErrorKind::Denied => Err(error),
        Err(_) if is_trusted && named.is_none() => Ok(NOBODY.to_owned()),
        Err(_) => Err(Error::denied("Error validating the login: the user, password or token is not right").hint(
            format!("to take a name with no password, as Hive does, start the server with {}=true", TRUST_NAMES.key),
        )),
        admitted => admitted,
    }
}

/// The user and their secret, if the client speaks SASL.
pub fn negotiate(service: &Service, connection: &mut Connection) -> io::Result<Option<(String, String)>> {
    if connection.peek(false)? != START {
        return Ok(None);
    }
    let outcome = plain(service, connection);
    let mut out = vec![if outcome.is_ok() { COMPLETE } else { BAD }];
    encode_bytes(outcome.as_ref().map_or_else(io::Error::to_string, |_| String::new()).as_bytes(), &mut out);
    connection.send(&out)?;
    connection.use_frames();
    outcome.map(Some)
}

fn plain(service: &Service, connection: &mut impl Read) -> io::Result<(String, String)> {
    let mut input = Input::new(connection, MAX_GREETING);
    let mut next = || Ok::<_, io::Error>((input.kind()?, input.read::<Binary>()?.0));
    let ((_, mechanism), (status, credentials)) = (next()?, next()?);
    if mechanism != b"PLAIN" {
        return Err(malformed(format!(
            "Unsupported mechanism type {:.32}: use PLAIN",
            String::from_utf8_lossy(&mechanism)
        )));
    }
    // The user to act as comes first, and Hive too goes by the second.
    match String::from_utf8_lossy(&credentials).splitn(3, '\0').collect::<Vec<_>>()[..] {
        [_, name, secret] if [OK, COMPLETE].contains(&status) => {
            admit(service, name, secret).map(|user| (user, secret.to_owned())).map_err(io::Error::other)
        }
        _ => Err(malformed("the credentials are not those of SASL PLAIN")),
    }
}
