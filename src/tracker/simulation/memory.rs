//! The simulated disk as a `Source`. Each system call can be overtaken, and can fail.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::disk::{Disk, Presence, SharedDisk, Step};
use super::{FOLDER, Setting};
use crate::record::{FileId, ReadAt};
use crate::source::{
    Admission, After, Entry, Extent, Handle, Source, Stamp, Writers, rotation, split_path, with_id,
};

pub struct Memory {
    disk: SharedDisk,
    setting: Setting,
    has_listed_files: AtomicBool,
}

struct File {
    disk: SharedDisk,
    node: usize,
    sees_writers: bool,
    /// Keeps the inode from being reused.
    _reader: Arc<()>,
}

fn hidden(id: FileId) -> String {
    format!("{FOLDER}.aside-{id}")
}

impl Memory {
    pub fn new(disk: SharedDisk, setting: Setting) -> Self {
        Self { disk, setting, has_listed_files: AtomicBool::new(false) }
    }

    fn entry(&self, disk: &Disk, path: &str) -> Option<Entry> {
        let node = &disk.nodes[disk.find(path)?];
        let admission = match split_path(path) {
            (folder, name) if folder != FOLDER || name.starts_with('.') => Admission::Excluded,
            _ if self.setting.is_glob && !path.ends_with(self.setting.extension()) => {
                Admission::Outside
            }
            _ => Admission::Wanted,
        };
        Some(Entry {
            path: path.into(),
            inode: node.inode,
            stamp: node.stamp(),
            admission,
            capabilities: crate::source::Capabilities::file(crate::source::Inodes::Unique, true),
        })
    }
}

impl Source for Memory {
    fn root(&self) -> &str {
        FOLDER
    }

    fn is_shared(&self) -> bool {
        false
    }

    fn reuses_inodes(&self) -> bool {
        self.setting.reuses_inodes
    }

    fn list(&self, _: Extent, found: &mut dyn FnMut(Entry) -> bool) -> Vec<io::Error> {
        let entries = match self.list_folder(FOLDER, &|_| true) {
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
        // Like a directory, it knows that it is unmounted only if it has seen better days.
        match self.disk.lock().presence {
            Presence::Present => Vec::new(),
            Presence::Unmounted if !self.has_listed_files.load(Ordering::Relaxed) => Vec::new(),
            _ => vec![ErrorKind::NotFound.into()],
        }
    }

    fn list_folder(&self, folder: &str, wanted: &dyn Fn(&str) -> bool) -> io::Result<Vec<Entry>> {
        let paths = self.disk.call()?.paths_in(folder);
        let wanted = paths.iter().filter(|path| wanted(path));
        wanted.filter_map(|path| self.stat(path).transpose()).collect()
    }

    fn stat(&self, path: &str) -> io::Result<Option<Entry>> {
        Ok(self.entry(&*self.disk.call()?, path))
    }

    fn open(&self, entry: &Entry) -> io::Result<Arc<dyn Handle>> {
        let disk = self.disk.call()?;
        let node = disk.find(&entry.path).filter(|&node| disk.nodes[node].inode == entry.inode);
        let node = node.ok_or(ErrorKind::NotFound)?;
        let (sees_writers, _reader) = (self.setting.sees_writers, disk.nodes[node].readers.clone());
        Ok(Arc::new(File { disk: self.disk.clone(), node, sees_writers, _reader }))
    }

    fn set_aside(&self, path: &str, id: FileId) -> io::Result<()> {
        let mut disk = self.disk.call()?;
        if disk.find(path).is_some() {
            disk.apply(Step::Rename(path.into(), hidden(id)));
        }
        Ok(())
    }

    fn aside(&self, _: &str, id: FileId) -> io::Result<Option<Entry>> {
        self.stat(&hidden(id))
    }

    fn dispose(&self, path: &str, id: FileId, _: u64, after: &After) -> io::Result<()> {
        let mut disk = self.disk.call()?;
        let free =
            |path: &str| if disk.find(path).is_some() { with_id(path, id) } else { path.into() };
        let step = match after {
            After::Keep => Step::Rename(hidden(id), free(path)),
            After::Delete => Step::Unlink(hidden(id)),
            After::Move(folder) => {
                Step::Rename(hidden(id), free(&format!("{folder}/{}", split_path(path).1)))
            }
        };
        if disk.find(&hidden(id)).is_some() {
            disk.apply(step);
        }
        Ok(())
    }
}

impl ReadAt for File {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.disk.call()?.nodes[self.node].bytes.read_at(buffer, offset)
    }

    fn is_mutable(&self) -> bool {
        true
    }
}

impl Handle for File {
    fn stamp(&self) -> io::Result<Stamp> {
        Ok(self.disk.call()?.nodes[self.node].stamp())
    }

    fn writers(&self) -> Writers {
        match self.disk.race().is_written(self.node) {
            _ if !self.sees_writers => Writers::Unknown,
            true => Writers::Some,
            false => Writers::None,
        }
    }
}
