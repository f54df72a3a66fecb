//! Keeps a replay from putting an old value over a newer one on a compacted topic.
//!
//! Only the keys of the letters are held, so memory does not grow with the data topic. A record on
//! the topic does not say which file it came from, so its timestamp stands for its place in order.

use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::HashMap;
use tokio_util::sync::CancellationToken;

use super::groups::LetterOrigin;
use crate::kafka::{Error, LogItem, ReadUntil, TopicReader};
use crate::pipeline::Pipeline;
use crate::progress::{Owner, ProgressState};
use crate::record::{FileId, Origin};

/// What the data topic holds under the keys of the letters.
pub struct KeyHistory {
    reader: TopicReader,
    /// For each partition, the offset to read on from.
    offsets: Vec<i64>,
    keys: HashMap<Box<[u8]>, Latest>,
    stop: CancellationToken,
}

#[derive(Default)]
struct Latest {
    /// A letter of this replay has the key.
    is_watched: bool,
    /// The greatest timestamp of the key's records, other than those of replays.
    timestamp: Option<i64>,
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
    pub fn open(pipeline: &Pipeline, stop: CancellationToken) -> Result<Self, Error> {
        let reader = TopicReader::open(&pipeline.kafka, &pipeline.topics.data)?;
        let offsets = vec![0; reader.partitions()? as usize];
        Ok(Self { reader, offsets, keys: HashMap::default(), stop })
    }

    /// All keys must be watched before the first `catch_up`.
    pub fn watch(&mut self, key: &[u8]) {
        self.keys.entry(key.into()).or_default().is_watched = true;
    }

    /// Such a record has the time of its replay, but stands in order where its letter does.
    pub fn add_earlier_replay(
        &mut self,
        key: &[u8],
        letter: LetterOrigin,
        times: RangeInclusive<i64>,
    ) {
        let latest = self.keys.entry(key.into()).or_default();
        latest.earlier_letters.push(letter);
        latest.unread_earlier_records.push(times);
    }

    /// Reads what has been committed to the topic since the last call.
    pub fn catch_up(&mut self) -> anyhow::Result<()> {
        self.keys.retain(|_, latest| latest.is_watched);
        if self.keys.is_empty() {
            return Ok(());
        }
        for (partition, offset) in (0..).zip(&mut self.offsets) {
            let visit = |item: LogItem| {
                if let Some(latest) = self.keys.get_mut(item.key) {
                    latest.add_record(item.timestamp);
                }
                check_stop(&self.stop)
            };
            let read = self.reader.read(partition, *offset, ReadUntil::Everything, visit);
            *offset = read.map_err(explain_missing_acl)?;
        }
        Ok(())
    }

    /// Whether `key` may have a later value than the letter's.
    pub fn is_superseded(&self, key: &[u8], letter: LetterOrigin) -> bool {
        self.keys.get(key).is_some_and(|latest| {
            // All rows of the letter's block are sent after it is made, so earlier ones count too.
            latest.timestamp >= Some(letter.made)
                || latest.earlier_letters.iter().any(|&earlier| !was_read_after(letter, earlier))
                || latest.replayed.is_some_and(|replayed| was_read_after(replayed, letter))
        })
    }

    /// `is_sent` is false in a dry run.
    pub fn add_replayed(&mut self, key: &[u8], letter: LetterOrigin, is_sent: bool) {
        if let Some(latest) = self.keys.get_mut(key) {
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
        "the data topic is compacted, so replay must read it to find keys with a later record; \
         add the ACL Read on that topic, or replay all dead letters with --superseded",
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
