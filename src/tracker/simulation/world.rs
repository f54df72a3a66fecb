//! What other programs do to files, planned as system calls and entered in the model.
//!
//! An operation is left out where its outcome would look exactly like that of another with
//! different records due. Each such condition gives its reason.

use std::io::Write;
use std::time::Duration;

use fastrand::Rng;

use super::disk::{Data, DiskStep, DiskWriter, Presence};
use super::model::{ExpectedRecords, RecordText};
use super::uploads::{BAD_UPLOADS, UPLOADS};
use super::{FOLDER, Scenario};
use crate::source::After;

const HEADER: &str = "number,padding\n";

/// Gives nothing, and plans nothing, if it does not apply to that log.
pub type WorldOperation = fn(&mut World, &mut Log) -> Option<()>;

/// These make sense whether or not `after` has taken the file away.
const ANY_TIME: &[(&str, WorldOperation)] = &[
    ("append", World::append),
    ("append", World::append),
    ("append", World::append),
    ("close", World::close),
    ("rotate", World::rotate),
    ("write late", World::write_late),
    ("replace", World::replace),
    ("touch", World::touch),
    ("pause", World::pause),
];
const WHEN_REMOVED: &[(&str, WorldOperation)] = &[("arrive again", World::arrive_again)];
const WHEN_KEPT: &[(&str, WorldOperation)] = &[
    ("copy and truncate", World::copy_and_truncate),
    ("copy and truncate", World::copy_and_truncate),
    ("compress", World::compress),
    ("compress", World::compress),
    ("rename", World::rename),
    ("copy over", World::copy_over),
    ("rewrite in disguise", World::rewrite_in_disguise),
    ("imitate", World::imitate),
    ("link", World::link),
    ("delete", World::delete),
    ("delete the oldest", World::delete_oldest),
    ("truncate", World::truncate),
    ("leave a line open", World::leave_line_open),
    ("outage", World::outage),
    ("boot before the mount", World::mount_late),
    ("archive", World::archive),
    ("archive", World::archive),
    ("switch a link", World::switch_link),
];

/// A name that is written to, and what rotation has made of it.
#[derive(Default)]
pub struct Log {
    pub path: String,
    is_dated: bool,
    live: Option<PlannedFile>,
    /// The newest comes first.
    generations: Vec<PlannedFile>,
    /// It was renamed, and its writer has not noticed.
    late: Option<PlannedFile>,
    /// What `after` has removed from this path.
    removed: Option<usize>,
    /// The daemon has a position at this path.
    is_known: bool,
    /// Nothing happens to it until the daemon has caught up.
    is_resting: bool,
    /// The last file that was uploaded beside it.
    pub uploaded: Option<PlannedFile>,
}

#[derive(Default, Clone)]
pub struct PlannedFile {
    pub path: String,
    /// Its index in the model.
    pub text: usize,
    pub bytes: Vec<u8>,
    writer: Option<DiskWriter>,
    /// That writer has written, so the file cannot have been finished before it came.
    has_written: bool,
    /// A record that is written up to this byte.
    half_written: Option<(String, usize)>,
    /// Its last record has no line end, and it has no writer.
    is_left_open: bool,
    is_linked: bool,
    /// Its inode has held no other content.
    is_first_content: bool,
    /// How it was when the daemon last caught up, if it has kept its inode since.
    seen: Option<Seen>,
}

#[derive(Clone, Copy)]
struct Seen {
    size: usize,
    has_writer: bool,
}

pub struct World {
    pub model: ExpectedRecords,
    pub scenario: Scenario,
    logs: Vec<Log>,
    /// The paths of the last backlog, which the next may overwrite.
    pub backlog: Vec<String>,
    pub steps: Vec<DiskStep>,
    pub random: Rng,
    serial: usize,
    /// Since the daemon last caught up, all files have seemed to vanish.
    has_had_outage: bool,
}

impl World {
    pub fn new(scenario: Scenario, random: Rng) -> Self {
        let (model, logs, backlog, steps) = Default::default();
        let mut world = Self {
            model,
            scenario,
            logs,
            backlog,
            steps,
            random,
            serial: 0,
            has_had_outage: false,
        };
        for _ in 0..world.random.u8(1..=2) {
            let log = world.new_log();
            world.logs.push(log);
        }
        world
    }

