//! Which paths have been loaded, and when. That closes an earlier letter about the whole file.

use std::hash::{DefaultHasher, Hash, Hasher};

use foldhash::HashMap;
use jiff::Timestamp;
use serde::Deserialize;

use super::Letter;
use crate::kafka::{Error, LogItem, ReadUntil, Result, TopicReader};
use crate::pipeline::Pipeline;
use crate::progress::{FileState, HistoryEntry, ProgressKey};

/// A hash of a path and of the node that has it. A shared source has no node.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct PathKey(u64);

impl PathKey {
    fn new(node: Option<&str>, path: &str) -> Self {
        let mut hasher = DefaultHasher::new();
        (node, path).hash(&mut hasher);
        Self(hasher.finish())
    }
}

/// The path and the time of a letter about a whole file.
#[derive(Debug, Clone, Copy)]
pub struct FileLetter {
    /// A letter does not say whether its source is shared, so either may be its path.
    pub paths: [PathKey; 2],
    made: i64,
}

impl FileLetter {
    /// Nothing for a letter about one record.
    pub fn of(letter: &Letter) -> Option<Self> {
        if letter.length > 0 || !letter.known_kind()?.is_of_file() {
            return None;
        }
        let paths = [Some(&*letter.node), None].map(|node| PathKey::new(node, &letter.path));
        Some(Self { paths, made: letter.time.parse::<Timestamp>().ok()?.as_millisecond() })
    }
}

/// When each path was last loaded, by the positions and by the history.
#[derive(Default)]
pub struct LoadedPaths {
    /// In milliseconds since 1970.
    times: HashMap<PathKey, i64>,
    /// For each partition of the progress topic, and of the history.
    next_positions: Vec<i64>,
    next_entries: Vec<i64>,
    is_history_refused: bool,
}

impl LoadedPaths {
    pub fn read_all(pipeline: &Pipeline) -> Result<Self> {
        let (mut loaded, mut reader) = (Self::default(), pipeline.progress_log().open()?);
        loaded.catch_up(pipeline, &mut reader, ReadUntil::Everything, |_, _| true)?;
        Ok(loaded)
    }

    /// Reads what has been written since the last call, and holds only the loads that it `keeps`.
    pub fn catch_up(
        &mut self,
        pipeline: &Pipeline,
        reader: &mut TopicReader,
        until: ReadUntil,
        keeps: impl Fn(PathKey, i64) -> bool,
    ) -> Result {
        self.times.retain(|&path, &mut time| keeps(path, time));
        type LoadIn = fn(LogItem, &str) -> Option<(PathKey, Timestamp)>;
        let mut read = |topic, offsets: &mut Vec<i64>, load_in: LoadIn| {
            reader.switch_to(topic);
            offsets.resize(reader.partitions()? as usize, 0);
            for (partition, next) in (0..).zip(offsets) {
                *next = reader.read(partition, *next, until, |item| {
                    if let Some((path, time)) = load_in(item, &pipeline.name)
                        && keeps(path, time.as_millisecond())
                    {
                        let latest = self.times.entry(path).or_default();
                        *latest = time.as_millisecond().max(*latest);
                    }
                    Ok::<_, Error>(())
                })?;
            }
            Ok(())
        };
        read(&pipeline.topics.progress, &mut self.next_positions, load_in_position)?;
        if let Some(topic) = pipeline.topics.history.as_ref().filter(|_| !self.is_history_refused) {
            match read(topic, &mut self.next_entries, load_in_history) {
                Ok(()) => {}
                // A pipeline with only `after` may run without its history.
                Err(Error::Refused(_)) => self.is_history_refused = true,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Whether a file at the letter's path has been loaded since the letter was made.
    pub fn closes(&self, letter: &FileLetter) -> bool {
        letter.paths.iter().filter_map(|path| self.times.get(path)).any(|&time| time > letter.made)
    }
}

fn load_in_position(item: LogItem, pipeline: &str) -> Option<(PathKey, Timestamp)> {
    /// The rest of a position takes much longer to parse.
    #[derive(Deserialize)]
    struct Load {
        path: String,
        state: FileState,
        loaded: Timestamp,
    }
    let ProgressKey::File(scope, _) = ProgressKey::parse(item.key)? else { return None };
    let value = item.value.filter(|_| *scope.pipeline == *pipeline)?;
    let Load { path, state, loaded } = serde_json::from_slice(value).ok()?;
    let node = scope.owner.node().map(|node| &**node);
    (state == FileState::Finished).then(|| (PathKey::new(node, &path), loaded))
}

fn load_in_history(item: LogItem, pipeline: &str) -> Option<(PathKey, Timestamp)> {
    let entry = HistoryEntry::parse(item.value?)?;
    let is_load = *entry.pipeline == *pipeline && entry.state == FileState::Finished;
    let loaded = entry.loaded.filter(|_| is_load)?;
    Some((PathKey::new(entry.node.as_deref(), &entry.path), loaded))
}
