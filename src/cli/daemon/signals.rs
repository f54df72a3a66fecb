//! The signals that ask a command to stop or to reload.

use std::io;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{Signal, SignalKind, signal};

/// What a signal asks for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SignalRequest {
    Stop,
    Reload,
}

/// A receiver of SIGTERM, SIGINT and SIGHUP.
pub struct Signals {
    runtime: Runtime,
    terminate: Signal,
    interrupt: Signal,
    hangup: Signal,
}

impl Signals {
    /// From here on, these signals no longer end the process.
    pub fn catch() -> io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let catch = |kind| runtime.block_on(async { signal(kind) });
        Ok(Self {
            terminate: catch(SignalKind::terminate())?,
            interrupt: catch(SignalKind::interrupt())?,
            hangup: catch(SignalKind::hangup())?,
            runtime,
        })
    }

    pub fn wait(&mut self, timeout: Duration) -> Option<SignalRequest> {
        self.runtime.block_on(async {
            tokio::select! {
                _ = self.terminate.recv() => Some(SignalRequest::Stop),
                _ = self.interrupt.recv() => Some(SignalRequest::Stop),
                _ = self.hangup.recv() => Some(SignalRequest::Reload),
                () = tokio::time::sleep(timeout) => None,
            }
        })
    }
}
