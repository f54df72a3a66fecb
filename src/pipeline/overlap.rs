//! Keeps two pipelines from reading one file where that would lose or duplicate its records.
//!
//! They may share a folder. Without `after` they may even share files, if each has its own topic or
//! they filter. A pipeline never lists another's source, which may hang. It matches its own paths
//! against the other's patterns.

use std::hash::BuildHasher;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use foldhash::HashSet;

use super::{LaneError, LaneResult};
use crate::source::{
    Admission, Directory, Entry, ListingExtent, MarkerAge, Selection, Source, SourceSettings,
};

/// After this, the other sources' addresses are compared as written, without resolving links.
const RESOLVE_TIMEOUT: Duration = Duration::from_secs(2);
/// A large bucket is judged by its first objects, so that `check` stays quick.
const MAX_OBJECTS: usize = 10_000;
/// Beyond this, the checked files are forgotten, so that those which have gone do not pile up.
const MAX_CHECKED: usize = 1 << 20;

/// The other pipelines with which a pipeline must not share a file.
#[derive(Clone, Default)]
pub struct OtherPipelines {
    own_name: Arc<str>,
    conflicts: Vec<Conflict>,
    /// The names of those that have the same `source`, whether or not they conflict.
    pub(super) on_same_source: Vec<Arc<str>>,
    /// It is found on first use, on the pipeline's own thread.
    overlaps: Arc<OnceLock<Overlaps>>,
}

/// Another pipeline, and what would go wrong if it selected one of our files.
#[derive(Clone)]
pub struct Conflict {
    pub name: Arc<str>,
    pub identity: u64,
    pub location: Arc<SourceSettings>,
    /// It completes the error message.
    pub consequence: String,
}

/// The conflicting pipelines whose sources lie inside or around ours.
struct Overlaps {
    own: Area,
    others: Vec<(Conflict, Area)>,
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
struct Base {
    written: String,
    /// The same for every spelling of one place.
    real: String,
    pattern: String,
}

/// In these methods, `own` is the source of the pipeline that asks.
impl OtherPipelines {
    pub(super) fn new(
        own_name: Arc<str>,
        conflicts: Vec<Conflict>,
        on_same_source: Vec<Arc<str>>,
    ) -> Self {
        Self { own_name, conflicts, on_same_source, overlaps: Arc::default() }
    }

    /// Whether a reload has left the overlapping pipelines as they were. A new one refuses to start
    /// by itself, but one that has gone or changed must not stop this pipeline later.
    pub fn are_all_among(&self, newer: &Self) -> bool {
        let mut others = self.overlaps.get().into_iter().flat_map(|overlaps| &overlaps.others);
        others.all(|(old, _)| newer.conflicts.iter().any(|new| new.identity == old.identity))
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
        let Some((other, _)) = others.iter().find(|(_, area)| selects(area)) else { return Ok(()) };
        Err(LaneError::Halted(format!(
            "the pipelines \"{}\" and \"{}\" both select {path}, and {}; change source \
             or exclude so that only one of them selects it",
            self.own_name, other.name, other.consequence
        )))
    }

    /// Nothing if no other pipeline can select one of our files.
    fn overlaps(&self, own: &SourceSettings) -> Option<&Overlaps> {
        if self.conflicts.is_empty() {
            return None;
        }
        let overlaps = self.overlaps.get_or_init(|| {
            let base = Base::new(own, true);
            let may_overlap = |other: &Base| {
                follows_links(own)
                    || Path::new(&other.real).starts_with(&base.real)
                    || Path::new(&base.real).starts_with(&other.real)
            };
            let others = (self.conflicts.iter().zip(bases_of(&self.conflicts)))
                .filter(|(_, base)| may_overlap(base))
                .map(|(other, base)| (other.clone(), Area::new(base, &other.location)))
                .collect();
            Overlaps { own: Area::new(base, own), others, checked: Mutex::default() }
        });
        (!overlaps.others.is_empty()).then_some(overlaps)
    }
}

fn follows_links(location: &SourceSettings) -> bool {
    location.follow_links && !location.is_remote()
}

/// Another thread looks at the disks, so that another source's hung mount does not block this one.
fn bases_of(others: &[Conflict]) -> Vec<Base> {
    let (sender, resolved) = mpsc::channel();
    let locations = Vec::from_iter(others.iter().map(|other| other.location.clone()));
    thread::spawn(move || {
        locations.iter().try_for_each(|location| sender.send(Base::new(location, true)).ok())
    });
    let deadline = Instant::now() + RESOLVE_TIMEOUT;
    let mut bases = Vec::new();
    while let Ok(base) = resolved.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
        bases.push(base);
    }
    bases.extend(others[bases.len()..].iter().map(|other| Base::new(&other.location, false)));
    bases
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
