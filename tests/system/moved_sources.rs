//! Sources that move to another disk, node or mount.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::support::{Pipeline, Process, Store, append, csv, csv_rows, eventually, run};

/// Over 64 KiB of rows.
const MANY: Range<u64> = 0..6_000;

fn copy(from: &Path, to: &Path) {
    run(Command::new("cp").arg("-a").arg(from).arg(to)).success();
}

/// Copies the inbox to a folder beside it, and makes that the source.
fn move_source(pipeline: &Pipeline, name: &str) -> PathBuf {
    let folder = pipeline.directory().join(name);
    copy(&pipeline.inbox(), &folder);
    pipeline.set(&format!("source = '{name}'"));
    folder
}

/// Gives every file of the inbox a new inode, as on a new machine.
fn restore_inbox_from_a_copy(pipeline: &Pipeline) {
    let old = pipeline.directory().join("old-disk");
    fs::rename(pipeline.inbox(), &old).unwrap();
    copy(&old, &pipeline.inbox());
}

fn unset_shared(pipeline: &Pipeline) {
    pipeline.edit_config(|config| {
        config["pipelines"][Pipeline::NAME].as_table_mut().unwrap().remove("shared");
    });
}

/// Stores the first lane's beginning again, after `edit`.
fn edit_beginning(pipeline: &Pipeline, edit: impl FnOnce(&mut serde_json::Map<String, Value>)) {
    let records = pipeline.kafka.read(&pipeline.progress_topic());
    let is_beginning = |key: &Vec<u8>| key.starts_with(b"beginning/") && key.ends_with(b"/0");
    let last = records.iter().rfind(|record| record.key.as_ref().is_some_and(is_beginning));
    let (key, mut value) = last.map(|last| (last.key.clone().unwrap(), last.json())).unwrap();
    edit(value.as_object_mut().unwrap());
    pipeline.kafka.produce(&pipeline.progress_topic(), &key, value.to_string().as_bytes());
}

/// A FUSE mount of a folder on the pipeline's inbox.
struct Share {
    bindfs: Process,
    mount_point: PathBuf,
}

impl Share {
    fn mount(folder: &Path, pipeline: &Pipeline) -> Self {
        let mut bindfs = Command::new("bindfs");
        bindfs.args(["-f", "--no-allow-other"]).arg(folder).arg(pipeline.inbox());
        let mut share = Self { bindfs: Process::spawn(&mut bindfs), mount_point: pipeline.inbox() };
        eventually("the mount", || {
            assert!(share.bindfs.is_running(), "bindfs ended");
            fs::read_dir(&share.mount_point).unwrap().next().is_some()
        });
        share
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        // bindfs unmounts when it is asked to end.
        if self.bindfs.is_running() {
            self.bindfs.stop();
        }
    }
}

/// A folder to mount, with one file.
fn export(pipeline: &Pipeline) -> PathBuf {
    let folder = pipeline.directory().join("export");
    fs::create_dir(&folder).unwrap();
    append(&folder.join("a.csv"), csv(0..10));
    folder
}

#[test]
fn a_share_that_is_mounted_after_the_start_keeps_its_shared_positions() {
    let pipeline = Pipeline::with("shared = true\nscan_interval = '200ms'");
    let export = export(&pipeline);
    let share = Share::mount(&export, &pipeline);
    pipeline.run_once();
    drop(share);

    unset_shared(&pipeline);
    let mut daemon = pipeline.spawn();
    daemon.await_log("mount it");
    append(&export.join("a.csv"), csv_rows(10..20));
    let share = Share::mount(&export, &pipeline);
    pipeline.expect_ids(0..20);
    daemon.terminate();
    assert!(pipeline.files().iter().all(|file| file["node"].is_null()));
    let report = pipeline.tailsift(&["check"]).success().stdout;
    assert!(report.contains("1 file for the shared source"), "{report}");
    drop(share);
    assert!(pipeline.tailsift(&["check"]).exited_with(1).stdout.contains("mount it"));
}

