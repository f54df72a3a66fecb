//! Objects that are done with. A bucket can have millions, so they are kept packed until a listing
//! shows a change.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;

use foldhash::quality::RandomState;
use jiff::Timestamp;

use crate::monitor::FileStats;
use crate::progress::{PackedPosition, Packer, Position};
use crate::source::Entry;

/// The packed positions of finished objects.
#[derive(Default)]
pub struct FinishedObjects {
    /// By a hash of the path, which has room for one. A tree never doubles its memory to grow.
    items: BTreeMap<u64, FinishedObject>,
    /// How many are not gone.
    pub present: u64,
    /// Of those, the ones that the status page shows.
    newest: BTreeSet<(Timestamp, u64)>,
    packer: Packer,
    hasher: RandomState,
}

struct FinishedObject {
    position: PackedPosition,
    /// The last listing that showed it.
    listed: u32,
}

impl FinishedObjects {
    pub fn newest(&self) -> impl Iterator<Item = Position> {
        self.newest.iter().map(|(_, hash)| self.items[hash].position.unpack())
    }

    /// The objects that the listing with this number did not show.
    pub fn unlisted(&self, listing: u32) -> impl Iterator<Item = Position> {
        let items = self.items.values().filter(move |item| item.listed != listing);
        items.map(|item| item.position.unpack())
    }

    /// Says whether there was room.
    pub fn put(&mut self, position: &Position, listed: u32) -> bool {
        let hash = self.hasher.hash_one(&*position.path);
        if self.items.contains_key(&hash) {
            return false;
        }
        self.items.insert(hash, FinishedObject { position: self.packer.pack(position), listed });
        if position.gone.is_none() {
            self.present += 1;
            self.newest.insert((position.modified, hash));
            if self.newest.len() > FileStats::MAX_SHOWN {
                self.newest.pop_first();
            }
        }
        true
    }

    pub fn take(&mut self, path: &str) -> Option<(Position, u32)> {
        let hash = self.hasher.hash_one(path);
        let position = Some(self.items.get(&hash)?.position.unpack())
            .filter(|position| *position.path == *path)?;
        self.present -= u64::from(position.gone.is_none());
        self.newest.remove(&(position.modified, hash));
        self.items.remove(&hash).map(|item| (position, item.listed))
    }

    /// Whether the object was seen during the listing with this number, or just before it.
    pub fn was_seen_in(&self, path: &str, listing: u32) -> bool {
        self.items.get(&self.hasher.hash_one(path)).is_some_and(|item| item.listed == listing)
    }

    /// Counts an object as listed if it is here and unchanged, and says whether it is.
    pub fn confirm(&mut self, entry: &Entry, listing: u32) -> bool {
        let Some(item) = self.items.get_mut(&self.hasher.hash_one(&*entry.path)) else {
            return false;
        };
        let Position { path, version, gone, .. } = item.position.unpack();
        let is_unchanged = path == entry.path && version == entry.meta.version && gone.is_none();
        if is_unchanged {
            item.listed = listing;
        }
        is_unchanged
    }
}
