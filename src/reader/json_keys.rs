//! The keys of a file's first JSON records, which stand in for the header that it lacks.

use foldhash::HashMap;

use super::blocks::Block;
use super::decode::{BlockText, RowDecoder};
use super::plan::FilePlan;
use crate::format::{Row, RowKind};
use crate::record::FileColumns;
use crate::schema::ExtraColumns;

/// Most JSON is published without being split, so more would slow down a feed of small files.
const SAMPLE_RECORDS: usize = 32;

/// Nothing if the block begins with no valid record.
pub fn columns_in(plan: &FilePlan, block: &Block) -> Option<FileColumns> {
    let (block_text, mut decoder) = (BlockText::new(plan, block), plan.decoder());
    let (mut row, mut tidied, mut last_signature) = (Row::default(), String::new(), None);
    // Each key's place, and the number of key lists that have it.
    let (mut keys, mut lists) = (HashMap::<String, (usize, usize)>::default(), 0);
    for &frame in block.frames.iter().take(SAMPLE_RECORDS) {
        let record = block_text.record(frame);
        row.clear();
        if let Ok(text) = record.readable(plan, &mut tidied)
            && decoder.decode(text, record.raw, &mut row) == Ok(RowKind::Record)
            && last_signature.as_deref() != Some(row.signature())
            && let Ok(own) = row.keys()
        {
            last_signature = Some(row.signature().to_owned());
            lists += 1;
            for key in own {
                let place = keys.len();
                keys.entry(key.into()).or_insert((place, 0)).1 += 1;
            }
        }
    }
    let mut keys = Vec::from_iter(keys);
    keys.sort_unstable_by_key(|(_, (place, _))| *place);
    let mut columns = FileColumns::default();
    for (key, (_, count)) in keys {
        if count >= lists { &mut columns.names } else { &mut columns.optional }.push(key);
    }
    (lists > 0).then_some(columns)
}

/// A search of a JSON file for its protected columns. A record may leave one out, but if all do,
/// its values may stand under another key.
pub struct ProtectedKeySearch {
    /// The indexes of the declared columns that no record has had.
    missing: Vec<usize>,
    has_seen_record: bool,
}

impl ProtectedKeySearch {
    pub fn new(plan: &FilePlan) -> Self {
        let schema = &plan.conversion.schema;
        let may_leak = plan.binding.is_none() && schema.extra_columns == ExtraColumns::Keep;
        let is_wanted = |&index: &usize| {
            may_leak
                && schema.columns[index].protect.is_some()
                && schema.columns[index].value.is_none()
        };
        Self {
            missing: (0..schema.columns.len()).filter(is_wanted).collect(),
            has_seen_record: false,
        }
    }

    pub fn is_done(&self) -> bool {
        self.missing.is_empty()
    }

    pub fn add(&mut self, plan: &FilePlan, block: &Block) {
        // JSON has no header that could interrupt this.
        let _ = RowDecoder::new(plan).visit(block, usize::MAX, |row| {
            self.has_seen_record = true;
            self.missing.retain(|&index| row.binding.slots[index].is_missing());
        });
    }

    /// Fails with the reason why the file must not be read.
    pub fn finish(self, plan: &FilePlan) -> Result<(), String> {
        let Some(&index) = self.missing.first().filter(|_| self.has_seen_record) else {
            return Ok(());
        };
        Err(format!(
            "{}: none of the first records has this protected key, and another may hold its \
             values; add the file's name for it to the column's from, or declare all columns and \
             set extra_columns = \"drop\"",
            plan.conversion.schema.columns[index].name
        ))
    }
}
