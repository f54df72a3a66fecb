//! A pipeline's dead letters, each with what has become of it.

use std::ops::RangeInclusive;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;
use tracing::{info, warn};

use super::letter::parse_id;
use super::marks::MarkSet;
use super::{Letter, LetterFilter};
use crate::kafka::{Error, ProgressLog, ReadUntil, TopicReader};
use crate::pipeline::Pipeline;
use crate::progress::{LetterId, ProgressRecord, ProgressState, Resolution, ResolvedLetters};

pub struct Queue<'a> {
    pipeline: &'a Pipeline,
    pub(super) ledger: ProgressState,
    /// Stands where `ledger` ends.
    pub(super) journal: ProgressLog,
}

impl<'a> Queue<'a> {
    pub fn load(pipeline: &'a Pipeline) -> Result<Self, Error> {
        Self::read(pipeline, ProgressState::without_files(pipeline.name.clone()))
    }

    /// With the positions of all nodes, since any of them may have made a letter.
    pub(super) fn load_with_positions(pipeline: &'a Pipeline) -> Result<Self, Error> {
        let name = pipeline.name.clone();
        Self::read(
            pipeline,
            ProgressState::new(name.clone(), move |scope, _| scope.pipeline == name),
        )
    }

    fn read(pipeline: &'a Pipeline, ledger: ProgressState) -> Result<Self, Error> {
        let (mut ledger, mut journal) = (ledger.with_resolved(), pipeline.journal());
        journal.read_if_present(&mut ledger)?;
        Ok(Self { pipeline, ledger, journal })
    }

    /// Visits each open letter that passes the filter.
    pub fn for_each_open<E: From<Error>>(
        &self,
        filter: &LetterFilter,
        mut visit: impl FnMut(&Letter) -> Result<(), E>,
    ) -> Result<(), E> {
        self.scan(|letter| if filter.admits(letter) { visit(letter) } else { Ok(()) }).map(drop)
    }

    /// Says how many letters that were.
    pub fn dismiss(&self, filter: &LetterFilter) -> Result<u64, Error> {
        let mut marks = Vec::new();
        let mut notes = self.scan(|letter| {
            marks.extend(filter.admits(letter).then_some(letter.mark));
            Ok::<_, Error>(())
        })?;
        let count = marks.len() as u64;
        notes.extend(self.settle(Resolution::Dismissed, marks, None));
        if !notes.is_empty() {
            self.journal.append(&notes)?;
        }
        Ok(count)
    }

    /// `since` is when a replay began to produce the letters' records, which it has done by now.
    pub(super) fn settle(
        &self,
        how: Resolution,
        marks: Vec<LetterId>,
        since: Option<Timestamp>,
    ) -> Vec<ProgressRecord> {
        let Pipeline { name, topics, .. } = self.pipeline;
        let settled = ResolvedLetters::of(how, &topics.dead_letters, marks);
        let note = |mut settled: ResolvedLetters| {
            settled.since = since;
            ProgressRecord::resolved(name, &settled)
        };
        settled.into_iter().map(note).collect()
    }

    /// For each replayed letter, the timestamps that its records can have.
    pub(super) fn replay_times(&self) -> HashMap<LetterId, RangeInclusive<i64>> {
        let mut times = HashMap::default();
        for (_, note) in self.ledger.resolved.iter().flatten() {
            if let Some(since) = note.since {
                let range = since.as_millisecond()..=note.time.as_millisecond();
                times.extend(note.letter_ids().map(|mark| (mark, range.clone())));
            }
        }
        times
    }

    /// Visits each of the pipeline's letters once, though `at_least_once` can write one twice.
    /// Returns tombstones for the notes whose letters have all expired, so that notes do not pile
    /// up.
    pub(super) fn scan<E: From<Error>>(
        &self,
        mut visit: impl FnMut(&Letter) -> Result<(), E>,
    ) -> Result<Vec<ProgressRecord>, E> {
        let (name, topic) = (&self.pipeline.name, &self.pipeline.topics.dead_letters);
        let notes = || self.ledger.resolved.iter().flatten();
        let settled: MarkSet = notes().flat_map(|(_, note)| note.letter_ids()).collect();
        let mut met = MarkSet::default();
        // A later release may tell its letters apart in another way, so their files keep all notes.
        let mut newer_files = HashSet::default();
        let (mut own, mut others, mut strangers) = (0u64, 0u64, 0u64);

        let log = TopicReader::open(&self.pipeline.kafka, topic)?;
        let partitions = log.partitions()?;
        if partitions == 0 {
            warn!("the topic {topic} does not exist, so there are no dead letters");
            return Ok(Vec::new());
        }
        for partition in 0..partitions.cast_signed() {
            log.read(partition, 0, ReadUntil::Everything, |item| -> Result<(), E> {
                match Letter::parse(item) {
                    None => {
                        strangers += 1;
                        let id = str::from_utf8(item.key).ok().and_then(parse_id);
                        newer_files.extend(id.map(|(file, _)| file));
                    }
                    Some(letter) if *letter.pipeline != **name => others += 1,
                    Some(mut letter) => {
                        own += 1;
                        if letter.known_kind().is_none() {
                            newer_files.insert(letter.mark.file);
                        }
                        if met.insert(letter.mark) {
                            letter.is_open = !settled.contains(letter.mark)
                                && !self.ledger.rewound.contains(&letter.mark.file);
                            visit(&letter)?;
                        }
                    }
                }
                Ok(())
            })?;
        }
        if strangers > 0 {
            warn!("messages on {topic} that are not tailsift's were passed over: {strangers}");
        }
        if own == 0 && others > 0 {
            info!("all dead letters on {topic} are of other pipelines than {name}");
        }
        let is_needed = |mark: LetterId| met.contains(mark) || newer_files.contains(&mark.file);
        let has_expired =
            |note: &ResolvedLetters| note.topic == *topic && !note.letter_ids().any(is_needed);
        let expired = notes().filter(|(_, note)| has_expired(note));
        Ok(expired.map(|(&number, _)| ProgressRecord::forget_resolved(name, number)).collect())
    }
}
