//! Letters that can be converted together: those of one file, path, node and layout.

use std::sync::Arc;

use serde_json::value::RawValue;

use super::Letter;
use super::corrections::Content;
use super::recovery::{Recovered, layout_now};
use crate::format::Layout;
use crate::progress::Mark;
use crate::reader::{Engine, Fate, Loose, ReadError};
use crate::record::{Batch, Fault, FaultKind, Origin, Place};

pub struct Bundle {
    pub origin: Arc<Origin>,
    context: Option<String>,
    letters: Vec<(Mark, Place, Result<Recovered, Fault>)>,
}

pub struct Converted {
    /// Nothing if no record of the file could pass.
    pub batch: Option<Batch>,
    pub fates: Vec<(Mark, Place, Fate)>,
}

impl Bundle {
    /// An empty one that takes this letter.
    pub fn like(letter: &Letter) -> Self {
        let [pipeline, node, path] =
            [&letter.pipeline, &letter.node, &letter.path].map(|text| Arc::from(&**text));
        Self {
            origin: Arc::new(Origin { pipeline, node, file: letter.mark.file, path }),
            context: letter.context.map(|context| context.get().into()),
            letters: Vec::new(),
        }
    }

    pub fn takes(&self, letter: &Letter) -> bool {
        let Origin { file, path, node, .. } = &*self.origin;
        (*file, &**path, &**node) == (letter.mark.file, &*letter.path, &*letter.node)
            && self.context.as_deref() == letter.context.map(RawValue::get)
    }

    pub fn add(&mut self, letter: &Letter, correction: Option<Content>) {
        let place = Place { offset: letter.offset, line: letter.line };
        self.letters.push((letter.mark, place, Recovered::of(letter, correction)));
    }

    /// `stored` is the layout in the file's position, for letters that had no room for theirs.
    pub fn convert(
        mut self,
        engine: &Engine,
        stored: Option<&Layout>,
    ) -> anyhow::Result<Converted> {
        let unreadable = |reason: &str| Fault::new(FaultKind::UnreadableFile, reason);
        let own = self.context.as_ref().and_then(|context| serde_json::from_str(context).ok());
        let layouts = match own.as_ref().or(stored) {
            Some(then) => layout_now(then, &engine.recipe).map(|now| (then, now)),
            None => Err("neither the letter nor a position tells the file's layout".into()),
        };

        // The partitions of the dead-letter topic have mixed them.
        self.letters.sort_by_key(|(mark, ..)| *mark);
        let (mut fates, mut marks, mut records) = (Vec::new(), Vec::new(), Vec::new());
        for (mark, place, recovered) in self.letters {
            let bytes = recovered.and_then(|recovered| match &layouts {
                Ok((then, now)) => recovered.into_bytes(then, now),
                Err(reason) => Err(unreadable(reason)),
            });
            match bytes {
                Ok(bytes) => {
                    marks.push(mark);
                    records.push(Loose { place, bytes: bytes.into() });
                }
                Err(fault) => fates.push((mark, place, Fate::Refused(fault))),
            }
        }
        let Ok((_, layout)) = layouts else { return Ok(Converted { batch: None, fates }) };
        let (batch, theirs) = match engine.convert_loose(&self.origin, &layout, &records) {
            Ok((batch, theirs)) => (Some(batch), theirs),
            Err(ReadError::Unreadable(reason)) => {
                (None, vec![Fate::Refused(unreadable(&reason)); records.len()])
            }
            Err(error) => return Err(error.into()),
        };
        let theirs = marks.into_iter().zip(records).zip(theirs);
        fates.extend(theirs.map(|((mark, record), fate)| (mark, record.place, fate)));
        Ok(Converted { batch, fates })
    }
}
