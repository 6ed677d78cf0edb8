//! The owner's token: whoever can read the home's file `token` may use the server.

use std::io::{self, Write};
use std::path::Path;

use actix_web::body::MessageBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::{StatusCode, header};
use actix_web::middleware::Next;
use actix_web::web::Data;
use skep_schemas::{Error, Result};
use subtle::ConstantTimeEq;

use super::Server;
use super::problem::Refusal;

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

    fn admits(&self, request: &ServiceRequest) -> bool {
        let given = request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        given.is_some_and(|(scheme, token)| {
            scheme.eq_ignore_ascii_case("bearer") && token.trim().as_bytes().ct_eq(self.0.as_bytes()).into()
        })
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

pub async fn require(
    server: Data<Server>,
    request: ServiceRequest,
    next: Next<impl MessageBody>,
) -> actix_web::Result<ServiceResponse<impl MessageBody>> {
    if server.token.admits(&request) {
        return next.call(request).await;
    }
    let error = Error::denied("the request has no valid token")
        .hint("send `Authorization: Bearer TOKEN`, with the content of the file `token` in the server's home");
    Err(Refusal::from(error).with_status(StatusCode::UNAUTHORIZED).into())
}
