//! What listings tell: which files are there, and which have gone.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::completeness::settles_at;
use super::inspections::Priority;
use super::track::{Attachment, Phase, Step, Track};
use super::{Action, Skipping, Tracker, TrackerSettings};
use crate::progress::Position;
use crate::record::{FileId, Fingerprint};
use crate::source::rotation::{ancestry, is_archive};
use crate::source::{Admission, Entry, ListingExtent};

/// How long the position of a file that is gone is kept.
pub const RETENTION: Duration = Duration::from_secs(7 * 24 * 3600);
/// A listing can miss a file that is being renamed, so one is not enough.
const LISTINGS_UNTIL_GONE: u8 = 2;
/// Without strict order, reads wait this long for the rest of a listing, to begin in order.
const MAX_SORT_WAIT: Duration = Duration::from_secs(1);
/// How long before it became visible an object may have been dated. S3 dates a multipart upload by
/// its beginning.
const MAX_UPLOAD_TIME: Duration = Duration::from_secs(24 * 3600);

pub struct Listing {
    /// Of the listing that is under way, or comes next.
    number: u32,
    /// Entries of a listing are arriving, or the first listing has yet to begin.
    is_receiving: bool,
    /// Since when a listing has shown files whose place in the order is not known yet.
    news_since: Option<Timestamp>,
    sweep: Option<Sweep>,
    skipping: Skipping,
    /// Files of the first listing that `start = "end"` has yet to identify.
    to_skip: BTreeSet<Arc<str>>,
    has_seen_files: bool,
    last_path: Option<Arc<str>>,
    /// Since the last sweep, an error has kept a path or a folder from being looked at.
    has_errors: bool,
    /// Untracked objects that the current listing has not shown yet.
    unconfirmed: BTreeSet<Arc<str>>,
    /// Objects that `after` has removed, and that the current listing may show all the same.
    removed: BTreeSet<Arc<str>>,
}

/// The steps after a complete listing, before any file counts as absent. Each waits for the
/// inspections of the one before.
enum Sweep {
    /// The files that the listing lacked are being looked at.
    Unlisted { witness: Option<Arc<str>> },
    /// The folders of detached tracks are being searched, since a listing shows only the source.
    Searching { witness: Option<Arc<str>> },
    /// A listed file is being looked at again, since a folder can be unmounted after its listing.
    Confirming { witness: Option<Arc<str>> },
}

impl Listing {
    pub fn new(skipping: Skipping, now: Timestamp) -> Self {
        Self {
            number: 1,
            is_receiving: true,
            news_since: Some(now),
            sweep: None,
            skipping,
            to_skip: BTreeSet::new(),
            has_seen_files: false,
            last_path: None,
            has_errors: false,
            unconfirmed: BTreeSet::new(),
            removed: BTreeSet::new(),
        }
    }

    pub fn number(&self) -> u32 {
        self.number
    }

    pub fn is_receiving(&self) -> bool {
        self.is_receiving
    }

    pub fn is_in_progress(&self) -> bool {
        self.is_receiving || self.sweep.is_some()
    }

    pub fn has_news(&self) -> bool {
        self.news_since.is_some()
    }

    pub fn sorts_until(&self) -> Option<Timestamp> {
        self.news_since.map(|since| since + MAX_SORT_WAIT)
    }

    pub fn is_skipping(&self) -> bool {
        self.skipping != Skipping::Nothing
    }

    /// Whether `start = "end"` passes over what a new file holds now.
    pub fn skips(&mut self, entry: &Entry) -> bool {
        let doubt =
            if entry.capabilities.has_exact_time { Duration::ZERO } else { MAX_UPLOAD_TIME };
        self.to_skip.remove(&entry.path)
            || match self.skipping {
                Skipping::Nothing => false,
                Skipping::AllListed => true,
                Skipping::Before(time) => entry.stamp.changed + doubt < time,
            }
    }

    pub fn note_error(&mut self) {
        self.has_errors = true;
    }

    pub fn note_stat(&mut self, path: &str, exists: bool) {
        if let Some(Sweep::Confirming { witness }) = &mut self.sweep {
            witness.take_if(|witness| exists && **witness == *path);
        }
    }

    pub fn note_removal(&mut self, path: Arc<str>, settings: &TrackerSettings) {
        if settings.trusts_listings {
            self.removed.insert(path);
        }
    }
}

