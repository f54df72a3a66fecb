//! Compression formats, known by their first bytes and read one member at a time.

use std::io::{self, BufRead, Read};

use liblzma::bufread::XzDecoder;

/// zstd and xz need their whole window in memory: 128 MiB at most.
const MAX_WINDOW_LOG: u32 = 27;
/// gzip can reach about this ratio. A few bytes of bzip2 could otherwise keep a reader busy for days.
const MAX_RATIO: u64 = 1100;
const BYTES_WITHOUT_RATIO: u64 = 256 << 20;

/// A compression format that tailsift reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Compression {
    Gzip,
    Zstd,
    Bzip2,
    Xz,
    Lz4,
}

impl Compression {
    pub const MAGIC_BYTES: usize = 10;
    const EXTENSIONS: [&str; 7] = ["gz", "gzip", "zst", "zstd", "bz2", "xz", "lz4"];

    pub fn of(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            // Its first four bytes could be text, so the mark of a block or of the end must follow.
            [b'B', b'Z', b'h', b'1'..=b'9', rest @ ..]
                if rest.starts_with(b"1AY&SY") || rest.starts_with(b"\x17rE8P\x90") =>
            {
                Some(Self::Bzip2)
            }
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            [0x04, 0x22, 0x4d, 0x18, ..] => Some(Self::Lz4),
            _ => None,
        }
    }

    /// Whether a file of only these bytes may yet turn out to be compressed.
    pub fn may_follow(head: &[u8]) -> bool {
        let magics = [
            &b"\x1f\x8b"[..],
            b"\x28\xb5\x2f\xfd",
            b"BZh91AY&SY",
            b"\xfd7zXZ\0",
            b"\x04\x22\x4d\x18",
        ];
        magics.iter().any(|magic| head.len() < magic.len() && magic.starts_with(head))
    }

    /// `name` without its compression suffix, if it has one.
    pub fn strip_extension(name: &str) -> Option<&str> {
        let (stem, extension) = name.rsplit_once('.')?;
        Self::EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(extension)).then_some(stem)
    }

    /// Decompresses one member, and takes no byte after it from `stored`.
    pub fn member<R: BufRead>(self, stored: R) -> io::Result<Member<R>> {
        let decoder = match self {
            Self::Gzip => Decoder::Gzip(flate2::bufread::GzDecoder::new(stored)),
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(stored)?.single_frame();
                decoder.window_log_max(MAX_WINDOW_LOG)?;
                Decoder::Zstd(decoder)
            }
            Self::Bzip2 => Decoder::Bzip2(bzip2::bufread::BzDecoder::new(stored)),
            Self::Xz => {
                let stream = liblzma::stream::Stream::new_stream_decoder(1 << MAX_WINDOW_LOG, 0)?;
                Decoder::Xz(XzDecoder::new_stream(stored, stream))
            }
            Self::Lz4 => Decoder::Lz4(lz4_flex::frame::FrameDecoder::new(Unfinished(stored))),
        };
        Ok(Member { decoder: Box::new(decoder), has_ended: false })
    }

    /// Decompresses all members, one after another.
    pub fn members<R: BufRead>(self, stored: R) -> io::Result<Members<R>> {
        Ok(Members { compression: self, current: Some(self.member(stored)?) })
    }

    /// Applies the limit on one member's ratio to all members so far.
    pub fn check_ratio(self, stored: u64, decompressed: u64) -> io::Result<()> {
        match self {
            Self::Bzip2 | Self::Xz => check_ratio(stored, decompressed),
            Self::Gzip | Self::Zstd | Self::Lz4 => Ok(()),
        }
    }

    /// Says what is wrong with a member that could not be decompressed.
    pub fn explain(self, error: &io::Error) -> String {
        let text = error.to_string();
        if text.contains("too much memory") || text.contains("memory limit") {
            let limit = 1 << (MAX_WINDOW_LOG - 20);
            format!("the {self} window is over {limit} MiB, which is the limit")
        } else if error.kind() == io::ErrorKind::FileTooLarge {
            format!(
                "the {self} data expands to over {MAX_RATIO} times its size, which is the limit"
            )
        } else if error.kind() == io::ErrorKind::UnexpectedEof {
            format!("the {self} data ends too early")
        } else {
            format!("the {self} data is damaged: {error}")
        }
    }
}

