//! The messages about guesses. They are logged, so they quote no value.

use crate::text::quote;

/// A decision about a file that could be wrong: what was decided, why, and what overrules it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Guess {
    #[error(
        "the first row is read as a header, because {0}; if it is a record, set format.header = false"
    )]
    Header(&'static str),
    #[error(
        "the first row is read as a record, because {0}; if it holds names, set format.header = \
         true"
    )]
    NoHeader(&'static str),
    #[error(
        "the rows above line {0} are skipped as titles, because they do not fit the table below; \
         to read them, set format.skip_rows = 0"
    )]
    Titles(u64),
    #[error(
        "the header is read as {0} rows, because those below the names hold only units or \
         dashes; to read them as records, set format.header_rows = 1"
    )]
    HeaderRows(usize),
    #[error(
        "a row in mid-file is read as a new header, because it has all of the header's names; if \
         it is a record, set format.later_headers = false"
    )]
    NewHeader,
    #[error(
        "fields are split at {}, although {} gives even rows too; if that is wrong, set \
         format.delimiter", quote(.chosen), quote(.other)
    )]
    Delimiter { chosen: String, other: String },
    #[error(
        "the file is read as one column, although its rows hold {}; if that separates fields, set \
         format.delimiter", quote(.0)
    )]
    OneColumn(String),
    #[error(
        "fields are split at commas, although each row could be one number; if it is, set \
         format.delimiter = \";\""
    )]
    SplitNumbers,
    #[error(
        "quotes are read as data, because the rows are even only then; if they enclose fields, set \
         format.quote = '\"'"
    )]
    NoQuotes,
    #[error(
        "backslashes are read as escapes, because this file or an earlier one has \\N for null as a \
         database dump does; if they are data, set format.escape = \"\""
    )]
    Escapes,
    #[error(
        "backslashes are read as data, although each could be an escape of a database dump; if \
         they are, set format.escape = '\\'"
    )]
    NoEscapes,
    #[error(
        "the file is read as a table, because {0}; to read it line by line, set format.type = \
         \"lines\""
    )]
    Table(&'static str),
    #[error(
        "the file is read line by line, although {} gives even rows; to read it as a table, set \
         format.type = \"csv\"", quote(.0)
    )]
    Lines(String),
    #[error(
        "the file is read as JSON Lines, because most of its first lines are objects; to read it \
         line by line, set format.type = \"lines\""
    )]
    JsonLines,
    #[error(
        "the whole document is one record; to publish each object of its array, set \
         format.records = {}", quote(.0)
    )]
    OneDocument(String),
    #[error(
        "column {} has a date that contradicts the stored order of day and month, so this file's \
         dates that could be read both ways are dead letters; declare the column's format", quote(.0)
    )]
    MixedDates(String),
    #[error(
        "column {} is null or has its default in every record, because the file lacks it; if the \
         file has it under another name, add that to the column's from", quote(.0)
    )]
    MissingColumn(String),
    #[error(
        "output.headers sends tailsift's own {0}, and not the file's column of that name; declare \
         the column to send it, or write \"@{0}\" to keep this"
    )]
    MetadataHeader(String),
    #[error("path_pattern does not match the path, so its columns are null")]
    PathPattern,
    #[error("column {} is read as {kind}: {reason}", quote(.column))]
    Type { column: String, kind: crate::schema::Type, reason: String },
}
