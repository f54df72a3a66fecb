//! What a file's name says about its format.

use crate::format::Compression;

/// The extension that names a format, before any compression, rotation or temporary suffix.
pub fn format_extension(path: &str) -> Option<String> {
    let mut name = path.rsplit('/').next().unwrap_or(path);
    loop {
        if let Some(extension) = final_extension(name) {
            return Some(extension);
        }
        (name, _) = name.rsplit_once('.').filter(|(_, suffix)| is_temporary(suffix))?;
    }
}

/// Whether a file's name says which format it has.
pub fn names_format(path: &str) -> bool {
    format_extension(path).is_some()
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

/// Any extension, in lower case and before compression and rotation suffixes. It may be empty.
pub fn last_extension(path: &str) -> String {
    let name = path.rsplit('/').next().unwrap_or(path).to_ascii_lowercase();
    let suffixes = name.split_once('.').into_iter().flat_map(|(_, suffixes)| suffixes.rsplit('.'));
    let mut words = suffixes.filter_map(|suffix| suffix.split(|c: char| !c.is_alphabetic()).next());
    let is_compression = |word: &str| Compression::strip_extension(&format!("a.{word}")).is_some();
    words.find(|word| !word.is_empty() && !is_compression(word)).unwrap_or_default().into()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_last_extension_comes_before_rotation_and_compression() {
        for (path, extension) in [
            ("/a.b/export.TXT", "txt"),
            ("app.log.2.gz", "log"),
            ("app.log-20270101", "log"),
            ("a.2027-01-01.dat", "dat"),
            ("/a.b/000000_0", ""),
            ("syslog.1", ""),
        ] {
            assert_eq!(super::last_extension(path), extension, "{path}");
        }
    }
}
