//! `tailsift generate`: man pages and shell completions, for packagers.

use std::fs;
use std::path::PathBuf;

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::{Exit, Outcome};

#[derive(Args)]
pub struct Arguments {
    /// Gets the folders man and completions
    directory: PathBuf,
}

impl Arguments {
    pub fn run(self) -> Outcome {
        let [man, completions] = ["man", "completions"].map(|name| self.directory.join(name));
        [&man, &completions].into_iter().try_for_each(fs::create_dir_all)?;
        clap_mangen::generate_to(super::Arguments::command(), man)?;
        for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
            clap_complete::generate_to(
                shell,
                &mut super::Arguments::command(),
                "tailsift",
                &completions,
            )?;
        }
        Ok(Exit::Done)
    }
}
