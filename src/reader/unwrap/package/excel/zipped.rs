//! A workbook that is a zip archive. Each member is checked whole just before the library reads its
//! first byte, so a damaged sheet gives no row, and a sheet that is not opened costs nothing.

use std::cell::RefCell;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, ensure};
use foldhash::HashMap;
use memchr::memmem;
use quick_xml::events::Event;
use zip::CompressionMethod;

use super::DAMAGED;
use crate::format::MAX_FRAME_BYTES;
use crate::reader::unwrap::package::blob::{Blob, BlobReader};
use crate::reader::unwrap::package::walk::MAX_MEMBERS;
use crate::reader::unwrap::package::zip::{data_start, open, opener};

/// For the shared strings and the styles, which the library keeps in memory.
const MAX_LOADED_BYTES: u64 = 192 << 20;
/// What the library takes for one of each, apart from its text.
const STRING_BYTES: u64 = 32;
const STYLE_BYTES: u64 = 1024;
/// What it takes at most for a byte of any other member that it loads.
const LOADED_BYTES_PER_BYTE: u64 = 4;
const STYLE_PART_BYTES: u64 = 256;
/// The library can take three times a member's size for one cell. A larger member is parsed first.
const MAX_UNPARSED_BYTES: u64 = 100 << 20;
const MAX_DEPTH: usize = 100;
/// A sheet is read twice at most, unless several sheets name it.
const MAX_READS: u8 = 8;
const CHUNK_BYTES: u64 = 128 << 10;

pub struct Zipped {
    blob: Blob,
    names: Vec<String>,
    checks: Rc<RefCell<Checks>>,
}

#[derive(Default)]
struct Checks {
    /// Under the offsets of their first bytes.
    unchecked: HashMap<u64, Member>,
    /// How often each checked member has been begun.
    reads: HashMap<u64, u8>,
    /// While the library opens the workbook: the memory that it has taken.
    loaded_bytes: Option<u64>,
    refusal: Option<anyhow::Error>,
}

struct Member {
    name: String,
    is_binary: bool,
    stored: Blob,
    method: CompressionMethod,
    size: u64,
    checksum: u32,
}

impl Zipped {
    pub fn open(blob: &Blob) -> Result<Self> {
        let archive = open(blob)?;
        ensure!(archive.len() as u64 <= MAX_MEMBERS && !archive.has_duplicate_names(), DAMAGED);
        let (mut names, mut checks) = (Vec::new(), Checks::default());
        let has_xml = archive.index_for_name("xl/workbook.xml").is_some();
        for index in 0..archive.len() {
            let entry = archive.by_index_data(index)?;
            ensure!(!entry.encrypted(), super::HAS_PASSWORD);
            let name = entry.name()?.to_string();
            names.push(name.clone());
            let start = data_start(blob, entry.header_start()).context(DAMAGED)?;
            let stored = blob.slice(start, entry.compressed_size()).context(DAMAGED)?;
            if stored.size > 0 {
                let (method, size, checksum) = (entry.compression(), entry.size(), entry.crc32());
                let is_binary = !has_xml && name.to_ascii_lowercase().ends_with(".bin");
                let member = Member { name, is_binary, stored, method, size, checksum };
                ensure!(checks.unchecked.insert(start, member).is_none(), DAMAGED);
            }
        }
        Ok(Self { blob: blob.clone(), names, checks: Rc::new(checks.into()) })
    }

    pub fn has(&self, name: &str) -> bool {
        self.names.iter().any(|own| own == name)
    }

    pub fn reader(&self) -> CheckedReader {
        CheckedReader { reader: self.blob.reader(), offset: 0, checks: self.checks.clone() }
    }

    pub fn load<Workbook: calamine::Reader<CheckedReader>>(&self) -> Result<Workbook> {
        self.checks.borrow_mut().loaded_bytes = Some(0);
        let workbook = Workbook::new(self.reader()).map_err(|_| anyhow!(DAMAGED));
        self.checks.borrow_mut().loaded_bytes = None;
        // The library goes on without some members.
        self.take_refusal().map_or(workbook, Err)
    }

    /// The reason why a read has failed, if a check was the cause.
    pub fn take_refusal(&self) -> Option<anyhow::Error> {
        self.checks.borrow_mut().refusal.take()
    }
}

