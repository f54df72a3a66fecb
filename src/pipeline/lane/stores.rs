//! Stores inferred types and detected formats in the progress topic, so that all instances agree.
//! For each column's type, the earliest record wins.

use std::sync::Arc;

use crate::format::FormatMemory;
use crate::kafka::{ProgressLog, ReadUntil};
use crate::pipeline::commit::{CommitItem, Outbox};
use crate::progress::{ProgressRecord, ProgressState};
use crate::reader::{Guesses, InferredTypes, TypeStore};
use crate::schema::Inferred;

struct ProgressTypeStore {
    /// It has been read as far as `state` goes.
    log: ProgressLog,
    state: ProgressState,
}

/// `log` has been read as far as `known` goes.
pub fn stored_types(known: &ProgressState, log: ProgressLog) -> Arc<InferredTypes> {
    let mut state = ProgressState::without_files(known.pipeline.clone());
    state.type_records = known.type_records.clone();
    InferredTypes::new(
        &known.type_records.types(),
        Some(Box::new(ProgressTypeStore { log, state })),
    )
}

/// What is detected in a file is committed no later than its first records.
pub fn stored_guesses(state: &ProgressState, outbox: Arc<Outbox>) -> Arc<Guesses> {
    let (name, memory) = (state.pipeline.clone(), state.memory());
    let store = move |news: &FormatMemory| {
        outbox.push(CommitItem::ProgressRecord(ProgressRecord::memory(&name, news)))
    };
    // Even an empty memory is stored, since it shows that 0.1.0 did not run the pipeline.
    if state.type_records.memory().is_none() {
        store(&memory);
    }
    Arc::new(Guesses::stored(state.pipeline.clone(), memory, store))
}

impl TypeStore for ProgressTypeStore {
    fn propose(&mut self, new: Vec<Inferred>) -> anyhow::Result<Arc<[Inferred]>> {
        // The reader is opened first, so that it connects while the record is being written.
        let reader = self.log.open()?;
        self.log.append(&[ProgressRecord::types(&self.state.pipeline, new)])?;
        self.log.read_with(&reader, &mut self.state, ReadUntil::Everything)?;
        Ok(self.state.type_records.types().into())
    }
}
