//! The layout of a file whose rows reach the reader as lines of JSON.

use encoding_rs::UTF_8;

use super::Detected;
use super::head::{Head, Undetected};
use crate::format::{FormatMemory, FormatType, Guess, Layout};
use crate::record::Cursor;

pub fn find(head: &Head, format: FormatType) -> Result<(Detected, Vec<Guess>), Undetected> {
    if head.bytes.is_empty() {
        return Err(Undetected::NotYet);
    }
    if format == FormatType::Excel {
        return super::sheet::find(head);
    }
    let shape = format.shape().expect("its records have their own names");
    let layout =
        Layout { ends_lines_with_lf: true, ..Layout::new(UTF_8, shape) }.under(head.format);
    let (cursor, observed) = (Cursor::default(), FormatMemory::default());
    Ok((Detected { layout, cursor, skipped: 0, observed }, Vec::new()))
}
