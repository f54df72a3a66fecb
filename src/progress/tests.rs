//! Holds the code to a topic as it was written by the first release. Never edit that fixture: a
//! new version of the format gets one of its own.

use super::record::ProgressKey;
use super::*;
use crate::format::{Head, Input, detect};
use crate::record::{FileId, Fingerprint};
use crate::schema::Type;

/// One record a line: its key and, unless it is a tombstone, a space and its value.
const VERSION_1: &str = include_str!("version-1.txt");

fn records() -> impl Iterator<Item = (&'static str, Option<&'static str>)> {
    VERSION_1
        .lines()
        .map(|line| line.split_once(' ').map_or((line, None), |(key, value)| (key, Some(value))))
}

fn read<'a>(
    records: impl IntoIterator<Item = (&'a str, Option<&'a str>)>,
) -> Result<ProgressState, UnreadableRecord> {
    let mut state = ProgressState::new("orders".into(), |_| true).with_resolved();
    for (key, value) in records {
        state.apply(key.as_bytes(), value.map(str::as_bytes))?;
    }
    Ok(state)
}

fn node_scope() -> Scope {
    Scope { pipeline: "orders".into(), owner: Owner::Node("edge-1".into()) }
}

#[test]
fn every_kind_of_record_opens() {
    let state = read(records()).unwrap();
    let paths: Vec<_> = state.positions().map(|(_, position)| position.path.to_string()).collect();
    assert_eq!(paths, ["/in/a.csv.1.gz", "s3://in/tailing", "s3://in/finished"]);
    let time = "2027-01-01T08:00:00Z".parse().unwrap();
    let first_run = FirstRun {
        topic: "orders".into(),
        time,
        skipping: true,
        root: None,
        former_roots: Vec::new(),
        partition: 0,
    };
    assert_eq!(state.first_runs, [((node_scope(), 0), first_run)].into());
    assert_eq!(state.claims, [(node_scope(), Claim { instance: 19 })].into());
    assert_eq!(state.lane_counts, [(2, true), (4, false)].into());
    let types = state.type_records.types();
    let types: Vec<_> = types.iter().map(|inferred| (&*inferred.name, inferred.kind)).collect();
    assert_eq!(types, [("id", Type::Integer), ("placed", Type::Date), ("seen", Type::Timestamp)]);
    let resolved = &state.resolved.unwrap()[&22];
    assert_eq!(resolved.how, Resolution::Dismissed);
    assert!(resolved.letter_ids().map(|id| (id.offset, id.variant)).eq([(23, 24), (48, 26)]));
}

#[test]
fn keys_positions_and_types_are_written_back_as_they_were() {
    for (key, value) in records() {
        let parsed = ProgressKey::parse(key.as_bytes()).unwrap();
        assert_eq!(parsed.to_string(), key);
        let state = read([(key, value)]).unwrap();
        let record = match (parsed, state.positions().next()) {
            (_, Some((scope, position))) => ProgressRecord::position(scope, &position),
            (ProgressKey::InferredTypes(pipeline, _), _) => {
                ProgressRecord::types(&pipeline, state.type_records.types())
            }
            _ => continue,
        };
        assert_eq!(record.value.map(|value| String::from_utf8(value).unwrap()).as_deref(), value);
    }
}

#[test]
fn stored_checksums_still_match_their_files() {
    let state = read(records().take(1)).unwrap();
    let (_, position) = state.positions().next().unwrap();
    let mut fingerprint = Fingerprint::default();
    fingerprint.update(format!("id;price\n{}", "7;1,50\n".repeat(1500)).as_bytes());
    assert_eq!(position.bookmark.fingerprint, fingerprint);
    assert_eq!(position.id, FileId::new(1, position.first_path()));
}

#[test]
fn a_later_version_or_an_unknown_kind_is_refused() {
    for (key, value) in records().filter_map(|(key, value)| Some((key, value?))) {
        let later = value.replacen(r#""v":1"#, r#""v":2"#, 1);
        let error = read([(key, Some(&*later))]).err().expect(key);
        assert_eq!((&*error.key, &*error.reason), (key, "its format is version 2"));
    }
    assert!(read([("lease/orders/edge-1", Some(r#"{"v":1}"#))]).is_err());
}

#[test]
fn an_unknown_kind_is_skipped_only_if_it_is_marked_optional() {
    let with = |value| read(records().chain([("history/orders/7", value)]));
    for value in [Some(r#"{"v":3,"optional":true,"files":[]}"#), None] {
        assert_eq!(with(value).unwrap().positions().count(), 3);
    }
    for value in [r#"{"v":1,"optional":false}"#, r#"{"v":1}"#, "optional"] {
        assert!(with(Some(value)).is_err(), "{value}");
    }
    assert!(read([("claim/orders/edge-1", Some(r#"{"v":2,"optional":true}"#))]).is_err());
}

#[test]
fn a_pipeline_that_ran_without_a_memory_keeps_reading_its_lines_as_lines() {
    let scope = node_scope();
    let shape_after = |records: &[&ProgressRecord], path| {
        let mut state = ProgressState::new(scope.pipeline.clone(), |_| true);
        let mut apply =
            |record: &ProgressRecord| state.apply(record.key.as_bytes(), record.value.as_deref());
        records.iter().for_each(|record| apply(record).unwrap());
        let head = Head {
            rows: None,
            format_type: None,
            path,
            bytes: b"id,name\n1,Al\n",
            input: Input::Sealed,
            may_wait: false,
            format: &Default::default(),
            schema: &Default::default(),
            inferred: &[],
            memory: &state.memory(),
            predecessor: None,
        };
        detect(head, |_| {}).unwrap().unwrap().layout.shape.to_string()
    };
    let (key, value) = records().find(|(key, _)| key.starts_with("beginning/")).unwrap();
    let first_run = ProgressRecord { key: key.into(), value: value.map(Vec::from) };
    let memory = ProgressRecord::memory(&scope.pipeline, &Default::default());

    assert_eq!(shape_after(&[&first_run], "b.dat"), "lines");
    assert_eq!(shape_after(&[&memory, &first_run], "b.txt"), "csv");
}

/// Release 0.1.0 takes these for the types of other pipelines, and skips them.
#[test]
fn deadlines_and_last_files_keep_their_stored_form() {
    let time = "2027-01-04T06:00:00Z".parse().unwrap();
    let checkpoint = DeadlineCheckpoint { deadline: time, met: false, last_arrival: None };
    let shared = Scope { owner: Owner::Shared, ..node_scope() };
    let last_file = r#"{"v":1,"arrived":"2027-01-04T06:00:00Z"}"#;
    let deadline = r#"{"v":1,"deadline":"2027-01-04T06:00:00Z","met":false,"last_arrival":null}"#;
    for (record, key, value) in [
        (ProgressRecord::deadline(&shared.pipeline, 7, &checkpoint), "deadline/7", deadline),
        (ProgressRecord::last_file(&node_scope(), 0, time), "last-file*edge-1/0", last_file),
        (ProgressRecord::last_file(&shared, 3, time), "last-file**/3", last_file),
    ] {
        let key = format!("types/orders*{key}");
        assert_eq!(record, ProgressRecord { key: key.clone(), value: Some(value.into()) });
        let state = read([(&*key, Some(value))]).unwrap();
        assert_eq!(state.last_file, (value == last_file).then_some(time));
        assert_eq!(state.deadlines.get(&7), (value == deadline).then_some(&checkpoint));
    }
}
