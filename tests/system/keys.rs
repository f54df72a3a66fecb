//! Keys, partitions and headers.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use crate::support::{Message, Pipeline, assert_same, csv, ids, java, run, seeded_rng, sorted};

fn key_of(message: &Message) -> Option<&str> {
    message.key.as_deref().map(|key| str::from_utf8(key).unwrap())
}

fn publish(settings: &str, partitions: i32, name: &str, content: &str) -> (Pipeline, Vec<Message>) {
    let pipeline = Pipeline::with(settings);
    pipeline.kafka.create_topic(&pipeline.topic, partitions, &[]);
    pipeline.write(name, content);
    pipeline.run_once();
    let messages = pipeline.kafka.read(&pipeline.topic);
    (pipeline, messages)
}

#[test]
fn keys_land_where_the_java_producer_puts_them() {
    let mut rng = seeded_rng();
    let letters: Vec<char> = "abcXYZ019-_ßé漢🙂".chars().collect();
    let key = |number| {
        let tail: String = (0..rng.usize(..12)).map(|_| rng.choice(&letters).unwrap()).collect();
        format!("{number}.{tail}\n")
    };
    let keys: String = (0..10_000).map(key).collect();
    let (pipeline, ours) = publish("key = 'line'", 12, "keys.txt", &keys);

    let (reference, file) = (format!("{}-java", pipeline.topic), pipeline.directory().join("keys"));
    pipeline.kafka.create_topic(&reference, 12, &[]);
    fs::write(&file, keys).unwrap();
    run(java("ProduceKeys.java").args([&pipeline.kafka.address, &reference]).arg(file)).success();

    // Both are in the order of the file within each partition.
    let place = |message: Message| (message.partition, message.key);
    let ours: Vec<_> = ours.into_iter().map(place).collect();
    assert_eq!(ours.len(), 10_000);
    assert_same(&ours, pipeline.kafka.read(&reference).into_iter().map(place));
}

#[test]
fn every_format_has_keys_of_one_column_or_several() {
    let fixed = "format.type = 'fixed'\ncolumns = [
        { name = 'id', type = 'integer', start = 1, width = 3 },
        { name = 'city', start = 4, width = 6 },
    ]";
    let pattern = r"format.pattern = '(?<id>\d+) (?<city>\w+)'";
    for (settings, name, content) in [
        ("", "a.csv", "id,city\n7,Köln\n"),
        ("output.type = 'raw'", "a.csv", "id,city\n7,Köln\n"),
        ("", "a.jsonl", "{\"id\": 7, \"city\": \"K\\u00f6ln\"}\n"),
        ("", "a.json", "[{\"city\": \"Köln\",\n \"id\": 7}]"),
        (fixed, "a.dat", "007Köln  \n"),
        (pattern, "a.log", "7 Köln\n"),
    ] {
        for (key, expected) in [("'city'", "Köln"), ("['city', 'id']", r#"["Köln",7]"#)] {
            let (_, messages) = publish(&format!("key = {key}\n{settings}"), 1, name, content);
            let keys: Vec<_> = messages.iter().map(key_of).collect();
            assert_eq!(keys, [Some(expected)], "{name} with {settings}");
        }
    }
}

#[test]
fn a_file_keeps_to_one_partition_unless_order_is_none() {
    const RECORDS: u64 = 150_000;
    for (settings, is_spread) in [("", false), ("order = 'none'", true)] {
        let (_, messages) = publish(settings, 4, "a.csv", &csv(0..RECORDS));
        let partitions: BTreeSet<_> = messages.iter().map(|message| message.partition).collect();
        assert_eq!(partitions.len() > 1, is_spread, "{partitions:?}");
        let found = ids(&messages.iter().map(Message::json).collect::<Vec<_>>());
        assert_same(&if is_spread { sorted(found) } else { found }, 0..RECORDS);
    }
}

#[test]
fn headers_carry_the_same_facts_as_fields() {
    let facts = ["path", "file_name", "line", "offset", "id", "node", "ingested_at"];
    let fields = facts.map(|fact| format!("output.fields.the_{fact} = '{fact}'\n")).concat();
    let (_, messages) = publish(&format!("{fields}output.headers = true"), 1, "a.csv", &csv(0..2));
    let record = messages[1].json();
    assert_eq!((&record["the_line"], &record["the_file_name"]), (&3.into(), &"a.csv".into()));
    let text = |fact| record[format!("the_{fact}")].to_string().trim_matches('"').to_owned();
    let expected = BTreeMap::from(facts.map(|fact| (fact.to_owned(), text(fact))));
    assert_eq!(messages[1].headers, expected);
}

#[test]
fn a_record_without_a_key_is_a_dead_letter_on_a_compacted_topic() {
    for policy in ["dead_letter", "permissive"] {
        let pipeline = Pipeline::with(&format!("key = 'sku'\non_error = '{policy}'"));
        pipeline.kafka.create_topic(&pipeline.topic, 1, &[("cleanup.policy", "compact")]);
        pipeline.write("a.csv", "id,sku\n0,A\n9,\n1,B\n");
        pipeline.write("b.jsonl", "{\"id\":9}\n{\"id\":2,\"sku\":\"\"}\n");
        pipeline.run_once();
        pipeline.expect_ids_in_any_order(0..3);
        let letters = pipeline.dead_letters();
        assert_eq!(letters.len(), 2);
        for letter in letters {
            assert_eq!([&letter["kind"], &letter["column"]], ["rule_violation", "sku"]);
            assert!(letter["message"].to_string().contains("compacted"), "{letter}");
        }
    }
}
