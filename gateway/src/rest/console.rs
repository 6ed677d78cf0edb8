//! The web console's files. They hold nothing of the warehouse, so anyone may have them; the page asks the API for all else.

use actix_web::HttpResponse;
use actix_web::http::header;
use actix_web::web::{self, ServiceConfig};

/// Even if some text were taken for markup, it could run nothing and load nothing.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

macro_rules! files {
    ($($media:literal: $($name:literal)*;)*) => {
        &[$($((concat!("/console/", $name), $media, include_str!(concat!("../../console/", $name)))),*),*]
    };
}

const FILES: &[(&str, &str, &str)] = files! {
    "image/svg+xml": "icon.svg";
    "text/css": "style.css";
    "text/javascript": "api.js" "catalog.js" "chart.js" "completion.js" "csv.js" "dom.js" "editor.js" "grid.js" "history.js"
        "lineage.js" "main.js" "query.js" "queues.js";
};

fn file(media: &str, content: String) -> HttpResponse {
    HttpResponse::Ok()
        .content_type(format!("{media}; charset=utf-8"))
        .insert_header((header::CONTENT_SECURITY_POLICY, POLICY))
        .insert_header((header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .insert_header((header::CACHE_CONTROL, "no-cache"))
        .body(content)
}

pub fn routes(routes: &mut ServiceConfig) {
    for (path, media, content) in FILES.iter().chain(&[("/", "text/html", include_str!("../../console/index.html"))]) {
        routes.route(path, web::get().to(move || async move { file(media, (*content).to_owned()) }));
    }
    let keywords = || async { file("text/plain", Vec::from_iter(skep_hiveql::keywords()).join(" ")) };
    routes.route("/console/keywords.txt", web::get().to(keywords));
}
