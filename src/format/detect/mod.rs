//! Finds a file's layout from its name and its first bytes.

mod dialect;
mod header;
mod notation;

use encoding_rs::{Encoding, UTF_8};

use super::{Compression, Format, FormatType, Input, Layout, LineCounter, Shape, Units};
use crate::record::Cursor;
use crate::schema::{Inferred, Notation, Schema};

/// The beginning of a decompressed file, and what else helps to understand it.
#[derive(Debug, Clone, Copy)]
pub struct Head<'a> {
    pub path: &'a str,
    pub bytes: &'a [u8],
    pub input: Input,
    pub format: &'a Format,
    pub schema: &'a Schema,
    pub inferred: &'a [Inferred],
    /// The layout of the file that had this name before. A writer whose file is truncated under
    /// it does not write its header again.
    pub predecessor: Option<&'a Layout>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Detected {
    pub layout: Layout,
    /// Where the records begin.
    pub cursor: Cursor,
    /// Rows before them, other than the header.
    pub skipped: u64,
}

/// Gives nothing while the head is too short to tell, and a reason if the file cannot be read.
pub fn detect(head: Head) -> Result<Option<Detected>, String> {
    if head.input != Input::Sealed
        && [&b"\xef\xbb"[..], b"\xff", b"\xfe"].iter().any(|mark| mark.starts_with(head.bytes))
    {
        return Ok(None);
    }
    let (encoding, mark_bytes) =
        Encoding::for_bom(head.bytes).unwrap_or((head.format.encoding.unwrap_or(UTF_8), 0));
    let body = &head.bytes[mark_bytes..];
    let units = Units::of(body, encoding);
    if head.format.record_bytes.is_none() {
        refuse_binary(head.bytes, &units.bytes)?;
    }
    let text = Text { raw: body, units: &units, encoding };
    let skip_rows = head.format.skip_rows.unwrap_or(0);
    let Some(start) = skip_lines(&units.bytes, skip_rows) else { return Ok(None) };
    let Some(kind) = format_type(&head, &units.bytes[start..]) else { return Ok(None) };

    let (mut records_start, mut skipped, mut notation) =
        (start, skip_rows as u64, Notation::default());
    let shape = match kind {
        FormatType::Csv => {
            let Some(found) = header::find_table(&head, &text, start)? else { return Ok(None) };
            (records_start, notation) = (found.records_start, found.notation);
            skipped += found.skipped;
            Shape::Csv(found.table)
        }
        FormatType::Jsonl => Shape::Jsonl,
        FormatType::Json => Shape::Json,
        FormatType::Fixed => Shape::Fixed,
        FormatType::Lines => Shape::Lines,
    };
    let mut counter = LineCounter::new(0, false);
    counter.advance(&units.bytes, records_start);
    let offset = (mark_bytes + records_start * units.width) as u64;
    let cursor =
        Cursor { offset, lines: counter.lines, after_cr: counter.after_cr, ..Cursor::default() };
    Ok(Some(Detected {
        layout: Layout { encoding, has_mark: mark_bytes > 0, notation, shape }.under(head.format),
        cursor,
        skipped,
    }))
}

/// A head without its byte-order mark.
struct Text<'a> {
    raw: &'a [u8],
    units: &'a Units<'a>,
    encoding: &'static Encoding,
}

/// The position after `count` line ends.
fn skip_lines(units: &[u8], count: usize) -> Option<usize> {
    (0..count).try_fold(0, |start, _| {
        let end = start + memchr::memchr2(b'\n', b'\r', &units[start..])?;
        Some(end + 1 + usize::from(units[end..].starts_with(b"\r\n")))
    })
}

fn format_type(head: &Head, units: &[u8]) -> Option<FormatType> {
    if head.format.kind.is_some() {
        return head.format.kind;
    }
    let mut tokens = units.iter().filter(|unit| !unit.is_ascii_whitespace() && **unit != 0);
    let opening = (tokens.next(), tokens.next());
    let content = units.trim_ascii_start();
    let first_line = memchr::memchr2(b'\n', b'\r', content).map(|end| content[..end].trim_ascii());
    let is_document = matches!(opening, (Some(b'['), Some(b'{'))) || first_line == Some(b"{");
    Some(match (extension(head.path).as_deref(), opening) {
        (Some("csv" | "tsv" | "psv"), _) => FormatType::Csv,
        (Some("json"), _) => FormatType::Json,
        (_, (None, _) | (Some(b'{' | b'['), None)) if head.input != Input::Sealed => return None,
        (Some(_), _) if is_document => FormatType::Json,
        (Some(_), _) | (None, (Some(b'{'), Some(b'"' | b'}'))) if first_line != Some(b"{") => {
            FormatType::Jsonl
        }
        (_, (Some(b'{'), Some(b'"'))) => FormatType::Json,
        _ => FormatType::Lines,
    })
}

/// The extension that names a format, before any compression or rotation suffix.
fn extension(path: &str) -> Option<String> {
    let name = path.rsplit('/').next().unwrap_or(path).to_ascii_lowercase();
    let is_rotation = |character: char| character.is_ascii_digit() || "-_.:t".contains(character);
    let unnumbered = name.trim_end_matches(|last: char| !last.is_ascii_alphabetic());
    let name =
        Compression::strip_extension(unnumbered).unwrap_or(&name).trim_end_matches(is_rotation);
    let extension = name.rsplit_once('.')?.1;
    ["csv", "tsv", "psv", "json", "jsonl", "ndjson"].contains(&extension).then(|| extension.into())
}

fn refuse_binary(bytes: &[u8], units: &[u8]) -> Result<(), String> {
    const SIGNATURES: [(&[u8], &str); 8] = [
        (b"PK\x03\x04", "a zip archive or a spreadsheet"),
        (b"\xd0\xcf\x11\xe0", "an Excel workbook"),
        (b"PAR1\x15", "a Parquet file"),
        (b"Obj\x01", "an Avro file"),
        (b"%PDF-", "a PDF document"),
        (b"\xfd7zXZ", "compressed with xz"),
        (b"BZh91AY", "compressed with bzip2"),
        (b"\xff\xfe\0\0", "UTF-32"),
    ];
    let is_tar = bytes
        .get(257..263)
        .is_some_and(|magic| magic == b"ustar\0" || magic == b"ustar " && bytes[99] == 0);
    let signature = SIGNATURES
        .iter()
        .find(|(signature, _)| bytes.starts_with(signature))
        .map(|(_, what)| *what);
    if let Some(what) = signature.or(is_tar.then_some("a tar archive")) {
        return Err(format!(
            "the file is {what}; tailsift reads text, plain or compressed with gzip or zstd"
        ));
    }
    // A run of NULs is a hole left by a crash or a truncation, so it counts as one byte.
    let runs = units.chunk_by(|left, right| *left == 0 && *right == 0);
    let sample: Vec<u8> = runs.map(|run| run[0]).take(4096).collect();
    let count = |is_odd: fn(&u8) -> bool| sample.iter().filter(|unit| is_odd(unit)).count();
    let (nuls, controls) =
        (count(|unit| *unit == 0), count(|unit| matches!(unit, 2..=8 | 0x0e..=0x19)));
    if nuls > 2 && nuls * 4 > sample.len() && controls * 20 < sample.len() {
        Err("the file has a NUL in every other byte; if it is UTF-16, set format.encoding to \"utf-16le\" or \"utf-16be\"".into())
    } else if nuls + controls > 8 && controls > 0 && (nuls + controls) * 25 > sample.len() {
        Err("the file is binary, not text".into())
    } else {
        Ok(())
    }
}
