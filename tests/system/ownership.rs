//! Which daemon reads a source, when there is more than one or its name changes.

use std::os::unix::fs::symlink;

use crate::support::{
    Daemon, Feed, Pipeline, Release, assert_java_reads_the_same, csv, csv_rows, eventually, jsonl,
    test_on_each_release,
};

test_on_each_release!(
    a_second_daemon_takes_over_and_the_first_exits,
    a_daemon_woken_after_a_takeover_commits_nothing_more,
);

fn spawn_as(pipeline: &Pipeline, node: &str) -> Daemon {
    Daemon::spawn(&mut pipeline.command(&["run", "--set", &format!("node={node}")]))
}

fn await_publishing(daemon: &Daemon) {
    daemon.await_metric("records_published_total", &[], 1.0);
}

fn a_second_daemon_takes_over_and_the_first_exits(release: Release) {
    let (kafka, _broker) = release.kafka();
    let pipeline = Pipeline::on(kafka, "");
    let feed = Feed::start(pipeline.path("app.jsonl"));
    let mut first = pipeline.start();
    await_publishing(&first);

    let mut second = pipeline.start();
    first.wait().success();
    await_publishing(&second);
    pipeline.expect_ids(0..feed.stop());
    second.terminate();
    assert_java_reads_the_same(&[&pipeline]);
}

fn a_daemon_woken_after_a_takeover_commits_nothing_more(release: Release) {
    let (kafka, _broker) = release.kafka();
    let pipeline = Pipeline::on(kafka, "");
    let feed = Feed::start(pipeline.path("app.jsonl"));
    let mut first = pipeline.start();
    first.freeze_in_transaction(&pipeline);

    let mut second = pipeline.start();
    await_publishing(&second);
    first.wake();
    first.wait().success();
    pipeline.expect_ids(0..feed.stop());
    second.terminate();
    assert_java_reads_the_same(&[&pipeline]);
}

#[test]
fn a_run_with_once_does_not_displace_the_daemon() {
    let pipeline = Pipeline::with("");
    pipeline.write("a.csv", csv(0..10));
    let mut daemon = pipeline.start();
    pipeline.await_state("a.csv", "finished");
    assert_eq!(pipeline.run_once()["read"], 0);

    pipeline.append("a.csv", csv_rows(10..20));
    pipeline.expect_ids(0..20);
    daemon.terminate();
}

#[test]
fn nodes_that_share_a_configuration_keep_their_own_positions() {
    let pipeline = Pipeline::with("");
    for (node, records) in [("east", 0..10), ("west", 10..20)] {
        pipeline.set_global(&format!("node = '{node}'"));
        pipeline.write("a.csv", csv(records));
        assert_eq!(pipeline.run_once()["published"], 10);
    }
    pipeline.set_global("node = 'east'");
    pipeline.write("a.csv", csv(0..10) + &csv_rows(20..30));
    pipeline.run_once();
    pipeline.expect_ids(0..30);
}

fn assert_renaming_does_not_resend(old_name: &str, rename: impl Fn(&Pipeline)) {
    let pipeline = Pipeline::with("");
    pipeline.set_global("node = 'old-host'");
    pipeline.write("a.csv", csv(0..10));
    pipeline.run_once();

    rename(&pipeline);
    assert!(pipeline.tailsift(&["check"]).exited_with(1).stdout.contains(old_name));
    // A refusal must not leave anything behind that lets the next attempt through.
    for _ in 0..2 {
        let refusal = pipeline.tailsift(&["run", "--once"]).exited_with(1).stderr;
        assert!(refusal.contains(old_name) && refusal.contains("start"), "{refusal}");
    }
    pipeline.expect_ids(0..10);

    pipeline.tailsift(&["run", "--once", "--set", "start=beginning"]).success();
    pipeline.expect_ids((0..10).chain(0..10));
}

#[test]
fn a_renamed_node_stops_and_names_the_remedies() {
    assert_renaming_does_not_resend("old-host", |pipeline| pipeline.set_global("node = 'new'"));
}

#[test]
fn a_renamed_pipeline_stops_and_names_the_remedies() {
    assert_renaming_does_not_resend(Pipeline::NAME, |pipeline| {
        pipeline.edit_config(|config| {
            let pipelines = config["pipelines"].as_table_mut().unwrap();
            let settings = pipelines.remove(Pipeline::NAME).unwrap();
            pipelines.insert("renamed".into(), settings);
        });
    });
}

#[test]
fn one_daemon_reads_a_shared_directory_and_the_other_stands_by() {
    let pipeline = Pipeline::with("shared = true");
    let feed = Feed::start(pipeline.path("app.jsonl"));
    let mut daemons = ["east", "west"].map(|node| spawn_as(&pipeline, node));
    daemons.iter_mut().for_each(Daemon::await_ready);
    let lanes = |daemon: &Daemon| daemon.metrics().sum("lanes_owned", &[]);
    eventually("a single owner", || daemons.iter().map(lanes).sum::<f64>() == 1.0);
    daemons.sort_by_key(|daemon| lanes(daemon) == 0.0);
    let [mut owner, mut standby] = daemons;
    await_publishing(&owner);

    owner.kill();
    standby.await_metric("lanes_owned", &[], 1.0);
    pipeline.expect_ids(0..feed.stop());
    standby.terminate();
}

