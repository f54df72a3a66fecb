//! From pages of keys to the entries of a source.

use std::io::{self, ErrorKind};

use foldhash::HashMap;
use jiff::Timestamp;

use super::Bucket;
use crate::source::{
    Admission, Entry, ListingExtent, Marker, MarkerAge, Selection, Source, split_path,
};

type Found<'a> = &'a mut dyn FnMut(Entry) -> bool;

impl Bucket {
    pub(super) fn list_address(&self, extent: ListingExtent, found: Found) -> io::Result<()> {
        let mut is_folder = false;
        let listed = self.list_prefix(extent, &mut |entry| {
            is_folder = true;
            found(entry)
        });
        let Some((single, _)) =
            self.single.as_ref().filter(|_| extent == ListingExtent::Everything)
        else {
            return listed;
        };
        // Rights may cover only the object, or only the folder.
        let is_denied = |error: &io::Error| error.kind() == ErrorKind::PermissionDenied;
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
            self.selection.marker.as_ref().map(|marker| Pairs::new(&self.selection, marker));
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
        // After a key, a file's marker may be among the keys that were passed over.
        let unmarked = pairs
            .filter(|_| after.is_none())
            .into_iter()
            .flat_map(|pairs| pairs.unmarked.into_values());
        unmarked.flatten().try_for_each(|entry| report(entry, found))
    }
}

fn report(entry: Entry, found: Found) -> io::Result<()> {
    if found(entry) { Ok(()) } else { Err(ErrorKind::Interrupted.into()) }
}

/// Matches files with their markers, whichever is listed first.
struct Pairs<'a> {
    selection: &'a Selection,
    marker: &'a Marker,
    /// Markers for which a file may still come, with the time of their upload.
    markers: HashMap<String, Timestamp>,
    /// By the path of the marker that they wait for.
    unmarked: HashMap<String, Vec<Entry>>,
}

impl<'a> Pairs<'a> {
    fn new(selection: &'a Selection, marker: &'a Marker) -> Self {
        Self { selection, marker, markers: HashMap::default(), unmarked: HashMap::default() }
    }

    /// Takes any object, and gives the files that are now known to have a marker.
    fn add(&mut self, entry: Entry) -> Vec<Entry> {
        let (marker, uploaded) = match entry.admission {
            Admission::Unmarked => {
                let marker = self.marker.path_for(&entry.path);
                self.unmarked.entry(marker.clone()).or_default().push(entry);
                let Some(&uploaded) = self.markers.get(&marker) else { return Vec::new() };
                (marker, uploaded)
            }
            _ if self.marker.matches(split_path(&entry.path).1) => {
                (entry.path.to_string(), entry.stamp.modified)
            }
            _ => return Vec::new(),
        };
        let mut files = self.unmarked.remove(&marker).unwrap_or_default();
        if !files.is_empty() && self.marker.marked_by(&marker).is_some() {
            self.markers.remove(&marker);
        } else {
            self.markers.insert(marker, uploaded);
        }
        for file in &mut files {
            let age = MarkerAge::new(Some(uploaded), file.stamp.modified);
            file.admission = self.selection.admit(&file.path, |_| age);
        }
        files
    }
}
