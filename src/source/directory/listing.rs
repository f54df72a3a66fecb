//! Walks a directory, and says whether the walk can be trusted to have missed nothing.

use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use walkdir::WalkDir;

use super::folder::is_absence;
use super::tree::Tree;
use crate::source::names::{to_path, to_text};
use crate::source::{Admission, Entry, ErrorCause, rotation};

/// The part of a directory source that lists its files.
pub struct Walker {
    tree: Arc<Tree>,
    /// The first link that a listing skipped only because `follow_links` is off.
    pub skipped_link: OnceLock<String>,
    /// The device on which files were last listed.
    device: Mutex<Option<u64>>,
}

impl Walker {
    pub fn new(tree: Arc<Tree>) -> Self {
        Self { tree, skipped_link: OnceLock::new(), device: Mutex::default() }
    }

    pub fn list(&self, found: &mut dyn FnMut(Entry) -> bool) -> Vec<io::Error> {
        self.tree.mounts.clear();
        let root = to_path(&self.tree.selection().root);
        if self.tree.is_move_target(|| root.metadata()) {
            let reason =
                "move_to or rejected_to is this same folder, so moved files would be read again";
            return vec![named(&root, &io::Error::other(reason))];
        }
        let (mut errors, mut is_empty) = (Vec::new(), true);
        let mut counting = |entry| {
            is_empty = false;
            found(entry)
        };
        self.walk(&mut counting, &mut errors);
        let device = root.metadata().ok().map(|root| root.dev());
        let mut last_device = self.device.lock().expect("no holder panics");
        if !is_empty {
            *last_device = device;
        } else if errors.is_empty() && last_device.is_some() && *last_device != device {
            let reason = "it is empty and on another device, so it seems to be unmounted";
            errors.push(named(&root, &io::Error::other(reason)));
        }
        if errors.is_empty() && !self.tree.is_kind_known() {
            let absent = io::Error::from_raw_os_error(libc::ENOENT);
            errors.push(named(&to_path(&self.tree.address), &absent));
        }
        errors
    }

    fn walk(&self, found: &mut dyn FnMut(Entry) -> bool, errors: &mut Vec<io::Error>) {
        let selection = self.tree.selection();
        let enters = |item: &walkdir::DirEntry| {
            let is_excluded = || {
                selection.excludes(&to_text(item.path()))
                    || self.tree.is_move_target(|| item.path().metadata())
            };
            if item.depth() == 0 {
                return true;
            }
            if item.path_is_symlink() && self.tree.link_target(item.path()).is_none() {
                self.record_skipped_link(item.path(), item.depth());
                return false;
            }
            !(item.file_type().is_dir() && is_excluded())
        };
        let walk = WalkDir::new(to_path(&selection.root)).max_depth(selection.depth);
        for item in walk.follow_links(true).into_iter().filter_entry(enters) {
            let entry = item.and_then(|item| {
                let path = to_text(item.path());
                if item.file_type().is_dir() {
                    // An empty mount must be recorded too, since it reports no new file.
                    self.tree.mounts.is_local(item.metadata()?.dev(), item.path());
                }
                Ok(match item.file_type().is_file().then(|| self.tree.admit(&path)) {
                    None | Some(Admission::Excluded) => None,
                    Some(Admission::Outside) if rotation::ancestry(&path).is_none() => None,
                    Some(_) => self.tree.entry(&path, &item.metadata()?),
                })
            });
            match entry.map(|entry| entry.is_none_or(&mut *found)) {
                Ok(true) => {}
                Ok(false) => {
                    return errors.push(ErrorCause::Stopped.error("the listing was stopped"));
                }
                // A file that went while we listed, a dangling link and a loop hide nothing.
                Err(error) if error.depth() > 0 && error.io_error().is_none_or(is_absence) => {}
                Err(ref error)
                    if error.depth() > 0
                        && !self.tree.follow_links
                        && let Some(link) = error.path().filter(|path| path.is_symlink()) =>
                {
                    self.record_skipped_link(link, error.depth());
                }
                Err(error) => errors.push(named(
                    error.path().unwrap_or(Path::new("")),
                    error.io_error().unwrap_or(&ErrorKind::Other.into()),
                )),
            }
        }
    }

    fn record_skipped_link(&self, link: &Path, depth: usize) {
        if self.tree.follow_links || self.skipped_link.get().is_some() {
            return;
        }
        let selection = self.tree.selection();
        let path = to_text(link);
        let would_be_read = if link.is_dir() {
            depth < selection.depth
                && !selection.excludes(&path)
                && !self.tree.is_move_target(|| link.metadata())
        } else {
            self.tree.admit(&path).is_selected()
        };
        if would_be_read && self.tree.leads_outside(link) {
            self.skipped_link.get_or_init(|| path.into());
        }
    }
}

fn named(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot list {}: {error}", path.display()))
}
