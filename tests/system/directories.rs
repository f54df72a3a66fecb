//! What a directory may hold besides a few readable files.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::support::{Daemon, Pipeline, assert_same, csv, csv_rows, run};

#[test]
fn temporary_and_excluded_files_are_skipped_until_renamed() {
    let pipeline = Pipeline::with("exclude = ['**/draft-*']");
    let skipped = [".a.csv", "a.tmp", "a.csv.part", "a.csv~", "_temporary/a.csv", "draft-a.csv"];
    for name in skipped {
        pipeline.write(name, csv(10..20));
    }
    pipeline.write("deep/down/a.csv", csv(0..10));
    let _daemon = pipeline.start();
    pipeline.await_state("deep/down/a.csv", "finished");
    pipeline.expect_ids(0..10);

    fs::rename(pipeline.path("a.csv.part"), pipeline.path("a.csv")).unwrap();
    pipeline.expect_ids(0..20);
}

#[test]
fn file_events_bring_changes_long_before_the_next_scan() {
    let pipeline = Pipeline::with("scan_interval = '1h'");
    let _daemon = pipeline.start();
    pipeline.write("new/folder/a.csv", csv(0..10));
    pipeline.await_state("a.csv", "finished");
    pipeline.append("new/folder/a.csv", csv_rows(10..20));
    pipeline.expect_ids(0..20);
}

#[test]
fn a_fifo_is_never_read_and_links_lead_outside_only_on_request() {
    let pipeline = Pipeline::with("");
    let outside = pipeline.directory().join("outside");
    fs::create_dir_all(outside.join("folder")).unwrap();
    fs::write(outside.join("file.csv"), csv(10..20)).unwrap();
    fs::write(outside.join("folder/file.csv"), csv(20..30)).unwrap();
    symlink(outside.join("file.csv"), pipeline.path("link.csv")).unwrap();
    symlink(outside.join("folder"), pipeline.path("folder")).unwrap();
    symlink(".", pipeline.path("loop")).unwrap();
    symlink("nowhere", pipeline.path("dangling.csv")).unwrap();
    run(Command::new("mkfifo").arg(pipeline.path("fifo.csv"))).success();
    pipeline.write("plain.csv", csv(0..10));

    assert_eq!(pipeline.run_once()["files"], 1);
    pipeline.expect_ids(0..10);

    pipeline.set("follow_links = true");
    pipeline.run_once();
    pipeline.expect_ids_in_any_order(0..30);
}

#[test]
fn a_file_without_read_permission_is_counted_and_retried() {
    const NOBODY: u32 = 65_534;
    let pipeline = Pipeline::with("scan_interval = '100ms'");
    let set_mode = |path, mode| fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    pipeline.write("open.csv", csv(0..10));
    pipeline.write("closed.csv", csv(10..20));
    set_mode(pipeline.path("closed.csv"), 0o000);

    // The build directory may be closed to other users.
    let binary = pipeline.directory().join("tailsift");
    run(Command::new("cp").arg(env!("CARGO_BIN_EXE_tailsift")).arg(&binary)).success();
    let mut command = Command::new(binary);
    command.args(pipeline.command(&["run"]).get_args());
    if rustix::process::geteuid().is_root() {
        set_mode(pipeline.directory().into(), 0o755);
        command.uid(NOBODY).gid(NOBODY);
    }
    let daemon = Daemon::spawn(&mut command);
    daemon.await_metric("source_errors_total", &[], 1.0);
    daemon.await_log("closed.csv");
    pipeline.expect_ids(0..10);

    set_mode(pipeline.path("closed.csv"), 0o644);
    pipeline.expect_ids(0..20);
    assert_same(&pipeline.dead_letters(), []);
}

#[test]
fn more_files_are_tailed_than_there_are_descriptors() {
    const FILES: u64 = 1_000;
    let pipeline = Pipeline::with("settle = '1h'");
    let name = |number| format!("{number}.csv");
    (0..FILES).for_each(|id| pipeline.write(&name(id), csv(id..id + 1)));
    // The limit is one for all pipelines.
    for name in ["b", "c", "d", "e"] {
        pipeline.add_neighbour(name);
        pipeline.set_global(&format!("[pipelines.{name}]\nsource = 'inbox'\nsettle = '1h'"));
    }
    let tailsift = pipeline.command(&["run"]);
    let mut limited = Command::new("prlimit");
    limited.arg("--nofile=512").arg(tailsift.get_program()).args(tailsift.get_args());
    let daemon = Daemon::spawn(&mut limited);
    pipeline.expect_ids_in_any_order(0..FILES);

    (FILES..2 * FILES).for_each(|id| pipeline.append(&name(id - FILES), csv_rows(id..id + 1)));
    pipeline.expect_ids_in_any_order(0..2 * FILES);
    daemon.await_metric("records_published_total", &[], (5 * 2 * FILES) as f64);
    assert_eq!(daemon.metrics().sum("source_errors_total", &[]), 0.0);
}

#[test]
fn a_huge_file_does_not_hold_up_a_tailed_one() {
    let pipeline = Pipeline::with("");
    pipeline.write("tailed.csv", csv(0..10));
    let daemon = pipeline.start();
    pipeline.expect_ids(0..10);

    let huge = pipeline.directory().join("huge.csv");
    fs::write(&huge, csv(0..0) + &csv_rows(0..10_000).repeat(2_000)).unwrap();
    fs::rename(huge, pipeline.path("huge.csv")).unwrap();
    daemon.await_metric("records_published_total", &[], 11.0);

    // Dead letters have a counter of their own, which the huge file does not move.
    pipeline.append("tailed.csv", "a,bad,row\n");
    daemon.await_metric("dead_letters_total", &[], 1.0);
    let published = daemon.metrics().sum("records_published_total", &[]);
    assert!(published < 10_000_000.0, "{published} of 20 million rows went first");
}

#[test]
fn file_events_follow_a_folder_that_is_renamed_and_a_root_that_is_made_anew() {
    let pipeline = Pipeline::with("scan_interval = '1h'");
    pipeline.write("upload.tmp/deep/a.csv", csv(0..10));
    let _daemon = pipeline.start();
    std::fs::rename(pipeline.path("upload.tmp"), pipeline.path("day")).unwrap();
    pipeline.await_state("day/deep/a.csv", "finished");
    pipeline.append("day/deep/a.csv", csv_rows(10..20));
    pipeline.expect_ids(0..20);

    std::fs::remove_dir_all(pipeline.inbox()).unwrap();
    pipeline.write("b.csv", csv(20..30));
    pipeline.await_state("b.csv", "finished");
    pipeline.append("b.csv", csv_rows(30..40));
    pipeline.expect_ids(0..40);
}
