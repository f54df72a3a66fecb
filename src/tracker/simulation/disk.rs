//! A file system in memory, with a clock, and the system calls that other programs make on it.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::{self, Display, Write};
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;

use crate::source::{FileMeta, digest};

/// A descriptor that is open for appending.
pub type DiskWriter = usize;

#[derive(Debug, Clone)]
pub enum DiskStep {
    /// Starts an operation in the story.
    Remark(String),
    /// Creates the file if there is none.
    Open(DiskWriter, String),
    Write(DiskWriter, Data),
    WriteAt(DiskWriter, usize, Data),
    Close(DiskWriter),
    /// A whole file takes the path at once.
    Put(String, Data),
    Truncate(String),
    /// Replaces the bytes in place, and restores the modification time.
    Overwrite(String, Data),
    /// Holds an `Overwrite` back until the file has been read this many times.
    OverwriteAfterReads(String, Data, u8),
    /// Applies the `Overwrite` that is still held back.
    StopWaiting,
    Touch(String),
    CopyTime(String, String),
    SetTime(String, Timestamp),
    Rename(String, String),
    Link(String, String),
    /// A link above the first path is switched, so that two files change places untouched.
    Swap(String, String),
    Unlink(String),
    Become(Presence),
    Pause(Duration),
    /// The machine boots.
    Restart,
}

#[derive(Clone)]
pub struct Data(pub Vec<u8>);

impl fmt::Debug for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self.0.split_inclusive(|&byte| byte == b'\n');
        write!(f, "{} bytes:", self.0.len())?;
        lines
            .take(8)
            .try_for_each(|line| write!(f, " {}", line[..line.len().min(7)].escape_ascii()))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Presence {
    Present,
    Vanished,
    /// The folder is there, and empty.
    Unmounted,
}

pub struct Inode {
    pub inode: u64,
    pub bytes: Vec<u8>,
    /// It was put there at once, so in a bucket it is no append blob.
    pub is_whole: bool,
    modified: Timestamp,
    changed: Timestamp,
    /// Each reader holds a clone.
    pub readers: Arc<()>,
}

impl Inode {
    pub fn meta(&self) -> FileMeta {
        let Self { modified, changed, .. } = *self;
        let size = self.bytes.len() as u64;
        let version =
            digest(&[size, modified.as_nanosecond() as u64, changed.as_nanosecond() as u64]);
        FileMeta { size, version, modified, changed }
    }
}

pub struct Disk {
    pub now: Timestamp,
    pub nodes: Vec<Inode>,
    pub names: BTreeMap<String, usize>,
    pub presence: Presence,
    /// What other programs have yet to do.
    pub script: VecDeque<DiskStep>,
    /// Paths that file events have named.
    pub hints: VecDeque<String>,
    /// The chance that the script moves on just before one of the tracker's calls.
    pub race_chance: f32,
    /// The chance that such a call fails.
    pub error_chance: f32,
    writers: BTreeMap<DiskWriter, usize>,
    held_overwrite: Option<(String, Data, u8)>,
    reuses_inodes: bool,
    random: Rng,
    story: String,
}

#[derive(Clone)]
pub struct SharedDisk(Arc<Mutex<Disk>>);

impl SharedDisk {
    pub fn new(disk: Disk) -> Self {
        Self(Arc::new(Mutex::new(disk)))
    }

    /// The story is still wanted after a panic.
    pub fn lock(&self) -> MutexGuard<'_, Disk> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts a system call of the tracker's, which others may get ahead of.
    pub fn race(&self) -> MutexGuard<'_, Disk> {
        let mut disk = self.lock();
        if disk.random.f32() < disk.race_chance {
            for _ in 0..disk.random.u8(1..8) {
                disk.play();
            }
        }
        disk
    }

    /// The same for a call that can fail.
    pub fn call(&self) -> io::Result<MutexGuard<'_, Disk>> {
        let mut disk = self.race();
        if disk.random.f32() < disk.error_chance {
            disk.tell("  I/O error");
            return Err(io::Error::other("simulated"));
        }
        Ok(disk)
    }
}

impl Disk {
    const EPOCH: Timestamp = Timestamp::constant(1_800_000_000, 0);

    pub fn new(reuses_inodes: bool, random: Rng) -> Self {
        Self {
            now: Self::EPOCH,
            nodes: Vec::new(),
            names: BTreeMap::new(),
            presence: Presence::Present,
            script: VecDeque::new(),
            hints: VecDeque::new(),
            race_chance: 0.0,
            error_chance: 0.0,
            writers: BTreeMap::new(),
            held_overwrite: None,
            reuses_inodes,
            random,
            story: String::new(),
        }
    }

    pub fn tell(&mut self, event: impl Display) {
        let seconds = self.now.duration_since(Self::EPOCH).as_secs_f64();
        writeln!(self.story, "{seconds:8.3} {event}").unwrap();
    }

    pub fn story(&self) -> &str {
        &self.story
    }

    pub fn find(&self, path: &str) -> Option<usize> {
        self.names.get(path).copied().filter(|_| self.presence == Presence::Present)
    }

    pub fn paths_under(&self, folder: &str) -> Vec<String> {
        let is_inside = |path: &&String| path.starts_with(folder) && self.find(path).is_some();
        self.names.keys().filter(is_inside).cloned().collect()
    }

