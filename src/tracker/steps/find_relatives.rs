//! Gathers the tracks that a file without one may continue or be a copy of.

use std::cmp::Reverse;
use std::path::Path;

use jiff::Timestamp;

use crate::progress::FileState;
use crate::source::rotation::{Ancestry, ancestry, is_archive, is_backup_of};
use crate::source::{Admission, Entry, Inodes};
use crate::tracker::completeness::usual_settle;
use crate::tracker::files::{
    Attachment, Original, Relative, Relatives, Track, UntrackedFile, is_rotation_of,
};
use crate::tracker::state::TrackerState;

/// Each rewrite of a file leaves a position with its inode. Only the latest are tried.
const MAX_OWNERS: usize = 4;
const MAX_SAME_STEM: usize = 16;
/// The most positions that are tried of those that rewrites have left at one path.
const MAX_GENERATIONS: usize = 32;

pub fn find_relatives(tracker: &TrackerState, file: &UntrackedFile) -> Relatives {
    let entry = &file.entry;
    let is_wanted = entry.admission.is_wanted();
    let mut relatives = Relatives { would_be_read: is_wanted, ..Relatives::default() };
    // A position that followed its file to `rejected_to` would have it moved there again.
    let is_rejected = entry.admission == Admission::Excluded
        && tracker
            .settings
            .rejected_to
            .as_ref()
            .is_some_and(|to| Path::new(&*entry.path).starts_with(&**to));
    if entry.capabilities.inodes == Inodes::None || is_rejected {
        return relatives;
    }
    let by_name = ancestry(&entry.path).filter(|_| entry.admission != Admission::Excluded);
    let has_lineage = |ancestry: &&Ancestry| {
        ancestry.paths().any(|path| tracker.tracks.lineage(path).next().is_some())
    };
    let followed = by_name.as_ref().filter(|ancestry| is_wanted || has_lineage(ancestry));
    relatives.would_be_read |= entry.admission == Admission::Outside
        && followed
            .and_then(|ancestry| generation_since(tracker, ancestry))
            .is_some_and(|since| entry.meta.modified >= since);

    let predecessor = tracker.tracks.last_at(&entry.path);
    let is_back =
        |track: &Track| track.position.inode == entry.inode && track.position.has_records();
    if predecessor.is_some_and(is_back) {
        return relatives;
    }
    relatives.has_predecessor = predecessor.is_some();
    relatives.is_held_open = tracker.tracks.with_inode(entry.inode).any(Track::has_handle);
    add_owners(tracker, entry, &mut relatives);
    if let Some(ancestry) = followed {
        relatives.generations = generations(tracker, entry, ancestry);
        let originals = ancestry.originals.iter().filter(|_| relatives.would_be_read);
        relatives.originals = originals.map(|path| original(tracker, path)).collect();
    }
    if let Some(ancestry) = by_name.as_ref().filter(|names| names.may_be_moved_copy()) {
        relatives.same_stem = same_stem(tracker, file, ancestry);
    }
    Relatives { ancestry: by_name, ..relatives }
}

fn relative(tracker: &TrackerState, track: &Track) -> Relative {
    let is_at_end = track.position.state == FileState::Finished || track.has_handle();
    Relative {
        position: track.position.clone(),
        inode: track.inode(),
        handle: track.handle().cloned(),
        is_attached: track.is_attached(),
        is_busy: track.is_busy(),
        is_queued: track.is_queued(),
        is_draining: track.is_draining(),
        is_searched_for: tracker.searches.is_looking_for(&track.position),
        is_verified: track.read_state().is_some_and(|state| state.verified.is_some()),
        is_exhausted: is_at_end && track.position.has_records() && track.unread() == 0,
    }
}

/// A rotated file belongs to the source if it was written after its log was first seen.
fn generation_since(tracker: &TrackerState, ancestry: &Ancestry) -> Option<Timestamp> {
    let lineage = ancestry.originals.iter().flat_map(|path| tracker.tracks.lineage(path));
    // An export that is named like a rotation is taken for one only after the live file has
    // been replaced.
    let has_rotated = |track: &&Track| {
        !ancestry.is_doubtful || track.position.former.is_some() || !track.is_attached()
    };
    lineage.filter(has_rotated).map(|track| track.position.since).min()
}