#[test]
fn a_share_that_has_run_under_a_node_goes_on_under_it() {
    let pipeline = Pipeline::with("shared = false");
    let _share = Share::mount(&export(&pipeline), &pipeline);
    pipeline.run_once();

    unset_shared(&pipeline);
    pipeline.append("a.csv", csv_rows(10..20));
    let report = pipeline.tailsift(&["check"]).success().stdout;
    assert!(report.contains("1 file for the node") && !report.contains("group "), "{report}");
    pipeline.run_once();
    pipeline.expect_ids(0..20);
}

#[test]
fn a_pipeline_that_has_run_in_both_ways_goes_on_in_the_last() {
    for (first, last) in [(true, false), (false, true)] {
        let pipeline = Pipeline::with(&format!("shared = {first}"));
        pipeline.write("a.csv", csv(0..10));
        pipeline.run_once();
        pipeline.set(&format!("shared = {last}\nstart = 'end'"));
        pipeline.run_once();
        pipeline.append("a.csv", csv_rows(10..20));
        pipeline.run_once();

        unset_shared(&pipeline);
        assert_eq!(pipeline.run_once()["read"], 0);
        assert_eq!(pipeline.tailsift(&["audit", "--json"]).success().json()["sound"], 1);
    }
}

#[test]
fn a_host_keeps_its_own_disk_beside_a_share_of_the_same_pipeline() {
    let pipeline = Pipeline::with("");
    pipeline.write("a.csv", csv(0..10));
    pipeline.run_once();
    let share = pipeline.directory().join("share");
    fs::create_dir(&share).unwrap();
    append(&share.join("b.csv"), csv(10..20));
    pipeline.tailsift(&["run", "--once", "--set=shared=true", share.to_str().unwrap()]).success();

    // The shared source is another folder, whether or not its root is stored.
    let aside = pipeline.directory().join("a.csv");
    fs::rename(pipeline.path("a.csv"), &aside).unwrap();
    edit_beginning(&pipeline, |beginning| drop(beginning.remove("root")));
    pipeline.run_once();

    fs::rename(aside, pipeline.path("a.csv")).unwrap();
    pipeline.append("a.csv", csv_rows(20..30));
    pipeline.run_once();
    pipeline.expect_ids(0..30);
}

#[test]
fn a_new_host_with_its_own_files_does_not_join_a_shared_pipeline() {
    let pipeline = Pipeline::with("shared = true");
    pipeline.write("a.csv", csv(0..10));
    pipeline.run_once();

    unset_shared(&pipeline);
    fs::rename(pipeline.inbox(), pipeline.directory().join("share")).unwrap();
    pipeline.write("b.csv", csv(10..20));
    let report = pipeline.tailsift(&["check"]).success().stdout;
    assert!(
        report.contains("none yet for the node") && report.contains("are not used"),
        "{report}"
    );
    pipeline.run_once();
    assert!(pipeline.tailsift(&["check"]).success().stdout.contains("1 file for the node"));
    pipeline.expect_ids(0..20);
}

#[test]
fn a_bucket_prefix_that_changes_and_comes_back_sends_nothing_again() {
    let store = Store::s3();
    let pipeline = store.pipeline("");
    store.put("d1/x.csv", csv(0..10));
    store.put("d2/x.csv", csv(10..20));
    store.put("d3/y.csv", csv(20..30));
    for prefix in ["d1/", "d2/", "d1/", "d2/", "d3/", "empty/", "d1/", "d3/", "d2/"] {
        pipeline.set(&format!("source = '{}'", store.address(prefix)));
        pipeline.run_once();
    }
    pipeline.expect_ids(0..30);
}

#[test]
fn a_folder_with_other_files_is_no_copy_though_one_begins_alike() {
    let pipeline = Pipeline::with("source = 'inbox/eu'");
    pipeline.write("eu/x.csv", csv(0..1));
    pipeline.write("eu/y.csv", csv(10..11));
    pipeline.run_once();
    pipeline.write("us/x.csv", csv(0..2));
    pipeline.write("us/y.csv", csv(20..21));
    for source in ["inbox/us", "inbox/eu"] {
        pipeline.set(&format!("source = '{source}'"));
        pipeline.run_once();
    }
    pipeline.expect_ids_in_any_order([0, 0, 1, 10, 20]);
}

