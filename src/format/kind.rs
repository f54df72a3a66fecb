//! The kinds of file that are not plain text, known by their first bytes.

use encoding_rs::Encoding;

use super::detect::{is_html, is_xml, last_extension};
use super::{CodeUnits, Compression, Unpacking};

/// What a file or a member of an archive is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileKind {
    /// Anything else. Detection refuses what is not text after all.
    Text,
    Compressed(Compression),
    /// An archive, or a workbook in xlsx or ods.
    Zip,
    Tar,
    OpenPgp,
    /// A workbook in xls, or one with a password.
    CompoundFile,
    Parquet,
    Avro,
    Xml,
}

impl FileKind {
    /// How many of its first bytes tell a file's kind.
    pub const HEAD_BYTES: usize = 4096;

    pub fn of(head: &[u8], path: &str, settings: &Unpacking) -> Self {
        match head {
            _ if let Some(compression) = Compression::of(head) => Self::Compressed(compression),
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] | [b'P', b'K', 7, 8, ..] => Self::Zip,
            [0xd0, 0xcf, 0x11, 0xe0, 0xa1, 0xb1, 0x1a, 0xe1, ..] => Self::CompoundFile,
            // A page's header or the footer follows, and neither begins with text.
            [b'P', b'A', b'R', b'1', 0x15, ..] | [b'P', b'A', b'R', b'E', 0..0x20, ..]
                if !head[4].is_ascii_whitespace() =>
            {
                Self::Parquet
            }
            // An encrypted page begins with its length.
            [b'P', b'A', b'R', b'1' | b'E', _, _, 0, 0, ..] => Self::Parquet,
            [b'O', b'b', b'j', 1, ..] => Self::Avro,
            _ if is_tar(head) => Self::Tar,
            _ if is_encrypted(head) => Self::OpenPgp,
            _ if settings.reads_xml && is_xml_file(head, path) => Self::Xml,
            _ => Self::Text,
        }
    }
}

/// The oldest kind of tar has no signature, but every header has a checksum.
fn is_tar(head: &[u8]) -> bool {
    let Some(block) = head.get(..512).filter(|block| block.contains(&0)) else { return false };
    let written = tar::Header::from_byte_slice(block);
    let mut computed = written.clone();
    computed.set_cksum();
    written.cksum().is_ok_and(|sum| computed.cksum().is_ok_and(|computed| computed == sum))
}

/// An encrypted message begins with a packet that holds a session key: its tag, its length, and
/// then a version, which is a byte that text does not have.
fn is_encrypted(head: &[u8]) -> bool {
    let version_at = match head {
        [0x84 | 0x8c, ..] | [0xc1 | 0xc3, 0..192, ..] => 2,
        [0x85 | 0x8d, ..] | [0xc1 | 0xc3, 192..224, ..] => 3,
        _ => {
            let text = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head);
            return text.trim_ascii_start().starts_with(b"-----BEGIN PGP MESSAGE-----");
        }
    };
    matches!(head.get(version_at), Some(3..=6))
}

/// A log of XML fragments is no document, and is followed line by line.
fn is_xml_file(head: &[u8], path: &str) -> bool {
    let (encoding, bom_bytes) = Encoding::for_bom(head).unwrap_or((encoding_rs::UTF_8, 0));
    let units = CodeUnits::of(&head[bom_bytes..], encoding).bytes;
    let content = units.trim_ascii_start();
    content.starts_with(b"<")
        && !is_html(content)
        && match last_extension(path).as_str() {
            "xml" => true,
            "log" => false,
            _ => is_xml(content),
        }
}
