//! Counts faults and keeps a few samples of each, in memory that does not grow with the records.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::unchecked::UncheckedColumns;
use crate::output::AvroDecoder;
use crate::output::Excerpt;
use crate::reader::{DataTopic, Decision};
use crate::record::{Batch, DeadLetterMessage, Fault, FaultGroups};
use crate::schema::MAX_COLUMNS;
use crate::text::head;

const SAMPLES_PER_FAULT: usize = 5;
/// The limit on the line numbers that are kept, for all files together.
pub const MAX_LINES: u64 = 10_000;
const GOOD_SAMPLES: usize = 5;
/// How much of a record is kept on either side of the place of its fault.
const SAMPLE_BYTES: usize = 240;
const SECTIONS: usize = 64;

/// All that `validate` found, in the form of its JSON output.
#[derive(Default, Serialize)]
pub struct Findings {
    pub files: u64,
    pub failed_files: u64,
    #[serde(flatten)]
    pub totals: RecordTotals,
    /// With `routes`: the good records of each topic.
    pub routed: BTreeMap<Arc<str>, u64>,
    /// A record with several faults is in several groups. Each group has at least one sample.
    pub faults: FaultGroups<FaultSample, MAX_COLUMNS>,
    pub decisions: Vec<Decision>,
    pub unchecked: Option<UncheckedColumns>,
    pub by_file: Vec<FileFindings>,
    /// The first records without a fault, as they would be published.
    #[serde(skip)]
    pub good_samples: Vec<String>,
}

/// Counts of records and bytes.
#[derive(Default, Serialize)]
pub struct RecordTotals {
    pub read: u64,
    pub published: u64,
    pub dead_lettered: u64,
    pub filtered: u64,
    pub tombstones: u64,
    pub skipped: u64,
    pub bytes: u64,
}

/// One fault, with its location and the text around it.
#[derive(Serialize)]
pub struct FaultSample {
    pub path: Arc<str>,
    pub line: u64,
    pub message: String,
    #[serde(skip)]
    pub excerpt: Excerpt,
}

/// The findings in one file.
#[derive(Default, Serialize)]
pub struct FileFindings {
    pub path: Arc<str>,
    #[serde(flatten)]
    pub totals: RecordTotals,
    /// Why the file cannot be read to its end, or does not pass `accept`.
    pub failure: Option<String>,
    pub rejected: bool,
    /// The lines of the bad records, until all files together have `MAX_LINES`.
    pub bad_lines: Vec<u64>,
    #[serde(skip)]
    pub spread: FaultSpread,
}

/// A count of the bad records in each section of a file. Sections merge as the file goes on.
#[derive(Default)]
pub struct FaultSpread {
    pub counts: Vec<u64>,
    /// A section has two to the power of this many bytes.
    shift: u32,
}

impl Findings {
    /// `path` without the folder that all the files are in.
    pub fn short_path<'a>(&self, path: &'a str) -> &'a str {
        let is_shared =
            |end: &usize| self.by_file.iter().all(|file| file.path.starts_with(&path[..=*end]));
        path.rmatch_indices('/')
            .map(|(end, _)| end)
            .find(is_shared)
            .map_or(path, |end| &path[end + 1..])
    }

    pub fn begin(&mut self, path: Arc<str>) {
        self.files += 1;
        self.by_file.push(FileFindings { path, ..FileFindings::default() });
    }

    pub fn end(&mut self, rejection: Option<String>, error: Option<String>) {
        self.current().rejected = rejection.is_some();
        let failure = rejection.or(error);
        self.failed_files += u64::from(failure.is_some());
        let file = self.current();
        file.failure = failure;
        if !file.spread.counts.is_empty() {
            file.spread.section(file.totals.bytes.saturating_sub(1));
        }
    }

    fn current(&mut self) -> &mut FileFindings {
        self.by_file.last_mut().expect("a file was begun")
    }

    pub fn add(&mut self, batch: &Batch, topics: &[DataTopic], decoder: Option<&AvroDecoder>) {
        for (topic, count) in topics.iter().zip(&batch.published_by_topic) {
            *self.routed.entry(topic.name.clone()).or_default() += count;
        }
        let room = MAX_LINES.saturating_sub(self.totals.dead_lettered) as usize;
        let lines = batch.dead_letters.iter().map(|letter| letter.message.location.line);
        self.current().bad_lines.extend(lines.take(room));
        self.totals.add(batch);
        self.current().totals.add(batch);
        let good = batch.messages.iter().filter_map(|message| batch.value(message));
        for message in good.take(GOOD_SAMPLES - self.good_samples.len()) {
            let decoded = decoder.and_then(|decoder| decoder.to_json(message));
            let text = String::from_utf8_lossy(decoded.as_deref().unwrap_or(message));
            self.good_samples.push(head(&text, SAMPLE_BYTES));
        }
        for letter in &batch.dead_letters {
            *self.current().spread.section(letter.message.location.offset) += 1;
            for fault in [&letter.fault].into_iter().chain(&letter.other_faults) {
                let samples = self.faults.add(fault.kind, &fault.column, 1);
                if samples.len() < SAMPLES_PER_FAULT {
                    samples.push(FaultSample::new(fault, letter, batch));
                }
            }
        }
    }
}

impl RecordTotals {
    fn add(&mut self, Batch { counts, input_bytes, tombstones, .. }: &Batch) {
        self.read += counts.read();
        self.published += counts.published;
        self.dead_lettered += counts.dead_lettered;
        self.filtered += counts.filtered;
        self.tombstones += tombstones;
        self.skipped += counts.skipped;
        self.bytes += input_bytes;
    }
}

impl FaultSample {
    fn new(fault: &Fault, letter: &DeadLetterMessage, batch: &Batch) -> Self {
        let stored = serde_json::from_slice(batch.slice(letter.message.value));
        let excerpt = |stored| Excerpt::of(&stored, fault.span.into_iter(), SAMPLE_BYTES);
        Self {
            path: batch.origin.path.clone(),
            line: letter.message.location.line,
            message: fault.message.clone(),
            excerpt: stored.map(excerpt).unwrap_or_default(),
        }
    }
}

impl FaultSpread {
    fn section(&mut self, offset: u64) -> &mut u64 {
        while offset >> self.shift >= SECTIONS as u64 {
            self.counts = self.counts.chunks(2).map(|pair| pair.iter().sum()).collect();
            self.shift += 1;
        }
        let index = (offset >> self.shift) as usize;
        self.counts.resize(self.counts.len().max(index + 1), 0);
        &mut self.counts[index]
    }
}
