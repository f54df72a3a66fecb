//! ods. It is read here as a stream, since calamine would lay out every repeat of a cell in memory.

use std::io::{BufRead, BufReader, Read};

use anyhow::{Context, Result, anyhow, bail, ensure};
use calamine::{CellErrorType, DataRef, Sheet, SheetType, SheetVisible};
use foldhash::HashSet;
use quick_xml::XmlVersion;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesStart, Event};
use zip::ZipArchive;

use super::lines::{EXPANDS_TOO_MUCH, MAX_COLUMNS, MAX_ROWS, OUTSIDE_SHEET};
use super::zipped::{CheckedReader, Zipped, text_too_long};
use super::{DAMAGED, HAS_PASSWORD, Visit, Workbook, cell};
use crate::format::MAX_FRAME_BYTES;

const MAX_SPACES: usize = 1 << 30;
const MAX_SHEETS: usize = 10_000;
const MAX_MANIFEST_BYTES: u64 = 1 << 20;
const MAX_NAME_BYTES: usize = 1024;

pub struct Ods {
    archive: ZipArchive<CheckedReader>,
    sheets: Vec<Sheet>,
    /// For each sheet, the least that its lines take.
    sizes: Vec<u64>,
    max_bytes: u64,
}

impl Ods {
    pub fn open(zipped: &Zipped, max_bytes: u64) -> Result<Self> {
        let mut archive = ZipArchive::new(zipped.reader()).map_err(damaged)?;
        let mut manifest = Vec::new();
        if let Ok(member) = archive.by_name("META-INF/manifest.xml") {
            member.take(MAX_MANIFEST_BYTES).read_to_end(&mut manifest).map_err(damaged)?;
        }
        ensure!(memchr::memmem::find(&manifest, b":encryption-data").is_none(), HAS_PASSWORD);

        let (mut sheets, mut sizes) = (Vec::new(), Vec::new());
        let mut content = Content::open(&mut archive)?;
        while let Some(sheet) = content.next_sheet()? {
            ensure!(
                sheets.len() < MAX_SHEETS,
                "it has over {MAX_SHEETS} sheets, which is the limit"
            );
            let mut size = 0u64;
            while let Some(row) = content.next_row()? {
                size = size.saturating_add(row.bytes.saturating_mul(row.repeats.into()));
            }
            sheets.push(sheet);
            sizes.push(size);
        }
        ensure!(content.is_spreadsheet, "the file is an OpenDocument file, but not a workbook");
        drop(content);
        Ok(Self { archive, sheets, sizes, max_bytes })
    }
}

impl Workbook for Ods {
    fn sheets(&self) -> &[Sheet] {
        &self.sheets
    }

    fn counts_from_1904(&self) -> bool {
        false
    }

    fn is_filled(&mut self, sheet: usize) -> Result<bool> {
        Ok(self.sizes[sheet] > 0)
    }

    fn visit(&mut self, sheet: usize, visit: Visit) -> Result<()> {
        ensure!(self.sizes[sheet] <= self.max_bytes, EXPANDS_TOO_MUCH);
        let mut content = Content::open(&mut self.archive)?;
        for _ in 0..=sheet {
            content.next_sheet()?;
        }
        let mut top = 0u32;
        while let Some(Row { cells, repeats, .. }) = content.next_row()? {
            let bottom = top.saturating_add(repeats);
            ensure!(cells.is_empty() || bottom <= MAX_ROWS, OUTSIDE_SHEET);
            for row in (top..bottom).take_while(|_| !cells.is_empty()) {
                for (columns, value) in &cells {
                    for column in columns.clone() {
                        if !visit((row, column), value)? {
                            return Ok(());
                        }
                    }
                }
            }
            top = bottom;
        }
        Ok(())
    }
}

struct Row {
    /// Those that are filled, each with the columns that it is repeated in.
    cells: Vec<(std::ops::Range<u32>, DataRef<'static>)>,
    repeats: u32,
    /// The least that its line takes.
    bytes: u64,
}

/// A reader of `content.xml`, which holds all sheets.
struct Content<'a> {
    xml: quick_xml::Reader<Box<dyn BufRead + 'a>>,
    buffer: Vec<u8>,
    is_spreadsheet: bool,
    hidden_styles: HashSet<String>,
    /// A few bytes can stand for any number of spaces.
    spaces: usize,
}

impl<'a> Content<'a> {
    fn open(archive: &'a mut ZipArchive<CheckedReader>) -> Result<Self> {
        let member = BufReader::new(archive.by_name("content.xml").map_err(damaged)?);
        let mut xml = quick_xml::Reader::from_reader(Box::new(member) as Box<dyn BufRead>);
        xml.config_mut().expand_empty_elements = true;
        Ok(Self {
            xml,
            buffer: Vec::new(),
            is_spreadsheet: false,
            hidden_styles: HashSet::default(),
            spaces: 0,
        })
    }

