//! Letters that can be converted together: those of one file, path, node and layout.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::value::RawValue;

use super::corrections::RecordContent;
use super::recovery::{RecoveredRecord, layout_now};
use crate::dlq::Letter;
use crate::format::Layout;
use crate::progress::{LetterId, ProgressState};
use crate::reader::{DetachedRecord, ReadError, ReaderContext, ReplayResult, convert_detached};
use crate::record::{Batch, Fault, FaultKind, FileId, Origin, RecordLocation};

struct ReplayGroup {
    origin: Arc<Origin>,
    layout_json: Option<String>,
    letters: Vec<(LetterOrigin, Result<RecoveredRecord, Fault>)>,
}

/// Where and when a letter's record was read.
#[derive(Debug, Clone, Copy)]
pub struct LetterOrigin {
    pub letter_id: LetterId,
    pub location: RecordLocation,
    /// When the letter was made, and when it was sent, in milliseconds since 1970.
    pub made: i64,
    pub sent: i64,
    /// Only one of `previous_protect_keys` opens it.
    pub has_previous_key: bool,
}

/// The messages made from one group of letters, and the result for each letter.
pub struct ConvertedGroup {
    /// The batch is empty if no record of the file could pass.
    pub batch: Batch,
    pub results: Vec<(LetterOrigin, ReplayResult)>,
}

impl ReplayGroup {
    /// Sorts groups into the order in which their files were read.
    fn order(&self) -> impl Ord + use<> {
        let first = self.letters.iter().map(|(origin, _)| (origin.sent, origin.made)).min();
        (first, self.origin.path.clone())
    }

    /// `stored` is the layout in the file's position, for letters that had no room for theirs.
    fn convert(
        mut self,
        context: &ReaderContext,
        stored: Option<&Layout>,
    ) -> anyhow::Result<ConvertedGroup> {
        let unreadable = |reason: &str| Fault::new(FaultKind::UnreadableFile, reason);
        let own = self.layout_json.as_ref().and_then(|json| serde_json::from_str(json).ok());
        let layouts = match own.as_ref().or(stored) {
            Some(then) => layout_now(then, &context.conversion).map(|now| (then, now)),
            None => Err("neither the dead letter nor a position has the file's layout"),
        };

        // The partitions of the dead-letter topic have mixed them.
        self.letters.sort_by_key(|(origin, _)| origin.letter_id);
        let (mut results, mut origins, mut records) = (Vec::new(), Vec::new(), Vec::new());
        for (origin, recovered) in self.letters {
            let bytes = recovered.and_then(|recovered| match &layouts {
                Ok((then, now)) => recovered.into_bytes(then, now),
                Err(reason) => Err(unreadable(reason)),
            });
            match bytes {
                Ok(bytes) => {
                    origins.push(origin);
                    records.push(DetachedRecord { location: origin.location, bytes: bytes.into() });
                }
                Err(fault) => results.push((origin, ReplayResult::Failed(fault))),
            }
        }
        let empty = Batch::new(self.origin.clone());
        let Ok((_, layout)) = layouts else { return Ok(ConvertedGroup { batch: empty, results }) };
        let (batch, converted) = match convert_detached(context, &self.origin, &layout, &records) {
            Ok(converted) => converted,
            Err(ReadError::Unreadable(reason)) => {
                (empty, vec![ReplayResult::Failed(unreadable(&reason)); records.len()])
            }
            Err(error) => return Err(error.into()),
        };
        results.extend(origins.into_iter().zip(converted));
        Ok(ConvertedGroup { batch, results })
    }
}

/// The letters that wait to be converted, in groups.
#[derive(Default)]
pub struct ReplayGroups {
    by_file: BTreeMap<FileId, Vec<ReplayGroup>>,
    bytes: usize,
}

impl ReplayGroups {
    /// How much of the letters goes into one transaction.
    const MAX_BYTES: usize = 8 << 20;

    pub fn add(&mut self, letter: &Letter, kind: FaultKind, correction: Option<RecordContent>) {
        self.bytes += letter.json.len() + correction.as_ref().map_or(0, |fix| fix.bytes().len());
        let (letter_id, layout_json) = (letter.letter_id, letter.context.map(RawValue::get));
        let groups = self.by_file.entry(letter_id.file).or_default();
        let index = groups.iter().position(|group| {
            (&*group.origin.path, &*group.origin.node) == (&*letter.path, &*letter.node)
                && group.layout_json.as_deref() == layout_json
        });
        let index = index.unwrap_or_else(|| {
            let [pipeline, node, path] =
                [&letter.pipeline, &letter.node, &letter.path].map(|text| Arc::from(&**text));
            let origin = Arc::new(Origin { pipeline, node, file: letter_id.file, path });
            let layout_json = layout_json.map(String::from);
            groups.push(ReplayGroup { origin, layout_json, letters: Vec::new() });
            groups.len() - 1
        });
        let location = RecordLocation { offset: letter.offset, line: letter.line };
        let made = letter.time.parse().map_or(0, Timestamp::as_millisecond);
        let origin = LetterOrigin {
            letter_id,
            location,
            made,
            sent: letter.sent.unwrap_or(made),
            has_previous_key: letter.has_previous_key,
        };
        groups[index].letters.push((origin, RecoveredRecord::of(letter, kind, correction)));
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= Self::MAX_BYTES
    }

    /// The oldest file comes first, so that the newest value of a key comes last.
    pub fn convert(
        self,
        context: &ReaderContext,
        state: &ProgressState,
    ) -> anyhow::Result<Vec<ConvertedGroup>> {
        let mut groups: Vec<_> = self.by_file.into_values().flatten().collect();
        groups.sort_by_cached_key(ReplayGroup::order);
        let convert = |group: ReplayGroup| {
            let layout = state.position(group.origin.file).and_then(|position| position.layout);
            group.convert(context, layout.as_deref())
        };
        groups.into_iter().map(convert).collect()
    }
}
