//! The requests that are made of one bucket, and the runtime that they share.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use jiff::Timestamp;
use object_store::client::{HttpRequest, HttpRequestBody};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path;
use object_store::{GetOptions, GetResult, ObjectMeta, ObjectStore, ObjectStoreExt};
use reqwest::Method;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;

use super::failure::explain;
use super::page::Page;
use super::transport::{Purpose, Route};
use crate::source::{Stamp, digest};

/// Its threads only move bytes between sockets and buffers.
const MOST_THREADS: usize = 4;

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
    let runtime = Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_name("bucket")
        .enable_all()
        .build();
    runtime.expect("threads can be started")
});

/// An object store that can also sign the one request that object_store does not make.
#[async_trait::async_trait]
pub trait Store: ObjectStore + PaginatedListStore {
    async fn sign(&self, request: &mut HttpRequest, signing_name: &str)
    -> object_store::Result<()>;

    /// The header that limits a request to this version of an object.
    fn condition<'a>(&self, meta: &'a ObjectMeta) -> Option<(&'static str, &'a str)> {
        Some(("if-match", meta.e_tag.as_deref()?))
    }
}

pub struct Client {
    pub store: Box<dyn Store>,
    /// What a signature names: the region in S3, the account in Azure.
    pub signing_name: String,
    /// What comes before each key in a path.
    pub base: String,
    /// Bytes of small objects that may still be held in memory.
    pub room: Arc<Semaphore>,
}

/// One version of an object.
pub struct Meta {
    pub stamp: Stamp,
    object: ObjectMeta,
    route: Option<Route>,
}

/// Listings and downloads differ in whether they quote an ETag.
pub fn stamp(size: u64, etag: Option<&str>, modified: Timestamp) -> Stamp {
    let content = etag.map_or(modified.as_second() as u64, |etag| {
        crc_fast::crc64_nvme(etag.trim_start_matches("W/").trim_matches('"').as_bytes())
    });
    Stamp {
        size,
        version: digest(&[size, content]),
        modified,
        changed: modified.min(Timestamp::now()),
    }
}

fn stamp_of(meta: &ObjectMeta) -> Stamp {
    let modified = Timestamp::from_second(meta.last_modified.timestamp()).unwrap_or_default();
    stamp(meta.size, meta.e_tag.as_deref(), modified)
}

/// Refuses a key that object_store would take for another.
pub fn name(key: &str) -> io::Result<Path> {
    Path::parse(key)
        .ok()
        .filter(|path| path.as_ref() == key && !key.is_empty())
        .ok_or_else(unnameable)
}

fn unnameable() -> io::Error {
    let reason = "a key with a control character, or with an empty, \".\" or \"..\" part, \
                  cannot be fetched; copy the object to another key";
    io::Error::new(ErrorKind::InvalidFilename, reason)
}

pub fn changed() -> io::Error {
    io::Error::new(ErrorKind::NotFound, "the object was overwritten or deleted while it was read")
}

impl Client {
    pub fn path(&self, key: &str) -> String {
        format!("{}{key}", self.base)
    }

    pub fn key<'a>(&self, path: &'a str) -> Option<&'a str> {
        path.strip_prefix(&self.base)
    }

    pub fn page(&self, prefix: &str, mut options: PaginatedListOptions) -> io::Result<Page> {
        options.extensions.insert(Purpose::Listing);
        let prefix = Some(prefix).filter(|prefix| !prefix.is_empty());
        let listed = RUNTIME.block_on(self.store.list_paginated(prefix, options));
        let page = listed.map_err(explain)?.result.extensions.remove::<Page>();
        Ok(page.expect("the transport parses every listing"))
    }

    async fn get(&self, key: &str, mut options: GetOptions) -> io::Result<GetResult> {
        options.extensions.insert(Purpose::Object);
        self.store.get_opts(&name(key)?, options).await.map_err(|error| match explain(error) {
            // Some servers list this character in place of one that XML cannot hold.
            error if error.kind() == ErrorKind::NotFound && key.contains('\u{fffd}') => {
                unnameable()
            }
            error => error,
        })
    }

    pub fn head(&self, key: &str) -> io::Result<Option<Meta>> {
        match RUNTIME.block_on(self.get(key, GetOptions::new().with_head(true))) {
            Ok(GetResult { meta, mut extensions, .. }) => {
                Ok(Some(Meta { stamp: stamp_of(&meta), object: meta, route: extensions.remove() }))
            }
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidFilename) =>
            {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// Bytes of exactly this version. The answer's ETag is checked before its body is taken,
    /// which also holds for servers that ignore `If-Match`.
    pub async fn fetch(
        self: Arc<Self>,
        key: Arc<str>,
        stamp: Stamp,
        range: Range<u64>,
    ) -> io::Result<Bytes> {
        let length = range.end - range.start;
        let options = GetOptions::new().with_range(Some(range).filter(|_| length < stamp.size));
        let answer = self.get(&key, options).await;
        let answer = answer
            .map_err(|error| if error.kind() == ErrorKind::NotFound { changed() } else { error })?;
        if stamp_of(&answer.meta).version != stamp.version {
            return Err(changed());
        }
        let bytes = answer.bytes().await.map_err(explain)?;
        match bytes.len() as u64 == length {
            true => Ok(bytes),
            false => {
                Err(io::Error::other(format!("the server sent {} bytes of {length}", bytes.len())))
            }
        }
    }

    pub fn copy(&self, from: &str, to: &str) -> io::Result<()> {
        RUNTIME.block_on(self.store.copy(&name(from)?, &name(to)?)).map_err(explain)
    }

    /// Deletes this version. One that has taken its place stays, if the server keeps conditions.
    pub fn delete(&self, meta: &Meta) -> io::Result<()> {
        let route = meta.route.as_ref().expect("the transport notes every object's route");
        let send = async |condition: Option<(&'static str, &str)>| {
            let mut request = HttpRequest::new(HttpRequestBody::empty());
            (*request.method_mut(), *request.uri_mut()) =
                (Method::DELETE, route.url.parse().map_err(io::Error::other)?);
            if let Some((header, value)) = condition {
                request.headers_mut().insert(header, value.parse().map_err(io::Error::other)?);
            }
            self.store.sign(&mut request, &self.signing_name).await.map_err(explain)?;
            route.client.execute(request).await.map(drop).map_err(explain)
        };
        let sent = match RUNTIME.block_on(send(self.store.condition(&meta.object))) {
            Err(error) if error.kind() == ErrorKind::Unsupported => RUNTIME.block_on(send(None)),
            other => other,
        };
        sent.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
    }
}
