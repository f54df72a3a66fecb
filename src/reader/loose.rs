//! Records that are out of their file, as dead letters are, converted as if they were in it.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::convert::{Interruption, convert_apart};
use super::cutter::{Block, Cutter};
use super::plan::FilePlan;
use super::{ReadError, ReaderContext};
use crate::format::{CodeUnits, Frame, FrameKind, Input, Layout, Shape};
use crate::record::{Batch, Bookmark, Cursor, Fault, Origin, RecordLocation, Span};

/// A record's bytes, without a line end, and where they were. They may hold several records, as
/// when two rows that ran together have been parted.
#[derive(Debug, Clone)]
pub struct DetachedRecord {
    pub place: RecordLocation,
    pub bytes: Bytes,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ReplayResult {
    /// As these of the batch's messages.
    Published(Range<usize>),
    /// It is not a record, but a comment, a trailer or the like.
    Skipped,
    /// Nothing of it is among the batch's messages.
    Refused(Fault),
}

impl ReaderContext {
    /// The messages of those that pass, and the fate of each.
    pub fn convert_loose(
        &self,
        origin: &Arc<Origin>,
        layout: &Layout,
        records: &[DetachedRecord],
    ) -> Result<(Batch, Vec<ReplayResult>), ReadError> {
        let new_plan = || self.plan(layout, origin).map(FilePlan::for_loose_records);
        let mut plan = new_plan()?;
        let mut cutter = self.cutter(&plan);
        let blocks: Vec<_> =
            records.iter().map(|record| record.block(&mut cutter, &layout.shape)).collect();
        loop {
            match convert_apart(&plan, &blocks) {
                Ok(converted) => return Ok(converted),
                Err(Interruption::Halt(_, place, fault)) => {
                    return Err(ReadError::Halted(place, fault));
                }
                Err(Interruption::Undecided) => {
                    self.types.learn(&plan, blocks.iter(), &self.guesses)?;
                    plan = new_plan()?;
                }
                Err(Interruption::NewLayout(..)) => unreachable!("the plan keeps its layout"),
            }
        }
    }
}

impl DetachedRecord {
    fn block(&self, cutter: &mut Cutter, shape: &Shape) -> Block {
        let RecordLocation { offset, line } = self.place;
        let cursor = Cursor { offset, lines: line.saturating_sub(1), ..Cursor::default() };
        let units = CodeUnits::of(&self.bytes, cutter.encoding).bytes;
        let frames = match shape {
            // The framer would look for the document that was round the record.
            Shape::Json => vec![Frame { span: Span::new(0, units.len()), kind: FrameKind::Record }],
            _ => cutter.framer.frame(&units, &cursor, Input::Sealed, usize::MAX).frames,
        };
        let start = Bookmark { cursor, ..Bookmark::default() };
        Block { bytes: self.bytes.clone(), frames, start, ..Block::default() }
    }
}
