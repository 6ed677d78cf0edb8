//! The server's part in a cluster: a primary opens its port for executors, and a standby follows until it is promoted.

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use skep_cluster::Secret;
use skep_schemas::settings::{CLUSTER_HOST, CLUSTER_PORT};
use skep_schemas::{Error, Result};
use skep_warehouse::primary_of;

use super::{Server, cannot_listen, log};

/// How often it looks whether a standby has taken over.
const LOOKS: Duration = Duration::from_secs(1);

/// Ends once a standby has taken the place of this server, or of its primary. It would serve stale rows and grants.
pub async fn ending(server: &Arc<Server>) -> Error {
    loop {
        tokio::time::sleep(LOOKS).await;
        let service = server.service.clone();
        if let Ok(Some(cause)) = tokio::task::spawn_blocking(move || service.warehouse.ending()).await {
            return cause;
        }
    }
}

/// Gives a line of news, if it has any part. Call it outside any async runtime.
pub fn start(server: &Arc<Server>) -> Result<Option<String>> {
    let (warehouse, later) = (&server.service.warehouse, Arc::downgrade(server));
    let Some(primary) = primary_of(warehouse.paths().home())? else { return open(server) };
    let news = format!("this is a standby of {primary}, and serves reads only");
    skep_cluster::follow(warehouse, primary, move || {
        log("this server has been promoted, and takes changes");
        match later.upgrade().map_or(Ok(None), |server| open(&server)) {
            Ok(news) => news.iter().for_each(|news| log(news)),
            Err(error) => log(&format!("WARNING: executors cannot join: {error}")),
        }
    })?;
    Ok(Some(news))
}

fn open(server: &Server) -> Result<Option<String>> {
    let Some(port) = server.port(&CLUSTER_PORT)? else { return Ok(None) };
    let (service, secret) = (&server.service, Secret::from_environment()?);
    let host = service.settings.get(&CLUSTER_HOST);
    let door = TcpListener::bind((&*host, port)).map_err(cannot_listen(&host, port, &CLUSTER_PORT))?;
    let scheduler = service.engine.schedule(door, secret, &service.warehouse)?;
    Ok(Some(format!("executors and standbys can join at {}", server.scheduler.get_or_init(|| scheduler).address)))
}
