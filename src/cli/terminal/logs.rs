//! Logs go to stderr, as lines for people or as JSON.

use std::fmt;
use std::io::{self, IsTerminal, Write};

use clap::{Args, ValueEnum};
use tracing::Level;
use tracing::field::Field;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use tracing_subscriber::prelude::*;

use super::print::PROGRESS;
use crate::text::{DECISIONS_TARGET, printable};

#[derive(Args)]
#[command(next_help_heading = "Logs")]
#[group(skip)]
pub struct Arguments {
    /// The lowest level to log: error, warn, info or debug
    #[arg(long, global = true, value_name = "LEVEL", default_value = "info")]
    log_level: Level,
    /// The format of the log lines on stderr
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl Arguments {
    /// Only a daemon's lines need the time.
    pub fn install(&self, shows_time: bool, logs_decisions: bool) {
        let base = tracing_subscriber::fmt::layer().with_writer(|| Stderr).with_target(false);
        let has_colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        let layer = match self.log_format {
            LogFormat::Json => base.json().flatten_event(true).boxed(),
            LogFormat::Text => {
                let text =
                    base.with_ansi(has_colour).fmt_fields(debug_fn(write_field).delimited(" "));
                if shows_time { text.boxed() } else { text.without_time().boxed() }
            }
        };
        // Other crates' lines can hold addresses with credentials in them.
        let mut own = Targets::new().with_target(env!("CARGO_CRATE_NAME"), self.log_level);
        if !logs_decisions {
            own = own.with_target(DECISIONS_TARGET, LevelFilter::OFF);
        }
        tracing_subscriber::registry().with(layer).with(own).init();
    }
}

fn write_field(out: &mut Writer, field: &Field, value: &dyn fmt::Debug) -> fmt::Result {
    if field.name() != "message" {
        write!(out, "{field}=")?;
    }
    out.write_str(&printable(&format!("{value:?}")))
}

struct Stderr;

impl Write for Stderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        // With nowhere to log to, the work goes on all the same.
        let _ = PROGRESS.suspend(|| io::stderr().write_all(line));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
