//! One version of an object.
//!
//! An append blob gets a new version with each append. It counts as the same object for as long as
//! it only grows.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use tokio::sync::OwnedSemaphorePermit;

use super::client::{BucketClient, SMALL_FILE_BYTES, changed};
use super::version::Version;
use crate::source::remote::{Download, Fetch, HEAD_BYTES, RUNTIME, RangeReader};
use crate::source::{FileMeta, SourceFile, Writers};

/// An open object.
pub type Object = RangeReader<ObjectVersion>;

/// The version of an object that was listed.
pub struct ObjectVersion {
    client: Arc<BucketClient>,
    key: Arc<str>,
    listed: Version,
    /// How far it can be read: the listed size, until `meta` finds that an append blob has grown.
    size: AtomicU64,
    _memory: OwnedSemaphorePermit,
}

/// An append blob's head is always short, because it is fetched again whenever the blob has grown.
fn head_bytes(Version { meta, capabilities }: Version) -> u64 {
    let is_small = meta.size <= SMALL_FILE_BYTES && capabilities.appears_whole;
    if is_small { meta.size } else { meta.size.min(HEAD_BYTES) }
}

impl Object {
    pub fn open(client: Arc<BucketClient>, key: &str, listed: Version) -> io::Result<Self> {
        // No download will show that an empty object has been overwritten since it was listed.
        if listed.meta.size == 0
            && client.head(key)?.is_some_and(|info| !info.continues(listed.meta))
        {
            return Err(changed());
        }
        let memory = client.memory.clone().acquire_many_owned(head_bytes(listed) as u32);
        let memory = RUNTIME.block_on(memory).expect("the semaphore is never closed");
        let size = listed.meta.size.into();
        Ok(Self::new(ObjectVersion { client, key: key.into(), listed, size, _memory: memory }))
    }
}

impl Fetch for ObjectVersion {
    /// The usual size of an upload's parts. A range that straddles two can cost a server twice as
    /// much.
    const RANGE_BYTES: u64 = 8 << 20;

    fn size(&self) -> u64 {
        self.size.load(Ordering::Relaxed)
    }

    fn head_bytes(&self) -> u64 {
        head_bytes(self.listed)
    }

    fn compares_head(&self) -> bool {
        !self.listed.capabilities.appears_whole
    }

    /// If the object has a later version by then, it must still begin with `expected_head`. Its
    /// creation time alone does not show that it was never replaced.
    fn fetch(&self, range: Range<u64>, expected_head: Option<Bytes>) -> Download {
        let (client, key, listed) = (self.client.clone(), self.key.clone(), self.listed);
        RUNTIME.spawn(async move {
            let (bytes, current) = client.fetch(&key, listed, range).await?;
            if let Some(expected) = expected_head
                && current.version != listed.meta.version
            {
                let (head, _) = client.fetch(&key, listed, 0..expected.len() as u64).await?;
                if head != expected {
                    return Err(changed());
                }
            }
            Ok(bytes)
        })
    }
}

impl SourceFile for Object {
    /// Fails with `ErrorCause::Gone` once an object that could still change is replaced or deleted.
    fn meta(&self) -> io::Result<FileMeta> {
        let ObjectVersion { client, key, listed, size, .. } = &self.remote;
        if listed.capabilities.appears_whole {
            return Ok(listed.meta);
        }
        let info = client.head(key)?.filter(|info| info.continues(listed.meta));
        let current = info.ok_or_else(changed)?.version.meta;
        if current.size < size.fetch_max(current.size, Ordering::Relaxed) {
            return Err(changed());
        }
        Ok(current)
    }

    fn writers(&self) -> Writers {
        if self.remote.listed.capabilities.appears_whole { Writers::None } else { Writers::Unknown }
    }
}
