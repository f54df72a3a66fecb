//! What a pipeline is doing, in one word.

/// In order of concern: a pipeline shows the greatest of its own and its lanes'.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum PipelinePhase {
    Standby,
    Running,
    #[default]
    Starting,
    Retrying(String),
    Stopped(String),
    /// A loop has stopped turning, which only a restart may mend.
    Stuck,
}

impl PipelinePhase {
    pub(super) const WHY_STUCK: &str = "its source may hang";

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
