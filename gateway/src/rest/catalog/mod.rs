//! `/v1/databases`: the catalog as resources. Reads go to a snapshot, and changes become the statements that make them.

pub mod changes;
pub mod history;
pub mod partitions;

use actix_web::HttpResponse;
use parking_lot::Mutex;
use serde::Serialize;
use skep_schemas::api::{Listing, ReadQuery, TableInfo};
use skep_schemas::secrets::HoldsSecrets;
use skep_schemas::{Error, Result, TableName, Version};
use skep_warehouse::{Moment, Snapshot};

use super::call::{Call, Reply};
use crate::service::Service;

/// Taking a snapshot costs more than most reads, so they share one for as long as it is the latest.
#[derive(Default)]
pub struct Reader(Mutex<Option<Snapshot>>);

impl Reader {
    fn snapshot(&self, service: &Service, user: &str, moment: Option<Moment>) -> Result<Snapshot> {
        let warehouse = service.warehouse_of(user)?;
        if let Some(moment) = moment {
            return warehouse.snapshot()?.as_of(moment);
        }
        let (latest, mut shared) = (warehouse.version()?, self.0.lock());
        match &*shared {
            Some(snapshot) if snapshot.version() >= latest => Ok(snapshot.seen_through(&warehouse)),
            _ => Ok(shared.insert(warehouse.snapshot()?).clone()),
        }
    }

    /// A snapshot keeps its version's files from expiring.
    pub fn release(&self) {
        self.0.lock().take();
    }
}

fn moment(version: Option<u64>, time: Option<&str>) -> Result<Option<Moment>> {
    match (version, time.map(chrono::DateTime::parse_from_rfc3339)) {
        (version, None) => Ok(version.map(Version).map(Moment::Version)),
        (None, Some(Ok(time))) => Ok(Some(Moment::Time(time.timestamp_millis()))),
        (None, Some(Err(_))) => Err(Error::invalid("`time` is written as 2024-03-01T12:00:00Z")),
        (Some(_), Some(_)) => Err(Error::invalid("give `version` or `time`, not both")),
    }
}

fn table_name(call: &Call) -> TableName {
    TableName { database: call.part("database").to_lowercase(), table: call.part("table").to_lowercase() }
}

async fn read<T: Serialize + Send + 'static>(call: Call, look: fn(&Snapshot, &TableName) -> Result<T>) -> Reply {
    let (ReadQuery { version, time }, name) = (call.query()?, table_name(&call));
    let (moment, user) = (moment(version, time.as_deref())?, call.user.clone());
    let found =
        call.server.blocking(move |server| Ok(look(&server.reader.snapshot(&server.service, &user, moment)?, &name)?));
    Ok(HttpResponse::Ok().json(found.await?))
}

fn listing<T>(snapshot: &Snapshot, items: Vec<T>) -> Listing<T> {
    Listing { version: snapshot.version(), items, after: None }
}

pub async fn databases(call: Call) -> Reply {
    read(call, |snapshot, _| {
        Ok(listing(snapshot, snapshot.databases()?.into_iter().map(HoldsSecrets::without_secrets).collect()))
    })
    .await
}

pub async fn database(call: Call) -> Reply {
    read(call, |snapshot, name| Ok(snapshot.database(&name.database)?.without_secrets())).await
}

pub async fn tables(call: Call) -> Reply {
    read(call, |snapshot, name| Ok(listing(snapshot, snapshot.table_names(&snapshot.database(&name.database)?.name)?)))
        .await
}

pub async fn table(call: Call) -> Reply {
    read(call, |snapshot, name| Ok(TableInfo::from(&*snapshot.table(name)?))).await
}
