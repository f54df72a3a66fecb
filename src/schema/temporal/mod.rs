//! Dates and times as people write them, rewritten in ISO 8601. No time zone is invented.

mod format;
mod scanner;

use std::cmp::Ordering;
use std::fmt::Write;

use jiff::civil::{Date, DateTime};
use jiff::fmt::strtime;
use jiff::tz::{AmbiguousOffset, TimeZone};

pub use self::format::DateFormat;
use self::format::{write_date, write_pairs};
use super::Type;

/// The time zone of those timestamps of a column that name none.
#[derive(Debug, Clone, Default)]
pub enum Zone {
    #[default]
    Unstated,
    /// They are readings of a clock, not instants.
    None,
    Named(TimeZone),
}

impl Zone {
    /// Whether the settings say that values come out without a zone.
    pub fn is_absent(&self, format: &DateFormat) -> bool {
        match (self, format) {
            (Self::Unstated, DateFormat::Pattern(pattern)) => {
                let mut letters = pattern
                    .split('%')
                    .skip(1)
                    .filter_map(|directive| directive.chars().find(char::is_ascii_alphabetic));
                !pattern.ends_with('Z') && !letters.any(|letter| "zQs".contains(letter))
            }
            (zone, _) => matches!(zone, Self::None),
        }
    }
}

/// Like `parse` for a timestamp, and gives one that has no zone its offset in `zone`. A time that
/// the clocks there skipped or showed twice has no offset.
pub fn parse_in_zone<'a>(
    text: &str,
    format: &DateFormat,
    zone: &TimeZone,
    out: &'a mut String,
) -> Option<&'a str> {
    let parsed = parse(text, Type::Timestamp, format, out)?;
    if std::ptr::eq(parsed, text) {
        text.clone_into(out);
    }
    if !split_zone(out).1.is_empty() {
        return Some(out);
    }
    if zone.to_fixed_offset().is_ok_and(|offset| offset.is_zero()) {
        out.push('Z');
        return Some(out);
    }
    let local: DateTime = out.parse().ok()?;
    let AmbiguousOffset::Unambiguous { offset } = zone.to_ambiguous_timestamp(local).offset()
    else {
        return None;
    };
    if offset.seconds() % 60 == 0 {
        out.push(if offset.is_negative() { '-' } else { '+' });
        let minutes = (offset.seconds().unsigned_abs() / 60) as u16;
        write_pairs(&[minutes / 60, minutes % 60], ":", out);
    } else {
        // ISO 8601 has no seconds in an offset, as local mean time had.
        *out = offset.to_timestamp(local).ok()?.to_string();
    }
    Some(out)
}

/// Rewrites `text` as a value of `kind`. Most values need no rewriting and are returned as they
/// are.
#[inline]
pub fn parse<'a>(
    text: &'a str,
    kind: Type,
    format: &DateFormat,
    out: &'a mut String,
) -> Option<&'a str> {
    if !matches!(format, DateFormat::Pattern(_)) && is_canonical(text.as_bytes(), kind) {
        return Some(text);
    }
    out.clear();
    match format {
        DateFormat::Pattern(pattern) => by_pattern(text, kind, pattern, out)?,
        order => scanner::by_order(text, kind, order, out)?,
    }
    Some(out)
}

#[inline]
fn pair(tens: u8, ones: u8) -> Option<u8> {
    (tens.is_ascii_digit() && ones.is_ascii_digit()).then(|| (tens - b'0') * 10 + (ones - b'0'))
}

/// Reads `YYYY-MM-DD`.
#[inline(always)]
pub fn canonical_date(text: &[u8]) -> Option<Date> {
    let [a, b, c, d, b'-', e, f, b'-', g, h] = *text else { return None };
    let year = i16::from(pair(a, b)?) * 100 + i16::from(pair(c, d)?);
    Date::new(year, pair(e, f)? as i8, pair(g, h)? as i8).ok()
}

/// Whether `text` begins as a date or a time does in ISO 8601.
#[inline]
pub fn is_iso(text: &str) -> bool {
    matches!(
        text.as_bytes(),
        [_, _, _, _, b'-', _, _, b'-', _, _]
            | [_, _, _, _, b'-', _, _, b'-', _, _, b'T', ..]
            | [_, _, b':', _, _, b':', _, _, ..]
    ) && text.ends_with(|last: char| last.is_ascii_digit() || last == 'Z')
}

/// Cuts the `Z` or the offset, if there is one, off a value that `parse` wrote.
#[inline]
pub fn split_zone(text: &str) -> (&str, &str) {
    let length = match text.as_bytes() {
        [.., b'Z'] => 1,
        [.., b'+' | b'-', _, _, b':', _, _] => 6,
        _ => 0,
    };
    text.split_at(text.len() - length)
}

/// Recognises the commonest forms of what this module writes.
#[inline]
fn is_canonical(text: &[u8], kind: Type) -> bool {
    let is_fraction = |text: &[u8]| match text {
        [b'.', digits @ ..] => {
            (1..=9).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit)
        }
        other => other.is_empty(),
    };
    let time = |text: &[u8]| {
        let [a, b, b':', c, d, b':', e, f, ref fraction @ ..] = *text else { return None };
        Some(pair(a, b)? < 24 && pair(c, d)? < 60 && pair(e, f)? < 60 && is_fraction(fraction))
    };
    match (kind, text.split_at_checked(10)) {
        (Type::Date, _) => canonical_date(text).is_some(),
        (Type::Time, _) => time(text) == Some(true),
        (_, Some((day, [b'T', clock @ ..]))) => {
            canonical_date(day).is_some()
                && time(clock.strip_suffix(b"Z").unwrap_or(clock)) == Some(true)
        }
        _ => false,
    }
}

