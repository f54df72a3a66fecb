//! The JSON of a row group's first columns, in a temporary file. It is encrypted with a key that only
//! this process has, since the file that it comes from may have been encrypted too.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use anyhow::ensure;
use bytes::{Buf, Bytes};
use foldhash::HashMap;
use openssl::symm::{Cipher, encrypt};

use super::CUT_ROW_BYTES;
use super::field::RowFault;
use super::memory::{Claim, Memory};
use crate::reader::ReadError;

const BLOCK_BYTES: usize = 64 << 10;

/// Pieces of rows, in blocks that each follow their length.
pub struct Spill<'a> {
    file: Option<File>,
    key: [u8; 16],
    size: u64,
    max_bytes: u64,
    memory: Memory,
    parts: Vec<Part>,
    /// A piece refers to its fault by an index into these.
    faults: Vec<Option<RowFault<'a>>>,
}

/// Some columns of all rows.
struct Part {
    /// The offset of its next block.
    next: u64,
    block: Bytes,
    claim: Claim,
}

impl<'a> Spill<'a> {
    pub fn new(max_bytes: u64, memory: &Memory) -> Self {
        let (parts, faults, memory) = (Vec::new(), Vec::new(), memory.clone());
        Self { file: None, key: [0; 16], size: 0, max_bytes, memory, parts, faults }
    }

    /// `write` appends the next row's piece.
    pub fn add(
        &mut self,
        rows: u64,
        mut write: impl FnMut(&mut Vec<u8>) -> anyhow::Result<Option<RowFault<'a>>>,
    ) -> anyhow::Result<()> {
        if self.file.is_none() {
            openssl::rand::rand_bytes(&mut self.key)?;
            self.file = Some(tempfile::tempfile().map_err(no_room)?);
        }
        let (start, mut block, mut indexes) = (self.size, Vec::new(), HashMap::default());
        for row in 1..=rows {
            let head = block.len();
            block.extend_from_slice(&[0; 8]);
            let index = *indexes.entry(write(&mut block)?).or_insert_with_key(|&fault| {
                self.faults.push(fault);
                self.faults.len() - 1
            });
            let numbers =
                [block.len() - head - 8, index].map(|number| (number as u32).to_le_bytes());
            block[head..head + 8].copy_from_slice(numbers.as_flattened());
            if block.len() >= BLOCK_BYTES || row == rows {
                self.write_block(&block)?;
                block.clear();
            }
        }
        let claim = self.memory.claim(0)?;
        self.parts.push(Part { next: start, block: Bytes::new(), claim });
        Ok(())
    }

    /// Begins the next row with its pieces.
    #[inline]
    pub fn write_next(&mut self, out: &mut Vec<u8>) -> anyhow::Result<Option<RowFault<'a>>> {
        let Some(file) = &self.file else { return Ok(None) };
        let (end, mut fault) = (out.len() + CUT_ROW_BYTES, None);
        for part in &mut self.parts {
            if part.block.is_empty() {
                part.read_block(file, &self.key)?;
            }
            let (length, index) = (part.block.get_u32_le() as usize, part.block.get_u32_le());
            out.extend_from_slice(&part.block[..length]);
            out.truncate(end);
            part.block.advance(length);
            fault = fault.or(self.faults[index as usize]);
        }
        Ok(fault)
    }

    fn write_block(&mut self, block: &[u8]) -> anyhow::Result<()> {
        let stored = crypt(&self.key, self.size, &snap::raw::Encoder::new().compress_vec(block)?)?;
        let stored = [&(stored.len() as u32).to_le_bytes()[..], &stored].concat();
        let file = self.file.as_ref().expect("add has made the file");
        file.write_all_at(&stored, self.size).map_err(no_room)?;
        self.size += stored.len() as u64;
        ensure!(
            self.size <= self.max_bytes,
            "it needs over {} MiB in TMPDIR, which is the limit; if the file is what it should be, \
             raise format.max_expansion",
            self.max_bytes >> 20
        );
        Ok(())
    }
}

impl Part {
    fn read_block(&mut self, file: &File, key: &[u8]) -> anyhow::Result<()> {
        let (start, mut length) = (self.next, [0; 4]);
        file.read_exact_at(&mut length, start)?;
        let mut stored = vec![0; u32::from_le_bytes(length) as usize];
        file.read_exact_at(&mut stored, start + 4)?;
        self.next += 4 + stored.len() as u64;
        self.block = snap::raw::Decoder::new().decompress_vec(&crypt(key, start, &stored)?)?.into();
        self.claim.set(self.block.len())
    }
}

/// Encrypts or decrypts. A block's offset keeps its counters apart from those of all others.
fn crypt(key: &[u8], offset: u64, bytes: &[u8]) -> anyhow::Result<Vec<u8>> {
    let counter = (u128::from(offset) << 64).to_be_bytes();
    Ok(encrypt(Cipher::aes_128_ctr(), key, Some(&counter), bytes)?)
}

/// The file is not at fault, so it is tried again.
fn no_room(error: io::Error) -> ReadError {
    let reason = "its columns are too large to be in memory together, and TMPDIR cannot be written";
    io::Error::other(format!("{reason}: {error}")).into()
}
