//! The signals that ask a command to stop or to reload.

use std::io;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{Signal, SignalKind, signal};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Request {
    Stop,
    Reload,
}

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

    pub fn wait(&mut self, longest: Duration) -> Option<Request> {
        self.runtime.block_on(async {
            tokio::select! {
                _ = self.terminate.recv() => Some(Request::Stop),
                _ = self.interrupt.recv() => Some(Request::Stop),
                _ = self.hangup.recv() => Some(Request::Reload),
                () = tokio::time::sleep(longest) => None,
            }
        })
    }
}
