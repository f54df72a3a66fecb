//! Connections to brokers, on which tailsift speaks Kafka's protocol itself. They need no thread.

mod channel;
mod connection;
pub mod frame;

use std::fmt;
use std::sync::Arc;

use anyhow::Context;
pub use channel::Channel;
pub use connection::{BrokerConnector, Connection, race};
use kafka_protocol::protocol::StrBytes;

/// The host and the port of a broker.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    pub host: Arc<str>,
    pub port: u16,
}

impl Address {
    /// From the fields of a broker's answer.
    pub fn reported(host: &str, port: i32) -> anyhow::Result<Self> {
        let port = port.try_into().context("a broker's port is not valid")?;
        Ok(Self { host: host.into(), port })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// A string as a field of a request.
pub fn text<T: From<StrBytes>>(text: &str) -> T {
    StrBytes::from_string(text.into()).into()
}
