//! Finds the few bytes that matter to a parser, 64 at a time.

use fearless_simd::prelude::*;
use fearless_simd::{Level, Simd, dispatch, u8x64};

const SCALAR_BYTES: usize = 12;

/// A vectorised search, whose result is one bit for each byte of a buffer.
#[derive(Debug)]
pub struct ByteFinder {
    words: Vec<u64>,
    level: Level,
    /// Matches every byte, which makes the framers scalar. That defines their behaviour.
    every_byte: bool,
}

impl Default for ByteFinder {
    fn default() -> Self {
        Self { words: Vec::new(), level: Level::new(), every_byte: false }
    }
}

impl ByteFinder {
    #[cfg(test)]
    pub fn every_byte() -> Self {
        Self { every_byte: true, ..Self::default() }
    }

    /// The positions in `bytes` of any of `needles`.
    #[inline]
    pub fn find<const N: usize>(&mut self, bytes: &[u8], needles: [u8; N]) -> Matches<'_> {
        self.words.clear();
        if self.every_byte {
            self.words.extend(bytes.chunks(64).map(|chunk| u64::MAX >> (64 - chunk.len())));
        } else {
            dispatch!(self.level, simd => scan(simd, bytes, needles, &mut self.words));
        }
        Matches { words: &self.words, index: 0, word: self.words.first().copied().unwrap_or(0) }
    }
}

#[inline(always)]
fn scan<S: Simd, const N: usize>(simd: S, bytes: &[u8], needles: [u8; N], words: &mut Vec<u64>) {
    let (chunks, rest) = bytes.as_chunks::<64>();
    words.reserve(chunks.len() + 1);
    for chunk in chunks {
        words.push(scan_chunk(simd, chunk, needles));
    }
    // Padding is the last resort, since a vector that was just written in pieces is slow to load.
    words.push(match (rest.len(), bytes.last_chunk()) {
        (0, _) => return,
        (length, Some(last)) => scan_chunk(simd, last, needles) >> (64 - length),
        (..=SCALAR_BYTES, None) => rest.iter().rev().fold(0, |word, &byte| {
            word << 1
                | u64::from(needles.iter().fold(false, |found, &needle| found | (byte == needle)))
        }),
        (length, None) => {
            let mut padded = [0; 64];
            padded[..length].copy_from_slice(rest);
            scan_chunk(simd, &padded, needles) & u64::MAX >> (64 - length)
        }
    });
}

#[inline(always)]
fn scan_chunk<S: Simd, const N: usize>(simd: S, chunk: &[u8; 64], needles: [u8; N]) -> u64 {
    let chunk = u8x64::from_slice(simd, chunk);
    let mut found = chunk.simd_eq(needles[0]);
    for &needle in &needles[1..] {
        found |= chunk.simd_eq(needle);
    }
    found.to_bitmask()
}

/// The indexes of the bytes that were found, in rising order.
pub struct Matches<'a> {
    words: &'a [u64],
    index: usize,
    word: u64,
}

impl Matches<'_> {
    /// Goes on from `position`, which may lie behind or ahead.
    #[inline]
    pub fn seek(&mut self, position: usize) {
        self.index = position / 64;
        self.word = self.words.get(self.index).map_or(0, |word| word & u64::MAX << (position % 64));
    }
}

impl Iterator for Matches<'_> {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        while self.word == 0 {
            self.index += 1;
            self.word = *self.words.get(self.index)?;
        }
        let bit = self.word.trailing_zeros() as usize;
        self.word &= self.word - 1;
        Some(self.index * 64 + bit)
    }
}
