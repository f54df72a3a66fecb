//! Inference: sampling a file's undecided columns, and agreeing on the outcome.

use std::sync::{Arc, Mutex};

use super::blocks::Block;
use super::parser::Parser;
use super::plan::{Binding, Plan};
use super::survey::ByColumn;
use crate::schema::{Inferred, Profile, Verdict};

pub const SAMPLE_RECORDS: usize = 100_000;
pub const SAMPLE_BYTES: usize = 16 << 20;

/// Where a pipeline keeps its inferred types.
pub trait Types: Send + Sync {
    fn known(&self) -> Arc<[Inferred]>;

    /// Proposes types. On return, `known` has one for each, though maybe another writer's.
    fn propose(&self, verdicts: Vec<Verdict>) -> anyhow::Result<()>;
}

/// Types that last as long as one command.
#[derive(Debug, Default)]
pub struct LocalTypes(Mutex<Arc<[Inferred]>>);

impl LocalTypes {
    pub fn new(known: Arc<[Inferred]>) -> Self {
        Self(Mutex::new(known))
    }
}

impl Types for LocalTypes {
    fn known(&self) -> Arc<[Inferred]> {
        self.0.lock().expect("no holder panics").clone()
    }

    fn propose(&self, verdicts: Vec<Verdict>) -> anyhow::Result<()> {
        let mut known = self.0.lock().expect("no holder panics");
        let names: foldhash::HashSet<&str> =
            known.iter().map(|inferred| inferred.name.as_str()).collect();
        let new: Vec<Verdict> = verdicts
            .into_iter()
            .filter(|verdict| !names.contains(verdict.inferred.name.as_str()))
            .collect();
        new.iter().for_each(Verdict::log_close_call);
        *known =
            known.iter().cloned().chain(new.into_iter().map(|verdict| verdict.inferred)).collect();
        Ok(())
    }
}

/// A verdict for each undecided column that has a value in the sample, in the order of the file.
pub fn sample<'a>(plan: &Plan, blocks: impl Iterator<Item = &'a Block>) -> Vec<Verdict> {
    let mut parser = Parser::new(plan);
    let (mut profiles, mut left) = (ByColumn::<Profile>::default(), SAMPLE_RECORDS);
    for block in blocks {
        parser.visit(block, left, |parser, text| {
            let Binding { slots, key, .. } = parser.binding();
            let dropped_keys =
                key.iter().filter(|key| !slots.iter().any(|slot| slot.from == key.from));
            let undecided = slots.iter().chain(dropped_keys).filter(|slot| slot.is_undecided);
            for (turn, slot) in undecided.enumerate() {
                profiles
                    .entry(turn, &slot.column)
                    .add(parser.field(slot.from, text), &plan.reading);
            }
        });
        left = left.saturating_sub(block.frames.len());
    }
    profiles.entries.iter().filter_map(|(column, profile)| profile.verdict(&column.name)).collect()
}
