//! The progress topic, folded into what it says now.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;
use serde::de::IgnoredAny;

use super::record::{Heartbeat, Lanes, LastFile, MOVED_AWAY, ProgressKey, decode, is_optional};
use super::type_records::TypeRecords;
use super::{
    Approval, Claim, DeadlineCheckpoint, FirstRun, PackedPosition, Packer, Position,
    ResolvedLetters, Scope, UnreadableRecord,
};
use crate::format::FormatMemory;
use crate::record::{FileColumns, FileId};

type Filter<T> = Option<Box<dyn Fn(&T) -> bool + Send + Sync>>;

/// The state of one pipeline that the progress topic holds, with the positions that were asked for.
#[derive(Default)]
pub struct ProgressState {
    pub pipeline: Arc<str>,
    /// Without this, no scope is wanted.
    wanted_scopes: Filter<Scope>,
    /// Without this, all files of those scopes are wanted.
    wanted_files: Filter<FileId>,
    pub files: BTreeMap<Scope, BTreeMap<FileId, PackedPosition>>,
    /// The first runs of all pipelines, by lane.
    pub first_runs: BTreeMap<(Scope, u16), FirstRun>,
    /// The scopes that have begun, or have passed the checks before a first run.
    pub started: HashSet<Scope>,
    /// How often each lane has asked the brokers about an earlier run, and stored no answer.
    pub unfinished_checks: HashMap<(Scope, u16), u64>,
    /// The seconds that a scope has said may pass between its heartbeats.
    pub heartbeat_intervals: HashMap<Scope, u64>,
    /// The number of each scope's last record in partition 0, counted from where this state began.
    pub last_records: HashMap<Scope, u64>,
    records: u64,
    /// The scopes whose positions have left partition 0.
    partitions: HashMap<Scope, u32>,
    pub claims: BTreeMap<Scope, Claim>,
    pub type_records: TypeRecords,
    /// Each number of lanes that the pipeline has run with, and whether those lanes are retired.
    pub lane_counts: BTreeMap<u16, bool>,
    pub rewound: HashSet<FileId>,
    pub approvals: BTreeMap<FileId, Approval>,
    /// By the id of the expectation.
    pub deadlines: HashMap<u64, DeadlineCheckpoint>,
    /// When the last file with records arrived, in any lane.
    pub last_file: Option<Timestamp>,
    /// The columns that each lane has seen last.
    pub last_columns: HashMap<(Scope, u16), FileColumns>,
    /// Nothing unless they were asked for, since there can be many.
    pub resolved: Option<BTreeMap<u64, ResolvedLetters>>,
    packer: Packer,
}

impl ProgressState {
    pub fn new(
        pipeline: Arc<str>,
        wanted: impl Fn(&Scope) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self { pipeline, wanted_scopes: Some(Box::new(wanted)), ..Self::default() }
    }

    pub fn only_files(self, wanted: impl Fn(&FileId) -> bool + Send + Sync + 'static) -> Self {
        Self { wanted_files: Some(Box::new(wanted)), ..self }
    }

    /// For callers that need none of the positions.
    pub fn without_files(pipeline: Arc<str>) -> Self {
        Self { pipeline, ..Self::default() }
    }

    pub fn with_resolved(self) -> Self {
        Self { resolved: Some(BTreeMap::new()), ..self }
    }

    /// The partition that has the positions of `scope`.
    pub fn partition_of(&self, scope: &Scope) -> u32 {
        self.partitions.get(scope).copied().unwrap_or(0)
    }

    /// The partitions besides 0 that have wanted positions, once for each scope.
    pub fn wanted_partitions(&self) -> Vec<u32> {
        let wanted = self.partitions.iter().filter(|(scope, _)| self.wants_scope(scope));
        wanted.map(|(_, partition)| *partition).collect()
    }

    /// Takes the records of partition 0 in order.
    pub fn apply(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), UnreadableRecord> {
        self.apply_from(0, key, value)
    }

    /// Takes a partition's records in order. Partition 0 comes first.
    pub fn apply_from(
        &mut self,
        partition: u32,
        key: &[u8],
        value: Option<&[u8]>,
    ) -> Result<(), UnreadableRecord> {
        let applied = match ProgressKey::parse(key) {
            Some(key) => self.apply_known(partition, key, value),
            None if value.is_none_or(is_optional) => Ok(()),
            None => Err("the key is of an unknown kind".into()),
        };
        applied
            .map_err(|reason| UnreadableRecord { key: String::from_utf8_lossy(key).into(), reason })
    }

    fn wants_scope(&self, scope: &Scope) -> bool {
        self.wanted_scopes.as_ref().is_some_and(|wanted| wanted(scope))
    }

    fn wants(&self, partition: u32, scope: &Scope, id: FileId) -> bool {
        self.wants_scope(scope)
            && self.wanted_files.as_ref().is_none_or(|wanted| wanted(&id))
            && partition == self.partition_of(scope)
    }

