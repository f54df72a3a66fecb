//! `preview`, `infer` and `validate` read files by what the pipeline has stored.

use serde_json::json;

use crate::support::{Pipeline, csv};

#[test]
fn validate_refuses_what_the_daemon_refuses() {
    let pipeline = Pipeline::with("after = 'delete'");
    pipeline.write("a.csv", "id,qty,note\n1,5,x\n");
    pipeline.write("b.csv", "name,city\nAl,Rome\n");
    pipeline.run_once();
    pipeline.write("c.csv", "id,qty,extra\n2,12x,7\n");
    pipeline.write("d.csv", "Bo,Oslo\nCy,Bern\n");
    let stored = || pipeline.kafka.read(&pipeline.progress_topic()).len();
    let stored_before = stored();

    let report = pipeline.tailsift(&["validate", "--json"]).exited_with(3).json();
    assert_eq!([&report["dead_lettered"], &report["failed_files"]], [1, 1]);
    assert_eq!(report["faults"][0]["column"], "qty");
    assert_eq!(report["unchecked"], json!(null), "these files have no stored column of text");
    assert_eq!(pipeline.tailsift(&["preview"]).exited_with(1).stdout, "");
    let inferred = pipeline.tailsift(&["infer", "--json"]).exited_with(1).json();
    assert_eq!(inferred["columns"][1]["type"], "integer");
    let file = pipeline.path("c.csv");
    pipeline.tailsift(&["validate", "--offline", file.to_str().unwrap()]).success();
    assert_eq!(stored(), stored_before);

    let summary = pipeline.tailsift(&["run", "--once", "--json"]).exited_with(1).json();
    assert_eq!([&summary["published"], &summary["failed_files"]], [0, 1]);
}

#[test]
fn before_a_first_run_the_commands_warn_once_and_create_no_topic() {
    let pipeline = Pipeline::with("");
    pipeline.write("a.csv", csv(0..10));
    for command in ["preview", "infer", "validate"] {
        let log = pipeline.tailsift(&[command]).success().stderr;
        assert!(log.lines().count() == 1 && log.contains("does not exist yet"), "{log}");
    }
    for topic in [pipeline.topic.clone(), pipeline.progress_topic(), pipeline.dead_letter_topic()] {
        assert_eq!(pipeline.kafka.partitions(&topic), [0; 0]);
    }
}
