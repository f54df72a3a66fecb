//! One connection to a broker: TCP, TLS, the versions and SASL.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::BytesMut;
use futures::TryFutureExt;
use futures::future::select_ok;
use itertools::Itertools;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{
    ApiKey, ApiVersionsRequest, ApiVersionsResponse, SaslAuthenticateRequest,
    SaslAuthenticateResponse, SaslHandshakeRequest, SaslHandshakeResponse,
};
use kafka_protocol::protocol::{Decodable, HeaderVersion, StrBytes};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpStream, lookup_host};
use tokio::time::{Instant, sleep, timeout};

use super::Address;
use super::frame::{RequestWriter, Sent, UnsupportedVersion, decode, read_frame};
use crate::kafka::client::TIMEOUT;
use crate::kafka::error::unpack_code;
use crate::kafka::security::{BrokerStream, SaslSession, Security};
use crate::kafka::{Error, KafkaSettings};

/// Certificates take a megabyte, so those who connect at about the same time share them. A later
/// start reads the files again.
const MAX_SHARED_AGE: Duration = Duration::from_secs(3);
const RACE_DELAY: Duration = Duration::from_millis(100);
/// A SASL session is used for this share of its lifetime, so that its last requests arrive in time.
const SESSION_SHARE: f64 = 0.8;

/// All that is needed to open a connection to any broker of a cluster.
pub struct BrokerConnector {
    security: Security,
    client_id: StrBytes,
    /// The value of `broker.address.family`.
    family: String,
}

/// A socket on which the broker is ready for requests.
pub struct Connection {
    pub stream: Box<dyn BrokerStream>,
    pub writer: RequestWriter,
    /// The time from which the SASL session takes no further request.
    pub expires: Option<Instant>,
}

impl BrokerConnector {
    pub fn shared(settings: &KafkaSettings) -> Result<Arc<Self>, Error> {
        type Recent = (KafkaSettings, Instant, Weak<BrokerConnector>);
        static LAST: Mutex<Option<Recent>> = Mutex::new(None);
        let last = || LAST.lock().expect("no holder panics");
        let is_same = |(other, made, _): &&Recent| {
            (&other.brokers, &other.properties) == (&settings.brokers, &settings.properties)
                && made.elapsed() < MAX_SHARED_AGE
        };
        if let Some(shared) = last().as_ref().filter(is_same).and_then(|last| last.2.upgrade()) {
            return Ok(shared);
        }
        let connector = Arc::new(Self::new(settings)?);
        *last() = Some((settings.clone(), Instant::now(), Arc::downgrade(&connector)));
        Ok(connector)
    }

    fn new(settings: &KafkaSettings) -> Result<Self, Error> {
        let get =
            |name, default: &str| settings.properties.get(name).cloned().unwrap_or(default.into());
        Ok(Self {
            security: Security::new(settings)?,
            client_id: get("client.id", "tailsift").into(),
            family: get("broker.address.family", "any").to_lowercase(),
        })
    }

    pub fn classify(&self, address: &Address, error: anyhow::Error) -> Error {
        let explain =
            |error: anyhow::Error| self.security.explain(&format!("{address}: {error:#}"));
        match error.downcast::<Error>() {
            Ok(explained) => explained,
            Err(error) if error.is::<UnsupportedVersion>() || error.is::<Rejected>() => {
                Error::Refused(explain(error))
            }
            Err(error) => Error::Unavailable(explain(error)),
        }
    }

    pub async fn open(&self, address: &Address) -> Result<Connection> {
        let sasl = self.security.begin_sasl().await?;
        timeout(TIMEOUT, self.handshake(address, sasl))
            .await
            .context("Connection setup timed out")?
    }

    async fn handshake(&self, address: &Address, sasl: Option<SaslSession>) -> Result<Connection> {
        let socket = self.connect(address).await?;
        socket.set_nodelay(true)?;
        let stream = self.security.encrypt(socket, &address.host).await?;
        let writer = RequestWriter::new(self.client_id.clone());
        let mut connection = Connection { stream, writer, expires: None };
        connection.learn_versions().await?;
        if let Some(sasl) = sasl {
            connection.authenticate(sasl).await?;
        }
        Ok(connection)
    }

    /// The index of the first of `addresses` at which a broker lets us sign in.
    pub async fn first_reachable(self: Arc<Self>, addresses: Vec<Address>) -> Option<usize> {
        let open = |(index, address)| self.open(address).map_ok(move |_| index);
        race(addresses.iter().enumerate().map(open)).await.ok()
    }

