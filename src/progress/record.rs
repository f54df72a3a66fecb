//! The records of the progress topic.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Position, ResolvedLetters};
use crate::format::FormatMemory;
use crate::record::{ContentId, FileColumns, FileId, is_default};
use crate::schema::Inferred;

const VERSION: u32 = 1;
/// Release 0.1.0 reads only partition 0. On a node whose positions have left it, that release stops
/// at this value rather than send every file again.
pub(super) const MOVED_AWAY: &[u8] = br#"{"v":2}"#;

/// The name under which positions are stored: a pipeline, and the owner of its files.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Scope {
    pub pipeline: Arc<str>,
    pub owner: Owner,
}

/// The host that a set of positions belongs to, or all hosts.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Owner {
    Node(Arc<str>),
    /// All instances of the pipeline.
    Shared,
}

impl Owner {
    pub fn node(&self) -> Option<&Arc<str>> {
        if let Self::Node(node) = self { Some(node) } else { None }
    }
}

/// The key of a progress record. Its text is stored, and so differs from some of these names.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ProgressKey {
    /// A `Position`.
    File(Scope, FileId),
    /// A lane's `FirstRun`.
    FirstRun(Scope, u16),
    /// The `Claim` of the daemon that started last.
    Claim(Scope),
    /// Keeps an idle lane's transactional id alive, and shows when it has been fenced.
    Heartbeat(Scope, u16),
    /// Inferred types, under a number that is unique to this record. For each column, the earliest
    /// wins. Additions to the pipeline's `FormatMemory` have such keys too.
    InferredTypes(Arc<str>, u64),
    /// A pipeline's files have been divided among this many lanes. The greatest number is in force.
    Lanes(Arc<str>, u16),
    /// A file was rewound, so its position and its dead letters no longer count.
    Rewound(Arc<str>, FileId),
    /// `ResolvedLetters`, under a number that is unique to this record.
    Resolved(Arc<str>, u64),
    /// An `Approval`, under the id that its file had.
    Approval(Arc<str>, FileId),
    /// A `DeadlineCheckpoint`, under the id of its expectation.
    Deadline(Arc<str>, u64),
    /// The `LastFile` of a lane.
    LastFile(Scope, u16),
    /// The `FileColumns` that a lane has seen last.
    LastColumns(Scope, u16),
}

/// A command's word that this content, at this path, is a known file that is to be read again. It
/// holds for one file, whose lane then deletes it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Approval {
    /// Nothing for a shared source.
    pub node: Option<Arc<str>>,
    pub path: Arc<str>,
    pub content: ContentId,
    /// Nothing for a file that may still grow.
    pub size: Option<u64>,
    /// A file that still has this version need not be compared.
    pub version: Option<u64>,
    /// The file keeps this arrival.
    pub arrived: Timestamp,
    /// `file_order` sorts the file by this time, since an object that is fetched back has a new one.
    pub modified: Timestamp,
    /// The file is published without passing `accept`.
    pub skips_accept: bool,
}

/// What is known of an expectation's files up to one deadline. The history has the rest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeadlineCheckpoint {
    pub deadline: Timestamp,
    /// Whether it was met in time.
    pub met: bool,
    /// It may be after the deadline.
    pub last_arrival: Option<Timestamp>,
}

/// When the last file with records arrived. It outlasts the position of a file that is removed.
#[derive(Serialize, Deserialize)]
pub(super) struct LastFile {
    pub arrived: Timestamp,
}

/// A lane's first run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FirstRun {
    pub topic: String,
    pub time: Timestamp,
    /// `start = "end"` has not yet given a position to every file that was there.
    pub skipping: bool,
    /// The folder that the source's relative paths start from. The one of lane 0 holds for all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub root: Option<String>,
    /// Earlier roots, while some positions may not have been moved from them yet.
    #[serde(default, skip_serializing_if = "is_default")]
    pub former_roots: Vec<String>,
    /// The partition that has the node's positions and heartbeats.
    #[serde(default, skip_serializing_if = "is_default")]
    pub partition: u32,
}

