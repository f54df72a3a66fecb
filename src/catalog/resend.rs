//! `files rewind` and `files accept`: has files read again, wherever they are now.
//!
//! 1. Each file is found and checked. Up to here nothing is changed.
//! 2. The history is told.
//! 3. The progress topic is told, which also closes the file's dead letters. An approval there
//!    keeps the file's arrival, and spares a file that was loaded from being judged again.
//! 4. The file's lane is fenced, so that its owner starts again and reads that.
//! 5. A file that was moved is fetched back, once the earlier files of its path have left again.
//!
//! Under strict order, no file is fetched before one that comes earlier. A file in the source would
//! overtake an earlier one that is not back yet, so it begins another round of steps 2 to 5.
//!
//! No daemon sees a file before its records are stored, and each step can be repeated. After a
//! crash, the history still says where a file was moved to.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use foldhash::HashSet;

use super::choice::{Choice, choose};
use super::file::KnownFrom;
use super::listing::{recorded_files, waiting_files};
use super::locate::{Locator, PATH_IS_TAKEN};
use super::order::{last_loaded, sort_key};
use super::{FileFilter, ListedFile, ListedState, history};
use crate::kafka::{Delivery, Producer};
use crate::pipeline::{Pipeline, TakeoverCheck, stored_here};
use crate::progress::{HistoryEntry, Owner, ProgressRecord, ProgressState};
use crate::record::FileId;
use crate::source::MovedFile;
use crate::text::count;

