//! One block to one batch. This is the only place where a bad record's policy is carried out.

use std::ops::Range;
use std::sync::Arc;

use bumpalo::Bump;

use super::blocks::Block;
use super::decode::{BlockText, Interruption, Record, RowDecoder, check_json};
use super::faults::{Faults, Ruling, WHOLE_RECORD};
use super::plan::FilePlan;
use super::settings::{ConversionSettings, ErrorPolicy};
use super::stages::{Stage, stages};
use super::typed_row::{Action, MixedDates, Scratch, TypedRow};
use crate::format::{FrameKind, Guess, RowKind, decode};
use crate::output::{BadRecord, OutputRecord, OutputType, Unencodable};
use crate::record::{Batch, Destination, Fault, FaultKind, Message, RecordLocation, Span};
use crate::schema::ParseBuffers;

/// Room for a last record that is written before it is known to stay, so that the buffer need not
/// double for it.
const SPARE_BYTES: usize = 4096;

/// A block's batch, and what the block says about the end of its file.
#[derive(Debug)]
pub struct Converted {
    pub batch: Batch,
    /// The count in a trailer.
    pub announced: Option<u64>,
    pub last_record: Option<LastRecord>,
    /// Only `check` fills this.
    pub bad_lines: Vec<BadLine>,
}

/// The line of a bad record, and its faults. The one that decides its policy comes first.
#[derive(Debug, Clone)]
pub struct BadLine {
    /// The archive's member that the line is in. `Reader::check` fills it in.
    pub member: Option<Arc<str>>,
    pub line: u64,
    pub faults: Vec<Fault>,
}

/// The last of a block's frames that is a record.
#[derive(Debug, Clone, Copy)]
pub struct LastRecord {
    pub index: usize,
    /// The count in the block's trailers before it.
    pub announced: Option<u64>,
}

impl From<Batch> for Converted {
    fn from(batch: Batch) -> Self {
        Self { batch, announced: None, last_record: None, bad_lines: Vec::new() }
    }
}

/// Files that were joined end to end have a trailer each.
pub fn add_announced(earlier: Option<u64>, later: Option<u64>) -> Option<u64> {
    earlier.into_iter().chain(later).reduce(u64::saturating_add)
}

/// The outcome of converting one detached record.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ReplayResult {
    /// It became these of the batch's messages.
    Published(Range<usize>),
    /// It is filtered, or it is not a record but a comment, a trailer or the like.
    Skipped,
    /// Nothing of it is among the batch's messages.
    Failed(Fault),
}

pub fn convert(plan: &FilePlan, block: &Block) -> Result<Converted, Interruption> {
    let mut converter = Converter::new(plan, block);
    converter.convert_block(block)?;
    let mut converted = converter.output;
    let batch = &mut converted.batch;
    batch.counts.published = batch.messages.len() as u64;
    batch.counts.dead_lettered = batch.dead_letters.len() as u64;
    let ConversionSettings { shaping, topics, .. } = &*plan.conversion;
    if shaping.tombstone_when.is_some() {
        batch.tombstones =
            batch.messages.iter().filter(|message| message.is_tombstone).count() as u64;
    }
    if !shaping.routes.is_empty() {
        batch.published_by_topic = vec![0; topics.len()];
        batch.messages.iter().for_each(|message| batch.published_by_topic[message.topic()] += 1);
    }
    Ok(converted)
}

/// Gives the counts that `convert` would, and the bad lines. The batch's messages are of no use.
pub fn check(plan: &FilePlan, block: &Block) -> Result<Converted, Interruption> {
    let mut converter = Converter { only_checks: true, ..Converter::new(plan, block) };
    converter.convert_block(block)?;
    let mut checked = converter.output;
    let Batch { counts, messages, .. } = &mut checked.batch;
    counts.published = messages.len() as u64;
    counts.dead_lettered = checked.bad_lines.len() as u64 - counts.dropped - counts.warned;
    Ok(checked)
}

