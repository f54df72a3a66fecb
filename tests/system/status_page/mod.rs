//! The status page and the report of `validate`, in a real browser.

mod attention;
mod browser;
mod dead_letters;
mod files;
mod report;

use std::fs;

use reqwest::header::HOST;
use serde_json::Value;

use self::browser::Browser;
use crate::support::{Broker, Pipeline, csv, csv_rows, eventually, http, jsonl};

const INTEGER_IDS: &str = "columns = [{ name = 'id', type = 'integer' }]";
const IMAGE: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\0";
/// The rules that `THREE_FAULTS` breaks.
const RULES: &str = "columns = [
    { name = 'id', type = 'integer' },
    { name = 'name', required = true },
    { name = 'n', type = 'integer', min = 1 },
]";
/// Its one row has three faults, and two right-to-left fields side by side.
const THREE_FAULTS: &str = "id,first,last,name,n\nten,אב,גד,,0\n";

/// Rows that `INTEGER_IDS` refuses.
fn bad_rows(count: usize) -> String {
    "ten,name\n".repeat(count)
}

#[test]
fn counts_move_dead_letters_appear_and_markup_stays_text() {
    let pipeline = Pipeline::with(&format!("{INTEGER_IDS}\nscan_interval = '1s'"));
    let daemon = pipeline.start();
    let browser = Browser::open(&daemon.url("/"));
    browser.await_text(&pipeline.topic);

    let file_name = "<img id=from-name src=x>.csv";
    pipeline.write(file_name, csv(0..12_345));
    browser.await_text("12,345");
    pipeline.append(file_name, csv_rows(12_345..23_456));
    browser.await_text("23,456");
    browser.await_text(file_name);

    let field = "<b id=from-record>ten</b>";
    pipeline.append(file_name, format!("{field},name\n"));
    browser.await_text("type_mismatch");
    browser.await_text(&format!("{field},name"));
    assert_eq!(browser.evaluate("document.querySelector('mark').textContent"), field);
    assert_eq!(browser.evaluate("document.querySelectorAll('#from-name, #from-record').length"), 0);

    fs::rename(pipeline.inbox(), pipeline.directory().join("elsewhere")).unwrap();
    browser.await_text("cannot list");

    let loaded = browser.evaluate("performance.getEntriesByType('resource').map(r => r.name)");
    for url in loaded.as_array().unwrap() {
        assert!(url.as_str().unwrap().starts_with(&daemon.url("/")), "loaded {url}");
    }
}

#[test]
fn filtered_and_routed_records_are_counted_and_a_sealed_record_is_not_shown() {
    let pipeline = Pipeline::with(
        "protect_key = 'sesame'\nskip_when.id.max = 2
         columns = [{ name = 'id', type = 'integer' }, { name = 'name', protect = 'hash' }]",
    );
    let routed = format!("{}-late", pipeline.topic);
    pipeline.set(&format!("routes = [{{ when.id.min = 8, topic = '{routed}' }}]"));
    pipeline.write("a.csv", csv(0..10) + "ten,confidential\n");
    let daemon = pipeline.start();
    let browser = Browser::open(&daemon.url("/"));
    for text in ["3 filtered", &format!("2 to {routed}"), "found [hidden]", "The record is sealed."]
    {
        browser.await_text(text);
    }
    assert_eq!(browser.evaluate("document.body.innerHTML.includes('confidential')"), false);
}

#[test]
fn on_loopback_the_page_answers_only_to_a_loopback_host() {
    let pipeline = Pipeline::with("");
    let daemon = pipeline.start();
    let status =
        |path, host| http().get(daemon.url(path)).header(HOST, host).send().unwrap().status();
    assert!(status("/", "localhost").is_success());
    assert!(status("/", "rebound.example").is_client_error());
    assert!(status("/metrics", "rebound.example").is_success());
}

#[test]
fn the_page_can_be_turned_off() {
    let pipeline = Pipeline::with("");
    pipeline.set_global("http.status_page = false");
    assert!(!pipeline.start().answers("/"));
}

#[test]
fn while_kafka_is_down_nothing_shows_as_published() {
    let mut broker = Broker::started();
    let pipeline = Pipeline::on(broker.kafka(), "settle = '0s'");
    let daemon = pipeline.start();
    broker.process().freeze();
    let content = jsonl(0..3_000);
    pipeline.write("a.jsonl", &content);

    let shown = || {
        let status: Value = http().get(daemon.url("/status.json")).send().unwrap().json().unwrap();
        status["pipelines"][0]["shown_files"][0].clone()
    };
    eventually("the file to be shown", || !shown().is_null());
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert_eq!((&shown()["state"], &shown()["published"]), (&"reading".into(), &0.into()));
    assert_eq!(daemon.metrics().sum("backlog_bytes", &[]), content.len() as f64);

    broker.process().wake();
    eventually("the commit", || shown()["state"] == "finished" && shown()["published"] == 3_000);
    assert_eq!(daemon.metrics().sum("backlog_bytes", &[]), 0.0);
}
