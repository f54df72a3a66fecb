//! The `dlq` commands, from the alert to the repair.

use std::fs;
use std::ops::Range;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{
    Broker, Daemon, Kafka, Message, Pipeline, Process, assert_same, csv, eventually, ids, python,
    run, sorted, variable,
};

const INTEGER_IDS: &str = "columns = [{ name = 'id', type = 'integer', max = 99 }]";
const ANY_IDS: &str = "columns = [{ name = 'id', type = 'integer' }]";
/// Enough for a replay to need several transactions.
const MANY: u64 = 60_000;

/// `tailsift dlq ARGUMENTS --json`, for the commands that print one object.
#[track_caller]
fn dlq(pipeline: &Pipeline, arguments: &[&str]) -> Value {
    pipeline.tailsift(&[&["dlq"], arguments, &["--json"]].concat()).success().json()
}

#[track_caller]
fn list(pipeline: &Pipeline, filters: &[&str]) -> Vec<Value> {
    pipeline.tailsift(&[&["dlq", "list", "--json"], filters].concat()).success().json_lines()
}

/// Writes letters as `--from` takes them, and returns the file's path.
fn corrections(pipeline: &Pipeline, letters: &[Value]) -> String {
    let path = pipeline.directory().join("corrected.jsonl");
    fs::write(&path, letters.iter().map(|letter| format!("{letter}\n")).collect::<String>())
        .unwrap();
    path.to_str().unwrap().into()
}

/// A pipeline that has read one file, of which some records are dead letters.
fn after_reading(settings: &str, name: &str, content: impl AsRef<[u8]>) -> Pipeline {
    let pipeline = Pipeline::with(settings);
    pipeline.write(name, content);
    assert_ne!(pipeline.run_once()["dead_lettered"], 0);
    pipeline
}

/// Kills a replay of `MANY` letters half-way, and runs it twice more.
fn replay_through_a_kill(pipeline: &Pipeline, arguments: &[&str]) {
    let written = pipeline.kafka.written_probe(&pipeline.topic);
    let half_way = written() + MANY.cast_signed() / 2;
    let mut replay = Process::spawn(&mut pipeline.command(&[&["dlq"], arguments].concat()));
    // It runs in short steps, so that it cannot finish while the test is looking.
    replay.freeze();
    while written() < half_way {
        replay.wake();
        thread::sleep(Duration::from_millis(20));
        replay.freeze();
    }
    replay.kill();
    let rest = dlq(pipeline, arguments)["replayed"].as_u64().unwrap();
    assert!(0 < rest && rest < MANY, "the second run replayed {rest}");
    assert_eq!(dlq(pipeline, arguments)["replayed"], 0);
    assert_same(&list(pipeline, &[]), []);
}

/// A daemon has inferred that quantities are integers, and then they have come with a unit.
fn after_a_column_changed() -> (Pipeline, Daemon) {
    let pipeline = Pipeline::with("");
    let daemon = pipeline.start();
    let file = |ids: Range<u64>, unit: &str| {
        format!("id,quantity\n{}", ids.map(|id| format!("{id},7{unit}\n")).collect::<String>())
    };
    pipeline.write("monday.csv", file(0..10, ""));
    pipeline.await_records(10);
    pipeline.write("tuesday.csv", file(10..10 + MANY, " kg"));
    daemon.await_metric("dead_letters_total", &[], MANY as f64);
    (pipeline, daemon)
}

#[test]
fn a_corrected_configuration_replays_each_record_once_through_a_kill() {
    let (pipeline, mut daemon) = after_a_column_changed();
    let stats = dlq(&pipeline, &["stats"]);
    assert_eq!(stats["total"], MANY);
    let (group, file) = (&stats["groups"][0], &stats["files"][0]);
    assert_eq!([&group["kind"], &group["column"]], ["type_mismatch", "quantity"]);
    assert_eq!(file["path"], pipeline.path("tuesday.csv").to_str().unwrap());

    pipeline.set("columns = [{ name = 'quantity', type = 'string' }]");
    daemon.reload();
    replay_through_a_kill(&pipeline, &["replay"]);

    pipeline.append("tuesday.csv", format!("{},7 kg\n", 10 + MANY));
    pipeline.expect_ids_in_any_order(0..11 + MANY);
    assert_eq!(daemon.metrics().sum("commits_total", &[("outcome", "failed")]), 0.0);
}

