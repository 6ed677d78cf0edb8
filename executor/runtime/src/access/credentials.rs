//! Passwords and tokens: their hashes, and the check of one that a client gives.

use std::collections::HashSet;

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use skep_schemas::{Error, Result};
use skep_warehouse::Warehouse;

const TOKEN_PREFIX: &str = "skep_";
const PASSWORD_LENGTHS: std::ops::RangeInclusive<usize> = 8..=1024;
/// The most passwords that are remembered to be right, and the most that wait to be hashed.
const MOST_KNOWN: usize = 10_000;
const MOST_WAITING: usize = 32;

pub(super) fn hash_password(password: &str) -> Result<String> {
    if !PASSWORD_LENGTHS.contains(&password.chars().count()) {
        let (least, most) = PASSWORD_LENGTHS.into_inner();
        return Err(Error::invalid(format!("a password has {least} to {most} characters")));
    }
    let hash = Argon2::default().hash_password(password.as_bytes());
    hash.map(|hash| hash.to_string()).map_err(|cause| Error::internal(cause.to_string()))
}

/// It names its user, so that it alone is enough to find its hash.
pub(super) fn new_token(user: &str) -> String {
    format!("{TOKEN_PREFIX}{}_{}", hex::encode(user), hex::encode(rand::random::<[u8; 24]>()))
}

/// A token is too random to guess, so a fast hash will do.
pub(super) fn hash_token(token: &str) -> String {
    hex::encode(Sha256::digest(token))
}

fn user_of(token: &str) -> Option<String> {
    String::from_utf8(hex::decode(token.strip_prefix(TOKEN_PREFIX)?.split_once('_')?.0).ok()?).ok()
}

/// Checks secrets against the catalog as it is now.
#[derive(Default)]
pub struct Doorkeeper {
    /// Digests of a password with its hash, since clients send it with every request.
    known: Mutex<HashSet<[u8; 32]>>,
    /// Hashing takes a core and 19 MB, so one password is hashed at a time, and few wait.
    hashing: Mutex<()>,
    waiting: std::sync::Arc<()>,
}

impl Doorkeeper {
    /// The user whose token or password `secret` is. A password needs its user to be named.
    pub fn admit(&self, warehouse: &Warehouse, named: Option<&str>, secret: &str) -> Result<Option<String>> {
        if let Some(user) = user_of(secret).filter(|user| named.is_none_or(|named| named == user)) {
            let (hash, now) = (hash_token(secret), chrono::Utc::now().timestamp_millis());
            let mut tokens = warehouse.credentials(&user)?.into_iter();
            if tokens.any(|(it, known)| it.token.is_some() && known == hash && it.expires.is_none_or(|end| now < end)) {
                return Ok(Some(user));
            }
        }
        let Some(user) = named.filter(|_| secret.len() <= 4 * PASSWORD_LENGTHS.end()) else { return Ok(None) };
        let hash = warehouse.credentials(user)?.into_iter().find(|(it, _)| it.token.is_none()).map(|(_, hash)| hash);
        Ok(self.verify(secret, hash.as_deref())?.then(|| user.to_owned()))
    }

    /// Takes as long for a user who has no password, so that the time tells nothing of who exists.
    fn verify(&self, password: &str, hash: Option<&str>) -> Result<bool> {
        let digest: [u8; 32] = Sha256::new_with_prefix(hash.unwrap_or("none")).chain_update(password).finalize().into();
        if hash.is_some() && self.known.lock().contains(&digest) {
            return Ok(true);
        }
        let place = self.waiting.clone();
        if std::sync::Arc::strong_count(&place) > MOST_WAITING {
            return Err(Error::busy("too many passwords wait to be checked").hint("try again, or use a token"));
        }
        let _turn = self.hashing.lock();
        let Some(hash) = hash.and_then(|hash| PasswordHash::new(hash).ok()) else {
            return Ok(Argon2::default().hash_password(password.as_bytes()).is_ok_and(|_| false));
        };
        let is_known = self.known.lock().contains(&digest);
        let is_right = is_known || Argon2::default().verify_password(password.as_bytes(), &hash).is_ok();
        if is_right {
            let mut known = self.known.lock();
            if known.len() >= MOST_KNOWN {
                known.clear();
            }
            known.insert(digest);
        }
        Ok(is_right)
    }
}
