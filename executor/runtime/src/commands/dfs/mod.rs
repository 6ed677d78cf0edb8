//! `dfs`: Hadoop's file commands. Those that change the file system make one commit, so they are atomic, queries under
//! way do not notice them, and what they displace is recoverable.

mod changing;
mod reading;

use itertools::Itertools;
use skep_schemas::catalog::Location;
use skep_schemas::{Error, ErrorKind, Result};
use skep_warehouse::{DataFile, Kind, Lister, Reach, Status};

use super::resolve;
use crate::context::Context;

/// A command's names, the options that it takes, its fewest operands, how they are written, and its code.
type Command = (Words, Words, usize, &'static str, fn(&mut Context, &Call) -> Result<()>);
type Words = &'static [&'static str];

#[rustfmt::skip]
const COMMANDS: &[Command] = &[
    (&["ls", "lsr"], &["R", "d", "h", "C", "t", "S", "r"], 0, "[PATH...]", reading::list),
    (&["cat", "text"], &["ignoreCrc"], 1, "FILE...", reading::cat),
    (&["head", "tail"], &[], 1, "FILE", reading::excerpt),
    (&["du", "dus"], &["s", "h"], 0, "[PATH...]", reading::usage),
    (&["count"], &["h"], 1, "PATH...", reading::count),
    (&["test"], &["e", "d", "f", "s", "z"], 1, "PATH", reading::test),
    (&["get", "copyToLocal"], &["f", "ignoreCrc"], 1, "SOURCE... LOCAL_DESTINATION", reading::get),
    (&["getmerge"], &["nl", "skip-empty-file"], 2, "SOURCE... LOCAL_FILE", reading::merge),
    (&["put", "copyFromLocal", "moveFromLocal"], &["f", "d", "l"], 1, "LOCAL_SOURCE... DESTINATION", changing::transfer),
    (&["cp"], &["f", "d"], 2, "SOURCE... DESTINATION", changing::transfer),
    (&["mv"], &[], 2, "SOURCE... DESTINATION", changing::transfer),
    (&["appendToFile"], &[], 2, "LOCAL_SOURCE... FILE", changing::append),
    (&["rm", "rmr"], &["f", "r", "R", "skipTrash", "safely"], 1, "PATH...", changing::remove),
    (&["rmdir"], &["-ignore-fail-on-non-empty"], 1, "DIRECTORY...", changing::remove_empty),
    (&["mkdir"], &["p"], 1, "DIRECTORY...", changing::make_directories),
    (&["touchz"], &[], 1, "FILE...", changing::touch),
    (&["chmod"], &["R"], 2, "MODE PATH...", changing::change_mode),
    (&["setrep"], &["R", "w"], 2, "COUNT PATH...", changing::set_replication),
];

struct Call<'a> {
    name: &'a str,
    options: Vec<&'a str>,
    operands: &'a [String],
}

impl Call<'_> {
    fn has(&self, option: &str) -> bool {
        self.options.contains(&option)
    }

    /// The sources and the destination, which is `.` if only one operand is given.
    fn ends(&self) -> (&[String], &str) {
        match self.operands {
            [sources @ .., destination] if !sources.is_empty() => (sources, destination),
            sources => (sources, "."),
        }
    }
}

/// A file or directory that exists.
#[derive(Clone)]
struct Item {
    location: Location,
    status: Status,
    /// `Read`, or `List` for a command that shows no file's content.
    reach: Reach,
    /// It was named with no scheme, and so is shown with none, as Hadoop shows it.
    is_bare: bool,
}

impl Item {
    fn at(context: &Context, location: Location) -> Result<Option<Self>> {
        context.snapshot.check_reach(&location, Reach::Read)?;
        Ok(context.snapshot.paths().status(&location)?.map(|status| Self {
            location,
            status,
            reach: Reach::Read,
            is_bare: false,
        }))
    }

    /// A listing leaves out what the user may not see, and any other command is refused for it.
    fn all(
        context: &Context,
        found: impl IntoIterator<Item = (Location, Status)>,
        reach: Reach,
        is_bare: bool,
    ) -> Result<Vec<Self>> {
        let item = |(location, status)| match context.snapshot.check_reach(&location, reach) {
            Err(error) if error.kind == ErrorKind::Denied && reach == Reach::List => None,
            checked => Some(checked.map(|()| Self { location, status, reach, is_bare })),
        };
        found.into_iter().filter_map(item).collect()
    }

    /// By name; none for a file.
    fn children(&self, context: &Context) -> Result<Vec<Self>> {
        self.listed(context, &Lister::new(context.snapshot.paths()))
    }

    fn listed(&self, context: &Context, lister: &Lister<'_>) -> Result<Vec<Self>> {
        context.check_cancelled()?;
        let entries = if self.status.is_dir() { lister.entries(&self.location)? } else { None };
        let entries = entries.into_iter().flatten().filter(|(_, status)| status.kind != Kind::Dangling);
        let entries = entries.sorted_by(|a, b| a.0.cmp(&b.0)).map(|(name, status)| (self.location.join(&name), status));
        Self::all(context, entries, self.reach, self.is_bare)
    }

