//! The commands that change the file system.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use skep_schemas::catalog::Location;
use skep_schemas::{Error, Result};
use skep_warehouse::{NewFile, Operation, Reach, Scratch, Stamp, WriteMode};

use super::{Call, Item, destinations, exists, find, matches, missing, reading, shown};
use crate::commands::load::Copies;
use crate::commands::{commit, resolve};
use crate::context::Context;

/// A command's changes, with those to files gathered by directory.
struct Edits {
    staging: Scratch,
    copies: Copies,
    removed: BTreeMap<Location, BTreeMap<String, Stamp>>,
    written: BTreeMap<Location, BTreeMap<String, PathBuf>>,
    directories: Vec<Operation>,
}

impl Edits {
    fn new(context: &Context) -> Result<Self> {
        let (copies, removed, written, directories) = Default::default();
        Ok(Self { staging: context.session.warehouse.staging()?, copies, removed, written, directories })
    }

    fn remove(&mut self, item: &Item) -> Result<()> {
        if !item.status.is_dir() {
            item.check_is_file()?;
            let directory = self.removed.entry(parent(&item.location)?).or_default();
            directory.insert(item.location.name().to_owned(), item.status.stamp);
        } else {
            check_not_link(item)?;
            self.directories.push(Operation::RemoveDirectory(item.location.clone()));
        }
        Ok(())
    }

    /// The staged path at which to write what goes to `location`.
    fn write(&mut self, location: &Location) -> Result<PathBuf> {
        let path = self.staging.new_file();
        match self.written.entry(parent(location)?).or_default().insert(location.name().to_owned(), path.clone()) {
            Some(_) => Err(Error::invalid(format!("two files would go to {}", shown(location)))),
            None => Ok(path),
        }
    }

    fn commit(self, context: &mut Context) -> Result<()> {
        self.copies.finish(context)?;
        let removals = self
            .removed
            .into_iter()
            .map(|(directory, files)| Operation::RemoveFiles { directory, files: Vec::from_iter(files) });
        let writes = self.written.into_iter().map(|(directory, files)| {
            let files = files.into_iter().map(|(name, path)| NewFile::new(path, name)).collect();
            Operation::WriteDirectory { directory, mode: WriteMode::Append, files }
        });
        commit(context, removals.chain(self.directories).chain(writes))
    }
}

fn parent(location: &Location) -> Result<Location> {
    location.parent().ok_or_else(|| Error::invalid(format!("{} is the root", shown(location))))
}

/// The log knows a directory by its real path, so this would act on what the link points to.
fn check_not_link(item: &Item) -> Result<()> {
    match item.status.is_link {
        true => Err(Error::invalid(format!("{} is a symbolic link to a directory", item.shown()))
            .hint("name the directory itself")),
        false => Ok(()),
    }
}

/// `-put`, `-cp`, `-mv` and their synonyms.
pub(super) fn transfer(context: &mut Context, call: &Call) -> Result<()> {
    let (patterns, destination) = call.ends();
    let (local, moves) = (!["cp", "mv"].contains(&call.name), ["mv", "moveFromLocal"].contains(&call.name));
    let (sources, mut edits) = (find(context, patterns, local)?, Edits::new(context)?);
    let mut moved = BTreeSet::new();
    for (source, root) in sources.iter().zip(destinations(context, &sources, destination, false)?) {
        if root.below(&source.location).is_some() {
            return Err(Error::invalid(format!(
                "{} cannot go to {}, which is itself or within it",
                source.shown(),
                shown(&root)
            )));
        }
        if call.name == "mv" && source.status.is_dir() {
            check_not_link(source)?;
            if !moved.insert(root.clone()) {
                return Err(exists(&root));
            }
            edits.directories.push(Operation::MoveDirectory { from: source.location.clone(), to: root });
            continue;
        }
        let is_new = Item::at(context, root.clone())?.is_none();
        for item in source.tree(context)? {
            let location = root.join(item.location.below(&source.location).unwrap_or_default());
            match if is_new { None } else { Item::at(context, location.clone())? } {
                Some(there) if there.status.is_dir() != item.status.is_dir() => return Err(exists(&location)),
                Some(there) if there.status.is_dir() => {}
                Some(there) if call.has("f") => edits.remove(&there)?,
                Some(_) if moves => return Err(exists(&location)),
                Some(_) => return Err(exists(&location).hint("add -f to replace it")),
                None => {}
            }
            if item.status.is_dir() {
                if item.location != source.location {
                    check_not_link(&item)?;
                }
                edits.directories.push(Operation::CreateDirectory(location));
            } else {
                let (file, staged) = (item.file(context)?, edits.write(&location)?);
                edits.copies.add(&file, &staged, moves)?;
            }
        }
        if moves {
            edits.remove(source)?;
        }
    }
    edits.commit(context)
}

/// The file is replaced by a longer one, since queries and the history may still need it as it is.
pub(super) fn append(context: &mut Context, call: &Call) -> Result<()> {
    let (patterns, destination) = call.ends();
    let (location, mut edits) = (resolve(context, destination, false)?, Edits::new(context)?);
    let mut files = Vec::from_iter(Item::at(context, location.clone())?);
    files.iter().try_for_each(|old| old.check_is_file().and_then(|()| edits.remove(old)))?;
    files.extend(find(context, patterns, true)?);
    reading::write_whole(context, &edits.write(&location)?, &files, "")?;
    edits.commit(context)
}

