//! Chooses the kind of source for an address.

use std::sync::Arc;

use anyhow::Context;
use itertools::Itertools;

use super::bucket::Bucket;
use super::{Directory, Source, SourceSettings, is_url};

type Open = fn(&SourceSettings) -> anyhow::Result<Arc<dyn Source>>;

/// An address that is not a URL is a `Directory`.
const SCHEMES: &[(&str, Open)] =
    &[("s3://", Bucket::open), ("gs://", Bucket::open), ("az://", Bucket::open)];

impl SourceSettings {
    pub fn is_bucket(&self) -> bool {
        is_url(&self.address)
    }

    /// Does no I/O that can fail: a source that is missing now may be there later.
    pub fn open(&self) -> anyhow::Result<Arc<dyn Source>> {
        if !is_url(&self.address) {
            return Ok(Arc::new(Directory::new(self)?));
        }
        let kind = SCHEMES.iter().find(|(scheme, _)| self.address.starts_with(scheme));
        let known = SCHEMES.iter().map(|(scheme, _)| scheme).join(", ");
        let (_, open) = kind.with_context(|| format!("the URL must start with one of {known}"))?;
        open(self)
    }
}
