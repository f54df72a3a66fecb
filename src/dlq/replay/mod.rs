//! Converts open dead letters again, and publishes those that now pass.
//!
//! All replays of a pipeline share one transactional id, which no daemon uses. Taking it fences an
//! earlier replay and ends the transaction which that one left open. Only then is the progress
//! topic read, to its true end, so it names every letter that was ever published. Each transaction
//! holds records together with the progress records that resolve their letters, so a kill at any
//! moment leaves both or neither.

mod corrections;
mod groups;
mod recovery;
mod superseded;

use std::borrow::Cow;
use std::sync::Arc;

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

pub use self::corrections::Corrections;
use self::corrections::RecordContent;
use self::groups::{ConvertedGroup, LetterOrigin, ReplayGroups};
use self::superseded::{CurrentFiles, KeyHistory, check_stop, keyed};
use super::id_set::LetterIdSet;
use super::{DeadLetterQueue, Letter, LetterFilter, LetterSummary};
use crate::pipeline::{Destinations, Pipeline, Publisher, stored_types};
use crate::progress::{LetterId, ProgressRecord, Resolution};
use crate::reader::{
    ConversionSettings, ErrorPolicy, InferredTypes, ReaderContext, ReplayResult, ThreadPool,
};
use crate::record::{Batch, Message};

const UNKNOWN_KIND: &str =
    "this release does not know the dead letter's kind; replay it with a later release";

/// One run of `dlq replay`, with its options.
pub struct Replay {
    pub filter: LetterFilter,
    /// If there are any, only their letters are replayed.
    pub corrections: Option<Corrections>,
    /// Also publishes the letters whose key may have a later record.
    pub includes_superseded: bool,
    /// Writes nothing, and fences nobody.
    pub is_dry: bool,
    /// Ends the replay between two transactions. One left open would hold up consumers.
    pub stop: CancellationToken,
    /// The replay calls this with the number of letters that it has just converted.
    pub progress: fn(u64),
}

/// Counts of what a replay did with the letters.
#[derive(Debug, Default)]
pub struct ReplayReport {
    pub replayed: u64,
    /// Those of `replayed` whose path has had other content since.
    pub from_replaced_files: u64,
    /// They pass, but stay open, since their key may have a later record.
    pub superseded: u64,
    /// They are filtered or no longer records, and so are resolved with nothing published.
    pub skipped: u64,
    /// Corrections for letters that had been replayed, dismissed or rewound.
    pub already_resolved: u64,
    /// They fail again and stay open, and are counted by today's reason.
    pub remaining: LetterSummary,
}

struct ReplayRun<'a> {
    queue: &'a DeadLetterQueue<'a>,
    context: ReaderContext,
    /// Nothing for a dry run.
    publisher: Option<Publisher>,
    report: &'a mut ReplayReport,
    progress: fn(u64),
    waiting: ReplayGroups,
    current_files: CurrentFiles,
    /// Nothing unless superseded letters are held back.
    history: Option<KeyHistory>,
}

/// What a replay does with one letter.
enum Choice {
    Ignore,
    AlreadyResolved,
    Convert(Option<RecordContent>),
}

/// What one transaction holds.
#[derive(Default)]
struct ReplayTransaction {
    /// Each with its partition.
    batches: Vec<(Arc<Batch>, u32)>,
    ids: Vec<LetterId>,
    skipped: u64,
    from_replaced_files: u64,
}

