//! The REST API, under `/v1`. Each resource is a file with its own routes, and every route is behind the token.

mod problem;
mod rows;
mod sessions;
mod statements;
mod token;

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use actix_web::middleware::from_fn;
use actix_web::web::{self, Bytes, Data, PayloadConfig};
use actix_web::{App, HttpRequest, HttpResponse, HttpServer};
use serde::de::DeserializeOwned;
use skep_hiveql::MAX_STATEMENT_BYTES;
use skep_schemas::settings::{HTTP_HOST, HTTP_PORT};
use skep_schemas::{Error, Result};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::problem::Refusal;
use self::sessions::Sessions;
use self::token::Token;
use crate::service::Service;

/// The user whom the owner's token stands for.
const OWNER: &str = "admin";

struct Server {
    service: Arc<Service>,
    token: Token,
    sessions: Sessions,
    /// The work that requests have started, and what cancels it all.
    work: TaskTracker,
    stopping: CancellationToken,
}

impl Server {
    /// Runs `work` off the threads that serve requests.
    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        self.work.spawn_blocking(work).await.map_err(|cause| Error::internal(cause.to_string()))?
    }
}

/// Serves until SIGINT or SIGTERM.
pub fn serve(service: &Arc<Service>) -> Result<()> {
    let (host, port) = (service.settings.get(&HTTP_HOST), service.settings.get(&HTTP_PORT));
    let port =
        u16::try_from(port).map_err(|_| Error::invalid(format!("{} takes a port, not {port}", HTTP_PORT.key)))?;
    let token_path = service.warehouse.paths().home().join("token");
    let server = Data::new(Server {
        service: service.clone(),
        token: Token::load_or_create(&token_path)?,
        sessions: Sessions::default(),
        work: TaskTracker::new(),
        stopping: CancellationToken::new(),
    });
    let shared = server.clone();
    let application = move || {
        App::new()
            .app_data(shared.clone())
            .app_data(PayloadConfig::new(MAX_STATEMENT_BYTES))
            .wrap(from_fn(token::require))
            .service(web::scope("/v1").configure(statements::routes).configure(sessions::routes))
            .default_service(web::to(unknown))
    };
    let served = actix_web::rt::System::new().block_on(async {
        // A client that hangs up cancels its statement.
        let http = HttpServer::new(application).h1_allow_half_closed(false).bind((host.as_str(), port))?;
        for address in http.addrs() {
            let _ =
                writeln!(std::io::stderr(), "listening on http://{address}; the token is in {}", token_path.display());
        }
        let served = http.run().await;
        server.stopping.cancel();
        server.work.close();
        server.work.wait().await;
        served
    });
    server.sessions.clear();
    served.map_err(|cause| {
        Error::io("listen on", Path::new(&format!("{host}:{port}")), cause)
            .hint(format!("choose another with --hiveconf {}=PORT", HTTP_PORT.key))
    })
}

async fn unknown(request: HttpRequest) -> Result<HttpResponse, Refusal> {
    Err(Error::not_found(format!("there is no {} {}", request.method(), request.path())).into())
}

/// Reads a body as JSON whatever its content type, since `curl -d` names another. No body is an empty object.
fn parse<T: DeserializeOwned>(body: actix_web::Result<Bytes>) -> Result<T, Refusal> {
    let body = body.map_err(|cause| {
        let error =
            Error::limit(format!("cannot read the request, which may have {} MiB: {cause}", MAX_STATEMENT_BYTES >> 20));
        Refusal::from(error).with_status(cause.as_response_error().status_code())
    })?;
    let parsed = serde_json::from_slice(if body.is_empty() { b"{}" } else { &body });
    Ok(parsed.map_err(|cause| Error::invalid(format!("the body is not the JSON that this request takes: {cause}")))?)
}
