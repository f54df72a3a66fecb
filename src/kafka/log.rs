//! Reads the committed records of a topic, outside any consumer group.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Message, Offset, TopicPartitionList};

use super::client::{Client, Context, TIMEOUT};
use super::overlap::both;
use super::probe::Probe;
use super::{Error, Settings, Task};

/// Long enough for the broker to time out a dead writer's transaction.
const SETTLING_TIMEOUT: Duration = Duration::from_secs(40);

/// How far a reading goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// To the first open transaction, which may hide committed records behind it.
    Visible,
    /// Past everything that was committed before the reading began.
    Everything,
}

#[derive(Debug, Clone, Copy)]
pub struct Item<'a> {
    pub key: &'a [u8],
    pub value: Option<&'a [u8]>,
    /// In milliseconds since 1970.
    pub timestamp: Option<i64>,
}

pub struct Log {
    topic: Arc<str>,
    consumer: Client<BaseConsumer<Context>>,
    probe: Probe,
}

impl Log {
    pub fn open(settings: &Settings, topic: &Arc<str>) -> Result<Self, Error> {
        let defaults = [
            ("fetch.wait.max.ms", "5"),
            ("fetch.queue.backoff.ms", "2"),
            ("fetch.error.backoff.ms", "20"),
            ("queued.min.messages", "20000"),
            ("queued.max.messages.kbytes", "8192"),
        ];
        let fixed = [
            // librdkafka demands a group even to assign partitions. It is never joined.
            ("group.id", "tailsift/reader"),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            ("enable.partition.eof", "true"),
            ("auto.offset.reset", "earliest"),
            ("isolation.level", "read_committed"),
        ];
        let consumer = Client::new(&settings.client_config(&defaults, &fixed))?;
        Ok(Self { topic: topic.clone(), consumer, probe: Probe::new(settings)? })
    }

    /// None if the topic does not exist.
    pub fn partitions(&self) -> Result<u32, Error> {
        self.probe.partitions(&self.topic).map(Option::unwrap_or_default)
    }

    /// Visits a partition's records from the offset `from`, and returns the offset to go on from.
    pub fn read<E: From<Error>>(
        &self,
        partition: i32,
        from: i64,
        reach: Reach,
        mut visit: impl FnMut(Item) -> Result<(), E>,
    ) -> Result<i64, E> {
        let (start, end) = self.extent(partition, reach)?;
        if start.max(from) >= end {
            return Ok(from);
        }
        let mut assignment = TopicPartitionList::new();
        let added = assignment.add_partition_offset(
            &self.topic,
            partition,
            Offset::Offset(start.max(from)),
        );
        self.check(added.and_then(|()| self.consumer.assign(&assignment)))?;
        let mut silent_since = None;
        loop {
            // Markers and aborted records use up offsets, so there may be no record at `end - 1`.
            let error = match self.consumer.poll(Duration::from_millis(100)) {
                Some(Ok(message)) if message.offset() >= end => break,
                Some(Err(KafkaError::PartitionEOF(_))) => break,
                Some(Ok(message)) => {
                    visit(Item {
                        key: message.key().unwrap_or_default(),
                        value: message.payload(),
                        timestamp: message.timestamp().to_millis(),
                    })?;
                    if message.offset() + 1 == end {
                        break;
                    }
                    silent_since = None;
                    continue;
                }
                Some(Err(error))
                    if error.rdkafka_error_code() != Some(Code::GroupAuthorizationFailed)
                        && !is_about_a_connection(&error) =>
                {
                    error
                }
                _ if silent_since.get_or_insert_with(Instant::now).elapsed() < TIMEOUT => continue,
                _ => KafkaError::MessageConsumption(Code::OperationTimedOut),
            };
            self.check(Err::<(), _>(error))?;
        }
        self.check(self.consumer.unassign())?;
        Ok(end)
    }

    /// A consumer's end is the start of the first open transaction. Positions that were committed
    /// after it stay hidden until it ends, and going on without them would send records twice.
    fn extent(&self, partition: i32, reach: Reach) -> Result<(i64, i64), Error> {
        let visible =
            || self.check(self.consumer.fetch_watermarks(&self.topic, partition, TIMEOUT));
        if reach == Reach::Visible {
            return visible();
        }
        let (extent, least) = both(visible, || self.probe.high_watermark(&self.topic, partition));
        let (least, mut extent) = (least?, extent?);
        let began = Instant::now();
        while extent.1 < least {
            if began.elapsed() > SETTLING_TIMEOUT {
                return Err(Error::Unavailable(format!(
                    "an open transaction holds back the topic {}; if this lasts, see \"A hanging \
                     transaction\" in the runbook",
                    self.topic
                )));
            }
            thread::sleep(
                (began.elapsed() / 4).clamp(Duration::from_millis(2), Duration::from_millis(200)),
            );
            extent = visible()?;
        }
        Ok(extent)
    }

    fn check<T>(&self, result: KafkaResult<T>) -> Result<T, Error> {
        result.map_err(|error| self.probe.explain(Task::Read(&self.topic), &error))
    }
}

/// Any broker's connection can drop, and it need not be the one that is being read from.
fn is_about_a_connection(error: &KafkaError) -> bool {
    matches!(
        error.rdkafka_error_code(),
        Some(Code::BrokerTransportFailure | Code::Resolve | Code::AllBrokersDown)
    )
}
