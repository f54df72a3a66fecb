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
        Self::with_start(name, threads, || {})
    }

    /// Its threads `give_way`.
    pub fn giving_way(name: &str, threads: usize) -> Self {
        Self::with_start(name, threads, give_way)
    }

    fn with_start(name: &str, threads: usize, start: fn()) -> Self {
        let mut builder = Builder::new_current_thread();
        let runtime =
            builder.max_blocking_threads(threads).thread_name(name).on_thread_start(start).build();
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
    pub fn wait(self) -> T {
        match self {
            Self::Done(result) => result,
            Self::Running(receiver) => receiver.recv().expect("a worker panicked"),
        }
    }
}

/// Lowers this thread's priority a little. What fills the producer's queue can wait, whereas any
/// wait of the thread that empties it is time in which the broker has nothing to do.
pub fn give_way() {
    // Only Linux gives each thread a priority of its own. The process's is that of its first
    // thread.
    #[cfg(target_os = "linux")]
    {
        use rustix::process::{getpid, getpriority_process, setpriority_process};
        const NICENESS: i32 = 5;
        let usual = getpriority_process(Some(getpid()));
        let _ = usual.and_then(|usual| setpriority_process(None, usual + NICENESS));
    }
}
