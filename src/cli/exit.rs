//! How a command ends.

/// A command's exit status.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    WrongUsage = 2,
    FaultsFound = 3,
}

/// A command's exit status, or the error that stopped it.
pub type CommandResult = anyhow::Result<Exit>;
