//! Converts open dead letters again, and publishes those that now pass.
//!
//! All replays of a pipeline share one transactional id, which no daemon uses. Taking it fences an
//! earlier replay and ends the transaction which that one left open. Only then is the progress
//! topic read, to its true end, so it names every letter that was ever published. Each transaction
//! holds records together with the notes that settle their letters, so a kill at any moment leaves
//! both or neither.

use std::sync::Arc;

use anyhow::ensure;
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::bundle::{Converted, ReplayGroups, Source};
use super::corrections::Content;
use super::marks::MarkSet;
use super::replaced::CurrentFiles;
use super::superseded::KeyHistory;
use super::{Corrections, Letter, LetterFilter, LetterSummary, Queue};
use crate::kafka::Topics;
use crate::pipeline::{Destinations, Pipeline, Publisher, stored_types};
use crate::progress::{LetterId, ProgressRecord, Resolution};
use crate::reader::{
    ConversionSettings, ErrorPolicy, InferredTypes, ReaderContext, ReplayResult, ThreadPool,
};
use crate::record::{Batch, Message};

const UNKNOWN_KIND: &str =
    "this release of tailsift does not know the letter's kind; replay it with a later one";

pub struct Replay {
    pub filter: LetterFilter,
    /// If there are any, only their letters are replayed.
    pub corrections: Option<Corrections>,
    /// Also publishes the letters whose key has a later record on a compacted topic.
    pub includes_superseded: bool,
    /// Writes nothing, and fences nobody.
    pub is_dry: bool,
    /// Ends the replay between two transactions. One left open would hold up consumers.
    pub stop: CancellationToken,
    /// Is told how many more letters have been dealt with.
    pub progress: fn(u64),
}

/// Counts of letters.
#[derive(Debug, Default)]
pub struct Report {
    pub replayed: u64,
    /// Those of `replayed` whose path has had other content since.
    pub from_replaced_files: u64,
    /// They pass, but stay open, since their key may have a later record.
    pub superseded: u64,
    /// They are no longer records, and so are settled with nothing published.
    pub skipped: u64,
    /// Corrections for letters that had been replayed, dismissed or rewound.
    pub already_settled: u64,
    /// They fail again and stay open, and are counted by today's reason.
    pub remaining: LetterSummary,
}

struct Run<'a> {
    queue: &'a Queue<'a>,
    reader_context: ReaderContext,
    /// Nothing for a dry run.
    publisher: Option<Publisher>,
    report: &'a mut Report,
    progress: fn(u64),
    waiting: ReplayGroups,
    current_files: CurrentFiles,
    /// Nothing unless superseded letters are held back.
    history: Option<KeyHistory>,
}

/// What a replay does with one letter.
enum Choice {
    Ignore,
    AlreadySettled,
    Convert(Option<Content>),
}

/// What one transaction holds.
#[derive(Default)]
struct Transaction {
    /// Each with its partition.
    batches: Vec<(Arc<Batch>, u32)>,
    marks: Vec<LetterId>,
    skipped: u64,
    from_replaced_files: u64,
}

impl Replay {
    /// What is added to `report` has been committed, also if this fails.
    pub fn run(&mut self, pipeline: &Pipeline, report: &mut Report) -> anyhow::Result<()> {
        let (publisher, conversion) = self.connect(pipeline)?;
        let queue = Queue::load_with_positions(pipeline)?;
        let reader_context = self.reader_context(conversion, pipeline, &queue);
        let checks_keys =
            reader_context.conversion.limits.requires_key && !self.includes_superseded;
        let checked = checks_keys.then(|| self.read_history(pipeline, &queue, &reader_context));
        let (history, checked) = checked.transpose()?.unzip();
        let mut run = Run {
            queue: &queue,
            reader_context,
            publisher,
            report,
            progress: self.progress,
            waiting: ReplayGroups::default(),
            current_files: CurrentFiles::of(&queue.ledger),
            history,
        };
        let tombstones = queue.scan(|letter| {
            // A letter that has come since the keys were checked is left for the next replay.
            let is_unchecked = checked.as_ref().is_some_and(|marks| !marks.contains(letter.mark));
            match (self.choose(letter)?, letter.known_kind()) {
                (Choice::Ignore, _) => {}
                (Choice::AlreadySettled, _) => run.report.already_settled += 1,
                (Choice::Convert(_), None) => {
                    run.report.remaining.add_letter(&pipeline.name, letter, UNKNOWN_KIND);
                }
                (Choice::Convert(_), _) if is_unchecked => {}
                (Choice::Convert(correction), Some(kind)) => {
                    run.waiting.add(letter, kind, correction);
                }
            }
            if run.waiting.is_full() { run.flush(Vec::new()) } else { Ok(()) }
        })?;
        run.flush(tombstones)
    }

