//! One block to one batch. This is the only place where `on_error` is applied.

use super::cutter::Block;
use super::faults::Faults;
use super::parser::{Decoder, Parser, Record, Undecided};
use super::plan::{Binding, FilePlan, Slot};
use super::{ColumnStats, ConversionSettings, ErrorPolicy, ReplayResult};
use crate::format::{Guess, Layout, Row, Splitter};
use crate::output::{BadRecord, OutputType, json};
use crate::record::{Batch, Fault, FaultKind, Field, Message, RecordLocation, Span, Value};
use crate::schema::{self, ParseBuffers, TypeMismatch};

/// Room for the facts in headers, apart from the path and the node.
const HEADER_BYTES: usize = 200;
/// Room for a last record that is written before it is known to stay, so that the buffer need not
/// double for it.
const SPARE_BYTES: usize = 4096;

#[derive(Debug)]
pub struct Converted {
    pub batch: Batch,
    /// The count in a trailer.
    pub announced: Option<u64>,
    pub last_record: Option<LastRecord>,
    /// Empty, unless the block was surveyed instead.
    pub survey: ColumnStats,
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
        Self { batch, announced: None, last_record: None, survey: ColumnStats::default() }
    }
}

/// Files that were joined end to end have a trailer each.
pub fn add_announced(earlier: Option<u64>, later: Option<u64>) -> Option<u64> {
    earlier.into_iter().chain(later).reduce(u64::saturating_add)
}

/// Why a block could not be converted as a whole.
#[derive(Debug)]
pub enum Interruption {
    /// A column whose type is still to be inferred has a value.
    Undecided,
    /// The frame at this index is bad, and the policy is to fail.
    Halt(usize, RecordLocation, Fault),
    /// The frames from this index on are to be read under another layout.
    NewLayout(usize, Box<Layout>, Option<Guess>),
}

/// Why a record was not converted.
enum Pause {
    Undecided,
    Header,
    /// The slot at this index has a date with day and month in the other order.
    MixedDates(usize),
}

impl From<Undecided> for Pause {
    fn from(_: Undecided) -> Self {
        Self::Undecided
    }
}

pub type Conversion = Result<Converted, Interruption>;

pub fn convert(plan: &FilePlan, block: &Block) -> Conversion {
    let mut converter = Converter::new(plan, block);
    converter.convert_frames()?;
    let Converter { mut batch, announced, last_record, .. } = converter;
    batch.counts.published = batch.messages.len() as u64;
    batch.counts.dead_lettered = batch.rejects.len() as u64;
    Ok(Converted { announced, last_record, ..batch.into() })
}

/// Only finds the last record, and any new header. The batch stays empty.
pub fn skip(plan: &FilePlan, block: &Block) -> Conversion {
    let decoder = Decoder::new(plan, block);
    let mut parser = Parser::new(plan);
    let mut tidied = String::new();
    if plan.layout.table().is_some_and(|table| table.header.is_some()) {
        for (index, &frame) in block.frames.iter().enumerate() {
            let record = decoder.record(frame);
            let text = record.readable(plan, &mut tidied).unwrap_or_default();
            parser.new_header(index, text).map_or(Ok(()), Err)?;
        }
    }
    let is_record = |&frame| {
        let record = decoder.record(frame);
        let Ok(text) = record.readable(plan, &mut tidied) else { return true };
        plan.conversion.format.trailer_count(text).is_none()
            && parser.parse(text, record.raw) != Ok(Row::Skipped)
    };
    let index = block.frames.iter().rposition(is_record);
    let last_record = index.map(|index| LastRecord { index, announced: None });
    Ok(Converted { last_record, ..Batch::new(plan.envelope.origin.clone()).into() })
}

