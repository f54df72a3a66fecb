//! A pipeline's `columns`, and the settings that go with them.

use std::sync::Arc;

use regex::Regex;

use super::Result;
use super::section::{Section, Setting};
use crate::format::{Format, FormatType, MAX_FRAME_BYTES};
use crate::output::Resolution;
use crate::record::Field;
use crate::schema::temporal::{DateFormat, Zone};
use crate::schema::{
    Column, ColumnRules, MAX_COLUMNS, Notation, ParseBuffers, Schema, Type, ValueSyntax,
};

pub const KEYS: &[&str] = &[
    "name",
    "type",
    "from",
    "format",
    "time_zone",
    "precision",
    "scale",
    "implied_scale",
    "default",
    "required",
    "min",
    "max",
    "min_length",
    "max_length",
    "pattern",
    "one_of",
    "start",
    "width",
];
const MAX_DIGITS: u32 = 1000;

pub fn read(table: &Section) -> Result<Schema> {
    let (mut names, mut next_start) = (foldhash::HashSet::default(), 0);
    let read_one = |setting: &Setting| {
        let column = read_column(&setting.section(KEYS)?, next_start)?;
        next_start = column.extent.as_ref().map_or(next_start, |extent| extent.end);
        match names.insert(column.name.clone()) {
            true if names.len() <= MAX_COLUMNS => Ok(Arc::new(column)),
            true => Err(setting.error(format!("there can be at most {MAX_COLUMNS} columns"))),
            false => Err(setting.error(format!("there is already a column named {}", column.name))),
        }
    };
    Ok(Schema {
        columns: table.read_or_default("columns", |columns| columns.list(read_one))?,
        infer: table.read("infer", Setting::flag)?,
        extra_columns: table.read_or_default("extra_columns", Setting::choice)?,
        column_names: table.read_or_default("column_names", Setting::choice)?,
        null_values: table.read("null_values", Setting::texts)?.map(Arc::from),
        trim: table.read_or_default("trim", Setting::flag)?,
    })
}

/// `next_start` is where the column before it ends.
fn read_column(table: &Section, next_start: usize) -> Result<Column> {
    let name = table
        .read("name", Setting::name)?
        .ok_or_else(|| table.error("name", "this is required"))?;
    let kind = table.read("type", Setting::choice)?;
    let is = |kinds: &[Type]| kind.is_some_and(|kind| kinds.contains(&kind));
    table.allow(
        "format",
        is(&[Type::Date, Type::Time, Type::Timestamp]),
        "this is only for a date, a time or a timestamp",
    )?;
    table.allow(
        "implied_scale",
        is(&[Type::Number, Type::Decimal]),
        "this is only for a number or a decimal",
    )?;
    let has_clock = is(&[Type::Time, Type::Timestamp]);
    table.allow(
        "precision",
        has_clock || is(&[Type::Decimal]),
        "this is only for a decimal, a time or a timestamp",
    )?;
    table.allow("scale", is(&[Type::Decimal]), "this is only for a decimal")?;
    let is_ordered = kind.is_some() && !is(&[Type::Boolean, Type::Json]);
    ["min", "max"].iter().try_for_each(|key| {
        table.allow(key, is_ordered, "this needs a type whose values have an order")
    })?;
    table.allow("time_zone", is(&[Type::Timestamp]), "this is only for a timestamp")?;
    table.allow("start", table.has("width"), "this needs a width")?;

    let precision = table.read("precision", |digits| digits.number(1..=MAX_DIGITS))?;
    table.allow(
        "precision",
        !has_clock || precision.and_then(Resolution::of_digits).is_some(),
        "expected 3 for milliseconds, or 6 for microseconds",
    )?;
    let scale = table.read("scale", |digits| digits.number(0..=precision.unwrap_or(MAX_DIGITS)))?;
    let start = table
        .read("start", |start| start.number(1..=MAX_FRAME_BYTES))?
        .map_or(next_start, |start| start - 1);
    let mut column = Column {
        from: table.read("from", Setting::name)?,
        format: table.read_or_default("format", date_format)?,
        zone: table.read_or_default("time_zone", zone)?,
        precision,
        scale: scale.or(precision.filter(|_| !has_clock).map(|_| 0)),
        extent: table
            .read("width", |width| width.number(1..=MAX_FRAME_BYTES))?
            .map(|width| start..start + width),
        ..Column::named(&name, kind)
    };
    let (rules, default) = (
        read_rules(table, &column)?,
        table.read("default", |default| published(default, &column))?,
    );
    // It is set last, because it applies to the file's values and not to those in the settings.
    column.implied_scale =
        table.read_or_default("implied_scale", |digits| digits.number(0..=MAX_DIGITS))?;
    Ok(Column { rules, default, ..column })
}

