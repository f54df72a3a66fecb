//! Faults counted by kind and column.

use std::cmp::Reverse;
use std::hash::Hash;
use std::ops::Deref;
use std::sync::Arc;

use foldhash::HashMap;
use serde::Serialize;

use super::FaultKind;

/// A list of `FaultGroup`s. JSON records can bring new keys without end, so once there are `MAX`
/// groups, further columns are counted under their kind alone.
#[derive(Debug, Clone, Serialize)]
#[serde(transparent)]
pub struct FaultGroups<Sample, const MAX: usize, Kind = FaultKind> {
    groups: Vec<FaultGroup<Sample, Kind>>,
    #[serde(skip)]
    indexes: HashMap<(Kind, Option<Arc<str>>), usize>,
}

/// The faults of one kind in one column, with the samples that the caller chose to keep.
#[derive(Debug, Clone, Serialize)]
pub struct FaultGroup<Sample, Kind = FaultKind> {
    pub kind: Kind,
    pub column: Option<Arc<str>>,
    pub count: u64,
    pub samples: Vec<Sample>,
}

impl<Sample, const MAX: usize, Kind: Clone + Eq + Hash> FaultGroups<Sample, MAX, Kind> {
    /// Counts faults, and returns the samples of their group.
    pub fn add(&mut self, kind: Kind, column: &Option<Arc<str>>, count: u64) -> &mut Vec<Sample> {
        let mut key = (kind, column.clone());
        if self.groups.len() >= MAX && !self.indexes.contains_key(&key) {
            key.1 = None;
        }
        let index = *self.indexes.entry(key).or_insert_with_key(|key| {
            let (kind, column) = key.clone();
            self.groups.push(FaultGroup { kind, column, count: 0, samples: Vec::new() });
            self.groups.len() - 1
        });
        self.groups[index].count += count;
        &mut self.groups[index].samples
    }

    /// Puts the largest group first. Groups of one size keep their order.
    pub fn sort(&mut self) {
        self.groups.sort_by_key(|group| Reverse(group.count));
        let keys = self.groups.iter().map(|group| (group.kind.clone(), group.column.clone()));
        self.indexes.extend(keys.zip(0..));
    }
}

impl<Sample, const MAX: usize, Kind> Default for FaultGroups<Sample, MAX, Kind> {
    fn default() -> Self {
        Self { groups: Vec::new(), indexes: HashMap::default() }
    }
}

impl<Sample, const MAX: usize, Kind> Deref for FaultGroups<Sample, MAX, Kind> {
    type Target = [FaultGroup<Sample, Kind>];

    fn deref(&self) -> &Self::Target {
        &self.groups
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counting_goes_on_after_a_sort_and_past_the_limit() {
        let mut groups = FaultGroups::<(), 2>::default();
        for (column, count) in [("a", 1), ("b", 5), ("a", 2), ("c", 1), ("d", 1)] {
            groups.add(FaultKind::TypeMismatch, &Some(column.into()), count);
            groups.sort();
        }
        let counts = groups.iter().map(|group| (group.column.as_deref(), group.count));
        assert_eq!(Vec::from_iter(counts), [(Some("b"), 5), (Some("a"), 3), (None, 2)]);
    }
}
