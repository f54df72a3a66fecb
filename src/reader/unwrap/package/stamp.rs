//! Identifies a package after a change of the settings that its content depends on.

use crc_fast::{CrcAlgorithm, Digest};

use crate::reader::ReadError;
use crate::reader::unwrap::Snapshot;
use crate::record::{Bookmark, PackageStamp};

/// Most formats end with checksums or statistics of all that is in the file.
const END_BYTES: u64 = 16 << 10;

/// The stamp for a reading that goes on from `read`. A stream gets none.
pub fn stamp(snapshot: &Snapshot, read: &Bookmark) -> Result<Option<PackageStamp>, ReadError> {
    if snapshot.size == u64::MAX {
        return Ok(None);
    }
    let (settings, columns) =
        (Some(snapshot.unpacking.digest()), Some(snapshot.unpacking.columns.digest()));
    let old = read.stamp.unwrap_or(PackageStamp { settings, ..PackageStamp::default() });
    Ok(Some(PackageStamp {
        settings: settings.filter(|_| old.settings == settings),
        columns: columns.filter(|_| old.columns == columns || !old.has_parquet),
        ends: ends(snapshot)?,
        ..old
    }))
}

/// Whether `read` is of a package whose content the present settings may not give again.
pub fn has_other_settings(snapshot: &Snapshot, read: &Bookmark) -> bool {
    read.stamp.is_some_and(|stamp| {
        stamp.settings != Some(snapshot.unpacking.digest())
            || stamp.has_parquet && stamp.columns != Some(snapshot.unpacking.columns.digest())
    })
}

/// Whether the settings have changed, and the file's size and its first and last bytes have not.
pub fn is_known_by_stamp(snapshot: &Snapshot, read: &Bookmark) -> Result<bool, ReadError> {
    match read.stamp {
        Some(stamp) if has_other_settings(snapshot, read) => Ok(stamp.ends == ends(snapshot)?),
        _ => Ok(false),
    }
}

fn ends(snapshot: &Snapshot) -> Result<u64, ReadError> {
    let mut digest = Digest::new(CrcAlgorithm::Crc64Nvme);
    digest.update(&snapshot.size.to_le_bytes());
    let mut bytes = vec![0; snapshot.size.min(END_BYTES) as usize];
    for offset in [0, snapshot.size - bytes.len() as u64] {
        snapshot.read_range(&mut bytes, offset)?;
        digest.update(&bytes);
    }
    Ok(digest.finalize())
}
