//! A file system that can hang.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Pipeline, Process, eventually, run};

/// A real FUSE mount of another folder. What is written to that folder is written as by another
/// machine: the mount shows it, with no event and no sign of its writer.
pub struct Mount {
    pub bindfs: Process,
    point: PathBuf,
    pub behind: PathBuf,
}

impl Mount {
    pub fn at(pipeline: &Pipeline, point: &Path) -> Self {
        let behind = pipeline.directory().join("server");
        for folder in [point, &behind] {
            fs::create_dir_all(folder).unwrap();
        }
        fs::write(behind.join(".mounted"), "").unwrap();
        let options = ["-f", "--no-allow-other", "-o", "attr_timeout=0,entry_timeout=0"];
        let mut bindfs =
            Process::spawn(Command::new("bindfs").args(options).arg(&behind).arg(point));
        eventually("the mount", || {
            assert!(bindfs.is_running(), "this test needs a machine that allows FUSE mounts");
            point.join(".mounted").exists()
        });
        Self { bindfs, point: point.into(), behind }
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        run(Command::new("fusermount3").arg("-uz").arg(&self.point));
    }
}
