//! The command line. To add a command, give it a file in `commands` and a variant of `Command`.

mod commands;
mod daemon;
mod exit;
mod input;
mod terminal;

use std::io;

use clap::{CommandFactory, Parser, Subcommand};

use self::commands::{
    audit, check, dev, dlq, files, generate, infer, preview, reset, run, schema, validate,
};
use self::exit::{CommandResult, Exit};
use self::terminal::logs;
use crate::config::ConfigError;

/// Tails files and buckets into Kafka, record by record and exactly once.
#[derive(Parser)]
#[command(
    version,
    after_help = "Try `tailsift dev`, or `tailsift preview FILE`. Neither needs Kafka."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logs: logs::Arguments,
}

#[derive(Subcommand)]
enum Command {
    /// Run the daemon that publishes files to Kafka
    Run(run::Arguments),
    /// Run the daemon on an embedded broker, and print what it publishes
    Dev(dev::Arguments),
    /// Print records as they would be published, without publishing them
    Preview(preview::Arguments),
    /// Check files, and count their faults by kind and column
    Validate(validate::Arguments),
    /// Detect the format and the column types of files
    Infer(infer::Arguments),
    /// List the pipeline's columns, print them as an Avro schema or as CREATE TABLE, or forget types
    Schema(schema::Arguments),
    /// Check the configuration, brokers, topics, ACLs and sources, without changing anything
    Check(check::Arguments),
    /// Find files, send them again, or accept rejected ones
    #[command(subcommand)]
    Files(files::FilesCommand),
    /// Forget a pipeline's positions and types, so that its files are sent again
    Reset(reset::Arguments),
    /// Read the files again, and check them against the stored checksums and counts
    Audit(audit::Arguments),
    /// Find dead letters, and replay or dismiss them
    #[command(subcommand)]
    Dlq(dlq::DlqCommand),
    /// Write the man pages and the shell completions, or print the JSON Schema
    #[command(hide = true)]
    Generate(generate::Arguments),
}

/// Returns the exit status.
pub fn main() -> i32 {
    let Arguments { command, logs } = Arguments::parse();
    let shows_time = matches!(command, Command::Run(_));
    let prints_decisions = matches!(command, Command::Validate(_) | Command::Infer(_));
    logs.install(shows_time, !prints_decisions);
    let outcome = match command {
        Command::Run(arguments) => arguments.run(),
        Command::Dev(arguments) => arguments.run(),
        Command::Preview(arguments) => arguments.run(),
        Command::Validate(arguments) => arguments.run(),
        Command::Infer(arguments) => arguments.run(),
        Command::Schema(arguments) => arguments.run(),
        Command::Check(arguments) => arguments.run(),
        Command::Files(command) => command.run(),
        Command::Reset(arguments) => arguments.run(),
        Command::Audit(arguments) => arguments.run(),
        Command::Dlq(command) => command.run(),
        Command::Generate(arguments) => arguments.run(Arguments::command()),
    };
    let exit = outcome.unwrap_or_else(|error| match error.downcast_ref::<io::Error>() {
        // The program that read the output, such as `head`, has exited.
        Some(error) if error.kind() == io::ErrorKind::BrokenPipe => Exit::Done,
        _ => {
            tracing::error!("{error:#}");
            if error.is::<ConfigError>() { Exit::WrongUsage } else { Exit::Failed }
        }
    });
    exit as i32
}
