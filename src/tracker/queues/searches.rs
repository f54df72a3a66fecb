//! Searches for files that have left their path, among the other files of their folder.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::progress::Position;
use crate::record::FileId;
use crate::source::split_path;

/// Searches of large folders are spaced by this much for each name in them.
const PAUSE_PER_NAME: Duration = Duration::from_micros(5);

/// The searches that wait or run.
#[derive(Default)]
pub struct Searches {
    /// By folder, the tracks whose search has not begun.
    due: BTreeMap<String, BTreeSet<FileId>>,
    running: BTreeMap<String, Search>,
    not_before: Timestamp,
}

struct Search {
    tracks: BTreeSet<FileId>,
    /// The paths that have yet to be identified. Nothing until the folder has been listed.
    paths: Option<Vec<Arc<str>>>,
}

impl Searches {
    pub fn request(&mut self, position: &Position) {
        if position.has_inode() {
            self.due.entry(split_path(&position.path).0.into()).or_default().insert(position.id);
        }
    }

    pub fn is_looking_for(&self, position: &Position) -> bool {
        let folder = split_path(&position.path).0;
        let running = self.running.get(folder).map(|search| &search.tracks);
        self.due.get(folder).into_iter().chain(running).any(|ids| ids.contains(&position.id))
    }

    pub fn is_idle(&self) -> bool {
        self.due.is_empty() && self.running.is_empty()
    }

    /// Whether a folder has yet to be listed, or a search is for a track that `is_awaited`.
    pub fn may_find_records(&self, is_awaited: impl Fn(FileId) -> bool) -> bool {
        let mut tracks = self.running.values().flat_map(|search| &search.tracks);
        !self.due.is_empty() || self.has_job() || tracks.any(|id| is_awaited(*id))
    }

    fn has_job(&self) -> bool {
        self.running.values().any(|search| search.paths.is_none())
    }

    pub fn next_start(&self) -> Option<Timestamp> {
        (self.next_folder().is_some() && !self.has_job()).then_some(self.not_before)
    }

    /// A search that began anew at each request would never end in a folder that keeps changing.
    fn next_folder(&self) -> Option<&String> {
        self.due.keys().find(|folder| !self.running.contains_key(*folder))
    }

    /// Gives the next folder to list.
    pub fn start(&mut self, now: Timestamp) -> Option<String> {
        self.next_start().filter(|time| *time <= now)?;
        let folder = self.next_folder()?.clone();
        let tracks = self.due.remove(&folder)?;
        self.running.insert(folder.clone(), Search { tracks, paths: None });
        Some(folder)
    }

    /// The folder has `names` names, of which `paths` are being looked at.
    pub fn listed(&mut self, folder: &str, paths: Vec<Arc<str>>, names: usize, now: Timestamp) {
        self.not_before = now + PAUSE_PER_NAME * names as u32;
        if let Some(search) = self.running.get_mut(folder) {
            search.paths = Some(paths);
        }
    }

    /// The tracks whose search has ended.
    pub fn take_ended(&mut self, is_in_progress: impl Fn(&str) -> bool) -> Vec<FileId> {
        let has_ended = |_: &String, search: &mut Search| {
            search.paths.as_mut().is_some_and(|paths| {
                while paths.pop_if(|path| !is_in_progress(path)).is_some() {}
                paths.is_empty()
            })
        };
        self.running.extract_if(.., has_ended).flat_map(|(_, search)| search.tracks).collect()
    }
}
