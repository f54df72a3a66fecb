//! `after` and `rejected_to` on a server, and fetching a file back.
//!
//! No request removes a file only if it is unchanged. So a file is first renamed to a hidden name,
//! where no new upload can open it, and is compared there. If it differs, it is put back.
//!
//! All this happens after `leaving` is committed: without an inode, only that mark would lead the
//! next run to a hidden file. Each step can be repeated after a crash or a lost connection.

use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex};

use futures::future::join_all;
use jiff::Timestamp;

use super::attributes::Attributes;
use super::file::{FileVersion, changed};
use super::session::{Session, unless_gone};
use super::tree::Tree;
use crate::record::FileId;
use crate::source::after::{hidden_marker_path, hidden_path};
use crate::source::marked_names::MarkedNames;
use crate::source::remote::{RUNTIME, RangeReader};
use crate::source::{Admission, Entry, Marker, report, split_path, with_id};

/// The steps that remove or restore one file.
pub struct Removal<'a> {
    pub tree: &'a Tree,
    pub session: Arc<Session>,
    pub marked_names: &'a Mutex<MarkedNames>,
    pub path: &'a str,
    pub id: FileId,
}

/// A folder that a file is moved to.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub folder: &'a str,
    pub report: Option<&'a [u8]>,
}

