//! The HTTP listener. It only reads.

use std::io;
use std::net::{IpAddr, TcpListener};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{StatusCode, Uri, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};

use super::status::{self, PageContext};
use super::{
    CommandOptions, FindFiles, Monitor, PipelinePhase, Status, connections, metrics, search,
};

const PAGE_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    connect-src 'self'; img-src data:; frame-ancestors 'none'";

/// Answers from a thread of its own. The status page is served if there is a `node` to show on it.
pub fn serve(
    listener: TcpListener,
    monitor: Arc<Monitor>,
    node: Option<Arc<str>>,
    options: CommandOptions,
    find_files: FindFiles,
) -> io::Result<()> {
    let mut routes = Router::new()
        .route("/metrics", get(scrape))
        .route("/livez", get(async || "ok\n"))
        .route("/healthz", get(health))
        .route("/readyz", get(readiness));
    if let Some(node) = node {
        let asset = |kind: &'static str, text: &'static str| {
            get(async move || ([(header::CONTENT_TYPE, kind)], text))
        };
        let is_loopback = listener.local_addr()?.ip().is_loopback();
        let script = |text| asset("text/javascript; charset=utf-8", text);
        let context = PageContext { node, options, started: jiff::Timestamp::now() };
        let json = get(async move |State(monitor): State<Arc<Monitor>>, uri: Uri| {
            Json(status::render(&monitor, &context, uri.query()))
        });
        let page = Router::new()
            .route("/", asset("text/html; charset=utf-8", include_str!("page/index.html")))
            .route("/page.css", asset("text/css; charset=utf-8", include_str!("page/page.css")))
            .route("/page.js", script(include_str!("page/page.js")))
            .route("/attention.js", script(include_str!("page/attention.js")))
            .route("/chart.js", script(include_str!("page/chart.js")))
            .route("/commands.js", script(include_str!("page/commands.js")))
            .route("/dom.js", script(include_str!("page/dom.js")))
            .route("/files.js", script(include_str!("page/files.js")))
            .route("/letters.js", script(include_str!("page/letters.js")))
            .route("/pipeline.js", script(include_str!("page/pipeline.js")))
            .route("/words.js", script(include_str!("page/words.js")))
            .route("/files.json", search::route(find_files))
            .route("/status.json", json);
        routes =
            routes.merge(page.route_layer(middleware::from_fn_with_state(is_loopback, guard_page)));
    }
    connections::spawn(listener, routes.with_state(monitor))
}

/// Another site could otherwise read the page by pointing its own name at the loopback address.
async fn guard_page(State(is_loopback): State<bool>, request: Request, next: Next) -> Response {
    let host = request.headers().get(header::HOST);
    let authority = host.and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let names_loopback = authority.is_some_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost")
            || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    });
    if is_loopback && !names_loopback {
        let reason = "the Host header must be localhost or a loopback address\n";
        return (StatusCode::FORBIDDEN, reason).into_response();
    }
    let headers = [
        (header::CONTENT_SECURITY_POLICY, PAGE_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (headers, next.run(request).await).into_response()
}

async fn scrape(State(monitor): State<Arc<Monitor>>) -> Response {
    let pipelines = monitor.pipelines().clone();
    match metrics::render(&pipelines, monitor.is_config_valid()) {
        Ok(text) => ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

async fn health(State(monitor): State<Arc<Monitor>>) -> (StatusCode, String) {
    probe_response(&monitor, |phase| *phase != PipelinePhase::Stuck)
}

async fn readiness(State(monitor): State<Arc<Monitor>>) -> (StatusCode, String) {
    probe_response(&monitor, PipelinePhase::is_up)
}

/// Answers a health probe. The answer names the first pipeline that is not `is_ok`.
fn probe_response(monitor: &Monitor, is_ok: fn(&PipelinePhase) -> bool) -> (StatusCode, String) {
    match monitor.statuses().iter().find(|status| !is_ok(&status.phase)) {
        Some(Status { description, phase, .. }) => {
            let text = format!("{} is {}\n", description.name, <&str>::from(phase));
            (StatusCode::SERVICE_UNAVAILABLE, text)
        }
        None => (StatusCode::OK, "ok\n".into()),
    }
}
