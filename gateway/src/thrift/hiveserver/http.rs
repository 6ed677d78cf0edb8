//! The HTTP transport: each call is the body of a POST, with the user's password or token in its header.

use std::io;
use std::sync::Arc;

use actix_web::dev::ServerHandle;
use actix_web::http::header;
use actix_web::web::{self, Payload};
use actix_web::{App, HttpRequest, HttpResponse, HttpServer};
use rustls::ServerConfig;
use skep_schemas::ErrorKind;
use skep_schemas::settings::HIVESERVER_HTTP_PATH;
use tokio_util::sync::CancellationToken;

use super::{HiveServer, Peer, login};
use crate::server::{Refusal, credential};
use crate::thrift::messages::Exchange;
use crate::thrift::wire::{Input, MAX_MESSAGE};

/// Starts to serve, and says under which path.
pub fn serve(
    hive: Arc<HiveServer>,
    listener: tokio::net::TcpListener,
    tls: Option<ServerConfig>,
) -> io::Result<(ServerHandle, String)> {
    let path = hive.server.service.settings.get(&HIVESERVER_HTTP_PATH).trim_matches(['/', '*']).to_owned();
    let (threads, route) = (hive.server.threads(), format!("/{path}{{rest:(/.*)?}}"));
    let application = move || {
        let hive = hive.clone();
        App::new().route(&route, web::post().to(move |request, body| answer(hive.clone(), request, body)))
    };
    let http = HttpServer::new(application).h1_allow_half_closed(false).tcp_nodelay(true).disable_signals();
    // Drivers pool their connections, and some fail on one that the server has closed.
    let http =
        http.keep_alive(std::time::Duration::from_secs(1800)).shutdown_timeout(1).worker_max_blocking_threads(threads);
    let listener = listener.into_std()?;
    let http = match tls {
        Some(tls) => http.listen_rustls_0_23(listener, tls)?.run(),
        None => http.listen(listener)?.run(),
    };
    let handle = http.handle();
    tokio::spawn(http);
    Ok((handle, path))
}

async fn answer(hive: Arc<HiveServer>, request: HttpRequest, body: Payload) -> Result<HttpResponse, Refusal> {
    // No driver sends this. A web page could otherwise have a browser call a server that trusts names.
    if request.headers().contains_key(header::ORIGIN) {
        return Ok(HttpResponse::Forbidden().finish());
    }
    let ((name, secret), server) = (credential(&request).unwrap_or_default(), hive.server.clone());
    let name = name.unwrap_or_default();
    let user = match server.blocking(move |server| Ok(login::admit(&server.service, &name, &secret))).await? {
        Err(error) if error.kind == ErrorKind::Denied => {
            return Ok(HttpResponse::Unauthorized()
                .insert_header((header::WWW_AUTHENTICATE, "Basic"))
                .body(error.to_string()));
        }
        user => Some(user?),
    };
    let body = match body.to_bytes_limited(MAX_MESSAGE).await {
        Ok(Ok(body)) => body,
        Ok(Err(_)) => return Ok(HttpResponse::BadRequest().finish()),
        Err(_) => return Ok(HttpResponse::PayloadTooLarge().finish()),
    };
    // This future is dropped if the client hangs up.
    let gone = CancellationToken::new();
    let _hang_up = gone.clone().drop_guard();
    let reply = server.blocking(move |_| {
        let (mut peer, mut out) = (
            Peer {
                hive: &hive,
                user,
                logins: Default::default(),
                opened: Vec::new(),
                is_gone: &|| gone.is_cancelled(),
            },
            Vec::new(),
        );
        Exchange::run(&mut Input::new(&mut &body[..], MAX_MESSAGE), &mut out, |exchange| peer.answer(exchange));
        Ok(out)
    });
    Ok(match reply.await? {
        out if out.is_empty() => HttpResponse::BadRequest().finish(),
        out => HttpResponse::Ok().content_type("application/x-thrift").body(out),
    })
}
