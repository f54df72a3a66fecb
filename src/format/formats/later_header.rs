//! Notices a header in mid-file, as files that were joined end to end have.

use foldhash::HashSet;

use crate::format::Dialect;

/// The names in a `#Fields:` line, parted by `delimiter`. CloudFront parts them by spaces,
/// although tabs part its values.
pub fn header_in_directive(line: &str, delimiter: &str) -> Option<String> {
    let names = line.strip_prefix("#Fields:").or(line.strip_prefix("#fields\t"))?.trim();
    Some(match names.contains(delimiter) {
        true => names.into(),
        false => Vec::from_iter(names.split_whitespace()).join(delimiter),
    })
}

/// A row that is not a record, since it has all of the header's names.
pub enum LaterHeader {
    Repeat,
    New(String),
}

/// The names of the header that is in force, with ASCII letters in lower case.
#[derive(Debug, Default)]
pub struct HeaderNames {
    in_order: Vec<String>,
    all: HashSet<String>,
    /// One bit for each byte that a name begins with, in either case.
    initials: [u64; 4],
}

fn lowered(cells: &[String]) -> Vec<String> {
    cells.iter().filter(|cell| !cell.is_empty()).map(|cell| cell.to_ascii_lowercase()).collect()
}

impl HeaderNames {
    pub fn new(names: &[String]) -> Self {
        let in_order = lowered(names);
        // Single letters and numbers are as likely to be values.
        let is_word = |name: &&String| name.len() > 1 && name.contains(char::is_alphabetic);
        if in_order.iter().filter(is_word).count() < 2 {
            return Self::default();
        }
        let mut initials = [0; 4];
        for initial in in_order.iter().map(|name| name.as_bytes()[0]) {
            for byte in [initial, initial.to_ascii_uppercase()] {
                initials[usize::from(byte / 64)] |= 1 << (byte % 64);
            }
        }
        Self { all: in_order.iter().cloned().collect(), in_order, initials }
    }

    /// A quick test that nearly every record fails: the first field is one of the names.
    #[inline]
    pub fn may_begin(&self, row: &str, dialect: &Dialect) -> bool {
        let [quote, _] = dialect.special_bytes();
        let row = row.as_bytes().strip_prefix(&[quote]).unwrap_or(row.as_bytes());
        let is_initial = |&byte: &u8| self.initials[usize::from(byte / 64)] >> (byte % 64) & 1 == 1;
        row.first().is_some_and(is_initial) && {
            let end = memchr::memchr2(dialect.delimiter.as_bytes()[0], quote, row);
            let field = row[..end.unwrap_or(row.len())].trim_ascii_end().to_ascii_lowercase();
            str::from_utf8(&field).is_ok_and(|field| self.all.contains(field))
        }
    }

    pub fn compare(&self, row: &str, cells: &[String]) -> Option<LaterHeader> {
        let cells = lowered(cells);
        if cells == self.in_order {
            return Some(LaterHeader::Repeat);
        }
        let has_all = !self.all.is_empty() && HashSet::from_iter(cells).is_superset(&self.all);
        has_all.then(|| LaterHeader::New(row.into()))
    }
}
