//! Which values are credentials, and how settings, properties and events look without them.

use std::borrow::Cow;

use crate::events::Event;
use crate::{Database, Properties, Storage, Table};

/// The environment variable with which the machines of a cluster know one another. Users' programs do not get it.
pub const CLUSTER_SECRET: &str = "SKEP_CLUSTER_SECRET";

/// What stands in a secret's place.
pub const HIDDEN: &str = "(hidden)";

/// Whether a key's name says that its value is a credential, as `fs.s3a.secret.key` does.
pub fn is_secret(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    [
        "password",
        "passwd",
        "secret",
        "token",
        "credential",
        "access.key",
        "access_key",
        "accesskey",
        "account.key",
        "encryption.key",
        "private.key",
        "private_key",
        "api.key",
        "api_key",
        "apikey",
    ]
    .iter()
    .any(|word| key.contains(word))
}

/// `text` with the keys and passwords in its URLs hidden: `s3a://KEY:PASSWORD@bucket` and `jdbc:db://host?password=PASSWORD`.
pub fn without_logins(text: &str) -> Cow<'_, str> {
    fn url(url: &str, user_is_key: bool) -> String {
        // A secret key of S3 can have a slash, but no port follows it.
        let is_port = |rest: &str| rest.split_once('/').is_some_and(|(port, _)| port.parse::<u16>().is_ok());
        let login = url.split_once(':').filter(|(user, rest)| !user.contains(['/', '[']) && !is_port(rest));
        let url = match login.and_then(|(user, rest)| Some((user, rest.split_once('@')?.1))) {
            Some((_, host)) if user_is_key => format!("{HIDDEN}@{host}"),
            Some((user, host)) => format!("{user}:{HIDDEN}@{host}"),
            None => url.to_owned(),
        };
        let ends = ['?', '&', ';'];
        let parameter = |(index, part): (usize, &str)| match part.split_once('=') {
            Some((key, value)) if index > 0 && is_secret(key) => {
                format!("{key}={HIDDEN}{}", value.trim_start_matches(|c| !ends.contains(&c)))
            }
            _ => part.to_owned(),
        };
        url.split_inclusive(ends).enumerate().map(parameter).collect()
    }
    let Some((first, rest)) = text.split_once("://") else { return text.into() };
    let mut shown = first.to_owned();
    for piece in rest.split("://") {
        let end = piece.find(|c: char| c.is_whitespace() || "'\"`".contains(c)).unwrap_or(piece.len());
        let scheme = shown.rsplit(|c: char| !c.is_ascii_alphanumeric()).next().unwrap_or_default();
        let user_is_key = ["s3", "s3a", "s3n"].iter().any(|known| scheme.eq_ignore_ascii_case(known));
        shown.extend(["://", &url(&piece[..end], user_is_key), &piece[end..]]);
    }
    shown.into()
}

/// The value of a setting or a property, as it may be shown.
pub fn shown<'a>(key: &str, value: &'a str) -> Cow<'a, str> {
    if is_secret(key) { HIDDEN.into() } else { without_logins(value) }
}

/// What has properties. The catalog keeps their values for other engines, but shows no secret among them.
pub trait HoldsSecrets: Sized {
    fn hide_secrets(&mut self);

    fn without_secrets(mut self) -> Self {
        self.hide_secrets();
        self
    }
}

impl HoldsSecrets for Properties {
    fn hide_secrets(&mut self) {
        self.iter_mut().for_each(|(key, value)| *value = shown(key, value).into_owned());
    }
}

impl HoldsSecrets for Database {
    fn hide_secrets(&mut self) {
        self.properties.hide_secrets();
    }
}

impl HoldsSecrets for Storage {
    fn hide_secrets(&mut self) {
        self.serde_properties.hide_secrets();
    }
}

impl HoldsSecrets for Table {
    fn hide_secrets(&mut self) {
        self.properties.hide_secrets();
        self.storage.hide_secrets();
    }
}

impl HoldsSecrets for Event {
    fn hide_secrets(&mut self) {
        match self {
            Self::DatabaseCreated(database) | Self::DatabaseAltered(database) => database.hide_secrets(),
            Self::TableCreated { table, .. } | Self::TableAltered { table, .. } => table.hide_secrets(),
            Self::StorageDefined { storage, .. } => storage.hide_secrets(),
            Self::PartitionsAdded { partitions, .. } | Self::PartitionsAltered { partitions, .. } => {
                partitions.iter_mut().for_each(|partition| partition.properties.hide_secrets());
            }
            _ => {}
        }
    }
}
