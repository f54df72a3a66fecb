//! A column: how it turns a field into a value, and how it explains a field that does not fit.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use itertools::Itertools;
use strum::VariantArray;

use super::number::{self, Notation, NotationSource, NumberParts};
use super::syntax::{Type, ValueSyntax, trim};
use super::temporal::{self, DateFormat, Zone};
use super::{ColumnRules, Protection, Spelling, json};
use crate::record::{Field, Reason, Value};
use crate::text::steers_terminal;

/// A declared or inferred column: its name, its type and its rules.
#[derive(Debug, Clone, Default)]
pub struct Column {
    pub name: Arc<str>,
    /// Its other names in files. The first that a file has is taken.
    pub from: Vec<String>,
    /// The constant or the template that it is made from, as it was written. No file then has it.
    pub value: Option<String>,
    /// It is read, and not published.
    pub drop: bool,
    pub protect: Option<Protection>,
    /// Without a type, text stays text and JSON stays as it is.
    pub kind: Option<Type>,
    pub format: DateFormat,
    /// The rest of a list of formats.
    pub other_formats: Vec<DateFormat>,
    pub zone: Zone,
    pub precision: Option<u32>,
    pub scale: Option<u32>,
    /// How many of the last digits are a fraction, when a number has no decimal separator.
    pub implied_scale: u32,
    /// Stands in for null. It is written as the column's values are published.
    pub default: Option<String>,
    pub rules: ColumnRules,
    /// The characters of a fixed-width record that hold the column, counted from 0.
    pub extent: Option<std::ops::Range<usize>>,
    /// The type is a guess, so it takes only what cannot have meant something else.
    pub inferred: bool,
    pub spelling: Spelling,
}

/// The buffers for values that have to be rewritten, kept between fields to save allocations.
#[derive(Debug, Default)]
pub struct ParseBuffers {
    unquoted: String,
    pub rewritten: String,
}

/// The error for a field that is not of its column's type. `Column::explain` gives its message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TypeMismatch;

impl Column {
    pub fn named(name: &str, kind: Option<Type>) -> Self {
        Self { name: name.into(), kind, ..Self::default() }
    }

