//! How the report beside a file in `rejected_to` is named, and told from a user's file.

use std::io;

use super::after::{MAX_NAME_BYTES, shorten};
use super::split_path;
use crate::record::{FileId, ReadAt};

const SUFFIX: &str = ".faults.json";
/// Every report begins with these bytes.
const HEAD: &[u8] = b"{\n  \"tailsift_report\": ";

/// The path for the report of the file at `path`, unless that name would be too long.
pub fn usual_path(path: &str) -> Option<String> {
    (split_path(path).1.len() + SUFFIX.len() <= MAX_NAME_BYTES).then(|| format!("{path}{SUFFIX}"))
}

/// The path for a report that cannot have the usual one.
pub fn unique_path(path: &str, id: FileId) -> String {
    let ((folder, name), end) = (split_path(path), format!("_{id}{SUFFIX}"));
    format!("{folder}{}{end}", shorten(name, MAX_NAME_BYTES - end.len()))
}

/// Whether tailsift wrote the file at `path`. It reads only a file with a report's name.
pub fn is_report(path: &str, file: &(impl ReadAt + ?Sized)) -> io::Result<bool> {
    if !path.ends_with(SUFFIX) {
        return Ok(false);
    }
    let (mut head, mut filled) = ([0; HEAD.len()], 0);
    while filled < head.len() {
        match file.read_at(&mut head[filled..], filled as u64)? {
            0 => return Ok(false),
            count => filled += count,
        }
    }
    Ok(head == HEAD)
}
