//! What a pipeline has stored about its files, for the commands that also work without Kafka.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, bail};

use super::selector::PipelineSelector;
use crate::config::RequiredSettings;
use crate::kafka::Topic;
use crate::progress::ProgressState;

/// A large progress topic may take longer in all, as long as its records keep arriving.
const MAX_SILENCE: Duration = Duration::from_secs(2);

/// What the daemon would know when it reads a file.
#[derive(Default)]
pub struct Stored {
    pub state: ProgressState,
    /// The data topics that exist, if a message's time has to suit them.
    pub topics: Vec<Topic>,
}

/// Warns and gives nothing if Kafka cannot tell. It writes nothing.
pub fn read_or_warn(selector: &PipelineSelector) -> Stored {
    read_unless_silent(selector.clone()).unwrap_or_else(|error| {
        tracing::warn!(
            "cannot read the pipeline's stored types, so the daemon may read these files \
             differently: {error:#}; use --offline to skip Kafka"
        );
        Stored::default()
    })
}

/// Kafka's calls block for far longer than `MAX_SILENCE`, so they get a thread of their own,
/// which is left behind if they do.
fn read_unless_silent(selector: PipelineSelector) -> anyhow::Result<Stored> {
    let (progress, signs_of_progress) = mpsc::sync_channel(1);
    let reader = thread::Builder::new().name("stored".into()).spawn(move || {
        let config = selector.load(RequiredSettings::Kafka)?;
        let pipeline = config.only_pipeline()?;
        // A full channel already holds a sign.
        let on_progress = || _ = progress.try_send(());
        let state = pipeline.stored_visible(on_progress)?;
        let has_times = pipeline.conversion.shaping.timestamp.is_some();
        let topics = if has_times { pipeline.find_data_topics()? } else { Vec::new() };
        Ok(Stored { state, topics })
    })?;
    loop {
        match signs_of_progress.recv_timeout(MAX_SILENCE) {
            Ok(()) => {}
            Err(RecvTimeoutError::Timeout) => {
                bail!("Kafka did not answer within {MAX_SILENCE:?} (`tailsift check` shows why)")
            }
            Err(RecvTimeoutError::Disconnected) => {
                return reader.join().ok().context("the thread panicked")?;
            }
        }
    }
}
