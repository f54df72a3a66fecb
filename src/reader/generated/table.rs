//! One random table, and the file that a program might export it to.

use fastrand::Rng;
use itertools::Itertools;

const WORDS: [&str; 24] = [
    "Rome",
    "Oslo",
    "Bern",
    "Lima",
    "Zürich",
    "São Paulo",
    "open",
    "closed",
    "pending",
    "red",
    "green",
    "Bakery",
    "Garage",
    "Al",
    "Bo",
    "Cy",
    "O'Neil",
    "lamp",
    "chair",
    "north",
    "Hawks",
    "card",
    "total",
    "May",
];
const NAMES: [&str; 32] = [
    "id",
    "name",
    "city",
    "Amount",
    "Order No",
    "created_at",
    "customerId",
    "Unit Price ($)",
    "qty",
    "Status",
    "Datum",
    "Betrag",
    "Verwendungszweck",
    "Empfänger",
    "libellé",
    "species",
    "depth",
    "Hue",
    "wind speed",
    "q1",
    "x",
    "y",
    "ISIN",
    "Price, net",
    "margin %",
    "lot",
    "gate",
    "Carrier",
    "rainfall_mm",
    "Shift",
    "grade",
    "pH",
];

pub struct Table {
    pub name: &'static str,
    pub bytes: Vec<u8>,
    /// The keys that the records should have.
    pub names: Vec<String>,
    pub rows: Vec<Vec<Cell>>,
}

pub struct Cell {
    written: String,
    /// Its JSON, if its column gets the type that was meant.
    typed: Option<String>,
}

impl Cell {
    /// A value is kept if it has its meaning, or is text as it was written.
    pub fn is_kept_in(&self, json: &str) -> bool {
        self.typed.as_deref() == Some(json)
            || serde_json::from_str::<String>(json).is_ok_and(|text| text == self.written)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Count,
    Integer,
    Fraction { places: usize, is_grouped: bool },
    Money,
    Date,
    Timestamp,
    Boolean,
    PostalCode,
    Code,
    Email,
    Uuid,
    Word,
    Person,
    Sentence,
    List,
}

#[derive(Clone, Copy, PartialEq)]
enum Locale {
    Iso,
    American,
    British,
    German,
    French,
}

#[derive(Clone, Copy, PartialEq)]
enum Quoting {
    Minimal,
    Text,
    All,
}

struct Writer {
    random: Rng,
    locale: Locale,
    delimiter: char,
    quoting: Quoting,
}

impl Table {
    pub fn generate(seed: u64) -> Self {
        let mut writer = Writer::new(Rng::with_seed(seed));
        let width = if writer.chance(2) { 1 } else { writer.random.usize(2..=9) };
        let kinds = Vec::from_iter((0..width).map(|_| writer.kind()));
        let height = [1..=3, 4..=12, 13..=60][writer.random.usize(..3)].clone();
        let height = writer.random.usize(height);
        let null = writer.pick(&["", "", "NULL", "NA"]);
        let null_share = if width > 2 && writer.chance(35) { 12 } else { 0 };
        let mut row = |number| {
            let cell = |(index, &kind)| match index > 0 && writer.chance(null_share) {
                true => Cell { written: null.into(), typed: Some("null".into()) },
                false => writer.cell(kind, number),
            };
            Vec::from_iter(kinds.iter().enumerate().map(cell))
        };
        let rows = Vec::from_iter((1..=height).map(&mut row));

        let mut lines =
            if width > 2 && writer.chance(15) { writer.titles(width) } else { Vec::new() };
        let mut names = Vec::from_iter((1..=width).map(|number| format!("column_{number}")));
        if writer.chance(80) {
            let mut all = NAMES;
            writer.random.shuffle(&mut all);
            names = all[..width].iter().map(|name| name.to_string()).collect();
            lines.push(writer.line(names.iter().map(|name| (name.as_str(), true))));
            if writer.chance(3) {
                lines.push(names.iter().map(|_| "---").join(&writer.delimiter.to_string()));
            }
        }
        for row in &rows {
            lines.push(writer.line(row.iter().map(|cell| (&*cell.written, cell.typed.is_none()))));
        }
        let line_end = writer.pick(&["\n", "\r\n"]);
        let mark = if writer.chance(10) { "\u{feff}" } else { "" };
        let last_end = if writer.chance(85) { line_end } else { "" };
        let name = if writer.delimiter == '\t' && writer.chance(50) { "a.tsv" } else { "a.csv" };
        Self { name, bytes: [mark, &lines.join(line_end), last_end].concat().into(), names, rows }
    }
}

impl Writer {
    fn new(mut random: Rng) -> Self {
        use {Locale::*, Quoting::*};
        let locale = [Iso, Iso, American, British, German, French][random.usize(..6)];
        let delimiters = if matches!(locale, German | French) { ";;;;\t," } else { ",,,;\t|" };
        let delimiter = delimiters.as_bytes()[random.usize(..6)].into();
        let quoting = [Minimal, Minimal, Minimal, Text, All][random.usize(..5)];
        Self { random, locale, delimiter, quoting }
    }

