use std::time::Duration;

use itertools::Itertools;
use jiff::civil::Weekday::{self, Friday, Monday, Thursday, Tuesday, Wednesday};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;

use super::*;

const HISTORY: Duration = Duration::from_secs(2 * 24 * 3600);
const WEEKDAYS: [Weekday; 5] = [Monday, Tuesday, Wednesday, Thursday, Friday];

fn in_berlin(time: &str, days: &[Weekday]) -> Rule {
    let zone = TimeZone::get("Europe/Berlin").unwrap();
    Rule::By { time: time.parse().unwrap(), zone, days: days.into() }
}

fn daily(time: &str) -> Rule {
    in_berlin(time, &Vec::from_iter(Monday.cycle_forward().take(7)))
}

/// A time in 2027, such as `03-28T01:00Z`. Without an offset it is Berlin's winter time.
fn at(time: &str) -> Timestamp {
    let offset = if time.contains(['Z', '+']) { "" } else { "+01" };
    format!("2027-{time}{offset}").parse().unwrap()
}

fn watch(rules: &[Rule], start: &str, arrivals: &[&str]) -> Watch {
    let rules = rules.iter().map(|rule| (PathGroup::default(), rule.clone()));
    let mut watch = Watch::begin(Expectation::from_rules(rules).remove(0), at(start));
    arrivals.iter().for_each(|time| watch.add_arrival(at(time), at(time)));
    watch
}

fn is_missing(watch: &Watch, time: &str) -> bool {
    watch.status(at(time)).is_missing
}

#[test]
fn a_file_is_missing_from_the_deadline_until_it_arrives() {
    let mut watch = watch(&[daily("07:00")], "01-04T06:00", &[]);
    assert!(!is_missing(&watch, "01-04T06:59:59.999"));
    assert!(is_missing(&watch, "01-04T07:00"));
    watch.add_arrival(at("01-04T09:00"), at("01-04T09:00"));
    let row = watch.status(at("01-04T09:00"));
    assert!(!row.is_missing);
    assert_eq!((row.deadline, row.next_deadline), (at("01-04T07:00"), at("01-05T07:00")));
    assert_eq!(row.last_arrival, Some(at("01-04T09:00")));
}

#[test]
fn a_late_file_meets_the_next_deadline_only_from_the_second_half() {
    for (arrivals, expected) in [
        (&["01-04T18:59"][..], true),
        (&["01-04T08:00", "01-04T08:01"], true),
        (&["01-04T19:00"], false),
        (&["01-04T08:00", "01-05T07:00"], false),
        (&["01-04T06:30", "01-04T08:00"], false),
        (&["01-04T06:30"], true),
    ] {
        let watch = watch(&[daily("07:00")], "01-04T06:00", arrivals);
        assert!(!is_missing(&watch, "01-05T06:59"), "{arrivals:?}");
        assert_eq!(is_missing(&watch, "01-05T07:00"), expected, "{arrivals:?}");
    }
}

#[test]
fn a_sender_who_is_late_each_day_is_missed_each_day() {
    let watch = watch(&[daily("07:00")], "01-04T06:00", &["01-04T08:00", "01-05T08:00"]);
    assert!(is_missing(&watch, "01-06T07:30"));
}

#[test]
fn a_file_that_arrived_in_time_counts_although_it_was_loaded_late() {
    let mut watch = watch(&[daily("07:00")], "01-04T06:00", &["01-04T08:00"]);
    watch.advance(at("01-04T09:00"), HISTORY);
    watch.add_arrival(at("01-04T06:59"), at("01-04T06:59"));
    assert!(!is_missing(&watch, "01-05T07:00"));
}

