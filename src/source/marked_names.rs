//! Tells whether a `{stem}` marker stands for other files too.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;

use super::{Marker, split_path};

/// A folder's names are used for this many times as long as it took to read them. Reading a large
/// folder for each file that leaves it would take time in proportion to the square of its size.
const REUSE_FACTOR: u32 = 10;

/// The names in the folders that were read recently.
#[derive(Debug, Default)]
pub struct MarkedNames(HashMap<String, Names>);

#[derive(Debug)]
struct Names {
    by_marker: HashMap<String, Vec<Arc<str>>>,
    expires: Instant,
}

impl MarkedNames {
    /// The other paths that have the marker of `path`. They may have gone since.
    pub fn beside(
        &mut self,
        path: &str,
        marker: &Marker,
        read_folder: impl FnOnce() -> io::Result<Vec<String>>,
    ) -> io::Result<Vec<Arc<str>>> {
        let marker_path = marker.path_for(path);
        let is_known = |paths: &Vec<Arc<str>>| paths.iter().any(|known| **known == *path);
        let (folder_path, began) = (split_path(path).0, Instant::now());
        self.0.retain(|_, names| began < names.expires);
        let known = self.0.get(folder_path).and_then(|names| names.by_marker.get(&marker_path));
        if !known.is_some_and(is_known) {
            let mut by_marker = HashMap::<_, Vec<_>>::default();
            for name in read_folder()? {
                let other = format!("{folder_path}{name}");
                by_marker.entry(marker.path_for(&other)).or_default().push(other.into());
            }
            let expires = Instant::now() + began.elapsed() * REUSE_FACTOR;
            self.0.insert(folder_path.into(), Names { by_marker, expires });
        }
        let paths = self.0[folder_path].by_marker.get(&marker_path).into_iter().flatten();
        Ok(paths.filter(|other| ***other != *path).cloned().collect())
    }
}
