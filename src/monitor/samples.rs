//! Dead letters counted by kind and column, with the latest few of each.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use crate::output::Excerpt;
use crate::record::{Batch, FaultKind, Reject, fault_label};

const MAX_GROUPS: usize = 40;
/// Few enough that an open group leaves the next ones in sight on the page.
const MAX_SAMPLES: usize = 3;
/// How much is kept of the offending field, and of the text on each side of it.
const EXCERPT_BYTES: usize = 160;

#[derive(Debug, Clone, Default, Serialize)]
pub struct Groups(Vec<Group>);

#[derive(Debug, Clone, Serialize)]
struct Group {
    kind: FaultKind,
    column: Option<Arc<str>>,
    #[serde(skip)]
    is_declared: bool,
    count: u64,
    samples: VecDeque<Sample>,
}

#[derive(Debug, Clone, Serialize)]
struct Sample {
    path: Arc<str>,
    line: u64,
    time: String,
    message: String,
    #[serde(flatten)]
    excerpt: Excerpt,
}

impl Groups {
    pub fn of(batch: &Batch) -> Self {
        let mut groups = Self::default();
        for reject in batch.rejects.iter().rev() {
            let group = groups.group(reject.fault.kind, &reject.fault.column);
            group.is_declared = reject.fault.is_declared;
            group.count += 1;
            if group.samples.len() < MAX_SAMPLES {
                group.samples.push_front(Sample::new(batch, reject));
            }
        }
        groups
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn absorb(&mut self, later: &Self) {
        for Group { kind, column, is_declared, count, samples } in &later.0 {
            let group = self.group(*kind, column);
            group.is_declared = *is_declared;
            group.count += count;
            group.samples.extend(samples.iter().cloned());
            group.samples.drain(..group.samples.len().saturating_sub(MAX_SAMPLES));
        }
        self.0.sort_by_key(|group| std::cmp::Reverse(group.count));
    }

    /// Once there are too many groups, further columns are counted under their kind alone.
    fn group(&mut self, kind: FaultKind, column: &Option<Arc<str>>) -> &mut Group {
        match self.0.iter().position(|group| group.kind == kind && group.column == *column) {
            Some(index) => &mut self.0[index],
            None if self.0.len() >= MAX_GROUPS && column.is_some() => self.group(kind, &None),
            None => {
                let (column, samples) = (column.clone(), VecDeque::new());
                self.0.push_mut(Group { kind, column, is_declared: false, count: 0, samples })
            }
        }
    }
}

/// The largest groups and the place of one example, on one line. It is logged, so it has no values.
impl fmt::Display for Groups {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_NAMED: usize = 3;
        write!(f, "dead letters:")?;
        for (index, Group { kind, column, is_declared, count, .. }) in
            self.0.iter().take(MAX_NAMED).enumerate()
        {
            let separator = if index == 0 { "" } else { "," };
            write!(f, "{separator} {count} {}", fault_label(*kind, column, *is_declared))?;
        }
        match self.0.iter().skip(MAX_NAMED).map(|group| group.count).sum::<u64>() {
            0 => {}
            others => write!(f, ", {others} others")?,
        }
        let mut example = self.0.first().and_then(|group| group.samples.back()).into_iter();
        example.try_for_each(|Sample { path, line, .. }| {
            write!(f, "; one is at {path}:{line}, and `tailsift dlq list` gives the reasons")
        })
    }
}

impl Sample {
    fn new(batch: &Batch, reject: &Reject) -> Self {
        Self {
            path: batch.origin.path.clone(),
            line: reject.message.place.line,
            time: batch.time.clone(),
            message: reject.fault.message.clone(),
            excerpt: Excerpt::of(batch.slice(reject.message.value), reject.field, EXCERPT_BYTES),
        }
    }
}
