//! Parquet files as pyarrow and DuckDB write them, and how much of an object is fetched.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Fault, Finished, Pipeline, Proxy, Request, Store, python, run};

fn write(kind: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    run(python("write_parquet.py").arg(kind).arg(folder.path())).success();
    folder
}

fn read(folder: &TempDir, name: &str) -> Vec<u8> {
    fs::read(folder.path().join(name)).unwrap()
}

fn preview(folder: &TempDir, name: &str) -> Finished {
    let path = folder.path().join(format!("{name}.parquet"));
    run(Command::new(env!("CARGO_BIN_EXE_tailsift")).arg("preview").arg(path))
}

/// Positions hold a checksum of these lines, so they must never change.
#[test]
fn each_type_keeps_its_spelling() {
    let folder = write("types");
    let arrow = concat!(
        r#"{"i8":-128,"u32":4294967295,"u64":18446744073709551615,"f16":0.1,"f32":0.1,"#,
        r#""wide":-99999999999999999999999999999999999999999999999999.10,"#,
        r#""time":"00:00:00.000000001","utc":"1970-01-01T00:00:00.000000001Z","#,
        r#""local":"1969-12-31T23:59:59.5","waits":["-PT1.5S"],"bytes":"/wA=","kind":"a\"\n","#,
        r#""none":null}"#,
        "\n",
        r#"{"i8":null,"u32":null,"u64":null,"f16":null,"f32":null,"wide":null,"time":null,"#,
        r#""utc":null,"local":null,"waits":[],"bytes":"","kind":null,"none":null}"#,
    );
    let int96 = r#"{"at":"9999-12-31T23:59:59.999999","at_2":"9999-12-31T23:59:59.999999"}"#;
    let duck = concat!(
        r#"{"small":1.50,"long":-0.001,"day":"2026-02-28","#,
        r#""id":"00112233-4455-6677-8899-aabbccddeeff","doc":{"a":[1.10]},"letter":"b","#,
        r#""span":"P14M3DT0.5S","numbered":{"1":{"x":true}}}"#,
    );
    for (name, lines) in [("arrow", arrow), ("int96", int96), ("duck", duck)] {
        assert_eq!(preview(&folder, name).success().stdout.trim_end(), lines);
    }
}

#[test]
fn all_codecs_encodings_and_page_versions_give_the_rows_that_were_written() {
    let folder = write("layouts");
    let rows = read(&folder, "rows.jsonl");
    let rows =
        Vec::from_iter(serde_json::Deserializer::from_slice(&rows).into_iter::<Value>().flatten());
    assert_eq!(rows.len(), 1500);
    let arrow =
        ["none", "snappy", "gzip", "brotli", "lz4", "zstd"].map(|codec| format!("arrow-{codec}"));
    for name in arrow.iter().map(String::as_str).chain(["duck-v1", "duck-v2"]) {
        assert!(preview(&folder, name).success().json_lines() == rows, "{name}");
    }
}

#[test]
fn a_file_that_cannot_be_read_says_why() {
    let folder = write("damaged");
    for (name, reason) in [
        ("checksum", "checksum is wrong"),
        ("cut", "cut short"),
        ("footer", "footer is damaged"),
        ("length", "\"text\": it is damaged"),
        ("suffixes", "\"delta\": it is damaged"),
        ("widths", "\"delta\": it is damaged"),
        ("numbers", "\"delta\": it is damaged"),
        ("deep", "nested over 100 deep"),
        ("encrypted-footer", "Parquet's own encryption"),
        ("encrypted-column", "Parquet's own encryption"),
    ] {
        let Finished { code, stdout, stderr } = preview(&folder, name);
        assert!(code != Some(0) && stdout.is_empty(), "{name}: {stdout}");
        assert!(stderr.contains(reason) && !stderr.contains("secre"), "{name}: {stderr}");
    }
}

#[test]
fn a_value_that_cannot_be_written_spoils_only_its_row() {
    let pipeline = Pipeline::with("");
    pipeline.write("a.parquet", read(&write("bad_values"), "a.parquet"));
    pipeline.tailsift(&["run", "--once"]);
    pipeline.expect_ids([0, 4]);
    let letters = pipeline.dead_letters();
    let found =
        letters.iter().map(|letter| json!([letter["line"], letter["kind"], letter["column"]]));
    assert_eq!(
        Value::from_iter(found),
        json!([[2, "type_mismatch", "day"], [3, "type_mismatch", "text"], [4, "too_large", null]])
    );
    pipeline.tailsift(&["dlq", "replay"]);
    pipeline.expect_ids([0, 4]);
}

#[test]
fn memory_does_not_grow_with_the_columns_of_a_row_group() {
    let pipeline = Pipeline::with("settle = '100ms'");
    pipeline.write("a.parquet", read(&write("wide"), "a.parquet"));
    let daemon = pipeline.start();
    for record in pipeline.await_records(299) {
        let id = record["id"].as_u64().unwrap() as usize;
        assert!((0..400).all(|at| record[format!("c{at}")] == ["a", "b", "c"][(id + at) % 3]));
    }
    pipeline.expect_ids((0..300).filter(|&id| id != 7));
    assert!(daemon.peak_memory_mib() < 250, "{} MiB", daemon.peak_memory_mib());
}

/// Reads an object to its end. Gives the bytes fetched as a share of it, and the number of requests.
fn fetch(store: &Store, size: usize, settings: &str, records: u64) -> (f64, usize) {
    let proxy = Proxy::start(store, |_| Fault::None);
    let pipeline = store.pipeline(&proxy.setting());
    pipeline.set(settings);
    pipeline.run_once();
    pipeline.expect_ids(0..records);
    (proxy.downloaded() as f64 / size as f64, proxy.count(Request::is_download))
}

#[test]
fn only_the_needed_columns_are_fetched_and_each_byte_once() {
    let (store, content) = (Store::s3(), read(&write("large"), "a.parquet"));
    store.put("in/a.parquet", content.clone());
    let some = "extra_columns = 'drop'\ncolumns = [{ name = 'id' }]\nkey = 'order_key'\n\
                skip_when = { is_test = true }";
    for (settings, records, max_share) in
        [(some, 5000, 0.02), ("", 6000, 1.01), ("accept.max_bad = 0", 6000, 1.01)]
    {
        let settings = format!("column_names = 'snake_case'\n{settings}");
        let (share, requests) = fetch(&store, content.len(), &settings, records);
        assert!(share < max_share && requests <= 12, "{share} in {requests} requests: {settings}");
    }
}

#[test]
fn a_zip_is_fetched_about_once() {
    let (store, content) = (Store::s3(), read(&write("archive"), "a.zip"));
    store.put("in/a.zip", content.clone());
    let settings = "extra_columns = 'drop'\ncolumns = [{ name = 'id', type = 'integer' }]";
    let (share, requests) = fetch(&store, content.len(), settings, 4000);
    assert!(share < 1.1 && requests <= 12, "{share} in {requests} requests");
}
