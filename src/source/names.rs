//! Paths as text. Every name must lead back to its own file, also one that is not UTF-8.

use std::borrow::Cow;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

/// A byte that is not text is shown as this private-use character plus its value.
const ESCAPE_BASE: u32 = 0x10_ff00;

/// The byte that a character stands for. It is never ASCII, so never a slash or a dot.
fn escaped_byte(character: char) -> Option<u8> {
    let value = u32::from(character).checked_sub(ESCAPE_BASE)?;
    u8::try_from(value).ok().filter(|byte| !byte.is_ascii())
}

pub fn to_text(path: &Path) -> Cow<'_, str> {
    let is_plain = |text: &&str| text.is_ascii() || text.chars().all(|c| escaped_byte(c).is_none());
    if let Some(text) = path.to_str().filter(is_plain) {
        return Cow::Borrowed(text);
    }
    let escape = |byte: &u8| char::from_u32(ESCAPE_BASE + u32::from(*byte));
    let mut text = String::new();
    for chunk in path.as_os_str().as_bytes().utf8_chunks() {
        for character in chunk.valid().chars() {
            // A real character that looks like an escape is itself escaped, byte by byte.
            match escaped_byte(character) {
                Some(_) => text.extend(character.to_string().as_bytes().iter().filter_map(escape)),
                None => text.push(character),
            }
        }
        text.extend(chunk.invalid().iter().filter_map(escape));
    }
    Cow::Owned(text)
}

pub fn to_path(text: &str) -> PathBuf {
    if text.is_ascii() {
        return text.into();
    }
    let mut bytes = Vec::new();
    for character in text.chars() {
        match escaped_byte(character) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    OsString::from_vec(bytes).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_survives_a_round_trip() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let mut bytes = Vec::new();
            for _ in 0..random.u8(..8) {
                match random.u8(..3) {
                    0 => bytes.push(random.u8(1..)),
                    1 => bytes.extend(random.char('\u{10ff00}'..).to_string().bytes()),
                    _ => bytes.extend(random.char('\u{1}'..).to_string().bytes()),
                }
            }
            let path = PathBuf::from(OsString::from_vec(bytes));
            assert_eq!(to_path(&to_text(&path)).as_os_str(), path.as_os_str());
        }
    }
}