    async fn connect(&self, address: &Address) -> Result<TcpStream> {
        let is_allowed =
            |found: &SocketAddr| self.family != if found.is_ipv4() { "v6" } else { "v4" };
        let found =
            lookup_host((&*address.host, address.port)).await.context("Failed to resolve")?;
        let found = Vec::from_iter(found.filter(is_allowed));
        ensure!(!found.is_empty(), "Failed to resolve an address of broker.address.family");
        let connect = |target| {
            TcpStream::connect(target)
                .map_err(move |error| anyhow!("Connect to {target} failed: {error}"))
        };
        race(found.into_iter().map(connect)).await
    }
}

/// The first of at least one attempt to succeed, or the last error. Each starts a little after the
/// one before, so an address that never answers costs little.
pub async fn race<T, E>(
    attempts: impl IntoIterator<Item = impl Future<Output = Result<T, E>>>,
) -> Result<T, E> {
    let delayed = attempts.into_iter().zip(0..).map(|(attempt, turn)| {
        Box::pin(async move {
            if turn > 0 {
                sleep(RACE_DELAY * turn).await;
            }
            attempt.await
        })
    });
    select_ok(delayed).await.map(|(first, _)| first)
}

/// A broker's refusal to let us sign in.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Rejected(String);

impl Connection {
    pub async fn call<R: Decodable + HeaderVersion>(
        &mut self,
        (frame, sent): (BytesMut, Sent),
    ) -> Result<R> {
        self.stream.write_all(&frame).await.context("Disconnected")?;
        decode(read_frame(&mut self.stream).await?, sent)
    }

    /// Only version 3 of the request tells the cluster's features. A broker that lacks it answers
    /// with an error in the layout of version 0.
    async fn learn_versions(&mut self) -> Result<()> {
        let request = ApiVersionsRequest::default()
            .with_client_software_name(env!("CARGO_PKG_NAME").into())
            .with_client_software_version(env!("CARGO_PKG_VERSION").into());
        let (frame, sent) = self.writer.encode_as(ApiKey::ApiVersions, 3, &request)?;
        self.stream.write_all(&frame).await.context("Disconnected")?;
        let answer = read_frame(&mut self.stream).await?;
        let error_code = answer.get(size_of::<i32>()..).and_then(<[u8]>::first_chunk);
        let supported: ApiVersionsResponse = match error_code.map(|code| i16::from_be_bytes(*code))
        {
            Some(code) if code == ResponseError::UnsupportedVersion.code() => {
                let request = self.writer.encode_as(
                    ApiKey::ApiVersions,
                    0,
                    &ApiVersionsRequest::default(),
                )?;
                self.call(request).await?
            }
            _ => decode(answer, sent)?,
        };
        if let Some(error) = ResponseError::try_from_code(supported.error_code) {
            bail!("the broker does not list its versions: {error}");
        }
        self.writer.supported = supported;
        Ok(())
    }

    async fn authenticate(&mut self, mut sasl: SaslSession) -> Result<()> {
        let request = SaslHandshakeRequest::default().with_mechanism(sasl.mechanism().into());
        let request = self.writer.encode(ApiKey::SaslHandshake, 1..=1, &request)?;
        let handshake: SaslHandshakeResponse = self.call(request).await?;
        if handshake.error_code != 0 {
            let (_, reason) = unpack_code(handshake.error_code, None);
            let (ours, theirs) = (sasl.mechanism(), handshake.mechanisms.iter().join(", "));
            bail!(Rejected(format!(
                "SASL {ours} mechanism handshake failed: {reason}; the broker offers: {theirs}"
            )));
        }
        let mut message = sasl.step(None)?;
        while let Some(bytes) = message {
            let sent = Instant::now();
            let request = SaslAuthenticateRequest::default().with_auth_bytes(bytes.into());
            let request = self.writer.encode(ApiKey::SaslAuthenticate, 0..=2, &request)?;
            let answer: SaslAuthenticateResponse = self.call(request).await?;
            if answer.error_code != 0 {
                let (_, reason) = unpack_code(answer.error_code, answer.error_message.as_deref());
                bail!(Rejected(format!("SASL authentication error: {reason}")));
            }
            // Zero stands for no limit.
            let lifetime =
                u32::try_from(answer.session_lifetime_ms).ok().filter(|&lifetime| lifetime > 0);
            let lifetime = lifetime.map(|lifetime| Duration::from_millis(lifetime.into()));
            self.expires = lifetime.map(|lifetime| sent + lifetime.mul_f64(SESSION_SHARE));
            message = sasl.step(Some(&answer.auth_bytes))?;
        }
        Ok(())
    }
}
