//! Times on the command line.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

/// An age, a date or a timestamp. Without an offset it is in UTC, like the times that are printed.
pub fn parse_time(text: &str) -> Result<Timestamp, &'static str> {
    let civil = || text.parse::<DateTime>()?.to_zoned_datetime(TimeZone::UTC);
    let age = |_| {
        Timestamp::now().to_zoned_datetime(TimeZone::UTC).checked_sub(text.parse::<Span>()?.abs())
    };
    text.parse()
        .or_else(|_| civil().or_else(age).map(|time| time.timestamp()))
        .map_err(|_| "expected an age such as 90m or 2d, or a time such as 2027-01-31T08:00:00Z")
}
