//! What becomes of a finished file: deletion, a move, an event.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use walkdir::WalkDir;

use crate::support::{
    Pipeline, assert_same, csv, csv_rows, eventually, jsonl, pause, run, seeded_rng, sorted,
    unique_name,
};

const FILES: u64 = 240;
const ROWS: u64 = 10;

/// Hidden ones too.
fn files_under(directory: &Path) -> Vec<PathBuf> {
    let entries = WalkDir::new(directory).into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()).collect()
}

fn await_empty_inbox(pipeline: &Pipeline) {
    eventually("an empty inbox", || files_under(&pipeline.inbox()).is_empty());
}

fn with_events(pipeline: &Pipeline) -> String {
    let topic = unique_name("events");
    pipeline.set(&format!("events_topic = '{topic}'"));
    topic
}

fn numbered_file(number: u64) -> (String, String) {
    (format!("day-{}/{number}.csv", number % 3), csv(number * ROWS..(number + 1) * ROWS))
}

fn assert_kills_disturb_nothing(pipeline: &Pipeline) {
    let mut rng = seeded_rng();
    let events_topic = with_events(pipeline);
    pipeline.set("settle = '20ms'");
    pipeline.set_global("kafka.commit_interval = '10ms'");
    for wave in Vec::from_iter(0..FILES).chunks(20) {
        let mut daemon = pipeline.start();
        for (name, content) in wave.iter().copied().map(numbered_file) {
            pipeline.write(&name, content);
            pause(&mut rng, 0..10);
        }
        pause(&mut rng, 0..60);
        daemon.kill();
    }
    let mut daemon = pipeline.start();
    await_empty_inbox(pipeline);
    eventually("the positions to be forgotten", || pipeline.has_removed_all());
    daemon.terminate();

    pipeline.expect_ids_in_any_order(0..FILES * ROWS);
    let path = |event: &Value| PathBuf::from(event["path"].as_str().unwrap());
    let announced = pipeline.kafka.read_json(&events_topic).iter().map(path).collect();
    let written = (0..FILES).map(|number| pipeline.path(&numbered_file(number).0)).collect();
    assert_same(&sorted(announced), sorted(written));
}

#[test]
fn deleting_survives_kills() {
    assert_kills_disturb_nothing(&Pipeline::with("after = 'delete'"));
}

#[test]
fn moving_survives_kills_and_keeps_relative_paths() {
    let pipeline = Pipeline::with("after = 'move'\nmove_to = 'archive'");
    assert_kills_disturb_nothing(&pipeline);
    let archive = pipeline.directory().join("archive");
    assert_eq!(files_under(&archive).len() as u64, FILES);
    for (name, content) in (0..FILES).map(numbered_file) {
        assert_eq!(fs::read_to_string(archive.join(name)).unwrap(), content);
    }
}

#[test]
fn a_move_never_overwrites_and_its_folder_is_not_read() {
    let pipeline = Pipeline::with("after = 'move'\nmove_to = 'inbox/done'");
    for content in [csv(0..10), csv(10..20)] {
        pipeline.write("a.csv", content);
        pipeline.run_once();
    }
    pipeline.expect_ids(0..20);
    assert_eq!(fs::read_to_string(pipeline.path("done/a.csv")).unwrap(), csv(0..10));
    let moved = files_under(&pipeline.path("done"));
    let contents = moved.iter().map(|file| fs::read_to_string(file).unwrap()).collect();
    assert_eq!(sorted(contents), [csv(0..10), csv(10..20)]);
}

#[test]
fn a_file_that_arrives_again_after_its_removal_is_new() {
    let pipeline = Pipeline::with("after = 'delete'");
    let mut daemon = pipeline.start();
    for _ in 0..2 {
        pipeline.write("a.csv", csv(0..10));
        await_empty_inbox(&pipeline);
    }
    daemon.terminate();
    pipeline.write("a.csv", csv(0..10));
    pipeline.run_once();
    pipeline.expect_ids((0..10).cycle().take(30));
}

#[test]
fn appends_that_race_with_the_deletion_are_not_lost() {
    let mut rng = seeded_rng();
    let pipeline = Pipeline::with("after = 'delete'\nsettle = '10ms'");
    pipeline.set_global("kafka.commit_interval = '1ms'");
    let _daemon = pipeline.start();
    for id in 0..100 {
        pipeline.append("a.jsonl", jsonl(id..id + 1));
        pause(&mut rng, 0..60);
    }
    await_empty_inbox(&pipeline);
    pipeline.expect_ids_in_any_order(0..100);
}

