//! Which paths on a server belong to a source, and what is at one of them.

use std::io;

use futures::future::join_all;
use jiff::Timestamp;

use super::attributes::Attributes;
use super::session::Session;
use crate::source::{Admission, Entry, MarkerAge, Selection, SourceSettings};

/// The part of a server that a source covers.
pub struct Tree {
    /// A glob, or everything in the folder that the address names.
    pub selection: Selection,
    /// An address without a wildcard or a last slash may name one file instead.
    pub single: Option<(String, Selection)>,
    pub follow_links: bool,
    pub target_folders: Vec<String>,
}

impl Tree {
    pub fn new(settings: &SourceSettings) -> Result<Self, globset::Error> {
        let address = &*settings.address;
        let glob = Selection::split_glob(address, |_| false);
        let (root, pattern) = glob.unwrap_or((address, "**"));
        let single = Selection::of_one_file(address, settings)?;
        Ok(Self {
            selection: Selection::new(root, pattern, settings)?,
            single: single.map(|selection| (address.into(), selection)),
            follow_links: settings.follow_links,
            target_folders: settings.target_folders().map(String::from).collect(),
        })
    }

    /// Nothing for a path that is not under the root.
    pub fn selection_of(&self, path: &str) -> Option<&Selection> {
        match &self.single {
            Some((single, selection)) if single == path => Some(selection),
            _ => self.selection.relative(path).map(|_| &self.selection),
        }
    }

    /// Where in `path` the names begin that an uploader may have chosen, and that must be no links.
    pub fn untrusted_from(&self, path: &str) -> Option<usize> {
        let root = &self.selection.root;
        (!self.follow_links && path.starts_with(root)).then_some(root.len())
    }

    /// The regular file at `path`, unless a link leads to it that may not be followed.
    pub async fn file_at(&self, session: &Session, path: &str) -> io::Result<Option<Attributes>> {
        let untrusted = self.untrusted_from(path);
        let slashes = path.match_indices('/').map(|(slash, _)| slash);
        let ends = slashes.filter(|slash| untrusted.is_some_and(|start| *slash >= start));
        let folders = join_all(ends.map(|end| session.stat(&path[..end], false)));
        let (folders, file) = futures::join!(folders, session.stat(path, untrusted.is_none()));
        for folder in folders {
            if !folder?.is_some_and(|folder| folder.kind.is_dir()) {
                return Ok(None);
            }
        }
        Ok(file?.filter(|file| file.kind.is_file()))
    }

    pub async fn stat(&self, session: &Session, path: &str) -> io::Result<Option<Entry>> {
        let Some(selection) = self.selection_of(path) else { return Ok(None) };
        let Some(file) = self.file_at(session, path).await? else { return Ok(None) };
        let mut admission = selection.admit(path, |_| MarkerAge::Missing);
        if let (Admission::Unmarked, Some(marker)) = (admission, &selection.marker) {
            let marker = self.file_at(session, &marker.path_for(path)).await?;
            let age = MarkerAge::new(marker.map(|marker| marker.modified), file.modified);
            admission = selection.admit(path, |_| age);
        }
        Ok(Some(file.entry(path, admission, Timestamp::now())))
    }
}
