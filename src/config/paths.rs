//! Paths as users write them, in the one form that entries and positions have.

use std::path::{Component, Path, PathBuf};

use crate::source::{Directory, is_url};

/// For a path or a URL from the command line.
pub fn address_of(argument: &Path) -> std::io::Result<String> {
    let named = Directory::path_text(argument);
    if is_url(&named) { Ok(named) } else { absolute(Path::new(""), argument) }
}

/// `path` from `base`, without `.` or `..`, so that a file has one name however it was reached.
pub fn absolute(base: &Path, path: &Path) -> std::io::Result<String> {
    let mut whole = PathBuf::new();
    for component in std::path::absolute(base.join(path))?.components() {
        if component == Component::ParentDir {
            whole = whole.canonicalize().unwrap_or(whole);
            whole.pop();
        } else {
            whole.push(component);
        }
    }
    Ok(Directory::path_text(&whole))
}
