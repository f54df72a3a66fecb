//! One version of a file on a server.
//!
//! The file's size and time are asked for after each range. So every byte that a reader gets is of
//! the version that was listed, even if an upload begins to overwrite the file.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::maybe_done;
use futures::poll;

use super::session::Handle;
use crate::source::remote::{Download, Fetch, HEAD_BYTES, RUNTIME, RangeReader};
use crate::source::{ErrorCause, FileMeta, SourceFile, Writers};

/// An open file, and the version that it must keep.
pub struct FileVersion {
    pub handle: Arc<Handle>,
    pub listed: FileMeta,
}

pub fn changed() -> io::Error {
    ErrorCause::Gone.error("the file was changed or deleted while it was read")
}

impl Fetch for FileVersion {
    /// A few ranges fill a fast and distant link. Larger ones would delay the other requests on a
    /// slow one.
    const RANGE_BYTES: u64 = 2 << 20;

    fn size(&self) -> u64 {
        self.listed.size
    }

    fn head_bytes(&self) -> u64 {
        self.listed.size.min(HEAD_BYTES)
    }

    fn fetch(&self, range: Range<u64>, _: Option<Bytes>) -> Download {
        RUNTIME.spawn(download(self.handle.clone(), self.listed.version, range))
    }
}

impl SourceFile for RangeReader<FileVersion> {
    fn meta(&self) -> io::Result<FileMeta> {
        Ok(self.remote.listed)
    }

    fn writers(&self) -> Writers {
        Writers::Unknown
    }
}

/// A server must serve the requests for one file in order. So all reads and the check are sent at
/// once, and a range takes one round trip.
async fn download(file: Arc<Handle>, version: u64, range: Range<u64>) -> io::Result<Bytes> {
    let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
    while let start = range.start + bytes.len() as u64
        && start < range.end
    {
        let (step, mut reads) = (file.session.read_bytes(), Vec::new());
        for offset in (start..range.end).step_by(step as usize) {
            let length = step.min(range.end - offset);
            let mut read = Box::pin(maybe_done(file.read(offset, length)));
            // The first poll sends the request.
            let _ = poll!(&mut read);
            reads.push((read, length));
        }
        if !file.stat().await?.is_file_of(version) {
            return Err(changed());
        }
        for (mut read, length) in reads {
            read.as_mut().await;
            let piece = read.as_mut().take_output().expect("the read has ended")?;
            if !(1..=length).contains(&(piece.len() as u64)) {
                let reason = format!("the server sent {} of {length} bytes", piece.len());
                return Err(io::Error::other(reason));
            }
            bytes.extend_from_slice(&piece);
            if (piece.len() as u64) < length {
                file.session.limit_reads(piece.len() as u64);
                break;
            }
        }
    }
    Ok(bytes.into())
}
