//! Keeps two pipelines off the same file where that would lose or double its records.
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

use super::{LaneError, Pipeline};
use crate::reader::{ConversionSettings, ErrorPolicy};
use crate::source::{
    Admission, After, Directory, Entry, ListingExtent, MarkerAge, Selection, Source, SourceSettings,
};

/// After this, the rivals' addresses are taken as they are spelt, links and all.
const RESOLVE_TIMEOUT: Duration = Duration::from_secs(2);
/// A large bucket is judged by its first objects, so that `check` stays quick.
const MAX_OBJECTS: usize = 10_000;
/// Beyond this, the checked files are forgotten, so that those which have gone do not pile up.
const MAX_CHECKED: usize = 1 << 20;

/// The other pipelines with which a pipeline must not share a file.
#[derive(Clone, Default)]
pub struct OtherPipelines {
    all: Vec<Rival>,
    /// Found on first use, on the pipeline's own thread.
    nearby: Arc<OnceLock<Nearby>>,
}

#[derive(Clone)]
struct Rival {
    name: Arc<str>,
    identity: u64,
    location: Arc<SourceSettings>,
    harm: Harm,
}

#[derive(Clone, Copy)]
enum Harm {
    Removal,
    SameTopic,
}

/// The rivals whose sources lie inside or around ours.
struct Nearby {
    own: Area,
    rivals: Vec<(Rival, Area)>,
    /// Hashes of the files whose links lead to no rival, so that a listing need not resolve them.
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
    spelt: String,
    /// The same for every spelling of one place.
    real: String,
    pattern: String,
}

impl Harm {
    fn between(own: &Pipeline, other: &Pipeline) -> Option<Self> {
        let removes = |pipeline: &Pipeline| pipeline.location.after != After::Keep;
        if removes(own) || removes(other) {
            return Some(Self::Removal);
        }
        let drops = |conversion: &ConversionSettings| {
            [conversion.on_error, conversion.on_violation].contains(&ErrorPolicy::Drop)
        };
        let filters = drops(&own.conversion)
            || drops(&other.conversion)
            || own.conversion.format.records != other.conversion.format.records;
        (own.topics.data == other.topics.data && !filters).then_some(Self::SameTopic)
    }
}

impl OtherPipelines {
    /// Tells each pipeline of the others.
    pub fn introduce(pipelines: &mut [Pipeline]) {
        for index in 0..pipelines.len() {
            let own = &pipelines[index];
            let rival = |other: &Pipeline| {
                let harm = Harm::between(own, other)?;
                let location = Arc::new(other.location.clone());
                Some(Rival { name: other.name.clone(), identity: other.identity, location, harm })
            };
            let others = pipelines.iter().filter(|other| other.name != own.name);
            pipelines[index].rivals.all = others.filter_map(rival).collect();
        }
    }

    /// Whether a reload has left the rivals that matter as they were. New ones refuse to start by
    /// themselves, but one that has gone or changed must not stop this pipeline later.
    pub fn are_all_among(&self, newer: &Self) -> bool {
        let mut nearby = self.nearby.get().into_iter().flat_map(|nearby| &nearby.rivals);
        nearby.all(|(old, _)| newer.all.iter().any(|new| new.identity == old.identity))
    }
}

impl Pipeline {
    /// Fails if a rival selects one of the first `max` files that are in the source now.
    pub(super) fn check_files_are_ours(
        &self,
        source: &dyn Source,
        max: usize,
    ) -> Result<(), LaneError> {
        if self.rivals.all.is_empty() || self.nearby().rivals.is_empty() {
            return Ok(());
        }
        let max = if source.is_service() { max.min(MAX_OBJECTS) } else { max };
        let mut outcome = Ok(());
        let mut listed = 0;
        // The lane reports what cannot be listed.
        source.list(ListingExtent::Everything, &mut |entry| {
            outcome = self.check_entry_is_ours(&entry);
            listed += 1;
            outcome.is_ok() && listed < max
        });
        outcome
    }

    /// Like `check_file_is_ours`, but it resolves a file's links again only after a change.
    pub(super) fn check_entry_is_ours(&self, entry: &Entry) -> Result<(), LaneError> {
        if self.rivals.all.is_empty() || !self.follows_links() {
            return self.check_file_is_ours(&entry.path);
        }
        let mut checked = self.nearby().checked.lock().expect("no holder panics");
        let hash = checked.hasher().hash_one((&entry.path, entry.inode, entry.stamp.version));
        if !checked.contains(&hash) {
            self.check_file_is_ours(&entry.path)?;
            if checked.len() >= MAX_CHECKED {
                checked.clear();
            }
            checked.insert(hash);
        }
        Ok(())
    }

