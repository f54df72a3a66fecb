//! Tells a true first run from one whose positions were lost with the progress topic.
//!
//! The brokers remember a transactional id apart from any topic. If they know a lane's id, a data
//! topic has had records, and the progress topic knows nothing of the lane, then it was emptied.
//!
//! To ask the brokers, the lane has to use the id. So it asks only after all other checks have
//! passed, and counts each question in the progress topic first. After a crash, only uses beyond
//! that count show an earlier run.

use std::thread;
use std::time::Duration;

use itertools::Itertools;

use super::file_match::find_continuation;
use super::rename_guard;
use crate::kafka::{Delivery, Producer, ProgressLog, ProgressReader, ReadUntil, Topic};
use crate::pipeline::{
    Lane, LaneError, LaneResult, Pipeline, Start, TopicSet, default_progress_topic,
};
use crate::progress::{Position, ProgressRecord, ProgressState, Scope};
use crate::source::Source;

/// Another instance may have just taken the id for the same first run, and be about to store that.
const OTHER_START_TIMEOUT: Duration = Duration::from_secs(1);
const REMEDIES: &str = "set start = \"beginning\" to send every file again, or start = \
                        \"force_end\" to skip all data that is in the files now, whether it was \
                        sent or not";

/// Runs the checks if nothing is stored for the lane's scope, before the lane takes its id.
pub fn begin(lane: &Lane, topics: &TopicSet<Topic>, progress: &mut ProgressReader) -> LaneResult {
    let pipeline = &*lane.pipeline;
    check(pipeline, &*lane.source, &lane.scope, &progress.state)?;
    if has_run_before(lane, topics, progress)? {
        thread::sleep(OTHER_START_TIMEOUT);
        progress.read(ReadUntil::Everything)?;
        if progress.state.started.contains(&lane.scope) {
            return Ok(());
        }
        let consequence = match pipeline.start {
            Some(Start::Beginning) => "every file is sent again",
            Some(Start::ForceEnd) => "all data that is in the files now is skipped",
            Some(Start::End) | None => {
                // This sets the count of questions back, so that it cannot catch up with the uses.
                progress.log.append(&[lane.heartbeat()])?;
                return Err(lost_positions(pipeline));
            }
        };
        tracing::warn!(
            pipeline = &*pipeline.name,
            "the positions of an earlier run are missing from {}; because of the start setting, \
             {consequence}",
            pipeline.topics.progress
        );
    }
    Ok(progress.log.append(&[ProgressRecord::checks_passed(&lane.scope, lane.number)])?)
}

/// Fails if the source's positions are stored under other names. It writes nothing.
pub fn check(
    pipeline: &Pipeline,
    source: &dyn Source,
    scope: &Scope,
    state: &ProgressState,
) -> LaneResult {
    rename_guard::check(pipeline, source, state)?;
    // Transactional ids change with `progress_topic`, so only the default topic can be found again.
    let default = default_progress_topic(&pipeline.topics.data);
    let is_decided = matches!(pipeline.start, Some(Start::Beginning | Start::ForceEnd));
    if pipeline.topics.progress == default || is_decided {
        return Ok(());
    }
    let mut state = pipeline.empty_state_here();
    let mut log = ProgressLog::new(&pipeline.kafka, &default);
    let reader = log.open()?;
    // The pipeline needs no ACL for that topic, so an error in reading it stops nothing.
    let is_read = reader.partitions().is_ok_and(|partitions| partitions > 0)
        && log.read_with(&reader, &mut state, ReadUntil::Everything).is_ok();
    let is_here = |position: &Position| {
        position.has_records()
            && find_continuation(pipeline, source, &position.path, position, None).is_some()
    };
    match state.positions_of(scope).find(|position| is_read && is_here(position)) {
        Some(Position { path, .. }) => Err(LaneError::Halted(format!(
            "progress_topic has changed, and the position of {path} is in {default}; go back to \
             that topic, or {REMEDIES}"
        ))),
        None => Ok(()),
    }
}

pub fn lost_positions(pipeline: &Pipeline) -> LaneError {
    LaneError::Halted(format!(
        "this pipeline has run before, but the progress topic {} holds no record of that, so it \
         was deleted or emptied; restore it, or {REMEDIES}",
        pipeline.topics.progress
    ))
}

fn has_run_before(
    lane: &Lane,
    topics: &TopicSet<Topic>,
    progress: &ProgressReader,
) -> LaneResult<bool> {
    let (pipeline, state) = (&*lane.pipeline, &progress.state);
    // Release 0.1.0 stored its claim and took the id even if it then refused to start.
    if pipeline.kafka.delivery == Delivery::AtLeastOnce || state.claims.contains_key(&lane.scope) {
        return Ok(false);
    }
    let were_written = topics.for_records().map(|topic| progress.reader.was_written_to(topic));
    if !were_written.process_results(|mut answers| answers.any(|was_written| was_written))? {
        return Ok(false);
    }
    let asked =
        state.unfinished_checks.get(&(lane.scope.clone(), lane.number)).copied().unwrap_or(0);
    let record = ProgressRecord::check_begun(&lane.scope, lane.number, asked + 1);
    pipeline.progress_log().append(&[record])?;
    // Each taking of the id raises its epoch, and so does each of these checks.
    Ok(Producer::fence(&pipeline.kafka, &lane.transactional_id())? > asked)
}
