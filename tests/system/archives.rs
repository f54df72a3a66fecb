//! Files that come back under a name or in a folder that does not lead to their position.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;
use std::thread;
use std::time::Duration;

use serde_json::Value;
use walkdir::WalkDir;

use crate::support::{
    Pipeline, Process, Scratch, csv, eventually, gzip, jsonl, pause, repository, run, seeded_rng,
    variable,
};

fn archives(pipeline: &Pipeline) -> usize {
    let entries = WalkDir::new(pipeline.inbox()).into_iter().flatten();
    entries.filter(|entry| entry.path().extension().is_some_and(|found| found == "gz")).count()
}

fn assert_logback_doubles_nothing(pattern: &str) {
    const LINES: u64 = 3_000;
    let (pipeline, mut rng) = (Pipeline::with("settle = '2s'"), seeded_rng());
    let mut daemon = pipeline.start();
    let mut java = Command::new("java");
    java.arg("-cp").arg(format!("{}/*", variable("TAILSIFT_TEST_LOGBACK_LIBS")));
    java.arg(repository("tests/system/peers/RotateWithLogback.java"));
    let mut logback = Process::spawn(
        java.arg(pipeline.path("app.log")).arg(pipeline.path(pattern)).arg(LINES.to_string()),
    );
    for rollovers in [3, 6] {
        eventually("rollovers", || archives(&pipeline) >= rollovers);
        pause(&mut rng, 0..500);
        daemon.kill();
        daemon = pipeline.start();
    }
    logback.wait().success();
    pipeline.await_records(LINES as usize);
    daemon.terminate();
    pipeline.run_once();
    pipeline.expect_ids_in_any_order(0..LINES);
}

#[test]
fn logback_with_spring_boots_names() {
    assert_logback_doubles_nothing("app.log.%d{yyyy-MM-dd}.%i.gz");
}

#[test]
fn logback_into_dated_folders() {
    assert_logback_doubles_nothing("%d{yyyy-MM,aux}/app-%d{yyyy-MM-dd}-%i.log.gz");
}

#[test]
fn logrotate_into_olddir() {
    for (source, directives) in [
        ("inbox", "compress\ncreate"),
        ("inbox", "compress\ncopytruncate"),
        ("inbox/*.log", "compress\ncreate"),
        ("inbox/*.log", "compress\ncopytruncate"),
        ("inbox/app.log", "create"),
    ] {
        let pipeline = Pipeline::with(&format!("source = '{source}'"));
        let config = pipeline.directory().join("logrotate.conf");
        let stanza = format!("rotate 5\nolddir old\ncreateolddir\n{directives}");
        fs::write(&config, format!("{} {{\n{stanza}\n}}\n", pipeline.path("app.log").display()))
            .unwrap();
        let rotate = || {
            let state = pipeline.directory().join("logrotate.state");
            run(Command::new("logrotate").args(["--force", "--state"]).arg(state).arg(&config))
                .success();
        };
        pipeline.write("app.log", jsonl(0..10));
        pipeline.run_once();
        pipeline.append("app.log", jsonl(10..20));
        rotate();
        pipeline.append("app.log", jsonl(20..30));
        let mut daemon = pipeline.start();
        pipeline.expect_ids_in_any_order(0..30);

        rotate();
        pipeline.append("app.log", jsonl(30..40));
        pipeline.await_records(40);
        daemon.terminate();
        pipeline.run_once();
        pipeline.expect_ids_in_any_order(0..40);
    }
}

#[test]
fn zeeks_archive_continues_the_log_that_has_just_vanished() {
    let pipeline = Pipeline::with("settle = '5s'");
    pipeline.write("current/conn.log", jsonl(0..10));
    let _daemon = pipeline.start();
    pipeline.expect_ids(0..10);
    pipeline.write("2026-03-14/conn.08:00:00-09:00:00.log.gz", gzip(jsonl(0..20)));
    thread::sleep(Duration::from_secs(1));
    fs::remove_file(pipeline.path("current/conn.log")).unwrap();
    pipeline.await_state("conn.08:00:00-09:00:00.log.gz", "finished");
    pipeline.expect_ids(0..20);
}

