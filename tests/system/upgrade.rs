//! This build goes on from what release 0.1.0 stored.
//!
//! `fixtures/record.py` made the fixture with that release's binary. Each pipeline numbers its
//! records from 0, and gives ids from 90 to those that are bad, skipped or lost.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::UNIX_EPOCH;

use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde::Deserialize;
use serde_json::{Value, json};
use toml::Table;

use crate::support::{
    Finished, Pipeline, Store, TIMEOUT, append, assert_same, gzip, ids, repository, run, sorted,
};

const FIXTURE: &str = "tests/system/fixtures/0.1.0";
const LANES: i32 = 4;

/// A line of `topics.jsonl`.
#[derive(Deserialize)]
struct Stored {
    topic: String,
    partition: i32,
    key: Option<String>,
    value: Option<String>,
    headers: BTreeMap<String, String>,
}

/// The fixture's files, bucket and topics, in places of this test's own.
struct Installation {
    pipeline: Pipeline,
    bucket: Store,
}

impl Installation {
    fn restore() -> Self {
        // An object's lane follows from its URL, so the bucket must keep its name.
        let restored =
            Self { pipeline: Pipeline::with(""), bucket: Store::google_named("exports".into()) };
        let fixture = repository(FIXTURE);
        run(Command::new("cp").arg("-r").arg(fixture.join("files")).arg(restored.root())).success();
        for object in fs::read_dir(fixture.join("buckets/exports")).unwrap() {
            let path = object.unwrap().path();
            let key = path.file_name().unwrap().to_str().unwrap();
            restored.bucket.put(key, fs::read(&path).unwrap());
        }
        let config = restored
            .fixture_text("tailsift.toml")
            .replace("${BROKERS}", &restored.pipeline.kafka.address)
            .replace("${PREFIX}", &restored.pipeline.topic)
            .replace("${STORE}", &restored.bucket.endpoint);
        fs::write(restored.pipeline.config_file(), config).unwrap();
        restored.restore_topics();
        restored
    }

    fn restore_topics(&self) {
        let text = with_inodes_of_the_copies(self.fixture_text("topics.jsonl"));
        let messages: Vec<Stored> = parse_lines(&text);
        let kafka = &self.pipeline.kafka;
        kafka.create_topic(
            &self.pipeline.progress_topic(),
            LANES,
            &[("cleanup.policy", "compact")],
        );
        kafka.create_topic(&self.pipeline.dead_letter_topic(), 1, &[]);
        let config: Table = self.fixture_text("tailsift.toml").parse().unwrap();
        for pipeline in config["pipelines"].as_table().unwrap().keys() {
            kafka.create_topic(&self.data_topic(pipeline), 1, &[]);
        }
        let producer: BaseProducer =
            kafka.client_config().set("enable.idempotence", "true").create().unwrap();
        for message in &messages {
            let headers = message.headers.iter().fold(OwnedHeaders::new(), |all, (key, value)| {
                all.insert(Header { key, value: Some(value) })
            });
            let record =
                BaseRecord::to(&message.topic).partition(message.partition).headers(headers);
            let key = message.key.as_deref();
            let payload = message.value.as_deref();
            producer.send(BaseRecord { key, payload, ..record }).unwrap();
        }
        producer.flush(TIMEOUT).unwrap();
    }

    fn fixture_text(&self, name: &str) -> String {
        fs::read_to_string(repository(FIXTURE).join(name))
            .unwrap()
            .replace("/srv/feeds", self.root().to_str().unwrap())
            .replace("released.", &format!("{}.", self.pipeline.topic))
    }

    fn root(&self) -> &Path {
        self.pipeline.directory()
    }

    fn file(&self, name: &str) -> PathBuf {
        self.root().join("files").join(name)
    }

    fn data_topic(&self, pipeline: &str) -> String {
        format!("{}.{pipeline}", self.pipeline.topic)
    }

    fn records(&self, pipeline: &str) -> Vec<Value> {
        self.pipeline.kafka.read_json(&self.data_topic(pipeline))
    }

    fn audit(&self) -> Finished {
        self.pipeline.tailsift(&["audit", "--json"])
    }

    #[track_caller]
    fn assert_ids(&self, pipeline: &str, expected: impl IntoIterator<Item = u64>) {
        println!("the records of {pipeline}");
        assert_same(&sorted(ids(&self.records(pipeline))), sorted(Vec::from_iter(expected)));
    }

    #[track_caller]
    fn open_letters(&self) -> Vec<Value> {
        self.pipeline.tailsift(&["dlq", "list", "--json"]).success().json_lines()
    }
}

fn parse_lines<T: for<'a> Deserialize<'a>>(text: &str) -> Vec<T> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// An upgrade leaves the files on their disk, but the test has only copies. So each stored inode
/// becomes the one that 0.1.0 would have stored for the copy.
fn with_inodes_of_the_copies(mut topics: String) -> String {
    let mut files = BTreeMap::new();
    for Stored { key, value, .. } in parse_lines(&topics) {
        let Some(id) = key.as_deref().and_then(|key| key.strip_prefix("file/")?.rsplit('/').next())
        else {
            continue;
        };
        let Some(position) = value.map(|value| value.parse::<Value>().unwrap()) else { continue };
        let mut path = PathBuf::from(position["path"].as_str().unwrap());
        if position["leaving"] == true {
            path.set_file_name(format!(".tailsift-{id}"));
        }
        files.insert(position["inode"].to_string(), path);
    }
    for (stored, path) in files {
        if let Ok(metadata) = path.metadata() {
            let birth = metadata.created().map(|birth| birth.duration_since(UNIX_EPOCH).unwrap());
            let birth = birth.map_or(metadata.dev(), |birth| birth.as_nanos() as u64);
            let facts = [metadata.ino(), birth].map(u64::to_le_bytes);
            topics = topics.replace(&stored, &crc_fast::crc64_nvme(&facts.concat()).to_string());
        }
    }
    topics
}

