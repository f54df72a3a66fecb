//! Workbooks that openpyxl and LibreOffice have written.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Finished, Pipeline, python, run};

/// A pipeline with one set of workbooks beside its inbox.
fn with_workbooks(set: &str) -> Pipeline {
    let pipeline = Pipeline::with("");
    run(python("write_workbooks.py").arg(set).arg(pipeline.directory())).success();
    pipeline
}

fn preview(pipeline: &Pipeline, name: &str, settings: &[&str]) -> Finished {
    let mut command = pipeline.command(&["preview", "--offline"]);
    command.args(settings.iter().flat_map(|setting| ["--set", setting]));
    run(command.arg(pipeline.directory().join(name)))
}

#[track_caller]
fn records(pipeline: &Pipeline, name: &str, settings: &[&str]) -> Vec<Value> {
    preview(pipeline, name, settings).success().json_lines()
}

#[track_caller]
fn assert_says(finished: &Finished, text: &str) {
    assert!(finished.stderr.contains(text), "{text:?} is not in {}", finished.stderr);
}

#[track_caller]
fn assert_refused(pipeline: &Pipeline, name: &str, settings: &[&str], reason: &str) {
    let finished = preview(pipeline, name, settings);
    assert_says(&finished, reason);
    assert_eq!((finished.stdout.as_str(), finished.code == Some(0)), ("", false));
}

#[test]
fn each_kind_of_workbook_gives_the_records_of_its_csv() {
    let pipeline = with_workbooks("table");
    let declared = "columns=[{name='id',type='string'},{name='at',type='timestamp',\
                    time_zone='Europe/Berlin'},{name='day',type='date'},{name='ok',type='boolean'}]";
    for settings in [&[][..], &[declared]] {
        let expected = records(&pipeline, "table.csv", settings);
        assert_eq!(expected.len(), 5);
        for name in ["table.xlsx", "mac.xlsx", "iso.xlsx"] {
            assert_eq!(records(&pipeline, name, settings), expected, "{name}");
        }
        for extension in ["xlsx", "xls", "ods"] {
            for name in ["table", "mac"].map(|stem| format!("office/{stem}.{extension}")) {
                assert_eq!(records(&pipeline, &name, settings), expected, "{name}");
            }
        }
    }

    for name in ["xlsx", "xls", "ods"].map(|extension| format!("office/formulas.{extension}")) {
        let finished = preview(&pipeline, &name, &[]);
        assert_says(&finished, "sum: the cell holds");
        let empty = json!({"id": 3, "sum": null, "took": null});
        assert_eq!(
            finished.json_lines(),
            [json!({"id": 1, "sum": 0.3, "took": "36:00:00"}), empty]
        );
        assert_eq!(records(&pipeline, &name, &["columns=[{name='sum',drop=true}]"]).len(), 3);
    }
    let unsaved = preview(&pipeline, "formulas.xlsx", &[]);
    assert_says(&unsaved, "a formula without a stored result");
    assert_eq!(unsaved.stdout, "");

    for name in ["table.xlsx", "office/table.xls", "office/table.ods"] {
        assert_eq!(records(&pipeline, name, &["format.sheet=Lookup"]), [json!({"key": 9})]);
    }
    assert_refused(&pipeline, "iso.xlsx", &["format.sheet=4"], "has no cells");
    assert_refused(&pipeline, "cut.xls", &[], "damaged or cut short");
    assert_refused(&pipeline, "password.xlsx", &[], "has a password");
    assert_refused(&pipeline, "letter.doc", &[], "not a workbook");
    assert_refused(&pipeline, "repeats.ods", &[], "format.max_expansion");
}

