//! `tailsift run`: the daemon.

use std::sync::Arc;

use clap::Args;

use crate::cli::CommandResult;
use crate::cli::daemon::Daemon;
use crate::cli::input::SourceSelector;
use crate::config::{Config, RequiredSettings};

/// The options of `run`, which `dev` takes too.
#[derive(Args)]
pub struct Arguments {
    /// Publish the files that are there now, print a summary and exit
    #[arg(long)]
    pub once: bool,
    /// Print the summary of --once as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub selector: SourceSelector,
}

impl Arguments {
    pub fn run(self) -> CommandResult {
        let request = self.selector.request()?;
        let options = request.command_options();
        let load = move || Config::load(&request, RequiredSettings::KafkaAndSource);
        let config = load()?;
        let daemon = Daemon::new(&config, self.once, None)?.listen(&config, options, false)?;
        daemon.run(config, Arc::new(load), self.json)
    }
}