    pub fn plan_existing_files(&mut self) -> Vec<DiskStep> {
        (0..3).for_each(|_| self.plan(("append", Self::append)));
        self.model.texts.iter_mut().for_each(|text| text.skipped = text.records.len());
        std::mem::take(&mut self.steps)
    }

    pub fn plan_round(&mut self) -> Vec<DiskStep> {
        let is_kept = self.scenario.after == After::Keep;
        let operations = match self.scenario.has_uploads {
            true if self.scenario.accepts => [UPLOADS, BAD_UPLOADS].concat(),
            true => UPLOADS.into(),
            false => [ANY_TIME, if is_kept { WHEN_KEPT } else { WHEN_REMOVED }].concat(),
        };
        for _ in 0..self.random.u8(1..16) {
            let operation = operations[self.random.usize(..operations.len())];
            self.plan(operation);
        }
        if !is_kept {
            for mut log in std::mem::take(&mut self.logs) {
                log.live.iter_mut().chain(&mut log.generations).for_each(|file| self.release(file));
                self.logs.push(log);
            }
        }
        std::mem::take(&mut self.steps)
    }

    /// The daemon has caught up.
    pub fn confirm(&mut self) {
        self.model.confirm();
        self.has_had_outage = false;
        for log in &mut self.logs {
            if self.scenario.after != After::Keep {
                log.removed = log.live.take().map(|file| file.text);
            }
            log.is_resting = false;
            log.is_known = log.live.as_ref().is_some_and(|file| !file.is_linked);
            if let Some(file) = &mut log.live {
                file.seen = Some(Seen { size: file.bytes.len(), has_writer: file.has_written });
            }
        }
    }

    fn plan(&mut self, (name, operation): (&str, WorldOperation)) {
        let mut log = self.logs.swap_remove(self.random.usize(..self.logs.len()));
        let start = self.steps.len();
        if !log.is_resting
            && self.close_open_line(&mut log).or_else(|| operation(self, &mut log)).is_some()
        {
            self.steps.insert(start, DiskStep::Remark(format!("{name} {}", log.path)));
        }
        self.logs.push(log);
    }

    fn append(&mut self, log: &mut Log) -> Option<()> {
        let file = log.live.get_or_insert_with(|| self.create(&log.path));
        self.extend(file);
        Some(())
    }

    fn close(&mut self, log: &mut Log) -> Option<()> {
        self.release(log.live.as_mut()?);
        Some(())
    }

    fn touch(&mut self, log: &mut Log) -> Option<()> {
        self.steps.push(DiskStep::Touch(log.live.as_ref()?.path.clone()));
        Some(())
    }

    pub fn pause(&mut self, _: &mut Log) -> Option<()> {
        let seconds = [1, 3, 11, 11, 25][self.random.usize(..5)];
        self.steps.push(DiskStep::Pause(Duration::from_secs(seconds)));
        Some(())
    }

    fn outage(&mut self, _: &mut Log) -> Option<()> {
        self.has_had_outage = true;
        let presence = if self.random.bool() { Presence::Vanished } else { Presence::Unmounted };
        let length = Duration::from_secs([1, 30, 30 * 24 * 3600][self.random.usize(..3)]);
        self.steps.extend([
            DiskStep::Become(presence),
            DiskStep::Pause(length),
            DiskStep::Become(Presence::Present),
        ]);
        Some(())
    }

    fn mount_late(&mut self, _: &mut Log) -> Option<()> {
        let length = Duration::from_secs([30, 30 * 24 * 3600][self.random.usize(..2)]);
        self.has_had_outage = true;
        let (unmount, mount) =
            (DiskStep::Become(Presence::Unmounted), DiskStep::Become(Presence::Present));
        (!self.scenario.is_steady).then(|| {
            self.steps.extend([unmount, DiskStep::Restart, DiskStep::Pause(length), mount])
        })
    }

