//! A resumable checksum of the bytes read, with checkpoints for cheap comparisons.

use crc_fast::{CrcAlgorithm, Digest};
use serde::{Deserialize, Serialize};

const HEAD_LENGTHS: [u64; 4] = [8, 64, 512, 4096];
const WINDOW_BYTES: u64 = 4096;

/// A set of checksums that identifies the first `length` bytes of a file.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    pub length: u64,
    /// CRC-64/NVME of all the bytes.
    pub checksum: u64,
    /// The checksum's low half at each of `HEAD_LENGTHS` that was reached.
    heads: [u32; 4],
    /// The same after the first two lines, or zero. Small files with one header differ by then.
    lines: [u32; 2],
    /// The checksum at the last two multiples of `WINDOW_BYTES`.
    marks: [u64; 2],
}

/// The length and the checksum of a file's decompressed content.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ContentId {
    pub length: u64,
    pub checksum: u64,
}

impl ContentId {
    pub fn append(&mut self, bytes: &[u8]) {
        // This CRC's running state is the complement of its result.
        let mut digest = Digest::new_with_init_state(CrcAlgorithm::Crc64Nvme, !self.checksum);
        digest.update(bytes);
        self.checksum = digest.finalize();
        self.length += bytes.len() as u64;
    }
}

impl Fingerprint {
    /// How many of a file's first bytes `shares_head` can compare.
    pub const HEAD_BYTES: u64 = HEAD_LENGTHS[3];

    pub fn update(&mut self, mut bytes: &[u8]) {
        while let Some(line) = self.lines.iter().position(|&checksum| checksum == 0)
            && let room = Self::HEAD_BYTES.saturating_sub(self.length) as usize
            && let Some(end) = memchr::memchr(b'\n', &bytes[..room.min(bytes.len())])
        {
            self.pass_checkpoints(&bytes[..=end]);
            self.lines[line] = self.checksum as u32 | 1;
            bytes = &bytes[end + 1..];
        }
        self.pass_checkpoints(bytes);
    }

    fn pass_checkpoints(&mut self, mut bytes: &[u8]) {
        let last_mark = (self.length + bytes.len() as u64) / WINDOW_BYTES * WINDOW_BYTES;
        let marks = [last_mark.saturating_sub(WINDOW_BYTES), last_mark];
        for stop in HEAD_LENGTHS.into_iter().chain(marks) {
            if stop > self.length
                && let Some((before, after)) = bytes.split_at_checked((stop - self.length) as usize)
            {
                self.absorb(before);
                bytes = after;
                if let Some(head) = HEAD_LENGTHS.iter().position(|&length| length == stop) {
                    self.heads[head] = self.checksum as u32;
                }
                if stop % WINDOW_BYTES == 0 {
                    self.marks = [self.marks[1], self.checksum];
                }
            }
        }
        self.absorb(bytes);
    }

    fn absorb(&mut self, bytes: &[u8]) {
        let mut content = self.content();
        content.append(bytes);
        (self.length, self.checksum) = (content.length, content.checksum);
    }

    pub fn content(&self) -> ContentId {
        ContentId { length: self.length, checksum: self.checksum }
    }

    /// Whether both cover the same bytes.
    pub fn matches(&self, other: &Self) -> bool {
        self.content() == other.content()
    }

    /// Whether both start alike, at every checkpoint that both reach.
    pub fn shares_head(&self, other: &Self) -> bool {
        let reached =
            HEAD_LENGTHS.iter().filter(|&&length| length <= self.length.min(other.length)).count();
        let is_alike = |(ours, theirs): (u32, u32)| ours == theirs || ours == 0 || theirs == 0;
        self.heads[..reached] == other.heads[..reached]
            && self.lines.into_iter().zip(other.lines).all(is_alike)
    }

    /// The state some thousand bytes before the end. Fed the bytes from there, it `matches` again.
    pub fn before_last_window(&self) -> Self {
        let length = (self.length / WINDOW_BYTES).saturating_sub(1) * WINDOW_BYTES;
        Self { length, checksum: self.marks[0], ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn does_not_depend_on_how_the_bytes_arrive() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let bytes: Vec<u8> = (0..random.usize(..30_000)).map(|_| random.u8(..)).collect();
            let (mut whole, mut pieces) = <(Fingerprint, Fingerprint)>::default();
            whole.update(&bytes);
            bytes.chunks(random.usize(1..9000)).for_each(|piece| pieces.update(piece));
            assert_eq!(whole, pieces);
            assert_eq!(whole.checksum, crc_fast::crc64_nvme(&bytes));

            let mut resumed = whole.before_last_window();
            resumed.update(&bytes[resumed.length as usize..]);
            assert!(resumed.matches(&whole));
        }
    }
}
