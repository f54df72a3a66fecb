//! The stored position of a file.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray};

use crate::format::{Layout, names_format};
use crate::record::{Bookmark, ContentId, FileId, is_default};

/// The state of a file, as it is stored and shown.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, Display, VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FileState {
    #[default]
    Waiting,
    Reading,
    Tailing,
    Finished,
    Failed,
    /// It did not pass `accept`.
    Rejected,
}

impl FileState {
    /// Whether nothing more is read until the file or the settings change.
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Finished | Self::Failed | Self::Rejected)
    }
}

/// All that is stored of one file: how far it has been read, and how to recognise it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Position {
    /// It is stored in the key.
    #[serde(skip)]
    pub id: FileId,
    pub path: Arc<str>,
    pub inode: u64,
    /// Where the file was first seen, if that was under another path.
    #[serde(skip_serializing_if = "is_default")]
    pub former: Option<Box<FormerPath>>,
    /// The version, the size and the modification time at the last reading.
    pub version: u64,
    pub size: u64,
    pub modified: Timestamp,
    /// For an object that was fetched back, and so has a new `modified`: the one that orders it.
    #[serde(skip_serializing_if = "is_default")]
    pub first_modified: Option<Timestamp>,
    /// The versions of files that this one has replaced as a longer copy, the latest first. A link
    /// that is switched back leads to one of them again.
    #[serde(skip_serializing_if = "is_default")]
    pub earlier_versions: Vec<u64>,
    /// The modification time when the file was first seen.
    pub since: Timestamp,
    /// When the file came, or when more was added to it after it had finished. Unlike `modified`,
    /// an uploader cannot set it. Release 0.1.0 stored none.
    #[serde(skip_serializing_if = "is_default")]
    pub arrived: Option<Timestamp>,
    /// When the file last finished, failed or was rejected.
    #[serde(skip_serializing_if = "is_default")]
    pub loaded: Option<Timestamp>,
    /// The file that had this path before.
    #[serde(skip_serializing_if = "is_default")]
    pub replaces: Option<FileId>,
    /// The content that `accept` judged last. For an unreadable file it is the readable part.
    #[serde(skip_serializing_if = "is_default")]
    pub checked: Option<ContentId>,
    /// The version that passed `accept`, and so is not judged again after a restart.
    #[serde(skip_serializing_if = "is_default")]
    pub accepted_version: Option<u64>,
    pub state: FileState,
    #[serde(skip_serializing_if = "is_default")]
    pub failure: Option<Box<FileFailure>>,
    pub bookmark: Bookmark,
    #[serde(skip_serializing_if = "is_default")]
    pub layout: Option<Arc<Layout>>,
    /// Until there is a layout: that of the content which this file had before it was truncated.
    #[serde(skip_serializing_if = "is_default")]
    pub predecessor: Option<Arc<Layout>>,
    /// Records without a key go to this partition. Release 0.1.0 stored any number, to be taken
    /// modulo the topic's count.
    pub partition: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub compressed: bool,
    /// Some bytes are not in Kafka: `start` skipped them, or a dead letter had no room.
    #[serde(skip_serializing_if = "is_default")]
    pub incomplete: bool,
    /// The counts leave out records that were passed over.
    #[serde(skip_serializing_if = "is_default")]
    pub uncounted: bool,
    /// Another file has had this path since, so the path alone no longer leads here.
    #[serde(skip_serializing_if = "is_default")]
    pub superseded: bool,
    /// `after` has checked the file and may have removed it.
    #[serde(skip_serializing_if = "is_default")]
    pub leaving: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub gone: Option<Timestamp>,
}

/// The path and the inode under which a file was first seen.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FormerPath {
    pub path: Arc<str>,
    pub inode: u64,
}

/// The reason why a file is failed or rejected.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileFailure {
    pub reason: String,
    /// A hash of the settings under which it failed.
    pub settings: u64,
}

impl FileFailure {
    /// Release 0.1.0 failed a log that was rotated into xz, bzip2 or lz4, after it had sent its lines.
    pub fn is_for_compression_that_is_now_read(&self, path: &str) -> bool {
        self.reason.starts_with("the file is compressed with")
            || path.ends_with(".lz4") && self.reason == "the file is binary, not text"
    }
}

impl Position {
    pub fn first_path(&self) -> &Arc<str> {
        self.former.as_ref().map_or(&self.path, |former| &former.path)
    }

    /// Makes it a new delivery.
    pub fn arrive(&mut self, time: Timestamp) {
        (self.arrived, self.first_modified) = (Some(time), None);
    }

    /// The bytes of the decompressed file that are accounted for.
    pub fn offset(&self) -> u64 {
        self.bookmark.fingerprint.length
    }

    /// Whether it has got past a header, which says little about whose it is.
    pub fn has_records(&self) -> bool {
        self.bookmark.counts.read() > 0 || self.uncounted
    }

    /// Whether its file was at its path when it was last looked for.
    pub fn is_current(&self) -> bool {
        self.gone.is_none() && !self.superseded
    }

    /// The content that was read, or that was rejected.
    pub fn content(&self) -> ContentId {
        let rejected = self.checked.filter(|_| self.state == FileState::Rejected);
        rejected.unwrap_or(self.bookmark.fingerprint.content())
    }

    /// An object in a bucket has none.
    pub fn has_inode(&self) -> bool {
        self.inode != 0
    }

    /// The name that tells the file's format. A rename can take it away, as rotation does, or give
    /// it, as the end of an upload does.
    pub fn format_name(&self) -> &Arc<str> {
        if names_format(&self.path) { &self.path } else { self.first_path() }
    }

    /// How many bytes of the file, as it is stored, are accounted for.
    pub fn stored_offset(&self) -> u64 {
        match self.state {
            state if state.has_ended() => self.size,
            _ if self.compressed => self.bookmark.restart.stored,
            _ => self.offset(),
        }
    }

    /// How much is unread if the file has `size` bytes as it is stored.
    pub fn unread_of(&self, size: u64) -> u64 {
        size.saturating_sub(self.stored_offset())
    }
}
