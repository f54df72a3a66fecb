//! Follows one pipeline's dead-letter topic, and the records that close its letters.
//!
//! A new letter is added to the tally. Subtracting one would take memory for each letter, so the
//! topic is counted again from its start when letters have been closed or have expired.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use jiff::Timestamp;
use tracing::debug;

use super::Watched;
use super::tally::Tally;
use crate::dlq::Letter;
use crate::dlq::id_set::LetterIdSet;
use crate::dlq::loaded::LoadedPaths;
use crate::kafka::{Error, ReadUntil, Result, TopicReader};
use crate::monitor::{LetterCount, PipelineMonitor};
use crate::pipeline::Pipeline;
use crate::progress::{ProgressRecord, ProgressState, Resolution, ResolvedLetters};

/// The time between two looks doubles from this one, after each commit with dead letters.
const MIN_INTERVAL: Duration = Duration::from_millis(250);
/// While letters are open, someone may be waiting to see them closed.
const OPEN_INTERVAL: Duration = Duration::from_secs(2);
/// Otherwise only another node can change the count unnoticed.
const IDLE_INTERVAL: Duration = Duration::from_secs(30);
/// Each refusal is a line in a broker's log.
const REFUSED_INTERVAL: Duration = Duration::from_secs(300);
const OFFSETS_PER_TURN: i64 = 100_000;
/// A load may be read before the letter that it closes, so recent loads are all kept.
const RECENT_LOADS: Duration = Duration::from_secs(600);

/// The count of one pipeline's open letters, and when it is next brought up to date.
pub struct Follower {
    pipeline: Arc<Pipeline>,
    monitor: Arc<PipelineMonitor>,
    count: Count,
    next_turn: Instant,
    interval: Duration,
    /// How many dead letters this daemon had committed at the last turn.
    committed: u64,
}

impl Follower {
    pub fn new((pipeline, monitor): Watched) -> Self {
        let count = Count::new(&pipeline);
        let (next_turn, interval) = (Instant::now(), OPEN_INTERVAL);
        Self { pipeline, monitor, count, next_turn, interval, committed: 0 }
    }

    pub fn follows(&self, (pipeline, monitor): &Watched) -> bool {
        self.pipeline.identity == pipeline.identity && Arc::ptr_eq(&self.monitor, monitor)
    }

    /// A pipeline that is starting has the brokers to itself.
    pub fn is_due(&self) -> bool {
        let has_new_letters = self.count.may_read && self.monitor.letters_sent() != self.committed;
        (has_new_letters || Instant::now() >= self.next_turn) && !self.monitor.is_starting()
    }

    pub fn take_turn(&mut self, reader: &mut Option<TopicReader>) {
        let committed = self.monitor.letters_sent();
        if std::mem::replace(&mut self.committed, committed) != committed {
            self.interval = MIN_INTERVAL;
        }
        let wait = match self.advance(reader) {
            Ok(false) => Duration::ZERO,
            Ok(true) => {
                if let Some(letters) = self.count.tally.take_snapshot() {
                    self.monitor.counted_letters(LetterCount::Known(letters.into()));
                }
                let longest =
                    if self.count.tally.total > 0 { OPEN_INTERVAL } else { IDLE_INTERVAL };
                self.interval = (self.interval * 2).min(longest);
                self.interval
            }
            Err(Error::Refused(reason)) => {
                self.count = Count::new(&self.pipeline);
                self.monitor.counted_letters(LetterCount::Refused(reason));
                self.interval = (self.interval * 2).clamp(OPEN_INTERVAL, REFUSED_INTERVAL);
                self.interval
            }
            // The pipeline itself reports an outage, and the last count stays.
            Err(error) => {
                debug!(pipeline = &*self.pipeline.name, "cannot count dead letters: {error}");
                OPEN_INTERVAL
            }
        };
        self.next_turn = Instant::now() + wait;
    }

    /// Returns whether the tally is up to date.
    fn advance(&mut self, reader: &mut Option<TopicReader>) -> Result<bool> {
        let (pipeline, count) = (&*self.pipeline, &mut self.count);
        let reader = match reader {
            Some(reader) => reader,
            None => reader.insert(pipeline.progress_log().open()?),
        };
        if count.is_complete() {
            count.find_changes(pipeline, reader)?;
        }
        count.read_letters(pipeline, reader)?;
        if count.is_complete() {
            count.close_loaded_files(pipeline, reader)?;
        }
        Ok(count.is_complete())
    }
}

/// The tally, and how far each topic has been read for it.
struct Count {
    tally: Tally,
    partitions: Vec<Partition>,
    may_read: bool,
    /// It has the rewound files. The resolved letters are moved from it to `resolved`.
    state: ProgressState,
    next_progress_offset: i64,
    resolved: LetterIdSet,
    loaded: LoadedPaths,
}

#[derive(Clone, Default)]
struct Partition {
    /// The offset at which the tally begins.
    start: i64,
    unread: Range<i64>,
}

impl Count {
    fn new(pipeline: &Pipeline) -> Self {
        Self {
            tally: Tally::default(),
            partitions: Vec::new(),
            may_read: false,
            state: ProgressState::without_files(pipeline.name.clone()).with_resolved(),
            next_progress_offset: 0,
            resolved: LetterIdSet::default(),
            loaded: LoadedPaths::default(),
        }
    }

