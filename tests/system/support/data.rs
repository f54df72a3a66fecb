//! Numbered records, so that a gap or a repeat on a topic can be named.

use std::fmt::Debug;
use std::fs::OpenOptions;
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde_json::Value;

/// A header and `csv_rows`.
pub fn csv(ids: Range<u64>) -> String {
    format!("id,name\n{}", csv_rows(ids))
}

pub fn csv_rows(ids: Range<u64>) -> String {
    ids.map(|id| format!("{id},row {id}\n")).collect()
}

pub fn jsonl(ids: Range<u64>) -> String {
    ids.map(|id| format!("{{\"id\":{id},\"name\":\"row {id}\"}}\n")).collect()
}

/// The `id` of each record.
pub fn ids(records: &[Value]) -> Vec<u64> {
    let id = |record: &Value| record["id"].as_u64().unwrap_or_else(|| panic!("no id: {record}"));
    records.iter().map(id).collect()
}

pub fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}

/// Like `assert_eq!`, but shows only where two long sequences part.
#[track_caller]
pub fn assert_same<T: PartialEq + Debug>(found: &[T], expected: impl IntoIterator<Item = T>) {
    let expected: Vec<T> = expected.into_iter().collect();
    let agreed = found.iter().zip(&expected).take_while(|(left, right)| left == right).count();
    let excerpt = |items: &[T]| format!("{:?}", &items[agreed..items.len().min(agreed + 5)]);
    assert!(
        found == expected,
        "found {} items and expected {}; from index {agreed}, found {} and expected {}",
        found.len(),
        expected.len(),
        excerpt(found),
        excerpt(&expected),
    );
}

/// Opens or creates the file, appends and closes it.
pub fn append(path: &Path, content: impl AsRef<[u8]>) {
    let mut file = OpenOptions::new().create(true).append(true).open(path).unwrap();
    file.write_all(content.as_ref()).unwrap();
}

/// A thread that keeps appending `jsonl` records, numbered from 0, to whatever has a given path.
pub struct Feed {
    stop: Sender<()>,
    thread: JoinHandle<u64>,
}

impl Feed {
    pub fn start(path: PathBuf) -> Self {
        const RECORDS_PER_WRITE: u64 = 5;
        const PAUSE: Duration = Duration::from_millis(5);
        let (stop, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            let mut written = 0;
            loop {
                append(&path, jsonl(written..written + RECORDS_PER_WRITE));
                written += RECORDS_PER_WRITE;
                if stopped.recv_timeout(PAUSE) != Err(RecvTimeoutError::Timeout) {
                    return written;
                }
            }
        });
        Self { stop, thread }
    }

    /// Returns how many records it wrote.
    pub fn stop(self) -> u64 {
        drop(self.stop);
        self.thread.join().unwrap()
    }
}
