//! What all sessions of a process share.

use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::SdkTracer;
use skep_runtime::{Doorkeeper, Engine};
use skep_schemas::access::ADMIN;
use skep_schemas::settings::QUEUES_FILE;
use skep_schemas::{Error, Result, Settings};
use skep_warehouse::{Config, Options, Warehouse};
use tempfile::TempDir;

use crate::site;
use crate::telemetry::Telemetry;
use crate::token::Token;

/// How often a server looks for clean-up to do.
const TIDYING: Duration = Duration::from_secs(2);

pub struct Service {
    pub warehouse: Warehouse,
    pub engine: Engine,
    pub tracer: SdkTracer,
    pub telemetry: Telemetry,
    /// Where relative LOCAL paths start.
    pub directory: PathBuf,
    /// What a session starts with.
    pub settings: Settings,
    /// How HDFS and S3 are reached, but for what the settings say.
    pub(crate) file_systems: Config,
    doorkeeper: Doorkeeper,
    /// The owner's, once a server has started.
    token: OnceLock<Token>,
    /// Stands in for a home that is not there and is not to be made.
    _stand_in: Option<TempDir>,
}

impl Service {
    /// Opens the home that the environment names. `overrides` go on top of `hive-site.xml`.
    pub fn open(overrides: &[(String, String)]) -> Result<Arc<Self>> {
        Self::open_with(overrides, true)
    }

    /// The same, but it neither makes the home nor cleans it up.
    pub fn open_untouched(overrides: &[(String, String)]) -> Result<Arc<Self>> {
        Self::open_with(overrides, false)
    }

    /// The owner's token, which the first call reads from the home, or makes there.
    pub(crate) fn token(&self) -> Result<&Token> {
        if let Some(token) = self.token.get() {
            return Ok(token);
        }
        let token = Token::load_or_create(&self.warehouse.paths().home().join("token"))?;
        Ok(self.token.get_or_init(|| token))
    }

    /// The user whose password or token `secret` is. Blocks, and a wrong one is `Denied`.
    pub fn authenticate(&self, user: Option<&str>, secret: &str) -> Result<String> {
        if user.is_none_or(|user| user == ADMIN) && self.token()?.is(secret) {
            return Ok(ADMIN.to_owned());
        }
        let found = self.doorkeeper.admit(&self.warehouse, user, secret)?;
        found.ok_or_else(|| Error::denied("the user, password or token is not right"))
    }

    /// The home as a server's user may see and change it, with no temporary tables yet.
    pub fn warehouse_of(&self, user: &str) -> Result<Warehouse> {
        let mut warehouse = self.warehouse.session();
        warehouse.restrict(warehouse.caller(user, &self.settings)?);
        Ok(warehouse)
    }

    /// Runs `work`, and meanwhile does the home's clean-up as it falls due.
    pub fn while_tidying<T>(&self, work: impl FnOnce() -> T) -> T {
        std::thread::scope(|scope| {
            let (_running, stopped) = mpsc::channel::<()>();
            scope.spawn(move || {
                while stopped.recv_timeout(TIDYING) == Err(RecvTimeoutError::Timeout) {
                    // What fails is tried again the next time.
                    let _ = self.warehouse.tidy();
                }
            });
            work()
        })
    }

    fn open_with(overrides: &[(String, String)], tidy: bool) -> Result<Arc<Self>> {
        let file_systems = site::file_systems()?;
        let settings = site::settings(&file_systems, overrides)?;
        let home = home()?;
        let stand_in = (!tidy && !home.exists()).then(TempDir::new).transpose();
        let stand_in = stand_in.map_err(|cause| Error::io("create a folder in", &std::env::temp_dir(), cause))?;
        let home = stand_in.as_ref().map_or(&*home, TempDir::path);
        let directory =
            std::env::current_dir().map_err(|cause| Error::io("find", "the working directory".as_ref(), cause))?;
        let telemetry = Telemetry::start(&settings)?;
        let tracer = telemetry.provider.tracer("skep");
        let queue_files = match PathBuf::from(settings.get(&QUEUES_FILE)) {
            named if named.as_os_str().is_empty() => {
                vec![home.join("queues.json"), home.join("capacity-scheduler.xml")]
            }
            named => named.metadata().map(|_| vec![named.clone()]).map_err(|cause| Error::io("read", &named, cause))?,
        };
        Ok(Arc::new(Self {
            warehouse: Warehouse::open_with(
                home,
                Options { tidy, remote: site::with_settings(&file_systems, &settings), ..Options::default() },
            )?,
            engine: Engine::new(queue_files),
            telemetry,
            tracer,
            directory,
            settings,
            file_systems,
            doorkeeper: Doorkeeper::default(),
            token: OnceLock::new(),
            _stand_in: stand_in,
        }))
    }
}

/// The directory that an environment variable names.
pub(crate) fn directory(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from)
}

pub(crate) fn home() -> Result<PathBuf> {
    let home = directory("SKEP_HOME").or_else(|| Some(std::env::home_dir()?.join(".skep")));
    home.ok_or_else(|| Error::invalid("there is no home directory").hint("set SKEP_HOME"))
}
