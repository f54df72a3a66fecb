//! A pipeline's `columns`.

use std::sync::Arc;

use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};

use crate::config::error::Result;
use crate::config::place::Place;
use crate::config::values::{Choice, Literal, Number, Pattern, Text, text_values, unexpected};
use crate::format::{FormatType, MAX_FRAME_BYTES};
use crate::output::TimeUnit;
use crate::reader::ConversionSettings;
use crate::record::Field;
use crate::schema::temporal::{DateFormat, Zone};
use crate::schema::{Column, ColumnRules, MAX_COLUMNS, Notation, ParseBuffers, Type, ValueSyntax};

const MAX_DIGITS: usize = 1000;

/// One declared column.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ColumnTable {
    /// The column's name. It matches a name in the header in any letter case. Required.
    name: Text,
    /// `string`, `integer`, `number`, `decimal`, `boolean`, `date`, `time`, `timestamp` or `json`.
    /// Without a type, values stay as they are.
    r#type: Option<Choice<Type>>,
    /// The column's name in the file. Default: the same as `name`.
    from: Option<Text>,
    /// For dates and times: `strptime` directives such as `"%d.%m.%Y"`, `day_first` or `month_first`.
    format: Option<DatePattern>,
    /// The [time zone](warehouses.md#time-zones) of timestamps that have none: a name such as
    /// `"UTC"`, or `"none"`. Default: not set.
    time_zone: Option<ZoneName>,
    /// For a decimal: the total number of digits. For a time or a timestamp in Avro: the
    /// [digits after the seconds](warehouses.md#milliseconds-or-microseconds), 3 or 6.
    precision: Option<Number<1, MAX_DIGITS, u32>>,
    /// For a decimal: the number of digits after the separator. Default: `0` if `precision` is set.
    scale: Option<Number<0, MAX_DIGITS, u32>>,
    /// For amounts without a decimal separator: with `2`, `124990` is read as `1249.90`.
    implied_scale: Option<Number<0, MAX_DIGITS, u32>>,
    /// The value that replaces null.
    default: Option<Literal>,
    /// Whether null breaks a rule. A file whose header lacks the column fails. Default: `false`.
    required: Option<bool>,
    /// The lowest allowed value.
    min: Option<Literal>,
    /// The highest allowed value.
    max: Option<Literal>,
    /// The shortest allowed length, in characters.
    min_length: Option<Number<0, MAX_FRAME_BYTES>>,
    /// The longest allowed length, in characters.
    max_length: Option<Number<0, MAX_FRAME_BYTES>>,
    /// A regular expression that the whole value must match.
    pattern: Option<Pattern>,
    /// The allowed values.
    one_of: Option<Vec<Literal>>,
    /// For `fixed`: where the column starts, counted from 1. Default: after the column before it.
    start: Option<Number<1, MAX_FRAME_BYTES>>,
    /// For `fixed`: the width of the column.
    width: Option<Number<1, MAX_FRAME_BYTES>>,
}

text_values! {
    ZoneName(Zone), "a name such as \"UTC\" or \"Europe/Berlin\", or \"none\"", |name| match name {
        "none" => Some(Zone::None),
        name => jiff::tz::TimeZone::get(name).ok().map(Zone::Named),
    };

    DatePattern(DateFormat),
    "strptime directives such as \"%d.%m.%Y\", or \"day_first\" or \"month_first\"",
    |text| {
        let format = DateFormat::deserialize(StrDeserializer::<Error>::new(text)).ok()?;
        let sample = jiff::Timestamp::UNIX_EPOCH.to_zoned_datetime(jiff::tz::TimeZone::UTC);
        let is_usable = text.contains('%') && jiff::fmt::strtime::format(text, &sample).is_ok();
        (is_usable || !matches!(format, DateFormat::Pattern(_))).then_some(format)
    };
}

pub fn resolve_columns(tables: Vec<ColumnTable>, at: &Place) -> Result<Vec<Arc<Column>>> {
    let (mut names, mut next_start) = (foldhash::HashSet::default(), 0);
    let resolve = |(table, at): (ColumnTable, Place)| {
        let column = table.resolve(&at, next_start)?;
        next_start = column.extent.as_ref().map_or(next_start, |extent| extent.end);
        match names.insert(column.name.clone()) {
            true if names.len() <= MAX_COLUMNS => Ok(Arc::new(column)),
            true => Err(at.error(format!("there can be at most {MAX_COLUMNS} columns"))),
            false => Err(at.error(format!("there is already a column named {}", column.name))),
        }
    };
    tables.into_iter().zip(at.items()).map(resolve).collect()
}