/// The id of the daemon that started last under a scope.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub instance: u64,
}

/// The stored value of a record of the kind `types`.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Columns {
    pub columns: Vec<Inferred>,
    /// An addition to what the pipeline has seen. 0.1.0 ignores it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<FormatMemory>,
    /// It replaces an earlier value of its key, in order to forget a type.
    #[serde(default, skip_serializing_if = "is_default")]
    pub revised: bool,
}

/// The stored value of a record of the kind `lanes`.
#[derive(Serialize, Deserialize)]
pub(super) struct Lanes {
    /// They have been fenced since a greater number was stored.
    pub retired: bool,
}

/// The stored value of a record of the kind `heartbeat`.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Heartbeat {
    time: Timestamp,
    /// The checks before a first run have passed. The lane's first commit has its `FirstRun`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub first_run: bool,
    /// How often those checks have taken the lane's transactional id without storing the outcome.
    #[serde(default, rename = "questions", skip_serializing_if = "is_default")]
    pub unfinished_checks: u64,
    /// The longest time between the lane's heartbeats. Release 0.1.0 had a fixed one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub interval_seconds: u64,
}

impl Heartbeat {
    fn record(self, scope: &Scope, lane: u16) -> ProgressRecord {
        let body = Self { time: Timestamp::now(), ..self };
        ProgressRecord::new(&ProgressKey::Heartbeat(scope.clone(), lane), &body)
    }
}

#[derive(Serialize)]
struct Rewound {
    time: Timestamp,
}

/// The error for a progress record that this release cannot read.
#[derive(Debug, thiserror::Error)]
#[error(
    "it holds a record that this version of tailsift cannot read, with the key {key:?}: {reason}"
)]
pub struct UnreadableRecord {
    pub key: String,
    pub reason: String,
}

/// A record to write to the progress topic. Without a value, it is a tombstone.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ProgressRecord {
    pub key: String,
    pub value: Option<Vec<u8>>,
}

impl ProgressRecord {
    fn new(key: &ProgressKey, body: &impl Serialize) -> Self {
        Self { key: key.to_string(), value: Some(encode(body)) }
    }

    pub fn position(scope: &Scope, position: &Position) -> Self {
        Self::new(&ProgressKey::File(scope.clone(), position.id), position)
    }

    pub fn forget(scope: &Scope, id: FileId) -> Self {
        Self { key: ProgressKey::File(scope.clone(), id).to_string(), value: None }
    }

    pub fn first_run(scope: &Scope, lane: u16, first_run: &FirstRun) -> Self {
        Self::new(&ProgressKey::FirstRun(scope.clone(), lane), first_run)
    }

    pub fn claim(scope: &Scope, claim: Claim) -> Self {
        Self::new(&ProgressKey::Claim(scope.clone()), &claim)
    }

    pub fn moved_away(scope: &Scope) -> Self {
        Self { value: Some(MOVED_AWAY.into()), ..Self::forget(scope, FileId(0)) }
    }

    pub fn heartbeat(scope: &Scope, lane: u16, interval: Duration) -> Self {
        Heartbeat { interval_seconds: interval.as_secs(), ..Heartbeat::default() }
            .record(scope, lane)
    }

    pub fn check_begun(scope: &Scope, lane: u16, unfinished_checks: u64) -> Self {
        Heartbeat { unfinished_checks, ..Heartbeat::default() }.record(scope, lane)
    }

    pub fn checks_passed(scope: &Scope, lane: u16) -> Self {
        Heartbeat { first_run: true, ..Heartbeat::default() }.record(scope, lane)
    }

    pub fn types(pipeline: &Arc<str>, columns: Vec<Inferred>) -> Self {
        let body = Columns { columns, memory: None, revised: false };
        Self::new(&ProgressKey::InferredTypes(pipeline.clone(), fastrand::u64(..)), &body)
    }

