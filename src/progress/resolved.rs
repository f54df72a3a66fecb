//! Dead letters that were replayed or dismissed.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::record::FileId;

/// The identity of a dead letter, by what it is about. A Kafka offset would not do: a letter can be
/// on its topic twice, and a topic can be made anew.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LetterId {
    pub file: FileId,
    pub offset: u64,
    /// Tells apart the letters of one place, such as a line's beginning and later the whole line.
    pub variant: u64,
}

/// The way in which a dead letter was resolved.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resolution {
    Replayed,
    Dismissed,
    /// A way that a later release has added. It is only ever read.
    #[serde(other)]
    Other,
}

/// Dead letters that were resolved together.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ResolvedLetters {
    pub how: Resolution,
    pub time: Timestamp,
    /// The letters' records were produced between this and `time`. Only a replay has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// Where the letters are.
    pub topic: Arc<str>,
    /// For each letter, how far its offset is beyond the one before, and its variant.
    files: BTreeMap<FileId, Vec<(u64, u64)>>,
}

impl ResolvedLetters {
    /// Keeps a progress record under 64 KiB, however the letters are spread.
    const MAX_LETTERS: usize = 1000;

    /// Gives as many values as the letters need.
    pub fn of(how: Resolution, topic: &Arc<str>, mut ids: Vec<LetterId>) -> Vec<Self> {
        ids.sort_unstable();
        let steps = |ids: &[LetterId]| {
            let before = std::iter::once(0).chain(ids.iter().map(|id| id.offset));
            let steps = ids.iter().zip(before).map(|(id, at)| (id.offset - at, id.variant));
            (ids[0].file, steps.collect())
        };
        let resolved = |ids: &[LetterId]| Self {
            how,
            time: Timestamp::now(),
            since: None,
            topic: topic.clone(),
            files: ids.chunk_by(|left, right| left.file == right.file).map(steps).collect(),
        };
        ids.chunks(Self::MAX_LETTERS).map(resolved).collect()
    }

    pub fn letter_ids(&self) -> impl Iterator<Item = LetterId> {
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

    fn ids_in(records: impl IntoIterator<Item = ProgressRecord>) -> Vec<LetterId> {
        let mut state = ProgressState::without_files("orders".into()).with_resolved();
        for record in records {
            state.apply(record.key.as_bytes(), record.value.as_deref()).unwrap();
        }
        let mut ids: Vec<_> =
            state.resolved.unwrap().values().flat_map(ResolvedLetters::letter_ids).collect();
        ids.sort();
        ids
    }

    #[test]
    fn the_stored_form_stays_readable() {
        let value = br#"{"v":1,"how":"replayed","time":"2027-01-01T00:00:00Z","topic":"orders.dlq",
            "files":{"00000000000000ff":[[100,20],[21,7]]}}"#;
        let record = |key: &str| ProgressRecord { key: key.into(), value: Some(value.to_vec()) };
        let id = |offset, variant| LetterId { file: FileId(255), offset, variant };
        assert_eq!(
            ids_in([record("settled/orders/1"), record("settled/other/2")]),
            [id(100, 20), id(121, 7)]
        );
    }

    #[test]
    fn scattered_letters_come_back_from_small_records() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut ids: Vec<_> = (0..5000)
            .map(|_| LetterId {
                file: FileId(random.u64(..3000)),
                offset: random.u64(..1 << 50),
                variant: random.u64(..),
            })
            .collect();
        let resolved =
            ResolvedLetters::of(Resolution::Dismissed, &"orders.dlq".into(), ids.clone());
        let records: Vec<_> =
            resolved.iter().map(|one| ProgressRecord::resolved(&"orders".into(), one)).collect();
        assert!(
            records.iter().flat_map(|record| &record.value).all(|value| value.len() < 64 << 10)
        );
        ids.sort();
        assert_eq!(ids_in(records), ids);
    }
}
