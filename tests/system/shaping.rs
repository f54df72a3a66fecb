//! Filters, routes, tombstones, times, headers and changed columns, on real topics.

use std::collections::BTreeMap;
use std::fmt::Write;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::support::{Cluster, Message, Pipeline, assert_same, eventually, pause, seeded_rng};

const COMPACT: [(&str, &str); 1] = [("cleanup.policy", "compact")];

fn key_of(message: &Message) -> &str {
    str::from_utf8(message.key.as_deref().unwrap()).unwrap()
}

fn hours_ago(hours: i64) -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second()).unwrap()
        - SignedDuration::from_hours(hours)
}

/// Routes the area `eu` to a second topic, and returns that.
fn route_eu(pipeline: &Pipeline) -> String {
    let topic = format!("{}-eu", pipeline.topic);
    pipeline.set(&format!("routes = [{{ when.area = 'eu', topic = '{topic}' }}]"));
    topic
}

#[test]
fn on_three_brokers_each_record_arrives_once_on_its_topic_and_in_order_despite_kills() {
    const ROWS_PER_WRITE: u64 = 2000;
    let (mut cluster, mut rng) = (Cluster::started(), seeded_rng());
    let pipeline = Pipeline::on(
        cluster.kafka(),
        "key = 'id'\ntombstone_when.op = 'D'\nskip_when.op = 'T'\noutput.headers.number = 'n'\nsettle = '1h'
         columns = [{ name = 'n', type = 'integer' }, { name = 'amount', type = 'integer' }]",
    );
    pipeline.set_global("kafka.properties.'batch.size' = '4096'");
    let topics = ["", "-eu", "-us"].map(|suffix| format!("{}{suffix}", pipeline.topic));
    let [_, eu, us] = &topics;
    pipeline.set(&format!(
        "routes = [{{ when.area = 'eu', topic = '{eu}' }}, {{ when.area = 'us', topic = '{us}' }}]"
    ));
    for (topic, leaders) in topics.iter().zip([&[1][..], &[2, 3], &[3, 1, 2]]) {
        cluster.create_topic(topic, leaders, &[]);
    }

    // For each topic and key: the number of each row, and whether it deletes.
    let mut expected = BTreeMap::<(usize, String), Vec<(u64, bool)>>::new();
    let (mut written, mut filtered, mut bad) = (0, 0, 0);
    let mut write = |rng: &mut fastrand::Rng| {
        let mut rows = String::new();
        for n in written..written + ROWS_PER_WRITE {
            let (id, area, op) = (
                rng.u32(..300),
                rng.usize(..3),
                rng.choice(['U', 'U', 'U', 'U', 'D', 'T']).unwrap(),
            );
            let amount = if rng.u8(..50) == 0 { "bad" } else { "1" };
            writeln!(rows, "{n},{id},{},{op},{amount}", ["asia", "eu", "us"][area]).unwrap();
            match (op, amount) {
                ('T', _) => filtered += 1,
                ('U', "bad") => bad += 1,
                _ => expected.entry((area, id.to_string())).or_default().push((n, op == 'D')),
            }
        }
        written += ROWS_PER_WRITE;
        pipeline.append("a.csv", rows);
    };
    pipeline.write("a.csv", "n,id,area,op,amount\n");
    for round in 0..8 {
        let mut daemon = pipeline.start();
        let is_open = pipeline.kafka.open_transaction_probe(&topics[round % 3]);
        eventually("an open transaction", || {
            write(&mut rng);
            (0..200).any(|_| is_open())
        });
        pause(&mut rng, 0..60);
        daemon.kill();
        if round == 4 {
            cluster.broker(2).process().kill();
            cluster.await_failover(2);
        }
    }
    cluster.broker(2).start();
    cluster.await_in_sync();
    pipeline.set("settle = '0'");
    pipeline.run_once();

    let mut found = BTreeMap::<_, Vec<_>>::new();
    for (area, topic) in topics.iter().enumerate() {
        for message in pipeline.kafka.read(topic) {
            let n = message.headers["number"].parse().unwrap();
            assert!(message.is_tombstone || message.json()["n"] == n);
            found
                .entry((area, key_of(&message).to_owned()))
                .or_default()
                .push((n, message.is_tombstone));
        }
    }
    assert_same(&Vec::from_iter(found), expected);
    assert_eq!(pipeline.dead_letters().len(), bad);
    let file = &pipeline.files()[0];
    assert_eq!([&file["read"], &file["filtered"]], [written, filtered]);
    assert_eq!(pipeline.tailsift(&["audit", "--json"]).success().json()["records"], written);
}

