//! Objects in S3, Google Cloud Storage or Azure Blob Storage.
//!
//! A path is the bucket's URL and the key as it is stored, with nothing escaped. A version stands
//! for an ETag and a size.

mod address;
mod client;
pub mod clouds;
mod destination;
mod error;
mod hints;
mod markers;
pub mod notifications;
mod object;
mod page;
mod transport;
mod upload;
mod version;

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};

use anyhow::{Context, ensure};
use object_store::PutMode;

use self::address::{BucketAddress, Cloud};
use self::client::{BucketClient, ObjectInfo, SigningStore, Store};
use self::destination::MoveDestination;
use self::markers::MarkerPairs;
use self::object::Object;
use self::transport::Connector;
use self::upload::upload;
use self::version::Version;
use super::{
    Admission, After, Entry, ErrorCause, Hint, ListingExtent, Marker, MarkerAge, Original,
    Selection, Source, SourceFile, SourceSettings, split_path,
};
use crate::record::FileId;

pub use self::client::{SMALL_FILE_BYTES, SMALL_FILES_BUDGET};

/// A burst of events would otherwise take one round trip for each object.
const PARALLEL_STATS: usize = 16;

type Found<'a> = &'a mut dyn FnMut(Entry) -> bool;

/// Where an object goes when it is removed.
#[derive(Clone, Copy)]
struct Removal<'a> {
    id: FileId,
    /// Nothing if it is only deleted.
    folder: Option<&'a str>,
    report: Option<&'a [u8]>,
}

/// A source in a bucket: a folder, a glob or one object.
pub struct Bucket {
    client: Arc<BucketClient>,
    /// A glob, or everything in the folder that the address names.
    selection: Selection,
    /// What all selected paths and their markers start with.
    prefix: String,
    /// An address without a wildcard or a last slash may name one object instead.
    single: Option<(String, Selection)>,
    /// By their folder, as the settings name it.
    destinations: BTreeMap<String, MoveDestination>,
    /// The greatest key that a listing has reported. Recent listings start after it.
    greatest_key: Mutex<Option<String>>,
}

impl Bucket {
    pub fn open(settings: &SourceSettings) -> anyhow::Result<Arc<dyn Source>> {
        let address = BucketAddress::parse(&settings.address)?;
        let client = Arc::new(clouds::connect(&address, &settings.store)?);
        let path = client.path(address.key);
        let glob = Selection::split_glob(&path, |_| false);
        let (root, pattern) = glob.unwrap_or((&path, "**"));
        let selection = Selection::new(root, pattern, settings)?;

        let literal = pattern.split(['*', '?', '[', '{', '\\']).next().unwrap_or_default();
        let literal = if selection.marker.is_some() { split_path(literal).0 } else { literal };
        let single = Selection::of_one_file(&path, settings)?;
        let mut destinations = BTreeMap::new();
        for folder in settings.target_folders() {
            let key = settings.key_of_target(folder);
            let to = BucketAddress::parse(folder).context(key)?;
            ensure!(to.cloud == address.cloud, "{key} must be in the same cloud as source");
            let client = match to.bucket == address.bucket {
                true => client.clone(),
                false => Arc::new(clouds::connect(&to, &settings.store)?),
            };
            destinations.insert(folder.into(), MoveDestination::new(client, to.key));
        }
        Ok(Arc::new(Self {
            prefix: format!("{}{literal}", selection.root),
            single: single.map(|selection| (path.clone(), selection)),
            client,
            selection,
            destinations,
            greatest_key: Mutex::default(),
        }))
    }

    fn selection_of(&self, path: &str) -> &Selection {
        match &self.single {
            Some((single, selection)) if single == path => selection,
            _ => &self.selection,
        }
    }

    fn head(&self, path: &str) -> io::Result<Option<ObjectInfo>> {
        self.client.key(path).map_or(Ok(None), |key| self.client.head(key))
    }

    fn list_address(&self, extent: ListingExtent, found: Found) -> io::Result<()> {
        let mut is_folder = false;
        let listed = self.list_prefix(extent, &mut |entry| {
            is_folder = true;
            found(entry)
        });
        let (Some((single, _)), ListingExtent::Everything) = (&self.single, extent) else {
            return listed;
        };
        // Permissions may cover only the object, or only the folder.
        let is_denied = |error: &io::Error| ErrorCause::of(error) == ErrorCause::Denied;
        if is_folder || listed.as_ref().is_err_and(|error| !is_denied(error)) {
            return listed;
        }
        match self.stat(single) {
            Ok(Some(entry)) if entry.admission != Admission::Excluded => report(entry, found),
            Err(error) if !is_denied(&error) => listed.and(Err(error)),
            _ => listed,
        }
    }

