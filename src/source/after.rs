//! The `after` setting, and the names that it gives to files.

use super::{rotation, split_path};
use crate::record::FileId;

/// Starts the hidden name of a file that is about to be moved or deleted.
pub const ASIDE_PREFIX: &str = ".tailsift-";
/// The longest name that common file systems take.
pub const MAX_NAME_BYTES: usize = 255;

/// What happens to a finished file.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum After {
    #[default]
    Keep,
    Delete,
    /// Into this folder, under the same relative path.
    Move(String),
}

impl After {
    pub fn move_to(&self) -> Option<&str> {
        if let Self::Move(folder) = self { Some(folder) } else { None }
    }
}

/// Where a file is set aside.
pub fn hidden_path(path: &str, id: FileId) -> String {
    format!("{}{ASIDE_PREFIX}{id}", split_path(path).0)
}

pub fn hidden_marker_path(path: &str, id: FileId) -> String {
    hidden_path(path, id) + ".marker"
}

/// The name for a file whose own name is taken. It keeps the extensions.
pub fn with_id(path: &str, id: FileId) -> String {
    let (folder, name) = split_path(path);
    let (stem, extensions) = name.split_at(rotation::stem(name).len());
    let end = format!("_{id}{extensions}");
    let end = shorten(&end, MAX_NAME_BYTES);
    format!("{folder}{}{end}", shorten(stem, MAX_NAME_BYTES - end.len()))
}

pub fn shorten(name: &str, max_bytes: usize) -> &str {
    &name[..name.floor_char_boundary(max_bytes)]
}
