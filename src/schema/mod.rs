//! Columns: their types and rules, how they match a file's names, and how types are inferred.

mod column;
mod infer;
pub mod json;
mod names;
pub mod number;
mod rules;
mod spelling;
mod summary;
mod syntax;
pub mod temporal;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use column::{Column, ParseBuffers, TypeMismatch};
pub use infer::{ColumnProfile, Inferred, TypeChoice};
pub use names::{ColumnNames, match_names};
pub use number::{Decimal, Notation, NotationSource};
pub use rules::ColumnRules;
pub use spelling::Spelling;
pub use summary::ValueSummary;
pub use syntax::{Type, ValueSyntax};

/// The most columns that a file or a JSON object may have.
pub const MAX_COLUMNS: usize = 10_000;

/// A pipeline's settings for columns.
#[derive(Debug, Clone, Default)]
pub struct Schema {
    pub columns: Vec<Arc<Column>>,
    /// Unset, it is on for all but JSON input.
    pub infer: Option<bool>,
    pub extra_columns: ExtraColumns,
    pub column_names: ColumnNames,
    /// Replaces the usual spellings of null.
    pub null_values: Option<Arc<[String]>>,
    pub trim: bool,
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
    /// For each declared column, its index among a file's names. It can be declared under its
    /// restyled name or under the one in the file.
    pub fn find_declared(&self, styled: &[String], written: &[String]) -> Vec<Option<usize>> {
        let find =
            |names| match_names(self.columns.iter().map(|column| column.name_in_file()), names);
        let both = find(styled).into_iter().zip(find(written));
        both.map(|(styled, written)| styled.or(written)).collect()
    }
}
