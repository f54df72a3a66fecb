//! An SSH connection to a server whose host key has been verified.

use std::net::Shutdown;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use russh::client::{self, Config, Handle, Msg};
use russh::keys::{Algorithm, PublicKeyOrCertificate};
use russh::{ChannelId, ChannelMsg, ChannelStream, Preferred, cipher, kex};
use tokio::net::TcpStream;
use tokio::time::Instant;

use super::address::Account;
use super::host_keys::{ExpectedKeys, share_keys};

/// More than a file's reads ever have in flight, so that the server never waits for room.
const WINDOW_BYTES: u32 = 32 << 20;
/// The most that russh takes.
const PACKET_BYTES: u32 = 65_535;
/// Processors have instructions for AES, which make GCM several times as fast as ChaCha20.
const CIPHERS: &[cipher::Name] = &[
    cipher::AES_128_GCM,
    cipher::AES_256_GCM,
    cipher::CHACHA20_POLY1305,
    cipher::AES_256_CTR,
    cipher::AES_192_CTR,
    cipher::AES_128_CTR,
];
/// russh does not offer these by itself, and servers under FIPS rules may have no other.
const MORE_KEY_EXCHANGES: &[kex::Name] = &[
    kex::ECDH_SHA2_NISTP256,
    kex::ECDH_SHA2_NISTP384,
    kex::ECDH_SHA2_NISTP521,
    kex::DH_G16_SHA512,
];

/// A connection. It closes when it is dropped.
pub struct Transport {
    pub handle: Handle<Events>,
    last_data: Arc<Mutex<Instant>>,
    socket: Socket,
}

/// A second descriptor of the socket. russh would wait for a silent server to close its side.
struct Socket(std::net::TcpStream);

/// What russh calls while a connection lives.
pub struct Events {
    expected: Arc<ExpectedKeys>,
    last_data: Arc<Mutex<Instant>>,
}

/// A host key of this algorithm was refused.
#[derive(Debug, thiserror::Error)]
#[error("{1}")]
struct WrongKey(Algorithm, String);

impl Transport {
    pub async fn connect(
        account: &Account,
        expected: Arc<ExpectedKeys>,
        timeout: Duration,
    ) -> anyhow::Result<Self> {
        // A server has several keys, and shows the first that the client asks for.
        let mut algorithms = Preferred::DEFAULT.key.into_owned();
        algorithms.sort_by_key(|algorithm| !expected.has_key_for(algorithm));
        let mut first_error = None;
        loop {
            let error = match Self::handshake(account, &expected, &algorithms, timeout).await {
                Ok(transport) => return Ok(transport),
                Err(error) => error,
            };
            match error.downcast_ref().filter(|_| expected.has_bare_fingerprint()) {
                Some(WrongKey(shown, _)) => algorithms.retain(|other| !share_keys(shown, other)),
                None => algorithms.clear(),
            }
            let error = first_error.take().unwrap_or(error);
            if algorithms.is_empty() {
                return Err(error);
            }
            first_error = Some(error);
        }
    }

    async fn handshake(
        account: &Account,
        expected: &Arc<ExpectedKeys>,
        algorithms: &[Algorithm],
        timeout: Duration,
    ) -> anyhow::Result<Self> {
        let stream = TcpStream::connect((&*account.host, account.port)).await?.into_std()?;
        stream.set_nodelay(true)?;
        let socket = Socket(stream.try_clone()?);
        let mut config = Config::default();
        config.window_size = WINDOW_BYTES;
        config.maximum_packet_size = PACKET_BYTES;
        config.keepalive_interval = Some(timeout);
        config.preferred.kex.to_mut().extend(MORE_KEY_EXCHANGES);
        config.preferred.key = algorithms.to_vec().into();
        config.preferred.cipher = CIPHERS.into();
        let last_data = Arc::new(Mutex::new(Instant::now()));
        let events = Events { expected: expected.clone(), last_data: last_data.clone() };
        let stream = TcpStream::from_std(stream)?;
        let handle = client::connect_stream(config.into(), stream, events).await?;
        Ok(Self { handle, last_data, socket })
    }

    pub async fn start_sftp(&self) -> anyhow::Result<ChannelStream<Msg>> {
        let mut channel = self.handle.channel_open_session().await?;
        channel.request_subsystem(true, "sftp").await?;
        loop {
            match channel.wait().await.context("the server closed the connection")? {
                ChannelMsg::Success => return Ok(channel.into_stream()),
                ChannelMsg::Failure => bail!("the server does not offer SFTP to this user"),
                other => {
                    ensure!(!matches!(other, ChannelMsg::Close), "the server closed the channel")
                }
            }
        }
    }

    /// When the server last sent a part of any answer.
    pub fn last_data(&self) -> Instant {
        *self.last_data.lock().expect("no holder panics")
    }

    pub fn close(&self) {
        self.socket.close();
    }
}

impl Socket {
    fn close(&self) {
        // An error only means that it is closed already.
        let _ = self.0.shutdown(Shutdown::Both);
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.close();
    }
}

impl client::Handler for Events {
    type Error = anyhow::Error;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> anyhow::Result<bool> {
        let PublicKeyOrCertificate::PublicKey { key, .. } = shown else { return Ok(false) };
        self.expected.verify(key).map_err(|error| WrongKey(key.algorithm(), error.to_string()))?;
        Ok(true)
    }

    async fn data(
        &mut self,
        _: ChannelId,
        _: &[u8],
        _: &mut client::Session,
    ) -> anyhow::Result<()> {
        *self.last_data.lock().expect("no holder panics") = Instant::now();
        Ok(())
    }
}
