//! Objects that are done with. A bucket can have millions, so they are kept packed until a listing
//! shows a change.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;

use foldhash::quality::RandomState;
use jiff::Timestamp;

use super::Tracker;
use super::listing::RETENTION;
use super::track::{Attachment, Phase};
use crate::monitor::FileStats;
use crate::progress::{PackedPosition, Packer, Position};
use crate::record::FileId;
use crate::source::Entry;

#[derive(Default)]
pub struct FinishedObjects {
    /// By a hash of the path, which has room for one. A tree never doubles its memory to grow.
    items: BTreeMap<u64, Item>,
    /// How many are not gone.
    present: u64,
    /// Of those, the ones that the status page shows.
    newest: BTreeSet<(Timestamp, u64)>,
    packer: Packer,
    hasher: RandomState,
}

struct Item {
    position: PackedPosition,
    /// The last listing that showed it.
    listed: u32,
}

impl FinishedObjects {
    pub fn present(&self) -> u64 {
        self.present
    }

    pub fn newest(&self) -> impl Iterator<Item = Position> {
        self.newest.iter().map(|(_, hash)| self.items[hash].position.unpack())
    }

    /// Says whether there was room.
    fn put(&mut self, position: &Position, listed: u32) -> bool {
        let hash = self.hasher.hash_one(&*position.path);
        if self.items.contains_key(&hash) {
            return false;
        }
        self.items.insert(hash, Item { position: self.packer.pack(position), listed });
        if position.gone.is_none() {
            self.present += 1;
            self.newest.insert((position.modified, hash));
            if self.newest.len() > FileStats::MAX_SHOWN {
                self.newest.pop_first();
            }
        }
        true
    }

    fn take(&mut self, path: &str) -> Option<(Position, u32)> {
        let hash = self.hasher.hash_one(path);
        let position = Some(self.items.get(&hash)?.position.unpack())
            .filter(|position| *position.path == *path)?;
        self.present -= u64::from(position.gone.is_none());
        self.newest.remove(&(position.modified, hash));
        self.items.remove(&hash).map(|item| (position, item.listed))
    }

    /// Notes that a listing showed an object, if it is here and unchanged.
    pub fn confirm(&mut self, entry: &Entry, listing: u32) -> bool {
        let Some(item) = self.items.get_mut(&self.hasher.hash_one(&*entry.path)) else {
            return false;
        };
        let Position { path, version, gone, .. } = item.position.unpack();
        let is_unchanged = path == entry.path && version == entry.stamp.version && gone.is_none();
        if is_unchanged {
            item.listed = listing;
        }
        is_unchanged
    }
}

impl Tracker {
    /// Packs an object's track if nothing is left to do for it.
    pub(super) fn consider_packing(&mut self, id: FileId) {
        let Some(track) = self.tracks.get(id).filter(|track| !track.position.has_inode()) else {
            return;
        };
        let position = &*track.position;
        let listing = match track.attachment {
            Attachment::Attached { listing } => listing,
            Attachment::Detached { .. } if position.gone.is_some() => 0,
            Attachment::Detached { .. } => return,
        };
        let is_done = matches!(track.phase, Phase::Idle)
            && track.is_committed_to_its_end()
            && !(track.needs_read && track.is_attached())
            && !position.superseded
            && !position.leaving;
        if is_done && self.finished_objects.put(position, listing) {
            self.tracks.remove(id);
        }
    }

    /// Comes before any other look at the tracks of `path`.
    pub(super) fn unpack_object(&mut self, path: &str) {
        if let Some((position, listing)) = self.finished_objects.take(path) {
            self.insert_committed(Box::new(position), listing);
        }
    }

    /// After a complete listing: the objects that it lacked, and those that have been gone for long
    /// enough.
    pub(super) fn unpack_absent_objects(&mut self) {
        let items = self.finished_objects.items.values();
        let unlisted = items.filter(|item| item.listed != self.listing.number());
        let is_due =
            |position: &Position| position.gone.is_none_or(|gone| self.now >= gone + RETENTION);
        let due = unlisted.map(|item| item.position.unpack()).filter(is_due);
        for path in Vec::from_iter(due.map(|position| position.path)) {
            self.unpack_object(&path);
        }
    }
}
