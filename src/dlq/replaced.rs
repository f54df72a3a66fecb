//! Tells whether the path of a letter has had other content since.

use std::sync::Arc;

use foldhash::HashMap;

use crate::progress::{Owner, ProgressState};
use crate::record::{FileId, Origin};

/// The last file that each owner has seen at each path.
pub struct CurrentFiles(HashMap<(Owner, Arc<str>), FileId>);

impl CurrentFiles {
    pub fn of(ledger: &ProgressState) -> Self {
        let current = ledger.positions().filter(|(_, position)| !position.superseded);
        let entries = current.map(|(scope, file)| ((scope.owner.clone(), file.path), file.id));
        Self(entries.collect())
    }

    pub fn is_replaced(&self, origin: &Origin, ledger: &ProgressState) -> bool {
        let has_other_file = |owner| {
            self.0.get(&(owner, origin.path.clone())).is_some_and(|&file| file != origin.file)
        };
        ledger.position(origin.file).is_some_and(|position| position.superseded)
            || [Owner::Node(origin.node.clone()), Owner::Shared].into_iter().any(has_other_file)
    }
}
