//! `done_marker`: the file that says that another is complete.

use jiff::Timestamp;

use super::split_path;

/// When a marker arrived, compared with its file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MarkerAge {
    Missing,
    /// It was sent ahead, or is left over from an earlier file.
    Older,
    Current,
}

impl MarkerAge {
    /// Both times come from the source's own clock. That clock is coarse, so a tie counts.
    pub fn new(marker_arrived: Option<Timestamp>, file_arrived: Timestamp) -> Self {
        match marker_arrived {
            None => Self::Missing,
            Some(time) if time < file_arrived => Self::Older,
            Some(_) => Self::Current,
        }
    }
}

/// The name of a marker file, with `{name}` or `{stem}` for the name of the file that it marks.
#[derive(Debug, Clone)]
pub struct Marker(pub String);

impl Marker {
    pub fn path_for(&self, path: &str) -> String {
        let (folder, name) = split_path(path);
        let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
        let (blank, text) =
            if self.0.contains("{name}") { ("{name}", name) } else { ("{stem}", stem) };
        format!("{folder}{}", self.0.replace(blank, text))
    }

    /// Whether one marker stands for a whole folder.
    pub fn is_common(&self) -> bool {
        self.affixes().is_none()
    }

    pub fn matches(&self, name: &str) -> bool {
        self.affixes().map_or(name == self.0, |(prefix, suffix)| {
            name.strip_prefix(prefix).is_some_and(|rest| rest.ends_with(suffix))
        })
    }

    /// The one file that the marker at `path` stands for, if its name tells.
    pub fn marked_by(&self, path: &str) -> Option<String> {
        let ((folder, name), (prefix, suffix)) = (split_path(path), self.0.split_once("{name}")?);
        Some(format!("{folder}{}", name.strip_prefix(prefix)?.strip_suffix(suffix)?))
    }

    /// What the paths of the files start with, for which the marker at `path` stands.
    pub fn start_of_marked(&self, path: &str) -> String {
        let (folder, name) = split_path(path);
        let stem = |(prefix, suffix): (&str, &str)| name.strip_prefix(prefix)?.strip_suffix(suffix);
        format!("{folder}{}", self.affixes().and_then(stem).unwrap_or_default())
    }

    fn affixes(&self) -> Option<(&str, &str)> {
        self.0.split_once("{name}").or(self.0.split_once("{stem}"))
    }
}
