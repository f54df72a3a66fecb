//! One file, as `files list` and the page's search show it.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use strum::{Display, EnumString, IntoStaticStr, VariantArray};

use crate::monitor::FileRow;
use crate::progress::{Approval, FileState, HistoryEntry, HistoryEvent, Owner, Position, Scope};
use crate::record::{ContentId, Counts, FileId};

/// A word for where a file stands. A file that was moved or deleted has two.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Display, EnumString, IntoStaticStr, VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ListedState {
    Waiting,
    /// It is older than `ignore_older`.
    Ignored,
    Reading,
    Tailing,
    Finished,
    Failed,
    Rejected,
    Moved,
    Deleted,
}

/// Where a file is known from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KnownFrom {
    Position,
    History,
    /// The history, which also says that it is to be sent again.
    Rewind,
    Source {
        is_ignored: bool,
    },
}

/// A file of a pipeline, wherever it is now.
#[derive(Debug, Clone, Serialize)]
pub struct ListedFile {
    pub pipeline: Arc<str>,
    /// Nothing for a shared source.
    pub node: Option<Arc<str>>,
    #[serde(flatten)]
    pub row: FileRow,
    /// The file is no longer at its path.
    pub gone: bool,
    /// `Moved` or `Deleted`, if tailsift did that.
    pub removed: Option<ListedState>,
    pub moved_to: Option<String>,
    #[serde(skip)]
    pub(super) content: ContentId,
    #[serde(skip)]
    without_names: Option<ContentId>,
    #[serde(skip)]
    first_modified: Option<Timestamp>,
    #[serde(skip)]
    pub(super) known_from: KnownFrom,
    /// The version at the last reading, if it has a position.
    #[serde(skip)]
    version: Option<u64>,
    /// It has a position, which its path still leads to.
    #[serde(skip)]
    pub(super) can_continue: bool,
}

impl ListedFile {
    pub(super) fn in_source(scope: &Scope, row: FileRow, is_ignored: bool) -> Self {
        Self {
            pipeline: scope.pipeline.clone(),
            node: scope.owner.node().cloned(),
            row,
            gone: false,
            removed: None,
            moved_to: None,
            content: ContentId::default(),
            without_names: None,
            first_modified: None,
            known_from: KnownFrom::Source { is_ignored },
            version: None,
            can_continue: false,
        }
    }

    pub(super) fn of_position(scope: &Scope, position: &Position) -> Self {
        let is_waiting = position.state == FileState::Waiting;
        let waits_for = is_waiting.then_some("it is not complete, or its turn has not come");
        Self {
            gone: !position.is_current(),
            content: position.content(),
            without_names: position.bookmark.without_names,
            first_modified: position.first_modified,
            known_from: KnownFrom::Position,
            version: Some(position.version),
            can_continue: !position.superseded,
            ..Self::in_source(scope, FileRow { waits_for, ..position.into() }, false)
        }
    }

    /// For a file that has no position any more.
    pub(super) fn of_entry(entry: HistoryEntry) -> Self {
        let HistoryEntry { pipeline, node, event, state, content, counts, moved_to, .. } = entry;
        let row = FileRow {
            id: Some(entry.id),
            path: entry.path,
            state,
            offset: if state == FileState::Rejected { 0 } else { content.length },
            size: entry.size,
            read: counts.read(),
            published: counts.published,
            dead_lettered: counts.dead_lettered,
            dropped: counts.dropped,
            filtered: counts.filtered,
            warned: counts.warned,
            modified: entry.modified,
            arrived: entry.arrived,
            loaded: entry.loaded,
            error: entry.error,
            waits_for: None,
        };
        let removed = match event {
            HistoryEvent::Deleted => Some(ListedState::Deleted),
            _ => moved_to.as_ref().map(|_| ListedState::Moved),
        };
        let is_rewound = event == HistoryEvent::Rewound;
        let known_from = if is_rewound { KnownFrom::Rewind } else { KnownFrom::History };
        Self {
            pipeline,
            node,
            row,
            gone: true,
            removed,
            moved_to,
            content,
            without_names: entry.without_names,
            first_modified: entry.first_modified,
            known_from,
            version: None,
            can_continue: false,
        }
    }

    /// A file that had published records keeps its position in `rejected_to`.
    pub(super) fn with_last_entry(self, entry: Option<HistoryEntry>) -> Self {
        let is_this_move = |entry: &HistoryEntry| {
            entry.event == HistoryEvent::Moved
                && (entry.state, entry.loaded) == (self.row.state, self.row.loaded)
        };
        match entry.filter(is_this_move) {
            Some(HistoryEntry { moved_to, .. }) => {
                Self { gone: true, removed: Some(ListedState::Moved), moved_to, ..self }
            }
            None => self,
        }
    }