    /// Fails if both we and a rival select `path`. Only `follow_links` makes it touch the disk.
    pub(super) fn check_file_is_ours(&self, path: &str) -> Result<(), LaneError> {
        if self.rivals.all.is_empty() {
            return Ok(());
        }
        let Nearby { own, rivals, .. } = self.nearby();
        if rivals.is_empty() {
            return Ok(());
        }
        let Some(rest) = path.strip_prefix(&own.base.spelt).filter(|rest| own.selects(rest)) else {
            return Ok(());
        };
        let mut real_paths = vec![format!("{}{rest}", own.base.real)];
        real_paths.extend(self.follows_links().then(|| resolve_links(path)));
        let selects = |area: &Area| {
            let mut rests = real_paths.iter().filter_map(|real| real.strip_prefix(&area.base.real));
            rests.any(|rest| area.selects(rest))
        };
        let Some((rival, _)) = rivals.iter().find(|(_, area)| selects(area)) else { return Ok(()) };
        let harm = match rival.harm {
            Harm::Removal => "`after` would take it away before both have read it".into(),
            Harm::SameTopic => format!("its records would reach {} twice", self.topics.data),
        };
        Err(LaneError::Halted(format!(
            "the pipelines \"{}\" and \"{}\" both select {path}, and {harm}; change source or \
             exclude so that only one of them selects it",
            self.name, rival.name
        )))
    }

    fn follows_links(&self) -> bool {
        self.location.follow_links && !self.location.is_bucket()
    }

    fn nearby(&self) -> &Nearby {
        self.rivals.nearby.get_or_init(|| {
            let own = Base::new(&self.location, true);
            let is_nearby = |base: &Base| {
                self.follows_links()
                    || Path::new(&base.real).starts_with(&own.real)
                    || Path::new(&own.real).starts_with(&base.real)
            };
            let rivals = (self.rivals.all.iter().zip(bases_of(&self.rivals.all)))
                .filter(|(_, base)| is_nearby(base))
                .map(|(rival, base)| (rival.clone(), Area::new(base, &rival.location)))
                .collect();
            Nearby { own: Area::new(own, &self.location), rivals, checked: Mutex::default() }
        })
    }
}

/// Another thread looks at the disks, so that a rival's hung mount does not hold this pipeline up.
fn bases_of(rivals: &[Rival]) -> Vec<Base> {
    let (sender, resolved) = mpsc::channel();
    let locations = Vec::from_iter(rivals.iter().map(|rival| rival.location.clone()));
    thread::spawn(move || {
        locations.iter().try_for_each(|location| sender.send(Base::new(location, true)).ok())
    });
    let deadline = Instant::now() + RESOLVE_TIMEOUT;
    let mut resolved = std::iter::from_fn(|| {
        resolved.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok()
    })
    .fuse();
    let base = |rival: &Rival| resolved.next().unwrap_or_else(|| Base::new(&rival.location, false));
    rivals.iter().map(base).collect()
}

impl Area {
    fn new(base: Base, location: &SourceSettings) -> Self {
        Self { selection: Selection::new(&base.spelt, &base.pattern, location).ok(), base }
    }

    /// `rest` is what follows the base in a path. It is empty for a source that is one file.
    fn selects(&self, rest: &str) -> bool {
        let path = format!("{}{rest}", self.base.spelt);
        let admission = |selection: &Selection| selection.admit(&path, |_| MarkerAge::Missing);
        rest.is_empty()
            || self.selection.as_ref().map(admission).is_some_and(Admission::is_selected)
    }
}

impl Base {
    fn new(location: &SourceSettings, may_use_disk: bool) -> Self {
        let uses_disk = may_use_disk && !location.is_bucket();
        let exists = |path: &str| uses_disk && Path::new(path).exists();
        let glob = Selection::split_glob(&location.address, exists);
        let (spelt, pattern) = glob.unwrap_or((&location.address, "**"));
        let spelt = spelt.trim_end_matches('/');
        let real = if uses_disk {
            resolve_links(spelt)
        } else {
            // Two services can each have a bucket of the same name.
            let names_service = |name: &str| name.contains("endpoint") || name.contains("account");
            let services = location.store.iter().filter(|(name, _)| names_service(name));
            services.map(|(_, value)| value.as_str()).chain([spelt]).collect()
        };
        Self { spelt: spelt.into(), real, pattern: pattern.into() }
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