pub(super) fn remove(context: &mut Context, call: &Call) -> Result<()> {
    let (mut edits, mut lines) = (Edits::new(context)?, Vec::new());
    for pattern in call.operands {
        let found = matches(context, pattern, false, Reach::Read)?;
        if found.is_empty() && !call.has("f") {
            return Err(missing(pattern));
        }
        for item in found {
            if item.status.is_dir() && !(call.name == "rmr" || call.has("r") || call.has("R")) {
                return Err(Error::invalid(format!("{} is a directory", item.shown())).hint("add -r to remove it"));
            }
            edits.remove(&item)?;
            lines.push(format!("Deleted {}", item.shown()));
        }
    }
    edits.commit(context)?;
    context.print_lines("DFS Output", lines)
}

pub(super) fn remove_empty(context: &mut Context, call: &Call) -> Result<()> {
    let mut edits = Edits::new(context)?;
    for item in find(context, call.operands, false)? {
        if item.status.is_dir() && item.children(context)?.is_empty() {
            edits.remove(&item)?;
        } else if !item.status.is_dir() || call.options.is_empty() {
            return Err(Error::invalid(format!("{} is not an empty directory", item.shown())));
        }
    }
    edits.commit(context)
}

/// Missing parents are made with or without `-p`, since a new home lacks even those that every cluster has.
pub(super) fn make_directories(context: &mut Context, call: &Call) -> Result<()> {
    let mut operations = Vec::new();
    for text in call.operands {
        let location = resolve(context, text, false)?;
        match Item::at(context, location.clone())? {
            Some(there) if there.status.is_dir() && call.has("p") => {}
            Some(_) => return Err(exists(&location)),
            None => operations.push(Operation::CreateDirectory(location)),
        }
    }
    commit(context, operations)
}

pub(super) fn touch(context: &mut Context, call: &Call) -> Result<()> {
    let mut edits = Edits::new(context)?;
    for text in call.operands {
        let location = resolve(context, text, false)?;
        match Item::at(context, location.clone())? {
            Some(there) if there.status.is_file() && there.status.stamp.size == 0 => edits.remove(&there)?,
            Some(there) => return Err(Error::invalid(format!("{} is not an empty file", there.shown()))),
            None => {}
        }
        let path = edits.write(&location)?;
        fs::write(&path, "").map_err(|cause| Error::io("create", &path, cause))?;
    }
    edits.commit(context)
}

pub(super) fn change_mode(context: &mut Context, call: &Call) -> Result<()> {
    let Some((mode, patterns)) = call.operands.split_first() else { return Ok(()) };
    for root in find(context, patterns, false)? {
        let items: Vec<_> = if call.has("R") {
            root.tree(context)?.into_iter().filter(|item| !item.status.is_link).collect()
        } else {
            vec![root]
        };
        items.iter().try_for_each(|item| context.snapshot.check_reach(&item.location, Reach::Replace))?;
        for item in items.iter().rev() {
            let invalid = || Error::invalid(format!("{mode} is not a mode")).hint("write one such as 755 or g+w,o-rwx");
            let new = new_mode(mode, item.status.mode, item.status.is_dir()).ok_or_else(invalid)?;
            context.snapshot.paths().set_mode(&item.location, new)?;
        }
    }
    Ok(())
}

fn new_mode(text: &str, old: u32, is_directory: bool) -> Option<u32> {
    if let Ok(mode) = u32::from_str_radix(text, 8) {
        return (mode <= 0o1777).then_some(mode);
    }
    let bits = |letters: &str, table: &[(char, u32)]| {
        letters.chars().try_fold(0, |bits, letter| Some(bits | table.iter().find(|(known, _)| *known == letter)?.1))
    };
    text.split(',').try_fold(old & 0o1777, |mode, clause| {
        let (who, rest) = clause.split_at(clause.find(['+', '-', '='])?);
        let who =
            bits(if who.is_empty() { "a" } else { who }, &[('u', 0o700), ('g', 0o070), ('o', 0o1007), ('a', 0o1777)])?;
        let searchable = if is_directory || mode & 0o111 != 0 { 0o111 } else { 0 };
        let what =
            who & bits(&rest[1..], &[('r', 0o444), ('w', 0o222), ('x', 0o111), ('X', searchable), ('t', 0o1000)])?;
        Some(match &rest[..1] {
            "+" => mode | what,
            "-" => mode & !what,
            _ => mode & !who | what,
        })
    })
}

pub(super) fn set_replication(context: &mut Context, call: &Call) -> Result<()> {
    let Some((count, patterns)) = call.operands.split_first() else { return Ok(()) };
    for root in find(context, patterns, false)?.iter().filter(|root| root.location.is_remote()) {
        let count = count.parse().map_err(|_| Error::invalid(format!("{count} is not a number of replicas")))?;
        for item in root.tree(context)?.iter().filter(|item| item.status.is_file()) {
            context.snapshot.check_reach(&item.location, Reach::Replace)?;
            context.snapshot.paths().set_replicas(&item.location, count)?;
        }
    }
    Ok(())
}
