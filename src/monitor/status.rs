//! Writes `/status.json`, which the status page draws.

use std::ops::Range;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Map, Value, json};
use strum::VariantArray;

use super::{LetterCount, Monitor, Status};
use crate::progress::FileState;

/// The options that give a command the daemon's settings.
#[derive(Debug, Clone, Default, Serialize)]
pub struct CommandOptions {
    pub arguments: Vec<String>,
    /// The keys that were given with `--set`, and whose values may be secrets.
    pub withheld: Vec<String>,
}

/// What the page shows of the process.
#[derive(Clone)]
pub struct PageContext {
    pub node: Arc<str>,
    pub options: CommandOptions,
    pub started: Timestamp,
}

/// With the query `details=FROM-TO`, only the pipelines at those indexes have all their files and
/// samples. A page of 1,000 pipelines would otherwise fetch many megabytes a second.
pub fn render(monitor: &Monitor, context: &PageContext, query: Option<&str>) -> Value {
    let detailed = query.and_then(parse_details).unwrap_or(0..usize::MAX);
    let statuses = monitor.statuses().into_iter().enumerate();
    let pipelines = statuses.map(|(index, status)| pipeline(&status, detailed.contains(&index)));
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "node": context.node,
        "started": context.started,
        "time": Timestamp::now(),
        "command_options": context.options,
        "pipelines": Vec::from_iter(pipelines),
    })
}

fn parse_details(query: &str) -> Option<Range<usize>> {
    let (start, end) = query.strip_prefix("details=")?.split_once('-')?;
    Some(start.parse().ok()?..end.parse().ok()?)
}

fn pipeline(status: &Status, has_details: bool) -> Value {
    let Status { description, phase, totals, file_stats, open_letters, .. } = status;
    let states = FileState::VARIANTS.iter().zip(file_stats.files);
    let files: Map<_, _> = states.map(|(state, count)| (state.to_string(), count.into())).collect();
    let example = |state| file_stats.shown.iter().find(|file| file.state == state);
    let shown = match has_details {
        true => Vec::from_iter(&file_stats.shown),
        false => [FileState::Failed, FileState::Rejected].into_iter().filter_map(example).collect(),
    };
    let mut shown = Vec::from_iter(shown.into_iter().map(|row| json!(row)));
    shown.iter_mut().for_each(|file| add_open_letters(file, open_letters));
    json!({
        "name": description.name,
        "source": description.source,
        "topic": description.topic,
        "dead_letter_topic": description.dead_letter_topic,
        "state": <&str>::from(phase),
        "error": phase.error(),
        "source_error": source_error(status),
        "read": totals.counts.read(),
        "published": totals.counts.published,
        "dead_lettered": totals.counts.dead_lettered,
        "dropped": totals.counts.dropped,
        "filtered": totals.counts.filtered,
        "tombstones": totals.tombstones,
        "routed": status.published_by_topic,
        "schema_changes": totals.schema_changes,
        "warned": totals.counts.warned,
        "skipped": totals.counts.skipped,
        "bytes": totals.bytes,
        "backlog_bytes": file_stats.backlog_bytes,
        "lost_bytes": status.lost_bytes,
        "last_commit": status.last_commit,
        "last_file": status.last_file,
        "deadlines": status.deadlines,
        "files": files,
        "ignored_files": file_stats.ignored,
        "has_details": has_details,
        "shown_files": shown,
        "open_dead_letters": open_letters.known().map(|letters| letters.total),
        "open_dead_letters_error": open_letters.refusal(),
        "dead_letters": groups(status, has_details),
    })
}

/// An error that lasts is met again at each retry, so an older one has ended.
fn source_error(status: &Status) -> Option<Value> {
    const SHOWN_FOR: jiff::SignedDuration = jiff::SignedDuration::from_secs(30);
    let now = Timestamp::now();
    let of_listing = status.listing_error.as_ref().map(|message| (now, message));
    let of_file = status.file_error.as_ref().map(|error| (error.time, &error.message));
    let (time, message) = of_listing.or(of_file).filter(|(time, _)| *time + SHOWN_FOR > now)?;
    Some(json!({ "time": time, "message": message }))
}

/// Adds the count of its open letters to a `FileRow` in JSON.
pub fn add_open_letters(file: &mut Value, letters: &LetterCount) {
    let id = file["id"].as_str().and_then(|id| id.parse().ok());
    file["open_dead_letters"] = json!(id.and_then(|id| letters.of_file(id)));
}

/// The open letters, or else those since the start.
fn groups(status: &Status, has_details: bool) -> Value {
    let mut groups = match status.open_letters.known() {
        Some(letters) => json!(letters.groups),
        None => json!(status.groups),
    };
    if !has_details {
        for group in groups.as_array_mut().into_iter().flatten() {
            group["samples"].as_array_mut().into_iter().for_each(|samples| samples.truncate(1));
        }
    }
    groups
}
