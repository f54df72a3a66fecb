//! The requests of one SFTP session. Paths are URLs, and any number of requests can be in flight.

use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Context;
use futures::StreamExt;
use futures::stream::FuturesOrdered;
use russh_sftp::client::error::Error;
use russh_sftp::client::{Config, RawSftpSession};
use russh_sftp::extensions::LIMITS;
use russh_sftp::protocol::{
    File, FileAttributes, Name, OpenFlags, SftpHandle, SftpString, StatusCode,
};
use tokio::time::{Instant, timeout_at};

use super::address::server_path;
use super::attributes::Attributes;
use super::options::MAX_TIMEOUT;
use super::transport::Transport;
use crate::source::ErrorCause;
use crate::source::names::{to_path, to_text};
use crate::source::remote::RUNTIME;
use crate::text::{head, printable};

/// Every server must take reads and writes of this size.
const PORTABLE_BYTES: u64 = 32 << 10;
const MIN_READ_BYTES: u64 = 4 << 10;
const MAX_READ_BYTES: u64 = 256 << 10;
/// A server chooses how many names it sends at once.
const MAX_ANSWER_BYTES: u32 = 8 << 20;
/// OpenSSH gives 100 names for each request.
const MAX_PAGES_IN_FLIGHT: usize = 32;
/// A folder's names are held in memory.
const MAX_NAMES: usize = 5_000_000;
const MAX_MESSAGE_BYTES: usize = 200;

/// A connection on which SFTP runs.
pub struct Session {
    sftp: RawSftpSession,
    transport: Transport,
    timeout: Duration,
    /// The most that the server gives for one read.
    read_bytes: AtomicU64,
    /// Why it can no longer be used. All requests in flight fail with this.
    failure: OnceLock<&'static str>,
}

/// An open file or folder. It is closed when it is dropped.
pub struct Handle {
    pub session: Arc<Session>,
    /// Nothing once it is closed.
    id: Option<SftpHandle>,
}

impl Session {
    pub const SILENCE: &str = "the server did not answer within store.timeout";

    pub async fn start(transport: Transport, timeout: Duration) -> anyhow::Result<Self> {
        let config = Config {
            max_packet_len: MAX_ANSWER_BYTES,
            request_timeout_secs: MAX_TIMEOUT.as_secs(),
            ..Config::default()
        };
        let sftp = RawSftpSession::new_with_config(transport.start_sftp().await?, config);
        let version = sftp.init().await.context("the server did not start SFTP")?;
        let read_bytes = match version.extensions.contains_key(LIMITS) {
            true => sftp.limits().await.map_or(0, |limits| limits.max_read_len),
            false => 0,
        };
        let read_bytes = if read_bytes == 0 { PORTABLE_BYTES } else { read_bytes };
        let read_bytes = read_bytes.clamp(MIN_READ_BYTES, MAX_READ_BYTES).into();
        Ok(Self { sftp, transport, timeout, read_bytes, failure: OnceLock::new() })
    }

    pub fn is_usable(&self) -> bool {
        self.failure.get().is_none() && !self.transport.handle.is_closed()
    }

    pub fn read_bytes(&self) -> u64 {
        self.read_bytes.load(Relaxed)
    }

    /// Makes later reads as short as one that the server has cut.
    pub fn limit_reads(&self, bytes: u64) {
        self.read_bytes.fetch_min(bytes.max(MIN_READ_BYTES), Relaxed);
    }

    /// Gives nothing at the end of a file or a folder. On a slow link a request waits behind
    /// others, so it times out only when no answer at all is arriving.
    async fn call<T>(
        &self,
        request: impl Future<Output = Result<T, Error>>,
    ) -> io::Result<Option<T>> {
        let (mut request, mut since) = (pin!(request), Instant::now());
        let reason = loop {
            match timeout_at(since + self.timeout, &mut request).await {
                Ok(Ok(answer)) => return Ok(Some(answer)),
                Ok(Err(Error::Status(status))) => {
                    let cause = match status.status_code {
                        StatusCode::Eof => return Ok(None),
                        StatusCode::NoSuchFile => ErrorCause::Gone,
                        StatusCode::PermissionDenied => ErrorCause::Denied,
                        _ => ErrorCause::Other,
                    };
                    let words = match status.error_message.trim() {
                        "" => status.status_code.to_string(),
                        words => head(words, MAX_MESSAGE_BYTES),
                    };
                    return Err(cause.error(format!("the server answered: {}", printable(&words))));
                }
                Ok(Err(Error::UnexpectedPacket)) => break "the server's answer is not valid SFTP",
                Ok(Err(_)) => break "the connection to the server was lost",
                Err(_) if self.transport.last_data() > since => since = self.transport.last_data(),
                Err(_) => break Self::SILENCE,
            }
        };
        let reason = *self.failure.get_or_init(|| reason);
        self.transport.close();
        Err(io::Error::other(reason))
    }

    async fn ask<T>(&self, request: impl Future<Output = Result<T, Error>>) -> io::Result<T> {
        self.call(request)
            .await?
            .ok_or_else(|| io::Error::other("the server answered: end of file"))
    }

