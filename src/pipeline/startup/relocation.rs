//! Moves stored positions to a source's new root, as after `cp -a` to another disk.
//!
//! A position continues in the file that has its path and begins with the bytes read, so changing
//! the path is enough. If the new source is a copy of the old one, lane 0 does that for all lanes,
//! before it reads any file:
//!
//! 1. It stores the new root beside the former one. From then on no other lane starts.
//! 2. It fences the other lanes, and reads all positions.
//! 3. It moves them, in several transactions. A moved position is not moved again.
//! 4. It stores the new root alone.
//!
//! After a crash the former root is still stored, so the next start goes on, whatever its root is.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::sync::Arc;

use foldhash::HashSet;

use super::file_match::{FileMatch, MIN_MATCHING_BYTES, SourceFiles, find_continuation};
use crate::kafka::{Error, ReadUntil};
use crate::pipeline::{Lane, LaneError, LaneResult, Publisher};
use crate::progress::{FirstRun, Position, ProgressRecord, ProgressState};
use crate::record::FileId;
use crate::source::{Entry, ErrorCause, Source};
use crate::text::count;

/// How many positions are tried on the files, to find a former root or to tell a copy.
const MAX_SAMPLES: usize = 20;

/// The source's root. Nothing while the source is missing, since it may be a file or a folder.
pub fn known_root(source: &dyn Source) -> Option<String> {
    let is_missing = !source.is_service()
        && source.wanted_files(1).is_err_and(|error| error.kind() == ErrorKind::NotFound);
    (!is_missing).then(|| source.root().into())
}

/// Keeps any lane but lane 0 from starting while positions have yet to be moved.
pub fn await_move(lane: &Lane, state: &ProgressState) -> LaneResult {
    let Some(first) = state.first_runs.get(&(lane.scope.clone(), 0)).filter(|_| lane.number > 0)
    else {
        return Ok(());
    };
    let root = lane.source.root();
    let is_due = match &first.root {
        Some(stored) => stored != root || !first.former_roots.is_empty(),
        None => current(lane, state).next().is_some() && !has_position_in_root(lane, state),
    };
    if is_due {
        return Err(LaneError::Temporary(format!(
            "the stored positions are for a source other than {root}; the instance that owns lane \
             0 moves them, so give all instances the same source"
        )));
    }
    Ok(())
}

/// Moves the positions if the source's root has changed. Returns whether it stored anything.
/// `state` was read after `publisher` took the lane.
pub fn follow_source(
    lane: &Lane,
    state: &ProgressState,
    publisher: &mut Publisher,
) -> LaneResult<bool> {
    let Some(stored) = state.first_runs.get(&(lane.scope.clone(), 0)).filter(|_| lane.number == 0)
    else {
        return Ok(false);
    };
    if stored.root.as_deref() == Some(lane.source.root()) && stored.former_roots.is_empty() {
        return Ok(false);
    }
    let Some(root) = known_root(&*lane.source) else {
        return check_missing_source(lane, state).map(|()| false);
    };
    let mut former_roots = stored.former_roots.clone();
    former_roots.retain(|former| *former != root);
    let may_have_moved = match &stored.root {
        Some(last_root) => *last_root != root,
        None => !has_position_in_root(lane, state),
    };
    if may_have_moved {
        let all = read_all_lanes(lane)?;
        if let Some(last_root) = stored.root.clone().or_else(|| guess_root(lane, &all))
            && last_root != root
            && Relocation::new(lane, &all)?.is_copy_of(&last_root)
        {
            former_roots.push(last_root);
        }
    }

    let roots_record = |former_roots: &[String]| {
        let (root, former_roots) = (Some(root.clone()), former_roots.into());
        let first_run = FirstRun { root, former_roots, ..stored.clone() };
        ProgressRecord::first_run(&lane.scope, 0, &first_run)
    };
    if !former_roots.is_empty() {
        publisher.commit(vec![roots_record(&former_roots)])?;
        lane.fence_lanes(1..lane.pipeline.lanes, lane.pipeline.lanes)?;
        // The other lanes may have committed more, up to the moment when they were fenced.
        let all = read_all_lanes(lane)?;
        let mut relocation = Relocation::new(lane, &all)?;
        let positions = all.positions_of(&lane.scope);
        let moves = positions.filter_map(|old| relocation.records_for(old, &former_roots));
        let moved = publisher.commit_in_parts(moves)?;
        tracing::warn!(
            pipeline = &*lane.pipeline.name,
            "source has changed, and the new source looks like a copy of the old one: moved {} \
             from {} to {root}; if a file there is a different file with the same beginning, send \
             it with `tailsift files rewind`",
            count(moved, "position"),
            former_roots.join(" and ")
        );
    }
    publisher.commit(vec![roots_record(&[])])?;
    Ok(true)
}