/// Only finds the last record, and any new header. The batch stays empty.
pub fn skip(plan: &FilePlan, block: &Block) -> Result<Converted, Interruption> {
    let block_text = BlockText::new(plan, block);
    let mut decoder = RowDecoder::new(plan);
    let mut tidied = String::new();
    if plan.layout.table().is_some_and(|table| table.header.is_some()) {
        for (index, &frame) in block.frames.iter().enumerate() {
            let record = block_text.record(frame);
            let text = record.readable(plan, &mut tidied).unwrap_or_default();
            decoder.new_header(index, text).map_or(Ok(()), Err)?;
        }
    }
    let is_record = |&frame| {
        let record = block_text.record(frame);
        let Ok(text) = record.readable(plan, &mut tidied) else { return true };
        plan.trailer_count(text).is_none()
            && decoder.decode(text, record.raw) != Ok(RowKind::Skipped)
    };
    let index = block.frames.iter().rposition(is_record);
    let last_record = index.map(|index| LastRecord { index, announced: None });
    Ok(Converted { last_record, ..Batch::new(plan.origin().clone()).into() })
}

/// Many small blocks to one batch, which has no counts. Each block passes whole or not at all.
pub fn convert_each(
    plan: &FilePlan,
    blocks: &[Block],
) -> Result<(Batch, Vec<ReplayResult>), Interruption> {
    // Somebody may have corrected these records.
    let mut converter = Converter { is_own_json: false, ..Converter::new(plan, &Block::default()) };
    let mut results = Vec::with_capacity(blocks.len());
    for block in blocks {
        let before = &converter.output.batch;
        let (bytes, messages) = (before.bytes.len(), before.messages.len());
        converter.convert_block(block)?;
        let batch = &mut converter.output.batch;
        results.push(match batch.dead_letters.drain(..).next() {
            Some(letter) => {
                batch.bytes.truncate(bytes);
                batch.messages.truncate(messages);
                ReplayResult::Failed(letter.fault)
            }
            None if batch.messages.len() == messages => ReplayResult::Skipped,
            None => ReplayResult::Published(messages..batch.messages.len()),
        });
    }
    Ok((converter.output.batch, results))
}

/// What became of one frame.
enum Outcome {
    NotARecord,
    Filtered,
    /// Its message is the last of the batch. The record may still have faults.
    Encoded,
    /// The record has a fault that leaves nothing to publish.
    Bad,
}

struct Converter<'a> {
    plan: &'a FilePlan,
    decoder: RowDecoder<'a>,
    stages: Vec<Box<dyn Stage + 'a>>,
    output: Converted,
    faults: Faults,
    column_buffers: Vec<ParseBuffers>,
    scratch: Scratch,
    arena: Bump,
    /// Each record is JSON that is published as it was written.
    keeps_json: bool,
    /// tailsift has written each record from a row, so it needs no check.
    is_own_json: bool,
    /// Nothing is published, so a message is written only if that could show a fault.
    only_checks: bool,
    shows_lines: bool,
    /// What the headers add to a message's size, apart from the values in the batch.
    header_bytes: usize,
}

impl<'a> Converter<'a> {
    /// The batch has room for the messages of `block`.
    fn new(plan: &'a FilePlan, block: &Block) -> Self {
        let fixed_bytes = plan
            .binding
            .as_ref()
            .map_or(0, |binding| binding.encoder(0).fixed_bytes() + binding.slots.len());
        let mut batch = Batch::new(plan.origin().clone());
        batch.bytes.reserve(block.bytes.len() + block.frames.len() * fixed_bytes + SPARE_BYTES);
        batch.messages.reserve(block.frames.len());
        batch.counts.skipped = block.skipped;
        let stages = stages(&plan.conversion);
        Self {
            plan,
            decoder: RowDecoder::new(plan),
            keeps_json: plan.keeps_json() && !stages.iter().any(|stage| stage.needs_all_values()),
            is_own_json: plan.layout.is_converted(),
            only_checks: false,
            stages,
            output: batch.into(),
            faults: Faults::default(),
            column_buffers: Vec::new(),
            scratch: Scratch::default(),
            arena: Bump::new(),
            shows_lines: plan.conversion.shows_lines(),
            header_bytes: plan.conversion.header_bytes(plan.origin()),
        }
    }