    fn event(&mut self) -> Result<Event<'_>> {
        self.buffer.clear();
        self.xml.read_event_into(&mut self.buffer).map_err(damaged)
    }

    /// Moves past the end of the element that has just begun.
    fn skip_element(&mut self) -> Result<()> {
        let mut depth = 1usize;
        while depth > 0 {
            match self.event()? {
                Event::Start(_) => depth += 1,
                Event::End(_) => depth -= 1,
                Event::Eof => bail!(DAMAGED),
                _ => {}
            }
        }
        Ok(())
    }

    fn next_sheet(&mut self) -> Result<Option<Sheet>> {
        let (mut style, is_spreadsheet) = (String::new(), self.is_spreadsheet);
        loop {
            let tag = match self.event()? {
                Event::Start(tag) => tag,
                Event::End(tag) if tag.local_name().as_ref() == "spreadsheet" => return Ok(None),
                Event::Eof if is_spreadsheet => bail!(DAMAGED),
                Event::Eof => return Ok(None),
                _ => continue,
            };
            match tag.local_name().into_inner() {
                "spreadsheet" if !is_spreadsheet => {
                    self.is_spreadsheet = true;
                    return self.next_sheet();
                }
                "style" => style = name(&tag, "name")?,
                "table-properties" if name(&tag, "display")? == "false" => {
                    ensure!(self.hidden_styles.len() < MAX_SHEETS, DAMAGED);
                    self.hidden_styles.insert(style.clone());
                }
                "table" if is_spreadsheet => {
                    let (name, style) = (name(&tag, "name")?, name(&tag, "style-name")?);
                    let visible = match self.hidden_styles.contains(&style) {
                        true => SheetVisible::Hidden,
                        false => SheetVisible::Visible,
                    };
                    return Ok(Some(Sheet { name, typ: SheetType::WorkSheet, visible }));
                }
                // These may hold tables that are not sheets.
                "shapes" | "table-row" | "dde-links" | "tracked-changes" => self.skip_element()?,
                _ => {}
            }
        }
    }

    /// Nothing at the end of the sheet.
    fn next_row(&mut self) -> Result<Option<Row>> {
        loop {
            match self.event()? {
                Event::Start(tag) if tag.local_name().as_ref() == "table-row" => {
                    let repeats = count(&tag, "number-rows-repeated")?;
                    return self.row(repeats).map(Some);
                }
                Event::Start(tag) if tag.local_name().as_ref() == "shapes" => {
                    self.skip_element()?
                }
                Event::End(tag) if tag.local_name().as_ref() == "table" => return Ok(None),
                Event::Eof => bail!(DAMAGED),
                _ => {}
            }
        }
    }

    fn row(&mut self, repeats: u32) -> Result<Row> {
        let mut row = Row { cells: Vec::new(), repeats, bytes: 0 };
        let (mut left, mut held_bytes) = (0u32, 0);
        loop {
            let tag = match self.event()? {
                Event::Start(tag) if tag.local_name().as_ref().ends_with("table-cell") => tag,
                Event::Start(_) => {
                    self.skip_element()?;
                    continue;
                }
                Event::End(_) => return Ok(row),
                Event::Eof => bail!(DAMAGED),
                _ => continue,
            };
            let stated = CellTag::parse(&tag)?;
            let right = left.saturating_add(stated.repeats);
            let text = self.cell_text()?;
            let value = stated.value(text);
            if !cell::is_empty(&value) && left < right {
                let bytes = match &value {
                    DataRef::String(text)
                    | DataRef::DateTimeIso(text)
                    | DataRef::Error(CellErrorType::Other(text)) => text.len(),
                    _ => 1,
                };
                held_bytes += bytes;
                ensure!(held_bytes <= MAX_FRAME_BYTES, text_too_long());
                ensure!(right <= MAX_COLUMNS, OUTSIDE_SHEET);
                row.bytes += (bytes as u64 + 1) * u64::from(right - left);
                row.cells.push((left..right, value));
            }
            left = right;
        }
    }

    /// Reads to the end of a cell. Gives nothing if it has no paragraph.
    fn cell_text(&mut self) -> Result<Option<String>> {
        let (mut text, mut depth) = (None::<String>, 0usize);
        loop {
            let event = self.event()?;
            match (event, text.as_mut().filter(|_| depth > 0)) {
                (Event::Start(tag), inside) => {
                    match (tag.local_name().into_inner(), inside) {
                        ("p" | "h", None) => match &mut text {
                            Some(text) => text.push('\n'),
                            None => text = Some(String::new()),
                        },
                        // Comments and drawings are not part of the value.
                        (_, None) | ("annotation" | "frame", _) => {
                            self.skip_element()?;
                            continue;
                        }
                        ("s", Some(text)) => {
                            let spaces = (count(&tag, "c")? as usize).min(MAX_FRAME_BYTES + 1);
                            text.push_str(&" ".repeat(spaces));
                            self.spaces += spaces;
                            ensure!(
                                self.spaces <= MAX_SPACES,
                                "its cells hold over {} MiB of repeated spaces, which is the limit",
                                MAX_SPACES >> 20
                            );
                        }
                        ("tab", Some(text)) => text.push('\t'),
                        ("line-break", Some(text)) => text.push('\n'),
                        _ => {}
                    }
                    depth += 1;
                }
                (Event::Text(part), Some(text)) => text.push_str(&part.xml10_content()),
                (Event::CData(part), Some(text)) => text.push_str(&part.xml10_content()),
                (Event::GeneralRef(name), Some(text)) => {
                    match name.resolve_char_ref().map_err(damaged)? {
                        Some(character) => text.push(character),
                        None => text.push_str(resolve_xml_entity(&name).context(DAMAGED)?),
                    }
                }
                (Event::End(_), None) => return Ok(text),
                (Event::End(_), Some(_)) => depth -= 1,
                (Event::Eof, _) => bail!(DAMAGED),
                _ => {}
            }
            ensure!(text.as_ref().map_or(0, String::len) <= MAX_FRAME_BYTES, text_too_long());
        }
    }
}

