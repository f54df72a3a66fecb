//! Writes the pipelines' statuses in Prometheus's text format.

use std::sync::Arc;

use jiff::Timestamp;
use prometheus::{Gauge, GaugeVec, IntCounterVec, Opts, Registry, Result, TextEncoder};
use strum::VariantArray;

use super::{NotificationKind, PipelineMonitor, Status};
use crate::progress::FileState;
use crate::record::KindCounts;

pub fn render(pipelines: &[Arc<PipelineMonitor>], is_config_valid: bool) -> Result<String> {
    let registry = Registry::new();
    #[cfg(target_os = "linux")]
    registry.register(Box::new(prometheus::process_collector::ProcessCollector::for_self()))?;
    let build = Series { registry: &registry, label: ("version", env!("CARGO_PKG_VERSION")) };
    build.gauge("build_info", "Always 1, with the version as a label.", 1.0)?;
    let config_valid = Gauge::new("tailsift_config_valid", "0 if the last reload was refused.")?;
    config_valid.set(is_config_valid.into());
    registry.register(Box::new(config_valid))?;
    for pipeline in pipelines {
        let label = ("pipeline", &*pipeline.name);
        add_pipeline(&Series { registry: &registry, label }, pipeline)?;
    }
    TextEncoder::new().encode_to_string(&registry.gather())
}

fn add_pipeline(series: &Series, pipeline: &PipelineMonitor) -> Result<()> {
    let (status, commit_durations) = (pipeline.status(), &pipeline.commit_durations);
    let Status { totals, file_stats, lost_bytes, late_files, .. } = &status;
    for (name, help, count) in [
        ("records_read_total", "Records read.", totals.counts.read()),
        ("records_published_total", "Records sent to a data topic.", totals.counts.published),
        ("records_filtered_total", "Records left out by skip_when.", totals.counts.filtered),
        ("tombstones_total", "Published records without a value.", totals.tombstones),
        ("schema_changes_total", "Files whose columns differ from before.", totals.schema_changes),
        ("rows_skipped_total", "Rows that are not records.", totals.counts.skipped),
        ("read_bytes_total", "Bytes of input.", totals.bytes),
        ("lost_bytes_total", "Bytes deleted or truncated before they were read.", *lost_bytes),
        ("files_finished_total", "Files committed to their end.", totals.files_finished),
        ("files_rejected_total", "Files that did not pass accept.", totals.files_rejected),
        ("files_late_total", "Files sent after one that comes later in file_order.", *late_files),
        ("source_errors_total", "Failures to list, read, move or delete.", status.source_errors),
    ] {
        series.counters(name, help, &[])?.with_label_values::<&str>(&[]).inc_by(count);
    }
    let help = "With routes, the published records of each topic.";
    let routed = series.counters("records_routed_total", help, &["topic"])?;
    for (topic, &count) in &status.published_by_topic {
        routed.with_label_values(&[&**topic]).inc_by(count);
    }
    let by_kind = |name, help, counts: KindCounts| {
        let counters = series.counters(name, help, &["kind"])?;
        counts.iter().for_each(|(kind, count)| {
            counters.with_label_values::<&str>(&[kind.into()]).inc_by(count)
        });
        Result::Ok(())
    };
    by_kind("dead_letters_total", "Messages sent to the dead-letter topic.", totals.dead_letters)?;
    by_kind("records_dropped_total", "Records discarded on request.", totals.dropped)?;
    by_kind("record_warnings_total", "Records published in spite of a fault.", totals.warnings)?;

    let help = "Messages received from the queue of notifications.";
    let notifications = series.counters("notifications_total", help, &["kind"])?;
    for (kind, count) in NotificationKind::VARIANTS.iter().zip(status.notifications.received) {
        notifications.with_label_values::<&str>(&[kind.into()]).inc_by(count);
    }
    let help = "1 while notifications are set and cannot be used.";
    series.gauge("notifications_failing", help, status.notifications.is_failing().into())?;

    let commits =
        series.counters("commits_total", "Commits, heartbeats included.", &["outcome"])?;
    commits.with_label_values(&["committed"]).inc_by(commit_durations.get_sample_count());
    commits.with_label_values(&["failed"]).inc_by(status.failed_commits);
    series.registry.register(Box::new(commit_durations.clone()))?;

    let files = series.gauges("files", "Files by state.", &["state"])?;
    for (state, count) in FileState::VARIANTS.iter().zip(file_stats.files) {
        files.with_label_values(&[state.to_string()]).set(count as f64);
    }
    series.gauge("files_ignored", "Files older than ignore_older.", file_stats.ignored as f64)?;
    if let Some(letters) = status.open_letters.known() {
        let help = "Dead letters that are not replayed, dismissed or otherwise closed.";
        series.gauge("dead_letters_open", help, letters.total as f64)?;
    }
    let seconds = |time: Option<Timestamp>| time.unwrap_or_default().as_duration().as_secs_f64();
    let (backlog, oldest) = (file_stats.backlog_bytes as f64, seconds(file_stats.oldest_unread));
    series.gauge("backlog_bytes", "Bytes found and not yet committed.", backlog)?;
    let help = "The time of the oldest unread data, or 0.";
    series.gauge("oldest_unread_timestamp_seconds", help, oldest)?;
    let last_commit = seconds(status.last_commit);
    series.gauge(
        "last_commit_timestamp_seconds",
        "When a lane last committed or, if idle, found that it could.",
        last_commit,
    )?;
    let help = "When the last file with records arrived, or 0.";
    series.gauge("last_file_timestamp_seconds", help, seconds(status.last_file))?;
    let help = "1 from a missed deadline until its file is loaded.";
    let missing = series.gauges("expected_files_missing", help, &["group"])?;
    for row in &status.deadlines {
        // The values of two different groups of `path_pattern` can be the same.
        let gauge = missing.with_label_values(&[&row.group]);
        gauge.set(gauge.get().max(row.is_missing.into()));
    }
    series.gauge("pipeline_up", "1 while running or on standby.", status.phase.is_up().into())?;
    series.gauge("lanes_owned", "Lanes that this instance reads.", status.lanes_owned as f64)
}

/// Makes series that have one label in common.
struct Series<'a> {
    registry: &'a Registry,
    label: (&'a str, &'a str),
}

impl Series<'_> {
    fn options(&self, name: &str, help: &str) -> Opts {
        Opts::new(name, help).namespace("tailsift").const_label(self.label.0, self.label.1)
    }

    fn counters(&self, name: &str, help: &str, labels: &[&str]) -> Result<IntCounterVec> {
        let counters = IntCounterVec::new(self.options(name, help), labels)?;
        self.registry.register(Box::new(counters.clone())).map(|()| counters)
    }

    fn gauges(&self, name: &str, help: &str, labels: &[&str]) -> Result<GaugeVec> {
        let gauges = GaugeVec::new(self.options(name, help), labels)?;
        self.registry.register(Box::new(gauges.clone())).map(|()| gauges)
    }

    fn gauge(&self, name: &str, help: &str, value: f64) -> Result<()> {
        self.gauges(name, help, &[]).map(|gauges| gauges.with_label_values::<&str>(&[]).set(value))
    }
}
