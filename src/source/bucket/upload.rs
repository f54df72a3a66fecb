//! Writes an object, in parts if it is large. It becomes visible only when it is whole.

use std::io::{self, ErrorKind};

use object_store::{MultipartUpload, ObjectStoreExt, PutMode};

use super::client::{BucketClient, name};
use super::error::explain;
use crate::record::ReadAt;
use crate::source::ErrorCause;
use crate::source::remote::RUNTIME;

const MIN_PART_BYTES: u64 = 8 << 20;
const MAX_PARTS: u64 = 10_000;

/// With `PutMode::Create` it fails with `AlreadyExists` rather than overwrite. The server enforces
/// that for an object of one part. For a larger one, the key is checked just before the last step.
pub fn upload(
    client: &BucketClient,
    content: &dyn ReadAt,
    size: u64,
    key: &str,
    mode: PutMode,
) -> io::Result<()> {
    let (store, to) = (&client.store, name(key)?);
    let check_key = || match mode == PutMode::Create && client.head(key)?.is_some() {
        true => Err(io::Error::from(ErrorKind::AlreadyExists)),
        false => Ok(()),
    };
    let part_bytes = size.div_ceil(MAX_PARTS).max(MIN_PART_BYTES);
    let part = |offset: u64| {
        let mut bytes = vec![0; part_bytes.min(size - offset) as usize];
        content.fill_at(&mut bytes, offset).map(|_| bytes.into())
    };
    check_key()?;
    if size <= part_bytes {
        let put = |mode: PutMode| {
            RUNTIME.block_on(store.put_opts(&to, part(0)?, mode.into())).map(drop).map_err(explain)
        };
        return put(mode.clone()).or_else(|error| {
            check_key()?;
            let lacks_conditions = ErrorCause::of(&error) == ErrorCause::Unsupported;
            if lacks_conditions { put(PutMode::Overwrite) } else { Err(error) }
        });
    }
    let mut upload: Box<dyn MultipartUpload> =
        RUNTIME.block_on(store.put_multipart(&to)).map_err(explain)?;
    (0..size)
        .step_by(part_bytes as usize)
        .try_for_each(|offset| RUNTIME.block_on(upload.put_part(part(offset)?)).map_err(explain))
        .and_then(|()| check_key())
        .and_then(|()| RUNTIME.block_on(upload.complete()).map(drop).map_err(explain))
        .inspect_err(|_| drop(RUNTIME.block_on(upload.abort())))
}
