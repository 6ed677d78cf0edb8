//! What each operation takes.

use skep_schemas::access::{PUBLIC, Privilege};
use skep_schemas::catalog::{Location, PROGRAM, directory_name};
use skep_schemas::events::Event;
use skep_schemas::partition::PartitionLocation;
use skep_schemas::{Database, Error, Partition, Result, Table, Version};

use super::{Judge, Need, Reach};
use crate::audit::Touched;
use crate::{Change, Lister, Operation, WriteMode};

/// The directories that the operation makes a table's.
pub(super) fn new_places(operation: &Operation) -> Result<Vec<Location>> {
    // A partition that lies plainly under its table's root claims nothing.
    let apart = |table: &Table, partitions: &mut dyn Iterator<Item = &Partition>| {
        let is_apart = |partition: &&Partition| match &partition.location {
            PartitionLocation::Relative(path) => path.split('/').any(|name| name == ".."),
            PartitionLocation::Absolute(_) => true,
        };
        partitions.filter(is_apart).map(|partition| partition.directory(table)).collect()
    };
    match operation {
        Operation::CreateTable(table) => Ok(Vec::from_iter(table.location.clone())),
        Operation::AlterTable { before, after } => {
            Ok(Vec::from_iter(after.location.clone().filter(|_| before.location != after.location)))
        }
        Operation::AddPartitions { table, partitions } => apart(table, &mut partitions.iter()),
        Operation::AlterPartitions { table, partitions } => {
            let moved = partitions.iter().filter(|(before, after)| before.location != after.location);
            apart(table, &mut moved.map(|(_, after)| after))
        }
        _ => Ok(Vec::new()),
    }
}