    fn convert_block(&mut self, block: &Block) -> Result<(), Interruption> {
        let mut block_text = BlockText::new(self.plan, block);
        let mut tidied = String::new();
        for (index, &frame) in block.frames.iter().enumerate() {
            let record = block_text.record(frame);
            let location = match self.shows_lines {
                true => block_text.location(&record),
                false => RecordLocation { offset: record.offset, line: 0 },
            };
            let start = self.output.batch.bytes.len();
            let outcome = match record.readable(self.plan, &mut tidied) {
                Ok(text) => {
                    let outcome = self.convert_record(index, text, record.raw, location)?;
                    // A dead letter holds the record as it was before it was tidied.
                    if !self.faults.is_empty() && record.text.as_deref() != Some(text) {
                        self.faults.forget_spans();
                    }
                    outcome
                }
                Err(fault) => self.bad_record(fault),
            };
            match outcome {
                Outcome::NotARecord => {
                    self.output.batch.counts.skipped += 1;
                    continue;
                }
                Outcome::Filtered => self.output.batch.counts.filtered += 1,
                Outcome::Encoded if self.faults.is_empty() => {}
                outcome => {
                    let location = block_text.location(&record);
                    let length = block.overflow.unwrap_or(record.raw.len() as u64);
                    self.apply_policy(outcome, start, &record, location, length)
                        .map_err(|fault| Interruption::Halt(index, location, fault))?;
                }
            }
            self.output.last_record = Some(LastRecord { index, announced: self.output.announced });
        }
        Ok(())
    }

    /// Decodes the frame at `index`, runs the stages on it, and encodes it.
    #[inline]
    fn convert_record(
        &mut self,
        index: usize,
        text: &str,
        raw: &[u8],
        location: RecordLocation,
    ) -> Result<Outcome, Interruption> {
        let output = &self.plan.conversion.output;
        if let Some(count) = self.plan.trailer_count(text) {
            self.output.announced = add_announced(self.output.announced, count);
            return Ok(Outcome::NotARecord);
        }
        let needs_fields = !self.keeps_json || !self.stages.is_empty();
        let kind = match needs_fields {
            true => self.decoder.decode(text, raw),
            false if self.is_own_json => Ok(RowKind::Record),
            false => check_json(text),
        };
        match kind {
            Ok(RowKind::Record) => {}
            Ok(RowKind::Skipped) => return Ok(Outcome::NotARecord),
            Ok(RowKind::Header) => {
                return Err(self.decoder.new_header(index, text).expect("the row is a header"));
            }
            Err(fault) => return Ok(self.bad_record(fault)),
        }
        let is_raw = output.kind == OutputType::Raw && self.plan.layout.container.is_none();
        let written = if is_raw { raw } else { text.as_bytes() };
        let message = match needs_fields {
            true => self.convert_fields(text, written, location)?,
            false => {
                let value = append(written, &mut self.output.batch.bytes);
                Some(Message::new(Destination::Data(0), None, value, location))
            }
        };
        Ok(message.map_or(Outcome::Filtered, |message| self.check_limits(message, text)))
    }

