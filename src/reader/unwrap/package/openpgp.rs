//! The content of an OpenPGP message. Signatures are not verified.

use std::io;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
use itertools::Itertools;
use memchr::memmem::Finder;
use pgp::armor::DearmorOptions;
use pgp::composed::{Edata, Esk, Message};
use pgp::errors::Error;
use pgp::types::StringToKey;

use super::blob::Blob;
use super::walk::Walk;
use crate::format::Keyring;
use crate::reader::unwrap::compressed::STORED_READ_BYTES;
use crate::record::ReadAt;

const DAMAGED: &str = "its OpenPGP message is cut, damaged or altered";
/// The library holds all that comes before the encrypted data in memory.
const MAX_HEADER_BYTES: u64 = 1 << 20;
/// Each costs a good part of a second.
const MAX_PASSPHRASES: usize = 8;
/// The work that Argon2 may ask for: its memory in KiB, and that times its passes.
const MAX_ARGON2_KIB: u64 = 256 << 10;
const MAX_ARGON2_WORK: u64 = 16 * MAX_ARGON2_KIB;
const BOM: &[u8] = "\u{feff}".as_bytes();

/// Reads the message once to check it, and returns what is inside.
pub fn decrypt(walk: &mut Walk, file: &Blob) -> anyhow::Result<Blob> {
    let start = if file.head(BOM.len())? == BOM { BOM.len() as u64 } else { 0 };
    let stored = file.slice(start, file.size - start).expect("the file begins with it");
    let keyring = walk.settings.keyring.clone();
    let header = parse(&stored.slice(0, stored.size.min(MAX_HEADER_BYTES)).expect("it is shorter"));
    let session_keys = match header.ok().context(DAMAGED)? {
        Message::Encrypted { edata: Edata::SymEncryptedData { .. }, .. } => bail!(
            "it is encrypted without an integrity check, so a change would go unnoticed; the \
             sender must turn on integrity protection (MDC)"
        ),
        Message::Encrypted { esk, .. } => esk,
        _ => Vec::new(),
    };
    check_secret(&session_keys, keyring.as_deref())?;
    if is_armoured(&stored)? {
        stored.expect_rereads(0);
        ensure!(
            !has_second_message(&stored)?,
            "it holds several OpenPGP messages; deliver each as a file"
        );
    }
    let has_passphrase = keyring.as_ref().is_some_and(|keyring| !keyring.has_keys());
    let wrong_secret = if has_passphrase {
        "decrypt.passphrase does not open it, or it is cut, damaged or altered".into()
    } else {
        format!(
            "it is encrypted for the key {}, and decrypt.key_file has only {}",
            recipients(&session_keys),
            keyring.as_ref().map(|keyring| keyring.names()).unwrap_or_default()
        )
    };
    let message = stored.clone();
    let open =
        move || Ok(Box::new(open(&message, keyring.as_ref()).map_err(io::Error::other)?) as _);
    // The library's messages may quote what it has decrypted.
    walk.decode(&stored, Box::new(open), |_| {}).map_err(|error| {
        match error.downcast::<io::Error>() {
            Ok(error) if has_passphrase || is_missing_key(&error) => anyhow!(wrong_secret),
            Ok(_) => anyhow!(DAMAGED),
            Err(other) => other,
        }
    })
}

fn is_missing_key(error: &io::Error) -> bool {
    matches!(error.get_ref().and_then(|inner| inner.downcast_ref()), Some(Error::MissingKey))
}

/// The first byte of a packet is never ASCII.
fn is_armoured(stored: &Blob) -> io::Result<bool> {
    Ok(stored.head(1)?.is_ascii())
}

fn parse(stored: &Blob) -> Result<Message<'static>, Error> {
    if !is_armoured(stored)? {
        return Message::from_bytes(stored.reader());
    }
    let options = DearmorOptions::new().set_limit(MAX_HEADER_BYTES as usize);
    Ok(Message::from_armor_with_options(stored.reader(), options)?.0)
}

fn open(stored: &Blob, keyring: Option<&Arc<Keyring>>) -> Result<Message<'static>, Error> {
    let mut message = parse(stored)?;
    if let Some(keyring) = keyring.filter(|_| message.is_encrypted()) {
        message = message.decrypt_the_ring(keyring.for_streaming(), true)?.0;
    }
    let message = message.decompress()?;
    // Anything else would be read as its packets.
    message.literal_data_header()?.ok_or(io::Error::from(io::ErrorKind::InvalidData))?;
    Ok(message)
}

/// Fails if the pipeline has the wrong kind of secret, or if trying it would take too much.
fn check_secret(session_keys: &[Esk], keyring: Option<&Keyring>) -> anyhow::Result<()> {
    let passphrases = Vec::from_iter(session_keys.iter().filter_map(|key| match key {
        Esk::SymKeyEncryptedSessionKey(key) => Some(key.s2k()),
        Esk::PublicKeyEncryptedSessionKey(_) => None,
    }));
    let is_for_keys = passphrases.len() < session_keys.len();
    match keyring.map(Keyring::has_keys) {
        _ if session_keys.is_empty() => Ok(()),
        Some(true) if is_for_keys => Ok(()),
        Some(false) if !passphrases.is_empty() => {
            let is_cheap = |derivation: &Option<&StringToKey>| match derivation {
                Some(StringToKey::Argon2 { t, m_enc, .. }) => {
                    let kib = 2_u64.saturating_pow((*m_enc).into());
                    kib <= MAX_ARGON2_KIB && kib * u64::from(*t) <= MAX_ARGON2_WORK
                }
                _ => true,
            };
            ensure!(
                passphrases.len() <= MAX_PASSPHRASES && passphrases.iter().all(is_cheap),
                "its passphrase takes more than the limit of {} MiB or {MAX_PASSPHRASES} tries",
                MAX_ARGON2_KIB >> 10
            );
            Ok(())
        }
        _ if is_for_keys => bail!(
            "it is encrypted with OpenPGP for the key {}; set decrypt.key_file",
            recipients(session_keys)
        ),
        _ => bail!(
            "it is encrypted with an OpenPGP passphrase; set decrypt.passphrase, without decrypt.key_file"
        ),
    }
}

fn recipients(session_keys: &[Esk]) -> String {
    let names = session_keys.iter().filter_map(|key| match key {
        Esk::PublicKeyEncryptedSessionKey(key) => Some(match (key.id(), key.fingerprint()) {
            (Ok(id), _) if !id.is_wildcard() => hex::encode_upper(id),
            (_, Ok(Some(fingerprint))) => hex::encode_upper(fingerprint.as_bytes()),
            _ => "of a hidden recipient".into(),
        }),
        Esk::SymKeyEncryptedSessionKey(_) => None,
    });
    names.take(5).join(" or ")
}

/// The library stops at the end of the first armour, and would silently drop the rest.
fn has_second_message(stored: &Blob) -> io::Result<bool> {
    let begin = Finder::new("-----BEGIN PGP MESSAGE");
    let (mut buffer, mut found) = (vec![0; STORED_READ_BYTES + begin.needle().len() - 1], 0);
    for offset in (0..stored.size).step_by(STORED_READ_BYTES) {
        let count = stored.fill_at(&mut buffer, offset)?;
        found += begin.find_iter(&buffer[..count]).count();
    }
    Ok(found > 1)
}
