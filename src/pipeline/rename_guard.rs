//! Keeps a changed pipeline name or host name from sending every file again.
//!
//! Another owner's positions are never adopted, because cloned hosts have equal small files. They
//! only stop a first run, so that the user decides.

use std::collections::BTreeSet;
use std::thread;
use std::time::{Duration, Instant};

use super::relocation::{find_continuation, is_current, rebase};
use super::{Failure, Pipeline};
use crate::kafka::{Error, Journal, Reach};
use crate::progress::{Ledger, Owner, Position, Scope};
use crate::source::Source;

/// Less than this is too often equal on two hosts by chance.
const MIN_MATCHING_BYTES: u64 = 64 << 10;
/// An idle lane writes two heartbeats in this time.
const MAX_SILENCE: Duration = Duration::from_secs(7);
const SILENCE_POLL: Duration = Duration::from_millis(200);

/// For a first run. `ledger` tells who else has written to the pipeline's topic.
pub fn check(pipeline: &Pipeline, source: &dyn Source, ledger: &Ledger) -> Result<(), Failure> {
    let topic = &*pipeline.topics.data;
    let writers = ledger.beginnings.iter().filter(|(_, beginning)| beginning.topic == topic);
    let others: BTreeSet<Scope> = writers.map(|((scope, _), _)| scope.clone()).collect();
    if others.is_empty() || pipeline.start.is_some() {
        return Ok(());
    }
    let wanted = others.clone();
    let mut theirs = Ledger::new(pipeline.name.clone(), move |scope, _| wanted.contains(scope));
    let mut journal = pipeline.journal();
    journal.read(&mut theirs, Reach::Everything)?;

    let mut with_equal_files = Vec::new();
    for scope in &others {
        let other = Other { scope, ledger: &theirs, pipeline, source };
        if let Some(position) = other.position_in_our_file() {
            return Err(refusal(pipeline, scope, &position.path));
        }
        if other.has_only_our_files() {
            with_equal_files.push(scope);
        }
    }
    match first_silent(pipeline, journal, with_equal_files)? {
        Some(scope) => Err(refusal(pipeline, scope, &pipeline.location.address)),
        None => Ok(()),
    }
}

/// Another owner's positions, beside our files.
struct Other<'a> {
    scope: &'a Scope,
    ledger: &'a Ledger,
    pipeline: &'a Pipeline,
    source: &'a dyn Source,
}

impl Other<'_> {
    fn position_in_our_file(&self) -> Option<Position> {
        self.positions().find(|position| self.continues_here(position, Some(position.inode)))
    }

    /// As after a move to a new machine, where no inode is the same.
    fn has_only_our_files(&self) -> bool {
        let bytes = self.positions().filter(is_current).try_fold(0, |bytes, position| {
            self.continues_here(&position, None).then(|| bytes + position.offset())
        });
        bytes >= Some(MIN_MATCHING_BYTES)
    }

    fn positions(&self) -> impl Iterator<Item = Position> {
        self.ledger.positions_of(self.scope).filter(|position| position.offset() > 0)
    }

    fn continues_here(&self, position: &Position, inode: Option<u64>) -> bool {
        let continues_at = |path: &str| find_continuation(self.source, path, position, inode);
        // Under another pipeline name, another folder is another feed.
        let moved = || {
            let root = self.ledger.beginnings_of(self.scope).next()?.root.as_ref()?;
            let has_moved = self.scope.pipeline == self.pipeline.name && root != self.source.root();
            continues_at(&rebase(&position.path, root, self.source.root()).filter(|_| has_moved)?)
        };
        continues_at(&position.path).or_else(moved).is_some()
    }
}

/// Watches the progress topic from `journal` on, which needs no clock to agree with ours.
fn first_silent<'a>(
    pipeline: &Pipeline,
    mut journal: Journal,
    mut scopes: Vec<&'a Scope>,
) -> Result<Option<&'a Scope>, Error> {
    if scopes.is_empty() {
        return Ok(None);
    }
    let log = journal.open()?;
    let mut news = Ledger::without_files(pipeline.name.clone());
    let deadline = Instant::now() + MAX_SILENCE + pipeline.kafka.commit_interval;
    while !scopes.is_empty() && Instant::now() < deadline {
        thread::sleep(SILENCE_POLL);
        journal.read_through(&log, &mut news, Reach::Everything)?;
        scopes.retain(|scope| !news.last_records.contains_key(*scope));
    }
    Ok(scopes.first().copied())
}

fn refusal(own: &Pipeline, Scope { pipeline, owner }: &Scope, path: &str) -> Failure {
    let owner = match owner {
        Owner::Node(node) => format!("node = \"{node}\""),
        Owner::Shared => "shared = true".into(),
    };
    Failure::Halted(format!(
        "{path} was already read into {} by the pipeline \"{pipeline}\" with {owner}; go back to \
         those names to carry on from there, or set start = \"end\" to skip what exists, or \
         start = \"beginning\" to send it all again",
        own.topics.data
    ))
}
