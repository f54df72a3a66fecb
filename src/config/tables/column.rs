//! A pipeline's `columns`.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};

use super::expect::find_zone;
use super::rules::{WrittenRules, published};
use crate::config::error::Result;
use crate::config::place::Place;
use crate::config::values::{Choice, Literal, Number, Pattern, Text, text_values};
use crate::format::{FormatType, MAX_FRAME_BYTES};
use crate::output::TimeUnit;
use crate::reader::ConversionSettings;
use crate::schema::temporal::{DateFormat, Zone};
use crate::schema::{Column, MAX_COLUMNS, Protection, Type};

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
    /// The column's name in the file, or a list of names. The first that a file has is taken, and
    /// `name` is tried last.
    from: Option<Vec<Text>>,
    /// A constant, or a [template](shaping.md#adding-columns) of other columns such as `"{shop}-{id}"`.
    value: Option<Literal>,
    /// For dates and times: `strptime` directives such as `"%d.%m.%Y"`, `day_first` or `month_first`,
    /// or a list of them.
    format: Option<Vec<DatePattern>>,
    /// The [time zone](warehouses.md#time-zones) of timestamps that have none: a name such as
    /// `"UTC"`, or `"none"`. Default: not set.
    time_zone: Option<Text>,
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
    /// Whether the column is left out of the message. It can still be tested, and dead letters still
    /// hold it. Default: `false`.
    drop: Option<bool>,
    /// `hash`, `last4` or `drop`: [keeps the column's values out of Kafka](protection.md).
    protect: Option<Choice<Protection>>,
    /// For `fixed`: where the column starts, counted from 1. Default: after the column before it.
    start: Option<Number<1, MAX_FRAME_BYTES>>,
    /// For `fixed`: the width of the column.
    width: Option<Number<1, MAX_FRAME_BYTES>>,
}

text_values! {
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
        for key in ["from", "width", "implied_scale"] {
            at.allow(key, self.value.is_none(), "a column with a value is not read from the file")?;
        }
        let mut formats = self.format.into_iter().flatten().map(|format| format.0);
        let column = Column {
            from: self.from.into_iter().flatten().map(|name| name.0).collect(),
            value: self.value.map(|text| text.0),
            drop: self.drop.unwrap_or(false),
            protect: self.protect.map(|how| how.0),
            format: formats.next().unwrap_or_default(),
            other_formats: formats.collect(),
            zone: match &self.time_zone {
                None => Zone::default(),
                Some(Text(name)) if name == "none" => Zone::None,
                Some(Text(name)) => Zone::Named(
                    find_zone(jiff::tz::db(), name)
                        .map_err(|reason| at.key("time_zone").error(reason))?,
                ),
            },
            precision,
            scale: scale.or(precision.filter(|_| is(&[Decimal])).map(|_| 0)),
            extent: self.width.map(|width| start..start + width.0),
            ..Column::named(&self.name.0, kind)
        };
        let Self { required, min, max, min_length, max_length, pattern, one_of, .. } = self;
        let rules = WrittenRules { required, min, max, min_length, max_length, pattern, one_of };
        let default = self.default.map(|text| published(&text.0, &at.key("default"), &column));
        Ok(Column {
            rules: rules.resolve(at, &column)?,
            default: default.transpose()?,
            // It is set last, because it applies to the file's values and not to those above.
            implied_scale: self.implied_scale.map_or(0, |digits| digits.0),
            ..column
        })
    }
}

/// In a fixed-width file, every column that does not come from the path has its place.
pub fn check_extents(conversion: &ConversionSettings) -> Result<(), String> {
    let ConversionSettings { schema, format, .. } = conversion;
    let is_fixed = conversion.format_type == Some(FormatType::Fixed);
    if is_fixed && schema.file_columns().next().is_none() {
        return Err("a fixed-width file needs columns, each with a start and a width".into());
    }
    for column in schema.file_columns() {
        let is_from_path = conversion.is_from_path(column);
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
