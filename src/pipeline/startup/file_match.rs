//! Compares a position with a source's files where inodes say nothing, as in a copy.

use std::io;
use std::sync::Arc;

use foldhash::HashMap;

use crate::pipeline::Pipeline;
use crate::progress::Position;
use crate::reader::{CompareDepth, Comparison, ReadError, Snapshot, compare};
use crate::source::rotation::ancestry;
use crate::source::{Entry, ListingExtent, Source};

/// Fewer bytes than this are too often equal in two files by chance.
pub const MIN_MATCHING_BYTES: u64 = 64 << 10;

/// How well a file matches a position, from the worst match to the best.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum FileMatch {
    Missing,
    Differs,
    /// The file has the same beginning but is shorter, or it was not read.
    MayContinue,
    Continues,
}

/// One listing of a source.
pub struct SourceFiles<'a> {
    pipeline: &'a Pipeline,
    source: &'a dyn Source,
    /// For each path, the file that has it and those that it may have been rotated to.
    by_path: HashMap<Arc<str>, Vec<Entry>>,
    pub errors: Vec<io::Error>,
}

impl<'a> SourceFiles<'a> {
    pub fn list(pipeline: &'a Pipeline, source: &'a dyn Source) -> Self {
        let mut by_path = HashMap::<_, Vec<_>>::default();
        let errors = source.list(ListingExtent::Everything, &mut |entry| {
            let earlier = ancestry(&entry.path).unwrap_or_default();
            for path in earlier.paths().map(Arc::from).chain([entry.path.clone()]) {
                by_path.entry(path).or_default().push(entry.clone());
            }
            true
        });
        Self { pipeline, source, by_path, errors }
    }

    pub fn is_empty(&self) -> bool {
        self.by_path.is_empty()
    }

    pub fn at(&self, path: &str) -> &[Entry] {
        self.by_path.get(path).map_or(&[], Vec::as_slice)
    }

    /// The best match among the file at `path` and its rotations.
    pub fn best_match(&self, path: &str, position: &Position) -> FileMatch {
        let compare_entry = |entry| match compare_with(self.pipeline, self.source, entry, position)
        {
            Ok(Comparison::Continues(_)) => FileMatch::Continues,
            Ok(Comparison::Differs) => FileMatch::Differs,
            Ok(Comparison::Shorter | Comparison::Unfinished) | Err(_) => FileMatch::MayContinue,
        };
        self.at(path).iter().map(compare_entry).max().unwrap_or(FileMatch::Missing)
    }

    /// Like `best_match`, but it fetches no object, since that takes a request for each.
    pub fn quick_match(&self, path: &str, position: &Position) -> FileMatch {
        if !self.source.is_service() {
            return self.best_match(path, position);
        }
        let compare_entry = |entry: &Entry| {
            let is_same = entry.meta.version == position.version;
            if is_same { FileMatch::Continues } else { FileMatch::MayContinue }
        };
        self.at(path).iter().map(compare_entry).max().unwrap_or(FileMatch::Missing)
    }
}

/// The source's file at `path`, if it begins with the bytes read and has `inode`, where that is
/// set.
pub fn find_continuation(
    pipeline: &Pipeline,
    source: &dyn Source,
    path: &str,
    position: &Position,
    inode: Option<u64>,
) -> Option<Entry> {
    source.stat(path).ok()?.filter(|entry| {
        entry.admission.is_selected()
            && inode.is_none_or(|inode| entry.inode == inode)
            && compare_with(pipeline, source, entry, position).is_ok_and(Comparison::continues)
    })
}

fn compare_with(
    pipeline: &Pipeline,
    source: &dyn Source,
    entry: &Entry,
    position: &Position,
) -> Result<Comparison, ReadError> {
    let file = source.open(entry)?;
    let snapshot = Snapshot::new(
        file,
        entry.meta.size,
        position.format_name(),
        &pipeline.conversion.unpacking,
    );
    compare(&snapshot, &position.bookmark, CompareDepth::Windows)
}
