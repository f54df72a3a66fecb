//! Inference: sampling a file's undecided columns, and agreeing on the outcome.

use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;

use super::column_stats::ByColumn;
use crate::format::Guess;
use crate::reader::blocks::Block;
use crate::reader::decode::RowDecoder;
use crate::reader::plan::{FilePlan, MAX_INFERRED_COLUMNS};
use crate::reader::{Guesses, ReadError};
use crate::schema::{ColumnProfile, Inferred, MAX_COLUMNS, TypeChoice};

pub const SAMPLE_RECORDS: usize = 100_000;
pub const SAMPLE_BYTES: usize = 16 << 20;

/// The place where all instances of a pipeline agree on types.
pub trait TypeStore: Send {
    /// Gives all that are in force afterwards. For a column, that may be another writer's.
    fn propose(&mut self, new: Vec<Inferred>) -> anyhow::Result<Arc<[Inferred]>>;
}

/// The types that a pipeline has inferred. Without a store, they last as long as one command.
#[derive(Default)]
pub struct InferredTypes {
    known: Mutex<Arc<[Inferred]>>,
    /// Held while types are being learnt.
    store: Mutex<Option<Box<dyn TypeStore>>>,
}

impl InferredTypes {
    pub fn new(known: &[Inferred], store: Option<Box<dyn TypeStore>>) -> Arc<Self> {
        Arc::new(Self { known: Mutex::new(known.into()), store: Mutex::new(store) })
    }

    pub fn known(&self) -> Arc<[Inferred]> {
        self.known.lock().expect("no holder panics").clone()
    }

    /// A copy that stores nothing.
    pub(in crate::reader) fn trial(&self) -> Arc<Self> {
        Arc::new(Self { known: Mutex::new(self.known()), store: Mutex::default() })
    }

    /// Whether every column that both know has the same type in both.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let (own, others) = (self.known(), other.known());
        if Arc::ptr_eq(&own, &others) {
            return true;
        }
        let own = HashMap::from_iter(own.iter().map(|column| (&column.name, column)));
        others.iter().all(|column| own.get(&column.name).is_none_or(|own| *own == column))
    }

    /// Gives a type to the columns that `plan` leaves undecided and `blocks` have values for. If
    /// types were learnt since the plan was made it does nothing, for a new plan may need no more.
    pub(in crate::reader) fn learn<'a>(
        &self,
        plan: &FilePlan,
        blocks: impl Iterator<Item = &'a Block>,
        guesses: &Guesses,
    ) -> Result<(), ReadError> {
        let mut store = self.store.lock().unwrap_or_else(PoisonError::into_inner);
        if !Arc::ptr_eq(&self.known(), &plan.inferred) {
            return Ok(());
        }
        let mut choices = sample(plan, blocks);
        assert!(!choices.is_empty(), "the value that called for a type is in the sample");
        // Any that are left out stay undecided, and so are proposed next.
        choices.truncate(storable_count(plan, &choices));
        let new = choices.iter().map(|choice| choice.inferred.clone());
        let known = match &mut *store {
            Some(store) => store.propose(new.collect()).map_err(ReadError::InferredTypes)?,
            None => plan.inferred.iter().cloned().chain(new).collect(),
        };
        let pipeline = store.is_some().then_some(&*plan.origin().pipeline);
        for TypeChoice { inferred, warning } in choices {
            if let Some(reason) = warning.filter(|_| known.contains(&inferred)) {
                let Inferred { name: column, kind, .. } = inferred;
                guesses.report(&plan.origin().path, &Guess::Type { column, kind, reason });
            }
        }
        if known.len() >= MAX_INFERRED_COLUMNS {
            tracing::warn!(
                pipeline,
                "{MAX_INFERRED_COLUMNS} columns have an inferred type, which is the limit; the \
                 values of further columns are published as they are"
            );
        }
        *self.known.lock().expect("no holder panics") = known;
        Ok(())
    }
}

/// How many of `choices` go into one proposal. The first always does.
fn storable_count(plan: &FilePlan, choices: &[TypeChoice]) -> usize {
    let mut bytes = 0;
    let fits = |choice: &&TypeChoice| {
        bytes += serde_json::to_vec(&choice.inferred).map_or(0, |stored| stored.len() + 1);
        bytes <= plan.proposal_bytes()
    };
    choices.iter().take_while(fits).count().clamp(1, MAX_INFERRED_COLUMNS - plan.inferred.len())
}

/// A type for each undecided column that has a value in the sample, in the order of the file.
fn sample<'a>(plan: &FilePlan, blocks: impl Iterator<Item = &'a Block>) -> Vec<TypeChoice> {
    let mut decoder = RowDecoder::new(plan);
    let (mut profiles, mut left) = (ByColumn::<ColumnProfile>::default(), SAMPLE_RECORDS);
    for block in blocks {
        let visited = decoder.visit(block, left, |row| {
            let undecided = row.binding.slots.iter().filter(|slot| slot.is_undecided);
            for (position, slot) in undecided.enumerate() {
                let field = row.field(slot.from);
                // Columns without a value must leave room for the one that called for a type.
                let count = profiles.entries.len();
                let has_room = count < MAX_COLUMNS
                    || count < MAX_INFERRED_COLUMNS
                        && ColumnProfile::is_evidence(field, &plan.syntax);
                if has_room || profiles.contains(&slot.column) {
                    profiles.entry(position, &slot.column).add(field, &plan.syntax);
                }
            }
        });
        // The rows after a new header have other columns.
        if visited.is_err() {
            break;
        }
        left = left.saturating_sub(block.frames.len());
    }
    let entries = profiles.entries.iter();
    entries.filter_map(|(column, profile)| profile.choose_type(&column.name)).collect()
}