    fn chance(&mut self, percent: u8) -> bool {
        self.random.u8(..100) < percent
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn kind(&mut self) -> Kind {
        use Kind::*;
        let fraction =
            Fraction { places: self.pick(&[1, 2, 2, 3, 5]), is_grouped: self.chance(25) };
        self.pick(&[
            Count, Integer, Integer, fraction, fraction, fraction, Money, Date, Date, Timestamp,
            Boolean, PostalCode, Code, Email, Uuid, Word, Word, Word, Person, Sentence, List,
        ])
    }

    fn cell(&mut self, kind: Kind, row: usize) -> Cell {
        let number = |written: String, json: String| Cell { written, typed: Some(json) };
        let text = |written: String| Cell { written, typed: None };
        match kind {
            Kind::Count => number(row.to_string(), row.to_string()),
            Kind::Integer => {
                let digits = self.random.u32(1..=5);
                let value = self.random.u32(..10_u32.pow(digits)).to_string();
                number(value.clone(), value)
            }
            Kind::Fraction { places, is_grouped } => {
                let (written, json) = self.fraction(places, is_grouped);
                number(written, json)
            }
            Kind::Money => match (self.fraction(2, true).0, self.locale) {
                (amount, Locale::German | Locale::French) => text(amount + " €"),
                (amount, _) => text(format!("${amount}")),
            },
            Kind::Date => {
                let (written, iso) = self.date();
                number(written, format!("\"{iso}\""))
            }
            Kind::Timestamp => {
                let (written, iso) = self.date();
                let time =
                    [24, 60, 60].map(|end| format!("{:02}", self.random.u8(..end))).join(":");
                number(format!("{written} {time}"), format!("\"{iso}T{time}\""))
            }
            Kind::Boolean => {
                let truth = self.random.bool().to_string();
                number(truth.to_uppercase(), truth)
            }
            Kind::PostalCode => {
                let code = format!("{:05}", self.random.u32(1000..30_000));
                number(code.clone(), code)
            }
            Kind::Code => text(format!("SKU-{}", self.random.u16(..))),
            Kind::Email => text(format!("user{}@example.com", self.random.u8(..))),
            Kind::Uuid => {
                let groups = [8, 4, 4, 4, 12]
                    .map(|length| String::from_iter((0..length).map(|_| self.random.digit(16))));
                text(groups.join("-"))
            }
            Kind::Word => text(self.pick(&WORDS).into()),
            Kind::Person => text(format!("{}, {}", self.pick(&WORDS), self.pick(&WORDS))),
            Kind::Sentence => {
                let joint =
                    self.pick(&[" ", " ", " and ", ", ", "; ", " | ", "\n", " 5\" ", " \"a\" "]);
                text([self.pick(&WORDS), joint, self.pick(&WORDS)].concat())
            }
            Kind::List => {
                let count = self.random.usize(1..=3);
                let joint = if self.delimiter == ';' { "," } else { ";" };
                text((0..count).map(|_| self.pick(&WORDS)).join(joint))
            }
        }
    }

    /// As it is written, and in JSON.
    fn fraction(&mut self, places: usize, is_grouped: bool) -> (String, String) {
        let (mark, separator) = match self.locale {
            Locale::German => (',', "."),
            Locale::French => (',', "\u{202f}"),
            _ => ('.', ","),
        };
        let digits = self.random.u32(1..=5);
        let whole = self.random.u32(..10_u32.pow(digits));
        let fraction = String::from_iter((0..places).map(|_| self.random.digit(10)));
        let sign = if self.chance(15) { "-" } else { "" };
        let grouped = match is_grouped && whole >= 1000 {
            true => format!("{}{separator}{:03}", whole / 1000, whole % 1000),
            false => whole.to_string(),
        };
        (format!("{sign}{grouped}{mark}{fraction}"), format!("{sign}{whole}.{fraction}"))
    }

    /// As it is written, and in ISO 8601.
    fn date(&mut self) -> (String, String) {
        let (month, day) = (self.random.u8(1..=12), self.random.u8(1..=28));
        let iso = format!("2026-{month:02}-{day:02}");
        let written = match self.locale {
            Locale::Iso => iso.clone(),
            Locale::American => format!("{month}/{day}/2026"),
            Locale::British | Locale::French => format!("{day:02}/{month:02}/2026"),
            Locale::German => format!("{day:02}.{month:02}.2026"),
        };
        (written, iso)
    }

    fn titles(&mut self, width: usize) -> Vec<String> {
        let day = self.date().0;
        let rows = match self.random.u8(..4) {
            0 => vec![vec![format!("Export of {day}")]],
            1 => vec![vec!["Quarterly report".into()], vec![], vec!["All branches".into()]],
            2 => vec![vec!["From".into(), day.clone()], vec!["To".into(), day]],
            _ => return vec!["# station 12, river gauge".into()],
        };
        // A spreadsheet makes every row as wide as the widest.
        let padded_width = if self.random.bool() { width } else { 0 };
        let line = |mut cells: Vec<String>| {
            cells.resize(cells.len().max(padded_width), String::new());
            self.line(cells.iter().map(|cell| (cell.as_str(), !cell.is_empty())))
        };
        rows.into_iter().map(line).collect()
    }

    /// Each cell comes with whether it is text.
    fn line<'a>(&self, cells: impl Iterator<Item = (&'a str, bool)>) -> String {
        let field = |(cell, is_text): (&str, bool)| {
            let is_quoted = cell.contains([self.delimiter, '"', '\n'])
                || self.quoting == Quoting::All
                || self.quoting == Quoting::Text && is_text;
            if is_quoted { format!("\"{}\"", cell.replace('"', "\"\"")) } else { cell.into() }
        };
        cells.map(field).join(&self.delimiter.to_string())
    }
}
