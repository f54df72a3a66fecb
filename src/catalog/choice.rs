//! Which of the files that match a filter `files rewind` and `files accept` take.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::file::KnownFrom;
use super::{FileFilter, ListedFile, ListedState, ResendKind};
use crate::kafka::Error;
use crate::pipeline::Pipeline;
use crate::progress::{ProgressState, Resolution};
use crate::record::FileId;
use crate::text::count;

const IS_REPLACED: &str = "a later file with its path has been loaded; to send it all the same, \
                           move it into the source yourself";
const IS_DISMISSED: &str = "its dead letter was dismissed; to send it all the same, name its path";

/// The files that a command takes, and those that it leaves out although they match.
#[derive(Default)]
pub struct Choice {
    /// By path, and then in the order of their arrival.
    pub taken: Vec<ListedFile>,
    /// Each with the reason.
    pub skipped: Vec<(Arc<str>, &'static str)>,
}

/// `files` are all that have had the filter's paths.
pub fn choose(
    pipeline: &Pipeline,
    mut files: Vec<ListedFile>,
    filter: &FileFilter,
    kind: ResendKind,
) -> Result<Choice, Error> {
    keep_named(&mut files, filter);
    let dismissed = dismissed_files(pipeline, &files)?;
    files.sort_by_key(ListedFile::recency);
    let by_path = files.into_iter().into_group_map_by(|file| file.row.path.clone());
    let takes_all = kind == ResendKind::Rewind && filter.since.or(filter.until).is_some();

    let (mut choice, mut left_out) = (Choice::default(), 0);
    for (path, files) in BTreeMap::from_iter(by_path) {
        let mut matched = Vec::from_iter(files.iter().filter(|file| filter.admits(file)));
        // An interrupted rewind goes on where it stopped.
        if takes_all && matched.iter().any(|file| file.known_from == KnownFrom::Rewind) {
            matched.retain(|file| file.known_from == KnownFrom::Rewind);
        }
        let Some(latest) = matched.pop() else { continue };
        matched.retain(|file| file.row.read > 0 || file.moved_to.is_some());
        if !takes_all {
            left_out += std::mem::take(&mut matched).len() as u64;
        }
        let is_named = filter.paths.iter().any(|argument| argument.names(&path));
        let last_loaded =
            files.iter().rfind(|file| file.was_loaded() || file.state() == ListedState::Reading);
        for file in matched.into_iter().chain([latest]) {
            if file.was_refused() && last_loaded.is_some_and(|later| later.follows(file)) {
                choice.skipped.push((path.clone(), IS_REPLACED));
            } else if !is_named && dismissed.contains(&file.id()) {
                choice.skipped.push((path.clone(), IS_DISMISSED));
            } else {
                choice.taken.push(file.clone());
            }
        }
    }
    if left_out > 0 && kind == ResendKind::Rewind {
        tracing::warn!(
            "only the latest file of each path is taken, which leaves out {}; to take earlier \
             ones, use --since or --until",
            count(left_out, "file")
        );
    }
    Ok(choice)
}

/// An argument that is a file's whole path means that file alone, whatever else it matches.
fn keep_named(files: &mut Vec<ListedFile>, filter: &FileFilter) {
    filter.prefer_names(files);
    let known = HashSet::from_iter(files.iter().map(|file| file.row.path.clone()));
    let (exact, patterns): (Vec<_>, Vec<_>) =
        filter.paths.iter().partition(|path| known.contains(&path.address));
    let exact = HashSet::from_iter(exact.into_iter().map(|path| &path.address));
    files.retain(|ListedFile { row, .. }| {
        filter.paths.is_empty()
            || exact.contains(&row.path)
            || patterns.iter().any(|pattern| pattern.matches(&row.path))
    });
}

/// The failed and rejected files whose own dead letter has been dismissed.
fn dismissed_files(pipeline: &Pipeline, files: &[ListedFile]) -> Result<HashSet<FileId>, Error> {
    let refused = files.iter().filter(|file| file.was_refused());
    let refused = HashMap::from_iter(refused.map(|file| (file.id(), &file.row)));
    let mut state = ProgressState::without_files(pipeline.name.clone()).with_resolved();
    if !refused.is_empty() {
        pipeline.progress_log().read_if_present(&mut state)?;
    }
    let mut dismissed = HashSet::default();
    let resolved = state.resolved.iter().flat_map(BTreeMap::values);
    for letters in resolved.filter(|letters| letters.how == Resolution::Dismissed) {
        // The letter about a file lies behind those about its records.
        let own = letters.letter_ids().filter(|letter| {
            refused.get(&letter.file).is_some_and(|row| {
                row.loaded <= Some(letters.time)
                    && (row.dead_lettered == 0 || letter.offset >= row.offset)
            })
        });
        dismissed.extend(own.map(|letter| letter.file));
    }
    Ok(dismissed)
}
