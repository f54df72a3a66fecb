//! Reads the committed records of a topic, outside any consumer group.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Message, Offset, TopicPartitionList};

use super::stall::StallTimer;
use crate::kafka::client::{Context, KafkaClient, Probe, TIMEOUT};
use crate::kafka::parallel::both;
use crate::kafka::{Error, KafkaSettings, Operation, Result, Topic};

/// Long enough for the broker to time out a dead writer's transaction.
const OPEN_TRANSACTION_TIMEOUT: Duration = Duration::from_secs(40);
/// librdkafka demands a group even to assign partitions. It is never joined.
pub(super) const WITHOUT_GROUP: [(&str, &str); 3] = [
    ("group.id", "tailsift/reader"),
    ("enable.auto.commit", "false"),
    ("auto.offset.reset", "earliest"),
];
/// On a slow link one fetch can take this long, and the position moves only when it is complete.
const MAX_STALL: Duration = Duration::from_secs(60);
/// During a stall the partition's leader must show this often that it still answers.
const LEADER_CHECK_INTERVAL: Duration = Duration::from_secs(2);
const CONNECT_WAIT: Duration = Duration::from_millis(250);

/// The point at which a read of a partition ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ReadUntil {
    /// To the first open transaction, which may hide committed records behind it.
    Visible,
    /// Past everything that was committed before the read began.
    Everything,
}

/// A record that was read from a topic.
#[derive(Debug, Clone, Copy)]
pub struct LogItem<'a> {
    pub offset: i64,
    pub key: &'a [u8],
    pub value: Option<&'a [u8]>,
    /// In milliseconds since 1970.
    pub timestamp: Option<i64>,
}

/// A consumer of one topic that reads a range of offsets at a time.
pub struct TopicReader {
    topic: Arc<str>,
    consumer: KafkaClient<BaseConsumer<Context>>,
    probe: Probe,
    /// Set once both clients have had the time to connect.
    is_connected: AtomicBool,
}

impl TopicReader {
    pub fn open(settings: &KafkaSettings, topic: &Arc<str>) -> Result<Self> {
        Self::with_queue(settings, topic, "20000", "8192")
    }

    /// For a command that reads a long topic once. It spends memory so that the next fetch is made
    /// while the last is being read.
    pub fn open_for_scan(settings: &KafkaSettings, topic: &Arc<str>) -> Result<Self> {
        Self::with_queue(settings, topic, "200000", "65536")
    }

    fn with_queue(
        settings: &KafkaSettings,
        topic: &Arc<str>,
        messages: &str,
        kilobytes: &str,
    ) -> Result<Self> {
        let defaults = [
            ("fetch.wait.max.ms", "5"),
            ("fetch.queue.backoff.ms", "2"),
            ("fetch.error.backoff.ms", "20"),
            ("queued.min.messages", messages),
            ("queued.max.messages.kbytes", kilobytes),
        ];
        let fixed = [
            ("enable.auto.offset.store", "false"),
            ("enable.partition.eof", "true"),
            ("isolation.level", "read_committed"),
        ];
        let fixed = [WITHOUT_GROUP, fixed].concat();
        let consumer = KafkaClient::new(&settings.client_config(&defaults, &fixed))?;
        Ok(Self {
            topic: topic.clone(),
            consumer,
            probe: Probe::new(settings)?,
            is_connected: false.into(),
        })
    }

    /// Goes on with another topic, on the same connections.
    pub fn switch_to(&mut self, topic: &Arc<str>) {
        self.topic = topic.clone();
    }

    /// Fails if the brokers say that the topic may not be read. Reading an empty one would not.
    pub fn check_acl(&self) -> Result {
        let read = Operation::Read(&self.topic);
        if self.probe.allows(read) == Some(false) { Err(read.forbidden()) } else { Ok(()) }
    }

    /// The offsets of a partition, up to its first open transaction.
    pub fn offsets(&self, partition: i32) -> Result<Range<i64>> {
        self.extent(partition, ReadUntil::Visible).map(|(start, end)| start..end)
    }

