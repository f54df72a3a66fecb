//! Moves that never overwrite.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use super::ASIDE_PREFIX;
use super::names::to_path;
use crate::record::FileId;
use crate::source::{split_path, with_id};

/// Moves a file to `to`, or to a name with its id if that is taken.
pub fn move_file(from: &str, to: &str, id: FileId) -> io::Result<()> {
    fs::create_dir_all(to_path(split_path(to).0))?;
    match rename_to_free_name(&to_path(from), to, id) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            let copy = to_path(&format!("{}{ASIDE_PREFIX}{id}.copy", split_path(to).0));
            fs::copy(to_path(from), &copy)?;
            let file = File::open(&copy)?;
            file.set_modified(fs::metadata(to_path(from))?.modified()?)?;
            file.sync_all()?;
            // The name with the id is taken only if a crash came just after an earlier copy.
            rename_to_free_name(&copy, to, id).or_else(|error| {
                if error.kind() == ErrorKind::AlreadyExists {
                    fs::remove_file(&copy)
                } else {
                    Err(error)
                }
            })?;
            File::open(to_path(split_path(to).0))?.sync_all()?;
            fs::remove_file(to_path(from))
        }
        other => other,
    }
}

fn rename_to_free_name(from: &Path, to: &str, id: FileId) -> io::Result<()> {
    match rename_unless_taken(from, &to_path(to)) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            rename_unless_taken(from, &to_path(&with_id(to, id)))
        }
        other => other,
    }
}

fn rename_unless_taken(from: &Path, to: &Path) -> io::Result<()> {
    match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
        // Network file systems lack the flag.
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) if to.symlink_metadata().is_ok() => {
            Err(ErrorKind::AlreadyExists.into())
        }
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => fs::rename(from, to),
        other => Ok(other?),
    }
}
