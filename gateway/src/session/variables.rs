//! `${name}` in statements, and the four spaces of names that `set` reaches: `hivevar:`, `hiveconf:`, `system:` and
//! `env:`.

use std::borrow::Cow;
use std::collections::BTreeMap;

use skep_hiveql::MAX_STATEMENT_BYTES;
use skep_schemas::secrets::shown;
use skep_schemas::settings::SUBSTITUTE;
use skep_schemas::{Error, Result, Settings};

use super::Access;

/// How often values that name other variables are substituted in turn, as in Hive.
const MAX_DEPTH: usize = 40;

#[derive(Clone)]
pub struct Variables {
    hive: BTreeMap<String, String>,
    system: BTreeMap<String, String>,
    /// Empty for a remote user, since a server's environment can hold its secrets.
    environment: BTreeMap<String, String>,
    access: Access,
}

impl Variables {
    pub fn new(user: &str, access: Access) -> Self {
        let mut system = BTreeMap::from([("user.name".to_owned(), user.to_owned())]);
        let mut environment = BTreeMap::new();
        if access == Access::Local {
            let (home, directory, temporary) =
                (std::env::home_dir(), std::env::current_dir().ok(), std::env::temp_dir());
            let paths = [("user.home", home), ("user.dir", directory), ("java.io.tmpdir", Some(temporary))];
            system.extend(
                paths.into_iter().filter_map(|(key, path)| Some((key.to_owned(), path?.display().to_string()))),
            );
            let variables = std::env::vars_os();
            environment
                .extend(variables.filter_map(|(key, value)| key.into_string().ok().zip(value.into_string().ok())));
        }
        Self { hive: BTreeMap::new(), system, environment, access }
    }

    pub fn define(&mut self, name: &str, value: &str) {
        self.hive.insert(name.to_owned(), value.to_owned());
    }

    /// A name with no prefix is a setting.
    pub fn set(&mut self, key: &str, value: &str, settings: &mut Settings) -> Result<()> {
        match key.split_once(':') {
            Some(("hivevar", name)) => self.define(name, value),
            Some(("system", name)) => _ = self.system.insert(name.to_owned(), value.to_owned()),
            Some(("env", _)) => return Err(Error::invalid("env: variables cannot be set").hint("use hivevar:")),
            Some(("hiveconf" | "metaconf", name)) => settings.set(name, value)?,
            _ if key.is_empty() => return Err(Error::syntax("set needs a key before the =")),
            _ => settings.set(key, value)?,
        }
        Ok(())
    }

    /// A name with no prefix is a variable if there is one, and otherwise a setting.
    fn get<'a>(&'a self, key: &str, settings: &'a Settings) -> Option<&'a str> {
        match key.split_once(':') {
            Some(("hivevar", name)) => self.hive.get(name).map(String::as_str),
            Some(("system", name)) => self.system.get(name).map(String::as_str),
            Some(("env", name)) => self.environment.get(name).map(String::as_str),
            Some(("hiveconf" | "metaconf", name)) => settings.text(name),
            _ => self.hive.get(key).map(String::as_str).or_else(|| settings.text(key)),
        }
    }

    /// What is printed ends up in logs. A script's own variables are shown to whoever runs it on this machine.
    fn line(&self, key: &str, value: &str) -> String {
        let is_own = self.access == Access::Local && (key.starts_with("hivevar:") || self.hive.contains_key(key));
        format!("{key}={}", if is_own { value.into() } else { shown(key, value) })
    }

    /// What `set key` prints.
    pub fn describe(&self, key: &str, settings: &Settings) -> String {
        match settings.text(key).or_else(|| self.get(key, settings)) {
            Some(value) => self.line(key, value),
            None => format!("{key} is undefined"),
        }
    }

    /// What `set` prints.
    pub fn list(&self, settings: &Settings) -> Vec<String> {
        let mut lines: Vec<String> = settings.all().iter().map(|(key, value)| self.line(key, value)).collect();
        for (prefix, values) in [("hivevar", &self.hive), ("env", &self.environment), ("system", &self.system)] {
            lines.extend(values.iter().map(|(name, value)| self.line(&format!("{prefix}:{name}"), value)));
        }
        lines
    }

    /// Replaces each `${name}` that has a value, in quotes too. As in Hive, the others stay as they are.
    pub fn substitute<'a>(&self, text: &'a str, settings: &Settings) -> Result<Cow<'a, str>> {
        let mut text = Cow::Borrowed(text);
        if !text.contains("${") || !settings.get(&SUBSTITUTE) {
            return Ok(text);
        }
        for _ in 0..MAX_DEPTH {
            match self.substitute_once(&text, settings)? {
                Some(substituted) => text = Cow::Owned(substituted),
                None => return Ok(text),
            }
        }
        Err(Error::limit(format!("variables name one another more than {MAX_DEPTH} deep"))
            .hint("does one name itself?"))
    }

    fn substitute_once(&self, text: &str, settings: &Settings) -> Result<Option<String>> {
        let mut pieces = text.split("${");
        let (mut substituted, mut changed) = (pieces.next().unwrap_or_default().to_owned(), false);
        for piece in pieces {
            match piece.split_once('}').and_then(|(name, rest)| Some((self.get(name, settings)?, rest))) {
                Some((value, rest)) => {
                    substituted.extend([value, rest]);
                    changed = true;
                }
                None => substituted.extend(["${", piece]),
            }
            if substituted.len() > MAX_STATEMENT_BYTES {
                let limit = MAX_STATEMENT_BYTES >> 20;
                return Err(Error::limit(format!(
                    "with its variables, the statement is longer than the limit of {limit} MiB"
                )));
            }
        }
        Ok(changed.then_some(substituted))
    }
}
