//! The files that have a position, indexed by the ways in which one can be recognised.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::quality::FixedState;

use super::track::Track;
use crate::progress::Position;
use crate::record::FileId;
use crate::source::rotation::{is_archive, stem};
use crate::source::split_path;

/// All tracks of a lane, with their indexes.
#[derive(Default)]
pub struct Tracks {
    /// Boxed, since a table that grows needs its memory twice over.
    all: HashMap<FileId, Box<Track>>,
    attached: HashMap<Arc<str>, FileId>,
    /// By their last path.
    detached: HashMap<Arc<str>, Vec<FileId>>,
    /// By their first path, those that have left it.
    moved: HashMap<Arc<str>, Vec<FileId>>,
    by_inode: BTreeSet<(u64, FileId)>,
    /// Those in plain files, by a hash of the stems of their first and last names.
    by_stem: BTreeSet<(u64, FileId)>,
    /// Those in compressed files, by their name without its folder.
    archives: BTreeSet<(Box<str>, FileId)>,
}

fn inode_keys(track: &Track) -> impl Iterator<Item = (u64, FileId)> {
    let inodes = [track.position.inode, track.tried_inode].into_iter();
    inodes.filter(|&inode| inode != 0).map(|inode| (inode, track.position.id))
}

fn stem_keys(position: &Position) -> impl Iterator<Item = (u64, FileId)> {
    let paths = [Some(&position.path), position.former.as_ref().map(|former| &former.path)];
    let paths =
        paths.into_iter().flatten().filter(|_| position.has_inode() && !is_archive(&position.path));
    paths.map(|path| (hash(stem(path)), position.id))
}

fn archive_key(position: &Position) -> Option<(Box<str>, FileId)> {
    let is_archive = position.has_inode() && is_archive(&position.path);
    is_archive.then(|| (split_path(&position.path).1.into(), position.id))
}

fn hash(stem: &str) -> u64 {
    FixedState::default().hash_one(stem)
}

fn ids_under(index: &BTreeSet<(u64, FileId)>, key: u64) -> impl Iterator<Item = FileId> {
    index.range((key, FileId(0))..=(key, FileId(u64::MAX))).map(|(_, id)| *id)
}

impl Tracks {
    pub fn insert(&mut self, track: Track) {
        let Position { id, path, former, .. } = &*track.position;
        if track.is_attached() {
            self.attached.insert(path.clone(), *id);
        } else {
            self.detached.entry(path.clone()).or_default().push(*id);
        }
        if let Some(former) = former {
            self.moved.entry(former.path.clone()).or_default().push(*id);
        }
        self.by_inode.extend(inode_keys(&track));
        self.by_stem.extend(stem_keys(&track.position));
        self.archives.extend(archive_key(&track.position));
        self.all.insert(*id, Box::new(track));
    }

    pub fn remove(&mut self, id: FileId) -> Track {
        let track = self.all.remove(&id).expect("the id is of a track");
        let unlist = |lists: &mut HashMap<Arc<str>, Vec<FileId>>, path: &str| {
            lists.get_mut(path).into_iter().for_each(|ids| ids.retain(|other| *other != id));
            if lists.get(path).is_some_and(Vec::is_empty) {
                lists.remove(path);
            }
        };
        if track.is_attached() {
            self.attached.remove(&track.position.path);
        } else {
            unlist(&mut self.detached, &track.position.path);
        }
        if let Some(former) = &track.position.former {
            unlist(&mut self.moved, &former.path);
        }
        for key in inode_keys(&track) {
            self.by_inode.remove(&key);
        }
        for key in stem_keys(&track.position) {
            self.by_stem.remove(&key);
        }
        if let Some(key) = archive_key(&track.position) {
            self.archives.remove(&key);
        }
        *track
    }

    /// Changes a track in a way that affects how it is found.
    pub fn reindex(&mut self, id: FileId, change: impl FnOnce(&mut Track)) {
        let mut track = self.remove(id);
        change(&mut track);
        self.insert(track);
    }

    /// Takes a job's position. A job can change the inode, but no path.
    pub fn set_position(&mut self, position: Box<Position>) {
        let id = position.id;
        if self[id].position.inode == position.inode {
            self[id].position = position;
        } else {
            self.reindex(id, |track| track.position = position);
        }
    }

    pub fn get(&self, id: FileId) -> Option<&Track> {
        self.all.get(&id).map(Box::as_ref)
    }

    pub fn get_mut(&mut self, id: FileId) -> Option<&mut Track> {
        self.all.get_mut(&id).map(Box::as_mut)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Track> {
        self.all.values().map(Box::as_ref)
    }

    pub fn attached_at(&self, path: &str) -> Option<&Track> {
        self.attached.get(path).map(|id| &self[*id])
    }

    pub fn with_inode(&self, inode: u64) -> impl Iterator<Item = &Track> {
        ids_under(&self.by_inode, inode).map(|id| &self[id])
    }

    /// The tracks of plain files with a stem that the name in `path` begins with. One may come
    /// twice.
    pub fn with_stem_of(&self, path: &str) -> impl Iterator<Item = &Track> {
        let name = split_path(path).1;
        let whole_stem = stem(path).len();
        let ends = (1..=whole_stem).filter(|&end| name.is_char_boundary(end));
        ends.flat_map(|end| ids_under(&self.by_stem, hash(&name[..end]))).map(|id| &self[id])
    }

    /// The tracks of archives whose name begins with the stem of `path`.
    pub fn archives_named_after(&self, path: &str) -> impl Iterator<Item = &Track> {
        let stem = stem(path);
        let from_stem = self.archives.range((stem.into(), FileId(0))..);
        from_stem.take_while(move |(name, _)| name.starts_with(stem)).map(|(_, id)| &self[*id])
    }

    pub fn detached_at(&self, path: &str) -> impl Iterator<Item = &Track> {
        self.detached.get(path).into_iter().flatten().map(|id| &self[*id])
    }

    /// The detached track that a file at `path` may still continue by name.
    pub fn last_at(&self, path: &str) -> Option<&Track> {
        self.detached_at(path).find(|track| !track.position.superseded)
    }

    pub fn detached_ids(&self) -> BTreeSet<FileId> {
        self.detached.values().flatten().copied().collect()
    }

    /// Every track whose last path is `path`.
    pub fn at(&self, path: &str) -> impl Iterator<Item = &Track> {
        self.attached_at(path).into_iter().chain(self.detached_at(path))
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
