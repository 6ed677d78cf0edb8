//! The commands that leave the file system as it is. Those that fetch files write only on the machine's own disk.

use std::cmp::Reverse;
use std::fs::{self, Permissions};
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use chrono::{DateTime, Local};
use skep_schemas::{Error, Result};
use skep_storage::OpenFile;
use skep_warehouse::Reach;

use super::{Call, Item, destinations, exists, find, find_to, matches, resolve};
use crate::context::Context;

const COLUMN: &str = "DFS Output";

/// How much `-head` and `-tail` show.
const EXCERPT: u64 = 1024;

fn named_or_here(context: &Context, call: &Call) -> Result<Vec<Item>> {
    let here = [".".to_owned()];
    find_to(context, if call.operands.is_empty() { &here } else { call.operands }, false, Reach::List)
}

pub(super) fn list(context: &mut Context, call: &Call) -> Result<()> {
    let mut lines = Vec::new();
    for item in named_or_here(context, call)? {
        let mut items = match item.status.is_dir() && !call.has("d") {
            true if call.has("R") || call.name == "lsr" => item.tree(context)?.split_off(1),
            true => {
                let children = item.children(context)?;
                lines.extend(
                    (!children.is_empty() && !call.has("C")).then(|| format!("Found {} items", children.len())),
                );
                children
            }
            false => vec![item],
        };
        if call.has("t") {
            items.sort_by_key(|item| Reverse(item.status.stamp.modified));
        } else if call.has("S") {
            items.sort_by_key(|item| Reverse(size(item)));
        }
        if call.has("r") {
            items.reverse();
        }
        lines
            .extend(items.iter().map(|item| if call.has("C") { item.shown() } else { long_form(context, call, item) }));
    }
    context.print_lines(COLUMN, lines)
}

/// Hadoop's eight fields, which scripts cut apart with `awk`.
fn long_form(context: &Context, call: &Call, item: &Item) -> String {
    let mode = item.status.mode;
    let permissions: String =
        "rwxrwxrwx".chars().zip((0..9).rev()).map(|(c, bit)| if mode >> bit & 1 == 1 { c } else { '-' }).collect();
    let (owner, group) =
        item.status.ownership.as_ref().map_or((&*context.session.user, "supergroup"), |it| (&it.owner, &it.group));
    let (kind, replicas) = if item.status.is_dir() { ('d', "-".to_owned()) } else { ('-', replicas(item).to_string()) };
    let time =
        DateTime::from_timestamp_nanos(item.status.stamp.modified).with_timezone(&Local).format("%Y-%m-%d %H:%M");
    let size = amount(call, size(item));
    format!("{kind}{permissions} {replicas:>3} {owner} {group} {size:>10} {time} {}", item.shown())
}

fn size(item: &Item) -> u64 {
    if item.status.is_dir() { 0 } else { item.status.stamp.size }
}

fn replicas(item: &Item) -> u64 {
    item.status.ownership.as_ref().map_or(1, |ownership| ownership.replicas.into())
}

fn amount(call: &Call, number: u64) -> String {
    let power = (number.max(1).ilog2() / 10) as usize;
    match ["K", "M", "G", "T", "P", "E"].get(power.wrapping_sub(1)).filter(|_| call.has("h")) {
        Some(unit) => {
            format!("{} {unit}", format!("{:.1}", number as f64 / 1024f64.powi(power as i32)).trim_end_matches(".0"))
        }
        None => number.to_string(),
    }
}

fn unreadable(item: &Item, cause: std::io::Error) -> Error {
    Error::io("read", item.shown().as_ref(), cause)
}

fn open(context: &Context, item: &Item) -> Result<OpenFile> {
    item.file(context)?.path.open(size(item)).map_err(|cause| unreadable(item, cause))
}

fn show(context: &mut Context, item: &Item, mut stream: impl Read) -> Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        context.check_cancelled()?;
        match stream.read(&mut buffer).map_err(|cause| unreadable(item, cause))? {
            0 => return Ok(()),
            length => context.output.bytes(&buffer[..length])?,
        }
    }
}

pub(super) fn cat(context: &mut Context, call: &Call) -> Result<()> {
    find(context, call.operands, false)?.iter().try_for_each(|item| {
        let name = if call.name == "text" { item.location.name() } else { "" };
        let stream = skep_storage::decompressed(name, open(context, item)?.stream(0..size(item)))
            .map_err(|cause| unreadable(item, cause))?;
        show(context, item, stream)
    })
}

pub(super) fn excerpt(context: &mut Context, call: &Call) -> Result<()> {
    find(context, call.operands, false)?.iter().try_for_each(|item| {
        let (file, start) =
            (open(context, item)?, if call.name == "tail" { size(item).saturating_sub(EXCERPT) } else { 0 });
        show(context, item, file.stream(start..start + EXCERPT))
    })
}

