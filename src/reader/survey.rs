//! What each column holds, over all the records of some files.

use std::sync::Arc;

use foldhash::HashMap;

use super::convert::{Conversion, Converted, Interruption};
use super::cutter::Block;
use super::parser::Parser;
use super::plan::FilePlan;
use crate::record::Batch;
use crate::schema::{Column, MAX_COLUMNS, ParseBuffers, ValueSummary};

#[derive(Debug, Default)]
pub struct ColumnStats {
    pub records: u64,
    /// Records that could not be split into fields. `records` does not count them.
    pub unreadable: u64,
    pub columns: ByColumn<ValueSummary>,
}

/// Something for each column, in the order in which they were met.
#[derive(Debug, Default)]
pub struct ByColumn<T> {
    pub entries: Vec<(Arc<Column>, T)>,
    indexes: HashMap<Arc<str>, usize>,
}

impl<T: Default> ByColumn<T> {
    pub(super) fn contains(&self, column: &Column) -> bool {
        self.indexes.contains_key(&column.name)
    }

    /// `turn` is the column's place in its record, which is nearly always its place here.
    #[inline]
    pub(super) fn entry(&mut self, turn: usize, column: &Arc<Column>) -> &mut T {
        if self.entries.get(turn).is_some_and(|(known, _)| Arc::ptr_eq(known, column)) {
            return &mut self.entries[turn].1;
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
    pub(super) fn merge(&mut self, later: Self) {
        self.records += later.records;
        self.unreadable += later.unreadable;
        for (turn, (column, summary)) in later.columns.entries.iter().enumerate() {
            // JSON records can bring new keys without end.
            if self.columns.entries.len() < MAX_COLUMNS || self.columns.contains(column) {
                self.columns.entry(turn, column).merge(summary);
            }
        }
    }
}

/// Stands in for `convert`, and leaves the batch empty.
pub fn survey(plan: &FilePlan, block: &Block) -> Conversion {
    let (mut survey, mut scratch, mut is_undecided) =
        (ColumnStats::default(), ParseBuffers::default(), false);
    let unreadable = Parser::new(plan).visit(block, usize::MAX, |parser, text| {
        survey.records += 1;
        for (turn, slot) in parser.binding().slots.iter().enumerate() {
            let summary = survey.columns.entry(turn, &slot.column);
            let field = parser.decided_field(slot, text);
            is_undecided |= field.is_err();
            let Some(field) = field.ok().filter(|_| !slot.is_undecided) else { continue };
            match slot.column.parse(field, &plan.reading, &mut scratch) {
                Ok(value) => summary.add(value),
                Err(_) => summary.misfits += 1,
            }
        }
    });
    if is_undecided {
        return Err(Interruption::Undecided);
    }
    survey.unreadable = unreadable?;
    Ok(Converted { survey, ..Converted::from(Batch::new(plan.envelope.origin.clone())) })
}
