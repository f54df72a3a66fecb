//! The length and the header around each request and response, and the choice of its version.

use std::ops::{Range, RangeInclusive};

use anyhow::{Context, Result, ensure};
use bytes::{Buf, BufMut, Bytes, BytesMut};
use kafka_protocol::messages::{ApiKey, ApiVersionsResponse, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::buf::ByteBuf;
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, StrBytes};
use tokio::io::{AsyncRead, AsyncReadExt};

/// The largest answer is the metadata of a pipeline's topics. This holds 50,000 partitions.
const MAX_RESPONSE_BYTES: u32 = 4 << 20;
/// The limit for the elements of one array in an answer, and for the bytes of one field.
const MAX_FIELD_LENGTH: usize = 64 << 10;

/// The part of a request that is needed to read its answer.
#[derive(Debug, Clone, Copy)]
pub struct Sent {
    pub correlation_id: i32,
    pub version: i16,
}

/// A broker that has none of the versions of a request that tailsift speaks.
#[derive(Debug, thiserror::Error)]
#[error("the broker is too old or too new for tailsift's {0:?} request")]
pub struct UnsupportedVersion(ApiKey);

/// The writer of one connection's requests.
pub struct RequestWriter {
    client_id: StrBytes,
    /// What the broker supports. It is empty until the broker has said so.
    pub supported: ApiVersionsResponse,
    next_correlation_id: i32,
}

impl RequestWriter {
    pub fn new(client_id: StrBytes) -> Self {
        Self { client_id, supported: ApiVersionsResponse::default(), next_correlation_id: 0 }
    }

    /// The newest of `ours` that the broker supports.
    pub fn version(
        &self,
        key: ApiKey,
        ours: RangeInclusive<i16>,
    ) -> Result<i16, UnsupportedVersion> {
        let theirs = self.supported.api_keys.iter().find(|api| api.api_key == key as i16);
        let theirs = theirs.map(|api| api.min_version..=api.max_version);
        let shared = theirs.and_then(|theirs| ours.rev().find(|version| theirs.contains(version)));
        shared.ok_or(UnsupportedVersion(key))
    }

    pub fn encode(
        &mut self,
        key: ApiKey,
        versions: RangeInclusive<i16>,
        request: &impl Encodable,
    ) -> Result<(BytesMut, Sent)> {
        self.encode_as(key, self.version(key, versions)?, request)
    }

    pub fn encode_as(
        &mut self,
        key: ApiKey,
        version: i16,
        request: &impl Encodable,
    ) -> Result<(BytesMut, Sent)> {
        let header_version = key.request_header_version(version);
        let correlation_id = self.next_correlation_id;
        self.next_correlation_id = correlation_id.wrapping_add(1) & i32::MAX;
        let header = RequestHeader::default()
            .with_request_api_key(key as i16)
            .with_request_api_version(version)
            .with_correlation_id(correlation_id)
            .with_client_id(Some(self.client_id.clone()));
        let size = header.compute_size(header_version)? + request.compute_size(version)?;
        let mut frame = BytesMut::with_capacity(size_of::<i32>() + size);
        frame.put_i32(size.try_into()?);
        header.encode(&mut frame, header_version)?;
        request.encode(&mut frame, version)?;
        Ok((frame, Sent { correlation_id, version }))
    }
}

pub async fn read_frame(stream: &mut (impl AsyncRead + Unpin)) -> Result<Bytes> {
    let size = stream.read_u32().await.context("Disconnected")?;
    ensure!(size <= MAX_RESPONSE_BYTES, "Invalid response size {size}");
    let mut frame = vec![0; size as usize];
    stream.read_exact(&mut frame).await.context("Disconnected")?;
    Ok(frame.into())
}

/// Reads the answer to `sent`.
pub fn decode<R: Decodable + HeaderVersion>(frame: Bytes, sent: Sent) -> Result<R> {
    let mut frame = Window(frame);
    let mut decode = || {
        let header = ResponseHeader::decode(&mut frame, R::header_version(sent.version))?;
        ensure!(header.correlation_id == sent.correlation_id, "it is for another request");
        R::decode(&mut frame, sent.version)
    };
    decode().context("the broker's answer is malformed")
}

/// A frame that shows only its next `MAX_FIELD_LENGTH` bytes.
///
/// The decoder reserves room for an array if the remaining bytes are as many as its elements. An
/// element takes a hundred bytes of memory, so one false count could reserve a hundred frames.
struct Window(Bytes);

impl Buf for Window {
    fn remaining(&self) -> usize {
        self.0.len().min(MAX_FIELD_LENGTH)
    }

    fn chunk(&self) -> &[u8] {
        &self.0[..self.remaining()]
    }

    fn advance(&mut self, count: usize) {
        self.0.advance(count);
    }
}

impl ByteBuf for Window {
    fn peek_bytes(&mut self, range: Range<usize>) -> Bytes {
        self.0.slice(range)
    }

    fn get_bytes(&mut self, size: usize) -> Bytes {
        self.0.split_to(size)
    }
}
