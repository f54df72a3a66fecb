//! The calls for producing that librdkafka's Rust wrapper lacks.
#![allow(unsafe_code)]

use std::ffi::{CString, c_int, c_void};
use std::marker::PhantomData;
use std::num::NonZero;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::time::Duration;

use rdkafka::bindings as c;
use rdkafka::client::Client;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::{IntoOpaque, Message as _};

use crate::kafka::Operation;
use crate::kafka::client::Context;
use crate::record::{Batch, Message, Span};

/// Goes with a message until its delivery report, and keeps the batch that holds its value alive.
/// An empty one has librdkafka copy the value instead.
#[derive(Clone, Default)]
pub struct Loan(pub Option<Arc<Batch>>);

impl IntoOpaque for Loan {
    fn into_ptr(self) -> *mut c_void {
        self.0.map_or(ptr::null_mut(), Arc::into_ptr)
    }

    unsafe fn from_ptr(pointer: *mut c_void) -> Self {
        // SAFETY: the caller vouches that `into_ptr` made the pointer, and that it is used once.
        Self((!pointer.is_null()).then(|| unsafe { Arc::from_ptr(pointer) }))
    }
}

impl ProducerContext for Context {
    type DeliveryOpaque = Loan;

    fn delivery(&self, result: &DeliveryResult<'_>, _: Loan) {
        // A purge only follows from some other failure.
        let is_cause = |error: &KafkaError| {
            !matches!(error.rdkafka_error_code(), Some(Code::PurgeQueue | Code::PurgeInflight))
        };
        if let Err((error, message)) = result
            && is_cause(error)
        {
            let operation = Operation::Write(message.topic());
            self.delivery_error.get_or_init(|| self.explain(operation, error));
        }
    }
}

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

    /// The Java client's partition for `key`, out of `count`.
    pub fn usual_partition(&self, key: &[u8], count: NonZero<u16>) -> i32 {
        let (topic, count, unused) = (self.0.as_ptr(), count.get().into(), ptr::null_mut());
        // SAFETY: the call only reads `key`, and divides by a count that is not zero.
        unsafe {
            c::rd_kafka_msg_partitioner_murmur2(
                topic,
                key.as_ptr().cast(),
                key.len(),
                count,
                unused,
                unused,
            )
        }
    }

    /// Queues as many of the first messages as there is room for, and says how many. It spares a
    /// lookup and a lock for each, compared with `send`, and a copy too if it `lends` the batch.
    pub fn produce(
        &self,
        partition: Option<i32>,
        batch: &Arc<Batch>,
        messages: &[Message],
        lends: bool,
    ) -> KafkaResult<usize> {
        let loan = Loan(lends.then(|| batch.clone()));
        let parts = |span: Span| {
            let bytes = batch.slice(span);
            (bytes.as_ptr() as *mut c_void, bytes.len())
        };
        let native = |message: &Message| {
            let (key, key_len) = message.key.map_or((ptr::null_mut(), 0), parts);
            let (payload, len) = parts(message.value);
            c::rd_kafka_message_t {
                err: c::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR,
                rkt: ptr::null_mut(),
                partition: 0,
                payload,
                len,
                key,
                key_len,
                offset: 0,
                _private: loan.clone().into_ptr(),
            }
        };
        let mut natives: Vec<_> = messages.iter().take(c_int::MAX as usize).map(native).collect();
        // SAFETY: `natives` has the stated length and points into `batch`, which librdkafka only
        // reads. It copies keys, and under F_COPY values, during the call. Otherwise it reads a
        // value until that message's delivery report, which is what ends the message's loan.
        let queued = unsafe {
            c::rd_kafka_produce_batch(
                self.0.as_ptr(),
                partition.unwrap_or(-1),
                if lends { 0 } else { c::RD_KAFKA_MSG_F_COPY },
                natives.as_mut_ptr(),
                natives.len() as c_int,
            )
        } as usize;
        let mut outcome = Ok(queued);
        if queued < natives.len() {
            for refused in natives.iter().filter(|native| Code::from(native.err) != Code::NoError) {
                // SAFETY: a message that was not queued gets no delivery report.
                drop(unsafe { Loan::from_ptr(refused._private) });
                // A full queue refuses all the rest. Any other refusal would leave a gap.
                if Code::from(refused.err) != Code::QueueFull {
                    outcome = outcome.and(Err(KafkaError::MessageProduction(refused.err.into())));
                }
            }
        }
        outcome
    }
}

impl Drop for TopicHandle<'_> {
    fn drop(&mut self) {
        // SAFETY: this gives back the one reference that `new` took, while the client is alive.
        unsafe { c::rd_kafka_topic_destroy(self.0.as_ptr()) }
    }
}

/// Has batches go without lingering, for this long or until no message is left. The wrapper's
/// `flush` does not, and waits in steps of 100 ms.
pub fn hurry(client: &Client<Context>, duration: Duration) {
    // SAFETY: the client is alive, and the call is safe from any thread.
    unsafe { c::rd_kafka_flush(client.native_ptr(), duration.as_millis() as c_int) };
}
