//! `tailsift preview`: records as they would be published.

use std::fs::File;
use std::io::{self, BufRead, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use clap::Args;

use crate::cli::input::Inputs;
use crate::cli::terminal::{LineWriter, whole_message};
use crate::cli::{CommandResult, Exit};
use crate::config::ConfigError;
use crate::output::{AnyDeadLetter, AvroDecoder};
use crate::reader::{ConversionSettings, ReadError};
use crate::record::{Batch, Bookmark, DeadLetterMessage, Fault, FaultKind};
use crate::text::printable;

#[derive(Args)]
pub struct Arguments {
    /// Stop after printing this many records
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Write dead letters to this file as JSON Lines, instead of describing them on stderr
    #[arg(long, value_name = "FILE")]
    dead_letters: Option<PathBuf>,
    /// Print each message as a JSON object with its topic, key, timestamp, headers and value
    #[arg(long)]
    metadata: bool,
    #[command(flatten)]
    inputs: Inputs,
}

struct Printer {
    records: LineWriter,
    decoder: Option<AvroDecoder>,
    dead_letters: BufWriter<Box<dyn Write>>,
    writes_json: bool,
    /// It is set if whole messages are printed.
    metadata_from: Option<Arc<ConversionSettings>>,
    records_left: usize,
}

impl Arguments {
    pub fn run(self) -> CommandResult {
        let (reading, inputs) = self.inputs.load()?;
        let dead_letters: Box<dyn Write> = match &self.dead_letters {
            Some(path) if holds_other_data(path) => {
                let reason = format!(
                    "--dead-letters would overwrite the data in {}; name another file",
                    path.display()
                );
                return Err(ConfigError(reason).into());
            }
            Some(path) => Box::new(
                File::create(path).with_context(|| format!("cannot write {}", path.display()))?,
            ),
            None => Box::new(io::stderr()),
        };
        let mut printer = Printer {
            records: LineWriter::new(),
            decoder: reading.pipeline.conversion.decoder(),
            dead_letters: BufWriter::with_capacity(256 << 10, dead_letters),
            writes_json: self.dead_letters.is_some(),
            metadata_from: self.metadata.then(|| reading.context.conversion.clone()),
            records_left: self.limit.unwrap_or(usize::MAX),
        };
        let mut exit = Exit::Done;
        for input in &inputs {
            let (mut printed, mut bookmark, mut rejection) = (Ok(()), Bookmark::default(), None);
            let read = reading.open(input).and_then(|file| {
                rejection = reading.rejection(&file)?;
                if rejection.is_some() {
                    return Ok(());
                }
                file.read(&reading.context, |reader| {
                    while printer.records_left > 0
                        && printed.is_ok()
                        && let Some(batch) = reader.next_batch()?
                    {
                        (printed, bookmark) = (printer.print(&batch), reader.bookmark());
                    }
                    Ok(())
                })
            });
            printed?;
            let path = input.path();
            let mut file_fault = rejection.map(|reason| {
                tracing::error!("{path}: rejected: {reason}");
                exit = Exit::Failed;
                Fault::new(FaultKind::RejectedFile, reason)
            });
            if let Err(error) = read {
                tracing::error!("{path}: {error}");
                exit = Exit::Failed;
                match error {
                    ReadError::Halted(..) => break,
                    ReadError::Unreadable(_) | ReadError::CutShort(_) => {
                        file_fault = Some(Fault::new(FaultKind::UnreadableFile, error.to_string()));
                    }
                    _ => {}
                }
            }
            if let Some(fault) = file_fault.filter(|_| printer.writes_json) {
                let origin = reading.origin(path).into();
                printer.print(&reading.context.file_letter(origin, &bookmark, None, fault))?;
            }
            if printer.records_left == 0 {
                break;
            }
        }
        Ok(exit)
    }
}

/// `--dead-letters *.csv` must not write over the first file.
fn holds_other_data(path: &Path) -> bool {
    let first_line = || io::BufReader::new(File::open(path).ok()?).lines().next();
    let is_dead_letter = |line: String| serde_json::from_str::<AnyDeadLetter>(&line).is_ok();
    path.is_file()
        && !path.starts_with("/dev")
        && first_line().is_some_and(|line| !line.is_ok_and(is_dead_letter))
}

impl Printer {
    fn print(&mut self, batch: &Batch) -> io::Result<()> {
        let shown = &batch.messages[..batch.messages.len().min(self.records_left)];
        self.records_left -= shown.len();
        let decoder = self.decoder.as_ref();
        match &self.metadata_from {
            None => shown
                .iter()
                .try_for_each(|message| self.records.print_message(batch.value(message), decoder)),
            Some(conversion) => shown.iter().try_for_each(|message| {
                self.records.print(&whole_message(batch, message, conversion, decoder))
            }),
        }?;
        self.records.flush()?;

        let last_allowed = shown.last().filter(|_| self.records_left == 0);
        let end = last_allowed.map_or(u64::MAX, |last| last.location.offset);
        let path = printable(&batch.origin.path);
        for DeadLetterMessage { message, fault, .. } in
            batch.dead_letters.iter().take_while(|letter| letter.message.location.offset < end)
        {
            if self.writes_json {
                self.dead_letters.write_all(batch.slice(message.value))?;
                self.dead_letters.write_all(b"\n")?;
            } else {
                let (mut line, reason) = (itoa::Buffer::new(), printable(&fault.message));
                let line = line.format(message.location.line);
                for part in [&path, ":", line, ": ", fault.kind.into(), ": ", &reason, "\n"] {
                    self.dead_letters.write_all(part.as_bytes())?;
                }
            }
        }
        self.dead_letters.flush()
    }
}
