//! Decompressed or decrypted bytes that can be read at any offset, without a copy of them all.

use std::io::{self, Read};
use std::sync::{Arc, Mutex};

use super::blob::Blob;
use crate::reader::unwrap::compressed::{KEPT_MEMBER_BYTES, STORED_READ_BYTES};
use crate::record::ReadAt;

/// Each layer inside is checked before it is read, and each such pass keeps a decoder busy.
const MAX_DECODERS: usize = 4;
/// A reader may go back this far without another decoder, as it does after a look at a header.
const LOOK_BACK_BYTES: usize = 16 << 10;
/// A zip is read from its end.
const TAIL_BYTES: usize = 1 << 20;
/// An archive whose members are out of order would take time that grows with the square of its size.
const MAX_PASSES: u64 = 20;

/// A function that begins to decode a layer.
pub type Opener = Box<dyn Fn() -> io::Result<Box<dyn Read + Send>> + Send + Sync>;

/// Reads a layer to its end, which checks it, and shows `inspect` each piece.
pub fn check(
    open: Opener,
    mut inspect: impl FnMut(&[u8]) -> anyhow::Result<()>,
) -> anyhow::Result<Blob> {
    let (mut decoder, mut kept, mut size) = (open()?, Vec::new(), 0);
    loop {
        if size > KEPT_MEMBER_BYTES && kept.len() > 2 * TAIL_BYTES {
            kept.drain(..kept.len() - TAIL_BYTES);
        }
        let count = decoder.by_ref().take(STORED_READ_BYTES as u64).read_to_end(&mut kept)?;
        if count == 0 {
            break;
        }
        inspect(&kept[kept.len() - count..])?;
        size += count as u64;
    }
    if kept.len() as u64 == size {
        return Ok(Blob::in_memory(kept));
    }
    kept.shrink_to_fit();
    let decoded = Decoded { open, size, tail: kept, decoders: Mutex::default() };
    Ok(Blob::sequential(Arc::new(decoded), size))
}

struct Decoded {
    open: Opener,
    size: u64,
    tail: Vec<u8>,
    decoders: Mutex<Decoders>,
}

#[derive(Default)]
struct Decoders {
    /// The one that was used last comes last.
    all: Vec<Decoder>,
    decoded_bytes: u64,
}

struct Decoder {
    stream: Box<dyn Read + Send>,
    /// What it has given last, from the offset `start` on.
    window: Vec<u8>,
    start: u64,
}

impl ReadAt for Decoded {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        if let Some(in_tail) = offset.checked_sub(self.size - self.tail.len() as u64) {
            return self.tail.read_at(buffer, in_tail);
        }
        let Decoders { all, decoded_bytes } = &mut *self.decoders.lock().expect("no holder panics");
        let before = (0..all.len()).filter(|&index| all[index].start <= offset);
        let mut decoder = match before.max_by_key(|&index| all[index].start) {
            Some(nearest) => all.remove(nearest),
            None => {
                all.drain(..all.len().saturating_sub(MAX_DECODERS - 1));
                Decoder { stream: (self.open)()?, window: Vec::new(), start: 0 }
            }
        };
        while offset >= decoder.start + decoder.window.len() as u64 {
            *decoded_bytes += decoder.advance()?;
            if *decoded_bytes > MAX_PASSES * self.size {
                return Err(io::Error::other(format!(
                    "its members are so far out of order that it takes over {MAX_PASSES} passes, \
                     which is the limit"
                )));
            }
        }
        let count = decoder.window.read_at(buffer, offset - decoder.start);
        all.push(decoder);
        count
    }
}

impl Decoder {
    fn advance(&mut self) -> io::Result<u64> {
        let passed = self.window.len().saturating_sub(LOOK_BACK_BYTES);
        self.window.drain(..passed);
        self.start += passed as u64;
        let kept = self.window.len();
        self.window.resize(kept + STORED_READ_BYTES, 0);
        let count = self.stream.read(&mut self.window[kept..])?;
        self.window.truncate(kept + count);
        if count == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(count as u64) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_order_of_reads_gives_the_same_bytes_until_the_limit() {
        let mut random = fastrand::Rng::with_seed(1);
        let bytes =
            Arc::<[u8]>::from_iter((0..9_000_000u32).map(|index| (index ^ index >> 11) as u8));
        let all = bytes.clone();
        let blob = check(Box::new(move || Ok(Box::new(io::Cursor::new(all.clone())))), |_| Ok(()))
            .unwrap();
        let mut reads = 0;
        let error = loop {
            let (offset, mut buffer) =
                (random.usize(..bytes.len()), vec![0; random.usize(..300_000)]);
            match blob.fill_at(&mut buffer, offset as u64) {
                Ok(count) => assert!(
                    buffer[..count] == bytes[offset..bytes.len().min(offset + buffer.len())]
                ),
                Err(error) => break error,
            }
            reads += 1;
        };
        assert!(
            reads >= MAX_PASSES && error.to_string().contains("out of order"),
            "{reads}: {error}"
        );
    }
}
