//! Looks for a file that has left its path among the other files of its folder.

use std::cmp::Reverse;
use std::time::Duration;

use super::Tracker;
use crate::record::FileId;
use crate::source::rotation::ancestry;
use crate::source::split_path;

/// Searches of large folders are spaced by this much for each name in them.
const SEARCH_PAUSE_PER_NAME: Duration = Duration::from_micros(5);

impl Tracker {
    pub(super) fn search_for(&mut self, id: FileId) {
        if !self.source.is_service() {
            self.unsearched.entry(split_path(&self.tracks[id].position.path).0.into()).or_default();
        }
    }

    pub(super) fn search_once_for(&mut self, id: FileId) {
        if self.tracks[id]
            .live
            .as_mut()
            .is_some_and(|live| !std::mem::replace(&mut live.is_short, true))
        {
            self.search_for(id);
        }
    }

    /// A listing does not show files outside the source, and an earlier search may have missed one.
    pub(super) fn search_for_orphans(&mut self) {
        for id in self.tracks.orphan_ids() {
            if self.tracks[id].position.gone.is_none() {
                self.search_for(id);
            }
        }
        self.search_folders();
    }

    pub(super) fn is_unsearched(&self, path: &str) -> bool {
        self.unsearched.contains_key(split_path(path).0)
    }

    /// Looks for renamed files and copies beside the paths that lost their file.
    pub(super) fn search_folders(&mut self) {
        let names = std::cell::Cell::new(0);
        for folder in self.unsearched.keys().cloned().collect::<Vec<_>>() {
            let may_be_ours = |path: &str| {
                names.set(names.get() + 1);
                self.tracks.attached_at(path).is_none() || ancestry(path).is_some()
            };
            let listed = self.source.list_folder(&folder, &may_be_ours);
            let mut entries = listed.unwrap_or_else(|error| {
                self.cannot_see(folder.as_str().into(), &error);
                Vec::new()
            });
            entries.retain(|entry| match self.tracks.attached_at(&entry.path) {
                Some(id) => {
                    self.tracks[id].inode() != entry.inode
                        || self.tracks[id].position.version != entry.stamp.version
                }
                None => {
                    self.tracks.with_inode(entry.inode).next().is_some()
                        || ancestry(&entry.path).is_some()
                }
            });
            // Pending paths are taken from the end, and the oldest generation must choose first.
            entries.sort_by_key(|entry| Reverse(entry.stamp.modified));
            self.pending.extend(entries.into_iter().map(|entry| entry.path));
            self.look_at_pending();
            self.pending.extend(self.unsearched.remove(&folder).into_iter().flatten());
            self.look_at_pending();
        }
        self.next_search = self.now + SEARCH_PAUSE_PER_NAME * names.get();
    }
}
