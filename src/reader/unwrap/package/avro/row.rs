//! Turns the rows of a block into JSON.

use anyhow::ensure;

use super::read_long;
use super::schema::{Field, Schema, Size, Type};
use crate::format::MAX_FRAME_BYTES;
use crate::reader::unwrap::package::values::{self, MAX_SCALE, Unwritable};
use crate::reader::unwrap::package::writer::RowWriter;
use crate::schema::json::MAX_DEPTH;

/// A row that is deeper than JSON may be is a bad record. Past this, its end is not looked for.
const MAX_RECURSION: usize = 1000;
/// A null or an empty record takes no bytes, so a few bytes could claim billions. A file may have
/// this many, and some more for each of its bytes.
const FREE_EMPTY_VALUES: u64 = 1_000_000;
const EMPTY_VALUES_PER_BYTE: u64 = 16;

/// Why the rest of a block cannot be read.
#[derive(Debug, Clone, Copy, thiserror::Error)]
enum Damage {
    #[error("it has less data than its rows or values claim, so the file is damaged")]
    Short,
    #[error("it has more data than its rows take, so the file is damaged")]
    Long,
    #[error("a value does not fit the schema, so the file is damaged")]
    Invalid,
    #[error("values are nested more than {MAX_RECURSION} deep, which is the limit")]
    TooDeep,
    #[error(
        "it claims over a million more rows or values than its data can hold, which is the limit"
    )]
    TooManyEmpty,
}

pub struct RowReader<'a> {
    schema: &'a Schema,
    empty_values_left: u64,
    /// The row's first value that has no spelling, and the column that it is in.
    fault: Option<Unwritable>,
    column: &'a str,
    /// The length of the output at which the row is too large for a record.
    full: usize,
}

impl<'a> RowReader<'a> {
    pub fn new(schema: &'a Schema) -> Self {
        Self { schema, empty_values_left: FREE_EMPTY_VALUES, fault: None, column: "", full: 0 }
    }

    pub fn write_rows(
        &mut self,
        data: &[u8],
        count: u64,
        rows: &mut RowWriter,
    ) -> anyhow::Result<()> {
        let mut input = Input(data);
        self.empty_values_left += EMPTY_VALUES_PER_BYTE * data.len() as u64;
        self.check_count(count, &input)?;
        for _ in 0..count {
            self.full = rows.out.len() + MAX_FRAME_BYTES + 1;
            self.write_value(self.schema.row, 0, &mut input, &mut rows.out)?;
            match self.fault.take() {
                Some(reason) => rows.end_bad_row(self.column, reason)?,
                None => rows.end_row()?,
            }
        }
        ensure!(input.0.is_empty(), Damage::Long);
        Ok(())
    }

    fn check_count(&self, count: u64, input: &Input) -> Result<(), Damage> {
        let fits = count <= input.0.len() as u64 + self.empty_values_left;
        fits.then_some(()).ok_or(Damage::TooManyEmpty)
    }

    fn count_empty_values(&mut self, count: u64) -> Result<(), Damage> {
        self.empty_values_left =
            self.empty_values_left.checked_sub(count).ok_or(Damage::TooManyEmpty)?;
        Ok(())
    }

    fn write_value(
        &mut self,
        kind: usize,
        depth: usize,
        input: &mut Input,
        out: &mut Vec<u8>,
    ) -> Result<(), Damage> {
        let (types, unread) = (&self.schema.types, input.0.len());
        let mut kind = &types[kind];
        // A union has no name, so it cannot contain itself.
        while let Type::Union(branches) = kind {
            kind = &types[*input.choice(branches)?];
        }
        match kind {
            Type::Record(fields) => self.write_record(fields, depth, input, out)?,
            Type::Array(items) => self.write_items(*items, false, depth, input, out)?,
            Type::Map(values) => self.write_items(*values, true, depth, input, out)?,
            _ => self.note(write_scalar(kind, input, out)?),
        }
        // The row is read to its end for the sake of the next, but no more of it is kept. What
        // is dropped has cost time all the same.
        if out.len() > self.full {
            self.count_empty_values((out.len() - self.full) as u64)?;
            out.truncate(self.full);
        }
        if input.0.len() == unread { self.count_empty_values(1) } else { Ok(()) }
    }

    #[inline(always)]
    fn note(&mut self, written: Result<(), Unwritable>) {
        if let Err(reason) = written {
            self.fault.get_or_insert(reason);
        }
    }

    #[inline(always)]
    fn descend(&mut self, depth: usize) -> Result<usize, Damage> {
        if depth >= MAX_DEPTH {
            self.note(Err("the value is nested more than 128 deep, which is the limit"));
        }
        if depth < MAX_RECURSION { Ok(depth + 1) } else { Err(Damage::TooDeep) }
    }

    fn write_record(
        &mut self,
        fields: &'a [Field],
        depth: usize,
        input: &mut Input,
        out: &mut Vec<u8>,
    ) -> Result<(), Damage> {
        let inner = self.descend(depth)?;
        for field in fields {
            if depth == 0 && self.fault.is_none() {
                self.column = &field.name;
            }
            out.extend_from_slice(&field.key);
            self.write_value(field.kind, inner, input, out)?;
        }
        crate::output::json::end_object(fields.len(), out);
        Ok(())
    }

