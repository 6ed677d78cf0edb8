//! What all sessions of a process share.

use std::path::PathBuf;
use std::sync::Arc;

use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider};
use skep_runtime::Engine;
use skep_schemas::{Error, Result, Settings};
use skep_warehouse::Warehouse;

use crate::site;

pub struct Service {
    pub warehouse: Warehouse,
    pub engine: Engine,
    pub tracer: SdkTracer,
    /// Where relative LOCAL paths start.
    pub directory: PathBuf,
    /// What a session starts with.
    pub settings: Settings,
}

impl Service {
    /// Opens the home that the environment names. `overrides` go on top of `hive-site.xml`.
    pub fn open(overrides: &[(String, String)]) -> Result<Arc<Self>> {
        let mut settings = site::settings()?;
        overrides.iter().try_for_each(|(key, value)| settings.set(key, value))?;
        let home = directory("SKEP_HOME").or_else(|| Some(std::env::home_dir()?.join(".skep")));
        let home = home.ok_or_else(|| Error::invalid("there is no home directory").hint("set SKEP_HOME"))?;
        let directory =
            std::env::current_dir().map_err(|cause| Error::io("find", "the working directory".as_ref(), cause))?;
        let tracer = SdkTracerProvider::builder().build().tracer("skep");
        Ok(Arc::new(Self {
            warehouse: Warehouse::open(&home)?,
            engine: Engine::default(),
            tracer,
            directory,
            settings,
        }))
    }
}

/// The directory that an environment variable names.
pub(crate) fn directory(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from)
}