    /// What is at `path`, if anything.
    pub async fn stat(&self, path: &str, follows_link: bool) -> io::Result<Option<Attributes>> {
        let answer = match follows_link {
            true => self.ask(self.sftp.stat(encode(path))).await,
            false => self.ask(self.sftp.lstat(encode(path))).await,
        };
        unless_gone(answer)?.map(|answer| Attributes::required(&answer.attrs)).transpose()
    }

    /// The absolute path on the server, without links. It ends with a slash.
    pub async fn real_path(&self, path: &str) -> io::Result<String> {
        let Name { files, .. } = self.ask(self.sftp.realpath(encode(path))).await?;
        let real = files.first().ok_or_else(|| io::Error::other("the server gave no real path"))?;
        Ok(format!("{}/", decode(&real.filename).trim_end_matches('/')))
    }

    /// The names in a folder, each with its attributes if the server tells them.
    pub async fn read_folder(
        self: &Arc<Self>,
        path: &str,
    ) -> io::Result<Vec<(String, Option<Attributes>)>> {
        let folder = self.hold(self.ask(self.sftp.opendir(encode(path))).await?.handle);
        let (mut pages, mut names) = (FuturesOrdered::new(), Vec::new());
        let decoded = |file: File| (decode(&file.filename), Attributes::of(&file.attrs));
        // Most folders are small, so the number of requests in flight starts low.
        for in_flight in 2.. {
            while pages.len() < MAX_PAGES_IN_FLIGHT.min(in_flight) {
                pages.push_back(self.call(self.sftp.readdir(folder.id())));
            }
            let Some(Name { files, .. }) = pages.next().await.transpose()?.flatten() else { break };
            names.extend(files.into_iter().map(decoded));
            if names.len().max(in_flight) > MAX_NAMES {
                return Err(io::Error::other(format!("it has more than {MAX_NAMES} names")));
            }
        }
        // The other requests may have been served first, by a server that serves several at once.
        while let Some(page) = pages.next().await {
            let files = page.ok().flatten().into_iter().flat_map(|page| page.files);
            names.extend(files.map(decoded));
        }
        names.retain(|(name, _)| !["", ".", ".."].contains(&&**name) && !name.contains('/'));
        Ok(names)
    }

    pub async fn open(self: &Arc<Self>, path: &str) -> io::Result<Handle> {
        let request = self.sftp.open(encode(path), OpenFlags::READ, FileAttributes::empty());
        Ok(self.hold(self.ask(request).await?.handle))
    }

    /// Fails rather than overwrite.
    pub async fn create(
        self: &Arc<Self>,
        path: &str,
        content: &[u8],
        permissions: Option<u32>,
    ) -> io::Result<()> {
        let flags = OpenFlags::WRITE | OpenFlags::CREATE | OpenFlags::EXCLUDE;
        let attributes = FileAttributes { permissions, ..FileAttributes::empty() };
        let mut file =
            self.hold(self.ask(self.sftp.open(encode(path), flags, attributes)).await?.handle);
        for (piece, number) in content.chunks(PORTABLE_BYTES as usize).zip(0..) {
            self.ask(self.sftp.write(file.id(), number * PORTABLE_BYTES, piece.into())).await?;
        }
        // A server in front of a bucket stores the file only now.
        self.ask(self.sftp.close(file.id.take().expect("it is open"))).await.map(drop)
    }

    pub async fn create_folder(&self, path: &str) -> io::Result<()> {
        self.ask(self.sftp.mkdir(encode(path), FileAttributes::empty())).await.map(drop)
    }

    /// The protocol forbids it to overwrite, but some servers do.
    pub async fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.ask(self.sftp.rename(encode(from), encode(to))).await.map(drop)
    }

    pub async fn remove(&self, path: &str) -> io::Result<()> {
        self.ask(self.sftp.remove(encode(path))).await.map(drop)
    }

    fn hold(self: &Arc<Self>, id: SftpHandle) -> Handle {
        Handle { session: self.clone(), id: Some(id) }
    }
}

impl Handle {
    fn id(&self) -> SftpHandle {
        self.id.clone().expect("it is open")
    }

    /// The server may give fewer bytes, and gives none at the end.
    pub async fn read(&self, offset: u64, length: u64) -> io::Result<Vec<u8>> {
        let request = self.session.sftp.read(self.id(), offset, length as u32);
        Ok(self.session.call(request).await?.map(|answer| answer.data).unwrap_or_default())
    }

    pub async fn stat(&self) -> io::Result<Attributes> {
        Attributes::required(&self.session.ask(self.session.sftp.fstat(self.id())).await?.attrs)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if let Some(id) = self.id.take() {
            let session = self.session.clone();
            RUNTIME.spawn(async move { session.call(session.sftp.close(id)).await });
        }
    }
}

pub fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if ErrorCause::of(&error) == ErrorCause::Gone => Ok(None),
        other => other.map(Some),
    }
}

fn encode(url: &str) -> Vec<u8> {
    to_path(server_path(url)).into_os_string().into_vec()
}

fn decode(name: &SftpString) -> String {
    to_text(AsRef::<Path>::as_ref(name)).into()
}