/// Adds the pipeline `other`. `settings` can replace its source and its own topic.
fn add_other(pipeline: &Pipeline, settings: &str) {
    pipeline.add_neighbour("other");
    pipeline.set_global(&format!("[pipelines.other]\nsettle = '500ms'\n{settings}"));
}

#[test]
fn two_pipelines_that_would_double_or_take_a_file_are_refused() {
    for case in 0..4 {
        let pipeline = Pipeline::with("");
        let same_topic = format!("topic = '{}'", pipeline.topic);
        symlink("inbox", pipeline.directory().join("link")).unwrap();
        let settings = [
            format!("source = 'inbox'\n{same_topic}"),
            format!("source = 'link/*/a.*'\n{same_topic}"),
            "source = 'inbox/east'\nafter = 'delete'".into(),
            "source = 'inbox/east/a.csv'\nafter = 'move'\nmove_to = 'done'".into(),
        ];
        add_other(&pipeline, &settings[case]);
        pipeline.write("east/a.csv", csv(0..10));

        let report = pipeline.tailsift(&["check"]).exited_with(1).stdout;
        let log = pipeline.tailsift(&["run", "--once"]).exited_with(1).stderr;
        for output in [report, log] {
            assert!(output.contains(r#""main" and "other" both select"#), "{output}");
        }
        assert!(pipeline.records().is_empty() && pipeline.path("east/a.csv").exists());
    }
}

#[test]
fn a_reload_that_adds_a_pipeline_on_the_same_files_stops_only_that_one() {
    let pipeline = Pipeline::with("");
    pipeline.write("a.csv", csv(0..10));
    let mut daemon = pipeline.start();
    add_other(&pipeline, "source = 'inbox'\nafter = 'delete'");
    daemon.reload();
    daemon.await_log("both select");
    pipeline.append("a.csv", csv_rows(10..20));
    pipeline.expect_ids(0..20);
}

#[test]
fn pipelines_may_share_a_folder_or_read_one_file_into_two_topics() {
    let pipeline = Pipeline::with("source = 'inbox/*.csv'\nafter = 'delete'");
    add_other(
        &pipeline,
        &format!("source = 'inbox'\nexclude = '*.csv'\ntopic = '{}'", pipeline.topic),
    );
    let third_topic = pipeline.add_neighbour("third");
    pipeline.set_global("pipelines.third.source = 'inbox/*.jsonl'");
    pipeline.write("a.csv", csv(0..10));
    pipeline.write("b.jsonl", jsonl(10..20));
    pipeline.tailsift(&["check"]).success();
    pipeline.run_once();
    pipeline.expect_ids_in_any_order(0..20);
    assert_eq!(pipeline.kafka.read(&third_topic).len(), 10);
}

#[test]
fn a_file_that_two_running_pipelines_select_stops_both_before_it_is_read() {
    for source in ["inbox", "inbox/*.csv"] {
        // Only a file event can lead to the file.
        let pipeline = Pipeline::with("scan_interval = '1h'\nfollow_links = true");
        add_other(
            &pipeline,
            &format!("source = '{source}'\ntopic = '{}'\nscan_interval = '1h'", pipeline.topic),
        );
        let daemon = pipeline.start();
        pipeline.write("a.csv", csv(0..10));
        daemon.await_log(r#""main" and "other" both select"#);
        daemon.await_log(r#""other" and "main" both select"#);
        assert!(pipeline.records().is_empty());
    }
}

#[test]
fn pipelines_that_filter_may_read_one_file_into_one_topic() {
    let rule = |rule| {
        format!("on_violation = 'drop'\ncolumns = [{{ name = 'id', type = 'integer', {rule} }}]")
    };
    let parts = ["format.records = '/orders'", "format.records = '/refunds'"].map(String::from);
    for ([own, other], name, content) in [
        (parts, "a.json", r#"{"orders":[{"id":0}],"refunds":[{"id":1}]}"#.into()),
        (["max = 0", "min = 1"].map(rule), "a.csv", csv(0..2)),
    ] {
        let pipeline = Pipeline::with(&own);
        pipeline.write(name, content);
        pipeline.run_once();
        // The second finds the positions of the first, which must not look like a change of name.
        add_other(&pipeline, &format!("source = 'inbox'\ntopic = '{}'\n{other}", pipeline.topic));
        pipeline.run_once();
        pipeline.expect_ids_in_any_order(0..2);
    }
}

#[test]
fn a_pipeline_that_a_reload_removed_stops_no_other() {
    let pipeline = Pipeline::with("");
    add_other(&pipeline, "source = 'inbox'\nafter = 'delete'");
    let mut daemon = pipeline.start();
    pipeline.edit_config(|config| _ = config["pipelines"].as_table_mut().unwrap().remove("other"));
    daemon.reload();
    daemon.await_log("reloaded");
    daemon.await_ready();
    pipeline.write("a.csv", csv(0..10));
    pipeline.expect_ids(0..10);
}
