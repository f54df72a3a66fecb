//! What listings tell: which files are there, and which have gone.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::reconcile::reconcile;
use super::schedule::consider_packing;
use crate::progress::Position;
use crate::record::{FileId, Fingerprint};
use crate::source::rotation::{ancestry, is_archive};
use crate::source::{Admission, Entry, ListingExtent};
use crate::tracker::Skipping;
use crate::tracker::completeness::settles_at;
use crate::tracker::files::{AbsenceCheck, Attachment, Phase, Step, Track};
use crate::tracker::queues::Priority;
use crate::tracker::state::{Action, TrackerState};

/// How long the position of a file that is gone is kept.
const RETENTION: Duration = Duration::from_secs(7 * 24 * 3600);
/// A listing can miss a file that is being renamed, so one is not enough.
const LISTINGS_UNTIL_GONE: u8 = 2;

pub fn listed(tracker: &mut TrackerState, entry: Entry) {
    let (listing, path) = (&mut tracker.listing, entry.path.clone());
    listing.is_receiving = true;
    listing.has_seen_files = true;
    listing.last_path = Some(path.clone());
    listing.unconfirmed.remove(&path);
    if tracker.finished_objects.confirm(&entry, listing.number) {
        return;
    }
    // After a notification, the tracker may know a newer state than this listing does.
    let current = Attachment::Attached { listing: listing.number };
    let may_be_outdated = tracker.finished_objects.was_seen_in(&path, listing.number)
        || tracker.tracks.attached_at(&path).is_some_and(|track| track.attachment == current);
    let mut is_new = entry.admission.is_wanted() && !tracker.untracked.is_alias(&path);
    if let Some(id) = tracker.tracks.attached_at(&path).map(|track| track.position.id) {
        tracker.tracks[id].attachment = current;
        if tracker.is_up_to_date(&tracker.tracks[id], &entry) {
            return consider_packing(tracker, id);
        }
        is_new &= tracker.tracks[id].read_state().is_none();
    } else if entry.admission.is_selected()
        && tracker.settings.ignores(&entry, tracker.now)
        && !tracker.listing.would_skip(&entry)
    {
        tracker.listing.ignored_so_far += 1;
        if !may_continue_a_track(tracker, &entry) {
            return;
        }
    }
    if is_new {
        tracker.listing.sorts_since.get_or_insert(tracker.now);
    }
    if tracker.settings.trusts_listings
        && !tracker.listing.removed.remove(&path)
        && !may_be_outdated
    {
        return take_listed_object(tracker, &path, Some(entry));
    }
    if tracker.listing.skipping == Skipping::AllListed {
        tracker.listing.to_skip.insert(path.clone());
    }
    // A listing is out of date by the time it gets here.
    let priority = if is_archive(&path) { Priority::Archive } else { Priority::Listed };
    tracker.inspections.stat(path, priority);
}

/// An old file is looked at only if it may hold the rest of one that was begun.
fn may_continue_a_track(tracker: &TrackerState, entry: &Entry) -> bool {
    let tracks = &tracker.tracks;
    let is_rotated =
        || ancestry(&entry.path).is_some() && tracks.with_stem_of(&entry.path).next().is_some();
    tracks.at(&entry.path).chain(tracks.with_inode(entry.inode)).next().is_some()
        || tracker.untracked.get(&entry.path).is_some()
        || is_rotated()
}

/// An object is never renamed, so its path and its version say all, with no further request.
fn take_listed_object(tracker: &mut TrackerState, path: &Arc<str>, entry: Option<Entry>) {
    tracker.inspections.invalidate(path);
    reconcile(tracker, path, entry, false, Fingerprint::default());
}

