//! Which paths a user reaches. A table's directory follows the grants on the table, wherever it lies; any other must
//! be under a root: the user's own directory, or one granted by URI.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use skep_metastore::{PartitionRange, View};
use skep_schemas::access::{Privilege, Securable};
use skep_schemas::catalog::{Location, TableId};
use skep_schemas::events::{Event, PartitionRecord};
use skep_schemas::partition::PartitionLocation;
use skep_schemas::{Error, PartitionName, Result, Version};

use super::judge::{Held, Judge};
use crate::holder::Holder;

/// What a statement is to do at a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reach {
    /// Only name it. What is then done there is checked for itself.
    Name,
    /// See it in a listing. The warehouse and the user's databases can be seen, but not read.
    List,
    /// Read the file, or list the directory.
    Read,
    /// Read all below it too.
    ReadAll,
    Add,
    /// Remove files that are directly in it.
    Remove,
    /// Displace or move all that is in and below it.
    Replace,
    /// Make it the place of a database, a table or a partition.
    Claim,
}

impl Reach {
    fn privileges(self) -> &'static [Privilege] {
        use Privilege::*;
        match self {
            Self::Name => &[],
            Self::List | Self::Read | Self::ReadAll => &[Select],
            Self::Add => &[Insert],
            Self::Remove => &[Delete],
            Self::Replace | Self::Claim => &[Select, Insert, Delete],
        }
    }

    fn goes_below(self) -> bool {
        matches!(self, Self::ReadAll | Self::Replace | Self::Claim)
    }
}

/// The partitions that have had a place outside their table's root, up to a version. The log has no view of them by
/// place, so they are gathered when a user first names a path.
#[derive(Default)]
pub(crate) struct Placed {
    version: Option<Version>,
    places: BTreeSet<(String, TableId, PartitionName)>,
}

impl Placed {
    fn note(&mut self, holder: &Holder, table: TableId, records: &[PartitionRecord]) -> Result<()> {
        for record in records {
            if let PartitionLocation::Absolute(place) = &record.location {
                self.places.insert((holder.paths.canonical(place)?.0, table, record.name.clone()));
            }
        }
        Ok(())
    }

    fn catch_up(&mut self, holder: &Holder) -> Result<()> {
        let latest = holder.log.head().version;
        let view = holder.log.at(latest);
        let gather =
            |placed: &mut Self, id| placed.note(holder, id, &view.partitions(id, &PartitionRange::default())?.records);
        let Some(known) = self.version else {
            for database in view.databases()? {
                view.table_names(&database.name)?.into_iter().try_for_each(|(_, id)| gather(self, id))?;
            }
            self.version = Some(latest);
            return Ok(());
        };
        for version in known.0 + 1..=latest.0 {
            for event in holder.log.commit(Version(version))?.events {
                match event {
                    Event::PartitionsAdded { table, partitions } | Event::PartitionsAltered { table, partitions } => {
                        self.note(holder, table, &partitions)?;
                    }
                    // One that is undropped has its partitions back.
                    Event::TableCreated { table, .. } => gather(self, table.id)?,
                    _ => {}
                }
            }
            self.version = Some(Version(version));
        }
        Ok(())
    }

    /// The tables that have a partition at the places that start with `prefix` and that `fits` takes.
    fn tables(
        &self,
        holder: &Holder,
        view: &View<'_>,
        prefix: &str,
        fits: impl Fn(&Location) -> bool,
    ) -> Result<BTreeSet<TableId>> {
        let (start, mut found) =
            ((prefix.to_owned(), TableId(uuid::Uuid::nil()), PartitionName::default()), BTreeSet::new());
        for (place, id, name) in self.places.range(start..).take_while(|(place, ..)| place.starts_with(prefix)) {
            if !found.contains(id)
                && fits(&Location(place.clone()))
                && view.table_by_id(*id)?.is_some()
                && let Some(PartitionLocation::Absolute(now)) = view.partition(*id, name)?.map(|it| it.location)
                && holder.paths.canonical(&now)?.0 == *place
            {
                found.insert(*id);
            }
        }
        Ok(found)
    }

    fn has(&self, place: &Location) -> bool {
        let start = (place.0.clone(), TableId(uuid::Uuid::nil()), PartitionName::default());
        self.places.range(start..).next().is_some_and(|(found, ..)| *found == place.0)
    }
}

