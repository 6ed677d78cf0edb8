//! How much of a commit a user may know.

use skep_schemas::catalog::StatementId;
use skep_schemas::events::{Commit, Event, Origin};
use skep_schemas::{Result, Version};

use super::{Judge, Reach};
use crate::audit::subject;

impl Judge<'_> {
    /// A user's own commit is whole. Another's keeps the events and reads of what the user may read, and its text only
    /// if that is all of them. One with nothing left keeps its version and time, so that there are no gaps.
    pub fn redact(&self, mut commit: Commit) -> Result<Commit> {
        if self.is_admin || commit.origin.user == self.user() {
            return Ok(commit);
        }
        let (mut is_whole, version) = (true, commit.version);
        for event in std::mem::take(&mut commit.events) {
            match self.sees_event(&event, version)? {
                Some(true) => commit.events.push(event),
                Some(false) => is_whole = false,
                None => {}
            }
        }
        for read in std::mem::take(&mut commit.reads) {
            if self.reads_table(read.table)? { commit.reads.push(read) } else { is_whole = false }
        }
        commit.origin.idempotency_key = None;
        commit.text.take_if(|_| !is_whole || commit.events.is_empty());
        if commit.events.is_empty() {
            commit.origin = Origin { statement: StatementId(uuid::Uuid::nil()), ..Origin::new("") };
            commit.reads.clear();
        }
        Ok(commit)
    }

    /// None for a step that only goes along with others.
    fn sees_event(&self, event: &Event, version: Version) -> Result<Option<bool>> {
        let sees_database = |name: &str, version: u64| {
            let database = self.holder.log.at(Version(version)).database(name)?;
            database.map_or(Ok(false), |database| self.sees_database(&database))
        };
        Ok(Some(match (event, subject(event)) {
            (_, Some((table, _))) => self.reads_table(table)?,
            (Event::DatabaseCreated(database) | Event::DatabaseAltered(database), _) => self.sees_database(database)?,
            (Event::DatabaseDropped { name, .. } | Event::FunctionDropped { database: name, .. }, _) => {
                sees_database(name, version.0 - 1)?
            }
            (Event::FunctionCreated(function), _) => sees_database(&function.database, version.0)?,
            (Event::AccessAdded(rule) | Event::AccessRemoved(rule), _) => {
                self.names.iter().any(|name| name == rule.subject())
            }
            (Event::FilesReplaced { directory, .. } | Event::FilesAdopted { directory, .. }, _) => {
                self.reads_path(directory)
            }
            _ => return Ok(None),
        }))
    }

    pub fn reads_path(&self, location: &skep_schemas::catalog::Location) -> bool {
        self.check_path(location, Reach::Read).is_ok()
    }
}
