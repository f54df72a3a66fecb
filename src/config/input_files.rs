//! The files that one load of the configuration reads.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The bytes of each file, or why it could not be read. They hold secrets.
pub type FileContents = BTreeMap<PathBuf, Result<Vec<u8>, String>>;

/// Reads each file once, so that a load sees one version of it, and remembers what it held.
#[derive(Default)]
pub struct InputFiles {
    known: FileContents,
    used: RefCell<FileContents>,
}

impl InputFiles {
    /// The `known` contents stand in for their files, which may be changing again by now.
    pub fn with(known: FileContents) -> Self {
        Self { known, used: RefCell::default() }
    }

    /// What the load has read, whether or not it succeeded.
    pub fn into_used(self) -> FileContents {
        self.used.into_inner()
    }

    pub fn read_now(path: &Path) -> Result<Vec<u8>, String> {
        std::fs::read(path).map_err(|error| error.to_string())
    }

    pub(super) fn read(&self, path: &Path) -> Result<Vec<u8>, String> {
        let read = || self.known.get(path).cloned().unwrap_or_else(|| Self::read_now(path));
        self.used.borrow_mut().entry(path.into()).or_insert_with(read).clone()
    }

    pub(super) fn read_text(&self, path: &Path) -> Result<String, String> {
        String::from_utf8(self.read(path)?).map_err(|_| "it is not valid UTF-8".into())
    }

    /// For a file that a library reads by itself. The library also reports any error.
    pub(super) fn checksum(&self, path: &Path) -> Option<u64> {
        // Reading a pipe would leave nothing for the library.
        let content = (!is_special(path)).then(|| self.read(path).ok())??;
        Some(crc_fast::crc64_nvme(&content))
    }
}

/// Whether `path` is there, and is not a regular file.
pub fn is_special(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| !metadata.is_file())
}
