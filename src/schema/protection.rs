//! `columns[].protect`: what is published in place of a value, and the sealing of bad records.

use std::fmt;

use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::{hkdf, hmac, rand};
use serde::Deserialize;

const KEPT_CHARACTERS: usize = 4;
/// Sealed records are stored, so these two must not change.
const SALT: &[u8] = b"tailsift";
const SEALING_PURPOSE: &[u8] = b"record_sealed";

/// A value of the setting `columns[].protect`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Protection {
    Hash,
    Last4,
    Drop,
}

/// The key that opens a sealed record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SealedWith {
    CurrentKey,
    PreviousKey,
}

/// What is derived from `protect_key` and `previous_protect_keys`.
pub struct ProtectKey {
    hashing: hmac::Key,
    /// The first is the current one.
    sealing: Vec<LessSafeKey>,
    /// The current one has fewer than `MIN_ADVISED_BYTES`.
    pub is_short: bool,
}

impl ProtectKey {
    pub const MIN_ADVISED_BYTES: usize = 16;

    pub fn new(current: &str, previous: &[&str]) -> Self {
        // A key that came from the hash function could be had by sending a value to be hashed.
        let sealing_key = |secret: &&str| {
            let root = hkdf::Salt::new(hkdf::HKDF_SHA256, SALT).extract(secret.as_bytes());
            let key = root.expand(&[SEALING_PURPOSE], &AES_256_GCM_SIV).expect("a key is short");
            LessSafeKey::new(UnboundKey::from(key))
        };
        Self {
            hashing: hmac::Key::new(hmac::HMAC_SHA256, current.as_bytes()),
            sealing: [current].iter().chain(previous).map(sealing_key).collect(),
            is_short: current.len() < Self::MIN_ADVISED_BYTES,
        }
    }

    pub fn has_previous(&self) -> bool {
        self.sealing.len() > 1
    }

    /// The text that is published for `text`.
    #[inline]
    pub fn protect<'a>(
        &self,
        how: Protection,
        text: &'a str,
        buffer: &'a mut [u8; 64],
    ) -> Option<&'a str> {
        match how {
            Protection::Drop => None,
            // With a hash, all records without a value would seem to be one person's.
            _ if text.is_empty() => Some(text),
            Protection::Hash => {
                let digest = hmac::sign(&self.hashing, text.as_bytes());
                hex::encode_to_slice(digest, buffer).expect("a digest has 32 bytes");
                str::from_utf8(buffer).ok()
            }
            Protection::Last4 => {
                let text = text.trim_end();
                match text.char_indices().nth_back(KEPT_CHARACTERS - 1) {
                    Some((start, _)) if !text[..start].trim_start().is_empty() => {
                        Some(&text[start..])
                    }
                    // The end of a short value is all of it.
                    _ => Some("****"),
                }
            }
        }
    }

    /// A random nonce, and then the ciphertext with its tag. It opens only under the same `id`.
    pub fn seal(&self, id: &str, mut content: Vec<u8>) -> Vec<u8> {
        let mut nonce = [0; NONCE_LEN];
        rand::fill(&mut nonce).expect("the system has random numbers");
        self.sealing[0]
            .seal_in_place_append_tag(
                Nonce::assume_unique_for_key(nonce),
                Aad::from(id),
                &mut content,
            )
            .expect("a record is far below the cipher's limit");
        [&nonce[..], &content].concat()
    }

    /// Nothing if none of the keys has sealed this, or if it was changed since.
    pub fn open(&self, id: &str, sealed: &[u8]) -> Option<(Vec<u8>, SealedWith)> {
        let (nonce, ciphertext) = sealed.split_first_chunk()?;
        self.sealing.iter().enumerate().find_map(|(index, key)| {
            let (nonce, mut content) = (Nonce::assume_unique_for_key(*nonce), ciphertext.to_vec());
            let length = key.open_in_place(nonce, Aad::from(id), &mut content).ok()?.len();
            content.truncate(length);
            Some((
                content,
                if index == 0 { SealedWith::CurrentKey } else { SealedWith::PreviousKey },
            ))
        })
    }
}

impl fmt::Debug for ProtectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ProtectKey")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sealed_record_opens_only_unchanged_under_its_key_and_its_id() {
        let sealed = ProtectKey::new("old", &[]).seal("id", b"record".into());
        let key = ProtectKey::new("new", &["older", "old"]);
        assert_eq!(key.open("id", &sealed), Some((b"record".into(), SealedWith::PreviousKey)));
        assert_eq!(key.open("other", &sealed), None);
        assert_eq!(ProtectKey::new("new", &[]).open("id", &sealed), None);
        for at in 0..sealed.len() {
            let mut changed = sealed.clone();
            changed[at] ^= 1;
            assert_eq!([key.open("id", &changed), key.open("id", &sealed[..at])], [None, None]);
        }
    }

    #[test]
    fn last4_never_gives_a_whole_value() {
        let key = ProtectKey::new("key", &[]);
        for (text, expected) in [
            ("4111 1234", "1234"),
            ("äöüßé", "öüßé"),
            ("1234", "****"),
            ("", ""),
            ("41111234 \t", "1234"),
            (" 1234 ", "****"),
        ] {
            assert_eq!(key.protect(Protection::Last4, text, &mut [0; 64]), Some(expected));
        }
    }
}
