//! The files' records, and the updates that a reader would make of them.

use std::ops::Range;

use fastrand::Rng;

use super::scenario::Scenario;
use crate::progress::{FileState, Position};
use crate::record::{
    Batch, DeadLetterMessage, Destination, Fault, FaultKind, FileId, Message, Span,
};
use crate::tracker::{FileEvent, Update};

/// Each stored number starts here. All positions then have one size, so the random order in which
/// the committer writes them does not change a history.
const BASE: u64 = 1000;

/// One record, which takes one byte of its file.
#[derive(Clone, Copy)]
pub struct Row {
    pub key: Option<u8>,
    pub is_dead_letter: bool,
    padding: usize,
}

/// The rows of each file.
#[derive(Clone)]
pub struct Files(pub Vec<Vec<Row>>);

/// How far a file has been read.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Progress {
    pub rows: usize,
    pub is_finished: bool,
}

impl Progress {
    pub fn of(position: &Position) -> Self {
        let rows = (position.offset() - BASE) as usize;
        Self { rows, is_finished: position.state == FileState::Finished }
    }
}

impl Files {
    pub fn new(scenario: &Scenario, random: &mut Rng) -> Self {
        let lengths = Vec::from_iter((0..random.u8(1..=3)).map(|_| random.usize(1..150)));
        let mut row = || {
            let is_dead_letter = random.u8(..12) == 0;
            let key = (is_dead_letter || scenario.has_keys).then(|| random.u8(b'a'..b'f'));
            Row { key, is_dead_letter, padding: random.usize(..20) }
        };
        Self(lengths.into_iter().map(|length| (0..length).map(|_| row()).collect()).collect())
    }

    /// Only the first file finishes, since the committer postpones several in a random order.
    pub fn end(&self, file: usize) -> Progress {
        Progress { rows: self.0[file].len(), is_finished: file == 0 }
    }

    pub fn value(&self, file: usize, row: usize) -> String {
        format!("{file} {row} {}", ".".repeat(self.0[file][row].padding))
    }

    /// The update that follows `progress`, which it advances.
    pub fn read(&self, file: usize, progress: &mut Progress, max_rows: usize) -> Update {
        let from = Update::in_place(self.position(file, *progress).into()).from;
        let rows = progress.rows..self.0[file].len().min(progress.rows + max_rows);
        *progress = Progress { rows: rows.end, is_finished: rows.is_empty() };
        Update {
            from,
            position: self.position(file, *progress).into(),
            event: rows.is_empty().then_some(FileEvent::Ended),
            used_approval: None,
            batch: (!rows.is_empty()).then(|| self.batch(file, rows)),
        }
    }

    fn position(&self, file: usize, Progress { rows, is_finished }: Progress) -> Position {
        let dead_letters = self.0[file][..rows].iter().filter(|row| row.is_dead_letter).count();
        let mut position = Position {
            id: FileId(file as u64),
            // A path is one letter shorter where the state's name is one letter longer.
            path: format!("/in/{file}{}", if is_finished { "" } else { "_" }).into(),
            state: if is_finished { FileState::Finished } else { FileState::Reading },
            inode: 1,
            partition: file as u32,
            ..Position::default()
        };
        position.bookmark.fingerprint.length = BASE + rows as u64;
        position.bookmark.counts.published = BASE + (rows - dead_letters) as u64;
        position.bookmark.counts.dead_lettered = BASE + dead_letters as u64;
        position
    }

    fn batch(&self, file: usize, rows: Range<usize>) -> Batch {
        let mut batch = Batch { input_bytes: rows.len() as u64, ..Batch::default() };
        for index in rows {
            let row = self.0[file][index];
            let mut append = |bytes: &[u8]| {
                batch.bytes.extend_from_slice(bytes);
                Span::new(batch.bytes.len() - bytes.len(), batch.bytes.len())
            };
            let key = row.key.map(|key| append(&[key]));
            let value = append(self.value(file, index).as_bytes());
            let mut message = Message::new(Destination::Data(0), key, value, Default::default());
            if row.is_dead_letter {
                message.destination = Destination::DeadLetters;
                let fault = Fault::new(FaultKind::NoMatch, "no match");
                let other_faults = Vec::new();
                batch.dead_letters.push(DeadLetterMessage { message, fault, other_faults });
                batch.counts.dead_lettered += 1;
            } else {
                batch.messages.push(message);
                batch.counts.published += 1;
            }
        }
        batch
    }
}