fn read_rules(table: &Section, column: &Column) -> Result<ColumnRules> {
    let value = |setting: &Setting| published(setting, column);
    let length = |key| table.read(key, |length| length.number(0..=MAX_FRAME_BYTES));
    let whole_match = |setting: &Setting| {
        let written = setting.pattern::<Regex>()?.as_str().to_owned();
        let anchored =
            Regex::new(&format!(r"\A(?:{written})\z")).map_err(|error| setting.error(error))?;
        Ok((written, anchored))
    };
    Ok(ColumnRules {
        required: table.read_or_default("required", Setting::flag)?,
        min: table.read("min", value)?,
        max: table.read("max", value)?,
        min_length: length("min_length")?,
        max_length: length("max_length")?,
        pattern: table.read("pattern", whole_match)?,
        one_of: table.read("one_of", |choices| choices.list(value))?,
    })
}

/// A value in the settings, as the column would publish it. Dates may be in ISO 8601 as well as
/// in the column's format.
fn published(setting: &Setting, column: &Column) -> Result<String> {
    let reading = ValueSyntax {
        notation: Notation::JSON,
        null_values: Some([].into()),
        ..ValueSyntax::default()
    };
    let read = |column: &Column, text: &str| {
        Some(
            column
                .parse(Field::Text(text), &reading, &mut ParseBuffers::default())
                .ok()?
                .text()?
                .to_owned(),
        )
    };
    let in_iso = Column { format: DateFormat::YearFirst, ..column.clone() };
    let expected = format!("a value of the type {}", column.kind.unwrap_or(Type::String));
    setting.parse(expected, |text| read(column, text).or_else(|| read(&in_iso, text)))
}

fn zone(setting: &Setting) -> Result<Zone> {
    setting.parse("a name such as \"UTC\" or \"Europe/Berlin\", or \"none\"", |name| match name {
        "none" => Some(Zone::None),
        name => jiff::tz::TimeZone::get(name).ok().map(Zone::Named),
    })
}

fn date_format(setting: &Setting) -> Result<DateFormat> {
    let format = setting.choice()?;
    let DateFormat::Pattern(pattern) = &format else { return Ok(format) };
    let sample = jiff::Timestamp::UNIX_EPOCH.to_zoned_datetime(jiff::tz::TimeZone::UTC);
    let is_usable = pattern.contains('%') && jiff::fmt::strtime::format(pattern, &sample).is_ok();
    setting.parse(
        "strptime directives such as \"%d.%m.%Y\", or \"day_first\" or \"month_first\"",
        |_| is_usable.then_some(format.clone()),
    )
}

/// In a fixed-width file, every column that does not come from the path has its place.
pub fn check_extents(
    table: &Section,
    schema: &Schema,
    format: &Format,
    path_pattern: Option<&Regex>,
) -> Result<()> {
    let is_fixed = format.kind == Some(FormatType::Fixed);
    if is_fixed && schema.columns.is_empty() {
        return Err(table
            .error("columns", "a fixed-width file needs columns, each with a start and a width"));
    }
    for column in &schema.columns {
        let is_from_path = path_pattern.is_some_and(|pattern| {
            pattern.capture_names().any(|name| name == Some(column.name_in_file()))
        });
        let complaint = match (&column.extent, format.record_bytes) {
            (None, _) if is_fixed && !is_from_path && column.default.is_none() => {
                "needs a start and a width".into()
            }
            (Some(_), _) if !is_fixed => {
                "has a width, which is only for format.type = \"fixed\"".into()
            }
            (Some(extent), Some(bytes)) if extent.end > bytes => format!(
                "ends at {} in a record of {bytes} bytes; shorten it or raise format.record_bytes",
                extent.end
            ),
            _ => continue,
        };
        return Err(table.error("columns", format_args!("{} {complaint}", column.name)));
    }
    Ok(())
}
