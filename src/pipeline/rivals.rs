//! Keeps two pipelines off the same file where that would lose or double its records.
//!
//! They may share a folder, and even files if each has its own topic and neither has `after`. A
//! pipeline never lists another's source, which may hang. It matches its own paths against the
//! other's patterns.

use std::path::Path;
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use super::{Failure, Pipeline};
use crate::source::{Admission, After, Directory, Extent, Location, MarkerAge, Selection, Source};

/// After this, the rivals' addresses are taken as they are spelt, links and all.
const RESOLVE_TIMEOUT: Duration = Duration::from_secs(2);
/// A large bucket is judged by its first objects, so that starting stays quick.
const MAX_OBJECTS: usize = 10_000;

/// The other pipelines with which a pipeline must not share a file.
#[derive(Clone, Default)]
pub struct Rivals {
    all: Vec<Rival>,
    /// Found on first use, on the pipeline's own thread.
    nearby: Arc<OnceLock<Nearby>>,
}

#[derive(Clone)]
struct Rival {
    name: Arc<str>,
    identity: u64,
    location: Arc<Location>,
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

impl Rivals {
    /// Tells each pipeline of the others.
    pub fn introduce(pipelines: &mut [Pipeline]) {
        let others = Vec::from_iter(pipelines.iter().map(|other| {
            let location = Arc::new(other.location.clone());
            (other.name.clone(), other.identity, location, other.topics.data.clone())
        }));
        for own in pipelines {
            for (name, identity, location, topic) in
                others.iter().filter(|(name, ..)| *name != own.name)
            {
                let harm = if own.location.after != After::Keep || location.after != After::Keep {
                    Harm::Removal
                } else if own.topics.data == *topic {
                    Harm::SameTopic
                } else {
                    continue;
                };
                own.rivals.all.push(Rival {
                    name: name.clone(),
                    identity: *identity,
                    location: location.clone(),
                    harm,
                });
            }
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
    /// Fails if a rival selects one of the files that are in the source now.
    pub(super) fn check_files_are_ours(&self, source: &dyn Source) -> Result<(), Failure> {
        if self.rivals.all.is_empty() || self.nearby().rivals.is_empty() {
            return Ok(());
        }
        let mut outcome = Ok(());
        let mut listed = 0;
        // The lane reports what cannot be listed.
        source.list(Extent::Everything, &mut |entry| {
            outcome = self.check_file_is_ours(&entry.path);
            listed += 1;
            outcome.is_ok() && (listed < MAX_OBJECTS || !source.is_service())
        });
        outcome
    }

    /// Fails if both we and a rival select `path`. Only `follow_links` makes it touch the disk.
    pub(super) fn check_file_is_ours(&self, path: &str) -> Result<(), Failure> {
        if self.rivals.all.is_empty() {
            return Ok(());
        }
        let Nearby { own, rivals } = self.nearby();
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
        Err(Failure::Halted(format!(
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
            Nearby { own: Area::new(own, &self.location), rivals }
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
    fn new(base: Base, location: &Location) -> Self {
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
    fn new(location: &Location, may_use_disk: bool) -> Self {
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