    /// Itself and all below it, each directory before what it holds. Links below it are not entered.
    fn tree(&self, context: &Context) -> Result<Vec<Self>> {
        let (lister, mut items, mut waiting) = (Lister::new(context.snapshot.paths()), Vec::new(), vec![self.clone()]);
        lister.look_ahead(self.status.is_dir().then_some(&self.location), true);
        while let Some(item) = waiting.pop() {
            if items.is_empty() || !item.status.is_link {
                waiting.extend(item.listed(context, &lister)?.into_iter().rev());
            }
            items.push(item);
        }
        Ok(items)
    }

    fn file(&self, context: &Context) -> Result<DataFile> {
        self.check_is_file()?;
        context.snapshot.loose_file(self.location.clone(), self.status.stamp)
    }

    fn check_is_file(&self) -> Result<()> {
        let what = if self.status.is_dir() { "a directory" } else { "not a regular file" };
        if self.status.is_file() { Ok(()) } else { Err(Error::invalid(format!("{} is {what}", self.shown()))) }
    }

    fn shown(&self) -> String {
        match self.location.below(&self.location.root()).filter(|_| self.is_bare && self.location.is_remote()) {
            Some(path) => format!("/{path}"),
            None => shown(&self.location),
        }
    }
}

/// A path as a statement would write it.
fn shown(location: &Location) -> String {
    match location.0.strip_prefix("dfs:") {
        Some(path) => path.to_owned(),
        None if location.is_remote() => location.0.clone(),
        None => location.0.replacen("file:", "file://", 1),
    }
}

fn matches(context: &Context, pattern: &str, local: bool, reach: Reach) -> Result<Vec<Item>> {
    let (is_bare, pattern) = (!pattern.contains(":/"), resolve(context, pattern, local)?);
    let found = Lister::new(context.snapshot.paths()).matches(&pattern)?;
    if found.iter().any(|(location, _)| *location == pattern) {
        context.snapshot.check_reach(&pattern, reach)?;
    }
    Item::all(context, found, reach, is_bare)
}

/// What the patterns match, to be read; each must match something.
fn find(context: &Context, patterns: &[String], local: bool) -> Result<Vec<Item>> {
    find_to(context, patterns, local, Reach::Read)
}

fn find_to(context: &Context, patterns: &[String], local: bool, reach: Reach) -> Result<Vec<Item>> {
    let mut items = Vec::new();
    for pattern in patterns {
        let found = matches(context, pattern, local, reach)?;
        if found.is_empty() {
            return Err(missing(pattern));
        }
        items.extend(found);
    }
    Ok(items)
}

fn missing(path: &str) -> Error {
    Error::not_found(format!("{path}: no such file or directory"))
}

fn exists(location: &Location) -> Error {
    Error::already_exists(format!("{} already exists", shown(location)))
}

/// Where each source goes: into `text` if that is a directory, and otherwise to `text` itself.
fn destinations(context: &Context, sources: &[Item], text: &str, local: bool) -> Result<Vec<Location>> {
    let location = resolve(context, text, local)?;
    if text == "." || Lister::new(context.snapshot.paths()).is_directory(&location)? {
        return Ok(sources.iter().map(|source| location.join(source.location.name())).collect());
    }
    if sources.len() > 1 || text.ends_with('/') && sources.iter().any(|source| !source.status.is_dir()) {
        return Err(
            Error::not_found(format!("{text} is not a directory")).hint(format!("run dfs -mkdir -p {text} first"))
        );
    }
    Ok(vec![location])
}

pub(super) fn run(context: &mut Context, words: &[String]) -> Result<()> {
    let name = words.first().and_then(|word| word.strip_prefix('-')).unwrap_or_default();
    let Some((_, options, fewest, operands, handler)) = COMMANDS.iter().find(|(names, ..)| names.contains(&name))
    else {
        let known: Vec<_> = COMMANDS.iter().flat_map(|(names, ..)| *names).map(|name| format!("-{name}")).collect();
        let error = Error::unsupported(format!("dfs has no command {}", words.first().map_or("", String::as_str)));
        return Err(error.hint(format!("it has {}", known.join(" "))));
    };
    let given: Vec<_> = words[1..].iter().map_while(|word| word.strip_prefix('-')).collect();
    let call = Call { name, operands: &words[1 + given.len()..], options: given };
    let usage = || {
        let options: String = options.iter().map(|option| format!("[-{option}] ")).collect();
        format!("write dfs -{name} {options}{operands}")
    };
    match call.options.iter().find(|option| !options.contains(option)) {
        Some(option) => Err(Error::invalid(format!("dfs -{name} has no option -{option}")).hint(usage())),
        None if call.operands.len() < *fewest => {
            Err(Error::invalid(format!("dfs -{name} needs more paths")).hint(usage()))
        }
        None if context.session.passes_over() => Ok(()),
        None => handler(context, &call),
    }
}
