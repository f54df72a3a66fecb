//! The error of a wrong configuration.

/// A wrong setting or argument. It says where that is and how to fix it, and never holds a secret.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub String);

/// The result of reading a setting.
pub type Result<T, E = ConfigError> = std::result::Result<T, E>;
