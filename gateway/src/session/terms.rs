//! What a door can ask of one run of a script: parameters, a parent span, and that each write happens only once.
//!
//! Under a key, the statement at position `n` commits with `key#n`, and the log refuses a second commit with that. A
//! repeated script goes on after its last commit. All the writes before that are passed over, even those that
//! committed nothing: a `drop table if exists` that found no table must not find the one that the script then made.

use opentelemetry::Context;
use skep_hiveql::ast::{Access, Statement};
use skep_hiveql::{Parameters, split};
use skep_schemas::events::Origin;
use skep_schemas::{Error, Properties, Result, Version};
use tokio_util::sync::CancellationToken;

use super::{Client, Outcome, Script, Session, told};

#[derive(Default)]
pub struct Terms {
    pub(super) parameters: Parameters,
    pub(super) parent: Context,
    key: Option<String>,
    /// The position of the running statement, from 1.
    pub(super) position: usize,
    /// The last statement that an earlier run committed, and its version.
    applied: Option<(usize, Version)>,
}

impl Terms {
    pub fn new(parameters: Parameters, parent: Context, key: Option<String>) -> Self {
        Self { parameters, parent, key, position: 0, applied: None }
    }

    pub(super) fn key_at(&self, position: usize) -> Option<String> {
        self.key.as_ref().map(|key| format!("{key}#{position}"))
    }

    /// The version up to which an earlier run came, if the statement is to be passed over for that.
    pub(super) fn passed_over(&self, statement: &Statement) -> Result<Option<Version>> {
        use Statement as S;
        let Some((_, version)) = self.applied.filter(|(last, _)| self.position <= *last) else { return Ok(None) };
        let shapes_session = match statement {
            S::CreateTable(create) if create.temporary => {
                let message = "the script has partly committed, and cannot go on without its temporary table";
                return Err(Error::conflict(message)
                    .hint("send the rest under a new key; a script that is one transaction never stops halfway"));
            }
            S::CreateFunction { temporary, .. } | S::DropFunction { temporary, .. } => *temporary,
            S::Access(access) => matches!(**access, Access::SetRole(_)),
            S::Use(_) | S::CreateMacro { .. } | S::DropMacro { .. } | S::Resource { .. } | S::Transaction(_) => true,
            _ => false,
        };
        Ok((!shapes_session).then_some(version))
    }
}

impl Session {
    /// Lets the session read a folder that the door has filled for it.
    pub fn allow(&mut self, folder: &std::path::Path) -> Result<()> {
        let mut caller = self.state.warehouse.restriction().cloned();
        let root = self.state.warehouse.paths().location(folder)?;
        caller.iter_mut().for_each(|caller| caller.roots.push(root.clone()));
        self.state.warehouse.restrict(caller);
        Ok(())
    }

    /// Runs `work` with some settings changed, and then puts those back.
    pub fn with_settings<T>(&mut self, overlay: &Properties, work: impl FnOnce(&mut Self) -> T) -> Result<T> {
        if overlay.is_empty() {
            return Ok(work(self));
        }
        let before = self.state.settings.clone();
        let outcome =
            overlay.iter().try_for_each(|(key, value)| self.state.settings.set(key, value)).map(|()| work(self));
        overlay.keys().for_each(|key| self.state.settings.reset(key, &before));
        outcome
    }

    pub fn run_on_terms(
        &mut self,
        text: &str,
        terms: Terms,
        client: &mut dyn Client,
        cancel: &CancellationToken,
    ) -> Outcome {
        let applied = self.last_applied(text, &terms).map_err(|error| told(client, error.into()))?;
        if let Some((position, _)) = applied {
            client.warning(&format!("an earlier request with this key ran the script up to statement {position}"));
        }
        self.terms = Terms { applied, ..terms };
        let outcome = self.run_script(Script { text, ..Script::default() }, client, cancel);
        self.terms = Terms::default();
        outcome
    }

    fn last_applied(&self, text: &str, terms: &Terms) -> Result<Option<(usize, Version)>> {
        let count = if terms.key.is_some() { split(text).count() } else { 0 };
        for position in (1..=count).rev() {
            let origin = Origin { idempotency_key: terms.key_at(position), ..Origin::new(&self.state.user) };
            if let Some(version) = self.service.warehouse.committed(origin)? {
                return Ok(Some((position, version)));
            }
        }
        Ok(None)
    }
}
