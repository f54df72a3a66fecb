//! The metrics, dashboards and alerts, against the real Prometheus and against the manual.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use regex::Regex;
use reqwest::Url;
use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::{Value, json};

use crate::support::{
    Daemon, Feed, Pipeline, Process, TIMEOUT, csv, eventually, free_address, http, python,
    repository, run,
};

/// A daemon that has published, refused and finished something, so that every series exists.
fn seasoned_daemon(pipeline: &Pipeline) -> Daemon {
    pipeline.set("expect.every = '1h'");
    pipeline.set(&format!("routes = [{{ when.id = 0, topic = '{}-first' }}]", pipeline.topic));
    let daemon = pipeline.start();
    pipeline.write("a.csv", csv(0..10) + "a,bad,row\n");
    daemon.await_metric("files_finished_total", &[], 1.0);
    daemon.await_metric("expected_files_missing", &[], 0.0);
    daemon.await_metric("dead_letters_open", &[], 1.0);
    daemon
}

fn dashboards() -> Vec<PathBuf> {
    let files = fs::read_dir(repository("dashboards")).unwrap().map(|entry| entry.unwrap().path());
    let found: Vec<_> = files.filter(|path| path.extension() == Some("json".as_ref())).collect();
    assert!(found.len() >= 2);
    found
}

fn collect_queries<'a>(part: &'a Value, queries: &mut Vec<&'a str>) {
    match part {
        Value::Array(items) => items.iter().for_each(|item| collect_queries(item, queries)),
        Value::Object(fields) => {
            queries.extend(fields.get("expr").and_then(Value::as_str));
            fields.values().for_each(|field| collect_queries(field, queries));
        }
        _ => {}
    }
}

/// Fills in variables as Grafana would, with everything selected.
fn interpolate(query: &str) -> String {
    let durations = Regex::new(r"\$\{?__(rate_interval|interval|range)\}?").unwrap();
    let selections = Regex::new(r"\$\{?(instance|pipeline|kind)\}?").unwrap();
    selections.replace_all(&durations.replace_all(query, "1m"), ".*").into_owned()
}

#[test]
fn every_query_of_every_panel_returns_data() {
    let pipeline = Pipeline::with("");
    let daemon = seasoned_daemon(&pipeline);
    let _feed = Feed::start(pipeline.path("app.jsonl"));

    let (address, config) = (free_address(), pipeline.directory().join("prometheus.yml"));
    let job = json!({
        "job_name": "tailsift",
        "scrape_interval": "250ms",
        "static_configs": [{ "targets": [daemon.address] }],
    });
    let rules = repository("dashboards/alerts.yml");
    let settings = json!({ "scrape_configs": [job], "rule_files": [rules] });
    fs::write(&config, settings.to_string()).unwrap();
    let mut command = Command::new("prometheus");
    command.arg("--config.file").arg(config).args(["--web.listen-address", &address]);
    command.arg("--storage.tsdb.path").arg(pipeline.directory().join("prometheus"));
    let _prometheus = Process::spawn(&mut command);

    let has_data = |query: &str| {
        let endpoint = format!("http://{address}/api/v1/query");
        let url = Url::parse_with_params(&endpoint, [("query", query)]).unwrap();
        let Ok(answer) = http().get(url).send().and_then(|response| response.json::<Value>())
        else {
            return false;
        };
        assert_eq!(answer["status"], "success", "{query}: {answer}");
        answer["data"]["result"].as_array().unwrap().iter().any(|row| row["value"][1] != "NaN")
    };
    eventually("the first scrape", || has_data("tailsift_pipeline_up"));
    pipeline.write("b.csv", csv(0..10) + "a,bad,row\n");

    for path in dashboards() {
        let dashboard: Value = serde_json::from_reader(File::open(&path).unwrap()).unwrap();
        let mut queries = Vec::new();
        collect_queries(&dashboard["panels"], &mut queries);
        assert!(!queries.is_empty(), "{path:?} has no queries");
        for query in queries.into_iter().map(interpolate) {
            eventually(&format!("data from {query}"), || has_data(&query));
        }
    }
}

