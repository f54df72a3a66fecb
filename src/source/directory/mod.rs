//! Files on a local or a network file system.

mod after;
mod copy;
mod file;
mod folder;
mod inotify;
pub mod lease;
mod listing;
mod mounts;
mod restore;
mod tree;
mod watch;

use std::io;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use rustix::fs::Access;

use self::after::Remover;
use self::file::{LocalFile, replaced};
use self::folder::unless_absent;
use self::listing::Walker;
use self::mounts::FileSystem;
use self::tree::Tree;
use super::after::hidden_path;
use super::names::{to_path, to_text};
use super::{
    After, Entry, Hint, ListingExtent, Original, Source, SourceFile, SourceSettings, Watch,
    split_path,
};
use crate::record::FileId;

/// A source on a file system: a folder, a glob or one file.
pub struct Directory {
    tree: Arc<Tree>,
    walker: Walker,
    remover: Remover,
}

impl Directory {
    pub fn new(settings: &SourceSettings) -> Result<Self, globset::Error> {
        let tree = Arc::new(Tree::new(settings)?);
        Ok(Self { walker: Walker::new(tree.clone()), remover: Remover::new(tree.clone()), tree })
    }

    /// A path in the form that entries have.
    pub fn path_text(path: &Path) -> String {
        to_text(path).into()
    }
}

impl Source for Directory {
    fn root(&self) -> &str {
        &self.tree.selection().root
    }

    fn is_shared(&self) -> bool {
        to_path(self.root()).ancestors().find_map(FileSystem::of) == Some(FileSystem::Shared)
    }

    fn list(&self, _: ListingExtent, found: &mut dyn FnMut(Entry) -> bool) -> Vec<io::Error> {
        self.walker.list(found)
    }

    fn listing_warning(&self) -> Option<String> {
        let link = self.walker.skipped_link.get()?;
        Some(format!(
            "links that lead out of the source are skipped, such as {link}; to read them, set \
             follow_links = true"
        ))
    }

    fn paths_in(&self, folder: &str) -> io::Result<Vec<String>> {
        let names = unless_absent(self.tree.open_folder(folder).and_then(|folder| folder.names()))?;
        Ok(names.into_iter().flatten().map(|name| format!("{folder}{name}")).collect())
    }

    fn unlisted_subfolders(&self, folder: &str) -> io::Result<Vec<String>> {
        let selection = self.tree.selection();
        let depth = selection.relative(folder).map(|relative| relative.matches('/').count() + 1);
        if depth != Some(selection.depth) {
            return Ok(Vec::new());
        }
        let names = self.tree.open_folder(folder).and_then(|folder| folder.subfolder_names());
        let paths =
            unless_absent(names)?.into_iter().flatten().map(|name| folder.to_owned() + &name);
        Ok(paths.filter(|path| !selection.excludes(path)).map(|path| path + "/").collect())
    }

    fn stat(&self, path: &str) -> io::Result<Option<Entry>> {
        self.tree.stat(path)
    }

    fn open(&self, entry: &Entry) -> io::Result<Arc<dyn SourceFile>> {
        let file = unless_absent(self.tree.resolve(&entry.path).and_then(|found| found.open()))?;
        let file = file.ok_or_else(replaced)?;
        Ok(Arc::new(LocalFile::new(file, entry.inode, !entry.capabilities.sees_writers)?))
    }

    fn set_aside(&self, path: &str, id: FileId) -> io::Result<()> {
        self.remover.set_aside(path, id)
    }

    fn aside(&self, path: &str, id: FileId) -> io::Result<Option<Entry>> {
        self.stat(&hidden_path(path, id))
    }

    fn dispose(&self, path: &str, id: FileId, _: u64, after: &After) -> io::Result<()> {
        self.remover.dispose(path, id, after)
    }

    fn reject(
        &self,
        path: &str,
        id: FileId,
        _: u64,
        folder: &str,
        report: &[u8],
    ) -> io::Result<()> {
        self.remover.reject(path, id, folder, report)
    }

    fn restore(&self, path: &str, id: FileId, original: Option<Original>) -> io::Result<()> {
        restore::restore(&self.tree, path, id, original.map(|original| original.entry))
    }

    fn check_removal(&self, entries: &[Entry]) -> anyhow::Result<()> {
        let folders = entries.iter().map(|entry| to_path(split_path(&entry.path).0));
        for folder in folders.chain(self.tree.target_folders.clone()) {
            // A folder that is missing will be made in the nearest that is there.
            if let Some(nearest) = folder.ancestors().find(|folder| folder.exists()) {
                rustix::fs::access(nearest, Access::WRITE_OK).with_context(|| {
                    format!(
                        "moving or deleting files needs write permission in {}",
                        nearest.display()
                    )
                })?;
            }
        }
        Ok(())
    }

    fn watch(self: Arc<Self>, hint: Box<dyn Fn(Hint) + Send + Sync>) -> Option<Box<dyn Watch>> {
        let watch = watch::DirectoryWatch::new(self.tree.clone(), hint).inspect_err(|error| {
            tracing::warn!("cannot watch files, so changes are found every scan_interval: {error}");
        });
        Some(Box::new(watch.ok()?))
    }
}