    fn choose(&mut self, letter: &Letter) -> anyhow::Result<Choice> {
        check_stop(&self.stop)?;
        let correction = self.corrections.as_mut().map(|all| all.take(letter)).transpose()?;
        Ok(match correction {
            Some(None) => Choice::Ignore,
            Some(Some(_)) if !letter.is_open => Choice::AlreadySettled,
            _ if self.filter.admits(letter) => Choice::Convert(correction.flatten()),
            _ => Choice::Ignore,
        })
    }

    /// Converts the letters only to learn their keys, and looks for those on the data topic. Also
    /// gives the letters that this covers. Those of earlier replays are converted too, to tell their
    /// records from a daemon's.
    fn read_history(
        &mut self,
        pipeline: &Pipeline,
        queue: &Queue,
        reader_context: &ReaderContext,
    ) -> anyhow::Result<(KeyHistory, MarkSet)> {
        let mut history = KeyHistory::open(pipeline, self.stop.clone())?;
        let replay_times = queue.replay_times();
        let mut watch = |bundles: ReplayGroups| {
            for Converted { batch, fates } in bundles.convert(reader_context, &queue.ledger)? {
                for (letter, fate) in fates {
                    let ReplayResult::Published(range) = fate else { continue };
                    for key in keys(&batch, &batch.messages[range]) {
                        match replay_times.get(&letter.mark) {
                            Some(times) => history.add_earlier_replay(key, letter, times.clone()),
                            None => history.watch(key),
                        }
                    }
                }
            }
            anyhow::Ok(())
        };
        let mut waiting = ReplayGroups::default();
        let mut marks = MarkSet::default();
        queue.scan(|letter| {
            match (self.choose(letter)?, letter.known_kind()) {
                (Choice::Convert(correction), Some(kind)) => {
                    marks.insert(letter.mark);
                    waiting.add(letter, kind, correction);
                }
                (_, Some(kind)) if replay_times.contains_key(&letter.mark) => {
                    waiting.add(letter, kind, None);
                }
                _ => {}
            }
            if waiting.is_full() { watch(std::mem::take(&mut waiting)) } else { Ok(()) }
        })?;
        watch(waiting)?;
        history.catch_up()?;
        Ok((history, marks))
    }

    fn connect(
        &self,
        pipeline: &Pipeline,
    ) -> anyhow::Result<(Option<Publisher>, ConversionSettings)> {
        let (data, publisher, mut conversion);
        if self.is_dry {
            // Finding the destinations would register the schema.
            data = Topics::connect(&pipeline.kafka)?.get(pipeline.wanted_topics().data)?;
            conversion = pipeline.recipe_within(data.max_bytes, data.max_bytes);
            conversion.output.registered_resolutions = pipeline.registered_resolutions()?;
            publisher = None;
        } else {
            let topics = Destinations::find(pipeline, false)?;
            data = topics.topics.data.clone();
            conversion = topics.conversion(pipeline);
            let id = pipeline.replay_id();
            publisher = Some(Publisher::own(&Arc::new(pipeline.clone()), topics, &id)?);
        }
        conversion.limits.requires_key = data.is_compacted;
        Ok((publisher, conversion))
    }

