//! Gathers the tracks that a file without one may continue or be a copy of.
//!
//! A job compares the file with a snapshot of them. Its answer counts only if the same snapshot
//! could still be taken when the job ends.

use std::cmp::Reverse;
use std::sync::Arc;

use jiff::Timestamp;

use super::completeness::usual_settle;
use super::track::{Attachment, Track};
use super::{Tracker, Untracked};
use crate::progress::{FileState, Position};
use crate::record::FileId;
use crate::source::rotation::{Ancestry, ancestry, is_archive, is_backup_of};
use crate::source::{Admission, Entry, Inodes, SourceFile, split_path};

/// Each rewrite of a file leaves a position with its inode. Only the latest are tried.
const MAX_OWNERS: usize = 4;
const MAX_NAMESAKES: usize = 16;
/// Of the positions that rewrites have left at one path.
const MAX_GENERATIONS: usize = 32;

/// A track as it was when an identification began.
#[derive(Clone)]
pub struct Candidate {
    pub position: Box<Position>,
    pub inode: u64,
    pub handle: Option<Arc<dyn SourceFile>>,
    pub is_attached: bool,
    pub is_busy: bool,
    pub is_queued: bool,
    pub is_draining: bool,
    pub is_searched_for: bool,
    pub is_verified: bool,
    /// It was read to the end that it had when it was last seen.
    pub is_exhausted: bool,
}

/// A path of which the file may be a copy.
pub struct Original {
    pub path: String,
    pub track: Option<Candidate>,
    /// It has no track, but may get one.
    pub is_undecided: bool,
    /// A file there that was modified from this time on is a generation of a log that is read.
    pub generation_since: Option<Timestamp>,
}

#[derive(Default)]
pub struct Relatives {
    /// The file is read as a new one if it continues no position.
    pub would_be_read: bool,
    /// Nothing if the name shows no rotation or compression that matters.
    pub ancestry: Option<Ancestry>,
    /// Tracks with the file's inode that may still have it under another name.
    pub other_names: Vec<Candidate>,
    /// Tracks with its inode that it may continue, the likeliest first.
    pub owners: Vec<Candidate>,
    pub originals: Vec<Original>,
    /// Tracks at the paths that rotation may have taken it from.
    pub generations: Vec<Candidate>,
    /// Plain files in any folder from which an archive or a rotated copy may have been made.
    pub namesakes: Vec<Candidate>,
    /// A detached track has its path.
    pub has_predecessor: bool,
    /// A track holds its inode open.
    pub is_held_open: bool,
}

impl Relatives {
    pub fn candidates(&self) -> impl Iterator<Item = &Candidate> {
        let originals = self.originals.iter().filter_map(|original| original.track.as_ref());
        let lists = [&self.other_names, &self.owners, &self.generations, &self.namesakes];
        lists.into_iter().flatten().chain(originals)
    }

    pub fn find(&self, id: FileId) -> Option<&Candidate> {
        self.candidates().find(|candidate| candidate.position.id == id)
    }

    /// Whether the path alone decides.
    pub fn is_empty(&self) -> bool {
        self.originals.is_empty() && self.candidates().next().is_none()
    }

    /// Whether an answer that was found for `self` holds for `now` too. A position that has only
    /// moved on changes no answer except that it continues, or else a busy log would make each
    /// comparison of its archives void.
    pub fn still_holds(&self, now: &Self) -> bool {
        fn facts(candidate: &Candidate) -> impl PartialEq {
            let Candidate { position, inode, is_attached, handle, .. } = candidate;
            let Position { id, path, superseded, leaving, .. } = &**position;
            let without_records = (!position.has_records()).then_some(handle.is_some());
            (id, path, superseded, leaving, inode, is_attached, without_records)
        }
        self.would_be_read == now.would_be_read
            && self.has_predecessor == now.has_predecessor
            && self.candidates().map(facts).eq(now.candidates().map(facts))
    }

    /// A track whose first records may have been sent since the snapshot, without a report so far.
    pub fn unreported(&self) -> Option<FileId> {
        let is_unreported = |track: &&Candidate| track.is_busy && !track.position.has_records();
        self.candidates().find(is_unreported).map(|track| track.position.id)
    }
}

