//! One column chunk, entry by entry. An entry is a value, a null or an empty list.

use anyhow::ensure;
use bytes::Bytes;
use parquet::basic::Encoding;

use super::fetch::Fetcher;
use super::footer::Chunk;
use super::memory::{Claim, Memory};
use super::pages::{Page, Pages};
use super::runs::Runs;
use super::schema::Leaf;
use super::thrift::Damaged;
use super::types::{Batches, Texts};
use crate::reader::unwrap::package::values::Unwritable;

/// Most writers end a page at this size.
const USUAL_PAGE_BYTES: usize = 1 << 20;
/// For a batch of values and their JSON.
const BATCH_MEMORY_BYTES: usize = 16 << 10;

/// A reader that stands at an entry, whose levels it shows.
pub struct Column<'a> {
    /// At which list of its path the entry repeats. It is 0 for the first of a row, and at the end.
    pub repetition: u32,
    /// How many of the optional and repeated fields on its path are present.
    pub definition: u32,
    pub has_ended: bool,
    leaf: &'a Leaf,
    /// The entries of the page after this one.
    left: usize,
    repetitions: Runs,
    definitions: Runs,
    values: Values,
    /// A value is written once, however often the pages refer to it.
    dictionary: Texts,
    batch: Texts,
    next_in_batch: usize,
    pages: Pages,
    page_claim: Claim,
    dictionary_claim: Claim,
    batch_claim: Claim,
    chunk_bytes: usize,
}

enum Values {
    Indexes(Runs),
    Batches(Batches),
}

impl<'a> Column<'a> {
    pub fn open(
        leaf: &'a Leaf,
        chunk: &Chunk,
        fetcher: &mut Fetcher,
        memory: &Memory,
    ) -> anyhow::Result<Self> {
        let bytes = fetcher.open(chunk.range.clone())?;
        let has_levels = [leaf.max_repetition > 0, leaf.max_definition > 0];
        let mut column = Self {
            repetition: 0,
            definition: 0,
            has_ended: false,
            leaf,
            left: 0,
            repetitions: Runs::default(),
            definitions: Runs::default(),
            values: Values::Indexes(Runs::default()),
            dictionary: Texts::default(),
            batch: Texts::default(),
            next_in_batch: 0,
            pages: Pages { bytes, codec: chunk.codec, has_levels, memory: memory.clone() },
            page_claim: memory.claim(0)?,
            dictionary_claim: memory.claim(0)?,
            batch_claim: memory.claim(0)?,
            chunk_bytes: chunk.uncompressed_bytes,
        };
        column.advance().map(|()| column)
    }

    /// An estimate of its memory, since later pages may be larger than the first.
    pub fn expected_bytes(&self) -> usize {
        let page_bytes = self.page_claim.bytes().max(self.chunk_bytes.min(USUAL_PAGE_BYTES));
        page_bytes + self.dictionary_claim.bytes() + BATCH_MEMORY_BYTES
    }

    /// Writes the entry, which must be a value, and moves on.
    #[inline(always)]
    pub fn write(&mut self, out: &mut Vec<u8>) -> anyhow::Result<Option<Unwritable>> {
        ensure!(self.definition == self.leaf.max_definition && !self.has_ended, Damaged);
        let fault = match &mut self.values {
            Values::Indexes(indexes) => {
                let index = indexes.next()? as usize;
                ensure!(index < self.dictionary.len(), Damaged);
                self.dictionary.write(index, out)
            }
            Values::Batches(batches) => {
                if self.next_in_batch == self.batch.len() {
                    self.batch.clear();
                    self.next_in_batch = 0;
                    batches(&mut self.batch)?;
                    self.batch_claim.set(self.batch.memory_bytes())?;
                }
                self.next_in_batch += 1;
                self.batch.write(self.next_in_batch - 1, out)
            }
        };
        self.advance().map(|()| fault)
    }

    /// Passes an entry that has no value. All columns under a null have the same `definition`.
    #[inline(always)]
    pub fn skip(&mut self, definition: u32) -> anyhow::Result<()> {
        ensure!(self.definition == definition && !self.has_ended, Damaged);
        self.advance()
    }

    #[inline(always)]
    fn advance(&mut self) -> anyhow::Result<()> {
        if self.left == 0 && !self.next_page()? {
            (self.has_ended, self.repetition) = (true, 0);
            return Ok(());
        }
        self.left -= 1;
        self.repetition = self.repetitions.next()?;
        self.definition = self.definitions.next()?;
        Ok(())
    }

    #[inline(never)]
    fn next_page(&mut self) -> anyhow::Result<bool> {
        // The last page is freed before the next is read.
        (self.repetitions, self.definitions) = Default::default();
        self.values = Values::Indexes(Runs::default());
        self.page_claim.set(0)?;
        self.batch.clear();
        self.batch_claim.set(0)?;
        self.next_in_batch = 0;
        while let Some(page) = self.pages.next()? {
            if page.is_dictionary {
                self.read_dictionary(page)?;
            } else if page.count > 0 {
                return self.begin(page).map(|()| true);
            }
        }
        Ok(false)
    }

    fn read_dictionary(&mut self, page: Page) -> anyhow::Result<()> {
        let Page { values, count, .. } = page;
        let mut batches = self.batches(values, count, Encoding::PLAIN)?;
        self.dictionary.clear();
        while self.dictionary.len() < count {
            batches(&mut self.dictionary)?;
            self.dictionary_claim.set(self.dictionary.memory_bytes())?;
        }
        self.dictionary.seal();
        Ok(())
    }

    fn begin(&mut self, page: Page) -> anyhow::Result<()> {
        let Page { count, encoding, levels: [repetitions, definitions], values, claim, .. } = page;
        let width = |max_level: u32| u32::BITS - max_level.leading_zeros();
        self.repetitions = Runs::new(repetitions, width(self.leaf.max_repetition))?;
        self.definitions = Runs::new(definitions, width(self.leaf.max_definition))?;
        (self.left, self.page_claim) = (count, claim);
        if encoding != Encoding::RLE_DICTIONARY {
            let present = self.definitions.clone().count(self.leaf.max_definition, count)?;
            if present > 0 {
                self.values = Values::Batches(self.batches(values, present, encoding)?);
            }
        } else if let Some(&width) = values.first() {
            // A page of nulls may state any width.
            self.values =
                Values::Indexes(Runs::new(values.slice(1..), width.into()).unwrap_or_default());
        }
        Ok(())
    }

    fn batches(&self, bytes: Bytes, count: usize, encoding: Encoding) -> anyhow::Result<Batches> {
        self.leaf.value_type.batches(bytes, count, encoding, &self.pages.memory)
    }
}
