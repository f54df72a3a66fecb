//! Walks a directory, and says whether the walk can be trusted to have missed nothing.

use super::names::{to_path, to_text};
use super::{Directory, is_absence};
use crate::source::{Admission, Entry, rotation};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use walkdir::WalkDir;

impl Directory {
    pub(super) fn list_all(&self, found: &mut dyn FnMut(Entry) -> bool) -> Vec<io::Error> {
        self.mounts.clear();
        let root = to_path(&self.selection().root);
        if self.is_move_target(|| root.metadata()) {
            let reason = "move_to is this same folder, where moved files would be read again";
            return vec![named(&root, &io::Error::other(reason))];
        }
        let (mut errors, mut is_empty) = (Vec::new(), true);
        let mut noting = |entry| {
            is_empty = false;
            found(entry)
        };
        self.walk(&mut noting, &mut errors);
        let device = root.metadata().ok().map(|root| root.dev());
        let mut last_device = self.device.lock().expect("no holder panics");
        if !is_empty {
            *last_device = device;
        } else if errors.is_empty() && last_device.is_some() && *last_device != device {
            let reason = "it is empty and on another device, so it seems to be unmounted";
            errors.push(named(&root, &io::Error::other(reason)));
        }
        if errors.is_empty() && !self.is_settled() {
            let absent = io::Error::from_raw_os_error(libc::ENOENT);
            errors.push(named(&to_path(&self.address), &absent));
        }
        errors
    }

    fn walk(&self, found: &mut dyn FnMut(Entry) -> bool, errors: &mut Vec<io::Error>) {
        let selection = self.selection();
        let enters = |item: &walkdir::DirEntry| {
            let is_excluded = || {
                selection.excludes(&to_text(item.path()))
                    || self.is_move_target(|| item.path().metadata())
            };
            if item.depth() == 0 {
                return true;
            }
            if item.path_is_symlink() && self.link_target(item.path()).is_none() {
                self.note_skipped_link(item.path(), item.depth());
                return false;
            }
            !(item.file_type().is_dir() && is_excluded())
        };
        let walk =
            WalkDir::new(to_path(&selection.root)).max_depth(selection.depth).follow_links(true);
        for item in walk.into_iter().filter_entry(enters) {
            let entry = item.and_then(|item| {
                let path = to_text(item.path());
                if item.file_type().is_dir() {
                    // An empty mount must be noted too, since it reports no new file.
                    self.mounts.is_local(item.metadata()?.dev(), item.path());
                }
                Ok(match item.file_type().is_file().then(|| self.admit(&path)) {
                    None | Some(Admission::Excluded) => None,
                    Some(Admission::Outside) if rotation::ancestry(&path).is_none() => None,
                    Some(_) => self.entry(&path, &item.metadata()?),
                })
            });
            match entry.map(|entry| entry.is_none_or(&mut *found)) {
                Ok(true) => {}
                Ok(false) => return errors.push(ErrorKind::Interrupted.into()),
                // A file that went while we listed, a dangling link and a loop hide nothing.
                Err(error) if error.depth() > 0 && error.io_error().is_none_or(is_absence) => {}
                Err(ref error)
                    if error.depth() > 0
                        && !self.follow_links
                        && let Some(link) = error.path().filter(|path| path.is_symlink()) =>
                {
                    self.note_skipped_link(link, error.depth());
                }
                Err(error) => errors.push(named(
                    error.path().unwrap_or(Path::new("")),
                    error.io_error().unwrap_or(&ErrorKind::Other.into()),
                )),
            }
        }
    }

    fn note_skipped_link(&self, link: &Path, depth: usize) {
        if self.follow_links || self.skipped_link.get().is_some() {
            return;
        }
        let selection = self.selection();
        let path = to_text(link);
        let would_be_read = if link.is_dir() {
            depth < selection.depth
                && !selection.excludes(&path)
                && !self.is_move_target(|| link.metadata())
        } else {
            self.admit(&path).is_selected()
        };
        if would_be_read && self.leads_outside(link) {
            self.skipped_link.get_or_init(|| path.into());
        }
    }
}

fn named(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot list {}: {error}", path.display()))
}
