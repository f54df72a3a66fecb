//! A pipeline's `format` table.

use encoding_rs::Encoding;
use globset::{GlobBuilder, GlobMatcher};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::error::Result;
use crate::config::place::Place;
use crate::config::values::{Choice, GroupPattern, Number, Pattern, Text, Time, text_values};
use crate::format::{
    ContainerSetting, Format, FormatType, MAX_FRAME_BYTES, Preset, SheetChoice, Unpacking,
    WidthUnit,
};
use crate::schema::{Decimal, Schema};

/// The settings that only one format has. Any of them implies that format. XML shares
/// those of JSON, and is known by its content.
const OWN_KEYS: [(FormatType, &[&str]); 4] = [
    (FormatType::Csv, &["delimiter", "quote", "escape", "header_rows"]),
    (FormatType::Json, &["records"]),
    (FormatType::Fixed, &["width_unit", "record_bytes"]),
    (FormatType::Lines, &["pattern", "preset", "record_start"]),
];

/// Those of them that apply to a sheet too.
const SHEET_KEYS: [&str; 2] = ["delimiter", "header_rows"];

/// How the files are written. What is not set is detected for each file.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FormatTable {
    /// `csv`, `jsonl`, `json`, `fixed`, `lines`, `excel`, `parquet`, `avro` or `xml`. A file that is not text
    /// is read as what it is, whatever this says. Default: detected.
    r#type: Option<Choice<FormatType>>,
    /// The character encoding, as a WHATWG label such as `windows-1252` or `shift_jis`.
    /// Default: UTF-8, or what a byte-order mark says.
    encoding: Option<EncodingLabel>,
    /// For `csv`: one or more characters between fields. `\t` and `tab` mean a tab.
    /// Default: detected.
    delimiter: Option<Delimiter>,
    /// For `csv`: the quote character, or `""` for no quoting. Default: detected.
    quote: Option<Punctuation>,
    /// For `csv`: the escape character, or `""` if quotes are doubled. Default: detected.
    escape: Option<Punctuation>,
    /// The decimal separator of numbers in text: `"."` or `","`. Default: detected.
    decimal: Option<DecimalSeparator>,
    /// The thousands separator of numbers in text, such as `","`. Default: detected.
    thousands: Option<ThousandsSeparator>,
    /// For `csv`: `false` says there is no header, and names columns by position. Default: detected.
    header: Option<bool>,
    /// For `csv`: the number of rows in the header, from 1 to 100. The first row has the names. The
    /// others, such as a row of units, are skipped. Default: detected.
    header_rows: Option<Number<1, 100>>,
    /// For `csv`: whether a row in the middle of a file is a new header if it has all of the
    /// header's names in another order. `false` reads it as a record. Default: `true`.
    later_headers: Option<bool>,
    /// For `csv`: `true` reads the missing last fields of a short row as null. Default: detected.
    ragged: Option<bool>,
    /// The number of rows to skip at the top of a file. Default: detected.
    skip_rows: Option<Number<0, 100_000>>,
    /// A row that starts with this text is a comment, not a record.
    comment: Option<Text>,
    /// A regular expression for a trailer row, which is not a record. The file fails if the group
    /// `count` differs from the number of records read, or the row is [missing](formats.md#trailers).
    trailer: Option<Pattern>,
    /// For `json`: a JSON pointer to a nested array of records, such as `"/data/items"`. For
    /// `xml`: the path of a record's element, such as `"/orders/order"`.
    records: Option<Pointer>,
    /// For `fixed`: whether columns are measured in `characters` or `bytes`. Default: `characters`.
    width_unit: Choice<WidthUnit>,
    /// For `fixed`: the length of a record, in a file that has no line ends.
    record_bytes: Option<Number<1, MAX_FRAME_BYTES>>,
    /// For `lines`: a regular expression whose named groups become columns.
    pattern: Option<GroupPattern>,
    /// For `lines`: a regular expression for the first line of a record. A line that does not match
    /// continues the record before it.
    record_start: Option<Pattern<regex::bytes::Regex>>,
    /// How long the last record of several lines waits for another line. Default: `2s` with
    /// `record_start`, and otherwise `60s` for a partial line in a container's log.
    record_timeout: Option<Time<1, 86_400>>,
    /// For `lines`: a [well-known kind of line](formats.md#presets). `combined` is the access log of
    /// nginx and Apache. The others are `syslog` and `logfmt`.
    preset: Option<Choice<Preset>>,
    /// `cri`, `docker` or `auto` reads [container logs](formats.md#container-logs). The other
    /// settings then apply to the program's own lines.
    container: Option<Choice<ContainerSetting>>,
    /// For a [workbook](formats.md#workbooks): the name of the sheet to read, or its number from 1.
    /// Default: the only visible sheet that is filled.
    sheet: Option<SheetChoice>,
    /// For an [archive](archives.md): a glob of the members to read, such as `"*.csv"`. Default: all.
    members: Option<MemberGlob>,
    /// An archive, a workbook, an Avro file or an encrypted file fails if it expands to more than this many times
    /// its size, and to more than 256 MiB. Default: `200`.
    max_expansion: Option<Number<1, 1_000_000, u64>>,
}

