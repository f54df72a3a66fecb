//! A slow link to Kafka, and a broker that enforces a quota.

use std::fmt::Write;
use std::iter::repeat_with;
use std::time::{Duration, Instant};

use fastrand::Rng;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use crate::support::{
    Broker, Kafka, Pipeline, Process, SlowLink, TIMEOUT, csv, csv_rows, java, run, seeded_rng,
    within,
};

/// These runs last longer than other waits may.
const RUN_TIMEOUT: Duration = Duration::from_secs(180);

/// Text that compression cannot shorten.
fn noise(rng: &mut Rng, length: usize) -> String {
    repeat_with(|| rng.alphanumeric()).take(length).collect()
}

/// Rows of about 100 bytes. `prefix` is for the names of the columns, which every record repeats.
fn noisy_csv(rows: u64, prefix: &str) -> String {
    let mut rng = seeded_rng();
    let mut text = format!("id,{prefix}noise\n");
    (0..rows).for_each(|id| writeln!(text, "{id},x{}", noise(&mut rng, 92)).unwrap());
    text
}

fn set_quota(kafka: &Kafka, name: &str, bytes_per_second: u64) {
    let rate = bytes_per_second.to_string();
    run(java("SetQuota.java").args([&kafka.address, "tailsift", name, &rate])).success();
}

#[track_caller]
fn run_once_slowly(pipeline: &Pipeline) {
    let began = Instant::now();
    let mut once = Process::spawn(&mut pipeline.command(&["run", "--once"]));
    within(RUN_TIMEOUT, "the end of the run", || (!once.is_running()).then_some(()));
    println!("the run took {:.1?}\n{}", began.elapsed(), once.wait().success().stderr);
}

#[test]
fn a_link_too_slow_for_one_batch_carries_everything() {
    const ROWS: u64 = 6_000;
    let link = SlowLink::started(50e3);
    let pipeline = Pipeline::on(link.kafka(), "");
    // Uncompressed, one block of 512 KiB takes 15 s. A short timeout only saves waiting.
    pipeline.set_global(&format!(
        "kafka.brokers = '{}'
        kafka.properties.'compression.type' = 'none'
        kafka.properties.'transaction.timeout.ms' = '8000'",
        link.address
    ));
    pipeline.write("a.csv", noisy_csv(ROWS, "a_column_with_a_long_name_and_"));
    run_once_slowly(&pipeline);
    pipeline.expect_ids(0..ROWS);
}

#[test]
fn under_a_quota_only_the_first_burst_is_aborted() {
    const ROWS: u64 = 160_000;
    let broker = Broker::started();
    set_quota(&broker.kafka(), "producer_byte_rate", 200_000);
    let pipeline = Pipeline::on(broker.kafka(), "");
    pipeline.write("a.csv", noisy_csv(ROWS, ""));
    let began = Instant::now();
    let daemon = pipeline.start();
    within(RUN_TIMEOUT, "all records", || {
        let metrics = daemon.metrics();
        let failures = metrics.sum("commits_total", &[("outcome", "failed")]);
        assert!(failures <= 1.0, "{failures} commits failed");
        (metrics.sum("records_published_total", &[]) == ROWS as f64).then_some(())
    });
    let written = pipeline.kafka.written_probe(&pipeline.topic)();
    println!("{ROWS} records took {written} offsets and {:.1?}", began.elapsed());
    pipeline.expect_ids(0..ROWS);
}

/// Leaves about `bytes` of aborted records and their markers on the progress topic.
fn abort_transactions(pipeline: &Pipeline, bytes: usize) {
    const RECORD_BYTES: usize = 50_000;
    let (topic, value) = (pipeline.progress_topic(), noise(&mut seeded_rng(), RECORD_BYTES));
    let mut config = pipeline.kafka.client_config();
    config.set("transactional.id", "another-host").set("retry.backoff.ms", "10");
    let producer: BaseProducer = config.create().unwrap();
    producer.init_transactions(TIMEOUT).unwrap();
    for _ in 0..bytes / RECORD_BYTES {
        producer.begin_transaction().unwrap();
        producer.send(BaseRecord::to(&topic).partition(0).key("aborted").payload(&value)).unwrap();
        producer.flush(TIMEOUT).unwrap();
        producer.abort_transaction(TIMEOUT).unwrap();
    }
}

#[test]
fn a_start_outlasts_a_long_stretch_of_the_progress_topic_without_records() {
    let link = SlowLink::started(80e3);
    let pipeline = Pipeline::on(link.kafka(), "");
    pipeline.write("a.csv", csv(0..10));
    pipeline.run_once();
    // A single fetch takes 12 s, and there are two.
    abort_transactions(&pipeline, 2_000_000);
    pipeline.append("a.csv", csv_rows(10..20));
    pipeline.run_once();

    pipeline.append("a.csv", csv_rows(20..30));
    pipeline.set_global(&format!("kafka.brokers = '{}'", link.address));
    run_once_slowly(&pipeline);
    pipeline.expect_ids(0..30);
}
