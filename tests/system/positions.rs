//! The commands that show, check and undo stored positions.

use crate::support::{Finished, Pipeline, csv, csv_rows};

fn rewind(pipeline: &Pipeline, name: &str) -> Finished {
    pipeline.tailsift(&["files", "rewind", pipeline.path(name).to_str().unwrap()])
}

#[test]
fn files_list_and_the_summary_agree_with_the_file() {
    let pipeline = Pipeline::with("");
    let content = csv(0..10) + "a,bad,row\n";
    pipeline.write("a.csv", &content);
    let summary = pipeline.run_once();
    assert_eq!([&summary["files"], &summary["failed_files"]], [1, 0]);
    assert_eq!(summary["bytes"], content.len());

    let files = pipeline.files();
    assert_eq!(files.len(), 1);
    assert_eq!(files[0]["path"], pipeline.path("a.csv").to_str().unwrap());
    assert_eq!(files[0]["state"], "finished");
    assert_eq!([&files[0]["offset"], &files[0]["size"]], [content.len(); 2]);
    for report in [&summary, &files[0]] {
        let counts = ["read", "published", "dead_lettered", "dropped"].map(|name| &report[name]);
        assert_eq!(counts, [11, 10, 1, 0]);
    }
    assert!(pipeline.tailsift(&["files", "list"]).success().stdout.contains("a.csv"));
}

#[test]
fn rewind_sends_one_file_again_with_or_without_a_daemon() {
    let pipeline = Pipeline::with("");
    pipeline.write("a.csv", csv(0..10));
    pipeline.write("b.csv", csv(10..20));
    pipeline.run_once();

    rewind(&pipeline, "a.csv").success();
    let mut daemon = pipeline.start();
    pipeline.expect_ids_in_any_order((0..20).chain(0..10));
    pipeline.await_state("a.csv", "finished");

    rewind(&pipeline, "b.csv").success();
    pipeline.expect_ids_in_any_order((0..20).chain(0..20));
    daemon.terminate();
    assert_eq!(pipeline.run_once()["read"], 0);
}

#[test]
fn rewind_refuses_a_file_that_has_no_position() {
    let pipeline = Pipeline::with("");
    pipeline.run_once();
    assert!(rewind(&pipeline, "unknown.csv").exited_with(1).stderr.contains("unknown.csv"));
}

#[test]
fn audit_accepts_growth_and_finds_a_changed_byte() {
    let pipeline = Pipeline::with("");
    pipeline.write("sound.csv", csv(0..1_000) + "a,bad,row\n");
    pipeline.write("altered.csv", csv(1_000..5_000));
    pipeline.run_once();
    pipeline.append("sound.csv", csv_rows(5_000..5_010));
    pipeline.tailsift(&["audit"]).success();

    pipeline.write("altered.csv", csv(1_000..5_000).replace("row 3000", "raw 3000"));
    let report = pipeline.tailsift(&["audit"]).exited_with(3).stdout;
    assert!(report.contains("altered.csv"), "{report}");
    assert_eq!(pipeline.records().len(), 5_000);
}
