//! Topics that are missing, too strict or unfit to hold positions.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::{
    Cluster, Pipeline, Store, append, assert_same, csv, csv_rows, eventually, ids, seeded_rng,
};

/// Rows `0..2000`, with one of `bytes` that does not compress in their middle.
fn csv_with_large_row(bytes: usize) -> String {
    let mut rng = seeded_rng();
    let noise: String = (0..bytes).map(|_| rng.alphanumeric()).collect();
    format!("{}9999,{noise}\n{}", csv(0..1_000), csv_rows(1_000..2_000))
}

#[track_caller]
fn assert_only_the_large_row_was_refused(pipeline: &Pipeline, bytes: usize) -> Value {
    pipeline.expect_ids(0..2_000);
    let mut letters = pipeline.await_dead_letters(1);
    assert_eq!(letters.len(), 1);
    assert_eq!(letters[0]["kind"], "too_large");
    assert_eq!(letters[0]["offset"], csv(0..1_000).len());
    assert_eq!(letters[0]["length"], "9999,".len() + bytes);
    letters.remove(0)
}

#[test]
fn missing_topics_are_created_with_their_retention() {
    let pipeline = Pipeline::with("");
    pipeline.run_once();
    let setting = |topic: String, name| pipeline.kafka.topic_setting(&topic, name);
    assert_eq!(setting(pipeline.progress_topic(), "cleanup.policy"), "compact");
    assert_eq!(setting(pipeline.progress_topic(), "delete.retention.ms"), "86400000");
    let thirty_days = 30 * 24 * 3_600_000_u64;
    assert_eq!(setting(pipeline.dead_letter_topic(), "retention.ms"), thirty_days.to_string());
}

#[test]
fn a_record_over_the_topics_limit_is_a_dead_letter_cut_to_fit() {
    let pipeline = Pipeline::with("");
    for topic in [&pipeline.topic, &pipeline.dead_letter_topic()] {
        pipeline.kafka.create_topic(topic, 1, &[("max.message.bytes", "4096")]);
    }
    pipeline.write("a.csv", csv_with_large_row(10_000));
    pipeline.run_once();
    assert_eq!(assert_only_the_large_row_was_refused(&pipeline, 10_000)["truncated"], true);
}

#[test]
fn a_limit_that_is_lowered_under_a_running_daemon_causes_no_loop() {
    let pipeline = Pipeline::with("");
    let _daemon = pipeline.start();
    pipeline.kafka.configure_topic(&pipeline.topic, &[("max.message.bytes", "4096")]);
    eventually("the new limit", || {
        pipeline.kafka.topic_setting(&pipeline.topic, "max.message.bytes") == "4096"
    });
    pipeline.write("a.csv", csv_with_large_row(10_000));
    assert_only_the_large_row_was_refused(&pipeline, 10_000);
}

#[test]
fn a_missing_topic_stops_only_its_pipeline_and_only_until_it_exists() {
    let pipeline = Pipeline::with("");
    let other_topic = pipeline.add_neighbour("other");
    pipeline.tailsift(&["run", "--once", "--pipeline", "other"]).success();
    pipeline.set_global("kafka.create_topics = false");
    pipeline.kafka.create_topic(&pipeline.dead_letter_topic(), 1, &[]);
    pipeline.kafka.create_topic(&pipeline.progress_topic(), 1, &[("cleanup.policy", "compact")]);
    pipeline.write("a.csv", csv(0..10));
    append(&pipeline.directory().join("other/b.csv"), csv(10..20));

    let mut daemon = pipeline.spawn();
    daemon.await_log(&format!("topic {} ", pipeline.topic));
    assert_same(&ids(&pipeline.kafka.await_json(&other_topic, 10)), 10..20);
    assert_eq!(daemon.metrics().sum("pipeline_up", &[("pipeline", Pipeline::NAME)]), 0.0);
    assert_eq!(pipeline.kafka.partitions(&pipeline.topic), [0; 0]);

    pipeline.kafka.create_topic(&pipeline.topic, 1, &[]);
    daemon.await_ready();
    pipeline.expect_ids(0..10);
}

#[test]
fn a_progress_topic_that_can_lose_positions_is_refused() {
    for policy in ["delete", "compact,delete"] {
        let pipeline = Pipeline::with("");
        pipeline.kafka.create_topic(&pipeline.progress_topic(), 1, &[("cleanup.policy", policy)]);
        pipeline.write("a.csv", csv(0..10));
        let refusal = pipeline.tailsift(&["run", "--once"]).exited_with(1).stderr;
        assert!(refusal.contains(&pipeline.progress_topic()), "{refusal}");
        assert!(refusal.contains("cleanup.policy"), "{refusal}");
        assert_same(&pipeline.records(), []);
    }
}

