//! The text of an XML file in UTF-8, whatever its encoding is.

use std::io::{self, BufRead, BufReader, Read};

use anyhow::anyhow;
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use quick_xml::encoding::{DetectedEncoding, detect_encoding};
use quick_xml::events::Event;

use crate::format::FileKind;
use crate::reader::unwrap::package::blob::{Blob, BlobReader};
use crate::text::quote;

/// The parser holds each text, tag or comment whole.
const MAX_EVENT_BYTES: u64 = 32 << 20;
const CHUNK_BYTES: usize = 32 << 10;

/// A reader that knows its line. It gives all the text before an invalid byte, which quick-xml's
/// own decoder does not.
pub struct Source {
    stored: BufReader<BlobReader>,
    decoder: Decoder,
    /// What follows the chunk. It is `OutputFull` while there may be more text.
    rest: DecoderResult,
    chunk: Box<[u8]>,
    unread: std::ops::Range<usize>,
    lines_before_chunk: u64,
    /// How much has been decoded since the parser gave its last event.
    pub event_bytes: u64,
    /// Why a read failed, if the file's content is the cause.
    pub refusal: Option<String>,
}

impl Source {
    pub fn new(blob: &Blob) -> anyhow::Result<Self> {
        let encoding = encoding_of(&blob.head(FileKind::HEAD_BYTES)?)?;
        Ok(Self {
            stored: blob.reader(),
            decoder: encoding.new_decoder_with_bom_removal(),
            rest: DecoderResult::OutputFull,
            chunk: vec![0; CHUNK_BYTES].into(),
            unread: 0..0,
            lines_before_chunk: 0,
            event_bytes: 0,
            refusal: None,
        })
    }

    /// The line of the next character, from 1.
    pub fn line(&self) -> u64 {
        let read = &self.chunk[..self.unread.start];
        self.lines_before_chunk + memchr::memchr_iter(b'\n', read).count() as u64 + 1
    }

    #[cold]
    fn decode_chunk(&mut self) -> io::Result<()> {
        (self.lines_before_chunk, self.unread) = (self.line() - 1, 0..0);
        if self.event_bytes > MAX_EVENT_BYTES {
            let limit = MAX_EVENT_BYTES >> 20;
            return self.refuse(format!(
                "a text, a tag or a comment is over {limit} MiB, which is the limit"
            ));
        }
        while self.unread.is_empty() && self.rest == DecoderResult::OutputFull {
            let bytes = self.stored.fill_buf()?;
            let is_last = bytes.is_empty();
            let (result, read, written) =
                self.decoder.decode_to_utf8_without_replacement(bytes, &mut self.chunk, is_last);
            self.stored.consume(read);
            self.unread = 0..written;
            self.event_bytes += written as u64;
            if is_last || result != DecoderResult::InputEmpty {
                self.rest = result;
            }
        }
        if self.unread.is_empty() && self.rest != DecoderResult::InputEmpty {
            let encoding = self.decoder.encoding().name();
            return self.refuse(format!(
                "the text is not valid {encoding}; the file must name its encoding, as in \
                 <?xml version=\"1.0\" encoding=\"windows-1252\"?>"
            ));
        }
        Ok(())
    }

    fn refuse(&mut self, reason: String) -> io::Result<()> {
        self.refusal = Some(reason);
        Err(io::ErrorKind::Other.into())
    }
}

fn encoding_of(head: &[u8]) -> anyhow::Result<&'static Encoding> {
    match detect_encoding(head) {
        None | Some(DetectedEncoding::AsciiCompatible) => {}
        Some(detected) => return Ok(detected.encoding()),
    }
    let head = String::from_utf8_lossy(head.trim_ascii_start());
    let Ok(Event::Decl(declaration)) = quick_xml::Reader::from_str(&head).read_event() else {
        return Ok(UTF_8);
    };
    let Some(Ok(label)) = declaration.encoding() else { return Ok(UTF_8) };
    // A declaration that could be read as ASCII is not UTF-16, though .NET often says so.
    Encoding::for_label_no_replacement(label.as_bytes()).map(Encoding::output_encoding).ok_or_else(
        || anyhow!("it declares the encoding {}, which tailsift does not know", quote(&label)),
    )
}

impl BufRead for Source {
    #[inline(always)]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.unread.is_empty() {
            self.decode_chunk()?;
        }
        Ok(&self.chunk[self.unread.clone()])
    }

    #[inline(always)]
    fn consume(&mut self, count: usize) {
        self.unread.start += count;
    }
}

impl Read for Source {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}