    /// `written` is the record as it is published if nothing changes it. A filtered record gives
    /// no message.
    #[inline]
    fn convert_fields(
        &mut self,
        text: &str,
        written: &[u8],
        location: RecordLocation,
    ) -> Result<Option<Message>, Interruption> {
        let decoded = self.decoder.decoded(text);
        if decoded.is_undecided() {
            return Err(Interruption::Undecided);
        }
        self.arena.reset();
        let value_count = decoded.binding.slots.len() + self.plan.conversion.output.fields.len();
        let Batch { bytes: out, time, .. } = &mut self.output.batch;
        let mut row = TypedRow {
            decoded,
            values: bumpalo::collections::Vec::with_capacity_in(value_count, &self.arena),
            key: None,
            action: Action::Publish,
            topic: 0,
            timestamp: None,
            headers: &[],
            location,
            time,
            faults: &mut self.faults,
            scratch: &mut self.scratch,
            arena: &self.arena,
        };
        if self.keeps_json {
            row.take_inputs();
        } else if let Err(MixedDates(slot)) = row.parse_fields(&mut self.column_buffers) {
            return Err(mixed_dates(self.plan, &decoded.binding.slots[slot].column.name));
        }
        for stage in &self.stages {
            stage.apply(&mut row);
            if row.action == Action::Skip {
                return Ok(None);
            }
        }
        let start = out.len();
        match row.action {
            Action::Tombstone => {}
            _ if self.keeps_json => out.extend_from_slice(written),
            _ if self.only_checks && surely_fits(&row, written, self.header_bytes) => {}
            _ => encode(&mut row, written, out),
        }
        let value = Span::new(start, out.len());
        let key = row.key.map(|key| append(key, out));
        let mut message = Message::new(Destination::Data(row.topic), key, value, location);
        message.is_tombstone = row.action == Action::Tombstone;
        message.set_time(row.timestamp);
        if !row.headers.is_empty() {
            message.header_bytes = append(row.headers, out).range().len() as u32;
        }
        Ok(Some(message))
    }

    /// Checks that its topic accepts `message`.
    #[inline]
    fn check_limits(&mut self, message: Message, text: &str) -> Outcome {
        let topic = &self.plan.conversion.topics[message.topic()];
        if message.key.is_none() && (topic.requires_key || message.is_tombstone) {
            return self.missing_key(text, message.is_tombstone);
        }
        let (size, max_bytes) = (message.size(), topic.max_bytes.saturating_sub(self.header_bytes));
        if size > max_bytes {
            let reason = format!(
                "the message would be {size} bytes, and max_record_bytes or the topic allows \
                 {max_bytes}{}",
                self.plan.remedy_for_size()
            );
            return self.bad_record(Fault::new(FaultKind::TooLarge, reason));
        }
        self.output.batch.messages.push(message);
        Outcome::Encoded
    }

    #[cold]
    fn bad_record(&mut self, fault: Fault) -> Outcome {
        let policy = self.plan.conversion.on_error.without_publishing();
        self.faults.add(WHOLE_RECORD, fault, policy, None);
        Outcome::Bad
    }

    #[cold]
    fn missing_key(&mut self, text: &str, is_tombstone: bool) -> Outcome {
        // An earlier fault may be the reason why the record has no key.
        if !self.faults.allow_publishing() {
            return Outcome::Bad;
        }
        let ConversionSettings { output, on_violation, .. } = &*self.plan.conversion;
        let kind = FaultKind::RuleViolation;
        let (fault, field) = if output.key.is_empty() {
            (Fault::new(kind, "the topic is compacted, so each record needs a key; set key"), None)
        } else {
            let decoded = self.decoder.decoded(text);
            let slot = &decoded.binding.slots[decoded.binding.key[0]];
            let reason = match is_tombstone {
                true => "a valid value is required, since this is the key of a tombstone",
                false => "a value is required, since this is the key and the topic is compacted",
            };
            (Fault::in_column(kind, &slot.column.name, reason), decoded.span(slot.from))
        };
        self.faults.add(WHOLE_RECORD, fault, on_violation.without_publishing(), field);
        Outcome::Bad
    }