    fn apply_known(
        &mut self,
        partition: u32,
        key: ProgressKey,
        value: Option<&[u8]>,
    ) -> Result<(), String> {
        self.records += 1;
        if let Some(scope) = key.scope().filter(|_| partition == 0) {
            self.last_records.insert(scope.clone(), self.records);
        }
        match (key, value) {
            (ProgressKey::File(..), Some(MOVED_AWAY)) => {}
            (ProgressKey::File(scope, id), _) if !self.wants(partition, &scope, id) => {}
            (ProgressKey::File(scope, id), None) => {
                self.files.entry(scope).or_default().remove(&id);
            }
            (ProgressKey::File(scope, id), Some(value)) => {
                let position = Position { id, ..decode(value)? };
                if position.path.is_empty() || position.bookmark.cursor.offset > position.offset() {
                    return Err("its value is not a valid position".into());
                }
                self.files.entry(scope).or_default().insert(id, self.packer.pack(&position));
            }
            (ProgressKey::FirstRun(scope, lane), Some(value)) => {
                self.started.insert(scope.clone());
                let first_run: FirstRun = decode(value)?;
                if first_run.partition != self.partition_of(&scope) {
                    self.files.remove(&scope);
                    self.partitions.insert(scope.clone(), first_run.partition);
                }
                self.first_runs.insert((scope, lane), first_run);
            }
            (ProgressKey::Heartbeat(scope, lane), Some(value)) => {
                let heartbeat: Heartbeat = decode(value)?;
                if heartbeat.first_run {
                    self.started.insert(scope.clone());
                }
                if heartbeat.interval_seconds > 0 {
                    self.heartbeat_intervals.insert(scope.clone(), heartbeat.interval_seconds);
                }
                self.unfinished_checks.insert((scope, lane), heartbeat.unfinished_checks);
            }
            (ProgressKey::Claim(scope), Some(value)) => {
                self.claims.insert(scope, decode(value)?);
            }
            (ProgressKey::InferredTypes(pipeline, unique), value) if pipeline == self.pipeline => {
                self.type_records.apply(unique, value.map(decode).transpose()?);
            }
            (ProgressKey::Lanes(pipeline, count), Some(value)) if pipeline == self.pipeline => {
                self.lane_counts.insert(count, decode::<Lanes>(value)?.retired);
            }
            (ProgressKey::Resolved(pipeline, unique), value)
                if pipeline == self.pipeline
                    && let Some(resolved) = &mut self.resolved =>
            {
                match value {
                    Some(value) => resolved.insert(unique, decode(value)?),
                    None => resolved.remove(&unique),
                };
            }
            (ProgressKey::Deadline(pipeline, id), Some(value)) if pipeline == self.pipeline => {
                self.deadlines.insert(id, decode(value)?);
            }
            (ProgressKey::LastFile(scope, _), Some(value)) if scope.pipeline == self.pipeline => {
                self.last_file = self.last_file.max(Some(decode::<LastFile>(value)?.arrived));
            }
            (ProgressKey::LastColumns(scope, lane), Some(value))
                if self.wants(partition, &scope, FileId(lane.into())) =>
            {
                self.last_columns.insert((scope, lane), decode(value)?);
            }
            (ProgressKey::Rewound(_, id), Some(value)) => {
                decode::<IgnoredAny>(value)?;
                self.rewound.insert(id);
            }
            (ProgressKey::Approval(pipeline, id), value) if pipeline == self.pipeline => {
                match value {
                    Some(value) => self.approvals.insert(id, decode(value)?),
                    None => self.approvals.remove(&id),
                };
            }
            (_, Some(value)) => drop(decode::<IgnoredAny>(value)?),
            (_, None) => {}
        }
        Ok(())
    }

    /// What the pipeline has seen. Only 0.1.0 has run one without storing that.
    pub fn memory(&self) -> FormatMemory {
        let has_run = self.first_runs.keys().any(|(scope, _)| scope.pipeline == self.pipeline);
        let assumed = has_run.then(FormatMemory::of_first_release);
        self.type_records.memory().or(assumed).unwrap_or_default()
    }

    /// The first runs of all lanes of `scope`.
    pub fn first_runs_of(&self, scope: &Scope) -> impl Iterator<Item = &FirstRun> {
        let lanes = (scope.clone(), 0)..=(scope.clone(), u16::MAX);
        self.first_runs.range(lanes).map(|(_, first_run)| first_run)
    }

    /// The number of lanes that is in force.
    pub fn lanes(&self) -> u16 {
        self.lane_counts.keys().copied().max().unwrap_or(1)
    }

    pub fn position(&self, id: FileId) -> Option<Position> {
        self.files.values().find_map(|files| files.get(&id)).map(PackedPosition::unpack)
    }

    /// The positions of `scope` that have not been rewound.
    pub fn positions_of(&self, scope: &Scope) -> impl Iterator<Item = Position> {
        let files = self.files.get(scope).into_iter().flatten();
        files.filter(|(id, _)| !self.rewound.contains(id)).map(|(_, position)| position.unpack())
    }

    /// The positions that have not been rewound.
    pub fn positions(&self) -> impl Iterator<Item = (&Scope, Position)> {
        let of_scope = |scope| self.positions_of(scope).map(move |position| (scope, position));
        self.files.keys().flat_map(of_scope)
    }
}