    fn is_complete(&self) -> bool {
        self.partitions.iter().all(|partition| partition.unread.is_empty())
    }

    fn restart(&mut self) {
        self.tally = Tally::default();
        self.partitions.iter_mut().for_each(|partition| partition.unread.start = partition.start);
    }

    /// With no letter open and none new, this only asks for the topic's offsets.
    fn find_changes(&mut self, pipeline: &Pipeline, reader: &mut TopicReader) -> Result {
        reader.switch_to(&pipeline.topics.dead_letters);
        let numbers = 0..reader.partitions()?.cast_signed();
        if !self.may_read && !numbers.is_empty() {
            reader.check_acl()?;
        }
        let extents: Vec<_> =
            numbers.map(|number| reader.offsets(number)).collect::<Result<_>>()?;
        let has_lost_letters = |(known, now): (&Partition, &Range<i64>)| {
            now.start != known.start || now.end < known.unread.end
        };
        if extents.len() < self.partitions.len()
            || self.partitions.iter().zip(&extents).any(has_lost_letters)
        {
            *self = Self::new(pipeline);
        }
        self.may_read = true;

        let read_to = |number: usize| self.partitions.get(number).map(|known| known.unread.end);
        let partitions = Vec::from_iter(extents.iter().enumerate().map(|(number, now)| {
            Partition { start: now.start, unread: read_to(number).unwrap_or(now.start)..now.end }
        }));
        if self.tally.total > 0 || partitions.iter().any(|partition| !partition.unread.is_empty()) {
            let mut has_closed = false;
            let outcome = self.read_progress(pipeline, reader, &mut has_closed);
            if outcome.is_ok() {
                self.partitions = partitions;
            }
            if has_closed && self.tally.total > 0 {
                self.restart();
            }
            return outcome;
        }
        self.partitions = partitions;
        Ok(())
    }

    /// `has_closed` is set if letters have been resolved or rewound, also if the read then fails.
    fn read_progress(
        &mut self,
        pipeline: &Pipeline,
        reader: &mut TopicReader,
        has_closed: &mut bool,
    ) -> Result {
        reader.switch_to(&pipeline.topics.progress);
        if reader.partitions()? == 0 {
            return Ok(());
        }
        let Self { state, resolved, next_progress_offset: next, .. } = self;
        *next = reader.read(0, *next, ReadUntil::Visible, |item| {
            let rewound = state.rewound.len();
            state.apply(item.key, item.value).map_err(|error| {
                Error::Refused(format!("cannot use the progress topic: {error}"))
            })?;
            *has_closed |= state.rewound.len() != rewound;
            for record in state.resolved.iter_mut().flat_map(std::mem::take) {
                record.1.letter_ids().for_each(|id| *has_closed |= resolved.insert(id));
            }
            Ok::<_, Error>(())
        })?;
        Ok(())
    }

    fn read_letters(&mut self, pipeline: &Pipeline, reader: &mut TopicReader) -> Result {
        reader.switch_to(&pipeline.topics.dead_letters);
        let mut room = OFFSETS_PER_TURN;
        for number in 0..self.partitions.len() {
            let Range { start, end } = self.partitions[number].unread;
            let end = end.min(start + room);
            if start >= end {
                continue;
            }
            let outcome = reader.read_range(number as i32, start..end, |item| {
                if let Some(letter) = Letter::parse(item)
                    && *letter.pipeline == *pipeline.name
                    && !self.resolved.contains(letter.letter_id)
                    && !self.state.rewound.contains(&letter.letter_id.file)
                {
                    self.tally.add(&letter);
                }
                Ok::<_, Error>(())
            });
            // The tally has an unknown part of the range.
            outcome.inspect_err(|_| self.restart())?;
            self.partitions[number].unread.start = end;
            room -= end - start;
        }
        Ok(())
    }

    /// The evidence of a load ends with the file's position or history, so the result is stored.
    fn close_loaded_files(&mut self, pipeline: &Pipeline, reader: &mut TopicReader) -> Result {
        let letters = &self.tally.file_letters;
        if letters.is_empty() {
            return Ok(());
        }
        let paths = HashSet::from_iter(letters.iter().flat_map(|(_, letter)| letter.paths));
        let recent = (Timestamp::now() - RECENT_LOADS).as_millisecond();
        let keeps = |path, time| time >= recent || paths.contains(&path);
        self.loaded.catch_up(pipeline, reader, ReadUntil::Visible, keeps)?;
        let closed = letters.iter().filter(|(_, letter)| self.loaded.closes(letter));
        let ids = Vec::from_iter(closed.map(|(id, _)| *id));
        if ids.is_empty() {
            return Ok(());
        }
        let topic = &pipeline.topics.dead_letters;
        let resolved = ResolvedLetters::of(Resolution::Dismissed, topic, ids.clone());
        let records = resolved.iter().map(|one| ProgressRecord::resolved(&pipeline.name, one));
        pipeline.progress_log().append(&Vec::from_iter(records))?;
        for id in ids {
            self.resolved.insert(id);
        }
        self.restart();
        Ok(())
    }
}
