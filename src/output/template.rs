//! A message with its values left out. All that is the same for every record is encoded once.

use std::mem;
use std::sync::Arc;

use super::table::{EXTRA, Form, Kind, OutputSchema, RESCUED};
use super::{Output, OutputType, avro, connect, json};
use crate::record::Value;
use crate::schema::{self, ColumnRules};

/// Values are written in order: the declared columns, the others, and the facts.
#[derive(Debug)]
pub struct Template {
    holes: Vec<Hole>,
    encoding: Encoding,
    /// What stands between the last value and `_rescued`.
    suffix: Box<[u8]>,
    /// Whether `_rescued` is there even when it is empty.
    always_rescues: bool,
}

/// The place of one value.
#[derive(Debug)]
struct Hole {
    prefix: Box<[u8]>,
    form: Form,
    /// Its column has no type, so a string from JSON input still has its quotes.
    may_be_quoted: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Encoding {
    Json,
    Connect,
    Avro,
}

impl Template {
    /// `extras` are the names of a file's columns that are not in `table`.
    pub fn new(output: &Output, table: &OutputSchema, extras: &[String]) -> Self {
        let (mut holes, mut pending) = (Vec::new(), Vec::new());
        let encoding = match output.kind {
            OutputType::Json | OutputType::Raw => Encoding::Json,
            OutputType::ConnectJson => {
                connect::write_header(table, &mut pending);
                Encoding::Connect
            }
            OutputType::Avro => {
                avro::write_header(output.schema_id, &mut pending);
                Encoding::Avro
            }
        };
        let mut add_hole = |pending: &mut Vec<u8>, form, may_be_quoted| {
            holes.push(Hole { prefix: mem::take(pending).into(), form, may_be_quoted });
        };
        let mut members = 0;
        let mut add_key = |name: &str, pending: &mut Vec<u8>| {
            if encoding != Encoding::Avro {
                json::write_key(name, members == 0, pending);
            }
            members += 1;
        };

        for field in &table.columns {
            add_key(&field.name, &mut pending);
            add_hole(&mut pending, field.form(), field.kind == Kind::String);
        }
        if table.extra.is_some() {
            add_key(EXTRA, &mut pending);
            for (index, name) in extras.iter().enumerate() {
                encoding.write_map_key(name, index, extras.len(), &mut pending);
                add_hole(&mut pending, Form::TEXT, true);
            }
            encoding.end_map(extras.len(), &mut pending);
        } else {
            for name in extras {
                add_key(name, &mut pending);
                add_hole(&mut pending, Form::TEXT, true);
            }
        }
        for field in &table.facts {
            add_key(&field.name, &mut pending);
            add_hole(&mut pending, field.form(), false);
        }
        if members == 0 && encoding != Encoding::Avro {
            pending.push(b'{');
        }
        let always_rescues = table.rescued.as_ref().is_some_and(|field| !field.nullable);
        Self { holes, encoding, suffix: pending.into(), always_rescues }
    }

    /// The size of a message whose values are all empty.
    pub fn fixed_bytes(&self) -> usize {
        self.holes.iter().map(|hole| hole.prefix.len()).sum::<usize>() + self.suffix.len()
    }

    /// A value that the encoding cannot hold gives the reason, and leaves `out` as it was.
    #[inline(always)]
    pub fn write(&self, index: usize, value: Value, out: &mut Vec<u8>) -> Result<(), String> {
        let (hole, start) = (&self.holes[index], out.len());
        if !hole.prefix.is_empty() {
            out.extend_from_slice(&hole.prefix);
        }
        if self.encoding == Encoding::Json {
            json::write_value(value, out);
            return Ok(());
        }
        let mut unescaped = String::new();
        let text = match value {
            Value::Json(json) if hole.may_be_quoted => {
                Some(schema::json::text(json, &mut unescaped))
            }
            value => value.text(),
        };
        self.encoding.write_text(text, hole.form, out).inspect_err(|_| out.truncate(start))
    }

    /// The same as `write`, kept out of its caller so that the usual path stays small.
    #[inline(never)]
    pub fn write_out_of_line(
        &self,
        index: usize,
        value: Value,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        self.write(index, value, out)
    }

    /// Ends the message. `rescued` holds the name and the text of each unfit field.
    #[inline]
    pub fn finish(&self, rescued: &[(Arc<str>, String)], out: &mut Vec<u8>) {
        if !self.suffix.is_empty() {
            out.extend_from_slice(&self.suffix);
        }
        if self.always_rescues || !rescued.is_empty() {
            self.write_rescued(rescued, out);
        }
        match self.encoding {
            Encoding::Json => out.push(b'}'),
            Encoding::Connect => out.extend_from_slice(b"}}"),
            Encoding::Avro => {}
        }
    }

    fn write_rescued(&self, rescued: &[(Arc<str>, String)], out: &mut Vec<u8>) {
        if self.encoding != Encoding::Avro {
            json::write_key(RESCUED, false, out);
        }
        for (index, (name, text)) in rescued.iter().enumerate() {
            self.encoding.write_map_key(name, index, rescued.len(), out);
            let written = self.encoding.write_text(Some(text), Form::TEXT, out);
            written.expect("any text is a string");
        }
        self.encoding.end_map(rescued.len(), out);
    }
}

impl Encoding {
    #[inline(always)]
    fn write_text(self, text: Option<&str>, form: Form, out: &mut Vec<u8>) -> Result<(), String> {
        match (self, text) {
            (_, None) if !form.nullable => return Err(ColumnRules::MISSING.into()),
            (Self::Avro, None) => avro::write_null(out),
            (Self::Json | Self::Connect, None) => json::write_value(Value::Null, out),
            (Self::Avro, Some(text)) => avro::write_value(text, form, out)?,
            (Self::Json | Self::Connect, Some(text)) => connect::write_value(text, form.kind, out)?,
        }
        Ok(())
    }

    fn write_map_key(self, name: &str, index: usize, count: usize, out: &mut Vec<u8>) {
        match self {
            Self::Avro => avro::write_map_key(name, index, count, out),
            Self::Json | Self::Connect => json::write_key(name, index == 0, out),
        }
    }

    fn end_map(self, count: usize, out: &mut Vec<u8>) {
        match self {
            Self::Avro => avro::end_map(out),
            Self::Json | Self::Connect => json::end_object(count, out),
        }
    }
}
