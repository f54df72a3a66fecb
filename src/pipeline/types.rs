//! Inferred types, agreed through the progress topic. For each column the earliest record wins.

use std::sync::{Arc, Mutex};

use crate::kafka::{Journal, Reach};
use crate::progress::{Ledger, Note};
use crate::reader::{LocalTypes, Types};
use crate::schema::{Inferred, Verdict};

pub struct StoredTypes {
    pipeline: Arc<str>,
    known: LocalTypes,
    journal: Mutex<Journal>,
}

impl StoredTypes {
    /// `journal` has been read as far as `known` goes.
    pub fn new(pipeline: Arc<str>, known: Vec<Inferred>, journal: Journal) -> Self {
        Self { pipeline, known: LocalTypes::new(known.into()), journal: Mutex::new(journal) }
    }
}

impl Types for StoredTypes {
    fn known(&self) -> Arc<[Inferred]> {
        self.known.known()
    }

    fn propose(&self, mut verdicts: Vec<Verdict>) -> anyhow::Result<()> {
        let mut journal = self.journal.lock().expect("no holder panics");
        // Files that arrive together propose the same columns, and one round settles them all.
        let known = self.known();
        let known: foldhash::HashSet<_> = known.iter().map(|inferred| &inferred.name).collect();
        verdicts.retain(|verdict| !known.contains(&verdict.inferred.name));
        if verdicts.is_empty() {
            return Ok(());
        }
        let log = journal.open()?;
        journal.append(&[Note::types(
            &self.pipeline,
            verdicts.iter().map(|verdict| verdict.inferred.clone()).collect(),
        )])?;
        let mut ledger = Ledger::without_files(self.pipeline.clone());
        journal.read_through(&log, &mut ledger, Reach::Everything)?;

        let mut own: foldhash::HashMap<_, _> =
            verdicts.into_iter().map(|verdict| (verdict.inferred.name.clone(), verdict)).collect();
        let winner = |inferred: Inferred| {
            own.remove(&inferred.name)
                .filter(|own| own.inferred == inferred)
                .unwrap_or(Verdict { inferred, close_call: None })
        };
        self.known.propose(ledger.types.into_iter().map(winner).collect())
    }
}
