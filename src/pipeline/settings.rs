//! One pipeline's settings, checked and resolved.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use super::{OtherPipelines, TopicSet};
use crate::kafka::{self, ProgressLog, ReadUntil, TopicPurpose, TopicSpec};
use crate::monitor::Description;
use crate::output::avro;
use crate::progress::{Owner, ProgressState};
use crate::reader::ConversionSettings;
use crate::record::room_within;
use crate::source::SourceSettings;
use crate::tracker::FileOrder;

#[derive(Clone)]
pub struct Pipeline {
    pub name: Arc<str>,
    pub node: Arc<str>,
    pub kafka: Arc<kafka::KafkaSettings>,
    pub topics: TopicSet<Arc<str>>,
    pub location: SourceSettings,
    pub conversion: ConversionSettings,
    /// Set only if it is written out, which also says that resending is meant.
    pub start: Option<Start>,
    pub settle: Option<Duration>,
    pub scan_interval: Duration,
    pub shared: Option<bool>,
    pub lanes: u16,
    pub order: Order,
    /// Set only if it is written out, which also asks for strict order without a key.
    pub file_order: Option<FileOrder>,
    pub max_record_bytes: Option<usize>,
    pub rivals: OtherPipelines,
    /// Changes with any setting. It covers secrets, so it must not leave the process.
    pub identity: u64,
    /// Changes with the settings that could make a failed file readable. It is stored.
    pub revision: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    Beginning,
    End,
    /// Like `End`, even after the progress topic was lost, when it skips what was never sent.
    ForceEnd,
}

/// Where records without a key go.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    #[default]
    File,
    None,
}

impl Pipeline {
    pub fn description(&self) -> Description {
        Description {
            name: self.name.clone(),
            source: self.location.address.clone(),
            topic: self.topics.data.to_string(),
            dead_letter_topic: self.topics.dead_letters.to_string(),
        }
    }

    /// What to tell a user who may count on each key's records arriving in order.
    pub fn order_warning(&self) -> Option<&'static str> {
        let has_key = !self.conversion.output.key.is_empty();
        (has_key && self.lanes > 1 && self.file_order.is_none()).then_some(
            "order does not hold between lanes, so a key's records from two files can arrive in \
             either order; set lanes = 1, or file_order = \"any\" to accept that",
        )
    }

    pub fn journal(&self) -> ProgressLog {
        ProgressLog::new(&self.kafka, &self.topics.progress)
    }

    /// What the progress topic says, with the positions of the owners that are `wanted`.
    pub fn stored(
        &self,
        wanted: impl Fn(&Owner) -> bool + Send + 'static,
    ) -> Result<ProgressState, kafka::Error> {
        let mut ledger = self.ledger(wanted);
        self.journal().read_if_present(&mut ledger).map(|()| ledger)
    }

    /// What the progress topic says up to its first open transaction, for a caller that cannot
    /// wait for that to end. `on_progress` is called for each answer and each record.
    pub fn stored_visible(&self, on_progress: impl Fn()) -> anyhow::Result<ProgressState> {
        let log = self.journal().open()?;
        let topic = &self.topics.progress;
        anyhow::ensure!(log.partitions()? > 0, "the topic {topic} does not exist yet");
        on_progress();
        let mut ledger = self.ledger(|_| true);
        log.read(0, 0, ReadUntil::Visible, |item| {
            on_progress();
            anyhow::Ok(ledger.apply(item.key, item.value)?)
        })?;
        Ok(ledger)
    }

    /// With the positions that a daemon would use here. Where that takes a source to decide and
    /// there is none, with both those of this node and the shared ones.
    pub fn stored_here(&self) -> Result<ProgressState, kafka::Error> {
        let mut ledger = self.ledger_here();
        self.journal().read_if_present(&mut ledger)?;
        let source = (!self.location.address.is_empty()).then(|| self.location.open().ok());
        let scope = match source.flatten() {
            Some(source) => self.scope(&*source, &ledger).ok(),
            None => self.configured_scope(),
        };
        ledger.files.retain(|of, _| scope.as_ref().is_none_or(|scope| of == scope));
        Ok(ledger)
    }

    /// An empty ledger that takes the positions of this node, and the shared ones.
    pub(super) fn ledger_here(&self) -> ProgressState {
        let own = Owner::Node(self.node.clone());
        self.ledger(move |owner| *owner == own || *owner == Owner::Shared)
    }

    fn ledger(&self, wanted: impl Fn(&Owner) -> bool + Send + 'static) -> ProgressState {
        let name = self.name.clone();
        ProgressState::new(name.clone(), move |scope, _| {
            scope.pipeline == name && wanted(&scope.owner)
        })
    }

    /// The consumer group's name. Every transactional id starts with it.
    pub fn group(&self) -> String {
        format!("tailsift/{}/{}", self.topics.progress, self.name)
    }

    /// With another number of `lanes` a lane has other files, and so it has another id.
    pub fn transactional_id(&self, owner: &Owner, lane: u16, lanes: u16) -> String {
        match owner {
            Owner::Node(node) => format!("{}/{node}", self.group()),
            Owner::Shared => format!("{}/*/{lane}-of-{lanes}", self.group()),
        }
    }

    /// The transactional id of `dlq replay`, on whichever node it runs.
    pub fn replay_id(&self) -> String {
        format!("{}/*/replay", self.group())
    }

    pub fn wanted_topics(&self) -> TopicSet<TopicSpec<'_>> {
        let TopicSet { data, dead_letters, progress, events } = &self.topics;
        let wanted = |name, purpose| TopicSpec { name, purpose, data_topic: data };
        TopicSet {
            data: wanted(data, TopicPurpose::Records),
            dead_letters: wanted(dead_letters, TopicPurpose::DeadLetters),
            progress: wanted(progress, TopicPurpose::Progress { lanes: self.lanes }),
            events: events.as_deref().map(|name| wanted(name, TopicPurpose::Records)),
        }
    }

    pub fn avro_schema(&self) -> serde_json::Value {
        avro::schema(&self.conversion.table(&[]), &self.topics.data)
    }

    /// The recipe for topics that take batches of these sizes.
    pub fn recipe_within(&self, data_bytes: usize, dead_letter_bytes: usize) -> ConversionSettings {
        let mut conversion = self.conversion.clone();
        conversion.limits.record_bytes =
            room_within(data_bytes).min(self.max_record_bytes.unwrap_or(usize::MAX));
        conversion.limits.dead_letter_bytes = room_within(dead_letter_bytes);
        conversion
    }
}
