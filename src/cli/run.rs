//! `tailsift run`: the daemon.

use clap::Args;

use super::selector::SourceSelector;
use super::service::Service;
use super::{Outcome, once};
use crate::config::{Config, Needs};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    mode: once::Arguments,
    #[command(flatten)]
    selector: SourceSelector,
}

impl Arguments {
    pub fn run(self) -> Outcome {
        let request = self.selector.request()?;
        let load = || Config::load(&request, Needs::KafkaAndSource);
        let config = load()?;
        let service = Service::new(&config, self.mode.once, None)?;
        let service = service.listen(&config, false)?;
        if self.mode.once {
            service.run_once(config)?.report(self.mode.json)
        } else {
            service.run(config, &load)
        }
    }
}
