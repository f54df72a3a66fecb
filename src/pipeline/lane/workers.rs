//! How many jobs of each kind a lane runs at a time.

use crate::tasks::JobQueue;
use crate::tracker::{JobKind, MAX_INSPECT_JOBS};

/// A job on an object mostly waits, whereas one on a local file uses the processor.
const OBJECT_THREADS: usize = 32;
const LARGE_JOB_THREADS: usize = 4;
/// Small jobs end faster than the loop could hand them out one by one.
const MAX_QUEUED_SMALL_JOBS: usize = 8;

/// A lane's share of the process's threads, in one pool for each `JobKind`.
pub struct Workers([WorkerPool; 3]);

struct WorkerPool {
    queue: JobQueue,
    /// Jobs that are running or queued in the pool.
    jobs: usize,
    max_jobs: usize,
}

impl Workers {
    pub fn new(reads_objects: bool, parser_threads: usize) -> Self {
        let threads = if reads_objects { OBJECT_THREADS } else { parser_threads.clamp(2, 8) };
        let pool = |threads, max_queued| WorkerPool {
            queue: JobQueue::new(threads),
            jobs: 0,
            max_jobs: threads + max_queued,
        };
        let small = pool(threads, MAX_QUEUED_SMALL_JOBS);
        Self([pool(MAX_INSPECT_JOBS, 0), small, pool(LARGE_JOB_THREADS, 0)])
    }

    pub fn has_room(&self, kind: JobKind) -> bool {
        let workers = &self.0[kind as usize];
        workers.jobs < workers.max_jobs
    }

    pub fn is_idle(&self) -> bool {
        self.0.iter().all(|workers| workers.jobs == 0)
    }

    pub fn spawn(&mut self, kind: JobKind, job: impl FnOnce() + Send + 'static) {
        let workers = &mut self.0[kind as usize];
        workers.jobs += 1;
        workers.queue.push(job);
    }

    pub fn job_ended(&mut self, kind: JobKind) {
        self.0[kind as usize].jobs -= 1;
    }
}
