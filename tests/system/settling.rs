//! When reading starts, and when a file counts as complete.

use std::io::Write;

use crate::support::{
    Pipeline, assert_same, csv, csv_rows, eventually, ids, jsonl, open_to_append,
};

#[test]
fn a_last_line_with_no_end_waits_until_its_writer_has_closed_the_file() {
    let pipeline = Pipeline::with("");
    let mut writer = open_to_append(&pipeline.path("open.csv"));
    writer.write_all((csv(0..10) + "10,cut sh").as_bytes()).unwrap();
    let _daemon = pipeline.start();
    pipeline.expect_ids(0..10);

    pipeline.write("later.csv", "id,name\n11,closed");
    pipeline.await_state("later.csv", "finished");
    pipeline.await_state("open.csv", "tailing");
    pipeline.expect_ids((0..10).chain([11]));

    writer.write_all(b"ort").unwrap();
    drop(writer);
    pipeline.await_state("open.csv", "finished");
    assert_eq!(pipeline.records()[11]["name"], "cut short");
}

#[test]
fn a_line_that_is_continued_after_it_was_sent_is_a_split_record() {
    let pipeline = Pipeline::with("");
    pipeline.write("a.csv", csv(0..10) + "10,first half");
    let _daemon = pipeline.start();
    pipeline.expect_ids(0..11);

    pipeline.append("a.csv", format!(" and second\n{}", csv_rows(11..20)));
    pipeline.expect_ids(0..20);
    let letters = pipeline.await_dead_letters(1);
    assert_eq!(letters.len(), 1);
    assert_eq!(letters[0]["kind"], "split_record");
    assert_eq!(letters[0]["record"], "10,first half and second");
    assert_eq!(letters[0]["line"], 12);
    assert_eq!(letters[0]["offset"], csv(0..10).len());
}

#[test]
fn a_line_end_that_comes_late_splits_nothing() {
    let pipeline = Pipeline::with("");
    pipeline.write("a.csv", csv(0..10).trim_end());
    pipeline.run_once();
    pipeline.append("a.csv", format!("\n{}", csv_rows(10..20)));
    pipeline.run_once();
    pipeline.expect_ids(0..20);
    assert_same(&pipeline.dead_letters(), []);
}

#[test]
fn a_done_marker_releases_its_file_at_once_and_leaves_with_it() {
    let pipeline = Pipeline::with(
        "done_marker = '{name}.done'\nsettle = '1h'\nafter = 'move'\nmove_to = 'archive'",
    );
    let archived = |name| pipeline.directory().join("archive").join(name).exists();
    pipeline.write("unmarked.csv", csv(10..20));
    pipeline.write("marked.csv", csv(0..10).trim_end());
    pipeline.write("marked.csv.done", "");
    let daemon = pipeline.start();
    eventually("the move", || archived("marked.csv") && archived("marked.csv.done"));
    pipeline.expect_ids(0..10);
    assert_eq!(daemon.await_metric("files", &[("state", "waiting")], 1.0), 1.0);
    let unread = csv(10..20).len() as f64;
    eventually("its backlog", || daemon.metrics().sum("backlog_bytes", &[]) == unread);

    pipeline.write("unmarked.csv.done", "");
    pipeline.expect_ids(0..20);
}

#[test]
fn start_at_the_end_skips_what_exists_on_the_first_run_only() {
    let pipeline = Pipeline::with("start = 'end'");
    pipeline.write("old.csv", csv(0..10));
    pipeline.write("untouched.jsonl", jsonl(100..110));
    let mut daemon = pipeline.start();
    pipeline.await_state("old.csv", "finished");
    pipeline.append("old.csv", csv_rows(10..20));
    pipeline.expect_ids(10..20);
    daemon.kill();

    pipeline.append("old.csv", csv_rows(20..30));
    pipeline.write("new.csv", csv(30..40));
    pipeline.run_once();
    pipeline.expect_ids_in_any_order(10..40);
}

#[test]
fn start_at_the_end_of_an_empty_directory_skips_nothing_later() {
    let pipeline = Pipeline::with("start = 'end'");
    pipeline.run_once();
    pipeline.write("new.csv", csv(0..10));
    pipeline.run_once();
    assert_same(&ids(&pipeline.records()), 0..10);
}
