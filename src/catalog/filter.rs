//! Which files a command is about.

use std::sync::Arc;

use jiff::Timestamp;

use super::{ListedFile, ListedState};
use crate::source::PathPattern;

/// A filter of files. A file must match one entry of each list that is not empty.
#[derive(Debug, Clone, Default)]
pub struct FileFilter {
    pub paths: Vec<PathArgument>,
    pub states: Vec<ListedState>,
    /// The earliest arrival.
    pub since: Option<Timestamp>,
    /// The first arrival that is too late.
    pub until: Option<Timestamp>,
}

/// A PATH of the command line.
#[derive(Debug, Clone)]
pub struct PathArgument {
    pub written: String,
    /// What it means from the working directory.
    pub address: Arc<str>,
    patterns: Vec<PathPattern>,
}

impl PathArgument {
    pub fn new(written: String, address: String) -> Result<Self, globset::Error> {
        let mut patterns = vec![written.parse()?];
        // Otherwise the first pattern matches the address too.
        if !address.ends_with(&written) || written == "." {
            patterns.push(address.parse()?);
        }
        Ok(Self { written, address: address.into(), patterns })
    }

    pub fn matches(&self, path: &str) -> bool {
        self.patterns.iter().any(|pattern| pattern.matches(path))
    }

    /// Whether it matches as it is written, and not only as a glob.
    pub(super) fn names(&self, path: &str) -> bool {
        self.patterns.iter().any(|pattern| pattern.names(path))
    }

    pub(super) fn as_written(&self) -> Self {
        Self {
            patterns: self.patterns.iter().map(PathPattern::as_written).collect(),
            ..self.clone()
        }
    }
}

impl FileFilter {
    /// Leaves out the files that an argument matches only as a glob, if it also names a file.
    pub(super) fn prefer_names(&self, files: &mut Vec<ListedFile>) {
        let narrow = |path: &PathArgument| match files.iter().any(|file| path.names(&file.row.path))
        {
            true => path.as_written(),
            false => path.clone(),
        };
        let narrowed = Self { paths: self.paths.iter().map(narrow).collect(), ..Self::default() };
        // A file may also have been found by a former path.
        files.retain(|file| {
            narrowed.admits_path(&file.row.path) || !self.admits_path(&file.row.path)
        });
    }

    pub(super) fn admits_path(&self, path: &str) -> bool {
        self.paths.is_empty() || self.paths.iter().any(|argument| argument.matches(path))
    }

    pub(super) fn admits_state(&self, state: ListedState) -> bool {
        self.states.is_empty() || self.states.contains(&state)
    }

    /// Checks all but the path, which is checked before a file is parsed.
    pub(super) fn admits(&self, file: &ListedFile) -> bool {
        [file.state()].into_iter().chain(file.removed).any(|state| self.admits_state(state))
            && self.since.is_none_or(|since| file.arrival() >= since)
            && self.until.is_none_or(|until| file.arrival() < until)
    }
}
