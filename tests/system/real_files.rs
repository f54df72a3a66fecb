//! Published data sets, run with no settings, against what Python's `csv` module reads.

use std::path::Path;
use std::process::Command;

use serde_json::{Map, Value};
use tempfile::TempDir;

use crate::support::{Kafka, assert_same, eventually, run, unique_name, variable};

/// Prints each row of a CSV file as a JSON object of strings.
const PYTHON_READER: &str = "
import csv, json, sys
with open(sys.argv[1], newline='', encoding='utf-8') as file:
    sys.stdout.writelines(json.dumps(row) + '\\n' for row in csv.DictReader(file))
";

fn python() -> Command {
    Command::new(variable("TAILSIFT_TEST_PYTHON"))
}

/// Returns how many records there were. `null` is how the file spells a missing value.
fn assert_arrives_as_python_reads_it(file: &Path, null: &str) -> usize {
    let (kafka, topic) = (Kafka::shared(), unique_name("real"));
    let mut tailsift = Command::new(env!("CARGO_BIN_EXE_tailsift"));
    tailsift.args(["run", "--once", "--brokers", &kafka.address, "--topic", &topic]).arg(file);
    run(&mut tailsift).success();
    assert_same(&kafka.read_json(&format!("{topic}.dlq")), []);
    let is_open = kafka.open_transaction_probe(&topic);
    eventually("the last commit's marker", || !is_open());

    let mut kcat = Command::new("kcat");
    kcat.args(["-C", "-e", "-q", "-b", &kafka.address, "-t", &topic]);
    let consumed = run(kcat.args(["-X", "isolation.level=read_committed"])).success().stdout;
    let expected = run(python().args(["-c", PYTHON_READER]).arg(file)).success().stdout;

    assert_eq!(consumed.lines().count(), expected.lines().count());
    for (record, row) in consumed.lines().zip(expected.lines()) {
        let (fields, cells) = (fields_of(record), fields_of(row));
        assert!(fields.keys().eq(cells.keys()), "{record} is not {row}");
        for (field, cell) in fields.values().zip(cells.values()) {
            let cell = cell.as_str().unwrap();
            let is_same = match field {
                Value::Null => cell.is_empty() || cell == null,
                Value::String(text) => text == cell,
                number => cell.parse().ok().as_ref() == number.as_number(),
            };
            assert!(is_same, "{field} is not {cell:?} in {row}");
        }
    }
    consumed.lines().count()
}

fn fields_of(object: &str) -> Map<String, Value> {
    serde_json::from_str(object).unwrap()
}

#[test]
fn the_ieee_registry_arrives_with_its_quoted_line_breaks() {
    let records = assert_arrives_as_python_reads_it(Path::new("/usr/share/ieee-data/oui.csv"), "");
    assert!(records > 30_000);
}

#[test]
fn the_flights_arrive_with_na_as_null() {
    let directory = TempDir::new().unwrap();
    let archive = Path::new(&variable("TAILSIFT_TEST_FLIGHTS")).join("flights.csv.zip");
    run(python().args(["-m", "zipfile", "-e"]).arg(archive).arg(directory.path())).success();
    let records = assert_arrives_as_python_reads_it(&directory.path().join("flights.csv"), "NA");
    assert_eq!(records, 336_776);
}