    /// Publishes, drops or dead-letters a record with faults, whose message starts at `start`.
    /// Returns the fault if the policy is to fail.
    #[cold]
    fn apply_policy(
        &mut self,
        outcome: Outcome,
        start: usize,
        record: &Record,
        location: RecordLocation,
        length: u64,
    ) -> Result<(), Fault> {
        let Ruling { policy, mut faults } = self.faults.take_ruling();
        if let Fault { column: Some(name), is_declared, .. } = &mut faults[0] {
            let columns = &self.plan.conversion.schema.columns;
            *is_declared = columns.iter().any(|column| column.name == *name);
        }
        // A row whose fields have shifted can have a protected value in any column.
        if self.plan.dead_letters.key.is_some() {
            faults.iter_mut().for_each(Fault::hide_value);
        }
        if self.only_checks {
            self.output.bad_lines.push(BadLine {
                member: None,
                line: location.line,
                faults: faults.clone(),
            });
        }
        let batch = &mut self.output.batch;
        if matches!(outcome, Outcome::Encoded) {
            if policy.publishes() {
                batch.warnings[faults[0].kind] += 1;
                batch.counts.warned += 1;
                return Ok(());
            }
            batch.messages.pop();
        }
        batch.bytes.truncate(start);
        match policy {
            ErrorPolicy::Fail => return Err(faults.swap_remove(0)),
            ErrorPolicy::Drop => {
                batch.dropped[faults[0].kind] += 1;
                batch.counts.dropped += 1;
            }
            _ if self.only_checks => {}
            _ if let Some(container) = self.plan.layout.container
                && record.kind != FrameKind::TooLarge =>
            {
                let raw = &container.own_lines(record.raw);
                let (text, length) = (decode(raw, self.plan.layout.encoding), raw.len() as u64);
                let bad = BadRecord {
                    location,
                    length,
                    checksum: None,
                    raw,
                    text: text.as_deref(),
                    faults: &faults,
                };
                self.plan.dead_letters.add(bad, batch);
            }
            _ => {
                let (raw, text) = (record.raw, record.text.as_deref());
                let shown =
                    text.and_then(|text| self.plan.layout.record_for_letter(text, &mut faults));
                let text = shown.as_deref().or(text);
                let bad =
                    BadRecord { location, length, checksum: None, raw, text, faults: &faults };
                self.plan.dead_letters.add(bad, batch);
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn append(bytes: &[u8], out: &mut Vec<u8>) -> Span {
    out.extend_from_slice(bytes);
    Span::new(out.len() - bytes.len(), out.len())
}

/// Goes on after a value that the output cannot hold, so that all faults are found.
#[inline]
fn encode(row: &mut TypedRow, raw: &[u8], out: &mut Vec<u8>) {
    let (binding, mut next) = (row.decoded.binding, 0);
    loop {
        let encoded = binding.encoder(row.topic).encode(&output_record(row, raw), next, out);
        let Err(Unencodable { index, reason }) = encoded else { return };
        let slot = binding.published.as_ref().map_or(index, |slots| slots[index]);
        next = if row.add_encoding_fault(slot, reason) { index } else { index + 1 };
    }
}

#[inline(always)]
fn output_record<'a>(row: &'a TypedRow, raw: &'a [u8]) -> OutputRecord<'a> {
    let values = match &row.decoded.binding.published {
        None => &row.values[..],
        Some(slots) => row.arena.alloc_slice_fill_iter(slots.iter().map(|&slot| row.values[slot])),
    };
    OutputRecord { values, rescued: &row.faults.rescued, raw }
}

#[inline]
fn surely_fits(row: &TypedRow, raw: &[u8], header_bytes: usize) -> bool {
    let value_bytes = row.decoded.binding.encoder(row.topic).max_bytes(&output_record(row, raw));
    let other_bytes = row.key.map_or(0, <[u8]>::len) + row.headers.len() + header_bytes;
    let max_bytes = row.decoded.plan.conversion.topics[usize::from(row.topic)].max_bytes;
    value_bytes.is_some_and(|bytes| bytes + other_bytes <= max_bytes)
}

/// The new layout applies from the block's first frame: the dates above have not been published
/// yet, and are as doubtful.
#[cold]
fn mixed_dates(plan: &FilePlan, column: &str) -> Interruption {
    let mut layout = plan.layout.clone();
    layout.mixed_dates.push(column.into());
    Interruption::NewLayout(0, Box::new(layout), Some(Guess::MixedDates(column.into())))
}
