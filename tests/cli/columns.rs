//! Declared types and rules, nulls, and how names are matched.

use crate::support::{Folder, Run, preview_csv};

/// Previews one value, in a column with these TOML `settings`.
fn value(settings: &str, text: &str) -> Run {
    let columns = format!("columns=[{{name='v',{settings}}}]");
    preview_csv(
        format!("v,k\n\"{}\",x\n", text.replace('"', "\"\"")),
        &[&columns, "extra_columns=drop"],
    )
}

#[test]
fn each_type_keeps_the_meaning_of_its_values() {
    for (settings, text, published) in [
        ("type='string'", " 007 ", r#"" 007 ""#),
        ("type='integer'", " +007 ", "7"),
        ("type='integer'", "123456789012345678901234567890", "123456789012345678901234567890"),
        ("type='number'", "0.10000000000000000000010", "0.10000000000000000000010"),
        ("type='number'", "1,234.50-", "-1234.50"),
        ("type='decimal',precision=5,scale=2", "123.4", "123.40"),
        ("type='boolean'", "Yes", "true"),
        ("type='date',format='%d.%m.%Y'", "3.2.2026", r#""2026-02-03""#),
        ("type='time'", "1:05 PM", r#""13:05:00""#),
        ("type='timestamp'", "2026-02-03 04:05", r#""2026-02-03T04:05:00""#),
        ("type='timestamp'", "2026-02-03T04:05:06+0100", r#""2026-02-03T04:05:06+01:00""#),
        ("type='json'", "{\"a\":\n [1.0]}", r#"{"a":[1.0]}"#),
        ("type='integer',default=5,required=true", "", "5"),
    ] {
        value(settings, text).gives(&[&format!(r#"{{"v":{published}}}"#)]);
    }
}

#[test]
fn a_value_that_would_have_to_be_changed_is_refused() {
    for (settings, text) in [
        ("type='integer'", "1.5"),
        ("type='number'", "1,234"),
        ("type='decimal',precision=5,scale=2", "1.005"),
        ("type='decimal',precision=5,scale=2", "1000"),
        ("type='boolean'", "2"),
        ("type='date'", "2026-02-30"),
        ("type='date'", "01/02/2026"),
        ("type='date',format='%d.%m.%Y'", "3.2.26"),
        ("type='time'", "25:00"),
        ("type='json'", "{a}"),
    ] {
        let run = value(settings, text);
        run.publishes(&[]).refuses(&[(2, "type_mismatch")]).explains(text);
        assert_eq!(run.dead_letters[0]["column"], "v");
    }
}

#[test]
fn each_rule_has_its_edge() {
    for (settings, good, bad) in [
        ("required=true", "x", ""),
        ("type='integer',min=10", "10", "9"),
        ("type='number',max=1", "1.0", "1.00000000000000000001"),
        ("type='date',min=2026-01-02", "2026-01-02", "2026-01-01"),
        (
            "type='timestamp',max='2026-01-02T00:00:00Z'",
            "2026-01-02T01:00:00+01:00",
            "2026-01-01T23:30:00-01:00",
        ),
        ("min_length=2", "éé", "é"),
        ("max_length=2", "éé", "eee"),
        ("pattern='[A-Z]{2}'", "DE", "DEU"),
        ("one_of=['DE','NA']", "NA", "de"),
        ("type='number',one_of=[1.5]", "1.50", "1.6"),
    ] {
        assert_eq!(value(settings, good).refuses(&[]).stdout.lines().count(), 1);
        value(settings, bad).publishes(&[]).refuses(&[(2, "rule_violation")]);
    }
}

#[test]
fn the_spellings_of_null_are_text_in_a_string_column() {
    let columns = "columns=[{name='n',type='integer'},{name='s',type='string'}]";
    let spellings = ["NA", "n/a", "#N/A", "null", "None", "NaN", "\\N", "-", "?"];
    let rows = spellings.map(|text| format!("{text},{text}\n")).concat();
    let records = spellings.map(|text| format!(r#"{{"n":null,"s":{text:?}}}"#));
    preview_csv(format!("n,s\n{rows}"), &[columns, "format.escape=''"])
        .gives(&records.each_ref().map(String::as_str));
    preview_csv("n,s\n1,\n", &[columns]).gives(&[r#"{"n":1,"s":null}"#]);

    preview_csv("n,s\n-9,-9\n1,\n,x\nNA,x\n", &[columns, "null_values=['-9']"])
        .publishes(&[r#"{"n":null,"s":null}"#, r#"{"n":1,"s":""}"#, r#"{"n":null,"s":"x"}"#])
        .refuses(&[(5, "type_mismatch")]);
}

#[test]
fn spaces_count_only_in_text_and_only_without_trim() {
    let content = " n ,s \n 1 , x \n";
    preview_csv(content, &[]).gives(&[r#"{"n":1,"s":" x "}"#]);
    preview_csv(content, &["trim=true"]).gives(&[r#"{"n":1,"s":"x"}"#]);
}

#[test]
fn headers_match_by_name_and_declared_columns_come_first() {
    let content = "extra,Betrag,ID\nx,2,1\n";
    let columns = "columns=[{name='id',type='integer'},{name='sum',from='betrag'},{name='gone'}]";
    preview_csv(content, &[columns]).gives(&[r#"{"id":1,"sum":"2","gone":null,"extra":"x"}"#]);
    preview_csv(content, &[columns, "extra_columns=drop"])
        .gives(&[r#"{"id":1,"sum":"2","gone":null}"#]);
    preview_csv(content, &[columns, "extra_columns=fail"]).publishes(&[]).fails("extra:");
    preview_csv(content, &["columns=[{name='gone',required=true}]"]).publishes(&[]).fails("gone:");
}

#[test]
fn names_are_made_unique_and_can_be_restyled() {
    preview_csv("name,name,,z\na,b,c,d\n", &[])
        .gives(&[r#"{"name":"a","name_2":"b","column_3":"c","z":"d"}"#]);
    preview_csv("Unit Price ($),OrderID,%\n1,2,3\n", &["column_names=snake_case"])
        .gives(&[r#"{"unit_price":1,"order_id":2,"column_3":3}"#]);
}

#[test]
fn the_path_and_the_place_can_become_fields() {
    let settings = [
        r"path_pattern=day=(?<day>\d+)/",
        "output.fields={file='file_name',line='line',at='offset'}",
    ];
    Folder::new()
        .with("day=07/a.csv", "a\n\n1\n")
        .preview(&["day=07"], &settings)
        .gives(&[r#"{"a":1,"day":"07","file":"a.csv","line":3,"at":3}"#]);
}

#[test]
fn raw_output_is_the_checked_record_itself() {
    preview_csv(
        "a;b\n1;\"x\"\r\nten;y\n",
        &["output.type=raw", "columns=[{name='a',type='integer'}]"],
    )
    .publishes(&["1;\"x\""])
    .refuses(&[(3, "type_mismatch")]);
}