/// Many small blocks to one batch, which has no counts. Each block passes whole or not at all.
pub fn convert_apart(
    plan: &FilePlan,
    blocks: &[Block],
) -> Result<(Batch, Vec<ReplayResult>), Interruption> {
    let (nothing, mut fates) = (Block::default(), Vec::with_capacity(blocks.len()));
    let mut converter = Converter::new(plan, &nothing);
    for block in blocks {
        let (bytes, messages) = (converter.batch.bytes.len(), converter.batch.messages.len());
        (converter.block, converter.decoder) = (block, Decoder::new(plan, block));
        converter.convert_frames()?;
        let batch = &mut converter.batch;
        fates.push(match batch.rejects.drain(..).next() {
            Some(reject) => {
                batch.bytes.truncate(bytes);
                batch.messages.truncate(messages);
                ReplayResult::Refused(reject.fault)
            }
            None if batch.messages.len() == messages => ReplayResult::Skipped,
            None => ReplayResult::Published(messages..batch.messages.len()),
        });
    }
    Ok((converter.batch, fates))
}

enum Outcome {
    Skipped,
    /// It may still have faults.
    Encoded(Message),
    Refused,
}

struct Converter<'a> {
    plan: &'a FilePlan,
    block: &'a Block,
    decoder: Decoder<'a>,
    parser: Parser<'a>,
    batch: Batch,
    faults: Faults,
    scratch: ParseBuffers,
    announced: Option<u64>,
    last_record: Option<LastRecord>,
    leaves_json_alone: bool,
    shows_lines: bool,
    /// The most bytes of key and value.
    room: usize,
}

impl<'a> Converter<'a> {
    fn new(plan: &'a FilePlan, block: &'a Block) -> Self {
        let (ConversionSettings { output, limits, .. }, origin) =
            (&*plan.conversion, &plan.envelope.origin);
        let binding = plan.binding.as_ref().filter(|_| output.kind != OutputType::Raw);
        let fixed_bytes =
            binding.map_or(0, |binding| binding.template.fixed_bytes() + binding.slots.len());
        let mut batch = Batch {
            bytes: Vec::with_capacity(
                block.bytes.len() + block.frames.len() * fixed_bytes + SPARE_BYTES,
            ),
            messages: Vec::with_capacity(block.frames.len()),
            ..Batch::new(origin.clone())
        };
        batch.counts.skipped = block.skipped;
        let header_bytes = if output.headers {
            HEADER_BYTES + 2 * origin.path.len() + origin.node.len()
        } else {
            0
        };
        Self {
            plan,
            block,
            decoder: Decoder::new(plan, block),
            parser: Parser::new(plan),
            batch,
            faults: Faults::default(),
            scratch: ParseBuffers::default(),
            announced: None,
            last_record: None,
            leaves_json_alone: plan.leaves_json_alone(),
            shows_lines: output.shows_lines(),
            room: limits.record_bytes.saturating_sub(header_bytes),
        }
    }

    fn convert_frames(&mut self) -> Result<(), Interruption> {
        let (plan, mut tidied) = (self.plan, String::new());
        for (index, &frame) in self.block.frames.iter().enumerate() {
            let record = self.decoder.record(frame);
            let start = self.batch.bytes.len();
            let outcome = match record.readable(plan, &mut tidied) {
                Ok(text) => match self.encode(&record, text) {
                    Ok(outcome) => outcome,
                    Err(pause) => return Err(self.interruption(pause, index, text)),
                },
                Err(fault) => self.refuse(fault),
            };
            if !matches!(outcome, Outcome::Skipped) {
                self.last_record = Some(LastRecord { index, announced: self.announced });
            }
            match outcome {
                Outcome::Skipped => self.batch.counts.skipped += 1,
                Outcome::Encoded(message) if self.faults.all.is_empty() => {
                    self.batch.messages.push(message)
                }
                outcome => self
                    .apply_policy(outcome, &record, start)
                    .map_err(|(place, fault)| Interruption::Halt(index, place, fault))?,
            }
        }
        Ok(())
    }

    #[cold]
    fn interruption(&mut self, pause: Pause, index: usize, text: &str) -> Interruption {
        match pause {
            Pause::Undecided => Interruption::Undecided,
            Pause::Header => self.parser.new_header(index, text).expect("the row is a header"),
            // The dates above it in this block have not been published yet, and are as doubtful.
            Pause::MixedDates(slot) => {
                let column = self.parser.binding().slots[slot].column.name.to_string();
                let mut layout = self.plan.layout.clone();
                layout.mixed_dates.push(column.clone());
                Interruption::NewLayout(0, Box::new(layout), Some(Guess::MixedDates(column)))
            }
        }
    }

