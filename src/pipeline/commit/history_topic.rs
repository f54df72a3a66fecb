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
    match error {
        Error::Refused(reason) if !pipeline.needs_history() => Ok(format!(
            "no history is kept, so `tailsift files list` will not show moved or deleted files: \
             {reason}"
        )),
        error => Err(error),
    }
}

fn check(pipeline: &Pipeline, cluster: &Cluster, topic: &Topic) -> Result<(), Error> {
    let name = &topic.name;
    cluster.check_acl(Operation::Write(name))?;
    cluster.check_acl(Operation::Read(name))?;
    let reason = if topic.is_compacted {
        "is compacted, so it would forget all but the last file of each path"
    } else if cluster.was_written_to(topic)? && has_other_records(pipeline, topic)? {
        "holds records that are not tailsift's"
    } else {
        return Ok(());
    };
    Err(Error::Refused(format!("the topic {name} {reason}; set history_topic to another name")))
}

/// A topic with the default name may have been there for another use.
fn has_other_records(pipeline: &Pipeline, topic: &Topic) -> Result<bool, Error> {
    let reader = TopicReader::open(&pipeline.kafka, &topic.name)?;
    let is_foreign = |item: LogItem| !item.value.is_some_and(HistoryEntry::is_one);
    for partition in 0..topic.partitions.cast_signed() {
        if let Some(is_foreign) = reader.first(partition, 0, is_foreign)? {
            return Ok(is_foreign);
        }
    }
    Ok(false)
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
