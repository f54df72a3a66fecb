//! Files whose closing brackets or trailer are written again as they grow.

use std::fs;

use crate::support::{Pipeline, assert_same, csv, csv_rows};

const TRAILER: &str = r"format.trailer = '^TOTAL,(?<count>\d+)'";

fn document(count: u64) -> String {
    let records: Vec<_> = (0..count).map(|id| format!(r#"{{"id":{id}}}"#)).collect();
    format!(r#"{{"records":[{}]}}"#, records.join(","))
}

fn table(count: u64) -> String {
    format!("{}TOTAL,{count}\n", csv(0..count))
}

type Content = fn(u64) -> String;
const EXPORTS: [(&str, &str, Content); 2] =
    [("format.records = '/records'", "a.json", document), (TRAILER, "a.csv", table)];

#[test]
fn a_daemon_sends_only_the_new_records_of_each_version() {
    for (settings, name, content) in EXPORTS {
        let pipeline = Pipeline::with(settings);
        let mut daemon = pipeline.start();
        for count in [1, 2, 3000, 3001] {
            let next = pipeline.directory().join("next");
            fs::write(&next, content(count)).unwrap();
            fs::rename(next, pipeline.path(name)).unwrap();
            pipeline.expect_ids(0..count);
        }
        assert_eq!(pipeline.await_state(name, "finished")["read"], 3001);
        daemon.terminate();
        pipeline.tailsift(&["audit"]).success();
        assert_same(&pipeline.dead_letters(), []);
    }
}

#[test]
fn a_file_that_is_written_again_between_runs_goes_on_after_its_last_record() {
    for (settings, name, content) in EXPORTS {
        let pipeline = Pipeline::with(settings);
        pipeline.write(name, content(1));
        pipeline.run_once();
        pipeline.write(name, content(3));
        pipeline.tailsift(&["audit"]).success();
        pipeline.run_once();
        pipeline.expect_ids(0..3);
    }
}

#[test]
fn start_at_the_end_skips_the_old_records_of_every_later_version() {
    for (settings, name, content) in EXPORTS {
        let pipeline = Pipeline::with(&format!("start = 'end'\n{settings}"));
        for count in [2, 4, 5] {
            pipeline.write(name, content(count));
            pipeline.run_once();
        }
        pipeline.expect_ids(2..5);
        assert_same(&pipeline.dead_letters(), []);
    }
}

#[test]
fn start_at_the_end_demands_a_trailer_only_after_records_that_were_sent() {
    let pipeline = Pipeline::with(&format!("start = 'end'\n{TRAILER}"));
    pipeline.write("a.csv", csv(0..2));
    pipeline.run_once();
    pipeline.append("a.csv", csv_rows(2..3));
    pipeline.tailsift(&["run", "--once"]).exited_with(1);
    pipeline.append("a.csv", "TOTAL,3\n");
    pipeline.run_once();
    pipeline.await_state("a.csv", "finished");
    pipeline.expect_ids(2..3);
}