#[test]
fn settings_apply_to_a_sheet_and_bad_workbooks_are_refused() {
    let pipeline = with_workbooks("odd");
    let binary = [json!({"id": 1, "name": "Ann"}), json!({"id": 2.5, "name": "Bo"})];
    assert_eq!(records(&pipeline, "binary.xlsb", &["format.type=excel"]), binary);

    assert_refused(&pipeline, "two.xlsx", &[], r#"one of "Sheet", "Returns""#);
    assert_refused(&pipeline, "two.xlsx", &["format.sheet=3"], "none of its sheets");
    fs::write(pipeline.directory().join("two.csv"), "id,reason\n7,late\n").unwrap();
    for (name, sheet) in
        [("two.xlsx", "2"), ("two.xlsx", "returns"), ("two.csv", "2"), ("inset.xlsx", "1")]
    {
        let found = records(&pipeline, name, &[&format!("format.sheet={sheet}")]);
        assert_eq!(found, [json!({"id": 7, "reason": "late"})]);
    }

    pipeline.set("format.sheet = 2");
    assert_eq!(records(&pipeline, "two.xlsx", &[]).len(), 1);
    pipeline.set("format.sheet = 'Sheet'");

    let settings = [
        "format.delimiter=;",
        "format.decimal=,",
        "format.comment=#",
        "format.header_rows=2",
        r"format.trailer=^TOTAL;(?<count>\d+)$",
        "columns=[{name='price',type='number'},{name='day',type='date',format='%d.%m.%Y'}]",
    ];
    let expected = [
        json!({"id": 1, "price": 1.125, "day": "2026-03-04"}),
        json!({"id": 2, "price": 2.5, "day": "2026-03-05"}),
    ];
    assert_eq!(records(&pipeline, "trailer.xlsx", &settings), expected);
    assert_says(&preview(&pipeline, "short.xlsx", &settings), "announces 2 records");
    let by_position = ["format.header=false", "columns=[{name='a'},{name='b'},{name='c'}]"];
    let found = records(&pipeline, "headless.xlsx", &by_position);
    assert_eq!((found.len(), &found[1]), (2, &json!({"a": null, "b": "b", "c": null})));

    // Under the first header, the card below the second would be published as a name.
    let key = format!("protect_key={}", "0123456789abcdef".repeat(4));
    let protected = [&key, "format.header=true", "columns=[{name='card',protect='hash'}]"];
    let joined = preview(&pipeline, "joined.xlsx", &protected);
    assert!(joined.stdout.contains("Ann") && !joined.stdout.contains("4222"), "{}", joined.stderr);

    assert_eq!(records(&pipeline, "claims.xlsx", &[]).len(), 3);
    let far = preview(&pipeline, "far.xlsx", &[]);
    assert_says(&far, "column XFD is filled");
    assert_eq!(far.json_lines().len(), 3);
    assert_refused(&pipeline, "cut.xlsx", &[], "damaged or cut short");
    assert_refused(&pipeline, "checksum.xlsx", &[], "checksum is wrong");
    assert_refused(&pipeline, "strings.xlsx", &[], "shared strings");
}

#[test]
fn a_small_workbook_that_asks_for_too_much_is_refused() {
    let pipeline = with_workbooks("greedy");
    assert_eq!(records(&pipeline, "one.xls", &["format.header=false"]).len(), 1);
    for (name, reason) in [
        ("text.xlsx", "a text of over 16 MiB"),
        ("deep.xlsx", "damaged"),
        ("fonts.xlsx", "over 192 MiB"),
        ("tabs.xlsx", "damaged"),
        ("spaces.ods", "repeated spaces"),
        ("tabs.xls", "damaged"),
        ("formulas.xls", "its formulas"),
    ] {
        assert_refused(&pipeline, name, &[], reason);
    }
}

#[test]
fn a_dead_letter_holds_its_row_as_an_object_that_replays() {
    let pipeline = with_workbooks("faults");
    let day = "{ name = 'day', type = 'date', format = '%d.%m.%Y' }";
    pipeline.set(&format!("columns = [{{ name = 'id', type = 'integer', max = 99 }}, {day}]"));
    pipeline.write("faults.xlsx", fs::read(pipeline.directory().join("faults.xlsx")).unwrap());
    pipeline.run_once();
    let mut letters = pipeline.dead_letters();
    letters.sort_by_key(|letter| letter["line"].as_u64());
    let found =
        letters.iter().map(|letter| json!([letter["line"], letter["column"], letter["record"]]));
    assert_eq!(
        Vec::from_iter(found),
        [
            json!([3, "id", r#"{"id":100,"day":"2026-03-05","amount":6}"#]),
            json!([5, "amount", r##"{"id":2,"day":"2026-03-06","amount":{"error":"#N/A"}}"##]),
            json!([6, null, r#"[null,3,null,7,"stray"]"#]),
        ]
    );

    pipeline.set(&format!("format.type = 'csv'\ncolumns = [{day}]"));
    pipeline.tailsift(&["dlq", "replay"]);
    assert_eq!(pipeline.records()[1], json!({"id": 100, "day": "2026-03-05", "amount": 6}));

    letters[1]["record"] = r#"{"amount": 8, "id": 2, "day": "2026-03-06"}"#.into();
    letters[2]["record"] = "[null,3,null,7]".into();
    let corrected = pipeline.directory().join("corrected.jsonl");
    fs::write(&corrected, format!("{}\n{}\n", letters[1], letters[2])).unwrap();
    pipeline.tailsift(&["dlq", "replay", "--from", corrected.to_str().unwrap()]).success();
    pipeline.expect_ids_in_any_order([0, 2, 3, 100]);
    assert!(pipeline.records().contains(&json!({"id": 2, "day": "2026-03-06", "amount": 8})));
}
