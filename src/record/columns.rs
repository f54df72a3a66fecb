//! The names of a file's columns, and how they differ from those of the files before it.

use std::collections::BTreeMap;
use std::fmt;

use foldhash::HashSet;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::is_default;
use crate::text::quote;

const MAX_SHOWN_NAMES: usize = 10;

/// The names in a header, or the keys of a file's first JSON records.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileColumns {
    pub names: Vec<String>,
    /// The keys that only some records have. It is no change if a file lacks one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub optional: Vec<String>,
}

/// The difference between two lists of columns. Order and letter case do not count.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize)]
pub struct ColumnChange {
    pub added: Vec<String>,
    pub removed: Vec<String>,
    /// From each removed name to the added one that stands in its place.
    pub renamed: BTreeMap<String, String>,
    /// Names have been left out.
    #[serde(skip_serializing_if = "is_default")]
    pub truncated: bool,
}

impl ColumnChange {
    /// This change, with no more names than fit into `max_bytes` of JSON.
    pub fn shortened(&self, max_bytes: usize) -> Self {
        let mut short = self.clone();
        let mut kept = self.added.len().max(self.removed.len()).max(self.renamed.len());
        while kept > 0 && serde_json::to_vec(&short).is_ok_and(|json| json.len() > max_bytes) {
            kept /= 2;
            short.added.truncate(kept);
            short.removed.truncate(kept);
            short.renamed = short.renamed.into_iter().take(kept).collect();
            short.truncated = true;
        }
        short
    }
}

impl FileColumns {
    pub fn bytes(&self) -> usize {
        self.all().map(String::len).sum()
    }

    pub fn all(&self) -> impl Iterator<Item = &String> {
        self.names.iter().chain(&self.optional)
    }

    /// What is known once a file with the `next` columns has followed, and what it has changed.
    pub fn followed_by(&self, next: &Self) -> (Self, Option<ColumnChange>) {
        fn outside<'a>(names: impl Iterator<Item = &'a String>) -> impl Fn(&&String) -> bool {
            let lowered = HashSet::from_iter(names.map(|name| name.to_lowercase()));
            move |name| !lowered.contains(&name.to_lowercase())
        }
        let (is_new, is_gone) = (outside(self.all()), outside(next.all()));
        let mut change = ColumnChange {
            added: next.all().filter(&is_new).cloned().collect(),
            removed: self.names.iter().filter(&is_gone).cloned().collect(),
            ..ColumnChange::default()
        };
        let pairs = self.names.iter().zip(&next.names);
        let pairs = pairs.filter(|(old, new)| is_gone(old) && is_new(new));
        change.renamed = pairs.map(|(old, new)| (old.clone(), new.clone())).collect();
        let new_names = HashSet::from_iter(change.renamed.values());
        change.added.retain(|name| !new_names.contains(name));
        change.removed.retain(|name| !change.renamed.contains_key(name));

        let was_constant = outside(self.optional.iter());
        let optional = self.optional.iter().chain(next.optional.iter().filter(&was_constant));
        let known = Self {
            names: next.names.iter().filter(&was_constant).cloned().collect(),
            optional: optional.cloned().collect(),
        };
        (known, Some(change).filter(|change| !is_default(change)))
    }
}

impl fmt::Display for ColumnChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |names: &[String]| Vec::from_iter(names.iter().map(|name| quote(name)));
        let renamed =
            self.renamed.iter().map(|(old, new)| format!("{} to {}", quote(old), quote(new)));
        let parts = [
            ("added", quoted(&self.added)),
            ("removed", quoted(&self.removed)),
            ("renamed", renamed.collect()),
        ];
        let parts = parts.iter().filter(|(_, names)| !names.is_empty());
        let parts = parts
            .map(|(verb, names)| format!("{verb} {}", crate::text::list(names, MAX_SHOWN_NAMES)));
        write!(f, "{}", parts.format("; "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Optional names end in a question mark.
    fn changes(files: &[&str]) -> Vec<String> {
        let columns = |names: &str| {
            let (optional, names) = names.split(' ').partition(|name| name.ends_with('?'));
            let owned = |all: Vec<&str>| all.iter().map(|name| name.replace('?', "")).collect();
            FileColumns { names: owned(names), optional: owned(optional) }
        };
        let mut known = columns(files[0]);
        let next = |file: &&str| {
            let change;
            (known, change) = known.followed_by(&columns(file));
            change.map(|change| change.to_string().replace('"', "")).unwrap_or_default()
        };
        files[1..].iter().map(next).collect()
    }

    #[test]
    fn order_and_case_are_no_change() {
        assert_eq!(
            changes(&["a b", "B a", "B a c", "B x c", "x c", "y x"]),
            ["", "added c", "renamed a to x", "removed B", "added y; removed c"]
        );
    }

    #[test]
    fn an_optional_key_appears_once_and_may_then_come_and_go() {
        assert_eq!(changes(&["a b", "a b? c?", "a", "a b c", "a"]), ["added c", "", "", ""]);
    }
}
