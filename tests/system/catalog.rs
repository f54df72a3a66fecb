//! Finding files and having them read again: `files`, `reset`, `schema forget` and the search.

use std::fs::{self, File};
use std::ops::Range;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::{Daemon, Pipeline, Store, csv, eventually, eventually_some, gzip, http, run};

macro_rules! on_each_store {
    ($($store:ident),+: $tests:tt) => { $(on_each_store!(@on $store $tests);)+ };
    (@on $store:ident [$($test:ident),+ $(,)?]) => {
        mod $store {
            $(#[test] fn $test() { super::$test(&crate::support::Store::$store()); })+
        }
    };
}

on_each_store!(directory, s3, azure: [
    lists_moved_and_waiting_files,
    rewinds_moved_files_with_their_markers,
    fetches_the_right_content_and_overwrites_nothing,
    refuses_a_deleted_file,
    accepts_rejected_files_in_the_source,
    accepts_rejected_files_from_rejected_to,
    skips_rejected_files_that_were_corrected_or_dismissed,
    sends_loaded_files_again_with_their_arrivals_and_no_duplicate,
    sends_the_files_of_one_path_in_their_order,
    sends_the_files_of_a_keyed_feed_again_in_their_order,
    accepts_only_the_rest_of_a_file_from_rejected_to,
    tells_its_reports_from_files_of_the_same_name,
    forgets_a_type_while_the_daemon_runs,
    a_reset_sends_everything_again,
    the_page_finds_positions_and_moved_files,
]);

/// A pipeline with several lanes if the store is a bucket.
fn pipeline(store: &Store, settings: &str) -> Pipeline {
    let pipeline = store.pipeline(settings);
    if !store.options().is_empty() {
        pipeline.set("lanes = 3");
    }
    pipeline
}

fn moving(store: &Store, settings: &str) -> Pipeline {
    pipeline(store, &format!("after = 'move'\nmove_to = '{}'\n{settings}", store.address("done")))
}

fn list(pipeline: &Pipeline, arguments: &[&str]) -> Vec<Value> {
    pipeline.tailsift(&[&["files", "list", "--json"], arguments].concat()).success().json_lines()
}

fn names(files: &[Value]) -> Vec<&str> {
    files.iter().map(|file| file["path"].as_str().unwrap().rsplit('/').next().unwrap()).collect()
}

fn await_moved(pipeline: &Pipeline, count: usize) {
    eventually("the moves", || {
        let moved = list(pipeline, &["--state", "moved"]);
        moved.iter().filter(|file| file["waits_for"].is_null()).count() == count
    });
}

fn open_letters(pipeline: &Pipeline) -> Value {
    pipeline.tailsift(&["dlq", "stats", "--json"]).success().json()["total"].clone()
}

fn make_old(file: PathBuf) {
    let last_week = SystemTime::now() - Duration::from_secs(7 * 24 * 60 * 60);
    File::open(file).unwrap().set_modified(last_week).unwrap();
}

fn lists_moved_and_waiting_files(store: &Store) {
    let pipeline = moving(store, "done_marker = '{name}.ok'");
    store.put("in/eu/a.csv", csv(0..10));
    store.put("in/eu/a.csv.ok", "");
    store.put("in/us/b.csv", csv(10..20));
    let _daemon = pipeline.start();
    await_moved(&pipeline, 1);

    let [moved, waiting] = &list(&pipeline, &[])[..] else { panic!("{:?}", pipeline.files()) };
    assert_eq!([&moved["state"], &moved["removed"]], ["finished", "moved"]);
    assert_eq!(moved["moved_to"], store.address("done"));
    assert_eq!(moved["published"], 10);
    assert!(moved["arrived"].is_string() && moved["loaded"].is_string(), "{moved}");
    assert_eq!(
        [&waiting["state"], &waiting["waits_for"]],
        ["waiting", "its done_marker is missing"]
    );

    let whole_path = store.address("in/eu/a.csv");
    for (arguments, expected) in [
        (&["eu"][..], &["a.csv"][..]),
        (&[&whole_path], &["a.csv"]),
        (&["a.csv", "us/*.csv"], &["a.csv", "b.csv"]),
        (&["--state", "waiting,failed"], &["b.csv"]),
        (&["--since", "1h"], &["a.csv", "b.csv"]),
        (&["--until", "1h"], &[]),
        (&["--since", "2999-01-01"], &[]),
    ] {
        assert_eq!(names(&list(&pipeline, arguments)), expected, "{arguments:?}");
    }
}

fn rewinds_moved_files_with_their_markers(store: &Store) {
    let pipeline = moving(store, "done_marker = '{name}.ok'\naccept.duplicates = false");
    store.put("in/eu/a.csv", csv(0..10) + "a,bad,row\n");
    store.put("in/eu/b.csv.gz", gzip(csv(10..20)));
    store.put("in/us/c.csv", csv(20..30));
    for name in ["eu/a.csv", "eu/b.csv.gz", "us/c.csv"] {
        store.put(&format!("in/{name}.ok"), "");
    }
    let mut daemon = pipeline.start();
    await_moved(&pipeline, 3);
    daemon.terminate();
    assert_eq!(open_letters(&pipeline), 1);

    let planned = pipeline.tailsift(&["files", "rewind", "eu/*", "--dry-run", "--json"]);
    assert_eq!(names(&planned.success().json_lines()), ["a.csv", "b.csv.gz"]);
    assert!(!store.has("in/eu/a.csv"));
    pipeline.tailsift(&["files", "rewind", "a.csv", "mistyped.csv"]).exited_with(1);
    assert!(!store.has("in/eu/a.csv"));

    for _ in 0..2 {
        pipeline.tailsift(&["files", "rewind", "a.csv", "b.csv.gz"]).success();
        assert!(store.has("in/eu/a.csv") && store.has("in/eu/a.csv.ok"));
    }
    assert_eq!(open_letters(&pipeline), 0);
    assert_eq!(names(&list(&pipeline, &["--state", "waiting"])), ["a.csv", "b.csv.gz"]);
    let _daemon = pipeline.start();
    await_moved(&pipeline, 3);
    pipeline.expect_ids_in_any_order((0..30).chain(0..20));
    assert_eq!(open_letters(&pipeline), 1);

    pipeline.tailsift(&["files", "rewind", "us"]).success();
    pipeline.expect_ids_in_any_order((0..30).chain(0..30));
    await_moved(&pipeline, 3);
    assert_eq!(pipeline.files().len(), 3);
    assert!(store.has("done/us/c.csv") && !store.has("in/us/c.csv"));
}

fn fetches_the_right_content_and_overwrites_nothing(store: &Store) {
    let pipeline = moving(store, "");
    for ids in [10..20, 20..30] {
        store.put("in/a.csv", csv(ids));
        pipeline.run_once();
    }
    let rewind = || pipeline.tailsift(&["files", "rewind", "a.csv"]);
    store.put("in/a.csv", csv(30..40));
    assert!(rewind().exited_with(1).stderr.contains("a newer file has its path"));
    assert_eq!(store.get("in/a.csv").unwrap(), csv(30..40).as_bytes());
    store.delete("in/a.csv");

    let latest = format!("done/a_{}.csv", pipeline.files()[1]["id"].as_str().unwrap());
    store.put(&latest, csv(40..50));
    assert!(rewind().exited_with(1).stderr.contains("has changed there"));

    store.put(&latest, csv(20..30));
    assert!(rewind().success().stderr.contains("leaves out 1 file"));
    assert!(!store.has(&latest) && store.has("done/a.csv"));
    pipeline.run_once();
    pipeline.expect_ids_in_any_order((10..30).chain(20..30));
}

fn refuses_a_deleted_file(store: &Store) {
    let pipeline = pipeline(store, "");
    store.put("in/a.csv", csv(0..10));
    pipeline.set("after = 'delete'");
    pipeline.run_once();
    store.put("in/b.csv", csv(10..20));
    pipeline.set("after = 'keep'");
    pipeline.run_once();
    assert_eq!(names(&list(&pipeline, &["--state", "deleted"])), ["a.csv"]);

    let refusal = pipeline.tailsift(&["files", "rewind", "*.csv"]).exited_with(1).stderr;
    assert!(refusal.contains("a.csv: it was deleted"), "{refusal}");
    assert_eq!(pipeline.run_once()["read"], 0);
    pipeline.tailsift(&["files", "rewind", "*.csv", "--keep-going"]).exited_with(1);
    assert_eq!(pipeline.run_once()["read"], 10);
}

fn accepts_one_of_two_rejected_files(store: &Store, pipeline: &Pipeline, listed_as: &str) {
    pipeline.set("accept.max_bad = 0");
    store.put("in/a.csv", csv(0..10) + "a,bad,row\n");
    store.put("in/b.csv", csv(10..20) + "a,bad,row\n");
    let _daemon = pipeline.start();
    eventually("the rejections", || list(pipeline, &["--state", listed_as]).len() == 2);

    pipeline.tailsift(&["files", "accept", "a.csv"]).success();
    pipeline.await_state("a.csv", "finished");
    pipeline.expect_ids(0..10);
    let letters = pipeline.tailsift(&["dlq", "list", "--kind", "rejected_file", "--json"]);
    assert_eq!(names(&letters.success().json_lines()), ["b.csv"]);
    assert_eq!(names(&list(pipeline, &["--state", "rejected"])), ["b.csv"]);
    let again = pipeline.tailsift(&["files", "accept", "a.csv"]).exited_with(1);
    assert!(again.stderr.contains("matches no rejected file"), "{}", again.stderr);
}

fn accepts_rejected_files_in_the_source(store: &Store) {
    accepts_one_of_two_rejected_files(store, &pipeline(store, ""), "rejected");
}

fn accepts_rejected_files_from_rejected_to(store: &Store) {
    let pipeline = pipeline(store, &format!("rejected_to = '{}'", store.address("bad")));
    accepts_one_of_two_rejected_files(store, &pipeline, "moved");
    assert!(!store.has("bad/a.csv") && !store.has("bad/a.csv.faults.json"));
    assert!(store.has("bad/b.csv") && store.has("bad/b.csv.faults.json"));
}

fn rejecting(store: &Store, settings: &str) -> Pipeline {
    pipeline(store, &format!("rejected_to = '{}'\n{settings}", store.address("bad")))
}

fn with_bad_row(ids: Range<u64>) -> String {
    csv(ids) + "a,bad,row\n"
}

fn run_with_rejections(pipeline: &Pipeline) {
    pipeline.tailsift(&["run", "--once"]).exited_with(1);
}

fn skips_rejected_files_that_were_corrected_or_dismissed(store: &Store) {
    let pipeline = rejecting(store, "accept.max_bad = 0");
    store.put("in/corrected.csv", with_bad_row(0..5));
    store.put("in/dismissed.csv", with_bad_row(20..25));
    store.put("in/open.csv", with_bad_row(10..15));
    run_with_rejections(&pipeline);
    store.put("in/corrected.csv", csv(0..10));
    pipeline.run_once();
    pipeline.tailsift(&["dlq", "dismiss", "--path", "dismissed.csv"]).success();

    pipeline.set("accept.max_bad = 1");
    let rewind = ["files", "rewind", "--state", "rejected", "--since", "1d", "--json"];
    let output = pipeline.tailsift(&rewind).success();
    assert_eq!(names(&output.json_lines()), ["open.csv"]);
    for warning in ["corrected.csv: a later file", "dismissed.csv: its dead letter"] {
        assert!(output.stderr.contains(warning), "{}", output.stderr);
    }
    pipeline.run_once();
    pipeline.expect_ids_in_any_order(0..15);
}

fn sends_loaded_files_again_with_their_arrivals_and_no_duplicate(store: &Store) {
    let pipeline = pipeline(store, "accept = { duplicates = false, max_bad = 0 }");
    store.put("in/original.csv", csv(0..5));
    pipeline.run_once();
    store.put("in/copy.csv", csv(0..5));
    store.put("in/wanted-copy.csv", csv(0..5));
    store.put("in/bad.csv", with_bad_row(5..10));
    run_with_rejections(&pipeline);
    pipeline.tailsift(&["files", "accept", "wanted-copy.csv", "bad.csv"]).success();
    pipeline.run_once();
    let outcomes = || {
        let fields =
            |file: &Value| ["path", "state", "published", "arrived"].map(|name| file[name].clone());
        Vec::from_iter(pipeline.files().iter().map(fields))
    };
    let before = outcomes();

    pipeline.tailsift(&["reset", "--yes"]).success();
    pipeline.set(&format!("after = 'move'\nmove_to = '{}'", store.address("done")));
    run_with_rejections(&pipeline);
    assert_eq!(outcomes(), before);
    store.await_next_second();
    pipeline.tailsift(&["files", "rewind", "--since", "1d"]).success();
    run_with_rejections(&pipeline);
    assert_eq!(outcomes(), before);
    pipeline.expect_ids_in_any_order((0..3).flat_map(|_| (0..10).chain(0..5)));
}

fn sends_the_files_of_one_path_in_their_order(store: &Store) {
    let pipeline = moving(store, "");
    let _daemon = pipeline.start();
    for number in 0..3 {
        store.put("in/a.csv", csv(number..number + 1));
        await_moved(&pipeline, number as usize + 1);
    }
    let rewound = pipeline.tailsift(&["files", "rewind", "--since", "1d", "--json"]).success();
    assert_eq!(rewound.json_lines().len(), 3);
    pipeline.expect_ids_in_any_order((0..3).chain(0..3));
    await_moved(&pipeline, 3);
    let loaded = |file: &Value| file["loaded"].as_str().unwrap().parse::<Timestamp>().unwrap();
    assert!(pipeline.files().iter().map(loaded).is_sorted());
}

/// The names are out of order, and one of them comes twice.
fn sends_the_files_of_a_keyed_feed_again_in_their_order(store: &Store) {
    let pipeline = moving(store, "key = 'id'");
    pipeline.set("lanes = 1");
    let _daemon = pipeline.start();
    for (number, name) in (0..).zip(["z.csv", "m.csv", "m.csv", "a.csv"]) {
        store.await_next_second();
        store.put(&format!("in/{name}"), format!("id,version\n1,{number}\n"));
        await_moved(&pipeline, number + 1);
    }
    for round in 2..=3 {
        pipeline.tailsift(&["files", "rewind", "--since", "1d"]).success();
        let records = pipeline.await_records(4 * round);
        let versions = Vec::from_iter(records.iter().map(|record| &record["version"]));
        assert_eq!(json!(versions), json!([0, 1, 2, 3].repeat(round)));
        await_moved(&pipeline, 4);
    }

    // In a bucket these have one time, which the first must keep when it alone is rewound.
    store.await_next_second();
    store.put("in/x.csv", "id,version\n1,4\n");
    store.put("in/y.csv", "id,version\n1,5\n");
    for (names, records) in [(&["x.csv"][..], 14), (&["x.csv", "y.csv"], 15)] {
        pipeline.await_records(records);
        await_moved(&pipeline, 6);
        pipeline.tailsift(&[&["files", "rewind"], names].concat()).success();
    }
    assert_eq!(pipeline.await_records(17)[16]["version"], 5);
}

#[test]
fn an_old_file_is_not_put_over_later_deletions_unless_that_is_asked_for() {
    let store = Store::directory();
    let pipeline =
        rejecting(&store, "accept.max_bad = 0\nkey = 'id'\ntombstone_when.name = 'gone'");
    store.put("in/1.csv", csv(0..2));
    store.put("in/2.csv", with_bad_row(2..4));
    store.put("in/3.csv", "id,name\n0,gone\n2,gone\n");
    run_with_rejections(&pipeline);
    let expect_refusal = |arguments: &[&str], remedy: &str| {
        let stderr = pipeline.tailsift(&[&["files"], arguments].concat()).exited_with(1).stderr;
        assert!(stderr.contains(&format!("3.csv); {remedy}")), "{stderr}");
    };
    expect_refusal(&["rewind", "1.csv"], "rewind the later files too");
    expect_refusal(&["accept", "2.csv"], "add --superseded");
    assert_eq!(pipeline.run_once()["read"], 0);

    pipeline.tailsift(&["files", "rewind", "--dry-run", "1.csv", "3.csv"]).success();
    pipeline.tailsift(&["files", "accept", "--superseded", "2.csv"]).success();
    pipeline.tailsift(&["files", "rewind", "3.csv"]).success();
    assert_eq!(pipeline.run_once()["published"], 4);

    pipeline.set("file_order = 'any'");
    expect_refusal(&["rewind", "1.csv", "3.csv"], "add --superseded");
}

#[test]
fn a_file_in_the_source_does_not_overtake_an_earlier_one_that_is_fetched_back() {
    let store = Store::directory();
    let pipeline = rejecting(&store, "accept.max_bad = 0\nkey = 'id'");
    // The command then waits for seconds before it fetches a file.
    pipeline.set_global("kafka.delivery = 'at_least_once'");
    store.put("in/1.csv", "id,version\n1,1\na,bad,row\n");
    store.put("in/2.csv", "id,version\n1,2\n");
    run_with_rejections(&pipeline);
    pipeline.set("accept.max_bad = 1");
    let _daemon = pipeline.start();
    pipeline.tailsift(&["files", "rewind", "1.csv", "2.csv"]).success();
    let records = pipeline.await_records(3);
    assert_eq!(Vec::from_iter(records.iter().map(|record| &record["version"])), [2, 1, 2]);
}

fn accepts_only_the_rest_of_a_file_from_rejected_to(store: &Store) {
    let pipeline = rejecting(store, "accept.max_bad = 0");
    store.put("in/a.csv", csv(0..5));
    pipeline.run_once();
    store.put("in/a.csv", with_bad_row(0..200_000));
    run_with_rejections(&pipeline);
    let [rejected] = &pipeline.files()[..] else { panic!("{:?}", pipeline.files()) };
    assert_eq!(rejected["moved_to"], store.address("bad"));

    pipeline.tailsift(&["files", "accept", "a.csv"]).success();
    assert_eq!(pipeline.run_once()["published"], 199_995);
    assert_eq!(pipeline.files()[0]["arrived"], rejected["arrived"]);
}

fn tells_its_reports_from_files_of_the_same_name(store: &Store) {
    let pipeline = rejecting(store, "accept.max_bad = 0");
    store.put("bad/a.csv.faults.json", "notes");
    store.put("in/a.csv", with_bad_row(0..5));
    store.put("in/b.csv", with_bad_row(5..10));
    run_with_rejections(&pipeline);
    let own_report =
        format!("bad/a.csv_{}.faults.json", pipeline.files()[0]["id"].as_str().unwrap());
    assert!(store.has(&own_report));

    pipeline.set("accept.max_bad = 1");
    pipeline.tailsift(&["files", "rewind", "a.csv"]).success();
    assert!(!store.has(&own_report));
    assert_eq!(store.get("bad/a.csv.faults.json").unwrap(), b"notes");
    for name in ["b.csv", "b.csv.faults.json"] {
        store.put(&format!("in/{name}"), store.get(&format!("bad/{name}")).unwrap());
    }
    store.put("in/own.faults.json", "{\"id\": 10}\n");
    assert_eq!(pipeline.run_once()["read"], 13);
    pipeline.expect_ids_in_any_order(0..11);
    assert_eq!(names(&list(&pipeline, &["--state", "rejected"])), [""; 0]);
}

#[test]
fn a_file_with_the_longest_name_is_rejected_twice_and_accepted() {
    let store = Store::directory();
    let pipeline = rejecting(&store, "accept.max_bad = 0");
    let name = "n".repeat(251) + ".csv";
    for ids in [0..5, 5..10] {
        store.put(&format!("in/{name}"), with_bad_row(ids));
        run_with_rejections(&pipeline);
    }
    assert_eq!(list(&pipeline, &["--state", "moved"]).len(), 2);
    pipeline.tailsift(&["files", "accept", &name]).success();
    pipeline.run_once();
    pipeline.expect_ids(5..10);
}

#[test]
fn a_claim_of_a_file_that_never_finished_makes_no_duplicate() {
    let pipeline = Pipeline::with("accept.duplicates = false");
    pipeline.write("a.csv", csv(0..5));
    pipeline.run_once();
    let topic = format!("{}.history", pipeline.topic);
    let mut claim = pipeline.kafka.read_json(&topic).remove(0);
    assert_eq!(claim["event"], "claimed");
    fs::remove_file(pipeline.path("a.csv")).unwrap();
    pipeline.tailsift(&["reset", "--yes"]).success();
    claim["id"] = "00000000000000ff".into();
    pipeline.kafka.produce(&topic, b"a.csv", claim.to_string().as_bytes());

    pipeline.write("b.csv", csv(0..5));
    pipeline.write("c.csv", csv(0..5));
    run_with_rejections(&pipeline);
    pipeline.expect_ids((0..5).chain(0..5));
}

#[test]
fn a_name_wins_over_the_glob_that_it_looks_like() {
    let pipeline = Pipeline::with("");
    pipeline.write("p/o[1].csv", with_bad_row(0..5));
    pipeline.write("p/o1.csv", with_bad_row(5..10));
    pipeline.run_once();
    for command in
        [&["files", "list"][..], &["files", "rewind", "--dry-run"], &["dlq", "list", "--path"]]
    {
        for (pattern, expected) in [("p/o[1].csv", "o[1].csv"), ("p/o[12].csv", "o1.csv")] {
            let found = pipeline.tailsift(&[command, &[pattern, "--json"]].concat());
            assert_eq!(names(&found.success().json_lines()), [expected], "{command:?}");
        }
    }
}

#[test]
fn a_command_that_can_do_nothing_says_why() {
    let store = Store::directory();
    let pipeline = rejecting(&store, "accept = {}");
    store.put("in/a.csv.gz", &gzip(csv(0..5))[..12]);
    run_with_rejections(&pipeline);
    let moved = store.address("bad/a.csv.gz");
    for (arguments, status, reason) in [
        (&["accept", "a.csv.gz"][..], 1, "it cannot be read"),
        (&["rewind", &moved], 1, "try a.csv.gz"),
        (&["list", "--since", "2027-01-04", "--until", "2027-01-04"], 2, "the next day"),
    ] {
        let output = pipeline.tailsift(&[&["files"], arguments].concat()).exited_with(status);
        assert!(output.stderr.contains(reason), "{}", output.stderr);
    }
}

#[test]
fn a_pipeline_without_a_history_writes_none_into_an_empty_topic_of_that_name() {
    let pipeline = Pipeline::with("after = 'delete'");
    pipeline.run_once();
    pipeline.set("after = 'keep'");
    pipeline.write("a.csv", csv(0..5));
    pipeline.run_once();
    pipeline.tailsift(&["files", "rewind", "a.csv"]).success();
    pipeline.tailsift(&["reset", "--yes"]).success();
    assert!(pipeline.kafka.read_json(&format!("{}.history", pipeline.topic)).is_empty());
}

fn types(pipeline: &Pipeline) -> Value {
    let columns = pipeline.tailsift(&["schema", "--json"]).success().json_lines();
    let pair =
        |column: &Value| (column["name"].as_str().unwrap().to_owned(), column["type"].clone());
    columns.iter().map(pair).collect()
}

fn forgets_a_type_while_the_daemon_runs(store: &Store) {
    let pipeline = pipeline(store, "");
    store.put("in/a.csv", "id,code\n0,7\n");
    let _daemon = pipeline.start();
    pipeline.await_state("a.csv", "finished");
    let mistyped = pipeline.tailsift(&["schema", "forget", "id", "cod"]).exited_with(1);
    assert!(mistyped.stderr.contains("did you mean \"code\"?"), "{}", mistyped.stderr);

    pipeline.tailsift(&["schema", "forget", "code"]).success();
    assert_eq!(types(&pipeline), json!({ "id": "integer" }));
    store.put("in/b.csv", "id,code\n1,A7\n");
    pipeline.expect_ids_in_any_order(0..2);
    assert_eq!(types(&pipeline), json!({ "id": "integer", "code": "string" }));
}

fn a_reset_sends_everything_again(store: &Store) {
    let pipeline = pipeline(store, "accept.duplicates = false");
    store.put("in/a.csv", csv(0..10));
    store.put("in/b.csv", csv(10..20));
    pipeline.run_once();
    let unconfirmed = pipeline.tailsift(&["reset"]).exited_with(2);
    assert!(unconfirmed.stdout.contains("sends 2 files"), "{}", unconfirmed.stdout);
    assert_eq!(pipeline.run_once()["read"], 0);

    let report = pipeline.tailsift(&["reset", "--yes", "--json"]).success().json();
    assert_eq!([&report["files"], &report["published"], &report["types"]], [2, 20, 2]);
    assert_eq!(types(&pipeline), json!({}));
    let _daemon = pipeline.start();
    pipeline.expect_ids_in_any_order((0..20).chain(0..20));

    pipeline.tailsift(&["reset", "--yes"]).success();
    pipeline.expect_ids_in_any_order((0..20).chain(0..20).chain(0..20));
}

/// Waits until the search finds `total` files, and gives the fields that `files list` has too.
#[track_caller]
fn search(daemon: &Daemon, text: &str, total: usize) -> Vec<Value> {
    let url = daemon.url(&format!("/files.json?pipeline={}&q={text}", Pipeline::NAME));
    let mut files = eventually_some(&format!("{total} files with {text:?}"), || {
        let answer: Value = http().get(&url).send().unwrap().json().unwrap();
        let is_found = answer["is_complete"] == true && answer["total"] == total;
        is_found.then(|| answer["files"].as_array().unwrap().clone())
    });
    for file in &mut files {
        file.as_object_mut().unwrap().remove("open_dead_letters").unwrap();
    }
    files
}

fn the_page_finds_positions_and_moved_files(store: &Store) {
    let pipeline = moving(store, "");
    store.put_many(60, |id| (format!("in/Day {id}.csv"), csv(id..id + 1)));
    let mut daemon = pipeline.start();
    await_moved(&pipeline, 60);
    assert_eq!(search(&daemon, "", 60).len(), 50);
    assert_eq!(search(&daemon, "dAY+7.", 1), list(&pipeline, &["Day 7.csv"]));
    store.await_next_second();
    store.put("in/late.csv", csv(60..61));
    assert_eq!(names(&search(&daemon, ".csv", 61))[0], "late.csv");
    assert!(!daemon.answers("/files.json?pipeline=other"));
    let usage = http().get(daemon.url("/files.json")).send().unwrap().text().unwrap();
    assert!(usage.contains("pipeline is needed"), "{usage}");
    daemon.terminate();

    let without_history = self::pipeline(store, "");
    store.put("in/kept.csv", csv(0..10));
    let daemon = without_history.start();
    without_history.await_state("kept.csv", "finished");
    assert_eq!(search(&daemon, "KEPT", 1), list(&without_history, &["kept.csv"]));
}

#[test]
fn a_file_that_ignore_older_would_skip_is_listed_and_not_rewound() {
    let pipeline = Pipeline::with("");
    pipeline.write("read.csv", csv(0..10));
    make_old(pipeline.path("read.csv"));
    pipeline.run_once();
    pipeline.write("unread.csv", csv(10..20));
    make_old(pipeline.path("unread.csv"));
    pipeline.set("ignore_older = '1d'");

    let ignored = list(&pipeline, &["--state", "ignored"]);
    assert_eq!(names(&ignored), ["unread.csv"]);
    assert_eq!(ignored[0]["state"], "ignored");
    for name in ["read.csv", "unread.csv"] {
        let refusal = pipeline.tailsift(&["files", "rewind", name]).exited_with(1).stderr;
        assert!(refusal.contains("ignore_older would skip it"), "{refusal}");
    }
    let report = pipeline.tailsift(&["reset", "--dry-run", "--json"]).success().json();
    assert_eq!([&report["files"], &report["files_not_sent"]], [0, 1]);
}

#[test]
fn a_file_leaves_the_list_once_it_is_older_than_history() {
    let pipeline = Pipeline::with("after = 'delete'");
    pipeline.write("a.csv", csv(0..10));
    pipeline.run_once();
    let topic = format!("{}.history", pipeline.topic);
    let mut entry = pipeline.kafka.read_json(&topic).pop().unwrap();
    entry["time"] = "2000-01-01T00:00:00Z".into();
    entry["id"] = "00000000000000ff".into();
    entry["path"] = "/old.csv".into();
    pipeline.kafka.produce(&topic, b"/old.csv", entry.to_string().as_bytes());
    assert_eq!(names(&pipeline.files()), ["a.csv"]);
}

#[test]
fn a_rotated_file_that_would_not_be_read_again_is_not_rewound() {
    let pipeline = Pipeline::with("source = 'inbox/*.csv'");
    pipeline.write("a.csv", csv(0..10));
    pipeline.run_once();
    fs::rename(pipeline.path("a.csv"), pipeline.path("a.csv.1")).unwrap();
    pipeline.run_once();
    let refusal = pipeline.tailsift(&["files", "rewind", "a.csv.1"]).exited_with(1).stderr;
    assert!(refusal.contains("the source does not select"), "{refusal}");
}

#[test]
fn an_interrupted_rewind_from_another_file_system_can_be_repeated() {
    let other_disk = tempfile::tempdir_in("/dev/shm").unwrap();
    let pipeline =
        Pipeline::with(&format!("after = 'move'\nmove_to = '{}'", other_disk.path().display()));
    pipeline.write("eu/a.csv", csv(0..10));
    pipeline.run_once();
    // A file in the place of the folder stops the command after it has written its records.
    fs::remove_dir(pipeline.path("eu")).unwrap();
    pipeline.write("eu", "");
    let failure = pipeline.tailsift(&["files", "rewind", "a.csv"]).exited_with(1).stderr;
    assert!(failure.contains("fetching it back failed"), "{failure}");
    assert!(list(&pipeline, &["a.csv"])[0]["waits_for"].is_string());

    fs::remove_file(pipeline.path("eu")).unwrap();
    pipeline.tailsift(&["files", "rewind", "a.csv"]).success();
    assert_eq!(fs::read_dir(pipeline.path("eu")).unwrap().count(), 1);
    assert_eq!(fs::read_dir(other_disk.path().join("eu")).unwrap().count(), 0);
    pipeline.run_once();
    pipeline.expect_ids((0..10).chain(0..10));
}

#[test]
fn without_a_configuration_file_a_path_can_be_the_source_or_a_file() {
    let pipeline = Pipeline::with("");
    pipeline.write("a.csv", csv(0..10));
    pipeline.write("eu/a.csv", csv(10..20));
    let tailsift = |arguments: &[&str]| {
        let mut command = Command::new(pipeline.command(&[]).get_program());
        command.current_dir(pipeline.inbox()).args(arguments).arg("--json");
        command.args(["--brokers", &pipeline.kafka.address, "--topic", &pipeline.topic]);
        run(&mut command).success().json_lines()
    };
    tailsift(&["run", "--once", "."]);
    pipeline.write("b.csv", csv(20..30));
    assert_eq!(names(&tailsift(&["files", "list", "."])), ["a.csv", "b.csv", "a.csv"]);
    assert_eq!(names(&tailsift(&["files", "list", "*.csv"])), ["a.csv", "a.csv"]);

    for arguments in [&["files", "rewind", "a.csv"][..], &["files", "rewind", ".", "a.csv"]] {
        let rewound = tailsift(&[arguments, &["--dry-run"]].concat());
        assert_eq!(rewound.len(), 1, "{rewound:?}");
        assert_eq!(rewound[0]["path"], pipeline.path("a.csv").to_str().unwrap());
        assert_eq!(rewound[0]["pipelines"], json!([pipeline.topic]));
    }
}

#[test]
fn a_daemon_that_cannot_be_fenced_notices_a_forgotten_type() {
    let pipeline = Pipeline::with("");
    pipeline.set_global("kafka.delivery = 'at_least_once'");
    pipeline.write("a.csv", "id,code\n0,7\n");
    let daemon = pipeline.start();
    pipeline.await_state("a.csv", "finished");
    pipeline.tailsift(&["schema", "forget", "code"]).success();
    eventually("the lane to start again", || daemon.log().matches("reading ").count() > 1);
    pipeline.write("b.csv", "id,code\n1,A7\n");
    pipeline.expect_ids(0..2);
}
