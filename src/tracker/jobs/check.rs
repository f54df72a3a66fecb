//! `accept`: one pass over a complete file that publishes nothing, and the verdict on it.

use std::sync::Arc;

use super::JobContext;
use crate::progress::{HistoryEntry, HistoryEvent, Position};
use crate::reader::{
    BadLine, InferredTypes, ReadError, ReadRequest, Reader, ReaderContext, Snapshot,
};
use crate::record::{Bookmark, fault_label};
use crate::tracker::Acceptance;

/// What a pass from a file's position to its end has found.
pub struct Findings {
    /// How far the file can be read, with the counts from its start.
    pub end: Bookmark,
    /// The types that the records were judged by.
    pub types: Arc<InferredTypes>,
    /// Why the file cannot be read to its end.
    error: Option<String>,
    first_bad: Option<BadLine>,
}

/// Shows `visit` each bad record.
pub fn check_file(
    context: &ReaderContext,
    snapshot: &Snapshot,
    request: ReadRequest,
    mut visit: impl FnMut(&BadLine),
) -> Result<Findings, ReadError> {
    let (trial, mut end, mut first_bad) = (context.trial(), request.bookmark, None);
    let outcome = Reader::open(&trial, snapshot, request).and_then(|mut reader| {
        let outcome = reader.check(|bad| {
            visit(&bad);
            first_bad.get_or_insert(bad);
        });
        end = reader.bookmark();
        outcome
    });
    let error = match outcome {
        Ok(()) => None,
        Err(error @ (ReadError::Unreadable(_) | ReadError::CutShort(_))) => Some(error.to_string()),
        Err(error) => return Err(error),
    };
    Ok(Findings { end, types: trial.types, error, first_bad })
}

impl Findings {
    /// The reason to reject the file for what it holds. It is logged, so it quotes no record.
    pub fn objection(&self, acceptance: &Acceptance) -> Option<String> {
        if self.error.is_some() {
            return self.error.clone();
        }
        let reason = acceptance.judge(self.end.counts).err()?;
        let Some(BadLine { member, line, faults }) = &self.first_bad else { return Some(reason) };
        let label = fault_label(faults[0].kind, &faults[0].column, faults[0].is_declared);
        let member = member.as_ref().map(|member| format!(" of {member}")).unwrap_or_default();
        Some(format!("{reason}; the first bad record is at line {line}{member}: {label}"))
    }

    /// The reason to reject the file as a duplicate. Files without a record are often all alike,
    /// and can repeat nothing.
    pub fn duplication(
        &self,
        context: &JobContext,
        position: &Position,
    ) -> Result<Option<String>, ReadError> {
        let Some(history) = context.history.as_ref().filter(|_| self.end.has_records()) else {
            return Ok(None);
        };
        let owner = history.claim(position, &self.end)?;
        Ok(owner.map(|HistoryEntry { path, event, time, loaded, .. }| {
            let time = loaded.filter(|_| event != HistoryEvent::Claimed).unwrap_or(time);
            let verb = if event == HistoryEvent::Claimed { "accepted" } else { "loaded" };
            format!(
                "the file has the same content as {path}, which was {verb} at {time:.0}, and \
                 accept.duplicates is false"
            )
        }))
    }
}