    /// Rotates into an archive whose name or folder does not lead back to the plain file.
    fn archive(&mut self, log: &mut Log) -> Option<()> {
        // An archive that comes long after a file has vanished would be a new export.
        let can_rotate = |file: &PlannedFile| !file.is_linked && !self.has_had_outage;
        // With a new inode and an unrelated name, a file would be a lookalike.
        let keeps_inode = |file: &PlannedFile| file.is_first_content || file.seen.is_some();
        let mut file = log.live.take_if(|file| can_rotate(file) && keeps_inode(file))?;
        self.release(&mut file);
        let (stem, extension) = log.path[FOLDER.len()..].split_once('.')?;
        let (number, date) = (self.next_serial(), "2027-01-01");
        let (plain, archive) = match self.random.u8(..4) {
            // Logback
            0 => (
                format!("{}.{date}.{number}1234.tmp", log.path),
                format!("{}.{date}.{number}.gz", log.path),
            ),
            // log4j2
            1 => {
                let plain = format!("{FOLDER}2027-01/{stem}-{date}-{number}.{extension}");
                (plain.clone(), plain + ".gz")
            }
            // Zeek
            2 => (
                format!("{FOLDER}{stem}.{date}-08-{number}.{extension}"),
                format!("{FOLDER}{date}/{stem}.08:00-{number}.{extension}.gz"),
            ),
            // logrotate's olddir
            _ => {
                let plain = format!("{FOLDER}old/{stem}.{extension}-2027{number:04}");
                (plain.clone(), plain + ".gz")
            }
        };
        self.steps.push(DiskStep::Rename(log.path.clone(), plain.clone()));
        // A file is known in another folder only by its records.
        let is_known_by_records = self.text(&file).confirmed > 0;
        self.leave_source(&file, is_known_by_records);
        self.random.bool().then(|| self.append(log));
        self.write_whole(&archive, &gzip(&file.bytes));
        self.steps.push(DiskStep::Unlink(plain));
        Some(())
    }

    /// A `current` link leads to another release for a while.
    fn switch_link(&mut self, log: &mut Log) -> Option<()> {
        // Otherwise it would look like a file that was rewritten with its earlier content.
        let is_known_by_inode = |file: &&mut PlannedFile| {
            !self.scenario.reuses_inodes && file.is_first_content && !file.is_linked
        };
        let file = log.live.as_mut().filter(is_known_by_inode)?;
        self.release(file);
        let elsewhere = format!("/releases/{}", self.next_serial());
        let mut other = self.new_file(&elsewhere, Vec::new());
        self.add_records(&mut other);
        self.text(&other).is_out_of_reach = true;
        self.write_whole(&elsewhere, &other.bytes);
        for _ in 0..2 * self.random.u8(1..=2) {
            self.steps.push(DiskStep::Swap(log.path.clone(), elsewhere.clone()));
            self.pause(log);
        }
        log.is_resting = true;
        self.append(log)
    }

    /// A log that is rotated and compressed while no daemon runs.
    pub fn plan_rotated_backlog(&mut self) {
        let (mut log, mut records) = (self.new_log(), Vec::new());
        for generation in 0..self.random.u8(1..4) {
            if generation > 0 {
                self.rotate(&mut log);
                self.random.bool().then(|| self.compress(&mut log));
            }
            let file = log.live.get_or_insert_with(|| self.create(&log.path));
            self.extend(file);
            self.release(file);
            records.extend(self.text(file).records.clone());
        }
        if !self.scenario.is_glob {
            self.model.sequences.push(records);
        }
    }

    fn rotate(&mut self, log: &mut Log) -> Option<()> {
        let mut file = log.live.take()?;
        file.path = self.make_room(log);
        self.steps.push(DiskStep::Rename(log.path.clone(), file.path.clone()));
        self.leave_source(&file, log.is_known || file.is_linked);
        log.generations.insert(0, file);
        if self.random.bool() {
            log.live = Some(self.create(&log.path));
        }
        Some(())
    }

    fn write_late(&mut self, log: &mut Log) -> Option<()> {
        let mut renamed = log.generations.iter_mut().chain(&mut log.late);
        let file = renamed.find(|file| file.writer.is_some())?;
        self.extend(file);
        Some(())
    }

    fn copy_and_truncate(&mut self, log: &mut Log) -> Option<()> {
        // Only its rotation name ties a copy to a file, and a linked file has a second name.
        let mut file = log.live.take_if(|file| !file.is_linked)?;
        self.finish_record(&mut file);
        let path = self.make_room(log);
        let copy = PlannedFile {
            path,
            text: file.text,
            bytes: file.bytes.clone(),
            ..PlannedFile::default()
        };
        self.write_whole(&copy.path, &copy.bytes);
        self.leave_source(&copy, log.is_known);
        log.generations.insert(0, copy);
        if self.random.u8(..3) == 0 {
            file.text =
                self.new_text(RecordText { is_out_of_reach: true, ..RecordText::default() });
            self.extend(&mut file);
            self.finish_record(&mut file);
        }
        self.steps.push(DiskStep::Truncate(file.path.clone()));
        let text = self.new_text(RecordText::default());
        log.live = Some(PlannedFile {
            text,
            bytes: Vec::new(),
            seen: None,
            is_first_content: false,
            ..file
        });
        self.random.bool().then(|| self.append(log));
        Some(())
    }

