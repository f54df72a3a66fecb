//! The files that have a position, indexed by the ways in which one can be known again.

use std::collections::BTreeSet;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

use crate::progress::{Former, Position, State};
use crate::record::FileId;
use crate::source::{Entry, Handle};

pub struct Track {
    pub position: Box<Position>,
    /// The file is at the position's path, as far as we know. Otherwise it is an orphan.
    pub is_attached: bool,
    pub activity: Activity,
    /// Even if the file looks unchanged.
    pub needs_visit: bool,
    /// A step of `after` failed, and waits for its timer.
    pub is_held_back: bool,
    /// The last listing that showed it.
    pub listed: u32,
    /// Complete listings since it became an orphan.
    pub absences: u8,
    /// The `ending` of the last committed position.
    pub committed: Option<(u64, bool)>,
    /// Of the last file that took its path. Only a visit shows whether the position continues
    /// there.
    pub tried_inode: u64,
    /// The inode of the last file that had to wait until this one was read through its handle.
    pub drained_for: u64,
    /// Dropped when the file is done with, since most files are.
    pub live: Option<Box<Live>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    Idle,
    Queued,
    Visiting,
    /// A step of `after` is queued or running.
    Removing,
}

/// What is remembered between the visits of an unfinished file. A restart may lose it.
#[derive(Clone)]
pub struct Live {
    pub entry: Entry,
    pub handle: Option<Held>,
    /// The version in which this process last saw that the position continues.
    pub verified: Option<u64>,
    /// The greatest size seen while the position continued.
    pub known_size: u64,
    pub skip: Option<Skip>,
    /// Since when the record at this offset has been incomplete.
    pub stuck: Option<(u64, Timestamp)>,
    pub first_noticed: Timestamp,
    pub not_before: Timestamp,
    pub wake: Option<Timestamp>,
    /// The file is shorter than what was read, and its folder has been searched for a copy.
    pub is_short: bool,
}

/// A file that stays open, so that it can still be read after it is deleted.
#[derive(Clone)]
pub struct Held {
    pub file: Arc<dyn Handle>,
    /// Counts towards the limit of open files for as long as it lives.
    pub ticket: Option<Arc<()>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Skip {
    /// This many bytes were there before the first run.
    Existing(u64),
    /// It is a copy of bytes that have been read.
    Copy,
}

impl Live {
    pub fn new(entry: Entry, now: Timestamp) -> Box<Self> {
        let (handle, verified, skip, stuck, wake) = (None, None, None, None, None);
        Box::new(Self {
            entry,
            handle,
            verified,
            known_size: 0,
            skip,
            stuck,
            first_noticed: now,
            not_before: now,
            wake,
            is_short: false,
        })
    }
}

impl Track {
    /// Of the file that the position is, or is about to be tried, in.
    pub fn inode(&self) -> u64 {
        self.live.as_ref().map_or(self.position.inode, |live| live.entry.inode)
    }

    /// The bytes that were seen to be there, and have not been read.
    pub fn unread(&self) -> u64 {
        let known_size = self.live.as_ref().map_or(0, |live| live.known_size);
        self.position.unread_of(known_size.max(self.position.size))
    }

    fn inode_keys(&self) -> impl Iterator<Item = (u64, FileId)> {
        let inodes = [self.position.inode, self.tried_inode].into_iter();
        inodes.filter(|&inode| inode != 0).map(|inode| (inode, self.position.id))
    }

    pub fn handle(&self) -> Option<&dyn Handle> {
        Some(&*self.live.as_ref()?.handle.as_ref()?.file)
    }

    pub fn has_handle(&self) -> bool {
        self.handle().is_some()
    }

    pub fn is_to_be_skipped(&self) -> bool {
        self.live.as_ref().is_some_and(|live| live.skip.is_some())
    }

    pub fn is_spare_copy(&self) -> bool {
        self.live.as_ref().is_some_and(|live| live.skip == Some(Skip::Copy))
    }

    /// It has lost its path, and is about to be read through its handle.
    pub fn is_draining(&self) -> bool {
        !self.is_attached && self.activity == Activity::Queued && self.has_handle()
    }

