//! The promise under SIGKILL, SIGTERM and a broker's restart.

use std::collections::BTreeSet;
use std::fs;
use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::support::{
    Broker, Feed, Pipeline, Release, assert_java_reads_the_same, assert_same, csv, eventually, ids,
    pause, seeded_rng, sorted, test_on_each_release,
};

test_on_each_release!(
    twenty_kills_and_a_broker_restart_lose_and_repeat_nothing,
    a_kill_inside_a_transaction_leaves_no_trace,
    at_least_once_loses_nothing_to_kills_and_repeats_nothing_after_a_clean_stop,
);

/// No file settles, so that a row which is cut in two waits for its other half.
const SETTINGS: &str = "settle = '1h'
columns = [{ name = 'id', type = 'integer' }, { name = 'file', type = 'string' }]";

/// A file that is written piece by piece, and what must become of it.
struct Script {
    name: &'static str,
    content: String,
    written: usize,
    good_ids: Vec<u64>,
    bad_rows: Vec<BadRow>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct BadRow {
    line: u64,
    offset: u64,
    length: u64,
    record: String,
}

impl Script {
    fn all(rng: &mut Rng) -> [Self; 3] {
        [("a.csv", "\n"), ("b.csv", "\r\n"), ("c.jsonl", "\n")]
            .map(|(name, line_end)| Self::new(name, line_end, rng))
    }

    fn new(name: &'static str, line_end: &str, rng: &mut Rng) -> Self {
        let is_csv = name.ends_with(".csv");
        let mut content = if is_csv { format!("id,file,note{line_end}") } else { String::new() };
        let mut line = 1 + u64::from(is_csv);
        let (mut good_ids, mut bad_rows) = (Vec::new(), Vec::new());
        for id in 0..10_000 {
            let (is_good, row) = match (is_csv, rng.u8(..100)) {
                (true, 0) => (false, format!("{id},{name},one,too many")),
                (true, 1) => (false, format!("no number,{name},\"two\nlines\"")),
                (true, 2..10) => (true, format!("{id},{name},\"größer,\n\"\"quoted\"\"\"")),
                (true, _) => (true, format!("{id},{name},plain")),
                (false, 0) => (false, format!("{{\"id\":{id},\"file\":")),
                (false, _) => (true, format!("{{\"id\":{id},\"file\":\"{name}\"}}")),
            };
            if is_good {
                good_ids.push(id);
            } else {
                let (offset, length) = (content.len() as u64, row.len() as u64);
                bad_rows.push(BadRow { line, offset, length, record: row.clone() });
            }
            line += row.lines().count() as u64;
            content.extend([&row, line_end]);
        }
        Self { name, content, written: 0, good_ids, bad_rows }
    }