    fn compress(&mut self, log: &mut Log) -> Option<()> {
        // Under its other name a linked file stays, so the archive would be a second file.
        let is_plain = |file: &&mut PlannedFile| !file.path.ends_with(".gz") && !file.is_linked;
        let file = log.generations.iter_mut().rev().find(is_plain)?;
        self.release(file);
        let archive = format!("{}.gz", file.path);
        self.write_whole(&archive, &gzip(&file.bytes));
        self.steps.push(DiskStep::CopyTime(file.path.clone(), archive.clone()));
        self.steps.push(DiskStep::Unlink(std::mem::replace(&mut file.path, archive)));
        Some(())
    }

    fn rename(&mut self, log: &mut Log) -> Option<()> {
        // With a new inode and an unrelated name, it would be a lookalike.
        let mut file = log.live.take_if(|file| self.is_known_by_inode(file))?;
        file.path = self.new_path() + ["", ".old"][self.random.usize(..2)];
        self.steps.push(DiskStep::Rename(log.path.clone(), file.path.clone()));
        log.late.replace(file).iter_mut().for_each(|earlier| self.release(earlier));
        Some(())
    }

    /// The same records, and perhaps more.
    fn copy_over(&mut self, log: &mut Log) -> Option<()> {
        let file = log.live.as_mut().filter(|file| !file.is_linked)?;
        self.release(file);
        self.add_records(file);
        self.install(file);
        Some(())
    }

    fn replace(&mut self, log: &mut Log) -> Option<()> {
        self.abandon(log.live.take_if(|file| !file.is_linked)?);
        let mut file = self.new_file(&log.path, Vec::new());
        self.add_records(&mut file);
        self.install(&mut file);
        log.live = Some(file);
        Some(())
    }

    fn arrive_again(&mut self, log: &mut Log) -> Option<()> {
        let records =
            self.model.texts[log.removed.take_if(|_| log.live.is_none())?].records.clone();
        let mut file = self.new_file(&log.path, records);
        self.install(&mut file);
        log.live = Some(file);
        Some(())
    }

    /// One byte changes, and neither size nor modification time.
    fn rewrite_in_disguise(&mut self, log: &mut Log) -> Option<()> {
        // A change in what is still unread would be no change to the daemon.
        let old = log.live.take_if(|file| self.text(file).confirmed > 0 && !file.is_linked)?;
        let old = self.abandon(old);
        let RecordText { mut records, confirmed, .. } = self.text(&old).clone();
        let record = &mut records[self.random.usize(..confirmed)];
        let edition = record.remove(5);
        record.insert(5, char::from(edition as u8 + 1));
        let file = self.new_file(&log.path, records);
        self.steps.push(DiskStep::Overwrite(log.path.clone(), Data(file.bytes.clone())));
        log.live = Some(file);
        Some(())
    }

    /// A file of another name begins with the same records, or has no others.
    fn imitate(&mut self, log: &mut Log) -> Option<()> {
        // The same inode with the same content would be a rename.
        let original = log.live.as_ref().filter(|_| !self.scenario.reuses_inodes)?;
        let mut records = self.text(original).records.clone();
        records.truncate(self.random.usize(..=2 * records.len()));
        let mut other = self.new_log();
        let mut file = self.new_file(&other.path, records);
        self.add_records(&mut file);
        self.install(&mut file);
        other.live = Some(file);
        self.logs.push(other);
        Some(())
    }

    fn link(&mut self, log: &mut Log) -> Option<()> {
        // As for a rename, unless there is nothing yet that the link could be a lookalike of.
        let file = log
            .live
            .as_mut()
            .filter(|file| self.is_known_by_inode(file) || file.bytes.is_empty())?;
        file.is_linked = true;
        let link = self.new_path();
        self.steps.push(DiskStep::Link(log.path.clone(), link));
        Some(())
    }

