//! `tailsift run`: the daemon.

use clap::Args;

use crate::cli::CommandResult;
use crate::cli::daemon::{Daemon, Reloader};
use crate::cli::input::SourceSelector;
use crate::config::{Config, InputFiles, RequiredSettings};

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
        let load = move |inputs: &InputFiles| {
            Config::load_from(inputs, &request, RequiredSettings::KafkaAndSource)
        };
        let inputs = InputFiles::default();
        let config = load(&inputs)?;
        let daemon = Daemon::new(&config, self.once, None)?.listen(&config, options, false)?;
        let watched = (config.watches_files && !self.once).then(|| inputs.into_used());
        daemon.run(config, Reloader::new(load, watched), self.json)
    }
}
