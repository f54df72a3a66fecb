//! Reads a pipeline's history topic, and appends the entries that commands write.

use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

use super::FileFilter;
use crate::kafka::{Error, ProgressLog, ReadUntil, TopicReader};
use crate::pipeline::{Pipeline, TopicUse, default_history_topic, tolerate_refusal};
use crate::progress::{HistoryEntry, HistoryEvent};
use crate::record::FileId;

/// A command that is not given the daemon's settings still finds the history under this name.
pub fn topic(pipeline: &Pipeline) -> Arc<str> {
    pipeline.topics.history.clone().unwrap_or_else(|| default_history_topic(&pipeline.topics.data))
}

/// Whether the reader's topic is the pipeline's history. An empty one that the settings do not ask
/// for may be another pipeline's data topic.
pub fn is_history(pipeline: &Pipeline, reader: &TopicReader) -> Result<bool, Error> {
    Ok(match TopicUse::of(reader)? {
        TopicUse::History => true,
        TopicUse::Empty => pipeline.topics.history.is_some(),
        TopicUse::Missing | TopicUse::Other => false,
    })
}

/// Lets a pipeline that may run without its history do without it here too.
fn unless_forbidden<T: Default>(pipeline: &Pipeline, result: Result<T, Error>) -> Result<T, Error> {
    result.or_else(|error| {
        let reason = tolerate_refusal(pipeline, error)?;
        if pipeline.topics.history.is_some() {
            tracing::warn!("the history of moved and deleted files is left out: {reason}");
        }
        Ok(T::default())
    })
}

/// The topic keeps entries for longer, since it deletes only whole segments.
pub fn earliest_time(pipeline: &Pipeline) -> Timestamp {
    Timestamp::now().checked_sub(pipeline.history).unwrap_or(Timestamp::MIN)
}

/// The entry in `value`, if it is about a file of this pipeline.
pub fn file_entry(pipeline: &Pipeline, value: &[u8]) -> Option<HistoryEntry> {
    HistoryEntry::parse(value).filter(|entry| {
        entry.pipeline == pipeline.name
            && !matches!(
                entry.event,
                HistoryEvent::Claimed | HistoryEvent::Released | HistoryEvent::Reset
            )
    })
}

/// The last entry of each file whose path the filter admits.
pub fn last_entries(
    pipeline: &Pipeline,
    filter: &FileFilter,
) -> Result<HashMap<FileId, HistoryEntry>, Error> {
    let earliest = earliest_time(pipeline);
    let read = || {
        let mut entries = HashMap::default();
        let reader = TopicReader::open_for_scan(&pipeline.kafka, &topic(pipeline))?;
        if !is_history(pipeline, &reader)? {
            return Ok(entries);
        }
        reader.read(0, 0, ReadUntil::Everything, |item| -> Result<(), Error> {
            // Parsing takes far longer than all else, so the key decides first.
            if str::from_utf8(item.key).is_ok_and(|path| filter.admits_path(path))
                && let Some(entry) = item.value.and_then(|value| file_entry(pipeline, value))
                && entry.time >= earliest
            {
                entries.insert(entry.id, entry);
            }
            Ok(())
        })?;
        Ok(entries)
    };
    unless_forbidden(pipeline, read())
}

/// Does nothing for a pipeline that keeps no history.
pub fn append(pipeline: &Pipeline, entries: &[HistoryEntry]) -> Result<(), Error> {
    let topic = topic(pipeline);
    let write = || {
        if entries.is_empty()
            || !is_history(pipeline, &TopicReader::open(&pipeline.kafka, &topic)?)?
        {
            return Ok(());
        }
        let records = Vec::from_iter(entries.iter().map(HistoryEntry::to_record));
        ProgressLog::new(&pipeline.kafka, &topic).append(&records)
    };
    unless_forbidden(pipeline, write())
}
