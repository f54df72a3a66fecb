//! The records of an XML file, each as a JSON object whose values are all text.

mod outline;
mod parser;
mod record;
mod source;

use std::io;

use anyhow::{anyhow, bail, ensure};

use self::outline::{Outline, is_header};
use self::parser::{Handler, Origin, local_name, parse};
use self::record::Record;
use super::blob::Blob;
use super::writer::RowWriter;
use crate::format::Unpacking;

/// Going on by a record's number would skip records that were never published.
const OTHER_RECORDS: &str = "it was begun with other records than format.records gives now; change \
                             that back, or send the file again with `tailsift files rewind`";

pub fn read(blob: &Blob, settings: &Unpacking, rows: &mut RowWriter) -> anyhow::Result<()> {
    let is_configured = !settings.records.is_empty();
    let path = match is_configured {
        true => Vec::from_iter(settings.records.iter().map(|name| local_name(name).into())),
        false => find_path(blob)?,
    };
    if path.is_empty() {
        anyhow::ensure!(!rows.has_other_rows(true), OTHER_RECORDS);
        return Ok(());
    }
    let mut records = Records {
        path,
        rows,
        outline: Outline::default(),
        is_configured,
        depth: 0,
        matched: 0,
        record: Record::default(),
        has_records: false,
        has_parent: false,
        parent_has_data: false,
    };
    parse(blob, &mut records)?;
    records.finish()
}

/// The path of the records, going by the file's beginning. It is empty if the file has none.
fn find_path(blob: &Blob) -> anyhow::Result<Vec<String>> {
    let mut outline = Outline::default();
    match parse(blob, &mut outline) {
        // The records before the damage are published, and the reading then meets it again.
        Err(error) if error.is::<io::Error>() || !outline.has_repeated_child() => Err(error),
        _ => outline.choose(),
    }
}

/// Writes each element at `path` as a row.
struct Records<'a, 'b> {
    path: Vec<String>,
    rows: &'a mut RowWriter<'b>,
    /// It sees all but the content of records.
    outline: Outline,
    is_configured: bool,
    /// How many elements are open, and how many of the outermost are those of `path`.
    depth: usize,
    matched: usize,
    record: Record,
    has_records: bool,
    /// Whether the element that would hold the records was found, and what else it holds.
    has_parent: bool,
    parent_has_data: bool,
}

impl Records<'_, '_> {
    fn is_in_record(&self) -> bool {
        self.matched == self.path.len()
    }

    fn is_in_parent(&self) -> bool {
        self.depth == self.matched && self.matched + 1 == self.path.len()
    }

    fn open_outside_record(&mut self, name: &str) -> anyhow::Result<()> {
        self.outline.open(name)?;
        let name = local_name(name);
        if self.depth == self.matched && self.path[self.depth] == name {
            self.matched += 1;
            self.has_parent |= self.matched + 1 == self.path.len();
        } else if self.is_in_parent() {
            self.parent_has_data |= !is_header(name);
        }
        self.has_records |= self.is_in_record();
        Ok(())
    }

    /// Fails if the rest of the file contradicts what its beginning has shown.
    fn check_choice(&self) -> anyhow::Result<()> {
        if !self.is_configured {
            ensure!(
                self.outline.choose()? == self.path,
                "its records are unclear; set format.records"
            );
        }
        Ok(())
    }

    fn finish(&self) -> anyhow::Result<()> {
        ensure!(!self.rows.has_other_rows(true), OTHER_RECORDS);
        if self.outline.has_repeated_child() {
            self.check_choice()?;
        }
        if self.has_records || self.has_parent && !self.parent_has_data {
            return Ok(());
        }
        ensure!(!self.outline.is_error(), outline::IS_ERROR);
        let found = match self.outline.repeated_paths().first() {
            Some(path) => format!("it has repeated elements at {path:?}"),
            None => format!("its root is {:?}", self.outline.root_path()),
        };
        bail!("the file has nothing at format.records; {found}")
    }
}

impl Handler for Records<'_, '_> {
    #[inline]
    fn open(&mut self, name: &str) -> anyhow::Result<()> {
        if !self.is_in_record() {
            self.open_outside_record(name)?;
            if self.outline.take_news() && self.outline.has_repeated_child() {
                self.check_choice()?;
            }
        }
        self.depth += 1;
        if self.is_in_record() {
            self.record.open(name);
        }
        Ok(())
    }

    #[inline]
    fn attribute(&mut self, name: &str, value: &str, is_type: bool) {
        if self.is_in_record() {
            self.record.attribute(name, value, is_type);
        }
    }

    #[inline]
    fn text(&mut self, text: &str, origin: Origin) {
        if self.is_in_record() {
            self.record.text(text, origin);
        } else if !text.trim_ascii().is_empty() {
            self.parent_has_data |= self.is_in_parent();
            self.outline.text(text, origin);
        }
    }

    #[inline]
    fn close(&mut self, is_nil: bool) -> anyhow::Result<()> {
        if self.is_in_record() && self.record.close(is_nil).is_err() {
            return Err(anyhow!(parser::Malformed("an element has the same attribute twice")));
        }
        if !self.is_in_record() || self.depth == self.matched {
            self.outline.close(is_nil)?;
            if self.is_in_record() {
                self.record.write(self.rows);
                self.rows.end_row()?;
                ensure!(!self.rows.has_other_rows(false), OTHER_RECORDS);
            }
        }
        self.depth -= 1;
        self.matched = self.matched.min(self.depth);
        Ok(())
    }
}
