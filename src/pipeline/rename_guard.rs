//! Keeps a changed pipeline name or host name from sending every file again.

use std::collections::BTreeSet;

use super::Failure;
use super::lane::Lane;
use crate::kafka::Reach;
use crate::progress::{Ledger, Owner, Position, Scope};
use crate::reader::{Depth, ReadError, Snapshot, compare};
use crate::source::{Admission, Source};

/// For a lane's first run. `ledger` tells who else has written to its topic.
pub fn check(lane: &Lane, ledger: &Ledger) -> Result<(), Failure> {
    let topic = &*lane.pipeline.topics.data;
    let writers = ledger.beginnings.iter().filter(|(_, beginning)| beginning.topic == topic);
    let others: BTreeSet<Scope> = writers.map(|((scope, _), _)| scope.clone()).collect();
    if others.is_empty() {
        return Ok(());
    }
    let mut theirs =
        Ledger::new(lane.pipeline.name.clone(), move |scope, _| others.contains(scope));
    lane.pipeline.journal().read(&mut theirs, Reach::Everything)?;
    let is_ours = |(_, position): &(_, Position)| {
        position.offset() > 0 && is_here(&*lane.source, position).unwrap_or(false)
    };
    let Some((Scope { pipeline, owner }, position)) = theirs.positions().find(is_ours) else {
        return Ok(());
    };
    let owner = match owner {
        Owner::Node(node) => format!("node = \"{node}\""),
        Owner::Shared => "shared = true".into(),
    };
    Err(Failure::Halted(format!(
        "{} was already read into {topic} by the pipeline \"{pipeline}\" with {owner}; go back to \
         those names to carry on from there, or write out start = \"end\" to skip what exists, or \
         start = \"beginning\" to send it all again",
        position.path
    )))
}

fn is_here(source: &dyn Source, position: &Position) -> Result<bool, ReadError> {
    let entry = source.stat(&position.path)?;
    let is_in_source = |admission| !matches!(admission, Admission::Outside | Admission::Excluded);
    let Some(entry) =
        entry.filter(|entry| entry.inode == position.inode && is_in_source(entry.admission))
    else {
        return Ok(false);
    };
    let file = source.open(&entry)?;
    let comparison =
        compare(&Snapshot::new(&*file, entry.stamp.size), &position.bookmark, Depth::Windows)?;
    Ok(comparison.continues())
}