/// Only a complete listing of everything shows that a file is gone.
pub fn listing_ended(tracker: &mut TrackerState, extent: ListingExtent, is_complete: bool) {
    tracker.listing.is_receiving = false;
    let ignored = std::mem::take(&mut tracker.listing.ignored_so_far);
    if extent == ListingExtent::Recent {
        return;
    }
    tracker.listing.ignored = ignored;
    if tracker.listing.skipping == Skipping::AllListed {
        let is_service = tracker.settings.trusts_listings;
        let time = if is_service { tracker.listing.first_began } else { tracker.now };
        tracker.listing.skipping = Skipping::Before(time);
    }
    let listed = tracker.listing.last_path.take().filter(|_| !tracker.settings.trusts_listings);
    if is_complete {
        look_for_unlisted(tracker);
    } else {
        doubt_departures(tracker);
    }
    tracker.listing.absence_check = is_complete.then_some(AbsenceCheck::Unlisted { listed });
    tracker.listing.number += 1;
    tracker.listing.removed.clear();
    advance_listing(tracker);
}

fn look_for_unlisted(tracker: &mut TrackerState) {
    // A packed object is looked at if the listing lacked it, or if its position has expired.
    let is_due =
        |position: &Position| position.gone.is_none_or(|gone| tracker.now >= gone + RETENTION);
    let due = tracker.finished_objects.unlisted(tracker.listing.number).filter(is_due);
    for path in Vec::from_iter(due.map(|position| position.path)) {
        tracker.unpack_object(&path);
    }
    let current = Attachment::Attached { listing: tracker.listing.number };
    let unlisted =
        tracker.tracks.iter().filter(|track| track.is_attached() && track.attachment != current);
    let unlisted = BTreeSet::from_iter(unlisted.map(|track| track.position.path.clone()));
    if tracker.settings.trusts_listings {
        let gone = unlisted.into_iter().chain(std::mem::take(&mut tracker.listing.unconfirmed));
        gone.for_each(|path| take_listed_object(tracker, &path, None));
        tracker.listing.unconfirmed.extend(tracker.untracked.paths().cloned());
    } else {
        for path in unlisted.into_iter().chain(tracker.untracked.paths().cloned()) {
            if !tracker.inspections.is_in_progress(&path) {
                tracker.inspections.stat(path, Priority::Listed);
            }
        }
    }
}

pub fn advance_listing(tracker: &mut TrackerState) {
    if !tracker.listing.is_receiving && !tracker.inspections.may_find_records() {
        tracker.listing.sorts_since = None;
    }
    while tracker.is_done_inspecting()
        && let Some(check) = tracker.listing.absence_check.take()
    {
        tracker.listing.absence_check = next_check(tracker, check);
    }
}

fn next_check(tracker: &mut TrackerState, check: AbsenceCheck) -> Option<AbsenceCheck> {
    match check {
        AbsenceCheck::Unlisted { listed } => {
            tracker.listing.skipping = Skipping::Nothing;
            tracker.listing.to_skip.clear();
            for id in tracker.tracks.detached_ids() {
                let position = &tracker.tracks[id].position;
                if position.gone.is_none() {
                    tracker.searches.request(position);
                }
            }
            Some(AbsenceCheck::Searching { listed })
        }
        AbsenceCheck::Searching { listed } => {
            listed.iter().for_each(|path| tracker.notice(path.clone()));
            Some(AbsenceCheck::Confirming { listed })
        }
        AbsenceCheck::Confirming { listed } => {
            // A mount point without its file system lists as empty.
            let is_mounted = tracker.listing.has_seen_files && listed.is_none();
            let has_errors = std::mem::take(&mut tracker.listing.has_errors);
            if !has_errors && (is_mounted || tracker.settings.trusts_listings) {
                count_absences(tracker);
                confirm_absences(tracker);
            } else {
                doubt_departures(tracker);
            }
            None
        }
    }
}

