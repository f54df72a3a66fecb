//! `preview`'s inputs, outputs and exit status.

use std::io::Write;
use std::process::Stdio;

use crate::support::{Folder, Run, gzip};

#[test]
fn dead_letters_are_described_on_stderr() {
    let folder = Folder::new().with("a.csv", "a\n1\n2,3\n");
    folder
        .run(&["preview", "a.csv"])
        .exits(0)
        .publishes(&[r#"{"a":1}"#])
        .logs("a.csv:3: field_count: ");
}

#[test]
fn the_limit_counts_published_records_across_files() {
    let folder = Folder::new().with("in/a.csv", "a\n1\n").with("in/b.csv", "a\n2\n3\n4,4\n");
    folder.preview(&["--limit", "2", "in"], &[]).gives(&[r#"{"a":1}"#, r#"{"a":2}"#]);
}

#[test]
fn a_dash_reads_a_pipe() {
    let (pipe, mut writer) = std::io::pipe().unwrap();
    writer.write_all(&gzip("a;b\n1;2\n")).unwrap();
    drop(writer);
    Run::of(Folder::new().command(&["preview", "-", "--set", "format.type=csv"]).stdin(pipe))
        .gives(&[r#"{"a":1,"b":2}"#]);
}

#[test]
fn a_reader_that_stops_early_is_no_failure() {
    let folder = Folder::new().with("a.log", "line\n".repeat(100_000));
    let mut child = folder.command(&["preview", "a.log"]).stdout(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    assert!(child.wait().unwrap().success());
}

#[test]
fn wrong_usage_is_2_and_a_missing_file_is_1() {
    let folder = Folder::new();
    folder.run(&["preview"]).exits(2).logs("FILE");
    folder.run(&["preview", "--limt", "1", "a.csv"]).exits(2).logs("--limit");
    for command in ["preview", "validate", "infer"] {
        folder.run(&[command, "gone.csv"]).exits(1).logs("gone.csv");
    }
}

#[test]
fn a_forgotten_output_name_does_not_cost_a_file() {
    let folder = Folder::new().with("a.csv", "a\n1\n").with("b.csv", "a\n1\n2,3\n");
    folder.run(&["preview", "--dead-letters", "a.csv", "b.csv"]).exits(2);
    folder.run(&["validate", "--report", "a.csv", "b.csv"]).exits(2);
    assert_eq!(folder.read("a.csv"), "a\n1\n");
    for _ in 0..2 {
        folder.preview(&["b.csv"], &[]).refuses(&[(3, "field_count")]);
    }
}

#[test]
fn no_text_from_a_file_steers_the_terminal() {
    let evil = "\x1b[2J\u{9b}\u{202e}\x7fmark";
    let content = format!("n{evil},s\n{evil},x\n{}", format!("1,{evil}\n").repeat(5));
    let folder = Folder::new()
        .with(&format!("in/{evil}.csv"), content)
        .with(&format!("in/z{evil}.csv"), "PK\x03\x04");
    for arguments in [
        "preview in",
        "preview in --set output.type=raw",
        "validate in",
        "validate --json in",
        "infer in",
        "infer --json in",
    ] {
        let shown = folder.on_terminal(arguments);
        assert!(shown.contains("mark"), "{shown}");
        assert!(
            !shown.contains(|c: char| c != '\n' && c.is_control() || c == '\u{202e}'),
            "{shown:?}"
        );
    }
}
