//! Small integers in runs that are either repeated or bit-packed. Levels and dictionary indexes are
//! stored so.

use bytes::Bytes;

use super::thrift::{Damaged, take_varint};

#[derive(Clone, Default)]
pub struct Runs {
    bytes: Bytes,
    width: usize,
    /// The offset of the next run.
    next_run: usize,
    /// How many integers the current run still has.
    left: usize,
    /// The integer of a repeated run.
    repeated: Option<u32>,
    /// The place of a packed run's next integer.
    bit: usize,
}

impl Runs {
    pub fn new(bytes: Bytes, width: u32) -> Result<Self, Damaged> {
        match width {
            0 => Ok(Self::zeros()),
            1..=32 => Ok(Self { bytes, width: width as usize, ..Self::default() }),
            _ => Err(Damaged),
        }
    }

    fn zeros() -> Self {
        Self { left: usize::MAX, repeated: Some(0), ..Self::default() }
    }

    #[inline(always)]
    pub fn next(&mut self) -> Result<u32, Damaged> {
        if self.left == 0 {
            self.begin_run()?;
        }
        self.left -= 1;
        if let Some(integer) = self.repeated {
            return Ok(integer);
        }
        let word = little_endian(&self.bytes[self.bit / 8..]) >> (self.bit % 8);
        self.bit += self.width;
        Ok((word & ((1 << self.width) - 1)) as u32)
    }

    /// How many of the next `count` integers are `wanted`.
    pub fn count(mut self, wanted: u32, mut count: usize) -> Result<usize, Damaged> {
        let mut found = 0;
        while count > 0 {
            let is_wanted = self.next()? == wanted;
            let more = if self.repeated.is_some() { self.left.min(count - 1) } else { 0 };
            self.left -= more;
            count -= 1 + more;
            found += (1 + more) * usize::from(is_wanted);
        }
        Ok(found)
    }

    fn begin_run(&mut self) -> Result<(), Damaged> {
        while self.left == 0 {
            let mut rest = &self.bytes[self.next_run..];
            let head = take_varint(&mut rest)? as usize;
            let start = self.bytes.len() - rest.len();
            if head & 1 == 0 {
                let integer = rest.get(..self.width.div_ceil(8)).ok_or(Damaged)?;
                self.repeated = Some(little_endian(integer) as u32);
                (self.left, self.next_run) = (head >> 1, start + integer.len());
            } else {
                // Some writers leave out the padding of the last run.
                let length = (head >> 1).saturating_mul(self.width).min(rest.len());
                (self.repeated, self.bit) = (None, start * 8);
                (self.left, self.next_run) = (length * 8 / self.width, start + length);
            }
        }
        Ok(())
    }
}

/// Up to the first eight bytes.
#[inline(always)]
fn little_endian(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(&word) => u64::from_le_bytes(word),
        None => bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}
