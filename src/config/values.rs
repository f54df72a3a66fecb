//! The kinds of value that several settings have. Each is checked as it is read.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use regex::Regex;
use schemars::JsonSchema;
use serde::de::value::StrDeserializer;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};

use super::deserializer::ValueError;
use crate::text::quote;

/// Defines types that are written as text. Each has the words that complete "expected ...", and a
/// function that returns `None` for wrong text.
macro_rules! text_values {
    ($($(#[$meta:meta])* $name:ident($inner:ty), $expected:expr, $parse:expr;)+) => {$(
        #[derive(schemars::JsonSchema)]
        $(#[$meta])*
        pub struct $name(#[schemars(with = "String")] pub $inner);

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                $crate::config::values::parse(from, $expected, $parse).map(Self)
            }
        }
    )+};
}
pub(super) use text_values;

pub fn parse<'de, D: Deserializer<'de>, T>(
    from: D,
    expected: impl Display,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<T, D::Error> {
    let text = String::deserialize(from)?;
    parse(&text).ok_or_else(|| Error::custom(unexpected(expected, &text)))
}

pub fn unexpected(expected: impl Display, found: &str) -> String {
    format!("expected {expected}, found {}", quote(found))
}

text_values! {
    /// Text that is not empty.
    Text(String), "some text", |text| (!text.is_empty()).then(|| text.into());

    /// A number of bytes.
    #[schemars(extend("type" = ["string", "integer"]))]
    Size(usize), "a size such as 65536 or \"64 KiB\"", |text| {
        let bytes = text.parse::<bytesize::ByteSize>().ok()?.as_u64();
        usize::try_from(bytes).ok().filter(|&bytes| bytes > 0)
    };

    /// A value as a file could hold it. A number or a date needs no quotes.
    #[schemars(extend("type" = ["string", "number", "boolean"]))]
    Literal(String), "a value", |text| Some(text.into());
}

/// A whole number from `MIN` to `MAX`.
#[derive(JsonSchema)]
#[schemars(bound = "", extend("minimum" = MIN, "maximum" = MAX))]
pub struct Number<const MIN: usize, const MAX: usize, T = usize>(#[schemars(with = "u64")] pub T);

impl<'de, const MIN: usize, const MAX: usize, T: TryFrom<usize>> Deserialize<'de>
    for Number<MIN, MAX, T>
{
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        parse(from, format!("a whole number from {MIN} to {MAX}"), |text| {
            let number = text.parse().ok().filter(|number| (MIN..=MAX).contains(number))?;
            T::try_from(number).ok().map(Self)
        })
    }
}

/// A length of time, from `MIN_MS` milliseconds to `MAX_S` seconds. Only 0 needs no unit.
#[derive(JsonSchema)]
#[schemars(extend("type" = ["string", "integer"], "maximum" = 0))]
pub struct Time<const MIN_MS: u64, const MAX_S: u64>(#[schemars(with = "String")] pub Duration);

impl<'de, const MIN_MS: u64, const MAX_S: u64> Deserialize<'de> for Time<MIN_MS, MAX_S> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let range = Duration::from_millis(MIN_MS)..=Duration::from_secs(MAX_S);
        let [min, max] = [range.start(), range.end()]
            .map(|bound| jiff::SignedDuration::try_from(*bound).unwrap_or_default());
        let expected = format!("a time with its unit, such as \"10s\", from {min:#} to {max:#}");
        parse(from, expected, |text| {
            let span = if text == "0" { jiff::Span::new() } else { text.parse().ok()? };
            let time = span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?;
            time.try_into().ok().filter(|time| range.contains(time)).map(Self)
        })
    }
}

/// One of the names of an enum. The wrapper spares other modules' enums a schema of their own.
#[derive(Clone, Copy, Default, JsonSchema)]
#[schemars(bound = "T: DeserializeOwned", description = "", extend("enum" = names_of::<T>()))]
pub struct Choice<T>(#[schemars(with = "String")] pub T);

impl<'de, T: DeserializeOwned> Deserialize<'de> for Choice<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        T::deserialize(StrDeserializer::new(&String::deserialize(from)?)).map(Self)
    }
}

/// serde gives the names only with the error for a wrong one.
fn names_of<T: DeserializeOwned>() -> &'static [&'static str] {
    match T::deserialize(StrDeserializer::new("")) {
        Err(ValueError::UnknownValue(_, names)) => names,
        _ => unreachable!("a choice is an enum of plain names"),
    }
}

/// A regular expression, for text or for bytes.
#[derive(JsonSchema)]
#[schemars(bound = "")]
pub struct Pattern<T = Regex>(#[schemars(with = "String")] pub T);

impl<'de, T: FromStr<Err = regex::Error>> Deserialize<'de> for Pattern<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from)?.parse().map(Self).map_err(|error| {
            let message = error.to_string();
            let reason = message.rsplit("error: ").next().unwrap_or_default();
            Error::custom(format!("not a regular expression: {reason}"))
        })
    }
}

/// A regular expression whose named groups become columns.
#[derive(JsonSchema)]
pub struct GroupPattern(#[schemars(with = "String")] pub Regex);

impl<'de> Deserialize<'de> for GroupPattern {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let Pattern::<Regex>(pattern) = Pattern::deserialize(from)?;
        if pattern.capture_names().flatten().next().is_none() {
            let message = "it has no named group, such as (?<day>\\d+), to make a column of";
            return Err(Error::custom(message));
        }
        Ok(Self(pattern))
    }
}
