//! The rows of a workbook.
