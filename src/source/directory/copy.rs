//! Copies a file to another file system, for a move that a rename cannot do.

use std::fs::{File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use rustix::fs::OFlags;

use super::folder::Folder;
use crate::record::FileId;
use crate::source::ASIDE_PREFIX;

/// The copy has its name only once it is whole and on the disk.
pub fn copy_file(mut original: File, to: &Folder, to_name: &str, id: FileId) -> io::Result<()> {
    // A fixed name lets the next try reuse what a crash has left.
    let temporary = format!("{ASIDE_PREFIX}{id}.copy");
    let mut copy = to.open(&temporary, OFlags::WRONLY | OFlags::CREATE | OFlags::NONBLOCK)?;
    // A daemon that has lost its lane may still be copying, or may just have renamed this file.
    let is_locked = matches!(copy.try_lock(), Err(std::fs::TryLockError::WouldBlock));
    if is_locked || to.metadata(&temporary)?.ino() != copy.metadata()?.ino() {
        return Err(io::Error::other("another process is moving it"));
    }
    let mut fill = || {
        let metadata = original.metadata()?;
        copy.set_len(0)?;
        io::copy(&mut original, &mut copy)?;
        copy.set_modified(metadata.modified()?)?;
        // The copy belongs to this process, so it must not get a set-user-ID bit.
        copy.set_permissions(Permissions::from_mode(metadata.mode() & 0o777))?;
        copy.sync_all()
    };
    match fill().and_then(|()| to.move_to(&temporary, to, to_name, id)) {
        Ok(()) => to.sync(),
        // The name with the id is taken only if a crash came just after an earlier copy.
        Err(error) if error.kind() == ErrorKind::AlreadyExists => to.remove(&temporary),
        // A partial copy would keep a full disk full.
        Err(error) => to.remove(&temporary).and(Err(error)),
    }
}
