//! `s3://bucket/key`, and the same for the other clouds.

use anyhow::{bail, ensure};

/// A provider of buckets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cloud {
    Amazon,
    Google,
    Azure,
}

/// A bucket's URL, split into its parts.
#[derive(Debug)]
pub struct BucketAddress<'a> {
    pub cloud: Cloud,
    pub bucket: &'a str,
    /// A key, a folder or a glob. It is not a URL's path: `%`, `?` and `#` escape nothing.
    pub key: &'a str,
    scheme: &'a str,
}

impl<'a> BucketAddress<'a> {
    /// Errors do not repeat the text, since a wrong one may hold a secret.
    pub fn parse(text: &'a str) -> anyhow::Result<Self> {
        let (scheme, rest) = text.split_once("://").unwrap_or_default();
        let cloud = match scheme {
            "s3" => Cloud::Amazon,
            "gs" => Cloud::Google,
            "az" => Cloud::Azure,
            _ => bail!("a bucket's URL must start with s3://, gs:// or az://"),
        };
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        let is_signed = ["?sig=", "&sig=", "Signature="].iter().any(|sign| rest.contains(sign));
        ensure!(
            !is_signed && !bucket.contains(['@', ':']),
            "credentials and endpoints belong in store, not in the bucket's URL"
        );
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.$".contains(&byte);
        ensure!(
            !bucket.is_empty() && bucket.bytes().all(is_plain),
            "{scheme}:// must be followed by a bucket's name, which has no wildcard or space"
        );
        Ok(Self { cloud, bucket, key, scheme })
    }

    /// AWS reserves these endings for directory buckets and their access points.
    pub fn is_directory_bucket(&self) -> bool {
        self.cloud == Cloud::Amazon
            && ["--x-s3", "--xa-s3"].iter().any(|suffix| self.bucket.ends_with(suffix))
    }

    /// What comes before each key.
    pub fn base(&self) -> String {
        format!("{}://{}/", self.scheme, self.bucket)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_taken_as_it_is_written() {
        let address = BucketAddress::parse("gs://exports/100%25 #1/?.csv").unwrap();
        assert_eq!((address.cloud, address.key), (Cloud::Google, "100%25 #1/?.csv"));
        assert_eq!(BucketAddress::parse("az://exports").unwrap().base(), "az://exports/");
    }

    #[test]
    fn a_wrong_address_is_not_repeated() {
        for text in
            ["s3://id:hidden@b/a", "az://b/a?sv=1&sig=hidden", "ftp://hidden/", "s3://*/hidden"]
        {
            assert!(
                !BucketAddress::parse(text).unwrap_err().to_string().contains("hidden"),
                "{text}"
            );
        }
    }
}
