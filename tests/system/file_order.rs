//! Waiting files are sent in order.

use std::fs::File;
use std::time::{Duration, SystemTime};

use futures::executor::block_on;
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions};
use rdkafka::client::DefaultClientContext;

use crate::support::{
    Feed, Pipeline, Store, assert_same, csv, csv_rows, eventually, gzip, ids, jsonl, pause,
    seeded_rng,
};

const SKUS: u64 = 50_000;

/// One price list. Its ids go on from the day before's, and its keys repeat.
fn prices(day: u64, skus: u64) -> String {
    let rows = (0..skus).map(|sku| format!("{},S{sku},{}\n", day * skus + sku, "x".repeat(80)));
    format!("id,sku,text\n{}", String::from_iter(rows))
}

fn write_at(pipeline: &Pipeline, name: &str, content: impl AsRef<[u8]>, second: u64) {
    pipeline.write(name, content);
    let modified = SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000 + second);
    File::open(pipeline.path(name)).unwrap().set_modified(modified).unwrap();
}

#[test]
fn a_keyed_backlog_goes_by_modification_time_across_kills() {
    let (pipeline, mut rng) = (Pipeline::with("key = 'sku'"), seeded_rng());
    for day in 0..7 {
        write_at(&pipeline, &format!("{}.csv", 7 - day), prices(day, SKUS), day);
    }
    for _ in 0..3 {
        let mut daemon = pipeline.start();
        pause(&mut rng, 100..900);
        daemon.kill();
    }
    pipeline.run_once();
    pipeline.expect_ids(0..7 * SKUS);
}

#[test]
fn small_large_and_overwritten_files_keep_one_order() {
    let pipeline = Pipeline::with("key = 'name'");
    write_at(&pipeline, "5.csv", csv(0..10), 0);
    pipeline.run_once();
    let mut next = 10;
    for number in 0..300 {
        let count = if number % 100 == 7 { 300_000 } else { 3 };
        write_at(&pipeline, &format!("{number}.csv"), csv(next..next + count), 1);
        next += count;
    }
    pipeline.run_once();
    pipeline.expect_ids(0..next);
}

#[test]
fn a_backfill_in_a_bucket_goes_by_name() {
    let store = Store::s3();
    for day in (0..12).rev() {
        store.put(&format!("in/prices_{day}.csv"), prices(day, 2_000));
    }
    let pipeline = store.pipeline("key = 'sku'\nfile_order = 'name'");
    pipeline.run_once();
    pipeline.expect_ids(0..12 * 2_000);
}

#[test]
fn a_keyed_backlog_in_a_bucket_goes_by_time_of_upload() {
    let store = Store::s3();
    for day in 0..3 {
        store.put(&format!("in/{}.csv", 3 - day), prices(day, 2_000));
        store.await_next_second();
    }
    let pipeline = store.pipeline("key = 'sku'");
    pipeline.run_once();
    pipeline.expect_ids(0..3 * 2_000);
}

#[test]
fn generations_precede_their_live_log_under_any_order() {
    for order in ["name", "modified"] {
        let pipeline = Pipeline::with(&format!("file_order = '{order}'"));
        write_at(&pipeline, "app.jsonl.2.gz", gzip(jsonl(0..10)), 1);
        write_at(&pipeline, "app.jsonl.1", jsonl(10..20), 3);
        write_at(&pipeline, "app.jsonl", jsonl(20..30), 2);
        pipeline.run_once();
        pipeline.expect_ids(0..30);
    }
}

#[test]
fn a_file_without_its_marker_holds_up_nothing_and_counts_as_late() {
    let pipeline = Pipeline::with("key = 'name'\ndone_marker = '{name}.ok'");
    write_at(&pipeline, "a.csv", csv(10..20), 0);
    write_at(&pipeline, "b.csv", csv(0..10), 1);
    pipeline.write("b.csv.ok", "");
    let daemon = pipeline.start();
    pipeline.expect_ids(0..10);
    assert_eq!(daemon.metrics().sum("files_late_total", &[]), 0.0);

    pipeline.write("a.csv.ok", "");
    pipeline.expect_ids(0..20);
    assert_eq!(daemon.await_metric("files_late_total", &[], 1.0), 1.0);
    daemon.await_log("a.csv was sent late");
}

