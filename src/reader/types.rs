//! Inference: sampling a file's undecided columns, and agreeing on the outcome.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::blocks::Block;
use super::parser::{Decoder, Parser};
use super::plan::Plan;
use crate::format::Row;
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
    let mut profiles: Vec<(Arc<str>, Profile)> = Vec::new();
    let mut indexes: BTreeMap<Arc<str>, usize> = BTreeMap::new();
    let (mut tidied, mut left) = (String::new(), SAMPLE_RECORDS);
    for block in blocks {
        let decoder = Decoder::new(plan, block);
        for record in block.frames.iter().take(left).map(|&frame| decoder.record(frame)) {
            let Ok(text) = record.readable(plan, &mut tidied) else { continue };
            let is_trailer =
                plan.recipe.format.trailer.as_ref().is_some_and(|trailer| trailer.is_match(text));
            if is_trailer || parser.parse(text, record.raw) != Ok(Row::Record) {
                continue;
            }
            let binding = parser.binding();
            let dropped_keys = binding
                .key
                .iter()
                .filter(|key| !binding.slots.iter().any(|slot| slot.from == key.from));
            for (turn, slot) in binding
                .slots
                .iter()
                .chain(dropped_keys)
                .filter(|slot| slot.is_undecided)
                .enumerate()
            {
                let name = &slot.column.name;
                // Records nearly always have their columns in the order of the first.
                let index = if profiles.get(turn).is_some_and(|(known, _)| Arc::ptr_eq(known, name))
                {
                    turn
                } else {
                    *indexes.entry(name.clone()).or_insert(profiles.len())
                };
                if index == profiles.len() {
                    profiles.push((name.clone(), Profile::default()));
                }
                profiles[index].1.add(parser.field(slot.from, text), &plan.reading);
            }
        }
        left = left.saturating_sub(block.frames.len());
    }
    profiles.iter().filter_map(|(name, profile)| profile.verdict(name)).collect()
}
