//! Many nodes that share a progress topic.

use std::collections::BTreeSet;
use std::fs;

use crate::support::{Message, Pipeline, Process, csv, csv_rows, eventually, http};

/// Makes the fleet so large that a node leaves partition 0.
fn add_nodes(pipeline: &Pipeline, count: u32) {
    for number in 0..count {
        let key = format!("claim/{}/other-{number}", Pipeline::NAME);
        pipeline.kafka.produce(
            &pipeline.progress_topic(),
            key.as_bytes(),
            br#"{"v":1,"instance":1}"#,
        );
    }
}

fn key(message: &Message) -> &str {
    str::from_utf8(message.key.as_deref().unwrap()).unwrap()
}

/// The partition that the node's first run names.
fn partition(pipeline: &Pipeline, node: &str) -> i32 {
    let records = pipeline.kafka.read(&pipeline.progress_topic());
    let last = records.iter().rfind(|record| key(record) == format!("beginning/main/{node}/0"));
    last.unwrap().json()["partition"].as_i64().unwrap_or(0) as i32
}

fn node_with_files(count: u64) -> Pipeline {
    let pipeline = Pipeline::with("");
    pipeline.set_global("node = 'host'");
    (0..count).for_each(|id| pipeline.write(&format!("{id}.csv"), csv(id..id + 1)));
    pipeline.run_once();
    pipeline
}

#[test]
fn a_node_of_a_large_fleet_moves_its_positions_and_reads_no_other_partition() {
    let pipeline = node_with_files(3);
    let topic = pipeline.progress_topic();
    add_nodes(&pipeline, 7);
    pipeline.run_once();
    assert_eq!(pipeline.kafka.partitions(&topic), [0], "eight nodes stay together");

    add_nodes(&pipeline, 8);
    assert_eq!(pipeline.run_once()["read"], 0);
    let own = partition(&pipeline, "host");
    assert!(own > 0 && pipeline.kafka.partitions(&topic).len() == 3);
    // A lane that read this would stop.
    pipeline.kafka.produce_to(&topic, 3 - own, b"unknown/kind", b"{}");
    let mut daemon = pipeline.start();
    let in_first = pipeline.kafka.written_probe(&topic);
    let before = in_first();
    pipeline.append("0.csv", csv_rows(3..4));
    pipeline.expect_ids_in_any_order(0..4);
    daemon.await_metric("commits_total", &[], 3.0);
    assert_eq!(in_first(), before, "neither positions nor heartbeats go to partition 0");
    daemon.kill();
    assert_eq!(pipeline.run_once()["read"], 0);

    // Release 0.1.0 stops at a later version of a position, and would otherwise find none.
    let records = pipeline.kafka.read(&topic);
    let mut seen = BTreeSet::new();
    let latest = records.iter().rev().filter(|one| one.partition == 0 && seen.insert(key(one)));
    let left = latest.filter(|one| key(one).starts_with("file/") && !one.is_tombstone);
    assert_eq!(Vec::from_iter(left.map(|one| one.json()["v"].clone())), [2]);
}

#[test]
fn the_commands_and_the_page_find_positions_that_have_moved() {
    let pipeline = node_with_files(3);
    add_nodes(&pipeline, 8);
    let mut daemon = pipeline.start();
    assert!(partition(&pipeline, "host") > 0);
    pipeline.write("3.csv", csv(3..4));
    pipeline.await_state("3.csv", "finished");
    assert_eq!(pipeline.files().len(), 4);
    eventually("the page's search", || {
        let found = http().get(daemon.url("/files.json?pipeline=main&q=csv")).send().unwrap();
        found.json::<serde_json::Value>().unwrap()["total"] == 4
    });
    pipeline.tailsift(&["audit"]).success();
    pipeline.tailsift(&["files", "rewind", "1.csv"]).success();
    pipeline.expect_ids_in_any_order((0..4).chain(1..2));
    daemon.terminate();

    let refusal = pipeline.tailsift(&["run", "--once", "--set", "node=renamed"]).exited_with(1);
    assert!(refusal.stderr.contains("node = \"host\""), "{}", refusal.stderr);

    fs::remove_file(pipeline.path("2.csv")).unwrap();
    pipeline.tailsift(&["reset", "--yes"]).success();
    assert_eq!(pipeline.files().iter().filter(|file| !file["id"].is_null()).count(), 0);
    assert_eq!(pipeline.run_once()["read"], 3);
}

#[test]
fn kills_during_the_move_send_nothing_again() {
    const FILES: u64 = 2000;
    let pipeline = node_with_files(FILES);
    add_nodes(&pipeline, 8);
    let (topic, kafka) = (pipeline.progress_topic(), &pipeline.kafka);
    kafka.add_partitions(&topic, 3);
    // The first kill comes among the copies, and the second among the deletions.
    for partitions in [1..3, 0..1] {
        let probes =
            Vec::from_iter(partitions.map(|number| kafka.written_probe_of(&topic, number)));
        let written = || probes.iter().map(|probe| probe()).sum::<i64>();
        let before = written();
        let mut daemon = pipeline.spawn();
        eventually("the move", || (0..100).any(|_| written() > before + 300));
        daemon.kill();
        if partition(&pipeline, "host") > 0 {
            break;
        }
    }
    pipeline.append("0.csv", csv_rows(FILES..FILES + 1));
    assert_eq!(pipeline.run_once()["read"], 1);
    pipeline.expect_ids_in_any_order(0..FILES + 1);
}