/// Asks for a second listing if the first missed a file, and no other will come.
fn confirm_absences(tracker: &mut TrackerState) {
    let is_missed = |track: &Track| !track.is_attached() && track.position.gone.is_none();
    let listings = tracker.listing.number - 1;
    if !tracker.settings.policy.expects_listings
        && !tracker.settings.trusts_listings
        && listings < LISTINGS_UNTIL_GONE.into()
        && tracker.tracks.iter().any(is_missed)
    {
        tracker.listing.is_receiving = true;
        tracker.actions.push(Action::ListAgain);
    }
}

/// The files that seemed to leave their paths may only have been out of sight.
fn doubt_departures(tracker: &mut TrackerState) {
    for id in tracker.tracks.detached_ids() {
        if let Attachment::Detached { since, .. } = &mut tracker.tracks[id].attachment {
            *since = None;
        }
    }
}

/// A file is not absent while another has yet to show whether it is its copy.
fn count_absences(tracker: &mut TrackerState) {
    let is_unsettled = |entry: &&Entry| {
        entry.admission != Admission::Unmarked
            && (!tracker.settings.policy.follows_files
                || tracker.now < settles_at(&tracker.settings, entry))
    };
    let unsettled = tracker.untracked.waiting().filter(is_unsettled);
    let undecided = unsettled.clone().map(|entry| &entry.path).chain(tracker.inspections.waiters());
    let by_inode = unsettled.flat_map(|entry| tracker.tracks.with_inode(entry.inode));
    let mut awaited = BTreeSet::from_iter(by_inode.map(|track| track.position.id));
    for path in undecided {
        let Some(ancestry) = ancestry(path) else { continue };
        let by_name = ancestry.paths().chain([&**path]).flat_map(|path| tracker.tracks.at(path));
        let by_stem = ancestry.may_be_moved_copy().then(|| tracker.tracks.with_stem_of(path));
        awaited.extend(by_name.chain(by_stem.into_iter().flatten()).map(|track| track.position.id));
    }
    for &id in tracker.tracks.detached_ids().difference(&awaited) {
        let position @ Position { path, inode, .. } = &*tracker.tracks[id].position;
        let is_identified_anew = !position.has_records()
            && tracker.untracked.get(path).is_some_and(|file| file.entry.inode == *inode);
        if !is_identified_anew {
            count_absence(tracker, id);
        }
    }
}

/// A file that gave no record cannot be recognised in its archive, which is then read in full.
fn lost_bytes(tracker: &TrackerState, track @ Track { position, .. }: &Track) -> u64 {
    let is_archived = |path: &Arc<str>| {
        tracker.tracks.archives_named_after(path).any(|Track { position: archive, .. }| {
            archive.id != position.id && archive.modified >= position.since
        })
    };
    let may_be_archived = !position.has_records()
        && (is_archived(&position.path) || is_archived(position.first_path()));
    if may_be_archived { 0 } else { track.unread() }
}

fn count_absence(tracker: &mut TrackerState, id: FileId) {
    // Objects are not renamed, and listing them again would cost much.
    let is_only_listing =
        !tracker.settings.policy.expects_listings && tracker.settings.trusts_listings;
    let track = &mut tracker.tracks[id];
    let is_at_rest = matches!(track.phase, Phase::Idle | Phase::Following(Step::Waiting, _))
        && !track.has_handle()
        && !track.position.leaving;
    let Track { position, attachment: Attachment::Detached { absences, .. }, .. } = track else {
        return;
    };
    match position.gone {
        _ if !is_at_rest => {}
        Some(gone) if tracker.now >= gone + RETENTION => tracker.forget(id),
        Some(_) => {}
        None if *absences + 1 < LISTINGS_UNTIL_GONE && !is_only_listing => *absences += 1,
        None => {
            let lost = lost_bytes(tracker, &tracker.tracks[id]);
            let track = &mut tracker.tracks[id];
            if lost > 0 {
                tracker.actions.push(Action::Lost(track.position.path.clone(), lost));
            }
            track.position.gone = Some(tracker.now);
            track.phase = Phase::Idle;
            tracker.store(id);
        }
    }
}
