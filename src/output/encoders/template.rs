//! An encoder for any output that writes named fields in order.

use std::fmt::Debug;
use std::marker::PhantomData;
use std::mem;

use crate::output::encoder::{Encoder, EncoderSettings, OutputRecord, Rescued, Unencodable};
use crate::output::json;
use crate::output::schema::{EXTRA, FieldKind, FieldType, RESCUED};
use crate::record::Value;
use crate::schema::{self, ColumnRules};

/// The way in which one output writes the parts of a record. The defaults are those of JSON.
pub trait Syntax: Debug + Send + Sync {
    fn write_value(value: Value, field: &Placeholder, out: &mut Vec<u8>) -> Result<(), String>;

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
    suffix: Box<[u8]>,
    field_count: usize,
    /// Whether `_rescued` is there even when it is empty.
    always_rescues: bool,
    syntax: PhantomData<S>,
}

/// The place of one value in a template.
#[derive(Debug)]
pub struct Placeholder {
    prefix: Box<[u8]>,
    pub field_type: FieldType,
    /// The column has no type, so a string from JSON input still has its quotes.
    may_be_quoted: bool,
}

impl Placeholder {
    /// The text of `value` for an output with a schema. `None` stands for null.
    #[inline(always)]
    pub fn text<'a>(
        &self,
        value: Value<'a>,
        buffer: &'a mut String,
    ) -> Result<Option<&'a str>, String> {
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
        let (mut placeholders, mut pending, mut field_count) = (Vec::new(), header, 0);
        let mut add_value = |pending: &mut Vec<u8>, field_type, may_be_quoted| {
            let prefix = mem::take(pending).into();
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
        let suffix = pending.into();
        Self { placeholders, suffix, field_count, always_rescues, syntax: PhantomData }
    }

    fn write_rescued(rescued: &Rescued, out: &mut Vec<u8>) {
        let field = Placeholder {
            prefix: Box::default(),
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
        for (index, (field, &value)) in
            self.placeholders.iter().zip(record.values).enumerate().skip(from)
        {
            let start = out.len();
            if !field.prefix.is_empty() {
                out.extend_from_slice(&field.prefix);
            }
            if let Err(reason) = S::write_value(value, field, out) {
                out.truncate(start);
                return Err(Unencodable { index, reason });
            }
        }
        if !self.suffix.is_empty() {
            out.extend_from_slice(&self.suffix);
        }
        if self.always_rescues || !record.rescued.is_empty() {
            Self::write_rescued(record.rescued, out);
        }
        S::end_record(self.field_count, out);
        Ok(())
    }

    fn fixed_bytes(&self) -> usize {
        self.placeholders.iter().map(|field| field.prefix.len()).sum::<usize>() + self.suffix.len()
    }
}
