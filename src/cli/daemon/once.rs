//! What `--once` shows: a progress bar, and a summary at the end.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use indicatif::{HumanBytes, HumanCount, ProgressDrawTarget, ProgressStyle};
use serde::Serialize;

use crate::cli::terminal::{self, PROGRESS};
use crate::cli::{CommandResult, Exit};
use crate::monitor::Status;
use crate::pipeline::RunResult;
use crate::text::{count, unless_zero};

/// The totals of a run with `--once`.
#[derive(Default, Serialize)]
pub struct RunSummary {
    files: u64,
    failed_files: u64,
    rejected_files: u64,
    read: u64,
    published: u64,
    dead_lettered: u64,
    dropped: u64,
    filtered: u64,
    tombstones: u64,
    /// With `routes`: the published records of each topic.
    routed: BTreeMap<Arc<str>, u64>,
    skipped: u64,
    bytes: u64,
    seconds: f64,
    #[serde(skip)]
    has_failed: bool,
}

/// The bar shows only on a terminal.
pub fn start_progress() {
    let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {msg}");
    PROGRESS.set_style(style.expect("the template is fixed"));
    PROGRESS.set_draw_target(ProgressDrawTarget::stderr());
}

pub fn show_progress(statuses: &[Status]) {
    let sum = |part: fn(&Status) -> u64| statuses.iter().map(part).sum();
    PROGRESS.set_length(sum(|status| status.totals.bytes + status.file_stats.backlog_bytes));
    PROGRESS.set_position(sum(|status| status.totals.bytes));
    PROGRESS.set_message(count(sum(|status| status.totals.counts.read()), "record"));
}

impl RunSummary {
    /// A pipeline without a result was interrupted.
    pub fn new(statuses: &[Status], results: &[RunResult], duration: Duration) -> Self {
        let mut summary = Self {
            seconds: duration.as_millis() as f64 / 1000.0,
            has_failed: results.len() < statuses.len(),
            ..Self::default()
        };
        let mut failed_now = 0;
        for Status { totals, published_by_topic, .. } in statuses {
            summary.files += totals.files_finished + totals.files_failed + totals.files_rejected;
            summary.rejected_files += totals.files_rejected;
            summary.read += totals.counts.read();
            summary.published += totals.counts.published;
            summary.dead_lettered += totals.counts.dead_lettered;
            summary.dropped += totals.counts.dropped;
            summary.filtered += totals.counts.filtered;
            summary.tombstones += totals.tombstones;
            for (topic, count) in published_by_topic {
                *summary.routed.entry(topic.clone()).or_default() += count;
            }
            summary.skipped += totals.counts.skipped;
            summary.bytes += totals.bytes;
            failed_now += totals.files_failed;
        }
        let left =
            results.iter().flatten().copied().reduce(|sum, more| sum + more).unwrap_or_default();
        let unread_now = failed_now + summary.rejected_files;
        if left.failed > unread_now {
            tracing::warn!(
                "{} that failed or was rejected earlier stayed unread; `tailsift files list` shows why",
                count(left.failed - unread_now, "file")
            );
        }
        summary.files += left.open + left.with_source_errors;
        summary.failed_files = failed_now + left.with_source_errors;
        summary.has_failed |=
            summary.failed_files + summary.rejected_files > 0 || results.iter().any(Result::is_err);
        summary
    }

    pub fn report(&self, as_json: bool) -> CommandResult {
        if as_json {
            terminal::print_json([self])?;
        } else {
            let [failed, published, dead_lettered, dropped] =
                [self.failed_files, self.published, self.dead_lettered, self.dropped]
                    .map(HumanCount);
            let (files, records, size) =
                (count(self.files, "file"), count(self.read, "record"), HumanBytes(self.bytes));
            let rejected = unless_zero(self.rejected_files, "rejected");
            let filtered = unless_zero(self.filtered, "filtered");
            terminal::print_line(format_args!(
                "{files} ({failed} failed{rejected}), {size} and {records} in {:.1} s: {published} \
                 published, {dead_lettered} dead-lettered, {dropped} dropped{filtered}",
                self.seconds
            ))?;
            terminal::print_routed(&self.routed)?;
        }
        Ok(if self.has_failed { Exit::Failed } else { Exit::Done })
    }
}
