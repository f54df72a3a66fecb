//! What a transaction holds. It is counted only if the transaction commits.

use std::ops::AddAssign;
use std::sync::Arc;

use jiff::Timestamp;

use super::FileRow;
use super::samples::DeadLetterSamples;
use crate::progress::FileState;
use crate::record::{Batch, ColumnChange, Counts, KindCounts, add_each};

/// The sums of records, bytes and files over some transactions.
#[derive(Debug, Clone, Copy, Default)]
pub struct CommitTotals {
    pub counts: Counts,
    pub bytes: u64,
    pub tombstones: u64,
    pub schema_changes: u64,
    pub dead_letters: KindCounts,
    pub dropped: KindCounts,
    pub warnings: KindCounts,
    pub files_finished: u64,
    pub files_failed: u64,
    pub files_rejected: u64,
}

impl AddAssign for CommitTotals {
    fn add_assign(&mut self, other: Self) {
        self.counts += other.counts;
        self.bytes += other.bytes;
        self.tombstones += other.tombstones;
        self.schema_changes += other.schema_changes;
        self.dead_letters += other.dead_letters;
        self.dropped += other.dropped;
        self.warnings += other.warnings;
        self.files_finished += other.files_finished;
        self.files_failed += other.files_failed;
        self.files_rejected += other.files_rejected;
    }
}

/// The counts and the dead-letter samples of one transaction.
#[derive(Debug, Default)]
pub struct TransactionStats {
    pub(super) totals: CommitTotals,
    pub(super) groups: DeadLetterSamples,
    pub(super) ended: Vec<FileRow>,
    /// With `routes`: the records for each data topic, by its index.
    pub(super) routed: Vec<u64>,
    /// Each with the path of the file that brought it.
    pub(super) schema_changes: Vec<(Arc<str>, ColumnChange)>,
    /// The latest arrival among its finished files with records.
    pub last_file: Option<Timestamp>,
}

impl TransactionStats {
    pub fn add_batch(&mut self, batch: &Batch) {
        let Batch { counts, input_bytes: bytes, dropped, warnings, tombstones, .. } = *batch;
        self.totals += CommitTotals {
            counts,
            bytes,
            dropped,
            warnings,
            tombstones,
            ..CommitTotals::default()
        };
        add_each(&mut self.routed, &batch.published_by_topic);
        if !batch.dead_letters.is_empty() {
            for letter in &batch.dead_letters {
                self.totals.dead_letters[letter.fault.kind] += 1;
            }
            self.groups.absorb(&DeadLetterSamples::of(batch));
        }
    }

    pub fn add_schema_change(&mut self, path: Arc<str>, change: ColumnChange) {
        self.totals.schema_changes += 1;
        self.schema_changes.push((path, change));
    }

    /// Counts a file that has finished, failed or been rejected.
    pub fn add_ended_file(&mut self, file: FileRow) {
        match file.state {
            FileState::Failed => self.totals.files_failed += 1,
            FileState::Rejected => self.totals.files_rejected += 1,
            _ => self.totals.files_finished += 1,
        }
        self.last_file = self.last_file.max(file.delivered());
        self.ended.push(file);
    }
}
