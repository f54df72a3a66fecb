//! What can happen to a file that has been read, and what must then reach the topic.

use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::symlink;
use std::process::Command;
use std::time::SystemTime;

use crate::support::{
    Daemon, Pipeline, assert_same, csv, csv_rows, ids, jsonl, open_to_append, run, sorted,
};

/// What the daemon is doing while the files change.
#[derive(Clone, Copy, PartialEq)]
enum Meanwhile {
    Running,
    /// It keeps its open files and its memory, but sees only the outcome of each step.
    Frozen,
    Stopped,
}

struct Scene {
    daemon: Option<Daemon>,
    pipeline: Pipeline,
    meanwhile: Meanwhile,
    expected: Vec<u64>,
    next_sentinel: u64,
}

impl Scene {
    fn play(meanwhile: Meanwhile, source: &str, scenario: fn(&mut Self)) {
        let pipeline = Pipeline::with(&format!("source = '{source}'\nsettle = '300ms'"));
        let daemon = (meanwhile != Meanwhile::Stopped).then(|| pipeline.start());
        let next_sentinel = 1_000_000;
        let mut scene = Self { daemon, pipeline, meanwhile, expected: Vec::new(), next_sentinel };
        scenario(&mut scene);
        if let Some(daemon) = &mut scene.daemon {
            daemon.terminate();
        }
        assert_eq!(scene.pipeline.run_once()["read"], 0, "a restart sent more");
        assert_same(&scene.pipeline.dead_letters(), []);
    }

    /// Makes a change, after which the topic must have gained exactly the records `gained`.
    #[track_caller]
    fn step(&mut self, gained: impl IntoIterator<Item = u64>, change: impl FnOnce(&Pipeline)) {
        let mut frozen = self.daemon.as_mut().filter(|_| self.meanwhile == Meanwhile::Frozen);
        frozen.iter_mut().for_each(|daemon| daemon.freeze());
        change(&self.pipeline);
        frozen.iter_mut().for_each(|daemon| daemon.wake());
        let visitor = self.daemon.is_none().then(|| self.pipeline.spawn());

        // A last line with no end is sent only once its file has settled. By then the daemon has
        // had its chance to send what it should not.
        let sentinel = self.next_sentinel;
        self.next_sentinel += 1;
        self.pipeline.write(&format!("{sentinel}.jsonl"), jsonl(sentinel..sentinel + 1).trim_end());
        self.expected.extend(gained.into_iter().chain([sentinel]));
        let mut count = self.expected.len();
        let arrived = loop {
            let arrived = ids(&self.pipeline.await_records(count));
            if arrived.contains(&sentinel) {
                break arrived;
            }
            count = arrived.len() + 1;
        };
        assert_same(&sorted(arrived), sorted(self.expected.clone()));
        if let Some(mut visitor) = visitor {
            visitor.terminate();
        }
    }

    /// The usual opening: `app.jsonl` is written and read.
    #[track_caller]
    fn begin(&mut self, records: Range<u64>) {
        self.step(records.clone(), |pipeline| pipeline.write("app.jsonl", jsonl(records)));
    }
}

/// Makes a test of each scenario for each `Meanwhile`.
macro_rules! scenarios {
    ($($name:ident: $source:literal, $scenario:expr;)*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn while_running() {
                Scene::play(Meanwhile::Running, $source, $scenario);
            }

            #[test]
            fn while_frozen() {
                Scene::play(Meanwhile::Frozen, $source, $scenario);
            }

            #[test]
            fn while_stopped() {
                Scene::play(Meanwhile::Stopped, $source, $scenario);
            }
        }
    )*};
}

scenarios! {
    appended_to: "inbox", append_cut_anywhere;
    renamed_inside_the_source: "inbox", rename_with_late_writes;
    renamed_out_of_the_source: "inbox/*.jsonl", rename_with_late_writes;
    copied_inside_the_source_and_truncated: "inbox", copy_and_truncate;
    copied_out_of_the_source_and_truncated: "inbox/*.jsonl", copy_and_truncate;
    rotated_and_compressed: "inbox", rotate_and_compress;
    replaced_by_a_longer_copy: "inbox", replace_by_longer_copies;
    rewritten_in_disguise: "inbox", rewrite_only_the_middle;
    touched_or_rewritten_alike: "inbox", touch_and_rewrite_alike;
    resembled_by_others: "inbox", add_lookalikes;
    succeeded_in_its_inode: "inbox", delete_and_create;
    linked_to: "inbox", add_links;
}

