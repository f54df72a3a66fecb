//! Columns: their types and rules, how they match a file's names, and how types are inferred.

mod column;
mod infer;
pub mod json;
mod names;
pub mod number;
mod protection;
mod rules;
mod spelling;
mod summary;
mod syntax;
pub mod temporal;
mod test;

use std::sync::Arc;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

pub use column::{Column, ParseBuffers, TypeMismatch};
pub use infer::{ColumnProfile, Inferred, TypeChoice};
pub use names::{ColumnNames, lower_case, match_names};
pub use number::{Decimal, Notation, NotationSource};
pub use protection::{ProtectKey, Protection, SealedWith};
pub use rules::ColumnRules;
pub use spelling::Spelling;
pub use summary::ValueSummary;
pub use syntax::{Type, ValueSyntax};
pub use test::{ValueTest, read_as};

/// The most columns that a file or a JSON object may have.
pub const MAX_COLUMNS: usize = 10_000;

/// A pipeline's settings for columns.
#[derive(Debug, Clone, Default)]
pub struct Schema {
    pub columns: Vec<Arc<Column>>,
    /// If it is unset, `ConversionSettings::infers` decides by the format.
    pub infer: Option<bool>,
    pub extra_columns: ExtraColumns,
    pub column_names: ColumnNames,
    /// Replaces the usual spellings of null.
    pub null_values: Option<Arc<[String]>>,
    pub trim: bool,
    /// It is set if a column is protected, and may be set otherwise.
    pub protect_key: Option<Arc<ProtectKey>>,
}

/// The treatment of a column that `columns` lacks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ExtraColumns {
    #[default]
    Keep,
    Drop,
    Fail,
}

impl Schema {
    /// The declared columns that a file can have. A file without a header has them in this order.
    pub fn file_columns(&self) -> impl Iterator<Item = &Column> + Clone {
        self.columns.iter().map(|column| &**column).filter(|column| column.value.is_none())
    }

    /// The key, if any column is protected.
    pub fn protection(&self) -> Option<&Arc<ProtectKey>> {
        let is_needed = self.columns.iter().any(|column| column.protect.is_some());
        self.protect_key.as_ref().filter(|_| is_needed)
    }

    /// The index of the declared column that a setting means by `name`.
    pub fn position(&self, name: &str) -> Option<usize> {
        let names = Vec::from_iter(self.columns.iter().map(|column| &column.name));
        match_names([name], &names)[0]
    }

    /// For each declared column, its index among a file's names. It can be declared under its
    /// restyled name or under the one in the file.
    pub fn find_declared(
        &self,
        styled: &[impl AsRef<str>],
        written: &[impl AsRef<str>],
    ) -> Vec<Option<usize>> {
        let mut found = vec![None; self.columns.len()];
        let is_restyled = styled.iter().zip(written).any(|(new, old)| new.as_ref() != old.as_ref());
        // Each round tries the next name of the columns that are still missing.
        for round in 0.. {
            let missing = self.columns.iter().enumerate().filter(|(at, _)| found[*at].is_none());
            let mut tried = Vec::with_capacity(self.columns.len());
            tried.extend(
                missing.filter_map(|(at, column)| Some((at, column.names_in_file().nth(round)?))),
            );
            if tried.is_empty() {
                break;
            }
            let taken = HashSet::from_iter(found.iter().flatten().copied());
            let names = tried.iter().map(|&(_, name)| name);
            let mut matches = match_names(names.clone(), styled);
            if is_restyled {
                let others = matches.iter_mut().zip(match_names(names, written));
                others.for_each(|(styled, written)| *styled = styled.or(written));
            }
            for (&(at, _), index) in tried.iter().zip(matches) {
                // Under its own name, a renamed column does not take what another has found.
                let is_named = round < self.columns[at].from.len();
                found[at] = index.filter(|index| is_named || !taken.contains(index));
            }
        }
        found
    }

    /// A test of whether a file's field has one of the names of the `chosen` columns.
    pub fn has_name_of(&self, chosen: fn(&Column) -> bool) -> impl Fn(&str) -> bool + use<> {
        let columns = self.file_columns().filter(|column| chosen(column));
        let names = columns.flat_map(Column::names_in_file).map(str::to_lowercase);
        let (names, style) = (HashSet::from_iter(names), self.column_names);
        move |written| {
            !names.is_empty()
                && [written, &style.apply(&[written.into()])[0]]
                    .iter()
                    .any(|name| names.contains(&name.trim().to_lowercase()))
        }
    }
}
