//! Which files of a source to look at when an object is new.

use std::io;

use super::Bucket;
use super::page::may_stand_for_folder;
use crate::source::{ErrorCause, Hint, Marker, split_path};

/// For more files behind one marker, a listing is cheaper than a request for each.
const MAX_MARKED_FILES: usize = 10_000;

impl Bucket {
    pub(super) fn hints_for_object(&self, path: &str) -> Vec<Hint> {
        let marker = self.selection.marker.as_ref();
        // Only a listing tells whether the address names this object or a folder.
        if let Some((single, _)) = &self.single
            && (single == path || marker.is_some_and(|marker| marker.path_for(single) == path))
        {
            return vec![Hint::Everything];
        }
        if !path.starts_with(&self.prefix) || may_stand_for_folder(path) {
            return Vec::new();
        }
        let file = match marker.filter(|marker| marker.matches(split_path(path).1)) {
            None => path.to_owned(),
            Some(marker) => match marker.marked_by(path) {
                Some(file) => file,
                // The listing also reports the error.
                None => {
                    return self.hints_for_marker(marker, path).unwrap_or(vec![Hint::Everything]);
                }
            },
        };
        Vec::from_iter(self.selects(&file).then(|| Hint::Path(file.into())))
    }

    fn hints_for_marker(&self, marker: &Marker, path: &str) -> io::Result<Vec<Hint>> {
        let mut hints = Vec::new();
        self.list_marked(marker, path, |file| {
            hints.push(Hint::Path(file.into()));
            if hints.len() > MAX_MARKED_FILES {
                return Err(ErrorCause::Stopped.error("the marker stands for too many files"));
            }
            Ok(())
        })?;
        Ok(hints)
    }
}
