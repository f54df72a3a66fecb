//! The history topic, `replaces`, `ignore_older` and `rate_limit`.

use std::fs::File;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use serde_json::Value;

use crate::support::{Pipeline, Store, csv, csv_rows, eventually, open_to_append, unique_name};

fn history_topic(pipeline: &Pipeline) -> String {
    format!("{}.history", pipeline.topic)
}

#[test]
fn the_history_has_an_entry_for_the_load_and_one_for_the_removal() {
    let pipeline = Pipeline::with("after = 'delete'\nhistory = '2d'");
    pipeline.write("a.csv", csv(0..3));
    pipeline.run_once();
    let topic = history_topic(&pipeline);
    assert_eq!(pipeline.kafka.topic_setting(&topic, "retention.ms"), "172800000");
    let entries = pipeline.kafka.read_json(&topic);
    assert_eq!(
        Vec::from_iter(entries.iter().map(|entry| &entry["event"])),
        ["finished", "deleted"]
    );
    assert!(entries[1]["arrived"].is_string() && entries[1]["loaded"].is_string());

    pipeline.set("history = '3d'");
    let warning = pipeline.tailsift(&["run", "--once"]).success().stderr;
    assert!(warning.contains("set its retention.ms to 259200000"), "{warning}");
}

#[test]
fn only_accept_needs_the_history_and_a_topic_with_another_use_is_left_alone() {
    let pipeline = Pipeline::with("after = 'delete'");
    let topic = history_topic(&pipeline);
    pipeline.kafka.create_topic(&topic, 1, &[]);
    pipeline.kafka.produce(&topic, b"key", b"{}");
    pipeline.write("a.csv", csv(0..3));
    let warning = pipeline.tailsift(&["run", "--once"]).success().stderr;
    assert!(warning.contains("no history is kept") && warning.contains("not tailsift's"));
    pipeline.tailsift(&["check"]).success();
    pipeline.expect_ids(0..3);
    assert_eq!(pipeline.kafka.read(&topic).len(), 1);

    pipeline.set("accept = {}");
    pipeline.tailsift(&["check"]).exited_with(1);
}

#[test]
fn an_event_names_the_file_that_it_replaces() {
    for store in [Store::directory(), Store::s3()] {
        for after in ["keep", "delete"] {
            let topic = unique_name("events");
            let pipeline = store.pipeline(&format!("after = '{after}'\nevents_topic = '{topic}'"));
            store.put("in/a.csv", csv(0..3));
            pipeline.run_once();
            let _daemon = pipeline.start();
            for (count, ids) in [(2, 10..13), (3, 20..23)] {
                eventually("the file to leave", || after == "keep" || !store.has("in/a.csv"));
                store.put("in/a.csv", csv(ids));
                pipeline.kafka.await_json(&topic, count);
            }
            let events = pipeline.kafka.read_json(&topic);
            let replaced = Vec::from_iter(events.iter().map(|event| &event["replaces"]));
            assert_eq!(replaced, [&Value::Null, &events[0]["file"], &events[1]["file"]], "{after}");
        }
    }
}

#[test]
fn old_files_are_counted_and_not_begun_but_one_that_was_begun_is_read_to_its_end() {
    let pipeline = Pipeline::with("ignore_older = '1d'\nscan_interval = '200ms'");
    let make_old = |name| {
        let time = SystemTime::now() - Duration::from_secs(2 * 24 * 3600);
        File::open(pipeline.path(name)).unwrap().set_modified(time).unwrap();
    };
    pipeline.write("begun.csv", csv(0..3));
    pipeline.run_once();
    pipeline.append("begun.csv", csv_rows(3..6));
    pipeline.write("old.csv", csv(10..13));
    ["begun.csv", "old.csv"].into_iter().for_each(make_old);
    let daemon = pipeline.start();
    assert_eq!(daemon.await_metric("files_ignored", &[], 1.0), 1.0);
    pipeline.expect_ids(0..6);

    pipeline.append("old.csv", csv_rows(13..14));
    pipeline.expect_ids((0..6).chain(10..14));
    eventually("the count to fall", || daemon.metrics().sum("files_ignored", &[]) == 0.0);
}

