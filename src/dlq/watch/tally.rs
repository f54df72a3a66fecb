//! Counts open letters in memory that does not grow with their number.

use std::sync::Arc;

use foldhash::HashMap;

use crate::dlq::Letter;
use crate::dlq::id_set::LetterIdSet;
use crate::dlq::loaded::FileLetter;
use crate::monitor::{MAX_GROUPS, MAX_SAMPLES, OpenLetters, Sample};
use crate::progress::LetterId;
use crate::record::{FaultGroup, FaultGroups, FileId};

const MAX_FILES: usize = 50_000;
/// `at_least_once` repeats only what was in flight, so a repeat is close behind its original.
const RECENT_IDS: u64 = 250_000;

/// Open letters by kind and column, and by file.
#[derive(Default)]
pub struct Tally {
    pub total: u64,
    /// The first `MAX_FILES` letters that are about a whole file.
    pub file_letters: Vec<(LetterId, FileLetter)>,
    groups: FaultGroups<Latest, MAX_GROUPS, Arc<str>>,
    by_file: HashMap<FileId, u64>,
    has_more_files: bool,
    /// The current set, and the one that was filled before it.
    recent: [LetterIdSet; 2],
    /// The total at the last snapshot.
    shown: Option<u64>,
}

/// One of a group's latest letters. Most are soon replaced, so it stays as it is on the topic.
struct Latest {
    order: (Option<i64>, u64),
    json: Vec<u8>,
}

impl Tally {
    /// A letter that is on the topic twice counts once.
    pub fn add(&mut self, letter: &Letter) {
        let id = letter.letter_id;
        if self.recent[1].contains(id) || !self.recent[0].insert(id) {
            return;
        }
        self.total += 1;
        if self.total.is_multiple_of(RECENT_IDS) {
            self.recent[1] = std::mem::take(&mut self.recent[0]);
        }
        if self.by_file.len() < MAX_FILES || self.by_file.contains_key(&id.file) {
            *self.by_file.entry(id.file).or_default() += 1;
        } else {
            self.has_more_files = true;
        }
        if self.file_letters.len() < MAX_FILES {
            self.file_letters.extend(FileLetter::of(letter).map(|found| (id, found)));
        }

        let samples = self.groups.add(letter.kind.clone(), &letter.column, 1);
        let order = (letter.sent, id.offset);
        let index = samples.partition_point(|sample| sample.order > order);
        if index < MAX_SAMPLES {
            samples.truncate(MAX_SAMPLES - 1);
            samples.insert(index, Latest { order, json: letter.json.into() });
        }
    }

    /// Nothing if no letter has been added since the last one.
    pub fn take_snapshot(&mut self) -> Option<OpenLetters> {
        if self.shown.replace(self.total) == Some(self.total) {
            return None;
        }
        let sample =
            |latest: &Latest| Some(Sample::of(&serde_json::from_slice(&latest.json).ok()?));
        let groups = self.groups.iter().map(|group| FaultGroup {
            kind: group.kind.clone(),
            column: group.column.clone(),
            count: group.count,
            samples: group.samples.iter().filter_map(sample).collect(),
        });
        Some(OpenLetters {
            total: self.total,
            groups: groups.collect(),
            by_file: self.by_file.clone(),
            has_more_files: self.has_more_files,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kafka::LogItem;

    fn add(tally: &mut Tally, file: u64, offset: u64) {
        let json = format!(
            r#"{{"id":"{file:x}:{offset}","pipeline":"p","node":"n","path":"a","line":{offset},
            "offset":{offset},"length":1,"time":"","kind":"later_kind","message":""}}"#
        );
        add_json(tally, &json);
    }

    fn add_json(tally: &mut Tally, json: &str) {
        let item = LogItem { offset: 0, key: b"", value: Some(json.as_bytes()), timestamp: None };
        tally.add(&Letter::parse(item).unwrap());
    }

    #[test]
    fn a_repeat_counts_once_and_the_latest_letters_are_the_samples() {
        let mut tally = Tally::default();
        [5, 1, 9, 5, 7, 2].into_iter().for_each(|offset| add(&mut tally, 1, offset));
        let letters = tally.take_snapshot().unwrap();
        assert_eq!((letters.total, letters.by_file[&FileId(1)]), (5, 5));
        let samples = serde_json::to_value(&letters.groups[0].samples).unwrap();
        assert_eq!([&samples[0]["line"], &samples[1]["line"], &samples[2]["line"]], [9, 7, 5]);
        assert!(tally.take_snapshot().is_none());
    }

    #[test]
    fn two_rejections_of_one_file_count_apart_although_they_share_an_id() {
        let mut tally = Tally::default();
        for reason in ["1 bad record", "2 bad records", "2 bad records"] {
            let json = format!(
                r#"{{"id":"1:0","pipeline":"p","node":"n","path":"a","line":1,"offset":0,
                "length":0,"time":"","kind":"rejected_file","message":"{reason}"}}"#
            );
            add_json(&mut tally, &json);
        }
        assert_eq!(tally.total, 2);
    }

    #[test]
    fn files_beyond_the_limit_are_only_in_the_total() {
        let mut tally = Tally::default();
        (0..=MAX_FILES as u64).for_each(|file| add(&mut tally, file, 0));
        let letters = tally.take_snapshot().unwrap();
        assert_eq!((letters.total, letters.by_file.len()), (MAX_FILES as u64 + 1, MAX_FILES));
        assert!(letters.has_more_files);
    }
}
