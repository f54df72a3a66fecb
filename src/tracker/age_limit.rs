//! The `ignore_older` setting.

use std::str::FromStr;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};

/// A point in the past, which is either fixed or moves with the clock.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AgeLimit {
    Age(SignedDuration),
    Time(Timestamp),
}

impl AgeLimit {
    /// Whether a file that was last modified at `modified` is too old.
    pub fn excludes(self, modified: Timestamp, now: Timestamp) -> bool {
        modified < self.time(now)
    }

    pub fn time(self, now: Timestamp) -> Timestamp {
        match self {
            Self::Age(age) => now.checked_sub(age).unwrap_or(Timestamp::MIN),
            Self::Time(time) => time,
        }
    }
}

/// A date or a time without an offset is in UTC.
impl FromStr for AgeLimit {
    type Err = jiff::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let civil = |_| Ok(text.parse::<DateTime>()?.to_zoned_datetime(TimeZone::UTC)?.timestamp());
        let age = |_: jiff::Error| {
            let age = text.parse::<Span>()?.abs().to_duration(SpanRelativeTo::days_are_24_hours());
            age.map(Self::Age)
        };
        text.parse().or_else(civil).map(Self::Time).or_else(age)
    }
}
