//! Notices a header in mid-file that has only some of the names, or other names of the same
//! columns. The rows below it could have a protected value in any column.

use foldhash::{HashMap, HashSet};

use super::csv::CsvSplitter;
use crate::format::detect::looks_like_value;
use crate::format::{Dialect, Layout};
use crate::schema::Schema;

const UNSURE: &str = "a row in mid-file has most of the header's names, but lacks some or may hold \
                      values, so the place of the protected columns is not sure; split the file \
                      there, or set format.later_headers = false if the row is a record";

/// The columns of a header and of the settings, under all of their names.
pub struct KnownColumns {
    /// A number for each column, under the letters and digits of each of its names.
    numbers: HashMap<String, usize>,
    in_header: HashSet<usize>,
    /// Whether a name may begin with this byte.
    initials: [bool; 256],
    buffer: String,
}

/// Letter case and `column_names` change nothing in this.
fn letters_and_digits<'a>(name: &str, buffer: &'a mut String) -> &'a str {
    buffer.clear();
    buffer.extend(name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase));
    buffer
}

impl KnownColumns {
    pub fn new(header: &[String], schema: &Schema) -> Self {
        let (mut numbers, mut buffer) = (HashMap::<String, usize>::default(), String::new());
        let mut add = |name: &str, number| {
            let name = letters_and_digits(name, &mut buffer);
            // A number is as likely to be a value.
            name.contains(char::is_alphabetic)
                .then(|| *numbers.entry(name.into()).or_insert(number))
        };
        for (number, column) in schema.file_columns().enumerate() {
            column.names_in_file().for_each(|name| _ = add(name, number));
        }
        let numbered = header.iter().zip(schema.columns.len()..);
        let in_header = numbered.filter_map(|(name, number)| add(name, number)).collect();
        let mut initials = std::array::from_fn(|byte| !(byte as u8).is_ascii_alphanumeric());
        for initial in numbers.keys().map(|name| name.as_bytes()[0]) {
            initials[usize::from(initial)] = true;
            initials[usize::from(initial.to_ascii_uppercase())] = true;
        }
        Self { numbers, in_header, initials, buffer }
    }

    fn find(&mut self, cell: &str) -> Option<usize> {
        cell.bytes().next().filter(|&initial| self.initials[usize::from(initial)])?;
        self.numbers.get(letters_and_digits(cell, &mut self.buffer)).copied()
    }

    /// Whether a row names over half as many columns as the header. Quotes do not matter here.
    pub fn are_named_in(&mut self, row: &str, dialect: &Dialect) -> bool {
        let (mut found, mut has_word) = (HashSet::default(), false);
        let Some(delimiter) = dialect.delimiter.chars().next() else { return false };
        for cell in row.split(delimiter) {
            if let Some(number) = self.find(cell.trim_start_matches([' ', '"'])) {
                found.insert(number);
                // Single letters are as likely to be values.
                has_word |= self.buffer.len() > 1;
            }
        }
        has_word && found.len() > 1 && found.len() * 2 > self.in_header.len()
    }
}

/// With protected columns, fails unless the `later` header has all columns of the `earlier` one, and
/// no value. Its cells may be a record's, so the reason quotes none.
pub fn check_later_header(
    earlier: &Layout,
    later: &Layout,
    schema: &Schema,
) -> Result<(), &'static str> {
    if schema.protection().is_none() {
        return Ok(());
    }
    let names = |layout: &Layout| {
        let table = layout.table()?;
        Some(CsvSplitter::new(table.dialect.clone()).texts(table.header.as_ref()?))
    };
    let (earlier, later) = (names(earlier).unwrap_or_default(), names(later).unwrap_or_default());
    let mut known = KnownColumns::new(&earlier, schema);
    let found = HashSet::from_iter(later.iter().filter_map(|name| known.find(name)));
    let earlier_names = HashSet::from_iter(&earlier);
    let has_value =
        later.iter().any(|name| looks_like_value(name) && !earlier_names.contains(name));
    // Without a line end between them, a record and a header are one row of this width.
    let may_hold_record = later.len() + 1 >= 2 * earlier.len()
        && later.iter().any(|name| {
            !name.is_empty() && known.find(name).is_none() && !earlier_names.contains(name)
        });
    let is_sure = !has_value && !may_hold_record && found.is_superset(&known.in_header);
    if is_sure { Ok(()) } else { Err(UNSURE) }
}
