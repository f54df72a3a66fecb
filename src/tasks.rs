//! The threads that all pipelines share.
//!
//! A pipeline that waits is a task, and has no thread. For work that blocks, it borrows one. The
//! number of threads grows with the work that is blocked, so a mount that hangs delays nobody else.

use std::cell::Cell;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Runtime};
use tokio::sync::{Semaphore, oneshot};
use tokio::task::{JoinHandle, block_in_place};
use tokio::time::sleep;

const MAX_THREADS: usize = 20_000;
const IDLE_THREAD_TIMEOUT: Duration = Duration::from_secs(1);

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(2).thread_name("work").enable_all();
    builder.max_blocking_threads(MAX_THREADS).thread_keep_alive(IDLE_THREAD_TIMEOUT);
    builder.build().expect("the system has room for a thread")
});

pub fn spawn<T: Send + 'static>(task: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
    RUNTIME.spawn(task)
}

/// Waits on a thread that may block.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.handle().block_on(future)
}

/// Runs work that may block, from a task.
pub async fn blocking<T>(work: impl FnOnce() -> T) -> T {
    static THROTTLE: Throttle = Throttle::new(8, Duration::from_millis(10));
    THROTTLE.run(work).await
}

/// The allocator keeps empty pages for each thread. In a busy daemon the threads take turns and
/// never end, so each would come to hold as much as its largest work has needed.
fn release_memory_if_due() {
    const INTERVAL: Duration = Duration::from_secs(10);
    thread_local!(static LAST: Cell<Instant> = Cell::new(Instant::now()));
    if LAST.get().elapsed() >= INTERVAL {
        LAST.set(Instant::now());
        mimalloc::collect(true);
    }
}

/// A limit on the blocking calls that begin together, so that a burst of them shares a few threads.
pub struct Throttle {
    permits: Semaphore,
    /// A call that takes longer stops counting, since it may never end.
    max_hold: Duration,
}

impl Throttle {
    pub const fn new(calls: usize, max_hold: Duration) -> Self {
        Self { permits: Semaphore::const_new(calls), max_hold }
    }

    /// It may be abandoned, and `work` has then not begun.
    pub async fn run<T>(&'static self, work: impl FnOnce() -> T) -> T {
        let (admit, admitted) = oneshot::channel();
        // The caller's task may be blocked in another call, and must not keep a permit meanwhile.
        let holder = spawn(async move {
            let _permit = self.permits.acquire().await;
            if admit.send(()).is_ok() {
                sleep(self.max_hold).await;
            }
        });
        drop(admitted.await);
        let result = block_in_place(work);
        holder.abort();
        release_memory_if_due();
        result
    }
}

type Job = Box<dyn FnOnce() + Send>;

/// Jobs that start in order, on at most a given number of the shared threads.
pub struct JobQueue {
    max_running: usize,
    state: Arc<Mutex<QueueState>>,
}

#[derive(Default)]
struct QueueState {
    waiting: VecDeque<Job>,
    running: usize,
}

impl JobQueue {
    pub fn new(max_running: usize) -> Self {
        Self { max_running, state: Arc::default() }
    }

    pub fn push(&self, job: impl FnOnce() + Send + 'static) {
        let mut state = self.state.lock().expect("no holder panics");
        state.waiting.push_back(Box::new(job));
        if state.running < self.max_running {
            state.running += 1;
            let state = self.state.clone();
            RUNTIME.spawn_blocking(move || {
                while let Some(job) = next_job(&state) {
                    // The panic hook has reported it, and the other jobs must still run.
                    drop(catch_unwind(AssertUnwindSafe(job)));
                    release_memory_if_due();
                }
            });
        }
    }
}

fn next_job(state: &Mutex<QueueState>) -> Option<Job> {
    let mut state = state.lock().expect("no holder panics");
    let job = state.waiting.pop_front();
    state.running -= usize::from(job.is_none());
    job
}

/// The jobs that have not started never will.
impl Drop for JobQueue {
    fn drop(&mut self) {
        let waiting = std::mem::take(&mut self.state.lock().expect("no holder panics").waiting);
        drop(waiting);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;
    use std::sync::{Barrier, RwLock};

    use super::*;

    #[test]
    fn calls_that_hang_do_not_keep_another_from_running() {
        let mount = Arc::new(RwLock::new(()));
        let hang = mount.write().unwrap();
        let read = |mount: Arc<RwLock<()>>| spawn(blocking(move || drop(mount.read())));
        let hung = Vec::from_iter((0..50).map(|_| read(mount.clone())));
        assert_eq!(block_on(spawn(blocking(|| 7))).unwrap(), 7);
        assert!(hung.iter().all(|task| !task.is_finished()));
        drop(hang);
    }

    #[test]
    fn a_queue_keeps_its_order_and_outlives_a_panic() {
        let (queue, (sender, done)) = (JobQueue::new(1), channel());
        for number in 0..100 {
            let sender = sender.clone();
            queue.push(move || {
                assert_ne!(number, 50, "on purpose");
                sender.send(number).unwrap();
            });
        }
        drop(sender);
        assert!(done.iter().eq((0..100).filter(|number| *number != 50)));
    }

    #[test]
    fn a_queue_runs_as_many_jobs_at_once_as_it_may() {
        let (queue, barrier) = (JobQueue::new(3), Arc::new(Barrier::new(4)));
        for barrier in vec![barrier.clone(); 3] {
            queue.push(move || _ = barrier.wait());
        }
        barrier.wait();
    }
}
