//! How a position compares with a source's files where inodes say nothing, as in a copy.

use std::io;
use std::sync::Arc;

use foldhash::HashMap;

use crate::progress::Position;
use crate::reader::{CompareDepth, Comparison, ReadError, Snapshot, compare};
use crate::source::rotation::ancestry;
use crate::source::{Entry, ListingExtent, Source};

/// Less than this is too often equal in two files by chance.
pub const MIN_MATCHING_BYTES: u64 = 64 << 10;

/// From the least alike to the most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    Missing,
    Differs,
    /// The file begins alike and ends early, or it was not read.
    MayContinue,
    Continues,
}

/// One listing of a source.
pub struct Files<'a> {
    source: &'a dyn Source,
    /// For each path, the file that has it and those that it may have been rotated to.
    by_path: HashMap<Arc<str>, Vec<Entry>>,
    pub errors: Vec<io::Error>,
}

impl<'a> Files<'a> {
    pub fn list(source: &'a dyn Source) -> Self {
        let mut by_path = HashMap::<_, Vec<_>>::default();
        let errors = source.list(ListingExtent::Everything, &mut |entry| {
            let earlier = ancestry(&entry.path).unwrap_or_default();
            for path in earlier.paths().map(Arc::from).chain([entry.path.clone()]) {
                by_path.entry(path).or_default().push(entry.clone());
            }
            true
        });
        Self { source, by_path, errors }
    }

    pub fn is_empty(&self) -> bool {
        self.by_path.is_empty()
    }

    pub fn at(&self, path: &str) -> &[Entry] {
        self.by_path.get(path).map_or(&[], Vec::as_slice)
    }

    /// That of the most alike among the file at `path` and its rotations.
    pub fn likeness(&self, path: &str, position: &Position) -> Likeness {
        let likeness = |entry| match compare_with(self.source, entry, position) {
            Ok(Comparison::Continues(_)) => Likeness::Continues,
            Ok(Comparison::Differs) => Likeness::Differs,
            Ok(Comparison::Shorter | Comparison::Unfinished) | Err(_) => Likeness::MayContinue,
        };
        self.at(path).iter().map(likeness).max().unwrap_or(Likeness::Missing)
    }

    /// Like `likeness`, but it fetches no object, since that takes a request for each.
    pub fn quick_likeness(&self, path: &str, position: &Position) -> Likeness {
        if !self.source.is_service() {
            return self.likeness(path, position);
        }
        let likeness = |entry: &Entry| {
            let is_same = entry.stamp.version == position.version;
            if is_same { Likeness::Continues } else { Likeness::MayContinue }
        };
        self.at(path).iter().map(likeness).max().unwrap_or(Likeness::Missing)
    }
}

/// The source's file at `path`, if it begins with the bytes read and has `inode`, where that is set.
pub fn find_continuation(
    source: &dyn Source,
    path: &str,
    position: &Position,
    inode: Option<u64>,
) -> Option<Entry> {
    source.stat(path).ok()?.filter(|entry| {
        entry.admission.is_selected()
            && inode.is_none_or(|inode| entry.inode == inode)
            && compare_with(source, entry, position).is_ok_and(Comparison::continues)
    })
}

fn compare_with(
    source: &dyn Source,
    entry: &Entry,
    position: &Position,
) -> Result<Comparison, ReadError> {
    let file = source.open(entry)?;
    compare(&Snapshot::new(&*file, entry.stamp.size), &position.bookmark, CompareDepth::Windows)
}
