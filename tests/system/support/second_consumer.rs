//! Java's `read_committed` consumer, as a second judge beside rdkafka's.

use super::{Message, Pipeline, assert_same, java, run};

/// Checks that both consumers get the same records and dead letters, in the same order.
///
/// The pipelines must be on the same brokers, and nothing may write to their topics any more.
#[track_caller]
pub fn assert_java_reads_the_same(pipelines: &[&Pipeline]) {
    let kafka = &pipelines[0].kafka;
    let topics = pipelines.iter().flat_map(|each| [each.topic.clone(), each.dead_letter_topic()]);
    let topics: Vec<_> = topics.collect();
    // These come first, because `read` waits for open transactions to end.
    let lines = |topic| kafka.read(topic).into_iter().map(move |message| line(topic, &message));
    let by_rdkafka: Vec<_> = topics.iter().map(String::as_str).flat_map(lines).collect();
    assert!(!by_rdkafka.is_empty(), "there are no records to compare");

    let by_java = run(java("ReadCommitted.java").arg(&kafka.address).args(&topics)).success();
    assert_same(&Vec::from_iter(by_java.stdout.lines()), by_rdkafka.iter().map(String::as_str));
}

/// As `ReadCommitted.java` prints it.
fn line(topic: &str, message: &Message) -> String {
    let key = message.key.as_deref().map_or("-".into(), hex);
    let mut line = format!("{topic} {} {key} {}", message.partition, hex(&message.value));
    for (name, value) in &message.headers {
        line += &format!(" {name}={}", hex(value.as_bytes()));
    }
    line
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