    pub fn is_written(&self, node: usize) -> bool {
        self.writers.values().any(|&written| written == node)
    }

    pub fn before_read(&mut self, node: usize) {
        match &mut self.held_overwrite {
            Some((path, ..)) if self.names.get(path) != Some(&node) => {}
            Some((.., 0)) => self.apply(DiskStep::StopWaiting),
            Some((.., reads)) => *reads -= 1,
            None => {}
        }
    }

    /// Plays the script's next step. Pauses and restarts are left to the driver.
    pub fn play(&mut self) {
        if let Some(step) =
            self.script.pop_front_if(|step| !matches!(step, DiskStep::Pause(_) | DiskStep::Restart))
        {
            self.apply(step);
        }
    }

    /// A step on a file that `after` has removed does nothing.
    pub fn apply(&mut self, step: DiskStep) {
        self.now += Duration::from_micros(self.random.u64(1..20_000));
        match &step {
            DiskStep::Remark(remark) => self.tell(format_args!("== {remark}")),
            step => self.tell(format_args!("{step:?}")),
        }
        let now = self.now;
        match step {
            DiskStep::Remark(_) | DiskStep::Restart => {}
            DiskStep::Pause(length) => self.now += length,
            DiskStep::Open(writer, path) => {
                let node = self.names.get(&path).copied().unwrap_or_else(|| self.create(path));
                self.writers.insert(writer, node);
            }
            DiskStep::Write(writer, Data(bytes)) => self.change(self.writers[&writer], |node| {
                node.bytes.extend(bytes);
                node.modified = now;
            }),
            DiskStep::WriteAt(writer, offset, Data(bytes)) => {
                self.change(self.writers[&writer], |node| {
                    node.bytes.resize(node.bytes.len().max(offset + bytes.len()), 0);
                    node.bytes[offset..offset + bytes.len()].copy_from_slice(&bytes);
                    node.modified = now;
                })
            }
            DiskStep::Put(path, Data(bytes)) => {
                let node = self.create(path);
                self.nodes[node].bytes = bytes;
                self.nodes[node].is_whole = true;
            }
            DiskStep::SetTime(path, time) => self.change_at(&path, |node| node.modified = time),
            DiskStep::Swap(path, other) => {
                let nodes = (self.names[&path], self.names[&other]);
                self.names.extend([(path, nodes.1), (other, nodes.0)]);
            }
            DiskStep::Close(writer) => drop(self.writers.remove(&writer)),
            DiskStep::Truncate(path) => {
                self.change_at(&path, |node| (node.bytes, node.modified) = (Vec::new(), now));
            }
            DiskStep::Overwrite(path, Data(bytes)) => {
                self.change_at(&path, |node| node.bytes = bytes)
            }
            DiskStep::OverwriteAfterReads(path, data, reads) => {
                self.held_overwrite = Some((path, data, reads));
            }
            DiskStep::StopWaiting => {
                if let Some((path, data, _)) = self.held_overwrite.take() {
                    self.apply(DiskStep::Overwrite(path, data));
                }
            }
            DiskStep::Touch(path) => self.change_at(&path, |node| node.modified = now),
            DiskStep::CopyTime(from, to) => {
                let modified = self.nodes[self.names[&from]].modified;
                self.change_at(&to, |node| node.modified = modified);
            }
            DiskStep::Rename(from, to) => {
                if let Some(node) = self.unlink(from) {
                    self.link(node, to);
                }
            }
            DiskStep::Link(from, to) => self.link(self.names[&from], to),
            DiskStep::Unlink(path) => drop(self.unlink(path)),
            DiskStep::Become(presence) => self.presence = presence,
        }
    }

    fn create(&mut self, path: String) -> usize {
        let is_alive = |&(index, node): &(usize, &Inode)| {
            let is_named = self.names.values().any(|&named| named == index);
            is_named || self.is_written(index) || Arc::strong_count(&node.readers) > 1
        };
        let nodes = self.nodes.iter().enumerate();
        let taken = nodes.filter(|node| !self.reuses_inodes || is_alive(node));
        let taken: Vec<u64> = taken.map(|(_, node)| node.inode).collect();
        let inode = (1..).find(|inode| !taken.contains(inode)).unwrap();
        self.tell(format_args!("  inode {inode}"));
        let (modified, changed) = (self.now, self.now);
        self.nodes.push(Inode {
            inode,
            bytes: Vec::new(),
            is_whole: false,
            modified,
            changed,
            readers: Arc::default(),
        });
        self.link(self.nodes.len() - 1, path);
        self.nodes.len() - 1
    }

    fn link(&mut self, node: usize, path: String) {
        self.names.insert(path, node);
        self.change(node, |_| {});
    }

    fn unlink(&mut self, path: String) -> Option<usize> {
        self.change_at(&path, |_| {});
        self.names.remove(&path)
    }

    fn change_at(&mut self, path: &str, change: impl FnOnce(&mut Inode)) {
        if let Some(&node) = self.names.get(path) {
            self.change(node, change);
        }
    }

    fn change(&mut self, node: usize, change: impl FnOnce(&mut Inode)) {
        change(&mut self.nodes[node]);
        self.nodes[node].changed = self.now;
        let paths = self.names.iter().filter(|(_, named)| **named == node);
        self.hints.extend(paths.map(|(path, _)| path.clone()));
    }
}
