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

/// The names of the header that is in force.
#[derive(Debug, Default)]
pub struct Names {
    /// In lower case.
    all: HashSet<String>,
    /// One bit for each byte that a name begins with, in either case.
    initials: [u64; 4],
}

impl Names {
    pub fn new(names: &[String]) -> Self {
        let mut own = Self::default();
        // Single letters and numbers are as likely to be values.
        for name in names.iter().filter(|name| name.len() > 1 && name.contains(char::is_alphabetic))
        {
            let initial = name.as_bytes()[0];
            for byte in [initial.to_ascii_lowercase(), initial.to_ascii_uppercase()] {
                own.initials[usize::from(byte / 64)] |= 1 << (byte % 64);
            }
            own.all.insert(name.to_lowercase());
        }
        own
    }

    /// A quick test that nearly every record fails: the first field is one of the names.
    #[inline]
    pub fn may_begin(&self, row: &str, dialect: &Dialect) -> bool {
        let row = row.strip_prefix('"').unwrap_or(row);
        let is_initial = |byte: u8| self.initials[usize::from(byte / 64)] >> (byte % 64) & 1 == 1;
        row.bytes().next().is_some_and(is_initial) && self.has_first_field(row, dialect)
    }

    fn has_first_field(&self, row: &str, dialect: &Dialect) -> bool {
        let end = memchr::memchr2(dialect.delimiter.as_bytes()[0], b'"', row.as_bytes());
        let mut lowered = [0; 64];
        let field = row.as_bytes()[..end.unwrap_or(row.len())].trim_ascii_end();
        let Some(lowered) = lowered.get_mut(..field.len()) else { return false };
        lowered.copy_from_slice(field);
        lowered.make_ascii_lowercase();
        str::from_utf8(lowered).is_ok_and(|field| self.all.contains(field))
    }

    /// Whether `cells` are a header: most are different ones of these names, and none is a number.
    pub fn make_up(&self, cells: &[String]) -> bool {
        let lowered = HashSet::from_iter(cells.iter().map(|cell| cell.to_lowercase()));
        let known = lowered.intersection(&self.all).count();
        let is_value = |cell: &String| cell.starts_with(|first: char| first.is_ascii_digit());
        known > 1 && known * 2 > cells.len() && !lowered.difference(&self.all).any(is_value)
    }
}