fn rename(pipeline: &Pipeline, from: &str, to: &str) {
    fs::rename(pipeline.path(from), pipeline.path(to)).unwrap();
}

fn append_cut_anywhere(scene: &mut Scene) {
    let content = csv(0..10) + "10,\"two\nlines\"\n" + &csv_rows(11..20);
    let in_header = "id,na".len();
    let in_quotes = content.find("lines").unwrap();
    // While it is open for writing, the file does not settle.
    let mut file = open_to_append(&scene.pipeline.path("app.csv"));
    let mut write = |piece: &str| file.write_all(piece.as_bytes()).unwrap();
    scene.step([], |_| write(&content[..in_header]));
    scene.step(0..10, |_| write(&content[in_header..in_quotes]));
    scene.step(10..20, |_| write(&content[in_quotes..]));
}

fn rename_with_late_writes(scene: &mut Scene) {
    let mut writer = open_to_append(&scene.pipeline.path("app.jsonl"));
    let mut write = |records| writer.write_all(jsonl(records).as_bytes()).unwrap();
    scene.step(0..10, |_| write(0..10));
    scene.step(10..30, |pipeline| {
        write(10..20);
        rename(pipeline, "app.jsonl", "app.jsonl.1");
        pipeline.write("app.jsonl", jsonl(20..30));
    });
    scene.step(30..40, |_| write(30..40));
}

fn copy_and_truncate(scene: &mut Scene) {
    let rotate = |pipeline: &Pipeline, copy: &str, unread, regrown| {
        pipeline.append("app.jsonl", jsonl(unread));
        fs::copy(pipeline.path("app.jsonl"), pipeline.path(copy)).unwrap();
        pipeline.write("app.jsonl", jsonl(regrown));
    };
    scene.begin(0..10);
    scene.step(10..100, |pipeline| rotate(pipeline, "app.jsonl.1", 10..20, 20..100));
    scene.step(100..115, |pipeline| rotate(pipeline, "app.jsonl-20270101", 100..110, 110..115));
}

fn rotate_and_compress(scene: &mut Scene) {
    let compress = |pipeline: &Pipeline, program: &str, options: &[&str], name: &str| {
        run(Command::new(program).args(options).arg(pipeline.path(name))).success();
    };
    scene.begin(0..10);
    scene.step(10..30, |pipeline| {
        pipeline.append("app.jsonl", jsonl(10..20));
        rename(pipeline, "app.jsonl", "app.jsonl.1");
        pipeline.write("app.jsonl", jsonl(20..30));
        compress(pipeline, "gzip", &[], "app.jsonl.1");
    });
    scene.step([], |pipeline| {
        rename(pipeline, "app.jsonl.1.gz", "app.jsonl.2.gz");
        rename(pipeline, "app.jsonl", "app.jsonl.1");
        compress(pipeline, "zstd", &["--rm"], "app.jsonl.1");
    });
}

fn replace_by_longer_copies(scene: &mut Scene) {
    scene.begin(0..1_000);
    scene.step(1_000..1_010, |pipeline| {
        pipeline.write(".app.jsonl.new", jsonl(0..1_010));
        rename(pipeline, ".app.jsonl.new", "app.jsonl");
    });
    scene.step(1_010..1_020, |pipeline| pipeline.write("app.jsonl", jsonl(0..1_020)));
}

fn rewrite_only_the_middle(scene: &mut Scene) {
    scene.begin(1_000..5_000);
    scene.step((1_000..3_000).chain([9_999]).chain(3_001..5_000), |pipeline| {
        let mut file = File::options().write(true).open(pipeline.path("app.jsonl")).unwrap();
        let modified = file.metadata().unwrap().modified().unwrap();
        file.write_all(jsonl(1_000..5_000).replace("3000", "9999").as_bytes()).unwrap();
        file.set_modified(modified).unwrap();
    });
}

fn touch_and_rewrite_alike(scene: &mut Scene) {
    scene.begin(0..1_000);
    scene.step([], |pipeline| {
        open_to_append(&pipeline.path("app.jsonl")).set_modified(SystemTime::now()).unwrap();
    });
    scene.step([], |pipeline| pipeline.write("app.jsonl", jsonl(0..1_000)));
}