    fn list_prefix(&self, extent: ListingExtent, found: Found) -> io::Result<()> {
        if extent == ListingExtent::Recent && self.client.is_directory_bucket {
            return Ok(());
        }
        let greatest_key = || self.greatest_key.lock().expect("no holder panics");
        let after = greatest_key().clone().filter(|_| extent == ListingExtent::Recent);
        let mut pairs =
            self.selection.marker.as_ref().map(|marker| MarkerPairs::new(&self.selection, marker));
        let mut greatest = after.clone();
        let prefix = self.client.key(&self.prefix).unwrap_or_default();
        self.client.list(prefix, after.as_deref(), self.selection.depth > 1, |key, version| {
            let path = self.client.path(&key);
            let admission = self.selection.admit(&path, |_| MarkerAge::Missing);
            let entry = version.entry(&path, admission);
            let ready = match (&mut pairs, admission) {
                (Some(pairs), _) => pairs.add(entry),
                (None, Admission::Wanted) => vec![entry],
                (None, _) => return Ok(()),
            };
            if !ready.is_empty() && greatest.as_ref().is_none_or(|greatest| *greatest < key) {
                greatest = Some(key);
            }
            ready.into_iter().try_for_each(|entry| report(entry, found))
        })?;
        *greatest_key() = greatest;
        // After a key, a file's marker may be among the keys that were skipped.
        let Some(pairs) = pairs.filter(|_| after.is_none()) else { return Ok(()) };
        pairs.unmarked.into_values().flatten().try_for_each(|entry| report(entry, found))
    }

    /// Only the version that was read is deleted, and only once its copy is complete.
    fn remove(&self, path: &str, version: u64, removal: Removal) -> io::Result<()> {
        let Some(object) = self.head(path)? else { return Ok(()) };
        if object.version.meta.version == version {
            self.remove_with_marker(path, &object, removal)?;
        }
        // A blob that has grown meanwhile is still there. If it passed for removed, its position
        // would be forgotten and all of it sent again.
        let can_grow = |info: &ObjectInfo| !info.version.capabilities.appears_whole;
        if can_grow(&object) && self.head(path)?.as_ref().is_some_and(can_grow) {
            return Err(io::Error::other("the blob has been written to since it was read"));
        }
        Ok(())
    }

    fn remove_with_marker(
        &self,
        path: &str,
        object: &ObjectInfo,
        removal: Removal,
    ) -> io::Result<()> {
        let selection = self.selection_of(path);
        let destination = removal.folder.map(|folder| &self.destinations[folder]);
        let remove = |moved: &str, info: &ObjectInfo| {
            if let (Some(destination), Some(key), Some(relative)) =
                (destination, self.client.key(moved), selection.relative(moved))
            {
                let copy =
                    destination.receive(&self.client, key, info.version, relative, removal.id)?;
                if let Some(report) = removal.report.filter(|_| moved == path) {
                    destination.put_report(&copy, removal.id, report)?;
                }
            }
            self.client.delete(info)
        };
        let Some(marker) = selection.own_marker() else {
            return remove(path, object);
        };
        let marker_path = marker.path_for(path);
        let Some(marker_info) = self.head(&marker_path)? else { return remove(path, object) };

        if !self.is_marker_shared(marker, path)? {
            // The marker goes first, so that it never marks the next object of this name.
            remove(&marker_path, &marker_info)?;
            return remove(path, object);
        }
        remove(path, object)?;
        // Another lane may be removing the other object, and leaving the marker to this one. Each
        // looks again after its own removal, so the later of the two sees that none is left.
        if self.is_marker_shared(marker, path)? {
            return Ok(());
        }
        match remove(&marker_path, &marker_info) {
            // Both lanes saw that, and the other was faster.
            Err(error) if ErrorCause::of(&error) == ErrorCause::Gone => Ok(()),
            other => other,
        }
    }

