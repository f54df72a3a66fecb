//! The `validate` command and its report.

use serde_json::json;

use crate::support::Folder;

const COLUMNS: &str = "columns=[{name='n',type='integer',min=1},{name='s',required=true}]";

#[test]
fn every_fault_is_counted_by_kind_and_column_whatever_the_policy() {
    let folder = Folder::new().with("a.csv", "n,s\n1,a\nx,\ny,b\n0,c\n\n1,2,3\n");
    for policy in ["on_error=dead_letter", "on_error=drop", "on_error=fail", "on_violation=warn"] {
        let report = folder.validate("a.csv", &[COLUMNS, policy]);
        let totals = ["files", "read", "published", "dead_lettered", "skipped", "bytes"]
            .map(|key| &report[key]);
        assert_eq!(totals, [1, 5, 1, 4, 1, 26]);
        let faults = report["faults"].as_array().unwrap().iter();
        let faults = faults.map(|fault| {
            json!([fault["kind"], fault["column"], fault["count"], fault["samples"][0]["line"]])
        });
        assert_eq!(
            json!(faults.collect::<Vec<_>>()),
            json!([
                ["type_mismatch", "n", 2, 3],
                ["rule_violation", "s", 1, 3],
                ["rule_violation", "n", 1, 5],
                ["field_count", null, 1, 7]
            ])
        );
    }
}

#[test]
fn the_exit_status_is_3_for_a_bad_record_or_a_failed_file() {
    let folder = Folder::new()
        .with("good.csv", "n\n1\n")
        .with("bad.csv", "n\n1\n2,3\n")
        .with("pdf.csv", "%PDF-1.7");
    for (name, code, shown) in [
        ("good.csv", 0, "1 good, 0 with faults"),
        ("bad.csv", 3, "bad.csv:3"),
        ("pdf.csv", 3, "PDF document"),
    ] {
        let run = folder.run(&["validate", name]);
        assert!(run.exits(code).stdout.contains(shown), "{}", run.stdout);
    }
}

#[test]
fn the_report_stands_alone_and_shows_markup_as_text() {
    let content = format!("<u>n,s\n<script>,<q>\n{}", "1,<em>\n".repeat(5));
    let folder = Folder::new().with("in/<img src=x>.csv", content).with("in/<s>.csv", "%PDF-1.7");
    folder.run(&["validate", "in", "--report", "r.html"]).exits(3);
    let page = folder.read("r.html");
    for tag in ["u>", "script>", "q>", "em>", "img ", "s>"] {
        assert!(!page.contains(&format!("<{tag}")), "{tag}");
        assert!(page.contains(&format!("&#60;{}", tag.replace('>', "&#62;"))), "{tag}");
    }
    assert!(
        page.contains("1 failed file, and faults in 1 of 6 records")
            && page.contains("<mark>&#60;script&#62;</mark>")
    );
    assert!(!page.contains("://") && !page.contains("url("));
}

#[test]
fn decisions_are_in_the_text_the_json_and_the_report() {
    let folder = Folder::new().with("<s>.csv", "id,<b>\n1,007\n2,12\n");
    let run = folder.run(&["validate", "<s>.csv", "--report", "r.html"]);
    assert!(run.stdout.contains(r#"<s>.csv: column "<b>" is read as string"#), "{run:#?}");
    assert_eq!(run.exits(0).stderr, "");
    assert_eq!(folder.validate("<s>.csv", &[])["decisions"][0]["count"], 1);
    let page = folder.read("r.html");
    assert!(page.contains("&#60;b&#62;&#34; is read as string"), "{page}");
    assert!(!page.contains("<b>") && !page.contains("<s>"));
}

#[test]
fn undeclared_text_columns_are_named_as_unchecked() {
    let folder = Folder::new()
        .with("a.csv", "id,Due Day,qty\n1,2026-03-14,5\n2,2026-13-45,12x\n")
        .with("a.jsonl", "{\"id\":1,\"qty\":\"12x\"}\n")
        .with("a.log", "Started\n");
    let run = folder.run(&["validate", "a.csv", "--report", "r.html"]);
    let said = r#"2 columns had no check, because a text column that is not declared accepts any value: "Due Day", "qty"; to check"#;
    assert!(run.exits(0).stdout.contains(said), "{}", run.stdout);
    let page = folder.read("r.html");
    assert!(page.contains("with 2 columns unchecked") && page.contains("declare its type"));

    let day = "columns=[{name='Due Day',type='date'}]";
    for (name, settings, expected) in [
        ("a.csv", &[][..], json!(["Due Day", "qty"])),
        ("a.csv", &["column_names=snake_case"], json!(["due_day", "qty"])),
        ("a.csv", &[day, "column_names=snake_case"], json!(["qty"])),
        ("a.csv", &[day, "infer=false"], json!(["id", "qty"])),
        ("a.csv", &[day, "extra_columns=drop"], json!(null)),
        ("a.jsonl", &["infer=true"], json!(["qty"])),
        ("a.log", &["infer=false"], json!(null)),
    ] {
        let report = folder.validate(name, settings);
        assert_eq!(report["unchecked"]["columns"], expected, "{name} {settings:?}");
    }
}

#[test]
fn preview_and_validate_reject_the_files_that_the_daemon_would() {
    let folder = Folder::new()
        .with("a_bad.csv", "n,s\nx,a\ny,b\nz\n")
        .with("b_good.csv", "n,s\n1,a\n2,b\n3,c\n4\n")
        .with("c_short.csv", "n,s\n1,a\n");
    let accept = "accept={max_bad='25%',min_records=2}";

    // The type of `n` does not come from the rejected file.
    let run = folder.preview(&["*.csv"], &[accept]);
    run.exits(1).publishes(&[r#"{"n":1,"s":"a"}"#, r#"{"n":2,"s":"b"}"#, r#"{"n":3,"s":"c"}"#]);
    run.logs("a_bad.csv: rejected: the file has 1 bad record in 3, and accept.max_bad is 25%");
    let kinds = Vec::from_iter(run.dead_letters.iter().map(|letter| &letter["kind"]));
    assert_eq!(kinds, ["rejected_file", "field_count", "rejected_file"]);

    let report = folder.validate("*.csv", &[accept]);
    let files = report["by_file"].as_array().unwrap().iter();
    let files = Vec::from_iter(files.map(|file| json!([file["rejected"], file["dead_lettered"]])));
    assert_eq!(json!(files), json!([[true, 1], [false, 1], [true, 0]]));
    let run = folder.run(&["validate", "c_short.csv", "--set", accept]);
    let verdict = "rejected: the file has 1 record, and accept.min_records is 2";
    assert!(run.exits(3).stdout.contains(verdict), "{}", run.stdout);
}

#[test]
fn the_report_shows_avro_as_a_consumer_would_read_it() {
    let folder = Folder::new().with("a.csv", "n,s\n1234567,a\n");
    let settings = ["--set", COLUMNS, "--set", "output.type=avro"];
    folder.run(&[&["validate", "a.csv", "--report", "r.html"][..], &settings].concat()).exits(0);
    assert!(folder.read("r.html").contains("1234567"));
}
