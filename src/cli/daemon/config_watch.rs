//! `watch_config`: notices that a file of the configuration has changed.
//!
//! It compares contents, and opens each path anew. So a write in place, a rename and the exchange
//! of a link on the way all look the same, on any file system.

use std::fs::File;
use std::path::Path;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use crate::config::{FileContents, InputFiles, is_special};
use crate::source::{Writers, writers};

/// A change counts once two looks in a row agree, since half of a file can be valid too.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A changed file that is still open for writing counts after this long.
const WRITER_TIMEOUT: Duration = Duration::from_secs(60);

/// A thread that looks at the files until this is dropped. Nobody waits for it, so a mount that
/// hangs holds up nothing else.
pub struct ConfigWatch {
    changes: Receiver<FileContents>,
    _alive: Arc<()>,
}

impl ConfigWatch {
    pub fn start(loaded: FileContents) -> Self {
        let ((sender, changes), alive) = (channel(), Arc::new(()));
        let is_wanted = Arc::downgrade(&alive);
        let thread = thread::Builder::new().name("watch-config".into());
        let spawned = thread.spawn(move || watch(loaded, &sender, &is_wanted));
        spawned.expect("the system has room for a thread");
        Self { changes, _alive: alive }
    }

    /// The newest contents, if they have changed since the last call.
    pub fn change(&self) -> Option<FileContents> {
        self.changes.try_iter().last()
    }
}

fn watch(mut loaded: FileContents, changes: &Sender<FileContents>, is_wanted: &Weak<()>) {
    let (mut previous, mut unchanged_since) = (loaded.clone(), Instant::now());
    while is_wanted.strong_count() > 0 {
        thread::sleep(POLL_INTERVAL);
        // This precedes the read, since a writer could finish its work between the two.
        let mut changed = previous.iter().filter(|(path, content)| loaded[*path] != **content);
        let is_being_written = changed.any(|(path, _)| has_writer(path));
        let current = read_again(&previous);
        if current != previous {
            (previous, unchanged_since) = (current, Instant::now());
        } else if current != loaded
            && (!is_being_written || unchanged_since.elapsed() >= WRITER_TIMEOUT)
        {
            loaded = current;
            // This fails only if the watch has been dropped.
            let _ = changes.send(loaded.clone());
        }
    }
}

/// A pipe, such as `-c /dev/stdin`, cannot be read twice, and so counts as unchanged.
fn read_again(earlier: &FileContents) -> FileContents {
    let mut current = earlier.clone();
    for (path, content) in current.iter_mut().filter(|(path, _)| !is_special(path)) {
        *content = InputFiles::read_now(path);
    }
    current
}

fn has_writer(path: &Path) -> bool {
    !is_special(path) && File::open(path).is_ok_and(|file| writers(&file) == Writers::Some)
}
