//! Gives a node of a large fleet a partition of the progress topic that it shares with few others.
//! Its start then reads that partition and partition 0, and none of the other nodes' commits.
//!
//! A node moves once, when it starts and finds enough other nodes:
//!
//! 1. It copies its positions to the new partition, where they do not count yet.
//! 2. It stores the partition's number in its `FirstRun`. From then on only the copies count.
//! 3. It deletes its positions from partition 0.
//!
//! After a crash before step 2, the next start begins again, and deletes the stale copies in the
//! partition that it chooses. What a crash leaves elsewhere never counts.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::kafka::{Cluster, Error, LogItem, ProgressReader, ReadUntil, TopicPurpose, TopicSpec};
use crate::pipeline::{Lane, LaneResult, Publisher};
use crate::progress::{FirstRun, Owner, ProgressKey, ProgressRecord, ProgressState};
use crate::record::FileId;

/// A fleet that is no larger stays in partition 0.
const NODES_PER_PARTITION: usize = 8;
const MAX_PARTITIONS: usize = 256;

/// Moves the lane if it should move, and returns its partition. `progress` was read after
/// `publisher` took the lane.
pub fn move_if_needed(
    lane: &Lane,
    progress: &ProgressReader,
    first_run: &FirstRun,
    publisher: &mut Publisher,
) -> LaneResult<u32> {
    let state = &progress.state;
    let scopes = state.first_runs.keys().map(|(scope, _)| scope).chain(state.claims.keys());
    let scopes = Vec::from_iter(scopes.filter(|scope| scope.owner != Owner::Shared).unique());
    let nodes = scopes.iter().map(|scope| &scope.owner).unique().count();
    if first_run.partition > 0 || lane.scope.owner == Owner::Shared || nodes <= NODES_PER_PARTITION
    {
        return Ok(first_run.partition);
    }
    let wanted = (1 + scopes.len().div_ceil(NODES_PER_PARTITION)).min(MAX_PARTITIONS);
    let count = add_partitions(lane, wanted as u16, publisher.topics().progress.partitions)?;
    let members = scopes.iter().counts_by(|scope| state.partition_of(scope));
    // Nodes that start together see the same numbers, and must not all make the same choice.
    let emptiest = (1..count).min_set_by_key(|partition| members.get(partition));
    let Some(partition) = fastrand::choice(emptiest) else { return Ok(0) };

    let (scope, ids) = (&lane.scope, own_files(lane, state));
    let stale = earlier_copies(lane, progress, partition)?;
    let forget = |id: &FileId| vec![ProgressRecord::forget(scope, *id)];
    let positions = state.files.get(scope).into_iter().flat_map(|files| files.values());
    let copies =
        positions.map(|position| vec![ProgressRecord::position(scope, &position.unpack())]);
    let columns = state.last_columns.get(&(scope.clone(), 0));
    let columns = columns.map(|columns| vec![ProgressRecord::last_columns(scope, 0, columns)]);
    publisher.progress_partition = partition;
    publisher.commit_in_parts(stale.difference(&ids).map(forget).chain(copies).chain(columns))?;

    publisher.progress_partition = 0;
    let moved = ProgressRecord::first_run(scope, 0, &FirstRun { partition, ..first_run.clone() });
    // A first run without a memory would pass for one of release 0.1.0.
    let memory = state.type_records.memory().is_none().then(|| state.memory());
    let memory = memory.map(|memory| ProgressRecord::memory(&scope.pipeline, &memory));
    publisher
        .commit(memory.into_iter().chain([ProgressRecord::moved_away(scope), moved]).collect())?;
    publisher.commit_in_parts(ids.iter().map(forget))?;
    publisher.progress_partition = partition;
    tracing::info!(
        pipeline = &*lane.pipeline.name,
        "{nodes} nodes use {}, so this one now keeps its positions in partition {partition}",
        lane.pipeline.topics.progress
    );
    Ok(partition)
}

/// Returns how many partitions there are then. Too few only make starts slower.
fn add_partitions(lane: &Lane, wanted: u16, present: u32) -> Result<u32, Error> {
    let pipeline = &*lane.pipeline;
    if present >= wanted.into() {
        return Ok(present);
    }
    let purpose = TopicPurpose::Progress { lanes: wanted };
    let topic = TopicSpec { purpose, ..pipeline.wanted_topics().progress };
    let reason = match pipeline.kafka.create_topics {
        true => match Cluster::connect(&pipeline.kafka)?.grow(topic) {
            Err(Error::Refused(reason)) => reason,
            other => return other,
        },
        false => "create_topics is off".into(),
    };
    tracing::warn!(
        pipeline = &*pipeline.name,
        "starts are slower than they could be, because many nodes share each partition of {}; give \
         it {wanted} partitions ({reason})",
        topic.name
    );
    Ok(present)
}

fn own_files(lane: &Lane, state: &ProgressState) -> BTreeSet<FileId> {
    state.files.get(&lane.scope).into_iter().flat_map(|files| files.keys()).copied().collect()
}

/// What a move that was interrupted has left in `partition`.
fn earlier_copies(
    lane: &Lane,
    ProgressReader { reader, .. }: &ProgressReader,
    partition: u32,
) -> Result<BTreeSet<FileId>, Error> {
    let mut ids = BTreeSet::new();
    let note = |item: LogItem| {
        if let Some(ProgressKey::File(scope, id)) = ProgressKey::parse(item.key)
            && scope == lane.scope
        {
            ids.insert(id);
        }
        Ok::<_, Error>(())
    };
    // The reader may not know the partition yet.
    reader.partitions()?;
    reader.read(partition.cast_signed(), 0, ReadUntil::Everything, note)?;
    Ok(ids)
}
