//! What the operators of one run of a plan have in common.

use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;

use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::SessionConfig;
use hashbrown::HashMap;
use parking_lot::Mutex;
use skep_storage::Strays;

use crate::input::Shuffle;
use crate::join::Builds;
use crate::share::Shares;

/// It travels as an extension of the session's config.
pub struct Execution {
    pub strays: Arc<Strays>,
    /// A folder that ends with the run.
    pub(crate) scratch: PathBuf,
    /// Where new files go: by default, there too.
    pub output: PathBuf,
    pub shuffle: Option<Arc<dyn Shuffle>>,
    /// On a cluster, the tasks of a stage that meet on an executor have the same.
    pub builds: Arc<Builds>,
    pub(crate) shares: Shares,
    /// By operator, what its tasks have in common, and how many have yet to start. None once the run is over.
    common: Mutex<Option<HashMap<usize, Arc<Common>>>>,
}

type Common = Mutex<Option<(Box<dyn Any + Send>, usize)>>;

impl Execution {
    pub fn new(scratch: PathBuf) -> Self {
        let ((strays, shuffle, builds, shares), output) = (Default::default(), scratch.clone());
        Self { strays, scratch, output, shuffle, builds, shares, common: Mutex::new(Some(HashMap::new())) }
    }

    /// What DataFusion runs the plan with. Its operators may hold `memory` bytes.
    pub fn context(self: &Arc<Self>, config: SessionConfig, memory: u64) -> Result<Arc<TaskContext>> {
        let spills = DiskManagerBuilder::default().with_mode(DiskManagerMode::Directories(vec![self.scratch.clone()]));
        let runtime =
            RuntimeEnvBuilder::new().with_memory_limit(memory as usize, 1.0).with_disk_manager_builder(spills);
        let (config, runtime) = (config.with_extension(self.clone()), runtime.build_arc()?);
        Ok(Arc::new(TaskContext::new(None, String::new(), config, [].into(), [].into(), [].into(), [].into(), runtime)))
    }

    /// Gives each of an operator's `tasks` a clone of what the first one made.
    pub(crate) fn common<O, T: Clone + Send + 'static>(
        &self,
        operator: &O,
        tasks: usize,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let place =
            self.common.lock().as_mut().map(|all| all.entry(std::ptr::from_ref(operator).addr()).or_default().clone());
        let place = place.ok_or_else(|| internal_datafusion_err!("the run is over"))?;
        let mut place = place.lock();
        let (value, waiting) = match place.take() {
            Some(made) => made,
            None => (Box::new(make()?) as _, tasks),
        };
        let own =
            value.downcast_ref::<T>().cloned().ok_or_else(|| internal_datafusion_err!("two operators were mixed up"));
        *place = (waiting > 1).then(|| (value, waiting - 1));
        own
    }

    pub(crate) fn of(context: &TaskContext) -> Result<Arc<Self>> {
        context.session_config().get_extension().ok_or_else(|| internal_datafusion_err!("a task has no execution"))
    }

    /// Stops the work that no single task owns.
    pub fn close(&self) {
        self.shares.close();
        let common = self.common.lock().take();
        drop(common);
    }
}
