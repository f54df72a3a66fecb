//! Matches objects with their marker files, whichever is listed first.

use foldhash::HashMap;
use jiff::Timestamp;

use crate::source::{Admission, Entry, Marker, MarkerAge, Selection, split_path};

/// The objects and marker files of one listing that still wait for each other.
pub struct MarkerPairs<'a> {
    selection: &'a Selection,
    marker: &'a Marker,
    /// Markers for which a file may still come, with the time of their upload.
    markers: HashMap<String, Timestamp>,
    /// By the path of the marker that they wait for.
    pub unmarked: HashMap<String, Vec<Entry>>,
}

impl<'a> MarkerPairs<'a> {
    pub fn new(selection: &'a Selection, marker: &'a Marker) -> Self {
        Self { selection, marker, markers: HashMap::default(), unmarked: HashMap::default() }
    }

    /// Takes any object, and gives the files that are now known to have a marker.
    pub fn add(&mut self, entry: Entry) -> Vec<Entry> {
        let (marker, uploaded) = match entry.admission {
            Admission::Unmarked => {
                let marker = self.marker.path_for(&entry.path);
                self.unmarked.entry(marker.clone()).or_default().push(entry);
                let Some(&uploaded) = self.markers.get(&marker) else { return Vec::new() };
                (marker, uploaded)
            }
            _ if self.marker.matches(split_path(&entry.path).1) => {
                (entry.path.to_string(), entry.meta.modified)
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
            let age = MarkerAge::new(Some(uploaded), file.meta.modified);
            file.admission = self.selection.admit(&file.path, |_| age);
        }
        files
    }
}
