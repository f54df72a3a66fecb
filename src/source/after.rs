//! The `after` setting, and the names that it gives to files.

use super::{rotation, split_path};
use crate::record::FileId;

/// Starts the hidden name of a file that is about to be moved or deleted.
pub const ASIDE_PREFIX: &str = ".tailsift-";
/// Ends the name of the report beside a file in `rejected_to`.
pub const REPORT_SUFFIX: &str = ".faults.json";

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

/// The name for a file whose own name is taken. It keeps the extensions.
pub fn with_id(path: &str, id: FileId) -> String {
    let (folder, name) = split_path(path);
    let (stem, extensions) = name.split_at(rotation::stem(name).len());
    format!("{folder}{stem}_{id}{extensions}")
}