/// How long the next file of a path waits for a daemon to load and move the one before it.
const MAX_WAIT_FOR_PATH: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const IS_STILL_WAITING: &str = "an earlier file has not been loaded and moved yet; once it has, \
                                repeat the command for the paths that were not sent";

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
    /// The paths of files that match and are rightly left out, each with the reason.
    pub skipped: Vec<(Arc<str>, &'static str)>,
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
        files.retain(|file| pipeline.is_here(&file.node));
        // Listing a source can take long, so it is done only to explain a path that is not known.
        let unknown = filter.paths.iter().filter_map(|path| {
            let known = || files.iter().map(|file| &file.row.path);
            if !known().any(|known| path.matches(known)) {
                return Some(path.clone());
            }
            let may_be_name = path.written.contains(['[', '{']);
            (may_be_name && !known().any(|known| path.names(known))).then(|| path.as_written())
        });
        let unknown = Vec::from_iter(unknown);
        if !unknown.is_empty() {
            let filter = FileFilter { paths: unknown, ..filter.clone() };
            files.extend(waiting_files(pipeline, &state, &filter));
        }

        let mut locator = Locator::new(pipeline, kind == ResendKind::Accept);
        let (mut chosen, mut refused) = (Vec::new(), Vec::new());
        let Choice { taken, skipped } = choose(pipeline, files, filter, kind)?;
        for file in taken {
            if kind == ResendKind::Accept {
                let is_named = filter.paths.iter().any(|path| path.names(&file.row.path));
                if file.state() != ListedState::Rejected && !(file.was_refused() && is_named) {
                    continue;
                }
                if let Err(reason) = check_acceptable(&file) {
                    refused.push((file.row.path, reason));
                    continue;
                }
            }
            match locator.locate(&file) {
                Ok(moved) => chosen.push(ChosenFile { file, moved }),
                Err(reason) => refused.push((file.row.path, reason)),
            }
        }
        Ok(Self { pipeline, chosen, refused, skipped, kind, filter, state, locator })
    }

    /// Refuses the files that could put an old value over a newer one, or undo a deletion.
    pub fn refuse_superseded(&mut self) -> Result<()> {
        if self.chosen.is_empty() {
            return Ok(());
        }
        let Self { pipeline, chosen, refused, state, kind, .. } = self;
        let resent = chosen.iter().map(|chosen| &chosen.file);
        let Some(last) = last_loaded(pipeline, state, resent)? else { return Ok(()) };
        let is_superseded = |ChosenFile { file, moved }: &mut ChosenFile| {
            let is_waiting = moved.is_none()
                && matches!(file.known_from, KnownFrom::Source { .. } | KnownFrom::Rewind);
            !is_waiting && sort_key(pipeline, file) < sort_key(pipeline, &last)
        };
        let remedy = match (*kind, pipeline.is_strict_order()) {
            (ResendKind::Rewind, true) => "rewind the later files too, or add --superseded",
            _ => {
                "add --superseded, and once it is loaded, rewind the later files that have its keys"
            }
        };
        refused.extend(chosen.extract_if(.., is_superseded).map(|ChosenFile { file, .. }| {
            let reason = anyhow!(
                "its records could replace newer values or undo deletions, since a later file has \
                 been loaded ({}); {remedy}",
                last.row.path
            );
            (file.row.path, reason)
        }));
        Ok(())
    }

    /// A file that cannot be fetched back moves from `chosen` to `refused`.
    pub fn carry_out(&mut self) -> Result<()> {
        let (mut sent, refusals) = (Vec::new(), self.refused.len());
        for round in self.take_rounds() {
            if self.refused.len() > refusals {
                let refuse = |chosen: ChosenFile| (chosen.file.row.path, anyhow!(IS_STILL_WAITING));
                self.refused.extend(round.into_iter().map(refuse));
                continue;
            }
            self.chosen = round;
            self.send_chosen()?;
            sent.append(&mut self.chosen);
        }
        self.chosen = sent;
        Ok(())
    }

    fn take_rounds(&mut self) -> Vec<Vec<ChosenFile>> {
        let mut files = std::mem::take(&mut self.chosen);
        if !self.pipeline.is_strict_order() {
            return vec![files];
        }
        files.sort_by_cached_key(|chosen| sort_key(self.pipeline, &chosen.file));
        let (mut rounds, mut round) = (Vec::new(), Vec::<ChosenFile>::new());
        for file in files {
            if file.moved.is_none() && round.last().is_some_and(|last| last.moved.is_some()) {
                rounds.push(std::mem::take(&mut round));
            }
            round.push(file);
        }
        rounds.push(round);
        rounds
    }

    fn send_chosen(&mut self) -> Result<()> {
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
        self.fetch_back();
        Ok(())
    }

    fn fetch_back(&mut self) {
        let (mut waiting, done) = self.chosen.drain(..).partition(|chosen| chosen.moved.is_some());
        self.chosen = done;
        // A lane that cannot be fenced must have seen the approvals before it sees their files.
        if self.pipeline.kafka.delivery == Delivery::AtLeastOnce && !Vec::is_empty(&waiting) {
            sleep(TakeoverCheck::MAX_DELAY);
        }
        let is_strict = self.pipeline.is_strict_order();
        // A file that was moved late has left its place among the chosen ones.
        if is_strict {
            waiting.sort_by_cached_key(|chosen| sort_key(self.pipeline, &chosen.file));
        }
        let (mut used, mut failed) = (HashSet::default(), HashSet::default());
        let mut last_fetch = Instant::now();
        while !waiting.is_empty() {
            let mut busy = HashSet::default();
            for chosen in std::mem::take(&mut waiting) {
                let (path, Some(moved)) = (chosen.file.row.path.clone(), &chosen.moved) else {
                    continue;
                };
                // The files of one queue must not overtake each other.
                let queue = (!is_strict).then(|| path.clone());
                let must_wait = busy.contains(&queue)
                    || used.contains(&path) && !moved.is_path_free().unwrap_or(false);
                let reason = if failed.contains(&queue)
                    || must_wait && last_fetch.elapsed() > MAX_WAIT_FOR_PATH
                {
                    anyhow!(IS_STILL_WAITING)
                } else if must_wait {
                    busy.insert(queue);
                    waiting.push(chosen);
                    continue;
                } else {
                    match moved.fetch_back(self.kind == ResendKind::Rewind) {
                        Ok(()) => {
                            last_fetch = Instant::now();
                            used.insert(path);
                            self.chosen.push(chosen);
                            continue;
                        }
                        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                            anyhow!(PATH_IS_TAKEN)
                        }
                        Err(error) => anyhow!(error).context("fetching it back failed"),
                    }
                };
                failed.insert(queue);
                self.refused.push((path, reason));
            }
            if !waiting.is_empty() {
                sleep(POLL_INTERVAL);
            }
        }
    }

    /// An accepted file keeps its position, so that no record of it is published twice.
    fn gets_new_id(&self, ChosenFile { file, moved }: &ChosenFile) -> bool {
        match file.known_from {
            KnownFrom::Source { .. } => false,
            KnownFrom::Position => {
                self.kind == ResendKind::Rewind || moved.is_some() && file.row.read == 0
            }
            KnownFrom::History | KnownFrom::Rewind => true,
        }
    }

    fn records(&self, chosen: &ChosenFile) -> impl Iterator<Item = ProgressRecord> {
        let (name, file) = (&self.pipeline.name, &chosen.file);
        let approval = file.approval(self.kind == ResendKind::Accept || file.was_loaded());
        let approval =
            approval.map(|approval| ProgressRecord::approval(name, file.id(), &approval));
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
            if !matches!(file.known_from, KnownFrom::Source { .. }) {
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

/// Fails if an approval would publish nothing of a refused file, or some of it twice.
fn check_acceptable(file: &ListedFile) -> Result<()> {
    let ListedFile { row, content, .. } = file;
    ensure!(
        file.state() == ListedState::Rejected && (content.length > 0 || row.size == 0),
        "it cannot be read ({}); have it repaired, or change the settings and see that it is in \
         the source",
        row.error.as_deref().unwrap_or_default()
    );
    ensure!(
        row.published == 0 || file.can_continue || file.known_from == KnownFrom::Rewind,
        "it published {} before it was rejected, and its position no longer holds; to send it \
         from its start, rewind it first",
        count(row.published, "record")
    );
    Ok(())
}