#[test]
fn corrected_records_replay_once_through_a_kill() {
    let (pipeline, daemon) = after_a_column_changed();
    let listed = pipeline.tailsift(&["dlq", "list", "--json"]).success().stdout;
    let path = pipeline.directory().join("corrected.jsonl");
    fs::write(&path, listed.replace(" kg", "")).unwrap();
    replay_through_a_kill(&pipeline, &["replay", "--from", path.to_str().unwrap()]);

    let records = pipeline.records();
    assert_same(&sorted(ids(&records)), 0..10 + MANY);
    assert!(records.iter().all(|record| record["quantity"] == 7));
    assert_eq!(daemon.metrics().sum("commits_total", &[("outcome", "failed")]), 0.0);
}

#[test]
fn a_replay_publishes_what_the_daemon_would_have() {
    let registry = variable("TAILSIFT_TEST_REGISTRY");
    let facts = "output.fields = { file = 'path', line = 'line', place = 'id', host = 'node' }";
    let avro = format!("output.type = 'avro'\noutput.schema_registry.url = '{registry}'");
    let utf16: Vec<u8> = "\u{feff}id;name\r\n100;\"größe\r\n2\"\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let cases: [(&str, &str, &[u8]); 6] = [
        (&format!("{facts}\nkey = 'id'\noutput.headers = true"), "a.csv", b"id,name\n\n100,x\n"),
        (&avro, "a.csv", b"id,name\n100,x\n"),
        ("output.type = 'raw'", "a.csv", &utf16),
        ("path_pattern = '(?<letter>.)[.]jsonl'", "a.jsonl", b"{\"id\": 100, \"b\": [1.50]}\n"),
        ("format.records = '/items'", "a.json", b"{\"items\": [{\n \"id\": 100\n}]}"),
        ("format.pattern = 'no (?<id>.*)'", "a.log", b"no 100\n"),
    ];
    thread::scope(|threads| {
        for (settings, name, content) in cases {
            threads.spawn(move || {
                let pipeline = after_reading(&format!("{settings}\n{INTEGER_IDS}"), name, content);
                let old_id = list(&pipeline, &[])[0]["id"].as_str().unwrap()[..16].to_owned();
                pipeline.set(ANY_IDS);
                assert_eq!(dlq(&pipeline, &["replay"])["replayed"], 1, "{settings}");
                let path = pipeline.path(name);
                pipeline.tailsift(&["files", "rewind", path.to_str().unwrap()]).success();
                pipeline.run_once();

                // A second reading has another file id and another time.
                let new_id = pipeline.files()[0]["id"].as_str().unwrap().to_owned();
                let mut messages = pipeline.kafka.read(&pipeline.topic);
                for message in &mut messages {
                    message.headers.remove("ingested_at");
                    message.timestamp = 0;
                    message.headers.values_mut().for_each(|to| *to = to.replace(&old_id, &new_id));
                    if let Ok(text) = str::from_utf8(&message.value) {
                        message.value = text.replace(&old_id, &new_id).into();
                    }
                }
                assert_eq!(messages.len(), 2, "{settings}");
                assert_eq!(messages[0], messages[1], "{settings}");
            });
        }
    });
}

