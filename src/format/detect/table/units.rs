//! Finds the rows between the names and the records: rules of dashes, units, and types.

use super::cell_kind::CellKind;
use super::sample::SampleRow;
use super::vocabulary::is_unit;

const MAX_UNIT_ROWS: usize = 3;

/// How many of the `rows` below a header are no records.
pub fn unit_rows(rows: &[SampleRow]) -> usize {
    let text_rows = rows.iter().take(MAX_UNIT_ROWS).take_while(|row| !row.has_values()).count();
    // Above a column of text, a unit cannot be told from a value.
    let records = &rows[text_rows..];
    let is_above_values = |index: usize| {
        let kinds = records.iter().take(20).filter_map(|row| row.kinds().get(index));
        let (values, others): (Vec<CellKind>, Vec<CellKind>) =
            kinds.filter(|kind| **kind != CellKind::Null).partition(|kind| kind.is_value());
        values.len() > others.len()
    };
    let holds_units = |row: &SampleRow| {
        let is_word = |index: &usize| row.kinds()[*index] != CellKind::Null;
        let (above_values, above_text): (Vec<usize>, Vec<usize>) =
            (0..row.cells.len()).filter(is_word).partition(|index| is_above_values(*index));
        let cells = above_values.iter().map(|index| &row.cells[*index]);
        let units = Vec::from_iter(cells.filter(|cell| is_unit(cell)));
        // One letter alone may be a grade or a floor.
        let is_letter =
            matches!(units[..], [unit] if unit.len() == 1 && unit.contains(char::is_alphabetic));
        above_text.iter().all(|index| is_unit(&row.cells[*index]))
            && !units.is_empty()
            && !is_letter
            && units.len() * 2 >= above_values.len()
    };
    rows[..text_rows].iter().take_while(|row| is_rule(row) || holds_units(row)).count()
}

/// Such as `--,----`, as sqlcmd writes it. Single dashes alone are nulls.
fn is_rule(row: &SampleRow) -> bool {
    row.filled().all(|cell| cell.chars().all(|c| "-=:+".contains(c)) && cell.contains(['-', '=']))
        && row.filled().any(|cell| cell.len() > 1)
}

/// Whether a row could turn out to hold units, once records follow it.
pub fn may_hold_units(row: &SampleRow) -> bool {
    !row.has_values() && row.filled().any(|cell| is_unit(cell))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_and_rules_are_no_records_but_a_bad_row_is_one() {
        for (rows, expected) in [
            ("--,---- 1,Al", 1),
            ("UTC,degC 2026-03-14T08:00:00Z,1.5", 1),
            (",,-,$ a,b,1,2", 1),
            ("TS,RN,mV ,,Avg 2026-03-14,1,2", 2),
            ("[m/s],(kg) 1,2", 1),
            ("A,ten B,5", 0),
            ("K, 1,20", 0),
            ("surface,ND,BDL 5,1.2,0.3", 0),
            ("Al,min Bo,5", 0),
            ("-,- 1,2", 0),
            ("unknown,unknown 1,2", 0),
            ("m,kg s,g", 0),
        ] {
            let sample = Vec::from_iter(rows.split(' ').map(SampleRow::of));
            assert_eq!(unit_rows(&sample), expected, "{rows}");
        }
    }
}
