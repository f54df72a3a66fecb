//! Sends the producer's requests on one connection, without waiting for their answers.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::Sender;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use futures::FutureExt;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::{Instant, timeout_at};

use super::codec::{self, ResponseReader};
use crate::kafka::producer::network::{ConnectionId, NetworkEvent, Request, Response};
use crate::kafka::wire::frame::read_frame;
use crate::kafka::wire::{Address, BrokerConnector, Connection};

/// Hundreds of idle lanes should hold no sockets. Load balancers also drop an idle connection after
/// a few minutes, and tell neither side.
const MAX_IDLE: Duration = Duration::from_secs(20);

/// Sends `requests` in order, and reports each answer, until the first error.
///
/// A socket that is idle, or whose SASL session is about to end, is closed once all of its
/// answers have come. The next request opens another, and so signs in with fresh credentials.
pub async fn serve(
    connector: Arc<BrokerConnector>,
    id: ConnectionId,
    address: Address,
    mut requests: UnboundedReceiver<Request>,
    events: Sender<NetworkEvent>,
) {
    let unanswered = AtomicUsize::new(0);
    let report = |event| drop(events.send(event));
    let work = async {
        while let Some(first) = requests.recv().await {
            let connection = connector.open(&address).await?;
            let answered = |response| report(NetworkEvent::Answered(id, response));
            exchange(connection, first, &mut requests, &unanswered, answered).await?;
        }
        Ok(())
    };
    let outcome = AssertUnwindSafe(work).catch_unwind().await;
    let outcome = outcome.unwrap_or_else(|_| Err(anyhow!("tailsift panicked, which is a bug")));
    if let Err(error) = outcome {
        let (error, may_have_arrived) =
            (connector.classify(&address, error), unanswered.into_inner() > 0);
        report(NetworkEvent::Closed { connection: id, error, may_have_arrived });
    }
}

/// Writes requests while it reads answers. It ends when the socket should be replaced.
async fn exchange(
    Connection { stream, mut writer, expires }: Connection,
    first: Request,
    requests: &mut UnboundedReceiver<Request>,
    unanswered: &AtomicUsize,
    answered: impl Fn(Response),
) -> Result<()> {
    let (input, mut output) = tokio::io::split(stream);
    let (expect, mut expected) = unbounded_channel::<ResponseReader>();
    let write = async move {
        let mut next = Some(first);
        while let Some(request) = next {
            let (frame, reader) = codec::encode(request, &mut writer)?;
            unanswered.fetch_add(1, Relaxed);
            let _ = expect.send(reader);
            output.write_all(&frame).await.context("Disconnected")?;
            let idle_limit = Instant::now() + MAX_IDLE;
            next = match expires.map_or(idle_limit, |expires| expires.min(idle_limit)) {
                limit if limit <= Instant::now() => None,
                limit => timeout_at(limit, requests.recv()).await.ok().flatten(),
            };
        }
        Ok(())
    };
    let read = async {
        let mut input = BufReader::new(input);
        loop {
            let reader = tokio::select! {
                biased;
                reader = expected.recv() => reader,
                _ = input.fill_buf() => bail!("the broker closed the connection"),
            };
            let Some(reader) = reader else { return Ok(()) };
            let response = reader(read_frame(&mut input).await?)?;
            unanswered.fetch_sub(1, Relaxed);
            answered(response);
        }
    };
    tokio::try_join!(write, read).map(|((), ())| ())
}
