//! `on_error`, `on_violation`, and what a dead letter holds.

use serde_json::json;

use crate::support::{Run, preview_csv};

const GOOD: [&str; 2] = [r#"{"n":1,"s":"a"}"#, r#"{"n":5,"s":"e"}"#];

/// Between two good records: a misfit, a broken rule and a surplus field.
fn run(settings: &[&str]) -> Run {
    let columns = ["columns=[{name='n',type='integer',min=1}]"];
    preview_csv("n,s\n1,a\nten,b\n0,c\n4,d,x\n5,e\n", &[&columns, settings].concat())
}

#[test]
fn a_dead_letter_has_the_bytes_the_place_and_the_reason() {
    let run = run(&[]);
    run.publishes(&GOOD).refuses(&[
        (3, "type_mismatch"),
        (4, "rule_violation"),
        (5, "field_count"),
    ]);
    let found =
        ["offset", "length", "column", "record", "message"].map(|key| &run.dead_letters[0][key]);
    assert_eq!(json!(found), json!([8, 5, "n", "ten,b", "n: expected an integer, found \"ten\""]));
}

#[test]
fn a_dead_letter_lists_all_the_faults_of_its_record() {
    let run =
        preview_csv("a,b\nx,\n", &["columns=[{name='a',type='date'},{name='b',required=true}]"]);
    let faults = &run.refuses(&[(2, "type_mismatch")]).dead_letters[0]["faults"];
    assert_eq!([&faults[0]["column"], &faults[1]["column"]], ["a", "b"]);
}

#[test]
fn drop_skips_bad_records() {
    run(&["on_error=drop"]).gives(&GOOD);
}

#[test]
fn fail_stops_at_the_first() {
    run(&["on_error=fail"]).publishes(&GOOD[..1]).exits(1).logs("line 3");
}

#[test]
fn permissive_rescues_what_can_be_split() {
    let rescued = [
        r#"{"n":null,"s":"b","_rescued":{"n":"ten"}}"#,
        r#"{"n":null,"s":"c","_rescued":{"n":"0"}}"#,
    ];
    run(&["on_error=permissive"])
        .publishes(&[GOOD[0], rescued[0], rescued[1], GOOD[1]])
        .refuses(&[(5, "field_count")]);
}

#[test]
fn warn_publishes_what_only_breaks_a_rule() {
    run(&["on_violation=warn"])
        .publishes(&[GOOD[0], r#"{"n":0,"s":"c"}"#, GOOD[1]])
        .refuses(&[(3, "type_mismatch"), (5, "field_count")]);
}

#[test]
fn no_value_of_a_record_is_logged() {
    let numbers = |count| "1,x\n".repeat(count);
    let integer = "columns=[{name='n',type='integer',required=true}]";
    for (content, settings, logged) in [
        (format!("n,s\n{}secret,x\n", numbers(9)), &[][..], "1 of 10 values do not fit"),
        (format!("n,s\n{}secret,x\nsecret,x\n", numbers(4)), &[], "too many"),
        ("n,s\nsecret,x\n".into(), &[integer, "on_error=fail"], "type_mismatch in n"),
        ("Title\nsecret,b,c\nd,e,f\n".into(), &[], "above line 2"),
        ("secret,x\nb,y\n".into(), &[integer], "n: this required column is missing"),
        (
            "secret,x\nb,y\n".into(),
            &["columns=[{name='n'}]", "extra_columns=fail"],
            "extra_columns",
        ),
    ] {
        let run = preview_csv(content, settings);
        assert!(!run.logs(logged).stderr.contains("secret"), "{}", run.stderr);
    }
}

#[test]
fn a_value_that_breaks_a_rule_does_not_also_make_its_record_too_large() {
    let settings = [
        "columns=[{name='id'},{name='note',type='string',max_length=10}]",
        "max_record_bytes=1000",
        "on_violation=drop",
        "on_error=fail",
    ];
    let content = format!("id,note\n1,a\n2,{}\n3,c\n", "z".repeat(2000));
    preview_csv(content, &settings)
        .exits(0)
        .publishes(&[r#"{"id":"1","note":"a"}"#, r#"{"id":"3","note":"c"}"#]);
}