impl Replay {
    /// What is added to `report` has been committed, also if this fails.
    pub fn run(&mut self, pipeline: &Pipeline, report: &mut ReplayReport) -> anyhow::Result<()> {
        let (publisher, conversion) = self.connect(pipeline)?;
        let queue = DeadLetterQueue::load_with_positions(pipeline)?;
        let context = self.reader_context(conversion, &queue);
        let mut topics = context.conversion.topics.iter();
        let checks_keys = !self.includes_superseded
            && topics.any(|topic| context.conversion.has_latest_values(topic));
        let checked = checks_keys.then(|| self.read_history(pipeline, &queue, &context));
        let (history, checked) = checked.transpose()?.unzip();
        let mut run = ReplayRun {
            queue: &queue,
            context,
            publisher,
            report,
            progress: self.progress,
            waiting: ReplayGroups::default(),
            current_files: CurrentFiles::of(&queue.state),
            history,
        };
        let tombstones = queue.scan(|letter| {
            // A letter that has come since the keys were checked is left for the next replay.
            let is_unchecked = checked.as_ref().is_some_and(|ids| !ids.contains(letter.letter_id));
            match (self.choose(letter)?, letter.known_kind()) {
                (Choice::Ignore, _) => {}
                (Choice::AlreadyResolved, _) => run.report.already_resolved += 1,
                (Choice::Convert(_), None) => {
                    run.report.remaining.add_letter(&pipeline.name, letter, UNKNOWN_KIND);
                }
                (Choice::Convert(_), _) if is_unchecked => {}
                (Choice::Convert(correction), Some(kind)) => {
                    run.waiting.add(&*unsealed(letter, pipeline)?, kind, correction);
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
            Some(Some(_)) if !letter.is_open => Choice::AlreadyResolved,
            _ if self.filter.admits(letter) => Choice::Convert(correction.flatten()),
            _ => Choice::Ignore,
        })
    }

    /// Converts the letters only to learn their keys, and looks for those on the data topic. Also
    /// gives the letters that this covers. Those of earlier replays are converted too, to tell
    /// their records from a daemon's.
    fn read_history(
        &mut self,
        pipeline: &Pipeline,
        queue: &DeadLetterQueue,
        context: &ReaderContext,
    ) -> anyhow::Result<(KeyHistory, LetterIdSet)> {
        let mut history =
            KeyHistory::open(&pipeline.kafka, &context.conversion, self.stop.clone())?;
        let replay_times = queue.replay_times();
        let mut watch = |groups: ReplayGroups| {
            for ConvertedGroup { batch, results } in groups.convert(context, &queue.state)? {
                for (letter, result) in results {
                    let ReplayResult::Published(range) = result else { continue };
                    for message in keyed(&batch, &batch.messages[range]) {
                        match replay_times.get(&letter.letter_id) {
                            Some(times) => {
                                history.add_earlier_replay(message, letter, times.clone())
                            }
                            None => history.watch(message),
                        }
                    }
                }
            }
            anyhow::Ok(())
        };
        let mut waiting = ReplayGroups::default();
        let mut ids = LetterIdSet::default();
        queue.scan(|letter| {
            match (self.choose(letter)?, letter.known_kind()) {
                (Choice::Convert(correction), Some(kind)) => {
                    ids.insert(letter.letter_id);
                    waiting.add(&*unsealed(letter, pipeline)?, kind, correction);
                }
                (_, Some(kind)) if replay_times.contains_key(&letter.letter_id) => {
                    // If its key is gone, its record counts as a daemon's, which is the safe side.
                    letter
                        .unsealed(pipeline)
                        .iter()
                        .for_each(|letter| waiting.add(letter, kind, None));
                }
                _ => {}
            }
            if waiting.is_full() { watch(std::mem::take(&mut waiting)) } else { Ok(()) }
        })?;
        watch(waiting)?;
        history.catch_up()?;
        Ok((history, ids))
    }

    fn connect(
        &self,
        pipeline: &Pipeline,
    ) -> anyhow::Result<(Option<Publisher>, ConversionSettings)> {
        if self.is_dry {
            // Finding the destinations would register the schema.
            let mut conversion = pipeline.conversion_for(&pipeline.find_data_topics()?);
            conversion.output.registered_time_units = pipeline.registered_time_units()?;
            return Ok((None, conversion));
        }
        let Destinations { topics, conversion, .. } = Destinations::find(pipeline, false)?;
        let pool = Arc::new(ThreadPool::new("compress", 1));
        let publisher =
            Publisher::own(&Arc::new(pipeline.clone()), topics, &pipeline.replay_id(), pool)?;
        Ok((Some(publisher), conversion))
    }

    fn reader_context(
        &self,
        mut conversion: ConversionSettings,
        queue: &DeadLetterQueue,
    ) -> ReaderContext {
        // A record that fails again keeps its letter. It is neither dropped nor a reason to stop.
        for policy in [&mut conversion.on_error, &mut conversion.on_violation] {
            *policy = if policy.publishes() { *policy } else { ErrorPolicy::DeadLetter };
        }
        let types = match self.is_dry {
            true => InferredTypes::new(&queue.state.type_records.types(), None),
            false => stored_types(&queue.state, queue.log.clone()),
        };
        let parsers = Arc::new(ThreadPool::new("parse", 1));
        ReaderContext::new(Arc::new(conversion), types, Arc::default(), parsers)
    }
}

/// A letter that is to be published, with its record in the clear.
fn unsealed<'a>(letter: &'a Letter, pipeline: &Pipeline) -> anyhow::Result<Cow<'a, Letter<'a>>> {
    anyhow::ensure!(
        letter.record_sealed.is_none() || pipeline.conversion.schema.protection().is_some(),
        "the dead letter {} is sealed, but these settings protect no column, so its values would \
         be published in the clear; keep the protected columns in columns, or dismiss it",
        letter.id
    );
    Ok(letter.unsealed(pipeline)?)
}

impl ReplayRun<'_> {
    /// Converts all that waits before it begins, so that the transaction is open only briefly.
    fn flush(&mut self, mut records: Vec<ProgressRecord>) -> anyhow::Result<()> {
        let all = std::mem::take(&mut self.waiting).convert(&self.context, &self.queue.state)?;
        // A daemon may have published a later record meanwhile.
        self.history.as_mut().map_or(Ok(()), KeyHistory::catch_up)?;
        let mut transaction = ReplayTransaction::default();
        all.into_iter().for_each(|converted| self.add(converted, &mut transaction));

        let ReplayTransaction { batches, ids, skipped, from_replaced_files } = transaction;
        let replayed = ids.len() as u64 - skipped;
        let has_changes = !records.is_empty() || !ids.is_empty();
        if let Some(publisher) = self.publisher.as_mut().filter(|_| has_changes) {
            let since = Timestamp::now();
            for (batch, partition) in &batches {
                publisher.send(batch, *partition)?;
            }
            records.extend(self.queue.resolve(Resolution::Replayed, ids, Some(since)));
            publisher.commit(records)?;
        }
        self.report.replayed += replayed;
        self.report.from_replaced_files += from_replaced_files;
        self.report.skipped += skipped;
        Ok(())
    }

