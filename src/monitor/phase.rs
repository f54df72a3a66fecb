//! What a pipeline is doing, in one word.

/// The state of a pipeline or a lane, from the best to the worst. A pipeline shows the worst of its
/// own and its lanes' states.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum PipelinePhase {
    Standby,
    Running,
    #[default]
    Starting,
    Retrying(String),
    Stopped(String),
    /// A lane's event loop has stopped, which only a restart may fix.
    Stuck,
}

impl PipelinePhase {
    pub(super) const WHY_STUCK: &str =
        "a call to its source does not return; check the mount or the server";

    pub fn is_up(&self) -> bool {
        *self <= Self::Running
    }

    pub fn error(&self) -> Option<&str> {
        match self {
            Self::Retrying(error) | Self::Stopped(error) => Some(error),
            Self::Stuck => Some(Self::WHY_STUCK),
            Self::Standby | Self::Running | Self::Starting => None,
        }
    }
}