#[test]
fn a_backlog_revises_the_deadlines_of_an_outage_in_any_order_and_across_restarts() {
    let backlog = ["01-05T18:00", "01-06T18:00", "01-07T18:00", "01-08T18:00"];
    let restart = at("01-09T12:00");
    for order in backlog.into_iter().permutations(backlog.len()) {
        let mut watch = watch(&[daily("07:00")], "01-04T12:00", &["01-04T18:00"]);
        for loaded in 0..=order.len() {
            watch = Watch::resume(watch.expectation, watch.checkpoint);
            watch.add_arrival(at("01-04T18:00"), at("01-04T18:00"));
            order[..loaded].iter().for_each(|time| watch.add_arrival(at(time), restart));
            watch.advance(restart, HISTORY);
            assert_eq!(is_missing(&watch, "01-09T12:00"), loaded < order.len(), "{order:?}");
        }
        watch.add_arrival(at("01-09T18:00"), at("01-09T18:00"));
        assert!(!is_missing(&watch, "01-10T07:00"), "{order:?}");
    }
}

#[test]
fn missed_deadlines_are_closed_before_their_history_expires_or_memory_grows() {
    let mut late = watch(&[daily("07:00")], "01-04T06:00", &["01-04T08:00", "01-05T08:00"]);
    late.advance(at("01-06T07:30"), HISTORY);
    assert_eq!((late.checkpoint.deadline, late.checkpoint.met), (at("01-05T07:00"), false));
    late.add_arrival(at("01-04T22:00"), at("01-06T07:30"));
    assert!(!is_missing(&late, "01-06T07:30"));

    let day = |number: i64| at("01-04T09:00") + SignedDuration::from_hours(24 * number);
    let mut late = watch(&[daily("07:00")], "01-04T06:00", &[]);
    (0..1500).for_each(|number| late.add_arrival(day(number), day(1500)));
    late.advance(day(1500), HISTORY);
    assert_eq!(late.checkpoint.deadline, late.expectation.schedule.before(day(500)));
    assert!(late.status(day(1500)).is_missing);
}

#[test]
fn nothing_is_due_at_the_weekend() {
    let rules = [in_berlin("07:00", &WEEKDAYS)];
    let punctual = watch(&rules, "01-08T06:00", &["01-08T06:30"]);
    assert!(!is_missing(&punctual, "01-09T07:00") && !is_missing(&punctual, "01-11T06:59"));
    assert!(is_missing(&punctual, "01-11T07:00"));

    assert!(is_missing(&watch(&rules, "01-08T06:00", &[]), "01-10T12:00"));
    // Half of the time from Friday to Monday is over on Saturday at 19:00.
    assert!(is_missing(&watch(&rules, "01-08T06:00", &["01-09T18:00"]), "01-11T07:00"));
    assert!(!is_missing(&watch(&rules, "01-08T06:00", &["01-09T20:00"]), "01-11T07:00"));
}

#[test]
fn deadlines_follow_both_changes_of_daylight_saving_time() {
    for (by, deadlines) in [
        ("07:00", ["03-27T06:00Z", "03-28T05:00Z", "03-29T05:00Z"]),
        ("07:00", ["10-30T05:00Z", "10-31T06:00Z", "11-01T06:00Z"]),
        // The clocks skip this time in March, and show it twice in October.
        ("02:30", ["03-27T01:30Z", "03-28T01:30Z", "03-29T00:30Z"]),
        ("02:30", ["10-30T00:30Z", "10-31T00:30Z", "11-01T01:30Z"]),
    ] {
        let schedule = Schedule(vec![daily(by)]);
        for pair in deadlines.map(at).windows(2) {
            assert_eq!(schedule.after(pair[0]), pair[1]);
            assert_eq!(schedule.before(pair[1]), pair[0]);
        }
    }
}

#[test]
fn a_skipped_or_repeated_hour_needs_one_file() {
    let spring = watch(&[daily("02:30")], "03-27T12:00", &[]);
    assert!(!is_missing(&spring, "03-28T03:29+02") && is_missing(&spring, "03-28T03:30+02"));

    let autumn = |arrivals| watch(&[daily("02:30")], "10-30T12:00", arrivals);
    assert!(is_missing(&autumn(&[]), "10-31T02:30+02"));
    assert!(!is_missing(&autumn(&["10-31T02:00+02"]), "10-31T02:45+01"));
}

