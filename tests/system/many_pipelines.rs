//! One process with many pipelines.

use std::fs;
use std::ops::Range;
use std::thread::sleep;
use std::time::Duration;

use crate::support::{
    Broker, Daemon, Mount, Pipeline, Release, csv, csv_rows, eventually, test_on_each_release,
};

test_on_each_release!(an_idle_lane_without_heartbeats_still_obeys_a_command_and_a_takeover);

/// With so many, a heartbeat comes later than a test may wait.
const ENOUGH_FOR_RARE_HEARTBEATS: u32 = 100;

/// Adds pipelines that write to the same topic, which saves creating one for each.
fn add_neighbours(pipeline: &Pipeline, numbers: Range<u32>, settings: &str) {
    for number in numbers {
        let (name, topic) = (format!("n{number}"), &pipeline.topic);
        pipeline.add_neighbour(&name);
        pipeline.set_global(&format!("[pipelines.{name}]\ntopic = '{topic}'\n{settings}"));
    }
}

fn threads(daemon: &Daemon) -> usize {
    fs::read_dir(format!("/proc/{}/task", daemon.id())).unwrap().count()
}

#[test]
fn idle_pipelines_have_no_threads_and_hardly_commit() {
    let pipeline = Pipeline::with("");
    add_neighbours(&pipeline, 0..20, "");
    add_neighbours(&pipeline, 20..40, "shared = true");
    add_neighbours(
        &pipeline,
        40..60,
        "accept = {}\nafter = 'delete'\nsettle = '0s'\nexpect = [{ every = '1h' }]",
    );
    for number in 0..60 {
        let path = pipeline.directory().join(format!("n{number}/a.csv"));
        fs::write(path, csv(number..number + 1)).unwrap();
    }
    let daemon = pipeline.start();
    pipeline.expect_ids_in_any_order(0..60);
    eventually("the threads to end", || threads(&daemon) < 50);

    let sum = |name| daemon.metrics().sum(name, &[]);
    eventually("five seconds with few commits", || {
        let (commits, times) = (sum("commits_total"), sum("last_commit_timestamp_seconds"));
        sleep(Duration::from_secs(5));
        // Otherwise the alert would take the lanes for stalled.
        let are_confirmed = sum("last_commit_timestamp_seconds") - times > 61.0 * 3.0;
        sum("commits_total") - commits < 10.0 && are_confirmed
    });
}

fn an_idle_lane_without_heartbeats_still_obeys_a_command_and_a_takeover(release: Release) {
    let (kafka, _broker) = release.kafka();
    check_command_and_takeover(&Pipeline::on(kafka, ""));
}

fn check_command_and_takeover(pipeline: &Pipeline) {
    add_neighbours(pipeline, 0..ENOUGH_FOR_RARE_HEARTBEATS, "");
    pipeline.write("a.csv", csv(0..10));
    let mut first = pipeline.start();
    first.await_log("finished ");
    pipeline.tailsift(&["files", "rewind", "--pipeline", Pipeline::NAME, "a.csv"]).success();
    pipeline.expect_ids((0..10).chain(0..10));

    let _second = pipeline.start();
    first.wait().success();
    pipeline.append("a.csv", csv_rows(10..20));
    pipeline.expect_ids((0..10).chain(0..20));
}

#[test]
fn an_idle_lane_that_cannot_be_fenced_still_obeys_a_command_and_a_takeover() {
    let pipeline = Pipeline::with("");
    pipeline.set_global("kafka.delivery = 'at_least_once'");
    check_command_and_takeover(&pipeline);
}

#[test]
fn idle_lanes_without_heartbeats_notice_an_outage_and_its_end() {
    let mut broker = Broker::safe_to_kill();
    let pipeline = Pipeline::on(broker.kafka(), "");
    add_neighbours(&pipeline, 0..ENOUGH_FOR_RARE_HEARTBEATS, "");
    let mut daemon = pipeline.start();
    broker.process().kill();
    eventually("all to be down", || daemon.metrics().sum("pipeline_up", &[]) == 0.0);
    broker.start();
    daemon.await_ready();
    pipeline.write("a.csv", csv(0..10));
    pipeline.expect_ids(0..10);
}

#[test]
fn pipelines_on_a_mount_that_hangs_delay_no_other() {
    let pipeline = Pipeline::with("scan_interval = '1h'");
    pipeline.set_global("node = 'host'");
    let mut mount = Mount::at(&pipeline, &pipeline.directory().join("share"));
    for number in 0..40 {
        fs::create_dir(mount.behind.join(number.to_string())).unwrap();
        let settings =
            format!("source = 'share/{number}'\nshared = false\nscan_interval = '100ms'");
        add_neighbours(&pipeline, number..number + 1, &settings);
    }
    let daemon = pipeline.start();
    mount.bindfs.freeze();
    eventually("their listings to hang", || threads(&daemon) > 45);
    pipeline.write("new/a.csv", csv(0..10));
    pipeline.expect_ids(0..10);

    // Nor do they keep the pipeline from starting again.
    pipeline.kafka.fence(&format!("tailsift/{}/main/host", pipeline.progress_topic()));
    pipeline.append("new/a.csv", csv_rows(10..20));
    pipeline.expect_ids(0..20);
    daemon.await_log("took over the transactional id");

    mount.bindfs.wake();
    fs::write(mount.behind.join("7/a.csv"), csv(20..30)).unwrap();
    pipeline.expect_ids(0..30);
}
