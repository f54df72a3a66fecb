//! Paths as text. A name that is not UTF-8 must still lead back to its file.

use std::borrow::Cow;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

/// A byte that is not text is shown as this private-use character plus its value.
const RAW_BYTES: u32 = 0x10_ff00;

pub fn to_text(path: &Path) -> Cow<'_, str> {
    path.to_str().map_or_else(|| Cow::Owned(escape(path.as_os_str().as_bytes())), Cow::Borrowed)
}

fn escape(bytes: &[u8]) -> String {
    let raw = |byte: &u8| char::from_u32(RAW_BYTES + u32::from(*byte));
    bytes
        .utf8_chunks()
        .flat_map(|chunk| chunk.valid().chars().chain(chunk.invalid().iter().filter_map(raw)))
        .collect()
}

pub fn to_path(text: &str) -> PathBuf {
    if text.is_ascii() {
        return text.into();
    }
    let mut bytes = Vec::new();
    for character in text.chars() {
        match u32::from(character).checked_sub(RAW_BYTES) {
            Some(raw) => bytes.push(raw as u8),
            None => bytes.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    OsString::from_vec(bytes).into()
}
