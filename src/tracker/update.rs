//! The changes that the tracker hands to the committer, and the check that a file's changes join
//! up. With it, a bug stops the lane before it loses or repeats a record.

use foldhash::HashMap;

use crate::progress::{FileState, Position};
use crate::record::{Batch, FileId};

/// A change to one file, whose parts must be committed together or not at all.
#[derive(Debug)]
pub struct Update {
    /// Where the file's last update ended.
    pub from: Checkpoint,
    pub position: Box<Position>,
    pub batch: Option<Batch>,
    pub event: Option<FileEvent>,
    /// The key of the approval under which the file is read.
    pub used_approval: Option<FileId>,
}

impl Update {
    /// For a position that has changed in anything but how far it reaches.
    pub fn in_place(position: Box<Position>) -> Self {
        Self {
            from: Checkpoint::of(&position),
            position,
            batch: None,
            event: None,
            used_approval: None,
        }
    }
}

/// A change of a file's state, for the history and the events topic.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileEvent {
    /// It has finished, failed or been rejected, as its position says.
    Ended,
    Removed,
}

/// The point up to which a file has been accounted for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Checkpoint {
    /// In the file's decompressed content.
    pub offset: u64,
    records: u64,
}

impl Checkpoint {
    pub fn of(position: &Position) -> Self {
        Self { offset: position.offset(), records: position.bookmark.counts.read() }
    }
}

/// A gap or an overlap between two updates of a file.
#[derive(Debug, Clone, thiserror::Error)]
#[error("the updates of {path} have a gap or an overlap: expected {expected:?}, found {found:?}")]
pub struct Discontinuity {
    path: String,
    expected: Checkpoint,
    found: Checkpoint,
}

/// The last checkpoint of each file.
#[derive(Default)]
pub struct Checkpoints(HashMap<FileId, Checkpoint>);

impl Checkpoints {
    pub fn restore(&mut self, position: &Position) {
        // A bucket can have millions of finished objects, and they seldom move again.
        if position.has_inode() || position.state != FileState::Finished {
            self.0.insert(position.id, Checkpoint::of(position));
        } else {
            self.forget(position.id);
        }
    }

    pub fn forget(&mut self, id: FileId) {
        self.0.remove(&id);
    }

    pub fn advance(&mut self, update: &Update) -> Result<(), Discontinuity> {
        let Update { from, position, batch, .. } = update;
        let expect = |expected, found| match expected == found {
            true => Ok(()),
            false => Err(Discontinuity { path: position.path.to_string(), expected, found }),
        };
        expect(self.0.get(&position.id).copied().unwrap_or(*from), *from)?;
        let to = Checkpoint::of(position);
        let expected = match batch {
            Some(batch) => Checkpoint {
                offset: from.offset + batch.input_bytes,
                records: from.records + batch.counts.read(),
            },
            // `start = "end"` and a rewritten trailer move the offset, but past no counted record.
            None => Checkpoint { offset: to.offset, ..*from },
        };
        expect(expected, to)?;
        self.restore(position);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Counts;

    /// Each record has ten bytes.
    fn update(from: u64, to: u64, records_in_batch: u64) -> Update {
        let at = |records| {
            let mut position = Position { inode: 1, ..Position::default() };
            position.bookmark.fingerprint.length = 10 * records;
            position.bookmark.counts.published = records;
            position
        };
        let counts = Counts { published: records_in_batch, ..Counts::default() };
        let batch = Some(Batch { counts, input_bytes: 10 * records_in_batch, ..Batch::default() });
        Update { from: Checkpoint::of(&at(from)), batch, ..Update::in_place(at(to).into()) }
    }

    #[test]
    fn a_gap_an_overlap_and_a_short_batch_are_refused() {
        let mut checkpoints = Checkpoints::default();
        checkpoints.advance(&update(0, 3, 3)).unwrap();
        for wrong in [update(4, 6, 2), update(2, 6, 4), update(3, 6, 2)] {
            assert!(checkpoints.advance(&wrong).is_err());
        }
        checkpoints.advance(&update(3, 6, 3)).unwrap();
    }
}
