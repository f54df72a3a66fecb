//! The fault of a row in a typed format, such as a date in the year 10000. It follows the row's JSON
//! on its line, after a tab. So it is in the dead letter, and a replay fails until the row is corrected.

use crate::record::{Fault, FaultKind};

pub fn write_row_fault(column: &str, reason: &str, out: &mut Vec<u8>) {
    out.push(b'\t');
    serde_json::to_writer(out, &[column, reason]).expect("a vector takes any bytes");
}

#[inline]
pub fn read_row_fault(line: &str) -> Option<Fault> {
    if !line.ends_with(']') {
        return None;
    }
    let [column, reason]: [String; 2] = serde_json::from_str(line.rsplit_once('\t')?.1).ok()?;
    Some(Fault::in_column(FaultKind::TypeMismatch, &column.into(), reason))
}
