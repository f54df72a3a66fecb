//! The names that log rotation gives to files.

use std::sync::LazyLock;

use regex::Regex;

use super::split_path;
use crate::format::Compression;

/// How far back numbered generations are searched for a file's earlier name.
const MAX_GENERATIONS: u32 = 64;
const DATE: &str = r"\d{4}-?\d\d-?\d\d(?:[-_T.]?\d[\d.:_-]*)?";

/// `app.log.1` and `app.log-20270101`.
static SUFFIXED: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r"^(.+?)(?:\.(\d{{1,4}})|[-._](?:{DATE}))()$")));
/// `app.1.log` and `app-2027-01-01.log`.
static INFIXED: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r"^(.+?)(?:\.(\d{{1,4}})|[-._](?:{DATE}))(\.[A-Za-z]+)$")));

fn pattern(text: &str) -> Regex {
    Regex::new(&text.replace(r"\d", "[0-9]")).expect("the pattern is fixed")
}

/// What a path may have been called before.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Ancestry {
    /// Files that it may be a copy of: itself uncompressed, and the live file.
    pub originals: Vec<String>,
    /// The same log under lower numbers.
    pub generations: Vec<String>,
    /// Exports are named like this too, so being a copy does not make it a rotation.
    pub is_doubtful: bool,
    is_compressed: bool,
}

impl Ancestry {
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.originals.iter().chain(&self.generations).map(String::as_str)
    }

    /// The log that the file was rotated from, if its name leaves no doubt.
    pub fn live_log(&self) -> Option<&str> {
        let after_own_name = self.originals.get(usize::from(self.is_compressed));
        after_own_name.filter(|_| !self.is_doubtful).map(String::as_str)
    }

    /// Whether the file may have been made from one in another folder.
    pub fn may_be_moved_copy(&self) -> bool {
        self.is_compressed || self.live_log().is_some()
    }
}

pub fn is_archive(path: &str) -> bool {
    Compression::strip_extension(path).is_some()
}

/// Whether `path` is where an editor, `cp -b` or `sed -i` keeps the last version of `original`.
pub fn is_backup_of(path: &str, original: &str) -> bool {
    path.strip_prefix(original)
        .is_some_and(|suffix| suffix.ends_with('~') || [".bak", ".orig"].contains(&suffix))
}

/// A file's name up to its first extension.
pub fn stem(path: &str) -> &str {
    let name = split_path(path).1;
    name.match_indices('.').find(|(dot, _)| *dot > 0).map_or(name, |(dot, _)| &name[..dot])
}

/// Nothing for a path with no sign of rotation or compression.
pub fn ancestry(path: &str) -> Option<Ancestry> {
    let (folder, whole_name) = split_path(path);
    let name = Compression::strip_extension(whole_name).unwrap_or(whole_name);
    let compression = &whole_name[name.len()..];
    let mut ancestry = Ancestry { is_compressed: !compression.is_empty(), ..Ancestry::default() };
    if ancestry.is_compressed {
        ancestry.originals.push(format!("{folder}{name}"));
    }
    let matching = [&SUFFIXED, &INFIXED].into_iter().find(|pattern| pattern.is_match(name));
    if let Some(parts) = matching.and_then(|pattern| pattern.captures(name)) {
        let (stem, extension) = (&parts[1], &parts[3]);
        ancestry.originals.push(format!("{folder}{stem}{extension}"));
        ancestry.is_doubtful = !extension.is_empty();
        // Only compression gives a generation a new inode, so only then does its old name matter.
        let number = parts.get(2).filter(|_| ancestry.is_compressed);
        let number = number.and_then(|number| number.as_str().parse::<u32>().ok());
        let lower = (0..number.unwrap_or(0)).rev().take(MAX_GENERATIONS as usize);
        ancestry.generations = lower.map(|n| format!("{folder}{stem}.{n}{extension}")).collect();
    }
    (!ancestry.originals.is_empty()).then_some(ancestry)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rotated_names_lead_back_to_the_live_file() {
        for (path, originals) in [
            ("/l/a.log.1", &["/l/a.log"][..]),
            ("/l/a.log-20270101.gz", &["/l/a.log-20270101", "/l/a.log"]),
            ("/l/a.log.2027-01-01_13", &["/l/a.log"]),
            ("/l/a-2027-01-01.3.log", &["/l/a.log"]),
            ("/l/0.log.20270101-120000", &["/l/0.log"]),
            ("/l/0.log.20270101-120000.gz", &["/l/0.log.20270101-120000", "/l/0.log"]),
            ("/l/20270101ab-json.log.1", &["/l/20270101ab-json.log"]),
            ("/l/part-00001.csv", &[]),
        ] {
            assert_eq!(ancestry(path).unwrap_or_default().originals, originals, "{path}");
        }
        assert_eq!(ancestry("a.log.2.gz").unwrap().generations, ["a.log.1", "a.log.0"]);
    }
}
