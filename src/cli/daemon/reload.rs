//! Loads the configuration again, on a thread of its own. Loading looks at files and sources, and
//! a mount that hangs must not keep the daemon from stopping.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::config::{Config, ConfigError};

/// A reload that takes longer is reported, and still applied if it ever ends.
const SLOW_AFTER: Duration = Duration::from_secs(5);

/// A function that reads the configuration again.
pub type LoadConfig = Arc<dyn Fn() -> Result<Config, ConfigError> + Send + Sync>;

/// The reload that is in progress, if any.
pub struct Reloader {
    load: LoadConfig,
    pending: Option<JoinHandle<Result<Config, ConfigError>>>,
    /// When the pending load is to be reported as slow.
    slow_at: Option<Instant>,
}

/// News of a reload.
pub enum ReloadEvent {
    Loaded(Result<Config, ConfigError>),
    Slow,
}

impl Reloader {
    pub fn new(load: LoadConfig) -> Self {
        Self { load, pending: None, slow_at: None }
    }

    /// Abandons a load that is pending, since it may have read older settings.
    pub fn start(&mut self) {
        let load = self.load.clone();
        self.pending = Some(thread::spawn(move || load()));
        self.slow_at = Some(Instant::now() + SLOW_AFTER);
    }

    pub fn poll(&mut self) -> Option<ReloadEvent> {
        if let Some(thread) = self.pending.take_if(|thread| thread.is_finished()) {
            self.slow_at = None;
            let loaded =
                thread.join().unwrap_or_else(|_| Err(ConfigError("loading panicked".into())));
            return Some(ReloadEvent::Loaded(loaded));
        }
        self.slow_at.take_if(|time| *time <= Instant::now()).map(|_| ReloadEvent::Slow)
    }
}
