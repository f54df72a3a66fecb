//! A cell's value as JSON. These bytes are part of the stored formats.

use std::io::Write;

use calamine::{CellErrorType, DataRef};
use jiff::civil::{Date, DateTime, Time, date};
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};

use crate::format::MAX_FRAME_BYTES;
use crate::output::json::{write_integer, write_string};

const DAY_MILLISECONDS: i64 = 86_400_000;
/// Up to here a float holds every whole number.
const MAX_EXACT: f64 = (1u64 << 53) as f64;
const NO_SUCH_DATE: &str = "a date that does not exist";

pub fn without_result() -> DataRef<'static> {
    DataRef::Error(CellErrorType::Other("a formula without a stored result".into()))
}

#[inline]
pub fn is_empty(value: &DataRef) -> bool {
    match value {
        DataRef::Empty => true,
        DataRef::String(text) => text.is_empty(),
        DataRef::SharedString(text) => text.is_empty(),
        _ => false,
    }
}

#[inline]
pub fn write(value: &DataRef, counts_from_1904: bool, out: &mut Vec<u8>) {
    let date = match value {
        DataRef::Empty => return out.extend_from_slice(b"null"),
        DataRef::String(text) => return write_text(text, out),
        DataRef::SharedString(text) => return write_text(text, out),
        DataRef::Int(integer) => return write_integer(*integer, out),
        DataRef::Float(number) => return write_number(*number, out),
        DataRef::Bool(truth) => {
            return out.extend_from_slice(if *truth { b"true" } else { b"false" });
        }
        DataRef::Error(error) => return write_error(&error.to_string(), out),
        DataRef::DateTime(days) => {
            write_days(days.as_f64(), days.is_duration(), counts_from_1904, out)
        }
        DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => write_iso(text, out),
    };
    if date.is_none() {
        write_error(NO_SUCH_DATE, out);
    }
}

/// A text that is cut here still makes its row too large for a record.
#[inline]
fn write_text(text: &str, out: &mut Vec<u8>) {
    write_string(&text[..text.ceil_char_boundary(MAX_FRAME_BYTES.min(text.len()))], out);
}

