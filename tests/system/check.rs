//! `tailsift check`, on what newcomers get wrong.

use std::fs;

use crate::support::{Broker, Kafka, Pipeline, csv, free_address};

/// The messages of the checks that fail.
#[track_caller]
fn problems(pipeline: &Pipeline) -> Vec<String> {
    let report = pipeline.tailsift(&["check", "--json"]).exited_with(1).json();
    let failed = report["checks"].as_array().unwrap().iter().filter(|line| line["ok"] == false);
    failed.map(|line| format!("{} {}", line["check"], line["message"])).collect()
}

#[test]
fn check_creates_nothing_and_leaves_a_running_daemon_alone() {
    let pipeline = Pipeline::with("");
    let report = pipeline.tailsift(&["check"]).success().stdout;
    assert!(report.contains("will be created"), "{report}");
    assert_eq!(pipeline.kafka.partitions(&pipeline.topic), [0; 0]);

    let daemon = pipeline.start();
    pipeline.tailsift(&["check"]).success();
    pipeline.write("a.csv", csv(0..10));
    pipeline.expect_ids(0..10);
    assert!(!daemon.log().contains("took over"), "{}", daemon.log());
}

#[test]
fn every_missing_or_unfit_topic_and_a_missing_directory_are_named_at_once() {
    let pipeline = Pipeline::with("source = 'absent'");
    pipeline.set_global("kafka.create_topics = false");
    pipeline.kafka.create_topic(&pipeline.topic, 1, &[]);
    pipeline.kafka.create_topic(&pipeline.progress_topic(), 1, &[]);
    let found = problems(&pipeline);
    let [dead_letters, progress, source] = &found[..] else { panic!("{found:?}") };
    assert!(dead_letters.contains(".dlq") && dead_letters.contains("does not exist"), "{found:?}");
    assert!(progress.contains("cleanup.policy"), "{progress}");
    assert!(source.contains("absent") && source.contains("No such file"), "{source}");
}

#[test]
fn a_broker_that_is_not_there_is_named() {
    let address = free_address();
    let pipeline = Pipeline::on(Kafka { address: address.clone() }, "");
    pipeline.tailsift(&["check", "--offline"]).success();
    let found = problems(&pipeline);
    assert!(
        matches!(&found[..], [only] if only.contains(&address) && only.contains("refused")),
        "{found:?}"
    );
}

#[test]
fn an_address_that_is_wrongly_advertised_is_named() {
    let (mut broker, nowhere) = (Broker::stopped(), free_address());
    let advertised = format!("advertised.listeners=PLAINTEXT://{nowhere}\n");
    fs::write(broker.directory().join("overrides.properties"), advertised).unwrap();
    broker.start();
    let pipeline = Pipeline::on(broker.kafka(), "");
    let daemon = pipeline.spawn();
    let found = problems(&pipeline);
    assert!(found[0].contains(&format!("advertises {nowhere}")), "{found:?}");
    daemon.await_log("advertised.listeners");
}
