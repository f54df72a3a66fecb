//! `accept` and `rejected_to`: a file is published whole, or not at all.

use std::io::Write;
use std::ops::Range;

use serde_json::{Value, json};

use crate::support::{
    Pipeline, Process, Scratch, Store, csv, csv_rows, eventually, eventually_some, gzip,
    open_to_append, pause, seeded_rng, sorted, unique_name,
};

const COLUMNS: &str = "columns = [{ name = 'id', type = 'integer' }]";

/// Its last row is bad, so all the others could be sent before the fault is seen.
fn bad_at_end(ids: Range<u64>) -> String {
    csv(ids) + "secret,row\n"
}

fn stores() -> [Store; 3] {
    [Store::directory(), Store::s3(), Store::azure()]
}

fn moving_pipeline(store: &Store, settings: &str) -> Pipeline {
    let [done, rejected] = ["done", "rejected"].map(|folder| store.address(folder));
    let pipeline = store.pipeline(&format!(
        "{COLUMNS}\nafter = 'move'\nmove_to = '{done}'\nrejected_to = '{rejected}'"
    ));
    pipeline.set(settings);
    pipeline
}

fn await_report(store: &Store, key: &str) -> Value {
    let name = format!("rejected/{key}.faults.json");
    eventually("the file to be rejected", || store.has(&format!("rejected/{key}")));
    eventually_some("the report", || serde_json::from_slice(&store.get(&name)?).ok())
}

fn file_names(messages: &[Value]) -> Vec<&str> {
    messages
        .iter()
        .map(|message| message["path"].as_str().unwrap().rsplit('/').next().unwrap())
        .collect()
}

#[test]
fn a_rejected_file_publishes_nothing_and_is_judged_again_when_it_or_the_settings_change() {
    let events = unique_name("events");
    let pipeline = Pipeline::with(&format!("{COLUMNS}\nevents_topic = '{events}'"));
    pipeline.set("accept = { max_bad = '10%', min_records = 2 }");
    pipeline.write("at-limit.csv", bad_at_end(0..9));
    pipeline.write("bad.csv", bad_at_end(10..18));
    pipeline.write("short.csv", csv(20..21));
    let summary = pipeline.tailsift(&["run", "--once", "--json"]).exited_with(1).json();
    assert_eq!((&summary["rejected_files"], &summary["published"]), (&json!(2), &json!(9)));

    let mut daemon = pipeline.start();
    let bad = pipeline.await_state("bad.csv", "rejected");
    let reason = "the file has 1 bad record in 9, and accept.max_bad is 10%; the first bad record \
                  is at line 10: type_mismatch in id";
    assert_eq!(bad["error"], reason);
    daemon.await_metric("files", &[("state", "rejected")], 2.0);
    pipeline.append("short.csv", csv_rows(21..22));
    pipeline.expect_ids_in_any_order((0..9).chain(20..22));
    daemon.terminate();

    let letters = pipeline.dead_letters();
    let rejections = letters.iter().filter(|letter| letter["kind"] == "rejected_file");
    assert_eq!((rejections.count(), letters.len()), (2, 3));
    let events = pipeline.kafka.read_json(&events);
    assert_eq!(events.iter().filter(|event| event["event"] == "file_rejected").count(), 2);

    pipeline.set("accept.max_bad = 1");
    pipeline.run_once();
    pipeline.expect_ids_in_any_order((0..9).chain(10..18).chain(20..22));
}

#[test]
fn other_content_that_is_rejected_for_the_same_reason_has_its_own_open_letter() {
    let pipeline = Pipeline::with("accept.min_records = 5");
    for ids in [1..2, 2..3] {
        pipeline.write("a.csv", csv(ids));
        pipeline.tailsift(&["run", "--once"]).exited_with(1);
        assert_eq!(pipeline.tailsift(&["dlq", "stats", "--json"]).success().json()["total"], 1);
        pipeline.tailsift(&["dlq", "dismiss"]).success();
    }
    let letters = pipeline.dead_letters();
    assert_eq!(letters[0]["id"], letters[1]["id"]);
}

