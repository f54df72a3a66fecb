//! Chooses whether a pipeline's positions are stored under this node, or shared by its instances.
//!
//! The file system decides only on a first run. After that, what is stored decides too, because
//! a share that is not mounted yet looks like an empty local folder.

use super::file_match::find_continuation;
use crate::kafka::Error;
use crate::pipeline::{LaneError, LaneResult, Pipeline};
use crate::progress::{Position, ProgressState, Scope};
use crate::source::Source;

/// How many shared positions are tried on the files here.
const MAX_SAMPLES: usize = 100;

/// The scope that the settings alone decide, if they do.
pub fn configured(pipeline: &Pipeline) -> Option<Scope> {
    let is_shared = pipeline.shared.or(pipeline.location.is_remote().then_some(true))?;
    Some(pipeline.scope_if(is_shared))
}

/// The scope of the positions that this process uses. `state` comes from `empty_state_here`.
pub fn choose(
    pipeline: &Pipeline,
    source: &dyn Source,
    state: &ProgressState,
) -> LaneResult<Scope> {
    if let Some(scope) = configured(pipeline) {
        return Ok(scope);
    }
    let has_started = |is_shared| state.started.contains(&pipeline.scope_if(is_shared));
    let is_shared = match (has_started(true), has_started(false)) {
        (false, false) => source.is_shared(),
        (false, true) => false,
        (true, _) => is_still_shared(pipeline, source, state)?,
    };
    Ok(pipeline.scope_if(is_shared))
}

/// Whether this node or a shared source has run, so that nothing needs to be guessed.
pub fn has_started_here(pipeline: &Pipeline, state: &ProgressState) -> bool {
    [true, false].iter().any(|&is_shared| state.started.contains(&pipeline.scope_if(is_shared)))
}

/// Decides for a pipeline that has run as shared. Either this node reads that source, or it reads
/// its own disk while other hosts share a source under the same pipeline name.
fn is_still_shared(
    pipeline: &Pipeline,
    source: &dyn Source,
    state: &ProgressState,
) -> LaneResult<bool> {
    let shared = pipeline.scope_if(true);
    let node = pipeline.scope_if(false);
    if state.started.contains(&node)
        && state.last_records.get(&shared) < state.last_records.get(&node)
    {
        return Ok(false);
    }
    // This comes first, so that a share which is mounted meanwhile does not pass for a disk.
    let has_files = source.wanted_files(1).is_ok_and(|files| !files.is_empty());
    let samples = state.positions_of(&shared).filter(|position| position.offset() > 0);
    let is_here = |position: Position| {
        find_continuation(pipeline, source, &position.path, &position, Some(position.inode))
            .is_some()
    };
    if source.is_shared() || samples.take(MAX_SAMPLES).any(is_here) {
        return Ok(true);
    }
    if has_files || is_elsewhere(source, state, &shared) {
        return Ok(false);
    }
    Err(LaneError::Blocked(format!(
        "this pipeline has run on a shared source, and {} has no file that shows whether it is \
         that source or a local folder of the node {}; mount it, or set shared = true or shared = \
         false",
        pipeline.location.address, pipeline.node
    )))
}

/// Reads the progress topic, and keeps the positions that a daemon would use here. If the scope
/// depends on a source that is not available, it keeps this node's and the shared ones.
pub fn stored_here(pipeline: &Pipeline) -> Result<ProgressState, Error> {
    let mut state = pipeline.empty_state_here();
    pipeline.progress_log().read_if_present(&mut state)?;
    let source = (!pipeline.location.address.is_empty())
        .then(|| crate::source::open(&pipeline.location).ok());
    let scope = match source.flatten() {
        Some(source) => choose(pipeline, &*source, &state).ok(),
        None => configured(pipeline),
    };
    state.files.retain(|of, _| scope.as_ref().is_none_or(|scope| of == scope));
    Ok(state)
}

/// Whether `scope` is known to read another folder than `source`. Release 0.1.0 stored no root.
fn is_elsewhere(source: &dyn Source, state: &ProgressState, scope: &Scope) -> bool {
    let own = source.root();
    if let Some(root) = state.first_runs_of(scope).find_map(|first_run| first_run.root.as_ref()) {
        return !root.starts_with(own) && !own.starts_with(root);
    }
    let mut positions = state.positions_of(scope).peekable();
    positions.peek().is_some() && positions.all(|position| !position.path.starts_with(own))
}
