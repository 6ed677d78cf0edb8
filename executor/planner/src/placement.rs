//! Whether a statement runs here or on the cluster.

use std::path::{Path, PathBuf};

use datafusion::logical_expr::Expr;
use skep_schemas::catalog::Location;
use skep_schemas::settings::{CLUSTER_MIN_ROWS, CLUSTER_PORT, EXECUTION_MODE, ExecutionMode};
use skep_schemas::{Error, Result, Settings};
use skep_storage::Source;

use crate::optimize::Forest;
use crate::plan::{Node, Plan};

/// Arrow's streams take about 60 levels, and a map is two.
const DEEPEST_TYPE: usize = 24;

/// The cluster of a home. It is asked only about statements that could use it.
pub trait Cluster {
    /// None unless an executor has joined.
    fn offer(&self) -> Option<Offer>;
}

pub struct Offer {
    /// The home, if executors have it on a shared mount.
    pub shared: Option<PathBuf>,
}

/// What a plan takes with it to the cluster.
pub struct Distribution {
    /// For each destination whose files go to HDFS or S3, a place on that file system.
    pub remote: Vec<Option<Location>>,
    /// The local files that its programs and functions open.
    pub files: Vec<PathBuf>,
    pub needs_home: bool,
    /// Whether a task that runs again gives the same rows.
    pub is_repeatable: bool,
}

pub enum Placement {
    /// With a warning, if the cluster was asked for.
    Here(Option<String>),
    Cluster {
        needs_home: bool,
        is_repeatable: bool,
    },
}

impl Forest {
    fn any(&self, test: impl Fn(&Plan) -> bool) -> bool {
        self.roots.iter().chain(&self.shared).any(|plan| plan.any(&test))
    }

    /// A query that only hands on rows is as fast as its client, and on the cluster it would store them all first.
    fn is_large(&self, settings: &Settings) -> bool {
        let least = settings.get(&CLUSTER_MIN_ROWS) as f64;
        let hands_on = |node: &Node| {
            use Node::{Compute, Limit, Return, Scan, Union, Values};
            matches!(node, Scan(_) | Values { .. } | Compute(_) | Union { .. } | Limit { .. } | Return(_))
        };
        self.any(|plan| plan.rows >= least) && self.any(|plan| !hands_on(&plan.node))
    }

    /// The name of a local file that it scans, and that is not in `folder`.
    fn file_outside(&self, folder: Option<&Path>) -> Option<String> {
        let found = std::cell::OnceCell::new();
        let is_outside = |source: &Source| match source {
            Source::Local(path) => folder.is_none_or(|folder| !path.starts_with(folder)),
            Source::Remote(_) => false,
        };
        self.any(|plan| {
            let Node::Scan(scan) = &plan.node else { return false };
            let file = scan.files().iter().find(|file| is_outside(&file.file.path));
            file.is_some_and(|file| found.set(file.file.name.clone()).is_ok())
        });
        found.into_inner()
    }

    /// On the cluster, it also says of each destination whether executors write its files. `remote` is as in
    /// [`Distribution`].
    pub fn place(
        &mut self,
        cluster: Option<&dyn Cluster>,
        settings: &Settings,
        remote: &[Option<Location>],
    ) -> Result<Placement> {
        let is_forced = match settings.get(&EXECUTION_MODE) {
            _ if self.roots.is_empty() => return Ok(Placement::Here(None)),
            ExecutionMode::Cluster => true,
            ExecutionMode::Auto if self.is_large(settings) => false,
            _ => return Ok(Placement::Here(None)),
        };
        let Some(Offer { shared }) = cluster.and_then(Cluster::offer) else {
            let error = Error::invalid(format!("{} is cluster, but there is no executor", EXECUTION_MODE.key));
            let hint = format!("serve this home with {}, and run skep executor --join HOST:PORT", CLUSTER_PORT.key);
            return if is_forced { Err(error.hint(hint)) } else { Ok(Placement::Here(None)) };
        };
        let is_deep = self.any(|plan| plan.slots.iter().any(|slot| slot.ty().depth() > DEEPEST_TYPE));
        let deep = is_deep.then(|| format!("a type that nests more than {DEEPEST_TYPE} deep"));
        if let Some(what) = deep.or_else(|| self.file_outside(shared.as_deref())) {
            let warning = format!("the statement does not run on the cluster, whose executors cannot read {what}");
            return Ok(Placement::Here(is_forced.then_some(warning)));
        }
        let mut needs_home = self.file_outside(None).is_some();
        for root in &mut self.roots {
            if let Node::Write { write, .. } = &mut root.node {
                let is_local = remote[write.destination].is_none();
                write.is_apart = !is_local || shared.is_some();
                needs_home |= is_local && write.is_apart;
            }
        }
        let varies = |plan: &Plan| match &plan.node {
            Node::Filter(conditions) | Node::Join { conditions, .. } => conditions.iter().any(Expr::is_volatile),
            Node::Compute(items) => items.iter().any(|(_, expr)| expr.is_volatile()),
            other => matches!(other, Node::Transform { .. }),
        };
        Ok(Placement::Cluster { needs_home, is_repeatable: !self.any(varies) })
    }
}