#[test]
fn corrected_format_settings_apply() {
    let cases: [(&str, &str, &[u8], Value); 5] = [
        (
            "",
            "format.encoding = 'latin1'",
            b"id,name\n1,caf\xe9\n",
            json!({"id": 1, "name": "café"}),
        ),
        (
            "format.encoding = 'latin1'\ncolumns = [{ name = 'id', type = 'integer', max = 0 }]",
            "format.encoding = 'utf-8'",
            "id,größe\n1,café\n".as_bytes(),
            json!({"id": 1, "größe": "café"}),
        ),
        (
            "format.delimiter = ','\nformat.header = true",
            "format.delimiter = '~'",
            b"id~name\n1~a,b\n",
            json!({"id": 1, "name": "a,b"}),
        ),
        (
            "format.quote = '\"'",
            "format.quote = ''",
            b"id,name\n1,\"a\n",
            json!({"id": 1, "name": "\"a"}),
        ),
        ("format.type = 'jsonl'", "format.type = 'lines'", b"hello\n", json!({"line": "hello"})),
    ];
    thread::scope(|threads| {
        for (wrong, right, content, expected) in cases {
            threads.spawn(move || {
                let pipeline = after_reading(&format!("infer = false\n{wrong}"), "a.csv", content);
                pipeline.set(&format!("{ANY_IDS}\n{right}"));
                assert_eq!(dlq(&pipeline, &["replay"])["replayed"], 1, "{right}");
                let mut records = pipeline.records();
                records[0].as_object_mut().unwrap().retain(|_, value| !value.is_null());
                assert_eq!(records, [expected]);
            });
        }
    });
}

#[test]
fn a_corrected_delimiter_also_mends_the_rest_of_the_file() {
    let settings = "infer = false\nformat.delimiter = ','\nformat.header = true";
    let pipeline = after_reading(settings, "a.csv", "id~name\n1~a,b\n");
    pipeline.set(&format!("{ANY_IDS}\nformat.delimiter = '~'"));
    pipeline.append("a.csv", "2~c\n");
    pipeline.run_once();
    assert_eq!(pipeline.records(), [json!({"id": 2, "name": "c"})]);
}

#[test]
fn a_replay_stores_the_types_that_it_infers() {
    let pipeline = after_reading("format.header = true", "a.csv", "id,size\n1,2,3\n");
    let mut letters = list(&pipeline, &[]);
    letters[0]["record"] = json!("1,23");
    dlq(&pipeline, &["replay", "--from", &corrections(&pipeline, &letters)]);
    pipeline.write("b.csv", "id,size\n2,large\n");
    assert_eq!(pipeline.run_once()["dead_lettered"], 1);
    assert_eq!(pipeline.records(), [json!({"id": 1, "size": 23})]);
}

#[test]
fn what_fails_again_stays_listed_and_makes_no_new_letter() {
    let pipeline = after_reading(INTEGER_IDS, "a.csv", "id,name\n100,a\nten,b\n# end\n");
    pipeline.set(&format!("{ANY_IDS}\nformat.comment = '#'"));
    let counts =
        |report: Value| ["replayed", "skipped", "remaining"].map(|key| report[key].clone());
    assert_eq!(counts(dlq(&pipeline, &["replay", "--dry-run"])), [1, 1, 1]);
    assert_eq!((pipeline.records().len(), list(&pipeline, &[]).len()), (0, 3));

    assert_eq!(counts(dlq(&pipeline, &["replay"])), [1, 1, 1]);
    for policy in ["drop", "fail"] {
        let report = dlq(&pipeline, &["replay", "--set", &format!("on_error={policy}")]);
        assert_eq!(report["groups"][0]["column"], "id");
        assert_eq!(counts(report), [0, 0, 1]);
    }
    assert_eq!(ids(&pipeline.records()), [100]);
    assert_eq!(pipeline.dead_letters().len(), 3);
    assert_eq!(list(&pipeline, &[])[0]["record"], "ten,b");
}

#[test]
fn filters_choose_and_dismissed_or_rewound_letters_are_left_out() {
    let pipeline = Pipeline::with(
        "columns = [{ name = 'id', type = 'integer' }, { name = 'size', type = 'integer' }]",
    );
    pipeline.write("eu/a.csv", "id,size\n1,x\nx,x\n1,2,3\n");
    pipeline.write("us/b.csv", "id,size\nx,1\n");
    pipeline.run_once();
    let total = |filters: &[&str]| dlq(&pipeline, &[&["stats"], filters].concat())["total"].clone();
    assert_eq!(total(&["--kind", "type_mismatch", "--since", "1h"]), 3);
    assert_eq!(total(&["--column", "size"]), 2);
    assert_eq!(total(&["--path", "eu", "--column", "id"]), 1);
    assert_eq!(total(&["--since", "2999-01-01"]), 0);
    assert_eq!(list(&pipeline, &["--limit", "2"]).len(), 2);
    pipeline.tailsift(&["dlq", "dismiss", "--since", "lately"]).exited_with(2);

    assert_eq!(dlq(&pipeline, &["dismiss", "--dry-run"])["dismissed"], 4);
    let id = list(&pipeline, &["--kind", "field_count"])[0]["id"].take();
    assert_eq!(dlq(&pipeline, &["dismiss", "--id", id.as_str().unwrap()])["dismissed"], 1);
    pipeline.tailsift(&["files", "rewind", pipeline.path("us/b.csv").to_str().unwrap()]).success();
    assert_eq!(dlq(&pipeline, &["replay", "--set", "on_error=permissive"])["replayed"], 2);
    assert_eq!(total(&[]), 0);
}

