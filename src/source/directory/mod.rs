//! Files on a local or a network file system.

mod file;
mod lease;
mod listing;
mod moves;
mod names;
mod watch;

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use self::file::LocalFile;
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
    follow_links: bool,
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
            follow_links: location.follow_links,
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

    /// A link is passed over if its target is found anyway, or lies where links may not lead.
    fn follows(&self, link: &Path) -> bool {
        let root = &self.selection().root;
        let (Ok(target), Ok(real_root)) = (link.canonicalize(), to_path(root).canonicalize())
        else {
            return false;
        };
        match target.strip_prefix(real_root) {
            _ if link == to_path(&self.address) => true,
            Ok(_) if target.is_dir() => false,
            Ok(inside) => matches!(
                self.admit(&format!("{root}{}", to_text(inside))),
                Admission::Outside | Admission::Excluded
            ),
            Err(_) => self.follow_links,
        }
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
        for item in unless_absent(fs::read_dir(to_path(folder)))?.into_iter().flatten() {
            let path = format!("{folder}{}", to_text(item?.file_name().as_ref()));
            if wanted(&path) {
                entries.extend(self.stat(&path).unwrap_or_default());
            }
        }
        Ok(entries)
    }

    fn stat(&self, path: &str) -> io::Result<Option<Entry>> {
        let file = to_path(path);
        let metadata = match unless_absent(file.symlink_metadata())? {
            Some(link) if link.is_symlink() && self.follows(&file) => {
                unless_absent(file.metadata())?
            }
            other => other,
        };
        Ok(metadata.and_then(|metadata| self.entry(path, &metadata, self.admit(path))))
    }

    fn open(&self, entry: &Entry) -> io::Result<Arc<dyn Handle>> {
        Ok(Arc::new(LocalFile::open(&to_path(&entry.path), entry.inode, self.is_remote())?))
    }

    fn set_aside(&self, path: &str, id: FileId) -> io::Result<()> {
        // The marker goes first, so that it never vouches for the next file of this name.
        self.hiding_places(path, id).iter().try_for_each(|(path, hidden)| {
            unless_absent(fs::rename(to_path(path), to_path(hidden))).map(drop)
        })
    }

    fn aside(&self, path: &str, id: FileId) -> io::Result<Option<Entry>> {
        let Some((_, hidden)) = self.hiding_places(path, id).pop() else { return Ok(None) };
        let metadata = unless_absent(to_path(&hidden).metadata())?;
        Ok(metadata.and_then(|metadata| self.entry(&hidden, &metadata, Admission::Excluded)))
    }

    fn dispose(&self, path: &str, id: FileId, _: u64, after: &After) -> io::Result<()> {
        for (path, hidden) in self
            .hiding_places(path, id)
            .iter()
            .rev()
            .filter(|(_, hidden)| to_path(hidden).symlink_metadata().is_ok())
        {
            let relative = self.selection().relative(path).unwrap_or(split_path(path).1);
            match after {
                After::Keep => moves::move_file(hidden, path, id)?,
                After::Delete => fs::remove_file(to_path(hidden))?,
                After::Move(folder) => moves::move_file(
                    hidden,
                    &format!("{}/{relative}", folder.trim_end_matches('/')),
                    id,
                )?,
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
