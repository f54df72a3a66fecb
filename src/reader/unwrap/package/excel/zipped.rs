//! A workbook that is a zip archive. Each member is checked whole just before the library reads its
//! first byte, so a damaged sheet gives no row, and a sheet that is not opened costs nothing.

use std::cell::RefCell;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, ensure};
use foldhash::HashMap;
use memchr::memmem;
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
    /// While the library opens the workbook: the memory that it has taken.
    loaded_bytes: Option<u64>,
    refusal: Option<anyhow::Error>,
}

struct Member {
    name: String,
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
        for index in 0..archive.len() {
            let entry = archive.by_index_data(index)?;
            ensure!(!entry.encrypted(), super::HAS_PASSWORD);
            let name = entry.name()?.to_string();
            names.push(name.clone());
            let start = data_start(blob, entry.header_start()).context(DAMAGED)?;
            let stored = blob.slice(start, entry.compressed_size()).context(DAMAGED)?;
            if stored.size > 0 {
                let (method, size, checksum) = (entry.compression(), entry.size(), entry.crc32());
                let member = Member { name, stored, method, size, checksum };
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
        let (is_binary, has_strings) =
            (name.ends_with(".bin"), name.ends_with("sharedstrings.xml"));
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
                let tags = chunk.split(|byte| *byte == b'<').map(<[u8]>::len);
                longest_tag = tags.fold(longest_tag.max(since_tag), usize::max);
            }
            chunk.clear();
        }
        ensure!(
            size == self.size && checksum.sum() == self.checksum,
            "the workbook is damaged: a checksum is wrong; deliver it again"
        );
        // Each style has its own copy of the names of its font and its number format.
        take(styles * (STYLE_BYTES + longest_tag as u64))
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
        let Checks { unchecked, loaded_bytes, refusal } = &mut *self.checks.borrow_mut();
        if let Some(member) = unchecked.remove(&self.offset)
            && let Err(error) = member.check(loaded_bytes)
        {
            refusal.get_or_insert(error);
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
