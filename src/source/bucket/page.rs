//! One page of a listing, in the XML of S3 and Google or in that of Azure.

use jiff::Timestamp;
use serde::Deserialize;

use super::version::{Version, parse_http_date};

/// The objects in one answer to a listing, and the token for the next page.
#[derive(Debug, Clone)]
pub struct ListingPage {
    /// Keys exactly as they are stored, without those that stand for folders.
    pub objects: Vec<(String, Version)>,
    pub next: Option<String>,
}

#[derive(Deserialize)]
enum Document {
    #[serde(rename_all = "PascalCase")]
    ListBucketResult {
        #[serde(default)]
        contents: Vec<Content>,
        #[serde(default)]
        is_truncated: bool,
        next_continuation_token: Option<String>,
    },
    #[serde(rename_all = "PascalCase")]
    EnumerationResults { blobs: Blobs, next_marker: Option<String> },
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Content {
    key: String,
    size: u64,
    last_modified: Timestamp,
    e_tag: Option<String>,
}

#[derive(Deserialize)]
struct Blobs {
    #[serde(default, rename = "Blob")]
    blobs: Vec<Blob>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Blob {
    name: String,
    properties: Properties,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Properties {
    #[serde(rename = "Content-Length")]
    size: u64,
    #[serde(rename = "Last-Modified")]
    modified: String,
    etag: Option<String>,
    blob_type: Option<String>,
    resource_type: Option<String>,
}

impl ListingPage {
    /// Nothing for any other text, which must not pass for an empty bucket.
    pub fn parse(xml: &[u8]) -> Option<Self> {
        // S3 writes this reference, which XML forbids.
        let xml = String::from_utf8_lossy(xml).replace("&#x0;", "\0");
        let filled = |token: Option<String>| token.filter(|token| !token.is_empty());
        let mut page = match quick_xml::de::from_str(&xml).ok()? {
            Document::ListBucketResult { contents, is_truncated, next_continuation_token } => {
                let objects =
                    contents.into_iter().map(|Content { key, size, last_modified, e_tag }| {
                        (key, Version::new(size, e_tag.as_deref(), last_modified, None))
                    });
                let next = if is_truncated { Some(filled(next_continuation_token)?) } else { None };
                Self { objects: objects.collect(), next }
            }
            Document::EnumerationResults { blobs, next_marker } => Self {
                objects: blobs.blobs.into_iter().filter_map(Blob::into_object).collect(),
                next: filled(next_marker),
            },
        };
        page.objects.retain(|(key, version)| version.meta.size > 0 || !may_stand_for_folder(key));
        Some(page)
    }
}

impl Blob {
    fn into_object(self) -> Option<(String, Version)> {
        let Properties { size, modified, etag, blob_type, resource_type } = self.properties;
        let modified = parse_http_date(&modified).unwrap_or_default();
        let version = Version::new(size, etag.as_deref(), modified, blob_type.as_deref());
        let is_folder = resource_type.is_some_and(|kind| kind == "directory");
        (!is_folder).then_some((self.name, version))
    }
}

/// Whether an empty object with this key only stands for a folder.
pub fn may_stand_for_folder(key: &str) -> bool {
    key.ends_with('/') || key.ends_with("_$folder$")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_come_out_as_they_are_stored() {
        let content = |key| {
            format!(
                "<Contents><Key>{key}</Key><Size>0</Size><LastModified>2027-01-01T00:00:00Z</LastModified></Contents>"
            )
        };
        let contents =
            [" a &amp; b ", "a//b", "a&#x1;&#x0;", "folder/", "/a"].map(content).concat();
        let page = ListingPage::parse(
            format!("<ListBucketResult>{contents}</ListBucketResult>").as_bytes(),
        );
        let keys = Vec::from_iter(page.unwrap().objects.into_iter().map(|(key, _)| key));
        assert_eq!(keys, [" a & b ", "a//b", "a\u{1}\0", "/a"]);
    }

    #[test]
    fn other_answers_are_not_empty_listings() {
        let without_token = "<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>";
        for text in
            ["", "<html></html>", "<ListAllMyBucketsResult/>", "<ListBucketResult>", without_token]
        {
            assert!(ListingPage::parse(text.as_bytes()).is_none(), "{text}");
        }
    }
}
