//! From a block's frames to text, and from a record's text to fields, by the format's decoder.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashMap;

use super::blocks::Block;
use super::plan::{Binding, FieldSource, FilePlan};
use crate::format::{
    CodeUnits, Container, Decoder, Frame, FrameKind, Guess, Layout, LineCounter, MAX_FRAME_BYTES,
    Row, RowKind, Shape, check_json_object, decode, read_row_fault, undecodable,
};
use crate::record::{Fault, FaultKind, Field, RecordLocation, Span};
use crate::schema::{ColumnProfile, json};

/// JSON records with ever new keys must not grow the cache of bindings without end.
const MAX_CACHED_KEY_BYTES: usize = 64 << 10;

/// The reason why a block could not be converted as a whole.
#[derive(Debug)]
pub enum Interruption {
    /// A column whose type is still to be inferred has a value.
    Undecided,
    /// The frame at this index is bad, and the policy is to fail.
    Halt(usize, RecordLocation, Fault),
    /// The frames from this index on are to be read under another layout.
    NewLayout(usize, Box<Layout>, Option<Guess>),
}

/// A block, seen as text. It gives each frame its bytes, its text and its location.
pub struct BlockText<'a> {
    plan: &'a FilePlan,
    block: &'a Block,
    units: CodeUnits<'a>,
    /// The whole block, if it is all valid UTF-8. Checking it at once is faster.
    text: Option<&'a str>,
    counter: LineCounter,
}

/// The bytes and the text of one frame.
pub struct Record<'a> {
    pub raw: &'a [u8],
    /// It is `None` if `raw` does not decode.
    pub text: Option<Cow<'a, str>>,
    pub kind: FrameKind,
    pub offset: u64,
}

impl<'a> BlockText<'a> {
    pub fn new(plan: &'a FilePlan, block: &'a Block) -> Self {
        let encoding = plan.layout.encoding;
        let text = (encoding == encoding_rs::UTF_8)
            .then(|| simdutf8::basic::from_utf8(&block.bytes).ok())
            .flatten();
        let counter = LineCounter::new(block.start.cursor.lines, block.start.cursor.after_cr);
        Self { plan, block, units: CodeUnits::of(&block.bytes, encoding), text, counter }
    }

    #[inline(always)]
    pub fn record(&self, frame: Frame) -> Record<'a> {
        let (units, width) = (frame.span.range(), self.units.width);
        // Half a code unit at the end of a file belongs to the last record, and spoils it.
        let end = if units.end == self.units.bytes.len() {
            self.block.bytes.len()
        } else {
            units.end * width
        };
        let raw = &self.block.bytes[units.start * width..end];
        let text = match self.text {
            Some(text) => text.get(units.clone()).map(Cow::Borrowed),
            // The kept part of a record may end inside a character.
            None if frame.kind == FrameKind::TooLarge => {
                (0..4).find_map(|cut| decode(&raw[..raw.len() - cut], self.plan.layout.encoding))
            }
            None => decode(raw, self.plan.layout.encoding),
        };
        let offset = self.block.start.cursor.offset + (units.start * width) as u64;
        Record { raw, text, kind: frame.kind, offset }
    }

    /// Frames must be asked for in order.
    pub fn location(&mut self, record: &Record) -> RecordLocation {
        let start = (record.offset - self.block.start.cursor.offset) as usize;
        self.counter.advance(&self.units.bytes, start / self.units.width);
        RecordLocation { offset: record.offset, line: self.counter.lines + 1 }
    }
}

