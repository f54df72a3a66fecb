//! A copy of the history in a temporary file, which is quick to search and takes little memory.
//!
//! The file is a sequence of blocks. Each has a short row for each entry, which a search scans,
//! and then the entries themselves, compressed, which are read only for the files that are shown.

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use foldhash::HashMap;
use itertools::Itertools;
use jiff::Timestamp;
use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};

use super::MAX_FOUND;
use crate::progress::{HistoryEntry, HistoryEvent};
use crate::record::FileId;

const BLOCK_ENTRIES: usize = 512;
/// A file is usually removed just after it has finished. One that stays while this many entries are
/// written, and then gets another, is found twice.
const MAX_UNREMOVED_FILES: usize = 200_000;
/// JSON never holds this byte.
const SEPARATOR: u8 = 0;

/// The entries of a history, numbered in their order.
#[derive(Default)]
pub struct HistoryIndex {
    /// It has no name, and is made for the first block.
    file: Option<File>,
    blocks: Vec<Block>,
    /// The block that is being filled.
    rows: Vec<u8>,
    values: Vec<u8>,
    count: usize,
    /// A bit for each entry, which is set unless it is a file's last.
    outdated: Vec<u64>,
    /// The last entry of each file that may get another.
    unremoved: HashMap<FileId, usize>,
}

/// The places of a block's two parts in the file.
struct Block {
    rows: Range<u64>,
    values: Range<u64>,
}

#[derive(Serialize, Deserialize)]
struct Row<'a> {
    id: u64,
    /// In milliseconds since 1970.
    written: i64,
    arrived: i64,
    lowercase_path: &'a str,
}

impl HistoryIndex {
    /// `value` is the entry as it is stored. After an error, the index is as it was.
    pub fn add(&mut self, entry: &HistoryEntry, value: &[u8]) -> io::Result<()> {
        if self.count == (self.blocks.len() + 1) * BLOCK_ENTRIES {
            self.write_block()?;
        }
        if let Some(earlier) = self.unremoved.remove(&entry.id) {
            self.outdated[earlier / 64] |= 1 << (earlier % 64);
        }
        match entry.event {
            // The progress topic has the ids of rewound files, and a search leaves those out.
            HistoryEvent::Rewound => return Ok(()),
            HistoryEvent::Moved | HistoryEvent::Deleted => {}
            _ => drop(self.unremoved.insert(entry.id, self.count)),
        }
        if self.unremoved.len() > MAX_UNREMOVED_FILES {
            self.unremoved.retain(|_, number| *number + MAX_UNREMOVED_FILES / 2 > self.count);
        }
        let row = Row {
            id: entry.id.0,
            written: entry.time.as_millisecond(),
            arrived: entry.arrived.unwrap_or(entry.modified).as_millisecond(),
            lowercase_path: &entry.path.to_lowercase(),
        };
        let rows = std::mem::take(&mut self.rows);
        self.rows = postcard::to_extend(&row, rows).expect("a vector has room");
        self.values.extend_from_slice(value);
        self.values.push(SEPARATOR);
        self.count += 1;
        self.outdated.resize(self.count.div_ceil(64), 0);
        Ok(())
    }

    fn write_block(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        let append = |bytes: &[u8], start: u64| {
            file.write_all_at(bytes, start).map(|()| start..start + bytes.len() as u64)
        };
        let rows = append(&self.rows, self.blocks.last().map_or(0, |last| last.values.end))?;
        let values = append(&zstd::bulk::compress(&self.values, 1)?, rows.end)?;
        self.blocks.push(Block { rows, values });
        self.rows.clear();
        self.values.clear();
        Ok(())
    }

    /// The last entries of the newest files whose path holds `text`, and how many such files there
    /// are. `text` is in lowercase.
    pub fn search(
        &self,
        text: &Finder,
        earliest: Timestamp,
        is_left_out: impl Fn(FileId) -> bool,
    ) -> io::Result<(Vec<HistoryEntry>, usize)> {
        let earliest = earliest.as_millisecond();
        let (mut newest, mut total) = (Vec::new(), 0);
        for block in (0..=self.blocks.len()).rev() {
            let bytes = match self.blocks.get(block) {
                Some(Block { rows, .. }) => Cow::Owned(self.read(rows)?),
                None => Cow::Borrowed(&self.rows),
            };
            if text.find(&bytes).is_none() {
                continue;
            }
            let found = (block * BLOCK_ENTRIES..).zip(rows(&bytes)).filter(|(number, row)| {
                self.outdated[number / 64] & 1 << (number % 64) == 0
                    && row.written >= earliest
                    && text.find(row.lowercase_path.as_bytes()).is_some()
                    && !is_left_out(FileId(row.id))
            });
            let found = found.map(|(number, row)| (row.arrived, number)).inspect(|_| total += 1);
            newest = newest.into_iter().chain(found).k_largest(MAX_FOUND).collect();
        }
        Ok((self.entries(newest.into_iter().map(|(_, number)| number))?, total))
    }

    fn entries(&self, numbers: impl Iterator<Item = usize>) -> io::Result<Vec<HistoryEntry>> {
        let mut entries = Vec::new();
        for (block, numbers) in numbers.into_group_map_by(|number| number / BLOCK_ENTRIES) {
            let bytes = match self.blocks.get(block) {
                Some(Block { values, .. }) => Cow::Owned(zstd::decode_all(&*self.read(values)?)?),
                None => Cow::Borrowed(&self.values),
            };
            let values = Vec::from_iter(bytes.split(|byte| *byte == SEPARATOR));
            let wanted = numbers.into_iter().map(|number| values[number % BLOCK_ENTRIES]);
            entries.extend(wanted.filter_map(HistoryEntry::parse));
        }
        Ok(entries)
    }

    fn read(&self, range: &Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        let file = self.file.as_ref().expect("a block has been written");
        file.read_exact_at(&mut bytes, range.start).map(|()| bytes)
    }
}

fn rows(mut bytes: &[u8]) -> impl Iterator<Item = Row<'_>> {
    std::iter::from_fn(move || {
        let (row, rest) = postcard::take_from_bytes(bytes).ok()?;
        bytes = rest;
        Some(row)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::progress::{Owner, Position, Scope};

    #[test]
    fn each_file_is_found_once_by_its_last_entry_in_any_block() {
        let scope = Scope { pipeline: "orders".into(), owner: Owner::Shared };
        let mut index = HistoryIndex::default();
        for event in [HistoryEvent::Finished, HistoryEvent::Moved] {
            for number in 0..1000 {
                let position = Position {
                    id: FileId(number),
                    path: format!("/in/Ärger-{number}.csv").into(),
                    arrived: Timestamp::from_second(number.cast_signed()).ok(),
                    ..Position::default()
                };
                let entry = HistoryEntry::new(event, &scope, &position);
                index.add(&entry, &entry.to_record().value.unwrap()).unwrap();
            }
        }
        let search = |text: &str, earliest| {
            let (entries, total) =
                index.search(&Finder::new(text), earliest, |id| id == FileId(999)).unwrap();
            assert!(entries.iter().all(|entry| entry.event == HistoryEvent::Moved));
            (Vec::from_iter(entries.iter().map(|entry| entry.id.0).sorted()), total)
        };
        assert_eq!(search("", Timestamp::MIN), (Vec::from_iter(949..999), 999));
        assert_eq!(search("ärger-7.", Timestamp::MIN), (vec![7], 1));
        assert_eq!(search("other", Timestamp::MIN), (vec![], 0));
        assert_eq!(search("", Timestamp::MAX), (vec![], 0));
    }
}
