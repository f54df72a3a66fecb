//! Answers the jobs' two questions to the history topic: "is this a duplicate?" and "what does it
//! replace?". The topic is read only once a question is asked.
//!
//! Two lanes may check equal files at the same moment. So each appends a claim outside its
//! transaction and then reads the topic to its end, and the earlier claim wins. The loser releases
//! a claim whose file is no longer being loaded, and claims again.

use std::hash::{BuildHasher, Hash};
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};
use std::time::Duration;

use foldhash::HashMap;
use foldhash::quality::FixedState;
use jiff::Timestamp;

use crate::kafka::{Error, Guarantee, Producer, ReadUntil, Topic, TopicReader};
use crate::pipeline::{Lane, Pipeline};
use crate::progress::{FileState, HistoryEntry, HistoryEvent, Position, Scope};
use crate::record::{Bookmark, FileId};
use crate::source::{Entry, Source};
use crate::tracker::History;

/// How long another node's claim counts while its file has no position.
const MAX_TIME_TO_BEGIN: Duration = Duration::from_secs(600);

/// What the lanes of a pipeline have read of its history. It has a few words for each file.
#[derive(Default)]
pub struct HistoryIndex(Mutex<Index>);

impl HistoryIndex {
    /// Gives up the reader, which has threads, unless it is in use.
    pub fn close_idle_reader(&self) {
        if let Ok(mut index) = self.0.try_lock() {
            index.reader = None;
        }
    }
}

#[derive(Default)]
struct Index {
    /// By content, the file that has it.
    owners: ExpiringMap<ContentOwner>,
    /// By path, the last file that was removed.
    removed: ExpiringMap<FileId>,
    next_offset: i64,
    reader: Option<TopicReader>,
    producer: Option<Producer>,
}

#[derive(Clone, Copy, Default)]
struct ContentOwner {
    /// Where its entry is.
    offset: i64,
    /// Its id, or zero once it has been loaded.
    claimant: FileId,
}

/// One attempt's view of the index.
pub struct LaneHistory {
    pipeline: Arc<Pipeline>,
    scope: Scope,
    source: Arc<dyn Source>,
    began: Timestamp,
    topic: Topic,
    index: Arc<HistoryIndex>,
    /// Only this lane removes files at its paths, so one read for each attempt finds all others.
    removals_read: Once,
}

impl LaneHistory {
    pub fn new(lane: &Lane, topic: Topic, index: Arc<HistoryIndex>) -> Self {
        let (pipeline, scope) = (lane.pipeline.clone(), lane.scope.clone());
        let (source, began) = (lane.source.clone(), Timestamp::now());
        Self { pipeline, scope, source, began, topic, index, removals_read: Once::new() }
    }

    fn index(&self) -> MutexGuard<'_, Index> {
        self.index.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Only events show what a file replaces.
    fn tracks_removals(&self) -> bool {
        self.pipeline.topics.events.is_some() && self.pipeline.location.removes_files()
    }

    /// A client that fails is dropped, so that the next call connects anew.
    fn catch_up(&self, index: &mut Index) -> Result<(), Error> {
        let open = || TopicReader::open(&self.pipeline.kafka, &self.topic.name);
        let reader = index.reader.take().map_or_else(open, Ok)?;
        index.next_offset = reader.read(0, index.next_offset, ReadUntil::Everything, |item| {
            if let Some(entry) = item.value.and_then(HistoryEntry::parse) {
                self.apply(index, &entry, item.offset);
            }
            index.next_offset = item.offset + 1;
            Ok::<_, Error>(())
        })?;
        index.reader = Some(reader);
        Ok(())
    }

    fn apply(&self, index: &mut Index, entry: &HistoryEntry, offset: i64) {
        let (content, time) = (entry.payload(), entry.time);
        let (lifetime, has_records) = (self.pipeline.history, entry.counts.read() > 0);
        let finds_duplicates = self.pipeline.accept.is_some_and(|accept| !accept.allows_duplicates);
        let is_here = self.pipeline.is_here(&entry.node);
        match entry.event {
            _ if entry.pipeline != self.pipeline.name => {}
            HistoryEvent::Claimed
                if finds_duplicates && index.owners.get(content, time).is_none() =>
            {
                index.owners.insert(
                    content,
                    ContentOwner { offset, claimant: entry.id },
                    time,
                    lifetime,
                )
            }
            HistoryEvent::Finished | HistoryEvent::Rewound
                if finds_duplicates && entry.state == FileState::Finished && has_records =>
            {
                let owner = ContentOwner { offset, claimant: FileId::default() };
                index.owners.insert(content, owner, time, lifetime)
            }
            HistoryEvent::Released
                if index
                    .owners
                    .get(content, time)
                    .is_some_and(|owner| owner.claimant == entry.id) =>
            {
                index.owners.remove(content)
            }
            HistoryEvent::Reset => index.owners = ExpiringMap::default(),
            HistoryEvent::Moved | HistoryEvent::Deleted
                if has_records && is_here && self.tracks_removals() =>
            {
                index.removed.insert(&*entry.path, entry.id, time, lifetime)
            }
            _ => {}
        }
    }

