//! Files that are delivered rather than logged to: slowly, out of order, with markers, to a
//! bucket, or as a backlog that must be sent in order.

use std::time::Duration;

use jiff::Timestamp;

use super::FOLDER;
use super::disk::{Data, DiskStep};
use super::world::{Log, PlannedFile, World, WorldOperation};
use crate::source::{After, Marker};
use crate::tracker::FileOrder;

pub const UPLOADS: &[(&str, WorldOperation)] = &[
    ("upload", World::upload),
    ("upload", World::upload),
    ("upload slowly", World::upload_slowly),
    ("upload slowly", World::upload_slowly),
    ("upload out of order", World::upload_out_of_order),
    ("upload over", World::upload_over),
    ("pause", World::pause),
];

/// These need `accept`.
pub const BAD_UPLOADS: &[(&str, WorldOperation)] = &[
    ("upload a bad file", World::upload_bad),
    ("spoil", World::spoil),
    ("spoil in mid-read", World::spoil_in_mid_read),
];

/// More than the reader compares between two reads.
const UNCHANGED_END_BYTES: usize = 1040;
/// Shorter than any `settle`.
const SHORT_PAUSE: Duration = Duration::from_secs(3);
/// Longer than any `settle`.
const LONG_PAUSE: Duration = Duration::from_secs(90);

impl World {
    /// Files that wait together while no daemon runs, and the order that their records must keep.
    pub fn plan_backlog(&mut self, order: FileOrder) -> Vec<DiskStep> {
        let mut files = Vec::new();
        for day in 0..self.random.i64(2..6) {
            let new_path = format!(
                "{FOLDER}{}-{}.{}",
                self.random.u8(8..12),
                self.next_serial(),
                self.scenario.extension()
            );
            let path = self.backlog.pop_if(|_| self.random.bool()).unwrap_or(new_path);
            let file = self.new_upload(&path, true);
            self.put(&file);
            // Only a bucket sets the time itself.
            let second = if self.scenario.is_bucket { day } else { self.random.i64(0..3) };
            let modified = Timestamp::from_second(1_700_000_000 + second).unwrap();
            if !self.scenario.is_bucket {
                self.steps.push(DiskStep::SetTime(file.path.clone(), modified));
            }
            self.mark(&file.path);
            files.push((order.key(&file.path.as_str().into(), modified, modified), file));
        }
        files.sort_by_key(|(key, _)| key.clone());
        self.backlog = files.iter().map(|(_, file)| file.path.clone()).collect();
        let records =
            files.iter().flat_map(|(_, file)| self.model.texts[file.text].records.clone());
        self.model.sequences.push(Vec::from_iter(records));
        if !self.scenario.has_uploads {
            self.plan_rotated_backlog();
        }
        self.steps.push(DiskStep::Pause(LONG_PAUSE));
        std::mem::take(&mut self.steps)
    }

    /// A file that appears at once.
    fn upload(&mut self, log: &mut Log) -> Option<()> {
        let path = self.new_path();
        let ends_line = self.random.bool();
        let file = self.new_upload(&path, ends_line);
        self.put(&file);
        self.mark(&path);
        log.uploaded = Some(file);
        Some(())
    }

    /// A file of new records takes the name of an earlier one, whose marker may still be there.
    fn upload_over(&mut self, log: &mut Log) -> Option<()> {
        // Otherwise `after` could take the new file's marker, or the new file in mid-upload.
        let is_sent = |file: &mut PlannedFile| self.model.texts[file.text].confirmed > 0;
        let earlier =
            log.uploaded.take_if(|file| is_sent(file) && self.scenario.after == After::Keep)?;
        let file = self.new_upload(&earlier.path, false);
        self.steps.push(DiskStep::Unlink(earlier.path));
        self.write_in_pieces(&file, SHORT_PAUSE);
        Some(())
    }

    fn upload_slowly(&mut self, log: &mut Log) -> Option<()> {
        let path = self.new_path();
        let ends_line = self.random.bool();
        let file = self.new_upload(&path, ends_line);
        let has_own_marker = self.scenario.marker.is_some_and(|name| name.contains('{'));
        match self.random.u8(..3) {
            // Without its marker, a file may rest for any time.
            0 if has_own_marker => {
                self.write_in_pieces(&file, LONG_PAUSE);
                self.mark(&path);
            }
            // The marker comes while a writer that can be seen is in the middle of a line.
            1 if self.scenario.sees_writers => {
                let (writer, cut) = (self.next_serial(), self.random.usize(..=file.bytes.len()));
                self.steps.push(DiskStep::Open(writer, path.clone()));
                self.steps.push(DiskStep::Write(writer, Data(file.bytes[..cut].into())));
                self.mark(&path);
                self.steps.push(DiskStep::Pause(LONG_PAUSE));
                self.steps.push(DiskStep::Write(writer, Data(file.bytes[cut..].into())));
                self.steps.push(DiskStep::Close(writer));
            }
            // rsync may send the marker first.
            _ => {
                self.mark(&path);
                self.write_in_pieces(&file, SHORT_PAUSE);
            }
        }
        log.uploaded = Some(file);
        Some(())
    }