fn add_owners(tracker: &TrackerState, entry: &Entry, relatives: &mut Relatives) {
    let mut tracks = Vec::from_iter(tracker.tracks.with_inode(entry.inode));
    tracks.sort_by_key(|track| Reverse((track.position.has_records(), track.position.since)));
    let is_elsewhere = |track: &Track| track.position.path != entry.path;
    let is_unique = entry.capabilities.inodes == Inodes::Unique;
    // A link such as `current` can be switched away from a file and back. A file that was
    // rewritten in place has several positions, and old content that comes back is new.
    let has_returned = |track @ Track { position, .. }: &Track| {
        let is_other = |other: &&Track| {
            other.position.id != position.id && other.position.inode == entry.inode
        };
        let is_only_owner = is_unique && !tracks.iter().any(is_other);
        let is_same_file = track.has_handle()
            || position.has_records() && (position.version == entry.meta.version || is_only_owner);
        position.superseded && position.inode == entry.inode && is_same_file
    };
    // Without a record, nothing shows that the file is ours and not the inode's next owner.
    let may_continue = |track @ Track { position, .. }: &Track| {
        // The file that takes the path has the first chance, as it would without a backup.
        let is_backup = !entry.admission.is_selected() && is_backup_of(&entry.path, &position.path);
        let is_held = track.has_handle() && track.inode() == entry.inode;
        match is_elsewhere(track) {
            true if is_backup && !position.superseded => false,
            true => position.has_records() || is_unique || is_held,
            false => has_returned(track),
        }
    };
    let may_have_it = |track: &&&Track| {
        let may_be_there = track.is_attached() || !track.position.superseded;
        is_elsewhere(track) && may_be_there || track.is_busy()
    };
    let owners = tracks.iter().filter(|track| may_continue(track)).take(MAX_OWNERS);
    relatives.owners = owners.map(|track| relative(tracker, track)).collect();
    let other_names = tracks.iter().filter(may_have_it);
    relatives.other_names = other_names.map(|track| relative(tracker, track)).collect();
}

fn generations(tracker: &TrackerState, entry: &Entry, ancestry: &Ancestry) -> Vec<Relative> {
    let is_old_enough = |track: &&Track| {
        track.is_attached()
            || track.has_handle()
            || track.position.gone.is_none_or(|gone| entry.meta.modified <= gone)
    };
    let latest_at = |path| {
        let mut tracks = Vec::from_iter(tracker.tracks.at(path).filter(is_old_enough));
        if tracks.len() > MAX_GENERATIONS {
            tracks.sort_by_key(|track| Reverse((track.is_attached(), track.position.since)));
            tracks.truncate(MAX_GENERATIONS);
        }
        tracks
    };
    ancestry.paths().flat_map(latest_at).map(|track| relative(tracker, track)).collect()
}

fn original(tracker: &TrackerState, path: &str) -> Original {
    Original {
        path: path.into(),
        track: tracker.tracks.attached_at(path).map(|track| relative(tracker, track)),
        is_undecided: tracker.untracked.get(path).is_some(),
        generation_since: ancestry(path).and_then(|names| generation_since(tracker, &names)),
    }
}

fn same_stem(tracker: &TrackerState, file: &UntrackedFile, ancestry: &Ancestry) -> Vec<Relative> {
    let entry = &file.entry;
    let appeared = entry.meta.modified.min(file.first_seen);
    // An archive is begun before its plain file goes, or soon after that file was moved away.
    let has_just_vanished = |track: &Track| {
        let vanished = match track.attachment {
            Attachment::Attached { .. } => None,
            Attachment::Detached { since, .. } => since.or(track.position.gone),
        };
        vanished.is_none_or(|time| appeared <= time + usual_settle(tracker.settings.settle))
    };
    let may_be_original = |track: &&Track| {
        let position = &track.position;
        let is_named_alike = is_archive(&entry.path) || is_rotation_of(ancestry, position);
        is_named_alike
            && !position.compressed
            && position.path != entry.path
            && !ancestry.paths().any(|path| *path == *position.path)
            && position.bookmark.fingerprint.shares_head(&file.head)
            && has_just_vanished(track)
    };
    let mut tracks =
        Vec::from_iter(tracker.tracks.with_stem_of(&entry.path).filter(may_be_original));
    tracks.sort_by_key(|track| {
        let position = &track.position;
        (!position.has_records(), track.is_attached(), Reverse(position.since), position.id)
    });
    tracks.dedup_by_key(|track| track.position.id);
    tracks.truncate(MAX_SAME_STEM);
    tracks.into_iter().map(|track| relative(tracker, track)).collect()
}
