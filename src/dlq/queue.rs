//! Reads a pipeline's dead letters, and tells which are open.

use std::ops::RangeInclusive;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;
use tracing::{info, warn};

use super::id_set::LetterIdSet;
use super::letter::parse_id;
use super::loaded::{FileLetter, LoadedPaths};
use super::{Letter, LetterFilter};
use crate::kafka::{Error, ProgressLog, ReadUntil, TopicReader};
use crate::pipeline::Pipeline;
use crate::progress::{LetterId, ProgressRecord, ProgressState, Resolution, ResolvedLetters};

/// A pipeline's dead-letter topic, with the progress records that resolve its letters.
pub struct DeadLetterQueue<'a> {
    pipeline: &'a Pipeline,
    pub(super) state: ProgressState,
    /// The progress topic, read as far as `state` reaches.
    pub(super) log: ProgressLog,
}

impl<'a> DeadLetterQueue<'a> {
    pub fn load(pipeline: &'a Pipeline) -> Result<Self, Error> {
        Self::read(pipeline, ProgressState::without_files(pipeline.name.clone()))
    }

    /// With the positions of all nodes, since any of them may have made a letter.
    pub(super) fn load_with_positions(pipeline: &'a Pipeline) -> Result<Self, Error> {
        Self::read(pipeline, pipeline.empty_state(|_| true))
    }

    fn read(pipeline: &'a Pipeline, state: ProgressState) -> Result<Self, Error> {
        let (mut state, mut log) = (state.with_resolved(), pipeline.progress_log());
        log.read_if_present(&mut state)?;
        Ok(Self { pipeline, state, log })
    }

    /// Visits each open letter that passes the filter.
    pub fn for_each_open<E: From<Error>>(
        &self,
        filter: &LetterFilter,
        mut visit: impl FnMut(&Letter) -> Result<(), E>,
    ) -> Result<(), E> {
        self.scan(|letter| if filter.admits(letter) { visit(letter) } else { Ok(()) }).map(drop)
    }

    /// Returns how many letters it dismissed.
    pub fn dismiss(&self, filter: &LetterFilter) -> Result<u64, Error> {
        let mut ids = Vec::new();
        let mut records = self.scan(|letter| {
            ids.extend(filter.admits(letter).then_some(letter.letter_id));
            Ok::<_, Error>(())
        })?;
        let count = ids.len() as u64;
        records.extend(self.resolve(Resolution::Dismissed, ids, None));
        if !records.is_empty() {
            self.log.append(&records)?;
        }
        Ok(count)
    }

    /// `since` is when a replay began to produce the letters' records, which it has done by now.
    pub(super) fn resolve(
        &self,
        how: Resolution,
        ids: Vec<LetterId>,
        since: Option<Timestamp>,
    ) -> Vec<ProgressRecord> {
        let Pipeline { name, topics, .. } = self.pipeline;
        let record = |mut resolved: ResolvedLetters| {
            resolved.since = since;
            ProgressRecord::resolved(name, &resolved)
        };
        ResolvedLetters::of(how, &topics.dead_letters, ids).into_iter().map(record).collect()
    }

    /// For each replayed letter, the timestamps that its records can have.
    pub(super) fn replay_times(&self) -> HashMap<LetterId, RangeInclusive<i64>> {
        let mut times = HashMap::default();
        for (_, record) in self.state.resolved.iter().flatten() {
            if let Some(since) = record.since {
                let range = since.as_millisecond()..=record.time.as_millisecond();
                times.extend(record.letter_ids().map(|id| (id, range.clone())));
            }
        }
        times
    }

    /// Visits each of the pipeline's letters once, though `at_least_once` can write one twice.
    /// Returns tombstones for the progress records whose letters have all expired.
    pub(super) fn scan<E: From<Error>>(
        &self,
        mut visit: impl FnMut(&Letter) -> Result<(), E>,
    ) -> Result<Vec<ProgressRecord>, E> {
        let (name, topic) = (&self.pipeline.name, &self.pipeline.topics.dead_letters);
        let records = || self.state.resolved.iter().flatten();
        let (mut resolved, mut seen) = (LetterIdSet::default(), LetterIdSet::default());
        for id in records().flat_map(|(_, record)| record.letter_ids()) {
            resolved.insert(id);
        }
        // A later release may tell its letters apart in another way, so those files keep all of
        // their progress records.
        let mut newer_files = HashSet::default();
        let (mut own, mut others, mut foreign) = (0u64, 0u64, 0u64);
        // Reading the history takes time, so it waits for a letter that needs it.
        let mut loaded = None;
        let mut is_loaded = |letter: &Letter| -> Result<bool, Error> {
            let Some(letter) = FileLetter::of(letter) else { return Ok(false) };
            let loaded = match &mut loaded {
                Some(loaded) => loaded,
                none => none.insert(LoadedPaths::read_all(self.pipeline)?),
            };
            Ok(LoadedPaths::closes(loaded, &letter))
        };

        let reader = TopicReader::open(&self.pipeline.kafka, topic)?;
        let partitions = reader.partitions()?;
        if partitions == 0 {
            warn!("the topic {topic} does not exist, so there are no dead letters");
            return Ok(Vec::new());
        }
        for partition in 0..partitions.cast_signed() {
            reader.read(partition, 0, ReadUntil::Everything, |item| -> Result<(), E> {
                match Letter::parse(item) {
                    None => {
                        foreign += 1;
                        let id = str::from_utf8(item.key).ok().and_then(parse_id);
                        newer_files.extend(id.map(|(file, _)| file));
                    }
                    Some(letter) if *letter.pipeline != **name => others += 1,
                    Some(mut letter) => {
                        own += 1;
                        if letter.known_kind().is_none() {
                            newer_files.insert(letter.letter_id.file);
                        }
                        if seen.insert(letter.letter_id) {
                            letter.is_open = !resolved.contains(letter.letter_id)
                                && !self.state.rewound.contains(&letter.letter_id.file)
                                && !is_loaded(&letter)?;
                            visit(&letter)?;
                        }
                    }
                }
                Ok(())
            })?;
        }
        if foreign > 0 {
            warn!("skipped messages on {topic} that are not tailsift's: {foreign}");
        }
        if own == 0 && others > 0 {
            info!("all dead letters on {topic} belong to other pipelines, not to {name}");
        }
        let is_needed = |id: LetterId| seen.contains(id) || newer_files.contains(&id.file);
        let on_topic = records().filter(|(_, record)| record.topic == *topic);
        let expired = on_topic.filter(|(_, record)| !record.letter_ids().any(is_needed));
        Ok(expired.map(|(&number, _)| ProgressRecord::forget_resolved(name, number)).collect())
    }
}
