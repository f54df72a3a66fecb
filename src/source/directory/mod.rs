//! Files on a local or a network file system.

mod file;
mod folder;
mod lease;
mod listing;
mod moves;
mod names;
mod resolve;
mod watch;

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use self::file::LocalFile;
use self::folder::Folder;
use self::names::{to_path, to_text};
use super::{
    Admission, After, Entry, Extent, Handle, Hint, Location, Selection, Source, Watch, split_path,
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
    move_to: Option<PathBuf>,
    is_remote: AtomicBool,
    has_birth_times: AtomicBool,
    /// The device on which files were last listed.
    device: Mutex<Option<u64>>,
}

impl Directory {
    pub fn new(location: &Location) -> Result<Self, globset::Error> {
        let address = location.address.as_str();
        let glob = Selection::split_glob(address, |path| to_path(path).exists());
        let (folder, name) = split_path(address);
        let escaped = globset::escape(name);
        let (root, pattern) = glob.unwrap_or((folder, &escaped));
        let directory = Self {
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
            move_to: match &location.after {
                After::Move(folder) => Some(to_path(folder)),
                After::Keep | After::Delete => None,
            },
            is_remote: AtomicBool::new(false),
            has_birth_times: AtomicBool::new(false),
            device: Mutex::new(None),
        };
        directory.look_at_file_system();
        Ok(directory)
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

    fn is_remote(&self) -> bool {
        self.is_remote.load(Ordering::Relaxed)
    }

    fn look_at_file_system(&self) {
        // NFS, SMB in three forms, Ceph, Lustre, GPFS, AFS, 9P, GFS2 and OCFS2.
        const NETWORK_TYPES: [u32; 11] = [
            0x6969,
            0x517b,
            0xff53_4d42,
            0xfe53_4d42,
            0x00c3_6400,
            0x0bd0_0bd0,
            0x4750_4653,
            0x5346_414f,
            0x0102_1997,
            0x0116_1970,
            0x7461_636f,
        ];
        let root = to_path(&self.selection().root);
        let facts = |path: &Path| rustix::fs::statfs(path).ok().zip(path.metadata().ok());
        if let Some((system, metadata)) = root.ancestors().find_map(facts) {
            self.has_birth_times.store(metadata.created().is_ok(), Ordering::Relaxed);
            self.is_remote
                .store(NETWORK_TYPES.contains(&(system.f_type as u32)), Ordering::Relaxed);
        }
    }

    fn admit(&self, path: &str) -> Admission {
        self.selection().admit(path, |marker| to_path(marker).exists())
    }

    fn names_one_file(&self) -> bool {
        !self.is_glob && self.is_folder.get() == Some(&false)
    }

    /// The folder below `move_to` for the file at `path`. It is made if it is missing.
    fn move_target(&self, move_to: &str, path: &str) -> io::Result<Folder> {
        fs::create_dir_all(to_path(move_to))?;
        let relative = self.selection().relative(split_path(path).0).unwrap_or_default();
        let top = Folder::open_trusted(&to_path(move_to))?;
        relative.split_terminator('/').try_fold(top, |folder, name| folder.create_subfolder(name))
    }

    fn entry(&self, path: &str, metadata: &Metadata, admission: Admission) -> Option<Entry> {
        let stamp = file::stamp(metadata, self.is_remote());
        metadata.is_file().then(|| Entry {
            path: path.into(),
            inode: file::inode(metadata),
            stamp,
            admission,
        })
    }

    /// Where a file and its marker are set aside, each after its own path.
    fn hiding_places(&self, path: &str, id: FileId) -> Vec<(String, String)> {
        let hidden = format!("{}{ASIDE_PREFIX}{id}", split_path(path).0);
        let marker = self.selection().marker.as_ref().filter(|marker| !marker.is_common());
        marker
            .map(|marker| (marker.path_for(path), format!("{hidden}.marker")))
            .into_iter()
            .chain([(path.into(), hidden)])
            .collect()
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
    fn is_immutable(&self) -> bool {
        false
    }

    fn is_shared(&self) -> bool {
        self.is_remote()
    }

    fn reuses_inodes(&self) -> bool {
        !self.has_birth_times.load(Ordering::Relaxed)
    }

    fn list(&self, _: Extent, found: &mut dyn FnMut(Entry) -> bool) -> Vec<io::Error> {
        self.list_all(found)
    }

    fn list_folder(&self, folder: &str, wanted: &dyn Fn(&str) -> bool) -> io::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        let names = unless_absent(self.open_folder(folder).and_then(|folder| folder.names()))?;
        for name in names.into_iter().flatten() {
            let path = format!("{folder}{name}");
            if wanted(&path) {
                entries.extend(self.stat(&path).unwrap_or_default());
            }
        }
        Ok(entries)
    }

    fn stat(&self, path: &str) -> io::Result<Option<Entry>> {
        let found = unless_absent(self.resolve(path))?;
        Ok(found.and_then(|found| self.entry(path, &found.metadata, self.admit(path))))
    }

    fn open(&self, entry: &Entry) -> io::Result<Arc<dyn Handle>> {
        let file = unless_absent(self.resolve(&entry.path).and_then(|found| found.open()))?;
        let file = file.ok_or(ErrorKind::NotFound)?;
        Ok(Arc::new(LocalFile::new(file, entry.inode, self.is_remote())?))
    }

    fn set_aside(&self, path: &str, id: FileId) -> io::Result<()> {
        let Some(folder) = unless_absent(self.open_folder(split_path(path).0))? else {
            return Ok(());
        };
        // The marker goes first, so that it never vouches for the next file of this name.
        for (path, hidden) in self.hiding_places(path, id) {
            unless_absent(folder.rename(split_path(&path).1, &folder, split_path(&hidden).1))?;
        }
        Ok(())
    }

    fn aside(&self, path: &str, id: FileId) -> io::Result<Option<Entry>> {
        let Some((_, hidden)) = self.hiding_places(path, id).pop() else { return Ok(None) };
        self.stat(&hidden)
    }

    fn dispose(&self, path: &str, id: FileId, _: u64, after: &After) -> io::Result<()> {
        let Some(folder) = unless_absent(self.open_folder(split_path(path).0))? else {
            return Ok(());
        };
        for (path, hidden) in self.hiding_places(path, id).iter().rev() {
            let (name, hidden_name) = (split_path(path).1, split_path(hidden).1);
            match after {
                _ if unless_absent(folder.metadata(hidden_name))?.is_none() => {}
                After::Keep => moves::rename_to_free_name(&folder, hidden_name, &folder, name, id)?,
                After::Delete => folder.remove(hidden_name)?,
                After::Move(move_to) => {
                    let target = self.move_target(move_to, path)?;
                    let open = || self.resolve(hidden)?.open();
                    moves::move_file(&folder, hidden_name, &target, name, id, open)?;
                }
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