#[test]
fn a_file_that_takes_the_name_just_before_the_deletion_is_read() {
    let mut rng = seeded_rng();
    let pipeline = Pipeline::with("after = 'delete'\nsettle = '30ms'");
    pipeline.set_global("kafka.commit_interval = '1ms'");
    let daemon = pipeline.start();
    let staged = pipeline.directory().join("staged");
    for id in 0..50 {
        fs::write(&staged, jsonl(id..id + 1)).unwrap();
        fs::rename(&staged, pipeline.path("a.jsonl")).unwrap();
        daemon.await_metric("records_published_total", &[], (id + 1) as f64);
        pause(&mut rng, 0..40);
    }
    await_empty_inbox(&pipeline);
    pipeline.expect_ids(0..50);
}

#[test]
fn a_file_with_bytes_that_kafka_lacks_is_not_deleted() {
    let pipeline = Pipeline::with("after = 'delete'\nstart = 'end'");
    pipeline.write("skipped.csv", csv(0..10));
    pipeline.run_once();
    pipeline.append("skipped.csv", csv_rows(10..20));
    pipeline.write("cut.csv", format!("{}30,{}\n", csv(20..30), "x".repeat(2_000_000)));
    pipeline.write("whole.csv", csv(30..40) + "a,bad,row\n");
    pipeline.run_once();
    pipeline.run_once();

    pipeline.expect_ids_in_any_order(10..40);
    let left = sorted(files_under(&pipeline.inbox()));
    assert_eq!(left, [pipeline.path("cut.csv"), pipeline.path("skipped.csv")]);
}

#[test]
fn events_follow_a_files_last_record_and_carry_its_counts() {
    let pipeline = Pipeline::with("");
    let events_topic = with_events(&pipeline);
    pipeline.write("good.csv", csv(0..100_000) + "a,bad,row\n100000,no line end");
    let mut daemon = pipeline.start();

    let finished = pipeline.kafka.await_json(&events_topic, 1).remove(0);
    assert_eq!(pipeline.records().len(), 100_001);
    assert_eq!(finished["event"], "file_finished");
    assert_eq!(finished["path"], pipeline.path("good.csv").to_str().unwrap());
    assert!(finished["checksum"].is_string(), "{finished}");
    let counts = ["read", "published", "dead_lettered", "dropped"].map(|name| &finished[name]);
    assert_eq!(counts, [100_002, 100_001, 1, 0]);

    pipeline.write("broken.csv.gz", b"\x1f\x8b\x08\0\0\0\0\0\0\x03\xff\xff not deflate");
    let failed = pipeline.kafka.await_json(&events_topic, 2).remove(1);
    assert_eq!(failed["event"], "file_failed");
    assert_eq!(failed["path"], pipeline.path("broken.csv.gz").to_str().unwrap());

    daemon.terminate();
    pipeline.tailsift(&["run", "--once"]);
    assert_eq!(pipeline.kafka.read(&events_topic).len(), 2, "a restart repeated an event");
}

#[test]
fn a_move_to_a_full_disk_leaves_no_partial_copy_and_can_be_rewound() {
    let other_disk = tempfile::tempdir_in("/dev/shm").unwrap();
    let pipeline =
        Pipeline::with(&format!("after = 'move'\nmove_to = '{}'", other_disk.path().display()));
    pipeline.write("a.csv", csv(0..20_000));
    // A limit on the size of files fails a write as a full disk does.
    let tailsift = pipeline.command(&["run", "--once"]);
    let mut limited = Command::new("sh");
    limited.args(["-c", "trap '' XFSZ; ulimit -f 100; exec \"$@\"", "sh"]);
    run(limited.arg(tailsift.get_program()).args(tailsift.get_args())).exited_with(1);
    assert_same(&files_under(other_disk.path()), []);
    assert!(!pipeline.path("a.csv").exists(), "the file is still set aside");

    pipeline.tailsift(&["files", "rewind", pipeline.path("a.csv").to_str().unwrap()]).success();
    pipeline.run_once();
    pipeline.expect_ids((0..20_000).chain(0..20_000));
    assert_same(&files_under(&pipeline.inbox()), []);
    assert_eq!(fs::read_to_string(other_disk.path().join("a.csv")).unwrap(), csv(0..20_000));
}

#[test]
fn hard_links_are_sent_once_and_all_removed() {
    let pipeline = Pipeline::with("after = 'delete'\nsettle = '200ms'\nscan_interval = '100ms'");
    for id in 0..300 {
        let name = format!("a{id}.csv");
        pipeline.write(&name, csv(id..id + 1));
        fs::hard_link(pipeline.path(&name), pipeline.path(&format!("b{id}.csv"))).unwrap();
    }
    let mut daemon = pipeline.start();
    eventually("the removals", || fs::read_dir(pipeline.inbox()).unwrap().count() == 0);
    daemon.terminate();
    pipeline.expect_ids_in_any_order(0..300);
}
