//! A value's text as the numbers that typed encodings store. Nothing is ever rounded: a value that
//! does not fit gets a reason, which names the setting that would keep it.

use jiff::civil::Date;

use crate::output::schema::{FieldKind, TimeUnit};
use crate::record::Reason;
use crate::schema::{number, temporal};

pub const EPOCH: Date = Date::constant(1970, 1, 1);
const DAY_SECONDS: i64 = 86_400;

#[cold]
fn unfit(text: &str, problem: &str) -> Reason {
    Reason::quoting("", text, &format!(" {problem}"))
}

#[inline(always)]
pub fn integer(text: &str) -> Result<i64, Reason> {
    text.parse().map_err(|_| unfit(text, "does not fit 64 bits; make the column a decimal"))
}

/// The double that, written out again, gives the digits of `text`.
#[inline(always)]
pub fn double(text: &str) -> Result<f64, Reason> {
    let is_short = text.len() <= f64::DIGITS as usize;
    text.parse()
        .ok()
        .filter(|&double: &f64| is_short && double.is_normal() || keeps_digits(double, text))
        .ok_or_else(|| unfit(text, "does not fit a double; make the column a decimal or a string"))
}

/// Programs print a double in as few digits as tell it apart, or else in a fixed number of them.
fn keeps_digits(double: f64, text: &str) -> bool {
    let mantissa = text.split(['e', 'E']).next().unwrap_or(text).trim_matches(['-', '0', '.']);
    let Some(decimals) = mantissa.bytes().filter(u8::is_ascii_digit).count().checked_sub(1) else {
        return true;
    };
    let gives_text = |written: String| number::compare(&written, text).is_eq();
    double.is_normal() && decimals < f64::DIGITS as usize
        || double.is_finite()
            && (gives_text(format!("{double:e}"))
                || decimals < usize::from(u16::MAX) && gives_text(format!("{double:.decimals$e}")))
}

/// Gives `write` a decimal's digits as one integer: big-endian two's complement, at its shortest.
#[inline(always)]
pub fn unscaled(text: &str, write: impl FnOnce(&[u8])) {
    let digits = text.bytes().filter(u8::is_ascii_digit).map(|digit| digit - b'0');
    let sign = if text.starts_with('-') { -1 } else { 1 };
    if text.len() <= i64::MAX.ilog10() as usize {
        let number = sign * digits.fold(0, |number, digit| number * 10 + i64::from(digit));
        let spare_bits = (number ^ (number >> 63)).leading_zeros() - 1;
        return write(&number.to_be_bytes()[spare_bits as usize / 8..]);
    }
    let mut bytes = vec![0u8; text.len() / 2 + 1];
    for digit in digits {
        bytes.iter_mut().rfold(sign * i64::from(digit), |carry, byte| {
            let sum = i64::from(*byte) * 10 + carry;
            *byte = sum as u8;
            sum >> 8
        });
    }
    let only_repeats_sign = |pair: &&[u8]| matches!(pair, [0, 0..=0x7f] | [0xff, 0x80..=0xff]);
    write(&bytes[bytes.windows(2).take_while(only_repeats_sign).count()..]);
}

/// The reverse of `unscaled`.
pub fn decimal_text(unscaled: &[u8], scale: usize) -> String {
    let is_negative = unscaled.first().is_some_and(|&first| first >= 0x80);
    // The lowest digit comes first. Negating is inverting each byte and adding one at the end.
    let mut digits = vec![0u8; unscaled.len() * 3 + scale + 1];
    for (index, &byte) in unscaled.iter().enumerate() {
        let is_last = index + 1 == unscaled.len();
        let addend = if is_negative { u32::from(!byte) + u32::from(is_last) } else { byte.into() };
        digits.iter_mut().fold(addend, |carry, digit| {
            let sum = u32::from(*digit) * 256 + carry;
            *digit = (sum % 10) as u8;
            sum / 10
        });
    }
    let length = digits.iter().rposition(|&digit| digit != 0).unwrap_or(0).max(scale) + 1;
    let mut text = String::from(if is_negative { "-" } else { "" });
    text.extend(digits[..length].iter().rev().map(|digit| char::from(b'0' + digit)));
    if scale > 0 {
        text.insert(text.len() - scale, '.');
    }
    text
}