    fn delete(&mut self, log: &mut Log) -> Option<()> {
        let mut file = log.live.take()?;
        let is_held = self.scenario.is_steady
            && self.scenario.sees_writers
            && file.seen.is_some_and(|seen| seen.has_writer);
        self.release(&mut file);
        self.text(&file).is_out_of_reach |= !file.is_linked && !is_held;
        self.steps.push(DiskStep::Unlink(file.path));
        Some(())
    }

    fn delete_oldest(&mut self, log: &mut Log) -> Option<()> {
        let file = self.abandon(log.generations.pop()?);
        self.steps.push(DiskStep::Unlink(file.path));
        Some(())
    }

    fn truncate(&mut self, log: &mut Log) -> Option<()> {
        let file = log.live.take_if(|file| !file.is_linked)?;
        let is_as_seen = file.seen.is_some_and(|seen| seen.size == file.bytes.len());
        if let Some((_, written)) =
            file.half_written.as_ref().filter(|_| is_as_seen && self.text(&file).confirmed > 0)
        {
            self.model.lost_bytes += *written as u64;
        }
        self.text(&file).is_out_of_reach = true;
        self.steps.push(DiskStep::Truncate(log.path.clone()));
        log.live =
            Some(PlannedFile { writer: file.writer, ..self.new_file(&log.path, Vec::new()) });
        Some(())
    }

    fn leave_line_open(&mut self, log: &mut Log) -> Option<()> {
        let file = log.live.as_mut()?;
        self.finish_record(file);
        let record = self.new_record();
        self.write(file, [self.header_for(file), &record].concat().as_bytes());
        self.text(file).records.push(record);
        self.release(file);
        file.is_left_open = true;
        Some(())
    }

    /// Comes before anything else is done to the file.
    fn close_open_line(&mut self, log: &mut Log) -> Option<()> {
        let file = log.live.as_mut().filter(|file| file.is_left_open)?;
        file.is_left_open = false;
        let is_published = file.seen.is_some_and(|seen| seen.size == file.bytes.len());
        if !is_published || self.random.bool() {
            self.write(file, b"\n");
            return Some(());
        }
        // Whether the dead letter is due would depend on when the file is next destroyed or copied.
        self.write(file, b"more\n");
        self.model.split_records += 1;
        self.release(file);
        log.live = None;
        log.path = self.new_path();
        (log.generations, log.is_known) = (Vec::new(), false);
        Some(())
    }
}

/// The parts that operations are made of.
impl World {
    pub fn next_serial(&mut self) -> usize {
        self.serial += 1;
        self.serial
    }

    pub fn new_path(&mut self) -> String {
        let letter = self.random.lowercase();
        format!("{FOLDER}{letter}{:04}.{}", self.next_serial(), self.scenario.extension())
    }

    fn new_log(&mut self) -> Log {
        // Numbered names shift, and the model cannot know which of them `after` has freed.
        let is_dated = self.scenario.after != After::Keep || self.random.bool();
        Log { path: self.new_path(), is_dated, ..Log::default() }
    }

    fn new_text(&mut self, text: RecordText) -> usize {
        self.model.texts.push(text);
        self.model.texts.len() - 1
    }

    fn text(&mut self, file: &PlannedFile) -> &mut RecordText {
        &mut self.model.texts[file.text]
    }

    fn is_known_by_inode(&self, file: &PlannedFile) -> bool {
        file.seen.is_some()
            && (!self.scenario.reuses_inodes || self.model.texts[file.text].confirmed > 0)
    }

    pub fn new_record(&mut self) -> String {
        let label = format!("{:05}a", self.next_serial());
        let repeats = self.random.usize(1..=self.scenario.max_line_bytes / label.len());
        format!("{label},{}", label.repeat(repeats))
    }