impl Record<'_> {
    /// The text to split, if the record can be split at all.
    #[inline(always)]
    pub fn readable<'a>(
        &'a self,
        plan: &FilePlan,
        scratch: &'a mut String,
    ) -> Result<&'a str, Fault> {
        let (kind, message) = match (self.kind, self.text.as_deref()) {
            (FrameKind::Record, _) if let Some(container) = plan.layout.container => {
                return program_output(container, self.raw, plan, scratch);
            }
            (FrameKind::Record, Some(text)) if plan.layout.is_json() => {
                return tidy_json(text, plan, scratch);
            }
            (FrameKind::Record, Some(text)) => return Ok(text),
            (FrameKind::Record, None) => {
                (FaultKind::InvalidEncoding, undecodable(plan.layout.encoding))
            }
            (FrameKind::BadQuoting, _) => {
                (FaultKind::BadQuoting, "a quoted field is not closed properly".into())
            }
            (FrameKind::Split, _) => (
                FaultKind::SplitRecord,
                "the line was continued after its beginning had been taken as a record".into(),
            ),
            (FrameKind::TooLarge, _) => (
                FaultKind::TooLarge,
                format!(
                    "the record is over {} MiB, which is the limit{}",
                    MAX_FRAME_BYTES >> 20,
                    plan.remedy_for_size()
                ),
            ),
        };
        Err(Fault::new(kind, message))
    }
}

/// The parts of a line are joined before they are decoded, since one may end inside a character.
#[inline(never)]
fn program_output<'a>(
    container: Container,
    frame: &[u8],
    plan: &FilePlan,
    scratch: &'a mut String,
) -> Result<&'a str, Fault> {
    let (mut bytes, encoding) = (std::mem::take(scratch).into_bytes(), plan.layout.encoding);
    bytes.clear();
    container.write_output(frame, &mut bytes)?;
    let text = match encoding == encoding_rs::UTF_8 {
        true => String::from_utf8(bytes).ok(),
        false => decode(&bytes, encoding).map(Cow::into_owned),
    };
    *scratch = text.ok_or_else(|| Fault::new(FaultKind::InvalidEncoding, undecodable(encoding)))?;
    Ok(scratch)
}

#[inline]
fn tidy_json<'a>(
    text: &'a str,
    plan: &FilePlan,
    scratch: &'a mut String,
) -> Result<&'a str, Fault> {
    if plan.layout.is_converted()
        && let Some(fault) = read_row_fault(text)
    {
        return Err(fault);
    }
    // Files that were joined end to end have byte-order marks in the middle.
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    if plan.layout.shape == Shape::Jsonl
        || is_blank(text)
        || memchr::memchr2(b'\n', b'\r', text.as_bytes()).is_none()
    {
        return Ok(text);
    }
    // Taking out spaces could make bad JSON good, so it is checked first.
    check_json_object(text).map(|()| json::on_one_line(text, scratch))
}

#[inline]
fn is_blank(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b' ' | b'\t' | b'\x1a'))
}

/// Checks a JSON record whose fields nobody needs.
pub fn check_json(text: &str) -> Result<RowKind, Fault> {
    if is_blank(text) {
        return Ok(RowKind::Skipped);
    }
    check_json_object(text).map(|()| RowKind::Record)
}

/// A format's decoder, with the row that it decoded last and the binding of that row.
pub struct RowDecoder<'a> {
    plan: &'a FilePlan,
    decoder: Box<dyn Decoder>,
    row: Row,
    binding: Option<Arc<Binding>>,
    /// For JSON: the keys that `binding` is for, and the bindings for keys seen earlier.
    signature: Option<String>,
    cache: HashMap<String, Arc<Binding>>,
    cached_bytes: usize,
}

impl<'a> RowDecoder<'a> {
    pub fn new(plan: &'a FilePlan) -> Self {
        Self {
            plan,
            decoder: plan.decoder(),
            row: Row::default(),
            binding: plan.binding.clone(),
            signature: None,
            cache: HashMap::default(),
            cached_bytes: 0,
        }
    }

    #[inline(always)]
    pub fn decode(&mut self, text: &str, raw: &[u8]) -> Result<RowKind, Fault> {
        if is_blank(text) {
            return Ok(RowKind::Skipped);
        }
        self.row.clear();
        let kind = self.decoder.decode(text, raw, &mut self.row)?;
        if self.plan.binding.is_none()
            && kind == RowKind::Record
            && self.signature.as_deref() != Some(self.row.signature())
        {
            self.rebind()?;
        }
        Ok(if kind == RowKind::Header && self.plan.keeps_layout { RowKind::Skipped } else { kind })
    }