impl ColumnTable {
    /// `next_start` is where the column before it ends.
    fn resolve(self, at: &Place, next_start: usize) -> Result<Column> {
        use Type::{Boolean, Date, Decimal, Json, Number, Time, Timestamp};
        let kind = self.r#type.map(|kind| kind.0);
        let is = |kinds: &[Type]| kind.is_some_and(|kind| kinds.contains(&kind));
        let only_for =
            |key, kinds, names| at.allow(key, is(kinds), format!("this is only for {names}"));
        only_for("format", &[Date, Time, Timestamp], "a date, a time or a timestamp")?;
        only_for("implied_scale", &[Number, Decimal], "a number or a decimal")?;
        only_for("precision", &[Decimal, Time, Timestamp], "a decimal, a time or a timestamp")?;
        only_for("scale", &[Decimal], "a decimal")?;
        only_for("time_zone", &[Timestamp], "a timestamp")?;
        for key in ["min", "max"] {
            let is_ordered = kind.is_some() && !is(&[Boolean, Json]);
            at.allow(key, is_ordered, "this needs a column type other than boolean or json")?;
        }
        at.allow("start", self.width.is_some(), "this needs a width")?;
        let precision = self.precision.map(|digits| digits.0);
        let is_valid = is(&[Decimal]) || precision.and_then(TimeUnit::of_digits).is_some();
        at.allow("precision", is_valid, "expected 3 for milliseconds, or 6 for microseconds")?;
        let scale = self.scale.map(|digits| digits.0);
        let fits = precision.is_none() || scale <= precision;
        at.allow("scale", fits, "it cannot be above precision; lower it, or raise precision")?;

        let start = self.start.map_or(next_start, |start| start.0 - 1);
        let column = Column {
            from: self.from.map(|name| name.0),
            format: self.format.map(|format| format.0).unwrap_or_default(),
            zone: self.time_zone.map(|zone| zone.0).unwrap_or_default(),
            precision,
            scale: scale.or(precision.filter(|_| is(&[Decimal])).map(|_| 0)),
            extent: self.width.map(|width| start..start + width.0),
            ..Column::named(&self.name.0, kind)
        };
        let value = |key, text: Option<Literal>| {
            text.map(|text| published(&text, &at.key(key), &column)).transpose()
        };
        let one_of = |all: Vec<Literal>| {
            let at = at.key("one_of");
            all.iter().zip(at.items()).map(|(text, at)| published(text, &at, &column)).collect()
        };
        let whole_match = |Pattern(written): Pattern| {
            let anchored = Regex::new(&format!(r"\A(?:{written})\z"));
            Ok((written.to_string(), anchored.map_err(|error| at.key("pattern").error(error))?))
        };
        Ok(Column {
            rules: ColumnRules {
                required: self.required.unwrap_or(false),
                min: value("min", self.min)?,
                max: value("max", self.max)?,
                min_length: self.min_length.map(|length| length.0),
                max_length: self.max_length.map(|length| length.0),
                pattern: self.pattern.map(whole_match).transpose()?,
                one_of: self.one_of.map(one_of).transpose()?,
            },
            default: value("default", self.default)?,
            // It is set last, because it applies to the file's values and not to those above.
            implied_scale: self.implied_scale.map_or(0, |digits| digits.0),
            ..column
        })
    }
}

/// A value in the settings, as the column would publish it. Dates may be in ISO 8601 as well as
/// in the column's format.
fn published(Literal(text): &Literal, at: &Place, column: &Column) -> Result<String> {
    let null_values = Some([].into());
    let syntax = ValueSyntax { notation: Notation::JSON, null_values, ..ValueSyntax::default() };
    let read = |column: &Column| {
        let mut buffers = ParseBuffers::default();
        Some(column.parse(Field::Text(text), &syntax, &mut buffers).ok()?.text()?.to_owned())
    };
    let in_iso = Column { format: DateFormat::YearFirst, ..column.clone() };
    let expected = format!("a value of the type {}", column.kind.unwrap_or(Type::String));
    read(column).or_else(|| read(&in_iso)).ok_or_else(|| at.error(unexpected(expected, text)))
}

/// In a fixed-width file, every column that does not come from the path has its place.
pub fn check_extents(conversion: &ConversionSettings) -> Result<(), String> {
    let ConversionSettings { schema, format, path_pattern, .. } = conversion;
    let is_fixed = conversion.format_type == Some(FormatType::Fixed);
    if is_fixed && schema.columns.is_empty() {
        return Err("a fixed-width file needs columns, each with a start and a width".into());
    }
    for column in &schema.columns {
        let is_from_path = path_pattern.as_ref().is_some_and(|pattern| {
            pattern.capture_names().any(|name| name == Some(column.name_in_file()))
        });
        let reason = match (&column.extent, format.record_bytes) {
            (None, _) if is_fixed && !is_from_path && column.default.is_none() => {
                "needs a start and a width"
            }
            (Some(_), _) if !is_fixed => "has a width, which is only for format.type = \"fixed\"",
            (Some(extent), Some(bytes)) if extent.end > bytes => &format!(
                "ends at {} in a record of {bytes} bytes; shorten it or raise format.record_bytes",
                extent.end
            ),
            _ => continue,
        };
        return Err(format!("{} {reason}", column.name));
    }
    Ok(())
}