    /// Zero if the topic does not exist. This also waits for both clients to connect.
    pub fn partitions(&self) -> Result<u32> {
        // Only the probe's error is used, since it is the one that explains itself.
        let connect = || self.consumer.fetch_metadata(Some(&self.topic), CONNECT_WAIT).is_ok();
        let (_, partitions) = both(connect, || self.probe.partitions(&self.topic));
        self.is_connected.store(partitions.is_ok(), Relaxed);
        partitions.map(Option::unwrap_or_default)
    }

    /// Whether anything was ever written to another topic. It needs no new connection.
    pub fn was_written_to(&self, topic: &Topic) -> Result<bool> {
        self.probe.was_written_to(topic)
    }

    /// The offset from which a read meets every record that was sent at `time` or later.
    pub fn offset_at(&self, partition: i32, time: Timestamp) -> Result<i64> {
        // The end comes first, so that a record which is committed meanwhile lies after it.
        let (_, end) = self.extent(partition, ReadUntil::Visible)?;
        let mut times = TopicPartitionList::new();
        let time = Offset::Offset(time.as_millisecond().max(0));
        self.check(times.add_partition_offset(&self.topic, partition, time))?;
        let offsets = self.check(self.consumer.offsets_for_times(times, TIMEOUT))?;
        let Some(found) = offsets.find_partition(&self.topic, partition) else { return Ok(0) };
        self.check(found.error())?;
        Ok(if let Offset::Offset(offset) = found.offset() { offset } else { end })
    }

    /// Visits a partition's records from the offset `from`, and returns the offset to go on from.
    pub fn read<E: From<Error>>(
        &self,
        partition: i32,
        from: i64,
        until: ReadUntil,
        visit: impl FnMut(LogItem) -> Result<(), E>,
    ) -> Result<i64, E> {
        let (start, end) = self.extent(partition, until)?;
        let offsets = start.max(from)..end;
        if offsets.is_empty() {
            return Ok(from);
        }
        self.read_range(partition, offsets, visit).map(|()| end)
    }

    /// Gives `inspect` the first record of a partition at or after the offset `from`, if there is one.
    pub fn first<T>(
        &self,
        partition: i32,
        from: i64,
        mut inspect: impl FnMut(LogItem) -> T,
    ) -> Result<Option<T>> {
        enum Stop<T> {
            Found(T),
            Failed(Error),
        }
        impl<T> From<Error> for Stop<T> {
            fn from(error: Error) -> Self {
                Self::Failed(error)
            }
        }
        match self.read(partition, from, ReadUntil::Visible, |item| Err(Stop::Found(inspect(item))))
        {
            Ok(_) => Ok(None),
            Err(Stop::Found(found)) => self.unassign().map(|()| Some(found)),
            Err(Stop::Failed(error)) => Err(error),
        }
    }

    /// Succeeds only if it has passed all of `offsets`.
    pub fn read_range<E: From<Error>>(
        &self,
        partition: i32,
        Range { start, end }: Range<i64>,
        mut visit: impl FnMut(LogItem) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut assignment = TopicPartitionList::new();
        let added = assignment.add_partition_offset(&self.topic, partition, Offset::Offset(start));
        self.consumer.context().is_reading.store(true, Relaxed);
        self.check(added.and_then(|()| self.consumer.assign(&assignment)))?;
        let mut stall = StallTimer::new(None);
        let mut leader_checked_at = Instant::now();
        loop {
            // Commit markers and aborted records use up offsets, so there may be no record at `end
            // - 1`.
            match self.consumer.poll(Duration::from_millis(100)) {
                Some(Ok(message)) if message.offset() >= end => break,
                Some(Ok(message)) => {
                    visit(LogItem {
                        offset: message.offset(),
                        key: message.key().unwrap_or_default(),
                        value: message.payload(),
                        timestamp: message.timestamp().to_millis(),
                    })?;
                    if message.offset() + 1 == end {
                        break;
                    }
                    continue;
                }
                // A new leader shows less than the old one did, until its followers have fetched.
                Some(Err(KafkaError::PartitionEOF(_))) => {
                    if self.consumer.context().eof_offset() >= end {
                        break;
                    }
                }
                Some(Err(error)) if !is_harmless(&error) => self.check(Err(error))?,
                Some(Err(_)) | None => {}
            }
            let stalled_for = stall.stalled_for(self.position(partition)?);
            if stalled_for > MAX_STALL {
                self.check(Err(KafkaError::MessageConsumption(Code::OperationTimedOut)))?;
            }
            if stalled_for.min(leader_checked_at.elapsed()) > LEADER_CHECK_INTERVAL {
                self.probe.high_watermark(&self.topic, partition)?;
                leader_checked_at = Instant::now();
            }
        }
        Ok(self.unassign()?)
    }

