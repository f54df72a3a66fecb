//! `dev`, on its embedded broker.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::support::Folder;

#[test]
fn the_sample_feed_shows_records_and_dead_letters() {
    let run = Folder::new().run(&["dev", "--once"]);
    run.exits(0).logs("embedded broker").logs("dead letter: ").logs("type_mismatch");
    assert_eq!(run.stdout.lines().filter(|line| line.starts_with("{\"order_id\":")).count(), 18);
}

#[test]
fn it_prints_all_that_preview_does_even_beyond_what_the_broker_keeps() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut noise = || (0..400).map(|_| random.alphanumeric()).collect::<String>();
    let rows: String = (0..30_000).map(|id| format!("{id},{}\n", noise())).collect();
    let folder = Folder::new().with("a.csv", format!("id,text\n{rows}"));
    let (printed, expected) =
        (folder.run(&["dev", "--once", "a.csv"]), folder.run(&["preview", "a.csv"]));
    assert!(printed.exits(0).stdout.starts_with(&expected.stdout));
    assert_eq!(printed.stdout.lines().count(), 30_001);
}

#[test]
fn it_never_moves_or_deletes_a_file() {
    let folder = Folder::new().with("in/a.csv", "id\n1\n").with("in/done/b.csv", "id\n2\n");
    let run = folder.run(&[
        "dev",
        "--once",
        "--json",
        "in",
        "--set",
        "after=move",
        "--set",
        "move_to=in/done",
    ]);
    assert_eq!(run.exits(0).json()["published"], 1);
    folder.run(&["dev", "--once", "in", "--set", "after=delete"]).exits(0);
    let rejecting = ["--set", "accept.min_records=5", "--set", "rejected_to=rejected"];
    folder.run(&[&["dev", "--once", "in"][..], &rejecting].concat()).exits(1);
    assert_eq!(folder.read("in/a.csv"), "id\n1\n");
}

#[test]
fn it_ends_when_nobody_reads_its_output() {
    let folder = Folder::new();
    let mut command = folder.command(&["dev", "--set", "http.listen=127.0.0.1:0"]);
    let mut dev = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let lines = BufReader::new(dev.stdout.take().unwrap()).lines();
    // These are more than the file starts with, so it is being followed.
    assert_eq!(lines.take(20).count(), 20);
    assert!(dev.wait().unwrap().success());
}
