//! No file is cut short or removed while it is still being written.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::thread;
use std::time::Duration;

use serde_json::json;

use crate::support::{
    Daemon, Mount, Pipeline, Process, assert_same, csv, csv_rows, eventually, jsonl, open_to_append,
};

/// The last amount is cut between the two.
const FIRST_PART: &str = "id,amount\n0,1.5\n1,1234";
const SECOND_PART: &str = "5.67\n";

#[track_caller]
fn expect_whole_amounts(pipeline: &Pipeline) {
    let expected = [json!({"id": 0, "amount": 1.5}), json!({"id": 1, "amount": 12345.67})];
    assert_same(&pipeline.await_records(2), expected);
    assert_same(&pipeline.dead_letters(), []);
}

/// Gives the daemon time to do what it should not.
fn linger() {
    thread::sleep(Duration::from_secs(2));
}

fn unset_settle(pipeline: &Pipeline) {
    pipeline.edit_config(|config| {
        config["pipelines"][Pipeline::NAME].as_table_mut().unwrap().remove("settle");
    });
}

#[test]
fn an_old_marker_releases_a_file_but_does_not_vouch_for_it() {
    for (setting, marker) in [("{name}.ok", "a.csv.ok"), ("_SUCCESS", "_SUCCESS")] {
        let pipeline = Pipeline::with(&format!("done_marker = '{setting}'\nsettle = '1h'"));
        pipeline.write(marker, "");
        let _daemon = pipeline.start();
        pipeline.write("a.csv", FIRST_PART);
        linger();
        pipeline.append("a.csv", SECOND_PART);
        expect_whole_amounts(&pipeline);
    }
}

#[test]
fn a_visible_writer_outweighs_a_marker() {
    let pipeline = Pipeline::with("done_marker = '{name}.ok'\nafter = 'delete'");
    let mut writer = open_to_append(&pipeline.path("a.csv"));
    writer.write_all(FIRST_PART.as_bytes()).unwrap();
    pipeline.write("a.csv.ok", "");
    let _daemon = pipeline.start();
    linger();
    writer.write_all(SECOND_PART.as_bytes()).unwrap();
    drop(writer);
    expect_whole_amounts(&pipeline);
    eventually("the deletion", || !pipeline.path("a.csv").exists());
}

#[test]
fn a_shared_marker_leaves_with_the_last_of_its_files() {
    let pipeline = Pipeline::with("done_marker = '{stem}.ok'\nafter = 'delete'");
    pipeline.write("a.csv", csv(0..10));
    let mut writer = open_to_append(&pipeline.path("a.jsonl"));
    pipeline.write("a.ok", "");
    let _daemon = pipeline.start();
    eventually("the first deletion", || !pipeline.path("a.csv").exists());
    assert!(pipeline.path("a.ok").exists());

    writer.write_all(jsonl(10..20).as_bytes()).unwrap();
    drop(writer);
    pipeline.expect_ids_in_any_order(0..20);
    eventually("an empty inbox", || fs::read_dir(pipeline.inbox()).unwrap().count() == 0);
}

#[test]
fn once_waits_for_a_settle_that_is_set() {
    let pipeline = Pipeline::with("settle = '6s'\nafter = 'delete'");
    pipeline.write("a.csv", FIRST_PART);
    let mut once = Process::spawn(&mut pipeline.command(&["run", "--once"]));
    linger();
    pipeline.append("a.csv", SECOND_PART);
    once.wait().success();
    expect_whole_amounts(&pipeline);
    assert!(!pipeline.path("a.csv").exists());
}

#[test]
fn once_names_the_files_that_it_does_not_wait_for() {
    let pipeline = Pipeline::with("settle = '1h'\nafter = 'delete'");
    pipeline.write("a.csv", csv(0..10) + "10,no line end");
    let once = pipeline.tailsift(&["run", "--once"]).success();
    assert!(once.stderr.contains("a.csv is left for the next run"), "{once:?}");
    pipeline.expect_ids(0..10);
    assert!(pipeline.path("a.csv").exists());
}