impl Judge<'_> {
    /// The view has the change's earlier operations.
    pub fn check_operation(&self, operation: &Operation, change: &Change) -> Result<()> {
        use Operation as O;
        use Privilege::*;
        if let O::Access { removed, added } = operation {
            return self.check_rules(removed, added);
        }
        if self.is_admin {
            return Ok(());
        }
        let on = |table: &Table, needed: &[Privilege]| needed.iter().try_for_each(|it| self.check_table(table.id, *it));
        let paths = |all: &[Location], reach| all.iter().try_for_each(|place| self.check_path(place, reach));
        match operation {
            O::CreateDatabase(database) => {
                self.require(&Need::OnServer(Create))?;
                self.check_owner(&database.owner, &format!("the database {}", database.name))?;
                let usual = self.caller.warehouse.join(&format!("{}.db", directory_name(&database.name)));
                self.check_claim(&database.location, database.location == usual, || Ok(false))
            }
            O::AlterDatabase { before, after } => {
                self.check_database(&before.name, Own)?;
                if before.location == after.location { Ok(()) } else { self.check_path(&after.location, Reach::Claim) }
            }
            O::DropDatabase(database) => self.check_database(&database.name, Own),
            O::CreateTable(table) => self.check_new_table(table, None),
            O::AlterTable { before, after } => {
                on(before, &[Own]).and_then(|()| self.check_new_table(after, Some(before)))
            }
            O::DropTable(table) | O::Purge { table, .. } => on(table, &[Own]),
            O::Restore { table, .. } | O::Undrop { table, .. } => {
                on(table, &[Own])?;
                let is_there = self.view.table_by_id(table.id)?.is_some();
                if is_there { Ok(()) } else { self.check_database(&table.name.database, Create) }
            }
            O::AddPartitions { table, .. } => {
                on(table, &[Insert]).and_then(|()| paths(&new_places(operation)?, Reach::Claim))
            }
            O::AlterPartitions { table, .. } => {
                on(table, &[Own]).and_then(|()| paths(&new_places(operation)?, Reach::Claim))
            }
            O::DropPartitions { table, .. } | O::Truncate { table, .. } => on(table, &[Delete]),
            O::Write { table, mode: WriteMode::Append, .. } => on(table, &[Insert]),
            O::Write { table, mode: WriteMode::Overwrite, .. } => on(table, &[Insert, Delete]),
            O::TakeStock { table, .. } => on(table, &[Insert]),
            O::Describe { table, .. } => on(table, &[Select, Insert]),
            O::CreateFunction(function) => {
                self.check_database(&function.database, Create)?;
                if function.class.starts_with(PROGRAM) { self.require(&Need::OnServer(Execute)) } else { Ok(()) }
            }
            O::DropFunction(function) if self.owns(&function.owner) => Ok(()),
            O::DropFunction(function) => self.check_database(&function.database, Own),
            O::WriteDirectory { directory, mode: WriteMode::Append, .. } | O::CreateDirectory(directory) => {
                self.check_path(directory, Reach::Add)
            }
            O::WriteDirectory { directory, .. } | O::RemoveDirectory(directory) => {
                self.check_path(directory, Reach::Replace)
            }
            O::RemoveFiles { directory, .. } => self.check_path(directory, Reach::Remove),
            O::MoveDirectory { from, to } => {
                self.check_path(from, Reach::Replace)?;
                // A table that is renamed takes its directory along, and its new place is checked as that.
                let claims = |other: &Operation| matches!(other, O::AlterTable { after, .. } if after.location.as_ref() == Some(to));
                if change.operations.iter().any(claims) { Ok(()) } else { self.check_path(to, Reach::Add) }
            }
            O::Adopt(directories) => paths(directories, Reach::Name),
            O::Revert(version) => self.check_revert(*version),
            O::PurgeDropped(name) => {
                self.view.bearers(name)?.into_iter().try_for_each(|id| match self.view.last_table(id)? {
                    Some((table, Some(_))) if table.name == *name => on(&table, &[Own]),
                    _ => Ok(()),
                })
            }
            // A record counts only once a property names it.
            O::Attach(_) | O::Access { .. } => Ok(()),
        }
    }

    /// An undo brings back places that may have become other tables' since.
    pub fn check_undone(&self, events: &[Event]) -> Result<()> {
        for event in events.iter().filter(|_| !self.is_admin) {
            match event {
                Event::TableCreated { root: Some(root), .. } | Event::TableAltered { root: Some(root), .. } => {
                    self.check_tables_near(root, Reach::Claim)?;
                }
                Event::FilesReplaced { directory, .. } => _ = self.check_tables_near(directory, Reach::Remove)?,
                Event::PartitionsAdded { partitions, .. } | Event::PartitionsAltered { partitions, .. } => {
                    for record in partitions {
                        if let PartitionLocation::Absolute(place) = &record.location {
                            self.check_tables_near(&self.holder.paths.canonical(place)?, Reach::Replace)?;
                        }
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn check_owner(&self, owner: &str, what: &str) -> Result<()> {
        if self.owns(owner) { Ok(()) } else { Err(self.refusal(Privilege::Own, what)) }
    }

    /// Everyone may create tables in a database that `public` owns, as `default` is at first.
    fn check_database(&self, name: &str, privilege: Privilege) -> Result<()> {
        match self.view.database(name)? {
            Some(database) if privilege == Privilege::Create && database.owner == PUBLIC => Ok(()),
            Some(database) => self.check(self.on_database(&database)?, privilege, &format!("the database {name}")),
            None => Err(Error::not_found(format!("database {name} does not exist"))),
        }
    }

    fn check_new_table(&self, table: &Table, before: Option<&Table>) -> Result<()> {
        let name = &table.name;
        if before.is_none_or(|before| before.name != *name) {
            self.check_database(&name.database, Privilege::Create)?;
        }
        let is_redefined = before.is_none_or(|before| before.view != table.view || before.kind != table.kind);
        if is_redefined && table.view.as_ref().is_some_and(|view| view.definer.as_deref() != Some(self.user())) {
            return Err(Error::denied(format!("permission denied: {name} would run with another user's rights")));
        }
        let Some(location) = table.location.as_ref().filter(|_| before.is_none_or(|it| it.location != table.location))
        else {
            return Ok(());
        };
        let Some(database) = self.view.database(&name.database)? else { return Ok(()) };
        let is_initial = database.name == Database::DEFAULT && database.location == Database::initial().location;
        let parent = if is_initial { &self.caller.warehouse } else { &database.location };
        // Anyone else could take the place of a table to come, and so read it.
        let is_at_home = !is_initial && location.parent().as_ref() == Some(parent) && self.owns(&database.owner);
        self.check_claim(location, is_at_home || *location == parent.join(&name.directory()), || {
            let Some(last) = self.view.bearers(name)?.into_iter().next() else {
                return Ok(self.on_database(&database)?.has(Privilege::Own));
            };
            Ok(self.on_table(last)?.has(Privilege::Own))
        })
    }

    /// An object's usual place needs no root, unless it holds files that somebody else left there.
    fn check_claim(
        &self,
        location: &Location,
        is_usual: bool,
        owns_leftovers: impl Fn() -> Result<bool>,
    ) -> Result<()> {
        let place = self.holder.paths.canonical(location)?;
        let is_empty =
            || Result::<_>::Ok(Lister::new(&self.holder.paths).tree(&place, true)?.values().all(Vec::is_empty));
        let is_link = || {
            Result::<_>::Ok(location.parent().map(|it| self.holder.paths.canonical(&it)).transpose()? != place.parent())
        };
        let home = self.holder.paths.location(self.holder.paths.home())?;
        if is_usual && home.below(&place).is_none() && !is_link()? && (is_empty()? || owns_leftovers()?) {
            self.check_tables_near(&place, Reach::Claim).map(drop)
        } else {
            self.check_path(location, Reach::Claim)
        }
    }

    fn check_revert(&self, version: Version) -> Result<()> {
        let (commit, mut touched) = (self.holder.log.commit(version)?, Touched::default());
        touched.add(&self.holder.log, &commit)?;
        for id in touched.all_tables() {
            self.check_table(id, Privilege::Own)?;
        }
        for event in &commit.events {
            match event {
                Event::AccessAdded(_) | Event::AccessRemoved(_) => self.check_admin()?,
                Event::DatabaseDropped { .. } | Event::FunctionDropped { .. } if commit.origin.user != self.user() => {
                    self.check_admin()?
                }
                Event::DatabaseDropped { .. } => self.require(&Need::OnServer(Privilege::Create))?,
                Event::FunctionDropped { database, .. } => self.check_database(database, Privilege::Own)?,
                Event::DatabaseCreated(database) | Event::DatabaseAltered(database) => {
                    self.check_database(&database.name, Privilege::Own)?;
                }
                Event::FunctionCreated(function) => self.check_owner(&function.owner, "the function")?,
                Event::TableDropped { name, .. } if !touched.databases.contains(&name.database) => {
                    self.check_database(&name.database, Privilege::Create)?;
                }
                Event::FilesReplaced { target: Some(target), .. } => self.check_table(target.table, Privilege::Own)?,
                _ if touched.all_tables().is_empty() || matches!(event, Event::FilesReplaced { .. }) => {
                    event.directories().into_iter().try_for_each(|place| self.check_path(place, Reach::Replace))?;
                }
                _ => {}
            }
        }
        Ok(())
    }
}
