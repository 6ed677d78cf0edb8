//! Who an HTTP request says that it comes from.

use actix_web::HttpRequest;
use actix_web::http::header;
use base64::prelude::{BASE64_STANDARD, Engine};

/// The user and the secret in its Authorization header. A bearer's token names no user.
pub fn credential(request: &HttpRequest) -> Option<(Option<String>, String)> {
    let (scheme, value) = request.headers().get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some((None, value.trim().to_owned())),
        "basic" => {
            let pair = String::from_utf8(BASE64_STANDARD.decode(value.trim()).ok()?).ok()?;
            pair.split_once(':').map(|(user, secret)| (Some(user.to_owned()), secret.to_owned()))
        }
        _ => None,
    }
}
