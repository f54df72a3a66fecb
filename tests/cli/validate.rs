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
        page.contains("Faults in 1 of 6 records") && page.contains("<mark>&#60;script&#62;</mark>")
    );
    assert!(!page.contains("://") && !page.contains("url("));
}
