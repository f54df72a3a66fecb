//! `tailsift run`: the daemon.

use std::sync::Arc;

use clap::Args;

use crate::cli::Outcome;
use crate::cli::daemon::Service;
use crate::cli::input::SourceSelector;
use crate::config::{Config, RequiredSettings};

/// `dev` takes the same.
#[derive(Args)]
pub struct Arguments {
    /// Take what is there, commit, print a summary and exit
    #[arg(long)]
    pub once: bool,
    /// Print the summary as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub selector: SourceSelector,
}

impl Arguments {
    pub fn run(self) -> Outcome {
        let request = self.selector.request()?;
        let load = move || Config::load(&request, RequiredSettings::KafkaAndSource);
        let config = load()?;
        let service = Service::new(&config, self.once, None)?.listen(&config, false)?;
        if self.once {
            service.run_once(config)?.report(self.json)
        } else {
            service.run(config, Arc::new(load))
        }
    }
}
