//! The real logrotate and rsync against a live writer, with SIGKILL in between.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::support::{Feed, Pipeline, assert_same, ids, pause, run, seeded_rng, sorted};

const ROUNDS: usize = 6;

/// Runs `disturb` again and again: in turn under a live daemon, just before a kill, and after one.
fn with_kills(pipeline: &Pipeline, mut disturb: impl FnMut(usize)) {
    let mut rng = seeded_rng();
    let mut daemon = pipeline.start();
    for round in 0..ROUNDS {
        pause(&mut rng, 50..300);
        match round % 3 {
            0 => disturb(round),
            1 => {
                disturb(round);
                pause(&mut rng, 0..50);
                daemon.kill();
                daemon = pipeline.start();
            }
            _ => {
                daemon.kill();
                disturb(round);
                daemon = pipeline.start();
            }
        }
    }
    daemon.kill();
}

/// Returns the pipeline once it has read everything, and how many records were written.
fn rotate_under_a_writer(directives: &[&str]) -> (Pipeline, u64) {
    let pipeline = Pipeline::with("");
    let log = pipeline.path("app.log");
    let feed = Feed::start(log.clone());
    with_kills(&pipeline, |round| {
        let config = pipeline.directory().join("logrotate.conf");
        let directives = directives.join("\n");
        // The round stands in for the hour, since a date may be used only once.
        let stanza = format!("rotate {ROUNDS}\ndateformat -%Y%m%d{round:02}\n{directives}");
        fs::write(&config, format!("{} {{\n{stanza}\n}}\n", log.display())).unwrap();
        let state = pipeline.directory().join("logrotate.state");
        run(Command::new("logrotate").args(["--force", "--state"]).arg(state).arg(config))
            .success();
        feed.reopen();
    });
    let written = feed.stop();
    assert_eq!(fs::read_dir(pipeline.inbox()).unwrap().count(), ROUNDS + 1);
    pipeline.run_once();
    (pipeline, written)
}

fn assert_rotation_loses_nothing(directives: &[&str]) {
    let (pipeline, written) = rotate_under_a_writer(directives);
    assert_same(&sorted(ids(&pipeline.records())), 0..written);
    assert_same(&pipeline.dead_letters(), []);
}

/// copytruncate destroys what is written between its two steps, so the files are the yardstick.
fn assert_all_that_survived_arrives_once(directives: &[&str]) {
    let (pipeline, _) = rotate_under_a_writer(directives);
    let files = fs::read_dir(pipeline.inbox()).unwrap().map(|entry| entry.unwrap().path());
    let texts: Vec<_> =
        files.map(|file| run(Command::new("zcat").arg("-f").arg(file)).success().stdout).collect();
    let lines = || texts.iter().flat_map(|text| text.lines());
    let survivors: Vec<Value> = lines().flat_map(serde_json::from_str).collect();

    let arrived = sorted(ids(&pipeline.records()));
    let distinct = BTreeSet::from_iter(arrived.iter().copied());
    assert_same(&arrived, distinct.iter().copied());
    let missing: Vec<_> = ids(&survivors).into_iter().filter(|id| !distinct.contains(id)).collect();
    assert_same(&missing, []);
    let lines_cut_by_the_copy = lines().count() - survivors.len();
    assert!(pipeline.dead_letters().len() <= lines_cut_by_the_copy);
}

#[test]
fn logrotate_create() {
    assert_rotation_loses_nothing(&["create"]);
}

#[test]
fn logrotate_create_with_compress() {
    assert_rotation_loses_nothing(&["create", "compress", "delaycompress"]);
}

#[test]
fn logrotate_create_with_dateext_and_compress() {
    assert_rotation_loses_nothing(&["create", "dateext", "compress", "delaycompress"]);
}

#[test]
fn logrotate_copytruncate() {
    assert_all_that_survived_arrives_once(&["copytruncate"]);
}

#[test]
fn logrotate_copytruncate_with_dateext() {
    assert_all_that_survived_arrives_once(&["copytruncate", "dateext"]);
}

#[test]
fn logrotate_copytruncate_with_compress() {
    assert_all_that_survived_arrives_once(&["copytruncate", "compress"]);
}

fn assert_mirroring_sends_only_what_is_new(options: &[&str]) {
    // A copy can end in mid-line, and must not settle like that.
    let pipeline = Pipeline::with("settle = '1h'");
    let original = pipeline.directory().join("app.jsonl");
    let mirror = || {
        run(Command::new("rsync").args(options).arg(&original).arg(pipeline.inbox())).success();
    };
    let feed = Feed::start(original.clone());
    with_kills(&pipeline, |_| mirror());
    let written = feed.stop();
    mirror();
    pipeline.run_once();
    pipeline.expect_ids(0..written);
}

#[test]
fn rsync_through_a_temporary_file() {
    assert_mirroring_sends_only_what_is_new(&["--archive"]);
}

#[test]
fn rsync_in_place() {
    assert_mirroring_sends_only_what_is_new(&["--archive", "--inplace"]);
}