impl Tracker {
    pub(super) fn relatives(&self, file: &Untracked) -> Relatives {
        let entry = &file.entry;
        let is_wanted = entry.admission.is_wanted();
        let mut relatives = Relatives { would_be_read: is_wanted, ..Relatives::default() };
        if entry.capabilities.inodes == Inodes::None {
            return relatives;
        }
        let by_name = ancestry(&entry.path).filter(|_| entry.admission != Admission::Excluded);
        let has_lineage = |ancestry: &&Ancestry| {
            ancestry.paths().any(|path| self.tracks.lineage(path).next().is_some())
        };
        let followed = by_name.as_ref().filter(|ancestry| is_wanted || has_lineage(ancestry));
        relatives.would_be_read |= entry.admission == Admission::Outside
            && followed
                .and_then(|ancestry| self.generation_since(ancestry))
                .is_some_and(|since| entry.stamp.modified >= since);

        let predecessor = self.tracks.last_at(&entry.path);
        let is_back =
            |track: &Track| track.position.inode == entry.inode && track.position.has_records();
        if predecessor.is_some_and(is_back) {
            return relatives;
        }
        relatives.has_predecessor = predecessor.is_some();
        relatives.is_held_open = self.tracks.with_inode(entry.inode).any(Track::has_handle);
        self.add_owners(entry, &mut relatives);
        if let Some(ancestry) = followed {
            self.add_generations(entry, ancestry, &mut relatives);
        }
        if let Some(ancestry) = by_name.as_ref().filter(|names| names.may_be_moved_copy()) {
            self.add_namesakes(file, ancestry, &mut relatives);
        }
        Relatives { ancestry: by_name, ..relatives }
    }

    fn candidate(&self, track: &Track) -> Candidate {
        let is_at_end = track.position.state == FileState::Finished || track.has_handle();
        Candidate {
            position: track.position.clone(),
            inode: track.inode(),
            handle: track.handle().cloned(),
            is_attached: track.is_attached(),
            is_busy: track.is_busy(),
            is_queued: track.is_queued(),
            is_draining: track.is_draining(),
            is_searched_for: self.searches.is_looking_for(&track.position),
            is_verified: track.read_state().is_some_and(|state| state.verified.is_some()),
            is_exhausted: is_at_end && track.position.has_records() && track.unread() == 0,
        }
    }

    /// A rotated file belongs to the source if it was written after its log was first seen.
    fn generation_since(&self, ancestry: &Ancestry) -> Option<Timestamp> {
        let lineage = ancestry.originals.iter().flat_map(|path| self.tracks.lineage(path));
        // An export that is named like a rotation is taken for one only after the live file has
        // been replaced.
        let has_rotated = |track: &&Track| {
            !ancestry.is_doubtful || track.position.former.is_some() || !track.is_attached()
        };
        lineage.filter(has_rotated).map(|track| track.position.since).min()
    }

    fn add_owners(&self, entry: &Entry, relatives: &mut Relatives) {
        let mut tracks = Vec::from_iter(self.tracks.with_inode(entry.inode));
        tracks.sort_by_key(|track| Reverse((track.position.has_records(), track.position.since)));
        let is_elsewhere = |track: &Track| track.position.path != entry.path;
        let is_unique = entry.capabilities.inodes == Inodes::Unique;
        // A link such as `current` can be switched away from a file and back. A file that was
        // rewritten in place has several positions, and going back to old content is news.
        let has_returned = |track @ Track { position, .. }: &Track| {
            let is_other = |other: &&Track| {
                other.position.id != position.id && other.position.inode == entry.inode
            };
            let is_only_owner = is_unique && !tracks.iter().any(is_other);
            let is_same_file = track.has_handle()
                || position.has_records()
                    && (position.version == entry.stamp.version || is_only_owner);
            position.superseded && position.inode == entry.inode && is_same_file
        };
        // Without a record, nothing shows that the file is ours and not the inode's next owner.
        let may_continue = |track: &&&Track| match is_elsewhere(track) {
            // The file that takes the path has the first chance, as it would without a backup.
            true if !entry.admission.is_selected()
                && is_backup_of(&entry.path, &track.position.path)
                && !track.position.superseded =>
            {
                false
            }
            true => {
                track.position.has_records()
                    || is_unique
                    || track.has_handle() && track.inode() == entry.inode
            }
            false => has_returned(track),
        };
        let may_have_it = |track: &&&Track| {
            let may_be_there = track.is_attached() || !track.position.superseded;
            is_elsewhere(track) && may_be_there || track.is_busy()
        };
        let owners = tracks.iter().filter(may_continue).take(MAX_OWNERS);
        relatives.owners = owners.map(|track| self.candidate(track)).collect();
        let other_names = tracks.iter().filter(may_have_it);
        relatives.other_names = other_names.map(|track| self.candidate(track)).collect();
    }