#[test]
fn start_at_the_end_passes_over_an_old_file_too() {
    let pipeline = Pipeline::with("start = 'end'\nignore_older = '1d'");
    pipeline.write("idle.csv", csv(0..3));
    let time = SystemTime::now() - Duration::from_secs(2 * 24 * 3600);
    File::open(pipeline.path("idle.csv")).unwrap().set_modified(time).unwrap();
    pipeline.run_once();
    pipeline.append("idle.csv", csv_rows(3..4));
    pipeline.run_once();
    pipeline.expect_ids(3..4);
}

#[test]
fn a_file_arrives_anew_when_it_is_extended_or_repaired() {
    let trailer = r"format.trailer = '^END,(?<count>\d+)$'";
    let counted = |rows, count| format!("{}END,{count}\n", csv(0..rows));
    let cut = csv(0..3).len() + 1;
    for (settings, versions) in [
        ("", vec![csv(0..3), csv(0..5)[..cut].into(), csv(0..5)]),
        (trailer, vec![counted(3, 3), counted(5, 5)]),
        (trailer, vec![counted(3, 5), counted(5, 5)]),
        (trailer, vec![counted(5, 6), counted(5, 5)]),
    ] {
        let pipeline = Pipeline::with(&format!("{settings}\nsettle = '200ms'"));
        pipeline.write("a.csv", &versions[0]);
        pipeline.tailsift(&["run", "--once"]);
        let arrived = || pipeline.files()[0]["arrived"].as_str().unwrap().parse::<Timestamp>();
        let first = arrived().unwrap();
        // The open file keeps a part of a line from being taken for a record.
        let writer = open_to_append(&pipeline.path("a.csv"));
        for version in &versions[1..] {
            std::fs::write(pipeline.path("a.csv"), version).unwrap();
            pipeline.tailsift(&["run", "--once"]);
        }
        drop(writer);
        pipeline.run_once();
        pipeline.expect_ids(0..5);
        assert!(arrived().unwrap() > first, "{versions:?}");
    }
}

#[test]
fn the_file_that_stopped_the_pipeline_says_so_until_it_is_loaded() {
    let pipeline = Pipeline::with("accept.max_bad = 1\non_error = 'fail'\nsettle = '200ms'");
    pipeline.write("a.csv", csv(0..3) + "1,2,3,4,5,6,7,8,9\n");
    for _ in 0..2 {
        let log = pipeline.tailsift(&["run", "--once"]).exited_with(1).stderr;
        assert!(log.contains("line 5") && !log.contains("has not settled"), "{log}");
        let list = pipeline.tailsift(&["files", "list"]).success().stdout;
        assert!(list.contains("it stopped the pipeline at line 5"), "{list}");
    }
    pipeline.set("on_error = 'dead_letter'");
    pipeline.run_once();
    pipeline.expect_ids(0..3);
    assert_eq!(pipeline.await_state("a.csv", "finished")["error"], Value::Null);
}

#[test]
fn a_limited_pipeline_holds_up_neither_another_nor_a_stop() {
    let pipeline = Pipeline::with("rate_limit = 100");
    let other = pipeline.add_neighbour("other");
    pipeline.write("a.csv", csv(0..50_000));
    let mut daemon = pipeline.start();
    pipeline.await_records(1);
    std::fs::write(pipeline.directory().join("other/a.csv"), csv(0..50_000)).unwrap();
    pipeline.kafka.await_json(&other, 50_000);
    daemon.terminate();
    assert!(pipeline.records().len() < 5000);

    pipeline.set("rate_limit = '1 GiB'");
    pipeline.run_once();
    pipeline.expect_ids(0..50_000);
}
