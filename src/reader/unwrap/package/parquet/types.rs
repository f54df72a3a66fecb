//! From a page's values to their JSON. The type is looked at once for each page.

use std::sync::Arc;

use anyhow::{bail, ensure};
use arrow_schema::{DataType as ArrowType, TimeUnit as ArrowUnit};
use bytes::Bytes;
use parquet::basic::{ConvertedType, Encoding, LogicalType, TimeUnit, Type};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{
    AsBytes, BoolType, ByteArrayType, DataType, DoubleType, FixedLenByteArrayType, FloatType,
    Int32Type, Int64Type, Int96Type,
};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::schema::types::{ColumnDescriptor, ColumnPath};

use super::CUT_ROW_BYTES;
use super::memory::Memory;
use super::thrift::{Damaged, take_varint};
use crate::reader::unwrap::package::values::{self, MAX_SCALE, Unit, Unwritable};
use crate::schema::json;

const BATCH_VALUES: usize = 256;
/// A batch ends with the value that takes its JSON past this.
const BATCH_BYTES: usize = 16 << 10;
const JULIAN_DAY_OF_1970: i64 = 2_440_588;

/// What the stored values of a column mean.
#[derive(Debug, Clone, Copy)]
enum Meaning {
    /// A boolean, a signed integer, a float, an INT96 timestamp or bytes.
    AsStored,
    Unsigned,
    Decimal(usize),
    Date,
    DateInMillis,
    Time(Unit),
    Timestamp {
        unit: Unit,
        is_utc: bool,
    },
    Duration(Unit),
    Interval,
    Text,
    Json,
    Uuid,
    Float16,
}

/// The JSON of some values.
#[derive(Default)]
pub struct Texts {
    bytes: Vec<u8>,
    ends: Vec<u32>,
    /// In the order of their indexes.
    faults: Vec<(usize, Unwritable)>,
}

/// A copy of this fixed size needs no call, which would cost more than a short value does.
pub const SHORT_COPY_BYTES: usize = 32;

/// Appends the first `length` bytes. It is quicker if more bytes follow them.
#[inline(always)]
pub fn append(bytes: &[u8], length: usize, out: &mut Vec<u8>) {
    match bytes.first_chunk::<SHORT_COPY_BYTES>() {
        Some(chunk) if length <= SHORT_COPY_BYTES => {
            let end = out.len() + length;
            out.extend_from_slice(chunk);
            out.truncate(end);
        }
        _ => out.extend_from_slice(&bytes[..length]),
    }
}

impl Texts {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// `index` must be below `len`.
    #[inline(always)]
    pub fn write(&self, index: usize, out: &mut Vec<u8>) -> Option<Unwritable> {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        append(&self.bytes[start as usize..], (self.ends[index] - start) as usize, out);
        let found = self.faults.binary_search_by_key(&index, |fault| fault.0);
        found.ok().map(|at| self.faults[at].1)
    }

    pub fn memory_bytes(&self) -> usize {
        self.bytes.len() + size_of_val(&self.ends[..]) + size_of_val(&self.faults[..])
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.bytes.shrink_to(4 * BATCH_BYTES);
        self.ends.clear();
        self.faults.clear();
    }

    /// No text can be added after this.
    pub fn seal(&mut self) {
        self.bytes.extend_from_slice(&[0; SHORT_COPY_BYTES]);
        self.bytes.shrink_to_fit();
        self.ends.shrink_to_fit();
    }
}

/// A function that appends the next batch of a page's values. It fails after the last.
pub type Batches = Box<dyn FnMut(&mut Texts) -> Result<(), Damaged>>;

/// The type of a column's values.
pub struct ValueType {
    /// It has no levels, since the library sees only the values that are present.
    stored: Arc<ColumnDescriptor>,
    meaning: Meaning,
}

impl ValueType {
    /// `hint` is the type that an Arrow writer has recorded for the column.
    pub fn new(column: &ColumnDescriptor, hint: Option<&ArrowType>) -> anyhow::Result<Self> {
        let meaning = meaning(column, hint);
        if matches!(meaning, Meaning::Decimal(scale) if scale > MAX_SCALE) {
            bail!("it has over {MAX_SCALE} digits after the point, which is the limit");
        }
        let is_fixed = column.physical_type() == Type::FIXED_LEN_BYTE_ARRAY;
        ensure!(!is_fixed || column.type_length() > 0, Damaged);
        let path = ColumnPath::new(Vec::new());
        Ok(Self {
            stored: ColumnDescriptor::new(column.self_type_ptr(), 0, 0, path).into(),
            meaning,
        })
    }