/// A later release may add fields.
#[track_caller]
fn assert_says_the_same(found: &[Value], released: &[Value]) {
    assert_eq!(found.len(), released.len());
    for expected in released {
        let is_same = |line: &Value| {
            expected.as_object().unwrap().iter().all(|(name, value)| line[name] == *value)
        };
        assert!(found.iter().any(is_same), "{expected} is not in {found:#?}");
    }
}

#[test]
fn positions_and_open_letters_are_listed_as_the_release_listed_them() {
    let restored = Installation::restore();
    let released = |name| parse_lines(&restored.fixture_text(name));
    // The release did not list waiting files.
    let (waiting, begun): (Vec<_>, Vec<_>) =
        restored.pipeline.files().into_iter().partition(|file| file["id"].is_null());
    assert!(waiting.iter().all(|file| file["state"] == "waiting"), "{waiting:?}");
    assert_says_the_same(&begun, &released("files-list.jsonl"));
    assert_says_the_same(&restored.open_letters(), &released("dlq-list.jsonl"));

    assert_eq!(restored.audit().success().json()["sound"], 21);
    fs::write(restored.file("halted/half.csv"), "id;price\r\n0;1,50\r\n1;2,51\r\n").unwrap();
    assert!(restored.audit().exited_with(3).stdout.contains("half.csv"));
}

#[test]
fn a_run_sends_only_what_the_release_had_not() {
    let restored = Installation::restore();
    let letters_before = restored.pipeline.dead_letters().len();
    let header = "id,placed,quantity,price\n";
    fs::write(restored.file("orders/cut.csv.gz"), gzip(format!("{header}44,29.12.2026,1,9.90\n")))
        .unwrap();
    append(&restored.file("orders/growing.csv"), ".2026,1,9.90\n");
    append(&restored.file("orders/truncated.csv"), "49,29.12.2026,1,9.90\n");
    fs::write(restored.file("orders/new.csv"), format!("{header}50,01.02.2027,1,9.90\n")).unwrap();
    // Only its inode can show that this is not a new file.
    fs::rename(restored.file("orders/faulty.csv"), restored.file("orders/renamed.csv")).unwrap();
    fs::rename(restored.file("logs/app.log.1.gz"), restored.file("logs/app.log.2.gz")).unwrap();
    append(&restored.file("logs/app.log"), "{\"id\":4}\n");
    fs::rename(restored.file("logs/app.log"), restored.file("logs/app.log.1")).unwrap();
    append(&restored.file("logs/app.log"), "{\"id\":5}\n");
    append(&restored.file("access/access.log"), "2 GET /shop\n");
    append(&restored.file("documents/growing.json"), ":2}]}}");
    append(&restored.file("skipped/old.csv"), "0,Cy\n");
    restored.bucket.put("part-0.csv", "id,name\n0,Al\n8,Bo\n");
    restored.bucket.put("part-9.csv", "id,name\n9,Al\n");
    restored.pipeline.run_once();
    assert_eq!(restored.pipeline.run_once()["read"], 0);

    // 40 is in the file that was rewound, and 92 was replayed.
    restored.assert_ids("orders", (0..=50).chain([40, 92]));
    restored.assert_ids("halted", [0, 1, 3]);
    restored.assert_ids("logs", 0..6);
    restored.assert_ids("access", 0..3);
    restored.assert_ids("documents", 0..3);
    restored.assert_ids("fixed", 0..2);
    restored.assert_ids("skipped", [0]);
    restored.assert_ids("moved", 0..2);
    restored.assert_ids("exports", 0..10);
    let new_letters = restored.pipeline.dead_letters().split_off(letters_before);
    let texts = new_letters.iter().map(|letter| letter["record"].as_str().unwrap());
    assert_eq!(sorted(texts.collect()), ["2", "98,29.12.2026,500,9.90"]);

    // These rows alone would not give the stored types, or the stored decimal mark.
    let typed = json!({ "quantity": 1, "id": 50, "placed": "2027-02-01", "price": "9.90" });
    assert!(restored.records("orders").contains(&typed));
    assert_eq!(restored.records("halted")[2]["price"], 4.5);

    assert_eq!(fs::read_to_string(restored.file("archive/second.csv")).unwrap(), "id,name\n1,Bo\n");
    assert_eq!(fs::read_dir(restored.file("moved")).unwrap().count(), 0);
    restored.audit().success();
}

#[test]
fn a_replay_sends_the_open_letters_and_no_others() {
    let restored = Installation::restore();
    let ids_before = ids(&restored.records("orders"));
    restored.pipeline.set_global(
        "[pipelines.orders]
         max_record_bytes = 10_000
         format = { ragged = true, quote = '', encoding = 'windows-1252' }
         columns = [{ name = 'quantity', type = 'string' }]
         [pipelines.access]
         format.pattern = '^(?<id>[0-9]+) [A-Z]+ (?<page>.+)$'",
    );
    for _ in 0..2 {
        restored.pipeline.tailsift(&["dlq", "replay"]).success();
    }

    // 92 was replayed, 93 was dismissed, and the file of 98 was rewound.
    restored.assert_ids("orders", ids_before.into_iter().chain([90, 91, 94, 95, 96, 97]));
    restored.assert_ids("access", [0, 1, 90]);
    let open = restored.open_letters();
    let kinds = sorted(open.iter().map(|letter| letter["kind"].as_str().unwrap()).collect());
    assert_eq!(kinds, ["invalid_json", "not_an_object", "split_record", "unreadable_file"]);
}
