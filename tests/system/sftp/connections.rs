//! Crashes, and connections that are shared, dropped or silent.

use std::thread;

use tailsift::source::open;

use super::{add_twin, moving_to, names_in};
use crate::every_kind::survive_kills;
use crate::support::{Pipeline, Relay, Scratch, Sshd, Store, csv, eventually, pause, seeded_rng};

/// An address in the store, as it is reached through the relay.
fn relayed(store: &Store, relay: &Relay, text: &str) -> String {
    text.replace(&store.endpoint, &Sshd::url(relay.port))
}

fn pipeline_through(store: &Store, relay: &Relay, settings: &str) -> Pipeline {
    let settings = format!("source = '{}'\n{settings}", store.address("in/"));
    store.pipeline(&relayed(store, relay, &settings))
}

#[test]
fn kills_in_the_middle_of_a_file_lose_and_repeat_nothing() {
    const ROWS: u64 = 50_000;
    let scratch = Scratch::empty();
    let row = |id| format!("{{\"id\":{id},\"count\":{},\"name\":\"row {id}\"}}\n", id % 100);
    scratch.write("table.jsonl", String::from_iter((0..ROWS).map(row)));
    scratch.shell("convert table.jsonl table.{csv,parquet}; zip -q table.zip table.csv");
    thread::scope(|threads| {
        for name in ["table.csv", "table.zip", "table.parquet"] {
            let content = scratch.read(name);
            threads.spawn(move || {
                let store = Store::sftp();
                store.put(&format!("in/{name}"), content);
                survive_kills(&store.pipeline(""), ROWS);
            });
        }
    });
}

#[test]
fn kills_and_dropped_connections_between_any_two_steps_of_a_move_lose_and_repeat_nothing() {
    const FILES: u64 = 48;
    const ROWS: u64 = 100;
    let (store, mut rng) = (Store::sftp(), seeded_rng());
    let mut cuts = rng.fork();
    let relay = Relay::start(store.sshd().port, move || cuts.u64(6_000..24_000));
    let settings = format!("done_marker = '{{name}}.ok'\n{}", moving_to(&store, "done"));
    let pipeline = pipeline_through(&store, &relay, &settings);
    // A restart need not wait until the consumer group has missed the killed daemon.
    pipeline.set("shared = false");
    let content = |file| csv(file * ROWS..(file + 1) * ROWS);
    for round in 0..4 {
        for file in round * FILES / 4..(round + 1) * FILES / 4 {
            store.put(&format!("in/{file}.csv"), content(file));
            store.put(&format!("in/{file}.csv.ok"), "");
        }
        let (mut daemon, waiting) = (pipeline.start(), names_in(&store, "in"));
        eventually("a move to begin", || names_in(&store, "in") != waiting);
        pause(&mut rng, 0..20);
        daemon.kill();
    }
    let _daemon = pipeline.start();
    eventually("all moves", || names_in(&store, "in").is_empty());
    pipeline.expect_ids_in_any_order(0..FILES * ROWS);
    assert_eq!(names_in(&store, "done").len() as u64, 2 * FILES);
    for file in 0..FILES {
        assert_eq!(store.get(&format!("done/{file}.csv")).unwrap(), content(file).as_bytes());
    }
    assert!(relay.connections() > 5, "no connection was dropped");
}

#[test]
fn a_large_file_goes_on_where_its_connection_was_dropped() {
    let store = Store::sftp();
    let rows = (0..3_000).map(|id| format!("{id},{}\n", "x".repeat(6_000)));
    store.put("in/a.csv", format!("id,name\n{}", String::from_iter(rows)));
    let relay = Relay::start(store.sshd().port, || 12 << 20);
    let pipeline = pipeline_through(&store, &relay, "");
    let _daemon = pipeline.start();
    pipeline.expect_ids(0..3_000);
    assert!(relay.connections() > 1, "no connection was dropped");
}

#[test]
fn pipelines_share_one_connection() {
    let store = Store::sftp();
    let relay = Relay::start(store.sshd().port, || u64::MAX);
    let pipeline = pipeline_through(&store, &relay, "");
    let other_topic = add_twin(&pipeline, &relayed(&store, &relay, &store.address("other/")));
    store.put("in/a.csv", csv(0..10));
    store.put("other/a.csv", csv(0..10));
    let _daemon = pipeline.start();
    pipeline.expect_ids(0..10);
    pipeline.kafka.await_json(&other_topic, 10);
    assert_eq!(relay.connections(), 1);
}

#[test]
fn a_connection_that_falls_silent_is_replaced() {
    let store = Store::sftp();
    let relay = Relay::start(store.sshd().port, || u64::MAX);
    let mut location = store.location("in/");
    location.address = relayed(&store, &relay, &location.address);
    location.store.insert("timeout".into(), "3s".into());
    let source = open(&location).unwrap();
    source.wanted_files(1).unwrap();

    // The first new connection gets no greeting.
    relay.silence(1);
    for connections in [1, 2] {
        let error = source.wanted_files(1).unwrap_err().to_string();
        assert!(error.ends_with("did not answer within store.timeout"), "{error}");
        assert_eq!(relay.connections(), connections);
    }
    eventually("a listing", || source.wanted_files(1).is_ok());
}
