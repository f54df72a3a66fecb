//! Recent dead letters, for the status page and the log.

use std::fmt;

use serde::Serialize;

use crate::output::{AnyDeadLetter, Excerpt};
use crate::record::{Batch, FaultGroup, FaultGroups, fault_label};
use crate::text::head;

pub const MAX_GROUPS: usize = 40;
/// Few enough that an open group leaves the next ones in sight on the page.
pub const MAX_SAMPLES: usize = 3;
const MAX_MESSAGE_BYTES: usize = 1000;
/// How much is kept of an offending field, and of the text on each side of it.
const EXCERPT_BYTES: usize = 160;

/// Dead letters counted by kind and column, with the latest few of each group.
#[derive(Debug, Clone, Default, Serialize)]
pub struct DeadLetterSamples(FaultGroups<Sample, MAX_GROUPS>);

/// One dead letter, as the status page shows it.
#[derive(Debug, Clone, Serialize)]
pub struct Sample {
    node: String,
    path: String,
    line: u64,
    time: String,
    /// One for each fault.
    messages: Vec<String>,
    excerpt: Excerpt,
    is_sealed: bool,
    #[serde(skip)]
    is_declared: bool,
}

impl DeadLetterSamples {
    pub fn of(batch: &Batch) -> Self {
        let mut groups = Self::default();
        for letter in batch.dead_letters.iter().rev() {
            let samples = groups.0.add(letter.fault.kind, &letter.fault.column, 1);
            if samples.len() < MAX_SAMPLES
                && let Ok(stored) = serde_json::from_slice(batch.slice(letter.message.value))
            {
                let is_declared = letter.fault.is_declared;
                samples.insert(0, Sample { is_declared, ..Sample::of(&stored) });
            }
        }
        groups
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn absorb(&mut self, later: &Self) {
        for group in later.0.iter() {
            let samples = self.0.add(group.kind, &group.column, group.count);
            samples.extend_from_slice(&group.samples);
            samples.drain(..samples.len().saturating_sub(MAX_SAMPLES));
        }
        self.0.sort();
    }
}

/// The largest groups and the place of one example, on one line. It is logged, so it has no values.
impl fmt::Display for DeadLetterSamples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_NAMED: usize = 3;
        write!(f, "dead letters:")?;
        for (index, group) in self.0.iter().take(MAX_NAMED).enumerate() {
            let FaultGroup { kind, column, count, samples } = group;
            let is_declared = samples.iter().all(|sample| sample.is_declared);
            let separator = if index == 0 { "" } else { "," };
            write!(f, "{separator} {count} {}", fault_label(*kind, column, is_declared))?;
        }
        match self.0.iter().skip(MAX_NAMED).map(|group| group.count).sum::<u64>() {
            0 => {}
            others => write!(f, ", {others} more")?,
        }
        let mut example = self.0.first().and_then(|group| group.samples.last()).into_iter();
        example.try_for_each(|Sample { path, line, .. }| {
            write!(f, "; one is at {path}:{line}, and `tailsift dlq list` gives the reasons")
        })
    }
}

impl Sample {
    pub fn of(letter: &AnyDeadLetter) -> Self {
        let messages = letter.reasons().map(|(message, _)| head(message, MAX_MESSAGE_BYTES));
        Self {
            node: letter.node.to_string(),
            path: letter.path.to_string(),
            line: letter.line,
            time: letter.time.to_string(),
            messages: messages.collect(),
            excerpt: Excerpt::of(letter, letter.reasons().filter_map(|(_, at)| at), EXCERPT_BYTES),
            is_sealed: letter.record_sealed.is_some(),
            is_declared: false,
        }
    }
}
