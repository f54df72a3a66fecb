//! The commands that show, check and undo stored positions.

use crate::support::{Finished, Pipeline, csv, csv_rows, eventually};

fn rewind(pipeline: &Pipeline, name: &str) -> Finished {
    pipeline.tailsift(&["files", "rewind", pipeline.path(name).to_str().unwrap()])
}

#[test]
fn files_list_and_the_summary_agree_with_the_file() {
    let pipeline = Pipeline::with("");
    let content = csv(0..10) + "a,bad,row\n";
    pipeline.write("a.csv", &content);
    let summary = pipeline.run_once();
    assert_eq!([&summary["files"], &summary["failed_files"]], [1, 0]);
    assert_eq!(summary["bytes"], content.len());

    let files = pipeline.files();
    assert_eq!(files.len(), 1);
    assert_eq!(files[0]["path"], pipeline.path("a.csv").to_str().unwrap());
    assert_eq!(files[0]["state"], "finished");
    assert_eq!([&files[0]["offset"], &files[0]["size"]], [content.len(); 2]);
    for report in [&summary, &files[0]] {
        let counts = ["read", "published", "dead_lettered", "dropped"].map(|name| &report[name]);
        assert_eq!(counts, [11, 10, 1, 0]);
    }
    assert!(pipeline.tailsift(&["files", "list"]).success().stdout.contains("a.csv"));
}

#[test]
fn rewind_sends_one_file_again_with_or_without_a_daemon() {
    let pipeline = Pipeline::with("");
    pipeline.write("a.csv", csv(0..10));
    pipeline.write("b.csv", csv(10..20));
    pipeline.run_once();

    rewind(&pipeline, "a.csv").success();
    let mut daemon = pipeline.start();
    pipeline.expect_ids_in_any_order((0..20).chain(0..10));
    pipeline.await_state("a.csv", "finished");

    rewind(&pipeline, "b.csv").success();
    pipeline.expect_ids_in_any_order((0..20).chain(0..20));
    daemon.terminate();
    assert_eq!(pipeline.run_once()["read"], 0);
}

#[test]
fn rewind_refuses_a_file_that_has_no_position() {
    let pipeline = Pipeline::with("");
    pipeline.run_once();
    assert!(rewind(&pipeline, "unknown.csv").exited_with(1).stderr.contains("unknown.csv"));
}

#[test]
fn audit_accepts_growth_and_finds_a_changed_byte() {
    let pipeline = Pipeline::with("");
    pipeline.write("sound.csv", csv(0..1_000) + "a,bad,row\n");
    pipeline.write("altered.csv", csv(1_000..5_000));
    pipeline.run_once();
    pipeline.append("sound.csv", csv_rows(5_000..5_010));
    pipeline.tailsift(&["audit"]).success();

    pipeline.write("altered.csv", csv(1_000..5_000).replace("row 3000", "raw 3000"));
    let report = pipeline.tailsift(&["audit"]).exited_with(3).stdout;
    assert!(report.contains("altered.csv"), "{report}");
    assert_eq!(pipeline.records().len(), 5_000);
}

fn delete_progress_topic(pipeline: &Pipeline) {
    let topic = pipeline.progress_topic();
    pipeline.kafka.delete_topic(&topic);
    eventually("the topic to go", || pipeline.kafka.partitions(&topic).is_empty());
}

#[track_caller]
fn assert_asks_how_to_go_on(pipeline: &Pipeline) {
    // A refusal must not leave anything behind that lets the next attempt through.
    for _ in 0..2 {
        let refusal = pipeline.tailsift(&["run", "--once"]).exited_with(1).stderr;
        for words in [&pipeline.progress_topic(), "\"beginning\"", "\"force_end\""] {
            assert!(refusal.contains(words), "{refusal}");
        }
    }
}

#[test]
fn a_deleted_progress_topic_stops_the_pipeline_until_resending_is_asked_for() {
    for settings in ["", "shared = true"] {
        let pipeline = Pipeline::with(settings);
        pipeline.write("a.csv", csv(0..10));
        pipeline.run_once();
        delete_progress_topic(&pipeline);
        assert_asks_how_to_go_on(&pipeline);
        assert!(pipeline.tailsift(&["check"]).stdout.contains("positions were deleted"));
        pipeline.expect_ids(0..10);

        pipeline.tailsift(&["run", "--once", "--set", "start=beginning"]).success();
        pipeline.run_once();
        pipeline.expect_ids((0..10).chain(0..10));
    }
}

