//! What the tracker shows of itself. Only what is committed counts.

use std::sync::Arc;

use super::Tracker;
use super::checkpoint::Checkpoint;
use super::track::{Phase, Step, Track};
use crate::monitor::{FileRow, FileStats};
use crate::progress::FileState;
use crate::source::{Admission, Entry};

impl Tracker {
    pub fn file_stats(&self) -> FileStats {
        let mut file_stats = FileStats::default();
        let mut shown = Vec::new();
        for track in self.tracks.iter() {
            if track.has_backlog() {
                let since = track
                    .read_state()
                    .map_or(track.position.modified, |state| state.entry.stamp.changed);
                file_stats
                    .add_backlog(track.size().saturating_sub(track.committed.stored_offset), since);
            }
            if !track.is_attached() {
                continue;
            }
            let state = track.shown_state();
            file_stats.files[state as usize] += 1;
            shown.push((FileStats::rank(state, track.position.modified), track));
            if shown.len() >= 4 * FileStats::MAX_SHOWN {
                shown.select_nth_unstable_by_key(FileStats::MAX_SHOWN, |(rank, _)| *rank);
                shown.truncate(FileStats::MAX_SHOWN);
            }
        }
        for entry in self.waiting_files() {
            file_stats.files[FileState::Waiting as usize] += 1;
            if entry.admission == Admission::Unmarked {
                file_stats.add_backlog(entry.stamp.size, entry.stamp.changed);
            }
        }
        file_stats.files[FileState::Finished as usize] += self.finished_objects.present();
        let objects = self.finished_objects.newest().map(|position| FileRow::from(&position));
        let waiting = self.waiting_files().take(FileStats::MAX_SHOWN).map(|entry| FileRow {
            path: entry.path.clone(),
            size: entry.stamp.size,
            modified: entry.stamp.modified,
            ..FileRow::default()
        });
        file_stats
            .show(shown.into_iter().map(|(_, track)| track.row()).chain(objects).chain(waiting));
        file_stats
    }

    /// The files that are not complete, with the reason for each.
    pub fn unfinished(&self) -> Vec<(Arc<str>, &'static str)> {
        let is_unsettled = |track: &&Track| {
            track.is_attached()
                && track.read_state().is_some_and(|state| state.failing_since.is_none())
        };
        let tracked = self.tracks.iter().filter(is_unsettled).filter_map(Track::read_state);
        let reason = |entry: &Entry| match entry.admission {
            Admission::Unmarked => (entry.path.clone(), "its done_marker is missing"),
            _ => (entry.path.clone(), "it has not settled, or a process has it open for writing"),
        };
        let mut files = Vec::from_iter(
            tracked.map(|state| &state.entry).chain(self.waiting_files()).map(reason),
        );
        files.sort();
        files
    }

    fn waiting_files(&self) -> impl Iterator<Item = &Entry> {
        self.untracked.waiting().filter(|entry| entry.admission.is_selected())
    }
}

impl Track {
    fn size(&self) -> u64 {
        self.read_state().map_or(self.position.size, |state| state.entry.stamp.size)
    }

    fn has_uncommitted_bytes(&self) -> bool {
        self.committed.checkpoint != Checkpoint::of(&self.position)
    }

    /// Bytes that were looked at and wait for their line end are not a backlog.
    fn has_backlog(&self) -> bool {
        let has_unread_bytes = match &self.phase {
            Phase::Following(Step::Waiting, state) => {
                self.is_attached() && state.verified != Some(state.entry.stamp.version)
            }
            Phase::Following(Step::Queued | Step::Running, _) => self.is_attached(),
            Phase::Idle | Phase::Removing(_) => false,
        };
        has_unread_bytes || self.has_uncommitted_bytes()
    }

    fn shown_state(&self) -> FileState {
        let is_begun = matches!(self.phase, Phase::Following(Step::Running, _));
        match self.committed.state {
            _ if self.has_uncommitted_bytes() => FileState::Reading,
            FileState::Waiting if is_begun => FileState::Reading,
            state => state,
        }
    }

    fn row(&self) -> FileRow {
        let (state, counts) = (self.shown_state(), self.committed.counts);
        let row = FileRow::from(&*self.position);
        FileRow {
            state,
            offset: self.committed.checkpoint.offset(),
            size: self.size(),
            read: counts.read(),
            published: counts.published,
            dead_lettered: counts.dead_lettered,
            dropped: counts.dropped,
            error: row.error.filter(|_| state == FileState::Failed),
            ..row
        }
    }
}
