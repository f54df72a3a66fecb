//! A pipeline's `expect`.

use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;
use jiff::SignedDuration;
use jiff::civil::{self, Weekday};
use jiff::tz::{TimeZone, TimeZoneDatabase};
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::error::Result;
use crate::config::place::Place;
use crate::config::values::{Literal, Text, Time, text_values};
use crate::deadlines::{Expectation, PathGroup, Rule};
use crate::text::quote;

const DAY_NAMES: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const MAX_INTERVAL_SECONDS: u64 = 366 * 24 * 3600;
/// Each group is a series in the metrics and a row on the status page.
const MAX_GROUPS: usize = 10_000;

/// One series of deadlines.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ExpectTable {
    /// The time of day by which a file is due, such as `"07:00"`.
    by: Option<TimeOfDay>,
    /// The time zone of `by`, such as `"Europe/Berlin"`. Default: `UTC`.
    time_zone: Option<Text>,
    /// The days on which `by` applies, such as `"mon-fri"` or `"mon,thu"`. Default: every day.
    days: Option<Vec<Days>>,
    /// In place of `by`: a file is due in each interval of this length, such as `"15m"`.
    every: Option<Time<1000, MAX_INTERVAL_SECONDS>>,
    /// Values of a group of `path_pattern`, as in `{ partner = ["p01", "p02"] }`. Each value needs
    /// a file of its own.
    each: BTreeMap<String, Vec<Literal>>,
}

text_values! {
    /// A time of day.
    TimeOfDay(civil::Time), "a time of day such as \"07:00\", without a time zone", |text| {
        let is_plain = text.chars().all(|c| c.is_ascii_digit() || c == ':');
        text.parse().ok().filter(|_| is_plain)
    };

    /// Days of the week.
    Days(Vec<Weekday>), "days such as \"mon-fri\" or \"mon,thu\"", parse_days;
}

/// `at` is the pipeline's table.
pub fn resolve_expect(
    tables: &[ExpectTable],
    at: &Place,
    path_pattern: Option<&Regex>,
    history: Duration,
) -> Result<Vec<Expectation>> {
    let mut rules = Vec::new();
    for (table, at) in tables.iter().zip(at.key("expect").items()) {
        let rule = table.rule(&at)?;
        // After a restart, the last deadline is judged by the files since the one before it.
        let needed = 2 * rule.longest_interval();
        if history < needed {
            let needed = SignedDuration::try_from(needed).unwrap_or_default();
            return Err(at.error(format!(
                "history must cover two intervals between these deadlines; set history = \
                 \"{needed:#}\" or more"
            )));
        }
        let groups = table.groups(&at.key("each"), path_pattern)?;
        rules.extend(groups.into_iter().map(|group| (group, rule.clone())));
    }
    Ok(Expectation::from_rules(rules))
}

impl ExpectTable {
    fn rule(&self, at: &Place) -> Result<Rule> {
        match (&self.by, &self.every) {
            (Some(by), None) => {
                Ok(Rule::By { time: by.0, zone: self.zone(at)?, days: self.days(at)? })
            }
            (None, Some(Time(interval))) => {
                at.allow("time_zone", false, "this goes with by, and not with every")?;
                at.allow("days", false, "this goes with by, and not with every")?;
                at.allow("every", interval.subsec_nanos() == 0, "this must be whole seconds")?;
                Ok(Rule::Every(interval.as_secs().cast_signed()))
            }
            (Some(_), Some(_)) => Err(at.key("every").error("set either by or every, not both")),
            (None, None) => Err(at.error("set by, such as \"07:00\", or every, such as \"15m\"")),
        }
    }

    fn zone(&self, at: &Place) -> Result<TimeZone> {
        let Some(Text(name)) = &self.time_zone else { return Ok(TimeZone::UTC) };
        find_zone(jiff::tz::db(), name).map_err(|reason| at.key("time_zone").error(reason))
    }

    fn days(&self, at: &Place) -> Result<Vec<Weekday>> {
        match self.days.as_deref() {
            None => Ok(Weekday::Monday.cycle_forward().take(7).collect()),
            Some([]) => Err(at.key("days").error("name at least one day, or remove this")),
            Some(lists) => Ok(lists.iter().flat_map(|days| days.0.clone()).collect()),
        }
    }

    /// Several groups of `path_pattern` give every combination of their values.
    fn groups(&self, at: &Place, path_pattern: Option<&Regex>) -> Result<Vec<PathGroup>> {
        let known =
            Vec::from_iter(path_pattern.into_iter().flat_map(Regex::capture_names).flatten());
        for (name, values) in &self.each {
            if !known.contains(&name.as_str()) {
                let message = format!("path_pattern has no such group; add (?<{name}>...) to it");
                return Err(at.key(name).error(message));
            }
            at.allow(name, !values.is_empty(), "list at least one value")?;
        }
        if self.each.values().map(Vec::len).fold(1, usize::saturating_mul) > MAX_GROUPS {
            return Err(
                at.error(format!("this makes over {MAX_GROUPS} deadlines; list fewer values"))
            );
        }
        let choices = (self.each.iter())
            .map(|(name, values)| values.iter().map(|value| (name.clone(), value.0.clone())));
        let combinations = choices.multi_cartesian_product();
        Ok(combinations.map(|values| PathGroup(values.into_iter().collect())).collect())
    }
}

pub(super) fn find_zone(database: &TimeZoneDatabase, name: &str) -> Result<TimeZone, String> {
    match database.get(name) {
        Ok(zone) if !zone.is_unknown() => Ok(zone),
        _ if name.eq_ignore_ascii_case("UTC") => Ok(TimeZone::UTC),
        _ if database.is_definitively_empty() => Err("this host has no time zone database; \
            install the package tzdata, or set TZDIR to a copy of /usr/share/zoneinfo"
            .into()),
        _ => Err(format!(
            "unknown time zone {}; expected a name such as \"Europe/Berlin\"",
            quote(name)
        )),
    }
}

/// A range may run over the end of the week, as `sun-thu` does.
fn parse_days(text: &str) -> Option<Vec<Weekday>> {
    let day = |written: &str| {
        let written = written.trim().to_ascii_lowercase();
        let mut days = DAY_NAMES.iter().zip(Weekday::Monday.cycle_forward());
        days.find(|(name, _)| written == **name || written == name[..3]).map(|(_, day)| day)
    };
    let mut days = Vec::new();
    for range in text.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last) = (day(first)?, day(last)?);
        days.extend(first.cycle_forward().take_while_inclusive(|day| *day != last));
    }
    Some(days)
}

#[cfg(test)]
mod tests {
    use jiff::civil::Weekday::{Monday, Saturday, Sunday, Thursday};

    use super::*;

    #[test]
    fn days_are_names_and_ranges() {
        assert_eq!(parse_days("Thursday, sat-mon").unwrap(), [Thursday, Saturday, Sunday, Monday]);
        for wrong in ["", "mo", "mon-", "mon-wed-fri", "1-5"] {
            assert_eq!(parse_days(wrong), None, "{wrong}");
        }
    }

    #[test]
    fn a_host_without_time_zones_has_utc_and_is_told_what_to_install() {
        let none = TimeZoneDatabase::none();
        assert_eq!(find_zone(&none, "UTC"), Ok(TimeZone::UTC));
        assert!(find_zone(&none, "Europe/Berlin").unwrap_err().contains("tzdata"));
    }
}
