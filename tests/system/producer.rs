//! The batches that tailsift builds, as a real broker and librdkafka see them.

use std::fmt::Write;
use std::net::TcpListener;

use futures::executor::block_on;
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use crate::support::{Message, Pipeline, TIMEOUT, assert_same, csv, eventually, seeded_rng};

/// The first rows compress well, and the rest hardly at all. So an estimate of a batch's size that
/// is based on the earlier batches is far too low.
fn csv_that_stops_compressing(rows: u64) -> String {
    let mut rng = seeded_rng();
    let mut text = String::from("id,text\n");
    for id in 0..rows {
        let letter = |_| if id < rows * 3 / 4 { 'a' } else { rng.alphabetic() };
        writeln!(text, "{id},{}", String::from_iter((0..200).map(letter))).unwrap();
    }
    text
}

#[test]
fn each_codec_is_read_back_and_its_batches_fit_the_topic() {
    const ROWS: u64 = 8_000;
    for codec in ["none", "gzip", "snappy", "lz4", "zstd"] {
        let pipeline = Pipeline::with("");
        pipeline.kafka.create_topic(&pipeline.topic, 1, &[("max.message.bytes", "100000")]);
        pipeline.set_global(&format!("kafka.properties.'compression.type' = '{codec}'"));
        pipeline.write("a.csv", csv_that_stops_compressing(ROWS));
        pipeline.run_once();
        pipeline.expect_ids(0..ROWS);
        // Each transaction adds a marker. An aborted one would add its records too.
        let offsets = pipeline.kafka.written_probe(&pipeline.topic)();
        assert!(offsets < ROWS as i64 + 50, "{codec}: {offsets} offsets");
    }
}

#[test]
fn a_topic_that_stores_batches_uncompressed_refuses_none() {
    const ROWS: u64 = 30_000;
    let pipeline = Pipeline::with("");
    pipeline.kafka.create_topic(&pipeline.topic, 1, &[("compression.type", "uncompressed")]);
    pipeline.write("a.csv", csv_that_stops_compressing(ROWS));
    let daemon = pipeline.start();
    pipeline.expect_ids(0..ROWS);
    assert_eq!(daemon.metrics().sum("commits_total", &[("outcome", "failed")]), 0.0);
}

#[test]
fn each_partitioner_agrees_with_librdkafka() {
    let mut rng = seeded_rng();
    let key = |number| format!("{number}é{}", rng.alphabetic().to_string().repeat(rng.usize(..9)));
    let keys = Vec::from_iter((0..500).map(key));
    for partitioner in ["consistent", "consistent_random", "murmur2", "fnv1a", "fnv1a_random"] {
        let pipeline = Pipeline::with("key = 'line'");
        let reference = format!("{}-librdkafka", pipeline.topic);
        for topic in [&pipeline.topic, &reference] {
            pipeline.kafka.create_topic(topic, 7, &[]);
        }
        pipeline.set_global(&format!("kafka.properties.partitioner = '{partitioner}'"));
        pipeline.write("keys.log", keys.join("\n") + "\n");
        pipeline.run_once();

        let mut config = pipeline.kafka.client_config();
        let producer: BaseProducer = config.set("partitioner", partitioner).create().unwrap();
        for key in &keys {
            producer.send(BaseRecord::to(&reference).key(key).payload("")).unwrap();
        }
        producer.flush(TIMEOUT).unwrap();
        let placed = |topic| {
            let place = |message: Message| (message.partition, message.key);
            let mut all = Vec::from_iter(pipeline.kafka.read(topic).into_iter().map(place));
            all.sort();
            all
        };
        assert_eq!(placed(&reference).len(), keys.len());
        assert_same(&placed(&pipeline.topic), placed(&reference));
    }
}

#[test]
fn keys_reach_partitions_that_are_added_under_a_running_daemon() {
    let pipeline = Pipeline::with("key = 'id'");
    pipeline.set_global("kafka.properties.'topic.metadata.refresh.interval.ms' = '100'");
    pipeline.kafka.create_topic(&pipeline.topic, 1, &[]);
    let _daemon = pipeline.start();
    let admin: AdminClient<_> = pipeline.kafka.client_config().create().unwrap();
    let (more, options) = (NewPartitions::new(&pipeline.topic, 2), AdminOptions::new());
    block_on(admin.create_partitions([&more], &options)).unwrap().remove(0).unwrap();
    let mut rows = 0;
    eventually("a record on the new partition", || {
        pipeline.write(&format!("{rows}.csv"), csv(rows..rows + 20));
        rows += 20;
        pipeline.await_records(rows as usize);
        pipeline.kafka.read(&pipeline.topic).iter().any(|message| message.partition == 1)
    });
    pipeline.expect_ids_in_any_order(0..rows);
}

#[test]
fn a_queue_smaller_than_a_batch_carries_everything_and_an_ignored_property_is_named() {
    let pipeline = Pipeline::with("");
    pipeline.set_global(
        "[kafka.properties]
         'queue.buffering.max.kbytes' = '64'
         'linger.ms' = '200000'",
    );
    pipeline.write("a.csv", csv(0..20_000));
    let log = pipeline.tailsift(&["run", "--once"]).success().stderr;
    assert_eq!(log.matches("linger.ms has no effect").count(), 1, "{log}");
    pipeline.expect_ids(0..20_000);
}

#[test]
fn silent_addresses_among_the_brokers_do_not_keep_the_producer_from_the_others() {
    // A listener that never accepts completes the TCP handshake, and then says nothing.
    let silent = [(); 4].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let addresses = silent.each_ref().map(|listener| listener.local_addr().unwrap().to_string());
    let pipeline = Pipeline::with("");
    let brokers = format!("{},{}", addresses.join(","), pipeline.kafka.address);
    pipeline.set_global(&format!("kafka.brokers = '{brokers}'"));
    pipeline.write("a.csv", csv(0..10));
    pipeline.run_once();
    pipeline.expect_ids(0..10);
}

#[test]
fn at_least_once_works_with_and_without_idempotence() {
    for is_idempotent in [true, false] {
        let pipeline = Pipeline::with("");
        pipeline.set_global(&format!(
            "kafka.delivery = 'at_least_once'
             kafka.properties.'enable.idempotence' = '{is_idempotent}'
             kafka.properties.'batch.size' = '10000'"
        ));
        pipeline.write("a.csv", csv(0..20_000));
        pipeline.run_once();
        pipeline.expect_ids(0..20_000);
        assert_eq!(pipeline.kafka.written_probe(&pipeline.topic)(), 20_000, "there is no marker");
    }
}
