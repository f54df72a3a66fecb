//! A `read_committed` consumer of all topics, which checks what it sees.

use std::collections::BTreeMap;

use kafka_protocol::records::Record;

use super::files::{Files, Progress};
use super::scenario::{DATA, DEAD_LETTERS, EVENTS, PROGRESS, Scenario};
use crate::kafka::Guarantee;
use crate::kafka::network::Partition;
use crate::pipeline::Order;
use crate::progress::Position;

/// Rows that must stay in order: those with one file, key and topic.
type Stream = (usize, Option<u8>, bool);

/// All that has become visible.
pub struct Reader {
    scenario: Scenario,
    files: Files,
    /// For each row of each file, the id of the last producer that wrote it.
    writers: Vec<Vec<Option<i64>>>,
    partitions: BTreeMap<Stream, u32>,
    events: usize,
    /// Each file's last position in the progress topic.
    pub stored: Vec<Progress>,
    /// The furthest positions that were ever in the progress topic.
    furthest: Vec<Progress>,
    /// The furthest positions that a committer has reported as committed.
    pub reported: Vec<Progress>,
}

impl Reader {
    pub fn new(scenario: &Scenario, files: &Files) -> Self {
        let start = vec![Progress::default(); files.0.len()];
        Self {
            scenario: scenario.clone(),
            files: files.clone(),
            writers: files.0.iter().map(|rows| vec![None; rows.len()]).collect(),
            partitions: BTreeMap::new(),
            events: 0,
            stored: start.clone(),
            furthest: start.clone(),
            reported: start,
        }
    }

    pub fn read(&mut self, partition: &Partition, record: &Record) {
        let text = |bytes| str::from_utf8(bytes).unwrap();
        let value = text(record.value.as_deref().unwrap());
        match &*partition.topic {
            EVENTS => self.events += 1,
            PROGRESS if record.key.as_deref().unwrap().starts_with(b"types/") => {}
            PROGRESS => {
                let (_, id) = text(record.key.as_deref().unwrap()).rsplit_once('/').unwrap();
                let file: usize = id.parse().unwrap();
                self.stored[file] = Progress::of(&serde_json::from_str::<Position>(value).unwrap());
                self.furthest[file] = self.furthest[file].max(self.stored[file]);
            }
            _ => self.read_row(partition, record, value),
        }
    }

    fn read_row(&mut self, partition: &Partition, record: &Record, value: &str) {
        let mut numbers = value.split(' ').map(|number| number.parse::<usize>().unwrap());
        let (file, index) = (numbers.next().unwrap(), numbers.next().unwrap());
        let (rows, writers) = (&self.files.0[file], &mut self.writers[file]);
        let stream = |index: usize| (file, rows[index].key, rows[index].is_dead_letter);
        let (_, key, is_dead_letter) = stream(index);
        assert_eq!(value, self.files.value(file, index));
        assert_eq!(record.key.as_deref(), key.as_ref().map(std::slice::from_ref));
        assert_eq!(&*partition.topic, if is_dead_letter { DEAD_LETTERS } else { DATA });

        let earlier_writer = writers[index].replace(record.producer_id);
        let is_double = match self.scenario.guarantee {
            Guarantee::Transactions(_) => earlier_writer.is_some(),
            Guarantee::Idempotence => earlier_writer == Some(record.producer_id),
            Guarantee::None => false,
        };
        assert!(!is_double, "row {index} of file {file} came twice");
        if key.is_some() || self.scenario.order == Order::File {
            let usual = *self.partitions.entry(stream(index)).or_insert(partition.index);
            assert_eq!(partition.index, usual, "row {index} of file {file} changed its partition");
            let before = (0..index).rfind(|&before| stream(before) == stream(index));
            let is_in_order = before.is_none_or(|before| writers[before].is_some());
            assert!(is_in_order, "row {index} of file {file} came before row {before:?}");
        }
    }

    /// Compares the records with the positions. It holds whenever no markers are being written.
    pub fn check(&self) {
        let is_exact = self.scenario.is_transactional();
        for (file, writers) in self.writers.iter().enumerate() {
            let (stored, furthest) = (self.stored[file], self.furthest[file]);
            let (before, after) = writers.split_at(stored.rows);
            let lost = before.iter().position(Option::is_none);
            assert!(lost.is_none(), "file {file} is at {stored:?}, without row {lost:?}");
            let is_ahead = is_exact && after.iter().any(Option::is_some);
            assert!(!is_ahead, "file {file} has rows after {stored:?}");
            assert!(!is_exact || stored == furthest, "the position of file {file} went back");
            assert!(self.reported[file] <= furthest, "file {file} has not what was reported");
        }
        let expected = usize::from(self.scenario.has_events && self.stored[0].is_finished);
        let is_right = self.events == expected || !is_exact && self.events > expected;
        assert!(is_right, "there are {} events at {:?}", self.events, self.stored[0]);
    }
}
