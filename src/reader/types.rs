//! Inference: sampling a file's undecided columns, and agreeing on the outcome.

use std::sync::{Arc, Mutex, PoisonError};

use super::cutter::Block;
use super::parser::Parser;
use super::plan::{Binding, FilePlan};
use super::survey::ByColumn;
use super::{Guesses, ReadError};
use crate::format::Guess;
use crate::record::{USUAL_TOPIC_BYTES, room_within};
use crate::schema::{ColumnProfile, Inferred, MAX_COLUMNS, TypeChoice};

pub const SAMPLE_RECORDS: usize = 100_000;
pub const SAMPLE_BYTES: usize = 16 << 20;
/// JSON records can bring new keys without end. Columns beyond these limits get no type.
const MAX_INFERRED_COLUMNS: usize = 2 * MAX_COLUMNS;
const MAX_NAME_BYTES: usize = 4096;

/// Where the writers of a pipeline agree on types.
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

    /// Gives a type to the columns that `plan` leaves undecided and `blocks` have values for. If
    /// types were learnt since the plan was made it does nothing, for a new plan may need no more.
    pub(super) fn learn<'a>(
        &self,
        plan: &FilePlan,
        blocks: impl Iterator<Item = &'a Block>,
        guesses: &Guesses,
    ) -> Result<(), ReadError> {
        let mut store = self.store.lock().unwrap_or_else(PoisonError::into_inner);
        if !Arc::ptr_eq(&self.known(), &plan.inferred) {
            return Ok(());
        }
        let mut verdicts = sample(plan, blocks);
        assert!(!verdicts.is_empty(), "the value that called for a type is in the sample");
        // Any that are left out stay undecided, and so are proposed next.
        verdicts.truncate(storable_count(plan, &verdicts));
        let new = verdicts.iter().map(|verdict| verdict.inferred.clone());
        let known = match &mut *store {
            Some(store) => store.propose(new.collect()).map_err(ReadError::InferredTypes)?,
            None => plan.inferred.iter().cloned().chain(new).collect(),
        };
        let pipeline = store.is_some().then_some(&*plan.envelope.origin.pipeline);
        for TypeChoice { inferred, warning } in verdicts {
            if let Some(reason) = warning.filter(|_| known.contains(&inferred)) {
                let Inferred { name: column, kind, .. } = inferred;
                guesses.say(&plan.envelope.origin.path, &Guess::Type { column, kind, reason });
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

/// Whether there is room to store a type for one more column of this name.
pub(super) fn can_learn(plan: &FilePlan, name: &str) -> bool {
    const MAX_BYTES_OF_AN_ESCAPE: usize = r"\u0000".len();
    let max_name_bytes = MAX_NAME_BYTES.min(proposal_bytes(plan) / MAX_BYTES_OF_AN_ESCAPE);
    plan.inferred.len() < MAX_INFERRED_COLUMNS && name.len() <= max_name_bytes
}

/// A proposal is one record of the progress topic. Half of that is left for its key and framing.
fn proposal_bytes(plan: &FilePlan) -> usize {
    plan.conversion.limits.position_bytes.min(room_within(USUAL_TOPIC_BYTES)) / 2
}

/// How many of `verdicts` go into one proposal. The first always does.
fn storable_count(plan: &FilePlan, verdicts: &[TypeChoice]) -> usize {
    let mut bytes = 0;
    let fits = |verdict: &&TypeChoice| {
        bytes += serde_json::to_vec(&verdict.inferred).map_or(0, |stored| stored.len() + 1);
        bytes <= proposal_bytes(plan)
    };
    verdicts.iter().take_while(fits).count().clamp(1, MAX_INFERRED_COLUMNS - plan.inferred.len())
}

/// A verdict for each undecided column that has a value in the sample, in the order of the file.
fn sample<'a>(plan: &FilePlan, blocks: impl Iterator<Item = &'a Block>) -> Vec<TypeChoice> {
    let mut parser = Parser::new(plan);
    let (mut profiles, mut left) = (ByColumn::<ColumnProfile>::default(), SAMPLE_RECORDS);
    for block in blocks {
        let visited = parser.visit(block, left, |parser, text| {
            let Binding { slots, key, .. } = parser.binding();
            let dropped_keys =
                key.iter().filter(|key| !slots.iter().any(|slot| slot.from == key.from));
            let undecided = slots.iter().chain(dropped_keys).filter(|slot| slot.is_undecided);
            for (turn, slot) in undecided.enumerate() {
                let field = parser.field(slot.from, text);
                // Columns without a value must leave room for the one that called for a type.
                let count = profiles.entries.len();
                let has_room = count < MAX_COLUMNS
                    || count < MAX_INFERRED_COLUMNS
                        && ColumnProfile::is_evidence(field, &plan.reading);
                if has_room || profiles.contains(&slot.column) {
                    profiles.entry(turn, &slot.column).add(field, &plan.reading);
                }
            }
        });
        // The rows after a new header have other columns.
        if visited.is_err() {
            break;
        }
        left = left.saturating_sub(block.frames.len());
    }
    profiles
        .entries
        .iter()
        .filter_map(|(column, profile)| profile.choose_type(&column.name))
        .collect()
}
