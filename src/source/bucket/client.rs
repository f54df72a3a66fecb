//! The requests that are made of one bucket.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use jiff::Timestamp;
use object_store::client::{HttpRequest, HttpRequestBody};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path;
use object_store::{GetOptions, GetResult, ObjectMeta, ObjectStore, ObjectStoreExt};
use reqwest::Method;
use tokio::sync::Semaphore;

use super::error::explain;
use super::page::ListingPage;
use super::transport::{Purpose, REQUEST_PAYER, Route};
use super::version::{BlobProperties, Version};
use crate::source::remote::RUNTIME;
use crate::source::{ErrorCause, FileMeta, split_path};

/// An object up to this size is fetched whole, in one request.
pub const SMALL_FILE_BYTES: u64 = 4 << 20;
/// Bounds what is held of such objects, however many lanes read them.
pub const SMALL_FILES_BUDGET: u64 = 64 << 20;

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

/// A store, and the `signing_name` of its `BucketClient`.
pub type SigningStore = (Box<dyn Store>, String);

/// A client for one bucket.
pub struct BucketClient {
    pub store: Box<dyn Store>,
    /// What a signature names: the region in S3, the account in Azure.
    pub signing_name: String,
    /// What comes before each key in a path.
    pub base: String,
    /// An S3 directory bucket lists only whole folders, in no order, and from no offset.
    pub is_directory_bucket: bool,
    /// Bytes of small objects that may still be held in memory.
    pub memory: Arc<Semaphore>,
}

/// What an answer's headers say about an object.
pub struct ObjectInfo {
    pub version: Version,
    pub blob: BlobProperties,
    object: ObjectMeta,
    route: Option<Route>,
}

impl ObjectInfo {
    fn take_from(answer: &mut GetResult) -> Self {
        let object = answer.meta.clone();
        let blob: BlobProperties = answer.extensions.remove().unwrap_or_default();
        let modified = Timestamp::from_second(object.last_modified.timestamp()).unwrap_or_default();
        let version =
            Version::new(object.size, object.e_tag.as_deref(), modified, blob.blob_type.as_deref());
        Self { version, blob, object, route: answer.extensions.remove() }
    }

    /// Whether this is the `earlier` version, or an append blob that has only grown since then.
    pub fn continues(&self, earlier: FileMeta) -> bool {
        let current = self.version.meta;
        let has_grown = (1..=current.size).contains(&earlier.size)
            && self.blob.is_append_blob_older_than(earlier.modified);
        current.version == earlier.version || has_grown
    }
}

/// Rejects a key that object_store would take for another.
pub fn name(key: &str) -> io::Result<Path> {
    let path = Path::parse(key).ok().filter(|path| path.as_ref() == key && !key.is_empty());
    path.ok_or_else(invalid_key)
}

fn invalid_key() -> io::Error {
    let reason = "a key with a control character, or with an empty, \".\" or \"..\" part, \
                  cannot be fetched; copy the object to another key";
    ErrorCause::InvalidName.error(reason)
}

pub fn changed() -> io::Error {
    ErrorCause::Gone.error("the object was overwritten or deleted while it was read")
}

fn is_gone(error: &io::Error) -> bool {
    ErrorCause::of(error) == ErrorCause::Gone
}

impl BucketClient {
    pub fn path(&self, key: &str) -> String {
        format!("{}{key}", self.base)
    }

