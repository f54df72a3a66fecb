//! What stays the same through a lane's attempts.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use jiff::Timestamp;
use rustix::process::{Resource, getrlimit};

use super::allowance::SharedAllowance;
use super::lister::Lister;
use super::{Host, Pipeline};
use crate::monitor::LaneMonitor;
use crate::progress::Scope;
use crate::reader::Engine;
use crate::source::Source;
use crate::tracker::{Rules, Site};

const SETTLE: Duration = Duration::from_secs(10);
const BLIND_SETTLE: Duration = Duration::from_secs(60);
const OPEN_QUOTE_PATIENCE: Duration = Duration::from_secs(60);

/// The limit on descriptors is one for the whole process.
static OPEN_FILES: LazyLock<Arc<()>> = LazyLock::new(Arc::default);

pub struct Lane {
    pub pipeline: Arc<Pipeline>,
    pub host: Arc<Host>,
    pub source: Arc<dyn Source>,
    pub lister: Arc<Lister>,
    pub scope: Scope,
    pub number: u16,
    pub monitor: LaneMonitor,
    pub allowance: SharedAllowance,
}

impl Lane {
    pub fn site(&self, engine: Engine) -> Site {
        let pipeline = &self.pipeline;
        let settle = pipeline.settle.unwrap_or(SETTLE);
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let rules = Rules {
            settle,
            blind_settle: pipeline.settle.unwrap_or(BLIND_SETTLE),
            patience: if pipeline.recipe.format.record_start.is_some() {
                settle
            } else {
                OPEN_QUOTE_PATIENCE
            },
            once: self.host.once,
            after: pipeline.location.after.clone(),
            settings: pipeline.revision,
            most_open: (descriptors / 4).min(1 << 16) as usize,
            open_files: OPEN_FILES.clone(),
        };
        let (source, clock) = (self.source.clone(), Box::new(Timestamp::now));
        Site {
            source,
            engine,
            rules,
            pipeline: pipeline.name.clone(),
            node: pipeline.node.clone(),
            clock,
        }
    }
}
