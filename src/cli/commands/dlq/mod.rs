//! `tailsift dlq`: finding dead letters, and replaying or dismissing them.

mod dismiss;
mod list;
mod replay;
mod selection;
mod stats;

use clap::Subcommand;

use crate::cli::Outcome;

#[derive(Subcommand)]
pub enum Command {
    /// Each open dead letter, with its place, its reason and its record
    List(list::Arguments),
    /// Count the open dead letters by kind, column and file
    Stats(stats::Arguments),
    /// Parse dead letters again, and publish those that now pass, exactly once
    Replay(replay::Arguments),
    /// Close dead letters without publishing them
    Dismiss(selection::Settling),
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::List(arguments) => arguments.run(),
            Self::Stats(arguments) => arguments.run(),
            Self::Replay(arguments) => arguments.run(),
            Self::Dismiss(arguments) => dismiss::run(arguments),
        }
    }
}
