//! Files that are still being written.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::thread;
use std::time::{Duration, SystemTime};

use tailsift::source::{After, ErrorCause, open};

use super::{moving_to, names_in};
use crate::support::{Feed, Scratch, Store, append, csv, csv_rows, eventually};

/// Longer than any pause of a slow upload on a busy machine, and shorter than the upload.
const SETTLE: &str = "settle = '3s'";

#[test]
fn slow_uploads_are_neither_cut_nor_removed_nor_sent_under_two_names() {
    const ROWS: u64 = 10_000;
    let (store, local) = (Store::sftp(), Scratch::empty());
    let contents = [0, 1, 2].map(|file| csv(file * ROWS..(file + 1) * ROWS));
    for (name, content) in ["a", "b", "c"].into_iter().zip(&contents) {
        local.write(name, content.trim_end());
    }
    local.shell("touch --date 2020-01-01 b");
    // Markers that are left from earlier deliveries must not release the new ones early.
    for name in ["a", "b", "c", "c-upload"] {
        store.put(&format!("in/{name}.csv.ok"), "");
    }
    store.await_next_second();
    let pipeline = store.pipeline(&format!("{SETTLE}\n{}", moving_to(&store, "done")));
    pipeline.set("done_marker = '{name}.ok'");
    let _daemon = pipeline.start();

    let folders = format!(
        "lcd {}\ncd {}",
        local.path("").display(),
        store.local_path("in").unwrap().display()
    );
    let uploads =
        ["put a a.csv", "put -p b b.csv", "put c c-upload.csv\nrename c-upload.csv c.csv"]
            .map(|commands| store.sshd().upload(25, &format!("{folders}\n{commands}")));
    for mut upload in uploads {
        upload.wait().success();
    }
    eventually("the moves", || names_in(&store, "in") == ["c-upload.csv.ok"]);
    pipeline.expect_ids_in_any_order(0..3 * ROWS);
    assert!(pipeline.dead_letters().is_empty());
    for (name, content) in ["a", "b", "c"].into_iter().zip(&contents) {
        assert!(store.get(&format!("done/{name}.csv")).unwrap() == content.trim_end().as_bytes());
    }
}

#[test]
fn a_file_that_is_overwritten_or_resumed_gives_only_its_new_records() {
    let (store, local) = (Store::sftp(), Scratch::empty());
    store.put("in/a.csv", csv(0..5_000));
    let pipeline = store.pipeline(SETTLE);
    let _daemon = pipeline.start();
    pipeline.expect_ids(0..5_000);
    for (command, end) in [("put", 8_000), ("reput", 10_000)] {
        local.write("a", csv(0..end));
        let (from, to) = (local.path("a"), store.local_path("in/a.csv").unwrap());
        let command = format!("{command} {} {}", from.display(), to.display());
        store.sshd().upload(25, &command).wait().success();
        pipeline.expect_ids(0..end);
    }
}

#[test]
fn a_file_that_is_written_out_of_order_is_read_once_it_is_whole() {
    let (store, content) = (Store::sftp(), csv(0..3_000));
    let pipeline = store.pipeline(&format!("{SETTLE}\nafter = 'delete'"));
    let _daemon = pipeline.start();
    store.put("in/a.csv", "");
    let file = File::options().write(true).open(store.local_path("in/a.csv").unwrap()).unwrap();
    for (number, piece) in content.as_bytes().chunks(1000).enumerate().rev() {
        file.write_all_at(piece, number as u64 * 1000).unwrap();
        thread::sleep(Duration::from_millis(120));
    }
    eventually("the deletion", || names_in(&store, "in").is_empty());
    pipeline.expect_ids(0..3_000);
    assert!(pipeline.dead_letters().is_empty());
}

#[test]
fn a_file_that_never_rests_does_not_hold_up_the_later_ones_for_ever() {
    let store = Store::sftp();
    store.put("in/b.csv", csv(0..10));
    store.put("in/a.jsonl", "");
    let writer = Feed::start(store.local_path("in/a.jsonl").unwrap());
    let pipeline = store.pipeline("file_order = 'name'\nsettle = '1500ms'");
    let _daemon = pipeline.start();
    pipeline.expect_ids(0..10);
    writer.stop();
}

#[test]
fn no_byte_of_a_later_version_is_given_to_a_reader() {
    let store = Store::sftp();
    store.put("in/a", vec![b'a'; 1 << 20]);
    let source = open(&store.location("in/")).unwrap();
    let entry = source.stat(&store.address("in/a")).unwrap().unwrap();
    let file = source.open(&entry).unwrap();
    assert_eq!(file.read_at(&mut [0], 0).unwrap(), 1);

    store.put("in/a", vec![b'b'; 1 << 20]);
    let written = File::open(store.local_path("in/a").unwrap()).unwrap();
    written.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    assert_eq!(ErrorCause::of(&file.read_at(&mut [0], 1 << 19).unwrap_err()), ErrorCause::Gone);
    assert_eq!(ErrorCause::of(&source.open(&entry).err().unwrap()), ErrorCause::Gone);
}

#[test]
fn a_removal_goes_on_from_the_hidden_name_and_spares_what_has_changed() {
    let (store, id) = (Store::sftp(), Default::default());
    let source = open(&store.location("in/")).unwrap();
    let (path, own) = (store.address("in/a.csv"), store.local_path("in/a.csv").unwrap());
    let hidden = own.with_file_name(format!(".tailsift-{id}"));
    let version = || source.aside(&path, id).unwrap().unwrap().meta.version;

    for changed in [&own, &hidden] {
        store.put("in/a.csv", csv(0..10));
        let read = version();
        fs::rename(&own, changed).unwrap();
        append(changed, csv_rows(10..20));
        source.dispose(&path, id, read, &After::Delete).unwrap_err();
        assert_eq!(store.get("in/a.csv").unwrap(), csv(0..20).as_bytes());
    }

    fs::rename(&own, &hidden).unwrap();
    store.put("in/a.csv", "the next delivery");
    source.dispose(&path, id, version(), &After::Delete).unwrap();
    assert_eq!(names_in(&store, "in"), ["a.csv"]);
    assert_eq!(store.get("in/a.csv").unwrap(), b"the next delivery");
}
