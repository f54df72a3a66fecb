//! Joins the positions, the history and the source into one list of files.

use std::sync::Arc;

use foldhash::HashSet;
use itertools::Itertools;
use jiff::Timestamp;

use super::file::KnownFrom;
use super::{FileFilter, ListedFile, ListedState, history};
use crate::kafka::Error;
use crate::monitor::FileRow;
use crate::pipeline::{Pipeline, choose_scope};
use crate::progress::{Owner, Position, ProgressState, Scope};
use crate::source::{self, Admission, Entry, ErrorCause, ListingExtent, Source};
use crate::tracker::usual_settle;

/// The files of all nodes, by node, path and arrival. Waiting files are those that this node sees.
pub fn list_files(pipeline: &Pipeline, filter: &FileFilter) -> Result<Vec<ListedFile>, Error> {
    let state = pipeline.stored(|_| true)?;
    let mut files = recorded_files(pipeline, &state, filter)?;
    let waiting = waiting_files(pipeline, &state, filter);
    let waiting_paths = HashSet::from_iter(waiting.iter().map(|file| file.row.path.clone()));
    let is_back = |file: &ListedFile| {
        file.known_from == KnownFrom::Rewind && waiting_paths.contains(&file.row.path)
    };
    files.retain(|file| !is_back(file));
    files.extend(waiting);
    filter.prefer_names(&mut files);
    files.retain(|file| filter.admits(file));
    files.sort_by_cached_key(|file| (file.owner(), file.row.path.clone(), file.recency()));
    Ok(files)
}

/// The files with a position or in the history whose path the filter admits.
///
/// A lane writes a file's last entry when it forgets the position. So `state` must be read first.
pub(super) fn recorded_files(
    pipeline: &Pipeline,
    state: &ProgressState,
    filter: &FileFilter,
) -> Result<Vec<ListedFile>, Error> {
    let mut entries = history::last_entries(pipeline, filter)?;
    let mut files = Vec::new();
    for (scope, position) in state.positions() {
        let entry = entries.remove(&position.id);
        let former = position.former.iter().map(|former| &former.path);
        if former.chain([&position.path]).any(|path| filter.admits_path(path)) {
            files.push(ListedFile::of_position(scope, &position).with_last_entry(entry));
        }
    }
    files.extend(entries.into_values().map(ListedFile::of_entry));
    for file in files.iter_mut().filter(|file| state.rewound.contains(&file.id())) {
        file.known_from = KnownFrom::Rewind;
    }
    drop_repeated(&mut files);
    Ok(files)
}

/// Leaves out a file that has been read again under a new id. One that was rewound stays listed
/// until then if it was moved, since fetching it may have failed.
fn drop_repeated(files: &mut Vec<ListedFile>) {
    let is_rewound = |file: &ListedFile| file.known_from == KnownFrom::Rewind;
    let may_be_back = |file: &ListedFile| file.was_refused() && file.moved_to.is_some();
    let paths = files.iter().filter(|file| is_rewound(file) || may_be_back(file));
    let paths = HashSet::from_iter(paths.map(|file| &file.row.path));
    let namesakes = files.iter().filter(|file| paths.contains(&file.row.path) && !is_rewound(file));
    let namesakes = namesakes.into_group_map_by(|file| &file.row.path);
    let is_completed = |file: &&ListedFile| {
        let mut others = namesakes.get(&file.row.path).into_iter().flatten();
        if is_rewound(file) {
            return file.moved_to.is_none() || others.any(|other| other.repeats(file));
        }
        // A user has moved it back, which keeps its modification time.
        let is_same = |other: &ListedFile| {
            other.content == file.content
                || (other.row.size, other.row.modified) == (file.row.size, file.row.modified)
        };
        may_be_back(file)
            && others.any(|other| other.was_loaded() && other.follows(file) && is_same(other))
    };
    let completed = HashSet::from_iter(files.iter().filter(is_completed).map(ListedFile::id));
    files.retain(|file| !completed.contains(&file.id()));
    for file in files.iter_mut().filter(|file| is_rewound(file)) {
        file.row.waits_for = Some("it was rewound; if it stays moved, repeat that command");
    }
}

/// The source's files without a position whose path the filter admits. A source that cannot be
/// listed causes only a warning, since the command may run on a host that has no access to it.
pub(super) fn waiting_files(
    pipeline: &Pipeline,
    state: &ProgressState,
    filter: &FileFilter,
) -> Vec<ListedFile> {
    let states = [ListedState::Waiting, ListedState::Ignored];
    let is_asked = states.into_iter().any(|state| filter.admits_state(state));
    let Some(source) = open_source(pipeline).filter(|_| is_asked) else { return Vec::new() };
    let scope = choose_scope(pipeline, &*source, state).unwrap_or_else(|_| Scope {
        pipeline: pipeline.name.clone(),
        owner: Owner::Node(pipeline.node.clone()),
    });
    let begun = state.positions_of(&scope).filter(Position::is_current).map(|begun| begun.path);
    let begun = HashSet::from_iter(begun.filter(|path| filter.admits_path(path)));
    let mut files = Vec::new();
    let errors = source.list(ListingExtent::Everything, &mut |entry| {
        let Entry { path, admission, .. } = &entry;
        if admission.is_selected() && filter.admits_path(path) && !begun.contains(path) {
            files.push(waiting_file(pipeline, &scope, &entry));
        }
        true
    });
    if let Some(error) = errors.iter().find(|error| ErrorCause::of(error) != ErrorCause::Gone) {
        tracing::warn!("some waiting files may be left out: {error}");
    }
    files
}

fn waiting_file(pipeline: &Pipeline, scope: &Scope, entry: &Entry) -> ListedFile {
    let Entry { path, meta, admission, capabilities, .. } = entry;
    let is_ignored = is_too_old(pipeline, meta.modified);
    let is_fresh = Timestamp::now() < meta.changed + usual_settle(pipeline.settle);
    let reason = match admission {
        _ if is_ignored => "it is older than ignore_older",
        Admission::Unmarked => "its done_marker is missing",
        Admission::Wanted if is_fresh && !capabilities.appears_whole => "it has not settled",
        _ => "no daemon has begun it yet",
    };
    let row = FileRow {
        path: path.clone(),
        size: meta.size,
        modified: meta.modified,
        arrived: Some(meta.changed),
        waits_for: Some(reason),
        ..FileRow::default()
    };
    ListedFile::in_source(scope, row, is_ignored)
}

/// Whether `ignore_older` keeps a file from being begun.
pub(super) fn is_too_old(pipeline: &Pipeline, modified: Timestamp) -> bool {
    pipeline.ignore_older.is_some_and(|limit| limit.excludes(modified, Timestamp::now()))
}

/// Nothing if the command was given no source. One that it was given has been checked.
pub(super) fn open_source(pipeline: &Pipeline) -> Option<Arc<dyn Source>> {
    let settings = Some(&pipeline.location).filter(|settings| !settings.address.is_empty())?;
    source::open(settings).ok()
}
