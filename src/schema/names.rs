//! Column names: made unique, and matched with the ones a pipeline knows.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};
use heck::ToSnakeCase;
use serde::Deserialize;

/// Up to this many names, a search is faster than a hash table. Each JSON record can need one.
const FEW_NAMES: usize = 24;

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
        self.apply_borrowing(names).into_iter().map(Cow::into_owned).collect()
    }

    pub fn apply_borrowing(self, names: &[impl AsRef<str>]) -> Vec<Cow<'_, str>> {
        let styled = names.iter().map(AsRef::as_ref).enumerate().map(|(index, name)| match self {
            Self::Keep => Cow::Borrowed(name),
            Self::SnakeCase => Some(name.to_snake_case())
                .filter(|name| !name.is_empty())
                .unwrap_or_else(|| Self::unnamed(index))
                .into(),
        });
        let mut names = Vec::from_iter(styled);
        if !has_repeats(&names) {
            return names;
        }
        let mut taken: HashSet<String> = names.iter().map(ToString::to_string).collect();
        let mut repeats: HashMap<String, usize> = HashMap::default();
        for name in &mut names {
            let number =
                repeats.entry(name.to_string()).and_modify(|number| *number += 1).or_insert(1);
            if *number > 1 {
                while !taken.insert(format!("{name}_{number}")) {
                    *number += 1;
                }
                *name = format!("{name}_{number}").into();
            }
        }
        names
    }
}

fn has_repeats(names: &[Cow<str>]) -> bool {
    match names.len() <= FEW_NAMES {
        true => names.iter().enumerate().any(|(index, name)| names[..index].contains(name)),
        false => HashSet::from_iter(names).len() < names.len(),
    }
}

/// The form in which names are compared when their letter case does not matter.
pub fn lower_case(name: &str) -> Cow<'_, str> {
    let is_lower = name.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase());
    if is_lower { name.into() } else { name.to_lowercase().into() }
}

/// For each wanted name, its index in `found`. The same spelling wins over another letter case,
/// and a name is matched in another case only if nothing has claimed it.
pub fn match_names<'a>(
    wanted: impl IntoIterator<Item = &'a str, IntoIter: Clone>,
    found: &[impl AsRef<str>],
) -> Vec<Option<usize>> {
    let wanted = wanted.into_iter();
    let indexed = || found.iter().map(AsRef::as_ref).enumerate();
    let mut matches: Vec<_> = if found.len() <= FEW_NAMES || wanted.clone().nth(1).is_none() {
        wanted.clone().map(|name| indexed().position(|(_, own)| own == name)).collect()
    } else {
        let exact = HashMap::from_iter(indexed().rev().map(|(index, name)| (name, index)));
        wanted.clone().map(|name| exact.get(name).copied()).collect()
    };
    // Nearly always the spellings agree.
    if found.is_empty() || matches.iter().all(Option::is_some) {
        return matches;
    }
    let mut is_claimed = vec![false; found.len()];
    matches.iter().flatten().for_each(|&index| is_claimed[index] = true);
    let unclaimed = indexed().rev().filter(|&(index, _)| !is_claimed[index]);
    let mut lowered = HashMap::from_iter(unclaimed.map(|(index, name)| (lower_case(name), index)));
    for (index, name) in matches.iter_mut().zip(wanted) {
        if index.is_none() && !lowered.is_empty() {
            *index = lowered.remove(&*lower_case(name));
        }
    }
    matches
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

    #[test]
    fn many_names_are_treated_as_few_are() {
        let mut names = Vec::from_iter(["id", "Name", "id"].map(String::from));
        for more in 0..2 * FEW_NAMES {
            assert_eq!(match_names(["ID", "id", "name"], &names), [Some(2), Some(0), Some(1)]);
            assert_eq!(ColumnNames::Keep.apply(&names)[..3], ["id", "Name", "id_2"]);
            names.push(more.to_string());
        }
    }
}