text_values! {
    EncodingLabel(&'static Encoding),
    "a WHATWG label such as \"utf-8\", \"windows-1252\" or \"utf-16le\"",
    |label| Encoding::for_label_no_replacement(label.as_bytes());

    Delimiter(String), "one or more characters, and no line end", |text| match text {
        // A shell passes these on as they were typed.
        "\\t" | "tab" => Some("\t".into()),
        _ => (!text.is_empty() && !text.contains(['\r', '\n'])).then(|| text.into()),
    };

    Punctuation(Option<u8>), "one punctuation mark, or \"\" for none", |text| match text.as_bytes() {
        b"" | b"false" => Some(None),
        &[byte] if byte.is_ascii_punctuation() => Some(Some(byte)),
        _ => None,
    };

    DecimalSeparator(Decimal), "\".\" or \",\"", |text| match text {
        "." => Some(Decimal::Point),
        "," => Some(Decimal::Comma),
        _ => None,
    };

    ThousandsSeparator(char), "one character, such as \",\"",
    |text| text.parse().ok().filter(|c: &char| !c.is_alphanumeric() && *c != '-');

    MemberGlob(GlobMatcher), "a glob such as \"*.csv\"", |text| {
        let glob = GlobBuilder::new(text).literal_separator(true).case_insensitive(true).build();
        Some(glob.ok().filter(|_| !text.is_empty())?.compile_matcher())
    };

    Pointer(Vec<String>), "a JSON pointer such as \"/data/items\"", |text| {
        let keys = text.strip_prefix('/')?.split('/');
        Some(keys.map(|key| key.replace("~1", "/").replace("~0", "~")).collect())
    };
}

impl FormatTable {
    pub fn resolve(
        self,
        at: &Place,
        schema: &Schema,
    ) -> Result<(Option<FormatType>, Format, Unpacking)> {
        let has_extents = schema.columns.iter().any(|column| column.extent.is_some());
        let implied = OWN_KEYS.iter().find(|(_, keys)| keys.iter().any(|key| at.has(key)));
        let detects_json = self.container.is_some()
            && self.r#type.is_none()
            && self.pattern.is_none()
            && self.preset.is_none();
        let kind = self.r#type.map(|kind| kind.0).or(has_extents.then_some(FormatType::Fixed));
        let kind = kind.or(implied.map(|(kind, _)| *kind));
        for (owner, keys) in OWN_KEYS {
            let sharer = (owner == FormatType::Json).then_some(FormatType::Xml);
            let others = sharer.map(|sharer| format!(" or \"{sharer}\"")).unwrap_or_default();
            let message = format!("this is only for format.type = \"{owner}\"{others}");
            let is_allowed = kind == Some(owner)
                || sharer.is_some() && matches!(kind, Some(FormatType::Xml | FormatType::Csv));
            let fits_sheet = |key| kind == Some(FormatType::Excel) && SHEET_KEYS.contains(key);
            keys.iter()
                .try_for_each(|key| at.allow(key, is_allowed || fits_sheet(key), &message))?;
        }
        let quote = self.quote.as_ref().map_or(Some(b'"'), |quote| quote.0);
        let format = Format {
            encoding: self.encoding.map(|label| label.0),
            delimiter: self.delimiter.map(|text| text.0),
            quote: self.quote.map(|quote| quote.0),
            // To escape a quote with a quote is to double it.
            escape: self.escape.map(|escape| escape.0.filter(|_| escape.0 != quote)),
            decimal: self.decimal.map(|separator| separator.0),
            thousands: self.thousands.map(|separator| separator.0),
            header: self.header,
            header_rows: self.header_rows.map(|rows| rows.0),
            later_headers: self.later_headers,
            ragged: self.ragged,
            skip_rows: self.skip_rows.map(|rows| rows.0),
            comment: self.comment.map(|text| text.0),
            trailer: self.trailer.map(|pattern| pattern.0),
            records: self.records.map_or(Vec::new(), |pointer| pointer.0),
            width_unit: self.width_unit.0,
            record_bytes: self.record_bytes.map(|bytes| bytes.0),
            pattern: self.pattern.map(|pattern| pattern.0),
            record_start: self.record_start.map(|pattern| pattern.0),
            record_timeout: self.record_timeout.map(|time| time.0),
            preset: self.preset.map(|preset| preset.0),
            container: self.container.map(|container| container.0),
            detects_json,
        };
        check_log_settings(at, kind, &format)?;
        let is_special = |byte: u8| [quote, format.escape.flatten()].contains(&Some(byte));
        let has_special = format.delimiter.iter().any(|text| text.bytes().any(is_special));
        at.allow("delimiter", !has_special, "it cannot contain format.quote or format.escape")?;
        let message = "this needs a header, but format.header is false";
        at.allow("header_rows", format.header != Some(false), message)?;
        let separators = format.decimal.zip(format.thousands);
        let are_same = matches!(separators, Some((Decimal::Point, '.') | (Decimal::Comma, ',')));
        at.allow("thousands", !are_same, "it cannot be the decimal separator too")?;
        let unpacking = Unpacking {
            #[cfg(feature = "pgp")]
            keyring: None,
            columns: Default::default(),
            members: self.members.map(|glob| glob.0),
            sheet: self.sheet,
            max_expansion: self.max_expansion.map_or(Unpacking::MAX_EXPANSION, |times| times.0),
            records: format.records.clone(),
            reads_xml: !matches!(kind, Some(FormatType::Lines | FormatType::Fixed)),
        };
        Ok((kind, format, unpacking))
    }
}

fn check_log_settings(at: &Place, kind: Option<FormatType>, format: &Format) -> Result<()> {
    at.allow("preset", format.pattern.is_none(), "set either this or format.pattern")?;
    let joins_lines = format.record_start.is_some() || format.container.is_some();
    let message = "this is only for format.record_start and format.container";
    at.allow("record_timeout", joins_lines, message)?;
    let has_lines = matches!(kind, None | Some(FormatType::Lines | FormatType::Jsonl));
    at.allow("container", has_lines, "this is only for format.type = \"lines\" or \"jsonl\"")?;
    let is_ascii = format.encoding.is_none_or(Encoding::is_ascii_compatible);
    at.allow("container", is_ascii, "a container's log cannot have this format.encoding")?;
    let message = "this does not apply with format.container; use skip_when to leave out lines";
    let mut keys = ["skip_rows", "comment"].into_iter();
    keys.try_for_each(|key| at.allow(key, format.container.is_none(), message))
}
