//! The REST API. `schemas` lists its operations, and [`call`] leads each to its handler.

mod call;
mod catalog;
mod console;
mod events;
mod monitoring;
mod sessions;
mod statements;

use std::sync::Arc;

use actix_web::dev::ServerHandle;
use actix_web::web::Data;
use actix_web::{App, HttpServer};
use skep_schemas::Result;
use skep_schemas::settings::{HTTP_DRAIN, HTTP_HOST, HTTP_PORT};

pub use self::catalog::Reader;
pub use self::monitoring::Traffic;
use crate::server::{Server, cannot_listen};

/// Opens the port, unless the settings close it, and adds a line about it to `news`. Call it within the runtime.
pub fn listen(server: &Arc<Server>, news: &mut Vec<String>) -> Result<Option<ServerHandle>> {
    tokio::spawn(monitoring::export(server.clone()));
    let Some(port) = server.port(&HTTP_PORT)? else { return Ok(None) };
    let (host, shared) = (server.service.settings.get(&HTTP_HOST), Data::from(server.clone()));
    let http =
        HttpServer::new(move || App::new().app_data(shared.clone()).configure(call::routes).configure(console::routes))
            // A client that hangs up cancels its statement.
            .h1_allow_half_closed(false)
            .tcp_nodelay(true)
            .worker_max_blocking_threads(server.threads())
            .disable_signals()
            .shutdown_timeout(server.number(&HTTP_DRAIN));
    let (scheme, http) = match crate::tls::configuration(&server.service.settings)? {
        Some(tls) => ("https", http.bind_rustls_0_23((host.as_str(), port), tls)),
        None => ("http", http.bind((host.as_str(), port))),
    };
    let http = http.map_err(cannot_listen(&host, port, &HTTP_PORT))?;
    let token = server.service.warehouse.paths().home().join("token");
    news.extend(
        http.addrs()
            .iter()
            .map(|address| format!("listening on {scheme}://{address}; the token is in {}", token.display())),
    );
    let http = http.run();
    let handle = http.handle();
    tokio::spawn(http);
    tokio::spawn(events::watch_version(server.clone()));
    Ok(Some(handle))
}
