//! Tells whether a `{stem}` marker stands for other files too.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;

use super::folder::Folder;
use crate::source::{Marker, split_path};

/// A folder's names are used for this many times as long as it took to read them. Reading a large
/// folder for each file that leaves it would take time in proportion to the square of its size.
const REUSE_FACTOR: u32 = 10;

/// The names in the folder that was read last, by their marker.
#[derive(Debug, Default)]
pub struct MarkedNames {
    names: HashMap<String, Vec<Arc<str>>>,
    expires: Option<Instant>,
}

impl MarkedNames {
    /// The other paths that have the marker of `path`. They may have gone since.
    pub fn beside(
        &mut self,
        path: &str,
        folder: &Folder,
        marker: &Marker,
    ) -> io::Result<Vec<Arc<str>>> {
        let marker_path = marker.path_for(path);
        let is_known = |paths: &Vec<Arc<str>>| paths.iter().any(|known| **known == *path);
        let is_current = self.expires.is_some_and(|time| Instant::now() < time)
            && self.names.get(&marker_path).is_some_and(is_known);
        if !is_current {
            let began = Instant::now();
            self.names.clear();
            for name in folder.names()? {
                let other = format!("{}{name}", split_path(path).0);
                self.names.entry(marker.path_for(&other)).or_default().push(other.into());
            }
            self.expires = Some(Instant::now() + began.elapsed() * REUSE_FACTOR);
        }
        let paths = self.names.get(&marker_path).into_iter().flatten();
        Ok(paths.filter(|other| ***other != *path).cloned().collect())
    }
}