fn add_lookalikes(scene: &mut Scene) {
    scene.begin(0..1_000);
    scene.step([0..1_000, 0..1_010, 0..900].into_iter().flatten(), |pipeline| {
        pipeline.write("twin.jsonl", jsonl(0..1_000));
        pipeline.write("longer.jsonl", jsonl(0..1_010));
        pipeline.write("shorter.jsonl", jsonl(0..900));
    });
}

/// ext4 and XFS hand a freed inode to the next new file.
fn delete_and_create(scene: &mut Scene) {
    scene.begin(0..1_000);
    scene.step(0..1_010, |pipeline| {
        fs::remove_file(pipeline.path("app.jsonl")).unwrap();
        pipeline.write("heir.jsonl", jsonl(0..1_010));
    });
}

fn add_links(scene: &mut Scene) {
    scene.step(0..10, |pipeline| {
        pipeline.write("app.jsonl", jsonl(0..10));
        symlink("app.jsonl", pipeline.path("a-symbolic.jsonl")).unwrap();
    });
    scene.step(10..20, |pipeline| {
        fs::hard_link(pipeline.path("app.jsonl"), pipeline.path("a-hard.jsonl")).unwrap();
        pipeline.append("app.jsonl", jsonl(10..20));
    });
}

#[test]
fn a_deleted_file_is_read_to_its_end() {
    let pipeline = Pipeline::with("settle = '1h'");
    pipeline.write("app.jsonl", jsonl(0..10));
    let mut daemon = pipeline.start();
    pipeline.expect_ids(0..10);

    daemon.freeze();
    pipeline.append("app.jsonl", jsonl(10..20));
    fs::remove_file(pipeline.path("app.jsonl")).unwrap();
    daemon.wake();
    pipeline.expect_ids(0..20);
    assert_eq!(daemon.metrics().sum("lost_bytes_total", &[]), 0.0);
}

#[test]
fn bytes_that_are_truncated_unread_count_as_lost() {
    let unread = "{\"id\":10,\"name\":";
    let pipeline = Pipeline::with("settle = '1h'");
    pipeline.write("app.jsonl", jsonl(0..10) + unread);
    let daemon = pipeline.start();
    pipeline.expect_ids(0..10);

    pipeline.write("app.jsonl", jsonl(20..40));
    pipeline.expect_ids((0..10).chain(20..40));
    assert_eq!(daemon.await_metric("lost_bytes_total", &[], 1.0), unread.len() as f64);
    daemon.await_log("lost");
}

#[test]
fn a_directory_that_vanishes_and_returns_keeps_its_positions() {
    let pipeline = Pipeline::with("scan_interval = '100ms'");
    let away = pipeline.directory().join("away");
    pipeline.write("app.jsonl", jsonl(0..10));
    let mut daemon = pipeline.start();
    pipeline.await_state("app.jsonl", "finished");

    fs::rename(pipeline.inbox(), &away).unwrap();
    daemon.await_metric("source_errors_total", &[], 3.0);
    daemon.kill();
    let daemon = pipeline.spawn();
    daemon.await_metric("source_errors_total", &[], 1.0);

    // An unmounted directory lists as empty.
    fs::create_dir(pipeline.inbox()).unwrap();
    pipeline.write("stray.jsonl", jsonl(10..20));
    pipeline.await_state("stray.jsonl", "finished");
    fs::remove_dir_all(pipeline.inbox()).unwrap();

    fs::rename(&away, pipeline.inbox()).unwrap();
    pipeline.append("app.jsonl", jsonl(20..30));
    pipeline.expect_ids(0..30);
}

#[test]
fn a_backup_does_not_take_the_position_of_a_file_that_goes_on() {
    let pipeline = Pipeline::with("");
    let back_up = || fs::rename(pipeline.path("a.csv"), pipeline.path("a.csv~")).unwrap();
    pipeline.write("a.csv", csv(0..3));
    pipeline.run_once();
    back_up();
    pipeline.write("a.csv", csv(0..4));
    let mut daemon = pipeline.start();
    pipeline.expect_ids(0..4);

    back_up();
    std::thread::sleep(std::time::Duration::from_millis(500));
    pipeline.write("a.csv", csv(0..5));
    pipeline.expect_ids(0..5);
    daemon.terminate();

    // Here the backup is all that is left of the old file.
    pipeline.append("a.csv", csv_rows(5..6));
    back_up();
    pipeline.write("a.csv", csv(6..8));
    pipeline.run_once();
    pipeline.expect_ids_in_any_order(0..8);
}
