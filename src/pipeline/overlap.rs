//! Keeps two pipelines from reading one file where that would lose or duplicate its records.
//!
//! They may share a folder. Without `after` they may even share files, if each has its own topic or
//! they filter. A pipeline never lists another's source, which may hang. It matches its own paths
//! against the other's patterns.

use std::hash::BuildHasher;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use foldhash::HashSet;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared, join_all};
use itertools::Itertools;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::{LaneError, LaneResult, Pipeline};
use crate::reader::ErrorPolicy;
use crate::source::{
    Admission, Directory, Entry, ListingExtent, MarkerAge, Selection, Source, SourceSettings,
};
use crate::tasks;

/// After this, the other sources' addresses are compared as written, without resolving links.
const RESOLVE_TIMEOUT: Duration = Duration::from_secs(2);
/// A large bucket is judged by its first objects, so that `check` stays quick.
const MAX_OBJECTS: usize = 10_000;
/// Beyond this, the checked files are forgotten, so that those which have gone do not pile up.
const MAX_CHECKED: usize = 1 << 20;

/// The other pipelines with which a pipeline must not share a file.
#[derive(Clone, Default)]
pub struct OtherPipelines {
    /// All pipelines of the configuration share this list.
    all: Arc<[Peer]>,
    own_index: usize,
    /// It is found on first use, on a thread that may block.
    overlaps: Arc<OnceLock<Overlaps>>,
}

/// What the other pipelines need to know of one.
struct Peer {
    name: Arc<str>,
    identity: u64,
    location: Arc<SourceSettings>,
    topics: Vec<Arc<str>>,
    drops_records: bool,
    /// `format.records`.
    records: Vec<String>,
    /// It is resolved once, when a pipeline first waits for it.
    base: Shared<BoxFuture<'static, Base>>,
}

/// What would go wrong if two pipelines selected one file.
enum Conflict<'a> {
    Removal,
    SameTopic(&'a str),
}

/// The conflicting pipelines whose sources lie inside or around ours.
struct Overlaps {
    own: Area,
    /// Each with its index in `all`.
    others: Vec<(usize, Area)>,
    /// Hashes of the files whose links lead to no other source, so that they are resolved once.
    checked: Mutex<HashSet<u64>>,
}

/// The paths that a source selects.
struct Area {
    base: Base,
    /// Nothing for a pattern that is not valid.
    selection: Option<Selection>,
}

/// The part of an address before any wildcard, without a last slash.
#[derive(Clone)]
struct Base {
    written: String,
    /// The same for every spelling of one place.
    real: String,
    pattern: String,
}

/// In these methods, `own` is the source of the pipeline that asks.
impl OtherPipelines {
    /// Tells each pipeline of the others.
    pub fn introduce(pipelines: &mut [Pipeline]) {
        let all: Arc<[Peer]> = pipelines.iter().map(Peer::new).collect();
        for (own_index, pipeline) in pipelines.iter_mut().enumerate() {
            pipeline.others = Self { all: all.clone(), own_index, overlaps: Arc::default() };
        }
    }

    /// Whether another pipeline of this name has the same `source`.
    pub(super) fn has_same_source(&self, name: &str) -> bool {
        let Some(own) = self.all.get(self.own_index) else { return false };
        let is_same = |other: &Peer| other.location.address == own.location.address;
        *own.name != *name && self.all.iter().any(|other| *other.name == *name && is_same(other))
    }

