//! A snapshot of the tracks that a file without one may continue or be a copy of.
//!
//! A job compares the file with it. The answer counts only if the same snapshot could still be
//! taken when the job ends.

use std::sync::Arc;

use jiff::Timestamp;

use crate::progress::Position;
use crate::record::FileId;
use crate::source::rotation::Ancestry;
use crate::source::{SourceFile, split_path};

/// A track as it was when an identification began.
#[derive(Clone)]
pub struct Relative {
    pub position: Box<Position>,
    pub inode: u64,
    pub handle: Option<Arc<dyn SourceFile>>,
    pub is_attached: bool,
    pub is_busy: bool,
    pub is_queued: bool,
    pub is_draining: bool,
    pub is_searched_for: bool,
    pub is_verified: bool,
    /// It was read to the end that it had when it was last seen.
    pub is_exhausted: bool,
}

/// A path of which the file may be a copy.
pub struct Original {
    pub path: String,
    pub track: Option<Relative>,
    /// It has no track, but may get one.
    pub is_undecided: bool,
    /// A file there that was modified from this time on is a generation of a log that is read.
    pub generation_since: Option<Timestamp>,
}

/// The tracks and paths that one file is compared with.
#[derive(Default)]
pub struct Relatives {
    /// The file is read as a new one if it continues no position.
    pub would_be_read: bool,
    /// Nothing if the name shows no rotation or compression that matters.
    pub ancestry: Option<Ancestry>,
    /// Tracks with the file's inode that may still have it under another name.
    pub other_names: Vec<Relative>,
    /// Tracks with its inode that it may continue, the likeliest first.
    pub owners: Vec<Relative>,
    pub originals: Vec<Original>,
    /// Tracks at the paths that rotation may have taken it from.
    pub generations: Vec<Relative>,
    /// Plain files in any folder from which an archive or a rotated copy may have been made.
    pub same_stem: Vec<Relative>,
    /// A detached track has its path.
    pub has_predecessor: bool,
    /// A track holds its inode open.
    pub is_held_open: bool,
}

impl Relatives {
    pub fn all(&self) -> impl Iterator<Item = &Relative> {
        let originals = self.originals.iter().filter_map(|original| original.track.as_ref());
        let lists = [&self.other_names, &self.owners, &self.generations, &self.same_stem];
        lists.into_iter().flatten().chain(originals)
    }

    pub fn find(&self, id: FileId) -> Option<&Relative> {
        self.all().find(|relative| relative.position.id == id)
    }

    /// Whether the path alone decides.
    pub fn is_empty(&self) -> bool {
        self.originals.is_empty() && self.all().next().is_none()
    }

    /// Whether an answer that was found for `self` holds for `now` too. A position that has only
    /// moved on changes no answer except that it continues, or else a busy log would make each
    /// comparison of its archives void.
    pub fn still_holds(&self, now: &Self) -> bool {
        fn compared_fields(relative: &Relative) -> impl PartialEq {
            let Relative { position, inode, is_attached, handle, .. } = relative;
            let Position { id, path, superseded, leaving, .. } = &**position;
            let without_records = (!position.has_records()).then_some(handle.is_some());
            (id, path, superseded, leaving, inode, is_attached, without_records)
        }
        self.would_be_read == now.would_be_read
            && self.has_predecessor == now.has_predecessor
            && self.all().map(compared_fields).eq(now.all().map(compared_fields))
    }

    /// A track whose first records may have been sent since the snapshot, without a report so far.
    pub fn unreported(&self) -> Option<FileId> {
        let is_unreported = |track: &&Relative| track.is_busy && !track.position.has_records();
        self.all().find(is_unreported).map(|track| track.position.id)
    }
}

/// Whether the name is surely a rotation name of a file that a position is or was in, whatever
/// the folders are.
pub fn is_rotation_of(ancestry: &Ancestry, position: &Position) -> bool {
    let name = |path| split_path(path).1;
    let is_named =
        |log| [&position.path, position.first_path()].iter().any(|own| name(own) == name(log));
    ancestry.live_log().is_some_and(is_named)
}
