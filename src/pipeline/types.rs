//! Inferred types, agreed through the progress topic. For each column the earliest record wins.

use std::sync::Arc;

use crate::kafka::{Journal, Reach};
use crate::progress::{Ledger, Note};
use crate::reader::{TypeStore, Types};
use crate::schema::Inferred;

struct Store {
    pipeline: Arc<str>,
    /// Stands where `ledger` ends.
    journal: Journal,
    ledger: Ledger,
}

/// `journal` has been read as far as `known` goes.
pub fn stored_types(pipeline: &Arc<str>, known: &[Inferred], journal: Journal) -> Arc<Types> {
    let mut ledger = Ledger::without_files(pipeline.clone());
    ledger.types = known.into();
    Types::new(known, Some(Box::new(Store { pipeline: pipeline.clone(), journal, ledger })))
}

impl TypeStore for Store {
    fn propose(&mut self, new: Vec<Inferred>) -> anyhow::Result<Arc<[Inferred]>> {
        // Opened first, it connects while the note is being written.
        let log = self.journal.open()?;
        self.journal.append(&[Note::types(&self.pipeline, new)])?;
        self.journal.read_through(&log, &mut self.ledger, Reach::Everything)?;
        Ok(self.ledger.types.as_slice().into())
    }
}