#[test]
fn the_dashboards_fit_grafanas_model() {
    for path in dashboards() {
        assert_eq!(run(python("check_dashboard.py").arg(&path)).success().stdout, "", "{path:?}");
    }
}

#[test]
fn promtool_finds_no_fault_in_the_metrics() {
    let pipeline = Pipeline::with("");
    let scrape = pipeline.directory().join("scrape");
    fs::write(&scrape, seasoned_daemon(&pipeline).metrics().text).unwrap();
    let mut check = Command::new("promtool");
    let verdict = check.args(["check", "metrics"]).stdin(File::open(scrape).unwrap()).output();
    let verdict = verdict.expect("promtool");
    assert!(verdict.status.success(), "{}", String::from_utf8_lossy(&verdict.stderr));
}

#[test]
fn the_alerts_fire_and_stay_quiet_when_they_should() {
    let cases = repository("dashboards/alerts.test.yml");
    run(Command::new("promtool").args(["test", "rules"]).arg(cases)).success();
}

#[test]
fn the_manual_and_the_alerts_name_the_metrics_that_exist() {
    let pipeline = Pipeline::with("");
    let metrics = seasoned_daemon(&pipeline).metrics();
    let mut served = metrics.names();
    served.retain(|name| name.starts_with("tailsift_"));

    let name = Regex::new(r"\b(tailsift_[a-z_]+?)(_bucket|_sum|_count)?\b").unwrap();
    let named_in = |file| -> BTreeSet<String> {
        let text = fs::read_to_string(repository(file)).unwrap();
        name.captures_iter(&text).map(|found| found[1].to_owned()).collect()
    };
    assert_eq!(named_in("docs/metrics.md"), served.iter().map(|name| name.to_string()).collect());
    for used in named_in("dashboards/alerts.yml") {
        assert!(served.contains(used.as_str()), "an alert uses {used}");
    }
}

#[test]
fn known_series_start_at_zero() {
    let pipeline = Pipeline::with("");
    let metrics = pipeline.start().metrics();
    let series = [
        ("records_published_total", ("pipeline", Pipeline::NAME)),
        ("lost_bytes_total", ("pipeline", Pipeline::NAME)),
        ("dead_letters_total", ("kind", "too_large")),
        ("records_dropped_total", ("kind", "field_count")),
        ("record_warnings_total", ("kind", "rule_violation")),
        ("files", ("state", "failed")),
    ];
    for (name, label) in series {
        assert_eq!(metrics.sum(name, &[label]), 0.0, "{name}");
    }
}

#[test]
fn idle_connections_stop_neither_the_reading_nor_a_scrape() {
    const MAX_DESCRIPTORS: u64 = 256;
    let pipeline = Pipeline::with("");
    let daemon = pipeline.start();
    let limit = Rlimit { current: Some(MAX_DESCRIPTORS), maximum: Some(MAX_DESCRIPTORS) };
    prlimit(Pid::from_raw(daemon.id().cast_signed()), Resource::Nofile, limit).unwrap();
    let connect = |_| TcpStream::connect(&daemon.address).unwrap();
    let _idle = Vec::from_iter((0..MAX_DESCRIPTORS + 50).map(connect));

    let began = Instant::now();
    assert!(daemon.answers("/metrics"));
    assert!(began.elapsed() < Duration::from_secs(5), "the scrape waited for a timeout");
    pipeline.write("a.csv", csv(0..10));
    pipeline.expect_ids(0..10);
}

#[test]
fn a_connection_without_a_whole_request_is_closed() {
    let pipeline = Pipeline::with("");
    let daemon = pipeline.start();
    let connections = ["", "GET /metrics HTTP/1.1\r\n"].map(|beginning| {
        let mut connection = TcpStream::connect(&daemon.address).unwrap();
        connection.write_all(beginning.as_bytes()).unwrap();
        connection
    });
    for mut connection in connections {
        connection.set_read_timeout(Some(TIMEOUT)).unwrap();
        assert_eq!(connection.read(&mut [0]).unwrap(), 0);
    }
}
