//! Loads the configuration again, on a thread of its own. Loading looks at files and sources, and
//! a mount that hangs must not keep the daemon from stopping.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::config_watch::ConfigWatch;
use crate::config::{Config, ConfigError, FileContents, InputFiles};

/// A reload that takes longer is reported, and still applied if it ever ends.
const SLOW_AFTER: Duration = Duration::from_secs(5);

/// A function that reads the configuration again.
type LoadConfig = Arc<dyn Fn(&InputFiles) -> Result<Config, ConfigError> + Send + Sync>;

/// The reload that is in progress, if any.
pub struct Reloader {
    load: LoadConfig,
    pending: Option<JoinHandle<(Result<Config, ConfigError>, FileContents)>>,
    /// When the pending load is to be reported as slow.
    slow_at: Option<Instant>,
    /// It watches the files of the last load that ended, even if that was refused.
    watch: Option<ConfigWatch>,
}

/// News of a reload.
pub enum ReloadEvent {
    Loaded(Result<Config, ConfigError>),
    Slow,
}

impl Reloader {
    /// `watched` has the files of the first load, if their changes are to be noticed.
    pub fn new(
        load: impl Fn(&InputFiles) -> Result<Config, ConfigError> + Send + Sync + 'static,
        watched: Option<FileContents>,
    ) -> Self {
        let watch = watched.map(ConfigWatch::start);
        Self { load: Arc::new(load), pending: None, slow_at: None, watch }
    }

    /// Abandons a load that is pending, since it may have read older settings.
    pub fn start(&mut self, files: InputFiles) {
        let load = self.load.clone();
        self.pending = Some(thread::spawn(move || {
            let loaded = catch_unwind(AssertUnwindSafe(|| load(&files)));
            let loaded = loaded.unwrap_or_else(|_| Err(ConfigError("loading panicked".into())));
            (loaded, files.into_used())
        }));
        self.slow_at = Some(Instant::now() + SLOW_AFTER);
    }

    /// The watched files, if one of them has changed.
    pub fn changed_files(&self) -> Option<InputFiles> {
        self.watch.as_ref()?.change().map(InputFiles::with)
    }

    pub fn poll(&mut self) -> Option<ReloadEvent> {
        if let Some(thread) = self.pending.take_if(|thread| thread.is_finished()) {
            self.slow_at = None;
            let (loaded, used) = thread.join().expect("a load contains its panics");
            if let Some(watch) = &mut self.watch {
                *watch = ConfigWatch::start(used);
            }
            return Some(ReloadEvent::Loaded(loaded));
        }
        self.slow_at.take_if(|time| *time <= Instant::now()).map(|_| ReloadEvent::Slow)
    }
}
