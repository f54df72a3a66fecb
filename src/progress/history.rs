//! The records of the history topic. This is a stored format, like that of the progress topic.
//!
//! The key is the file's path and the value a JSON object. All go to partition 0, so they have one
//! order, and a file's last entry holds. A reader skips a record that it cannot parse.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::record::{decode, encode};
use super::{FileState, Position, ProgressRecord, Scope};
use crate::record::{ContentId, Counts, FileId, is_default};

/// One thing that happened to a file, with the file's state at that time.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct HistoryEntry {
    pub pipeline: Arc<str>,
    pub event: HistoryEvent,
    pub time: Timestamp,
    /// Nothing for a shared source.
    #[serde(default, skip_serializing_if = "is_default")]
    pub node: Option<Arc<str>>,
    pub id: FileId,
    pub path: Arc<str>,
    pub state: FileState,
    /// As the file is stored, which differs from the content's length if it is compressed.
    pub size: u64,
    pub content: ContentId,
    /// For an archive: the content without the names of its members.
    #[serde(default, skip_serializing_if = "is_default")]
    pub without_names: Option<ContentId>,
    pub counts: Counts,
    pub modified: Timestamp,
    #[serde(default, skip_serializing_if = "is_default")]
    pub first_modified: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub arrived: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub loaded: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub error: Option<String>,
    /// The `move_to` or `rejected_to` folder that the file went to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub moved_to: Option<String>,
}

/// The kind of a `HistoryEntry`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HistoryEvent {
    Finished,
    Failed,
    Rejected,
    Moved,
    Deleted,
    /// The file is about to be published. Of several files with one content, the earliest claim wins.
    Claimed,
    /// The file's claim no longer counts, since the file will not be loaded whole.
    Released,
    /// The file is to be sent again. If it was loaded, it keeps its content.
    Rewound,
    /// No earlier file of the pipeline makes a later one a duplicate. The entry is about no file.
    Reset,
}

impl HistoryEntry {
    pub fn new(event: HistoryEvent, scope: &Scope, position: &Position) -> Self {
        Self {
            pipeline: scope.pipeline.clone(),
            event,
            time: Timestamp::now(),
            node: scope.owner.node().cloned(),
            id: position.id,
            path: position.path.clone(),
            state: position.state,
            size: position.size,
            content: position.content(),
            without_names: position.bookmark.without_names,
            counts: position.bookmark.counts,
            modified: position.modified,
            first_modified: position.first_modified,
            arrived: position.arrived,
            loaded: position.loaded,
            error: position.failure.as_ref().map(|failure| failure.reason.clone()),
            moved_to: None,
        }
    }

    /// What a duplicate of this file has in common with it.
    pub fn payload(&self) -> ContentId {
        self.without_names.unwrap_or(self.content)
    }

    pub fn parse(value: &[u8]) -> Option<Self> {
        decode(value).ok()
    }

    /// Whether a value is an entry, even one of a later release that `parse` does not take.
    pub fn is_one(value: &[u8]) -> bool {
        let has_fields = |object: serde_json::Map<_, _>| {
            ["v", "pipeline", "event"].iter().all(|name| object.contains_key(*name))
        };
        serde_json::from_slice(value).is_ok_and(has_fields)
    }

    pub fn to_record(&self) -> ProgressRecord {
        ProgressRecord { key: self.path.to_string(), value: Some(encode(self)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_stays_readable() {
        let stored = r#"{"v":1,"pipeline":"orders","event":"moved","time":"2027-01-01T00:00:03Z","node":"a","id":"00000000000000ff","path":"/in/a.csv","state":"rejected","size":9,"content":{"length":20,"checksum":7},"counts":{"published":0},"modified":"2027-01-01T00:00:00Z","arrived":"2027-01-01T00:00:01Z","loaded":"2027-01-01T00:00:02Z","error":"why","moved_to":"/rejected"}"#;
        let entry = HistoryEntry::parse(stored.as_bytes()).unwrap();
        let record = ProgressRecord { key: "/in/a.csv".into(), value: Some(stored.into()) };
        assert_eq!(entry.to_record(), record);
    }
}