    fn conflict_with(&self, index: usize) -> Option<Conflict<'_>> {
        let (own, other) = (&self.all[self.own_index], &self.all[index]);
        let filters = own.drops_records || other.drops_records || own.records != other.records;
        if index == self.own_index {
            None
        } else if own.location.removes_files() || other.location.removes_files() {
            Some(Conflict::Removal)
        } else {
            let topic = own.topics.iter().find(|topic| !filters && other.topics.contains(topic));
            topic.map(|topic| Conflict::SameTopic(topic))
        }
    }

    fn conflicting(&self) -> impl Iterator<Item = usize> {
        (0..self.all.len()).filter(|index| self.conflict_with(*index).is_some())
    }

    /// Whether a reload has left the overlapping pipelines as they were. A new one refuses to start
    /// by itself, but one that has gone or changed must not stop this pipeline later.
    pub fn are_all_among(&self, newer: &Self) -> bool {
        let mut others = self.overlaps.get().into_iter().flat_map(|overlaps| &overlaps.others);
        others.all(|(old, _)| {
            newer.conflicting().any(|new| newer.all[new].identity == self.all[*old].identity)
        })
    }

    /// Fails if another pipeline selects one of the first `max` files that are in the source now.
    pub(super) fn check_files(
        &self,
        own: &SourceSettings,
        source: &dyn Source,
        max: usize,
    ) -> LaneResult {
        if self.overlaps(own).is_none() {
            return Ok(());
        }
        let max = if source.is_service() { max.min(MAX_OBJECTS) } else { max };
        let mut outcome = Ok(());
        let mut listed = 0;
        // The lane reports what cannot be listed.
        source.list(ListingExtent::Everything, &mut |entry| {
            outcome = self.check_entry(own, &entry);
            listed += 1;
            outcome.is_ok() && listed < max
        });
        outcome
    }

    /// Like `check_path`, but it resolves a file's links again only after the file has changed.
    pub(super) fn check_entry(&self, own: &SourceSettings, entry: &Entry) -> LaneResult {
        let Some(overlaps) = self.overlaps(own).filter(|_| follows_links(own)) else {
            return self.check_path(own, &entry.path);
        };
        let mut checked = overlaps.checked.lock().expect("no holder panics");
        let hash = checked.hasher().hash_one((&entry.path, entry.inode, entry.meta.version));
        if !checked.contains(&hash) {
            self.check_path(own, &entry.path)?;
            if checked.len() >= MAX_CHECKED {
                checked.clear();
            }
            checked.insert(hash);
        }
        Ok(())
    }

    /// Fails if another pipeline selects `path` too. Only `follow_links` makes it touch the disk.
    pub(super) fn check_path(&self, own: &SourceSettings, path: &str) -> LaneResult {
        let Some(Overlaps { own: area, others, .. }) = self.overlaps(own) else { return Ok(()) };
        let Some(rest) = path.strip_prefix(&area.base.written).filter(|rest| area.selects(rest))
        else {
            return Ok(());
        };
        let mut real_paths = vec![format!("{}{rest}", area.base.real)];
        real_paths.extend(follows_links(own).then(|| resolve_links(path)));
        let selects = |area: &Area| {
            let mut rests = real_paths.iter().filter_map(|real| real.strip_prefix(&area.base.real));
            rests.any(|rest| area.selects(rest))
        };
        let Some(&(other, _)) = others.iter().find(|(_, area)| selects(area)) else {
            return Ok(());
        };
        let consequence = match self.conflict_with(other) {
            Some(Conflict::SameTopic(topic)) => format!("its records would reach {topic} twice"),
            _ => "`after` or rejected_to would move or delete it before both have read it".into(),
        };
        Err(LaneError::Halted(format!(
            "the pipelines \"{}\" and \"{}\" both select {path}, and {consequence}; change source \
             or exclude so that only one of them selects it",
            self.all[self.own_index].name, self.all[other].name
        )))
    }

    /// Nothing if no other pipeline can select one of our files.
    fn overlaps(&self, own: &SourceSettings) -> Option<&Overlaps> {
        if self.all.len() < 2 {
            return None;
        }
        let overlaps = self.overlaps.get_or_init(|| {
            let base = Base::new(own, true);
            let may_overlap = |other: &Base| {
                follows_links(own)
                    || Path::new(&other.real).starts_with(&base.real)
                    || Path::new(&base.real).starts_with(&other.real)
            };
            let bases =
                self.conflicting().map(|index| (index, &self.all[index].base)).collect_vec();
            let unresolved = bases.iter().filter(|(_, base)| base.peek().is_none());
            tasks::block_on(join_all(unresolved.map(|(_, base)| (*base).clone())));
            let others = (bases.into_iter())
                .filter_map(|(index, base)| {
                    Some((index, base.peek().filter(|base| may_overlap(base))?))
                })
                .map(|(index, base)| (index, Area::new(base.clone(), &self.all[index].location)))
                .collect();
            Overlaps { own: Area::new(base, own), others, checked: Mutex::default() }
        });
        (!overlaps.others.is_empty()).then_some(overlaps)
    }
}

