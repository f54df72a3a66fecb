//! One version of an object, as a listing or an answer's headers describe it.

use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::header::HeaderMap;

use crate::source::{Admission, Capabilities, Entry, FileMeta, digest};

/// Servers cut `Last-Modified` to whole seconds.
const TIME_RESOLUTION: Duration = Duration::from_secs(1);

/// The metadata of one version of an object.
#[derive(Debug, Clone, Copy)]
pub struct Version {
    pub meta: FileMeta,
    pub capabilities: Capabilities,
}

impl Version {
    /// Only Azure has a `blob_type`.
    pub fn new(
        size: u64,
        etag: Option<&str>,
        modified: Timestamp,
        blob_type: Option<&str>,
    ) -> Self {
        // Listings and downloads differ in whether they quote an ETag.
        let etag = etag.map(|etag| etag.trim_start_matches("W/").trim_matches('"'));
        let content =
            etag.map_or(modified.as_second() as u64, |etag| crc_fast::crc64_nvme(etag.as_bytes()));
        let latest_change = modified.checked_add(TIME_RESOLUTION).unwrap_or(modified);
        Self {
            meta: FileMeta {
                size,
                version: digest(&[size, content]),
                modified,
                changed: latest_change.min(Timestamp::now()),
            },
            capabilities: Capabilities {
                // An upload through Data Lake Storage or SFTP begins as an empty block blob.
                appears_whole: blob_type.is_none_or(|kind| kind == "BlockBlob" && size > 0),
                has_exact_time: !etag.is_some_and(is_multipart),
                ..Capabilities::OBJECT
            },
        }
    }

    pub fn of(entry: &Entry) -> Self {
        Self { meta: entry.meta, capabilities: entry.capabilities }
    }

    pub fn entry(self, path: &str, admission: Admission) -> Entry {
        let Self { meta, capabilities } = self;
        Entry { path: path.into(), inode: 0, meta, admission, capabilities }
    }
}

/// S3 ends such an ETag with the number of parts, and dates the object by the upload's beginning.
fn is_multipart(etag: &str) -> bool {
    etag.rsplit_once('-').is_some_and(|(_, parts)| parts.parse::<u16>().is_ok())
}

pub fn parse_http_date(text: &str) -> Option<Timestamp> {
    DateTimeParser::new().parse_timestamp(text).ok()
}

/// The headers of an Azure blob that object_store does not pass on.
#[derive(Debug, Clone, Default)]
pub struct BlobProperties {
    pub blob_type: Option<String>,
    created: Option<Timestamp>,
    pub is_copy_pending: bool,
}

impl BlobProperties {
    pub fn new(headers: &HeaderMap) -> Self {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
        Self {
            blob_type: header("x-ms-blob-type").map(String::from),
            created: header("x-ms-creation-time").and_then(parse_http_date),
            is_copy_pending: header("x-ms-copy-status") == Some("pending"),
        }
    }

    /// Within one second, a blob's creation cannot be told from its replacement. A tie is a no.
    pub fn is_append_blob_older_than(&self, time: Timestamp) -> bool {
        self.blob_type.as_deref() == Some("AppendBlob")
            && self.created.is_some_and(|created| created < time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_dated_by_the_end_of_its_second() {
        let modified = Timestamp::from_second(1000).unwrap();
        let meta = Version::new(1, None, modified, None).meta;
        assert_eq!([meta.modified.as_second(), meta.changed.as_second()], [1000, 1001]);
    }

    #[test]
    fn only_a_copy_in_progress_is_pending() {
        for (status, is_pending) in [("pending", true), ("success", false), ("failed", false)] {
            let mut headers = HeaderMap::new();
            headers.insert("x-ms-copy-status", status.parse().unwrap());
            assert_eq!(BlobProperties::new(&headers).is_copy_pending, is_pending);
        }
    }
}