#[test]
fn a_copy_that_an_interrupted_move_has_left_does_not_count() {
    let pipeline = node_with_files(1);
    let topic = pipeline.progress_topic();
    let records = pipeline.kafka.read(&topic);
    let mut stale = records.iter().rfind(|one| key(one).starts_with("file/")).unwrap().json();
    stale["path"] = pipeline.path("forgotten.csv").to_str().unwrap().into();
    pipeline.kafka.add_partitions(&topic, 2);
    let stale = stale.to_string();
    pipeline.kafka.produce_to(&topic, 1, b"file/main/host/0000000000000007", stale.as_bytes());
    add_nodes(&pipeline, 8);

    pipeline.set_global("kafka.create_topics = false");
    let log = pipeline.tailsift(&["run", "--once"]).success().stderr;
    assert!(log.contains("give it 3 partitions"), "{log}");
    assert_eq!((partition(&pipeline, "host"), pipeline.files().len()), (1, 1));
    pipeline.expect_ids(0..1);
}

#[test]
fn nodes_that_start_together_all_move_and_send_each_record_once() {
    for delivery in ["exactly_once", "at_least_once"] {
        let pipeline = Pipeline::with("");
        pipeline.set_global(&format!("kafka.delivery = '{delivery}'"));
        let start_all = || {
            let start = |number: u64| {
                let (node, source) = (format!("node=n{number}"), format!("source=inbox/{number}"));
                let arguments = ["run", "--once", "--set", &node, "--set", &source];
                Process::spawn(pipeline.command(&arguments).current_dir(pipeline.directory()))
            };
            Vec::from_iter((0..12).map(start)).iter_mut().for_each(|run| _ = run.wait().success());
        };
        (0..12).for_each(|id| pipeline.write(&format!("{id}/a.csv"), csv(id..id + 1)));
        start_all();
        for round in 1..3 {
            let ids = 12 * round..12 * (round + 1);
            ids.for_each(|id| pipeline.append(&format!("{}/a.csv", id % 12), csv_rows(id..id + 1)));
            start_all();
        }
        pipeline.expect_ids_in_any_order(0..36);
        assert!((0..12).all(|number| partition(&pipeline, &format!("n{number}")) > 0));
    }
}

#[test]
fn the_first_run_of_a_new_pipeline_in_a_large_fleet_stores_its_memory_first() {
    let pipeline = node_with_files(1);
    add_nodes(&pipeline, 8);
    pipeline.add_neighbour("new");
    pipeline.set_global(&format!("pipelines.new.topic = '{}'", pipeline.topic));
    pipeline.run_once();
    // Another node that read between the two would take the pipeline for one of release 0.1.0.
    let records = pipeline.kafka.read(&pipeline.progress_topic());
    let first = |prefix| records.iter().position(|one| key(one).starts_with(prefix)).unwrap();
    assert!(first("types/new/") < first("beginning/new/"));
}

#[test]
fn a_node_that_moves_is_no_sign_that_a_silent_one_is_alive() {
    let pipeline = node_with_files(0);
    pipeline.write("a.csv", csv(0..20_000));
    add_nodes(&pipeline, 8);
    pipeline.run_once();
    let (topic, own) = (pipeline.progress_topic(), partition(&pipeline, "host"));
    let records = pipeline.kafka.read(&topic);
    let first_run = &records.iter().rfind(|one| key(one) == "beginning/main/host/0").unwrap().value;
    let heartbeat = br#"{"v":1,"time":"2027-01-01T00:00:00Z","interval_seconds":6}"#;
    pipeline.kafka.produce_to(&topic, own, b"heartbeat/main/host/0", heartbeat);
    let mut unmoved: serde_json::Value = serde_json::from_slice(first_run).unwrap();
    unmoved["partition"] = 0.into();
    pipeline.kafka.produce(&topic, b"beginning/main/other-0/0", unmoved.to_string().as_bytes());

    // The same files on a new machine have other inodes.
    fs::copy(pipeline.path("a.csv"), pipeline.path(".copy")).unwrap();
    fs::rename(pipeline.path(".copy"), pipeline.path("a.csv")).unwrap();
    let mut renamed =
        Process::spawn(&mut pipeline.command(&["run", "--once", "--set", "node=new"]));
    renamed.await_log("this first run waits");
    pipeline.kafka.produce(&topic, b"beginning/main/other-0/0", first_run);
    assert!(renamed.wait().exited_with(1).stderr.contains("was already read"));
}
