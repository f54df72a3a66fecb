//! An encoder for any output that writes named fields in order.

use std::fmt::Debug;
use std::marker::PhantomData;

use crate::output::encoder::{Encoder, EncoderSettings, OutputRecord, Rescued, Unencodable};
use crate::output::json;
use crate::output::schema::{EXTRA, FieldKind, FieldType, RESCUED};
use crate::record::{Reason, Value};
use crate::schema::{self, ColumnRules};

const CHUNK_BYTES: usize = 32;

/// The way in which one output writes the parts of a record. The defaults are those of JSON.
pub trait Syntax: Debug + Send + Sync {
    /// If every value can be written: the most bytes for each byte of its text, or for null.
    const MAX_GROWTH: Option<usize> = None;

    fn write_value(value: Value, field: &Placeholder, out: &mut Vec<u8>) -> Result<(), Reason>;

    fn write_field_name(name: &str, is_first: bool, out: &mut Vec<u8>) {
        json::write_key(name, is_first, out);
    }

    /// Writes what stands before the value of entry `index` in a map of `count` entries.
    fn write_map_key(name: &str, index: usize, _count: usize, out: &mut Vec<u8>) {
        json::write_key(name, index == 0, out);
    }

    fn end_map(count: usize, out: &mut Vec<u8>) {
        json::end_object(count, out);
    }

    fn end_record(fields: usize, out: &mut Vec<u8>) {
        json::end_object(fields, out);
    }
}

/// A message with its values left out. What is the same for every record is encoded only once.
#[derive(Debug)]
pub struct Template<S> {
    placeholders: Vec<Placeholder>,
    /// What stands between the last value and `_rescued`.
    suffix: Constant,
    fixed_bytes: usize,
    field_count: usize,
    /// Whether `_rescued` is there even when it is empty.
    always_rescues: bool,
    syntax: PhantomData<S>,
}

/// The place of one value in a template.
#[derive(Debug)]
pub struct Placeholder {
    prefix: Constant,
    pub field_type: FieldType,
    /// The column has no type, so a string from JSON input still has its quotes.
    may_be_quoted: bool,
}

/// Bytes that are the same in every message.
#[derive(Debug)]
struct Constant {
    /// A copy of a fixed size needs no call and no branch, so the padding is copied too.
    padded: Box<[[u8; CHUNK_BYTES]]>,
    length: usize,
}

impl Constant {
    /// Leaves `bytes` empty, with their room.
    fn take(bytes: &mut Vec<u8>) -> Self {
        let length = bytes.len();
        bytes.resize(length.next_multiple_of(CHUNK_BYTES), 0);
        let padded = bytes.as_chunks().0.into();
        bytes.clear();
        Self { padded, length }
    }

    #[inline(always)]
    fn write(&self, out: &mut Vec<u8>) {
        let end = out.len() + self.length;
        match &*self.padded {
            [] => {}
            [chunk] => out.extend_from_slice(chunk),
            chunks => out.extend_from_slice(chunks.as_flattened()),
        }
        out.truncate(end);
    }
}

impl Placeholder {
    /// The text of `value` for an output with a schema. `None` stands for null.
    #[inline(always)]
    pub fn text<'a>(
        &self,
        value: Value<'a>,
        buffer: &'a mut String,
    ) -> Result<Option<&'a str>, Reason> {
        match value {
            Value::Null if !self.field_type.nullable => Err(ColumnRules::MISSING.into()),
            Value::Json(json) if self.may_be_quoted => Ok(Some(schema::json::text(json, buffer))),
            value => Ok(value.text()),
        }
    }
}

impl<S: Syntax> Template<S> {
    /// Each message begins with `header`.
    pub fn new(header: Vec<u8>, settings: EncoderSettings) -> Self {
        let EncoderSettings { schema, extra_columns, .. } = settings;
        let count = schema.columns.len() + extra_columns.len() + schema.metadata.len();
        let (mut placeholders, mut pending, mut field_count) =
            (Vec::with_capacity(count), header, 0);
        pending.reserve(2 * CHUNK_BYTES);
        let mut add_value = |pending: &mut Vec<u8>, field_type, may_be_quoted| {
            let prefix = Constant::take(pending);
            placeholders.push(Placeholder { prefix, field_type, may_be_quoted });
        };
        let mut add_name = |name: &str, pending: &mut Vec<u8>| {
            S::write_field_name(name, field_count == 0, pending);
            field_count += 1;
        };

        for field in &schema.columns {
            add_name(&field.name, &mut pending);
            add_value(&mut pending, field.field_type(), field.kind == FieldKind::String);
        }
        if schema.extra.is_some() {
            add_name(EXTRA, &mut pending);
            for (index, name) in extra_columns.iter().enumerate() {
                S::write_map_key(name, index, extra_columns.len(), &mut pending);
                add_value(&mut pending, FieldType::TEXT, true);
            }
            S::end_map(extra_columns.len(), &mut pending);
        } else {
            for name in extra_columns {
                add_name(name, &mut pending);
                add_value(&mut pending, FieldType::TEXT, true);
            }
        }
        for field in &schema.metadata {
            add_name(&field.name, &mut pending);
            add_value(&mut pending, field.field_type(), false);
        }
        let always_rescues = schema.rescued.as_ref().is_some_and(|field| !field.nullable);
        let prefix_bytes: usize = placeholders.iter().map(|field| field.prefix.length).sum();
        let (fixed_bytes, suffix) = (prefix_bytes + pending.len(), Constant::take(&mut pending));
        Self { placeholders, suffix, fixed_bytes, field_count, always_rescues, syntax: PhantomData }
    }

    fn write_rescued(rescued: &Rescued, out: &mut Vec<u8>) {
        let field = Placeholder {
            prefix: Constant::take(&mut Vec::new()),
            field_type: FieldType::TEXT,
            may_be_quoted: false,
        };
        S::write_field_name(RESCUED, false, out);
        for (index, (name, text)) in rescued.values().enumerate() {
            S::write_map_key(name, index, rescued.len(), out);
            S::write_value(Value::Text(text), &field, out).expect("any text is a string");
        }
        S::end_map(rescued.len(), out);
    }
}

impl<S: Syntax> Encoder for Template<S> {
    fn encode(
        &self,
        record: &OutputRecord,
        from: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), Unencodable> {
        let fields = self.placeholders[from..].iter().zip(&record.values[from..]);
        for (index, (field, &value)) in fields.enumerate() {
            let start = out.len();
            field.prefix.write(out);
            if let Err(reason) = S::write_value(value, field, out) {
                out.truncate(start);
                return Err(Unencodable { index: from + index, reason });
            }
        }
        self.suffix.write(out);
        if self.always_rescues || !record.rescued.is_empty() {
            Self::write_rescued(record.rescued, out);
        }
        S::end_record(self.field_count, out);
        Ok(())
    }

    fn max_bytes(&self, record: &OutputRecord) -> Option<usize> {
        let growth = S::MAX_GROWTH.filter(|_| !self.always_rescues && record.rescued.is_empty())?;
        let units = record.values.iter().map(|value| 1 + value.text().map_or(0, str::len));
        Some(self.fixed_bytes + growth * (1 + units.sum::<usize>()))
    }

    fn fixed_bytes(&self) -> usize {
        self.fixed_bytes
    }
}
