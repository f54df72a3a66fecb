//! Column names: made unique, and matched with the ones a pipeline knows.

use foldhash::{HashMap, HashSet};
use heck::ToSnakeCase;
use serde::Deserialize;

/// The style in which names are published.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ColumnNames {
    #[default]
    Keep,
    SnakeCase,
}

impl ColumnNames {
    /// The name of a column that has none, counted from 0.
    pub fn unnamed(index: usize) -> String {
        format!("column_{}", index + 1)
    }

    /// Restyles a file's names and numbers the repeats.
    pub fn apply(self, names: &[String]) -> Vec<String> {
        let styled = names.iter().enumerate().map(|(index, name)| match self {
            Self::Keep => name.clone(),
            Self::SnakeCase => Some(name.to_snake_case())
                .filter(|name| !name.is_empty())
                .unwrap_or(Self::unnamed(index)),
        });
        let mut names: Vec<String> = styled.collect();
        if HashSet::from_iter(&names).len() == names.len() {
            return names;
        }
        let mut taken: HashSet<String> = names.iter().cloned().collect();
        let mut repeats: HashMap<String, usize> = HashMap::default();
        for name in &mut names {
            let number = repeats.entry(name.clone()).and_modify(|number| *number += 1).or_insert(1);
            if *number > 1 {
                while !taken.insert(format!("{name}_{number}")) {
                    *number += 1;
                }
                *name = format!("{name}_{number}");
            }
        }
        names
    }
}

/// For each wanted name, its index in `found`. The same spelling wins over another letter case,
/// and a name is matched in another case only if nothing has claimed it.
pub fn match_names<'a>(
    wanted: impl IntoIterator<Item = &'a str>,
    found: &[impl AsRef<str>],
) -> Vec<Option<usize>> {
    let mut wanted = wanted.into_iter().peekable();
    if wanted.peek().is_none() {
        return Vec::new();
    }
    let indexed = || found.iter().map(AsRef::as_ref).enumerate().rev();
    let exact: HashMap<&str, usize> = indexed().map(|(index, name)| (name, index)).collect();
    let matches: Vec<_> = wanted.map(|name| (name, exact.get(name).copied())).collect();
    // JSON records can each need matching, and nearly always the spellings agree.
    if found.is_empty() || matches.iter().all(|(_, index)| index.is_some()) {
        return matches.into_iter().map(|(_, index)| index).collect();
    }
    let claimed: HashSet<usize> = matches.iter().filter_map(|(_, index)| *index).collect();
    let unclaimed = indexed().filter(|(index, _)| !claimed.contains(index));
    let mut lowered: HashMap<String, usize> =
        unclaimed.map(|(index, name)| (name.to_lowercase(), index)).collect();
    let resolve = |(name, index): (&str, Option<usize>)| {
        index.or_else(|| lowered.remove(&name.to_lowercase()))
    };
    matches.into_iter().map(resolve).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_numbered_repeat_never_takes_another_columns_name() {
        let names = ["a", "a", "a_2", "a"].map(String::from);
        assert_eq!(ColumnNames::Keep.apply(&names), ["a", "a_3", "a_2", "a_4"]);
    }

    #[test]
    fn the_same_spelling_wins_over_another_case() {
        assert_eq!(
            match_names(["ID", "id", "Name", "x"], &["id", "name"]),
            [None, Some(0), Some(1), None]
        );
    }
}
