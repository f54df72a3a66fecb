//! Inferred types, agreed through the progress topic. For each column the earliest record wins.
//! The pipeline's memory is stored beside them.

use std::sync::Arc;

use crate::format::FormatMemory;
use crate::kafka::{ProgressLog, ReadUntil};
use crate::pipeline::commit::{CommitItem, Outbox};
use crate::progress::{ProgressRecord, ProgressState};
use crate::reader::{Guesses, InferredTypes, TypeStore};
use crate::schema::Inferred;

struct Store {
    pipeline: Arc<str>,
    /// Stands where `ledger` ends.
    journal: ProgressLog,
    ledger: ProgressState,
}

/// `journal` has been read as far as `known` goes.
pub fn stored_types(
    pipeline: &Arc<str>,
    known: &[Inferred],
    journal: ProgressLog,
) -> Arc<InferredTypes> {
    let mut ledger = ProgressState::without_files(pipeline.clone());
    ledger.types = known.into();
    InferredTypes::new(known, Some(Box::new(Store { pipeline: pipeline.clone(), journal, ledger })))
}

/// What a file teaches is committed no later than its first records.
pub fn stored_guesses(
    pipeline: &Arc<str>,
    ledger: &ProgressState,
    outbox: Arc<Outbox>,
) -> Arc<Guesses> {
    let (name, memory) = (pipeline.clone(), ledger.memory());
    let store = move |news: &FormatMemory| {
        outbox.push(CommitItem::ProgressRecord(ProgressRecord::memory(&name, news)))
    };
    // Even an empty memory is stored, since it shows that 0.1.0 did not run the pipeline.
    if ledger.stored_memory.is_none() {
        store(&memory);
    }
    Arc::new(Guesses::stored(pipeline.clone(), memory, store))
}

impl TypeStore for Store {
    fn propose(&mut self, new: Vec<Inferred>) -> anyhow::Result<Arc<[Inferred]>> {
        // Opened first, it connects while the note is being written.
        let log = self.journal.open()?;
        self.journal.append(&[ProgressRecord::types(&self.pipeline, new)])?;
        self.journal.read_through(&log, &mut self.ledger, ReadUntil::Everything)?;
        Ok(self.ledger.types.as_slice().into())
    }
}
