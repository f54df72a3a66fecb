//! Records that are out of their file, as dead letters are, converted as if they were in it.

use std::sync::Arc;

use bytes::Bytes;

use super::blocks::{Block, Cutter};
use super::convert::{ReplayResult, convert_each};
use super::decode::Interruption;
use super::{ReadError, ReaderContext};
use crate::format::{CodeUnits, Frame, FrameKind, Input, Layout, Shape};
use crate::record::{Batch, Bookmark, Cursor, Origin, RecordLocation, Span};

/// A record's bytes, without a line end, and where they were. They may hold several records, as
/// when two rows that ran together have been separated.
#[derive(Debug, Clone)]
pub struct DetachedRecord {
    pub location: RecordLocation,
    pub bytes: Bytes,
}

/// Gives the messages of the records that pass, and the result for each record.
pub fn convert_detached(
    context: &ReaderContext,
    origin: &Arc<Origin>,
    layout: &Layout,
    records: &[DetachedRecord],
) -> Result<(Batch, Vec<ReplayResult>), ReadError> {
    let mut cutter = context.cutter(&context.plan(layout, origin)?);
    let blocks: Vec<_> =
        records.iter().map(|record| record.block(&mut cutter, &layout.shape)).collect();
    loop {
        let mut plan = context.plan(layout, origin)?;
        plan.keeps_layout = true;
        match convert_each(&plan, &blocks) {
            Ok(converted) => return Ok(converted),
            Err(Interruption::Halt(_, location, fault)) => {
                return Err(ReadError::Halted(location, fault));
            }
            Err(Interruption::Undecided) => {
                context.types.learn(&plan, blocks.iter(), &context.guesses)?
            }
            Err(Interruption::NewLayout(..)) => unreachable!("the plan keeps its layout"),
        }
    }
}

impl DetachedRecord {
    fn block(&self, cutter: &mut Cutter, shape: &Shape) -> Block {
        let RecordLocation { offset, line } = self.location;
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
