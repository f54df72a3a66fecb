//! Files on an SFTP server.
//!
//! A path is the server's URL and the file's path there, with nothing escaped. The protocol tells
//! no inode and no writer, so a file is known by its path, a version stands for a size and a
//! modification time, and a file is read only once it has settled.

mod address;
mod after;
mod attributes;
mod file;
mod host_keys;
mod listing;
mod options;
mod server;
mod session;
mod sign_in;
mod transport;
mod tree;

use std::io;
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Context, ensure};

use self::address::SftpAddress;
use self::after::{Removal, Target};
use self::file::{FileVersion, changed};
use self::listing::{Walk, named};
use self::options::Options;
use self::server::Server;
use self::tree::Tree;
use super::marked_names::MarkedNames;
use super::remote::{RUNTIME, RangeReader};
use super::{
    After, Entry, ErrorCause, ListingExtent, Original, Source, SourceFile, SourceSettings,
};
use crate::record::FileId;

pub use self::options::FILE_OPTIONS;

/// A source on an SFTP server: a folder, a glob or one file.
pub struct Sftp {
    server: Arc<Server>,
    tree: Tree,
    skipped_link: OnceLock<String>,
    marked_names: Mutex<MarkedNames>,
}

impl Sftp {
    pub fn open(settings: &SourceSettings) -> anyhow::Result<Arc<dyn Source>> {
        let SftpAddress { account, base } = SftpAddress::parse(&settings.address)?;
        for folder in settings.target_folders() {
            let key = settings.key_of_target(folder);
            let target = SftpAddress::parse(folder).context(key)?;
            ensure!(
                target.base == base,
                "{key} must be on the same server, and start with {base}/"
            );
        }
        Ok(Arc::new(Self {
            server: Server::shared(account, Options::parse(&settings.store)?),
            tree: Tree::new(settings)?,
            skipped_link: OnceLock::new(),
            marked_names: Mutex::default(),
        }))
    }

    fn removal<'a>(&'a self, path: &'a str, id: FileId) -> io::Result<Removal<'a>> {
        let Self { server, tree, marked_names, .. } = self;
        Ok(Removal { tree, session: server.session()?, marked_names, path, id })
    }
}

impl Source for Sftp {
    fn root(&self) -> &str {
        &self.tree.selection.root
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn is_service(&self) -> bool {
        true
    }

    /// A server lists only whole folders, so nothing can be found cheaply.
    fn list(&self, extent: ListingExtent, found: &mut dyn FnMut(Entry) -> bool) -> Vec<io::Error> {
        let mut errors = Vec::new();
        if extent == ListingExtent::Everything
            && let Err(error) = self.server.session().and_then(|session| {
                Walk::new(&self.tree, &session, &self.skipped_link).run(found, &mut errors)
            })
        {
            let (root, cause) = (self.root(), ErrorCause::of(&error));
            let hint = match cause == ErrorCause::Gone && !root.contains("/~/") {
                true => "; a path in the home folder begins with /~/",
                false => "",
            };
            let error = io::Error::other(format!("{error}{hint}"));
            errors.push(named(root.trim_end_matches('/'), cause, &error));
        }
        errors
    }

    fn listing_warning(&self) -> Option<String> {
        let link = self.skipped_link.get()?;
        Some(format!(
            "links are skipped, such as {link}; to read those that lead out of the source, set \
             follow_links = true"
        ))
    }

    fn stat(&self, path: &str) -> io::Result<Option<Entry>> {
        let session = self.server.session()?;
        RUNTIME.block_on(self.tree.stat(&session, path))
    }

    fn open(&self, entry: &Entry) -> io::Result<Arc<dyn SourceFile>> {
        let (session, Entry { path, meta, .. }) = (self.server.session()?, entry);
        let found = RUNTIME.block_on(self.tree.file_at(&session, path))?;
        found.filter(|found| found.is_file_of(meta.version)).ok_or_else(changed)?;
        let handle = RUNTIME.block_on(session.open(path))?.into();
        Ok(Arc::new(RangeReader::new(FileVersion { handle, listed: *meta })))
    }

    /// `dispose` does it, once the next run would know where to look.
    fn set_aside(&self, _: &str, _: FileId) -> io::Result<()> {
        Ok(())
    }

    /// A position of a former source must not lead to a file of the same path on this server.
    fn aside(&self, path: &str, id: FileId) -> io::Result<Option<Entry>> {
        self.tree.selection_of(path).map_or(Ok(None), |_| self.removal(path, id)?.find())
    }

    fn dispose(&self, path: &str, id: FileId, version: u64, after: &After) -> io::Result<()> {
        match after {
            _ if self.tree.selection_of(path).is_none() => Ok(()),
            After::Keep => self.removal(path, id)?.put_back(),
            After::Delete | After::Move(_) => {
                let target = after.move_to().map(|folder| Target { folder, report: None });
                self.removal(path, id)?.remove(version, target)
            }
        }
    }

    fn reject(
        &self,
        path: &str,
        id: FileId,
        version: u64,
        folder: &str,
        report: &[u8],
    ) -> io::Result<()> {
        self.removal(path, id)?.remove(version, Some(Target { folder, report: Some(report) }))
    }

    fn restore(&self, path: &str, id: FileId, original: Option<Original>) -> io::Result<()> {
        self.removal(path, id)?.restore(original.map(|original| original.entry))
    }
}
