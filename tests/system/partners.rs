//! A feed from two partners that uses the features together, on three brokers that die.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::ops::Range;

use serde_json::json;

use crate::support::{
    Cluster, Daemon, Message, Pipeline, Scratch, Store, assert_same, eventually, pause, seeded_rng,
    sorted,
};

const PARTNERS: [&str; 2] = [Pipeline::NAME, "bucket"];
const KINDS: [&str; 6] = ["csv", "xlsx", "zip.gpg", "csv", "zip.gpg", "xlsx"];
const ROWS_PER_FILE: u64 = 3_000;
/// Each partner's last file comes twice: spoilt, and then repaired.
const ROWS_PER_PARTNER: u64 = ROWS_PER_FILE * (KINDS.len() as u64 + 1);
const CUSTOMERS: u64 = 41;
const SECRET: &str = "customer-";
const BAD_COUNT: &str = "-7777";

const DEFAULTS: &str = "
    key = 'name'
    file_order = 'name'
    accept = { max_bad = '5%', duplicates = false }
    after = 'move'
    settle = '500ms'
    scan_interval = '200ms'
    rate_limit = '100 KiB'
    protect_key = 'a key that is long enough'
    columns = [
        { name = 'id', type = 'integer' }, { name = 'count', type = 'integer', min = 0 },
        { name = 'name', protect = 'hash' }, { name = 'paid', type = 'boolean' },
    ]";

fn is_bad(id: u64) -> bool {
    id % 100 == 50
}

fn is_paid(id: u64) -> bool {
    !id.is_multiple_of(3)
}

fn customer(id: u64) -> u64 {
    id / ROWS_PER_PARTNER * CUSTOMERS + id % CUSTOMERS
}

fn ids_in(partner: usize, file: usize) -> Range<u64> {
    let start = partner as u64 * ROWS_PER_PARTNER + file as u64 * ROWS_PER_FILE;
    start..start + ROWS_PER_FILE
}

/// An encrypted zip has half of the rows as CSV, and half as a workbook.
fn make(scratch: &Scratch, kind: &str, ids: Range<u64>, is_bad: fn(u64) -> bool) -> Vec<u8> {
    let row = |id| {
        let count = if is_bad(id) { BAD_COUNT.parse().unwrap() } else { 1 };
        let name = format!("{SECRET}{}", customer(id));
        format!("{}\n", json!({ "id": id, "count": count, "name": name, "paid": is_paid(id) }))
    };
    scratch.write("rows.jsonl", String::from_iter(ids.map(row))).shell(&match kind {
        "zip.gpg" => "split -n l/2 rows.jsonl; convert xaa 1.csv; convert xab 2.xlsx
            zip -q - 1.csv 2.xlsx | gpg -r partner --output made.zip.gpg --encrypt"
            .into(),
        _ => format!("convert rows.jsonl made.{kind}"),
    });
    scratch.read(&format!("made.{kind}"))
}

struct Feed {
    pipeline: Pipeline,
    /// The data topic, and the topic of the unpaid rows.
    topics: [String; 2],
}

impl Feed {
    fn new(cluster: &Cluster, stores: &[Store; 2], scratch: &Scratch) -> Self {
        let pipeline = Pipeline::on(cluster.kafka(), "");
        let topics = [pipeline.topic.clone(), format!("{}-unpaid", pipeline.topic)];
        topics.iter().for_each(|topic| cluster.create_topic(topic, &Cluster::IDS, &[]));
        let [topic, unpaid] = &topics;
        pipeline.set_global(&format!(
            "[defaults]{DEFAULTS}\n{}\ntopic = '{topic}'
            routes = [{{ when = {{ paid = false }}, topic = '{unpaid}' }}]",
            scratch.decrypt("partner")
        ));
        for (name, store) in PARTNERS.iter().zip(stores) {
            let [source, done, rejected] = ["in/", "done", "rejected"].map(|to| store.address(to));
            pipeline.set_global(&format!(
                "[pipelines.{name}]\nsource = '{source}'\nmove_to = '{done}'
                rejected_to = '{rejected}'\nstore = {}",
                toml::Value::from(store.options())
            ));
        }
        Self { pipeline, topics }
    }

    fn messages(&self) -> [Vec<Message>; 2] {
        self.topics.each_ref().map(|topic| self.pipeline.kafka.read(topic))
    }

    #[track_caller]
    fn expect_each_once(&self, expected: impl Iterator<Item = u64> + Clone) {
        for (messages, has_paid) in self.messages().iter().zip([true, false]) {
            let expected = expected.clone().filter(|&id| is_paid(id) == has_paid);
            assert_same(&sorted(messages.iter().map(id_of).collect()), expected);
        }
    }

    fn expect_each_key_in_order(&self) {
        for messages in self.messages() {
            let mut by_customer = BTreeMap::<_, Vec<_>>::new();
            for message in &messages {
                by_customer.entry(customer(id_of(message))).or_default().push(message);
            }
            for own in by_customer.values() {
                let places = BTreeSet::from_iter(own.iter().map(|one| (&one.key, one.partition)));
                assert_eq!(places.len(), 1, "a customer has several keys or partitions");
                assert!(own.is_sorted_by_key(|message| id_of(message)));
            }
        }
    }