#[test]
fn a_file_that_is_filled_out_of_order_is_sent_once() {
    let pipeline = Pipeline::with("");
    let file = File::create(pipeline.path("a.log")).unwrap();
    file.write_all_at(b"one\n", 0).unwrap();
    file.write_all_at(b"three\n", 8).unwrap();
    let _daemon = pipeline.start();
    pipeline.await_records(1);
    file.write_all_at(b"two\n", 4).unwrap();
    drop(file);
    pipeline.await_state("a.log", "finished");
    assert_same(&pipeline.records(), ["one", "two", "three"].map(|line| json!({ "line": line })));
}

#[test]
fn the_hole_that_copytruncate_leaves_is_not_waited_for() {
    let pipeline = Pipeline::with("settle = '1h'");
    let file = File::create(pipeline.path("a.jsonl")).unwrap();
    file.write_all_at(jsonl(0..10).as_bytes(), 1 << 20).unwrap();
    pipeline.run_once();
    pipeline.expect_ids(0..10);
}

#[test]
fn a_file_of_nothing_but_dead_letters_is_not_deleted() {
    let pipeline = Pipeline::with("after = 'delete'");
    pipeline.write("bad.jsonl", "not\njson\n");
    pipeline.write("header.csv", csv(0..0));
    pipeline.run_once();
    assert_eq!(pipeline.dead_letters().len(), 2);
    assert!(pipeline.path("bad.jsonl").exists() && !pipeline.path("header.csv").exists());
}

#[test]
fn a_partial_file_is_read_under_its_final_name() {
    let pipeline = Pipeline::with("");
    pipeline.write("a.csv.partial", csv(0..10));
    pipeline.run_once();
    pipeline.append("a.csv.partial", csv_rows(10..20));
    fs::rename(pipeline.path("a.csv.partial"), pipeline.path("a.csv")).unwrap();
    pipeline.run_once();
    pipeline.expect_ids(0..20);
}

#[test]
fn a_writer_behind_a_fuse_mount_under_the_source_keeps_its_file() {
    let pipeline = Pipeline::with("after = 'delete'\nscan_interval = '200ms'");
    unset_settle(&pipeline);
    let mount = Mount::at(&pipeline, &pipeline.path("share"));
    let mut writer = open_to_append(&mount.behind.join("a.csv"));
    writer.write_all(FIRST_PART.as_bytes()).unwrap();
    pipeline.write("local.csv", csv(0..0));
    let _daemon = pipeline.start();
    // The local file shows that the default for visible writers has run out.
    eventually("the local file's deletion", || !pipeline.path("local.csv").exists());
    linger();
    assert!(mount.behind.join("a.csv").exists());
    writer.write_all(SECOND_PART.as_bytes()).unwrap();
    expect_whole_amounts(&pipeline);
}

#[test]
fn two_nodes_share_a_fuse_mount() {
    let pipeline = Pipeline::with("scan_interval = '200ms'");
    let mount = Mount::at(&pipeline, &pipeline.inbox());
    let _daemons = ["a", "b"].map(|node| {
        let mut daemon =
            Daemon::spawn(&mut pipeline.command(&["run", "--set", &format!("node={node}")]));
        daemon.await_ready();
        daemon
    });
    fs::write(mount.behind.join("a.csv"), csv(0..10)).unwrap();
    pipeline.await_state("a.csv", "finished");
    linger();
    pipeline.expect_ids(0..10);
}

#[test]
fn a_single_run_waits_for_a_file_that_is_newer_than_its_marker() {
    let pipeline = Pipeline::with("done_marker = '{name}.ok'\nafter = 'delete'");
    unset_settle(&pipeline);
    pipeline.write("a.csv.ok", "");
    std::thread::sleep(std::time::Duration::from_millis(50));
    let content = csv(0..4);
    let (first, rest) = content.split_at(content.len() - 3);
    pipeline.write("a.csv", first);
    std::thread::scope(|scope| {
        scope.spawn(|| pipeline.run_once());
        pipeline.await_records(3);
        pipeline.append("a.csv", rest);
    });
    assert_eq!(pipeline.records().len(), 4);
    assert!(pipeline.dead_letters().is_empty() && !pipeline.path("a.csv").exists());
}