    fn header_for(&self, file: &PlannedFile) -> &'static str {
        if self.scenario.is_csv && file.bytes.is_empty() { HEADER } else { "" }
    }

    /// A file that is not on the disk yet.
    pub fn new_file(&mut self, path: &str, records: Vec<String>) -> PlannedFile {
        let mut file = PlannedFile {
            path: path.into(),
            text: self.new_text(RecordText::default()),
            ..PlannedFile::default()
        };
        records.into_iter().for_each(|record| self.add_record(&mut file, record));
        file
    }

    pub fn add_record(&mut self, file: &mut PlannedFile, record: String) {
        file.bytes.extend([self.header_for(file), &record, "\n"].concat().bytes());
        self.text(file).records.push(record);
    }

    fn add_records(&mut self, file: &mut PlannedFile) {
        for _ in 0..self.random.u8(..4) {
            let record = self.new_record();
            self.add_record(file, record);
        }
    }

    fn create(&mut self, path: &str) -> PlannedFile {
        let mut file = self.new_file(path, Vec::new());
        self.write(&mut file, b"");
        file.is_first_content = true;
        file
    }

    fn write(&mut self, file: &mut PlannedFile, bytes: &[u8]) {
        let writer = *file.writer.get_or_insert_with(|| {
            let writer = self.next_serial();
            self.steps.push(DiskStep::Open(writer, file.path.clone()));
            writer
        });
        file.bytes.extend(bytes);
        file.has_written |= !bytes.is_empty();
        let (first, second) = bytes.split_at(self.random.usize(..=bytes.len()));
        let pieces = [first, second].into_iter().filter(|piece| !piece.is_empty());
        self.steps.extend(pieces.map(|piece| DiskStep::Write(writer, Data(piece.into()))));
    }

    fn write_whole(&mut self, path: &str, bytes: &[u8]) {
        let mut file = PlannedFile { path: path.into(), ..PlannedFile::default() };
        self.write(&mut file, bytes);
        self.release(&mut file);
    }

    /// Appends some records, and perhaps the beginning of another.
    fn extend(&mut self, file: &mut PlannedFile) {
        self.finish_record(file);
        let start = file.bytes.len();
        file.bytes.extend(self.header_for(file).bytes());
        self.add_records(file);
        // Where writers cannot be seen, a fragment that rests is published.
        if self.scenario.sees_writers && self.random.bool() {
            let record = self.new_record();
            let cut = self.random.usize(1..=record.len());
            file.bytes.extend(record[..cut].bytes());
            file.half_written = Some((record, cut));
        }
        let added = file.bytes.split_off(start);
        self.write(file, &added);
    }

    fn finish_record(&mut self, file: &mut PlannedFile) {
        if let Some((record, cut)) = file.half_written.take() {
            self.write(file, [&record[cut..], "\n"].concat().as_bytes());
            self.text(file).records.push(record);
        }
    }

    fn release(&mut self, file: &mut PlannedFile) {
        self.finish_record(file);
        self.steps.extend(file.writer.take().map(DiskStep::Close));
        file.has_written = false;
        file.seen.iter_mut().for_each(|seen| seen.has_writer = false);
    }

    /// Readies a file for its destruction.
    fn abandon(&mut self, mut file: PlannedFile) -> PlannedFile {
        self.release(&mut file);
        self.text(&file).is_out_of_reach = true;
        file
    }

    /// Puts a file's bytes at its path, as rsync or as `cp` does.
    fn install(&mut self, file: &mut PlannedFile) {
        if self.random.bool() {
            let temporary = format!("{FOLDER}.temporary");
            self.write_whole(&temporary, &file.bytes);
            self.steps.push(DiskStep::Rename(temporary, file.path.clone()));
        } else {
            let start = self.steps.len();
            self.write_whole(&file.path, &file.bytes);
            self.steps.insert(start + 1, DiskStep::Truncate(file.path.clone()));
        }
        file.seen = None;
        file.is_first_content = false;
    }

    /// Gives the name of a log's next generation, after moving the others up.
    fn make_room(&mut self, log: &mut Log) -> String {
        if log.is_dated {
            return format!("{}-2027{:04}", log.path, self.next_serial());
        }
        for (index, file) in log.generations.iter_mut().enumerate().rev() {
            let compression = if file.path.ends_with(".gz") { ".gz" } else { "" };
            let path = format!("{}.{}{compression}", log.path, index + 2);
            self.steps
                .push(DiskStep::Rename(std::mem::replace(&mut file.path, path.clone()), path));
        }
        format!("{}.1", log.path)
    }

    /// A file outside the source is owed only if the daemon has something to find it by.
    fn leave_source(&mut self, file: &PlannedFile, is_traceable: bool) {
        self.text(file).is_out_of_reach |= self.scenario.is_glob && !is_traceable;
    }
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}