    #[inline]
    fn encode(&mut self, record: &Record, text: &str) -> Result<Outcome, Pause> {
        let ConversionSettings { format, output, limits, .. } = &*self.plan.conversion;
        if let Some(count) = format.trailer_count(text) {
            self.announced = add_announced(self.announced, count);
            return Ok(Outcome::Skipped);
        }
        let needs_fields = !self.leaves_json_alone || !output.key.is_empty();
        let row = match needs_fields {
            true => self.parser.parse(text, record.raw),
            false => Splitter::check_object(text),
        };
        match row {
            Ok(Row::Record) => {}
            Ok(Row::Skipped) => return Ok(Outcome::Skipped),
            Ok(Row::Header) => return Err(Pause::Header),
            Err(fault) => return Ok(self.refuse(fault)),
        }
        let place = if self.shows_lines {
            self.decoder.place(record)
        } else {
            RecordLocation { offset: record.offset, line: 0 }
        };
        let start = self.batch.bytes.len();
        if !self.leaves_json_alone {
            self.write_fields(text, place)?;
        }
        if output.kind == OutputType::Raw {
            // Its fields were written only to be checked.
            self.batch.bytes.truncate(start);
            self.batch.bytes.extend_from_slice(record.raw);
        } else if self.leaves_json_alone {
            self.batch.bytes.extend_from_slice(text.as_bytes());
        }
        let value = Span::new(start, self.batch.bytes.len());
        let key = if output.key.is_empty() { None } else { self.write_key(text)? };
        if key.is_none() && limits.requires_key {
            return Ok(self.refuse_without_key());
        }
        let size = self.batch.bytes.len() - start;
        if size > self.room {
            let reason = format!(
                "the message would be {size} bytes, and max_record_bytes or the topic allows {}{}",
                self.room,
                self.plan.remedy_for_size()
            );
            return Ok(self.refuse(Fault::new(FaultKind::TooLarge, reason)));
        }
        Ok(Outcome::Encoded(Message { key, value, place }))
    }

    #[inline]
    fn write_fields(&mut self, text: &str, place: RecordLocation) -> Result<(), Pause> {
        let Self { plan, parser, batch, faults, scratch, .. } = self;
        let (Binding { slots, template, .. }, conversion) = (parser.binding(), &*plan.conversion);
        let out = &mut batch.bytes;
        for (index, slot) in slots.iter().enumerate() {
            let field = parser.decided_field(slot, text)?;
            let (kind, reason, value) = match slot.column.parse(field, &plan.reading, scratch) {
                Ok(value)
                    if slot.has_rules
                        && let Err(reason) = slot.column.rules.check(value) =>
                {
                    (FaultKind::RuleViolation, reason, value)
                }
                Ok(value) => match template.write(index, value, out) {
                    Ok(()) => continue,
                    Err(reason) => (FaultKind::TypeMismatch, reason, Value::Null),
                },
                Err(TypeMismatch) => {
                    let value = shown(field);
                    if !plan.keeps_layout && slot.column.is_contradicted_by(&value) {
                        return Err(Pause::MixedDates(index));
                    }
                    let reason = slot.column.explain(&value, &plan.reading);
                    (FaultKind::TypeMismatch, reason, Value::Null)
                }
            };
            let (name, policy) = (&slot.column.name, conversion.policy_for(kind));
            faults.note(Fault::in_column(kind, name, &reason), policy, parser.span(slot.from));
            let stand_in = match policy {
                ErrorPolicy::Warn => value,
                ErrorPolicy::Permissive => {
                    faults.rescued.push((name.clone(), shown(field)));
                    Value::Null
                }
                ErrorPolicy::Drop | ErrorPolicy::DeadLetter | ErrorPolicy::Fail => continue,
            };
            if let Err(reason) = template.write_out_of_line(index, stand_in, out) {
                faults.refuse_value(name, &reason, conversion.on_error);
            }
        }
        for (index, (name, fact)) in (slots.len()..).zip(&conversion.output.fields) {
            let value = fact.value(&batch.origin, place, &batch.time, &mut scratch.rewritten);
            if let Err(reason) = template.write_out_of_line(index, value, out) {
                faults.refuse_value(&name.as_str().into(), &reason, conversion.on_error);
            }
        }
        template.finish(&faults.rescued, out);
        Ok(())
    }