    /// While it is, nothing else may change the track.
    pub fn is_busy(&self) -> bool {
        matches!(self.activity, Activity::Visiting | Activity::Removing) || self.position.leaving
    }
}

#[derive(Default)]
pub struct Tracks {
    all: HashMap<FileId, Track>,
    attached: HashMap<Arc<str>, FileId>,
    /// By their last path.
    orphans: HashMap<Arc<str>, Vec<FileId>>,
    /// By their first path, those that have left it.
    moved: HashMap<Arc<str>, Vec<FileId>>,
    by_inode: BTreeSet<(u64, FileId)>,
}

impl Tracks {
    pub fn restore(&mut self, position: Box<Position>) {
        let is_attached = !position.superseded
            && position.gone.is_none()
            && !self.attached.contains_key(&position.path);
        let committed = position.ending();
        let needs_visit = !matches!(position.state, State::Finished | State::Failed);
        self.insert(Track {
            position,
            is_attached,
            activity: Activity::Idle,
            needs_visit,
            is_held_back: false,
            listed: 0,
            absences: 0,
            committed,
            tried_inode: 0,
            drained_for: 0,
            live: None,
        });
    }

    fn insert(&mut self, track: Track) {
        let Position { id, path, former, .. } = &*track.position;
        if track.is_attached {
            self.attached.insert(path.clone(), *id);
        } else {
            self.orphans.entry(path.clone()).or_default().push(*id);
        }
        if let Some(former) = former {
            self.moved.entry(former.path.clone()).or_default().push(*id);
        }
        self.by_inode.extend(track.inode_keys());
        self.all.insert(*id, track);
    }

    pub fn remove(&mut self, id: FileId) -> Track {
        let track = self.all.remove(&id).expect("the id is of a track");
        let unlist = |lists: &mut HashMap<Arc<str>, Vec<FileId>>, path: &str| {
            lists.get_mut(path).into_iter().for_each(|ids| ids.retain(|other| *other != id));
            if lists.get(path).is_some_and(Vec::is_empty) {
                lists.remove(path);
            }
        };
        if track.is_attached {
            self.attached.remove(&track.position.path);
        } else {
            unlist(&mut self.orphans, &track.position.path);
        }
        if let Some(former) = &track.position.former {
            unlist(&mut self.moved, &former.path);
        }
        for key in track.inode_keys() {
            self.by_inode.remove(&key);
        }
        track
    }

    /// Changes a track in a way that affects how it is found.
    pub fn reindex(&mut self, id: FileId, change: impl FnOnce(&mut Track)) {
        let mut track = self.remove(id);
        change(&mut track);
        self.insert(track);
    }

    /// Attaches a track to a file that is known to continue it.
    pub fn relocate(&mut self, id: FileId, entry: &Entry) {
        self.reindex(id, |Track { position, is_attached, absences, .. }| {
            if position.former.is_none() && position.path != entry.path {
                position.former =
                    Some(Box::new(Former { path: position.path.clone(), inode: position.inode }));
            }
            (position.path, position.inode) = (entry.path.clone(), entry.inode);
            (position.superseded, position.gone, *is_attached, *absences) = (false, None, true, 0);
        });
    }

    pub fn get_mut(&mut self, id: FileId) -> Option<&mut Track> {
        self.all.get_mut(&id)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Track> {
        self.all.values()
    }

    pub fn attached_at(&self, path: &str) -> Option<FileId> {
        self.attached.get(path).copied()
    }

    pub fn with_inode(&self, inode: u64) -> impl Iterator<Item = &Track> {
        let from_inode = self.by_inode.range((inode, FileId::default())..);
        from_inode.take_while(move |(other, _)| *other == inode).map(|(_, id)| &self[*id])
    }

    pub fn orphans_at(&self, path: &str) -> impl Iterator<Item = &Track> {
        self.orphans.get(path).into_iter().flatten().map(|id| &self[*id])
    }

    pub fn orphan_ids(&self) -> BTreeSet<FileId> {
        self.orphans.values().flatten().copied().collect()
    }

    /// Every track whose last path is `path`.
    pub fn at(&self, path: &str) -> impl Iterator<Item = &Track> {
        self.attached_at(path).map(|id| &self[id]).into_iter().chain(self.orphans_at(path))
    }

    /// Every track that has or had `path`.
    pub fn lineage(&self, path: &str) -> impl Iterator<Item = &Track> {
        self.at(path).chain(self.moved.get(path).into_iter().flatten().map(|id| &self[*id]))
    }
}

impl Index<FileId> for Tracks {
    type Output = Track;

    fn index(&self, id: FileId) -> &Track {
        &self.all[&id]
    }
}

impl IndexMut<FileId> for Tracks {
    fn index_mut(&mut self, id: FileId) -> &mut Track {
        self.get_mut(id).expect("the id is of a track")
    }
}
