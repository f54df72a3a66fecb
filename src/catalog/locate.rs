//! Finds out where a file is now, and whether a daemon would read it again.

use std::io;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use foldhash::HashMap;
use jiff::Timestamp;

use super::file::KnownFrom;
use super::listing::{is_too_old, open_source};
use super::{ListedFile, ListedState};
use crate::pipeline::Pipeline;
use crate::reader::{Snapshot, begins_with, is_package};
use crate::source::{Archive, Entry, MovedFile, Source};

pub const PATH_IS_TAKEN: &str =
    "a newer file has its path in the source; try again once that one has been moved";
const IS_GONE: &str = "it is no longer in the source; deliver it again";
const IS_TOO_OLD: &str =
    "ignore_older would skip it; change that setting first, also in the running daemon";

/// A pipeline's source, with the folders that its files were moved to.
pub struct Locator<'a> {
    pipeline: &'a Pipeline,
    source: Option<Arc<dyn Source>>,
    archives: HashMap<String, Arc<Archive>>,
    /// Files in the source keep their positions, so `ignore_older` does not apply to them.
    keeps_positions: bool,
}

impl<'a> Locator<'a> {
    pub fn new(pipeline: &'a Pipeline, keeps_positions: bool) -> Self {
        Self {
            pipeline,
            source: open_source(pipeline),
            archives: HashMap::default(),
            keeps_positions,
        }
    }

    /// Gives nothing for a file that is in the source. An error says why it would not be read.
    pub fn locate(&mut self, file: &ListedFile) -> Result<Option<MovedFile>> {
        match (file.known_from, &file.moved_to) {
            (KnownFrom::Source { is_ignored: true }, _) => bail!(IS_TOO_OLD),
            (KnownFrom::Source { is_ignored: false }, _) => Ok(None),
            _ if file.removed == Some(ListedState::Deleted) => {
                bail!("it was deleted, as after = \"delete\" asks; deliver it again")
            }
            (_, Some(folder)) => self.locate_moved(file, folder),
            _ if file.gone => bail!(IS_GONE),
            _ => self.locate_position(file),
        }
    }

    fn locate_position(&mut self, file: &ListedFile) -> Result<Option<MovedFile>> {
        let path = &*file.row.path;
        // A position can also be rewound from a host that does not see the source.
        let Some(source) = self.source_of(path).filter(|source| is_mounted(&**source)) else {
            return self.in_source(file.row.modified);
        };
        let aside = || source.aside(path, file.id()).transpose();
        match source.stat(path).transpose().or_else(aside) {
            Some(Ok(entry)) => {
                ensure!(
                    *entry.path != *path || entry.admission.is_selected(),
                    "the source does not select its name; copy it to a name that the source selects"
                );
                self.in_source(entry.meta.modified)
            }
            Some(Err(error)) => {
                tracing::warn!("cannot tell whether {path} is still there: {error}");
                self.in_source(file.row.modified)
            }
            // Its lane may have moved it, and not have stored that yet.
            None => {
                for folder in self.pipeline.location.target_folders() {
                    if let Some(moved) = self.find(&source, folder, file)? {
                        return Ok(Some(moved));
                    }
                }
                bail!(IS_GONE)
            }
        }
    }

    fn locate_moved(&mut self, file: &ListedFile, folder: &str) -> Result<Option<MovedFile>> {
        let source = self.source_of(&file.row.path).with_context(|| {
            format!("it was moved to {folder}; to fetch it back, name the source that it was in")
        })?;
        if let Some(entry) = source.stat(&file.row.path)? {
            let is_back = file.known_from != KnownFrom::History
                && is_file(self.pipeline, file, &*source, &entry)?;
            ensure!(is_back, PATH_IS_TAKEN);
            return Ok(None);
        }
        let moved = self.find(&source, folder, file)?.with_context(|| {
            format!(
                "it is no longer in {folder}, has changed there, or gives other content under the \
                 present settings; deliver it again"
            )
        })?;
        Ok(Some(moved))
    }

    fn find(
        &mut self,
        source: &Arc<dyn Source>,
        folder: &str,
        file: &ListedFile,
    ) -> Result<Option<MovedFile>> {
        if !self.archives.contains_key(folder) {
            let archive = Archive::open(source.clone(), &self.pipeline.location, folder)?;
            self.archives.insert(folder.into(), archive);
        }
        let has_content =
            |archive: &dyn Source, entry: &Entry| is_file(self.pipeline, file, archive, entry);
        let moved = self.archives[folder].find(&file.row.path, file.id(), has_content)?;
        if let Some(moved) = moved.as_ref().filter(|_| source.keeps_times()) {
            ensure!(!is_too_old(self.pipeline, moved.entry.meta.modified), IS_TOO_OLD);
        }
        Ok(moved)
    }

    fn source_of(&self, path: &str) -> Option<Arc<dyn Source>> {
        let is_only_object = self.pipeline.location.address == path;
        self.source.clone().filter(|source| is_only_object || path.starts_with(source.root()))
    }

    fn in_source(&self, modified: Timestamp) -> Result<Option<MovedFile>> {
        ensure!(self.keeps_positions || !is_too_old(self.pipeline, modified), IS_TOO_OLD);
        Ok(None)
    }
}

fn is_mounted(source: &dyn Source) -> bool {
    source.is_service() || Path::new(source.root()).exists()
}

/// Whether `entry` has the file's content. Of a failed file, only the part that was read is known.
fn is_file(
    pipeline: &Pipeline,
    file: &ListedFile,
    source: &dyn Source,
    entry: &Entry,
) -> io::Result<bool> {
    // A move keeps the time, which is all that tells apart two files that could not be read.
    let has_same_time = source
        .keeps_times()
        .then(|| entry.meta.modified.as_second() == file.row.modified.as_second());
    if entry.meta.size != file.row.size || file.content.length == 0 && has_same_time == Some(false)
    {
        return Ok(false);
    }
    let opened = source.open(entry)?;
    let snapshot =
        Snapshot::new(opened, entry.meta.size, &file.row.path, &pipeline.conversion.unpacking);
    // The content of a package changes with the settings, which is a usual reason for a rewind.
    if has_same_time == Some(true) && is_package(&snapshot).map_err(io::Error::other)? {
        return Ok(true);
    }
    begins_with(&snapshot, file.content).map_err(io::Error::other)
}
