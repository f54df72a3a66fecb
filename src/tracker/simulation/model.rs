//! What must arrive. It knows records, and nothing of paths, inodes or checksums.

use std::collections::BTreeMap;

use crate::record::{FaultKind, FileId};

/// One file as its user thinks of it, through all its names, copies and compressions.
#[derive(Debug, Clone, Default)]
pub struct RecordText {
    /// Whole records. Each starts with a number that is greater than the one before.
    pub records: Vec<String>,
    /// How many of them `start = "end"` passes over.
    pub skipped: usize,
    /// How many were there when the daemon last caught up.
    pub confirmed: usize,
    /// It was destroyed, or left the source unseen. Its other records may or may not arrive.
    pub is_out_of_reach: bool,
}

#[derive(Debug, Default)]
pub struct ExpectedRecords {
    pub texts: Vec<RecordText>,
    /// Lines that were continued after their beginning had been published.
    pub split_records: usize,
    pub rejected_files: usize,
    /// Bytes that the daemon has seen, and that were destroyed before it could publish them.
    pub lost_bytes: u64,
    /// The records in each must arrive in this order, as they must for a key to end on its last
    /// value.
    pub sequences: Vec<Vec<String>>,
}

/// What has been committed.
#[derive(Debug, Default)]
pub struct Delivered {
    pub records: Vec<(FileId, String)>,
    pub dead_letters: Vec<FaultKind>,
    pub lost_bytes: u64,
}

/// A record without its padding.
pub fn label(record: &str) -> &str {
    record.split(',').next().unwrap_or_default()
}

#[derive(Default)]
struct RecordCounts {
    least: usize,
    most: usize,
    arrived: usize,
}

impl ExpectedRecords {
    pub fn confirm(&mut self) {
        for text in self.texts.iter_mut().filter(|text| !text.is_out_of_reach) {
            text.confirmed = text.records.len();
        }
    }

    pub fn check(&self, outcome: &Delivered, is_source_empty: bool) -> Result<(), String> {
        self.check_counts(outcome)?;
        let mut last_of_file = BTreeMap::new();
        for (file, record) in &outcome.records {
            if last_of_file.insert(file, record).is_some_and(|last| last >= record) {
                return Err(format!("{} is out of order", label(record)));
            }
        }
        for sequence in &self.sequences {
            let arrived = outcome.records.iter().map(|(_, record)| record);
            let arrived = arrived.filter(|record| sequence.contains(record));
            if let Some((early, due)) = arrived.zip(sequence).find(|(found, due)| found != due) {
                return Err(format!("{} has overtaken {}", label(early), label(due)));
            }
        }
        let splits = vec![FaultKind::SplitRecord; self.split_records];
        let expected = [splits, vec![FaultKind::RejectedFile; self.rejected_files]].concat();
        if outcome.dead_letters != expected {
            return Err(format!(
                "the dead letters are {:?}, not {expected:?}",
                outcome.dead_letters
            ));
        }
        let can_have_lost = self.texts.iter().any(|text| text.is_out_of_reach);
        // An empty source may be an unmounted one, so nothing counts as gone yet.
        let least = if is_source_empty { 0 } else { self.lost_bytes };
        if outcome.lost_bytes < least || outcome.lost_bytes > 0 && !can_have_lost {
            return Err(format!("{} bytes count as lost, not {least}", outcome.lost_bytes));
        }
        Ok(())
    }

    pub fn check_counts(&self, outcome: &Delivered) -> Result<(), String> {
        let mut tallies = BTreeMap::<&str, RecordCounts>::new();
        for text in &self.texts {
            for (index, record) in text.records.iter().enumerate().skip(text.skipped) {
                let counts = tallies.entry(record).or_default();
                counts.least += usize::from(!text.is_out_of_reach || index < text.confirmed);
                counts.most += 1;
            }
        }
        for (_, record) in &outcome.records {
            tallies.entry(record).or_default().arrived += 1;
        }
        tallies.into_iter().try_for_each(|(record, RecordCounts { least, most, arrived })| {
            let complaint =
                || format!("{} arrived {arrived} times, not {least}..={most}", label(record));
            (least..=most).contains(&arrived).then_some(()).ok_or_else(complaint)
        })
    }
}
