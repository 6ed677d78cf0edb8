//! `/v1/databases`: the catalog as resources. Reads go to a snapshot, and changes become the statements that make them.

pub mod changes;
pub mod partitions;

use actix_web::HttpResponse;
use parking_lot::Mutex;
use serde::Serialize;
use skep_schemas::api::{Listing, ReadQuery, TableInfo};
use skep_schemas::{Result, TableName};
use skep_warehouse::{Snapshot, Warehouse};

use super::call::{Call, Reply};

/// Taking a snapshot costs more than most reads, so they share one for as long as it is the latest.
#[derive(Default)]
pub struct Reader(Mutex<Option<Snapshot>>);

impl Reader {
    fn snapshot(&self, warehouse: &Warehouse) -> Result<Snapshot> {
        let (latest, mut shared) = (warehouse.version()?, self.0.lock());
        match &*shared {
            Some(snapshot) if snapshot.version() >= latest => Ok(snapshot.clone()),
            _ => Ok(shared.insert(warehouse.snapshot()?).clone()),
        }
    }

    /// A snapshot keeps its version's files from expiring.
    pub fn release(&self) {
        self.0.lock().take();
    }
}

fn table_name(call: &Call) -> TableName {
    TableName { database: call.part("database").to_lowercase(), table: call.part("table").to_lowercase() }
}

async fn read<T: Serialize + Send + 'static>(call: Call, look: fn(&Snapshot, &TableName) -> Result<T>) -> Reply {
    let (ReadQuery {}, name) = (call.query()?, table_name(&call));
    let found =
        call.server.blocking(move |server| Ok(look(&server.reader.snapshot(&server.service.warehouse)?, &name)?));
    Ok(HttpResponse::Ok().json(found.await?))
}

fn listing<T>(snapshot: &Snapshot, items: Vec<T>) -> Listing<T> {
    Listing { version: snapshot.version(), items, after: None }
}

pub async fn databases(call: Call) -> Reply {
    read(call, |snapshot, _| Ok(listing(snapshot, snapshot.databases()?))).await
}

pub async fn database(call: Call) -> Reply {
    read(call, |snapshot, name| snapshot.database(&name.database)).await
}

pub async fn tables(call: Call) -> Reply {
    read(call, |snapshot, name| Ok(listing(snapshot, snapshot.table_names(&snapshot.database(&name.database)?.name)?)))
        .await
}

pub async fn table(call: Call) -> Reply {
    read(call, |snapshot, name| Ok(TableInfo::from(&*snapshot.table(name)?))).await
}
