//! What the readers of a pipeline share.

use std::sync::Arc;

use super::blocks::Cutter;
use super::plan::{FilePlan, PlanCache};
use super::{ConversionSettings, Guesses, InferredTypes, ReadError, ThreadPool};
use crate::format::Layout;
use crate::output::{BadRecord, DeadLetterWriter};
use crate::record::{Batch, Bookmark, Fault, Origin, RecordLocation};

/// The size that a block should not pass when field names or dead letters are added to it.
pub const EXPANSION_BYTES: usize = 4 << 20;
const DEAD_LETTER_BYTES: usize = 400;

/// The settings, the learnt types and formats, and the threads that files are read with.
#[derive(Clone)]
pub struct ReaderContext {
    pub conversion: Arc<ConversionSettings>,
    pub types: Arc<InferredTypes>,
    pub guesses: Arc<Guesses>,
    pub pool: Arc<ThreadPool>,
    pub(super) cache: Arc<PlanCache>,
}

impl ReaderContext {
    pub fn new(
        conversion: Arc<ConversionSettings>,
        types: Arc<InferredTypes>,
        guesses: Arc<Guesses>,
        pool: Arc<ThreadPool>,
    ) -> Self {
        Self { conversion, types, guesses, pool, cache: Arc::default() }
    }

    /// A context for a file that may be rejected. What it learns reaches no other file.
    pub fn trial(&self) -> Self {
        Self { types: self.types.trial(), guesses: self.guesses.trial(), ..self.clone() }
    }

    /// A position that its topic refuses would hold up every other file for ever.
    pub(super) fn check_size(&self, layout: &Layout) -> Result<(), ReadError> {
        let limit = self.conversion.limits.position_bytes / 2;
        if serde_json::to_vec(layout).is_ok_and(|stored| stored.len() <= limit) {
            return Ok(());
        }
        Err(ReadError::Unreadable(format!(
            "the header is over {limit} bytes, which is the limit: half of what the progress \
             topic accepts"
        )))
    }

    pub(super) fn plan(
        &self,
        layout: &Layout,
        origin: &Arc<Origin>,
    ) -> Result<FilePlan, ReadError> {
        let (conversion, inferred) = (self.conversion.clone(), self.types.known());
        let plan = FilePlan::new(conversion, layout, origin.clone(), inferred, &self.cache);
        plan.map_err(|fault| ReadError::Unreadable(fault.message))
    }

    pub(super) fn cutter(&self, plan: &FilePlan) -> Cutter {
        let origin = plan.origin();
        let names_bytes =
            plan.binding.as_ref().map_or(0, |binding| binding.encoder(0).fixed_bytes());
        let max_frames =
            (EXPANSION_BYTES / (DEAD_LETTER_BYTES + origin.path.len() + names_bytes)).max(1);
        let framer = plan.layout.framer(&self.conversion.format, &self.conversion.schema);
        Cutter { framer, encoding: plan.layout.encoding, max_frames }
    }

    /// The dead letter for a file that is not read beyond `bookmark`. It is not a record, so
    /// it has no counts. `checksum` is that of the content which `accept` has judged.
    pub fn file_letter(
        &self,
        origin: Arc<Origin>,
        bookmark: &Bookmark,
        checksum: Option<u64>,
        fault: Fault,
    ) -> Batch {
        let mut batch = Batch::new(origin.clone());
        let location =
            RecordLocation { offset: bookmark.fingerprint.length, line: bookmark.cursor.lines + 1 };
        let faults = &[fault];
        let max_bytes = self.conversion.limits.dead_letter_bytes;
        let bad = BadRecord { location, length: 0, checksum, raw: &[], text: Some(""), faults };
        DeadLetterWriter { origin, context: None, max_bytes, key: None }.add(bad, &mut batch);
        batch
    }
}
