//! The paths that a command's argument stands for.

use std::str::FromStr;

use globset::{GlobBuilder, GlobSet};
use memchr::memmem::Finder;

/// A file or a folder, by its path, by the end of its path, or by a glob of either.
#[derive(Debug, Clone)]
pub struct PathPattern {
    text: String,
    /// Nothing if the text counts only as it is written.
    globs: Option<GlobSet>,
    /// Text that every match holds. Looking for it is far cheaper than trying the globs.
    literal: Finder<'static>,
}

impl PathPattern {
    pub fn matches(&self, path: &str) -> bool {
        self.literal.find(path.as_bytes()).is_some()
            && (self.names(path) || self.globs.as_ref().is_some_and(|globs| globs.is_match(path)))
    }

    /// Whether it matches as it is written, and not only as a glob.
    pub fn names(&self, path: &str) -> bool {
        let text = &*self.text;
        let starts = path.match_indices('/').map(|(slash, _)| slash + 1);
        let mut rests =
            std::iter::once(0).chain(starts).filter_map(|at| path[at..].strip_prefix(text));
        rests.any(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    pub fn is_glob(&self) -> bool {
        self.globs.is_some()
    }

    /// A name may hold brackets and the like. If a path has that name, the glob must not count.
    pub fn as_written(&self) -> Self {
        Self { globs: None, ..self.clone() }
    }
}

impl FromStr for PathPattern {
    type Err = globset::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim_start_matches("./").trim_end_matches('/');
        let is_glob = text.contains(['*', '?', '[', '{', '\\']);
        let forms = [text.to_owned(), format!("**/{text}")].into_iter();
        let forms = forms.flat_map(|form| [format!("{form}/**"), form]);
        let globs = forms.flat_map(|form| GlobBuilder::new(&form).literal_separator(true).build());

        let before_choices = text.split(['[', '{']).next().unwrap_or_default();
        let literals = before_choices.split(['*', '?', '\\']).map(|part| part.trim_matches('/'));
        let literal = literals.max_by_key(|part| part.len()).unwrap_or_default();
        let globs = is_glob.then(|| GlobSet::new(globs)).transpose()?;
        Ok(Self { text: text.into(), globs, literal: Finder::new(literal).into_owned() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(pattern: &str, path: &str) -> bool {
        pattern.parse::<PathPattern>().unwrap().matches(path)
    }

    #[test]
    fn a_path_is_matched_whole_by_its_end_by_a_folder_or_by_a_glob() {
        let names = ["/in/eu/a[1.csv", "a[1.csv", "./eu/a[1.csv", "/in/", "eu"];
        let globs = ["*.csv", "e?/a*", "{us,eu}", "[de]u/*", "/in/**/eu", r"a\[1.csv"];
        for pattern in names.into_iter().chain(globs) {
            assert!(matches(pattern, "/in/eu/a[1.csv"), "{pattern}");
        }
        for pattern in ["1.csv", "/eu", "/in/*.csv", "e"] {
            assert!(!matches(pattern, "/in/eu/a[1.csv"), "{pattern}");
        }
        assert!(matches("s3://drop/eu", "s3://drop/eu/a.csv"));
        assert!(matches("a.csv", "s3://drop/eu/a.csv"));
    }
}