    fn correct_and_replay(&self, partner: &str) {
        let command = |words: &[&str]| {
            self.pipeline.tailsift(&[&["dlq"], words, &["--pipeline", partner]].concat()).success()
        };
        let corrected = command(&["list", "--json"]).json_lines().into_iter().map(|mut letter| {
            letter["record"] = letter["record"].as_str().unwrap().replace(BAD_COUNT, "1").into();
            format!("{letter}\n")
        });
        let file = self.pipeline.directory().join("corrected.jsonl");
        fs::write(&file, String::from_iter(corrected)).unwrap();
        for _ in 0..2 {
            command(&["replay", "--from", file.to_str().unwrap()]);
        }
        assert_eq!(command(&["stats", "--json"]).json()["total"], 0);
    }
}

fn id_of(message: &Message) -> u64 {
    message.json()["id"].as_u64().unwrap()
}

fn await_commit(daemon: &Daemon) {
    for partner in PARTNERS {
        daemon.await_metric("records_published_total", &[("pipeline", partner)], 1.0);
    }
}

#[test]
fn each_record_arrives_once_through_kills_a_repair_and_a_replay() {
    let (scratch, stores) = (Scratch::empty(), [Store::sftp(), Store::s3()]);
    scratch.add_key("partner", "future-default");
    let last = format!("{}.zip.gpg", KINDS.len());
    for (partner, store) in stores.iter().enumerate() {
        for (file, kind) in KINDS.iter().enumerate() {
            let content = make(&scratch, kind, ids_in(partner, file), is_bad);
            store.put(&format!("in/{file}.{kind}"), content);
        }
        let spoilt = make(&scratch, "zip.gpg", ids_in(partner, KINDS.len()), |id| id % 10 == 0);
        store.put(&format!("in/{last}"), spoilt);
    }
    let (mut cluster, mut rng) = (Cluster::started(), seeded_rng());
    let feed = Feed::new(&cluster, &stores, &scratch);
    let (pipeline, mut logs) = (&feed.pipeline, String::new());

    for kills_broker in [false, true, false, true] {
        let mut daemon = pipeline.spawn();
        await_commit(&daemon);
        pause(&mut rng, 0..1000);
        let victim = kills_broker.then(|| cluster.transaction_coordinator());
        victim.iter().for_each(|&id| cluster.broker(id).process().kill());
        pause(&mut rng, 0..500);
        daemon.kill();
        logs += &daemon.log();
        if let Some(id) = victim {
            cluster.await_failover(id);
            cluster.broker(id).start();
            cluster.await_in_sync();
        }
    }
    let has_work = |store: &Store| store.has(&format!("in/{last}"));
    assert!(stores.iter().all(has_work), "the kills came after the end");

    pipeline.set_global("defaults.rate_limit = '1 GiB'");
    let mut daemon = pipeline.start();
    let await_moved = |store: &Store, folder: &str| {
        let earlier = KINDS.iter().enumerate().map(|(file, kind)| format!("done/{file}.{kind}"));
        for key in earlier.chain([format!("{folder}/{last}")]) {
            eventually(&key, || store.has(&key));
        }
        eventually("an empty source", || !has_work(store));
    };
    stores.iter().for_each(|store| await_moved(store, "rejected"));
    let all = 0..2 * ROWS_PER_PARTNER;
    let is_accepted = |id: u64| id % ROWS_PER_PARTNER < ROWS_PER_PARTNER - ROWS_PER_FILE;
    feed.expect_each_once(all.clone().filter(|&id| is_accepted(id) && !is_bad(id)));

    for (partner, store) in stores.iter().enumerate() {
        let repaired = make(&scratch, "zip.gpg", ids_in(partner, KINDS.len()), is_bad);
        store.put(&format!("in/{last}"), repaired);
        await_moved(store, "done");
    }
    feed.expect_each_once(all.clone().filter(|&id| !is_bad(id)));
    feed.expect_each_key_in_order();

    PARTNERS.iter().for_each(|partner| feed.correct_and_replay(partner));
    daemon.terminate();
    assert_eq!(pipeline.run_once()["read"], 0);
    feed.expect_each_once(all.clone());

    let kinds = Vec::from_iter(pipeline.dead_letters().iter().map(|letter| letter["kind"].clone()));
    let count = |kind: &str| kinds.iter().filter(|&found| found == kind).count();
    assert_eq!(count("rule_violation"), all.filter(|&id| is_bad(id)).count());
    assert_eq!(count("rejected_file"), PARTNERS.len());

    let others = ["dlq", "progress", "history"].map(|end| format!("{}.{end}", pipeline.topic));
    let messages = feed.topics.iter().chain(&others).flat_map(|topic| pipeline.kafka.read(topic));
    let reports = stores.iter().map(|store| store.get(&format!("rejected/{last}.faults.json")));
    let written = messages.flat_map(|message| [message.key.unwrap_or_default(), message.value]);
    for bytes in written.chain(reports.map(Option::unwrap)).chain([(logs + &daemon.log()).into()]) {
        let text = String::from_utf8_lossy(&bytes);
        assert!(!text.contains(SECRET), "a protected value is in {text}");
    }
}
