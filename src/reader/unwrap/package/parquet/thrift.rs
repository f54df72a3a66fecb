//! Reads the Thrift compact encoding, in which the footer and the page headers are. It allocates nothing.

/// The bytes are not what they should be, or they end too early.
#[derive(Debug, thiserror::Error)]
#[error("it is damaged")]
pub struct Damaged;

type Result<T> = std::result::Result<T, Damaged>;

const TRUE: u8 = 1;
const FALSE: u8 = 2;
const BYTE: u8 = 3;
const I16: u8 = 4;
const I64: u8 = 6;
const DOUBLE: u8 = 7;
const BINARY: u8 = 8;
const LIST: u8 = 9;
const SET: u8 = 10;
const MAP: u8 = 11;
const STRUCT: u8 = 12;
const UUID: u8 = 13;
const MAX_DEPTH: usize = 32;

/// Takes an integer of seven bits a byte off the front. Parquet's own encodings use it too.
#[inline]
pub fn take_varint(bytes: &mut &[u8]) -> Result<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first().ok_or(Damaged)?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(number);
        }
    }
    Err(Damaged)
}

/// A reader that stands before a value. Each method reads that value.
pub struct Thrift<'a> {
    pub rest: &'a [u8],
    kind: u8,
    depth: usize,
}

impl<'a> Thrift<'a> {
    /// `bytes` begin with a struct.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, kind: STRUCT, depth: 0 }
    }

    pub fn integer(&mut self) -> Result<i64> {
        self.expect((I16..=I64).contains(&self.kind))?;
        take_varint(&mut self.rest).map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// An integer that must not be negative.
    pub fn size<T: TryFrom<i64>>(&mut self) -> Result<T> {
        self.integer()?.try_into().map_err(|_| Damaged)
    }

    pub fn boolean(&mut self) -> Result<bool> {
        self.expect(matches!(self.kind, TRUE | FALSE)).map(|()| self.kind == TRUE)
    }

    pub fn binary(&mut self) -> Result<&'a [u8]> {
        self.expect(self.kind == BINARY)?;
        let length = take_varint(&mut self.rest)?;
        self.take(length as usize)
    }

    /// `read` gets each field's id, and must read or skip its value.
    pub fn fields(&mut self, mut read: impl FnMut(&mut Self, i64) -> Result<()>) -> Result<()> {
        self.expect(self.kind == STRUCT)?;
        let mut id = 0i64;
        loop {
            let head = self.take(1)?[0];
            if head == 0 {
                return Ok(());
            }
            self.kind = I16;
            id = if head >> 4 == 0 { self.integer()? } else { id.wrapping_add((head >> 4).into()) };
            self.kind = head & 0xf;
            read(self, id)?;
        }
    }

    /// `read` must read or skip each element.
    pub fn list(&mut self, mut read: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.expect(matches!(self.kind, LIST | SET))?;
        let head = self.take(1)?[0];
        let count = if head >> 4 == 15 { take_varint(&mut self.rest)? } else { (head >> 4).into() };
        (0..count).try_for_each(|_| read(self.element(head & 0xf)))
    }

    pub fn skip(&mut self) -> Result<()> {
        self.depth += 1;
        self.expect(self.depth <= MAX_DEPTH)?;
        match self.kind {
            TRUE | FALSE => Ok(()),
            BYTE => self.take(1).map(drop),
            I16..=I64 => self.integer().map(drop),
            DOUBLE => self.take(8).map(drop),
            UUID => self.take(16).map(drop),
            BINARY => self.binary().map(drop),
            LIST | SET => self.list(Self::skip),
            MAP => self.skip_map(),
            _ => self.fields(|field, _| field.skip()),
        }?;
        self.depth -= 1;
        Ok(())
    }

    fn skip_map(&mut self) -> Result<()> {
        let count = take_varint(&mut self.rest)?;
        let kinds = if count > 0 { self.take(1)?[0] } else { 0 };
        (0..count).try_for_each(|_| {
            self.element(kinds >> 4).skip()?;
            self.element(kinds & 0xf).skip()
        })
    }

    /// A boolean takes a byte of its own only in a collection.
    fn element(&mut self, kind: u8) -> &mut Self {
        self.kind = if matches!(kind, TRUE | FALSE) { BYTE } else { kind };
        self
    }

    fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..count).ok_or(Damaged)
    }

    fn expect(&self, holds: bool) -> Result<()> {
        if holds { Ok(()) } else { Err(Damaged) }
    }
}