    /// One column's key is its text. Several make a JSON array.
    fn write_key(&mut self, text: &str) -> Result<Option<Span>, Undecided> {
        let Self { plan, parser, batch, scratch, .. } = self;
        let (slots, start): (&[Slot], _) = (&parser.binding().key, batch.bytes.len());
        for (index, slot) in slots.iter().enumerate() {
            let field = parser.decided_field(slot, text)?;
            let unescaped;
            let value = match slot.column.parse(field, &plan.reading, scratch) {
                // Equal strings are one key, however they were escaped.
                Ok(Value::Json(string)) if string.starts_with('"') => {
                    unescaped = shown(Field::Json(string));
                    Value::Text(&unescaped)
                }
                parsed => parsed.unwrap_or(Value::Null),
            };
            match value {
                value if slots.len() > 1 => {
                    batch.bytes.push(if index == 0 { b'[' } else { b',' });
                    json::write_value(value, &mut batch.bytes);
                }
                value => match value.text() {
                    Some(key) => batch.bytes.extend_from_slice(key.as_bytes()),
                    None => return Ok(None),
                },
            }
        }
        batch.bytes.extend((slots.len() > 1).then_some(b']'));
        Ok(Some(Span::new(start, batch.bytes.len())))
    }

    #[cold]
    fn refuse(&mut self, fault: Fault) -> Outcome {
        self.faults.refuse(fault, self.plan.conversion.on_error);
        Outcome::Refused
    }

    #[cold]
    fn refuse_without_key(&mut self) -> Outcome {
        // The fault that refuses the record already may be why it has no key.
        if self.faults.policy.is_some_and(|policy| !policy.publishes()) {
            return Outcome::Refused;
        }
        let ConversionSettings { output, on_violation, .. } = &*self.plan.conversion;
        let kind = FaultKind::RuleViolation;
        let (fault, field) = if output.key.is_empty() {
            (Fault::new(kind, "the topic is compacted, so each record needs a key; set key"), None)
        } else {
            let Slot { column, from, .. } = &self.parser.binding().key[0];
            let reason = "a value is required, since this is the key and the topic is compacted";
            (Fault::in_column(kind, &column.name, reason), self.parser.span(*from))
        };
        self.faults.note(fault, on_violation.without_publishing(), field);
        Outcome::Refused
    }

    /// Decides the fate of a record with faults, whose message starts at `start`.
    #[cold]
    fn apply_policy(
        &mut self,
        outcome: Outcome,
        record: &Record,
        start: usize,
    ) -> Result<(), (RecordLocation, Fault)> {
        let Faults { all, policy, field, .. } = &mut self.faults;
        if let Some(Fault { column: Some(name), is_declared, .. }) = all.first_mut() {
            *is_declared =
                self.plan.conversion.schema.columns.iter().any(|column| column.name == *name);
        }
        match (*policy, outcome) {
            (Some(ErrorPolicy::Fail), _) => {
                return Err((self.decoder.place(record), all.swap_remove(0)));
            }
            (Some(ErrorPolicy::Warn | ErrorPolicy::Permissive), Outcome::Encoded(message)) => {
                self.batch.warnings[all[0].kind] += 1;
                self.batch.messages.push(message);
            }
            (Some(ErrorPolicy::Drop), _) => {
                self.batch.bytes.truncate(start);
                self.batch.dropped[all[0].kind] += 1;
                self.batch.counts.dropped += 1;
            }
            _ => {
                self.batch.bytes.truncate(start);
                let (place, length) = (
                    self.decoder.place(record),
                    self.block.overflow.unwrap_or(record.raw.len() as u64),
                );
                let refused = BadRecord {
                    place,
                    length,
                    raw: record.raw,
                    text: record.text.as_deref(),
                    faults: all,
                    field: *field,
                };
                self.plan.envelope.add(refused, &mut self.batch);
            }
        }
        self.faults.clear();
        Ok(())
    }
}

/// A field's text, without JSON's quoting.
fn shown(field: Field) -> String {
    match field {
        Field::Absent => String::new(),
        Field::Text(text) => text.into(),
        Field::Json(json) => schema::json::text(json, &mut String::new()).into(),
    }
}
