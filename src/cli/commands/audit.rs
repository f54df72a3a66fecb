//! `tailsift audit`: reads the files again, and checks them against their stored positions.

use std::sync::Arc;

use clap::Args;
use serde::Serialize;

use crate::cli::input::{InputReader, SourceSelector};
use crate::cli::{CommandResult, Exit, terminal};
use crate::config::RequiredSettings;
use crate::format::Shape;
use crate::pipeline::Pipeline;
use crate::progress::{FileState, Position};
use crate::reader::{
    CompareDepth, Comparison, ConversionSettings, ErrorPolicy, ReadError, ReadRequest, Reader,
    Snapshot, compare, has_other_settings,
};
use crate::source::Source;
use crate::text::count;

#[derive(Args)]
pub struct Arguments {
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    selector: SourceSelector,
}

#[derive(Default, Serialize)]
struct AuditReport {
    /// Checked, and found as they were read.
    sound: u64,
    records: u64,
    /// No longer there, so not checked.
    gone: u64,
    faults: Vec<Mismatch>,
}

#[derive(Serialize)]
struct Mismatch {
    pipeline: Arc<str>,
    path: Arc<str>,
    fault: String,
}

enum AuditResult {
    Matches,
    Gone,
    Differs(String),
}

impl Arguments {
    pub fn run(self) -> CommandResult {
        let config = self.selector.load(RequiredSettings::KafkaAndSource)?;
        let mut report = AuditReport::default();
        for pipeline in &config.pipelines {
            let source = crate::source::open(&pipeline.location)?;
            let state = crate::pipeline::stored_here(pipeline)?;
            let reading = InputReader::new(&config, pipeline, counting_only(pipeline), &state);
            let mut positions: Vec<_> = state.positions().map(|(_, position)| position).collect();
            positions.sort_by_key(|position| position.path.clone());
            for position in &positions {
                let unreadable = |error| AuditResult::Differs(format!("cannot read it: {error}"));
                match check(&*source, &reading, position).unwrap_or_else(unreadable) {
                    AuditResult::Matches => {
                        report.sound += 1;
                        report.records += position.bookmark.counts.read();
                    }
                    AuditResult::Gone => report.gone += 1,
                    AuditResult::Differs(fault) => report.faults.push(Mismatch {
                        pipeline: pipeline.name.clone(),
                        path: position.path.clone(),
                        fault,
                    }),
                }
            }
        }
        if report.sound == 0 && report.faults.is_empty() {
            tracing::warn!("no file that was read is still in the source, so nothing was checked");
        }
        if self.json {
            terminal::print_json([&report])?;
        } else {
            for Mismatch { path, fault, .. } in &report.faults {
                terminal::print_line(format_args!("{path}: {fault}"))?;
            }
            let (sound, records) = (count(report.sound, "file"), count(report.records, "record"));
            terminal::print_line(format_args!(
                "{sound} with {records} as stored, {} different, {} gone",
                report.faults.len(),
                report.gone
            ))?;
        }
        Ok(if report.faults.is_empty() { Exit::Done } else { Exit::FaultsFound })
    }
}

/// Types and rules may have changed since, but not how many records a file has.
fn counting_only(pipeline: &Pipeline) -> ConversionSettings {
    let mut conversion = pipeline.conversion_for([]);
    (conversion.on_error, conversion.on_violation) = (ErrorPolicy::Drop, ErrorPolicy::Drop);
    conversion.forget_messages();
    // No value is shown, so a file from before a column was protected need not have it.
    for column in &mut conversion.schema.columns {
        Arc::make_mut(column).protect = None;
    }
    conversion
}

fn check(
    source: &dyn Source,
    reading: &InputReader,
    position: &Position,
) -> Result<AuditResult, ReadError> {
    let entry = source.stat(&position.path)?.filter(|_| position.is_current());
    let Some(entry) = entry else { return Ok(AuditResult::Gone) };
    let file = source.open(&entry)?;
    let stored = &position.bookmark;
    // A file that was begun as lines stays so, whatever it is renamed to.
    let is_lines = position.layout.as_ref().is_some_and(|layout| layout.shape == Shape::Lines);
    let name = if is_lines { position.first_path() } else { position.format_name() };
    let up_to =
        |size| Snapshot::new(file.clone(), size, name, &reading.context.conversion.unpacking);
    let comparison = compare(&up_to(entry.meta.size), stored, CompareDepth::Full)?;
    // A writer that adds records writes the closing brackets or the trailer again.
    let has_grown = entry.meta.size > position.size;
    let length = match comparison {
        Comparison::Continues(resumed) if has_grown || comparison.is_unchanged(stored) => {
            resumed.fingerprint.length
        }
        _ => {
            let length = position.offset();
            let fault = format!("its first {length} bytes are not the ones that were read");
            return Ok(AuditResult::Differs(fault));
        }
    };
    // A daemon can stop inside an archive's member, where no second reading can.
    let is_whole = position.state == FileState::Finished && entry.meta.size == position.size;
    let has_other_records = has_other_settings(&up_to(position.size), stored);
    if position.uncounted || length == 0 || position.compressed && !is_whole || has_other_records {
        return Ok(AuditResult::Matches);
    }
    let snapshot = up_to(if position.compressed { position.size } else { length });
    let request = ReadRequest::whole(reading.origin(position.path.clone()));
    // A line that was continued after it had been sent counts twice: the second time as a
    // `split_record`, which is dead-lettered or dropped.
    let counts = position.bookmark.counts;
    let (stored, surely_counted) = (counts.read(), counts.published + counts.filtered);
    // Lines that came after `format.record_timeout` were a record of their own, which no second
    // reading can tell.
    let format = &reading.context.conversion.format;
    let joins_lines = format.record_start.is_some() || format.container.is_some();
    let surely_counted = if joins_lines { surely_counted.min(1) } else { surely_counted };
    let anew = recount(reading, &snapshot, request.clone(), position);
    if anew.is_ok_and(|found| (surely_counted..=stored).contains(&found)) {
        return Ok(AuditResult::Matches);
    }
    // What tailsift makes of a file's head depends on its release, and on the files before it.
    // Under the stored layout, the rows above the records count as records.
    let request = ReadRequest { layout: position.layout.clone(), ..request };
    let found = recount(reading, &snapshot, request, position)?;
    Ok(if (surely_counted..=stored + counts.skipped).contains(&found) {
        AuditResult::Matches
    } else {
        AuditResult::Differs(format!("it has {found} records, but its position counts {stored}"))
    })
}

fn recount(
    reading: &InputReader,
    snapshot: &Snapshot,
    request: ReadRequest,
    position: &Position,
) -> Result<u64, ReadError> {
    let request = ReadRequest { predecessor: position.layout.clone(), ..request };
    let mut reader = Reader::open(&reading.context, snapshot, request)?;
    loop {
        match reader.next_batch() {
            Ok(Some(_)) => {}
            // Cut off at a position, a file may lack its trailer or the end of its JSON.
            Ok(None) | Err(ReadError::Unreadable(_)) => return Ok(reader.bookmark().counts.read()),
            Err(error) => return Err(error),
        }
    }
}
