//! Whether a file arrived, and what became of it.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::time::SystemTime;

use super::{Browser, IMAGE, INTEGER_IDS, bad_rows};
use crate::support::{Pipeline, csv, eventually};

#[test]
fn an_early_file_among_three_hundred_is_found_with_its_times() {
    let pipeline = Pipeline::with("");
    pipeline.write("Early & first.csv", csv(0..3));
    pipeline.run_once();
    (3..302).for_each(|id| pipeline.write(&format!("later-{id}.csv"), csv(id..id + 1)));
    let daemon = pipeline.start();
    let browser = Browser::open(&daemon.url("/"));
    browser.await_element(".files", &["50 of 300 shown", "300 finished"]);
    assert!(!browser.text().contains("Early"));

    browser.type_into("input", "early & f");
    browser.await_element(".file", &["Early & first.csv", "3 published", "arrived ", "loaded "]);
    assert_eq!(browser.texts(".file").len(), 1);
    browser.type_into("input", "never");
    browser.await_text("No file has that in its path");
}

#[test]
fn a_moved_or_deleted_file_stays_listed_also_after_a_restart() {
    let pipeline = Pipeline::with(&format!("{INTEGER_IDS}\nafter = 'delete'"));
    pipeline.write("a.csv", csv(0..10));
    pipeline.run_once();
    pipeline.set("after = 'move'\nmove_to = 'done'");
    let daemon = pipeline.start();
    let browser = Browser::open(&daemon.url("/"));
    browser.await_element(".file", &["a.csv", "finished, deleted", "10 published"]);
    pipeline.write("b.csv", csv(10..15) + &bad_rows(2));
    browser.await_element(".file", &["b.csv", "finished, moved", "/done", "2 open dead letters"]);
    assert_eq!(browser.texts(".file").len(), 2);
}

#[test]
fn a_row_shows_dropped_and_warned_records_and_why_its_file_waits() {
    let pipeline = Pipeline::with(
        "columns = [{ name = 'id', type = 'integer', min = 5 }]
         on_error = 'drop'
         on_violation = 'warn'
         done_marker = '{name}.ok'
         ignore_older = '1d'",
    );
    pipeline.write("old.csv", csv(0..1));
    pipeline.write("old.csv.ok", "");
    File::open(pipeline.path("old.csv")).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    pipeline.write("a.csv", csv(0..10) + &bad_rows(30));
    let daemon = pipeline.start();
    let browser = Browser::open(&daemon.url("/"));
    browser.await_element(".file", &["a.csv", "waiting", "done_marker is missing"]);
    browser.await_element(".legend", &["1 ignored"]);

    pipeline.write("a.csv.ok", "");
    browser.await_element(".file", &["a.csv", "30 dropped", "5 published with a fault"]);
}

#[test]
fn the_command_for_a_rejected_file_accepts_just_that_file_whatever_its_name() {
    let pipeline = Pipeline::with("accept.min_records = 5\nrejected_to = 'rejected'");
    // As a glob, this name would select the other file too.
    let odd: &[u8] = b"it's $(touch a) `touch b` \\ \"\n\xff\xe2\x80\xae[1] *.csv";
    let other = [odd.strip_suffix(b"[1] *.csv").unwrap(), b"1 other.csv"].concat();
    fs::write(pipeline.inbox().join(OsStr::from_bytes(odd)), csv(0..2)).unwrap();
    fs::write(pipeline.inbox().join(OsStr::from_bytes(&other)), csv(2..4)).unwrap();
    let daemon = pipeline.start();
    let browser = Browser::open(&daemon.url("/"));
    browser.await_element(".problem", &["rejected", "2 files", "min_records"]);
    browser.await_element(".file", &["*.csv", "rejected, moved", "min_records", "files accept"]);

    browser.paste(".file", "[*].csv").success();
    pipeline.expect_ids(0..2);
    eventually("its letter to close", || {
        daemon.metrics().find("dead_letters_open", &[]) == Some(1.0)
    });
    eventually("its command to go", || browser.texts(".file .step").len() == 1);
    browser.await_element(".problem", &["rejected", "other.csv"]);
    pipeline.expect_ids(0..2);
}

#[test]
fn a_failed_file_has_its_reason_and_its_letter_can_be_dismissed() {
    let pipeline = Pipeline::with("");
    pipeline.write("אב/גד 'one' {a,b}.csv", IMAGE);
    pipeline.write("אב/גד 'one' a.csv", IMAGE);
    let daemon = pipeline.start();
    let browser = Browser::open(&daemon.url("/"));
    browser.await_element(".group", &["unreadable_file", "2", "{a,b}", " a.csv"]);
    browser.await_element(".file", &["{a,b}.csv", "failed", "not valid UTF-8"]);
    assert!(browser.draws_in_order(".file code", "אג"));
    assert_eq!(browser.paste(".file", "a,b").success().stdout, "dismissed 1 dead letter\n");
}
