//! Decides whether a pipeline can keep its history in the topic that is named for it.

use jiff::SignedDuration;

use crate::kafka::{Cluster, Error, LogItem, Operation, Topic, TopicReader};
use crate::pipeline::Pipeline;
use crate::progress::HistoryEntry;

/// Gives the topic if it can be used, and a warning if it falls short.
pub fn find_history(
    pipeline: &Pipeline,
    cluster: &Cluster,
    get: impl FnOnce() -> Result<Topic, Error>,
) -> Result<(Option<Topic>, Option<String>), Error> {
    match get().and_then(|topic| check(pipeline, cluster, &topic).map(|()| topic)) {
        Ok(topic) => {
            let warning = retention_warning(pipeline, &topic);
            Ok((Some(topic), warning))
        }
        Err(error) => without_history(pipeline, error).map(|warning| (None, Some(warning))),
    }
}

/// Turns `error` into a warning if the pipeline can go on without its history.
pub fn without_history(pipeline: &Pipeline, error: Error) -> Result<String, Error> {
    let reason = tolerate_refusal(pipeline, error)?;
    Ok(format!(
        "no history is kept, so `tailsift files list` will not show moved or deleted files: {reason}"
    ))
}

/// Gives the reason why the topic was refused, if the pipeline can go on without its history.
pub fn tolerate_refusal(pipeline: &Pipeline, error: Error) -> Result<String, Error> {
    match error {
        Error::Refused(reason) if !pipeline.needs_history() => Ok(reason),
        error => Err(error),
    }
}

fn check(pipeline: &Pipeline, cluster: &Cluster, topic: &Topic) -> Result<(), Error> {
    let name = &topic.name;
    cluster.check_acl(Operation::Write(name))?;
    cluster.check_acl(Operation::Read(name))?;
    let open = || TopicReader::open(&pipeline.kafka, name);
    let reason = if topic.is_compacted {
        "is compacted, so it would forget all but the last file of each path"
    } else if cluster.was_written_to(topic)? && TopicUse::of(&open()?)? == TopicUse::Other {
        "holds records that are not tailsift's"
    } else {
        return Ok(());
    };
    Err(Error::Refused(format!("the topic {name} {reason}; set history_topic to another name")))
}

/// What a topic holds. One with the history's default name may be there for another use.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TopicUse {
    Missing,
    Empty,
    History,
    Other,
}

impl TopicUse {
    pub fn of(reader: &TopicReader) -> Result<Self, Error> {
        let is_entry = |item: LogItem| item.value.is_some_and(HistoryEntry::is_one);
        let partitions = reader.partitions()?;
        for partition in 0..partitions.cast_signed() {
            if let Some(is_entry) = reader.first(partition, 0, is_entry)? {
                return Ok(if is_entry { Self::History } else { Self::Other });
            }
        }
        Ok(if partitions == 0 { Self::Missing } else { Self::Empty })
    }
}

fn retention_warning(pipeline: &Pipeline, topic: &Topic) -> Option<String> {
    let retention = topic.times.retention.filter(|retention| *retention < pipeline.history)?;
    Some(format!(
        "the topic {} forgets a file after {:#}, which is sooner than `history` says; set its \
         retention.ms to {}",
        topic.name,
        SignedDuration::try_from(retention).ok()?,
        pipeline.history.as_millis()
    ))
}
