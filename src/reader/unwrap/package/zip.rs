//! The members of a zip archive. The library reads the directory, and the members are decompressed
//! here, since each is read twice and may be read in pieces.

use std::io::{self, BufReader, Read, Seek, SeekFrom};

use anyhow::{Context, anyhow, bail, ensure};
use zip::{CompressionMethod, ZipArchive};

use super::blob::{Blob, BlobReader};
use super::decoded::Opener;
use super::members::member_path;
use super::walk::Walk;
use crate::format::Compression;

/// The library keeps the whole directory in memory, at several times its size.
const MAX_DIRECTORY_BYTES: u64 = 32 << 20;
const DAMAGED: &str = "the zip archive is damaged or cut short";

pub fn visit(walk: &mut Walk, blob: &Blob) -> anyhow::Result<()> {
    ensure!(
        blob.head(4)? != b"PK\x07\x08",
        "the file is a part of a split zip archive; deliver it as one file"
    );
    let archive = open(blob)?;
    // The library reads the last of several archives that were joined.
    ensure!(
        archive.offset() == 0,
        "the file has other data before its zip archive; deliver each archive as a file"
    );
    let has = |name| archive.index_for_name(name).is_some();
    let is_open_document = has("mimetype") && (has("content.xml") || has("encrypted-package"));
    if has("xl/workbook.xml") || has("xl/workbook.bin") || is_open_document {
        let size = archive.decompressed_size().and_then(|size| u64::try_from(size).ok());
        walk.check_expansion(size.unwrap_or(0))?;
        return walk.send_workbook(blob);
    }
    ensure!(!has("[Content_Types].xml"), "the file is an Office document, but not a workbook");
    ensure!(!archive.has_duplicate_names(), "two members of the zip archive have the same name");
    walk.count_members(archive.len() as u64)?;

    // What the directory shows to be wrong is found before any record is sent.
    let (mut wanted, mut size) = (Vec::new(), 0u64);
    for index in 0..archive.len() {
        let entry = archive.by_index_data(index)?;
        if entry.is_file() {
            let path = member_path(&entry.name()?)?;
            if walk.wants(index as u32, &path)? {
                ensure!(
                    !entry.encrypted(),
                    "the member {path} has a password, and tailsift does not open such archives; \
                     have the file encrypted with OpenPGP"
                );
                size = size.saturating_add(entry.size());
                wanted.push((index, path));
            }
        }
    }
    walk.check_expansion(size)?;
    for (index, path) in wanted {
        walk.visit_member(index as u32, path, |walk| member(walk, blob, &archive, index))?;
    }
    Ok(())
}

pub fn open(blob: &Blob) -> anyhow::Result<ZipArchive<impl Read + Seek + use<>>> {
    let reader = BufReader::new(Metered { reader: blob.unbuffered(), left: MAX_DIRECTORY_BYTES });
    ZipArchive::new(reader).map_err(|error| match error {
        zip::result::ZipError::Io(error) if error.kind() == io::ErrorKind::FileTooLarge => anyhow!(
            "{DAMAGED}, or its directory is over {} MiB, which is the limit",
            MAX_DIRECTORY_BYTES >> 20
        ),
        error => anyhow!("{DAMAGED} ({error}); deliver it again"),
    })
}

/// The bytes of a member, once they have passed their checksum.
fn member(
    walk: &mut Walk,
    blob: &Blob,
    archive: &ZipArchive<impl Read + Seek>,
    index: usize,
) -> anyhow::Result<Blob> {
    let entry = archive.by_index_data(index)?;
    let (method, size, checksum) = (entry.compression(), entry.size(), entry.crc32());
    let stored = data_start(blob, entry.header_start())
        .and_then(|start| blob.slice(start, entry.compressed_size()));
    let stored = stored.context(DAMAGED)?;
    let mut found = flate2::Crc::new();
    let open = opener(&stored, method, size)?;
    let bytes = walk.decode(&stored, open, |bytes| found.update(bytes));
    let bytes = bytes.map_err(|error| {
        if error.is::<io::Error>() { error.context("it is damaged") } else { error }
    })?;
    ensure!(bytes.size == size && found.sum() == checksum, "it is damaged: its checksum is wrong");
    Ok(if method == CompressionMethod::STORE { stored } else { bytes })
}

/// A member's bytes follow its own header, which ends with the lengths of two fields and the fields.
pub fn data_start(blob: &Blob, header_start: u64) -> Option<u64> {
    const FIXED_BYTES: u64 = 30;
    let header = blob.slice(header_start, FIXED_BYTES)?.head(FIXED_BYTES as usize).ok()?;
    let [b'P', b'K', 3, 4, .., a, b, c, d] = header[..] else { return None };
    Some(
        header_start
            + FIXED_BYTES
            + u64::from(u16::from_le_bytes([a, b]))
            + u64::from(u16::from_le_bytes([c, d])),
    )
}

/// A member that has more than its declared `size` gives one byte more, and no others.
pub fn opener(stored: &Blob, method: CompressionMethod, size: u64) -> anyhow::Result<Opener> {
    type Decode = fn(BufReader<BlobReader>) -> io::Result<Box<dyn Read + Send>>;
    let decode: Decode = match method {
        CompressionMethod::STORE => |stored| Ok(Box::new(stored)),
        CompressionMethod::DEFLATE => {
            |stored| Ok(Box::new(flate2::bufread::DeflateDecoder::new(stored)))
        }
        // Windows uses it for large files.
        CompressionMethod::DEFLATE64 => {
            |stored| Ok(Box::new(deflate64::Deflate64Decoder::with_buffer(stored)))
        }
        CompressionMethod::BZIP2 => |stored| Ok(Box::new(Compression::Bzip2.member(stored)?)),
        CompressionMethod::XZ => |stored| Ok(Box::new(Compression::Xz.member(stored)?)),
        CompressionMethod::ZSTD => |stored| Ok(Box::new(Compression::Zstd.members(stored)?)),
        _ => bail!("it is compressed with a method that tailsift does not read; use deflate"),
    };
    let stored = stored.clone();
    Ok(Box::new(move || Ok(Box::new(decode(stored.reader())?.take(size.saturating_add(1))))))
}

/// A reader that fails once it has given a number of bytes.
struct Metered {
    reader: BlobReader,
    left: u64,
}

impl Read for Metered {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.left = self.left.checked_sub(count as u64).ok_or(io::ErrorKind::FileTooLarge)?;
        Ok(count)
    }
}

impl Seek for Metered {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.reader.seek(to)
    }
}
