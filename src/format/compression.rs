//! gzip and zstd, known by their first bytes and read one member at a time.

use std::io::{self, BufRead, Read};

/// zstd needs its whole window in memory: 128 MiB at most.
const MAX_WINDOW_LOG: u32 = 27;

/// A compression format that tailsift reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    pub const MAGIC_BYTES: usize = 4;
    const EXTENSIONS: [&str; 4] = ["gz", "gzip", "zst", "zstd"];

    pub fn of(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    /// Whether a file of only these bytes may yet turn out to be compressed.
    pub fn may_follow(head: &[u8]) -> bool {
        head == [0x1f] || head.len() < Self::MAGIC_BYTES && [0x28, 0xb5, 0x2f].starts_with(head)
    }

    /// `name` without its compression suffix, if it has one.
    pub fn strip_extension(name: &str) -> Option<&str> {
        let (stem, extension) = name.rsplit_once('.')?;
        Self::EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(extension)).then_some(stem)
    }

    /// Decompresses one member, and takes no byte after it from `stored`.
    pub fn member<'a>(
        self,
        stored: impl BufRead + Send + 'a,
    ) -> io::Result<Box<dyn Read + Send + 'a>> {
        Ok(match self {
            Self::Gzip => Box::new(flate2::bufread::GzDecoder::new(stored)),
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(stored)?.single_frame();
                decoder.window_log_max(MAX_WINDOW_LOG)?;
                Box::new(decoder)
            }
        })
    }

    /// Says what is wrong with a member that could not be decompressed.
    pub fn explain(self, error: &io::Error) -> String {
        if error.to_string().contains("too much memory") {
            let limit = 1 << (MAX_WINDOW_LOG - 20);
            format!("the zstd window is over {limit} MiB, which is the limit")
        } else {
            format!("the {self} data is damaged: {error}")
        }
    }
}