    /// A column with a type, and no other setting.
    pub fn plain(kind: Type) -> &'static Self {
        static ALL: LazyLock<Vec<Column>> = LazyLock::new(|| {
            Type::VARIANTS.iter().map(|&kind| Column::named("", Some(kind))).collect()
        });
        &ALL[kind as usize]
    }

    /// The names under which a file may have it, in the order in which they are tried.
    pub fn names_in_file(&self) -> impl Iterator<Item = &str> + Clone {
        let own = self.value.is_none().then_some(&*self.name);
        self.from.iter().map(String::as_str).chain(own)
    }

    /// Its name in a file that has no names of its own.
    pub fn name_in_file(&self) -> &str {
        self.from.first().map_or(&self.name, |name| name)
    }

    pub fn is_published(&self) -> bool {
        !self.drop && self.protect != Some(Protection::Drop)
    }

    /// Whether no message may have its values as they are.
    pub fn is_withheld(&self) -> bool {
        self.drop || self.protect.is_some()
    }

    /// The column as a message has it.
    pub fn as_published(&self) -> Option<Cow<'_, Self>> {
        self.is_published().then(|| match self.protect {
            None => Cow::Borrowed(self),
            Some(_) => Cow::Owned(Self {
                rules: self.rules.clone(),
                ..Self::named(&self.name, Some(Type::String))
            }),
        })
    }

    pub fn formats(&self) -> impl Iterator<Item = &DateFormat> {
        std::iter::once(&self.format).chain(&self.other_formats)
    }

    /// Whether the settings say that its timestamps come out without a zone.
    pub fn lacks_zone(&self) -> bool {
        self.formats().all(|format| self.zone.is_absent(format))
    }

    #[inline(always)]
    pub fn parse<'a>(
        &'a self,
        field: Field<'a>,
        syntax: &ValueSyntax,
        buffers: &'a mut ParseBuffers,
    ) -> Result<Value<'a>, TypeMismatch> {
        let value = match (field, self.kind) {
            (Field::Absent, _) => Value::Null,
            (Field::Text(text), None | Some(Type::String)) => syntax.text(text),
            (
                Field::Text(text),
                Some(kind @ (Type::Json | Type::Date | Type::Time | Type::Timestamp)),
            ) if syntax.is_xml => {
                self.parse_xml_text(text, kind, syntax, &mut buffers.rewritten)?
            }
            (Field::Text(text), Some(kind)) => {
                self.parse_typed(text, kind, syntax, &mut buffers.rewritten)?
            }
            (Field::Json(json), _) => self.parse_json(json, syntax, buffers)?,
            _ => self.parse_cell(field, syntax, &mut buffers.rewritten)?,
        };
        Ok(match (value, &self.default) {
            (Value::Null, Some(default)) => self.published(default),
            _ => value,
        })
    }

    /// Reads text as in CSV, except for two things that CSV would refuse: plain text where other
    /// records have a nested value, and ISO 8601 in a column that has another format.
    fn parse_xml_text<'a>(
        &self,
        text: &'a str,
        kind: Type,
        syntax: &ValueSyntax,
        out: &'a mut String,
    ) -> Result<Value<'a>, TypeMismatch> {
        if kind == Type::Json && (self.inferred || json::check(text).is_err()) {
            let Value::Text(text) = syntax.text(text) else { return Ok(Value::Null) };
            *out = serde_json::to_string(text).map_err(|_| TypeMismatch)?;
            return Ok(Value::Json(out));
        }
        let has_own_format = !self.inferred && self.format != DateFormat::YearFirst;
        if has_own_format
            && temporal::is_iso(text)
            && self.fit(text, kind, syntax.notation, out).is_none()
        {
            return self.read_iso_time(text, kind, out).map(Value::Temporal).ok_or(TypeMismatch);
        }
        self.parse_typed(text, kind, syntax, out)
    }

    /// The value of a text that is written as the column's values are published.
    pub fn published<'a>(&self, text: &'a str) -> Value<'a> {
        match self.kind {
            None | Some(Type::String) => Value::Text(text),
            Some(Type::Integer | Type::Number | Type::Decimal) => Value::Number(text),
            Some(Type::Boolean) => Value::Boolean(text == "true"),
            Some(Type::Date | Type::Time | Type::Timestamp) => Value::Temporal(text),
            Some(Type::Json) => Value::Json(text),
        }
    }

    #[inline(always)]
    fn parse_typed<'a>(
        &self,
        text: &'a str,
        kind: Type,
        syntax: &ValueSyntax,
        out: &'a mut String,
    ) -> Result<Value<'a>, TypeMismatch> {
        let text = trim(text);
        let text = if self.inferred { text } else { syntax.without_formula(text) };
        // The usual spellings of null fit no type, so they need a look only after a mismatch.
        if text.is_empty() || syntax.null_values.is_some() && syntax.is_null(text) {
            return Ok(Value::Null);
        }
        self.fit(text, kind, syntax.notation, out)
            .or_else(|| syntax.is_null(text).then_some(Value::Null))
            .ok_or(TypeMismatch)
    }

    /// Reads trimmed `text` as a value of `kind`.
    #[inline(always)]
    pub(super) fn fit<'a>(
        &self,
        text: &'a str,
        kind: Type,
        notation: Notation,
        out: &'a mut String,
    ) -> Option<Value<'a>> {
        match kind {
            Type::String => Some(Value::Text(text)),
            Type::Integer | Type::Number | Type::Decimal => match number::plain(text, notation) {
                Some(whole)
                    if self.implied_scale == 0
                        && (kind == Type::Number
                            || self.inferred
                            || whole && kind == Type::Integer) =>
                {
                    Some(Value::Number(text))
                }
                _ => self.rewrite_number(text, kind, notation, out).map(Value::Number),
            },
            Type::Boolean => self.boolean(text).map(Value::Boolean),
            Type::Date | Type::Time | Type::Timestamp if self.other_formats.is_empty() => {
                self.read_time(text, kind, &self.format, out).map(Value::Temporal)
            }
            Type::Date | Type::Time | Type::Timestamp => {
                self.read_time_in_all_formats(text, kind, out).ok().flatten().map(Value::Temporal)
            }
            Type::Json => {
                json::check(text).ok().map(|()| Value::Json(json::on_one_line(text, out)))
            }
        }
    }

    #[inline(always)]
    fn read_time<'a>(
        &self,
        text: &'a str,
        kind: Type,
        format: &DateFormat,
        out: &'a mut String,
    ) -> Option<&'a str> {
        match &self.zone {
            Zone::Named(zone) if kind == Type::Timestamp => {
                temporal::parse_in_zone(text, format, zone, out)
            }
            _ => temporal::parse(text, kind, format, out)
                .filter(|_| self.spelling.is_clear_date(text)),
        }
    }

    /// A workbook cannot tell a date from midnight on that date.
    fn read_iso_time<'a>(&self, text: &'a str, kind: Type, out: &'a mut String) -> Option<&'a str> {
        if kind != Type::Timestamp || text.contains(':') {
            return self.read_time(text, kind, &DateFormat::YearFirst, out);
        }
        let (midnight, mut buffer) = (format!("{text}T00:00:00"), String::new());
        self.read_time(&midnight, kind, &DateFormat::YearFirst, &mut buffer)?.clone_into(out);
        Some(out)
    }

    /// Fails with two formats that read `text` differently.
    fn read_time_in_all_formats<'a>(
        &self,
        text: &str,
        kind: Type,
        out: &'a mut String,
    ) -> Result<Option<&'a str>, [&DateFormat; 2]> {
        let (mut first, mut buffer) = (None, String::new());
        for format in self.formats() {
            match (first, self.read_time(text, kind, format, &mut buffer)) {
                (None, Some(time)) => {
                    time.clone_into(out);
                    first = Some(format);
                }
                (Some(first), Some(time)) if time != out => return Err([first, format]),
                _ => {}
            }
        }
        Ok(first.map(|_| out.as_str()))
    }

    /// Whether a mismatch shows that its file has day and month in the other order than was
    /// inferred.
    pub fn is_contradicted_by(&self, text: &str) -> bool {
        let other = match self.format {
            DateFormat::DayFirst => DateFormat::MonthFirst,
            DateFormat::MonthFirst => DateFormat::DayFirst,
            _ => return false,
        };
        let fits = |kind| temporal::parse(trim(text), kind, &other, &mut String::new()).is_some();
        self.inferred && self.spelling.covers_date(trim(text)) && self.kind.is_some_and(fits)
    }

    fn rewrite_number<'a>(
        &self,
        text: &str,
        kind: Type,
        notation: Notation,
        out: &'a mut String,
    ) -> Option<&'a str> {
        let may_be_code = self.inferred && notation.source != NotationSource::Json;
        let had_no_exponent =
            may_be_code && kind == Type::Integer && self.spelling.decimal.is_some();
        let number = NumberParts::parse(text, notation)
            .filter(|number| !(had_no_exponent && number.has_bare_exponent()))
            .filter(|number| !(may_be_code && number.looks_like_code()))
            .filter(|_| self.spelling.is_clear_number(text, notation))?;
        let shift = if number.is_whole() { self.implied_scale } else { 0 };
        let scale = match kind {
            Type::Integer if !self.inferred => Some(0),
            _ => self.scale.or((shift > 0).then_some(shift)),
        };
        out.clear();
        match scale {
            Some(scale) => {
                let digits = number.write_scaled(shift, scale, out)? + scale as usize;
                self.precision.is_none_or(|precision| digits <= precision as usize).then_some(())?;
            }
            None => number.write(out),
        }
        Some(out)
    }

    #[inline]
    fn boolean(&self, text: &str) -> Option<bool> {
        const WORDS: [[&str; 2]; 6] =
            [["false", "true"], ["0", "1"], ["no", "yes"], ["n", "y"], ["f", "t"], ["off", "on"]];
        if let Ok(truth) = text.parse() {
            return Some(truth);
        }
        let words = if self.inferred { &WORDS[..1] } else { &WORDS };
        let index = words.as_flattened().iter().position(|word| word.eq_ignore_ascii_case(text))?;
        Some(index % 2 == 1)
    }

    /// For the fields that only a workbook has.
    fn parse_cell<'a>(
        &self,
        cell: Field<'a>,
        syntax: &ValueSyntax,
        out: &'a mut String,
    ) -> Result<Value<'a>, TypeMismatch> {
        match (cell, self.kind) {
            _ if syntax.lists_as_null(cell.written()) => Some(Value::Null),
            (Field::Error(_), _) => None,
            (_, None) => Some(Value::Text(cell.written())),
            (Field::Temporal(text), Some(kind @ (Type::Date | Type::Time | Type::Timestamp))) => {
                self.read_iso_time(text, kind, out).map(Value::Temporal)
            }
            (_, Some(kind)) => self.fit(cell.written(), kind, Notation::JSON, out),
        }
        .ok_or(TypeMismatch)
    }

    fn parse_json<'a>(
        &self,
        json: &'a str,
        syntax: &ValueSyntax,
        buffers: &'a mut ParseBuffers,
    ) -> Result<Value<'a>, TypeMismatch> {
        let ParseBuffers { unquoted, rewritten } = buffers;
        let reads_text = self.rules.any() || syntax.trim || syntax.null_values.is_some();
        match (json.as_bytes().first(), self.kind) {
            (Some(b'n'), _) => Ok(Value::Null),
            (_, Some(Type::Json)) => Ok(Value::Json(json)),
            (_, None) if !reads_text => Ok(Value::Json(json)),
            (Some(b'"'), kind) => {
                match (json::unquote(json, unquoted).ok_or(TypeMismatch)?, kind) {
                    // JSON has its own null, so an empty string is a string.
                    ("", None | Some(Type::String)) if syntax.null_values.is_none() => {
                        Ok(Value::Text(""))
                    }
                    (text, None | Some(Type::String)) => Ok(syntax.text(text)),
                    (text, Some(kind @ (Type::Date | Type::Time | Type::Timestamp)))
                        if syntax.has_iso_times && temporal::is_iso(text) =>
                    {
                        self.read_iso_time(text, kind, rewritten)
                            .map(Value::Temporal)
                            .ok_or(TypeMismatch)
                    }
                    (text, Some(kind)) => self.parse_typed(text, kind, syntax, rewritten),
                }
            }
            (_, None) => Ok(Value::Json(json)),
            (Some(b'{' | b'['), Some(_)) => Err(TypeMismatch),
            (_, Some(kind)) => self.fit(json, kind, Notation::JSON, rewritten).ok_or(TypeMismatch),
        }
    }

    /// Why `text` is a mismatch, and what would fix that.
    pub fn explain(&self, text: &str, syntax: &ValueSyntax) -> Reason {
        let kind = self.kind.unwrap_or(Type::String);
        if !self.other_formats.is_empty()
            && let Err([one, other]) =
                self.read_time_in_all_formats(trim(text), kind, &mut String::new())
        {
            let doubt = format!(
                " is one {kind} as {one}, and another as {other}; keep one of those formats"
            );
            return Reason::quoting("", text, &doubt);
        }
        let expected: Cow<str> = match (kind, &self.format, self.precision.zip(self.scale)) {
            (Type::Integer, ..) => "an integer".into(),
            (Type::Json, ..) => "JSON".into(),
            (Type::Decimal, _, Some((precision, scale))) => format!(
                "a plain decimal of at most {precision} digits, {scale} of them in the fraction"
            )
            .into(),
            (Type::Date | Type::Time | Type::Timestamp, format, _)
                if *format != DateFormat::YearFirst =>
            {
                format!("a {kind} as {}", self.formats().format(" or ")).into()
            }
            _ => ["a ", kind.into()].concat().into(),
        };
        Reason::quoting(
            &["expected ", &expected, ", found "].concat(),
            text,
            &self.hint(text, syntax),
        )
    }

    /// What follows a mismatched `text` in its message.
    fn hint(&self, text: &str, syntax: &ValueSyntax) -> Cow<'static, str> {
        let kind = self.kind.unwrap_or(Type::String);
        let is_amount = matches!(kind, Type::Integer | Type::Number | Type::Decimal);
        let fits =
            |format| temporal::parse(text.trim(), kind, format, &mut String::new()).is_some();
        if is_amount
            && number::is_numeric(text.trim())
            && (NumberParts::parse(text.trim(), syntax.notation).is_none()
                || !self.spelling.is_clear_number(text.trim(), syntax.notation))
        {
            "; set format.decimal to the file's decimal separator".into()
        } else if matches!(self.zone, Zone::Named(_)) && self.formats().any(fits) {
            ", which the clocks in the column's time_zone skipped or showed twice".into()
        } else if !self.spelling.is_clear_date(text.trim()) {
            let declaration = self.declaration();
            format!(
                "; day and month cannot be told apart in this file, and {declaration} in columns \
                 would set their order"
            )
            .into()
        } else if syntax.is_xml && text.starts_with(['[', '{']) {
            let declaration = Self::named(&self.name, Some(Type::Json)).declaration();
            format!("; {declaration} in columns would take repeated and nested elements").into()
        } else if self.inferred {
            let name = toml_string(&self.name);
            let remedy = ", type = \"string\" } in columns would take any text";
            ["; the type was inferred, and { name = ", &name, remedy].concat().into()
        } else if matches!(kind, Type::Date | Type::Timestamp)
            && self.format == DateFormat::YearFirst
            && text.contains(|c: char| c.is_ascii_digit())
            && !text.trim().get(..5).is_some_and(is_year_and_separator)
        {
            "; if the year does not come first, set the column's format".into()
        } else {
            "".into()
        }
    }

    /// The formats that were set or inferred, for people.
    pub fn shown_format(&self) -> Option<String> {
        Some(self.format_names().join(", ")).filter(|names| !names.is_empty())
    }

    fn format_names(&self) -> Vec<String> {
        let is_usual = self.format == DateFormat::YearFirst && self.other_formats.is_empty();
        self.formats().filter(|_| !is_usual).map(DateFormat::to_string).collect()
    }

    /// An entry for `columns` in the configuration, without the rules.
    pub fn declaration(&self) -> String {
        let number = |number: Option<u32>| number.map(|number| number.to_string());
        let list = |texts: &[String]| match texts {
            [] => None,
            [text] => Some(toml_string(text)),
            _ => Some(format!("[{}]", texts.iter().map(|text| toml_string(text)).format(", "))),
        };
        let zone = match &self.zone {
            Zone::Unstated => None,
            Zone::None => Some("none"),
            Zone::Named(zone) => zone.iana_name(),
        };
        let settings = [
            ("name", Some(toml_string(&self.name))),
            ("type", self.kind.map(|kind| format!("\"{kind}\""))),
            ("from", list(&self.from)),
            ("value", self.value.as_deref().map(toml_string)),
            ("format", list(&self.format_names())),
            ("time_zone", zone.map(toml_string)),
            ("precision", number(self.precision)),
            ("scale", number(self.scale)),
            ("start", self.extent.as_ref().map(|extent| (extent.start + 1).to_string())),
            ("width", self.extent.as_ref().map(|extent| extent.len().to_string())),
            ("implied_scale", number(Some(self.implied_scale).filter(|&scale| scale > 0))),
            ("drop", self.drop.then(|| "true".into())),
            ("protect", self.protect.map(|how| format!("\"{how}\""))),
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