    pub fn key<'a>(&self, path: &'a str) -> Option<&'a str> {
        path.strip_prefix(&self.base)
    }

    /// Visits the objects whose keys start with `prefix` and sort after `after`. Unless it
    /// `is_recursive`, it leaves out subfolders.
    pub fn list(
        &self,
        prefix: &str,
        after: Option<&str>,
        is_recursive: bool,
        mut visit: impl FnMut(String, Version) -> io::Result<()>,
    ) -> io::Result<()> {
        let requested_prefix = if self.is_directory_bucket { split_path(prefix).0 } else { prefix };
        let delimiter = (!is_recursive).then_some("/".into());
        let first = PaginatedListOptions { delimiter, ..PaginatedListOptions::default() };
        let mut options = PaginatedListOptions { offset: after.map(String::from), ..first.clone() };
        loop {
            let page = self.page(requested_prefix, options)?;
            for (key, version) in page.objects {
                // Some servers start at the offset, or ignore it.
                if key.starts_with(prefix) && after < Some(&key) {
                    visit(key, version)?;
                }
            }
            let page_token @ Some(_) = page.next else { return Ok(()) };
            options = PaginatedListOptions { page_token, ..first.clone() };
        }
    }

    fn page(&self, prefix: &str, mut options: PaginatedListOptions) -> io::Result<ListingPage> {
        options.extensions.insert(Purpose::Listing);
        let prefix = Some(prefix).filter(|prefix| !prefix.is_empty());
        let listed = RUNTIME.block_on(self.store.list_paginated(prefix, options));
        let page = listed.map_err(explain)?.result.extensions.remove::<ListingPage>();
        Ok(page.expect("the transport parses every listing"))
    }

    async fn get(&self, key: &str, mut options: GetOptions) -> io::Result<GetResult> {
        options.extensions.insert(Purpose::Object);
        self.store.get_opts(&name(key)?, options).await.map_err(|error| match explain(error) {
            // Some servers list this character in place of one that XML cannot hold.
            error if is_gone(&error) && key.contains('\u{fffd}') => invalid_key(),
            error => error,
        })
    }

    pub fn head(&self, key: &str) -> io::Result<Option<ObjectInfo>> {
        match RUNTIME.block_on(self.get(key, GetOptions::new().with_head(true))) {
            Ok(mut answer) => Ok(Some(ObjectInfo::take_from(&mut answer))),
            Err(error) => match ErrorCause::of(&error) {
                ErrorCause::Gone | ErrorCause::InvalidName => Ok(None),
                _ => Err(error),
            },
        }
    }

    /// Bytes of an object that continues the `listed` version, and the metadata that it has now.
    /// The answer's headers are checked before its body is taken, which also holds for servers that
    /// ignore `If-Match`.
    pub async fn fetch(
        &self,
        key: &str,
        listed: Version,
        range: Range<u64>,
    ) -> io::Result<(Bytes, FileMeta)> {
        let length = range.end - range.start;
        let is_whole_object = listed.capabilities.appears_whole && length == listed.meta.size;
        let options = GetOptions::new().with_range((!is_whole_object).then_some(range.clone()));
        let mut answer = match self.get(key, options).await {
            Err(error) if is_gone(&error) => return Err(changed()),
            answer => answer?,
        };
        let info = ObjectInfo::take_from(&mut answer);
        if !info.continues(listed.meta) || info.version.meta.size < range.end {
            return Err(changed());
        }
        let bytes = answer.bytes().await.map_err(explain)?;
        if bytes.len() as u64 != length {
            let reason = format!("the server sent {} of {length} bytes", bytes.len());
            return Err(io::Error::other(reason));
        }
        Ok((bytes, info.version.meta))
    }

    pub fn copy(&self, from: &str, to: &str) -> io::Result<()> {
        RUNTIME.block_on(self.store.copy(&name(from)?, &name(to)?)).map_err(explain)
    }

    /// Deletes this version. One that has taken its place stays, if the server keeps conditions.
    pub fn delete(&self, info: &ObjectInfo) -> io::Result<()> {
        let route = info.route.as_ref().expect("the transport records every object's route");
        let send = async |condition: Option<(&'static str, &str)>| {
            let mut request = HttpRequest::new(HttpRequestBody::empty());
            *request.method_mut() = Method::DELETE;
            *request.uri_mut() = route.url.parse().map_err(io::Error::other)?;
            if let Some(payer) = &route.request_payer {
                request.headers_mut().insert(REQUEST_PAYER, payer.clone());
            }
            if let Some((header, value)) = condition {
                request.headers_mut().insert(header, value.parse().map_err(io::Error::other)?);
            }
            self.store.sign(&mut request, &self.signing_name).await.map_err(explain)?;
            route.client.execute(request).await.map(drop).map_err(explain)
        };
        let sent = match RUNTIME.block_on(send(self.store.condition(&info.object))) {
            Err(error) if ErrorCause::of(&error) == ErrorCause::Unsupported => {
                RUNTIME.block_on(send(None))
            }
            other => other,
        };
        sent.or_else(|error| if is_gone(&error) { Ok(()) } else { Err(error) })
    }
}
