//! Checks that a file's updates join up, so that a bug stops the lane before it loses or repeats
//! a record.

use foldhash::HashMap;

use super::Update;
use crate::progress::{FileState, Position};
use crate::record::FileId;

/// How far a file has been accounted for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Checkpoint {
    /// In the file's decompressed content.
    offset: u64,
    records: u64,
}

impl Checkpoint {
    pub fn of(position: &Position) -> Self {
        Self { offset: position.offset(), records: position.bookmark.counts.read() }
    }

    pub fn offset(self) -> u64 {
        self.offset
    }
}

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
    use crate::record::{Batch, Counts};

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
        Update { from: Checkpoint::of(&at(from)), position: at(to).into(), batch, event: None }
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