    /// Whether another object of the source has the same marker, as `{stem}.ok` allows.
    fn is_marker_shared(&self, marker: &Marker, path: &str) -> io::Result<bool> {
        let marker_path = marker.path_for(path);
        let is_only_object = self.single.as_ref().is_some_and(|(single, _)| single == path);
        if is_only_object || marker.marked_by(&marker_path).is_some() {
            return Ok(false);
        }
        let mut is_shared = false;
        self.list_marked(marker, &marker_path, |other| {
            is_shared |= other != path;
            Ok(())
        })?;
        Ok(is_shared)
    }

    /// Visits the files of the source for which the marker at `marker_path` stands.
    fn list_marked(
        &self,
        marker: &Marker,
        marker_path: &str,
        mut visit: impl FnMut(String) -> io::Result<()>,
    ) -> io::Result<()> {
        let start = marker.start_of_marked(marker_path);
        self.client.list(self.client.key(&start).unwrap_or_default(), None, false, |key, _| {
            let path = self.client.path(&key);
            let is_marked = marker.path_for(&path) == marker_path && self.selects(&path);
            if is_marked { visit(path) } else { Ok(()) }
        })
    }

    fn selects(&self, path: &str) -> bool {
        self.selection.admit(path, |_| MarkerAge::Missing).is_selected()
    }
}

fn report(entry: Entry, found: Found) -> io::Result<()> {
    if found(entry) { Ok(()) } else { Err(ErrorCause::Stopped.error("the listing was stopped")) }
}

impl Source for Bucket {
    fn root(&self) -> &str {
        &self.selection.root
    }

    fn is_service(&self) -> bool {
        true
    }

    /// An object is dated by its upload, so a copy is a new one.
    fn keeps_times(&self) -> bool {
        false
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn list(&self, extent: ListingExtent, found: &mut dyn FnMut(Entry) -> bool) -> Vec<io::Error> {
        let named = |error: io::Error| {
            ErrorCause::of(&error).error(format!("cannot list {}: {error}", self.prefix))
        };
        Vec::from_iter(self.list_address(extent, found).map_err(named).err())
    }

    fn stat(&self, path: &str) -> io::Result<Option<Entry>> {
        let Some(ObjectInfo { version, .. }) = self.head(path)? else { return Ok(None) };
        let mut marker = Ok(None);
        let admission = self.selection_of(path).admit(path, |path| {
            marker = self.head(path);
            let found = marker.as_ref().ok().and_then(Option::as_ref);
            let uploaded = found.map(|marker| marker.version.meta.modified);
            MarkerAge::new(uploaded, version.meta.modified)
        });
        marker?;
        Ok(Some(version.entry(path, admission)))
    }

    fn parallel_stats(&self) -> usize {
        PARALLEL_STATS
    }

    fn hints_for(&self, path: &str) -> Vec<Hint> {
        self.hints_for_object(path)
    }

    fn open(&self, entry: &Entry) -> io::Result<Arc<dyn SourceFile>> {
        let key = self.client.key(&entry.path).ok_or_else(client::changed)?;
        Ok(Arc::new(Object::open(self.client.clone(), key, Version::of(entry))?))
    }

    fn set_aside(&self, _: &str, _: FileId) -> io::Result<()> {
        Ok(())
    }

    fn aside(&self, path: &str, _: FileId) -> io::Result<Option<Entry>> {
        Ok(self.head(path)?.map(|info| info.version.entry(path, Admission::Excluded)))
    }

    fn dispose(&self, path: &str, id: FileId, version: u64, after: &After) -> io::Result<()> {
        match after {
            After::Keep => Ok(()),
            After::Delete | After::Move(_) => {
                self.remove(path, version, Removal { id, folder: after.move_to(), report: None })
            }
        }
    }

    fn reject(
        &self,
        path: &str,
        id: FileId,
        version: u64,
        folder: &str,
        report: &[u8],
    ) -> io::Result<()> {
        self.remove(path, version, Removal { id, folder: Some(folder), report: Some(report) })
    }

    fn restore(&self, path: &str, _: FileId, original: Option<Original>) -> io::Result<()> {
        let key = self.client.key(path).unwrap_or_default();
        let Some(Original { source, entry }) = original else {
            return upload(&self.client, &Vec::new(), 0, key, PutMode::Create);
        };
        upload(&self.client, &*source.open(entry)?, entry.meta.size, key, PutMode::Create)
    }

    /// The permissions to put and to delete cannot be tried without a change.
    fn check_removal(&self, _: &[Entry]) -> anyhow::Result<()> {
        Ok(self.destinations.values().try_for_each(MoveDestination::check)?)
    }
}