    pub fn memory(pipeline: &Arc<str>, additions: &FormatMemory) -> Self {
        let body = Columns { columns: Vec::new(), memory: Some(additions.clone()), revised: false };
        Self::new(&ProgressKey::InferredTypes(pipeline.clone(), fastrand::u64(..)), &body)
    }

    pub(super) fn revised_types(pipeline: &Arc<str>, unique: u64, body: Option<&Columns>) -> Self {
        let key = ProgressKey::InferredTypes(pipeline.clone(), unique);
        Self { key: key.to_string(), value: body.map(encode) }
    }

    pub fn lanes(pipeline: &Arc<str>, count: u16, retired: bool) -> Self {
        Self::new(&ProgressKey::Lanes(pipeline.clone(), count), &Lanes { retired })
    }

    pub fn resolved(pipeline: &Arc<str>, resolved: &ResolvedLetters) -> Self {
        Self::new(&ProgressKey::Resolved(pipeline.clone(), fastrand::u64(..)), resolved)
    }

    pub fn forget_resolved(pipeline: &Arc<str>, unique: u64) -> Self {
        Self { key: ProgressKey::Resolved(pipeline.clone(), unique).to_string(), value: None }
    }

    pub fn rewound(pipeline: &Arc<str>, id: FileId) -> Self {
        Self::new(&ProgressKey::Rewound(pipeline.clone(), id), &Rewound { time: Timestamp::now() })
    }

    pub fn deadline(pipeline: &Arc<str>, id: u64, checkpoint: &DeadlineCheckpoint) -> Self {
        Self::new(&ProgressKey::Deadline(pipeline.clone(), id), checkpoint)
    }

    pub fn last_file(scope: &Scope, lane: u16, arrived: Timestamp) -> Self {
        Self::new(&ProgressKey::LastFile(scope.clone(), lane), &LastFile { arrived })
    }

    pub fn last_columns(scope: &Scope, lane: u16, columns: &FileColumns) -> Self {
        Self::new(&ProgressKey::LastColumns(scope.clone(), lane), columns)
    }

    pub fn approval(pipeline: &Arc<str>, id: FileId, body: &Approval) -> Self {
        Self::new(&ProgressKey::Approval(pipeline.clone(), id), body)
    }

    pub fn forget_approval(pipeline: &Arc<str>, id: FileId) -> Self {
        Self { key: ProgressKey::Approval(pipeline.clone(), id).to_string(), value: None }
    }

    /// Whether it is of a kind that a lane writes all the time, and so to its own partition.
    pub fn is_frequent(&self) -> bool {
        use ProgressKey::{File, Heartbeat, LastColumns, LastFile};
        let key = ProgressKey::parse(self.key.as_bytes());
        matches!(key, Some(File(..) | Heartbeat(..) | LastColumns(..) | LastFile(..)))
    }
}

/// Writes a value with its version.
pub(super) fn encode(body: &impl Serialize) -> Vec<u8> {
    #[derive(Serialize)]
    struct Versioned<T> {
        v: u32,
        #[serde(flatten)]
        body: T,
    }
    serde_json::to_vec(&Versioned { v: VERSION, body }).expect("stored types have string keys")
}

/// Reads a value, after making sure that it is of this version.
pub(super) fn decode<T: DeserializeOwned>(value: &[u8]) -> Result<T, String> {
    #[derive(Deserialize)]
    struct Version {
        v: u32,
    }
    // What tailsift wrote itself starts with the version, which saves a second pass.
    if !value.starts_with(b"{\"v\":1,") {
        let Version { v } = serde_json::from_slice(value).map_err(|error| error.to_string())?;
        if v != VERSION {
            return Err(format!("its format is version {v}"));
        }
    }
    serde_json::from_slice(value).map_err(|error| error.to_string())
}

/// Whether a release that does not know the kind of this value may skip it.
pub(super) fn is_optional(value: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct Flag {
        optional: bool,
    }
    serde_json::from_slice(value).is_ok_and(|Flag { optional }| optional)
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if let Self::Node(node) = self { node } else { "*" })
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.pipeline, self.owner)
    }
}

