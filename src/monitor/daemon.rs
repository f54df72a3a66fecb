//! The list of pipelines that the daemon shows.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tracing::{error, info};

use super::{PipelineDescription, PipelineMonitor, Status};

/// A lane's event loop runs every second while it has work, whatever Kafka does.
const STUCK_AFTER: Duration = Duration::from_secs(30);

/// The monitors of all pipelines of a daemon.
#[derive(Default)]
pub struct Monitor {
    pipelines: Mutex<Vec<Arc<PipelineMonitor>>>,
    was_reload_refused: AtomicBool,
}

impl Monitor {
    /// A pipeline that keeps its name through a reload keeps its counts.
    pub fn add(&self, description: PipelineDescription) -> Arc<PipelineMonitor> {
        let mut pipelines = self.pipelines();
        let index = pipelines.binary_search_by(|other| other.name.cmp(&description.name));
        let index = index.unwrap_or_else(|index| {
            pipelines.insert(index, Arc::new(PipelineMonitor::new(description.name.clone())));
            index
        });
        pipelines[index].describe(description);
        pipelines[index].clone()
    }

    pub fn remove(&self, name: &str) {
        self.pipelines().retain(|pipeline| &*pipeline.name != name);
    }

    pub fn statuses(&self) -> Vec<Status> {
        self.pipelines().iter().map(|pipeline| pipeline.status()).collect()
    }

    pub fn reloaded(&self) {
        self.was_reload_refused.store(false, Ordering::Relaxed);
        info!("reloaded the configuration");
    }

    pub fn reload_refused(&self, reason: &str) {
        self.was_reload_refused.store(true, Ordering::Relaxed);
        error!("cannot reload, so the old configuration stays: {reason}");
    }

    pub(super) fn is_config_valid(&self) -> bool {
        !self.was_reload_refused.load(Ordering::Relaxed)
    }

    /// Updates which pipelines are stuck, and returns whether any is.
    pub fn find_stuck(&self) -> bool {
        self.find_silent_for(STUCK_AFTER)
    }

    fn find_silent_for(&self, silence: Duration) -> bool {
        self.pipelines().iter().fold(false, |any, pipeline| pipeline.check_liveness(silence) | any)
    }

    pub(super) fn pipelines(&self) -> MutexGuard<'_, Vec<Arc<PipelineMonitor>>> {
        self.pipelines.lock().expect("no holder panics")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::monitor::PipelinePhase;

    #[test]
    fn a_silent_lane_is_stuck_and_down_until_it_beats_or_waits_for_kafka() {
        let (monitor, silence) = (Monitor::default(), Duration::from_millis(1));
        let pipeline = monitor.add(PipelineDescription::default());
        let lane = pipeline.lane(0);
        pipeline.enter(PipelinePhase::Standby);
        lane.enter(PipelinePhase::Running);
        lane.liveness.beat();
        std::thread::sleep(10 * silence);
        assert!(!monitor.find_stuck() && pipeline.status().phase.is_up());

        assert!(monitor.find_silent_for(silence));
        assert_eq!(pipeline.status().phase, PipelinePhase::Stuck);
        assert!(!pipeline.status().phase.is_up());

        lane.liveness.suspend();
        assert!(!monitor.find_silent_for(silence));
        assert_eq!(pipeline.status().phase, PipelinePhase::Running);
    }
}