    fn append(&self, index: &mut Index, entry: &HistoryEntry) -> Result<(), Error> {
        let connect =
            || Producer::connect(&self.pipeline.kafka, Guarantee::None, &[&self.topic], None);
        let mut producer = index.producer.take().map_or_else(connect, Ok)?;
        producer.commit(&self.topic, vec![(0, entry.to_record())])?;
        index.producer = Some(producer);
        Ok(())
    }

    fn find_owner(&self, claim: &HistoryEntry) -> anyhow::Result<Option<HistoryEntry>> {
        let mut index = self.index();
        loop {
            self.append(&mut index, claim)?;
            self.catch_up(&mut index)?;
            let Some(owner) = Self::other_owner(&index, claim)? else { return Ok(None) };
            // After a crash, a file that was claimed and not begun has a new id.
            let is_at_path = (&owner.node, &owner.path) == (&claim.node, &claim.path);
            if owner.event != HistoryEvent::Claimed || !is_at_path && self.is_loading(&owner)? {
                return Ok(Some(owner));
            }
            // This changes nothing if the file has finished meanwhile.
            let release = HistoryEntry { event: HistoryEvent::Released, time: claim.time, ..owner };
            self.append(&mut index, &release)?;
        }
    }

    fn other_owner(index: &Index, claim: &HistoryEntry) -> Result<Option<HistoryEntry>, Error> {
        let (Some(ContentOwner { offset, .. }), Some(reader)) =
            (index.owners.get(claim.payload(), claim.time), &index.reader)
        else {
            return Ok(None);
        };
        let owner = reader.first(0, offset, |item| {
            item.value.filter(|_| item.offset == offset).and_then(HistoryEntry::parse)
        });
        Ok(owner?
            .flatten()
            .filter(|owner| owner.payload() == claim.payload() && owner.id != claim.id))
    }

    /// Whether the file that made a claim can still be loaded whole.
    fn is_loading(&self, claim: &HistoryEntry) -> anyhow::Result<bool> {
        let is_unchanged = |Entry { meta, .. }: Entry| {
            (meta.size, meta.modified.as_second()) == (claim.size, claim.modified.as_second())
        };
        let is_here = self.pipeline.is_here(&claim.node);
        let is_recent = claim.time >= self.began;
        // The usual case, of equal files that arrive together, needs no read of the positions.
        if is_here && is_recent && self.source.stat(&claim.path)?.is_some_and(is_unchanged) {
            return Ok(true);
        }
        let id = claim.id;
        let mut state = self.pipeline.empty_state(|_| true).only_files(move |of| *of == id);
        self.pipeline.progress_log().read(&mut state, ReadUntil::Everything)?;
        let position = state.position(id).filter(|_| !state.rewound.contains(&id));
        let path = match &position {
            Some(position) if position.state.has_ended() || position.gone.is_some() => {
                return Ok(false);
            }
            Some(position) if !is_here => return Ok(position.is_current()),
            None if !is_here => return Ok(Timestamp::now() < claim.time + MAX_TIME_TO_BEGIN),
            Some(position) => &position.path,
            None => &claim.path,
        };
        // A file that this attempt has opened is read to its end, even if it is deleted.
        let is_open = is_recent && !self.source.is_service();
        Ok(self.source.stat(path)?.map_or(is_open, is_unchanged))
    }
}

impl History for LaneHistory {
    fn claim(&self, position: &Position, end: &Bookmark) -> io::Result<Option<HistoryEntry>> {
        let claim = HistoryEntry {
            state: FileState::Waiting,
            content: end.fingerprint.content(),
            without_names: end.without_names,
            error: None,
            ..HistoryEntry::new(HistoryEvent::Claimed, &self.scope, position)
        };
        self.find_owner(&claim)
            .map_err(|error| io::Error::other(format!("cannot look for duplicates: {error}")))
    }

    fn last_removed(&self, path: &str) -> Option<FileId> {
        if !self.tracks_removals() {
            return None;
        }
        self.removals_read.call_once(|| {
            if let Err(error) = self.catch_up(&mut self.index()) {
                let pipeline = &*self.pipeline.name;
                tracing::warn!(pipeline, "events may not name the files that they replace: {error}")
            }
        });
        self.index().removed.get(path, Timestamp::now())
    }

    fn add_removed(&self, position: &Position) {
        if self.tracks_removals() && position.has_records() {
            let (path, lifetime) = (&*position.path, self.pipeline.history);
            self.index().removed.insert(path, position.id, Timestamp::now(), lifetime);
        }
    }
}

/// A map that keeps only a hash of each key, and forgets a value after its lifetime.
#[derive(Default)]
struct ExpiringMap<T>(HashMap<u64, (T, i64)>);

impl<T: Copy> ExpiringMap<T> {
    fn get(&self, key: impl Hash, now: Timestamp) -> Option<T> {
        let (value, expiry) = self.0.get(&hash(key))?;
        (now.as_second() < *expiry).then_some(*value)
    }

    fn insert(&mut self, key: impl Hash, value: T, now: Timestamp, lifetime: Duration) {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|_, (_, expiry)| now.as_second() < *expiry);
            // Without room for many more, a full map would be searched at every insertion.
            self.0.reserve(self.0.len() / 8);
        }
        self.0.insert(hash(key), (value, (now + lifetime).as_second()));
    }

    fn remove(&mut self, key: impl Hash) {
        self.0.remove(&hash(key));
    }
}

fn hash(key: impl Hash) -> u64 {
    FixedState::default().hash_one(key)
}