    /// Whether it was published to its end, and not passed over.
    pub(super) fn was_loaded(&self) -> bool {
        self.row.state == FileState::Finished && self.row.loaded.is_some()
    }

    pub(super) fn was_refused(&self) -> bool {
        matches!(self.row.state, FileState::Failed | FileState::Rejected)
    }

    /// Nothing if too little is known of the file to recognise it.
    pub(super) fn approval(&self, skips_accept: bool) -> Option<Approval> {
        let size = self.row.state.has_ended().then_some(self.row.size);
        (size.is_some() || self.content.length > 0).then(|| Approval {
            node: self.node.clone(),
            path: self.row.path.clone(),
            content: self.content,
            size,
            version: self.version,
            arrived: self.arrival().min(Timestamp::now()),
            modified: self.sort_time(),
            skips_accept,
        })
    }

    /// It says where the file was moved to, so that an interrupted rewind can find it again.
    pub(super) fn rewound_entry(&self) -> HistoryEntry {
        let FileRow { state, size, modified, arrived, loaded, .. } = self.row;
        let FileRow { published, dead_lettered, dropped, warned, filtered, .. } = self.row;
        HistoryEntry {
            pipeline: self.pipeline.clone(),
            event: HistoryEvent::Rewound,
            time: Timestamp::now(),
            node: self.node.clone(),
            id: self.id(),
            path: self.row.path.clone(),
            state,
            size,
            content: self.content,
            without_names: self.without_names,
            first_modified: self.first_modified,
            counts: Counts {
                published,
                dead_lettered,
                dropped,
                warned,
                filtered,
                ..Counts::default()
            },
            modified,
            arrived,
            loaded,
            error: self.row.error.clone(),
            moved_to: self.moved_to.clone(),
        }
    }

    pub fn state(&self) -> ListedState {
        match self.row.state {
            _ if self.known_from == KnownFrom::Source { is_ignored: true } => ListedState::Ignored,
            FileState::Waiting => ListedState::Waiting,
            FileState::Reading => ListedState::Reading,
            FileState::Tailing => ListedState::Tailing,
            FileState::Finished => ListedState::Finished,
            FileState::Failed => ListedState::Failed,
            FileState::Rejected => ListedState::Rejected,
        }
    }

    pub fn to_json(&self) -> Value {
        let mut object = serde_json::to_value(self).expect("its keys are strings");
        object["state"] = <&str>::from(self.state()).into();
        object
    }

    /// Release 0.1.0 stored only the modification time.
    pub fn arrival(&self) -> Timestamp {
        self.row.arrived.unwrap_or(self.row.modified)
    }

    /// The time by which `file_order` sorts it.
    pub(super) fn sort_time(&self) -> Timestamp {
        self.first_modified.unwrap_or(self.row.modified)
    }

    /// Orders the files that have had one path, the latest last.
    pub(super) fn recency(&self) -> impl Ord + use<> {
        (!self.gone, self.arrival(), self.row.loaded)
    }

    /// Whether this is, or may turn out to be, a later reading of `earlier`.
    pub(super) fn repeats(&self, earlier: &Self) -> bool {
        // Of a file that was refused, only a part of the content may be known.
        let is_same_file = earlier.was_refused()
            && (self.row.size, self.arrival()) == (earlier.row.size, earlier.arrival());
        self.follows(earlier)
            && (self.content == earlier.content || is_same_file || !self.row.state.has_ended())
    }

    /// Whether this came to the path of `earlier` after it.
    pub(super) fn follows(&self, earlier: &Self) -> bool {
        (&self.node, &self.row.path) == (&earlier.node, &earlier.row.path)
            && self.row.id != earlier.row.id
            && (self.arrival(), self.row.loaded.unwrap_or(Timestamp::MAX))
                > (earlier.arrival(), earlier.row.loaded.unwrap_or(Timestamp::MIN))
    }

    /// A file that has no position yet gets the id that tells its lane.
    pub(super) fn id(&self) -> FileId {
        self.row.id.unwrap_or_else(|| FileId::new(0, &self.row.path))
    }

    pub(super) fn owner(&self) -> Owner {
        self.node.clone().map_or(Owner::Shared, Owner::Node)
    }
}