#[test]
fn routes_and_filters_are_in_the_summary_the_event_and_the_metrics() {
    let pipeline = Pipeline::with("key = 'id'\nskip_when.area = 'test'\ntombstone_when.op = 'D'");
    let (eu, events) = (route_eu(&pipeline), format!("{}-events", pipeline.topic));
    pipeline.set(&format!("events_topic = '{events}'"));
    let rows = "id,area,op\n1,eu,U\n2,us,U\n3,test,U\n1,eu,D\n";
    pipeline.write("a.csv", rows);
    let summary = pipeline.run_once();
    assert_eq!(
        ["read", "published", "filtered", "tombstones"].map(|key| &summary[key]),
        [4, 3, 1, 1]
    );
    assert_eq!(summary["routed"], json!({ &pipeline.topic: 1, &eu: 2 }));
    assert_eq!(pipeline.kafka.read_json(&events)[0]["filtered"], 1);

    let daemon = pipeline.start();
    assert_eq!(daemon.metrics().sum("records_routed_total", &[("topic", &eu)]), 0.0);
    pipeline.write("b.csv", rows.replace("us", "asia"));
    daemon.await_metric("records_routed_total", &[("topic", &eu)], 2.0);
    let metrics = daemon.metrics();
    let names = ["records_read_total", "records_filtered_total", "tombstones_total"];
    assert_eq!(names.map(|name| metrics.sum(name, &[])), [4.0, 1.0, 1.0]);
}

#[test]
fn each_topic_has_its_own_limits_and_a_replay_follows_them() {
    let pipeline = Pipeline::with("timestamp = 'at'");
    let eu = route_eu(&pipeline);
    let hours = |count: u64| (count * 3_600_000).to_string();
    pipeline.kafka.create_topic(&pipeline.topic, 1, &[("retention.ms", &hours(10))]);
    let limits = [
        ("retention.ms", "-1"),
        ("message.timestamp.before.max.ms", &hours(100)),
        ("max.message.bytes", "2000"),
    ];
    pipeline.kafka.create_topic(&eu, 1, &limits);
    let (recent, old, ancient, ahead) =
        (hours_ago(1), hours_ago(50), hours_ago(200), hours_ago(-2));
    let long = "x".repeat(3000);
    pipeline.write("a.csv", format!(
        "area,at,note\nus,{recent},{long}\nus,{old},\nus,,\neu,{old},\neu,{ancient},\neu,{ahead},\neu,{recent},{long}\n"
    ));
    let began = Timestamp::now().as_millisecond();
    pipeline.run_once();

    let times =
        |topic| Vec::from_iter(pipeline.kafka.read(topic).iter().map(|message| message.timestamp));
    assert!(
        matches!(times(&pipeline.topic)[..], [own, sent] if own == recent.as_millisecond() && sent >= began)
    );
    assert_eq!(times(&eu), [old.as_millisecond()]);
    let letters = pipeline.dead_letters();
    let reasons = [
        "retention.ms",
        "message.timestamp.before.max.ms",
        "message.timestamp.after.max.ms",
        "the topic allows",
    ];
    assert_eq!(letters.len(), reasons.len());
    for (letter, reason) in letters.iter().zip(reasons) {
        assert!(letter["message"].as_str().unwrap().contains(reason), "{letter}");
    }
    assert_eq!(
        pipeline.tailsift(&["validate", "--json"]).exited_with(3).json()["dead_lettered"],
        4
    );

    pipeline.kafka.configure_topic(&eu, &[("retention.ms", "-1")]);
    pipeline.set("skip_when.area = 'us'");
    let replay = || pipeline.tailsift(&["dlq", "replay", "--json"]).success().json();
    eventually("the broker to show the new settings", || replay()["remaining"] == 1);
    assert_eq!(times(&eu), [old, ancient, recent].map(Timestamp::as_millisecond));
    assert_eq!(pipeline.records().len(), 2);
}

