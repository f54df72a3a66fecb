//! `tailsift files`: finding files, and having them read again.

mod list;
mod resend;
mod selector;

use clap::Subcommand;

use crate::catalog::ResendKind;
use crate::cli::CommandResult;

/// The subcommands of `files`.
#[derive(Subcommand)]
pub enum FilesCommand {
    /// List files with their state, counts and times, also waiting, moved and deleted ones
    List(list::Arguments),
    /// Send files again from their start, also moved ones; this works while the daemon runs
    Rewind(resend::Arguments),
    /// Publish rejected files although they did not pass `accept`
    Accept(resend::Arguments),
}

impl FilesCommand {
    pub fn run(self) -> CommandResult {
        match self {
            Self::List(arguments) => arguments.run(),
            Self::Rewind(arguments) => arguments.run(ResendKind::Rewind),
            Self::Accept(arguments) => arguments.run(ResendKind::Accept),
        }
    }
}
