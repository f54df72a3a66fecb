//! `tailsift generate`: man pages and shell completions, for packagers.

use std::fs;
use std::path::PathBuf;

use clap::{Args, Command};
use clap_complete::Shell;

use crate::cli::{Exit, Outcome};

#[derive(Args)]
pub struct Arguments {
    /// Gets the folders man and completions
    directory: PathBuf,
}

impl Arguments {
    pub fn run(self, mut command: Command) -> Outcome {
        let [man, completions] = ["man", "completions"].map(|name| self.directory.join(name));
        [&man, &completions].into_iter().try_for_each(fs::create_dir_all)?;
        clap_mangen::generate_to(command.clone(), man)?;
        for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
            clap_complete::generate_to(shell, &mut command, "tailsift", &completions)?;
        }
        Ok(Exit::Done)
    }
}
