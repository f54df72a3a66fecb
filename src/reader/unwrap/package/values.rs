//! The JSON for the values of typed formats. These spellings are part of the stored formats.
//!
//! A writer that fails has written the value as it is stored, so that its row is still JSON. The
//! caller ends that row with `RowWriter::end_bad_row`.

use std::io::Write;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

pub use crate::output::json::write_integer;
use crate::output::{decimal_text, json};

/// The reason why a value has no spelling. It does not quote the value.
pub type Unwritable = &'static str;

/// The most digits after a decimal's point. A reader must refuse a type with more.
pub const MAX_SCALE: usize = 1000;
/// Writing a decimal takes time that grows with the square of its length.
const MAX_DECIMAL_BYTES: usize = 512;
const DAY_SECONDS: i64 = 86_400;
/// 0000-01-01 to 9999-12-31, as days since 1970.
const DAYS: std::ops::RangeInclusive<i64> = -719_528..=2_932_896;
const YEAR_OUT_OF_RANGE: Unwritable = "the value is not between the years 0 and 9999";

/// What a time counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Seconds,
    Millis,
    Micros,
    Nanos,
}

impl Unit {
    /// The whole seconds, rounded down, and the nanoseconds after them.
    #[inline(always)]
    fn split(self, ticks: i64) -> (i64, u32) {
        let by = |per_second: i64| {
            let nanos = ticks.rem_euclid(per_second) * (1_000_000_000 / per_second);
            (ticks.div_euclid(per_second), nanos as u32)
        };
        match self {
            Self::Seconds => (ticks, 0),
            Self::Millis => by(1_000),
            Self::Micros => by(1_000_000),
            Self::Nanos => by(1_000_000_000),
        }
    }
}

/// The fewest digits that give the same double, as in `0.1`, `2.0` and `1e-7`.
#[inline]
pub fn write_f64(float: f64, out: &mut Vec<u8>) -> Result<(), Unwritable> {
    write_float(float, float.abs(), out)
}

#[inline]
pub fn write_f32(float: f32, out: &mut Vec<u8>) -> Result<(), Unwritable> {
    write_float(float, float.abs().into(), out)
}

/// The fast library writes only the sizes for which it has no choice of notation.
#[inline(always)]
fn write_float<F>(float: F, size: f64, out: &mut Vec<u8>) -> Result<(), Unwritable>
where
    F: serde::Serialize + std::fmt::Display + std::fmt::LowerExp,
{
    let written = if (1e-4..1e12).contains(&size) || size == 0.0 {
        serde_json::to_writer(out, &float).map_err(Into::into)
    } else if size.is_nan() {
        // pandas writes a missing number so.
        out.write_all(b"null")
    } else if size.is_infinite() {
        json::write_string(&float.to_string(), out);
        return Err("the value is infinite, and JSON has no such number");
    } else if (1e12..1e16).contains(&size) {
        write!(out, "{float}{}", if size.fract() == 0.0 { ".0" } else { "" })
    } else {
        write!(out, "{float:e}")
    };
    written.expect("a vector takes any bytes");
    Ok(())
}

/// `bits` is a float of half precision.
pub fn write_f16(bits: u16, out: &mut Vec<u8>) -> Result<(), Unwritable> {
    const INFINITY: u16 = 0x7c00;
    static SHORTEST: LazyLock<Vec<f64>> =
        LazyLock::new(|| (0..INFINITY).map(shortest_f16).chain([f64::INFINITY]).collect());
    let size = SHORTEST.get(usize::from(bits & 0x7fff)).copied().unwrap_or(f64::NAN);
    write_f64(if bits >> 15 == 1 { -size } else { size }, out)
}

/// The number with the fewest digits that rounds to this positive float of half precision.
fn shortest_f16(bits: u16) -> f64 {
    let value = |bits: u16| match (i32::from(bits >> 10), bits & 0x3ff) {
        (0, fraction) => f64::from(fraction) / f64::from(1 << 24),
        (exponent, fraction) => {
            f64::from(fraction | 0x400) * f64::from(1u32 << exponent) / f64::from(1 << 25)
        }
    };
    let exact = value(bits);
    let low = exact.midpoint(value(bits.saturating_sub(1)));
    let high = exact.midpoint(value(bits + 1));
    let rounds_back = |&near: &f64| {
        low < near && near < high || bits.is_multiple_of(2) && (near == low || near == high)
    };
    let rounded = (0..5).filter_map(|decimals| format!("{exact:.decimals$e}").parse().ok());
    rounded.into_iter().find(rounds_back).unwrap_or(exact)
}

/// A number with exactly `scale` digits after its point.
#[inline]
pub fn write_decimal(unscaled: i128, scale: usize, out: &mut Vec<u8>) {
    if unscaled < 0 {
        out.push(b'-');
    }
    let mut buffer = itoa::Buffer::new();
    let digits = match u64::try_from(unscaled.unsigned_abs()) {
        Ok(small) => buffer.format(small),
        Err(_) => buffer.format(unscaled.unsigned_abs()),
    };
    let (whole, fraction) = digits.as_bytes().split_at(digits.len().saturating_sub(scale));
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if scale > 0 {
        out.push(b'.');
        out.resize(out.len() + scale - fraction.len(), b'0');
        out.extend_from_slice(fraction);
    }
}

