//! Counts the memory that a row group's pages take, before it is allocated.

use std::cell::Cell;
use std::rc::Rc;

use anyhow::ensure;

const MAX_BYTES: usize = 320 << 20;

/// The bytes in use. A clone shares the count.
#[derive(Clone, Default)]
pub struct Memory(Rc<Cell<usize>>);

/// Some of those bytes, until it is dropped.
pub struct Claim {
    memory: Memory,
    bytes: usize,
}

impl Memory {
    pub fn claim(&self, bytes: usize) -> anyhow::Result<Claim> {
        let mut claim = Claim { memory: self.clone(), bytes: 0 };
        claim.set(bytes).map(|()| claim)
    }
}

impl Claim {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn set(&mut self, bytes: usize) -> anyhow::Result<()> {
        let total = (self.memory.0.get() - self.bytes).saturating_add(bytes);
        ensure!(
            total <= MAX_BYTES,
            "its pages need over {} MiB of memory at once, which is the limit; have the file \
             written with smaller pages or row groups",
            MAX_BYTES >> 20
        );
        self.memory.0.set(total);
        self.bytes = bytes;
        Ok(())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.memory.0.update(|total| total - self.bytes);
    }
}