#[test]
fn a_new_node_stops_though_a_file_was_deleted_and_another_rotated() {
    let pipeline = Pipeline::with("");
    pipeline.set_global("node = 'old-host'");
    pipeline.write("a.csv", csv(MANY));
    pipeline.write("b.csv", csv(0..1));
    pipeline.run_once();

    pipeline.set_global("node = 'new-host'");
    restore_inbox_from_a_copy(&pipeline);
    fs::remove_file(pipeline.path("b.csv")).unwrap();
    fs::rename(pipeline.path("a.csv"), pipeline.path("a.csv.1")).unwrap();
    run(Command::new("gzip").arg(pipeline.path("a.csv.1"))).success();
    pipeline.write("a.csv", csv(7..8));
    assert!(pipeline.tailsift(&["run", "--once"]).exited_with(1).stderr.contains("old-host"));
}

fn assert_a_copied_source_goes_on(before_the_move: impl Fn(&Pipeline)) {
    let pipeline = Pipeline::with("");
    pipeline.write("2027/east/a.csv", csv(0..10));
    pipeline.write("2027/east/app.csv", csv(10..20));
    pipeline.write("2027/east/other.csv", csv(20..30));
    pipeline.run_once();
    before_the_move(&pipeline);

    let folder = move_source(&pipeline, "new-disk").join("2027/east");
    append(&folder.join("a.csv"), csv_rows(30..40));
    append(&folder.join("app.csv"), csv_rows(40..50));
    fs::rename(folder.join("app.csv"), folder.join("app.csv.1")).unwrap();
    append(&folder.join("app.csv"), csv(50..60));
    fs::write(folder.join("other.csv"), csv(60..70)).unwrap();
    for _ in 0..2 {
        pipeline.run_once();
        pipeline.expect_ids_in_any_order(0..70);
    }
    pipeline.tailsift(&["audit"]).success();
}

#[test]
fn a_copied_source_goes_on_where_the_original_stopped() {
    assert_a_copied_source_goes_on(|_| {});
}

#[test]
fn a_copied_source_goes_on_from_positions_that_have_no_root() {
    assert_a_copied_source_goes_on(|pipeline| {
        edit_beginning(pipeline, |beginning| drop(beginning.remove("root")));
    });
}

#[test]
fn a_move_that_was_interrupted_ends_at_the_next_source() {
    assert_a_copied_source_goes_on(|pipeline| {
        edit_beginning(pipeline, |beginning| {
            let former = beginning.insert("root".into(), "/mnt/elsewhere/".into());
            beginning.insert("former_roots".into(), Vec::from_iter(former).into());
        });
    });
}

#[test]
fn a_new_source_that_is_missing_or_still_empty_keeps_the_positions() {
    let pipeline = Pipeline::with("");
    pipeline.write("a.csv", csv(0..10));
    pipeline.run_once();

    pipeline.set("source = 'new-disk'\nscan_interval = '200ms'");
    let mut daemon = pipeline.spawn();
    daemon.await_log("does not exist");
    let folder = pipeline.directory().join("new-disk");
    fs::create_dir(&folder).unwrap();
    daemon.await_ready();
    append(&folder.join("a.csv"), csv(0..20));
    pipeline.expect_ids(0..20);
}

#[test]
fn a_source_that_widens_narrows_or_comes_back_sends_nothing_again() {
    let pipeline = Pipeline::with("");
    pipeline.write("east/a.csv", csv(0..10));
    pipeline.write("west/a.csv", csv(10..20));
    pipeline.write("a.csv", csv(20..30));
    for source in ["inbox/east", "inbox/west", "inbox/east", "inbox", "inbox/west", "inbox"] {
        pipeline.set(&format!("source = '{source}'"));
        pipeline.run_once();
    }
    pipeline.expect_ids(0..30);
}

