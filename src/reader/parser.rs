//! A block's frames to text, and a record's text to fields that are bound to columns.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashMap;

use super::convert::Interruption;
use super::cutter::Block;
use super::plan::{Binding, FilePlan, Provenance, Slot};
use crate::format::{
    CodeUnits, Fields, Frame, FrameKind, Guess, LineCounter, MAX_FRAME_BYTES, Row, Shape, Splitter,
    decode, undecodable,
};
use crate::record::{Fault, FaultKind, Field, RecordLocation, Span};
use crate::schema::{ColumnProfile, json};

/// JSON records with ever new keys must not grow the cache of bindings without end.
const MAX_CACHED_KEY_BYTES: usize = 64 << 10;

/// Gives each frame of a block its bytes, its text and its place.
pub struct Decoder<'a> {
    plan: &'a FilePlan,
    block: &'a Block,
    units: CodeUnits<'a>,
    /// The whole block, if it is all valid UTF-8. Checking it at once is faster.
    text: Option<&'a str>,
    counter: LineCounter,
}

pub struct Record<'a> {
    pub raw: &'a [u8],
    /// Nothing if `raw` does not decode.
    pub text: Option<Cow<'a, str>>,
    pub kind: FrameKind,
    pub offset: u64,
}

impl<'a> Decoder<'a> {
    pub fn new(plan: &'a FilePlan, block: &'a Block) -> Self {
        let encoding = plan.layout.encoding;
        let text = (encoding == encoding_rs::UTF_8)
            .then(|| simdutf8::basic::from_utf8(&block.bytes).ok())
            .flatten();
        let counter = LineCounter::new(block.start.cursor.lines, block.start.cursor.after_cr);
        Self { plan, block, units: CodeUnits::of(&block.bytes, encoding), text, counter }
    }

    #[inline]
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
        Record {
            raw,
            text,
            kind: frame.kind,
            offset: self.block.start.cursor.offset + (units.start * width) as u64,
        }
    }

    /// Frames must be asked for in order.
    pub fn place(&mut self, record: &Record) -> RecordLocation {
        self.counter.advance(
            &self.units.bytes,
            (record.offset - self.block.start.cursor.offset) as usize / self.units.width,
        );
        RecordLocation { offset: record.offset, line: self.counter.lines + 1 }
    }
}

impl Record<'_> {
    /// The text to split, if the record can be split at all.
    #[inline]
    pub fn readable<'a>(
        &'a self,
        plan: &FilePlan,
        scratch: &'a mut String,
    ) -> Result<&'a str, Fault> {
        let (kind, message) = match (self.kind, self.text.as_deref()) {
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

#[inline]
fn tidy_json<'a>(
    text: &'a str,
    plan: &FilePlan,
    scratch: &'a mut String,
) -> Result<&'a str, Fault> {
    // Files that were joined end to end have byte-order marks in the middle.
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    if plan.layout.shape == Shape::Jsonl || memchr::memchr2(b'\n', b'\r', text.as_bytes()).is_none()
    {
        return Ok(text);
    }
    // Taking out spaces could make bad JSON good, so it is checked first.
    Splitter::check_object(text).map(|_| json::on_one_line(text, scratch))
}

/// A column whose type is still to be inferred has a value.
pub struct Undecided;

/// Holds the fields of one record at a time.
pub struct Parser<'a> {
    plan: &'a FilePlan,
    splitter: Splitter,
    fields: Fields,
    binding: Option<Arc<Binding>>,
    /// For JSON: the keys that `binding` is for, and the bindings for keys seen earlier.
    signature: Option<String>,
    cache: HashMap<String, Arc<Binding>>,
    cached_bytes: usize,
}

impl<'a> Parser<'a> {
    pub fn new(plan: &'a FilePlan) -> Self {
        let (splitter, binding) = (plan.splitter(), plan.binding.clone());
        Self {
            plan,
            splitter,
            fields: Fields::default(),
            binding,
            signature: None,
            cache: HashMap::default(),
            cached_bytes: 0,
        }
    }

