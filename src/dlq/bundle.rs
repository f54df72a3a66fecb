//! Letters that can be converted together: those of one file, path, node and layout.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::value::RawValue;

use super::Letter;
use super::corrections::Content;
use super::recovery::{Recovered, layout_now};
use crate::format::Layout;
use crate::progress::{LetterId, ProgressState};
use crate::reader::{DetachedRecord, ReadError, ReaderContext, ReplayResult};
use crate::record::{Batch, Fault, FaultKind, FileId, Origin, RecordLocation};

struct ReplayGroup {
    origin: Arc<Origin>,
    context: Option<String>,
    letters: Vec<(Source, Result<Recovered, Fault>)>,
}

/// Where and when a letter's record was read.
#[derive(Debug, Clone, Copy)]
pub struct Source {
    pub mark: LetterId,
    pub place: RecordLocation,
    /// When the letter was made, and when it was sent, in milliseconds since 1970.
    pub made: i64,
    pub sent: i64,
}

pub struct Converted {
    /// It is empty if no record of the file could pass.
    pub batch: Batch,
    pub fates: Vec<(Source, ReplayResult)>,
}

impl ReplayGroup {
    /// An empty one that takes this letter.
    fn like(letter: &Letter) -> Self {
        let [pipeline, node, path] =
            [&letter.pipeline, &letter.node, &letter.path].map(|text| Arc::from(&**text));
        Self {
            origin: Arc::new(Origin { pipeline, node, file: letter.mark.file, path }),
            context: letter.context.map(|context| context.get().into()),
            letters: Vec::new(),
        }
    }

    fn takes(&self, letter: &Letter) -> bool {
        let Origin { file, path, node, .. } = &*self.origin;
        (*file, &**path, &**node) == (letter.mark.file, &*letter.path, &*letter.node)
            && self.context.as_deref() == letter.context.map(RawValue::get)
    }

    fn add(&mut self, letter: &Letter, kind: FaultKind, correction: Option<Content>) {
        let place = RecordLocation { offset: letter.offset, line: letter.line };
        let made = letter.time.parse().map_or(0, Timestamp::as_millisecond);
        let source = Source { mark: letter.mark, place, made, sent: letter.sent.unwrap_or(made) };
        self.letters.push((source, Recovered::of(letter, kind, correction)));
    }

    /// Sorts bundles into the order in which their files were read.
    fn order(&self) -> impl Ord + use<> {
        let first = self.letters.iter().map(|(source, _)| (source.sent, source.made)).min();
        (first, self.origin.path.clone())
    }

    /// `stored` is the layout in the file's position, for letters that had no room for theirs.
    fn convert(
        mut self,
        reader_context: &ReaderContext,
        stored: Option<&Layout>,
    ) -> anyhow::Result<Converted> {
        let unreadable = |reason: &str| Fault::new(FaultKind::UnreadableFile, reason);
        let own = self.context.as_ref().and_then(|context| serde_json::from_str(context).ok());
        let layouts = match own.as_ref().or(stored) {
            Some(then) => layout_now(then, &reader_context.conversion).map(|now| (then, now)),
            None => Err("neither the letter nor a position tells the file's layout".into()),
        };

        // The partitions of the dead-letter topic have mixed them.
        self.letters.sort_by_key(|(source, _)| source.mark);
        let (mut fates, mut sources, mut records) = (Vec::new(), Vec::new(), Vec::new());
        for (source, recovered) in self.letters {
            let bytes = recovered.and_then(|recovered| match &layouts {
                Ok((then, now)) => recovered.into_bytes(then, now),
                Err(reason) => Err(unreadable(reason)),
            });
            match bytes {
                Ok(bytes) => {
                    sources.push(source);
                    records.push(DetachedRecord { place: source.place, bytes: bytes.into() });
                }
                Err(fault) => fates.push((source, ReplayResult::Refused(fault))),
            }
        }
        let empty = Batch::new(self.origin.clone());
        let Ok((_, layout)) = layouts else { return Ok(Converted { batch: empty, fates }) };
        let (batch, theirs) = match reader_context.convert_loose(&self.origin, &layout, &records) {
            Ok(converted) => converted,
            Err(ReadError::Unreadable(reason)) => {
                (empty, vec![ReplayResult::Refused(unreadable(&reason)); records.len()])
            }
            Err(error) => return Err(error.into()),
        };
        fates.extend(sources.into_iter().zip(theirs));
        Ok(Converted { batch, fates })
    }
}

/// Letters that wait to be converted, in bundles.
#[derive(Default)]
pub struct ReplayGroups {
    by_file: BTreeMap<FileId, Vec<ReplayGroup>>,
    bytes: usize,
}

impl ReplayGroups {
    /// How much of the letters goes into one transaction.
    const MAX_BYTES: usize = 8 << 20;

    pub fn add(&mut self, letter: &Letter, kind: FaultKind, correction: Option<Content>) {
        self.bytes +=
            letter.json.len() + correction.as_ref().map_or(0, |content| content.bytes().len());
        let bundles = self.by_file.entry(letter.mark.file).or_default();
        let bundle = match bundles.iter().position(|bundle| bundle.takes(letter)) {
            Some(index) => &mut bundles[index],
            None => bundles.push_mut(ReplayGroup::like(letter)),
        };
        bundle.add(letter, kind, correction);
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= Self::MAX_BYTES
    }

    /// The oldest file comes first, so that the newest value of a key comes last.
    pub fn convert(
        self,
        reader_context: &ReaderContext,
        ledger: &ProgressState,
    ) -> anyhow::Result<Vec<Converted>> {
        let mut bundles: Vec<_> = self.by_file.into_values().flatten().collect();
        bundles.sort_by_cached_key(ReplayGroup::order);
        let convert = |bundle: ReplayGroup| {
            let layout = ledger.position(bundle.origin.file).and_then(|position| position.layout);
            bundle.convert(reader_context, layout.as_deref())
        };
        bundles.into_iter().map(convert).collect()
    }
}
