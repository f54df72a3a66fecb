//! `files rewind` and `files accept`: has files read again, wherever they are now.
//!
//! 1. Each file is found and checked. Up to here nothing is changed.
//! 2. The history is told, so that the file's content is no duplicate of itself.
//! 3. The progress topic is told, which also closes the file's dead letters.
//! 4. The file's lane is fenced, so that its owner starts again and reads that.
//! 5. A file that was moved is fetched back.
//!
//! No daemon sees a file before its records are stored, and each step can be repeated. After a
//! crash, the history still says where a file was moved to.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use foldhash::HashSet;

use super::file::KnownFrom;
use super::listing::{recorded_files, waiting_files};
use super::locate::{Locator, PATH_IS_TAKEN};
use super::{FileFilter, ListedFile, ListedState, PathArgument, history};
use crate::kafka::Producer;
use crate::pipeline::{Pipeline, stored_here};
use crate::progress::{Approval, HistoryEntry, Owner, ProgressRecord, ProgressState};
use crate::record::FileId;
use crate::source::MovedFile;
use crate::text::count;

/// The reason why files are read again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ResendKind {
    Rewind,
    /// They are published although they were rejected.
    Accept,
}

/// A file that is to be read again.
pub struct ChosenFile {
    pub file: ListedFile,
    /// Nothing for a file that is in the source.
    pub moved: Option<MovedFile>,
}

/// A path, and the reason why its file is not read again.
pub type Refusal = (Arc<str>, anyhow::Error);

/// What a command is about to do in one pipeline.
pub struct Resend<'a> {
    pub pipeline: &'a Pipeline,
    pub chosen: Vec<ChosenFile>,
    pub refused: Vec<Refusal>,
    kind: ResendKind,
    filter: &'a FileFilter,
    state: ProgressState,
    locator: Locator<'a>,
}

impl<'a> Resend<'a> {
    /// Chooses among the files of this node and the shared ones. It changes nothing.
    pub fn plan(pipeline: &'a Pipeline, filter: &'a FileFilter, kind: ResendKind) -> Result<Self> {
        let state = stored_here(pipeline)?;
        let mut files = recorded_files(pipeline, &state, filter)?;
        files.retain(|file| file.node.as_ref().is_none_or(|node| *node == pipeline.node));
        // Listing a source can take long, so it is done only to explain a path that is not known.
        let is_known = |path: &PathArgument| files.iter().any(|file| path.matches(&file.row.path));
        let unknown = Vec::from_iter(filter.paths.iter().filter(|path| !is_known(path)).cloned());
        if !unknown.is_empty() {
            let filter = FileFilter { paths: unknown, ..filter.clone() };
            files.extend(waiting_files(pipeline, &state, &filter));
        }

        let mut locator = Locator::new(pipeline, kind == ResendKind::Accept);
        let (mut chosen, mut refused) = (Vec::new(), Vec::new());
        for file in latest_of_each_path(files, filter) {
            if kind == ResendKind::Accept && file.state() != ListedState::Rejected {
                continue;
            }
            match locator.locate(&file) {
                Ok(moved) => {
                    if kind == ResendKind::Accept && moved.is_some() && file.row.published > 0 {
                        tracing::warn!(
                            "{} published {} before it was rejected, and is read from its start",
                            file.row.path,
                            count(file.row.published, "record")
                        );
                    }
                    chosen.push(ChosenFile { file, moved });
                }
                Err(reason) => refused.push((file.row.path, reason)),
            }
        }
        Ok(Self { pipeline, chosen, refused, kind, filter, state, locator })
    }

    /// A file that cannot be fetched back moves from `chosen` to `refused`.
    pub fn carry_out(&mut self) -> Result<()> {
        let rewound = self.chosen.iter().filter(|chosen| self.gets_new_id(chosen));
        let entries = Vec::from_iter(rewound.map(|chosen| chosen.rewound_entry()));
        history::append(self.pipeline, &entries)?;
        let records = Vec::from_iter(self.chosen.iter().flat_map(|chosen| self.records(chosen)));
        if !records.is_empty() {
            self.pipeline.progress_log().append(&records)?;
        }
        self.fence()?;
        if self.pipeline.location.removes_files() {
            self.follow_late_moves()?;
        }

        let may_return = self.kind == ResendKind::Rewind;
        self.chosen.retain(|ChosenFile { file, moved }| {
            let Some(Err(error)) = moved.as_ref().map(|moved| moved.fetch_back(may_return)) else {
                return true;
            };
            let reason = match error.kind() {
                ErrorKind::AlreadyExists => anyhow!(PATH_IS_TAKEN),
                _ => anyhow!(error).context("fetching it back failed"),
            };
            self.refused.push((file.row.path.clone(), reason));
            false
        });
        Ok(())
    }

