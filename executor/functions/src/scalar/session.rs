//! What the session knows. The time is the statement's start, so it is the same in every row.

use std::collections::HashSet;
use std::path::Path;

use skep_schemas::{Error, HiveType, Result};

use crate::call::Call;
use crate::kernel::Put;
use crate::registry::declare;
use crate::{CallContext, Typed, cast};

declare! {
    /// Today, in the session's time zone.
    scalar "current_date" ("") "current_date() > date '2020-01-01'" => "true", |c| cast(now(c.ctx), &HiveType::Date, c.ctx);
    /// The time at which the statement started, in the session's time zone.
    scalar "current_timestamp" ("") "current_timestamp() = current_timestamp()" => "true", |c| Ok(now(c.ctx));
    /// The database in use.
    scalar "current_database" ("") "current_database()" => "default", |c| Ok(Typed::string(&c.ctx.database));
    /// The version of the catalog that the statement reads, which is the number of its latest commit.
    scalar "current_version" ("") "current_version() >= 0" => "true", |c| Ok(Typed::bigint(c.ctx.version.cast_signed()));
    /// The user who runs the statement.
    scalar "current_user" | "logged_in_user" ("") "current_user() is null" => "false", |c| Ok(Typed::string(&c.ctx.user));
    /// The version of Hive that Skep speaks, and Skep's own in the place of its revision.
    scalar "version" ("") "split(version(), ' ')[0]" => "3.1.3",
        |_| Ok(Typed::string(format!("3.1.3 rskep_{}", env!("CARGO_PKG_VERSION").replace('.', "_"))));
    /// A new random UUID for each row.
    scalar "uuid" ("") "length(uuid())" => "36", |c| c.volatile().kernel(HiveType::String, |b| {
        b.text_by_row(|_, out| out.put(uuid::Uuid::new_v4().hyphenated().encode_lower(&mut [0; 36])))
    });
    /// Whether the text is a whole line of a local file.
    scalar "in_file" ("text s, text path") "in_file('a', '/dev/null')" => "false", in_file;
}

fn now(ctx: &CallContext) -> Typed {
    Typed::nanos(ctx.zone.clock_of(i128::from(ctx.now_millis) * 1_000_000), HiveType::Timestamp)
}

fn in_file(c: Call) -> Result<Typed> {
    use std::io::Read;
    const MOST_BYTES: u64 = 1 << 28;
    c.require_constant(1)?;
    let Some(path) = c.constant_text(1).map(Path::new) else { return Typed::null_of(&HiveType::Boolean) };
    let mut bytes = Vec::new();
    let read =
        std::fs::File::open(crate::copy_of(path)).and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|cause| Error::io("read", path, cause))? as u64 > MOST_BYTES {
        return Err(Error::limit(format!("{} is larger than the 256 MB that in_file reads", path.display()))
            .hint("join with a table"));
    }
    let lines: HashSet<String> = String::from_utf8_lossy(&bytes).lines().map(str::to_owned).collect();
    c.kernel(HiveType::Boolean, move |b| b.map(|line: &str| Some(lines.contains(line))))
}