    /// Writes an array, or a map if its items have keys.
    fn write_items(
        &mut self,
        kind: usize,
        has_keys: bool,
        depth: usize,
        input: &mut Input,
        out: &mut Vec<u8>,
    ) -> Result<(), Damage> {
        let (inner, mut is_first) = (self.descend(depth)?, true);
        out.push(if has_keys { b'{' } else { b'[' });
        while let count @ 1.. = input.item_count()? {
            self.check_count(count, input)?;
            for _ in 0..count {
                if !std::mem::take(&mut is_first) {
                    out.push(b',');
                }
                if has_keys {
                    self.note(values::write_text(fitting(input.bytes(None)?), out));
                    out.push(b':');
                }
                self.write_value(kind, inner, input, out)?;
            }
        }
        out.push(if has_keys { b'}' } else { b']' });
        Ok(())
    }
}

#[inline(always)]
fn write_scalar(
    kind: &Type,
    input: &mut Input,
    out: &mut Vec<u8>,
) -> Result<Result<(), Unwritable>, Damage> {
    match *kind {
        Type::Null => out.extend_from_slice(b"null"),
        Type::Boolean => match input.array()? {
            [0] => out.extend_from_slice(b"false"),
            [1] => out.extend_from_slice(b"true"),
            _ => return Err(Damage::Invalid),
        },
        Type::Long => values::write_integer(input.long()?, out),
        Type::Float => return Ok(values::write_f32(f32::from_le_bytes(input.array()?), out)),
        Type::Double => return Ok(values::write_f64(f64::from_le_bytes(input.array()?), out)),
        Type::Bytes(size) => values::write_base64(fitting(input.bytes(size)?), out),
        Type::Uuid => values::write_uuid(&input.array()?, out),
        Type::Duration => values::write_interval(&input.array()?, out),
        Type::Enum(ref symbols) => out.extend_from_slice(input.choice(symbols)?.as_slice()),
        Type::String => return Ok(values::write_text(fitting(input.bytes(None)?), out)),
        Type::Decimal(size, scale) => {
            return Ok(values::write_decimal_bytes(fitting(input.bytes(size)?), scale, out));
        }
        Type::BigDecimal => return write_big_decimal(Input(input.bytes(None)?), out),
        Type::Date => return Ok(values::write_date(input.long()?, out)),
        Type::Time(unit) => return Ok(values::write_time(input.long()?, unit, out)),
        Type::Timestamp { unit, is_utc } => {
            return Ok(values::write_timestamp(input.long()?, unit, is_utc, out));
        }
        Type::Array(_) | Type::Map(_) | Type::Union(_) | Type::Record(_) => {
            unreachable!("the caller writes those")
        }
    }
    Ok(Ok(()))
}

fn write_big_decimal(
    mut input: Input,
    out: &mut Vec<u8>,
) -> Result<Result<(), Unwritable>, Damage> {
    let (unscaled, scale) = (fitting(input.bytes(None)?), input.long()?);
    Ok(match usize::try_from(scale) {
        Ok(scale @ ..=MAX_SCALE) => values::write_decimal_bytes(unscaled, scale, out),
        _ => values::write_decimal_bytes(unscaled, 0, out).map(|()| {
            out.push(b'e');
            values::write_integer(-i128::from(scale), out);
        }),
    })
}

/// Enough of a value to make its row too large, if the whole would. It is cut between characters.
#[inline(always)]
fn fitting(bytes: &[u8]) -> &[u8] {
    let mut ends = MAX_FRAME_BYTES..bytes.len().min(MAX_FRAME_BYTES + 4);
    match bytes.len() <= MAX_FRAME_BYTES {
        true => bytes,
        false => &bytes[..ends.find(|&end| bytes[end] & 0xc0 != 0x80).unwrap_or(MAX_FRAME_BYTES)],
    }
}

/// The rest of a block.
struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    #[inline(always)]
    fn array<const N: usize>(&mut self) -> Result<[u8; N], Damage> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or(Damage::Short)?;
        self.0 = rest;
        Ok(*bytes)
    }

    #[inline(always)]
    fn long(&mut self) -> Result<i64, Damage> {
        read_long(|| self.array().map(|[byte]| byte))?.ok_or(Damage::Invalid)
    }

    #[inline(always)]
    fn unsigned(&mut self) -> Result<usize, Damage> {
        self.long()?.try_into().map_err(|_| Damage::Invalid)
    }

    #[inline(always)]
    fn bytes(&mut self, size: Size) -> Result<&'a [u8], Damage> {
        let size = size.map_or_else(|| self.unsigned(), Ok)?;
        self.0.split_off(..size).ok_or(Damage::Short)
    }

    #[inline(always)]
    fn choice<'b, T>(&mut self, choices: &'b [T]) -> Result<&'b T, Damage> {
        choices.get(self.unsigned()?).ok_or(Damage::Invalid)
    }

    /// The number of items in the next run of an array or a map. A negative one precedes a size.
    #[inline(always)]
    fn item_count(&mut self) -> Result<u64, Damage> {
        let count = self.long()?;
        if count < 0 {
            self.long()?;
        }
        Ok(count.unsigned_abs())
    }
}
