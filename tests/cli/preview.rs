//! `preview`'s inputs, outputs and exit status.

use std::io::Write;
use std::net::TcpListener;
use std::process::Stdio;
use std::time::{Duration, Instant};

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

#[test]
fn a_directory_is_read_by_the_pipelines_follow_links_and_exclude() {
    let folder = Folder::new()
        .with("in/a.csv", "n\n1\n")
        .with("out/b.csv", "n\n2\n")
        .with_link("in/b.csv", "../out/b.csv");
    let (first, second) = (r#"{"n":1}"#, r#"{"n":2}"#);
    folder.preview(&["in"], &[]).gives(&[first]).logs("in/b.csv; to read them, set follow_links");
    assert_eq!(folder.preview(&["in"], &["follow_links=true"]).gives(&[first, second]).stderr, "");
    folder.preview(&["in"], &["follow_links=true", "exclude=a.*"]).gives(&[second]);
    folder.preview(&["in/a.csv"], &["exclude=a.*"]).gives(&[first]);
    assert_eq!(folder.validate("in", &["follow_links=true"])["files"], 2);
}

#[test]
fn only_a_link_that_follow_links_would_add_is_warned_of() {
    let folder = Folder::new()
        .with("in/a.csv", "n\n1\n")
        .with("out/b.csv", "n\n2\n")
        .with_link("in/inside.csv", "a.csv")
        .with_link("in/dangling.csv", "../gone")
        .with_link("in/b.tmp", "../out/b.csv")
        .with_link("in/folder", "../out");
    assert_eq!(folder.preview(&["in/*"], &[]).exits(0).stderr, "");
    assert_eq!(folder.preview(&["in"], &["exclude=folder"]).exits(0).stderr, "");
    folder.preview(&["in"], &[]).logs("in/folder; to read them");
}

#[test]
fn kafka_that_cannot_be_used_costs_one_warning_and_a_short_wait() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap();
    let config = format!("kafka.brokers = '{address}'\npipelines.p.topic = 't'");
    let folder = Folder::new().with("a.csv", "n\n1\n").with("t.toml", config);
    let preview = |flags: &[&str], settings: &[&str]| {
        let run = folder.preview(&[&["a.csv", "-c", "t.toml"], flags].concat(), settings);
        run.gives(&[r#"{"n":1}"#]);
        run
    };
    assert_eq!(preview(&["--offline"], &[]).stderr, "");
    let run = preview(&[], &["kafka.properties.sasl.password=${TAILSIFT_UNSET}"]);
    assert_eq!(run.logs("TAILSIFT_UNSET is not set").stderr.lines().count(), 1);
    silent.set_nonblocking(true).unwrap();
    assert!(silent.accept().is_err(), "Kafka was contacted");

    let began = Instant::now();
    let run = preview(&[], &[]);
    assert!(began.elapsed() < Duration::from_secs(4));
    assert_eq!(run.logs("cannot read the pipeline's stored types").stderr.lines().count(), 1);
}