impl fmt::Display for ProgressKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(scope, id) => write!(f, "file/{scope}/{id}"),
            Self::FirstRun(scope, lane) => write!(f, "beginning/{scope}/{lane}"),
            Self::Claim(scope) => write!(f, "claim/{scope}"),
            Self::Heartbeat(scope, lane) => write!(f, "heartbeat/{scope}/{lane}"),
            Self::InferredTypes(pipeline, unique) => write!(f, "types/{pipeline}/{unique}"),
            Self::Lanes(pipeline, count) => write!(f, "lanes/{pipeline}/{count}"),
            Self::Resolved(pipeline, unique) => write!(f, "settled/{pipeline}/{unique}"),
            Self::Rewound(pipeline, id) => write!(f, "void/{pipeline}/{id}"),
            // Release 0.1.0 stops at an unknown kind, but skips the types of another pipeline. No
            // pipeline's name has a star.
            Self::Deadline(pipeline, id) => write!(f, "types/{pipeline}*deadline/{id}"),
            Self::Approval(pipeline, id) => write!(f, "types/{pipeline}*approval/{}", id.0),
            Self::LastFile(Scope { pipeline, owner }, lane) => {
                write!(f, "types/{pipeline}*last-file*{owner}/{lane}")
            }
            Self::LastColumns(Scope { pipeline, owner }, lane) => {
                write!(f, "types/{pipeline}*last-columns*{owner}/{lane}")
            }
        }
    }
}

impl ProgressKey {
    /// Whose lane writes it, if a lane does.
    pub fn scope(&self) -> Option<&Scope> {
        match self {
            Self::File(scope, _)
            | Self::FirstRun(scope, _)
            | Self::Claim(scope)
            | Self::Heartbeat(scope, _) => Some(scope),
            Self::InferredTypes(..)
            | Self::Lanes(..)
            | Self::Rewound(..)
            | Self::Resolved(..)
            | Self::Approval(..)
            | Self::Deadline(..)
            | Self::LastFile(..)
            | Self::LastColumns(..) => None,
        }
    }

    pub fn parse(key: &[u8]) -> Option<Self> {
        let scope = |pipeline: &str, owner: &str| Scope {
            pipeline: pipeline.into(),
            owner: if owner == "*" { Owner::Shared } else { Owner::Node(owner.into()) },
        };
        Some(match *str::from_utf8(key).ok()?.split('/').collect::<Vec<_>>() {
            ["file", pipeline, owner, id] => Self::File(scope(pipeline, owner), id.parse().ok()?),
            ["beginning", pipeline, owner, lane] => {
                Self::FirstRun(scope(pipeline, owner), lane.parse().ok()?)
            }
            ["claim", pipeline, owner] => Self::Claim(scope(pipeline, owner)),
            ["heartbeat", pipeline, owner, lane] => {
                Self::Heartbeat(scope(pipeline, owner), lane.parse().ok()?)
            }
            ["types", name, number] => match *name.splitn(3, '*').collect::<Vec<_>>() {
                [pipeline, "deadline"] => Self::Deadline(pipeline.into(), number.parse().ok()?),
                [pipeline, "approval"] => {
                    Self::Approval(pipeline.into(), FileId(number.parse().ok()?))
                }
                [pipeline, "last-file", owner] => {
                    Self::LastFile(scope(pipeline, owner), number.parse().ok()?)
                }
                [pipeline, "last-columns", owner] => {
                    Self::LastColumns(scope(pipeline, owner), number.parse().ok()?)
                }
                _ => Self::InferredTypes(name.into(), number.parse().ok()?),
            },
            ["lanes", pipeline, count] => Self::Lanes(pipeline.into(), count.parse().ok()?),
            ["settled", pipeline, unique] => Self::Resolved(pipeline.into(), unique.parse().ok()?),
            ["void", pipeline, id] => Self::Rewound(pipeline.into(), id.parse().ok()?),
            _ => return None,
        })
    }
}