#[test]
fn a_replay_overwrites_no_later_record_of_a_compacted_route() {
    for timestamp in ["", "timestamp = 'at'"] {
        let pipeline = Pipeline::with(&format!(
            "key = 'id'\ncolumns = [{{ name = 'n', type = 'integer' }}]\n{timestamp}"
        ));
        let eu = route_eu(&pipeline);
        pipeline.kafka.create_topic(&eu, 1, &COMPACT);
        let [first, second, third] = [3, 2, 1].map(hours_ago);
        for (name, rows) in [
            ("a.csv", format!("earlier,eu,{first},1\n")),
            (
                "b.csv",
                format!("earlier,eu,{second},x\nlater,eu,{second},x\nelsewhere,eu,{second},x\n"),
            ),
            ("c.csv", format!("later,eu,{third},3\nelsewhere,us,{third},3\n")),
        ] {
            pipeline.write(name, format!("id,area,at,n\n{rows}"));
            pipeline.run_once();
        }
        pipeline.set("columns = [{ name = 'n' }]");
        let report = pipeline.tailsift(&["dlq", "replay", "--json"]).success().json();
        assert_eq!([&report["replayed"], &report["superseded"]], [2, 1], "{timestamp}");
        let messages = pipeline.kafka.read(&eu);
        assert_eq!(
            Vec::from_iter(messages.iter().map(key_of)),
            ["earlier", "later", "earlier", "elsewhere"]
        );
    }
}

#[test]
fn check_finds_a_misspelt_column_and_an_unsuitable_route() {
    let pipeline = Pipeline::with("skip_when.is_tset = true");
    let eu = route_eu(&pipeline);
    pipeline.kafka.create_topic(&eu, 1, &COMPACT);
    pipeline.write("a.jsonl", "{\"id\":1,\"area\":\"eu\"}\n{\"id\":2,\"is_test\":true}\n");
    let report = pipeline.tailsift(&["check"]).exited_with(1).stdout;
    assert!(report.contains("skip_when names the column \"is_tset\""), "{report}");
    assert!(report.contains("did you mean \"is_test\"?"), "{report}");
    assert!(report.contains(&format!("the topic {eu} is compacted")), "{report}");

    pipeline.set("key = 'id'\nskip_when = [{ is_test = true }]");
    pipeline.tailsift(&["check"]).success();
}

#[test]
fn a_change_of_columns_is_reported_once_even_across_restarts() {
    let pipeline = Pipeline::with("file_order = 'name'");
    let events = format!("{}-events", pipeline.topic);
    pipeline.set(&format!("events_topic = '{events}'"));
    let mut logged = 0;
    for (index, headers) in [
        &["id,name", "NAME,id"][..],
        &["id,name,city", "id,name,city"],
        &["id,title,city", "id,title"],
        &["id,title"],
    ]
    .iter()
    .enumerate()
    {
        for (number, header) in headers.iter().enumerate() {
            let row =
                Vec::from_iter(header.split(',').map(|_| format!("{index}{number}"))).join(",");
            pipeline.write(&format!("{index}{number}.csv"), format!("{header}\n{row}\n"));
        }
        logged += pipeline
            .tailsift(&["run", "--once"])
            .success()
            .stderr
            .matches("the columns have changed")
            .count();
    }
    let daemon = pipeline.start();
    pipeline.write("40.jsonl", "{\"id\":1,\"title\":2}\n{\"id\":1,\"title\":2,\"zip\":3}\n");
    daemon.await_metric("schema_changes_total", &[], 1.0);

    let change = |event: &Value| {
        let name = event["path"].as_str().unwrap().rsplit('/').next();
        json!([name, event["added"], event["removed"], event["renamed"]])
    };
    let events = pipeline.kafka.read_json(&events);
    let changes = events.iter().filter(|event| event["event"] == "schema_changed").map(change);
    assert_eq!(
        Vec::from_iter(changes),
        [
            json!(["10.csv", ["city"], [], {}]),
            json!(["20.csv", [], [], {"name": "title"}]),
            json!(["21.csv", [], ["city"], {}]),
            json!(["40.jsonl", ["zip"], [], {}]),
        ]
    );
    assert_eq!(logged, 3);
}

