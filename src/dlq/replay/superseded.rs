//! Keeps a replay from putting an old value over a newer one, or from undoing a deletion.
//!
//! Only the keys of the letters are held, so memory does not grow with the data topic. A record on
//! the topic does not say which file it came from, so its timestamp stands for its place in order.
//! With the setting `timestamp`, that is the record's own time, and so is the letter's.

use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::HashMap;
use tokio_util::sync::CancellationToken;

use super::groups::LetterOrigin;
use crate::kafka::{Error, KafkaSettings, LogItem, ReadUntil, TopicReader};
use crate::progress::{Owner, ProgressState};
use crate::reader::{ConversionSettings, DataTopic};
use crate::record::{Batch, FileId, Message, Origin};

/// What the data topics hold under the keys of the letters.
pub struct KeyHistory {
    /// Nothing at the index of a topic on which no record replaces another.
    topics: Vec<Option<TopicKeys>>,
    has_own_times: bool,
    hashes_key: bool,
    stop: CancellationToken,
}

struct TopicKeys {
    reader: TopicReader,
    /// For each partition, the offset to read on from.
    offsets: Vec<i64>,
    keys: HashMap<Box<[u8]>, Latest>,
}

/// What decides whether a letter's message is superseded.
#[derive(Clone, Copy)]
pub struct KeyedMessage<'a> {
    topic: usize,
    key: &'a [u8],
    time: Option<i64>,
}

pub fn keyed<'a>(
    batch: &'a Batch,
    messages: &'a [Message],
) -> impl Iterator<Item = KeyedMessage<'a>> {
    messages.iter().filter_map(|message| {
        Some(KeyedMessage {
            topic: message.topic(),
            key: batch.key(message)?,
            time: message.time(),
        })
    })
}

#[derive(Default)]
struct Latest {
    /// A letter of this replay has the key.
    is_watched: bool,
    /// The greatest timestamp of the key's records, other than those of replays.
    timestamp: Option<i64>,
    /// The key's last record is a tombstone.
    is_deleted: bool,
    /// The letters that earlier replays have published under the key.
    earlier_letters: Vec<LetterOrigin>,
    /// The timestamps that each of their records can have, until it is read.
    unread_earlier_records: Vec<RangeInclusive<i64>>,
    /// The last letter that this replay has published under the key.
    replayed: Option<LetterOrigin>,
    /// How many of this replay's own records have yet to be read back.
    unread_own_records: u64,
}

impl KeyHistory {
    pub fn open(
        kafka: &KafkaSettings,
        conversion: &ConversionSettings,
        stop: CancellationToken,
    ) -> Result<Self, Error> {
        let open = |topic: &DataTopic| {
            let reader = TopicReader::open(kafka, &topic.name)?;
            let offsets = vec![0; reader.partitions()? as usize];
            Ok(TopicKeys { reader, offsets, keys: HashMap::default() })
        };
        let topics = conversion
            .topics
            .iter()
            .map(|topic| conversion.has_latest_values(topic).then(|| open(topic)).transpose());
        let has_own_times = conversion.shaping.timestamp.is_some();
        Ok(Self {
            topics: topics.collect::<Result<_, Error>>()?,
            has_own_times,
            hashes_key: conversion.hashes_key(),
            stop,
        })
    }

    fn entry(&mut self, message: KeyedMessage) -> Option<&mut Latest> {
        Some(self.topics[message.topic].as_mut()?.keys.entry(message.key.into()).or_default())
    }

    /// All keys must be watched before the first `catch_up`.
    pub fn watch(&mut self, message: KeyedMessage) {
        self.entry(message).into_iter().for_each(|latest| latest.is_watched = true);
    }

    /// Such a record has its own time or that of its replay, but stands in order where its letter does.
    pub fn add_earlier_replay(
        &mut self,
        message: KeyedMessage,
        letter: LetterOrigin,
        times: RangeInclusive<i64>,
    ) {
        if let Some(latest) = self.entry(message) {
            latest.earlier_letters.push(letter);
            latest.unread_earlier_records.push(message.time.map_or(times, |time| time..=time));
        }
    }