#[test]
fn positions_that_cannot_be_read_never_mean_a_fresh_start() {
    let pipeline = Pipeline::with("");
    pipeline.write("a.csv", csv(0..10));
    pipeline.run_once();
    let stored = pipeline.kafka.read(&pipeline.progress_topic());
    let keys: BTreeSet<_> = stored.into_iter().flat_map(|entry| entry.key).collect();
    for key in keys {
        pipeline.kafka.produce(&pipeline.progress_topic(), &key, br#"{"version":999}"#);
    }
    let refusal = pipeline.tailsift(&["run", "--once"]).exited_with(1).stderr;
    assert!(refusal.contains(&pipeline.progress_topic()), "{refusal}");
    pipeline.expect_ids(0..10);
}

#[test]
fn a_header_that_no_position_could_hold_fails_only_its_file() {
    let pipeline = Pipeline::with("");
    pipeline.write("a.csv", format!("id,{}\n1,a\n", "x".repeat(2 << 20)));
    pipeline.write("b.csv", csv(0..10));
    pipeline.tailsift(&["run", "--once"]).exited_with(1);
    pipeline.expect_ids(0..10);
    assert!(pipeline.dead_letters()[0]["message"].as_str().unwrap().contains("header"));
}

#[test]
fn an_optional_record_of_a_later_release_is_passed_over() {
    let pipeline = Pipeline::with("");
    pipeline.run_once();
    let (progress, key) = (pipeline.progress_topic(), b"later/main/1");
    pipeline.kafka.produce(&progress, key, br#"{"v":1,"optional":true}"#);
    pipeline.write("a.csv", csv(0..10));
    pipeline.run_once();
    pipeline.expect_ids(0..10);

    pipeline.kafka.produce(&progress, key, br#"{"v":1}"#);
    assert_refused(&pipeline, "later/main/1");
}

/// Both `check` and a run must say it.
#[track_caller]
fn assert_refused(pipeline: &Pipeline, words: &str) {
    let report = pipeline.tailsift(&["check"]).exited_with(1).stdout;
    let log = pipeline.tailsift(&["run", "--once"]).exited_with(1).stderr;
    assert!(report.contains(words) && log.contains(words), "{report}{log}");
}

#[test]
fn a_compacted_topic_needs_a_key() {
    for policy in ["compact", "compact,delete"] {
        let pipeline = Pipeline::with("");
        pipeline.kafka.create_topic(&pipeline.topic, 1, &[("cleanup.policy", policy)]);
        pipeline.write("a.csv", csv(0..10));
        assert_refused(&pipeline, "set key");

        pipeline.set("key = 'id'");
        pipeline.run_once();
        pipeline.expect_ids(0..10);
    }
}

#[test]
fn lanes_with_a_key_are_warned_of_and_refused_on_a_compacted_topic() {
    const WORDS: &str = "order is not kept between lanes";
    let store = Store::s3();
    store.put("in/a.csv", csv(0..10));
    let pipeline = store.pipeline("lanes = 2\nkey = 'id'");
    assert!(pipeline.tailsift(&["check", "--offline"]).success().stdout.contains(WORDS));
    assert!(pipeline.tailsift(&["run", "--once"]).success().stderr.contains(WORDS));

    let pipeline = store.pipeline("lanes = 2\nkey = 'id'");
    pipeline.kafka.create_topic(&pipeline.topic, 1, &[("cleanup.policy", "compact")]);
    assert_refused(&pipeline, "is compacted");
    pipeline.set("file_order = 'any'");
    assert!(!pipeline.tailsift(&["run", "--once"]).success().stderr.contains(WORDS));
    pipeline.expect_ids(0..10);
}

#[test]
fn compacted_dead_letter_and_events_topics_get_a_key_for_each_record() {
    let pipeline = Pipeline::with("");
    let events = format!("{}.events", pipeline.topic);
    pipeline.set(&format!("events_topic = '{events}'"));
    for topic in [&events, &pipeline.dead_letter_topic()] {
        pipeline.kafka.create_topic(topic, 1, &[("cleanup.policy", "compact")]);
    }
    pipeline.write("a.csv", csv(0..10) + "too,many,fields\ntoo,many,fields\n");
    pipeline.run_once();
    let letters = pipeline.kafka.read(&pipeline.dead_letter_topic());
    assert_eq!(BTreeSet::from_iter(letters.into_iter().map(|letter| letter.key)).len(), 2);
    assert_eq!(pipeline.kafka.read(&events).len(), 1);
}

#[test]
fn the_brokers_reason_for_refusing_a_topic_is_shown() {
    let pipeline = Pipeline::with("");
    // Kafka takes a dot and an underscore for the same character.
    let other = pipeline.progress_topic().replace('.', "_");
    pipeline.kafka.create_topic(&other, 1, &[]);
    assert_refused(&pipeline, &format!("collides with existing topic: {other}"));
}

#[test]
fn progress_and_dead_letters_get_three_replicas_and_check_says_when_they_have_fewer() {
    let cluster = Cluster::started();
    let pipeline = Pipeline::on(cluster.kafka(), "");
    pipeline.kafka.create_topic(&pipeline.topic, 1, &[]);
    pipeline.run_once();
    for topic in [pipeline.progress_topic(), pipeline.dead_letter_topic()] {
        assert_eq!(pipeline.kafka.replicas(&topic), 3);
    }
    let report = pipeline.tailsift(&["check"]).success().stdout;
    assert!(!report.contains("replica"), "{report}");

    let pipeline = Pipeline::on(cluster.kafka(), "");
    let settings = [("cleanup.policy", "compact"), ("delete.retention.ms", "3600000")];
    pipeline.kafka.create_topic(&pipeline.progress_topic(), 1, &settings);
    pipeline.kafka.create_topic(&pipeline.dead_letter_topic(), 1, &[]);
    pipeline.run_once();
    let report = pipeline.tailsift(&["check"]).success().stdout;
    assert_eq!(report.matches("has 1 replica and should have 3").count(), 2, "{report}");
    assert!(report.contains("delete.retention.ms=3600000"), "{report}");
}

#[test]
fn pipelines_that_create_one_progress_topic_at_once_each_get_their_lanes() {
    let store = Store::s3();
    let pipeline = store.pipeline("lanes = 3");
    for name in ["a", "b", "c", "d"] {
        pipeline.add_neighbour(name);
        pipeline.set_global(&format!("pipelines.{name}.topic = '{}'", pipeline.topic));
    }
    pipeline.run_once();
    assert_eq!(pipeline.kafka.partitions(&pipeline.progress_topic()).len(), 3);
}
