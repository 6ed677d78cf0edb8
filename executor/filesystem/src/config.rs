//! How a process reaches HDFS and S3. It comes from whoever started the process, never from a server's sessions.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, LazyLock};

use moka::sync::Cache;
use serde::{Deserialize, Serialize};
use skep_schemas::catalog::Location;
use skep_schemas::{Error, Result};

use crate::Remote;
use crate::hdfs::Hdfs;
use crate::s3::S3;

const PREFIXES: [&str; 8] =
    ["fs.", "dfs.", "ipc.", "hadoop.security.", "hadoop.rpc.", "skep.remote.", "AWS_", "HADOOP_USER_NAME"];

/// Hadoop's keys, and AWS's environment variables.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Config {
    pairs: Arc<BTreeMap<String, String>>,
    /// It does not wait out the failover of a NameNode.
    pub is_hasty: bool,
}

/// It holds credentials.
impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.pairs.keys()).finish()
    }
}

impl Config {
    /// Whether the key has a say in how files are reached.
    pub fn takes(key: &str) -> bool {
        PREFIXES.iter().any(|prefix| key.starts_with(prefix))
    }

    /// With those of `pairs` that it takes on top.
    pub fn with<K: AsRef<str>, V: AsRef<str>>(mut self, pairs: impl IntoIterator<Item = (K, V)>) -> Self {
        let pairs = pairs.into_iter().filter(|(key, _)| Self::takes(key.as_ref()));
        Arc::make_mut(&mut self.pairs)
            .extend(pairs.map(|(key, value)| (key.as_ref().into(), value.as_ref().trim().into())));
        self
    }

    pub fn is_empty(&self) -> bool {
        self.pairs.is_empty()
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.pairs.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub(crate) fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.pairs.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// The file system of a canonical location, and its path there.
    pub fn reach(&self, location: &Location) -> Result<(Arc<dyn Remote>, String)> {
        let (root, path) = location.0.split_at(location.root().0.len() - 1);
        Ok((self.connect(root)?, path.to_owned()))
    }

    /// The file system at `hdfs://AUTHORITY` or `s3a://BUCKET`. Its connections are kept for later calls.
    pub fn connect(&self, root: &str) -> Result<Arc<dyn Remote>> {
        type Connections = Cache<(Config, String), Arc<dyn Remote>>;
        static CONNECTED: LazyLock<Connections> = LazyLock::new(|| Cache::new(64));
        let connect = || -> Result<Arc<dyn Remote>> {
            match root.split_once("://") {
                Some(("hdfs", authority)) => Ok(Arc::new(Hdfs::new(self, authority)?)),
                Some((_, bucket)) => Ok(Arc::new(S3::new(self, bucket)?)),
                None => Err(Error::internal(format!("{root} is no remote file system"))),
            }
        };
        let config = Self { is_hasty: self.is_hasty && root.starts_with("hdfs"), ..self.clone() };
        CONNECTED.try_get_with((config, root.to_owned()), connect).map_err(Arc::unwrap_or_clone)
    }
}