/// `unscaled` is in big-endian two's complement.
#[inline]
pub fn write_decimal_bytes(
    unscaled: &[u8],
    scale: usize,
    out: &mut Vec<u8>,
) -> Result<(), Unwritable> {
    match unscaled.len() {
        1..=16 => {
            let sign = i128::from(unscaled[0] as i8 >> 7);
            let number = unscaled.iter().fold(sign, |number, &byte| number << 8 | i128::from(byte));
            write_decimal(number, scale, out);
        }
        17..=MAX_DECIMAL_BYTES => out.extend_from_slice(decimal_text(unscaled, scale).as_bytes()),
        _ => {
            write_base64(unscaled, out);
            return Err("the decimal has no bytes, or over 512, which is the limit");
        }
    }
    Ok(())
}

/// `days` count from 1970.
#[inline]
pub fn write_date(days: i64, out: &mut Vec<u8>) -> Result<(), Unwritable> {
    if !DAYS.contains(&days) {
        write_integer(days, out);
        return Err(YEAR_OUT_OF_RANGE);
    }
    out.push(b'"');
    push_date(days, out);
    out.push(b'"');
    Ok(())
}

/// `ticks` count from midnight.
#[inline]
pub fn write_time(ticks: i64, unit: Unit, out: &mut Vec<u8>) -> Result<(), Unwritable> {
    let (seconds, nanos) = unit.split(ticks);
    if !(0..DAY_SECONDS).contains(&seconds) {
        write_integer(ticks, out);
        return Err("the time is not from 00:00:00 to before 24:00:00");
    }
    out.push(b'"');
    push_clock(seconds as u32, nanos, out);
    out.push(b'"');
    Ok(())
}

/// `ticks` count from 1970.
#[inline]
pub fn write_timestamp(
    ticks: i64,
    unit: Unit,
    is_utc: bool,
    out: &mut Vec<u8>,
) -> Result<(), Unwritable> {
    let (seconds, nanos) = unit.split(ticks);
    push_timestamp(seconds, nanos, is_utc, out).inspect_err(|_| write_integer(ticks, out))
}

/// A timestamp without a zone, for more years than 64 bits of nanoseconds hold.
pub fn write_day_and_nanos(days: i64, nanos: i64, out: &mut Vec<u8>) -> Result<(), Unwritable> {
    let (seconds, fraction) = Unit::Nanos.split(nanos);
    let seconds = days.saturating_mul(DAY_SECONDS).saturating_add(seconds);
    push_timestamp(seconds, fraction, false, out).inspect_err(|_| {
        write_integer(i128::from(days) * 86_400_000_000_000 + i128::from(nanos), out)
    })
}

/// In seconds, as in `"PT90.5S"` and `"-PT1S"`.
pub fn write_duration(ticks: i64, unit: Unit, out: &mut Vec<u8>) {
    let (seconds, nanos) = match unit.split(ticks) {
        (seconds @ ..0, nanos @ 1..) => (seconds + 1, 1_000_000_000 - nanos),
        exact => exact,
    };
    out.extend_from_slice(if ticks < 0 { b"\"-PT" } else { b"\"PT" });
    write_integer(seconds.unsigned_abs(), out);
    push_fraction(nanos, out);
    out.extend_from_slice(b"S\"");
}

/// Months, days and milliseconds, each in four little-endian bytes, as in `"P14M3DT0.5S"`.
pub fn write_interval(bytes: &[u8; 12], out: &mut Vec<u8>) {
    let [months, days, millis] = [0, 1, 2].map(|at| u32::from_le_bytes(bytes.as_chunks().0[at]));
    write!(out, "\"P{months}M{days}DT{}", millis / 1000).expect("a vector takes any bytes");
    push_fraction(millis % 1000 * 1_000_000, out);
    out.extend_from_slice(b"S\"");
}

pub fn write_uuid(bytes: &[u8; 16], out: &mut Vec<u8>) {
    let mut text = *b"\"00000000-0000-0000-0000-000000000000\"";
    for (group, at) in [(0..4, 1), (4..6, 10), (6..8, 15), (8..10, 20), (10..16, 25)] {
        let digits = &mut text[at..at + 2 * group.len()];
        hex::encode_to_slice(&bytes[group], digits).expect("a byte has two digits");
    }
    out.extend_from_slice(&text);
}

pub fn write_base64(bytes: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    let start = out.len();
    out.resize(start + bytes.len().div_ceil(3) * 4, 0);
    STANDARD.encode_slice(bytes, &mut out[start..]).expect("there is room");
    out.push(b'"');
}

#[inline]
pub fn write_text(bytes: &[u8], out: &mut Vec<u8>) -> Result<(), Unwritable> {
    json::write_string(utf8(bytes, out)?, out);
    Ok(())
}

/// Writes the bytes in base64 if they are not text.
#[inline]
pub fn utf8<'a>(bytes: &'a [u8], out: &mut Vec<u8>) -> Result<&'a str, Unwritable> {
    simdutf8::basic::from_utf8(bytes).map_err(|_| {
        write_base64(bytes, out);
        "the text is not valid UTF-8, so the row has it in base64"
    })
}