impl Peer {
    fn new(pipeline: &Pipeline) -> Self {
        let Pipeline { name, identity, location, topics, conversion, .. } = pipeline;
        let policies = [conversion.on_error, conversion.on_violation];
        let location = Arc::new(location.clone());
        Self {
            name: name.clone(),
            identity: *identity,
            topics: topics.for_records().cloned().collect(),
            drops_records: policies.contains(&ErrorPolicy::Drop)
                || conversion.shaping.skip_when.is_some(),
            records: conversion.format.records.clone(),
            base: resolve(location.clone()).boxed().shared(),
            location,
        }
    }
}

fn follows_links(location: &SourceSettings) -> bool {
    location.follow_links && !location.is_remote()
}

/// Another thread looks at the disk, so that this source's hung mount does not block another.
async fn resolve(location: Arc<SourceSettings>) -> Base {
    let (as_written, (begun, has_begun)) = (Base::new(&location, false), oneshot::channel::<()>());
    let resolving = tasks::spawn(tasks::blocking(move || {
        drop(begun);
        Base::new(&location, true)
    }));
    // The wait for a thread does not count.
    drop(has_begun.await);
    timeout(RESOLVE_TIMEOUT, resolving).await.ok().and_then(Result::ok).unwrap_or(as_written)
}

impl Area {
    fn new(base: Base, location: &SourceSettings) -> Self {
        Self { selection: Selection::new(&base.written, &base.pattern, location).ok(), base }
    }

    /// `rest` is what follows the base in a path. It is empty for a source that is one file.
    fn selects(&self, rest: &str) -> bool {
        let path = format!("{}{rest}", self.base.written);
        let admission = |selection: &Selection| selection.admit(&path, |_| MarkerAge::Missing);
        rest.is_empty()
            || self.selection.as_ref().map(admission).is_some_and(Admission::is_selected)
    }
}

impl Base {
    fn new(location: &SourceSettings, may_use_disk: bool) -> Self {
        let uses_disk = may_use_disk && !location.is_remote();
        let exists = |path: &str| uses_disk && Path::new(path).exists();
        let glob = Selection::split_glob(&location.address, exists);
        let (written, pattern) = glob.unwrap_or((&location.address, "**"));
        let written = written.trim_end_matches('/');
        let real = if uses_disk {
            resolve_links(written)
        } else {
            // Two services can each have a bucket of the same name.
            let names_service = |name: &str| name.contains("endpoint") || name.contains("account");
            let services = location.store.iter().filter(|(name, _)| names_service(name));
            services.map(|(_, value)| value.as_str()).chain([written]).collect()
        };
        Self { written: written.into(), real, pattern: pattern.into() }
    }
}

/// Resolves as much of the path as exists.
fn resolve_links(path: &str) -> String {
    let ends = path.match_indices('/').map(|(slash, _)| slash).chain([path.len()]);
    let resolved = ends.rev().find_map(|end| {
        let real = Directory::path_text(&Path::new(&path[..end]).canonicalize().ok()?);
        Some(format!("{}{}", real.trim_end_matches('/'), &path[end..]))
    });
    resolved.unwrap_or_else(|| path.into())
}
