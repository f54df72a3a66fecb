//! From a path to the folder that holds its file, without leaving the source.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::OFlags;

use super::folder::Folder;
use super::names::{to_path, to_text};
use super::{ASIDE_PREFIX, Directory};
use crate::source::split_path;

/// A directory entry that is not a link.
pub struct Resolved {
    pub folder: Folder,
    pub name: String,
    pub metadata: Metadata,
}

impl Resolved {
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

impl Directory {
    /// `folder` ends with a slash. One that is not part of the source is `NotFound`.
    pub(super) fn open_folder(&self, folder: &str) -> io::Result<Folder> {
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

    pub(super) fn resolve(&self, path: &str) -> io::Result<Resolved> {
        let find = |folder: Folder, path: &str| {
            let name = split_path(path).1.to_owned();
            io::Result::Ok(Resolved { metadata: folder.metadata(&name)?, folder, name })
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

    /// A link is passed over if its target is found anyway, or lies where links may not lead.
    pub(super) fn link_target(&self, link: &Path) -> Option<LinkTarget> {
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
    pub(super) fn leads_outside(&self, link: &Path) -> bool {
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

    /// Whether a folder is `move_to`. Links and mounts give a folder many paths, but one inode.
    pub(super) fn is_move_target(&self, folder: impl FnOnce() -> io::Result<Metadata>) -> bool {
        let identity = |metadata: Metadata| (metadata.dev(), metadata.ino());
        let target = self.move_to.as_ref().and_then(|target| target.metadata().ok());
        target.is_some_and(|target| folder().is_ok_and(|own| identity(own) == identity(target)))
    }
}
