//! The status page in headless Chromium.

use std::fs;
use std::process::Command;
use std::thread;

use reqwest::header::HOST;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{
    Broker, Pipeline, Process, csv, csv_rows, eventually, free_ports, http, jsonl,
};

/// A WebDriver session.
struct Browser {
    session: String,
    _driver: Process,
    _profile: TempDir,
}

impl Browser {
    fn open(url: &str) -> Self {
        let port = free_ports(1);
        let driver = Process::spawn(Command::new("chromedriver").arg(format!("--port={port}")));
        let base = format!("http://127.0.0.1:{port}");
        eventually("chromedriver", || http().get(format!("{base}/status")).send().is_ok());

        let profile = TempDir::new().unwrap();
        let profile_flag = format!("--user-data-dir={}", profile.path().display());
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            &profile_flag,
        ];
        // Chromium's sandbox refuses to start as root.
        flags.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let wishes = json!({ "alwaysMatch": { "goog:chromeOptions": { "args": flags } } });
        let created = post(&format!("{base}/session"), json!({ "capabilities": wishes }));
        let session = format!("{base}/session/{}", created["sessionId"].as_str().unwrap());

        let browser = Self { session, _driver: driver, _profile: profile };
        post(&format!("{}/url", browser.session), json!({ "url": url }));
        browser
    }

    fn evaluate(&self, expression: &str) -> Value {
        let script = json!({ "script": format!("return {expression}"), "args": [] });
        post(&format!("{}/execute/sync", self.session), script)
    }

    fn text(&self) -> String {
        self.evaluate("document.body.innerText").as_str().unwrap().to_owned()
    }

    #[track_caller]
    fn await_text(&self, text: &str) {
        eventually(&format!("{text:?} on the page"), || self.text().contains(text));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if thread::panicking() {
            // A second panic on this thread would end every test.
            let text = thread::scope(|threads| threads.spawn(|| self.text()).join());
            println!("--- the page\n{}", text.unwrap_or_default());
        }
        // Killing the driver alone would leave the browser running.
        let _ = http().delete(&self.session).send();
    }
}

fn post(url: &str, body: Value) -> Value {
    let mut answer: Value = http().post(url).json(&body).send().unwrap().json().unwrap();
    assert!(answer["value"]["error"].is_null(), "{answer}");
    answer["value"].take()
}

#[test]
fn counts_move_dead_letters_appear_and_markup_stays_text() {
    let pipeline =
        Pipeline::with("columns = [{ name = 'id', type = 'integer' }]\nscan_interval = '1s'");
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
