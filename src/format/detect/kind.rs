//! Which format a file has, if it is text at all.

use super::Head;
use crate::format::{Compression, FormatType, Input};

pub fn format_type(head: &Head, units: &[u8]) -> Option<FormatType> {
    if head.format.kind.is_some() {
        return head.format.kind;
    }
    let mut tokens = units.iter().filter(|unit| !unit.is_ascii_whitespace() && **unit != 0);
    let opening = (tokens.next(), tokens.next());
    let content = units.trim_ascii_start();
    let first_line = memchr::memchr2(b'\n', b'\r', content).map(|end| content[..end].trim_ascii());
    let is_document = matches!(opening, (Some(b'['), Some(b'{'))) || first_line == Some(b"{");
    Some(match (extension(head.path).as_deref(), opening) {
        (Some("csv" | "tsv" | "psv"), _) => FormatType::Csv,
        (Some("json"), _) => FormatType::Json,
        (_, (None, _) | (Some(b'{' | b'['), None)) if head.input != Input::Sealed => return None,
        (Some(_), _) if is_document => FormatType::Json,
        (Some(_), _) | (None, (Some(b'{'), Some(b'"' | b'}'))) if first_line != Some(b"{") => {
            FormatType::Jsonl
        }
        (_, (Some(b'{'), Some(b'"'))) => FormatType::Json,
        _ => FormatType::Lines,
    })
}

/// The extension that names a format, before any compression, rotation or temporary suffix.
pub fn extension(path: &str) -> Option<String> {
    let mut name = path.rsplit('/').next().unwrap_or(path);
    loop {
        if let Some(extension) = final_extension(name) {
            return Some(extension);
        }
        (name, _) = name.rsplit_once('.').filter(|(_, suffix)| is_temporary(suffix))?;
    }
}

fn final_extension(name: &str) -> Option<String> {
    let name = name.to_ascii_lowercase();
    let is_rotation = |character: char| character.is_ascii_digit() || "-_.:t".contains(character);
    let unnumbered = name.trim_end_matches(|last: char| !last.is_ascii_alphabetic());
    let name =
        Compression::strip_extension(unnumbered).unwrap_or(&name).trim_end_matches(is_rotation);
    let extension = name.rsplit_once('.')?.1;
    ["csv", "tsv", "psv", "json", "jsonl", "ndjson"].contains(&extension).then(|| extension.into())
}

/// Whether a writer adds this suffix until it is done. Any other, as in `a.csv.log` or `a.csv.md5`,
/// may name a file that is about the data, and so says nothing about the format.
fn is_temporary(suffix: &str) -> bool {
    const WORDS: &str = "copying crdownload download downloading filepart incomplete inprogress \
                         part partial pending staging temp tmp transfer transferring upload \
                         uploading writing";
    const NUMBERED_KINDS: &str = "adler blake crc done err error log md ok out ready sha txt xxh";
    /// As many as `mktemp` and rsync choose.
    const MIN_RANDOM_CHARACTERS: usize = 6;
    let is_in = |list: &str, word: &str| list.split(' ').any(|own| own.eq_ignore_ascii_case(word));
    let letters: String = suffix.matches(char::is_alphabetic).collect();
    let first_word = suffix.split(|character: char| !character.is_alphabetic()).next();
    let has_mixed_case =
        suffix.contains(char::is_lowercase) && suffix.chars().skip(1).any(char::is_uppercase);
    let looks_random = suffix.len() >= MIN_RANDOM_CHARACTERS
        && (has_mixed_case || suffix.contains(char::is_numeric))
        && !first_word.is_some_and(|word| is_in(NUMBERED_KINDS, word));
    letters.is_empty() || is_in(WORDS, &letters) || looks_random
}

pub fn refuse_binary(bytes: &[u8], units: &[u8]) -> Result<(), String> {
    const SIGNATURES: [(&[u8], &str); 8] = [
        (b"PK\x03\x04", "a zip archive or a spreadsheet"),
        (b"\xd0\xcf\x11\xe0", "an Excel workbook"),
        (b"PAR1\x15", "a Parquet file"),
        (b"Obj\x01", "an Avro file"),
        (b"%PDF-", "a PDF document"),
        (b"\xfd7zXZ", "compressed with xz"),
        (b"BZh91AY", "compressed with bzip2"),
        (b"\xff\xfe\0\0", "UTF-32"),
    ];
    let is_tar = bytes
        .get(257..263)
        .is_some_and(|magic| magic == b"ustar\0" || magic == b"ustar " && bytes[99] == 0);
    let signature = SIGNATURES
        .iter()
        .find(|(signature, _)| bytes.starts_with(signature))
        .map(|(_, what)| *what);
    if let Some(what) = signature.or(is_tar.then_some("a tar archive")) {
        return Err(format!(
            "the file is {what}; tailsift reads text, plain or compressed with gzip or zstd"
        ));
    }
    // A run of NULs is a hole left by a crash or a truncation, so it counts as one byte.
    let runs = units.chunk_by(|left, right| *left == 0 && *right == 0);
    let sample: Vec<u8> = runs.map(|run| run[0]).take(4096).collect();
    let count = |is_odd: fn(&u8) -> bool| sample.iter().filter(|unit| is_odd(unit)).count();
    let (nuls, controls) =
        (count(|unit| *unit == 0), count(|unit| matches!(unit, 2..=8 | 0x0e..=0x19)));
    if nuls > 2 && nuls * 4 > sample.len() && controls * 20 < sample.len() {
        Err("the file has a NUL in every other byte; if it is UTF-16, set format.encoding to \"utf-16le\" or \"utf-16be\"".into())
    } else if nuls + controls > 8 && controls > 0 && (nuls + controls) * 25 > sample.len() {
        Err("the file is binary, not text".into())
    } else {
        Ok(())
    }
}