#[inline(always)]
fn push_timestamp(
    seconds: i64,
    nanos: u32,
    is_utc: bool,
    out: &mut Vec<u8>,
) -> Result<(), Unwritable> {
    let days = seconds.div_euclid(DAY_SECONDS);
    if !DAYS.contains(&days) {
        return Err(YEAR_OUT_OF_RANGE);
    }
    out.push(b'"');
    push_date(days, out);
    out.push(b'T');
    push_clock(seconds.rem_euclid(DAY_SECONDS) as u32, nanos, out);
    if is_utc {
        out.push(b'Z');
    }
    out.push(b'"');
    Ok(())
}

#[inline(always)]
fn pair(number: u32) -> [u8; 2] {
    [b'0' + (number / 10) as u8, b'0' + (number % 10) as u8]
}

#[inline(always)]
fn push_date(days: i64, out: &mut Vec<u8>) {
    let since_1970 = jiff::SignedDuration::from_secs(days * DAY_SECONDS);
    let date = jiff::civil::date(1970, 1, 1).checked_add(since_1970).expect("it is within DAYS");
    let year = date.year() as u32;
    let [[a, b], [c, d], [e, f], [g, h]] =
        [year / 100, year % 100, date.month() as u32, date.day() as u32].map(pair);
    out.extend_from_slice(&[a, b, c, d, b'-', e, f, b'-', g, h]);
}

#[inline(always)]
fn push_clock(seconds: u32, nanos: u32, out: &mut Vec<u8>) {
    let [[a, b], [c, d], [e, f]] = [seconds / 3600, seconds / 60 % 60, seconds % 60].map(pair);
    out.extend_from_slice(&[a, b, b':', c, d, b':', e, f]);
    push_fraction(nanos, out);
}

/// It has no zeros at its end, so that the unit in which a time is stored does not show.
#[inline(always)]
fn push_fraction(nanos: u32, out: &mut Vec<u8>) {
    if nanos > 0 {
        let start = out.len();
        write_integer(1_000_000_000 + nanos, out);
        out[start] = b'.';
        while out.pop_if(|digit| *digit == b'0').is_some() {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text<T>(write: impl FnOnce(&mut Vec<u8>) -> T) -> String {
        let mut out = Vec::new();
        write(&mut out);
        String::from_utf8(out).unwrap().replace('"', "'")
    }

    #[test]
    fn numbers_keep_their_spelling() {
        let doubles = [0.1, -0.0, 2.0, 1e-4, 9e-5, 1e12, 1e12 + 0.5, 1e16, 5e-324, f64::NAN];
        assert_eq!(
            doubles.map(|float| text(|out| write_f64(float, out))).join(" "),
            "0.1 -0.0 2.0 0.0001 9e-5 1000000000000.0 1000000000000.5 1e16 5e-324 null"
        );
        let floats = [0.1, 9e11, 1e15, f32::MAX, f32::NEG_INFINITY];
        assert_eq!(
            floats.map(|float| text(|out| write_f32(float, out))).join(" "),
            "0.1 900000000000.0 1000000000000000.0 3.4028235e38 '-inf'"
        );
        let halves = [0, 1, 0x2e66, 0xbc00, 0x3c01, 0x7bff, 0x7c00];
        assert_eq!(
            halves.map(|bits| text(|out| write_f16(bits, out))).join(" "),
            "0.0 6e-8 0.1 -1.0 1.001 65500.0 'inf'"
        );
        assert!(write_f64(f64::INFINITY, &mut Vec::new()).is_err());
    }

    #[test]
    fn a_decimal_has_one_spelling_in_every_width() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2_000 {
            let (number, scale) = (random.i128(..) >> random.u32(..128), random.usize(..45));
            let bytes = number.to_be_bytes();
            assert_eq!(
                text(|out| write_decimal_bytes(&bytes, scale, out)),
                decimal_text(&bytes, scale)
            );
        }
    }

    #[test]
    fn times_keep_their_spelling() {
        let (first, last) = DAYS.into_inner();
        for (found, expected) in [
            (text(|out| write_date(first, out)), "'0000-01-01'"),
            (text(|out| write_date(last, out)), "'9999-12-31'"),
            (text(|out| write_date(last + 1, out).unwrap_err()), "2932897"),
            (text(|out| write_time(1_500, Unit::Millis, out)), "'00:00:01.5'"),
            (text(|out| write_time(86_400, Unit::Seconds, out).unwrap_err()), "86400"),
            (
                text(|out| write_timestamp(-1, Unit::Nanos, true, out)),
                "'1969-12-31T23:59:59.999999999Z'",
            ),
            (text(|out| write_day_and_nanos(last, 10, out)), "'9999-12-31T00:00:00.00000001'"),
            (text(|out| write_duration(-500, Unit::Millis, out)), "'-PT0.5S'"),
            (text(|out| write_duration(90, Unit::Seconds, out)), "'PT90S'"),
        ] {
            assert_eq!(found, expected);
        }
    }
}