/// A new source that is missing cannot be read yet either: its files would lack their positions.
fn check_missing_source(lane: &Lane, state: &ProgressState) -> LaneResult {
    let address = &lane.pipeline.location.address;
    let root = lane.source.root();
    let is_glob = address[root.len().min(address.len())..].contains(['*', '?', '[', '{']);
    let prefix = if is_glob { root } else { address };
    let has_positions = current(lane, state).next().is_some();
    if has_positions && !current(lane, state).any(|position| position.path.starts_with(prefix)) {
        let reason =
            format!("source has changed, and {address} does not exist; create or mount it");
        return Err(LaneError::Blocked(reason));
    }
    Ok(())
}

struct Relocation<'a> {
    lane: &'a Lane,
    state: &'a ProgressState,
    /// The paths under the new root that have a position.
    taken: HashSet<Arc<str>>,
    files: SourceFiles<'a>,
}

impl<'a> Relocation<'a> {
    fn new(lane: &'a Lane, state: &'a ProgressState) -> LaneResult<Self> {
        let paths = current(lane, state).map(|position| position.path);
        let taken = paths.filter(|path| path.starts_with(lane.source.root())).collect();
        let files = SourceFiles::list(&lane.pipeline, &*lane.source);
        // A subfolder may stay unreadable for good, but a server's other errors are temporary.
        let error = files
            .errors
            .iter()
            .find(|error| ErrorCause::of(error) != ErrorCause::UnreadableSubfolder);
        if let Some(error) = error.filter(|_| lane.source.is_service()) {
            return Err(LaneError::Temporary(format!("cannot list the new source: {error}")));
        }
        Ok(Self { lane, state, taken, files })
    }

    /// Tells a copy from another folder whose files have the same names, and may begin alike.
    fn is_copy_of(&self, former_root: &str) -> bool {
        let with_same_name = current(self.lane, self.state)
            .filter(Position::has_records)
            .filter_map(|position| Some((self.new_path(&position, former_root)?, position)))
            .filter(|(path, _)| !self.files.at(path).is_empty());
        let mut majority = 0;
        for (path, position) in with_same_name.take(MAX_SAMPLES) {
            // `cp -a` keeps the time. An object's time is in whole seconds, and says little.
            let has_same_time =
                |entry: &Entry| position.has_inode() && entry.meta.modified == position.modified;
            let is_conclusive = position.offset() >= MIN_MATCHING_BYTES
                || self.files.at(&path).iter().any(has_same_time);
            match self.files.best_match(&path, &position) {
                FileMatch::Continues if is_conclusive => return true,
                FileMatch::Continues | FileMatch::MayContinue => majority += 1,
                FileMatch::Differs | FileMatch::Missing => majority -= 1,
            }
        }
        // An empty source may have yet to be filled.
        majority > 0 || self.files.is_empty()
    }

    /// Nothing if the position is in the new source already, or another has its place there.
    fn new_path(&self, position: &Position, former_root: &str) -> Option<Arc<str>> {
        let root = self.lane.source.root();
        let path = rebase(&position.path, former_root, root)?;
        let is_taken = position.is_current() && self.taken.contains(&path);
        (!is_taken && !position.path.starts_with(root)).then_some(path)
    }