    /// Reads what has been committed to the topics since the last call.
    pub fn catch_up(&mut self) -> anyhow::Result<()> {
        for TopicKeys { reader, offsets, keys } in self.topics.iter_mut().flatten() {
            keys.retain(|_, latest| latest.is_watched);
            if keys.is_empty() {
                continue;
            }
            for (partition, offset) in (0..).zip(offsets) {
                let visit = |item: LogItem| {
                    if let Some(latest) = keys.get_mut(item.key) {
                        latest.add_record(item.timestamp);
                        latest.is_deleted = item.value.is_none();
                    }
                    check_stop(&self.stop)
                };
                let read = reader.read(partition, *offset, ReadUntil::Everything, visit);
                *offset = read.map_err(explain_missing_acl)?;
            }
        }
        Ok(())
    }

    /// Whether the message's key may have a later value than the letter's.
    pub fn is_superseded(&self, message: KeyedMessage, letter: LetterOrigin) -> bool {
        let Some(topic) = &self.topics[message.topic] else { return false };
        // The records that followed the letter are under another hash, so they cannot be found.
        if self.hashes_key && letter.has_previous_key {
            return true;
        }
        topic.keys.get(message.key).is_some_and(|latest| {
            // All rows of the letter's block are sent after it is made, so earlier ones count too.
            let since = match message.time {
                Some(own) => own.min(letter.made),
                // The others' own times say nothing about a record that has none.
                None if self.has_own_times => i64::MIN,
                None => letter.made,
            };
            latest.timestamp >= Some(since)
                // A deletion often has the time of the record's last change, and not its own.
                || self.has_own_times && latest.is_deleted
                || latest.earlier_letters.iter().any(|&earlier| !was_read_after(letter, earlier))
                || latest.replayed.is_some_and(|replayed| was_read_after(replayed, letter))
        })
    }

    /// `is_sent` is false in a dry run.
    pub fn add_replayed(&mut self, message: KeyedMessage, letter: LetterOrigin, is_sent: bool) {
        if let Some(latest) = self.entry(message) {
            latest.replayed = Some(letter);
            latest.unread_own_records += u64::from(is_sent);
        }
    }
}

impl Latest {
    /// If a daemon's record is taken for the replay's own, the replay's is then taken for the
    /// daemon's, to the same effect.
    fn add_record(&mut self, timestamp: Option<i64>) {
        let fits =
            |times: &RangeInclusive<i64>| timestamp.is_some_and(|time| times.contains(&time));
        if let Some(index) = self.unread_earlier_records.iter().position(fits) {
            self.unread_earlier_records.swap_remove(index);
        } else if self.unread_own_records > 0 {
            self.unread_own_records -= 1;
        } else {
            self.timestamp = self.timestamp.max(timestamp.or(Some(i64::MAX)));
        }
    }
}

/// The last file that each owner has seen at each path, to tell which letters are of older files.
pub struct CurrentFiles(HashMap<(Owner, Arc<str>), FileId>);

impl CurrentFiles {
    pub fn of(state: &ProgressState) -> Self {
        let current = state.positions().filter(|(_, position)| !position.superseded);
        let entries = current.map(|(scope, file)| ((scope.owner.clone(), file.path), file.id));
        Self(entries.collect())
    }

    pub fn is_replaced(&self, origin: &Origin, state: &ProgressState) -> bool {
        let has_other_file = |owner| {
            self.0.get(&(owner, origin.path.clone())).is_some_and(|&file| file != origin.file)
        };
        state.position(origin.file).is_some_and(|position| position.superseded)
            || [Owner::Node(origin.node.clone()), Owner::Shared].into_iter().any(has_other_file)
    }
}

fn explain_missing_acl(error: anyhow::Error) -> anyhow::Error {
    if !matches!(error.downcast_ref(), Some(Error::Refused(_))) {
        return error;
    }
    error.context(
        "the data topic is compacted or gets tombstones, so replay must read it to find keys with \
         a later record; add the ACL Read on that topic, or replay all dead letters with \
         --superseded",
    )
}

fn was_read_after(letter: LetterOrigin, other: LetterOrigin) -> bool {
    let (id, other_id) = (letter.letter_id, other.letter_id);
    if id.file == other_id.file { id.offset > other_id.offset } else { letter.sent > other.sent }
}

pub fn check_stop(stop: &CancellationToken) -> anyhow::Result<()> {
    anyhow::ensure!(!stop.is_cancelled(), "interrupted; run `dlq replay` again to continue");
    Ok(())
}
