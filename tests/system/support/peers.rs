//! Other people's clients and parsers, driven by the small programs in `tests/system/peers`.

use std::process::Command;

use super::{repository, variable};

pub fn python(script: &str) -> Command {
    let mut command = Command::new(variable("TAILSIFT_TEST_PYTHON"));
    command.arg(repository("tests/system/peers").join(script));
    command
}

/// With Kafka's jars on the class path.
pub fn java(source: &str) -> Command {
    let mut command = Command::new("java");
    command.args(["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp"]);
    command.arg(format!("{}/*", variable("TAILSIFT_TEST_KAFKA_LIBS")));
    command.arg(repository("tests/system/peers").join(source));
    command
}
