//! A pipeline's dead letters, each with what has become of it.

use std::collections::BTreeMap;
use std::ops::Deref;

use tracing::{info, warn};

use super::Filter;
use crate::kafka::{Error, Journal, Log, Reach};
use crate::output::DeadLetter;
use crate::pipeline::Pipeline;
use crate::progress::{Ledger, Mark, Note, Settled, Settlement};
use crate::record::{FaultKind, FileId};

pub struct Letter<'a> {
    content: DeadLetter<'a>,
    /// As it is on the topic.
    pub json: &'a [u8],
    pub mark: Mark,
    /// It has not been replayed, dismissed or rewound.
    pub is_open: bool,
}

pub struct Queue<'a> {
    pipeline: &'a Pipeline,
    pub(super) ledger: Ledger,
    /// Stands where `ledger` ends.
    pub(super) journal: Journal,
}

impl<'a> Queue<'a> {
    pub fn load(pipeline: &'a Pipeline) -> Result<Self, Error> {
        Self::read(pipeline, Ledger::without_files(pipeline.name.clone()))
    }

    /// With the positions of all nodes, since any of them may have made a letter.
    pub(super) fn load_with_positions(pipeline: &'a Pipeline) -> Result<Self, Error> {
        let name = pipeline.name.clone();
        Self::read(pipeline, Ledger::new(name.clone(), move |scope, _| scope.pipeline == name))
    }

    fn read(pipeline: &'a Pipeline, ledger: Ledger) -> Result<Self, Error> {
        let (mut ledger, mut journal) = (ledger.with_settled(), pipeline.journal());
        journal.read_if_present(&mut ledger)?;
        Ok(Self { pipeline, ledger, journal })
    }

    /// Visits each open letter that passes the filter.
    pub fn for_each_open<E: From<Error>>(
        &self,
        filter: &Filter,
        mut visit: impl FnMut(&Letter) -> Result<(), E>,
    ) -> Result<(), E> {
        self.scan(|letter| if filter.admits(letter) { visit(letter) } else { Ok(()) }).map(drop)
    }

    /// Says how many letters that were.
    pub fn dismiss(&self, filter: &Filter) -> Result<u64, Error> {
        let mut marks = Vec::new();
        let mut notes = self.scan(|letter| {
            marks.extend(filter.admits(letter).then_some(letter.mark));
            Ok::<_, Error>(())
        })?;
        let count = marks.len() as u64;
        notes.extend(self.settle(Settlement::Dismissed, marks));
        if !notes.is_empty() {
            self.journal.append(&notes)?;
        }
        Ok(count)
    }

    pub(super) fn settle(&self, how: Settlement, marks: Vec<Mark>) -> Vec<Note> {
        let Pipeline { name, topics, .. } = self.pipeline;
        let settled = Settled::of(how, &topics.dead_letters, marks);
        settled.iter().map(|settled| Note::settled(name, settled)).collect()
    }

    /// Visits each of the pipeline's letters once, though `at_least_once` can write one twice.
    /// Returns tombstones for the notes whose letters have all expired, so that notes do not pile up.
    pub(super) fn scan<E: From<Error>>(
        &self,
        mut visit: impl FnMut(&Letter) -> Result<(), E>,
    ) -> Result<Vec<Note>, E> {
        let (name, topic) = (&self.pipeline.name, &self.pipeline.topics.dead_letters);
        let notes = || self.ledger.settled.iter().flatten();
        // Before the scan it holds the settled letters, so one that is missing from it is open.
        // Letters come nearly in order, and a hash table would need twice the memory to grow.
        let mut was_met: BTreeMap<Mark, bool> =
            notes().flat_map(|(_, note)| note.marks()).map(|mark| (mark, false)).collect();
        let (mut own, mut others, mut strangers) = (0u64, 0u64, 0u64);

        let log = Log::open(&self.pipeline.kafka, topic)?;
        let partitions = log.partitions()?;
        if partitions == 0 {
            warn!("the topic {topic} does not exist, so there are no dead letters");
            return Ok(Vec::new());
        }
        for partition in 0..partitions.cast_signed() {
            log.read(partition, 0, Reach::Everything, |item| -> Result<(), E> {
                match item.value.and_then(Letter::parse) {
                    None => strangers += 1,
                    Some(letter) if *letter.pipeline != **name => others += 1,
                    Some(mut letter) => {
                        own += 1;
                        let before = was_met.insert(letter.mark, true);
                        letter.is_open =
                            before.is_none() && !self.ledger.void.contains(&letter.mark.file);
                        if before != Some(true) {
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
        let has_expired =
            |note: &Settled| note.topic == *topic && note.marks().all(|mark| !was_met[&mark]);
        let expired = notes().filter(|(_, note)| has_expired(note));
        Ok(expired.map(|(&number, _)| Note::forget_settled(name, number)).collect())
    }
}

impl<'a> Letter<'a> {
    fn parse(json: &'a [u8]) -> Option<Self> {
        let content: DeadLetter =
            serde_json::from_str(simdutf8::basic::from_utf8(json).ok()?).ok()?;
        let (file, offset) = parse_id(&content.id)?;
        let variant = match content.kind {
            // A file can fail at one place for one reason after another.
            FaultKind::UnreadableFile => crc_fast::crc64_nvme(content.message.as_bytes()),
            _ => content.length,
        };
        Some(Self { content, json, mark: Mark { file, offset, variant }, is_open: true })
    }
}

impl<'a> Deref for Letter<'a> {
    type Target = DeadLetter<'a>;

    fn deref(&self) -> &DeadLetter<'a> {
        &self.content
    }
}

/// The file and the offset in a dead letter's id.
pub(super) fn parse_id(id: &str) -> Option<(FileId, u64)> {
    let (file, offset) = id.split_once(':')?;
    Some((file.parse().ok()?, offset.parse().ok()?))
}
