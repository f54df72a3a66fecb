//! `schema forget` and `reset`: takes back what a pipeline has stored.

use anyhow::Result;

use super::listing::is_too_old;
use super::locate::Locator;
use super::{ListedFile, history};
use crate::kafka::{Producer, ReadUntil};
use crate::pipeline::Pipeline;
use crate::progress::{
    HistoryEntry, HistoryEvent, Owner, Position, ProgressRecord, ProgressState, Scope,
};

/// `names` are spelled as they are stored.
pub fn forget_types(pipeline: &Pipeline, names: &[String]) -> Result<()> {
    let (mut state, mut log) = (pipeline.empty_state(|_| false), pipeline.progress_log());
    // A lane may propose a type meanwhile, which must not come to win through compaction.
    loop {
        log.read(&mut state, ReadUntil::Everything)?;
        match &*state.type_records.forget(&pipeline.name, names) {
            [] => return fence_all(pipeline, &state),
            records => log.append(records)?,
        }
    }
}

/// What a reset is about to forget, for all nodes.
pub struct Reset<'a> {
    pipeline: &'a Pipeline,
    state: ProgressState,
    /// Each with its partition.
    records: Vec<(u32, ProgressRecord)>,
    /// The loaded files that will be sent again. Their duplicates stay rejected.
    entries: Vec<HistoryEntry>,
    /// The files that will be sent again, with their size and the records that they have published.
    pub files: u64,
    pub bytes: u64,
    pub records_published: u64,
    /// The files that have a position, but are gone, rotated or older than `ignore_older`.
    pub files_not_sent: u64,
    pub types: u64,
}

impl<'a> Reset<'a> {
    pub fn plan(pipeline: &'a Pipeline) -> Result<Self> {
        let state = pipeline.stored(|_| true)?;
        let mut records = state.type_records.forget_all(&pipeline.name);
        // The approval of a file that was rewound earlier is still needed.
        let approvals = state.approvals.keys().filter(|id| !state.rewound.contains(id));
        records.extend(approvals.map(|id| ProgressRecord::forget_approval(&pipeline.name, *id)));

        let mut locator = Locator::new(pipeline, false);
        let mut is_read_again = |scope: &Scope, position: &Position| {
            // Asking a server about each file would take too long.
            let is_here = !pipeline.location.is_remote()
                && [Owner::Shared, Owner::Node(pipeline.node.clone())].contains(&scope.owner);
            match is_here {
                true => {
                    matches!(locator.locate(&ListedFile::of_position(scope, position)), Ok(None))
                }
                false => position.is_current() && !is_too_old(pipeline, position.modified),
            }
        };
        let (mut files, mut bytes, mut records_published, mut files_not_sent) = (0, 0, 0, 0);
        let (mut entries, mut forgotten) = (Vec::new(), Vec::new());
        for (scope, position) in state.positions() {
            if is_read_again(scope, &position) {
                files += 1;
                bytes += position.size;
                records_published += position.bookmark.counts.published;
                let file = ListedFile::of_position(scope, &position);
                if let Some(approval) = file.approval(file.was_loaded()) {
                    records.push(ProgressRecord::approval(&pipeline.name, position.id, &approval));
                }
                entries.extend(file.was_loaded().then(|| file.rewound_entry()));
                records.push(ProgressRecord::rewound(&pipeline.name, position.id));
            } else {
                // A rewind would close dead letters that nothing makes again.
                files_not_sent += 1;
                let record = ProgressRecord::forget(scope, position.id);
                forgotten.push((state.partition_of(scope), record));
            }
        }
        let records = records.into_iter().map(|record| (0, record)).chain(forgotten).collect();
        let types = state.type_records.types().len() as u64;
        Ok(Self {
            pipeline,
            state,
            records,
            entries,
            files,
            bytes,
            records_published,
            files_not_sent,
            types,
        })
    }

    /// The records of the first runs stay, so the next start does not look for lost positions.
    pub fn carry_out(&self) -> Result<()> {
        let pipeline = self.pipeline;
        if !self.state.started.iter().any(|scope| scope.pipeline == pipeline.name) {
            return Ok(());
        }
        let scope = Scope { pipeline: pipeline.name.clone(), owner: Owner::Shared };
        let entry = HistoryEntry::new(HistoryEvent::Reset, &scope, &Position::default());
        history::append(pipeline, &[&[entry], &*self.entries].concat())?;
        pipeline.progress_log().append_to(self.records.clone())?;
        fence_all(pipeline, &self.state)
    }
}

/// Has every lane of the pipeline start again, on whichever node it runs.
fn fence_all(pipeline: &Pipeline, state: &ProgressState) -> Result<()> {
    for Scope { owner, .. } in state.started.iter().filter(|scope| scope.pipeline == pipeline.name)
    {
        let lanes = if *owner == Owner::Shared { state.lanes() } else { 1 };
        for lane in 0..lanes {
            Producer::fence(&pipeline.kafka, &pipeline.transactional_id(owner, lane, lanes))?;
        }
    }
    Ok(())
}
