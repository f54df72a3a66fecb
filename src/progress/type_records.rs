//! The records of the kind `types`, and how a type is taken out of them.
//!
//! For each column the earliest record wins. A type is forgotten by writing its record again
//! without it, under the same key, so compaction removes the type for good. Compaction also moves
//! that record behind the others. So the types that had lost are removed first, or they would win.

use std::sync::Arc;

use foldhash::HashSet;

use super::ProgressRecord;
use super::record::Columns;
use crate::format::FormatMemory;
use crate::schema::Inferred;

/// The last value of each key, in the order in which the keys first appeared.
#[derive(Clone, Default)]
pub struct TypeRecords {
    records: Vec<(u64, Columns)>,
    /// One of the records that were read takes something back.
    pub were_revised: bool,
}

impl TypeRecords {
    pub(super) fn apply(&mut self, unique: u64, value: Option<Columns>) {
        self.were_revised |= value.as_ref().is_none_or(|value| value.revised);
        match (self.records.iter().position(|(key, _)| *key == unique), value) {
            (Some(index), Some(value)) => self.records[index].1 = value,
            (Some(index), None) => drop(self.records.remove(index)),
            (None, value) => self.records.extend(value.map(|value| (unique, value))),
        }
    }

    /// The types that are in force.
    pub fn types(&self) -> Vec<Inferred> {
        let mut seen = HashSet::default();
        let all = self.records.iter().flat_map(|(_, value)| &value.columns);
        all.filter(|column| seen.insert(&column.name)).cloned().collect()
    }

    /// Nothing before a first run, and for a pipeline that only 0.1.0 has run.
    pub fn memory(&self) -> Option<FormatMemory> {
        let additions = self.records.iter().filter_map(|(_, value)| value.memory.clone());
        additions.reduce(|mut memory, more| {
            memory.merge(more);
            memory
        })
    }

    /// What to append so that these columns have no type. It is empty once that is so, and no
    /// type that has lost is left.
    pub fn forget(&self, pipeline: &Arc<str>, names: &[String]) -> Vec<ProgressRecord> {
        let mut seen = HashSet::default();
        let (mut without_losers, mut all, mut has_changes) = (Vec::new(), Vec::new(), false);
        for (unique, value) in self.records.iter().filter(|(_, value)| !value.columns.is_empty()) {
            let winners = value.columns.iter().filter(|column| seen.insert(&column.name));
            let mut columns = Vec::from_iter(winners.cloned());
            let has_losers = columns.len() < value.columns.len();
            columns.retain(|column| !names.contains(&column.name));
            has_changes |= columns.len() < value.columns.len();

            let revised = Columns { columns, memory: value.memory.clone(), revised: true };
            let is_needed = !revised.columns.is_empty() || revised.memory.is_some();
            let record =
                ProgressRecord::revised_types(pipeline, *unique, is_needed.then_some(&revised));
            without_losers.extend(has_losers.then(|| record.clone()));
            // Unchanged records are written too, so that the columns keep their order.
            all.push(record);
        }
        if has_changes { [without_losers, all].concat() } else { Vec::new() }
    }

    /// What to append so that no type and nothing of the format memory is left.
    pub fn forget_all(&self, pipeline: &Arc<str>) -> Vec<ProgressRecord> {
        // Without any memory, the pipeline would pass for one that only 0.1.0 has run.
        let empty_memory = ProgressRecord::memory(pipeline, &FormatMemory::default());
        let keys = self.records.iter().map(|(unique, _)| *unique);
        let tombstones = keys.map(|unique| ProgressRecord::revised_types(pipeline, unique, None));
        [empty_memory].into_iter().chain(tombstones).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::progress::ProgressState;

    fn proposal(columns: &[(&str, &str)]) -> ProgressRecord {
        let column = |(name, kind): &(&str, &str)| {
            serde_json::from_value(serde_json::json!({ "name": name, "type": kind })).unwrap()
        };
        ProgressRecord::types(&"orders".into(), columns.iter().map(column).collect())
    }

    fn read(log: &[ProgressRecord]) -> TypeRecords {
        let mut state = ProgressState::without_files("orders".into());
        for record in log {
            state.apply(record.key.as_bytes(), record.value.as_deref()).unwrap();
        }
        state.type_records
    }

    fn types(log: &[ProgressRecord]) -> Vec<String> {
        let types = read(log).types().into_iter();
        types.map(|column| format!("{} {}", column.name, column.kind)).collect()
    }

    fn compacted(log: &[ProgressRecord]) -> Vec<ProgressRecord> {
        let is_last = |index: &usize| log[index + 1..].iter().all(|it| it.key != log[*index].key);
        let last = (0..log.len()).filter(is_last).map(|index| log[index].clone());
        last.filter(|record| record.value.is_some()).collect()
    }

    #[test]
    fn compaction_changes_no_type_during_or_after_forgetting() {
        let mut log = vec![
            proposal(&[("a", "integer"), ("b", "integer")]),
            proposal(&[("a", "date"), ("b", "date"), ("c", "date")]),
        ];
        let names = ["a".to_owned()];
        for record in read(&log).forget(&"orders".into(), &names) {
            log.push(record);
            for found in [types(&log), types(&compacted(&log))] {
                assert!(found.contains(&"b integer".into()), "{found:?}");
                assert!(!found.contains(&"a date".into()), "{found:?}");
            }
        }
        assert_eq!(read(&log).forget(&"orders".into(), &names), []);
        log.push(proposal(&[("a", "string")]));
        for found in [types(&log), types(&compacted(&log))] {
            assert_eq!(found, ["b integer", "c date", "a string"]);
        }
    }
}
