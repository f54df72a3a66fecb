//! `decrypt`.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::error::Result;
use crate::config::place::Place;
use crate::config::values::Text;
use crate::format::Unpacking;

/// The secrets that open [encrypted files](archives.md#encrypted-files).
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DecryptTable {
    /// A file with secret OpenPGP keys, or a list of such files.
    key_file: Vec<Text>,
    /// The passphrase of the keys. Without `key_file`, it is that of the encrypted files.
    passphrase: Option<Text>,
}

impl DecryptTable {
    #[cfg(feature = "pgp")]
    pub fn resolve(&self, at: &Place, unpacking: Unpacking) -> Result<Unpacking> {
        use crate::format::Keyring;

        let passphrase = self.passphrase.as_ref().map(|passphrase| &*passphrase.0);
        let mut keyring = match passphrase {
            _ if !self.key_file.is_empty() => Keyring::default(),
            Some(passphrase) => Keyring::of_passphrase(passphrase),
            None => return Err(at.error("this needs key_file or passphrase")),
        };
        for (Text(path), at) in self.key_file.iter().zip(at.key("key_file").items()) {
            let exported = at
                .inputs
                .read(at.file_path(path)?.as_ref())
                .map_err(|error| at.error(format!("cannot read {path}: {error}")))?;
            keyring.add_keys(&exported, passphrase).map_err(|error| at.error(error))?;
        }
        Ok(Unpacking { keyring: Some(keyring.into()), ..unpacking })
    }

    #[cfg(not(feature = "pgp"))]
    pub fn resolve(&self, at: &Place, _: Unpacking) -> Result<Unpacking> {
        Err(at.error("this tailsift was built without the Cargo feature \"pgp\""))
    }
}
