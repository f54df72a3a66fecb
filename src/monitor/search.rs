//! `/files.json`, the status page's search. Finding the files is left to a `FindFiles`.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use serde_json::Value;
use tokio::sync::Semaphore;

use super::Monitor;
use super::status::add_open_letters;

/// A search takes a core for a moment, and the pipelines need the others.
const MAX_SEARCHES: usize = 2;

/// Takes a pipeline's name and the text to look for, and gives an object with `files`. It may block.
pub type FindFiles = Arc<dyn Fn(&str, &str) -> Option<Value> + Send + Sync>;

pub fn route(find: FindFiles) -> MethodRouter<Arc<Monitor>> {
    let turns = Arc::new(Semaphore::new(MAX_SEARCHES));
    get(async move |State(monitor): State<Arc<Monitor>>, uri: Uri| {
        let turn = turns.acquire_owned().await;
        // The listener has one thread, which also answers the health checks.
        let search = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            answer(&monitor, &find, &uri)
        });
        search.await.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
    })
}

fn answer(monitor: &Monitor, find: &FindFiles, uri: &Uri) -> Response {
    let mut url = reqwest::Url::parse("http://localhost/").expect("the URL is fixed");
    url.set_query(uri.query());
    let parameter = |name: &str| {
        url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value).unwrap_or_default()
    };
    let (name, text) = (parameter("pipeline"), parameter("q"));
    if name.is_empty() {
        let usage = "the parameter pipeline is needed, as in /files.json?pipeline=NAME&q=TEXT\n";
        return (StatusCode::BAD_REQUEST, usage).into_response();
    }
    let pipeline = monitor.pipelines().iter().find(|pipeline| *pipeline.name == *name).cloned();
    let (Some(pipeline), Some(mut found)) = (pipeline, find(&name, &text)) else {
        return (StatusCode::NOT_FOUND, "there is no pipeline of this name\n").into_response();
    };
    let letters = pipeline.status().open_letters;
    for file in found["files"].as_array_mut().into_iter().flatten() {
        add_open_letters(file, &letters);
    }
    Json(found).into_response()
}
