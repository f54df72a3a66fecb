//! A pipeline's `format` table.

use encoding_rs::Encoding;
use regex::Regex;

use super::Result;
use super::section::{Section, Setting};
use crate::format::{Format, FormatType, MAX_FRAME_BYTES};
use crate::schema::{Decimal, Schema};

pub const KEYS: &[&str] = &[
    "type",
    "encoding",
    "delimiter",
    "quote",
    "escape",
    "decimal",
    "thousands",
    "header",
    "header_rows",
    "later_headers",
    "ragged",
    "skip_rows",
    "comment",
    "trailer",
    "records",
    "width_unit",
    "record_bytes",
    "pattern",
    "record_start",
];

/// The settings that only one format has. Any of them implies that format.
const OWN_KEYS: [(FormatType, &[&str]); 4] = [
    (FormatType::Csv, &["delimiter", "quote", "escape", "header_rows"]),
    (FormatType::Json, &["records"]),
    (FormatType::Fixed, &["width_unit", "record_bytes"]),
    (FormatType::Lines, &["pattern", "record_start"]),
];

pub fn read(table: &Section, schema: &Schema) -> Result<Format> {
    let decimal = |text: &str| {
        [(".", Decimal::Point), (",", Decimal::Comma)]
            .into_iter()
            .find(|(mark, _)| *mark == text)
            .map(|(_, decimal)| decimal)
    };
    let thousands = |text: &str| {
        text.parse().ok().filter(|mark: &char| !mark.is_alphanumeric() && *mark != '-')
    };
    let mut format = Format {
        kind: read_type(table, schema)?,
        encoding: table.read("encoding", encoding)?,
        delimiter: table.read("delimiter", delimiter)?,
        quote: table.read("quote", special_character)?,
        escape: table.read("escape", special_character)?,
        decimal: table.read("decimal", |mark| mark.parse("\".\" or \",\"", decimal))?,
        thousands: table
            .read("thousands", |mark| mark.parse("one character, such as \",\"", thousands))?,
        header: table.read("header", Setting::flag)?,
        header_rows: table.read("header_rows", |rows| rows.number(1..=100))?,
        later_headers: table.read("later_headers", Setting::flag)?,
        ragged: table.read("ragged", Setting::flag)?,
        skip_rows: table.read("skip_rows", |rows| rows.number(0..=100_000))?,
        comment: table.read("comment", Setting::name)?,
        trailer: table.read("trailer", Setting::pattern)?,
        records: table.read_or_default("records", pointer)?,
        width_unit: table.read_or_default("width_unit", Setting::choice)?,
        record_bytes: table.read("record_bytes", |bytes| bytes.number(1..=MAX_FRAME_BYTES))?,
        pattern: table.read("pattern", pattern_with_groups)?,
        record_start: table.read("record_start", Setting::pattern)?,
    };
    // To escape a quote with a quote is to double it.
    let quote = format.quote.unwrap_or(Some(b'"'));
    format.escape = format.escape.map(|escape| escape.filter(|_| escape != quote));
    let is_special = |byte: u8| [quote, format.escape.flatten()].contains(&Some(byte));
    table.allow(
        "delimiter",
        !format.delimiter.iter().any(|delimiter| delimiter.bytes().any(is_special)),
        "it cannot hold the quote or the escape",
    )?;
    table.allow("header_rows", format.header != Some(false), "format.header is false")?;
    let marks = (format.decimal, format.thousands);
    table.allow(
        "thousands",
        !matches!(marks, (Some(Decimal::Point), Some('.')) | (Some(Decimal::Comma), Some(','))),
        "it cannot be the decimal mark too",
    )?;
    Ok(format)
}

fn read_type(table: &Section, schema: &Schema) -> Result<Option<FormatType>> {
    let has_extents = schema.columns.iter().any(|column| column.extent.is_some());
    let implied = OWN_KEYS
        .iter()
        .find(|(_, keys)| keys.iter().any(|key| table.has(key)))
        .map(|(kind, _)| *kind);
    let kind = table
        .read("type", Setting::choice)?
        .or(has_extents.then_some(FormatType::Fixed))
        .or(implied);
    for (owner, keys) in OWN_KEYS {
        keys.iter().try_for_each(|key| {
            table.allow(
                key,
                kind == Some(owner),
                format_args!("this is only for format.type = \"{owner}\""),
            )
        })?;
    }
    Ok(kind)
}

fn encoding(setting: &Setting) -> Result<&'static Encoding> {
    let find = |label: &str| Encoding::for_label_no_replacement(label.as_bytes());
    setting.parse("a WHATWG label such as \"utf-8\", \"windows-1252\" or \"utf-16le\"", find)
}

fn delimiter(setting: &Setting) -> Result<String> {
    setting.parse("one or more characters, and no line end", |text| match text {
        // A shell passes these on as they were typed.
        "\\t" | "tab" => Some("\t".into()),
        _ => (!text.is_empty() && !text.contains(['\r', '\n'])).then(|| text.into()),
    })
}

fn special_character(setting: &Setting) -> Result<Option<u8>> {
    setting.parse("one punctuation mark, or \"\" for none", |text| match text.as_bytes() {
        b"" | b"false" => Some(None),
        &[byte] if byte.is_ascii_punctuation() => Some(Some(byte)),
        _ => None,
    })
}

fn pointer(setting: &Setting) -> Result<Vec<String>> {
    let keys = |text: &str| {
        Some(
            text.strip_prefix('/')?
                .split('/')
                .map(|key| key.replace("~1", "/").replace("~0", "~"))
                .collect(),
        )
    };
    setting.parse("a JSON pointer such as \"/data/items\"", keys)
}

pub fn pattern_with_groups(setting: &Setting) -> Result<Regex> {
    let pattern = Some(setting.pattern::<Regex>()?)
        .filter(|pattern| pattern.capture_names().flatten().next().is_some());
    pattern.ok_or_else(|| {
        setting.error("it has no named group, such as (?<day>\\d+), to make a column of")
    })
}
