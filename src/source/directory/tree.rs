//! Finds the file at a path without leaving the source, whatever links lie on the way.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rustix::fs::OFlags;

use super::file;
use super::folder::{Folder, unless_absent};
use super::mounts::Mounts;
use crate::source::names::{to_path, to_text};
use crate::source::{
    ASIDE_PREFIX, Admission, Capabilities, Entry, Inodes, MarkerAge, Selection, SourceSettings,
    split_path,
};

/// A directory entry that is not a link.
pub struct FoundEntry {
    pub folder: Folder,
    pub name: String,
    pub metadata: Metadata,
}

impl FoundEntry {
    pub fn open(&self) -> io::Result<File> {
        // Without O_NONBLOCK, a FIFO that has just taken the name would block for ever.
        self.folder.open(&self.name, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY)
    }
}

/// Where a link that may be followed leads.
pub enum LinkTarget {
    Inside(String),
    Outside(String),
}

/// The files and folders that a local address covers.
pub struct Tree {
    pub address: String,
    /// For a glob, or for an address that names a file.
    as_pattern: Selection,
    as_folder: Selection,
    /// Unset until an address without wildcards has been seen to exist.
    is_folder: OnceLock<bool>,
    is_glob: bool,
    pub follow_links: bool,
    pub target_folders: Vec<PathBuf>,
    pub mounts: Mounts,
}

impl Tree {
    pub fn new(settings: &SourceSettings) -> Result<Self, globset::Error> {
        let address = settings.address.as_str();
        let glob = Selection::split_glob(address, |path| to_path(path).exists());
        let (folder, name) = split_path(address);
        let escaped = globset::escape(name);
        let (root, pattern) = glob.unwrap_or((folder, &escaped));
        let is_known = glob.is_some() || name.is_empty();
        Ok(Self {
            address: address.into(),
            as_pattern: Selection::new(root, pattern, settings)?,
            as_folder: Selection::new(address, "**", settings)?,
            is_folder: if is_known { OnceLock::from(glob.is_none()) } else { OnceLock::new() },
            is_glob: glob.is_some(),
            follow_links: settings.follow_links,
            target_folders: settings.target_folders().map(to_path).collect(),
            mounts: Mounts::default(),
        })
    }

    pub fn selection(&self) -> &Selection {
        if !self.is_kind_known()
            && let Ok(metadata) = to_path(&self.address).metadata()
        {
            let _ = self.is_folder.set(metadata.is_dir());
        }
        if self.is_folder.get() == Some(&true) { &self.as_folder } else { &self.as_pattern }
    }

    /// Whether it is known what kind of thing the address names.
    pub fn is_kind_known(&self) -> bool {
        self.is_folder.get().is_some()
    }

    /// Whether the source selects a path, whatever is there.
    pub fn admit(&self, path: &str) -> Admission {
        self.selection().admit(path, |_| MarkerAge::Missing)
    }

    fn names_one_file(&self) -> bool {
        !self.is_glob && self.is_folder.get() == Some(&false)
    }

    pub fn entry(&self, path: &str, metadata: &Metadata) -> Option<Entry> {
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
            meta: file::meta(metadata, !is_local),
            admission: self.selection().admit(path, marker_age),
            capabilities: Capabilities::file(inodes, is_local),
        })
    }

    pub fn stat(&self, path: &str) -> io::Result<Option<Entry>> {
        let found = unless_absent(self.resolve(path))?;
        Ok(found.and_then(|found| self.entry(path, &found.metadata)))
    }

    /// `folder` ends with a slash. One that is not part of the source is `NotFound`.
    pub fn open_folder(&self, folder: &str) -> io::Result<Folder> {
        let selection = self.selection();
        let relative = selection.relative(folder).ok_or(ErrorKind::NotFound)?;
        let unless_move_target =
            |folder: Folder| match self.is_move_target(|| folder.own_metadata()) {
                true => Err(io::Error::from(ErrorKind::NotFound)),
                false => Ok(folder),
            };
        let mut current = unless_move_target(Folder::open_trusted(&to_path(&selection.root))?)?;
        let mut end = selection.root.len();
        for name in relative.split_terminator('/') {
            end += name.len() + 1;
            current = unless_move_target(match current.subfolder(name) {
                Err(_) if self.follow_links && name != ".." => {
                    Folder::open_trusted(&to_path(&folder[..end]))?
                }
                other => other?,
            })?;
        }
        Ok(current)
    }

    pub fn resolve(&self, path: &str) -> io::Result<FoundEntry> {
        let find = |folder: Folder, path: &str| {
            let name = split_path(path).1.to_owned();
            io::Result::Ok(FoundEntry { metadata: folder.metadata(&name)?, folder, name })
        };
        let found = find(self.open_folder(split_path(path).0)?, path)?;
        if !found.metadata.is_symlink() {
            return Ok(found);
        }
        match self.link_target(&to_path(path)).ok_or(ErrorKind::NotFound)? {
            LinkTarget::Inside(target) => find(self.open_folder(split_path(&target).0)?, &target),
            LinkTarget::Outside(target) => {
                find(Folder::open_trusted(&to_path(split_path(&target).0))?, &target)
            }
        }
    }

    /// A link is skipped if its target is found anyway, or lies where links may not lead.
    pub fn link_target(&self, link: &Path) -> Option<LinkTarget> {
        let root = &self.selection().root;
        let (target, real_root) = (link.canonicalize().ok()?, to_path(root).canonicalize().ok()?);
        let outside = || LinkTarget::Outside(to_text(&target).into());
        match target.strip_prefix(real_root) {
            _ if self.is_named_by_address(link) => Some(outside()),
            Ok(_) if target.is_dir() => None,
            Ok(inside) => {
                let path = format!("{root}{}", to_text(inside));
                (!self.admit(&path).is_selected()).then_some(LinkTarget::Inside(path))
            }
            Err(_) => self.follow_links.then(outside),
        }
    }

    /// Whether a link has its target outside the source, or where the daemon may not look.
    pub fn leads_outside(&self, link: &Path) -> bool {
        let root = to_path(&self.selection().root).canonicalize();
        match link.canonicalize() {
            Ok(target) => root.is_ok_and(|root| !target.starts_with(root)),
            Err(error) => error.kind() == ErrorKind::PermissionDenied,
        }
    }

    /// A link that the operator named is followed, also once `after` has set it aside.
    fn is_named_by_address(&self, link: &Path) -> bool {
        let is_aside = split_path(&to_text(link)).1.starts_with(ASIDE_PREFIX);
        link == to_path(&self.address) || is_aside && self.names_one_file()
    }

    /// Whether files are moved to a folder. Links and mounts give a folder many paths, but one inode.
    pub fn is_move_target(&self, folder: impl Fn() -> io::Result<Metadata>) -> bool {
        let identity = |metadata: Metadata| (metadata.dev(), metadata.ino());
        let mut targets = self.target_folders.iter().filter_map(|target| target.metadata().ok());
        targets.any(|target| folder().is_ok_and(|own| identity(own) == identity(target)))
    }
}