#[test]
fn a_deadline_before_the_start_is_not_missed() {
    let by = watch(&[daily("07:00")], "01-04T07:01", &[]);
    assert!(!is_missing(&by, "01-04T07:01") && !is_missing(&by, "01-05T06:59"));
    assert!(is_missing(&by, "01-05T07:00"));

    let every = watch(&[Rule::Every(900)], "01-04T10:14", &[]);
    assert_eq!(every.status(at("01-04T10:14")).next_deadline, at("01-04T10:30"));
    assert!(!is_missing(&every, "01-04T10:29") && is_missing(&every, "01-04T10:30"));
}

#[test]
fn a_regular_sender_is_back_on_time_one_interval_after_a_gap() {
    let arrivals = ["01-04T10:05", "01-04T10:35", "01-04T10:50", "01-04T11:05"];
    for restart in [None, Some("01-04T11:01")] {
        let up_to = |count| {
            let mut watch = watch(&[Rule::Every(900)], "01-04T09:50", &arrivals[..count]);
            if let Some(time) = restart.filter(|_| count > 2) {
                watch.advance(at(time), HISTORY);
            }
            watch
        };
        assert!(is_missing(&up_to(1), "01-04T10:30") && is_missing(&up_to(2), "01-04T10:45"));
        assert!(!is_missing(&up_to(3), "01-04T11:01") && !is_missing(&up_to(4), "01-04T11:16"));
    }
}

#[test]
fn the_rules_of_one_group_each_need_their_own_file() {
    let watch = watch(&[daily("07:00"), daily("19:00")], "01-04T05:00", &["01-04T06:00"]);
    assert!(!is_missing(&watch, "01-04T18:59") && is_missing(&watch, "01-04T19:00"));
}

#[test]
fn a_file_stays_missing_when_the_history_has_expired() {
    let mut watch = watch(&[daily("07:00")], "01-04T05:00", &["01-04T06:00"]);
    watch.advance(at("02-01T12:00"), HISTORY);
    let row = Watch::resume(watch.expectation, watch.checkpoint).status(at("12-01T12:00"));
    assert!(row.is_missing);
    assert_eq!(row.last_arrival, Some(at("01-04T06:00")));
}

#[test]
fn the_longest_interval_spans_the_days_without_a_deadline() {
    let days = |count: u64| Duration::from_secs(count * 24 * 3600);
    assert_eq!(daily("07:00").longest_interval(), days(1));
    assert_eq!(in_berlin("07:00", &WEEKDAYS).longest_interval(), days(3));
    assert_eq!(in_berlin("07:00", &[Friday, Friday]).longest_interval(), days(7));
}

proptest! {
    /// One instance runs all the time. The other starts from the first one's checkpoint.
    #[test]
    fn a_restart_at_any_time_changes_nothing(
        arrives in prop::collection::vec(prop::bool::weighted(0.15), 60),
        stored_at in 0..60usize,
    ) {
        let start = "01-04T10:00";
        let time = |step: usize| at(start) + SignedDuration::from_mins(2 * step as i64);
        let mut running = watch(&[Rule::Every(900)], start, &[]);
        let mut stored = running.checkpoint;
        for step in 0..arrives.len() {
            if arrives[step] {
                running.add_arrival(time(step), time(step));
            }
            running.advance(time(step), HISTORY);
            if step == stored_at {
                stored = running.checkpoint;
            }
            let mut restarted = Watch::resume(running.expectation.clone(), stored);
            let history = (0..=step).rev().filter(|&earlier| arrives[earlier]).map(time);
            history.for_each(|arrival| restarted.add_arrival(arrival, arrival));
            prop_assert_eq!(restarted.status(time(step)), running.status(time(step)));
        }
    }
}
