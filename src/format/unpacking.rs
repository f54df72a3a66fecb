//! The settings that decide what the content of an archive, an encrypted file or a binary table is.

use globset::GlobMatcher;

/// A pipeline's settings for the files that are not plain text.
#[derive(Debug, Clone)]
pub struct Unpacking {
    /// `format.members`.
    pub members: Option<GlobMatcher>,
    /// `format.max_expansion`.
    pub max_expansion: u64,
    /// Otherwise XML is text, as `format.type` asks.
    pub reads_xml: bool,
    /// `decrypt`.
    #[cfg(feature = "pgp")]
    pub keyring: Option<std::sync::Arc<super::Keyring>>,
}

impl Unpacking {
    pub const MAX_EXPANSION: u64 = 200;

    /// What tells one set of secrets from another, without giving one away.
    pub fn secret_names(&self) -> String {
        cfg_select! {
            feature = "pgp" => self.keyring.iter().map(|keyring| keyring.names()).collect(),
            _ => String::new(),
        }
    }
}

impl Default for Unpacking {
    fn default() -> Self {
        Self {
            members: None,
            max_expansion: Self::MAX_EXPANSION,
            reads_xml: true,
            #[cfg(feature = "pgp")]
            keyring: None,
        }
    }
}
