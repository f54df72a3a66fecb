//! The `NAME.faults.json` that goes to `rejected_to` with a file.
//!
//! It is made by reading the file again, so nothing has to be stored between the verdict and the move.

use std::io;
use std::sync::Arc;

use serde::Serialize;
use serde_json::json;

use super::{JobContext, check_file};
use crate::progress::Position;
use crate::reader::{BadLine, ReadError, ReadRequest};
use crate::record::FaultKind;
use crate::source::Entry;

/// The report is built in memory. Further bad records are only counted.
const MAX_FAULTS: usize = 100_000;

#[derive(Serialize)]
struct ReportedFault {
    #[serde(skip_serializing_if = "Option::is_none")]
    member: Option<Arc<str>>,
    line: u64,
    kind: FaultKind,
    column: Option<Arc<str>>,
    message: String,
}

/// `file` is the position's file, under the name that it has now.
pub fn build(context: &JobContext, file: &Entry, position: &Position) -> io::Result<Vec<u8>> {
    let (mut faults, mut unlisted) = (Vec::new(), 0u64);
    let add = |BadLine { member, line, faults: own }: &BadLine| {
        if faults.len() >= MAX_FAULTS {
            return unlisted += 1;
        }
        faults.extend(own.iter().cloned().map(|fault| ReportedFault {
            member: member.clone(),
            line: *line,
            kind: fault.kind,
            column: fault.column,
            message: fault.message,
        }));
    };
    let request = ReadRequest::whole(context.origin(position));
    let handle = context.source.open(file)?;
    let counts = match check_file(
        &context.reader_context,
        &context.snapshot(handle, position.size, position.format_name()),
        request,
        add,
    ) {
        Ok(findings) => Some(findings.end.counts),
        // The settings have changed to `on_error = "fail"`, which must not keep the file here.
        Err(ReadError::Halted(..)) => None,
        Err(error) => return Err(io::Error::other(error)),
    };

    #[derive(Serialize)]
    struct Report {
        /// The version of the format. It comes first, since `is_report` looks for it there.
        tailsift_report: u32,
        #[serde(flatten)]
        summary: serde_json::Value,
        faults: Vec<ReportedFault>,
    }
    let summary = json!({
        "pipeline": context.pipeline,
        "file": position.id,
        "path": position.path,
        "state": position.state,
        "time": position.loaded,
        "reason": position.failure.as_ref().map(|failure| &failure.reason),
        "records": counts.map(|counts| counts.read()),
        "bad_records": counts.map(|counts| counts.bad()),
        "published": position.bookmark.counts.published,
        "bad_records_not_listed": unlisted,
    });
    let mut report = serde_json::to_vec_pretty(&Report { tailsift_report: 1, summary, faults })?;
    report.push(b'\n');
    Ok(report)
}
