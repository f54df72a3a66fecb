//! How the report beside a file in `rejected_to` is named, and told from a user's file.

use std::io;

use super::after::{MAX_NAME_BYTES, shorten};
use super::split_path;
use crate::record::{FileId, ReadAt};

const SUFFIX: &str = ".faults.json";
/// Every report begins with these bytes.
const HEAD: &[u8] = b"{\n  \"tailsift_report\": ";

/// The paths that the report of the file at `path` can have: the usual one, unless its name would
/// be too long, and one with the file's id.
pub fn possible_paths(path: &str, id: FileId) -> (Option<String>, String) {
    let ((folder, name), end) = (split_path(path), format!("_{id}{SUFFIX}"));
    let usual = (name.len() + SUFFIX.len() <= MAX_NAME_BYTES).then(|| format!("{path}{SUFFIX}"));
    (usual, format!("{folder}{}{end}", shorten(name, MAX_NAME_BYTES - end.len())))
}

/// The path for a new report of the file at `path`.
pub fn path_for(
    path: &str,
    id: FileId,
    may_replace: impl FnOnce(&str) -> io::Result<bool>,
) -> io::Result<String> {
    match possible_paths(path, id) {
        (Some(usual), _) if may_replace(&usual)? => Ok(usual),
        (_, unique) => Ok(unique),
    }
}

/// Whether tailsift wrote the file at `path`. It reads only a file with a report's name.
pub fn is_report(path: &str, file: &(impl ReadAt + ?Sized)) -> io::Result<bool> {
    let mut head = [0; HEAD.len()];
    Ok(path.ends_with(SUFFIX) && file.fill_at(&mut head, 0)? == HEAD.len() && head == HEAD)
}