/// The second figure is the space with replicas.
pub(super) fn usage(context: &mut Context, call: &Call) -> Result<()> {
    let mut rows = Vec::new();
    for item in named_or_here(context, call)? {
        let is_summed = call.has("s") || call.name == "dus" || !item.status.is_dir();
        for item in if is_summed { vec![item] } else { item.children(context)? } {
            let tree = item.tree(context)?;
            let space = tree.iter().map(|item| size(item) * replicas(item)).sum();
            rows.push((amount(call, tree.iter().map(size).sum()), amount(call, space), item.shown()));
        }
    }
    let width = rows.iter().map(|(size, space, _)| size.len().max(space.len())).max().unwrap_or(0);
    context.print_lines(COLUMN, rows.iter().map(|(size, space, path)| format!("{size:width$}  {space:width$}  {path}")))
}

pub(super) fn count(context: &mut Context, call: &Call) -> Result<()> {
    let mut lines = Vec::new();
    for item in named_or_here(context, call)? {
        let tree = item.tree(context)?;
        let directories = tree.iter().filter(|item| item.status.is_dir()).count() as u64;
        let [directories, files, bytes] =
            [directories, tree.len() as u64 - directories, tree.iter().map(size).sum()].map(|n| amount(call, n));
        lines.push(format!("{directories:>12} {files:>12} {bytes:>18} {}", item.shown()));
    }
    context.print_lines(COLUMN, lines)
}

/// A test that does not hold fails the statement, which is how a shell learns of it.
pub(super) fn test(context: &mut Context, call: &Call) -> Result<()> {
    let ([option], [path]) = (&call.options[..], call.operands) else {
        return Err(Error::invalid("dfs -test takes one of -e, -d, -f, -s and -z, and one path"));
    };
    let holds = |item: &Item| match *option {
        "d" => item.status.is_dir(),
        "f" => item.status.is_file(),
        "s" => size(item) > 0,
        "z" => size(item) == 0,
        _ => true,
    };
    match matches(context, path, false, Reach::List)? {
        found if !found.is_empty() && found.iter().all(holds) => Ok(()),
        _ => Err(Error::not_found(format!("{path} does not pass the test -{option}"))),
    }
}

pub(super) fn get(context: &mut Context, call: &Call) -> Result<()> {
    let (patterns, destination) = call.ends();
    let sources = find(context, patterns, false)?;
    for (source, root) in sources.iter().zip(destinations(context, &sources, destination, true)?) {
        for item in source.tree(context)? {
            let location = root.join(item.location.below(&source.location).unwrap_or_default());
            context.snapshot.check_reach(
                &location,
                if call.has("f") && !item.status.is_dir() { Reach::Replace } else { Reach::Add },
            )?;
            let path = context.snapshot.paths().path(&location)?;
            match Item::at(context, location)? {
                _ if item.status.is_dir() => {
                    fs::create_dir_all(&path).map_err(|cause| Error::io("create", &path, cause))?
                }
                Some(there) if !call.has("f") => return Err(exists(&there.location).hint("add -f to replace it")),
                _ => write_whole(context, &path, &[item], "")?,
            }
        }
    }
    Ok(())
}

pub(super) fn merge(context: &mut Context, call: &Call) -> Result<()> {
    let (patterns, destination) = call.ends();
    let mut files = Vec::new();
    for item in find(context, patterns, false)? {
        files.extend(if item.status.is_dir() { item.children(context)? } else { vec![item] });
    }
    files.retain(|item| item.status.is_file() && !(call.has("skip-empty-file") && size(item) == 0));
    let location = resolve(context, destination, true)?;
    context.snapshot.check_reach(&location, Reach::Replace)?;
    let path = context.snapshot.paths().path(&location)?;
    write_whole(context, &path, &files, if call.has("nl") { "\n" } else { "" })
}

/// Writes the files one after the other under another name, so that `path` is never half written, and a file that it
/// replaces is not changed under its other links.
pub(super) fn write_whole(context: &Context, path: &Path, files: &[Item], after_each: &str) -> Result<()> {
    let failed = |cause| Error::io("write", path, cause);
    let directory = path.parent().unwrap_or(path);
    fs::create_dir_all(directory).map_err(failed)?;
    let mut partial =
        tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(directory).map_err(failed)?;
    for item in files {
        let copied = item.file(context)?.path.copy_to(size(item), partial.as_file_mut());
        copied.map_err(|cause| Error::io(&format!("copy {} to", item.shown()), path, cause))?;
        partial.write_all(after_each.as_bytes()).map_err(failed)?;
    }
    partial.as_file().sync_data().map_err(failed)?;
    partial.persist(path).map(drop).map_err(|cause| failed(cause.error))
}
