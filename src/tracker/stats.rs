//! What the tracker shows of itself. Only what is committed counts.

use std::sync::Arc;

use super::files::{Phase, Step, Track};
use super::state::TrackerState;
use super::update::Checkpoint;
use crate::monitor::{FileRow, FileStats};
use crate::progress::FileState;
use crate::source::{Admission, Entry};

pub fn file_stats(tracker: &TrackerState) -> FileStats {
    let mut stats = FileStats { ignored: tracker.listing.ignored, ..FileStats::default() };
    let mut shown = Vec::new();
    for track in tracker.tracks.iter() {
        if has_backlog(track) {
            let changed = track.read_state().map(|state| state.entry.meta.changed);
            let since = changed.unwrap_or(track.position.modified);
            stats.add_backlog(size(track).saturating_sub(track.committed.stored_offset), since);
        }
        if !track.is_attached() {
            continue;
        }
        let state = shown_state(track);
        stats.files[state as usize] += 1;
        shown.push((FileStats::rank(state, track.position.modified), track));
        if shown.len() >= 4 * FileStats::MAX_SHOWN {
            shown.select_nth_unstable_by_key(FileStats::MAX_SHOWN, |(rank, _)| *rank);
            shown.truncate(FileStats::MAX_SHOWN);
        }
    }
    for entry in waiting_files(tracker) {
        stats.files[FileState::Waiting as usize] += 1;
        if entry.admission == Admission::Unmarked {
            stats.add_backlog(entry.meta.size, entry.meta.changed);
        }
    }
    stats.files[FileState::Finished as usize] += tracker.finished_objects.present;
    let objects = tracker.finished_objects.newest().map(|position| FileRow::from(&position));
    let waiting = waiting_files(tracker).take(FileStats::MAX_SHOWN).map(|entry| FileRow {
        path: entry.path.clone(),
        size: entry.meta.size,
        modified: entry.meta.modified,
        arrived: Some(entry.meta.changed),
        waits_for: Some(waits_for(entry)),
        ..FileRow::default()
    });
    stats.show(shown.into_iter().map(|(_, track)| row(track)).chain(objects).chain(waiting));
    stats
}

pub fn unfinished(tracker: &TrackerState) -> Vec<(Arc<str>, &'static str)> {
    let is_unsettled = |track: &&Track| {
        track.is_attached() && track.read_state().is_some_and(|state| state.failing_since.is_none())
    };
    let tracked = tracker.tracks.iter().filter(is_unsettled).filter_map(Track::read_state);
    let entries = tracked.map(|state| &state.entry).chain(waiting_files(tracker));
    let mut files = Vec::from_iter(entries.map(|entry| (entry.path.clone(), waits_for(entry))));
    files.sort();
    files
}

fn waits_for(entry: &Entry) -> &'static str {
    match entry.admission {
        Admission::Unmarked => "its done_marker is missing",
        _ => "it has not settled, or a process has it open for writing",
    }
}

fn waiting_files(tracker: &TrackerState) -> impl Iterator<Item = &Entry> {
    tracker.untracked.waiting().filter(|entry| entry.admission.is_selected())
}

fn size(track: &Track) -> u64 {
    track.read_state().map_or(track.position.size, |state| state.entry.meta.size)
}

fn has_uncommitted_bytes(track: &Track) -> bool {
    track.committed.checkpoint != Checkpoint::of(&track.position)
}

/// Bytes that were looked at and wait for their line end are not a backlog.
fn has_backlog(track: &Track) -> bool {
    let has_unread_bytes = match &track.phase {
        Phase::Following(Step::Waiting, state) => {
            track.is_attached() && state.verified != Some(state.entry.meta.version)
        }
        Phase::Following(Step::Queued | Step::Running, _) => track.is_attached(),
        Phase::Idle | Phase::Removing(_) => false,
    };
    has_unread_bytes || has_uncommitted_bytes(track)
}

fn shown_state(track: &Track) -> FileState {
    let is_begun = matches!(track.phase, Phase::Following(Step::Running, _));
    match track.committed.state {
        _ if has_uncommitted_bytes(track) => FileState::Reading,
        FileState::Waiting if is_begun => FileState::Reading,
        state => state,
    }
}

fn row(track: &Track) -> FileRow {
    let (state, counts) = (shown_state(track), track.committed.counts);
    let row = FileRow::from(&*track.position);
    FileRow {
        state,
        offset: track.committed.checkpoint.offset,
        size: size(track),
        read: counts.read(),
        published: counts.published,
        dead_lettered: counts.dead_lettered,
        dropped: counts.dropped,
        filtered: counts.filtered,
        warned: counts.warned,
        error: row.error.filter(|_| state.has_ended()),
        waits_for: match &track.phase {
            _ if state != FileState::Waiting => None,
            Phase::Following(Step::Waiting, read) => Some(waits_for(&read.entry)),
            _ => Some("it is in the queue"),
        },
        ..row
    }
}
