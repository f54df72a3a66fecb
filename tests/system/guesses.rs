//! What a pipeline has seen outlasts its daemon, and a growing file is not judged too early.

use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use crate::support::{Pipeline, csv, csv_rows};

#[test]
fn a_title_a_header_and_a_row_may_arrive_one_by_one() {
    let pipeline = Pipeline::with("settle = '1h'");
    let _daemon = pipeline.start();
    for (name, lines) in [
        ("a.csv", ["Export of today\n", "id;temp\n", "-;degC\n", "0;1,5\n"]),
        ("b.csv", ["From;01.03.2026;;\n", "To;31.03.2026;;\n", "id;a;b;c\n", "1;x;y;z\n"]),
        ("c.txt", ["id\tother\n", "2\t", "x", "\n"]),
    ] {
        for line in lines {
            pipeline.append(name, line);
            sleep(Duration::from_millis(400));
        }
    }
    pipeline.expect_ids_in_any_order(0..3);
    assert!(pipeline.dead_letters().is_empty());
}

#[test]
fn a_later_run_knows_that_earlier_files_had_a_header() {
    let pipeline = Pipeline::with("after = 'delete'\ninfer = false");
    pipeline.write("a.csv", "name,city\nAl,Rome\n");
    pipeline.run_once();
    pipeline.write("b.csv", "Bo,Oslo\nCy,Bern\n");
    pipeline.write("notes.txt", "Read me\n");
    pipeline.tailsift(&["run", "--once"]).exited_with(1);

    assert_eq!(pipeline.records(), [json!({"name": "Al", "city": "Rome"})]);
    assert_eq!(pipeline.dead_letters().len(), 2);
    assert!(pipeline.path("b.csv").exists() && pipeline.path("notes.txt").exists());
}

#[test]
fn a_new_header_holds_across_runs_and_for_a_start_at_the_end() {
    for (start, first) in [("beginning", 0), ("end", 3)] {
        let pipeline = Pipeline::with(&format!("start = '{start}'"));
        pipeline.write("a.csv", "id,qty\n0,90\nqty,id\n91,1\n92,2\n");
        pipeline.write("b.log", "#Fields: id uri\n#Fields: uri id\n");
        pipeline.run_once();
        pipeline.append("a.csv", "93,3\n");
        pipeline.append("b.log", "/a 4\n");
        pipeline.run_once();
        pipeline.expect_ids_in_any_order(first..5);
        pipeline.tailsift(&["audit"]).success();
    }
}

#[test]
fn a_guess_is_logged_once_however_many_files_it_is_made_for() {
    let pipeline = Pipeline::with("");
    for id in 0..5 {
        pipeline.write(
            &format!("{id}.csv"),
            format!("Stock list\n{}{}", csv(0..0), csv_rows(id..id + 1)),
        );
    }
    let run = pipeline.tailsift(&["run", "--once"]).success();
    assert_eq!(run.stderr.matches("skipped as titles").count(), 1);
    pipeline.expect_ids_in_any_order(0..5);
}

#[test]
fn the_first_file_decides_for_those_that_wait_with_it() {
    let pipeline = Pipeline::with("file_order = 'name'");
    pipeline.write("a.csv", "id,day\n0,25/03/2026\n");
    (1..40)
        .for_each(|id| pipeline.write(&format!("b{id}.csv"), format!("id,day\n{id},01/04/2026\n")));
    pipeline.write("c.csv", "40,01/04/2026\n");
    pipeline.tailsift(&["run", "--once"]).exited_with(1);
    pipeline.expect_ids(0..40);
    assert_eq!(pipeline.records()[39]["day"], "2026-04-01");
}

#[test]
fn a_header_that_is_written_over_does_not_outlast_its_bytes() {
    let pipeline = Pipeline::with("");
    pipeline.write("a.csv", "id,qty\n0,90\nqty,id\n");
    pipeline.run_once();
    pipeline.write("a.csv", "id,qty\n0,90\n1,91\n2,92\n");
    pipeline.run_once();
    assert!(pipeline.records().iter().all(|record| record["id"].as_u64() < Some(90)));
    assert_eq!(pipeline.records().last().unwrap()["id"], 2);
}

#[test]
fn a_start_at_the_end_holds_for_the_rows_above_a_header_that_cannot_be_read() {
    let pipeline = Pipeline::with("start = 'end'\ncolumns = [{ name = 'id', required = true }]");
    pipeline.write("a.log", "#Fields: id b\n1 2\n#Fields: x b\n3 4\n");
    pipeline.run_once();
    pipeline.append("a.log", "5 6\n");
    pipeline.tailsift(&["run", "--once"]).exited_with(1);
    assert!(pipeline.records().is_empty());
}