impl Tracker {
    pub fn listed(&mut self, entry: Entry) {
        let (listing, path) = (&mut self.listing, entry.path.clone());
        listing.is_receiving = true;
        listing.has_seen_files = true;
        listing.last_path = Some(path.clone());
        listing.unconfirmed.remove(&path);
        if self.finished_objects.confirm(&entry, listing.number) {
            return;
        }
        let mut is_news = entry.admission.is_wanted() && !self.untracked.is_alias(&path);
        if let Some(id) = self.tracks.attached_at(&path).map(|track| track.position.id) {
            self.tracks[id].attachment = Attachment::Attached { listing: self.listing.number };
            if self.is_up_to_date(&self.tracks[id], &entry) {
                return self.consider_packing(id);
            }
            is_news &= self.tracks[id].read_state().is_none();
        }
        if is_news {
            self.listing.news_since.get_or_insert(self.now);
        }
        if self.settings.trusts_listings && !self.listing.removed.remove(&path) {
            return self.take_listed_object(&path, Some(entry));
        }
        if self.listing.skipping == Skipping::AllListed {
            self.listing.to_skip.insert(path.clone());
        }
        // A listing is out of date by the time it gets here.
        let priority = if is_archive(&path) { Priority::Archive } else { Priority::Listed };
        self.inspections.stat(path, priority);
    }

    /// An object is never renamed, so its path and its version say all, with no further request.
    fn take_listed_object(&mut self, path: &Arc<str>, entry: Option<Entry>) {
        self.inspections.invalidate(path);
        self.reconcile(path, entry, false, Fingerprint::default());
    }

    /// Only a complete listing of everything shows that a file is gone.
    pub fn listing_ended(&mut self, extent: ListingExtent, is_complete: bool) {
        self.listing.is_receiving = false;
        if extent == ListingExtent::Recent {
            return;
        }
        if self.listing.skipping == Skipping::AllListed {
            self.listing.skipping = Skipping::Before(self.now);
        }
        let witness = self.listing.last_path.take().filter(|_| !self.settings.trusts_listings);
        if is_complete {
            self.look_for_unlisted();
        } else {
            self.doubt_departures();
        }
        self.listing.sweep = is_complete.then_some(Sweep::Unlisted { witness });
        self.listing.number += 1;
        self.listing.removed.clear();
        self.advance_listing();
    }

    fn look_for_unlisted(&mut self) {
        self.unpack_absent_objects();
        let current = Attachment::Attached { listing: self.listing.number };
        let unlisted =
            self.tracks.iter().filter(|track| track.is_attached() && track.attachment != current);
        let unlisted = BTreeSet::from_iter(unlisted.map(|track| track.position.path.clone()));
        if self.settings.trusts_listings {
            let gone = unlisted.into_iter().chain(std::mem::take(&mut self.listing.unconfirmed));
            gone.for_each(|path| self.take_listed_object(&path, None));
            self.listing.unconfirmed.extend(self.untracked.paths().cloned());
        } else {
            for path in unlisted.into_iter().chain(self.untracked.paths().cloned()) {
                if !self.inspections.is_in_progress(&path) {
                    self.inspections.stat(path, Priority::Listed);
                }
            }
        }
    }

    pub(super) fn advance_listing(&mut self) {
        if !self.listing.is_receiving && !self.inspections.may_find_records() {
            self.listing.news_since = None;
        }
        while self.is_done_inspecting()
            && let Some(sweep) = self.listing.sweep.take()
        {
            self.listing.sweep = self.sweep_on(sweep);
        }
    }

    fn sweep_on(&mut self, sweep: Sweep) -> Option<Sweep> {
        match sweep {
            Sweep::Unlisted { witness } => {
                self.listing.skipping = Skipping::Nothing;
                self.listing.to_skip.clear();
                for id in self.tracks.detached_ids() {
                    let position = &self.tracks[id].position;
                    if position.gone.is_none() {
                        self.searches.request(position);
                    }
                }
                Some(Sweep::Searching { witness })
            }
            Sweep::Searching { witness } => {
                witness.iter().for_each(|path| self.notice(path.clone()));
                Some(Sweep::Confirming { witness })
            }
            Sweep::Confirming { witness } => {
                // A mount point without its file system lists as empty.
                let is_mounted = self.listing.has_seen_files && witness.is_none();
                let has_errors = std::mem::take(&mut self.listing.has_errors);
                if !has_errors && (is_mounted || self.settings.trusts_listings) {
                    self.note_absences();
                    self.confirm_absences();
                } else {
                    self.doubt_departures();
                }
                None
            }
        }
    }

