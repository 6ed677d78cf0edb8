//! Hadoop's configuration files: default settings from `hive-site.xml`, and the way to HDFS and S3 from
//! `core-site.xml` and `hdfs-site.xml`.

use std::path::Path;

use roxmltree::{Document, Node};
use skep_schemas::settings::DEFAULT_FS;
use skep_schemas::{Error, Result, Settings};
use skep_warehouse::Config;

use crate::service::directory;

const MAX_INCLUDE_DEPTH: usize = 8;

/// What the environment and Hadoop's files say of HDFS and S3. None of it becomes a setting, which sessions could read.
pub fn file_systems() -> Result<Config> {
    let variables = std::env::vars_os().filter_map(|(key, value)| key.into_string().ok().zip(value.into_string().ok()));
    let mut config = Config::default().with(variables);
    let hadoop = directory("HADOOP_CONF_DIR").or_else(|| Some(directory("HADOOP_HOME")?.join("etc/hadoop")));
    for folder in hadoop.into_iter().chain(directory("HIVE_CONF_DIR")) {
        for name in ["core-site.xml", "hdfs-site.xml"] {
            let pairs = properties(&folder.join(name))?;
            config = config.with(pairs.iter().map(|(key, value)| (key, expanded(value, &pairs))));
        }
    }
    Ok(config)
}

/// The same with a process's own settings on top.
pub fn with_settings(file_systems: &Config, settings: &Settings) -> Config {
    file_systems.clone().with(settings.given())
}

/// `overrides` go on top of `hive-site.xml`.
pub fn settings(file_systems: &Config, overrides: &[(String, String)]) -> Result<Settings> {
    let mut settings = Settings::default();
    let default = file_systems.get(DEFAULT_FS.key).or(file_systems.get("fs.default.name"));
    if let Some(default) = default.filter(|default| default.starts_with("hdfs:") || default.starts_with("s3")) {
        settings.set(DEFAULT_FS.key, default)?;
    }
    if let Some(path) = directory("HIVE_CONF_DIR").map(|folder| folder.join("hive-site.xml")) {
        for (name, value) in properties(&path)? {
            settings.set(&name, &value).map_err(|error| in_file(&path, error))?;
        }
    }
    overrides.iter().try_for_each(|(key, value)| settings.set(key, value))?;
    Ok(settings)
}

fn in_file(path: &Path, error: Error) -> Error {
    Error { message: format!("{}: {}", path.display(), error.message), ..error }
}

/// None if there is no such file.
fn properties(path: &Path) -> Result<Vec<(String, String)>> {
    if path.exists() { read(path, 0) } else { Ok(Vec::new()) }
}

/// With those of the files that it names by `xi:include`, each in its place.
fn read(path: &Path, depth: usize) -> Result<Vec<(String, String)>> {
    if depth > MAX_INCLUDE_DEPTH {
        return Err(in_file(
            path,
            Error::limit(format!("files include one another more than {MAX_INCLUDE_DEPTH} deep")),
        ));
    }
    let text = std::fs::read_to_string(path).map_err(|cause| Error::io("read", path, cause))?;
    let document = Document::parse(&text).map_err(|cause| in_file(path, Error::invalid(cause.to_string())))?;
    // As in Hadoop, an empty value leaves the default.
    let pair = |property| Some((child(property, "name")?.trim().to_owned(), child(property, "value")?.to_owned()));
    let (mut pairs, mut passed) = (Vec::new(), 0);
    for node in document.descendants() {
        if node.range().start < passed {
            continue;
        }
        if node.has_tag_name("property") {
            pairs.extend(pair(node));
        } else if let Some(name) = node.attribute("href").filter(|_| node.has_tag_name("include")) {
            let included = path.with_file_name("").join(name.strip_prefix("file:").unwrap_or(name));
            // A fallback's properties count only if the file is missing.
            if included.exists() || !node.children().any(|child| child.has_tag_name("fallback")) {
                pairs.extend(read(&included, depth + 1)?);
                passed = node.range().end;
            }
        }
    }
    Ok(pairs)
}

/// Replaces `${env.NAME}`, and `${key}` for another key of the file.
fn expanded(value: &str, pairs: &[(String, String)]) -> String {
    let find = |name: &str| match name.strip_prefix("env.") {
        Some(variable) => std::env::var(variable).ok(),
        None => pairs.iter().rfind(|(key, _)| key == name).map(|(_, value)| value.clone()),
    };
    let mut pieces = value.split("${");
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |text, piece| match piece.split_once('}').and_then(|(name, rest)| Some((find(name)?, rest))) {
        Some((value, rest)) => text + &value + rest,
        None => text + "${" + piece,
    })
}

fn child<'a>(node: Node<'a, '_>, name: &str) -> Option<&'a str> {
    node.children().find(|child| child.has_tag_name(name))?.text()
}