    /// The middle part comes last, as from a parallel download.
    fn upload_out_of_order(&mut self, _: &mut Log) -> Option<()> {
        if self.scenario.is_bucket {
            return None;
        }
        let path = self.new_path();
        let file = self.new_upload(&path, true);
        let hole_start = self.random.usize(1..file.bytes.len() - 4);
        let hole_end = self.random.usize(hole_start + 3..file.bytes.len());
        let writer = self.next_serial();
        self.mark(&path);
        self.steps.push(DiskStep::Open(writer, path));
        for part in [0..hole_start, hole_end..file.bytes.len(), hole_start..hole_end] {
            self.steps.push(DiskStep::WriteAt(writer, part.start, Data(file.bytes[part].into())));
            self.steps.push(DiskStep::Pause(SHORT_PAUSE));
        }
        self.steps.push(DiskStep::Close(writer));
        Some(())
    }

    fn upload_bad(&mut self, _: &mut Log) -> Option<()> {
        let path = self.new_path();
        let file = self.new_bad_upload(&path);
        if self.random.bool() {
            self.put(&file);
        } else {
            self.write_in_pieces(&file, SHORT_PAUSE);
        }
        self.mark(&path);
        Some(())
    }

    /// A good file turns into a bad one once it is complete, which may be just after its check.
    fn spoil(&mut self, _: &mut Log) -> Option<()> {
        let PlannedFile { path, bytes: good, .. } = self.upload_to_spoil(0)?;
        self.steps.push(DiskStep::Pause(LONG_PAUSE));
        // Each is one more chance for the daemon to be in the middle of the file.
        self.steps.extend((0..self.random.u8(..8)).map(|_| DiskStep::Remark("wait".into())));
        let mut bad = self.new_bad_upload(&path);
        // A file that only grows keeps its position, which has an earlier version's acceptance.
        if self.random.bool() {
            let header_end = bad.bytes.iter().position(|byte| *byte == b'\n')?;
            bad.bytes.splice(..=header_end, good);
        }
        match self.scenario.is_bucket {
            true => self.put(&bad),
            false => self.steps.push(DiskStep::Overwrite(path, Data(bad.bytes))),
        }
        Some(())
    }

    /// The same between two reads. One byte changes, far from the end, so only the version tells.
    fn spoil_in_mid_read(&mut self, log: &mut Log) -> Option<()> {
        if self.scenario.is_bucket {
            return self.spoil(log);
        }
        let PlannedFile { path, mut bytes, text, .. } =
            self.upload_to_spoil(UNCHANGED_END_BYTES)?;
        let header_end = bytes.iter().position(|byte| *byte == b'\n')?;
        bytes[header_end + self.model.texts[text].records[0].len() - 1] = b',';
        self.model.rejected_files += 1;
        self.steps.extend([
            DiskStep::OverwriteAfterReads(path, Data(bytes), self.random.u8(..12)),
            DiskStep::Pause(LONG_PAUSE),
            DiskStep::StopWaiting,
        ]);
        Some(())
    }

    /// At least `extra_bytes` follow its first record.
    fn upload_to_spoil(&mut self, extra_bytes: usize) -> Option<PlannedFile> {
        if self.scenario.after != After::Keep {
            return None;
        }
        let path = self.new_path();
        let mut good = self.new_upload(&path, true);
        let size = good.bytes.len() + extra_bytes;
        while good.bytes.len() < size {
            let record = self.new_record();
            self.add_record(&mut good, record);
        }
        self.model.texts[good.text].is_out_of_reach = true;
        self.put(&good);
        self.mark(&path);
        Some(good)
    }

    /// Its good records come first. The model does not know them, so none may arrive.
    fn new_bad_upload(&mut self, path: &str) -> PlannedFile {
        let mut file = self.new_upload(path, true);
        file.bytes.extend(b"one,field,too many\n");
        self.model.texts[file.text].records.clear();
        self.model.rejected_files += 1;
        file
    }

    fn new_upload(&mut self, path: &str, ends_line: bool) -> PlannedFile {
        let mut file = self.new_file(path, Vec::new());
        for _ in 0..self.random.u8(1..4) {
            let record = self.new_record();
            self.add_record(&mut file, record);
        }
        file.bytes.pop_if(|_| !ends_line);
        file
    }

    fn put(&mut self, file: &PlannedFile) {
        self.steps.push(DiskStep::Put(file.path.clone(), Data(file.bytes.clone())));
    }

    fn mark(&mut self, path: &str) {
        let marker = self.scenario.marker.map(|name| Marker(name.into()).path_for(path));
        self.steps.extend(marker.map(|marker| DiskStep::Put(marker, Data(Vec::new()))));
    }

    /// The pieces are cut anywhere. In a bucket this is an append blob.
    fn write_in_pieces(&mut self, file: &PlannedFile, pause: Duration) {
        // By default, `--once` takes a file for complete as soon as its writer has closed it.
        let may_close = self.scenario.settle.is_some() || !self.scenario.sees_writers;
        let mut writer = self.next_serial();
        self.steps.push(DiskStep::Open(writer, file.path.clone()));
        let (first, second) = file.bytes.split_at(self.random.usize(..file.bytes.len()));
        self.steps.push(DiskStep::Write(writer, Data(first.into())));
        if may_close && self.random.bool() {
            self.steps.extend([DiskStep::Close(writer), DiskStep::Pause(pause)]);
            writer = self.next_serial();
            self.steps.push(DiskStep::Open(writer, file.path.clone()));
        } else {
            self.steps.push(DiskStep::Pause(pause));
        }
        self.steps.extend([DiskStep::Write(writer, Data(second.into())), DiskStep::Close(writer)]);
    }
}