#[test]
fn a_copied_bucket_goes_on_in_all_its_lanes() {
    let store = Store::s3();
    let pipeline = store.pipeline("lanes = 4");
    let fill = |folder: &str, objects| {
        store.put_many(objects, |n| (format!("{folder}/{n}.csv"), csv(n * 10..n * 10 + 10)));
    };
    fill("in", 40);
    pipeline.run_once();

    fill("copy", 50);
    pipeline.set(&format!("source = '{}'", store.address("copy/")));
    for _ in 0..2 {
        pipeline.run_once();
        pipeline.expect_ids_in_any_order(0..500);
    }
    assert_eq!(pipeline.files().len(), 50);
}

#[test]
fn a_new_node_with_a_silent_nodes_files_stops_and_check_says_so() {
    let pipeline = Pipeline::with("");
    pipeline.set_global("node = 'old-host'");
    pipeline.write("a.csv", csv(MANY));
    pipeline.run_once();

    pipeline.set_global("node = 'new-host'");
    restore_inbox_from_a_copy(&pipeline);
    let report = pipeline.tailsift(&["check"]).exited_with(1).stdout;
    assert!(report.contains("old-host") && report.contains("start"), "{report}");
    move_source(&pipeline, "new-disk");
    let refusal = pipeline.tailsift(&["run", "--once"]).exited_with(1).stderr;
    assert!(refusal.contains("old-host"), "{refusal}");

    pipeline.set_global("node = 'old-host'");
    pipeline.run_once();
    pipeline.expect_ids(MANY);
}

#[test]
fn a_clone_starts_if_the_files_are_small_or_not_all_equal() {
    for (rows, differs) in [(0..10, false), (MANY, true)] {
        let pipeline = Pipeline::with("");
        pipeline.write("a.csv", csv(rows.clone()));
        pipeline.write("b.csv", csv(0..1));
        pipeline.run_once();

        pipeline.set_global("node = 'clone'");
        restore_inbox_from_a_copy(&pipeline);
        pipeline.write("b.csv", csv(if differs { 1..2 } else { 0..1 }));
        assert_eq!(pipeline.run_once()["published"], rows.end + 1);
    }
}

#[test]
fn a_clone_of_a_running_node_starts() {
    // With many pipelines, a node's heartbeats are rare.
    for neighbours in [0, 15] {
        let pipeline = Pipeline::with("");
        pipeline.write("a.csv", csv(MANY));
        let alone = fs::read(pipeline.config_file()).unwrap();
        (0..neighbours).for_each(|number| _ = pipeline.add_neighbour(&format!("n{number}")));
        let _original = pipeline.start();
        fs::write(pipeline.config_file(), alone).unwrap();
        pipeline.await_state("a.csv", "finished");

        pipeline.set_global("node = 'clone'");
        move_source(&pipeline, "cloned-disk");
        assert_eq!(pipeline.run_once()["published"], MANY.end);
    }
}

#[test]
fn kills_during_a_move_send_nothing_again() {
    const FILES: u64 = 2_000;
    let pipeline = Pipeline::with("");
    (0..FILES).for_each(|id| pipeline.write(&format!("{id}.csv"), csv(id..id + 1)));
    pipeline.run_once();

    let written = pipeline.kafka.written_probe(&pipeline.progress_topic());
    for disk in ["second-disk", "third-disk"] {
        move_source(&pipeline, disk);
        let before = written();
        let mut daemon = pipeline.spawn();
        // Some positions are then moved, and most are not.
        eventually("the move to begin", || (0..100).any(|_| written() > before + 400));
        daemon.kill();
    }
    pipeline.run_once();
    pipeline.expect_ids_in_any_order(0..FILES);
}

#[test]
fn a_rejected_file_in_a_copied_source_keeps_its_position_and_its_dead_letter() {
    let pipeline = Pipeline::with("accept.max_bad = 0");
    pipeline.write("good.csv", csv(0..10));
    pipeline.write("bad.csv", csv(10..20) + "a,bad,row\n");
    pipeline.tailsift(&["run", "--once"]).exited_with(1);
    move_source(&pipeline, "new-disk");
    pipeline.run_once();
    assert_eq!((pipeline.files().len(), pipeline.dead_letters().len()), (2, 1));
}
