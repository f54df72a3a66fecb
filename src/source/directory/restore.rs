//! Puts a file that was moved away back into a directory.

use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, fchown};

use rustix::fs::OFlags;

use super::copy::copy_file;
use super::file::{inode, replaced};
use super::folder::{Folder, unless_absent};
use super::tree::Tree;
use crate::record::FileId;
use crate::source::names::to_path;
use crate::source::{ASIDE_PREFIX, Entry, split_path};

pub fn restore(tree: &Tree, path: &str, id: FileId, original: Option<&Entry>) -> io::Result<()> {
    let (folder, name) = split_path(path);
    let folder = create_folder(tree, folder)?;
    let Some(original) = original else {
        return folder.open(name, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL).map(drop);
    };
    let (from, from_name) = split_path(&original.path);
    let from = Folder::open_trusted(&to_path(from))?;
    // A link on the way may have been switched since the file was checked.
    let metadata = from.metadata(from_name)?;
    if inode(&metadata) != original.inode {
        return Err(replaced());
    }
    match from.rename(from_name, &folder, name) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {}
        other => return other,
    }

    let hidden = format!("{ASIDE_PREFIX}{id}.back");
    unless_absent(folder.remove(&hidden))?;
    copy_file(from.open(from_name, OFlags::RDONLY | OFlags::NONBLOCK)?, &folder, &hidden, id)?;
    let copy = folder.open(&hidden, OFlags::RDONLY | OFlags::NONBLOCK)?;
    // The daemon must be able to read a copy that root made. Other users cannot give a file away.
    if copy.metadata()?.nlink() == 1 {
        let _ = fchown(&copy, Some(metadata.uid()), Some(metadata.gid()));
    }
    match folder.rename(&hidden, &folder, name) {
        Ok(()) => folder.sync(),
        Err(error) => folder.remove(&hidden).and(Err(error)),
    }
}

/// The folder may have been removed since it became empty.
fn create_folder(tree: &Tree, folder: &str) -> io::Result<Folder> {
    match (tree.open_folder(folder), tree.selection().relative(folder)) {
        (Err(error), Some(relative)) if error.kind() == ErrorKind::NotFound => {
            let root = tree.open_folder(&tree.selection().root)?;
            relative.split_terminator('/').try_fold(root, |at, name| at.create_subfolder(name))
        }
        (opened, _) => opened,
    }
}
