//! The `infer` command.

use serde_json::json;

use crate::support::Folder;

const GERMAN: &str =
    "Nr;Preis;Tag;\"a \"\"b\"\" ${c}\"\n9;1.200,5;13.02.2026;Zoë\n10;-0,25;01.03.2025;\n11;;;Al\n";

#[test]
fn it_shows_the_dialect_and_the_extent_of_each_column() {
    let folder = Folder::new().with("a.csv", GERMAN);
    let report = folder.run(&["infer", "--json", "a.csv"]).exits(0).json();
    assert_eq!(report["files"][0]["format"]["delimiter"], ";");
    assert_eq!(report["records"], 3);
    assert_eq!(
        report["columns"][1],
        json!({
            "name": "Preis", "type": "number", "format": null, "precision": 6, "scale": 2, "nulls": 1,
            "misfits": 0, "min": "-0.25", "max": "1200.5", "longest": 6, "examples": ["1200.5", "-0.25"],
        })
    );
    let facts = |column: usize| {
        json!(["format", "min", "max", "longest"].map(|key| &report["columns"][column][key]))
    };
    assert_eq!(facts(0), json!([null, "9", "11", 2]));
    assert_eq!(facts(2), json!(["day_first", "2025-03-01", "2026-02-13", 10]));
    assert_eq!(facts(3), json!([null, "Al", "Zoë", 3]));
    let text = folder.run(&["infer", "a.csv"]).stdout;
    assert!(text.contains("delimiter \";\"") && text.contains("decimal comma"), "{text}");
}

#[test]
fn its_last_lines_can_be_pasted_into_the_configuration() {
    let folder = Folder::new().with("a.csv", GERMAN);
    let text = folder.run(&["infer", "a.csv"]).stdout;
    let block = &text[text.find("columns = [").unwrap()..];
    let folder = folder
        .with("t.toml", format!("[pipelines.p]\ninfer = false\nextra_columns = 'fail'\n{block}"));
    let inferred = folder.preview(&["a.csv"], &[]).stdout;
    folder.preview(&["-c", "t.toml", "a.csv"], &[]).gives(&inferred.lines().collect::<Vec<_>>());
}

#[test]
fn it_reads_beyond_the_sample_and_across_files() {
    let folder = Folder::new()
        .with("a.csv", format!("n\n{}2.5\n7x\n1,2\n", "1\n".repeat(100_000)))
        .with("b.jsonl", "{\"n\":-3,\"tags\":[]}\n");
    let report = folder.run(&["infer", "--json", "a.csv", "b.jsonl"]).json();
    let found = ["type", "min", "max", "misfits"].map(|key| &report["columns"][0][key]);
    assert_eq!(json!(found), json!(["number", "-3", "2.5", 1]));
    assert_eq!((&report["unreadable"], &report["columns"][1]["type"]), (&json!(1), &json!("json")));
}

#[test]
fn a_failed_file_is_named_and_the_others_are_described() {
    let folder = Folder::new().with("a.csv", "%PDF-1.7").with("b.csv", "n\n1\n");
    let run = folder.run(&["infer", "a.csv", "b.csv"]);
    assert!(run.exits(1).logs("PDF").stdout.contains(r#"{ name = "n", type = "integer" }"#));
}

#[test]
fn it_shows_each_decision_once_in_its_own_output() {
    let content = "Stock list\nid,name\n1,Al\n2,Bo\n";
    let folder = Folder::new().with("in/a.csv", content).with("in/b.csv", content);
    let run = folder.run(&["infer", "in"]);
    assert!(run.stdout.contains("a.csv and 1 more: the rows above line 2"), "{run:#?}");
    assert_eq!(run.exits(0).stderr, "");
    let decision = &folder.run(&["infer", "--json", "in"]).json()["decisions"][0];
    assert!(decision["message"].as_str().unwrap().contains("format.skip_rows"), "{decision}");
    assert_eq!(decision["count"], 2);
}

#[test]
fn it_tells_a_database_dump_and_a_log_with_named_fields() {
    let folder = Folder::new()
        .with("dump.tsv", "1\t\\N\n2\ta\\tb\n")
        .with("web.log", "#Fields: status uri\n200 /a\n");
    for (name, fact) in [("dump.tsv", r"no quotes, escapes with \"), ("web.log", "from #Fields:")] {
        let text = folder.run(&["infer", name]).stdout;
        assert!(text.lines().next().unwrap().contains(fact), "{text}");
    }
}
