//! `expect`, and the time of the last file. The unit tests of `deadlines` have the calendar.

use jiff::{Timestamp, ToSpan};
use serde_json::Value;

use crate::support::{Daemon, Pipeline, Store, csv, eventually, eventually_some, http};

const PARTNERS: &str = r"path_pattern = '/(?<partner>p\d)/'";

/// Sets a daily deadline that is a few seconds away, for the partners p1 to p3, and returns it.
fn expect_soon(pipeline: &Pipeline, seconds: i64) -> Timestamp {
    let deadline = Timestamp::now() + seconds.seconds();
    let by = deadline.strftime("%T");
    pipeline.set(&format!("expect = {{ by = '{by}', each.partner = ['p1', 'p2', 'p3'] }}"));
    deadline
}

/// Whether the files of p1 to p3 are missing, as soon as the daemon says anything.
#[track_caller]
fn missing(daemon: &Daemon) -> [bool; 3] {
    eventually_some("the deadlines to be shown", || {
        let metrics = daemon.metrics();
        let of = |group| Some(metrics.find("expected_files_missing", &[("group", group)])? == 1.0);
        Some([of("p1")?, of("p2")?, of("p3")?])
    })
}

#[track_caller]
fn await_missing(daemon: &Daemon, expected: [bool; 3]) {
    eventually(&format!("the missing files to be {expected:?}"), || missing(daemon) == expected);
}

fn status(daemon: &Daemon) -> Value {
    let mut all: Value = http().get(daemon.url("/status.json")).send().unwrap().json().unwrap();
    all["pipelines"][0].take()
}

#[test]
fn only_a_loaded_file_with_records_meets_a_deadline_also_after_a_restart() {
    let pipeline = Pipeline::with(&format!("{PARTNERS}\nafter = 'delete'"));
    pipeline.write("p1/a.csv", csv(0..10));
    pipeline.write("p2/empty.csv", csv(0..0));
    pipeline.write("p3/image.csv", b"\x89PNG\r\n\x1a\n\0\0\0\0");
    expect_soon(&pipeline, 8);
    let mut daemon = pipeline.start();
    await_missing(&daemon, [false, true, true]);
    daemon.await_log("missed the deadline");
    let before = status(&daemon);
    assert_eq!(before["deadlines"][0]["last_arrival"], before["last_file"]);
    assert_eq!(before["deadlines"][1]["group"], "p2");

    daemon.kill();
    let daemon = pipeline.start();
    assert_eq!(missing(&daemon), [false, true, true]);
    assert_eq!(status(&daemon)["deadlines"], before["deadlines"]);
    assert!(!daemon.log().contains("met the deadline"));
    pipeline.write("p2/a.csv", csv(10..20));
    await_missing(&daemon, [false, false, true]);
    daemon.await_log("met the deadline");
}

#[test]
fn a_file_stays_missing_without_its_history_and_a_new_deadline_starts_afresh() {
    let pipeline = Pipeline::with(PARTNERS);
    expect_soon(&pipeline, 8);
    let mut daemon = pipeline.start();
    await_missing(&daemon, [true; 3]);
    daemon.stop().success();

    pipeline.kafka.delete_topic(&format!("{}.history", pipeline.topic));
    let mut daemon = pipeline.start();
    assert_eq!(missing(&daemon), [true; 3]);

    expect_soon(&pipeline, -3600);
    daemon.reload();
    await_missing(&daemon, [false; 3]);
}

#[test]
fn a_deadline_that_passes_while_no_daemon_runs_is_judged_at_the_next_start() {
    let pipeline = Pipeline::with(PARTNERS);
    let deadline = expect_soon(&pipeline, 8);
    let mut daemon = pipeline.start();
    missing(&daemon);
    daemon.kill();
    pipeline.write("p1/a.csv", csv(0..10));
    eventually("the deadline to pass", || Timestamp::now() > deadline);
    await_missing(&pipeline.start(), [false, true, true]);
}

