//! Whether a pipeline's positions are stored under this node, or shared between its instances.
//!
//! The file system decides only on a first run. After that, what is stored decides too, because
//! a share that is not mounted yet looks like an empty local folder.

use super::file_match::find_continuation;
use crate::kafka::Error;
use crate::pipeline::Pipeline;
use crate::progress::{Owner, Position, ProgressState, Scope};
use crate::source::Source;

/// How many shared positions are tried on the files here.
const MAX_SAMPLES: usize = 100;

impl Pipeline {
    /// The scope that the settings alone decide, if they do.
    pub fn configured_scope(&self) -> Option<Scope> {
        let is_shared = self.shared.or(self.location.is_bucket().then_some(true))?;
        Some(self.scope_if(is_shared))
    }

    /// Whose the positions are that this process reads and writes. `ledger` is a `ledger_here`.
    pub fn scope(&self, source: &dyn Source, ledger: &ProgressState) -> Result<Scope, Error> {
        if let Some(scope) = self.configured_scope() {
            return Ok(scope);
        }
        let has_started = |is_shared| ledger.started.contains(&self.scope_if(is_shared));
        let is_shared = match (has_started(true), has_started(false)) {
            (false, false) => source.is_shared(),
            (false, true) => false,
            (true, _) => self.is_still_shared(source, ledger)?,
        };
        Ok(self.scope_if(is_shared))
    }

    /// Whether this node or a shared source has run, so that nothing needs to be guessed.
    pub fn has_started_here(&self, ledger: &ProgressState) -> bool {
        [true, false].iter().any(|&is_shared| ledger.started.contains(&self.scope_if(is_shared)))
    }

    /// For a pipeline that has run as shared. Either this node reads that source, or it reads its
    /// own disk while other hosts share a source under the same pipeline name.
    fn is_still_shared(&self, source: &dyn Source, ledger: &ProgressState) -> Result<bool, Error> {
        let shared = self.scope_if(true);
        let node = self.scope_if(false);
        if ledger.started.contains(&node)
            && ledger.last_records.get(&shared) < ledger.last_records.get(&node)
        {
            return Ok(false);
        }
        // This comes first, so that a share which is mounted meanwhile does not pass for a disk.
        let has_files = source.wanted_files(1).is_ok_and(|files| !files.is_empty());
        let samples = ledger.positions_of(&shared).filter(|position| position.offset() > 0);
        let is_here = |position: Position| {
            find_continuation(source, &position.path, &position, Some(position.inode)).is_some()
        };
        if source.is_shared() || samples.take(MAX_SAMPLES).any(is_here) {
            return Ok(true);
        }
        if has_files || is_elsewhere(source, ledger, &shared) {
            return Ok(false);
        }
        Err(Error::Refused(format!(
            "this pipeline has run on a shared source, and {} has no file that tells whether it is \
             that source or a folder of the node {}; mount it, or set shared = true or shared = false",
            self.location.address, self.node
        )))
    }

    pub fn scope_if(&self, is_shared: bool) -> Scope {
        let owner = if is_shared { Owner::Shared } else { Owner::Node(self.node.clone()) };
        Scope { pipeline: self.name.clone(), owner }
    }
}

/// Whether `scope` is known to read another folder than `source`. Release 0.1.0 stored no root.
fn is_elsewhere(source: &dyn Source, ledger: &ProgressState, scope: &Scope) -> bool {
    let own = source.root();
    if let Some(root) = ledger.first_runs_of(scope).find_map(|beginning| beginning.root.as_ref()) {
        return !root.starts_with(own) && !own.starts_with(root);
    }
    let mut positions = ledger.positions_of(scope).peekable();
    positions.peek().is_some() && positions.all(|position| !position.path.starts_with(own))
}
