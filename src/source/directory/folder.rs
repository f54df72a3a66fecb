//! An open folder. Every call names one entry in it and follows no link, so the kernel keeps
//! reads, renames and deletions inside, whatever an uploader does to the names meanwhile.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::path::Path;

use cap_primitives::ambient_authority;
use cap_primitives::fs::{DirEntry, open_ambient_dir, open_dir_nofollow};
use rustix::fs::{AtFlags, Mode, OFlags, RenameFlags};
use rustix::io::Errno;

use crate::record::FileId;
use crate::source::names::{to_path, to_text};
use crate::source::with_id;

/// A handle on an open folder.
pub struct Folder(File);

impl Folder {
    /// For a path that the operator chose. Its links are followed.
    pub fn open_trusted(path: &Path) -> io::Result<Self> {
        open_ambient_dir(path, ambient_authority()).map(Self)
    }

    pub fn subfolder(&self, name: &str) -> io::Result<Self> {
        open_dir_nofollow(&self.0, &to_path(name)).map(Self)
    }

    pub fn create_subfolder(&self, name: &str) -> io::Result<Self> {
        match rustix::fs::mkdirat(&self.0, to_path(name), Mode::from(0o777)) {
            Ok(()) | Err(Errno::EXIST) => self.subfolder(name),
            Err(error) => Err(error.into()),
        }
    }

    pub fn own_metadata(&self) -> io::Result<Metadata> {
        self.0.metadata()
    }

    /// Of a link itself, not of its target.
    pub fn metadata(&self, name: &str) -> io::Result<Metadata> {
        self.open(name, OFlags::PATH)?.metadata()
    }

    pub fn open(&self, name: &str, flags: OFlags) -> io::Result<File> {
        let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        Ok(rustix::fs::openat(&self.0, to_path(name), flags, Mode::from(0o600))?.into())
    }

    pub fn names(&self) -> io::Result<Vec<String>> {
        self.names_where(|_| true)
    }

    pub fn subfolder_names(&self) -> io::Result<Vec<String>> {
        self.names_where(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
    }

    fn names_where(&self, is_wanted: fn(&DirEntry) -> bool) -> io::Result<Vec<String>> {
        let entries = cap_primitives::fs::read_base_dir(&self.0)?;
        let wanted = entries.filter(|entry| entry.as_ref().map_or(true, is_wanted));
        wanted.map(|entry| Ok(to_text(entry?.file_name().as_ref()).into())).collect()
    }

    pub fn remove(&self, name: &str) -> io::Result<()> {
        Ok(rustix::fs::unlinkat(&self.0, to_path(name), AtFlags::empty())?)
    }

    /// Fails with `AlreadyExists` rather than overwrite.
    pub fn rename(&self, name: &str, to_folder: &Self, to_name: &str) -> io::Result<()> {
        let (from, to) = (to_path(name), to_path(to_name));
        match rustix::fs::renameat_with(&self.0, &from, &to_folder.0, &to, RenameFlags::NOREPLACE) {
            // Network file systems lack the flag.
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => match to_folder.metadata(to_name) {
                Ok(_) => Err(ErrorKind::AlreadyExists.into()),
                Err(_) => Ok(rustix::fs::renameat(&self.0, &from, &to_folder.0, &to)?),
            },
            other => Ok(other?),
        }
    }

    /// Renames a file to `to_name`, or to that name with its id if the name is taken.
    pub fn move_to(&self, name: &str, to: &Self, to_name: &str, id: FileId) -> io::Result<()> {
        match self.rename(name, to, to_name) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                self.rename(name, to, &with_id(to_name, id))
            }
            other => other,
        }
    }

    pub fn sync(&self) -> io::Result<()> {
        self.open(".", OFlags::RDONLY)?.sync_all()
    }
}

pub fn is_absence(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
        || error.raw_os_error() == Some(libc::ELOOP)
}

pub fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    result.map(Some).or_else(|error| if is_absence(&error) { Ok(None) } else { Err(error) })
}
