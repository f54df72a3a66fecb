//! Makes a column's date or timestamp the time of the message.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::stage::Stage;
use crate::output::message_time;
use crate::reader::plan::Slot;
use crate::reader::settings::{ConversionSettings, DataTopic, TimeLimits};
use crate::reader::shaping::InputIndex;
use crate::reader::typed_row::{Action, TypedRow};
use crate::record::{Fault, FaultKind, Reason};
use crate::schema::{Type, read_as};

/// A broker refuses a whole batch for one message, and judges later and by another clock. So a time
/// must stay this far within a limit, or a tenth of the limit if that is less.
const MARGIN: Duration = Duration::from_secs(60);

pub fn stage(settings: &ConversionSettings) -> Option<Box<dyn Stage + '_>> {
    let (input, now) = (settings.shaping.timestamp?, Timestamp::now().as_millisecond());
    let topics = settings.topics.iter().map(|topic| Allowed::new(topic, now)).collect();
    Some(Box::new(SetTime { input, topics }))
}

struct SetTime<'s> {
    input: InputIndex,
    topics: Vec<Allowed<'s>>,
}

/// The times that a topic takes now, in milliseconds since 1970.
struct Allowed<'s> {
    topic: &'s DataTopic,
    kept_from: i64,
    taken_from: i64,
    taken_to: i64,
}

impl<'s> Allowed<'s> {
    fn new(topic: &'s DataTopic, now: i64) -> Self {
        let TimeLimits { retention, max_age, max_ahead } = topic.times;
        let milliseconds = |limit: Option<Duration>| {
            limit.and_then(|limit| i64::try_from(limit.as_millis()).ok()).unwrap_or(i64::MAX)
        };
        let within = |limit: Option<Duration>| {
            milliseconds(limit.map(|limit| limit - MARGIN.min(limit / 10)))
        };
        Self {
            topic,
            kept_from: now - milliseconds(retention),
            taken_from: 0.max(now - within(max_age)),
            taken_to: now.saturating_add(within(max_ahead)),
        }
    }

    #[inline]
    fn check(&self, text: &str) -> Result<i64, Reason> {
        let time = message_time(text)?;
        let is_allowed = (self.kept_from.max(self.taken_from)..=self.taken_to).contains(&time);
        if is_allowed { Ok(time) } else { Err(Reason::quoting("", text, &self.objection(time))) }
    }

    #[cold]
    fn objection(&self, time: i64) -> String {
        let DataTopic { name, times, .. } = self.topic;
        let shown = |limit: Option<Duration>| {
            SignedDuration::try_from(limit.unwrap_or_default()).unwrap_or_default()
        };
        let (problem, limit, setting) = if time < 0 {
            return " is before 1970, so it cannot be the timestamp of a message".into();
        } else if time > self.taken_to {
            (
                "too far in the future for the broker to accept it",
                times.max_ahead,
                "message.timestamp.after.max.ms",
            )
        } else if time < self.taken_from {
            (
                "too old for the broker to accept it",
                times.max_age,
                "message.timestamp.before.max.ms",
            )
        } else {
            (
                "so old that retention would delete the message at once",
                times.retention,
                "retention.ms",
            )
        };
        format!(
            " as a timestamp is {problem}; {setting} of the topic {name} allows {:#}",
            shown(limit)
        )
    }
}

impl Stage for SetTime<'_> {
    fn apply(&self, row: &mut TypedRow) {
        let (slot, plan) = (row.slot_of(self.input), row.decoded.plan);
        let value = row.scalar(slot);
        let time = match read_as(value, Type::Timestamp, &plan.syntax, &mut row.scratch.parse) {
            Ok(value) => value.text().map(|text| self.topics[usize::from(row.topic)].check(text)),
            Err(_) => value.text().map(|text| {
                let remedy = "; if it is one, declare the column with its type and format";
                Err(Reason::quoting("expected a date or a timestamp, found ", text, remedy))
            }),
        };
        match time.transpose() {
            Ok(time) => row.timestamp = time,
            // A deletion needs only its key.
            Err(_) if row.action == Action::Tombstone => {}
            Err(reason) => {
                let Slot { column, from, .. } = &row.decoded.binding.slots[slot];
                let fault = Fault::in_column(FaultKind::RuleViolation, &column.name, reason);
                let policy = plan.conversion.on_violation.without_publishing();
                row.faults.add(slot, fault, policy, row.decoded.span(*from));
            }
        }
    }

    fn needs_all_values(&self) -> bool {
        false
    }
}
