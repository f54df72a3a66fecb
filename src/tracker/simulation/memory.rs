//! The simulated disk as a `Source`, either a directory or a bucket. Each call can be overtaken,
//! and can fail.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use super::disk::{Disk, DiskStep, Presence, SharedDisk};
use super::{FOLDER, Scenario};
use crate::record::{FileId, ReadAt};
use crate::source::{
    Admission, After, Capabilities, Entry, FileMeta, Inodes, ListingExtent, Marker, MarkerAge,
    Selection, Source, SourceFile, SourceSettings, Writers, rotation, split_path, with_id,
};

pub struct Memory {
    disk: SharedDisk,
    scenario: Scenario,
    selection: Arc<Selection>,
    has_listed_files: AtomicBool,
}

struct File {
    disk: SharedDisk,
    scenario: Scenario,
    node: usize,
    /// Of an object, which cannot be read once it has lost it.
    path: Option<Arc<str>>,
    /// Keeps the inode from being reused.
    _reader: Arc<()>,
}

fn hidden(path: &str, id: FileId) -> String {
    format!("{}.tailsift-{id}", split_path(path).0)
}

/// Compiling the globs takes longer than a whole history.
fn selection(scenario: &Scenario) -> Arc<Selection> {
    type Key = (String, Option<&'static str>);
    static SELECTIONS: Mutex<BTreeMap<Key, Arc<Selection>>> = Mutex::new(BTreeMap::new());
    let pattern =
        if scenario.is_glob { format!("**/*.{}", scenario.extension()) } else { "**".into() };
    let compile = |(pattern, marker): &Key| {
        let marker = marker.map(|name| Marker(name.into()));
        Arc::new(
            Selection::new(
                FOLDER,
                pattern,
                &SourceSettings { marker, ..SourceSettings::default() },
            )
            .unwrap(),
        )
    };
    SELECTIONS.lock().unwrap().entry((pattern, scenario.marker)).or_insert_with_key(compile).clone()
}

fn meta(scenario: &Scenario, disk: &Disk, node: usize) -> FileMeta {
    let meta = disk.nodes[node].meta();
    if scenario.is_remote { FileMeta { changed: disk.now, ..meta } } else { meta }
}

impl Memory {
    pub fn new(disk: SharedDisk, scenario: Scenario) -> Self {
        Self {
            disk,
            selection: selection(&scenario),
            scenario,
            has_listed_files: AtomicBool::new(false),
        }
    }

    fn entry(&self, disk: &Disk, path: &str) -> Option<Entry> {
        let index = disk.find(path)?;
        let node = &disk.nodes[index];
        let admission = self.selection.admit(path, |marker| {
            let arrived = disk.find(marker).map(|marker| disk.nodes[marker].meta().changed);
            MarkerAge::new(arrived, node.meta().changed)
        });
        let inodes = if self.scenario.reuses_inodes { Inodes::Reused } else { Inodes::Unique };
        let (inode, capabilities) = match self.scenario.is_bucket {
            true => (0, Capabilities { appears_whole: node.is_whole, ..Capabilities::OBJECT }),
            false => (node.inode, Capabilities::file(inodes, !self.scenario.is_remote)),
        };
        let meta = meta(&self.scenario, disk, index);
        Some(Entry { path: path.into(), inode, meta, admission, capabilities })
    }

    /// A file's own marker, with its hidden name.
    fn marker(&self, path: &str, id: FileId) -> Option<(String, String)> {
        let marker = self.selection.own_marker()?;
        Some((marker.path_for(path), hidden(path, id) + ".marker"))
    }
}

impl Source for Memory {
    fn root(&self) -> &str {
        FOLDER
    }

    fn is_shared(&self) -> bool {
        false
    }

    fn list(&self, _: ListingExtent, found: &mut dyn FnMut(Entry) -> bool) -> Vec<io::Error> {
        let paths = self.disk.call().map(|disk| disk.paths_under(FOLDER));
        let stat_all = |paths: Vec<String>| {
            paths
                .iter()
                .filter_map(|path| self.stat(path).transpose())
                .collect::<io::Result<Vec<_>>>()
        };
        let entries = match paths.and_then(stat_all) {
            Ok(entries) => entries,
            Err(error) => return vec![error],
        };
        let is_listed = |entry: &Entry| match entry.admission {
            Admission::Outside => rotation::ancestry(&entry.path).is_some(),
            admission => admission != Admission::Excluded,
        };
        for entry in entries.into_iter().filter(is_listed) {
            self.has_listed_files.store(true, Ordering::Relaxed);
            found(entry);
        }
        // Like a directory, it knows that it is unmounted only if it has listed files before.
        match self.disk.lock().presence {
            Presence::Present => Vec::new(),
            Presence::Unmounted if !self.has_listed_files.load(Ordering::Relaxed) => Vec::new(),
            _ => vec![ErrorKind::NotFound.into()],
        }
    }

    fn paths_in(&self, folder: &str) -> io::Result<Vec<String>> {
        let mut paths = self.disk.call()?.paths_under(folder);
        paths.retain(|path| split_path(path).0 == folder);
        Ok(paths)
    }

    fn stat(&self, path: &str) -> io::Result<Option<Entry>> {
        Ok(self.entry(&*self.disk.call()?, path))
    }

    fn open(&self, entry: &Entry) -> io::Result<Arc<dyn SourceFile>> {
        let disk = self.disk.call()?;
        let is_same = |found: Entry| {
            found.inode == entry.inode
                && found.capabilities == entry.capabilities
                && (!found.capabilities.appears_whole || found.meta.version == entry.meta.version)
        };
        let node =
            disk.find(&entry.path).filter(|_| self.entry(&disk, &entry.path).is_some_and(is_same));
        let node = node.ok_or(ErrorKind::NotFound)?;
        Ok(Arc::new(File {
            disk: self.disk.clone(),
            scenario: self.scenario.clone(),
            node,
            path: self.scenario.is_bucket.then(|| entry.path.clone()),
            _reader: disk.nodes[node].readers.clone(),
        }))
    }

    fn set_aside(&self, path: &str, id: FileId) -> io::Result<()> {
        let renames = self.marker(path, id).into_iter().chain([(path.into(), hidden(path, id))]);
        for (from, to) in renames.filter(|_| !self.scenario.is_bucket) {
            let mut disk = self.disk.call()?;
            if disk.find(&from).is_some() {
                disk.apply(DiskStep::Rename(from, to));
            }
        }
        Ok(())
    }

    fn aside(&self, path: &str, id: FileId) -> io::Result<Option<Entry>> {
        if self.scenario.is_bucket { self.stat(path) } else { self.stat(&hidden(path, id)) }
    }

    fn dispose(&self, path: &str, id: FileId, version: u64, after: &After) -> io::Result<()> {
        if self.scenario.is_bucket {
            let mut disk = self.disk.call()?;
            let is_as_read =
                self.entry(&disk, path).is_some_and(|found| found.meta.version == version);
            if is_as_read && *after != After::Keep {
                self.marker(path, id)
                    .into_iter()
                    .for_each(|(marker, _)| disk.apply(DiskStep::Unlink(marker)));
                disk.apply(DiskStep::Unlink(path.into()));
            }
            return Ok(());
        }
        for (path, hidden) in
            self.marker(path, id).into_iter().chain([(path.into(), hidden(path, id))])
        {
            let mut disk = self.disk.call()?;
            let free =
                |path: String| if disk.find(&path).is_some() { with_id(&path, id) } else { path };
            let step = match after {
                _ if disk.find(&hidden).is_none() => continue,
                After::Keep => DiskStep::Rename(hidden, free(path)),
                After::Delete => DiskStep::Unlink(hidden),
                After::Move(folder) => {
                    DiskStep::Rename(hidden, free(format!("{folder}/{}", split_path(&path).1)))
                }
            };
            disk.apply(step);
        }
        Ok(())
    }

    fn reject(
        &self,
        path: &str,
        id: FileId,
        version: u64,
        folder: &str,
        _: &[u8],
    ) -> io::Result<()> {
        self.dispose(path, id, version, &After::Move(folder.into()))
    }
}

impl File {
    fn call(&self) -> io::Result<std::sync::MutexGuard<'_, Disk>> {
        let disk = self.disk.call()?;
        let is_there = self.path.as_ref().is_none_or(|path| disk.find(path) == Some(self.node));
        if is_there { Ok(disk) } else { Err(ErrorKind::NotFound.into()) }
    }
}

impl ReadAt for File {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut disk = self.call()?;
        disk.before_read(self.node);
        disk.nodes[self.node].bytes.read_at(buffer, offset)
    }

    fn is_mutable(&self) -> bool {
        !self.scenario.is_bucket
    }
}

impl SourceFile for File {
    fn meta(&self) -> io::Result<FileMeta> {
        Ok(meta(&self.scenario, &*self.call()?, self.node))
    }

    fn writers(&self) -> Writers {
        match self.disk.race().is_written(self.node) {
            _ if !self.scenario.sees_writers => Writers::Unknown,
            true => Writers::Some,
            false => Writers::None,
        }
    }
}
