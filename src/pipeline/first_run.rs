//! Tells a true first run from one whose positions were lost with the progress topic.
//!
//! The brokers remember a transactional id apart from any topic. If they know a lane's id, the data
//! topic has had records, and the progress topic knows nothing of the lane, then it was emptied.
//!
//! Asking makes the id known. So the id is not touched before all other checks have passed, and the
//! answer is stored at once. A crash in between stops the next start, which is the safe mistake.

use std::thread;
use std::time::Duration;

use super::lane::Lane;
use super::ownership::Progress;
use super::{Failure, Pipeline, Start, rename_guard};
use crate::kafka::{Delivery, Reach, Topic, Topics};
use crate::progress::Note;

/// Another instance may have just taken the id for the same first run, and be about to store that.
const RIVAL_START_TIMEOUT: Duration = Duration::from_secs(1);

/// For a lane of whose scope nothing is stored. It comes before the lane takes its id.
pub fn begin(lane: &Lane, data: &Topic, progress: &mut Progress) -> Result<(), Failure> {
    let pipeline = &*lane.pipeline;
    rename_guard::check(pipeline, &*lane.source, &progress.ledger)?;
    if has_run_before(lane, data)? {
        thread::sleep(RIVAL_START_TIMEOUT);
        progress.read(Reach::Everything)?;
        if progress.ledger.started.contains(&lane.scope) {
            return Ok(());
        }
        let consequence = match pipeline.start {
            Some(Start::Beginning) => "every file is sent again",
            Some(Start::ForceEnd) => "all that the files hold now is skipped",
            Some(Start::End) | None => return Err(lost_positions(pipeline)),
        };
        tracing::warn!(
            pipeline = &*pipeline.name,
            "the positions of an earlier run are missing from {}; as start says, {consequence}",
            pipeline.topics.progress
        );
    }
    Ok(progress.journal.append(&[Note::first_run(&lane.scope, lane.number)])?)
}

pub fn lost_positions(pipeline: &Pipeline) -> Failure {
    Failure::Halted(format!(
        "this pipeline has run before, but the progress topic {} holds no record of that, so it was \
         deleted or emptied; restore it, or set start = \"beginning\" to send every file again, or \
         start = \"force_end\" to skip all that the files hold now, whether it was sent or not",
        pipeline.topics.progress
    ))
}

fn has_run_before(lane: &Lane, data: &Topic) -> Result<bool, Failure> {
    let pipeline = &*lane.pipeline;
    if pipeline.kafka.delivery == Delivery::AtLeastOnce {
        return Ok(false);
    }
    let cluster = Topics::connect(&pipeline.kafka)?;
    if !cluster.was_written_to(data)? {
        return Ok(false);
    }
    // This shows that the answer can be stored, before the question is used up.
    pipeline.journal().append(&[Note::heartbeat(&lane.scope, lane.number)])?;
    Ok(cluster.take_id(&lane.transactional_id(lane.number, pipeline.lanes))?)
}
