//! Hive's two Thrift services. [`wire`] is their encoding, [`messages`] a call, and [`connection`] its socket.

mod connection;
mod hiveserver;
mod messages;
mod metastore;
mod patterns;
mod wire;

use std::sync::Arc;

use actix_web::dev::ServerHandle;
use rustls::ServerConfig;
use skep_schemas::settings::{
    HIVESERVER_HOST, HIVESERVER_HTTP_PORT, HIVESERVER_PORT, HIVESERVER_TLS, HIVESERVER_TRANSPORT, METASTORE_HOST,
    METASTORE_PORT, METASTORE_TLS, METASTORE_USER, Setting, TLS_CERTIFICATE,
};
use skep_schemas::{Error, Result};

use self::hiveserver::HiveServer;
use self::metastore::Metastore;
pub use self::metastore::import;
use crate::server::{Server, cannot_listen};

/// Opens the ports that the settings ask for, and adds a line about each to `news`. Call it within the runtime.
pub fn listen(server: &Arc<Server>, news: &mut Vec<String>) -> Result<Option<ServerHandle>> {
    let settings = &server.service.settings;
    if let Some(port) = server.port(&METASTORE_PORT)? {
        let (host, metastore) = (settings.get(&METASTORE_HOST), Arc::new(Metastore::new(server)));
        let (tls, user) = (tls(server, &METASTORE_TLS)?.map(Arc::new), settings.get(&METASTORE_USER));
        let (listener, address) = connection::bind(&host, port).map_err(cannot_listen(&host, port, &METASTORE_PORT))?;
        news.push(format!("the Metastore listens on thrift://{address}; whoever connects acts as {user}"));
        tokio::spawn(connection::accept(listener, tls, server.draining.clone(), move |peer| metastore.converse(peer)));
    }

    let (is_binary, is_http) = match settings.get(&HIVESERVER_TRANSPORT).to_lowercase().as_str() {
        "binary" => (true, false),
        "http" => (false, true),
        "all" => (true, true),
        other => {
            return Err(Error::invalid(format!("{} is binary, http or all, not {other}", HIVESERVER_TRANSPORT.key)));
        }
    };
    let (host, hiveserver) = (settings.get(&HIVESERVER_HOST), HiveServer::start(server));
    let tls = tls(server, &HIVESERVER_TLS)?;
    let option = if tls.is_some() { ";ssl=true" } else { "" };
    if let Some(port) = server.port(&HIVESERVER_PORT)?.filter(|_| is_binary) {
        match connection::bind(&host, port).map_err(cannot_listen(&host, port, &HIVESERVER_PORT)) {
            Ok((listener, address)) => {
                news.push(format!("HiveServer2 listens on jdbc:hive2://{address}/{option}"));
                let (hiveserver, tls) = (hiveserver.clone(), tls.clone().map(Arc::new));
                tokio::spawn(connection::accept(listener, tls, server.draining.clone(), move |peer| {
                    hiveserver.converse(peer)
                }));
            }
            // A second server on a machine need not name a port for what it does not use.
            Err(error) if !settings.is_set(&HIVESERVER_PORT) => {
                news.push(format!("WARNING: there is no HiveServer2: {error}"));
            }
            Err(error) => return Err(error),
        }
    }
    let Some(port) = server.port(&HIVESERVER_HTTP_PORT)?.filter(|_| is_http) else { return Ok(None) };
    let (listener, address) =
        connection::bind(&host, port).map_err(cannot_listen(&host, port, &HIVESERVER_HTTP_PORT))?;
    let (http, path) = hiveserver::http::serve(hiveserver, listener, tls).map_err(cannot_listen(
        &host,
        port,
        &HIVESERVER_HTTP_PORT,
    ))?;
    news.push(format!("HiveServer2 listens on jdbc:hive2://{address}/;transportMode=http;httpPath={path}{option}"));
    Ok(Some(http))
}

fn tls(server: &Server, wanted: &Setting<bool>) -> Result<Option<ServerConfig>> {
    if !server.service.settings.get(wanted) {
        return Ok(None);
    }
    let missing =
        || Error::invalid(format!("{} needs a certificate", wanted.key)).hint(format!("set {}", TLS_CERTIFICATE.key));
    crate::tls::configuration(&server.service.settings)?.ok_or_else(missing).map(Some)
}
