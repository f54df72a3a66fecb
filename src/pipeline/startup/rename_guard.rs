//! Keeps a changed pipeline name or host name from sending every file again.
//!
//! Another owner's positions are never adopted, because cloned hosts have equal small files. They
//! only stop a first run, so that the user decides.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::file_match::{FileMatch, MIN_MATCHING_BYTES, SourceFiles, find_continuation};
use super::relocation::rebase;
use crate::kafka::{Error, LogItem, ProgressLog, ReadUntil};
use crate::pipeline::commit::MIN_HEARTBEAT_INTERVAL;
use crate::pipeline::{LaneError, LaneResult, Pipeline};
use crate::progress::{Owner, Position, ProgressKey, ProgressState, Scope};
use crate::source::Source;

/// A heartbeat may be this much later than its lane has said.
const MAX_HEARTBEAT_DELAY: Duration = Duration::from_secs(4);
const POLLS_PER_INTERVAL: u32 = 15;

/// Fails a first run whose files were read under another name. `state` tells who else has written
/// to the pipeline's topic.
pub fn check(pipeline: &Pipeline, source: &dyn Source, state: &ProgressState) -> LaneResult {
    let topic = &*pipeline.topics.data;
    let writers = state.first_runs.iter().filter(|(_, first_run)| first_run.topic == topic);
    let mut others: BTreeSet<Scope> = writers.map(|((scope, _), _)| scope.clone()).collect();
    // A pipeline that still reads this source is not an earlier name of this one.
    others.retain(|scope| !pipeline.others.has_same_source(&scope.pipeline));
    if others.is_empty() || pipeline.start.is_some() {
        return Ok(());
    }
    let wanted = others.clone();
    let mut theirs = ProgressState::new(pipeline.name.clone(), move |scope| wanted.contains(scope));
    let mut log = pipeline.progress_log();
    log.read(&mut theirs, ReadUntil::Everything)?;

    let files = OnceCell::new();
    let mut with_equal_files = Vec::new();
    for scope in &others {
        let other = OtherOwner { scope, state: &theirs, pipeline, source, files: &files };
        if let Some(position) = other.position_in_our_file() {
            return Err(already_read_error(pipeline, scope, &position.path));
        }
        if other.has_only_our_files() {
            with_equal_files.push(scope);
        }
    }
    match first_silent(pipeline, log, &theirs, with_equal_files)? {
        Some(scope) => Err(already_read_error(pipeline, scope, &pipeline.location.address)),
        None => Ok(()),
    }
}

/// Another owner's positions, for comparing with our files.
struct OtherOwner<'a, 's> {
    scope: &'a Scope,
    state: &'a ProgressState,
    pipeline: &'s Pipeline,
    source: &'s dyn Source,
    /// Listed when they are first needed.
    files: &'a OnceCell<SourceFiles<'s>>,
}

impl OtherOwner<'_, '_> {
    fn position_in_our_file(&self) -> Option<Position> {
        self.positions().find(|position| {
            let inode = Some(position.inode);
            self.paths_here(position).any(|path| {
                find_continuation(self.pipeline, self.source, &path, position, inode).is_some()
            })
        })
    }

    /// This finds a move to a new machine, where no inode is the same. Files may have been rotated
    /// since, and up to half of them deleted.
    fn has_only_our_files(&self) -> bool {
        let files = || self.files.get_or_init(|| SourceFiles::list(self.pipeline, self.source));
        let mut bytes = 0;
        let mut majority = 0;
        for position in self.positions().filter(Position::is_current) {
            match self.paths_here(&position).map(|path| files().best_match(&path, &position)).max()
            {
                Some(FileMatch::Continues) => {
                    bytes += position.offset();
                    majority += 1;
                }
                Some(FileMatch::Missing) => majority -= 1,
                Some(FileMatch::Differs | FileMatch::MayContinue) | None => return false,
            }
        }
        bytes >= MIN_MATCHING_BYTES && majority >= 0
    }

    fn positions(&self) -> impl Iterator<Item = Position> {
        self.state.positions_of(self.scope).filter(|position| position.offset() > 0)
    }

    /// Where in our source the position's file would be.
    fn paths_here(&self, position: &Position) -> impl Iterator<Item = Arc<str>> {
        let own_root = self.source.root();
        let root =
            self.state.first_runs_of(self.scope).next().and_then(|first| first.root.as_ref());
        // Under another pipeline name, another folder is another feed.
        let moved = root
            .filter(|root| self.scope.pipeline == self.pipeline.name && *root != own_root)
            .and_then(|root| rebase(&position.path, root, own_root));
        position.path.starts_with(own_root).then(|| position.path.clone()).into_iter().chain(moved)
    }
}

/// The first of `scopes` that stores nothing after `state`. Watching the topic needs no other
/// host's clock to agree with ours.
fn first_silent<'a>(
    pipeline: &Pipeline,
    mut log: ProgressLog,
    state: &ProgressState,
    mut scopes: Vec<&'a Scope>,
) -> Result<Option<&'a Scope>, Error> {
    if scopes.is_empty() {
        return Ok(None);
    }
    let said = scopes.iter().filter_map(|scope| state.heartbeat_intervals.get(*scope));
    let interval = said.max().map_or(MIN_HEARTBEAT_INTERVAL, |said| Duration::from_secs(*said));
    let max_silence = interval + MAX_HEARTBEAT_DELAY + pipeline.kafka.commit_interval;
    if interval > MIN_HEARTBEAT_INTERVAL {
        tracing::info!(
            pipeline = &*pipeline.name,
            "{} has read equal files, so this first run waits up to {} s for a sign that it is \
             another host; setting start skips the wait",
            scopes[0].owner,
            max_silence.as_secs()
        );
    }
    let partitions = scopes.iter().map(|scope| state.partition_of(scope));
    let partitions = Vec::from_iter(partitions.filter(|partition| *partition > 0));
    let (deadline, mut is_last_poll) = (Instant::now() + max_silence, false);
    while !scopes.is_empty() && !is_last_poll {
        thread::sleep(interval / POLLS_PER_INTERVAL);
        // A read can wait long for an open transaction, and sees only what came before it.
        is_last_poll = Instant::now() >= deadline;
        let note_writer = |_, item: LogItem| {
            let key = ProgressKey::parse(item.key);
            scopes.retain(|scope| key.as_ref().and_then(ProgressKey::scope) != Some(scope));
            Ok::<_, Error>(())
        };
        log.visit(&log.open()?, ReadUntil::Everything, note_writer, || partitions.clone())?;
    }
    Ok(scopes.first().copied())
}

fn already_read_error(own: &Pipeline, Scope { pipeline, owner }: &Scope, path: &str) -> LaneError {
    let owner = match owner {
        Owner::Node(node) => format!("node = \"{node}\""),
        Owner::Shared => "shared = true".into(),
    };
    LaneError::Halted(format!(
        "{path} was already read into {} by the pipeline \"{pipeline}\" with {owner}; go back to \
         those names to continue from the stored positions, or set start = \"end\" to skip what \
         exists, or start = \"beginning\" to send it all again",
        own.topics.data
    ))
}
