//! `after` in a bucket. Only the version that was read is deleted, and only once its copy is whole.

use std::io;
use std::sync::Arc;

use object_store::{MultipartUpload, ObjectStoreExt};

use super::Bucket;
use super::client::{Client, RUNTIME, name};
use super::failure::explain;
use super::object::Object;
use crate::record::{FileId, ReadAt};
use crate::source::{Stamp, with_id};

/// A server's own copy of more takes long enough to time out, and S3 refuses one over 5 GiB.
const MOST_BYTES_COPIED_BY_SERVER: u64 = 1 << 30;
const LEAST_PART_BYTES: u64 = 8 << 20;
const MOST_PARTS: u64 = 10_000;

/// The `move_to` folder.
pub struct Destination {
    client: Arc<Client>,
    /// Empty, or ends with a slash.
    folder: String,
}

impl Bucket {
    pub(super) fn remove(&self, path: &str, id: FileId, version: u64) -> io::Result<()> {
        let Some(object) = self.head(path)?.filter(|meta| meta.stamp.version == version) else {
            return Ok(());
        };
        let selection = self.selection_of(path);
        // The marker goes first, so that it never vouches for the next object of this name.
        let marker = match selection
            .marker
            .as_ref()
            .filter(|marker| !marker.is_common())
            .map(|marker| marker.path_for(path))
        {
            Some(marker) => self.head(&marker)?.map(|meta| (marker, meta)),
            None => None,
        };
        for (path, meta) in marker.into_iter().chain([(path.into(), object)]) {
            if let (Some(destination), Some(key), Some(relative)) =
                (&self.destination, self.client.key(&path), selection.relative(&path))
            {
                destination.receive(&self.client, key, meta.stamp, relative, id)?;
            }
            self.client.delete(&meta)?;
        }
        Ok(())
    }
}

impl Destination {
    pub fn new(client: Arc<Client>, folder: &str) -> Self {
        let slash = if folder.is_empty() || folder.ends_with('/') { "" } else { "/" };
        Self { client, folder: format!("{folder}{slash}") }
    }

    fn receive(
        &self,
        from: &Arc<Client>,
        key: &str,
        stamp: Stamp,
        relative: &str,
        id: FileId,
    ) -> io::Result<()> {
        let mut to = format!("{}{relative}", self.folder);
        if Arc::ptr_eq(from, &self.client) && to == key {
            return Err(io::Error::other("move_to is the folder that it is in"));
        }
        match self.client.head(&to)? {
            // An earlier attempt got this far.
            Some(copy) if copy.stamp.version == stamp.version => return Ok(()),
            Some(_) => to = with_id(&to, id),
            None => {}
        }
        if Arc::ptr_eq(from, &self.client) && stamp.size <= MOST_BYTES_COPIED_BY_SERVER {
            self.client.copy(key, &to)?;
        } else {
            self.upload(&Object::open(from.clone(), key, stamp)?, stamp.size, &to)?;
        }
        // Azure may answer before it has copied.
        match self.client.head(&to)? {
            Some(copy) if copy.stamp.size == stamp.size => Ok(()),
            _ => Err(io::Error::other(format!("its copy {} is not whole", self.client.path(&to)))),
        }
    }

    fn upload(&self, object: &Object, size: u64, to: &str) -> io::Result<()> {
        let (store, to) = (&self.client.store, name(to)?);
        let part_bytes = size.div_ceil(MOST_PARTS).max(LEAST_PART_BYTES);
        let part = |offset: u64| {
            let mut bytes = vec![0; part_bytes.min(size - offset) as usize];
            object.fill_at(&mut bytes, offset).map(|_| bytes.into())
        };
        if size <= part_bytes {
            return RUNTIME.block_on(store.put(&to, part(0)?)).map(drop).map_err(explain);
        }
        let mut upload: Box<dyn MultipartUpload> =
            RUNTIME.block_on(store.put_multipart(&to)).map_err(explain)?;
        (0..size)
            .step_by(part_bytes as usize)
            .try_for_each(|offset| {
                RUNTIME.block_on(upload.put_part(part(offset)?)).map_err(explain)
            })
            .and_then(|()| RUNTIME.block_on(upload.complete()).map(drop).map_err(explain))
            .inspect_err(|_| drop(RUNTIME.block_on(upload.abort())))
    }
}