impl Judge<'_> {
    /// The tables in whose directories the canonical `place` lies, and with `below`, those that lie in it.
    fn tables_near(&self, place: &Location, below: bool) -> Result<(BTreeSet<TableId>, BTreeSet<TableId>)> {
        let (mut around, mut within, mut placed) = (BTreeSet::new(), BTreeSet::new(), self.holder.placed.lock());
        placed.catch_up(self.holder)?;
        for ancestor in place.ancestors() {
            around.extend(self.view.roots_at(&ancestor)?.into_iter().map(|(_, id)| id));
            if placed.has(&ancestor) {
                around.extend(placed.tables(self.holder, &self.view, &ancestor.0, |found| *found == ancestor)?);
            }
        }
        if below {
            within.extend(self.view.roots_below(place)?.into_iter().map(|(_, id)| id));
            within.extend(placed.tables(self.holder, &self.view, &place.0, |found| found.below(place).is_some())?);
        }
        Ok((around, within))
    }

    fn on_roots(&self, place: &Location) -> Result<Held> {
        for root in &self.caller.roots {
            if place.below(&self.holder.paths.canonical(root)?).is_some() {
                return Ok(Held::EVERYTHING);
            }
        }
        let mut held = Held::default();
        for name in &self.names {
            let grants = self.view.uri_grants(name)?;
            let covers = |on: &Securable| matches!(on, Securable::Uri(root) if place.below(root).is_some());
            held = grants.iter().filter(|grant| covers(&grant.on)).fold(held, Held::with);
        }
        // The home holds the token, the shell's history and every table's files. No grant opens it.
        let home = self.holder.paths.location(self.holder.paths.home())?;
        Ok(if place.below(&home).is_some() { Held::default() } else { held })
    }

    pub(super) fn check_path(&self, location: &Location, reach: Reach) -> Result<()> {
        if self.is_admin {
            return Ok(());
        }
        let place = self.holder.paths.canonical(location)?;
        let is_in_table = self.check_tables_near(&place, reach)?;
        let (held, needed) = (self.on_roots(&place)?, reach.privileges());
        let holds_home =
            reach.goes_below() && self.holder.paths.location(self.holder.paths.home())?.below(&place).is_some();
        let is_allowed = match needed {
            [] => Reach::Claim.privileges().iter().any(|privilege| held.has(*privilege)),
            _ => needed.iter().all(|privilege| self.allows(held, *privilege)),
        };
        if !holds_home && (is_in_table || is_allowed)
            || matches!(reach, Reach::Name | Reach::List) && self.holds_seen_tables(&place)?
        {
            return Ok(());
        }
        // LOCATION may spell out a new table's place. A pattern there would tell the names of others' tables.
        let parent = place.parent().filter(|_| reach == Reach::Name && !place.name().contains(['*', '?', '[', '{']));
        if parent.map_or(Ok(false), |parent| self.holds_seen_tables(&parent))? {
            return Ok(());
        }
        let message = format!("permission denied: {location} is outside the roots where {} may do this", self.user());
        Err(Error::denied(message).hint("use your own directory under /user, or ask for GRANT ALL ON URI"))
    }

    /// Whether the place is the warehouse, or the directory of a database that the user sees.
    fn holds_seen_tables(&self, place: &Location) -> Result<bool> {
        let is_here = |location| self.holder.paths.canonical(location).is_ok_and(|real| real == *place);
        let databases = self.view.databases()?;
        let here = databases.iter().filter(|database| is_here(&database.location)).cloned().collect();
        Ok(is_here(&self.caller.warehouse) || !self.seen_databases(here)?.is_empty())
    }

    /// Gives whether the place is in a table's directory.
    pub(super) fn check_tables_near(&self, place: &Location, reach: Reach) -> Result<bool> {
        let (around, within) = self.tables_near(place, reach.goes_below())?;
        let in_directory =
            |error: Error| Error { message: format!("{}, which has files at {place}", error.message), ..error };
        for id in around.union(&within) {
            let needed = match reach {
                Reach::Claim => &[Privilege::Own],
                Reach::Name if !self.sees_table(*id)? => &[Privilege::Select],
                _ => reach.privileges(),
            };
            needed.iter().try_for_each(|privilege| self.check_table(*id, *privilege)).map_err(in_directory)?;
        }
        Ok(!around.is_empty())
    }

    pub(super) fn on_uri(&self, place: &Location) -> Result<Held> {
        if self.is_admin { Ok(Held::EVERYTHING) } else { self.on_roots(place) }
    }
}
