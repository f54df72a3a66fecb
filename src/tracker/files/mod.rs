//! What the tracker knows about the files of its source.

mod finished_objects;
mod listing;
mod relatives;
mod track;
mod tracks;
mod untracked;

pub use finished_objects::FinishedObjects;
pub use listing::{AbsenceCheck, Listing};
pub use relatives::{Original, Relative, Relatives, is_rotation_of};
pub use track::{Attachment, CommittedPart, Hole, OpenFile, Phase, ReadState, Skip, Step, Track};
pub use tracks::Tracks;
pub use untracked::{UntrackedFile, UntrackedFiles};
