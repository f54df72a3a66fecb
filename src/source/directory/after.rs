//! `after` in a directory: setting a file and its marker aside, and what becomes of them then.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::sync::{Arc, Mutex};

use rustix::fs::OFlags;

use super::copy::copy_file;
use super::folder::{Folder, is_absence, unless_absent};
use super::tree::Tree;
use crate::record::FileId;
use crate::source::after::{hidden_marker_path, hidden_path};
use crate::source::marked_names::MarkedNames;
use crate::source::names::to_path;
use crate::source::{After, report, split_path, with_id};

/// One lock for each `rejected_to` folder, which several pipelines may share.
static REJECTION_LOCKS: Mutex<BTreeMap<String, Arc<Mutex<()>>>> = Mutex::new(BTreeMap::new());

fn name(path: &str) -> &str {
    split_path(path).1
}

/// The part of a directory source that moves or deletes finished files.
pub struct Remover {
    tree: Arc<Tree>,
    marked_names: Mutex<MarkedNames>,
}

impl Remover {
    pub fn new(tree: Arc<Tree>) -> Self {
        Self { tree, marked_names: Mutex::default() }
    }

    pub fn set_aside(&self, path: &str, id: FileId) -> io::Result<()> {
        let Some(folder) = self.folder_of(path)? else { return Ok(()) };
        let hide = |path: &str, hidden: &str| {
            unless_absent(folder.rename(name(path), &folder, name(hidden)))
        };
        let Some(marker) = self.tree.selection().own_marker() else {
            return hide(path, &hidden_path(path, id)).map(drop);
        };

        // Two files that share a marker must not each leave it to the other.
        let mut marked_names = self.marked_names.lock().expect("no holder panics");
        let mut is_shared = false;
        if marker.marked_by(&marker.path_for(path)).is_none() {
            for other in marked_names.beside(path, marker, || folder.names())? {
                is_shared |=
                    self.tree.stat(&other)?.is_some_and(|other| other.admission.is_selected());
            }
        }
        // The marker goes first, so that it never releases the next file of this name.
        if !is_shared {
            match hide(&marker.path_for(path), &hidden_marker_path(path, id)) {
                // An earlier try has taken this file's marker.
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                other => drop(other?),
            }
        }
        hide(path, &hidden_path(path, id)).map(drop)
    }

    pub fn dispose(&self, path: &str, id: FileId, after: &After) -> io::Result<()> {
        let Some(folder) = self.folder_of(path)? else { return Ok(()) };
        let marker = self
            .tree
            .selection()
            .own_marker()
            .map(|marker| (marker.path_for(path), hidden_marker_path(path, id)));
        let mut files =
            Vec::from_iter([(path.into(), hidden_path(path, id))].into_iter().chain(marker));
        // A marker arrives in `move_to` after its file. One that is put back must not seem newer.
        if *after == After::Keep {
            files.reverse();
        }
        for (path, hidden) in &files {
            match after {
                _ if unless_absent(folder.metadata(name(hidden)))?.is_none() => {}
                After::Keep => folder.move_to(name(hidden), &folder, name(path), id)?,
                After::Delete => folder.remove(name(hidden))?,
                After::Move(move_to) => {
                    let target = self.move_target(move_to, path)?;
                    match folder.move_to(name(hidden), &target, name(path), id) {
                        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
                            copy_file(self.tree.resolve(hidden)?.open()?, &target, name(path), id)?;
                            folder.remove(name(hidden))?;
                        }
                        other => other?,
                    }
                }
            }
        }
        Ok(())
    }

    /// No other file may take the name between the writing of the report and the move.
    pub fn reject(&self, path: &str, id: FileId, folder: &str, report: &[u8]) -> io::Result<()> {
        let mut locks = REJECTION_LOCKS.lock().expect("no holder panics");
        let lock = locks.entry(folder.into()).or_default().clone();
        drop(locks);
        let _guard = lock.lock().expect("no holder panics");
        self.write_report(path, id, folder, report)?;
        self.dispose(path, id, &After::Move(folder.into()))
    }

    /// Writes `report` beside the name that the file is about to get in `rejected_to`. It has the
    /// file's permissions, since it quotes the file.
    fn write_report(
        &self,
        path: &str,
        id: FileId,
        rejected_to: &str,
        report: &[u8],
    ) -> io::Result<()> {
        let Some(file) = unless_absent(self.tree.resolve(&hidden_path(path, id)))? else {
            return Ok(());
        };
        let target = self.move_target(rejected_to, path)?;
        let is_taken = unless_absent(target.metadata(name(path)))?.is_some();
        let file_name = if is_taken { with_id(name(path), id) } else { name(path).into() };
        let report_name = report::path_for(&file_name, id, |name| may_replace(&target, name))?;
        // A report without its file is left from an earlier rejection, or from a crash.
        unless_absent(target.remove(&report_name))?;
        let mut written =
            target.open(&report_name, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)?;
        written.set_permissions(Permissions::from_mode(file.metadata.mode() & 0o666))?;
        written.write_all(report)?;
        written.sync_all()
    }

    fn folder_of(&self, path: &str) -> io::Result<Option<Folder>> {
        unless_absent(self.tree.open_folder(split_path(path).0))
    }

    /// The folder below `move_to` for the file at `path`. It is made if it is missing.
    fn move_target(&self, move_to: &str, path: &str) -> io::Result<Folder> {
        let (trusted, inside) = self.split_at_root(move_to);
        fs::create_dir_all(to_path(trusted))?;
        let relative = self.tree.selection().relative(split_path(path).0).unwrap_or_default();
        let mut names =
            inside.split('/').chain(relative.split('/')).filter(|name| !name.is_empty());
        let descend = |folder: Folder, name| {
            folder.create_subfolder(name).map_err(|error| match is_absence(&error) {
                true => io::Error::other(format!("{name} in {move_to} is a link or a file")),
                false => error,
            })
        };
        names.try_fold(Folder::open_trusted(&to_path(trusted))?, descend)
    }

    /// Splits off the part of a path that lies in the source, where an uploader can make links.
    fn split_at_root<'a>(&self, path: &'a str) -> (&'a str, &'a str) {
        let real = |path| to_path(path).canonicalize().ok();
        let root = real(&self.tree.selection().root).filter(|_| !self.tree.follow_links);
        let mut ends = path.match_indices('/').map(|(slash, _)| slash + 1);
        let stays_inside = |end: usize| !path[end..].split('/').any(|name| name == "..");
        let end =
            ends.find(|&end| root.is_some() && real(&path[..end]) == root && stays_inside(end));
        path.split_at(end.unwrap_or(path.len()))
    }
}

/// Whether a name is free, or a report has it.
fn may_replace(folder: &Folder, name: &str) -> io::Result<bool> {
    let Some(metadata) = unless_absent(folder.metadata(name))? else { return Ok(true) };
    let is_report = || {
        let mut head = Vec::new();
        folder.open(name, OFlags::RDONLY | OFlags::NONBLOCK)?.take(64).read_to_end(&mut head)?;
        report::is_report(name, &head)
    };
    // A file that cannot be read is left alone.
    Ok(metadata.is_file() && is_report().unwrap_or(false))
}
