//! A pipeline's open dead letters, as they were last counted on their topic.

use std::sync::Arc;

use foldhash::HashMap;

use super::samples::Sample;
use crate::record::{FaultGroup, FileId};

/// What is known of a pipeline's open dead letters.
#[derive(Debug, Clone, Default)]
pub enum LetterCount {
    #[default]
    Pending,
    /// They cannot be counted, for this reason.
    Refused(String),
    Known(Arc<OpenLetters>),
}

/// The open dead letters of a pipeline, from all nodes and all runs.
#[derive(Debug, Default)]
pub struct OpenLetters {
    pub total: u64,
    /// The kind is text, since a later release may have written it.
    pub groups: Vec<FaultGroup<Sample, Arc<str>>>,
    pub by_file: HashMap<FileId, u64>,
    /// There are letters of more files than `by_file` has room for.
    pub has_more_files: bool,
}

impl LetterCount {
    pub fn known(&self) -> Option<&OpenLetters> {
        if let Self::Known(letters) = self { Some(letters) } else { None }
    }

    pub fn refusal(&self) -> Option<&str> {
        if let Self::Refused(reason) = self { Some(reason) } else { None }
    }

    /// Nothing if it is not known.
    pub fn of_file(&self, id: FileId) -> Option<u64> {
        let letters = self.known()?;
        letters.by_file.get(&id).copied().or((!letters.has_more_files).then_some(0))
    }
}
