//! The files that have no track.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use crate::progress::Position;
use crate::record::Fingerprint;
use crate::source::Entry;

/// A file that waits for its marker, or to show what it is.
pub struct UntrackedFile {
    pub entry: Entry,
    pub first_seen: Timestamp,
    /// The fingerprint of its first bytes. It is empty if they are not known.
    pub head: Fingerprint,
}

/// The untracked files, by path and by inode.
#[derive(Default)]
pub struct UntrackedFiles {
    waiting: BTreeMap<Arc<str>, UntrackedFile>,
    /// Further names of files that have a track.
    aliases: BTreeMap<Arc<str>, Entry>,
    by_inode: BTreeSet<(u64, Arc<str>)>,
}

impl UntrackedFiles {
    pub fn insert(&mut self, file: UntrackedFile) {
        self.index(&file.entry);
        self.waiting.insert(file.entry.path.clone(), file);
    }

    pub fn insert_alias(&mut self, entry: Entry) {
        self.index(&entry);
        self.aliases.insert(entry.path.clone(), entry);
    }

    fn index(&mut self, entry: &Entry) {
        self.remove(&entry.path);
        self.by_inode.insert((entry.inode, entry.path.clone()));
    }

    /// Also removes an alias, but gives nothing for it.
    pub fn remove(&mut self, path: &str) -> Option<UntrackedFile> {
        let (alias, file) = (self.aliases.remove(path), self.waiting.remove(path));
        if let Some(entry) = alias.as_ref().or(file.as_ref().map(|file| &file.entry)) {
            self.by_inode.remove(&(entry.inode, entry.path.clone()));
        }
        file
    }

    pub fn get(&self, path: &str) -> Option<&UntrackedFile> {
        self.waiting.get(path)
    }

    pub fn is_alias(&self, path: &str) -> bool {
        self.aliases.contains_key(path)
    }

    /// The paths of waiting files and of aliases.
    pub fn paths(&self) -> impl Iterator<Item = &Arc<str>> {
        self.waiting.keys().chain(self.aliases.keys())
    }

    pub fn waiting(&self) -> impl Iterator<Item = &Entry> + Clone {
        self.waiting.values().map(|file| &file.entry)
    }

    /// A hard link to a position's file, whether or not it has been identified as one yet.
    pub fn other_name_of(&self, position: &Position) -> Option<&Arc<str>> {
        let is_link = |path: &&Arc<str>| {
            self.get(path).is_none_or(|UntrackedFile { entry, .. }| {
                entry.admission.is_selected() && entry.meta.modified == position.modified
            })
        };
        let from = self.by_inode.range((position.inode, Arc::default())..);
        let same = from.take_while(|(inode, _)| position.has_inode() && *inode == position.inode);
        same.map(|(_, path)| path).find(is_link)
    }
}