impl Member {
    fn check(&self, loaded_bytes: &mut Option<u64>) -> Result<()> {
        let name = self.name.to_ascii_lowercase();
        let (is_binary, has_strings) = (self.is_binary, name.ends_with("sharedstrings.xml"));
        let is_loaded = loaded_bytes.is_some();
        let mut take = |bytes: u64| {
            *loaded_bytes = loaded_bytes.map(|loaded| loaded.saturating_add(bytes));
            ensure!(
                loaded_bytes.unwrap_or(0) <= MAX_LOADED_BYTES,
                "its shared strings and styles would take over {} MiB of memory, which is the \
                 limit; deliver it in several files, or as CSV",
                MAX_LOADED_BYTES >> 20
            );
            Ok(())
        };
        take(self.size.saturating_mul(if has_strings { 1 } else { LOADED_BYTES_PER_BYTE }))?;

        let mut content = opener(&self.stored, self.method, self.size)?()?;
        let (mut chunk, mut checksum) = (Vec::new(), flate2::Crc::new());
        let (mut size, mut since_tag, mut styles, mut longest_tag) = (0, 0, 0, 0);
        while content.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk).context(DAMAGED)? > 0 {
            checksum.update(&chunk);
            size += chunk.len() as u64;
            since_tag = memchr::memrchr(b'<', &chunk)
                .map_or(since_tag + chunk.len(), |tag| chunk.len() - tag);
            ensure!(is_binary || since_tag <= MAX_FRAME_BYTES, text_too_long());
            if is_loaded && has_strings {
                take(count_elements(&chunk, "si") * STRING_BYTES)?;
            } else if is_loaded && !is_binary {
                styles += count_elements(&chunk, "xf");
                let parts = ["font", "fill", "border"].map(|name| count_elements(&chunk, name));
                take(parts.iter().sum::<u64>() * STYLE_PART_BYTES)?;
                let tags = chunk.split(|byte| *byte == b'<').map(<[u8]>::len);
                longest_tag = tags.fold(longest_tag.max(since_tag), usize::max);
            }
            chunk.clear();
        }
        ensure!(
            size == self.size && checksum.sum() == self.checksum,
            "the workbook is damaged: a checksum is wrong; deliver it again"
        );
        if !is_binary && size > MAX_UNPARSED_BYTES {
            check_cells(opener(&self.stored, self.method, self.size)?()?)?;
        }
        // Each style has its own copy of the names of its font and its number format.
        take(styles * (STYLE_BYTES + longest_tag as u64))
    }
}

/// Fails if a cell, a shared string or any other one piece of XML is too large or too deep.
fn check_cells(content: impl Read) -> Result<()> {
    let mut xml = quick_xml::Reader::from_reader(BufReader::new(content).take(0));
    let (mut buffer, mut depth, mut cell_depth) = (Vec::new(), 0, None);
    loop {
        if cell_depth.is_none() {
            xml.get_mut().set_limit(MAX_FRAME_BYTES as u64 + CHUNK_BYTES);
        }
        buffer.clear();
        let event = xml.read_event_into(&mut buffer);
        ensure!(xml.get_ref().limit() > 0, text_too_long());
        match event.map_err(|_| anyhow!(DAMAGED))? {
            Event::Start(tag) => {
                depth += 1;
                ensure!(depth <= MAX_DEPTH, DAMAGED);
                if matches!(tag.local_name().into_inner(), "c" | "si" | "table-cell") {
                    cell_depth.get_or_insert(depth);
                }
            }
            Event::End(_) => {
                cell_depth.take_if(|cell| *cell == depth);
                depth -= 1;
            }
            Event::Eof => return Ok(()),
            _ => {}
        }
    }
}

pub fn text_too_long() -> String {
    format!("it has a text of over {} MiB, which is the limit", MAX_FRAME_BYTES >> 20)
}

/// An estimate. Under a prefix, end tags are counted too.
fn count_elements(xml: &[u8], name: &str) -> u64 {
    let starts = memmem::find_iter(xml, name).filter_map(|at| at.checked_sub(1));
    starts.filter(|&before| matches!(xml[before], b'<' | b':')).count() as u64
}

/// The archive's bytes, for the libraries.
pub struct CheckedReader {
    reader: BufReader<BlobReader>,
    offset: u64,
    checks: Rc<RefCell<Checks>>,
}

impl Read for CheckedReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Checks { unchecked, reads, loaded_bytes, refusal } = &mut *self.checks.borrow_mut();
        if let Some(member) = unchecked.remove(&self.offset) {
            reads.insert(self.offset, 1);
            *refusal = refusal.take().or_else(|| member.check(loaded_bytes).err());
        } else if let Some(count) = reads.get_mut(&self.offset).filter(|_| refusal.is_none()) {
            *count += 1;
            *refusal = (*count > MAX_READS).then(|| anyhow!(DAMAGED));
        }
        if refusal.is_some() {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let count = self.reader.read(buffer)?;
        self.offset += count as u64;
        Ok(count)
    }
}

impl Seek for CheckedReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.offset = self.reader.seek(to)?;
        Ok(self.offset)
    }

    fn stream_position(&mut self) -> io::Result<u64> {
        Ok(self.offset)
    }
}
