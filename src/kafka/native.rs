//! The two calls for producing that librdkafka's Rust wrapper lacks.
#![allow(unsafe_code)]

use std::ffi::{CString, c_int, c_void};
use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::time::Duration;

use rdkafka::bindings as c;
use rdkafka::client::Client;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};

use super::Outgoing;
use super::client::Context;

/// A reference to a topic. It borrows the client, which must outlive it.
pub struct TopicHandle<'a>(NonNull<c::rd_kafka_topic_t>, PhantomData<&'a Client<Context>>);

impl<'a> TopicHandle<'a> {
    pub fn new(client: &'a Client<Context>, name: &str) -> KafkaResult<Self> {
        let name = CString::new(name)?;
        // SAFETY: the client is alive, the name is copied, and null asks for the default settings.
        let topic =
            unsafe { c::rd_kafka_topic_new(client.native_ptr(), name.as_ptr(), ptr::null_mut()) };
        let topic = NonNull::new(topic).ok_or(KafkaError::MessageProduction(Code::InvalidTopic))?;
        Ok(Self(topic, PhantomData))
    }

    /// Queues as many of the first messages as there is room for, and says how many. It spares a
    /// lookup and a lock for each, compared with `send`.
    pub fn produce(&self, partition: Option<i32>, messages: &[Outgoing]) -> KafkaResult<usize> {
        let parts = |bytes: Option<&[u8]>| {
            bytes.map_or((ptr::null_mut(), 0), |bytes| (bytes.as_ptr() as *mut c_void, bytes.len()))
        };
        let native = |message: &Outgoing| {
            let ((key, key_len), (payload, len)) = (parts(message.key), parts(message.value));
            let err = c::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR;
            c::rd_kafka_message_t {
                err,
                rkt: ptr::null_mut(),
                partition: 0,
                payload,
                len,
                key,
                key_len,
                offset: 0,
                _private: ptr::null_mut(),
            }
        };
        let mut batch: Vec<_> = messages.iter().take(c_int::MAX as usize).map(native).collect();
        // SAFETY: `batch` has the stated length, and points into `messages`, which outlives the
        // call. With F_COPY, librdkafka only reads those bytes and keeps no pointer to them.
        let queued = unsafe {
            c::rd_kafka_produce_batch(
                self.0.as_ptr(),
                partition.unwrap_or(-1),
                c::RD_KAFKA_MSG_F_COPY,
                batch.as_mut_ptr(),
                batch.len() as c_int,
            )
        } as usize;
        if queued == batch.len() {
            return Ok(queued);
        }
        // A full queue refuses all the rest. Any other refusal would leave a gap.
        let mut outcomes = batch.iter().map(|message| Code::from(message.err));
        match outcomes.find(|code| !matches!(code, Code::NoError | Code::QueueFull)) {
            Some(code) => Err(KafkaError::MessageProduction(code)),
            None => Ok(queued),
        }
    }
}

impl Drop for TopicHandle<'_> {
    fn drop(&mut self) {
        // SAFETY: this gives back the one reference that `new` took, while the client is alive.
        unsafe { c::rd_kafka_topic_destroy(self.0.as_ptr()) }
    }
}

/// Returns as soon as every message is acknowledged, where the wrapper waits in steps of 100 ms.
/// Another thread must be polling the client.
pub fn flush(client: &Client<Context>, timeout: Duration) -> KafkaResult<()> {
    // SAFETY: the client is alive, and the call is safe from any thread.
    match unsafe { c::rd_kafka_flush(client.native_ptr(), timeout.as_millis() as c_int) }.into() {
        Code::NoError => Ok(()),
        code => Err(KafkaError::Flush(code)),
    }
}