impl Removal<'_> {
    /// The file under its hidden name, or else under its own.
    pub fn find(&self) -> io::Result<Option<Entry>> {
        for path in [&*hidden_path(self.path, self.id), self.path] {
            if let Some(file) = self.file_at(path)? {
                return Ok(Some(file.entry(path, Admission::Excluded, Timestamp::now())));
            }
        }
        Ok(None)
    }

    /// Deletes this version of the file, or moves it to `target`. Its marker follows it.
    pub fn remove(&self, version: u64, target: Option<Target>) -> io::Result<()> {
        let folder = target.map(|target| self.prepare_target(target.folder)).transpose()?;
        let hidden = hidden_path(self.path, self.id);
        let mut file = self.file_at(&hidden)?;
        if file.is_none()
            && let Some(visible) = self.file_at(self.path)?
        {
            if !visible.is_file_of(version) {
                return Err(written_to());
            }
            self.hide()?;
            file = self.file_at(&hidden)?;
            // A server in front of a bucket gives a renamed file a new time. The file stays hidden,
            // so that the caller can compare its content.
            if file.is_some_and(|file| file.size == visible.size && !file.is_file_of(version)) {
                return Err(changed());
            }
        }
        let outcome = match (file, &folder) {
            (None, _) => Ok(()),
            (Some(file), _) if !file.is_file_of(version) => Err(written_to()),
            (Some(_), None) => RUNTIME.block_on(self.session.remove(&hidden)),
            (Some(file), Some(folder)) => {
                let report = target.and_then(|target| target.report);
                self.move_into(folder, &hidden, file, report)
            }
        };
        // The next try finds the file under either name. Under a third, it would be read again.
        if outcome.is_err() && matches!(self.is_taken(self.path), Ok(false)) {
            drop(self.put_back());
        }
        outcome?;

        let Some(marker) =
            self.tree.selection.own_marker().map(|marker| marker.path_for(self.path))
        else {
            return Ok(());
        };
        let hidden = hidden_marker_path(self.path, self.id);
        match folder {
            _ if self.file_at(&hidden)?.is_none() => Ok(()),
            None => RUNTIME.block_on(self.session.remove(&hidden)),
            Some(folder) => self.rename(&hidden, &format!("{folder}{}", split_path(&marker).1)),
        }
    }

    pub fn put_back(&self) -> io::Result<()> {
        let marker = self.tree.selection.own_marker().map(|marker| marker.path_for(self.path));
        let hidden = hidden_marker_path(self.path, self.id);
        if let Some(marker) = marker
            && self.file_at(&hidden)?.is_some()
        {
            match self.is_taken(&marker)? {
                true => RUNTIME.block_on(self.session.remove(&hidden))?,
                false => self.rename(&hidden, &marker)?,
            }
        }
        let hidden = hidden_path(self.path, self.id);
        self.file_at(&hidden)?.map_or(Ok(()), |_| self.rename(&hidden, self.path))
    }

    /// `original` is on the same server. Without one, an empty file is made.
    pub fn restore(&self, original: Option<&Entry>) -> io::Result<()> {
        let folder = split_path(self.path).0;
        self.create_folders(folder, self.tree.untrusted_from(folder))?;
        if self.is_taken(self.path)? {
            return Err(ErrorKind::AlreadyExists.into());
        }
        let Some(Entry { path, meta, .. }) = original else {
            return RUNTIME.block_on(self.session.create(self.path, &[], None));
        };
        let found = RUNTIME.block_on(self.session.stat(path, false))?;
        found.filter(|found| found.is_file_of(meta.version)).ok_or_else(changed)?;
        RUNTIME.block_on(self.session.rename(path, self.path))
    }

    fn hide(&self) -> io::Result<()> {
        let hide = |path: &str, hidden: &str| {
            unless_gone(RUNTIME.block_on(self.session.rename(path, hidden))).map(drop)
        };
        // Says whether the marker is dealt with.
        let hide_marker = || {
            let Some(marker) = self.tree.selection.own_marker() else {
                return io::Result::Ok(true);
            };
            if self.is_shared(marker)? {
                return Ok(false);
            }
            let hidden = hidden_marker_path(self.path, self.id);
            if !self.is_taken(&hidden)? {
                hide(&marker.path_for(self.path), &hidden)?;
            }
            Ok(true)
        };
        // The marker goes first, so that it never releases the next file of this name.
        let has_hidden_marker = hide_marker()?;
        hide(self.path, &hidden_path(self.path, self.id))?;
        // Two files that share a marker may leave at once. The later one sees that none is left.
        if !has_hidden_marker {
            hide_marker()?;
        }
        Ok(())
    }

    /// Whether another file of the source has the same marker, as `{stem}.ok` allows.
    fn is_shared(&self, marker: &Marker) -> io::Result<bool> {
        let is_only_file = self.tree.selection.relative(self.path).is_none();
        if is_only_file || marker.marked_by(&marker.path_for(self.path)).is_some() {
            return Ok(false);
        }
        let read_folder = || {
            let names = RUNTIME.block_on(self.session.read_folder(split_path(self.path).0))?;
            Ok(names.into_iter().map(|(name, _)| name).collect())
        };
        let mut marked_names = self.marked_names.lock().expect("no holder panics");
        let others = marked_names.beside(self.path, marker, read_folder)?;
        drop(marked_names);
        for other in others {
            let found = RUNTIME.block_on(self.tree.stat(&self.session, &other))?;
            if found.is_some_and(|found| found.admission.is_selected()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The folder below `target` for this file. It is made if it is missing.
    fn prepare_target(&self, target: &str) -> io::Result<String> {
        let target = format!("{}/", target.trim_end_matches('/'));
        let relative = self.tree.selection.relative(split_path(self.path).0).unwrap_or_default();
        let folder = format!("{target}{relative}");
        self.create_folders(&folder, self.tree.untrusted_from(&target).or(Some(target.len())))?;
        Ok(folder)
    }

    /// No name from `untrusted` on may be a link, which could lead anywhere on the server.
    fn create_folders(&self, folder: &str, untrusted: Option<usize>) -> io::Result<()> {
        let is_trusted = |path: &str| untrusted.is_none_or(|start| path.len() < start);
        let look = async |path: &str| self.session.stat(path, is_trusted(path)).await;
        // The first three slashes are those of the scheme and of the server's root.
        let paths =
            Vec::from_iter(folder.match_indices('/').skip(3).map(|(end, _)| &folder[..end]));
        let found = RUNTIME.block_on(join_all(paths.iter().map(|path| look(path))));
        let existing = found.iter().rposition(|found| matches!(found, Ok(Some(_))));
        for (index, (path, mut found)) in paths.into_iter().zip(found).enumerate() {
            // A server may hide the folders above those that a user may see.
            if is_trusted(path) && Some(index) < existing {
                continue;
            }
            if let Ok(None) = found {
                // Another job may be making the same folder.
                let made = RUNTIME.block_on(self.session.create_folder(path));
                found = match RUNTIME.block_on(look(path)) {
                    Ok(None) => made.map(|()| None),
                    other => other,
                };
            }
            let cannot =
                |error| io::Error::other(format!("cannot make the folder {path}: {error}"));
            if found.map_err(cannot)?.is_some_and(|found| !found.kind.is_dir()) {
                return Err(io::Error::other(format!("{path} is a link or a file")));
            }
        }
        Ok(())
    }

    fn move_into(
        &self,
        folder: &str,
        hidden: &str,
        file: Attributes,
        report: Option<&[u8]>,
    ) -> io::Result<()> {
        let to = self.free_path(&format!("{folder}{}", split_path(self.path).1))?;
        if let Some(report) = report {
            let path = report::path_for(&to, self.id, |path| self.may_replace(path))?;
            // A report without its file is left from an earlier rejection, or from a crash.
            unless_gone(RUNTIME.block_on(self.session.remove(&path)))?;
            // It has the file's permissions, since it quotes the file.
            RUNTIME.block_on(self.session.create(&path, report, Some(file.permissions & 0o666)))?;
        }
        RUNTIME.block_on(self.session.rename(hidden, &to)).map_err(|error| {
            io::Error::other(format!(
                "{error}; {folder} must be writable, and on the same file system as the source"
            ))
        })
    }

    /// Whether a name is free, or a report has it. A file that cannot be read is left alone.
    fn may_replace(&self, path: &str) -> io::Result<bool> {
        let Some(found) = RUNTIME.block_on(self.session.stat(path, false))? else {
            return Ok(true);
        };
        let is_report = || {
            let handle = RUNTIME.block_on(self.session.open(path))?.into();
            let listed = found.entry(path, Admission::Excluded, found.modified).meta;
            report::is_report(path, &RangeReader::new(FileVersion { handle, listed }))
        };
        Ok(found.kind.is_file() && is_report().unwrap_or(false))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let to = self.free_path(to)?;
        RUNTIME.block_on(self.session.rename(from, &to))
    }

    /// `path`, or that with the file's id if it is taken.
    fn free_path(&self, path: &str) -> io::Result<String> {
        for path in [path.into(), with_id(path, self.id)] {
            if !self.is_taken(&path)? {
                return Ok(path);
            }
        }
        Err(io::Error::other(format!("{path} is taken, also with the file's id in its name")))
    }

    fn is_taken(&self, path: &str) -> io::Result<bool> {
        Ok(RUNTIME.block_on(self.session.stat(path, false))?.is_some())
    }

    fn file_at(&self, path: &str) -> io::Result<Option<Attributes>> {
        RUNTIME.block_on(self.tree.file_at(&self.session, path))
    }
}

fn written_to() -> io::Error {
    io::Error::other("the file has been written to since it was read")
}
