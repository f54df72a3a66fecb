//! What listings tell: which files are there, and which have gone.

use super::tracks::Activity;
use super::{Action, RETENTION, Skipping, Tracker};
use crate::progress::Position;
use crate::record::FileId;
use crate::source::rotation::ancestry;
use crate::source::{Admission, Entry};
use std::collections::BTreeSet;
use std::sync::Arc;

/// A listing can miss a file that is being renamed, so one is not enough.
const LISTINGS_UNTIL_GONE: u8 = 2;

impl Tracker {
    pub fn listed(&mut self, entry: Entry) {
        (self.has_seen_files, self.last_listed) = (true, Some(entry.path.clone()));
        self.unconfirmed.remove(&entry.path);
        if self.shelf.confirm(&entry, self.listing) {
            return;
        }
        if let Some(id) = self.tracks.attached_at(&entry.path) {
            self.tracks[id].listed = self.listing;
            if self.is_up_to_date(id, &entry) {
                return self.consider_shelving(id);
            }
        }
        if self.source.is_service() && !self.removed.remove(&entry.path) {
            self.reconcile(&entry.path.clone(), Some(entry));
        } else {
            // A listing is old news by the time it gets here.
            self.pending.push(entry.path);
        }
        self.look_at_pending();
    }

    /// Ends a listing of everything. Only a complete one shows that a file is gone.
    pub fn listing_ended(&mut self, is_complete: bool) {
        if is_complete {
            self.look_for_unlisted();
            self.search_for_orphans();
            if !self.has_blind_spots && self.is_source_there() {
                self.note_absences();
            }
            self.skipping = Skipping::Nothing;
        } else if self.skipping == Skipping::AllListed {
            self.skipping = Skipping::Before(self.now);
        }
        (self.listing, self.last_listed, self.has_blind_spots) = (self.listing + 1, None, false);
        self.removed.clear();
    }

    fn look_for_unlisted(&mut self) {
        self.unshelve_absent();
        let unlisted =
            self.tracks.iter().filter(|track| track.is_attached && track.listed != self.listing);
        let unlisted = BTreeSet::from_iter(unlisted.map(|track| track.position.path.clone()));
        if self.source.is_service() {
            // Objects are never renamed, so the listing can be believed, and no request is needed.
            let gone = unlisted.into_iter().chain(std::mem::take(&mut self.unconfirmed));
            gone.for_each(|path| self.reconcile(&path, None));
            self.unconfirmed.extend(self.waiting.keys().cloned());
        } else {
            self.pending.extend(unlisted.into_iter().chain(self.waiting.keys().cloned()));
        }
        self.look_at_pending();
    }

    /// A mount point without its file system lists as empty, and a folder can go after its listing.
    fn is_source_there(&self) -> bool {
        let is_there = |path: &Arc<str>| matches!(self.source.stat(path), Ok(Some(_)));
        self.source.is_service()
            || self.has_seen_files && self.last_listed.as_ref().is_none_or(is_there)
    }

    /// A file is not absent while another has yet to show whether it is its copy.
    fn note_absences(&mut self) {
        let unclear = self
            .waiting
            .values()
            .filter(|entry| entry.admission != Admission::Unmarked && !self.has_rested(entry));
        let inodes: BTreeSet<_> = unclear.clone().map(|entry| entry.inode).collect();
        let undecided = unclear.map(|entry| &entry.path).chain(self.schedule.followers());
        let ancestries: Vec<_> =
            undecided.filter_map(|path| Some((path.clone(), ancestry(path)?))).collect();
        let awaited: BTreeSet<_> = ancestries
            .iter()
            .flat_map(|(path, ancestry)| ancestry.paths().chain([&**path]))
            .collect();
        for id in self.tracks.orphan_ids() {
            let position @ Position { path, inode, .. } = &*self.tracks[id].position;
            let is_judged_anew = self.waiting.get(path).is_some_and(|entry| entry.inode == *inode)
                && !position.has_records();
            if !is_judged_anew
                && !awaited.contains(&**path)
                && (*inode == 0 || !inodes.contains(inode))
            {
                self.note_absence(id);
            }
        }
    }

    fn note_absence(&mut self, id: FileId) {
        let track = &mut self.tracks[id];
        match track.position.gone {
            _ if track.activity != Activity::Idle
                || track.has_handle()
                || track.position.leaving => {}
            Some(gone) if self.now >= gone + RETENTION => self.forget(id),
            Some(_) => {}
            None if track.absences + 1 < LISTINGS_UNTIL_GONE => track.absences += 1,
            None => {
                let lost = track.unread();
                self.actions
                    .extend((lost > 0).then(|| Action::Lost(track.position.path.clone(), lost)));
                (track.position.gone, track.live) = (Some(self.now), None);
                self.store(id);
            }
        }
    }
}