    fn add(&mut self, group: ConvertedGroup, transaction: &mut ReplayTransaction) {
        let ConvertedGroup { mut batch, results } = group;
        (self.progress)(results.len() as u64);
        let state = &self.queue.state;
        let is_replaced = self.current_files.is_replaced(&batch.origin, state);
        let converted = std::mem::take(&mut batch.messages);
        for (letter, result) in results {
            match result {
                ReplayResult::Published(range)
                    if self.admit(&batch, &converted[range.clone()], letter) =>
                {
                    batch.messages.extend(&converted[range]);
                    transaction.ids.push(letter.letter_id);
                    transaction.from_replaced_files += u64::from(is_replaced);
                }
                ReplayResult::Published(_) => self.report.superseded += 1,
                ReplayResult::Skipped => {
                    transaction.ids.push(letter.letter_id);
                    transaction.skipped += 1;
                }
                ReplayResult::Failed(fault) => {
                    self.report.remaining.add_fault(&batch.origin, letter.location.line, &fault);
                }
            }
        }
        // A file that has been forgotten has no partition, and any will do.
        let file = batch.origin.file;
        let partition = state.position(file).map_or(file.0 as u32, |position| position.partition);
        transaction.batches.push((Arc::new(batch), partition));
    }

    /// Returns whether a letter's messages may be published, and if so records that they are.
    fn admit(&mut self, batch: &Batch, messages: &[Message], letter: LetterOrigin) -> bool {
        let Some(history) = &mut self.history else { return true };
        if keyed(batch, messages).any(|message| history.is_superseded(message, letter)) {
            return false;
        }
        let is_sent = self.publisher.is_some();
        keyed(batch, messages).for_each(|message| history.add_replayed(message, letter, is_sent));
        true
    }
}
