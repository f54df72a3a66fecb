//! Types for columns that are not declared.

use crate::support::{Folder, preview_csv};

#[test]
fn a_plain_table_gets_strings_integers_and_numbers() {
    let content = "SupplierID,SupplierName,Region,YearsInBusiness,LeadTime,PriceIndex,OverallCost\n\
        S1,Supplier A,Region 1,10,5,1.2,100\nS2,Supplier B,Region 2,15,7,1.1,120\n";
    let report = Folder::new().with("a.csv", content).run(&["infer", "--json", "a.csv"]).json();
    let types: Vec<_> =
        report["columns"].as_array().unwrap().iter().map(|column| &column["type"]).collect();
    assert_eq!(types, ["string", "string", "string", "integer", "integer", "number", "integer"]);
}

#[test]
fn one_bad_value_is_a_dead_letter_and_does_not_decide_the_type() {
    let rows: String = (1..=50)
        .map(|row| if row == 3 { "x,ten\n".into() } else { format!("x,{row}\n") })
        .collect();
    let run = preview_csv(format!("k,n\n{rows}"), &[]);
    let remedy = r#"{ name = "n", type = "string" }"#;
    run.refuses(&[(4, "type_mismatch")]).explains("inferred").explains(remedy);
    assert_eq!(run.stderr.matches(remedy).count(), 1);
    assert_eq!(
        (run.stdout.lines().count(), run.stdout.lines().last()),
        (49, Some(r#"{"k":"x","n":50}"#))
    );
}

#[test]
fn a_few_different_misfits_must_be_under_one_in_a_hundred() {
    let file = |fits| format!("n\n{}a\nb\nc\n", "1\n".repeat(fits));
    assert_eq!(preview_csv(file(300), &[]).dead_letters.len(), 3);
    assert!(
        preview_csv(file(290), &[])
            .refuses(&[])
            .logs("too many")
            .stdout
            .starts_with(r#"{"n":"1"}"#)
    );
    preview_csv(file(1000) + "d\n", &[]).refuses(&[]);
}

#[test]
fn what_could_have_meant_something_else_stays_text_and_is_logged() {
    for (text, remedy) in [
        ("007", r#"type = "number""#),
        ("+4930123", r#"type = "number""#),
        ("1234567890123456789", r#"type = "number""#),
        ("192.168.100.200", r#"type = "number""#),
        ("01/02/2026", r#"format = "day_first""#),
        ("1.234", "format.decimal"),
        ("1,234", "format.decimal"),
    ] {
        preview_csv(format!("k;v\nx;{text}\n"), &[])
            .gives(&[&format!(r#"{{"k":"x","v":"{text}"}}"#)])
            .logs(remedy);
    }
}

#[test]
fn one_telling_value_settles_the_order_of_day_and_month() {
    preview_csv("d\n01/02/2026\n13/02/2026\n", &[])
        .gives(&[r#"{"d":"2026-02-01"}"#, r#"{"d":"2026-02-13"}"#]);
    preview_csv("d\n01/02/2026\n02/13/2026\n", &[])
        .gives(&[r#"{"d":"2026-01-02"}"#, r#"{"d":"2026-02-13"}"#]);
}

#[test]
fn the_first_file_with_values_decides_for_the_later_ones() {
    let folder = Folder::new()
        .with("a.csv", "n,s,late\n1,x,\n")
        .with("b.csv", "late,N,s\n5,2.5,3\n6,007,4\n");
    folder
        .preview(&["a.csv", "b.csv"], &[])
        .publishes(&[r#"{"n":1,"s":"x","late":null}"#, r#"{"late":5,"n":2.5,"s":"3"}"#])
        .refuses(&[(3, "type_mismatch")]);
}

#[test]
fn the_sample_ends_at_a_hundred_thousand_records() {
    let file = |fits| format!("n\n{}1x\n", "1\n".repeat(fits));
    assert!(preview_csv(file(99_999), &[]).refuses(&[]).stdout.starts_with(r#"{"n":"1"}"#));
    preview_csv(file(100_000), &[]).refuses(&[(100_002, "type_mismatch")]);
}

#[test]
fn columns_override_inference_and_it_can_be_turned_off() {
    preview_csv("a,b\n1,2\n", &["columns=[{name='a',type='string'}]"])
        .gives(&[r#"{"a":"1","b":2}"#]);
    preview_csv("a,b\n1,2\n", &["infer=false"]).gives(&[r#"{"a":"1","b":"2"}"#]);
}
