//! Numbered records, so that a gap or a repeat on a topic can be named.

use std::fmt::Debug;
use std::fs::{File, OpenOptions};
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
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

pub fn gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_ref()).unwrap();
    encoder.finish().unwrap()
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
    open_to_append(path).write_all(content.as_ref()).unwrap();
}

pub fn open_to_append(path: &Path) -> File {
    OpenOptions::new().create(true).append(true).open(path).unwrap()
}

/// A thread that logs `jsonl` records, numbered from 0, as a service would: to a file kept open.
pub struct Feed {
    path: PathBuf,
    files: SyncSender<File>,
    thread: JoinHandle<u64>,
}

impl Feed {
    pub fn start(path: PathBuf) -> Self {
        const RECORDS_PER_WRITE: u64 = 5;
        const PAUSE: Duration = Duration::from_millis(5);
        let (files, reopened) = mpsc::sync_channel(0);
        let mut file = open_to_append(&path);
        let thread = thread::spawn(move || {
            let mut written = 0;
            loop {
                file.write_all(jsonl(written..written + RECORDS_PER_WRITE).as_bytes()).unwrap();
                written += RECORDS_PER_WRITE;
                match reopened.recv_timeout(PAUSE) {
                    Ok(next) => file = next,
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return written,
                }
            }
        });
        Self { path, files, thread }
    }

    /// Moves on to whatever file has the path now.
    pub fn reopen(&self) {
        self.files.send(open_to_append(&self.path)).unwrap();
    }

    /// Returns how many records it wrote.
    pub fn stop(self) -> u64 {
        drop(self.files);
        self.thread.join().unwrap()
    }
}
