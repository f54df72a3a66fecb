//! A pipeline's settings for its source.

use std::collections::BTreeMap;

use super::{After, Marker, is_url};

/// A pipeline's settings for where its files are.
#[derive(Debug, Clone, Default)]
pub struct SourceSettings {
    /// An absolute path, a glob or a URL.
    pub address: String,
    pub exclude: Vec<String>,
    /// Files are held back until this marker file arrives.
    pub marker: Option<Marker>,
    pub follow_links: bool,
    pub after: After,
    /// The folder for rejected and failed files.
    pub rejected_to: Option<String>,
    /// The options of an SFTP server, or those of a bucket under object_store's names.
    pub store: BTreeMap<String, String>,
}

impl SourceSettings {
    /// Whether it is a bucket or an SFTP server, and so has no path on this machine.
    pub fn is_remote(&self) -> bool {
        is_url(&self.address)
    }

    pub fn removes_files(&self) -> bool {
        self.after != After::Keep || self.rejected_to.is_some()
    }

    /// The setting that names one of the `target_folders`.
    pub fn key_of_target(&self, folder: &str) -> &'static str {
        if self.after.move_to() == Some(folder) { "move_to" } else { "rejected_to" }
    }

    /// The folders that files are moved to. They are no part of the source.
    pub fn target_folders(&self) -> impl Iterator<Item = &str> {
        self.after.move_to().into_iter().chain(self.rejected_to.as_deref())
    }
}
