//! Files on a local or a network file system.

mod after;
mod file;
mod folder;
mod lease;
mod listing;
mod markers;
mod mounts;
mod moves;
mod names;
mod resolve;
mod watch;

use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::Context;
use rustix::fs::Access;

use self::file::LocalFile;
use self::markers::MarkedNames;
use self::mounts::{FileSystem, Mounts};
use self::names::{to_path, to_text};
use super::{
    Admission, After, Capabilities, Entry, Hint, Inodes, ListingExtent, MarkerAge, Selection,
    Source, SourceFile, SourceSettings, Watch, split_path,
};
use crate::record::FileId;

/// Starts the hidden name of a file that is about to be moved or deleted.
pub const ASIDE_PREFIX: &str = ".tailsift-";

#[derive(Debug)]
pub struct Directory {
    address: String,
    /// For a glob, or for an address that names a file.
    as_pattern: Selection,
    as_folder: Selection,
    /// Unset until an address without wildcards has been seen to exist.
    is_folder: OnceLock<bool>,
    is_glob: bool,
    follow_links: bool,
    /// The first link that a listing skipped only for want of `follow_links`.
    skipped_link: OnceLock<String>,
    move_to: Option<PathBuf>,
    mounts: Mounts,
    marked_names: Mutex<MarkedNames>,
    /// The device on which files were last listed.
    device: Mutex<Option<u64>>,
}

impl Directory {
    pub fn new(location: &SourceSettings) -> Result<Self, globset::Error> {
        let address = location.address.as_str();
        let glob = Selection::split_glob(address, |path| to_path(path).exists());
        let (folder, name) = split_path(address);
        let escaped = globset::escape(name);
        let (root, pattern) = glob.unwrap_or((folder, &escaped));
        Ok(Self {
            address: address.into(),
            as_pattern: Selection::new(root, pattern, location)?,
            as_folder: Selection::new(address, "**", location)?,
            is_folder: if glob.is_some() || name.is_empty() {
                OnceLock::from(glob.is_none())
            } else {
                OnceLock::new()
            },
            is_glob: glob.is_some(),
            follow_links: location.follow_links,
            skipped_link: OnceLock::new(),
            move_to: match &location.after {
                After::Move(folder) => Some(to_path(folder)),
                After::Keep | After::Delete => None,
            },
            mounts: Mounts::default(),
            marked_names: Mutex::default(),
            device: Mutex::new(None),
        })
    }

    /// A path in the form that entries have.
    pub fn path_text(path: &Path) -> String {
        to_text(path).into()
    }

    fn selection(&self) -> &Selection {
        if !self.is_settled()
            && let Ok(metadata) = to_path(&self.address).metadata()
        {
            let _ = self.is_folder.set(metadata.is_dir());
        }
        if self.is_folder.get() == Some(&true) { &self.as_folder } else { &self.as_pattern }
    }

    /// Whether it is known what kind of thing the address names.
    fn is_settled(&self) -> bool {
        self.is_folder.get().is_some()
    }

    /// Whether the source selects a path, whatever is there.
    fn admit(&self, path: &str) -> Admission {
        self.selection().admit(path, |_| MarkerAge::Missing)
    }

    fn names_one_file(&self) -> bool {
        !self.is_glob && self.is_folder.get() == Some(&false)
    }

    fn entry(&self, path: &str, metadata: &Metadata) -> Option<Entry> {
        if !metadata.is_file() {
            return None;
        }
        let marker_age = |marker: &str| {
            let arrived = to_path(marker).metadata().ok().map(|marker| file::ctime(&marker));
            MarkerAge::new(arrived, file::ctime(metadata))
        };
        let is_local = self.mounts.is_local(metadata.dev(), &to_path(path));
        let inodes = if metadata.created().is_ok() { Inodes::Unique } else { Inodes::Reused };
        Some(Entry {
            path: path.into(),
            inode: file::inode(metadata),
            stamp: file::stamp(metadata, !is_local),
            admission: self.selection().admit(path, marker_age),
            capabilities: Capabilities::file(inodes, is_local),
        })
    }
}