    fn add_generations(&self, entry: &Entry, ancestry: &Ancestry, relatives: &mut Relatives) {
        let is_old_enough = |track: &&Track| {
            track.is_attached()
                || track.has_handle()
                || track.position.gone.is_none_or(|gone| entry.stamp.modified <= gone)
        };
        let latest_at = |path| {
            let mut tracks = Vec::from_iter(self.tracks.at(path).filter(is_old_enough));
            if tracks.len() > MAX_GENERATIONS {
                tracks.sort_by_key(|track| Reverse((track.is_attached(), track.position.since)));
                tracks.truncate(MAX_GENERATIONS);
            }
            tracks
        };
        relatives.generations =
            ancestry.paths().flat_map(latest_at).map(|track| self.candidate(track)).collect();
        let original = |path: &String| Original {
            path: path.clone(),
            track: self.tracks.attached_at(path).map(|track| self.candidate(track)),
            is_undecided: self.untracked.get(path).is_some(),
            generation_since: crate::source::rotation::ancestry(path)
                .and_then(|ancestry| self.generation_since(&ancestry)),
        };
        if relatives.would_be_read {
            relatives.originals = ancestry.originals.iter().map(original).collect();
        }
    }

    fn add_namesakes(&self, file: &Untracked, ancestry: &Ancestry, relatives: &mut Relatives) {
        let entry = &file.entry;
        let appeared = entry.stamp.modified.min(file.first_seen);
        // An archive is begun before its plain file goes, or soon after that file was moved away.
        let has_just_vanished = |track: &Track| {
            let vanished = match track.attachment {
                Attachment::Attached { .. } => None,
                Attachment::Detached { since, .. } => since.or(track.position.gone),
            };
            vanished.is_none_or(|time| appeared <= time + usual_settle(self.settings.settle))
        };
        let may_be_original = |track: &&Track| {
            let position = &track.position;
            let is_named_alike = is_archive(&entry.path) || ancestry.is_rotation_of(position);
            is_named_alike
                && !position.compressed
                && position.path != entry.path
                && !ancestry.paths().any(|path| *path == *position.path)
                && position.bookmark.fingerprint.shares_head(&file.head)
                && has_just_vanished(track)
        };
        let mut tracks =
            Vec::from_iter(self.tracks.with_stem_of(&entry.path).filter(may_be_original));
        tracks.sort_by_key(|track| {
            let position = &track.position;
            (!position.has_records(), track.is_attached(), Reverse(position.since), position.id)
        });
        tracks.dedup_by_key(|track| track.position.id);
        tracks.truncate(MAX_NAMESAKES);
        relatives.namesakes = tracks.into_iter().map(|track| self.candidate(track)).collect();
    }
}

impl Ancestry {
    /// Whether the name is surely a rotation name of a file that a position is or was in, whatever
    /// the folders are.
    pub(super) fn is_rotation_of(&self, position: &Position) -> bool {
        let name = |path| split_path(path).1;
        let is_named =
            |log| [&position.path, position.first_path()].iter().any(|own| name(own) == name(log));
        self.live_log().is_some_and(is_named)
    }
}