fn by_pattern(text: &str, kind: Type, pattern: &str, out: &mut String) -> Option<()> {
    let parsed = strtime::parse(pattern, text).ok()?;
    // `%Y` also takes two digits, which would land in the first century.
    if parsed.year().is_some_and(|year| year < 1000 && !text.contains(&format!("{year:04}"))) {
        return None;
    }
    let written = match (kind, parsed.timestamp()) {
        (Type::Date, _) => return write_date(parsed.to_date().ok()?, out),
        (Type::Time, _) => write!(out, "{}", parsed.to_time().ok()?),
        (_, Some(instant)) => write!(out, "{instant}"),
        _ if parsed.iana_time_zone().is_some() => {
            let zoned = parsed.to_zoned_datetime().ok()?;
            write!(out, "{}", zoned.timestamp().display_with_offset(zoned.offset()))
        }
        _ => match parsed.offset() {
            Some(offset) => {
                write!(out, "{}", parsed.to_timestamp().ok()?.display_with_offset(offset))
            }
            // A literal Z at the end of a pattern still means UTC.
            None if pattern.ends_with('Z') => write!(out, "{}Z", parsed.to_datetime().ok()?),
            None => write!(out, "{}", parsed.to_datetime().ok()?),
        },
    };
    written.ok()
}

/// Compares two values that `parse` wrote for one column. A timestamp without a zone counts as UTC.
pub fn compare(left: &str, right: &str) -> Ordering {
    // Dates, and times with no zone or the same one, sort as text.
    if left.len() == right.len() && split_zone(left).1 == split_zone(right).1 {
        return left.cmp(right);
    }
    let time_of_day =
        |text: &str| (!text.contains('T')).then(|| text.parse::<jiff::civil::Time>().ok())?;
    if let Some((left, right)) = time_of_day(left).zip(time_of_day(right)) {
        return left.cmp(&right);
    }
    let instant = |text: &str| {
        let local = || TimeZone::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
        text.contains('T').then(|| text.parse::<jiff::Timestamp>().ok().or_else(local))?
    };
    instant(left)
        .zip(instant(right))
        .map_or_else(|| left.cmp(right), |(left, right)| left.cmp(&right))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zeros_at_the_end_of_a_fraction_make_no_difference() {
        assert_eq!(compare("17:00:00.000", "17:00:00"), Ordering::Equal);
        assert_eq!(compare("17:00:00.5", "17:00:00.49"), Ordering::Greater);
        assert_eq!(compare("2026-01-05T08:00:00.0", "2026-01-05T08:00:00"), Ordering::Equal);
    }

    #[test]
    fn a_stated_zone_is_given_only_to_times_that_lack_one_and_happened_once() {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        for (text, expected) in [
            ("2026-01-05T08:00:00", Some("2026-01-05T08:00:00+01:00")),
            ("2026/07/05 08:00:00.50", Some("2026-07-05T08:00:00.50+02:00")),
            ("2026-07-05T08:00:00-07:00", Some("2026-07-05T08:00:00-07:00")),
            ("2026-03-29T02:30:00", None),
            ("2026-10-25T02:30:00", None),
        ] {
            let out = &mut String::new();
            assert_eq!(parse_in_zone(text, &DateFormat::YearFirst, &zone, out), expected);
        }
    }

    #[test]
    fn values_come_out_as_iso_8601_with_only_the_zone_they_had() {
        use {DateFormat::*, Type::*};
        for (text, kind, format, expected) in [
            ("2026-02-28", Date, YearFirst, Some("2026-02-28")),
            ("2026-02-30", Date, YearFirst, None),
            ("2026/2/3", Date, YearFirst, Some("2026-02-03")),
            ("3.2.2026", Date, DayFirst, Some("2026-02-03")),
            ("3.2.2026", Date, YearFirst, None),
            ("2/3/2026 12:05 AM", Timestamp, MonthFirst, Some("2026-02-03T00:05:00")),
            (
                "2026-02-03 04:05:06,700 +0530",
                Timestamp,
                YearFirst,
                Some("2026-02-03T04:05:06.700+05:30"),
            ),
            ("2026-02-03T24:05:06Z", Timestamp, YearFirst, None),
            ("3.2.26", Date, Pattern("%d.%m.%Y".into()), None),
            ("1.1.0001", Date, Pattern("%d.%m.%Y".into()), Some("0001-01-01")),
            ("9:05", Time, YearFirst, Some("09:05:00")),
            ("86400", Timestamp, Pattern("%s".into()), Some("1970-01-02T00:00:00Z")),
            (
                "3/Feb/2026:04:05:06 -0700",
                Timestamp,
                Pattern("%d/%b/%Y:%T %z".into()),
                Some("2026-02-03T04:05:06-07:00"),
            ),
        ] {
            assert_eq!(parse(text, kind, &format, &mut Default::default()), expected, "{text}");
        }
    }
}