    /// Appends up to `bytes` more, wherever that cuts.
    fn write(&mut self, pipeline: &Pipeline, bytes: usize) {
        let end = self.content.len().min(self.written.saturating_add(bytes));
        pipeline.append(self.name, &self.content.as_bytes()[self.written..end]);
        self.written = end;
    }
}

/// Writes what is left of the scripts, and waits until the topics hold as much.
fn complete(pipeline: &Pipeline, scripts: &mut [Script]) {
    scripts.iter_mut().for_each(|script| script.write(pipeline, usize::MAX));
    pipeline.await_records(scripts.iter().map(|script| script.good_ids.len()).sum());
    pipeline.await_dead_letters(scripts.iter().map(|script| script.bad_rows.len()).sum());
}

fn assert_each_row_arrived_once(pipeline: &Pipeline, scripts: &[Script]) {
    let (mut records, mut dead_letters) = (pipeline.records(), pipeline.dead_letters());
    for script in scripts {
        let own: Vec<_> = records.extract_if(.., |record| record["file"] == script.name).collect();
        assert_same(&ids(&own), script.good_ids.clone());

        let path = pipeline.path(script.name);
        let bad_rows = dead_letters
            .extract_if(.., |letter| letter["path"] == path.to_str().unwrap())
            .map(|letter| BadRow {
                line: letter["line"].as_u64().unwrap(),
                offset: letter["offset"].as_u64().unwrap(),
                length: letter["length"].as_u64().unwrap(),
                record: letter["record"].as_str().unwrap().to_owned(),
            });
        assert_same(&sorted(bad_rows.collect()), script.bad_rows.clone());
    }
    assert_same(&records, []);
    assert_same(&dead_letters, []);
}

fn twenty_kills_and_a_broker_restart_lose_and_repeat_nothing(release: Release) {
    let mut rng = seeded_rng();
    let mut broker = Broker::of(release);
    let pipeline = Pipeline::on(broker.kafka(), SETTINGS);
    pipeline.set_global("kafka.commit_interval = '10ms'");
    pipeline.kafka.create_topic(&pipeline.topic, 3, &[]);
    let mut scripts = Script::all(&mut rng);

    for round in 0..20 {
        // Every fourth kill comes during start-up and recovery.
        let mut daemon = if round % 4 == 3 { pipeline.spawn() } else { pipeline.start() };
        for _ in 0..rng.u8(5..40) {
            scripts[rng.usize(..3)].write(&pipeline, rng.usize(1..2_000));
            pause(&mut rng, 0..15);
        }
        // On a slow machine, the other kills could all come before any commit.
        if round % 4 == 2 {
            daemon.await_metric("records_published_total", &[], 1.0);
            scripts.iter_mut().for_each(|script| script.write(&pipeline, 1_000));
        }
        if round == 10 {
            // Killed between a commit and its markers, Kafka can lose them; see the runbook.
            daemon.freeze();
            pause(&mut rng, 500..501);
            broker.process().kill();
            daemon.wake();
            broker.start();
            daemon.await_ready();
        }
        daemon.kill();
    }
    let mut daemon = pipeline.start();
    complete(&pipeline, &mut scripts);
    daemon.terminate();
    assert_each_row_arrived_once(&pipeline, &scripts);
    assert_java_reads_the_same(&[&pipeline]);
}

#[test]
fn the_metrics_of_an_undisturbed_run_equal_the_topics() {
    let pipeline = Pipeline::with(SETTINGS);
    let mut scripts = Script::all(&mut seeded_rng());
    let daemon = pipeline.start();
    complete(&pipeline, &mut scripts);
    assert_each_row_arrived_once(&pipeline, &scripts);

    let (records, dead_letters) = (pipeline.records(), pipeline.dead_letters());
    daemon.await_metric("records_read_total", &[], (records.len() + dead_letters.len()) as f64);
    eventually("an empty backlog", || daemon.metrics().sum("backlog_bytes", &[]) == 0.0);
    let metrics = daemon.metrics();
    let total = |name| metrics.sum(name, &[("pipeline", Pipeline::NAME)]) as usize;
    assert_eq!(total("records_read_total"), records.len() + dead_letters.len());
    assert_eq!(total("records_published_total"), records.len());
    assert_eq!(total("dead_letters_total"), dead_letters.len());
    assert_eq!(total("records_dropped_total"), 0);
    assert_eq!(total("lost_bytes_total"), 0);
    assert_eq!(total("read_bytes_total"), scripts.iter().map(|s| s.content.len()).sum::<usize>());
    for kind in ["field_count", "type_mismatch", "invalid_json"] {
        let on_topic = dead_letters.iter().filter(|letter| letter["kind"] == kind).count();
        assert_eq!(metrics.sum("dead_letters_total", &[("kind", kind)]) as usize, on_topic);
    }
}

fn a_kill_inside_a_transaction_leaves_no_trace(release: Release) {
    let (kafka, _broker) = release.kafka();
    let pipeline = Pipeline::on(kafka, "");
    let feed = Feed::start(pipeline.path("app.jsonl"));
    for _ in 0..3 {
        let mut daemon = pipeline.start();
        daemon.freeze_in_transaction(&pipeline);
        daemon.kill();
    }
    let written = feed.stop();
    pipeline.run_once();
    pipeline.expect_ids(0..written);
    assert_java_reads_the_same(&[&pipeline]);
}

#[test]
fn sigterm_in_a_large_file_commits_and_exits_within_five_seconds() {
    const ROWS: u64 = 1_000_000;
    let pipeline = Pipeline::with("");
    fs::write(pipeline.path("large.csv"), csv(0..ROWS)).unwrap();
    let mut daemon = pipeline.start();
    daemon.await_metric("records_published_total", &[], 1.0);

    let asked = Instant::now();
    daemon.terminate();
    assert!(asked.elapsed() < Duration::from_secs(5), "took {:?}", asked.elapsed());

    let committed = pipeline.files()[0]["published"].as_u64().unwrap();
    pipeline.expect_ids(0..committed);
    assert_eq!(pipeline.run_once()["published"], ROWS - committed);
}

fn at_least_once_loses_nothing_to_kills_and_repeats_nothing_after_a_clean_stop(release: Release) {
    let mut rng = seeded_rng();
    let (kafka, _broker) = release.kafka();
    let pipeline = Pipeline::on(kafka, "");
    pipeline.set_global("kafka.delivery = 'at_least_once'\nkafka.commit_interval = '10ms'");
    let feed = Feed::start(pipeline.path("app.jsonl"));
    for _ in 0..6 {
        let mut daemon = pipeline.start();
        pause(&mut rng, 0..300);
        daemon.kill();
    }
    let written = feed.stop();
    pipeline.run_once();
    let arrived = ids(&pipeline.records());
    assert_same(&Vec::from_iter(BTreeSet::from_iter(arrived)), 0..written);
    assert_eq!(pipeline.run_once()["read"], 0);
    assert_java_reads_the_same(&[&pipeline]);
}
