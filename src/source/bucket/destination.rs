//! Copies objects to `move_to` or `rejected_to`, and checks that each copy is complete.

use std::io;
use std::sync::Arc;

use object_store::{ObjectStoreExt, PutMode};

use super::client::{BucketClient, ObjectInfo, name};
use super::error::explain;
use super::object::Object;
use super::upload::upload;
use super::version::Version;
use crate::record::{FileId, ReadAt};
use crate::source::remote::RUNTIME;
use crate::source::{ErrorCause, report, with_id};

/// A server's own copy of more takes long enough to time out, and S3 refuses one over 5 GiB.
const MAX_BYTES_COPIED_BY_SERVER: u64 = 1 << 30;
const CHECKSUM_BLOCK_BYTES: usize = 64 << 10;

/// A folder that objects are moved to.
pub struct MoveDestination {
    client: Arc<BucketClient>,
    /// Empty, or ends with a slash.
    folder: String,
}

impl MoveDestination {
    pub fn new(client: Arc<BucketClient>, folder: &str) -> Self {
        let slash = if folder.is_empty() || folder.ends_with('/') { "" } else { "/" };
        Self { client, folder: format!("{folder}{slash}") }
    }

    /// Every move asks whether a name is free, so this asks about one that is.
    pub fn check(&self) -> io::Result<()> {
        self.find(&format!("{}tailsift-check-{:016x}", self.folder, fastrand::u64(..))).map(drop)
    }

    /// Without the permission to list, S3 answers 403 for a key that does not exist. That must not
    /// pass for a free name: it is also the answer for an object that may be overwritten but not
    /// read.
    fn find(&self, key: &str) -> io::Result<Option<ObjectInfo>> {
        self.client.head(key).map_err(|error| {
            if ErrorCause::of(&error) != ErrorCause::Denied {
                return error;
            }
            let reason = format!(
                "cannot tell whether a name in {} is free: {error}; a move needs the permissions \
                 to get and to list, which in S3 are s3:GetObject and s3:ListBucket",
                self.client.path(&self.folder)
            );
            ErrorCause::Denied.error(reason)
        })
    }

    /// Copies an object, and gives the key of the copy.
    pub fn receive(
        &self,
        from: &Arc<BucketClient>,
        key: &str,
        version: Version,
        relative: &str,
        id: FileId,
    ) -> io::Result<String> {
        let is_same_bucket = Arc::ptr_eq(from, &self.client);
        let size = version.meta.size;
        let original = || Object::open(from.clone(), key, version);
        let mut to = format!("{}{relative}", self.folder);
        if is_same_bucket && to == key {
            return Err(io::Error::other(
                "the object is already in the folder that it is to move to",
            ));
        }
        // An earlier attempt may have got this far. Azure gives a copy an ETag of its own, and so
        // does S3 to one that is encrypted or uploaded in parts.
        let is_copy = |key: &str, existing: Version| -> io::Result<bool> {
            let copy = || Object::open(self.client.clone(), key, existing);
            Ok(existing.meta.version == version.meta.version
                || existing.meta.size == size && checksum(original()?)? == checksum(copy()?)?)
        };
        for name in [to.clone(), with_id(&to, id)] {
            to = name;
            match self.find_complete(&to)? {
                Some(existing) if is_copy(&to, existing)? => return Ok(to),
                Some(_) => {}
                None => break,
            }
        }
        if is_same_bucket && size <= MAX_BYTES_COPIED_BY_SERVER {
            self.client.copy(key, &to)?;
        } else {
            upload(&self.client, &original()?, size, &to, PutMode::Overwrite)?;
        }
        match self.find_complete(&to)? {
            Some(copy) if copy.meta.size == size => Ok(to),
            _ => Err(io::Error::other(format!("its copy {} is incomplete", self.client.path(&to)))),
        }
    }

    pub fn put_report(&self, copy: &str, id: FileId, report: &[u8]) -> io::Result<()> {
        let may_replace = |key: &str| match self.find_complete(key)? {
            Some(found) => report::is_report(key, &Object::open(self.client.clone(), key, found)?),
            None => Ok(true),
        };
        let key = name(&report::path_for(copy, id, may_replace)?)?;
        RUNTIME
            .block_on(self.client.store.put(&key, report.to_vec().into()))
            .map(drop)
            .map_err(explain)
    }

    /// Azure may answer before it has copied. Until then, the copy cannot be judged.
    fn find_complete(&self, key: &str) -> io::Result<Option<Version>> {
        match self.find(key)? {
            Some(info) if info.blob.is_copy_pending => {
                Err(io::Error::other(format!("{} is still being copied", self.client.path(key))))
            }
            found => Ok(found.map(|info| info.version)),
        }
    }
}

/// It closes the object: a thread that held one open while it opened another could wait for ever
/// for room in memory.
fn checksum(object: Object) -> io::Result<u64> {
    let mut digest = crc_fast::Digest::new(crc_fast::CrcAlgorithm::Crc64Nvme);
    let mut block = vec![0; CHECKSUM_BLOCK_BYTES];
    loop {
        match object.read_at(&mut block, digest.get_amount())? {
            0 => return Ok(digest.finalize()),
            count => digest.update(&block[..count]),
        }
    }
}