#[test]
fn a_replay_brings_no_deleted_key_back() {
    for (timestamp, settings) in [("timestamp = 'at'", &COMPACT[..]), ("", &[])] {
        let pipeline = Pipeline::with(&format!(
            "key = 'id'\ntombstone_when.op = 'D'\ncolumns = [{{ name = 'n', type = 'integer' }}]\n{timestamp}"
        ));
        pipeline.kafka.create_topic(&pipeline.topic, 1, settings);
        let [earlier, later] = [2, 1].map(hours_ago);
        let rows = format!("gone,U,{later},x\nkept,U,{later},x\ngone,D,{earlier},\n");
        pipeline.write("a.csv", format!("id,op,at,n\n{rows}"));
        pipeline.run_once();
        pipeline.set("columns = [{ name = 'n' }]");
        let report = pipeline.tailsift(&["dlq", "replay", "--json"]).success().json();
        assert_eq!([&report["replayed"], &report["superseded"]], [1, 1], "{timestamp}");
        let messages = pipeline.kafka.read(&pipeline.topic);
        assert_eq!(Vec::from_iter(messages.iter().map(key_of)), ["gone", "kept"]);
    }
}

#[test]
fn a_new_route_is_compacted_like_the_topic_and_check_warns_of_one_that_is_not() {
    for (settings, policy) in [(&COMPACT[..], "compact"), (&[], "delete")] {
        let pipeline = Pipeline::with(
            "key = 'id'\ntombstone_when.op = 'D'\ncolumns = [{ name = 'nite', drop = true }]",
        );
        let eu = route_eu(&pipeline);
        pipeline.kafka.create_topic(&pipeline.topic, 1, settings);
        pipeline.write("a.csv", "id,area,op,note\n1,eu,U,x\n");
        let report = pipeline.tailsift(&["check"]).success().stdout;
        let warnings = report.matches("a tombstone will not remove").count();
        assert_eq!(warnings, if settings.is_empty() { 2 } else { 0 }, "{report}");
        assert!(report.contains("drop names the column \"nite\""), "{report}");
        pipeline.run_once();
        assert_eq!(pipeline.kafka.topic_setting(&eu, "cleanup.policy"), policy);
    }
}

#[test]
fn many_names_stall_no_pipeline_with_small_topics() {
    let pipeline = Pipeline::with("file_order = 'name'");
    let events = format!("{}-events", pipeline.topic);
    pipeline.set(&format!("events_topic = '{events}'"));
    let limits = [COMPACT[0], ("max.message.bytes", "10000")];
    pipeline.kafka.create_topic(&pipeline.progress_topic(), 1, &limits);
    pipeline.kafka.create_topic(&events, 1, &[("max.message.bytes", "2000")]);
    let mut rng = seeded_rng();
    for (name, keys) in [("a.jsonl", 1), ("b.jsonl", 100), ("c.jsonl", 1000)] {
        let members = (0..keys).map(|_| (format!("{:032x}", rng.u128(..)), json!(1)));
        pipeline.write(name, format!("{}\n", Value::from_iter(members)));
    }
    assert_eq!(pipeline.run_once()["published"], 3);
    let events = pipeline.kafka.read_json(&events);
    let changes = events.iter().filter(|event| event["event"] == "schema_changed");
    assert_eq!(Vec::from_iter(changes.map(|event| &event["truncated"])), [true]);
}