#[test]
fn an_emptied_progress_topic_does_not_let_start_end_skip_what_is_unsent() {
    let pipeline = Pipeline::with("start = 'end'");
    pipeline.run_once();
    pipeline.write("a.csv", csv(0..10));
    pipeline.run_once();
    pipeline.append("a.csv", csv_rows(10..20));
    delete_progress_topic(&pipeline);
    pipeline.kafka.create_topic(&pipeline.progress_topic(), 1, &[("cleanup.policy", "compact")]);
    assert_asks_how_to_go_on(&pipeline);

    pipeline.tailsift(&["run", "--once", "--set", "start=force_end"]).success();
    pipeline.append("a.csv", csv_rows(20..30));
    pipeline.run_once();
    pipeline.expect_ids((0..10).chain(20..30));
}

#[test]
fn a_progress_topic_that_is_emptied_under_a_daemon_stops_it() {
    let pipeline = Pipeline::with("start = 'beginning'");
    pipeline.write("a.csv", csv(0..10));
    let mut daemon = pipeline.start();
    pipeline.await_state("a.csv", "finished");
    daemon.freeze();
    delete_progress_topic(&pipeline);
    pipeline.kafka.create_topic(&pipeline.progress_topic(), 1, &[("cleanup.policy", "compact")]);
    // Any failure makes the lane read its positions again.
    let node = rustix::system::uname().nodename().to_string_lossy().into_owned();
    pipeline.kafka.fence(&format!("tailsift/{}/main/{node}", pipeline.progress_topic()));
    daemon.wake();
    daemon.await_log("deleted or emptied");
    pipeline.expect_ids(0..10);
}

#[test]
fn a_first_run_into_a_topic_with_records_starts_even_after_check() {
    let pipeline = Pipeline::with("");
    pipeline.kafka.create_topic(&pipeline.topic, 1, &[]);
    pipeline.kafka.produce(&pipeline.topic, b"", br#"{"id":0}"#);
    pipeline.write("a.csv", csv(1..10));
    pipeline.tailsift(&["check"]).success();
    pipeline.run_once();
    pipeline.expect_ids(0..10);
}

/// Stores `record` for the node `host` and takes its id, as a start that got no further does.
fn leave_a_start_unfinished(pipeline: &Pipeline, (key, value): (&str, &str)) {
    let topic = pipeline.progress_topic();
    pipeline.kafka.create_topic(&topic, 1, &[("cleanup.policy", "compact")]);
    pipeline.kafka.produce(&topic, key.as_bytes(), value.as_bytes());
    pipeline.kafka.fence(&format!("tailsift/{topic}/main/host"));
}

const QUESTION: (&str, &str) =
    ("heartbeat/main/host/0", r#"{"v":1,"time":"2027-01-01T00:00:00Z","questions":1}"#);

#[test]
fn an_interrupted_first_run_is_not_taken_for_a_lost_progress_topic() {
    for record in [QUESTION, ("claim/main/host", r#"{"v":1,"instance":1}"#)] {
        let pipeline = Pipeline::with("");
        pipeline.set_global("node = 'host'");
        pipeline.kafka.create_topic(&pipeline.topic, 1, &[]);
        pipeline.kafka.produce(&pipeline.topic, b"", br#"{"id":0}"#);
        pipeline.write("a.csv", csv(1..10));
        leave_a_start_unfinished(&pipeline, record);
        pipeline.run_once();
        pipeline.expect_ids(0..10);
    }
}

#[test]
fn an_interrupted_start_does_not_hide_a_lost_progress_topic() {
    let pipeline = Pipeline::with("");
    pipeline.set_global("node = 'host'");
    pipeline.write("a.csv", csv(0..10));
    pipeline.run_once();
    delete_progress_topic(&pipeline);
    leave_a_start_unfinished(&pipeline, QUESTION);
    assert_asks_how_to_go_on(&pipeline);
}

#[test]
fn leaving_the_default_progress_topic_stops_the_pipeline() {
    let pipeline = Pipeline::with("");
    pipeline.write("a.csv", csv(0..10));
    pipeline.run_once();
    pipeline.set(&format!("progress_topic = '{}.other'", pipeline.topic));
    assert!(pipeline.tailsift(&["check"]).exited_with(1).stdout.contains("has changed"));
    assert_asks_how_to_go_on(&pipeline);
    pipeline.tailsift(&["run", "--once", "--set", "start=force_end"]).success();
    pipeline.expect_ids(0..10);
}