    /// Asks for a second listing if the first missed a file, and no other will come.
    fn confirm_absences(&mut self) {
        let is_missed = |track: &Track| !track.is_attached() && track.position.gone.is_none();
        let listings = self.listing.number - 1;
        if !self.settings.policy.expects_listings
            && !self.settings.trusts_listings
            && listings < LISTINGS_UNTIL_GONE.into()
            && self.tracks.iter().any(is_missed)
        {
            self.listing.is_receiving = true;
            self.actions.push(Action::ListAgain);
        }
    }

    /// The files that seemed to leave their paths may only have been out of sight.
    fn doubt_departures(&mut self) {
        for id in self.tracks.detached_ids() {
            if let Attachment::Detached { since, .. } = &mut self.tracks[id].attachment {
                *since = None;
            }
        }
    }

    /// A file is not absent while another has yet to show whether it is its copy.
    fn note_absences(&mut self) {
        let is_unsettled = |entry: &&Entry| {
            entry.admission != Admission::Unmarked
                && (!self.settings.policy.follows_files
                    || self.now < settles_at(&self.settings, entry))
        };
        let unsettled = self.untracked.waiting().filter(is_unsettled);
        let undecided =
            unsettled.clone().map(|entry| &entry.path).chain(self.inspections.followers());
        let by_inode = unsettled.flat_map(|entry| self.tracks.with_inode(entry.inode));
        let mut awaited = BTreeSet::from_iter(by_inode.map(|track| track.position.id));
        for path in undecided {
            let Some(ancestry) = ancestry(path) else { continue };
            let by_name = ancestry.paths().chain([&**path]).flat_map(|path| self.tracks.at(path));
            let by_stem = ancestry.may_be_moved_copy().then(|| self.tracks.with_stem_of(path));
            awaited.extend(
                by_name.chain(by_stem.into_iter().flatten()).map(|track| track.position.id),
            );
        }
        for &id in self.tracks.detached_ids().difference(&awaited) {
            let position @ Position { path, inode, .. } = &*self.tracks[id].position;
            let is_identified_anew = !position.has_records()
                && self.untracked.get(path).is_some_and(|file| file.entry.inode == *inode);
            if !is_identified_anew {
                self.note_absence(id);
            }
        }
    }

    /// A file that gave no record cannot be recognised in its archive, which is then read in full.
    fn lost_bytes(&self, track @ Track { position, .. }: &Track) -> u64 {
        let is_archived = |path: &Arc<str>| {
            self.tracks.archives_named_after(path).any(|Track { position: archive, .. }| {
                archive.id != position.id && archive.modified >= position.since
            })
        };
        let may_be_archived = !position.has_records()
            && (is_archived(&position.path) || is_archived(position.first_path()));
        if may_be_archived { 0 } else { track.unread() }
    }

    fn note_absence(&mut self, id: FileId) {
        // Objects are not renamed, and listing them again would cost much.
        let is_only_listing =
            !self.settings.policy.expects_listings && self.settings.trusts_listings;
        let track = &mut self.tracks[id];
        let is_at_rest = matches!(track.phase, Phase::Idle | Phase::Following(Step::Waiting, _))
            && !track.has_handle()
            && !track.position.leaving;
        let Track { position, attachment: Attachment::Detached { absences, .. }, .. } = track
        else {
            return;
        };
        match position.gone {
            _ if !is_at_rest => {}
            Some(gone) if self.now >= gone + RETENTION => self.forget(id),
            Some(_) => {}
            None if *absences + 1 < LISTINGS_UNTIL_GONE && !is_only_listing => *absences += 1,
            None => {
                let lost = self.lost_bytes(&self.tracks[id]);
                let track = &mut self.tracks[id];
                if lost > 0 {
                    self.actions.push(Action::Lost(track.position.path.clone(), lost));
                }
                track.position.gone = Some(self.now);
                track.phase = Phase::Idle;
                self.store(id);
            }
        }
    }
}