#[test]
fn a_busy_log_starves_no_later_file() {
    let pipeline = Pipeline::with("file_order = 'name'");
    let feed = Feed::start(pipeline.path("a.jsonl"));
    let daemon = pipeline.start();
    daemon.await_metric("records_published_total", &[], 1.0);
    pipeline.write("z.jsonl", "not json\n");
    daemon.await_metric("dead_letters_total", &[], 1.0);
    pipeline.expect_ids(0..feed.stop());
    assert_eq!(daemon.metrics().sum("files_late_total", &[]), 0.0);
}

#[test]
fn a_half_sent_file_stays_on_its_partition_when_partitions_are_added() {
    let pipeline = Pipeline::with("");
    let topic = &pipeline.topic;
    pipeline.kafka.create_topic(topic, 2, &[]);
    let name = |number| format!("{number}.csv");
    (0..4).for_each(|number| pipeline.write(&name(number), csv(number * 10..number * 10 + 5)));
    pipeline.run_once();

    let admin: AdminClient<DefaultClientContext> = pipeline.kafka.client_config().create().unwrap();
    block_on(admin.create_partitions([&NewPartitions::new(topic, 7)], &AdminOptions::new()))
        .unwrap();
    eventually("the new partitions", || pipeline.kafka.partitions(topic).len() == 7);
    (0..4).for_each(|number| {
        pipeline.append(&name(number), csv_rows(number * 10 + 5..number * 10 + 10))
    });
    pipeline.run_once();

    let messages = pipeline.kafka.read(topic);
    assert!(messages.iter().all(|message| message.partition < 2));
    for number in 0..4 {
        let of_file = messages
            .iter()
            .map(|message| message.json())
            .filter(|record| record["id"].as_u64().unwrap() / 10 == number);
        assert_same(&ids(&Vec::from_iter(of_file)), number * 10..number * 10 + 10);
    }
}

#[test]
fn later_files_wait_for_a_last_line_without_a_line_end() {
    let pipeline = Pipeline::with("key = 'name'\nsettle = '2s'");
    for day in 0..20 {
        write_at(&pipeline, &format!("{day}.csv"), csv(day * 10..day * 10 + 10).trim_end(), day);
    }
    let daemon = pipeline.start();
    pipeline.expect_ids(0..200);
    assert_eq!(daemon.metrics().sum("files_late_total", &[]), 0.0);
}

#[test]
fn half_a_line_of_an_open_log_holds_up_nothing() {
    let pipeline = Pipeline::with("key = 'name'\nsettle = '1h'");
    write_at(&pipeline, "a.csv", csv(0..10) + "99,ha", 0);
    let _writer = File::options().append(true).open(pipeline.path("a.csv")).unwrap();
    write_at(&pipeline, "b.csv", csv(10..20), 1);
    let _daemon = pipeline.start();
    pipeline.expect_ids(0..20);
}

#[test]
fn start_at_the_end_skips_an_unclosed_array_under_strict_order() {
    let pipeline = Pipeline::with("key = 'id'\nstart = 'end'\nsettle = '0s'");
    pipeline.write("a.json", r#"[{"id":100},{"id":101},"#);
    pipeline.run_once();
    pipeline.append("a.json", r#"{"id":0}]"#);
    pipeline.run_once();
    pipeline.expect_ids(0..1);
    assert!(pipeline.dead_letters().is_empty());
}

#[test]
fn the_events_of_files_keep_their_order() {
    let pipeline = Pipeline::with("file_order = 'name'");
    let events = format!("{}.events", pipeline.topic);
    pipeline.set(&format!("events_topic = '{events}'"));
    let paths = Vec::from_iter((0..20).map(|number| pipeline.path(&format!("{number}.csv"))));
    for (path, id) in paths.iter().zip(0..) {
        std::fs::write(path, csv(id..id + 1)).unwrap();
    }
    // A file that has settled gets its event at once.
    std::thread::sleep(std::time::Duration::from_secs(1));
    pipeline.run_once();
    let events = pipeline.kafka.read_json(&events);
    let finished = events.iter().map(|event| event["path"].as_str().unwrap());
    assert!(finished.eq(paths.iter().map(|path| path.to_str().unwrap())), "{events:?}");
}
