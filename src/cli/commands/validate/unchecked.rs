//! The columns in which no value can be a fault, because they are undeclared and read as text.

use std::sync::Arc;

use foldhash::HashSet;
use itertools::Itertools;
use serde::Serialize;

use crate::format::Layout;
use crate::reader::{ConversionSettings, ReaderContext};
use crate::schema::{ExtraColumns, Schema, Type, match_names};
use crate::text::{count, quote};

const MAX_SHOWN_NAMES: usize = 20;

/// The columns that `validate` could not check.
#[derive(Serialize)]
pub struct UncheckedColumns {
    /// At least one.
    pub columns: Vec<String>,
    /// It names the first few, and says what to set.
    pub message: String,
}

/// The ways in which the files were written. Stored types also cover columns that these lack.
#[derive(Default)]
pub struct Layouts {
    in_order: Vec<Arc<Layout>>,
    seen: HashSet<Arc<Layout>>,
}

impl Layouts {
    pub fn add(&mut self, layout: &Arc<Layout>) {
        if self.seen.insert(layout.clone()) {
            self.in_order.push(layout.clone());
        }
    }
}

impl UncheckedColumns {
    pub fn find(context: &ReaderContext, layouts: &Layouts) -> Option<Self> {
        if context.conversion.schema.extra_columns != ExtraColumns::Keep {
            return None;
        }
        let all = layouts.in_order.iter().flat_map(|layout| text_columns(context, layout));
        let columns: Vec<String> = all.unique().collect();
        (!columns.is_empty()).then(|| Self { message: message(&columns), columns })
    }
}

/// The undeclared columns of `layout` that are read as text.
fn text_columns(context: &ReaderContext, layout: &Layout) -> Vec<String> {
    let ConversionSettings { format, schema, .. } = &*context.conversion;
    let infers = context.conversion.infers(layout);
    let inferred = context.types.known();
    let inferred_names: Vec<String> = inferred.iter().map(|column| column.name.clone()).collect();
    let names = match layout.decoder(format, schema).field_names() {
        Some(written) if !context.conversion.is_plain_text(layout) => undeclared(schema, written),
        // JSON has no header, so only inference knows its keys.
        None if infers => undeclared(schema, &inferred_names),
        _ => Vec::new(),
    };
    let matches = match_names(names.iter().map(String::as_str), &inferred_names);
    let is_text = |index: Option<usize>| {
        !infers || index.is_some_and(|index| inferred[index].kind == Type::String)
    };
    names.into_iter().zip(matches).filter_map(|(name, at)| is_text(at).then_some(name)).collect()
}

fn undeclared(schema: &Schema, written: &[String]) -> Vec<String> {
    let names = schema.column_names.apply(written);
    let declared = HashSet::from_iter(schema.find_declared(&names, written).into_iter().flatten());
    let others = names.into_iter().enumerate().filter(|(index, _)| !declared.contains(index));
    others.map(|(_, name)| name).collect()
}

fn message(columns: &[String]) -> String {
    format!(
        "{} had no check, because a text column that is not declared accepts any value: {}; to check a column, \
         declare its type in `columns` (`tailsift infer` prints a block to edit)",
        count(columns.len() as u64, "column"),
        crate::text::list(columns.iter().map(|name| quote(name)), MAX_SHOWN_NAMES)
    )
}