/// What a cell's attributes say.
struct CellTag {
    value: Option<DataRef<'static>>,
    repeats: u32,
    is_error: bool,
    is_formula: bool,
}

impl CellTag {
    fn parse(tag: &BytesStart) -> Result<Self> {
        let mut cell = Self { value: None, repeats: 1, is_error: false, is_formula: false };
        let mut truth = None;
        for attribute in tag.attributes().with_checks(false) {
            let attribute = attribute.map_err(damaged)?;
            let text = attribute.normalized_value(XmlVersion::Implicit1_0).map_err(damaged)?;
            match attribute.key.local_name().into_inner() {
                "value" => cell.value = Some(DataRef::Float(text.parse().map_err(damaged)?)),
                "date-value" | "time-value" => cell.value = Some(DataRef::DateTimeIso(text.into())),
                "boolean-value" => {
                    cell.value =
                        Some(DataRef::Bool(text.eq_ignore_ascii_case("true") || text == "1"));
                }
                "string-value" => cell.value = Some(DataRef::String(text.into())),
                "number-columns-repeated" => cell.repeats = parse_count(&text)?,
                "value-type" => cell.is_error |= text == "error",
                "formula" if text.ends_with(":=TRUE()") || text.ends_with(":=FALSE()") => {
                    truth = Some(DataRef::Bool(text.ends_with("TRUE()")));
                }
                "formula" => cell.is_formula = true,
                _ => {}
            }
        }
        Ok(Self { value: truth.or(cell.value), ..cell })
    }

    fn value(self, text: Option<String>) -> DataRef<'static> {
        match (self.value, text) {
            (_, text) if self.is_error => {
                DataRef::Error(CellErrorType::Other(text.unwrap_or_default()))
            }
            // LibreOffice stores a boolean as a number if its cell has no boolean format.
            (Some(DataRef::Float(number)), Some(text))
                if self.is_formula
                    && [(0.0, "FALSE"), (1.0, "TRUE")].contains(&(number, &text)) =>
            {
                DataRef::Bool(number == 1.0)
            }
            (Some(value), _) => value,
            (None, Some(text)) => DataRef::String(text),
            (None, None) if self.is_formula => cell::without_result(),
            (None, None) => DataRef::Empty,
        }
    }
}

/// The short value of an attribute, under any prefix. It is empty if there is none.
fn name(tag: &BytesStart, key: &str) -> Result<String> {
    for attribute in tag.attributes().with_checks(false) {
        let attribute = attribute.map_err(damaged)?;
        if attribute.key.local_name().as_ref() == key {
            ensure!(attribute.value.len() <= MAX_NAME_BYTES, DAMAGED);
            return Ok(attribute
                .normalized_value(XmlVersion::Implicit1_0)
                .map_err(damaged)?
                .into());
        }
    }
    Ok(String::new())
}

fn count(tag: &BytesStart, key: &str) -> Result<u32> {
    let text = name(tag, key)?;
    if text.is_empty() { Ok(1) } else { parse_count(&text) }
}

fn parse_count(text: &str) -> Result<u32> {
    Ok(text.parse::<u64>().map_err(damaged)?.try_into().unwrap_or(u32::MAX))
}

fn damaged<E>(_: E) -> anyhow::Error {
    anyhow!(DAMAGED)
}
