//! Acceptance, order, markers, lanes and the commands about files, all on a server.

use std::fs::{self, File, Permissions};
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, UNIX_EPOCH};

use super::{moving_to, names_in};
use crate::support::{Store, csv};

#[test]
fn rejected_and_moved_files_are_listed_and_fetched_back() {
    let store = Store::sftp();
    store.put("in/good.csv", csv(0..10));
    store.put("in/good.ok", "");
    store.put("in/eu/bad.csv", csv(10..20) + "1,2,3\n");
    store.put("in/eu/bad.ok", "");
    store.put("in/early.csv", csv(20..30));
    let pipeline = store.pipeline(&format!(
        "{}\nrejected_to = '{}'\naccept.max_bad = 0\ndone_marker = '{{stem}}.ok'",
        moving_to(&store, "done"),
        store.address("rejected")
    ));
    pipeline.tailsift(&["check"]).success();
    pipeline.tailsift(&["run", "--once"]);
    pipeline.expect_ids(0..10);
    assert_eq!(names_in(&store, "done"), ["good.csv", "good.ok"]);
    assert_eq!(names_in(&store, "rejected/eu"), ["bad.csv", "bad.csv.faults.json", "bad.ok"]);
    let report = store.get("rejected/eu/bad.csv.faults.json").unwrap();
    assert!(serde_json::from_slice::<serde_json::Value>(&report).unwrap().is_object());
    pipeline.await_state("early.csv", "waiting");

    pipeline.tailsift(&["files", "rewind", "good.csv"]).success();
    pipeline.tailsift(&["files", "accept", "bad.csv"]).success();
    assert_eq!(names_in(&store, "in"), ["early.csv", "eu", "good.csv", "good.ok"]);
    assert!(names_in(&store, "rejected/eu").is_empty());
    pipeline.tailsift(&["run", "--once"]);
    pipeline.expect_ids_in_any_order((0..20).chain(0..10));
    assert_eq!(names_in(&store, "done"), ["eu", "good.csv", "good.ok"]);
}

#[test]
fn a_source_keeps_its_positions_under_another_url() {
    let store = Store::sftp();
    store.put("in/a.csv", csv(0..10));
    store.put("in/closed/", "");
    let closed = store.local_path("in/closed").unwrap();
    let pipeline = store.pipeline("");
    pipeline.run_once();

    fs::set_permissions(&closed, Permissions::from_mode(0o000)).unwrap();
    store.put("in/b.csv", csv(10..20));
    let home = store.sshd().path("home").display().to_string();
    pipeline.set(&format!("source = '{}'", store.address("in/").replace(&home, "/~")));
    pipeline.tailsift(&["run", "--once"]);
    fs::set_permissions(&closed, Permissions::from_mode(0o700)).unwrap();
    pipeline.expect_ids(0..20);
}

#[test]
fn files_that_settle_together_keep_their_order() {
    let store = Store::sftp();
    for file in (0..30).rev() {
        store.put(&format!("in/{}/{file}.csv", file / 10), csv(file * 10..(file + 1) * 10));
    }
    let pipeline = store.pipeline("file_order = 'name'");
    pipeline.run_once();
    pipeline.expect_ids(0..300);
}

#[test]
fn lanes_divide_the_files_and_the_last_file_takes_a_shared_marker() {
    let store = Store::sftp();
    for file in 0..40 {
        let extension = ["csv", "txt"][file as usize % 2];
        store.put(&format!("in/{}.{extension}", file / 2), csv(file * 10..(file + 1) * 10));
        store.put(&format!("in/{}.ok", file / 2), "");
    }
    let pipeline = store
        .pipeline("lanes = 3\nafter = 'delete'\ndone_marker = '{stem}.ok'\nformat.type = 'csv'");
    pipeline.run_once();
    pipeline.expect_ids_in_any_order(0..400);
    assert_eq!(names_in(&store, "in"), [""; 0]);
}

/// As `put -p` does.
fn deliver_with_old_time(store: &Store, key: &str, ids: Range<u64>) {
    store.put("staged", csv(ids));
    let [from, to] = ["staged", key].map(|key| store.local_path(key).unwrap());
    File::open(&from).unwrap().set_modified(UNIX_EPOCH + Duration::from_secs(1 << 30)).unwrap();
    fs::create_dir_all(to.parent().unwrap()).unwrap();
    fs::rename(from, to).unwrap();
}

#[test]
fn start_at_the_end_skips_the_backlog_once_a_misspelt_source_is_corrected() {
    let store = Store::sftp();
    deliver_with_old_time(&store, "in/old.csv", 0..10);
    let pipeline = store.pipeline(&format!("start = 'end'\nsource = '{}'", store.address("ni/")));
    let mut daemon = pipeline.start();
    daemon.await_log("begins with /~/");
    daemon.terminate();

    store.await_next_second();
    store.put("in/new.csv", csv(10..20));
    pipeline.set(&format!("source = '{}'", store.address("in/")));
    pipeline.run_once();
    pipeline.expect_ids(10..20);
}

#[test]
fn start_at_the_end_skips_no_later_upload_for_a_missing_or_a_closed_folder() {
    let store = Store::sftp();
    store.put("in/closed/", "");
    let closed = store.local_path("in/closed").unwrap();
    fs::set_permissions(&closed, Permissions::from_mode(0o000)).unwrap();
    for folder in ["in/", "later/"] {
        let source = store.address(folder);
        let pipeline = store.pipeline(&format!("start = 'end'\nsource = '{source}'"));
        let daemon = pipeline.start();
        daemon.await_log("cannot list");
        deliver_with_old_time(&store, &format!("{folder}old.csv"), 0..10);
        pipeline.expect_ids(0..10);
    }
    fs::set_permissions(&closed, Permissions::from_mode(0o700)).unwrap();
}
