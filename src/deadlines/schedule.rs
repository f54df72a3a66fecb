//! The times at which files are due.

use std::fmt;
use std::time::Duration;

use itertools::Itertools;
use jiff::civil::{Time, Weekday};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ToSpan};

/// The next deadline of a weekly rule is at most this many local dates away.
const MAX_DAYS_AWAY: i8 = 8;
const DAY: Duration = Duration::from_secs(24 * 3600);
const NANOSECOND: SignedDuration = SignedDuration::from_nanos(1);

/// One series of deadlines.
#[derive(Debug, Clone)]
pub enum Rule {
    /// A local time on each of `days`, which is not empty. A time that daylight saving skips moves
    /// later by the length of the gap. One that it repeats counts the first time.
    By { time: Time, zone: TimeZone, days: Vec<Weekday> },
    /// The multiples of this many seconds since 1970.
    Every(i64),
}

/// The deadlines of one or more rules together.
#[derive(Debug, Clone)]
pub struct Schedule(pub Vec<Rule>);

impl Rule {
    /// The deadlines around `time`, which include the nearest one on each side.
    fn around(&self, time: Timestamp) -> Vec<Timestamp> {
        match self {
            Self::By { time: by, zone, days } => {
                let today = zone.to_datetime(time).date();
                (-MAX_DAYS_AWAY..=MAX_DAYS_AWAY)
                    .filter_map(|distance| today.checked_add(distance.days()).ok())
                    .filter(|date| days.contains(&date.weekday()))
                    .filter_map(|date| zone.to_timestamp(date.to_datetime(*by)).ok())
                    .collect()
            }
            Self::Every(seconds) => {
                let count = time.as_second().div_euclid(*seconds);
                let multiple = |count| Timestamp::from_second(count * seconds).ok();
                (count - 1..=count + 1).filter_map(multiple).collect()
            }
        }
    }

    /// The longest time between two deadlines, apart from daylight saving.
    pub fn longest_interval(&self) -> Duration {
        match self {
            Self::By { days, .. } => {
                let days_to_next = |day: &Weekday| {
                    let later = days.iter().filter(|other| *other != day);
                    later.map(|other| day.until(*other).unsigned_abs()).min().unwrap_or(7)
                };
                DAY * days.iter().map(days_to_next).max().unwrap_or(7).into()
            }
            Self::Every(seconds) => Duration::from_secs(seconds.unsigned_abs()),
        }
    }
}

impl Schedule {
    /// The first deadline after `time`.
    pub fn after(&self, time: Timestamp) -> Timestamp {
        self.around(time).filter(|deadline| *deadline > time).min().unwrap_or(Timestamp::MAX)
    }

    /// The last deadline before `time`.
    pub fn before(&self, time: Timestamp) -> Timestamp {
        self.around(time).filter(|deadline| *deadline < time).max().unwrap_or(Timestamp::MIN)
    }

    pub fn at_or_before(&self, time: Timestamp) -> Timestamp {
        self.before(time.checked_add(NANOSECOND).unwrap_or(time))
    }

    /// The last deadline that a watch which begins at `start` does not judge. The deadlines of
    /// `every` are at times that nobody chose, so the first one gets a whole interval.
    pub fn last_exempt(&self, start: Timestamp) -> Timestamp {
        if self.has_only_intervals() { self.after(start) } else { self.at_or_before(start) }
    }

    pub fn has_only_intervals(&self) -> bool {
        self.0.iter().all(|rule| matches!(rule, Rule::Every(_)))
    }

    fn around(&self, time: Timestamp) -> impl Iterator<Item = Timestamp> {
        self.0.iter().flat_map(move |rule| rule.around(time))
    }
}

/// A digest of this text is stored, so it must not change.
impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::By { time, zone, days } => {
                let days = days.iter().map(|day| day.to_monday_one_offset()).sorted().dedup();
                let zone = zone.iana_name().unwrap_or_default();
                write!(f, "by {time} {zone} {}", days.format(","))
            }
            Self::Every(seconds) => write!(f, "every {seconds}"),
        }
    }
}
