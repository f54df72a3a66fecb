//! No name or link in the source lets tailsift read, move or delete anything outside it.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;

use crate::support::{Pipeline, csv, eventually};

#[test]
fn a_name_that_looks_like_an_escaped_parent_folder_is_only_a_name() {
    let pipeline = Pipeline::with("after = 'delete'");
    let outside = pipeline.directory().join("other.csv");
    fs::write(&outside, csv(100..110)).unwrap();
    pipeline.write("\u{10ff2e}\u{10ff2e}\u{10ff2f}other.csv", csv(0..10));
    pipeline.write("\u{10ffe9}.csv", csv(10..20));
    fs::write(pipeline.inbox().join(OsStr::from_bytes(b"\xe9.csv")), csv(20..30)).unwrap();
    pipeline.run_once();

    pipeline.expect_ids_in_any_order(0..30);
    assert!(outside.exists());
    assert_eq!(fs::read_dir(pipeline.inbox()).unwrap().count(), 0);
}

#[test]
fn a_folder_that_is_replaced_by_a_link_is_not_followed() {
    let pipeline = Pipeline::with("");
    let outside = pipeline.directory().join("outside");
    fs::create_dir(&outside).unwrap();
    fs::write(outside.join("a.csv"), csv(100..110)).unwrap();
    pipeline.write("sub/a.csv", csv(0..10));
    pipeline.run_once();

    fs::remove_dir_all(pipeline.path("sub")).unwrap();
    symlink(&outside, pipeline.path("sub")).unwrap();
    pipeline.run_once();
    pipeline.expect_ids(0..10);
}

#[test]
fn move_to_is_not_read_under_any_spelling() {
    let pipeline = Pipeline::with("after = 'move'\nmove_to = 'link/done'");
    symlink(pipeline.inbox(), pipeline.directory().join("link")).unwrap();
    let _daemon = pipeline.start();
    for (name, ids) in [("a.csv", 0..10), ("b.csv", 10..20), ("c.csv", 20..30)] {
        pipeline.write(name, csv(ids));
        eventually("the move", || !pipeline.path(name).exists());
    }
    eventually("the last move", || pipeline.path("done/c.csv").exists());
    pipeline.expect_ids(0..30);
    assert!(!pipeline.path("done/done").exists());
}

#[test]
fn a_link_below_move_to_takes_no_file_outside() {
    let pipeline = Pipeline::with("after = 'move'\nmove_to = 'inbox/done'");
    let outside = pipeline.directory().join("outside");
    fs::create_dir(&outside).unwrap();
    fs::create_dir(pipeline.path("done")).unwrap();
    symlink(&outside, pipeline.path("done/sub")).unwrap();
    pipeline.write("sub/a.csv", csv(0..10));
    pipeline.tailsift(&["run", "--once"]).exited_with(1);
    assert_eq!(fs::read_dir(outside).unwrap().count(), 0);
}

#[test]
fn move_to_that_is_a_link_in_the_source_takes_no_file_outside() {
    let pipeline = Pipeline::with("after = 'move'\nmove_to = 'inbox/done'");
    let outside = pipeline.directory().join("outside");
    fs::create_dir(&outside).unwrap();
    symlink(&outside, pipeline.path("done")).unwrap();
    pipeline.write("a.csv", csv(0..10));
    pipeline.tailsift(&["run", "--once"]).exited_with(1);
    assert_eq!(fs::read_dir(&outside).unwrap().count(), 0);

    pipeline.set("follow_links = true");
    pipeline.run_once();
    assert!(outside.join("a.csv").exists());
    pipeline.expect_ids(0..10);
}

#[test]
fn skipped_links_are_named_once_by_the_daemon_and_by_check() {
    let pipeline = Pipeline::with("scan_interval = '50ms'");
    for (name, ids) in [("a.csv", 10..20), ("b.csv", 20..30)] {
        fs::write(pipeline.directory().join(name), csv(ids)).unwrap();
        symlink(pipeline.directory().join(name), pipeline.path(name)).unwrap();
    }
    let warnings = || {
        let report = pipeline.tailsift(&["check"]).success().stdout;
        report
            .lines()
            .filter(|line| line.starts_with("warn") && line.contains("follow_links"))
            .count()
    };
    assert_eq!(warnings(), 1);
    let mut daemon = pipeline.start();
    daemon.await_log("follow_links");
    // A new folder causes another listing.
    pipeline.write("sub/c.csv", csv(0..10));
    pipeline.expect_ids(0..10);
    assert_eq!(daemon.stop().stderr.matches("follow_links").count(), 1);

    pipeline.set("follow_links = true");
    assert_eq!(warnings(), 0);
}