    fn unassign(&self) -> Result {
        self.check(self.consumer.unassign())?;
        self.consumer.context().is_reading.store(false, Relaxed);
        Ok(())
    }

    /// The position also moves past commit markers, which `poll` does not show.
    fn position(&self, partition: i32) -> Result<Option<Offset>> {
        let positions = self.check(self.consumer.position())?;
        Ok(positions.find_partition(&self.topic, partition).map(|found| found.offset()))
    }

    /// A consumer's end is the start of the first open transaction. Positions that were committed
    /// after it stay hidden until it ends, and going on without them would send records twice.
    fn extent(&self, partition: i32, until: ReadUntil) -> Result<(i64, i64)> {
        // Asked for offsets without a connection, librdkafka pauses for 0.7 s.
        if !self.is_connected.load(Relaxed) {
            self.partitions()?;
        }
        let visible =
            || self.check(self.consumer.fetch_watermarks(&self.topic, partition, TIMEOUT));
        if until == ReadUntil::Visible {
            return visible();
        }
        let (extent, end) = both(visible, || self.probe.high_watermark(&self.topic, partition));
        let (high_watermark, mut extent) = (end?, extent?);
        let began = Instant::now();
        while extent.1 < high_watermark {
            if began.elapsed() > OPEN_TRANSACTION_TIMEOUT {
                return Err(Error::Unavailable(format!(
                    "an open transaction blocks reading the topic {}; if this continues, see \"A \
                     hanging transaction\" in the runbook",
                    self.topic
                )));
            }
            let pause = began.elapsed() / 4;
            thread::sleep(pause.clamp(Duration::from_millis(2), Duration::from_millis(200)));
            extent = visible()?;
        }
        Ok(extent)
    }

    fn check<T>(&self, result: KafkaResult<T>) -> Result<T> {
        result.map_err(|error| self.probe.explain(Operation::Read(&self.topic), &error))
    }
}

/// Any broker's connection can drop, and it need not be the one that is being read from. The group
/// is never joined, so it needs no ACL.
pub(super) fn is_harmless(error: &KafkaError) -> bool {
    matches!(
        error.rdkafka_error_code(),
        Some(
            Code::BrokerTransportFailure
                | Code::Resolve
                | Code::AllBrokersDown
                | Code::GroupAuthorizationFailed
        )
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kafka::{EmbeddedBroker, ProgressLog};
    use crate::progress::ProgressRecord;

    /// A broker that has yet to get the last records behaves as a new leader does.
    #[test]
    fn an_early_end_of_the_partition_does_not_end_a_reading() {
        let topic = Topic::assumed(&"progress".into());
        let broker = EmbeddedBroker::start([&*topic.name]).unwrap();
        let progress = ProgressLog::new(&broker.settings().into(), &topic.name);
        let write = |key: &str| {
            progress.append(&[ProgressRecord { key: key.into(), value: None }]).unwrap()
        };
        let log = TopicReader::open(&broker.settings(), &topic.name).unwrap();
        write("early");
        let mut keys = Vec::new();
        thread::scope(|threads| {
            threads.spawn(|| {
                let deadline = Instant::now() + TIMEOUT;
                while log.consumer.context().eof_offset() != 1 {
                    assert!(Instant::now() < deadline, "the reading met no end at offset 1");
                    thread::sleep(Duration::from_millis(10));
                }
                write("late");
            });
            let visit = |item: LogItem| -> Result {
                keys.push(String::from_utf8_lossy(item.key).into_owned());
                Ok(())
            };
            log.read_range(0, 0..2, visit).unwrap();
        });
        assert_eq!(keys, ["early", "late"]);
    }
}
