//! One table as real programs exported it, read with no setting.

use std::fs;
use std::path::Path;

use serde_json::{Map, Value, json};

use crate::support::preview;

#[test]
fn every_export_gives_the_tables_rows() {
    let rows = [
        [json!(1), json!("Müller, \"Zoë\""), json!(1234.5), json!("00123")],
        [json!(2), json!("O'Neil"), json!(-2500.75), json!("00007")],
        [json!(3), json!("José"), json!(12), json!("04500")],
        [json!(4), json!("Li"), json!(0.99), json!("00010")],
    ];
    let is_same = |left: &Value, right: &Value| {
        left == right || left.is_number() && left.as_f64() == right.as_f64()
    };
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/exports");
    let names = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name());
    let names = names.map(|name| name.into_string().unwrap()).filter(|name| name != "README.md");
    let is_wrong = |name: &String| {
        let run = preview(name, fs::read(folder.join(name)).unwrap(), &[]);
        let has_row = |(line, row): (&str, &[Value; 4])| {
            let record: Map<String, Value> = serde_json::from_str(line).unwrap();
            row.iter().all(|cell| record.values().any(|value| is_same(cell, value)))
        };
        run.stdout.lines().count() != rows.len() || !run.stdout.lines().zip(&rows).all(has_row)
    };
    let (wrong, right): (Vec<_>, Vec<_>) = names.partition(is_wrong);
    assert_eq!(wrong, [""; 0]);
    assert!(right.len() > 30);
}
