//! Puts a field's value together from the entries of its columns.

use anyhow::{Context, ensure};

use super::column::Column;
use super::fetch::Fetcher;
use super::footer::RowGroup;
use super::memory::Memory;
use super::schema::{Entry, Field, Node, Shape, in_column};
use super::thrift::Damaged;
use super::types::{SHORT_COPY_BYTES, append};
use crate::output::json::write_string;
use crate::reader::unwrap::package::values::Unwritable;

/// The first value of a row that cannot be written.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RowFault<'a> {
    pub column: &'a str,
    pub reason: Unwritable,
}

/// The values of one field in one row group.
pub struct FieldReader<'a> {
    field: &'a Field,
    padded_key: Vec<u8>,
    columns: Vec<Column<'a>>,
}

impl<'a> FieldReader<'a> {
    pub fn open(
        field: &'a Field,
        group: &RowGroup,
        fetcher: &mut Fetcher,
        memory: &Memory,
    ) -> anyhow::Result<Self> {
        let leaves = field.leaves.iter();
        let columns =
            leaves.map(|leaf| Column::open(leaf, &group.chunks[leaf.index], fetcher, memory));
        let columns = columns.collect::<anyhow::Result<_>>();
        let padded_key = [&field.key[..], &[0; SHORT_COPY_BYTES]].concat();
        Ok(Self { field, padded_key, columns: columns.with_context(|| in_column(&field.name))? })
    }

    pub fn expected_bytes(&self) -> usize {
        self.columns.iter().map(Column::expected_bytes).sum()
    }

    /// Appends the key and the value. `out` is cut at `end`.
    #[inline(always)]
    pub fn write_next(
        &mut self,
        end: usize,
        out: &mut Vec<u8>,
        fault: &mut Option<RowFault<'a>>,
    ) -> anyhow::Result<()> {
        let Field { name, key, root, .. } = self.field;
        append(&self.padded_key, key.len(), out);
        let written = match (&root.shape, &mut self.columns[..]) {
            (Shape::Value, [column]) if column.definition >= root.definition => column.write(out),
            (_, columns) => Assembly { columns, end, out, fault: None }.write_row(root),
        };
        out.truncate(end);
        if let Some(reason) = written.with_context(|| in_column(name))? {
            fault.get_or_insert(RowFault { column: name, reason });
        }
        Ok(())
    }

    /// Fails if there are more values than the row group has rows.
    pub fn finish(self) -> anyhow::Result<()> {
        match self.columns.iter().all(|column| column.has_ended) {
            true => Ok(()),
            false => Err(Damaged).context(in_column(&self.field.name)),
        }
    }
}

struct Assembly<'a, 'b> {
    columns: &'b mut [Column<'a>],
    end: usize,
    out: &'b mut Vec<u8>,
    fault: Option<Unwritable>,
}

impl Assembly<'_, '_> {
    fn write_row(mut self, root: &Node) -> anyhow::Result<Option<Unwritable>> {
        ensure!(self.columns.iter().all(|column| column.repetition == 0), Damaged);
        self.write(root).map(|()| self.fault)
    }

    fn write(&mut self, node: &Node) -> anyhow::Result<()> {
        let first = node.leaves.start;
        let definition = self.columns[first].definition;
        match &node.shape {
            _ if definition < node.definition => self.write_absent(node, definition, b"null")?,
            Shape::Value => self.fault = self.fault.or(self.columns[first].write(self.out)?),
            Shape::Struct(members) => {
                for (key, member) in members {
                    self.out.extend_from_slice(key);
                    self.write(member)?;
                }
                self.out.push(b'}');
            }
            Shape::Repeated { repetition, entry } => {
                let brackets = if matches!(**entry, Entry::OfList(_)) { b"[]" } else { b"{}" };
                if definition == node.definition {
                    return self.write_absent(node, definition, brackets);
                }
                self.out.push(brackets[0]);
                self.write_entry(entry)?;
                while self.columns[first].repetition == *repetition {
                    let columns = &self.columns[node.leaves.clone()];
                    ensure!(columns.iter().all(|column| column.repetition == *repetition), Damaged);
                    self.out.push(b',');
                    self.write_entry(entry)?;
                }
                self.out.push(brackets[1]);
            }
        }
        self.out.truncate(self.end);
        Ok(())
    }

    fn write_absent(&mut self, node: &Node, definition: u32, text: &[u8]) -> anyhow::Result<()> {
        self.out.extend_from_slice(text);
        self.out.truncate(self.end);
        self.columns[node.leaves.clone()].iter_mut().try_for_each(|column| column.skip(definition))
    }

    fn write_entry(&mut self, entry: &Entry) -> anyhow::Result<()> {
        match entry {
            Entry::OfList(element) => self.write(element),
            Entry::OfMap(key, value) => {
                let start = self.out.len();
                self.write(key)?;
                // A key of another type becomes the text of its JSON.
                if self.out.get(start).is_some_and(|&first| first != b'"') {
                    let json = self.out.split_off(start);
                    write_string(&String::from_utf8_lossy(&json), self.out);
                }
                self.out.push(b':');
                self.write(value)
            }
        }
    }
}