    fn reader_context(
        &self,
        mut conversion: ConversionSettings,
        pipeline: &Pipeline,
        queue: &Queue,
    ) -> ReaderContext {
        // A record that fails again keeps its letter. It is neither dropped nor a reason to stop.
        for policy in [&mut conversion.on_error, &mut conversion.on_violation] {
            *policy = if policy.publishes() { *policy } else { ErrorPolicy::DeadLetter };
        }
        let types = match self.is_dry {
            true => InferredTypes::new(&queue.ledger.types, None),
            false => stored_types(&pipeline.name, &queue.ledger.types, queue.journal.clone()),
        };
        ReaderContext::new(
            Arc::new(conversion),
            types,
            Arc::default(),
            Arc::new(ThreadPool::new("parse", 1)),
        )
    }
}

impl Run<'_> {
    /// Converts all that waits before it begins, so that the transaction is open only briefly.
    fn flush(&mut self, mut notes: Vec<ProgressRecord>) -> anyhow::Result<()> {
        let all =
            std::mem::take(&mut self.waiting).convert(&self.reader_context, &self.queue.ledger)?;
        // A daemon may have published a later record meanwhile.
        self.history.as_mut().map_or(Ok(()), KeyHistory::catch_up)?;
        let mut transaction = Transaction::default();
        all.into_iter().for_each(|converted| self.add(converted, &mut transaction));

        let Transaction { batches, marks, skipped, from_replaced_files } = transaction;
        let replayed = marks.len() as u64 - skipped;
        let has_changes = !notes.is_empty() || !marks.is_empty();
        if let Some(publisher) = self.publisher.as_mut().filter(|_| has_changes) {
            publisher.begin()?;
            let since = Timestamp::now();
            for (batch, partition) in &batches {
                publisher.send_records(batch, *partition)?;
            }
            notes.extend(self.queue.settle(Resolution::Replayed, marks, Some(since)));
            publisher.commit(&notes)?;
        }
        self.report.replayed += replayed;
        self.report.from_replaced_files += from_replaced_files;
        self.report.skipped += skipped;
        Ok(())
    }

    fn add(&mut self, Converted { mut batch, fates }: Converted, transaction: &mut Transaction) {
        (self.progress)(fates.len() as u64);
        let ledger = &self.queue.ledger;
        let is_replaced = self.current_files.is_replaced(&batch.origin, ledger);
        let converted = std::mem::take(&mut batch.messages);
        for (source, fate) in fates {
            match fate {
                ReplayResult::Published(range)
                    if self.admit(&batch, &converted[range.clone()], source) =>
                {
                    batch.messages.extend(&converted[range]);
                    transaction.marks.push(source.mark);
                    transaction.from_replaced_files += u64::from(is_replaced);
                }
                ReplayResult::Published(_) => self.report.superseded += 1,
                ReplayResult::Skipped => {
                    transaction.marks.push(source.mark);
                    transaction.skipped += 1;
                }
                ReplayResult::Refused(fault) => {
                    self.report.remaining.add_fault(&batch.origin, source.place.line, &fault);
                }
            }
        }
        // A file that has been forgotten has no partition, and any will do.
        let file = batch.origin.file;
        let partition = ledger.position(file).map_or(file.0 as u32, |position| position.partition);
        transaction.batches.push((Arc::new(batch), partition));
    }

    /// Says whether a letter's messages may be published, and if so records that they are.
    fn admit(&mut self, batch: &Batch, messages: &[Message], letter: Source) -> bool {
        let Some(history) = &mut self.history else { return true };
        if keys(batch, messages).any(|key| history.is_superseded(key, letter)) {
            return false;
        }
        let is_sent = self.publisher.is_some();
        keys(batch, messages).for_each(|key| history.add_replayed(key, letter, is_sent));
        true
    }
}

fn keys<'a>(batch: &'a Batch, messages: &'a [Message]) -> impl Iterator<Item = &'a [u8]> {
    messages.iter().filter_map(|message| Some(batch.slice(message.key?)))
}

pub(super) fn check_stop(stop: &CancellationToken) -> anyhow::Result<()> {
    ensure!(!stop.is_cancelled(), "interrupted; replay again to go on");
    Ok(())
}
