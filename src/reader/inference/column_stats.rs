//! What each column holds, over all the records of some files.

use std::sync::Arc;

use foldhash::HashMap;

use crate::reader::blocks::Block;
use crate::reader::decode::{Interruption, RowDecoder};
use crate::reader::plan::FilePlan;
use crate::schema::{Column, MAX_COLUMNS, ParseBuffers, ValueSummary};

/// The counts and ranges that `infer` shows.
#[derive(Debug, Default)]
pub struct ColumnStats {
    pub records: u64,
    /// Records that could not be split into fields. `records` does not count them.
    pub unreadable: u64,
    pub columns: ByColumn<ValueSummary>,
}

/// A map from columns to values, in the order in which the columns first appeared.
#[derive(Debug, Default)]
pub struct ByColumn<T> {
    pub entries: Vec<(Arc<Column>, T)>,
    indexes: HashMap<Arc<str>, usize>,
}

impl<T: Default> ByColumn<T> {
    pub(super) fn contains(&self, column: &Column) -> bool {
        self.indexes.contains_key(&column.name)
    }

    /// `position` is the column's place in its record, which is nearly always its place here.
    #[inline]
    pub(super) fn entry(&mut self, position: usize, column: &Arc<Column>) -> &mut T {
        if self.entries.get(position).is_some_and(|(known, _)| Arc::ptr_eq(known, column)) {
            return &mut self.entries[position].1;
        }
        let index = *self.indexes.entry(column.name.clone()).or_insert(self.entries.len());
        if index == self.entries.len() {
            self.entries.push((column.clone(), T::default()));
        }
        // The column may have been given its type since.
        let (known, entry) = &mut self.entries[index];
        if known.kind.is_none() {
            known.clone_from(column);
        }
        entry
    }
}

impl ColumnStats {
    pub fn merge(&mut self, later: Self) {
        self.records += later.records;
        self.unreadable += later.unreadable;
        for (position, (column, summary)) in later.columns.entries.iter().enumerate() {
            // JSON records can bring new keys without end.
            if self.columns.entries.len() < MAX_COLUMNS || self.columns.contains(column) {
                self.columns.entry(position, column).merge(summary);
            }
        }
    }
}

pub fn collect_stats(plan: &FilePlan, block: &Block) -> Result<ColumnStats, Interruption> {
    let mut stats = ColumnStats::default();
    let mut buffers = ParseBuffers::default();
    let mut is_undecided = false;
    let unreadable = RowDecoder::new(plan).visit(block, usize::MAX, |row| {
        stats.records += 1;
        is_undecided |= row.is_undecided();
        for (index, slot) in row.binding.slots.iter().enumerate() {
            let summary = stats.columns.entry(index, &slot.column);
            if slot.is_undecided {
                continue;
            }
            match slot.column.parse(row.field(slot.from), &plan.syntax, &mut buffers) {
                Ok(value) => summary.add(value),
                Err(_) => summary.misfits += 1,
            }
        }
    });
    if is_undecided {
        return Err(Interruption::Undecided);
    }
    Ok(ColumnStats { unreadable: unreadable?, ..stats })
}
