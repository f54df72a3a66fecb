//! The secrets with which a pipeline opens OpenPGP messages.

use std::fmt;
use std::num::NonZeroU32;

use anyhow::{Context, ensure};
use aws_lc_rs::pbkdf2;
use itertools::Itertools;
use pgp::composed::{DecryptionOptions, Deserializable, SignedSecretKey, TheRing};
use pgp::crypto::public_key::PublicKeyAlgorithm;
use pgp::types::{KeyDetails, Password, Seipdv1ReadMode};

/// Makes a guess at the passphrase from its stored digest as slow as one from a message.
const DIGEST_ROUNDS: NonZeroU32 = NonZeroU32::new(200_000).unwrap();

/// Secret keys, or the passphrase of messages that were encrypted without a key.
#[derive(Default)]
pub struct Keyring {
    /// They are unlocked, since that takes a good part of a second.
    keys: Vec<SignedSecretKey>,
    passphrase: Option<Password>,
    /// The IDs of the keys that can decrypt, or a digest of the passphrase.
    names: Vec<String>,
}

impl Keyring {
    pub fn of_passphrase(passphrase: &str) -> Self {
        let (algorithm, mut digest) = (pbkdf2::PBKDF2_HMAC_SHA256, [0; 4]);
        pbkdf2::derive(algorithm, DIGEST_ROUNDS, b"tailsift", passphrase.as_bytes(), &mut digest);
        let names = vec![hex::encode(digest)];
        Self { keys: Vec::new(), passphrase: Some(passphrase.into()), names }
    }

    /// `exported` is what `gpg --export-secret-keys` writes, with or without armour.
    pub fn add_keys(&mut self, exported: &[u8], passphrase: Option<&str>) -> anyhow::Result<()> {
        const NO_SECRET_KEY: &str =
            "the file holds no secret key; gpg --export-secret-keys writes one";
        let keys = SignedSecretKey::from_reader_many(exported).and_then(|(keys, _)| keys.collect());
        let keys: Vec<_> =
            keys.ok().filter(|keys: &Vec<_>| !keys.is_empty()).context(NO_SECRET_KEY)?;
        let password = passphrase.map(Password::from).unwrap_or_default();
        for mut key in keys {
            let mut parts = Vec::new();
            let is_unlocked = key.primary_key.remove_password(&password).is_ok();
            parts.push((key.primary_key.algorithm(), key.primary_key.legacy_key_id(), is_unlocked));
            for subkey in &mut key.secret_subkeys {
                let is_unlocked = subkey.key.remove_password(&password).is_ok();
                parts.push((subkey.key.algorithm(), subkey.key.legacy_key_id(), is_unlocked));
            }
            parts.retain(|(algorithm, ..)| can_decrypt(*algorithm));
            let id = hex::encode_upper(key.primary_key.legacy_key_id());
            ensure!(
                !parts.is_empty(),
                "the key {id} only signs, or is of ElGamal, which is not supported"
            );
            parts.retain(|(.., is_unlocked)| *is_unlocked);
            ensure!(
                !parts.is_empty() || passphrase.is_some(),
                "the key {id} needs decrypt.passphrase"
            );
            ensure!(!parts.is_empty(), "decrypt.passphrase does not unlock the key {id}");
            self.names.extend(parts.iter().map(|(_, id, _)| hex::encode_upper(id)));
            self.keys.push(key);
        }
        Ok(())
    }

    pub fn has_keys(&self) -> bool {
        !self.keys.is_empty()
    }

    /// What tells this keyring from another. It gives no secret away.
    pub fn names(&self) -> String {
        self.names.iter().join(", ")
    }

    /// A message that is opened with this gives its text before the check at its end.
    pub fn for_streaming(&self) -> TheRing<'_> {
        TheRing {
            secret_keys: self.keys.iter().collect(),
            message_password: self.passphrase.iter().collect(),
            decrypt_options: DecryptionOptions::new()
                .enable_gnupg_aead()
                .set_seipdv1_read_mode(Seipdv1ReadMode::Streaming),
            ..TheRing::default()
        }
    }
}

impl fmt::Debug for Keyring {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Keyring").finish_non_exhaustive()
    }
}

fn can_decrypt(algorithm: PublicKeyAlgorithm) -> bool {
    use PublicKeyAlgorithm::{Elgamal, ElgamalEncrypt};
    algorithm.can_encrypt() && !matches!(algorithm, Elgamal | ElgamalEncrypt)
}
