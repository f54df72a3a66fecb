//! The home folder, links, odd names and closed folders.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};

use tailsift::source::{SourceSettings, open};

use super::{moving_to, names_in};
use crate::sources::wanted;
use crate::support::{Store, csv};

#[test]
fn a_folder_for_moved_files_is_known_under_any_path() {
    let store = Store::sftp();
    store.put("in/a.csv", csv(0..10));
    let home = store.sshd().path("home").display().to_string();
    let pipeline = store.pipeline(&moving_to(&store, "in/done"));
    pipeline.set(&format!("source = '{}'", store.address("in/").replace(&home, "/~")));
    assert_eq!(pipeline.run_once()["read"], 10);
    assert_eq!(pipeline.run_once()["read"], 0);
    assert_eq!(names_in(&store, "in/done"), ["a.csv"]);

    pipeline.set(&moving_to(&store, "in"));
    let check = pipeline.tailsift(&["check"]);
    assert!(check.code != Some(0) && (check.stdout + &check.stderr).contains("this same folder"));
}

#[test]
fn links_lead_out_of_the_source_only_if_they_may() {
    let store = Store::sftp();
    for key in ["in/a.csv", "outside/b.csv", "outside/folder/c.csv"] {
        store.put(key, "text");
    }
    for (link, target) in [
        ("in/file.csv", "../outside/b.csv"),
        ("in/folder", "../outside/folder"),
        ("in/again.csv", "a.csv"),
        ("in/above", ".."),
        ("in/dangling", "nothing"),
        ("outside/folder/loop", "."),
    ] {
        symlink(target, store.local_path(link).unwrap()).unwrap();
    }
    let location = store.location("in/");
    let source = open(&location).unwrap();
    assert_eq!(source.wanted_files(9).unwrap().len(), 1);
    assert!(source.listing_warning().unwrap().contains("follow_links"));
    for key in ["in/file.csv", "in/folder/c.csv", "outside/b.csv"] {
        assert_eq!(source.stat(&store.address(key)).unwrap(), None);
    }
    let following = SourceSettings { follow_links: true, ..location };
    assert_eq!(wanted(&store, &following), ["in/a.csv", "in/file.csv", "in/folder/c.csv"]);
    assert_eq!(wanted(&store, &store.location("in/file.csv")), ["in/file.csv"]);
}

#[test]
fn a_file_is_not_moved_through_a_link() {
    let store = Store::sftp();
    store.put("in/eu/a.csv", csv(0..10));
    store.put("in/done/", "");
    store.put("outside/", "");
    symlink("../../outside", store.local_path("in/done/eu").unwrap()).unwrap();
    let run = store.pipeline(&moving_to(&store, "in/done")).tailsift(&["run", "--once"]);
    assert!(run.stderr.contains("is a link or a file"), "{}", run.stderr);
    assert!(store.has("in/eu/a.csv") && names_in(&store, "outside").is_empty());
}

#[test]
fn a_name_that_is_not_text_is_read_and_moved() {
    let store = Store::sftp();
    let name = OsStr::from_bytes(b"gr\xf6\xdfe\n\\*.csv");
    let [from, to] = ["in", "done"].map(|folder| store.local_path(folder).unwrap().join(name));
    fs::write(&from, csv(0..10)).unwrap();
    store.sshd().give_to_user(&from);
    assert_eq!(store.pipeline(&moving_to(&store, "done")).run_once()["published"], 10);
    assert!(to.exists() && !from.exists());
}

#[test]
fn what_may_not_be_read_is_reported_and_holds_up_nothing() {
    let store = Store::sftp();
    store.put("in/closed/a.csv", csv(0..10));
    store.put("in/closed.csv", csv(10..20));
    store.put("in/open/a.csv", csv(20..30));
    let set_mode = |mode| {
        for key in ["in/closed", "in/closed.csv"] {
            fs::set_permissions(store.local_path(key).unwrap(), Permissions::from_mode(mode))
                .unwrap();
        }
    };
    set_mode(0o000);
    let pipeline = store.pipeline("file_order = 'name'");
    let daemon = pipeline.start();
    pipeline.expect_ids(20..30);
    daemon.await_log("in/closed/: the server answered: Permission denied");
    set_mode(0o700);
    pipeline.expect_ids_in_any_order(0..30);
}
