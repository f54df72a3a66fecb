//! A column in words: why a value does not fit it, and how it is declared.

use super::number::{self, Number};
use super::temporal::{self, DateFormat, Zone};
use super::{Column, Type, ValueSyntax};
use crate::text::{quote, steers_terminal};
use std::borrow::Cow;

impl Column {
    /// Why `text` is a misfit, and what would settle it.
    pub fn explain(&self, text: &str, syntax: &ValueSyntax) -> String {
        let kind = self.kind.unwrap_or(Type::String);
        let expected: Cow<str> = match (kind, &self.format, self.precision.zip(self.scale)) {
            (Type::Integer, ..) => "an integer".into(),
            (Type::Json, ..) => "JSON".into(),
            (Type::Decimal, _, Some((precision, scale))) => {
                format!("a decimal of {precision} digits, {scale} of them after the mark").into()
            }
            (Type::Date | Type::Time | Type::Timestamp, format, _)
                if *format != DateFormat::YearFirst =>
            {
                format!("a {kind} as {format}").into()
            }
            _ => ["a ", kind.into()].concat().into(),
        };
        let mut reason = ["expected ", &expected, ", found ", &quote(text)].concat();
        let is_amount = matches!(kind, Type::Integer | Type::Number | Type::Decimal);
        if is_amount
            && number::is_numeric(text.trim())
            && (Number::parse(text.trim(), syntax.notation).is_none()
                || !self.spelling.settles_number(text.trim(), syntax.notation))
        {
            reason.push_str("; set format.decimal to the file's decimal mark");
        } else if matches!(self.zone, Zone::Named(_))
            && temporal::parse(text.trim(), kind, &self.format, &mut String::new()).is_some()
        {
            reason.push_str(", which the clocks in the column's time_zone skipped or showed twice");
        } else if !self.spelling.settles_date(text.trim()) {
            let declaration = self.declaration();
            reason += &format!(
                "; day and month cannot be told apart in this file, and {declaration} in columns \
                 would settle their order"
            );
        } else if self.inferred {
            let name = toml_string(&self.name);
            let remedy = ", type = \"string\" } in columns would take any text";
            reason = [&reason, "; the type was inferred, and { name = ", &name, remedy].concat();
        } else if matches!(kind, Type::Date | Type::Timestamp)
            && self.format == DateFormat::YearFirst
            && text.contains(|mark: char| mark.is_ascii_digit())
            && !text.trim().get(..5).is_some_and(is_year_and_separator)
        {
            reason.push_str("; if the year does not come first, set the column's format");
        }
        reason
    }

    /// An entry for `columns` in the configuration, without the rules.
    pub fn declaration(&self) -> String {
        let number = |number: Option<u32>| number.map(|number| number.to_string());
        let format = (self.format != DateFormat::YearFirst).then(|| self.format.to_string());
        let zone = match &self.zone {
            Zone::Unstated => None,
            Zone::None => Some("none"),
            Zone::Named(zone) => zone.iana_name(),
        };
        let settings = [
            ("name", Some(toml_string(&self.name))),
            ("type", self.kind.map(|kind| format!("\"{kind}\""))),
            ("from", self.from.as_deref().map(toml_string)),
            ("format", format.as_deref().map(toml_string)),
            ("time_zone", zone.map(toml_string)),
            ("precision", number(self.precision)),
            ("scale", number(self.scale)),
            ("start", self.extent.as_ref().map(|extent| (extent.start + 1).to_string())),
            ("width", self.extent.as_ref().map(|extent| extent.len().to_string())),
            ("implied_scale", number(Some(self.implied_scale).filter(|&scale| scale > 0))),
        ];
        let written =
            settings.into_iter().filter_map(|(key, value)| Some(format!("{key} = {}", value?)));
        format!("{{ {} }}", written.collect::<Vec<_>>().join(", "))
    }
}

fn is_year_and_separator(start: &str) -> bool {
    start.strip_suffix(['-', '/', '.']).is_some_and(|year| year.parse::<u16>().is_ok())
}

/// Safe on a terminal, and from the expansion of variables.
fn toml_string(text: &str) -> String {
    let mut string = String::with_capacity(text.len() + 2);
    string.push('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => string.extend(['\\', character]),
            '{' if string.ends_with('$') => string.push_str("${"),
            _ if steers_terminal(character) => {
                string += &format!("\\u{:04x}", u32::from(character))
            }
            _ => string.push(character),
        }
    }
    string + "\""
}