    /// `bytes` hold `count` values, and none is null.
    pub fn batches(
        &self,
        bytes: Bytes,
        count: usize,
        encoding: Encoding,
        memory: &Memory,
    ) -> anyhow::Result<Batches> {
        let lists = match encoding {
            Encoding::DELTA_LENGTH_BYTE_ARRAY => 1,
            Encoding::DELTA_BYTE_ARRAY => 2,
            _ => 0,
        };
        let mut rest = &bytes[..];
        (0..lists).try_for_each(|_| skip_lengths(&mut rest, count))?;
        match (encoding, self.stored.physical_type()) {
            (Encoding::PLAIN, Type::BYTE_ARRAY) => {
                (0..count).try_for_each(|_| skip_byte_array(&mut rest).ok_or(Damaged))?
            }
            (Encoding::DELTA_BINARY_PACKED, _) => drop(take_delta_header(&mut rest, count)?),
            _ => {}
        }
        // Each value with a shared prefix is copied, and can be as long as its page.
        let (batch, copied_bytes) = match lists {
            2 => (((1 << 20) / bytes.len()).clamp(1, BATCH_VALUES), bytes.len()),
            _ => (BATCH_VALUES, 0),
        };
        let claim = memory.claim(lists * count * size_of::<i32>() + copied_bytes)?;
        let page = Page::DataPage {
            buf: bytes,
            num_values: count as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        let page = OnePage { page: Some(page), stored: self.stored.clone(), batch };
        let mut batches = match self.stored.physical_type() {
            Type::BOOLEAN => page.all::<BoolType>(|&truth, out| {
                out.extend_from_slice(if truth { b"true" } else { b"false" })
            }),
            Type::INT32 => integers::<Int32Type>(page, self.meaning, u32::MAX.into()),
            Type::INT64 => integers::<Int64Type>(page, self.meaning, u64::MAX),
            Type::INT96 => page.each::<Int96Type>(|value, out| {
                let [low, high, day] = [0, 1, 2].map(|at| value.data()[at]);
                let nanos = i64::from(high) << 32 | i64::from(low);
                values::write_day_and_nanos(i64::from(day as i32) - JULIAN_DAY_OF_1970, nanos, out)
            }),
            Type::FLOAT => page.each::<FloatType>(|&float, out| values::write_f32(float, out)),
            Type::DOUBLE => page.each::<DoubleType>(|&float, out| values::write_f64(float, out)),
            Type::BYTE_ARRAY => byte_arrays::<ByteArrayType>(page, self.meaning),
            Type::FIXED_LEN_BYTE_ARRAY => byte_arrays::<FixedLenByteArrayType>(page, self.meaning),
        };
        Ok(Box::new(move |texts| {
            let _held = &claim;
            batches(texts)
        }))
    }
}

fn meaning(column: &ColumnDescriptor, hint: Option<&ArrowType>) -> Meaning {
    use ConvertedType as Old;
    let unit = |unit: &TimeUnit| match unit {
        TimeUnit::MILLIS => Unit::Millis,
        TimeUnit::MICROS => Unit::Micros,
        TimeUnit::NANOS => Unit::Nanos,
    };
    match (column.logical_type_ref(), column.converted_type()) {
        (Some(LogicalType::Time(time)), _) => Meaning::Time(unit(&time.unit)),
        (Some(LogicalType::Timestamp(time)), _) => {
            Meaning::Timestamp { unit: unit(&time.unit), is_utc: time.is_adjusted_to_u_t_c }
        }
        (Some(LogicalType::Uuid), _) => Meaning::Uuid,
        (Some(LogicalType::Float16), _) => Meaning::Float16,
        // The library gives each of the other logical types its older annotation.
        (_, Old::UTF8 | Old::ENUM) => Meaning::Text,
        (_, Old::JSON) => Meaning::Json,
        (_, Old::DECIMAL) => Meaning::Decimal(column.type_scale().max(0) as usize),
        (_, Old::DATE) => Meaning::Date,
        (_, Old::TIME_MILLIS) => Meaning::Time(Unit::Millis),
        (_, Old::TIME_MICROS) => Meaning::Time(Unit::Micros),
        (_, Old::TIMESTAMP_MILLIS) => Meaning::Timestamp { unit: Unit::Millis, is_utc: true },
        (_, Old::TIMESTAMP_MICROS) => Meaning::Timestamp { unit: Unit::Micros, is_utc: true },
        (_, Old::UINT_8 | Old::UINT_16 | Old::UINT_32 | Old::UINT_64) => Meaning::Unsigned,
        (_, Old::INTERVAL) => Meaning::Interval,
        _ => hint.map_or(Meaning::AsStored, hinted_meaning),
    }
}

/// Parquet lacks these types, so Arrow stores them as plain integers.
fn hinted_meaning(hint: &ArrowType) -> Meaning {
    match hint {
        ArrowType::Duration(ArrowUnit::Second) => Meaning::Duration(Unit::Seconds),
        ArrowType::Duration(ArrowUnit::Millisecond) => Meaning::Duration(Unit::Millis),
        ArrowType::Duration(ArrowUnit::Microsecond) => Meaning::Duration(Unit::Micros),
        ArrowType::Duration(ArrowUnit::Nanosecond) => Meaning::Duration(Unit::Nanos),
        ArrowType::Timestamp(ArrowUnit::Second, zone) => {
            Meaning::Timestamp { unit: Unit::Seconds, is_utc: zone.is_some() }
        }
        ArrowType::Time32(ArrowUnit::Second) => Meaning::Time(Unit::Seconds),
        ArrowType::Date64 => Meaning::DateInMillis,
        _ => Meaning::AsStored,
    }
}

/// `mask` has the bits that are stored.
fn integers<T: DataType<T: Copy + Into<i64>>>(
    page: OnePage,
    meaning: Meaning,
    mask: u64,
) -> Batches {
    let wide = |number: &T::T| -> i64 { (*number).into() };
    match meaning {
        Meaning::Unsigned => {
            page.all::<T>(move |number, out| values::write_integer(wide(number) as u64 & mask, out))
        }
        Meaning::Decimal(scale) => {
            page.all::<T>(move |number, out| values::write_decimal(wide(number).into(), scale, out))
        }
        Meaning::Date => page.each::<T>(move |days, out| values::write_date(wide(days), out)),
        Meaning::DateInMillis => page.each::<T>(move |millis, out| match wide(millis) {
            millis if millis % 86_400_000 == 0 => values::write_date(millis / 86_400_000, out),
            millis => values::write_timestamp(millis, Unit::Millis, false, out),
        }),
        Meaning::Time(unit) => {
            page.each::<T>(move |ticks, out| values::write_time(wide(ticks), unit, out))
        }
        Meaning::Timestamp { unit, is_utc } => page
            .each::<T>(move |ticks, out| values::write_timestamp(wide(ticks), unit, is_utc, out)),
        Meaning::Duration(unit) => {
            page.all::<T>(move |ticks, out| values::write_duration(wide(ticks), unit, out))
        }
        _ => page.all::<T>(move |number, out| values::write_integer(wide(number), out)),
    }
}

fn byte_arrays<T: DataType>(page: OnePage, meaning: Meaning) -> Batches {
    /// The row of a longer value is too large in any case.
    fn cut(value: &impl AsBytes) -> &[u8] {
        let bytes = value.as_bytes();
        &bytes[..bytes.len().min(CUT_ROW_BYTES)]
    }
    match meaning {
        Meaning::Text => page.each::<T>(|text, out| values::write_text(cut(text), out)),
        Meaning::Json => page.each::<T>(|text, out| write_json(cut(text), out)),
        Meaning::Decimal(scale) => {
            page.each::<T>(move |number, out| values::write_decimal_bytes(cut(number), scale, out))
        }
        Meaning::Float16 => page.each::<T>(|value, out| {
            let bits = cut(value).try_into().map_or(u16::MAX, u16::from_le_bytes);
            values::write_f16(bits, out)
        }),
        _ => page.all::<T>(move |value, out| match (meaning, cut(value)) {
            (Meaning::Uuid, bytes) if let Ok(uuid) = bytes.try_into() => {
                values::write_uuid(uuid, out)
            }
            (Meaning::Interval, bytes) if let Ok(interval) = bytes.try_into() => {
                values::write_interval(interval, out)
            }
            (_, bytes) => values::write_base64(bytes, out),
        }),
    }
}

fn write_json(bytes: &[u8], out: &mut Vec<u8>) -> Result<(), Unwritable> {
    let text = values::utf8(bytes, out)?;
    if json::check(text).is_err() {
        crate::output::json::write_string(text, out);
        return Err("the value is not valid JSON, or is nested too deep");
    }
    out.extend_from_slice(json::on_one_line(text, &mut String::new()).trim_ascii().as_bytes());
    Ok(())
}

/// Passes over a length and its bytes. The library would panic if a page ended within a length.
fn skip_byte_array(bytes: &mut &[u8]) -> Option<()> {
    let (length, rest) = bytes.split_first_chunk()?;
    *bytes = rest.get(u32::from_le_bytes(*length) as usize..)?;
    Some(())
}

/// Returns the miniblocks in a block, and the values in a miniblock. The library trusts the count
/// that a list claims, so that must be `count`.
fn take_delta_header(bytes: &mut &[u8], count: usize) -> Result<(usize, usize), Damaged> {
    let mut take = || take_varint(bytes).map(|number| number as usize);
    let (block_values, miniblocks, claimed, _first) = (take()?, take()?, take()?, take()?);
    match block_values.checked_div(miniblocks) {
        Some(miniblock_values @ 1..) if claimed == count => Ok((miniblocks, miniblock_values)),
        _ => Err(Damaged),
    }
}

/// Passes over a delta-packed list of lengths. The library would panic if a page ended within it.
fn skip_lengths(bytes: &mut &[u8], count: usize) -> Result<(), Damaged> {
    let (miniblocks, miniblock_values) = take_delta_header(bytes, count)?;
    let mut left = count.saturating_sub(1);
    while left > 0 {
        let _least_delta = take_varint(bytes)?;
        let widths = bytes.split_off(..miniblocks).ok_or(Damaged)?;
        for &width in widths.iter().take(left.div_ceil(miniblock_values)) {
            let length = miniblock_values.saturating_mul(width.into()) / 8;
            *bytes = bytes.get(length..).ok_or(Damaged)?;
            left = left.saturating_sub(miniblock_values);
        }
    }
    Ok(())
}

/// The values of one page, for the library's decoders.
struct OnePage {
    page: Option<Page>,
    stored: Arc<ColumnDescriptor>,
    /// How many values are decoded at a time.
    batch: usize,
}

impl OnePage {
    /// For a type whose values can all be written.
    fn all<T: DataType>(self, write: impl Fn(&T::T, &mut Vec<u8>) + 'static) -> Batches {
        self.each::<T>(move |value, out| {
            write(value, out);
            Ok(())
        })
    }

