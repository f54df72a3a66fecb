//! One request at a time to one broker.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion};
use tokio::time::{Instant, timeout};

use super::{Address, BrokerConnector, Connection};
use crate::kafka::Result;

/// A connection that is opened again when it is needed. A call may be abandoned.
pub struct Channel {
    connector: Arc<BrokerConnector>,
    pub address: Address,
    connection: Option<Connection>,
}

impl Channel {
    pub fn new(connector: Arc<BrokerConnector>, address: Address) -> Self {
        Self { connector, address, connection: None }
    }

    pub async fn call<R: Decodable + HeaderVersion>(
        &mut self,
        (key, versions): (ApiKey, RangeInclusive<i16>),
        request: &impl Encodable,
        max_wait: Duration,
    ) -> Result<R> {
        let is_usable = |open: &Connection| open.expires.is_none_or(|end| Instant::now() < end);
        let call = async {
            let mut connection = match self.connection.take().filter(is_usable) {
                Some(connection) => connection,
                None => self.connector.open(&self.address).await?,
            };
            let request = connection.writer.encode(key, versions, request)?;
            let answer = timeout(max_wait, connection.call(request)).await;
            let answer = answer.context("the broker did not answer")??;
            self.connection = Some(connection);
            Ok(answer)
        };
        call.await.map_err(|error| self.connector.classify(&self.address, error))
    }
}
