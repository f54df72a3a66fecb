//! The rules that a column and a test in a condition have in common.

use regex::Regex;

use crate::config::error::Result;
use crate::config::place::Place;
use crate::config::values::{Literal, Number, Pattern, unexpected};
use crate::format::MAX_FRAME_BYTES;
use crate::record::Field;
use crate::schema::temporal::DateFormat;
use crate::schema::{Column, ColumnRules, ParseBuffers, Type, ValueSyntax};

/// Rules whose values have not yet been read as a column's type.
#[derive(Default)]
pub struct WrittenRules {
    pub required: Option<bool>,
    pub min: Option<Literal>,
    pub max: Option<Literal>,
    pub min_length: Option<Number<0, MAX_FRAME_BYTES>>,
    pub max_length: Option<Number<0, MAX_FRAME_BYTES>>,
    pub pattern: Option<Pattern>,
    pub one_of: Option<Vec<Literal>>,
}

impl WrittenRules {
    pub fn resolve(self, at: &Place, column: &Column) -> Result<ColumnRules> {
        let value = |key, text: Option<Literal>| {
            text.map(|text| published(&text.0, &at.key(key), column)).transpose()
        };
        let one_of = |all: Vec<Literal>| {
            let at = at.key("one_of");
            all.iter().zip(at.items()).map(|(text, at)| published(&text.0, &at, column)).collect()
        };
        let whole_match = |Pattern(written): Pattern| {
            let anchored = Regex::new(&format!(r"\A(?:{written})\z"));
            Ok((written.to_string(), anchored.map_err(|error| at.key("pattern").error(error))?))
        };
        Ok(ColumnRules {
            required: self.required.unwrap_or(false),
            min: value("min", self.min)?,
            max: value("max", self.max)?,
            min_length: self.min_length.map(|length| length.0),
            max_length: self.max_length.map(|length| length.0),
            pattern: self.pattern.map(whole_match).transpose()?,
            one_of: self.one_of.map(one_of).transpose()?,
        })
    }
}

/// A value in the settings, as the column would publish it. Dates may be in ISO 8601 as well as
/// in the column's format.
pub fn published(text: &str, at: &Place, column: &Column) -> Result<String> {
    let read = |format: &DateFormat, other_formats: &[DateFormat]| {
        let (format, other_formats) = (format.clone(), other_formats.into());
        // `default` and `implied_scale` apply only to the values of files.
        let Column { kind, ref zone, precision, scale, .. } = *column;
        let column = Column {
            kind,
            zone: zone.clone(),
            precision,
            scale,
            format,
            other_formats,
            ..Column::default()
        };
        let mut buffers = ParseBuffers::default();
        Some(
            column
                .parse(Field::Text(text), &ValueSyntax::exact(), &mut buffers)
                .ok()?
                .text()?
                .to_owned(),
        )
    };
    let expected = format!("a value of the type {}", column.kind.unwrap_or(Type::String));
    read(&column.format, &column.other_formats)
        .or_else(|| read(&DateFormat::YearFirst, &[]))
        .ok_or_else(|| at.error(unexpected(expected, text)))
}