    /// The interruption for the frame at `index`, if its `text` is a new header.
    pub fn new_header(&mut self, index: usize, text: &str) -> Option<Interruption> {
        let layout = self.plan.layout.with_header(self.decoder.new_header(text)?);
        // A `#Fields:` line leaves no doubt.
        let guess =
            layout.table().is_some_and(|table| !table.has_directives).then_some(Guess::NewHeader);
        Some(Interruption::NewLayout(index, Box::new(layout), guess))
    }

    /// Decodes up to `max_frames` frames, and shows `visit` each record. Returns how many
    /// records could not be decoded, or stops at a new header.
    pub fn visit(
        &mut self,
        block: &Block,
        max_frames: usize,
        mut visit: impl FnMut(DecodedRow),
    ) -> Result<u64, Interruption> {
        let (plan, mut tidied, mut bad) = (self.plan, String::new(), 0);
        let block_text = BlockText::new(plan, block);
        for (index, &frame) in block.frames.iter().take(max_frames).enumerate() {
            let record = block_text.record(frame);
            match record.readable(plan, &mut tidied) {
                Ok(text) if plan.trailer_count(text).is_some() => {}
                Ok(text) => match self.decode(text, record.raw) {
                    Ok(RowKind::Record) => visit(self.decoded(text)),
                    Ok(RowKind::Skipped) => {}
                    Ok(RowKind::Header) => self.new_header(index, text).map_or(Ok(()), Err)?,
                    Err(_) => bad += 1,
                },
                Err(_) => bad += 1,
            }
        }
        Ok(bad)
    }

    fn rebind(&mut self) -> Result<(), Fault> {
        let signature = self.row.signature();
        let binding = match self.cache.get(signature) {
            Some(binding) => binding.clone(),
            None => {
                let binding = Arc::new(self.plan.bind(&self.row.keys()?)?);
                // A full cache stays, since it lasts for only one block.
                if self.cached_bytes < MAX_CACHED_KEY_BYTES {
                    self.cache.insert(signature.into(), binding.clone());
                    self.cached_bytes += signature.len();
                }
                binding
            }
        };
        self.binding = Some(binding);
        signature.clone_into(self.signature.get_or_insert_default());
        Ok(())
    }

    /// The record that was decoded last, from `text`.
    #[inline]
    pub fn decoded<'r>(&'r self, text: &'r str) -> DecodedRow<'r> {
        let binding = self.binding.as_deref().expect("a record was decoded");
        DecodedRow { plan: self.plan, binding, row: &self.row, text }
    }
}

/// The fields of one record, bound to columns.
#[derive(Clone, Copy)]
pub struct DecodedRow<'a> {
    pub plan: &'a FilePlan,
    pub binding: &'a Binding,
    row: &'a Row,
    text: &'a str,
}

impl<'a> DecodedRow<'a> {
    #[inline(always)]
    pub fn field(self, from: FieldSource) -> Field<'a> {
        match from {
            FieldSource::Field(index) => self.row.get(index, self.text),
            FieldSource::Path(index) => {
                self.plan.path_fields[index].1.as_deref().map_or(Field::Absent, Field::Text)
            }
            FieldSource::Nowhere => Field::Absent,
        }
    }

    /// Whether a column whose type is still to be inferred has a value.
    #[inline(always)]
    pub fn is_undecided(self) -> bool {
        let has_value = |&from| ColumnProfile::is_evidence(self.field(from), &self.plan.syntax);
        self.binding.undecided.iter().any(has_value)
    }

    /// Where a field is in its record's text, if it stands there as it is.
    pub fn span(self, from: FieldSource) -> Option<Span> {
        match from {
            FieldSource::Field(index) if self.plan.layout.container.is_none() => {
                self.row.span(index)
            }
            _ => None,
        }
    }
}