    /// A rejected file that is accepted where it is keeps its position.
    fn gets_new_id(&self, ChosenFile { file, moved }: &ChosenFile) -> bool {
        match file.known_from {
            KnownFrom::Source { .. } => false,
            KnownFrom::Position => self.kind == ResendKind::Rewind || moved.is_some(),
            KnownFrom::History | KnownFrom::Rewind => true,
        }
    }

    fn records(&self, chosen: &ChosenFile) -> impl Iterator<Item = ProgressRecord> {
        let (name, file) = (&self.pipeline.name, &chosen.file);
        let approval = (self.kind == ResendKind::Accept).then(|| {
            let approval = Approval { path: file.row.path.clone(), content: file.content };
            ProgressRecord::approval(name, file.id(), &approval)
        });
        let rewound = self.gets_new_id(chosen).then(|| ProgressRecord::rewound(name, file.id()));
        approval.into_iter().chain(rewound)
    }

    fn fence(&self) -> Result<()> {
        let lanes = self.state.lanes();
        let lane = |owner: &Owner, id: FileId| {
            self.pipeline.transactional_id(owner, id.lane(lanes), lanes)
        };
        let mut ids = BTreeSet::new();
        for ChosenFile { file, .. } in &self.chosen {
            // A lane holds nothing about a file that it has moved, but it must see an approval.
            if file.known_from == KnownFrom::Position || self.kind == ResendKind::Accept {
                ids.insert(lane(&file.owner(), file.id()));
            }
        }
        // An earlier rewind of these may have ended before it fenced.
        for (scope, positions) in &self.state.files {
            let rewound = positions.keys().filter(|id| self.state.rewound.contains(id));
            ids.extend(rewound.map(|id| lane(&scope.owner, *id)));
        }
        for id in ids {
            Producer::fence(&self.pipeline.kafka, &id)?;
        }
        Ok(())
    }

    /// Until it was fenced, a lane could move or delete a file that was found in the source.
    fn follow_late_moves(&mut self) -> Result<()> {
        let mut missing = Vec::new();
        for chosen in std::mem::take(&mut self.chosen) {
            let was_in_source =
                chosen.file.known_from == KnownFrom::Position && chosen.moved.is_none();
            match was_in_source.then(|| self.locator.locate(&chosen.file)) {
                None | Some(Ok(None)) => self.chosen.push(chosen),
                Some(found) => missing.push((chosen.file, found)),
            }
        }
        if missing.is_empty() {
            return Ok(());
        }
        let now = recorded_files(self.pipeline, &stored_here(self.pipeline)?, self.filter)?;
        let mut entries = Vec::new();
        for (file, found) in missing {
            // The lane may also have started again, sent the file and removed it by now.
            let was_sent = now.iter().any(|other| {
                other.repeats(&file) || other.row.id == file.row.id && other.state() != file.state()
            });
            match found {
                _ if was_sent => self.chosen.push(ChosenFile { file, moved: None }),
                Ok(moved) => {
                    let chosen = ChosenFile { file, moved };
                    entries.push(chosen.rewound_entry());
                    self.chosen.push(chosen);
                }
                Err(reason) => self.refused.push((file.row.path, reason)),
            }
        }
        Ok(history::append(self.pipeline, &entries)?)
    }
}

impl ChosenFile {
    fn rewound_entry(&self) -> HistoryEntry {
        let mut entry = self.file.rewound_entry();
        entry.moved_to = entry.moved_to.or(self.moved.as_ref().map(|moved| moved.folder().into()));
        entry
    }
}

/// Only one file can have a path at a time, so only the latest that passes the filter is taken.
fn latest_of_each_path(mut files: Vec<ListedFile>, filter: &FileFilter) -> Vec<ListedFile> {
    // An argument that is a file's whole path means that file alone, whatever else it matches.
    let known = HashSet::from_iter(files.iter().map(|file| file.row.path.clone()));
    let (exact, patterns): (Vec<_>, Vec<_>) =
        filter.paths.iter().partition(|path| known.contains(&path.address));
    let exact = HashSet::from_iter(exact.into_iter().map(|path| &path.address));
    let is_named = |path: &Arc<str>| {
        exact.contains(path) || patterns.iter().any(|pattern| pattern.matches(path))
    };
    files.retain(|file| {
        filter.admits(file) && (filter.paths.is_empty() || is_named(&file.row.path))
    });

    files.sort_by_key(ListedFile::recency);
    let matched = files.len();
    let latest = BTreeMap::from_iter(files.into_iter().map(|file| (file.row.path.clone(), file)));
    if latest.len() < matched {
        tracing::warn!(
            "only the latest file of each path is taken, which leaves out {}; to take an earlier \
             one, use --until",
            count((matched - latest.len()) as u64, "file")
        );
    }
    latest.into_values().collect()
}