#[test]
fn a_shared_topic_may_hold_other_pipelines_letters_repeats_and_strangers() {
    let pipeline = Pipeline::with(INTEGER_IDS);
    let (topic, other) = (pipeline.dead_letter_topic(), pipeline.add_neighbour("other"));
    pipeline
        .set_global(&format!("[pipelines.other]\ndead_letter_topic = '{topic}'\n{INTEGER_IDS}"));
    pipeline.set_global("kafka.delivery = 'at_least_once'");
    pipeline.write("a.csv", csv(100..102));
    fs::write(pipeline.directory().join("other/b.csv"), csv(200..201)).unwrap();
    pipeline.run_once();
    for message in pipeline.kafka.read(&topic) {
        pipeline.kafka.produce(&topic, b"again", &message.value);
    }
    pipeline.kafka.produce(&topic, b"stranger", b"\xff");

    assert_eq!(dlq(&pipeline, &["stats"])["total"], 3);
    pipeline.set(ANY_IDS);
    let report = dlq(&pipeline, &["replay"]);
    assert_eq!(
        (&report["replayed"], &report["groups"][0]["pipeline"]),
        (&json!(2), &json!("other"))
    );
    assert_eq!(ids(&pipeline.records()), [100, 101]);
    assert_same(&pipeline.kafka.read_json(&other), []);
    assert_same(&list(&pipeline, &["--pipeline", Pipeline::NAME]), []);
}