/// Days since 1970.
#[inline(always)]
pub fn days(text: &str) -> Result<i64, Reason> {
    let date = temporal::canonical_date(text.as_bytes());
    let date = date.ok_or_else(|| unfit(text, "is not between the years 0 and 9999"))?;
    Ok(date.duration_since(EPOCH).as_secs() / DAY_SECONDS)
}

/// The time of a message for a date or a timestamp, in milliseconds since 1970. A date begins at
/// midnight in UTC. Unlike a field, this may lose digits, since the field still has them.
#[inline]
pub fn message_time(text: &str) -> Result<i64, Reason> {
    const MILLISECOND_DIGITS: usize = 3;
    match text.split_at_checked(10) {
        Some((date, "")) => Ok(days(date)? * DAY_SECONDS * 1000),
        Some((date, clock)) if clock.starts_with('T') => {
            let (clock, zone) = temporal::split_zone(&clock[1..]);
            if zone.is_empty() {
                let remedy = "has no time zone; declare the column as a timestamp with the \
                              time_zone that it was written in, such as \"UTC\"";
                return Err(unfit(text, remedy));
            }
            let seconds = days(date)? * DAY_SECONDS + clock_seconds(clock) - offset_seconds(zone);
            Ok(with_fraction(seconds, clock, MILLISECOND_DIGITS))
        }
        _ => Err(unfit(text, "is not a date or a timestamp")),
    }
}

/// Reads `HH:MM`, or `HH:MM:SS` and ignores what follows.
#[inline(always)]
fn clock_seconds(clock: &str) -> i64 {
    let pair = |at: usize| match clock.as_bytes().get(at..at + 2) {
        Some(&[tens, ones]) => i64::from((tens - b'0') * 10 + ones - b'0'),
        _ => 0,
    };
    pair(0) * 3600 + pair(3) * 60 + pair(6)
}

#[inline(always)]
fn offset_seconds(zone: &str) -> i64 {
    match zone.split_at_checked(1) {
        Some(("+", offset)) => clock_seconds(offset),
        Some(("-", offset)) => -clock_seconds(offset),
        _ => 0,
    }
}

/// The digits after the seconds.
#[inline(always)]
fn fraction(clock: &str) -> &[u8] {
    clock.as_bytes().get("HH:MM:SS.".len()..).unwrap_or_default()
}

/// Appends this many digits of the clock's fraction to `seconds`.
#[inline(always)]
fn with_fraction(seconds: i64, clock: &str, digits: usize) -> i64 {
    let digit = |index| fraction(clock).get(index).map_or(0, |digit: &u8| i64::from(digit - b'0'));
    (0..digits).fold(seconds, |ticks, index| ticks * 10 + digit(index))
}

