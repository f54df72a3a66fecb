//! Which dead letters a command is about.

use std::str::FromStr;
use std::sync::Arc;

use globset::{GlobBuilder, GlobSet};
use jiff::Timestamp;

use super::Letter;
use crate::record::FaultKind;

/// A filter of dead letters. A letter must match one entry of each list that is not empty.
#[derive(Debug, Clone, Default)]
pub struct LetterFilter {
    pub ids: Vec<String>,
    pub kinds: Vec<FaultKind>,
    pub columns: Vec<String>,
    pub paths: Vec<PathPattern>,
    pub since: Option<Timestamp>,
}

impl LetterFilter {
    /// Only an open letter passes. Of one with several faults, any may be the one that matches.
    pub fn admits(&self, letter: &Letter) -> bool {
        let has_fault = |kind: &str, column: &Option<Arc<str>>| {
            let is_named =
                |name: &String| column.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(name));
            allows(&self.kinds, |wanted| <&str>::from(wanted) == kind)
                && allows(&self.columns, is_named)
        };
        let is_recent = |since| letter.time.parse().is_ok_and(|time: Timestamp| time >= since);
        letter.is_open
            && allows(&self.ids, |id| *id == letter.id)
            && (has_fault(&letter.kind, &letter.column)
                || letter.faults.iter().any(|fault| has_fault(&fault.kind, &fault.column)))
            && allows(&self.paths, |PathPattern(globs)| globs.is_match(&*letter.path))
            && self.since.is_none_or(is_recent)
    }
}

fn allows<T>(wanted: &[T], matches: impl Fn(&T) -> bool) -> bool {
    wanted.is_empty() || wanted.iter().any(matches)
}

/// A file or a folder, by its path, by the end of its path, or by a glob of either.
#[derive(Debug, Clone)]
pub struct PathPattern(GlobSet);

impl FromStr for PathPattern {
    type Err = globset::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim_start_matches("./").trim_end_matches('/');
        // A name may hold brackets and the like, so the text counts both as written and as a glob.
        let forms = [text.to_owned(), globset::escape(&text.replace('\\', r"\\"))];
        let forms = forms.iter().flat_map(|form| [form.clone(), format!("**/{form}")]);
        let forms = forms.flat_map(|form| [format!("{form}/**"), form]);
        let globs = forms.flat_map(|form| GlobBuilder::new(&form).literal_separator(true).build());
        GlobSet::new(globs).map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_matched_whole_by_its_end_by_a_folder_or_by_a_glob() {
        let matches =
            |pattern: &str, path| pattern.parse::<PathPattern>().unwrap().0.is_match(path);
        for pattern in ["/in/eu/a[1.csv", "a[1.csv", "./eu/a[1.csv", "/in/", "eu", "*.csv", "e?/a*"]
        {
            assert!(matches(pattern, "/in/eu/a[1.csv"), "{pattern}");
        }
        for pattern in ["1.csv", "/eu", "/in/*.csv", "e"] {
            assert!(!matches(pattern, "/in/eu/a[1.csv"), "{pattern}");
        }
        assert!(matches("s3://drop/eu", "s3://drop/eu/a.csv"));
        assert!(matches("a.csv", "s3://drop/eu/a.csv"));
    }
}
