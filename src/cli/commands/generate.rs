//! `tailsift generate`: man pages, shell completions and the configuration's JSON Schema.

use std::fs;
use std::path::PathBuf;

use clap::{Args, Command};
use clap_complete::Shell;

use crate::cli::{CommandResult, Exit, terminal};
use crate::config::json_schema;

#[derive(Args)]
pub struct Arguments {
    /// The directory in which to write the folders man and completions. With config-schema, the
    /// JSON Schema of the configuration file is printed instead
    #[arg(value_name = "DIRECTORY|config-schema")]
    directory: PathBuf,
}

impl Arguments {
    pub fn run(self, mut command: Command) -> CommandResult {
        if self.directory.as_os_str() == "config-schema" {
            json_schema().lines().try_for_each(terminal::print_line)?;
            return Ok(Exit::Done);
        }
        let [man, completions] = ["man", "completions"].map(|name| self.directory.join(name));
        [&man, &completions].into_iter().try_for_each(fs::create_dir_all)?;
        clap_mangen::generate_to(command.clone(), man)?;
        for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
            clap_complete::generate_to(shell, &mut command, "tailsift", &completions)?;
        }
        Ok(Exit::Done)
    }
}
