//! The settings that decide what the content of an archive, an encrypted file or a binary table is.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::num::NonZeroUsize;

use foldhash::HashSet;
use globset::GlobMatcher;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::schema::{Column, ColumnNames, ExtraColumns, Schema};

/// A pipeline's settings for the files that are not plain text.
#[derive(Debug, Clone)]
pub struct Unpacking {
    /// `format.members`.
    pub members: Option<GlobMatcher>,
    /// `format.max_expansion`.
    pub max_expansion: u64,
    /// `format.records`: the names of the elements that lead to a record of XML.
    pub records: Vec<String>,
    /// `format.sheet`.
    pub sheet: Option<SheetChoice>,
    /// Otherwise XML is text, as `format.type` asks.
    pub reads_xml: bool,
    /// `decrypt`.
    #[cfg(feature = "pgp")]
    pub keyring: Option<std::sync::Arc<super::Keyring>>,
    pub columns: NeededColumns,
}

/// The sheet of a workbook that is read.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a sheet's name, or its number from 1")]
#[schemars(inline)]
pub enum SheetChoice {
    Number(NonZeroUsize),
    Name(String),
}

impl Unpacking {
    pub const MAX_EXPANSION: u64 = 200;

    /// It is stored, and changes with any setting but `columns` that can change a package's content.
    pub fn digest(&self) -> u32 {
        let members = self.members.as_ref().map(|glob| glob.glob().glob());
        digest((members, &self.sheet, &self.records, self.reads_xml))
    }

    /// What tells one set of secrets from another, without giving one away.
    pub fn secret_names(&self) -> String {
        cfg_select! {
            feature = "pgp" => self.keyring.iter().map(|keyring| keyring.names()).collect(),
            _ => String::new(),
        }
    }
}

impl Default for Unpacking {
    fn default() -> Self {
        Self {
            members: None,
            sheet: None,
            max_expansion: Self::MAX_EXPANSION,
            records: Vec::new(),
            reads_xml: true,
            #[cfg(feature = "pgp")]
            keyring: None,
            columns: NeededColumns::default(),
        }
    }
}

/// The columns to read, in a format that stores each apart from the others.
#[derive(Debug, Clone, Default)]
pub struct NeededColumns {
    /// In lower case. It is unset if all columns are needed.
    names: Option<HashSet<String>>,
    style: ColumnNames,
    has_declared: bool,
}

impl NeededColumns {
    /// `named` are the columns that the other settings name.
    pub fn new<'a>(schema: &'a Schema, named: impl Iterator<Item = &'a str>) -> Self {
        let names = schema.file_columns().flat_map(Column::names_in_file).chain(named);
        let drops = schema.extra_columns == ExtraColumns::Drop;
        Self {
            names: drops.then(|| names.map(str::to_lowercase).collect()),
            style: schema.column_names,
            has_declared: !schema.columns.is_empty(),
        }
    }

    pub fn digest(&self) -> u32 {
        digest((self.names.as_ref().map(BTreeSet::from_iter), self.style, self.has_declared))
    }

    pub fn include_all(&mut self) {
        self.names = None;
    }

    /// For each of a file's columns, the key to write it under, or nothing if it is not needed.
    pub fn keys(&self, written: &[String]) -> Vec<Option<String>> {
        // Rows may be published as they are, so repeated names are numbered here. With declared
        // columns the plan does that, and it must see the repeats of a protected one.
        let keys =
            if self.has_declared { written.into() } else { ColumnNames::Keep.apply(written) };
        let styled = self.style.apply(&keys);
        let is_named = |name: &String| {
            self.names.as_ref().is_none_or(|names| names.contains(&name.to_lowercase()))
        };
        let is_needed = |&index: &usize| is_named(&keys[index]) || is_named(&styled[index]);
        let needed = Vec::from_iter((0..keys.len()).filter(is_needed));
        let pick = |all: &[String]| Vec::from_iter(needed.iter().map(|&index| all[index].clone()));
        // A name such as `id_2` depends on the columns before it.
        let needs_all = self.style.apply(&pick(&keys)) != pick(&styled);
        let key = |index| (needs_all || is_needed(&index)).then(|| keys[index].clone());
        (0..keys.len()).map(key).collect()
    }
}

fn digest(settings: impl Debug) -> u32 {
    crc_fast::crc64_nvme(format!("{settings:?}").as_bytes()) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    /// They are made of `Debug` output, which a rename or a new compiler could change.
    #[test]
    fn stored_digests_stay_the_same() {
        let (sheet, records) = (Some(SheetChoice::Name("é".into())), vec!["a".into()]);
        let digests = [
            Unpacking { sheet, records, ..Unpacking::default() }.digest(),
            Unpacking {
                sheet: Some(SheetChoice::Number(NonZeroUsize::MIN)),
                ..Unpacking::default()
            }
            .digest(),
            NeededColumns::default().digest(),
            NeededColumns {
                names: Some(HashSet::from_iter(["a".into()])),
                style: ColumnNames::SnakeCase,
                has_declared: true,
            }
            .digest(),
        ];
        let texts = [
            r#"(None, Some(Name("é")), ["a"], true)"#,
            "(None, Some(Number(1)), [], true)",
            "(None, Keep, false)",
            r#"(Some({"a"}), SnakeCase, true)"#,
        ];
        assert_eq!(digests, texts.map(|text| crc_fast::crc64_nvme(text.as_bytes()) as u32));
    }

    #[test]
    fn a_needed_column_keeps_the_name_that_it_has_among_all() {
        let schema = Schema {
            columns: vec![Column::named("id", None).into()],
            extra_columns: ExtraColumns::Drop,
            column_names: ColumnNames::SnakeCase,
            ..Schema::default()
        };
        let written = ["ID", "Unit Price", "unit-price", "?"].map(String::from);
        for (named, expected) in [
            ("unit_price", "ID,Unit Price"),
            ("other", "ID"),
            ("unit_price_2", "ID,Unit Price,unit-price,?"),
            ("column_4", "ID,Unit Price,unit-price,?"),
        ] {
            let keys = NeededColumns::new(&schema, [named].into_iter()).keys(&written);
            assert_eq!(Vec::from_iter(keys.into_iter().flatten()).join(","), expected);
        }
    }
}
