//! Which paths under a root belong to a source.

use globset::{Error, Glob, GlobBuilder, GlobMatcher, GlobSet};

use super::{ASIDE_PREFIX, Marker, MarkerAge, SourceSettings, split_path};

/// Names of files that are still being written, or are not data. A `*` stands for any text, and
/// letter case is ignored.
const DEFAULT_EXCLUSIONS: &[&str] = &[
    ".*",
    "*.tmp",
    "*.temp",
    "*.inprogress",
    "*.partial",
    "*.part",
    "*.filepart",
    "*.crdownload",
    "*._COPYING_",
    "*~",
    "~$*",
    "_SUCCESS",
    "_temporary",
    "_committed_*",
    "_started_*",
    "_spark_metadata",
    "_metadata",
    "_common_metadata",
    "*.md5",
    "*.sha1",
    "*.sha256",
    "*.sha512",
    "*.crc",
    "*.metadata",
    "desktop.ini",
    "Thumbs.db",
];

/// Whether a source reads a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Admission {
    Wanted,
    /// Wanted, and its marker arrived no earlier than it did.
    Marked,
    /// Wanted once its marker is there.
    Unmarked,
    /// Read only if a file of the source was renamed or rotated to it.
    Outside,
    /// Read only if a file of the source was renamed to it.
    Excluded,
}

impl Admission {
    /// Whether the file is to be read now, on its own account.
    pub fn is_wanted(self) -> bool {
        matches!(self, Self::Wanted | Self::Marked)
    }

    /// Whether the source selects the file, with or without its marker.
    pub fn is_selected(self) -> bool {
        !matches!(self, Self::Outside | Self::Excluded)
    }
}

/// The pattern and the exclusions that choose the paths of a source.
#[derive(Debug)]
pub struct Selection {
    /// Ends with a slash.
    pub root: String,
    /// How many levels below the root a file can be.
    pub depth: usize,
    pub marker: Option<Marker>,
    pattern: GlobMatcher,
    /// Matched against each name on the way from the root, like `excluded_names`.
    default_exclusions: DefaultExclusions,
    excluded_names: GlobSet,
    /// Matched against relative and whole paths.
    excluded_paths: GlobSet,
    target_folders: Vec<String>,
}

impl Selection {
    /// Splits an address before its first name with a wildcard. A name that `exists` has none.
    pub fn split_glob(address: &str, exists: impl Fn(&str) -> bool) -> Option<(&str, &str)> {
        let ends = address.match_indices('/').map(|(slash, _)| slash).chain([address.len()]);
        let has_wildcard = |path: &&str| {
            let (folder, name) = split_path(path);
            // The brackets around a server's IPv6 address are no wildcard.
            name.contains(['*', '?', '[', '{']) && !folder.ends_with("://") && !exists(path)
        };
        let path = ends.map(|end| &address[..end]).find(has_wildcard)?;
        Some(address.split_at(split_path(path).0.len()))
    }

    /// `pattern` is a glob relative to `root`.
    pub fn new(root: &str, pattern: &str, settings: &SourceSettings) -> Result<Self, Error> {
        let (mut names, mut paths) = (GlobSet::builder(), GlobSet::builder());
        let default_exclusions = DefaultExclusions::unless_named_in(pattern);
        for exclude in settings.exclude.iter().map(|exclude| exclude.trim_end_matches('/')) {
            if exclude.contains('/') { &mut paths } else { &mut names }.add(glob(exclude)?);
        }
        Ok(Self {
            root: format!("{}/", root.trim_end_matches('/')),
            depth: if pattern.contains("**") { usize::MAX } else { pattern.split('/').count() },
            marker: settings.marker.clone(),
            pattern: glob(pattern)?.compile_matcher(),
            default_exclusions,
            excluded_names: names.build()?,
            excluded_paths: paths.build()?,
            target_folders: settings
                .target_folders()
                .map(|folder| folder.trim_end_matches('/').into())
                .collect(),
        })
    }

    /// The selection of only the file at `path`, unless that is a glob or a folder.
    pub fn of_one_file(path: &str, settings: &SourceSettings) -> Result<Option<Self>, Error> {
        let (folder, name) = split_path(path);
        let may_be_file = Self::split_glob(path, |_| false).is_none() && !name.is_empty();
        may_be_file.then(|| Self::new(folder, &globset::escape(name), settings)).transpose()
    }

    /// The marker that leaves with its file. One for a whole folder stays.
    pub fn own_marker(&self) -> Option<&Marker> {
        self.marker.as_ref().filter(|marker| !marker.is_common())
    }

