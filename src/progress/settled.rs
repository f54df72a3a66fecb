//! Dead letters that were replayed or dismissed.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::record::FileId;

/// Names a dead letter by what it is about. A Kafka offset would not do: a letter can be on its
/// topic twice, and a topic can be made anew.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LetterId {
    pub file: FileId,
    pub offset: u64,
    /// Tells apart the letters of one place, such as a line's beginning and later the whole line.
    pub variant: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Settlement {
    Replayed,
    Dismissed,
    /// A way that a later release has added. It is only ever read.
    #[serde(other)]
    Other,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settled {
    pub how: Settlement,
    pub time: Timestamp,
    /// The letters' records were produced between this and `time`. Only a replay has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// Where the letters are.
    pub topic: Arc<str>,
    /// For each letter, how far its offset is beyond the one before, and its variant.
    files: BTreeMap<FileId, Vec<(u64, u64)>>,
}

impl Settled {
    /// Keeps a note under 64 KiB, however the letters are spread.
    const MAX_LETTERS: usize = 1000;

    /// As many as the letters need.
    pub fn of(how: Settlement, topic: &Arc<str>, mut marks: Vec<LetterId>) -> Vec<Self> {
        marks.sort_unstable();
        let steps = |marks: &[LetterId]| {
            let before = std::iter::once(0).chain(marks.iter().map(|mark| mark.offset));
            let steps = marks.iter().zip(before).map(|(mark, at)| (mark.offset - at, mark.variant));
            (marks[0].file, steps.collect())
        };
        let settled = |marks: &[LetterId]| Self {
            how,
            time: Timestamp::now(),
            since: None,
            topic: topic.clone(),
            files: marks.chunk_by(|left, right| left.file == right.file).map(steps).collect(),
        };
        marks.chunks(Self::MAX_LETTERS).map(settled).collect()
    }

    pub fn marks(&self) -> impl Iterator<Item = LetterId> {
        self.files.iter().flat_map(|(&file, steps)| {
            steps.iter().scan(0u64, move |offset, &(step, variant)| {
                *offset = offset.wrapping_add(step);
                Some(LetterId { file, offset: *offset, variant })
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::progress::{ProgressRecord, ProgressState};

    fn marks_in(notes: impl IntoIterator<Item = ProgressRecord>) -> Vec<LetterId> {
        let mut ledger = ProgressState::without_files("orders".into()).with_settled();
        for note in notes {
            ledger.apply(note.key.as_bytes(), note.value.as_deref()).unwrap();
        }
        let mut marks: Vec<_> = ledger.settled.unwrap().values().flat_map(Settled::marks).collect();
        marks.sort();
        marks
    }

    #[test]
    fn the_stored_form_stays_readable() {
        let value = br#"{"v":1,"how":"replayed","time":"2027-01-01T00:00:00Z","topic":"orders.dlq",
            "files":{"00000000000000ff":[[100,20],[21,7]]}}"#;
        let note = |key: &str| ProgressRecord { key: key.into(), value: Some(value.to_vec()) };
        let mark = |offset, variant| LetterId { file: FileId(255), offset, variant };
        assert_eq!(
            marks_in([note("settled/orders/1"), note("settled/other/2")]),
            [mark(100, 20), mark(121, 7)]
        );
    }

    #[test]
    fn scattered_letters_come_back_from_small_notes() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut marks: Vec<_> = (0..5000)
            .map(|_| LetterId {
                file: FileId(random.u64(..3000)),
                offset: random.u64(..1 << 50),
                variant: random.u64(..),
            })
            .collect();
        let settled = Settled::of(Settlement::Dismissed, &"orders.dlq".into(), marks.clone());
        let notes: Vec<_> =
            settled.iter().map(|one| ProgressRecord::settled(&"orders".into(), one)).collect();
        assert!(notes.iter().flat_map(|note| &note.value).all(|value| value.len() < 64 << 10));
        marks.sort();
        assert_eq!(marks_in(notes), marks);
    }
}
