//! What a pipeline has seen of its files. It decides what one file leaves open.
//!
//! Entries are only ever added, so the memories of several lanes and hosts merge in any order.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::detect::last_extension;
use super::formats::csv::CsvSplitter;
use super::{Layout, Shape};
use crate::record::is_default;

/// For each set. A feed of ever new names or extensions must not fill the progress topic.
const MAX_ENTRIES: usize = 256;
const MAX_ENTRY_BYTES: usize = 64;
const LOG: &str = "log";

/// The formats, widths and names that a pipeline has seen.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct FormatMemory {
    /// The extensions of the files that were read as lines. Such files stay lines.
    #[serde(skip_serializing_if = "is_default")]
    line_extensions: BTreeSet<String>,
    /// 0.1.0 ran the pipeline, and read all files as lines whose names said nothing.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) keeps_all_lines: bool,
    /// A table was a database's text dump.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) has_dumps: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) table_extensions: BTreeSet<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) json_extensions: BTreeSet<String>,
    /// The widths of the tables that had a header.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) named_widths: BTreeSet<usize>,
    /// The widths of those that had none.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) unnamed_widths: BTreeSet<usize>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) names: BTreeSet<String>,
}

impl FormatMemory {
    /// What one file adds.
    pub(super) fn of(path: &str, layout: &Layout) -> Self {
        let mut memory = Self::default();
        let extensions = match &layout.shape {
            Shape::Csv(table) | Shape::Excel(table) => {
                memory.has_dumps = table.dialect.quote.is_none() && table.dialect.escape.is_some();
                if let Some(header) = &table.header {
                    memory.named_widths.insert(table.width);
                    memory.names.extend(CsvSplitter::new(table.dialect.clone()).texts(header));
                    memory.names.remove("");
                } else {
                    memory.unnamed_widths.insert(table.width);
                }
                // A workbook says nothing about the text files beside it.
                if layout.is_converted() {
                    return memory;
                }
                &mut memory.table_extensions
            }
            Shape::Json | Shape::Jsonl => &mut memory.json_extensions,
            Shape::Lines => &mut memory.line_extensions,
            _ => return memory,
        };
        extensions.insert(last_extension(path));
        memory
    }

    /// For a pipeline that 0.1.0 ran, which kept no memory. Its records must keep their shape.
    pub fn of_first_release() -> Self {
        Self { keeps_all_lines: true, ..Self::default() }
    }

    /// The entries of `seen` that this memory lacks, and has room for.
    pub fn additions_in(&self, seen: Self) -> Self {
        fn added<T: Ord>(known: &BTreeSet<T>, seen: impl IntoIterator<Item = T>) -> BTreeSet<T> {
            let new = seen.into_iter().filter(|entry| !known.contains(entry));
            new.take(MAX_ENTRIES.saturating_sub(known.len())).collect()
        }
        let short = |texts: BTreeSet<String>| {
            texts.into_iter().filter(|text| text.len() <= MAX_ENTRY_BYTES)
        };
        Self {
            line_extensions: added(&self.line_extensions, short(seen.line_extensions)),
            has_dumps: seen.has_dumps && !self.has_dumps,
            keeps_all_lines: seen.keeps_all_lines && !self.keeps_all_lines,
            table_extensions: added(&self.table_extensions, short(seen.table_extensions)),
            json_extensions: added(&self.json_extensions, short(seen.json_extensions)),
            named_widths: added(&self.named_widths, seen.named_widths),
            unnamed_widths: added(&self.unnamed_widths, seen.unnamed_widths),
            names: added(&self.names, short(seen.names)),
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.line_extensions.extend(other.line_extensions);
        self.has_dumps |= other.has_dumps;
        self.keeps_all_lines |= other.keeps_all_lines;
        self.table_extensions.extend(other.table_extensions);
        self.json_extensions.extend(other.json_extensions);
        self.named_widths.extend(other.named_widths);
        self.unnamed_widths.extend(other.unnamed_widths);
        self.names.extend(other.names);
    }

    /// One log of plain lines says nothing about the next.
    pub(super) fn has_lines(&self, extension: &str) -> bool {
        extension != LOG && self.line_extensions.contains(extension)
    }

    /// One report with tabs among logs does not make it so.
    pub(super) fn is_feed_of_tables(&self) -> bool {
        let has_logs = self.line_extensions.contains(LOG);
        let counts = |extension: &String| {
            matches!(extension.as_str(), "csv" | "tsv" | "psv") || !has_logs && extension != LOG
        };
        self.table_extensions.iter().any(counts)
    }
}
