//! What the daemon shows of itself: metrics, health, logs and the status page.

mod census;
mod http;
mod metrics;
mod pipeline;
mod pulse;
mod samples;
mod tally;

use std::sync::{Arc, Mutex, MutexGuard};

pub use census::{Census, FileRow};
pub use http::serve;
pub use pipeline::{Description, LaneMonitor, Phase, PipelineMonitor, Status};
pub use pulse::Pulse;
pub use tally::{Tally, Totals};

/// The monitors of all pipelines of a daemon.
#[derive(Default)]
pub struct Monitor {
    pipelines: Mutex<Vec<Arc<PipelineMonitor>>>,
}

impl Monitor {
    /// A pipeline that keeps its name through a reload keeps its counts.
    pub fn add(&self, description: Description) -> Arc<PipelineMonitor> {
        let mut pipelines = self.pipelines();
        let index = pipelines.binary_search_by(|other| other.name().cmp(&description.name));
        let index = index.unwrap_or_else(|index| {
            pipelines.insert(index, Arc::new(PipelineMonitor::new(description.name.clone())));
            index
        });
        pipelines[index].describe(description);
        pipelines[index].clone()
    }

    pub fn remove(&self, name: &str) {
        self.pipelines().retain(|pipeline| &**pipeline.name() != name);
    }

    pub fn statuses(&self) -> Vec<Status> {
        self.pipelines().iter().map(|pipeline| pipeline.status()).collect()
    }

    /// The first pipeline whose loop has stopped turning.
    pub fn stuck(&self) -> Option<Arc<str>> {
        let pipelines = self.pipelines();
        pipelines.iter().find(|pipeline| pipeline.is_stuck()).map(|stuck| stuck.name().clone())
    }

    fn pipelines(&self) -> MutexGuard<'_, Vec<Arc<PipelineMonitor>>> {
        self.pipelines.lock().expect("no holder panics")
    }
}
