//! Converts open dead letters again, and publishes those that now pass.
//!
//! All replays of a pipeline share one transactional id, which no daemon uses. Taking it fences an
//! earlier replay and ends the transaction which that one left open. Only then is the progress
//! topic read, to its true end, so it names every letter that was ever published. Each transaction
//! holds records together with the notes that settle their letters, so a kill at any moment leaves
//! both or neither.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::bail;
use tokio_util::sync::CancellationToken;

use super::bundle::{Bundle, Converted};
use super::corrections::Content;
use super::{Corrections, Filter, Letter, Queue, Summary};
use crate::kafka::Topics;
use crate::pipeline::{Destinations, Pipeline, Publisher, stored_types};
use crate::progress::{Note, Settlement};
use crate::reader::{Engine, Fate, Policy, Pool, Recipe, Types};
use crate::record::FileId;

/// How much of the letters goes into one transaction.
const TRANSACTION_BYTES: usize = 8 << 20;

pub struct Replay {
    pub filter: Filter,
    /// If there are any, only their letters are replayed.
    pub corrections: Option<Corrections>,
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
    /// They are no longer records, and so are settled with nothing published.
    pub skipped: u64,
    /// Corrections for letters that had been replayed, dismissed or rewound.
    pub already_settled: u64,
    /// They stay open, and are counted by today's reason.
    pub remaining: Summary,
}

struct Run<'a> {
    queue: &'a Queue<'a>,
    engine: Engine,
    /// Nothing for a dry run.
    publisher: Option<Publisher>,
    report: &'a mut Report,
    progress: fn(u64),
    waiting: BTreeMap<FileId, Vec<Bundle>>,
    waiting_bytes: usize,
}

impl Replay {
    /// What is added to `report` has been committed, also if this fails.
    pub fn run(&mut self, pipeline: &Pipeline, report: &mut Report) -> anyhow::Result<()> {
        let (publisher, recipe) = self.connect(pipeline)?;
        let queue = Queue::load_with_positions(pipeline)?;
        let mut run = Run {
            queue: &queue,
            engine: self.engine(recipe, pipeline, &queue),
            publisher,
            report,
            progress: self.progress,
            waiting: BTreeMap::new(),
            waiting_bytes: 0,
        };
        let tombstones = queue.scan(|letter| {
            if self.stop.is_cancelled() {
                bail!("interrupted; replay again to go on");
            }
            let correction = self.corrections.as_mut().map(|all| all.take(letter)).transpose()?;
            match correction {
                Some(None) => {}
                Some(Some(_)) if !letter.is_open => run.report.already_settled += 1,
                _ if self.filter.admits(letter) => run.add(letter, correction.flatten())?,
                _ => {}
            }
            Ok(())
        })?;
        run.flush(tombstones)
    }

    fn connect(&self, pipeline: &Pipeline) -> anyhow::Result<(Option<Publisher>, Recipe)> {
        if self.is_dry {
            // Finding the destinations would register the schema.
            let data = Topics::connect(&pipeline.kafka)?.get(pipeline.wanted_topics().data)?;
            return Ok((None, pipeline.recipe_within(data.max_bytes, data.max_bytes)));
        }
        let topics = Destinations::find(pipeline, false)?;
        let recipe = topics.recipe(pipeline);
        let publisher = Publisher::own(&Arc::new(pipeline.clone()), topics, &pipeline.replay_id())?;
        Ok((Some(publisher), recipe))
    }

    fn engine(&self, mut recipe: Recipe, pipeline: &Pipeline, queue: &Queue) -> Engine {
        // A record that fails again keeps its letter. It is neither dropped nor a reason to stop.
        for policy in [&mut recipe.on_error, &mut recipe.on_violation] {
            *policy = if policy.publishes() { *policy } else { Policy::DeadLetter };
        }
        let types = match self.is_dry {
            true => Types::new(&queue.ledger.types, None),
            false => stored_types(&pipeline.name, &queue.ledger.types, queue.journal.clone()),
        };
        Engine { recipe: Arc::new(recipe), types, pool: Arc::new(Pool::new("parse", 1)) }
    }
}

impl Run<'_> {
    fn add(&mut self, letter: &Letter, correction: Option<Content>) -> anyhow::Result<()> {
        self.waiting_bytes +=
            letter.json.len() + correction.as_ref().map_or(0, |content| content.bytes().len());
        let bundles = self.waiting.entry(letter.mark.file).or_default();
        let bundle = match bundles.iter().position(|bundle| bundle.takes(letter)) {
            Some(index) => &mut bundles[index],
            None => bundles.push_mut(Bundle::like(letter)),
        };
        bundle.add(letter, correction);
        if self.waiting_bytes < TRANSACTION_BYTES { Ok(()) } else { self.flush(Vec::new()) }
    }

    /// Converts all that waits before it begins, so that the transaction is open only briefly.
    fn flush(&mut self, mut notes: Vec<Note>) -> anyhow::Result<()> {
        let (mut batches, mut marks, mut skipped) = (Vec::new(), Vec::new(), 0);
        self.waiting_bytes = 0;
        for bundle in std::mem::take(&mut self.waiting).into_values().flatten() {
            let origin = bundle.origin.clone();
            let position = self.queue.ledger.position(origin.file);
            let layout = position.as_ref().and_then(|position| position.layout.as_deref());
            let Converted { batch, fates } = bundle.convert(&self.engine, layout)?;
            (self.progress)(fates.len() as u64);
            for (mark, place, fate) in fates {
                skipped += u64::from(fate == Fate::Skipped);
                match fate {
                    Fate::Published | Fate::Skipped => marks.push(mark),
                    Fate::Refused(fault) => {
                        self.report.remaining.add_fault(&origin, place.line, &fault);
                    }
                }
            }
            // A file that has been forgotten has no partition, and any will do.
            let partition = position.map_or(origin.file.0 as u32, |position| position.partition);
            batches.extend(batch.map(|batch| (Arc::new(batch), partition)));
        }
        let replayed = marks.len() as u64 - skipped;
        notes.extend(self.queue.settle(Settlement::Replayed, marks));
        if let Some(publisher) = self.publisher.as_mut().filter(|_| !notes.is_empty()) {
            publisher.begin()?;
            for (batch, partition) in &batches {
                publisher.send_records(batch, *partition)?;
            }
            publisher.commit(&notes)?;
        }
        self.report.replayed += replayed;
        self.report.skipped += skipped;
        Ok(())
    }
}
