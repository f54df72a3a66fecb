//! Finds a file in `move_to` or `rejected_to`, and fetches it back into its source.
//!
//! The marker comes back first and the file last, in one step. So whatever a crash interrupts, the
//! file is either in the source with its marker, or still in the archive for the next try.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use super::{After, Entry, Marker, Original, Source, SourceSettings, report, split_path, with_id};
use crate::record::FileId;

/// A folder that the files of a source were moved to.
pub struct Archive {
    source: Arc<dyn Source>,
    marker: Option<Marker>,
    /// It ends with a slash.
    folder: String,
    files: Arc<dyn Source>,
}

/// A file that was found in an archive.
pub struct MovedFile {
    pub entry: Entry,
    archive: Arc<Archive>,
    /// The path and the id that it had in the source.
    path: String,
    id: FileId,
}

impl Archive {
    pub fn open(
        source: Arc<dyn Source>,
        settings: &SourceSettings,
        folder: &str,
    ) -> anyhow::Result<Arc<Self>> {
        let folder = format!("{}/", folder.trim_end_matches('/'));
        let (address, store) = (folder.clone(), settings.store.clone());
        let files = super::open(&SourceSettings { address, store, ..SourceSettings::default() })?;
        // A marker for a whole folder is never moved.
        let marker = settings.marker.clone().filter(|marker| !marker.is_common());
        Ok(Arc::new(Self { source, marker, folder, files }))
    }

    /// Another file may have the name by now, so `has_content` decides.
    pub fn find(
        self: &Arc<Self>,
        path: &str,
        id: FileId,
        has_content: impl Fn(&dyn Source, &Entry) -> io::Result<bool>,
    ) -> io::Result<Option<MovedFile>> {
        for entry in self.candidates(path, id)? {
            if has_content(&*self.files, &entry)? {
                return Ok(Some(MovedFile { entry, archive: self.clone(), path: path.into(), id }));
            }
        }
        Ok(None)
    }

    /// The files under the names that `path` can have got here, the surer name first.
    fn candidates(&self, path: &str, id: FileId) -> io::Result<Vec<Entry>> {
        let usual = self.usual_path(path);
        let found = [with_id(&usual, id), usual].map(|path| self.files.stat(&path));
        found.into_iter().filter_map(Result::transpose).collect()
    }

    fn usual_path(&self, path: &str) -> String {
        // The root of a source that names one object is that object.
        let relative = path.strip_prefix(self.source.root()).unwrap_or(split_path(path).1);
        format!("{}{relative}", self.folder)
    }

    fn remove(&self, entry: &Entry, id: FileId) -> io::Result<()> {
        let Entry { path, meta, .. } = entry;
        if self.files.stat(path)?.is_some_and(|found| found.meta.version == meta.version) {
            self.files.set_aside(path, id)?;
            self.files.dispose(path, id, meta.version, &After::Delete)?;
        }
        Ok(())
    }
}

impl MovedFile {
    pub fn folder(&self) -> &str {
        self.archive.folder.trim_end_matches('/')
    }

    /// Whether no file has the path that this one had in the source.
    pub fn is_path_free(&self) -> io::Result<bool> {
        Ok(self.archive.source.stat(&self.path)?.is_none())
    }

    /// Fails with `AlreadyExists` if another file has its path. With `may_return`, the daemon is
    /// expected to move the file to this archive again.
    pub fn fetch_back(&self, may_return: bool) -> io::Result<()> {
        let Self { entry, archive, path, id } = self;
        if let Some(marker) = &archive.marker {
            let marker = marker.path_for(path);
            // A marker that several files shared may have come back with another, and left again.
            let original = archive.candidates(&marker, *id)?.into_iter().next();
            match self.restore(&marker, original.as_ref(), may_return) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                other => other?,
            }
        }
        // The report goes first, since the daemon may write a new one as soon as the file is back.
        let (usual, unique) = report::possible_paths(&entry.path, *id);
        for path in usual.into_iter().chain([unique]) {
            if let Some(found) = archive.files.stat(&path)?
                && report::is_report(&path, &*archive.files.open(&found)?)?
            {
                archive.remove(&found, *id)?;
            }
        }
        self.restore(path, Some(entry), may_return)
    }

    fn restore(&self, path: &str, original: Option<&Entry>, may_return: bool) -> io::Result<()> {
        let Self { archive, id, .. } = self;
        let source = &*archive.files;
        archive.source.restore(path, *id, original.map(|entry| Original { source, entry }))?;
        // In a bucket, the daemon takes an equal object under the usual name for the copy that it
        // was about to make, and deletes its own. Deleting this one too would lose the file.
        let is_needed = |entry: &Entry| {
            may_return && source.is_service() && *entry.path == archive.usual_path(path)
        };
        match original {
            Some(entry) if !is_needed(entry) => archive.remove(entry, *id),
            _ => Ok(()),
        }
    }
}