fn is_absence(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
        || error.raw_os_error() == Some(libc::ELOOP)
}

fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    result.map(Some).or_else(|error| if is_absence(&error) { Ok(None) } else { Err(error) })
}

impl Source for Directory {
    fn root(&self) -> &str {
        &self.selection().root
    }

    fn is_shared(&self) -> bool {
        to_path(self.root()).ancestors().find_map(FileSystem::of) == Some(FileSystem::Shared)
    }

    fn list(&self, _: ListingExtent, found: &mut dyn FnMut(Entry) -> bool) -> Vec<io::Error> {
        self.list_all(found)
    }

    fn listing_warning(&self) -> Option<String> {
        let link = self.skipped_link.get()?;
        Some(format!(
            "links that lead out of the source are skipped, such as {link}; to read them, set \
             follow_links = true"
        ))
    }

    fn paths_in(&self, folder: &str) -> io::Result<Vec<String>> {
        let names = unless_absent(self.open_folder(folder).and_then(|folder| folder.names()))?;
        Ok(names.into_iter().flatten().map(|name| format!("{folder}{name}")).collect())
    }

    fn unlisted_subfolders(&self, folder: &str) -> io::Result<Vec<String>> {
        let selection = self.selection();
        let depth = selection.relative(folder).map(|relative| relative.matches('/').count() + 1);
        if depth != Some(selection.depth) {
            return Ok(Vec::new());
        }
        let names = self.open_folder(folder).and_then(|folder| folder.subfolder_names());
        let paths =
            unless_absent(names)?.into_iter().flatten().map(|name| folder.to_owned() + &name);
        Ok(paths.filter(|path| !selection.excludes(path)).map(|path| path + "/").collect())
    }

    fn stat(&self, path: &str) -> io::Result<Option<Entry>> {
        let found = unless_absent(self.resolve(path))?;
        Ok(found.and_then(|found| self.entry(path, &found.metadata)))
    }

    fn open(&self, entry: &Entry) -> io::Result<Arc<dyn SourceFile>> {
        let file = unless_absent(self.resolve(&entry.path).and_then(|found| found.open()))?;
        let file = file.ok_or(ErrorKind::NotFound)?;
        Ok(Arc::new(LocalFile::new(file, entry.inode, !entry.capabilities.sees_writers)?))
    }

    fn set_aside(&self, path: &str, id: FileId) -> io::Result<()> {
        self.hide(path, id)
    }

    fn aside(&self, path: &str, id: FileId) -> io::Result<Option<Entry>> {
        self.stat(&after::hidden_path(path, id))
    }

    fn dispose(&self, path: &str, id: FileId, _: u64, after: &After) -> io::Result<()> {
        self.dispose_hidden(path, id, after)
    }

    fn check_after(&self, after: &After, entries: &[Entry]) -> anyhow::Result<()> {
        if *after == After::Keep {
            return Ok(());
        }
        let folders = entries.iter().map(|entry| to_path(split_path(&entry.path).0));
        for folder in folders.chain(self.move_to.clone()) {
            // A folder that is missing will be made in the nearest that is there.
            if let Some(nearest) = folder.ancestors().find(|folder| folder.exists()) {
                rustix::fs::access(nearest, Access::WRITE_OK)
                    .with_context(|| format!("`after` needs to write in {}", nearest.display()))?;
            }
        }
        Ok(())
    }

    fn watch(self: Arc<Self>, hint: Box<dyn Fn(Hint) + Send + Sync>) -> Option<Box<dyn Watch>> {
        match watch::DirectoryWatch::new(self, hint) {
            Ok(watch) => Some(Box::new(watch)),
            Err(error) => {
                tracing::warn!(
                    "cannot watch files, so changes are found every scan_interval: {error}"
                );
                None
            }
        }
    }
}
