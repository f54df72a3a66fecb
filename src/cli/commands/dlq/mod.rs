//! `tailsift dlq`: finding dead letters, and replaying or dismissing them.

mod dismiss;
mod list;
mod replay;
mod selector;
mod stats;

use clap::Subcommand;

use crate::cli::CommandResult;

/// The subcommands of `dlq`.
#[derive(Subcommand)]
pub enum DlqCommand {
    /// List the open dead letters, each with its file, line, fault and record
    List(list::Arguments),
    /// Count the open dead letters by kind, column and file
    Stats(stats::Arguments),
    /// Parse dead letters again, and publish those that now pass, exactly once
    Replay(replay::Arguments),
    /// Resolve dead letters without publishing them
    Dismiss(selector::ResolveOptions),
}

impl DlqCommand {
    pub fn run(self) -> CommandResult {
        match self {
            Self::List(arguments) => arguments.run(),
            Self::Stats(arguments) => arguments.run(),
            Self::Replay(arguments) => arguments.run(),
            Self::Dismiss(arguments) => dismiss::run(arguments),
        }
    }
}
