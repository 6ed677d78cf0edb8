//! Listing partitions, and waiting for them.

use std::sync::Arc;

use actix_web::HttpResponse;
use skep_schemas::api::{Listing, PartitionInfo, PartitionsQuery, WaitQuery};
use skep_schemas::partition::unescape;
use skep_schemas::secrets::HoldsSecrets;
use skep_schemas::{Error, Partition, PartitionName, Result, Table, TableName};
use skep_warehouse::{PartitionRange, Snapshot};
use tokio::time::Instant;

use super::{moment, table_name};
use crate::rest::call::{Call, Reply};
use crate::rest::events::changes;
use crate::server::Refusal;

/// The fewest partitions that are read at once, since a filter may pass over most.
const LEAST_READ: usize = 100;

/// The keys and values of a name such as `dt=2024-01-01/hour=12%3A00`.
pub fn pairs(name: &str) -> Result<Vec<(String, String)>> {
    let pair = |level: &str| level.split_once('=').map(|(key, value)| (unescape(key).to_lowercase(), unescape(value)));
    let wrong = || Error::invalid(format!("'{name}' names no partition")).hint("write KEY=VALUE/KEY=VALUE");
    name.split('/').map(|level| pair(level).ok_or_else(wrong)).collect()
}

/// For each of the table's keys, the value that `name` gives it.
fn values(table: &Table, name: Option<&str>) -> Result<Vec<Option<String>>> {
    let keys = || table.partition_keys.iter().map(|key| &key.name);
    let mut values = vec![None; table.partition_keys.len()];
    for (key, value) in name.map_or(Ok(Vec::new()), pairs)? {
        let unknown = || Error::invalid(format!("{} has no partition key {key}", table.name)).suggest(&key, keys());
        if values[keys().position(|known| *known == key).ok_or_else(unknown)?].replace(value).is_some() {
            return Err(Error::invalid(format!("the partition key {key} is given twice")));
        }
    }
    Ok(values)
}

fn whole(table: &Table, name: &str) -> Result<Vec<String>> {
    let values = values(table, Some(name))?.into_iter().collect::<Option<_>>();
    values.ok_or_else(|| Error::invalid(format!("'{name}' lacks some of the partition keys of {}", table.name)))
}

fn describe(table: &Table, partition: Partition) -> PartitionInfo {
    PartitionInfo {
        name: partition.name.path(&table.partition_keys),
        location: partition.directory(table).ok(),
        values: table.partition_keys.iter().map(|key| key.name.clone()).zip(partition.name.0).collect(),
        properties: partition.properties.without_secrets(),
        created_at: partition.created_at,
    }
}

fn page(
    snapshot: &Snapshot,
    name: &TableName,
    query: &PartitionsQuery,
    is_whole: bool,
) -> Result<Listing<PartitionInfo>> {
    let table = snapshot.table(name)?;
    if table.partition_keys.is_empty() {
        return Err(Error::invalid(format!("{name} is not partitioned")));
    }
    query.filter.iter().filter(|_| is_whole).try_for_each(|name| whole(&table, name).map(drop))?;
    let wanted = values(&table, query.filter.as_deref())?;
    let mut after = query.after.as_ref().map(|name| whole(&table, name).map(PartitionName)).transpose()?;
    let prefix: Vec<_> = wanted.iter().map_while(Clone::clone).collect();
    if prefix.len() == wanted.len() && (query.from.is_some() || query.to.is_some()) {
        return Err(Error::invalid("`filter` leaves no key for `from` and `to`"));
    }
    let range = PartitionRange { prefix, from: query.from.clone(), to: query.to.clone(), then: None };
    let (limit, mut found) = (query.limit.unwrap_or(1000).clamp(1, 10_000) as usize, Vec::new());
    // One more than the page holds shows that there is a next.
    let step = (limit + 1).max(LEAST_READ);
    while found.len() <= limit {
        let read = snapshot.partition_page(&table, &range, after, step)?;
        after = read.get(step - 1).map(|last| last.name.clone());
        found.extend(read.into_iter().filter(|partition| partition.name.fits(&wanted)));
        if after.is_none() {
            break;
        }
    }
    let mut found = found.into_iter();
    let items: Vec<_> = found.by_ref().take(limit).map(|partition| describe(&table, partition)).collect();
    let after = found.next().and(items.last()).map(|last| last.name.clone());
    Ok(Listing { version: snapshot.version(), items, after })
}

async fn await_page(call: &Call, query: PartitionsQuery, is_whole: bool) -> Result<Listing<PartitionInfo>, Refusal> {
    let deadline = Instant::now() + query.wait.unwrap_or_default().duration();
    let moment = moment(query.version, query.time.as_deref())?;
    if moment.is_some() && query.wait.is_some() {
        return Err(Error::invalid("there is no waiting for the past to change").into());
    }
    let asked = Arc::new((table_name(call), query, call.user.clone()));
    loop {
        let asked = asked.clone();
        let look = call.server.blocking(move |server| {
            Ok(page(&server.reader.snapshot(&server.service, &asked.2, moment)?, &asked.0, &asked.1, is_whole)?)
        });
        let page = look.await?;
        if !page.items.is_empty() || !changes(&call.server, page.version, deadline).await {
            return Ok(page);
        }
    }
}

pub async fn list(call: Call) -> Reply {
    Ok(HttpResponse::Ok().json(await_page(&call, call.query()?, false).await?))
}

pub async fn show(call: Call) -> Reply {
    let (WaitQuery { wait }, name) = (call.query()?, call.part("partition"));
    let query = PartitionsQuery { filter: Some(name.clone()), wait, ..PartitionsQuery::default() };
    let found = await_page(&call, query, true).await?.items.pop();
    let missing = || Error::not_found(format!("{} has no partition {name}", table_name(&call)));
    Ok(HttpResponse::Ok().json(found.ok_or_else(missing)?))
}
