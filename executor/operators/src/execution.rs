//! What the operators of one run of a plan have in common.

use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;

use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use hashbrown::HashMap;
use parking_lot::Mutex;
use skep_storage::Strays;

use crate::join::KeyFilter;
use crate::share::Shares;

/// It travels as an extension of the session's config.
pub struct Execution {
    pub strays: Arc<Strays>,
    /// A folder that ends with the statement.
    pub(crate) scratch: PathBuf,
    pub(crate) shares: Shares,
    /// By operator, what its tasks have in common, and how many have yet to start. None once the run is over.
    common: Mutex<Option<HashMap<usize, Arc<Common>>>>,
    filters: Mutex<HashMap<usize, Arc<KeyFilter>>>,
}

type Common = Mutex<Option<(Box<dyn Any + Send>, usize)>>;

impl Execution {
    pub fn new(scratch: PathBuf) -> Self {
        let (strays, shares, filters) = Default::default();
        Self { strays, scratch, shares, common: Mutex::new(Some(HashMap::new())), filters }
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

    pub(crate) fn publish(&self, id: usize, filter: KeyFilter) {
        self.filters.lock().insert(id, Arc::new(filter));
    }

    pub(crate) fn filter(&self, id: usize) -> Option<Arc<KeyFilter>> {
        self.filters.lock().get(&id).cloned()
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