    pub fn relative<'a>(&self, path: &'a str) -> Option<&'a str> {
        path.strip_prefix(&self.root)
    }

    /// Whether a file or a folder is left out, whatever is above it.
    pub fn excludes(&self, path: &str) -> bool {
        let by_path = || {
            self.excluded_paths.is_match(path)
                || self.relative(path).is_some_and(|path| self.excluded_paths.is_match(path))
        };
        let name = split_path(path).1;
        self.default_exclusions.matches(name)
            || self.excluded_names.is_match(name)
            || self.target_folders.iter().any(|folder| folder == path)
            || by_path()
    }

    /// `marker_age` is given the path of the file's marker.
    pub fn admit(&self, path: &str, marker_age: impl FnOnce(&str) -> MarkerAge) -> Admission {
        let Some(relative) = self.relative(path) else { return Admission::Excluded };
        let folders =
            relative.match_indices('/').map(|(slash, _)| &path[..self.root.len() + slash]);
        let name = split_path(path).1;
        let is_ours = name.starts_with(ASIDE_PREFIX)
            || self.marker.as_ref().is_some_and(|marker| marker.matches(name));
        let is_excluded = is_ours || folders.chain([path]).any(|path| self.excludes(path));
        match &self.marker {
            _ if is_excluded => Admission::Excluded,
            _ if !self.pattern.is_match(relative) => Admission::Outside,
            Some(marker) => match marker_age(&marker.path_for(path)) {
                MarkerAge::Missing => Admission::Unmarked,
                MarkerAge::Older => Admission::Wanted,
                MarkerAge::Current => Admission::Marked,
            },
            None => Admission::Wanted,
        }
    }
}

/// The names of files and folders that hold no records, such as hidden and temporary ones.
#[derive(Debug)]
pub struct DefaultExclusions(Vec<NamePattern>);

impl DefaultExclusions {
    /// A glob that spells out such a name asks for it.
    pub fn unless_named_in(glob: &str) -> Self {
        let all = DEFAULT_EXCLUSIONS.iter().map(|default| NamePattern::new(default));
        Self(all.filter(|default| !glob.split('/').any(|named| default.matches(named))).collect())
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.iter().any(|default| default.matches(name))
    }
}

/// A glob that ignores letter case is compiled to a regular expression, which slows each start.
#[derive(Debug)]
struct NamePattern {
    prefix: &'static str,
    /// What follows the `*`, if there is one.
    suffix: Option<&'static str>,
}

impl NamePattern {
    fn new(pattern: &'static str) -> Self {
        let mut parts = pattern.split('*');
        Self { prefix: parts.next().unwrap_or_default(), suffix: parts.next() }
    }

    fn matches(&self, name: &str) -> bool {
        let Some(suffix) = self.suffix else { return name.eq_ignore_ascii_case(self.prefix) };
        let (name, prefix, suffix) = (name.as_bytes(), self.prefix.as_bytes(), suffix.as_bytes());
        name.len() >= prefix.len() + suffix.len()
            && name[..prefix.len()].eq_ignore_ascii_case(prefix)
            && name[name.len() - suffix.len()..].eq_ignore_ascii_case(suffix)
    }
}

fn glob(pattern: &str) -> Result<Glob, Error> {
    GlobBuilder::new(pattern).literal_separator(true).build()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unfinished_files_are_left_out_unless_the_source_names_them() {
        let admit = |pattern, path| {
            Selection::new("/in", pattern, &SourceSettings::default())
                .unwrap()
                .admit(path, |_| MarkerAge::Missing)
        };
        assert_eq!(admit("**", "/in/a/b.csv"), Admission::Wanted);
        assert_eq!(admit("**", "/in/b.csv.part"), Admission::Excluded);
        assert_eq!(admit("**", "/in/_temporary/0/b.csv"), Admission::Excluded);
        assert_eq!(admit("*.part", "/in/b.part"), Admission::Wanted);
        assert_eq!(admit("*.csv", "/in/a/b.csv"), Admission::Outside);
    }

    #[test]
    fn a_glob_begins_after_the_server() {
        let split = Selection::split_glob("sftp://u@[::1]/in/[ab].csv", |_| false);
        assert_eq!(split, Some(("sftp://u@[::1]/in/", "[ab].csv")));
    }

    #[test]
    fn checksums_and_the_files_of_spark_and_windows_are_left_out_unless_the_source_names_them() {
        let is_wanted = |pattern: &str, name: &str| {
            let selection = Selection::new("/in", pattern, &SourceSettings::default()).unwrap();
            selection.admit(&format!("/in/{name}"), |_| MarkerAge::Missing).is_wanted()
        };
        let skipped = "_committed_1 _started_1 _spark_metadata/0 _metadata _common_metadata a.md5 \
                       a.csv.MD5 a.sha1 a.sha256 a.sha512 a.crc a.csv.metadata Desktop.ini \
                       Thumbs.db";
        for name in skipped.split(' ') {
            assert!(!is_wanted("**", name), "{name}");
            assert!(is_wanted(name, name), "{name}");
        }
        for name in ["metadata", "a_metadata", "_metadata.csv", "a.md5.csv", "md5", "é"] {
            assert!(is_wanted("**", name), "{name}");
        }
        assert!(is_wanted("**/*.md5", "a/b.md5"));
    }
}
