//! SIGHUP and `watch_config` while records flow.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::symlink;

use rustix::fs::{CWD, Mode, mkfifoat};

use crate::support::{Daemon, Feed, Pipeline, append, assert_same, csv, eventually, ids};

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
    assert_eq!(daemon.metrics().sum("config_valid", &[]), 0.0);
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
    assert_eq!(daemon.metrics().sum("config_valid", &[]), 1.0);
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

fn watching() -> Pipeline {
    let pipeline = Pipeline::with("");
    pipeline.set_global("watch_config = true");
    pipeline
}

fn reloads(daemon: &Daemon) -> usize {
    daemon.log().matches("reloaded the configuration").count()
}

#[test]
fn a_volume_that_kubernetes_updates_is_reloaded() {
    let pipeline = watching();
    pipeline.set("columns = [{ name = 'origin', value = '${file:origin}' }]");
    let config = fs::read_to_string(pipeline.config_file()).unwrap();
    let at = |name: &str| pipeline.directory().join(name);
    // As the kubelet does it: the names lead through `..data`, and only that link is replaced.
    let publish = |version: &str, config: &str, origin: &str| {
        fs::create_dir(at(version)).unwrap();
        fs::write(at(version).join("tailsift.toml"), config).unwrap();
        fs::write(at(version).join("origin"), origin).unwrap();
        let earlier = fs::read_link(at("..data"));
        symlink(version, at("..data_tmp")).unwrap();
        fs::rename(at("..data_tmp"), at("..data")).unwrap();
        earlier.into_iter().for_each(|folder| fs::remove_dir_all(at("").join(folder)).unwrap());
    };
    publish("..1", &config, "first");
    fs::remove_file(pipeline.config_file()).unwrap();
    for name in ["tailsift.toml", "origin"] {
        symlink(format!("..data/{name}"), at(name)).unwrap();
    }
    let mut daemon = pipeline.start();
    let feed = Feed::start(pipeline.path("app.jsonl"));
    let await_origin = |origin: &str| {
        eventually(origin, || pipeline.records().iter().any(|record| record["origin"] == origin));
    };
    await_origin("first");

    publish("..2", &config, "second");
    await_origin("second");
    publish("..3", &config.replace("${file:origin}", "third"), "second");
    await_origin("third");
    pipeline.expect_ids(0..feed.stop());
    assert_eq!(reloads(&daemon), 2);
    daemon.terminate();
}

#[test]
fn a_refused_change_shows_until_the_file_that_it_lacks_appears() {
    let pipeline = watching();
    let daemon = pipeline.start();
    assert_eq!(daemon.metrics().sum("config_valid", &[]), 1.0);

    // An editor writes a new file, and renames it.
    let config = fs::read_to_string(pipeline.config_file()).unwrap();
    let draft = pipeline.directory().join("draft");
    fs::write(&draft, config + "\n[defaults]\nafter = '${file:later}'\n").unwrap();
    fs::rename(draft, pipeline.config_file()).unwrap();
    daemon.await_log("cannot read later");
    assert_eq!(daemon.metrics().sum("config_valid", &[]), 0.0);
    pipeline.write("a.csv", csv(0..10));
    pipeline.expect_ids(0..10);

    fs::write(pipeline.directory().join("later"), "delete\n").unwrap();
    daemon.await_metric("config_valid", &[], 1.0);
    eventually("the file to be deleted", || !pipeline.path("a.csv").exists());
    assert_eq!(daemon.log().matches("cannot reload").count(), 1);
}

#[test]
fn half_a_file_waits_for_its_writer_and_loses_nothing_if_it_is_loaded() {
    let pipeline = watching();
    let topic = pipeline.add_neighbour("second");
    let config = fs::read_to_string(pipeline.config_file()).unwrap();
    let (half, rest) = config.split_at(config.find("[pipelines.second]").unwrap());
    let daemon = pipeline.start();
    let feed = Feed::start(pipeline.directory().join("second/app.jsonl"));

    let mut file = File::create(pipeline.config_file()).unwrap();
    file.write_all(half.as_bytes()).unwrap();
    // Each heartbeat of the idle pipeline stands for 3 s, in which the half would be loaded.
    let commits = [("pipeline", Pipeline::NAME), ("outcome", "committed")];
    let before = daemon.await_metric("commits_total", &commits, 1.0);
    daemon.await_metric("commits_total", &commits, before + 2.0);
    assert_eq!(reloads(&daemon), 0);

    drop(file);
    eventually("the half to be loaded", || reloads(&daemon) == 1);
    assert_eq!(daemon.metrics().find("pipeline_up", &[("pipeline", "second")]), None);
    append(&pipeline.config_file(), rest);
    daemon.await_metric("pipeline_up", &[("pipeline", "second")], 1.0);
    let written = feed.stop();
    assert_same(&ids(&pipeline.kafka.await_json(&topic, written as usize)), 0..written);
}

#[test]
fn a_new_certificate_restarts_the_pipelines() {
    let pipeline = watching();
    let authorities = pipeline.directory().join("ca.pem");
    fs::copy("/etc/ssl/certs/ca-certificates.crt", &authorities).unwrap();
    pipeline.set_global("kafka.properties.'ssl.ca.location' = 'ca.pem'");
    let daemon = pipeline.start();
    append(&authorities, "# renewed\n");
    eventually("a second start", || daemon.log().matches(" into ").count() == 2);
}

#[test]
fn a_change_whose_load_hangs_holds_up_neither_the_next_change_nor_a_stop() {
    let pipeline = watching();
    let mut daemon = pipeline.start();
    mkfifoat(CWD, pipeline.directory().join("hung"), Mode::RWXU).unwrap();
    pipeline.set("null_values = '${file:hung}'");
    daemon.await_log("has changed");
    pipeline.set("null_values = 'none'");
    daemon.await_log("reloaded the configuration");
    daemon.terminate();
}
