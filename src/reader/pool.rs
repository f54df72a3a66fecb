//! Threads for work that blocks. They start on demand and end when idle.

use std::sync::mpsc::{Receiver, sync_channel};

use tokio::runtime::{Builder, Runtime};

/// A bounded set of threads.
#[derive(Debug)]
pub struct ThreadPool {
    runtime: Option<Runtime>,
    threads: usize,
}

/// A result that another thread may still be working on.
pub enum Task<T> {
    Done(T),
    Running(Receiver<T>),
}

impl ThreadPool {
    pub fn new(name: &str, threads: usize) -> Self {
        let runtime =
            Builder::new_current_thread().max_blocking_threads(threads).thread_name(name).build();
        Self {
            runtime: Some(runtime.expect("a runtime without drivers needs no resources")),
            threads,
        }
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Jobs start in the order in which they were given.
    pub fn spawn<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> Task<T> {
        let (sender, receiver) = sync_channel(1);
        if let Some(runtime) = &self.runtime {
            runtime.spawn_blocking(move || drop(sender.send(job())));
        }
        Task::Running(receiver)
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        // A job may hang on a dead network mount, and must not hold up whoever drops the pool.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

impl<T> Task<T> {
    pub fn is_done(&mut self) -> bool {
        if let Self::Running(receiver) = self
            && let Ok(result) = receiver.try_recv()
        {
            *self = Self::Done(result);
        }
        matches!(self, Self::Done(_))
    }

    pub fn wait(self) -> T {
        match self {
            Self::Done(result) => result,
            Self::Running(receiver) => receiver.recv().expect("a worker panicked"),
        }
    }
}