#[test]
fn truncated_and_split_records_replay_only_from_corrections() {
    let pipeline = Pipeline::with(&format!("{ANY_IDS}\nmax_record_bytes = 1000"));
    pipeline.kafka.create_topic(&pipeline.dead_letter_topic(), 3, &[("max.message.bytes", "4000")]);
    pipeline.write("large.csv", format!("id,name\n1,{}\n", "x".repeat(5000)));
    pipeline.write("split.csv", "id,name\n2,two\n3");
    pipeline.write("binary.csv", b"PK\x03\x04");
    let run_once = || pipeline.tailsift(&["run", "--once"]);
    run_once();
    pipeline.append("split.csv", ",three\n");
    run_once();
    pipeline.set("max_record_bytes = 10000");
    let kinds = || sorted(list(&pipeline, &[]).iter().map(|it| it["kind"].to_string()).collect());
    assert_eq!(kinds().join(" "), r#""field_count" "split_record" "too_large" "unreadable_file""#);
    assert_eq!(dlq(&pipeline, &["replay"])["remaining"], 4);

    // Left as it is, only the split line is whole. Its beginning has the same id.
    let mut letters = list(&pipeline, &[]);
    assert_eq!(
        dlq(&pipeline, &["replay", "--from", &corrections(&pipeline, &letters)])["replayed"],
        1
    );
    letters.iter_mut().find(|letter| letter["truncated"] == true).unwrap()["record"] =
        json!("1,one");
    let report = dlq(&pipeline, &["replay", "--from", &corrections(&pipeline, &letters)]);
    assert_eq!([&report["replayed"], &report["already_settled"]], [1, 1]);
    assert_eq!(sorted(ids(&pipeline.records())), [1, 2, 3]);
    assert_eq!(kinds().join(" "), r#""field_count" "unreadable_file""#);
}

#[test]
fn a_correction_passes_whole_or_not_at_all_and_a_broken_file_publishes_nothing() {
    let pipeline = after_reading(ANY_IDS, "a.csv", "id,name\n0,z\n1,a2,b\n");
    let id = list(&pipeline, &[])[0]["id"].take();
    let replay = |letters: &[Value]| {
        pipeline.tailsift(&["dlq", "replay", "--json", "--from", &corrections(&pipeline, letters)])
    };
    let parted = json!({ "id": id, "record": "1,a\n2,b" });
    let error = replay(&[parted.clone(), json!({ "id": "7" })]).exited_with(1).stderr;
    assert!(error.contains("corrected.jsonl") && error.contains("\"7\""), "{error}");
    replay(&[parted.clone(), json!({ "id": id, "record": "1,a" })]).exited_with(1);
    assert_eq!(replay(&[json!({ "id": id, "record": "1,a\nx,b" })]).json()["remaining"], 1);
    assert_eq!(ids(&pipeline.records()), [0]);

    let report = replay(&[parted.clone(), parted, json!({ "id": "ff:1", "record": "9,x" })])
        .success()
        .json();
    assert_eq!([&report["replayed"], &report["unmatched"]], [1, 1]);
    assert_eq!(ids(&pipeline.records()), [0, 1, 2]);
}

#[test]
fn notes_are_forgotten_when_their_letters_have_gone_and_hide_no_later_one() {
    let pipeline = after_reading(INTEGER_IDS, "a.csv", csv(100..101));
    let (topic, kafka) = (pipeline.dead_letter_topic(), &pipeline.kafka);
    let notes = || {
        let all = kafka.read(&pipeline.progress_topic()).into_iter();
        let own = all.filter(|note| note.key.as_ref().unwrap().starts_with(b"settled/"));
        own.map(|note| !note.value.is_empty()).collect::<Vec<_>>()
    };
    dlq(&pipeline, &["dismiss"]);
    dlq(&pipeline, &["dismiss"]);
    assert_eq!(notes(), [true]);

    kafka.delete_topic(&topic);
    eventually("the topic to go", || kafka.partitions(&topic).is_empty());
    pipeline.append("a.csv", "101,x\n");
    pipeline.run_once();
    pipeline.set(ANY_IDS);
    assert_eq!(dlq(&pipeline, &["replay"])["replayed"], 1);
    assert_eq!(notes(), [true, false, true]);
}

#[test]
fn tables_escape_control_characters() {
    let settings = "columns = [{ name = \"i\\u001bd\", type = 'integer' }]";
    let content = "i\x1bd,name\n1,a\n\"\x1b[2J\n\u{9b}\u{202e}\",b\n";
    let pipeline = after_reading(settings, "\x1b]0;title\x07.csv", content);
    for command in ["list", "stats", "replay"] {
        let shown = pipeline.tailsift(&["dlq", command]).success().stdout;
        assert!(shown.contains(r"\u{1b}]0;title") && shown.contains(r"\u{1b}[2J"), "{shown}");
        let steers = |c: char| c.is_control() && c != '\n' || c == '\u{202e}';
        assert!(!shown.contains(steers), "{shown:?}");
    }
}

const LOW_PRICES: &str = "key = 'sku'\ncolumns = [{ name = 'price', type = 'integer', max = 99 }]";
const ANY_PRICES: &str = "columns = [{ name = 'price', type = 'integer' }]";

/// A pipeline with a compacted topic, which has read each of `days` in a run of its own.
fn after_price_lists(kafka: Kafka, days: &[(&str, &str)]) -> Pipeline {
    let pipeline = Pipeline::on(kafka, LOW_PRICES);
    pipeline.kafka.create_topic(&pipeline.topic, 2, &[("cleanup.policy", "compact")]);
    for (name, rows) in days {
        pipeline.write(name, format!("sku,price\n{rows}"));
        pipeline.run_once();
    }
    pipeline.set(ANY_PRICES);
    pipeline
}

/// What compaction would leave.
fn last_prices(pipeline: &Pipeline) -> Value {
    let price =
        |record: Value| (record["sku"].as_str().unwrap().to_owned(), record["price"].clone());
    pipeline.records().into_iter().map(price).collect()
}

#[test]
fn a_letter_whose_key_has_a_later_record_stays_open_on_a_compacted_topic() {
    let pipeline = after_price_lists(
        Kafka::shared(),
        &[
            ("1.csv", "earlier,1\n"),
            ("2.csv", "earlier,200\nlater,200\nbelow,200\nbelow,2\ntwice,200\n"),
            ("3.csv", "later,3\ntwice,300\n"),
        ],
    );
    let counts = |arguments: &[&str]| {
        let report = dlq(&pipeline, arguments);
        ["replayed", "superseded", "remaining"].map(|key| report[key].clone())
    };
    assert_eq!(counts(&["replay", "--dry-run"]), [3, 2, 0]);
    assert_eq!(counts(&["replay"]), [3, 2, 0]);
    let prices = json!({ "earlier": 200, "later": 3, "below": 2, "twice": 300 });
    assert_eq!(last_prices(&pipeline), prices);
    let open = list(&pipeline, &[]);
    assert_eq!(open.len(), 2);
    assert_eq!(counts(&["replay", "--from", &corrections(&pipeline, &open)]), [0, 2, 0]);

    assert_eq!(counts(&["replay", "--superseded"]), [2, 0, 0]);
    assert_eq!(last_prices(&pipeline)["later"], 200);
    assert_same(&list(&pipeline, &[]), []);
}

#[test]
fn an_earlier_replay_supersedes_only_the_letters_before_its_own() {
    let days = [("1.csv", "a,200\nb,300\n"), ("2.csv", "a,300\nb,200\n")];
    let pipeline = after_price_lists(Kafka::shared(), &days);
    pipeline.set(&LOW_PRICES.replace("99", "250"));
    assert_eq!(dlq(&pipeline, &["replay"])["replayed"], 2);
    pipeline.set(ANY_PRICES);
    let report = dlq(&pipeline, &["replay"]);
    assert_eq!([&report["replayed"], &report["superseded"]], [1, 1]);
    assert_eq!(last_prices(&pipeline), json!({ "a": 300, "b": 200 }));
}

#[test]
fn the_log_names_only_declared_columns() {
    let pipeline = Pipeline::with(&format!("{INTEGER_IDS}\nextra_columns = 'fail'"));
    pipeline.write("a.jsonl", "{\"id\":1,\"bob@example.com\":1}\n{\"id\":\"x\"}\n");
    let daemon = pipeline.start();
    daemon.await_log("1 field_count");
    daemon.await_log("1 type_mismatch in id");
    assert!(!daemon.log().contains("bob@"), "{}", daemon.log());
}

#[test]
fn a_replay_of_several_transactions_leaves_each_key_on_its_last_letter() {
    const KEYS: u64 = 15_000;
    let rows = |price| (0..KEYS).map(|sku| format!("k{sku},{price}\n")).collect::<String>();
    let pipeline = Pipeline::with(LOW_PRICES);
    pipeline.kafka.create_topic(&pipeline.topic, 2, &[("cleanup.policy", "compact")]);
    // Its partitions mix the two days.
    pipeline.kafka.create_topic(&pipeline.dead_letter_topic(), 3, &[]);
    for (name, price) in [("b.csv", 100), ("a.csv", 200)] {
        pipeline.write(name, format!("sku,price\n{}", rows(price)));
        pipeline.run_once();
    }
    pipeline.set(ANY_PRICES);
    let report = dlq(&pipeline, &["replay"]);
    let [replayed, superseded] =
        ["replayed", "superseded"].map(|key| report[key].as_u64().unwrap());
    assert!(superseded > 0 && replayed + superseded == 2 * KEYS, "{report}");
    let prices = last_prices(&pipeline);
    assert_same(
        &Vec::from_iter(prices.as_object().unwrap().values()),
        vec![&json!(200); KEYS as usize],
    );
}

#[test]
fn a_replay_that_may_not_read_a_compacted_topic_names_the_acl_and_the_option() {
    let broker = Broker::secured();
    let pipeline = after_price_lists(broker.kafka(), &[("1.csv", "a,100\nb,1\n")]);
    let (topic, user) = (&pipeline.topic, variable("TAILSIFT_TEST_KAFKA_USER"));
    let (letters, progress) = (pipeline.dead_letter_topic(), pipeline.progress_topic());
    let mut grant = python("set_rights.py");
    grant.args([&pipeline.kafka.address, &user]);
    for name in [topic, &letters, &progress] {
        grant.args([format!("Write:topic:{name}"), format!("Describe_Configs:topic:{name}")]);
    }
    grant.args([format!("Read:topic:{letters}"), format!("Read:topic:{progress}")]);
    run(grant.arg(format!("Write:transactional_id:tailsift/{progress}/main/*"))).success();
    pipeline.set_global(&format!(
        "kafka.brokers = '127.0.0.1:{}'
         [kafka.properties]
         'security.protocol' = 'SASL_SSL'
         'ssl.ca.location' = '{}/ca.pem'
         'sasl.mechanism' = 'SCRAM-SHA-512'
         'sasl.username' = '{user}'
         'sasl.password' = '${{TAILSIFT_TEST_KAFKA_PASSWORD}}'",
        broker.port() + 2,
        broker.directory().display(),
    ));

    let error = pipeline.tailsift(&["dlq", "replay"]).exited_with(1).stderr;
    let names_acl = error.contains("Read on") && error.contains(topic.as_str());
    assert!(names_acl && error.contains("--superseded"), "{error}");
    assert_eq!(last_prices(&pipeline), json!({ "b": 1 }));
    assert_eq!(dlq(&pipeline, &["replay", "--superseded"])["replayed"], 1);
}

#[test]
fn letters_whose_path_has_had_other_content_are_replayed_and_counted_apart() {
    let pipeline = after_reading(INTEGER_IDS, "daily.csv", csv(100..102));
    pipeline.write("daily.csv", csv(200..201));
    pipeline.write("other.csv", csv(300..301));
    pipeline.run_once();
    pipeline.set(ANY_IDS);
    for arguments in [&["replay", "--dry-run"][..], &["replay"]] {
        let report = dlq(&pipeline, arguments);
        assert_eq!([&report["replayed"], &report["from_replaced_files"]], [4, 2]);
    }
    pipeline.expect_ids_in_any_order([100, 101, 200, 300]);
}

#[test]
fn letters_and_notes_of_a_later_release_stay_as_they_are() {
    let pipeline = after_reading(INTEGER_IDS, "a.csv", csv(100..101));
    let (topic, kafka) = (pipeline.dead_letter_topic(), &pipeline.kafka);
    let known = list(&pipeline, &[]).remove(0);
    let produce = |id: &str, changes: Value| {
        let mut letter = known.clone();
        letter["id"] = id.into();
        letter.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        kafka.produce(&topic, id.as_bytes(), letter.to_string().as_bytes());
    };
    let faults = json!([{ "kind": "new_kind", "column": null, "message": "why" }]);
    produce("00000000000000a1:8", json!({ "kind": "new_kind" }));
    produce("00000000000000a2:8", json!({ "new_field": [1], "faults": faults }));
    // The later release has closed these two, in ways that this one cannot follow.
    produce("00000000000000a3:8", json!({ "kind": "new_kind" }));
    produce("00000000000000a4:8", json!({ "line": "no longer a number" }));
    for (number, file) in [(3, "00000000000000a3"), (4, "00000000000000a4")] {
        let note = json!({
            "v": 1, "how": "new_way", "time": known["time"], "topic": topic,
            "files": { file: [[8, 12345]] },
        });
        let key = format!("settled/{}/{number}", Pipeline::NAME);
        kafka.produce(&pipeline.progress_topic(), key.as_bytes(), note.to_string().as_bytes());
    }
    assert_eq!(dlq(&pipeline, &["stats"])["total"], 4);

    pipeline.set(ANY_IDS);
    let report = dlq(&pipeline, &["replay"]);
    assert_eq!([&report["replayed"], &report["remaining"]], [2, 2]);
    assert_eq!(report["groups"][0]["kind"], "new_kind");
    assert_eq!(dlq(&pipeline, &["dismiss", "--id", "00000000000000a1:8"])["dismissed"], 1);
    assert_eq!(dlq(&pipeline, &["replay"])["remaining"], 1);
    let is_forgotten = |note: &Message| {
        note.key.as_ref().unwrap().starts_with(b"settled/") && note.value.is_empty()
    };
    assert!(!kafka.read(&pipeline.progress_topic()).iter().any(is_forgotten));
}
