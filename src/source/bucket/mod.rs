//! Objects in S3, Google Cloud Storage or Azure Blob Storage.
//!
//! A path is the bucket's URL and the key as it is stored, with nothing escaped. A version stands
//! for an ETag and a size.

mod address;
mod client;
mod clouds;
mod failure;
mod listing;
mod moves;
mod object;
mod options;
mod page;
mod profile;
mod transport;
mod version;

use std::io;
use std::sync::{Arc, Mutex};

use anyhow::{Context, ensure};

use self::address::Address;
use self::client::{Client, Meta};
use self::moves::Destination;
use self::object::Object;
use self::version::Version;
use super::{
    Admission, After, Entry, ListingExtent, MarkerAge, Selection, Source, SourceFile,
    SourceSettings, split_path,
};
use crate::record::FileId;

pub struct Bucket {
    client: Arc<Client>,
    /// A glob, or everything in the folder that the address names.
    selection: Selection,
    /// What all selected paths and their markers start with.
    prefix: String,
    /// An address without a wildcard or a last slash may name one object instead.
    single: Option<(String, Selection)>,
    destination: Option<Destination>,
    /// The greatest key that a listing has reported. Recent listings start after it.
    greatest_key: Mutex<Option<String>>,
}

impl Bucket {
    pub fn new(location: &SourceSettings) -> anyhow::Result<Self> {
        let address = Address::parse(&location.address)?;
        let client = Arc::new(clouds::connect(&address, &location.store)?);
        let path = client.path(address.key);
        let glob = Selection::split_glob(&path, |_| false);
        let (root, pattern) = glob.unwrap_or((&path, "**"));
        let selection = Selection::new(root, pattern, location)?;

        let literal = pattern.split(['*', '?', '[', '{', '\\']).next().unwrap_or_default();
        let literal = if selection.marker.is_some() { split_path(literal).0 } else { literal };
        let (folder, name) = split_path(&path);
        let single = (glob.is_none() && !name.is_empty())
            .then(|| Selection::new(folder, &globset::escape(name), location))
            .transpose()?;
        let destination = match &location.after {
            After::Move(folder) => {
                let to = Address::parse(folder).context("move_to")?;
                ensure!(to.cloud == address.cloud, "move_to must be in the same cloud as source");
                let client = match to.bucket == address.bucket {
                    true => client.clone(),
                    false => Arc::new(clouds::connect(&to, &location.store)?),
                };
                Some(Destination::new(client, to.key))
            }
            After::Keep | After::Delete => None,
        };
        Ok(Self {
            prefix: format!("{}{literal}", selection.root),
            single: single.map(|selection| (path.clone(), selection)),
            client,
            selection,
            destination,
            greatest_key: Mutex::default(),
        })
    }

    fn selection_of(&self, path: &str) -> &Selection {
        match &self.single {
            Some((single, selection)) if single == path => selection,
            _ => &self.selection,
        }
    }

    fn head(&self, path: &str) -> io::Result<Option<Meta>> {
        self.client.key(path).map_or(Ok(None), |key| self.client.head(key))
    }
}

impl Source for Bucket {
    fn root(&self) -> &str {
        &self.selection.root
    }

    fn is_service(&self) -> bool {
        true
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn list(&self, extent: ListingExtent, found: &mut dyn FnMut(Entry) -> bool) -> Vec<io::Error> {
        let named = |error: io::Error| {
            io::Error::new(error.kind(), format!("cannot list {}: {error}", self.prefix))
        };
        Vec::from_iter(self.list_address(extent, found).map_err(named).err())
    }

    fn stat(&self, path: &str) -> io::Result<Option<Entry>> {
        let Some(Meta { version, .. }) = self.head(path)? else { return Ok(None) };
        let mut marker = Ok(None);
        let admission = self.selection_of(path).admit(path, |path| {
            marker = self.head(path);
            let found = marker.as_ref().ok().and_then(Option::as_ref);
            let uploaded = found.map(|marker| marker.version.stamp.modified);
            MarkerAge::new(uploaded, version.stamp.modified)
        });
        marker?;
        Ok(Some(version.entry(path, admission)))
    }

    fn open(&self, entry: &Entry) -> io::Result<Arc<dyn SourceFile>> {
        let key = self.client.key(&entry.path).ok_or(io::ErrorKind::NotFound)?;
        Ok(Arc::new(Object::open(self.client.clone(), key, Version::of(entry))?))
    }

    fn set_aside(&self, _: &str, _: FileId) -> io::Result<()> {
        Ok(())
    }

    fn aside(&self, path: &str, _: FileId) -> io::Result<Option<Entry>> {
        Ok(self.head(path)?.map(|meta| meta.version.entry(path, Admission::Excluded)))
    }

    fn dispose(&self, path: &str, id: FileId, version: u64, after: &After) -> io::Result<()> {
        match after {
            After::Keep => Ok(()),
            After::Delete | After::Move(_) => self.remove(path, id, version),
        }
    }

    /// The rights to put and to delete cannot be tried without a change.
    fn check_after(&self, _: &After, _: &[Entry]) -> anyhow::Result<()> {
        Ok(self.destination.as_ref().map_or(Ok(()), Destination::check)?)
    }
}