/// Moves past the zeros with which tapes and some transfers pad an archive. Returns whether a
/// member follows.
pub fn skip_padding(stored: &mut impl BufRead) -> io::Result<bool> {
    loop {
        let waiting = stored.fill_buf()?;
        match waiting.iter().take_while(|&&byte| byte == 0).count() {
            0 => return Ok(!waiting.is_empty()),
            zeros => stored.consume(zeros),
        }
    }
}

/// A reader of one member's decompressed bytes.
pub struct Member<R: BufRead> {
    decoder: Box<Decoder<R>>,
    /// Some decoders would go on with the next member.
    has_ended: bool,
}

enum Decoder<R: BufRead> {
    Gzip(flate2::bufread::GzDecoder<R>),
    Zstd(zstd::Decoder<'static, R>),
    Bzip2(bzip2::bufread::BzDecoder<R>),
    Xz(XzDecoder<R>),
    Lz4(lz4_flex::frame::FrameDecoder<Unfinished<R>>),
}

impl<R: BufRead> Member<R> {
    fn into_stored(self) -> R {
        match *self.decoder {
            Decoder::Gzip(decoder) => decoder.into_inner(),
            Decoder::Zstd(decoder) => decoder.finish(),
            Decoder::Bzip2(decoder) => decoder.into_inner(),
            Decoder::Xz(decoder) => decoder.into_inner(),
            Decoder::Lz4(decoder) => decoder.into_inner().0,
        }
    }
}

impl<R: BufRead> Read for Member<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.has_ended || buffer.is_empty() {
            return Ok(0);
        }
        let (count, taken, given) = match &mut *self.decoder {
            Decoder::Gzip(decoder) => (decoder.read(buffer)?, 0, 0),
            Decoder::Zstd(decoder) => (decoder.read(buffer)?, 0, 0),
            Decoder::Bzip2(decoder) => {
                (decoder.read(buffer)?, decoder.total_in(), decoder.total_out())
            }
            Decoder::Xz(decoder) => {
                (decoder.read(buffer)?, decoder.total_in(), decoder.total_out())
            }
            Decoder::Lz4(decoder) => {
                (decoder.read(buffer).map_err(Unfinished::<R>::restore)?, 0, 0)
            }
        };
        self.has_ended = count == 0;
        check_ratio(taken, given).map(|()| count)
    }
}

fn check_ratio(stored: u64, decompressed: u64) -> io::Result<()> {
    let is_within = decompressed <= BYTES_WITHOUT_RATIO.max(stored.saturating_mul(MAX_RATIO));
    if is_within { Ok(()) } else { Err(io::ErrorKind::FileTooLarge.into()) }
}

/// The input of an lz4 frame. Its decoder takes the end of the input between two blocks for the end
/// of the frame, so that end reaches it as an error of another kind.
struct Unfinished<R>(R);

impl<R> Unfinished<R> {
    const KIND: io::ErrorKind = io::ErrorKind::WriteZero;

    fn restore(error: io::Error) -> io::Error {
        if error.kind() == Self::KIND { io::ErrorKind::UnexpectedEof.into() } else { error }
    }
}

impl<R: Read> Read for Unfinished<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if !buffer.is_empty() => Err(Self::KIND.into()),
            count => Ok(count),
        }
    }
}

/// A reader of the decompressed bytes of all members.
pub struct Members<R: BufRead> {
    compression: Compression,
    current: Option<Member<R>>,
}

impl<R: BufRead> Read for Members<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.current {
            let count = member.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            let mut stored = self.current.take().expect("it was just read").into_stored();
            if skip_padding(&mut stored)? {
                self.current = Some(self.compression.member(stored)?);
            }
        }
        Ok(0)
    }
}
