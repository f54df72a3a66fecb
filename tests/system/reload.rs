//! SIGHUP while records flow.

use std::fs;

use rustix::fs::{CWD, Mode, mkfifoat};

use crate::support::{Feed, Pipeline, assert_same, csv, eventually, ids};

#[test]
fn reloads_under_load_lose_nothing_and_leave_an_unchanged_pipeline_alone() {
    let pipeline = Pipeline::with("");
    let feed = |name: &str| Feed::start(pipeline.directory().join(name).join("app.jsonl"));
    let changed_topic = pipeline.add_neighbour("changed");
    let removed_topic = pipeline.add_neighbour("removed");
    let [unchanged, changed, removed] = ["inbox", "changed", "removed"].map(feed);
    let mut daemon = pipeline.start();
    daemon.await_metric("records_published_total", &[("pipeline", "removed")], 1.0);
    pipeline.await_records(1);

    let added_topic = pipeline.add_neighbour("added");
    let added = feed("added");
    pipeline.set_global("pipelines.changed.output.fields.origin = 'file_name'");
    pipeline
        .edit_config(|config| _ = config["pipelines"].as_table_mut().unwrap().remove("removed"));
    daemon.reload();
    daemon.await_metric("records_published_total", &[("pipeline", "added")], 1.0);
    eventually("the changed setting to apply", || {
        pipeline.kafka.read_json(&changed_topic).iter().any(|record| record["origin"].is_string())
    });
    eventually("the removed pipeline to go", || {
        daemon.metrics().find("pipeline_up", &[("pipeline", "removed")]).is_none()
    });
    let sent_before_removal = pipeline.kafka.read(&removed_topic).len();

    let sound = fs::read_to_string(pipeline.config_file()).unwrap();
    pipeline.set("topik = 'misspelled'");
    daemon.reload();
    daemon.await_log("topik");
    for (feed, topic) in [(changed, &changed_topic), (added, &added_topic)] {
        let written = feed.stop();
        assert_same(&ids(&pipeline.kafka.await_json(topic, written as usize)), 0..written);
    }
    assert_eq!(pipeline.kafka.read(&removed_topic).len(), sent_before_removal);

    fs::write(pipeline.config_file(), sound).unwrap();
    pipeline.add_neighbour("removed");
    daemon.reload();
    let written = removed.stop();
    assert_same(&ids(&pipeline.kafka.await_json(&removed_topic, written as usize)), 0..written);
    pipeline.expect_ids(0..unchanged.stop());
    let starts = |topic: &str| daemon.log().matches(&format!(" into {topic} ")).count();
    assert_eq!(starts(&changed_topic), 2);
    assert_eq!(starts(&pipeline.topic), 1, "the unchanged pipeline was restarted");
    daemon.terminate();
}

#[test]
fn a_reload_that_hangs_holds_up_neither_http_nor_the_next_reload_nor_a_stop() {
    let pipeline = Pipeline::with("");
    let mut daemon = pipeline.start();
    // Opening a FIFO that has no writer blocks, as any call does on a mount that hangs.
    mkfifoat(CWD, pipeline.directory().join("hung"), Mode::RWXU).unwrap();
    let hanging = "null_values = '${file:hung}'";
    pipeline.set(hanging);
    daemon.reload();
    daemon.await_log("still loading");
    assert!(daemon.answers("/metrics"));
    pipeline.write("a.csv", csv(0..10));
    pipeline.expect_ids(0..10);

    pipeline.set("null_values = 'none'");
    daemon.reload();
    daemon.await_log("reloaded the configuration");

    pipeline.set(hanging);
    daemon.reload();
    eventually("the second warning", || daemon.log().matches("still loading").count() == 2);
    daemon.terminate();
}

#[test]
fn a_changed_default_restarts_the_pipelines_that_use_it() {
    let pipeline = Pipeline::with("");
    let mut daemon = pipeline.start();
    pipeline.write("a.csv", csv(0..10));
    pipeline.await_state("a.csv", "finished");
    pipeline.set_global("defaults.after = 'delete'");
    daemon.reload();
    eventually("the file to be deleted", || !pipeline.path("a.csv").exists());
}
