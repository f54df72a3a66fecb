//! The members of a tar archive.

use std::io::{self, Read};

use anyhow::{Context, bail, ensure};
use foldhash::HashSet;
use tar::{Archive, EntryType};

use super::blob::{Blob, BlobReader};
use super::members::member_path;
use super::walk::Walk;

const BLOCK_BYTES: u64 = 512;
/// The library reads a long name or a list of attributes whole, however long it claims to be.
const MAX_HEADER_BYTES: u64 = 1 << 20;
const CUT_SHORT: &str = "the tar archive ends too early";

pub fn visit(walk: &mut Walk, blob: &Blob) -> anyhow::Result<()> {
    let (mut start, mut number, mut names) = (0, 0, HashSet::default());
    while let Some(member) = Member::at(blob, start)? {
        walk.count_members(1)?;
        let data = blob.slice(member.start, member.size).context(CUT_SHORT)?;
        if matches!(member.kind, EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse)
        {
            let path = member_path(&member.name)?;
            // `tar -r` and `tar -u` add a new version of a file, and leave the old one in.
            let is_new = names.insert(crc_fast::crc64_nvme(path.as_bytes()));
            if walk.wants(number, &path)? {
                ensure!(is_new, "two members of the tar archive have the same name, {path}");
                walk.visit_member(number, path, |_| match member.kind {
                    EntryType::GNUSparse => bail!("it is a sparse file; pack it without --sparse"),
                    _ => Ok(data),
                })?;
            }
        }
        (start, number) = ((member.start + member.size).next_multiple_of(BLOCK_BYTES), number + 1);
    }
    // Without the block of zeros that ends it, it may have been cut between two members.
    let end = blob.slice(start, blob.size.saturating_sub(start));
    let end = end.filter(|end| end.size >= BLOCK_BYTES).context(CUT_SHORT)?;
    for byte in end.reader().bytes() {
        ensure!(
            byte? == 0,
            "the tar archive has data after its end; it is damaged, or several were joined"
        );
    }
    Ok(())
}

struct Member {
    name: String,
    kind: EntryType,
    /// Where its bytes are in the archive.
    start: u64,
    size: u64,
}

impl Member {
    /// The member whose headers begin at `offset`. Nothing at the end.
    fn at(blob: &Blob, offset: u64) -> anyhow::Result<Option<Self>> {
        let rest = blob.slice(offset, blob.size.saturating_sub(offset)).context(CUT_SHORT)?;
        let mut archive: Archive<io::Take<BlobReader>> =
            Archive::new(rest.unbuffered().take(MAX_HEADER_BYTES));
        // The library's message would quote the bytes, which may be a record's.
        let entry = archive
            .entries()?
            .next()
            .transpose()
            .ok()
            .context("the tar archive is damaged or cut short")?;
        Ok(entry.map(|entry| Self {
            name: String::from_utf8_lossy(&entry.path_bytes()).into(),
            kind: entry.header().entry_type(),
            start: offset + entry.raw_file_position(),
            size: entry.size(),
        }))
    }
}