    fn each<T: DataType>(
        self,
        write: impl Fn(&T::T, &mut Vec<u8>) -> Result<(), Unwritable> + 'static,
    ) -> Batches {
        let batch = self.batch;
        let mut reader = ColumnReaderImpl::<T>::new(self.stored.clone(), Box::new(self));
        let (mut decoded, mut next) = (Vec::new(), 0);
        Box::new(move |texts| {
            if next == decoded.len() {
                decoded.clear();
                next = 0;
                // The library's message may quote a value.
                let Ok((1.., ..)) = reader.read_records(batch, None, None, &mut decoded) else {
                    return Err(Damaged);
                };
            }
            let end = texts.bytes.len() + BATCH_BYTES;
            while next < decoded.len() && texts.bytes.len() < end {
                if let Err(reason) = write(&decoded[next], &mut texts.bytes) {
                    texts.faults.push((texts.ends.len(), reason));
                }
                texts.ends.push(texts.bytes.len() as u32);
                next += 1;
            }
            Ok(())
        })
    }
}

impl Iterator for OnePage {
    type Item = ParquetResult<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.page.take().map(Ok)
    }
}

impl PageReader for OnePage {
    fn get_next_page(&mut self) -> ParquetResult<Option<Page>> {
        Ok(self.page.take())
    }

    fn peek_next_page(&mut self) -> ParquetResult<Option<PageMetadata>> {
        Err(ParquetError::General("only a reader of levels looks ahead".into()))
    }

    fn skip_next_page(&mut self) -> ParquetResult<()> {
        self.page = None;
        Ok(())
    }
}