/// Ticks since midnight for a time, and since 1970 for either kind of timestamp. `finest` is the
/// finest unit that the encoding has.
#[inline(always)]
pub fn ticks(
    text: &str,
    kind: FieldKind,
    time_unit: TimeUnit,
    finest: TimeUnit,
) -> Result<i64, Reason> {
    let (mut seconds, clock) = match text.split_at_checked(10) {
        Some((date, clock)) if kind != FieldKind::Time => (days(date)? * DAY_SECONDS, &clock[1..]),
        _ => (0, text),
    };
    let (clock, zone) = temporal::split_zone(clock);
    if clock.as_bytes()[6] == b'6' {
        return Err(unfit(text, "is a leap second; make the column a string"));
    }
    seconds += clock_seconds(clock);
    match (kind, zone) {
        (FieldKind::Instant, "") => {
            let remedy = "has no time zone; set the column's time_zone to the one it was written \
                          in, such as \"UTC\", or to \"none\" to publish it without one";
            return Err(unfit(text, remedy));
        }
        (FieldKind::Instant, _) => seconds -= offset_seconds(zone),
        (_, "") => {}
        _ => return Err(unfit(text, "has a time zone, and the column's time_zone is \"none\"")),
    }
    let kept = time_unit as usize;
    let fits = |digits: usize| fraction(clock).iter().skip(digits).all(|&digit| digit == b'0');
    if !fits(kept) {
        let remedy = if fits(finest as usize) {
            format!("set precision = {} for the column", finest as usize)
        } else {
            "make the column a string".into()
        };
        let problem = format!("has more than {kept} digits after the seconds; {remedy}");
        return Err(unfit(text, &problem));
    }
    Ok(with_fraction(seconds, clock, kept))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes_of(text: &str) -> Vec<u8> {
        let mut bytes = Vec::new();
        unscaled(text, |unscaled| bytes.extend_from_slice(unscaled));
        bytes
    }

    #[test]
    fn a_decimal_is_the_shortest_twos_complement() {
        for (text, expected) in [
            ("0.00", &[0][..]),
            ("-0.00", &[0]),
            ("1.27", &[0x7f]),
            ("1.28", &[0, 0x80]),
            ("-1.28", &[0x80]),
            ("-1.29", &[0xff, 0x7f]),
            ("-0.00000000000000000128", &[0x80]),
            ("9223372036854775808", &[0, 0x80, 0, 0, 0, 0, 0, 0, 0]),
            ("-9223372036854775808", &[0x80, 0, 0, 0, 0, 0, 0, 0]),
        ] {
            assert_eq!(bytes_of(text), expected, "{text}");
        }
    }

    #[test]
    fn a_decimal_of_any_length_reads_back() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2_000 {
            let (sign, scale) = (["", "-"][rng.usize(..2)], rng.usize(..20));
            let mut text = format!("{sign}{}", rng.u8(1..10));
            text.extend((0..scale + rng.usize(..50)).map(|_| rng.digit(10)));
            if scale > 0 {
                text.insert(text.len() - scale, '.');
            }
            assert_eq!(decimal_text(&bytes_of(&text), scale), text);
        }
    }

    #[test]
    fn a_number_becomes_a_double_only_if_it_keeps_its_digits() {
        for text in ["0", "-0.0e5", "0.1", "0.30000000000000004", "0.10000000000000001", "5e-324"] {
            assert_eq!(double(text), Ok(text.parse().unwrap()), "{text}");
        }
        for text in ["9007199254740993", "0.12345678901234567890", "1e400", "1e-400"] {
            assert!(double(text).is_err(), "{text}");
        }
    }

    #[test]
    fn time_is_counted_exactly_or_not_at_all() {
        for (text, kind, expected) in [
            ("00:00:01.5", FieldKind::Time, Ok(1_500)),
            ("23:59:59.999000", FieldKind::Time, Ok(86_399_999)),
            ("1969-12-31T23:59:59.250Z", FieldKind::Instant, Ok(-750)),
            ("1970-01-01T05:30:00+05:30", FieldKind::Instant, Ok(0)),
            ("1970-01-01T00:00:00-00:01", FieldKind::Instant, Ok(60_000)),
            ("1970-01-02T00:00:00", FieldKind::LocalTimestamp, Ok(86_400_000)),
            ("1970-01-02T00:00:00", FieldKind::Instant, Err("has no time zone")),
            ("1970-01-02T00:00:00Z", FieldKind::LocalTimestamp, Err("has a time zone")),
            ("00:00:00.0001", FieldKind::Time, Err("3 digits")),
            ("2016-12-31T23:59:60Z", FieldKind::Instant, Err("leap second")),
            ("-000001-01-01T00:00:00Z", FieldKind::Instant, Err("years")),
        ] {
            match (ticks(text, kind, TimeUnit::Milliseconds, TimeUnit::Milliseconds), expected) {
                (Err(reason), Err(words)) => {
                    assert!(format!("{reason:?}").contains(words), "{reason:?}")
                }
                (found, _) => assert_eq!(found, expected.map_err(Reason::from), "{text}"),
            }
        }
    }

    #[test]
    fn the_time_of_a_message_is_the_one_that_another_parser_finds() {
        for text in [
            "1970-01-01T00:00:00Z",
            "2026-03-01T05:30:00.25+05:30",
            "2026-12-31T23:59:59.999999-11:00",
        ] {
            assert_eq!(
                message_time(text),
                Ok(text.parse::<jiff::Timestamp>().unwrap().as_millisecond())
            );
        }
        assert_eq!(message_time("1970-01-02"), Ok(86_400_000));
        for text in [
            "08:00:00",
            "08:00:00.5",
            "08:00:00.25Z",
            "2026-03-01T05:30:00",
            "-000001-01-01T00:00:00Z",
        ] {
            assert!(message_time(text).is_err(), "{text}");
        }
    }
}