    /// The records that move a position to the same file under the new root. A position whose file
    /// may be the same is copied, and one whose file differs stays. Both are then still there when
    /// `source` is changed back.
    fn records_for(
        &mut self,
        mut position: Position,
        former_roots: &[String],
    ) -> Option<Vec<ProgressRecord>> {
        let Lane { source, scope, .. } = self.lane;
        let root = source.root();
        let former =
            former_roots.iter().filter(|former| position.path.starts_with(*former)).max()?;
        let path = self.new_path(&position, former)?;
        let file_match = position.is_current().then(|| self.files.quick_match(&path, &position));
        let keeps_original = match file_match {
            Some(FileMatch::Differs) => return None,
            // A part of the old source is no copy of it.
            Some(FileMatch::Missing) | None if root.starts_with(former) => return None,
            Some(FileMatch::Continues) | None => false,
            // A file that `after` has set aside is found by its id.
            Some(FileMatch::Missing | FileMatch::MayContinue) => !position.leaving,
        };
        self.taken.extend(position.is_current().then(|| path.clone()));
        position.path = path;
        if let Some(first) = &mut position.former
            && let Some(path) = rebase(&first.path, former, root)
        {
            first.path = path;
        }
        let old_id = position.id;
        if keeps_original {
            position.id = FileId::new(fastrand::u64(..), &position.path);
        } else if source.is_service() {
            // An object's id holds the hash of its path, which chooses its lane.
            position.id = FileId::new(old_id.0 >> 16, &position.path);
        }
        let forget = (!keeps_original && position.id != old_id)
            .then(|| ProgressRecord::forget(scope, old_id));
        Some([ProgressRecord::position(scope, &position)].into_iter().chain(forget).collect())
    }
}

/// Release 0.1.0 stored no root. It is the folder from which most relative paths lead to the same
/// content in the new source, or else the deepest that holds all the files.
fn guess_root(lane: &Lane, state: &ProgressState) -> Option<String> {
    // The caller has seen only lane 0's positions. One of another lane shows as well that the
    // source has not moved.
    if has_position_in_root(lane, state) {
        return None;
    }
    let mut votes = BTreeMap::<String, usize>::new();
    for position in current(lane, state).filter(Position::has_records).take(MAX_SAMPLES) {
        for folder in folders(&position.path) {
            let path = rebase(&position.path, folder, lane.source.root())?;
            if find_continuation(&lane.pipeline, &*lane.source, &path, &position, None).is_some() {
                *votes.entry(folder.into()).or_default() += 1;
            }
        }
    }
    let common_folder = || {
        let first = current(lane, state).next()?.path;
        let holds_all =
            |folder: &&str| current(lane, state).all(|other| other.path.starts_with(folder));
        folders(&first).rfind(holds_all).map(String::from)
    };
    let best = votes.into_iter().max_by_key(|(_, votes)| *votes);
    best.map(|(folder, _)| folder).or_else(common_folder)
}

fn read_all_lanes(lane: &Lane) -> Result<ProgressState, Error> {
    let scope = lane.scope.clone();
    let mut state = ProgressState::new(scope.pipeline.clone(), move |of| *of == scope);
    lane.pipeline.progress_log().read(&mut state, ReadUntil::Everything)?;
    Ok(state)
}

fn current<'a>(lane: &'a Lane, state: &'a ProgressState) -> impl Iterator<Item = Position> + 'a {
    state.positions_of(&lane.scope).filter(Position::is_current)
}

fn has_position_in_root(lane: &Lane, state: &ProgressState) -> bool {
    current(lane, state).any(|position| position.path.starts_with(lane.source.root()))
}

/// The folders above a path, from the top, each with its last slash.
fn folders(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.match_indices('/').map(|(slash, _)| &path[..=slash])
}

/// The same relative path under another root.
pub fn rebase(path: &str, from: &str, to: &str) -> Option<Arc<str>> {
    path.strip_prefix(from).map(|relative| format!("{to}{relative}").into())
}