#[test]
fn a_growing_file_is_not_read_and_a_wrong_trailer_rejects_it() {
    let pipeline = Pipeline::with("accept = {}\nformat.trailer = '^END,(?<count>\\d+)$'");
    let mut writer = open_to_append(&pipeline.path("open.csv"));
    writer.write_all(csv(0..5).as_bytes()).unwrap();
    pipeline.write("cut.csv", csv(10..15) + "END,6\n");
    pipeline.write("cut.csv.gz", &gzip(csv(20..2000) + "END,1980\n")[..2000]);
    let _daemon = pipeline.start();
    let cut = pipeline.await_state("cut.csv", "rejected");
    assert_eq!(cut["error"], "the trailer announces 6 records, but the file has 5");
    pipeline.await_state("cut.csv.gz", "rejected");
    assert!(pipeline.records().is_empty());

    writer.write_all(b"END,5\n").unwrap();
    drop(writer);
    pipeline.expect_ids(0..5);
}

#[test]
fn a_rejected_file_teaches_the_pipeline_no_type() {
    let pipeline = Pipeline::with("accept.min_records = 3");
    pipeline.write("a.csv", "id,name\nfirst,a\nsecond,b\n");
    pipeline.tailsift(&["run", "--once"]).exited_with(1);
    pipeline.write("b.csv", csv(0..3));
    pipeline.run_once();
    assert_eq!(pipeline.records()[0], json!({ "id": 0, "name": "row 0" }));
}

#[test]
fn records_that_are_dropped_kept_or_too_large_count_as_bad() {
    for settings in ["on_error = 'drop'", "on_error = 'permissive'", "max_record_bytes = 20"] {
        let pipeline = Pipeline::with(&format!("{COLUMNS}\naccept.max_bad = 0\n{settings}"));
        let last_row =
            if settings.starts_with("max") { "1,a name that is too long" } else { "x,a" };
        pipeline.write("a.csv", format!("id,name\n0,a\n{last_row}\n"));
        pipeline.tailsift(&["run", "--once"]).exited_with(1);
        assert!(pipeline.records().is_empty(), "{settings}");
    }
}

#[test]
fn rejected_files_are_moved_with_a_report_and_never_overwritten() {
    for store in stores() {
        let pipeline = moving_pipeline(&store, "accept.max_bad = 0");
        store.put("in/p1/a.csv", bad_at_end(0..3));
        let daemon = pipeline.start();
        let report = await_report(&store, "p1/a.csv");
        assert_eq!((&report["state"], &report["records"]), (&json!("rejected"), &json!(4)));
        assert_eq!(report["faults"][0]["line"], 5);
        assert!(report["faults"][0]["message"].as_str().unwrap().contains("secret"));
        assert!(!daemon.log().contains("secret"));

        eventually("the file to leave", || !store.has("in/p1/a.csv"));
        store.put("in/p1/a.csv", bad_at_end(0..4));
        let id = pipeline.await_dead_letters(2)[1]["id"].as_str().unwrap()[..16].to_owned();
        assert_eq!(await_report(&store, &format!("p1/a_{id}.csv"))["records"], 5);
        assert_eq!(await_report(&store, "p1/a.csv"), report);
        assert!(pipeline.records().is_empty());
    }
}

#[test]
fn a_failed_file_that_was_moved_goes_on_where_it_stopped_when_it_comes_again() {
    for store in stores() {
        let pipeline = moving_pipeline(&store, "format.trailer = '^END,(?<count>\\d+)$'");
        store.put("in/a.csv", csv(0..5));
        let _daemon = pipeline.start();
        assert_eq!(await_report(&store, "a.csv")["published"], 5);
        eventually("the file to leave", || !store.has("in/a.csv"));
        store.put("in/a.csv", csv(0..9) + "END,9\n");
        eventually("the file to be moved", || store.has("done/a.csv"));
        pipeline.expect_ids(0..9);
    }
}