fn write_error(error: &str, out: &mut Vec<u8>) {
    out.extend_from_slice(br#"{"error":"#);
    write_text(error, out);
    out.push(b'}');
}

/// Rounds to the 15 digits that a spreadsheet shows, unless the number is whole and exact.
#[inline]
fn write_number(number: f64, out: &mut Vec<u8>) {
    let (whole, size) = (number as i64, number.abs());
    if whole as f64 == number && size <= MAX_EXACT {
        return write_integer(whole, out);
    } else if !number.is_finite() {
        return write_error("#NUM!", out);
    } else if number < 0.0 {
        out.push(b'-');
    }
    // Most numbers have few decimals, and need no search for their digits.
    let millionths = (size * 1e6 + 0.5) as u64;
    if size < 1e9 && millionths as f64 / 1e6 == size {
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(millionths).as_bytes();
        return write_digits(digits, digits.len() as isize - 6, out);
    }
    let mut buffer = [b' '; 24];
    write!(&mut buffer[..], "{size:.14e}").expect("15 digits and an exponent fit");
    let exponent = str::from_utf8(&buffer[17..]).ok().and_then(|text| text.trim().parse().ok());
    let exponent: isize = exponent.expect("the exponent follows the digits");
    buffer[1] = buffer[0];
    write_digits(&buffer[1..16], exponent + 1, out);
}

/// The decimal point stands after `point` digits, which may be fewer than none or more than all.
fn write_digits(digits: &[u8], point: isize, out: &mut Vec<u8>) {
    let digits = &digits[..digits.iter().rposition(|digit| *digit != b'0').map_or(0, |at| at + 1)];
    let (whole, fraction) = digits.split_at(digits.len().min(point.max(0) as usize));
    out.extend_from_slice(whole);
    out.resize(out.len() + point.max(1) as usize - whole.len(), b'0');
    if !fraction.is_empty() {
        out.push(b'.');
        out.resize(out.len() + (-point).max(0) as usize, b'0');
        out.extend_from_slice(fraction);
    }
}

/// Like the two below, it writes nothing if it returns `None`.
fn write_days(days: f64, is_duration: bool, from_1904: bool, out: &mut Vec<u8>) -> Option<()> {
    (days.abs() < 1e7).then_some(())?;
    let milliseconds = (days * DAY_MILLISECONDS as f64).round() as i64;
    if is_duration || milliseconds.abs() < DAY_MILLISECONDS {
        write_duration(milliseconds, out);
        return Some(());
    }
    // Excel counts a 29 February 1900. The programs that write earlier dates as negative do not.
    let epoch = match milliseconds.div_euclid(DAY_MILLISECONDS) {
        _ if from_1904 => date(1904, 1, 1),
        1..60 => date(1899, 12, 31),
        60 => return None,
        _ => date(1899, 12, 30),
    };
    write_after(epoch, milliseconds, out)
}

fn write_iso(text: &str, out: &mut Vec<u8>) -> Option<()> {
    let rounded = |duration: SignedDuration| {
        let nanoseconds = duration.as_nanos();
        ((nanoseconds + nanoseconds.signum() * 500_000) / 1_000_000) as i64
    };
    let duration = if text.trim_start_matches('-').starts_with('P') {
        text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?
    } else if text.parse::<Timestamp>().is_ok() {
        out.extend_from_slice(br#"{"date":"#);
        write_string(text, out);
        out.push(b'}');
        return Some(());
    } else if let Ok(moment) = text.parse::<DateTime>() {
        let time = moment.time().duration_since(Time::midnight());
        return write_after(moment.date(), rounded(time), out);
    } else {
        text.parse::<Time>().ok()?.duration_since(Time::midnight())
    };
    write_duration(rounded(duration), out);
    Some(())
}

fn write_after(start: Date, milliseconds: i64, out: &mut Vec<u8>) -> Option<()> {
    let days = SignedDuration::from_hours(milliseconds.div_euclid(DAY_MILLISECONDS) * 24);
    let day = start.checked_add(days).ok().filter(|day| day.year() > 0)?;
    out.extend_from_slice(br#"{"date":""#);
    write_pair(b"", (day.year() / 100).into(), out);
    write_pair(b"", (day.year() % 100).into(), out);
    write_pair(b"-", day.month().into(), out);
    write_pair(b"-", day.day().into(), out);
    let time = milliseconds.rem_euclid(DAY_MILLISECONDS);
    if time > 0 {
        out.push(b'T');
        write_clock(time, out);
    }
    out.extend_from_slice(br#""}"#);
    Some(())
}

/// One that could be a time of day is written as that, and any other as text.
fn write_duration(milliseconds: i64, out: &mut Vec<u8>) {
    let (before, after): (&[u8], &[u8]) = match milliseconds {
        ..0 => (b"\"-", b"\""),
        0..DAY_MILLISECONDS => (br#"{"date":""#, br#""}"#),
        _ => (b"\"", b"\""),
    };
    out.extend_from_slice(before);
    write_clock(milliseconds.abs(), out);
    out.extend_from_slice(after);
}

fn write_clock(milliseconds: i64, out: &mut Vec<u8>) {
    let (seconds, fraction) = (milliseconds / 1000, milliseconds % 1000);
    let hours = seconds / 3600;
    if hours >= 100 {
        write_integer(hours / 100, out);
    }
    write_pair(b"", hours % 100, out);
    write_pair(b":", seconds / 60 % 60, out);
    write_pair(b":", seconds % 60, out);
    if fraction > 0 {
        write_pair(b".", fraction / 10, out);
        out.push(b'0' + (fraction % 10) as u8);
    }
}

#[inline]
fn write_pair(before: &[u8], number: i64, out: &mut Vec<u8>) {
    out.extend_from_slice(before);
    out.extend_from_slice(&[b'0' + (number / 10) as u8, b'0' + (number % 10) as u8]);
}

#[cfg(test)]
mod tests {
    use calamine::{ExcelDateTime, ExcelDateTimeType};

    use super::*;

    fn written(value: DataRef, counts_from_1904: bool) -> String {
        let mut out = Vec::new();
        write(&value, counts_from_1904, &mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn numbers_keep_their_stored_form() {
        for (number, expected) in [
            (0.1, "0.1"),
            (0.1 + 0.2, "0.3"),
            (-0.0, "0"),
            (-12.05, "-12.05"),
            (0.000_001, "0.000001"),
            (1.5e-9, "0.0000000015"),
            (2.0 / 3.0, "0.666666666666667"),
            (0.999_999_999_999_999_9, "1"),
            (1_234_567_890_123_456.0, "1234567890123456"),
            (1e21, "1000000000000000000000"),
            (f64::NAN, r##"{"error":"#NUM!"}"##),
        ] {
            assert_eq!(written(DataRef::Float(number), false), expected);
        }
    }

    #[test]
    fn any_number_is_rounded_to_15_digits() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let digits = rng.u32(1..18);
            let number = rng.i64(1..10i64.pow(digits)) as f64 / 10f64.powi(rng.i32(1..25));
            if number.fract() != 0.0 {
                let rounded: f64 = format!("{number:.14e}").parse().unwrap();
                assert_eq!(written(DataRef::Float(number), false), rounded.to_string());
            }
        }
    }

    #[test]
    fn dates_and_durations_keep_their_stored_form() {
        let days = |days, kind| DataRef::DateTime(ExcelDateTime::new(days, kind, false));
        let day = |count| days(count, ExcelDateTimeType::DateTime);
        let iso = |text: &str| DataRef::DateTimeIso(text.into());
        for (value, expected) in [
            (day(1.0), "1900-01-01"),
            (day(59.0), "1900-02-28"),
            (day(61.0), "1900-03-01"),
            (day(-1.25), "1899-12-28T18:00:00"),
            (day(46_023.999_999_999_9), "2026-01-02"),
            (day(46_023.0 + 1.0 / 3.0), "2026-01-01T08:00:00"),
            (day(0.5 + 0.25 / 86_400.0), "12:00:00.250"),
            (iso("2026-01-01T23:59:59.9999"), "2026-01-02"),
            (iso("2026-01-01T08:00:00Z"), "2026-01-01T08:00:00Z"),
            (iso("PT08H30M00.5S"), "08:30:00.500"),
        ] {
            assert_eq!(written(value, false), format!(r#"{{"date":"{expected}"}}"#));
        }
        assert_eq!(written(day(60.0), true), r#"{"date":"1904-03-01"}"#);
        assert_eq!(written(days(4.5, ExcelDateTimeType::TimeDelta), false), r#""108:00:00""#);
        assert_eq!(written(iso("-PT01H30M00S"), false), r#""-01:30:00""#);
        for value in [day(60.0), day(3e6), day(f64::NAN), iso("soon")] {
            assert_eq!(written(value, false), r#"{"error":"a date that does not exist"}"#);
        }
    }
}
