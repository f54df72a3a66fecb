//! Files that fastavro and Python's ElementTree write. The records are pinned as text, since
//! positions checksum them.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::support::{Finished, Pipeline, python, run};

fn write(what: &str, folder: &Path) {
    run(python("write_avro_and_xml.py").arg(what).arg(folder)).success();
}

fn preview(folder: &TempDir, name: &str) -> Finished {
    run(Command::new(env!("CARGO_BIN_EXE_tailsift")).arg("preview").arg(folder.path().join(name)))
}

#[test]
fn avro_keeps_its_types() {
    let folder = TempDir::new().unwrap();
    write("types", folder.path());
    let expected = concat!(
        r#"{"null":null,"truth":true,"order id":-9223372036854775808,"float":0.1,"double":1e300,"#,
        r#""nan":null,"text":"007 \"é\"\n","bytes":"/wA=","fixed":"YWI=","again":"Y2Q=","#,
        r#""enum":"M","union":7,"array":[1,null],"map":{"a":1,"b":2},"#,
        r#""list":{"next":{"next":null}},"price":-0.50,"#,
        r#""wide":123456789012345678901234567890123456789.0,"#,
        r#""uuid":"00000000-0000-0000-0000-000000000001","#,
        r#""uuid16":"00010203-0405-0607-0809-0a0b0c0d0e0f","date":"1969-12-31","#,
        r#""time3":"01:02:03.456","time6":"00:00:00.000001","at3":"2026-03-14T01:02:03.456Z","#,
        r#""at6":"1969-12-31T23:59:59.999999","at9":"1970-01-01T00:00:00.000000001Z","#,
        r#""span":"P1M2DT3.5S","other":5}"#,
        "\n"
    );
    assert_eq!(preview(&folder, "types.avro").success().stdout, expected);
    let plain = preview(&folder, "plain.avro").success();
    assert_eq!(plain.stdout, "{\"value\":\"a\"}\n{\"value\":null}\n");
    assert_eq!(preview(&folder, "empty.avro").success().stdout, "");

    let odd = preview(&folder, "odd.avro").success();
    assert_eq!(odd.stdout, "{\"day\":\"1970-01-01\",\"text\":\"\"}\n");
    for reason in ["years 0 and 9999", "not valid UTF-8", "over 16 MiB"] {
        assert!(odd.stderr.contains(reason), "{reason}");
    }
}

#[test]
fn every_codec_and_encoding_reaches_kafka() {
    let pipeline = Pipeline::with("");
    write("tables", &pipeline.inbox());
    pipeline.run_once();
    pipeline.expect_ids_in_any_order(0..10_000);
    let records = pipeline.records();
    let notes = records.iter().filter(|record| record["note"] == "é表 <&> \"a\"\nb");
    assert_eq!(notes.count(), 4_000);
}

#[test]
fn damaged_avro_fails_after_the_rows_before_the_damage() {
    let folder = TempDir::new().unwrap();
    write("damaged", folder.path());
    for (name, rows, reason) in [
        ("sync", 1, "sync marker is wrong"),
        ("cut", 1, "ends too early"),
        ("claim", 1, "ends too early"),
        ("extra", 1, "more data than its rows take"),
        ("header", 0, "over 2 MiB"),
        ("codec", 0, "lzo"),
        ("checksum", 0, "checksum is wrong"),
        ("snappy", 0, "over 128 MiB"),
        ("bomb", 0, "over 128 MiB"),
        ("string", 0, "less data than"),
        ("branch", 0, "does not fit the schema"),
        ("rows", 0, "over a million"),
        ("items", 0, "over a million"),
        ("keys", 0, "over a million"),
        ("endless", 0, "more than 1000 deep"),
    ] {
        let failed = preview(&folder, name).exited_with(1);
        assert!(failed.stderr.contains(reason), "{name}: {}", failed.stderr);
        assert_eq!(failed.stdout, "{\"id\":1}\n".repeat(rows), "{name}");
    }
}

#[test]
fn a_file_that_was_cut_goes_on_when_its_rest_arrives() {
    let folder = TempDir::new().unwrap();
    write("tables", folder.path());
    for (name, ids) in [("deflate.avro", 1_000..2_000), ("utf-8.xml", 6_000..7_000)] {
        let (pipeline, bytes) = (Pipeline::with(""), fs::read(folder.path().join(name)).unwrap());
        let (first, rest) = bytes.split_at(bytes.len() * 2 / 3);
        pipeline.write(name, first);
        pipeline.tailsift(&["run", "--once"]);
        assert!((1..1_000).contains(&pipeline.records().len()), "{name}");
        pipeline.append(name, rest);
        pipeline.run_once();
        pipeline.expect_ids(ids);
    }
}

#[test]
fn a_begun_xml_file_does_not_go_on_with_another_path() {
    let pipeline = Pipeline::with("format.records = '/a/order'");
    let begun = "<a><order id='0'/><order id='1'/><refund/><refund/><refund/>";
    pipeline.write("a.xml", begun);
    pipeline.tailsift(&["run", "--once"]);
    pipeline.expect_ids(0..2);
    pipeline.set("format.records = '/a/refund'");
    let log = pipeline.tailsift(&["run", "--once"]).stderr;
    assert!(log.contains("begun with other records"), "{log}");
    pipeline.append("a.xml", "<order id='2'/></a>");
    pipeline.set("format.records = '/a/order'");
    pipeline.run_once();
    pipeline.expect_ids(0..3);
}