    #[inline]
    pub fn parse(&mut self, text: &str, raw: &[u8]) -> Result<Row, Fault> {
        let row = self.splitter.split(text, raw, &mut self.fields)?;
        if self.plan.binding.is_none()
            && row == Row::Record
            && self.signature.as_deref() != Some(self.fields.signature())
        {
            self.rebind()?;
        }
        Ok(if row == Row::Header && self.plan.keeps_layout { Row::Skipped } else { row })
    }

    /// The interruption for the frame at `index`, if its `text` is a new header.
    pub fn new_header(&mut self, index: usize, text: &str) -> Option<Interruption> {
        let layout = self.plan.layout.with_header(self.splitter.new_header(text)?);
        // A `#Fields:` line leaves no doubt.
        let guess =
            layout.table().is_some_and(|table| !table.has_directives).then_some(Guess::NewHeader);
        Some(Interruption::NewLayout(index, Box::new(layout), guess))
    }

    /// Parses the first `most` frames, and shows `visit` each record's text. Returns how many
    /// records could not be parsed, or stops at a new header.
    pub fn visit(
        &mut self,
        block: &Block,
        most: usize,
        mut visit: impl FnMut(&Self, &str),
    ) -> Result<u64, Interruption> {
        let (plan, mut tidied, mut refused) = (self.plan, String::new(), 0);
        let decoder = Decoder::new(plan, block);
        for (index, &frame) in block.frames.iter().take(most).enumerate() {
            let record = decoder.record(frame);
            match record.readable(plan, &mut tidied) {
                Ok(text) if plan.conversion.format.trailer_count(text).is_some() => {}
                Ok(text) => match self.parse(text, record.raw) {
                    Ok(Row::Record) => visit(self, text),
                    Ok(Row::Skipped) => {}
                    Ok(Row::Header) => self.new_header(index, text).map_or(Ok(()), Err)?,
                    Err(_) => refused += 1,
                },
                Err(_) => refused += 1,
            }
        }
        Ok(refused)
    }

    fn rebind(&mut self) -> Result<(), Fault> {
        let signature = self.fields.signature();
        if !self.cache.contains_key(signature) {
            if self.cached_bytes > MAX_CACHED_KEY_BYTES {
                (self.cache, self.cached_bytes) = Default::default();
            }
            self.cache.insert(signature.into(), Arc::new(self.plan.bind(&self.fields.keys()?)?));
            self.cached_bytes += signature.len();
        }
        self.binding = self.cache.get(signature).cloned();
        signature.clone_into(self.signature.get_or_insert_default());
        Ok(())
    }

    /// The binding of the record that was parsed last.
    #[inline]
    pub fn binding(&self) -> &Binding {
        self.binding.as_deref().expect("a record was parsed")
    }

    #[inline(always)]
    pub fn field<'r>(&'r self, from: Provenance, text: &'r str) -> Field<'r> {
        match from {
            Provenance::Field(index) => self.fields.get(index, text),
            Provenance::Path(index) => {
                self.plan.path_fields[index].1.as_deref().map_or(Field::Absent, Field::Text)
            }
            Provenance::Nowhere => Field::Absent,
        }
    }

    #[inline(always)]
    pub fn decided_field<'r>(&'r self, slot: &Slot, text: &'r str) -> Result<Field<'r>, Undecided> {
        let field = self.field(slot.from, text);
        if slot.is_undecided && ColumnProfile::is_evidence(field, &self.plan.reading) {
            return Err(Undecided);
        }
        Ok(field)
    }

    /// Where a field is in its record's text, if it stands there as it is.
    pub fn span(&self, from: Provenance) -> Option<Span> {
        if let Provenance::Field(index) = from { self.fields.span(index) } else { None }
    }
}