#[test]
fn an_export_that_begins_like_an_old_one_is_read_in_full() {
    let pipeline = Pipeline::with("");
    pipeline.write("stays.csv", csv(0..10));
    pipeline.write("goes.csv", csv(20..30));
    let _daemon = pipeline.start();
    pipeline.await_state("goes.csv", "finished");
    fs::remove_file(pipeline.path("goes.csv")).unwrap();
    thread::sleep(Duration::from_secs(3));

    pipeline.write("stays_2.csv.gz", gzip(csv(0..15)));
    pipeline.write("goes_2.csv.gz", gzip(csv(20..35)));
    pipeline.expect_ids_in_any_order([0..10, 0..15, 20..30, 20..35].into_iter().flatten());
}

#[test]
fn a_file_that_after_removed_is_no_original() {
    let pipeline = Pipeline::with("after = 'delete'");
    pipeline.write("orders.csv", csv(0..10));
    let _daemon = pipeline.start();
    eventually("the deletion", || !pipeline.path("orders.csv").exists());
    pipeline.write("orders_2.csv.gz", gzip(csv(0..15)));
    pipeline.expect_ids_in_any_order((0..10).chain(0..15));
}

#[test]
fn a_current_link_that_is_switched_back_sends_nothing_again() {
    let pipeline = Pipeline::with("source = 'inbox/current'");
    let switch_to = |release: &str| {
        symlink(release, pipeline.path("next")).unwrap();
        fs::rename(pipeline.path("next"), pipeline.path("current")).unwrap();
        pipeline.run_once();
    };
    pipeline.write("r1/other.csv", csv(0..10));
    pipeline.write("r2/other.csv", csv(10..20));
    pipeline.write("r1/longer.csv", csv(20..30));
    pipeline.write("r2/longer.csv", csv(20..40));
    for release in ["r1", "r2", "r1", "r2", "r1"] {
        switch_to(release);
    }
    pipeline.expect_ids_in_any_order(0..40);
}

#[test]
fn a_file_that_is_rewritten_with_its_earlier_content_is_sent_again() {
    let pipeline = Pipeline::with("");
    for ids in [0..10, 10..20, 0..10] {
        pipeline.write("a.csv", csv(ids));
        pipeline.run_once();
    }
    pipeline.expect_ids((0..20).chain(0..10));
}

#[test]
fn an_export_that_begins_like_a_file_which_an_earlier_run_missed_is_read_in_full() {
    let pipeline = Pipeline::with("settle = '100ms'");
    pipeline.write("other.csv", csv(100..101));
    pipeline.write("orders.csv", csv(0..2));
    pipeline.run_once();
    fs::remove_file(pipeline.path("orders.csv")).unwrap();
    pipeline.run_once();
    std::thread::sleep(std::time::Duration::from_millis(300));
    pipeline.write("orders_march.csv.gz", gzip(csv(0..3)));
    pipeline.run_once();
    pipeline.expect_ids_in_any_order([100, 0, 1, 0, 1, 2]);
}

#[test]
fn a_log_that_failed_for_its_compression_in_the_first_release_is_not_sent_again() {
    let pipeline =
        Pipeline::with("columns = [{ name = 'absent', type = 'string', required = true }]");
    let scratch = Scratch::empty();
    scratch.write("a", csv(0..5)).write("b", csv(5..10)).shell("xz a b");
    pipeline.write("app.csv.1.xz", scratch.read("a.xz"));
    pipeline.write("other.csv.1.xz", scratch.read("b.xz"));
    pipeline.write("app.csv", "id,absent\n10,x\n");
    pipeline.tailsift(&["run", "--once"]);
    for message in pipeline.kafka.read(&pipeline.progress_topic()) {
        let mut position: Value = serde_json::from_slice(&message.value).unwrap_or_default();
        if let Some(reason) = position.pointer_mut("/failure/reason") {
            *reason = "the file is compressed with xz; tailsift reads text".into();
            let (topic, key) = (pipeline.progress_topic(), message.key.unwrap());
            pipeline.kafka.produce(&topic, &key, position.to_string().as_bytes());
        }
    }
    pipeline.set("columns = []");
    pipeline.tailsift(&["run", "--once"]);
    pipeline.expect_ids_in_any_order(5..11);
}
