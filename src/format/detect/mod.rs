//! Finds a file's layout from its name and its first bytes.
//!
//! Each decision is taken in one order:
//!
//! 1. What is configured holds.
//! 2. What the pipeline has seen counts.
//! 3. The file's own evidence decides, if it is strong.
//! 4. Otherwise a growing file is waited for. A complete one fails if it is unlike the pipeline's
//!    other files, and is else read in the likeliest way, with a `Guess` that says so.

mod container;
mod directives;
mod extension;
mod head;
mod json;
mod kind;
mod rows;
mod sheet;
mod table;
mod unsupported;

use encoding_rs::{Encoding, UTF_8};

pub(super) use self::extension::last_extension;
pub use self::extension::names_format;
pub use self::head::Head;
use self::head::{HeadText, Undetected, skip_lines};
pub(super) use self::table::protection::looks_like_value;
pub(super) use self::unsupported::{is_html, is_xml};
use super::{CodeUnits, FormatMemory, Guess, Input, Layout, LineCounter};
use crate::record::Cursor;

/// The result of detection: a file's layout, and where its records begin.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Detected {
    pub layout: Layout,
    /// Where the records begin.
    pub cursor: Cursor,
    /// Rows before them, other than the row of names.
    pub skipped: u64,
    /// What the pipeline should remember of the file.
    pub observed: FormatMemory,
}

/// Gives nothing while the head is too short to tell, and a reason if the file cannot be read.
/// `report` is given each decision that could be wrong.
pub fn detect(head: Head, report: impl Fn(&Guess)) -> Result<Option<Detected>, String> {
    let (detected, guesses) = match find_layout(&head) {
        Ok((detected, guesses)) => (Some(detected), guesses),
        Err(Undetected::NotYet) => (None, Vec::new()),
        Err(Undetected::OnlyHeader(guesses)) => (None, guesses),
        Err(Undetected::Failed(reason)) => return Err(reason),
    };
    guesses.iter().for_each(report);
    Ok(detected)
}

fn find_layout(head: &Head) -> Result<(Detected, Vec<Guess>), Undetected> {
    if let Some(format) = head.rows {
        return rows::find(head, format);
    }
    if head.input != Input::Sealed
        && [&b"\xef\xbb"[..], b"\xff", b"\xfe"].iter().any(|bom| bom.starts_with(head.bytes))
    {
        return Err(Undetected::NotYet);
    }
    let (encoding, bom_bytes) =
        Encoding::for_bom(head.bytes).unwrap_or((head.format.encoding.unwrap_or(UTF_8), 0));
    let body = &head.bytes[bom_bytes..];
    let units = CodeUnits::of(body, encoding);
    let container =
        container::find(head, &HeadText { raw: body, units: &units, encoding, start: 0 })?;
    if head.format.record_bytes.is_none() && container.is_none() {
        unsupported::reject_binary(head.bytes, &units.bytes)?;
    }
    let skip_rows = head.format.skip_rows.unwrap_or(0);
    let Some(start) = skip_lines(&units.bytes, skip_rows) else {
        // Records of a fixed size have no line ends, so all would be skipped as one line.
        let has_records = head.format.record_bytes.is_some_and(|bytes| body.len() > bytes);
        if has_records && head.input == Input::Sealed {
            return Err("format.skip_rows counts lines, and the file has too few line ends; to \
                        skip a record of format.record_bytes, match it with format.trailer"
                .into());
        }
        return Err(Undetected::NotYet);
    };
    let text = HeadText { raw: body, units: &units, encoding, start };
    let proposal = container.map_or_else(|| kind::find(head, &text), Ok)?;

    let mut counter = LineCounter::new(0, false);
    counter.advance(&units.bytes, proposal.records_start);
    let offset = (bom_bytes + proposal.records_start * units.width) as u64;
    let cursor =
        Cursor { offset, lines: counter.lines, after_cr: counter.after_cr, ..Cursor::default() };
    let layout = Layout { has_bom: bom_bytes > 0, ..proposal.layout }.under(head.format);
    let observed = proposal.is_worth_remembering.then(|| FormatMemory::of(head.path, &layout));
    let skipped = skip_rows as u64 + proposal.skipped;
    let observed = observed.unwrap_or_default();
    Ok((Detected { layout, cursor, skipped, observed }, proposal.guesses))
}