#[test]
fn punctual_files_meet_the_deadlines_of_an_outage_once_they_are_loaded() {
    let pipeline = Pipeline::with("");
    let start = Timestamp::from_second(Timestamp::now().as_second()).unwrap();
    let deadlines = [6, 12, 18].map(|seconds| start + seconds.seconds());
    let rules = deadlines.map(|time| format!("{{ by = '{}' }}", time.strftime("%T")));
    pipeline.set(&format!("expect = [{}]\ndone_marker = '{{name}}.ok'", rules.join(", ")));
    let mut daemon = pipeline.start();
    let missing = |daemon: &Daemon| daemon.metrics().find("expected_files_missing", &[]);
    eventually_some("the deadlines to be shown", || missing(&daemon));
    daemon.kill();
    // Each file comes at the start of its interval.
    for (id, deadline) in (0..).zip(deadlines) {
        pipeline.write(&format!("{id}.csv"), csv(id..id + 1));
        eventually("the deadline to pass", || Timestamp::now() > deadline + 100.milliseconds());
    }
    let daemon = pipeline.start();
    daemon.await_metric("expected_files_missing", &[], 1.0);
    (0..3).for_each(|id| pipeline.write(&format!("{id}.csv.ok"), ""));
    eventually("the deadlines to be met", || missing(&daemon) == Some(0.0));
}

#[test]
fn a_file_from_before_expect_was_set_counts() {
    let pipeline = Pipeline::with(PARTNERS);
    pipeline.write("p1/a.csv", csv(0..10));
    pipeline.run_once();
    expect_soon(&pipeline, 8);
    let mut daemon = pipeline.start();
    await_missing(&daemon, [false, true, true]);
    daemon.kill();
    assert_eq!(missing(&pipeline.start()), [false, true, true]);
}

#[test]
fn a_standby_shows_the_same_before_and_after_it_takes_over() {
    let pipeline = Pipeline::with(&format!("{PARTNERS}\nshared = true"));
    pipeline.write("p1/a.csv", csv(0..10));
    expect_soon(&pipeline, 8);
    let [mut owner, standby] = Daemon::owner_and_standby(&pipeline);
    await_missing(&owner, [false, true, true]);
    await_missing(&standby, [false, true, true]);
    assert_eq!(status(&standby)["last_file"], status(&owner)["last_file"]);

    owner.stop().success();
    standby.await_metric("lanes_owned", &[], 1.0);
    assert_eq!(missing(&standby), [false, true, true]);
    pipeline.write("p3/a.csv", csv(10..20));
    await_missing(&standby, [false, true, false]);
}

#[test]
fn each_instance_knows_the_files_of_every_lane() {
    let store = Store::s3();
    let pipeline = store.pipeline(&format!("{PARTNERS}\nlanes = 2"));
    expect_soon(&pipeline, 8);
    let daemons = [pipeline.spawn(), pipeline.spawn()];
    eventually("one lane each", || daemons.iter().all(|daemon| daemon.lanes_owned() == 1));
    daemons.iter().for_each(|daemon| await_missing(daemon, [true; 3]));
    store.put("in/p1/a.csv", csv(0..10));
    store.put("in/p2/a.csv", csv(10..20));
    daemons.iter().for_each(|daemon| await_missing(daemon, [false, false, true]));
}

#[test]
fn every_is_missed_again_when_the_files_stop() {
    let pipeline = Pipeline::with("expect.every = '3s'");
    let daemon = pipeline.start();
    daemon.await_metric("expected_files_missing", &[("group", "")], 1.0);
    let mut files = 0..;
    eventually("a deadline to be met", || {
        let number = files.next().unwrap();
        pipeline.write(&format!("{number}.csv"), csv(number..number + 1));
        daemon.metrics().sum("expected_files_missing", &[]) == 0.0
    });
    daemon.await_metric("expected_files_missing", &[], 1.0);
}

#[test]
fn pipelines_share_a_default_folder_and_remember_their_last_file() {
    let pipeline = Pipeline::with("");
    pipeline.set_global(
        "[defaults]\nafter = 'move'\nmove_to = 'done'\nrejected_to = 'rejected'\n\
         accept.min_records = 2\nsettle = '500ms'",
    );
    pipeline.add_neighbour("other");
    let folder = |name| pipeline.directory().join(name);
    for source in ["inbox", "other"] {
        std::fs::write(folder(source).join("a.csv"), csv(0..10)).unwrap();
        std::fs::write(folder(source).join("short.csv"), csv(0..1)).unwrap();
    }
    let mut daemon = pipeline.start();
    let count = |name| folder(name).read_dir().map_or(0, Iterator::count);
    eventually("each file to be moved, and each rejected one to have its faults", || {
        ["inbox", "other", "done", "rejected"].map(count) == [0, 0, 2, 4]
    });
    let own = [("pipeline", Pipeline::NAME)];
    let last_file = daemon.await_metric("last_file_timestamp_seconds", &own, 1.0);

    daemon.stop().success();
    let restarted = pipeline.start();
    assert_eq!(restarted.await_metric("last_file_timestamp_seconds", &own, 1.0), last_file);
}