#[test]
fn a_duplicate_is_rejected_across_names_compression_lanes_and_restarts() {
    let store = Store::s3();
    let pipeline = moving_pipeline(&store, "accept.duplicates = false\nlanes = 4");
    (0..8).for_each(|copy| store.put(&format!("in/{copy}.csv"), csv(0..5)));
    ["in/empty-1.csv", "in/empty-2.csv"].into_iter().for_each(|key| store.put(key, csv(0..0)));
    let summary = pipeline.tailsift(&["run", "--once", "--json"]).exited_with(1).json();
    assert_eq!(summary["rejected_files"], 7);

    store.put("in/again.csv.gz", gzip(csv(0..5)));
    store.put("in/other.csv", csv(5..9));
    let _daemon = pipeline.start();
    let reason = await_report(&store, "again.csv.gz")["reason"].to_string();
    assert!(reason.contains("the same content as s3://") && reason.contains("loaded"), "{reason}");
    pipeline.expect_ids_in_any_order(0..9);
}

#[test]
fn the_names_of_members_do_not_hide_a_duplicate() {
    let (store, scratch) = (Store::directory(), Scratch::empty());
    scratch.write("a.csv", csv(0..50_000)).write("b.csv", csv(50_000..50_005));
    scratch.write("c.csv", csv(50_005..50_009)).shell(
        "cp b.csv b2.csv; cp c.csv c2.csv; cp a.csv renamed.csv
         zip -q first.zip a.csv; zip -q renamed.zip renamed.csv
         zip -q two.zip b.csv c.csv; tar czf two.tar.gz b2.csv c2.csv",
    );
    let put = |name| store.put(&format!("in/{name}"), scratch.read(name));
    let pipeline = moving_pipeline(&store, "");
    ["first.zip", "two.zip"].into_iter().for_each(put);
    pipeline.run_once();
    pipeline.set("accept.duplicates = false");
    ["a.csv", "renamed.zip", "two.tar.gz"].into_iter().for_each(put);
    let summary = pipeline.tailsift(&["run", "--once", "--json"]).exited_with(1).json();
    assert_eq!((&summary["rejected_files"], &summary["published"]), (&json!(3), &json!(0)));
}

#[test]
fn the_faults_of_a_rejected_archive_name_their_members() {
    let (store, scratch) = (Store::directory(), Scratch::empty());
    scratch.write("a.csv", csv(0..3)).write("b.csv", bad_at_end(3..4));
    scratch.write("c.csv", bad_at_end(4..5)).shell("zip -q all.zip a.csv b.csv c.csv");
    store.put("in/all.zip", scratch.read("all.zip"));
    let pipeline = moving_pipeline(&store, "accept.max_bad = 0");
    pipeline.tailsift(&["run", "--once"]).exited_with(1);
    let report = await_report(&store, "all.zip");
    assert!(report["reason"].to_string().contains("at line 3 of b.csv"), "{report}");
    let members = report["faults"].as_array().unwrap().iter().map(|fault| &fault["member"]);
    assert_eq!(Vec::from_iter(members), ["b.csv", "c.csv"]);
}

#[test]
fn kills_publish_nothing_of_a_bad_file_and_all_of_a_good_one_once() {
    const ROWS: u64 = 30_000;
    for store in [Store::directory(), Store::s3()] {
        let mut rng = seeded_rng();
        let settings = "accept = { max_bad = 0, duplicates = false }\nsettle = '20ms'";
        let pipeline = moving_pipeline(&store, settings);
        for number in 0..8 {
            let ids = number * ROWS..(number + 1) * ROWS;
            store.put(&format!("in/bad-{number}.csv"), bad_at_end(ids.clone()));
            store.put(&format!("in/good-{number}.csv"), csv(ids));
            // A daemon on a bucket would wait for the group to notice each death.
            let mut run = Process::spawn(&mut pipeline.command(&["run", "--once"]));
            pause(&mut rng, 100..900);
            if run.is_running() {
                run.kill();
            }
        }
        let _daemon = pipeline.start();
        for number in 0..8 {
            await_report(&store, &format!("bad-{number}.csv"));
            eventually("the file to be moved", || store.has(&format!("done/good-{number}.csv")));
        }
        pipeline.expect_ids_in_any_order(0..8 * ROWS);
        let letters = pipeline.dead_letters();
        let expected = (0..8).map(|number| format!("bad-{number}.csv"));
        assert_eq!(sorted(file_names(&letters)), Vec::from_iter(expected));
    }
}
