//! Administrative requests through librdkafka's C interface.
//!
//! Its Rust wrapper drops the broker's reason for rejecting a topic, which only the broker knows.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr::{self, NonNull};
use std::slice;

use rdkafka::bindings::{self as c, rd_kafka_admin_op_t as Request};
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode as Code;

use super::context::{Context, TIMEOUT};

const TIMEOUT_MS: c_int = TIMEOUT.as_millis() as c_int;

/// The broker's reason for rejecting an admin request.
#[derive(Debug, Clone)]
pub struct AdminError {
    pub code: Code,
    pub reason: String,
}

/// A request to create a topic.
#[derive(Clone)]
pub struct NewTopic {
    pub name: String,
    /// Where this or `replicas` is not set, the broker's default applies.
    pub partitions: Option<u16>,
    pub replicas: Option<u16>,
    pub settings: Vec<(String, String)>,
}

/// Gives an outcome for each topic, in their order. Their names must differ. With `validate_only`,
/// the broker only says whether it would create them.
pub fn create_topics(
    client: &Client<Context>,
    topics: &[NewTopic],
    validate_only: bool,
) -> Result<Vec<Result<(), AdminError>>, AdminError> {
    let owned = topics.iter().map(new_topic).collect::<Result<Vec<_>, _>>()?;
    let mut all = Vec::from_iter(owned.iter().map(Owned::as_ptr));
    // SAFETY: the client and the topics are alive, and an error text of size 0 is never written.
    // All that is read from the answer belongs to `event`.
    unsafe {
        let event = ask(client, Request::RD_KAFKA_ADMIN_OP_CREATETOPICS, |options, queue| {
            let validate_only = validate_only.into();
            c::rd_kafka_AdminOptions_set_validate_only(options, validate_only, ptr::null_mut(), 0);
            c::rd_kafka_AdminOptions_set_operation_timeout(options, TIMEOUT_MS, ptr::null_mut(), 0);
            c::rd_kafka_CreateTopics(
                client.native_ptr(),
                all.as_mut_ptr(),
                all.len(),
                options,
                queue,
            );
        })?;
        let result = c::rd_kafka_event_CreateTopics_result(event.as_ptr());
        outcomes(topics.len(), |count| {
            c::rd_kafka_CreateTopics_result_topics(result, count).cast_const()
        })
    }
}

fn new_topic(topic: &NewTopic) -> Result<Owned<c::rd_kafka_NewTopic_t>, AdminError> {
    let name = c_string(&topic.name)?;
    let [partitions, replicas] =
        [topic.partitions, topic.replicas].map(|count| count.map_or(-1, c_int::from));
    // SAFETY: each call copies its strings, and an error text of size 0 is never written.
    unsafe {
        let new = c::rd_kafka_NewTopic_new(name.as_ptr(), partitions, replicas, ptr::null_mut(), 0);
        let new = Owned::new(new, c::rd_kafka_NewTopic_destroy).ok_or(Code::InvalidArgument)?;
        for (name, value) in &topic.settings {
            let (name, value) = (c_string(name)?, c_string(value)?);
            c::rd_kafka_NewTopic_set_config(new.as_ptr(), name.as_ptr(), value.as_ptr());
        }
        Ok(new)
    }
}

/// Raises a topic's number of partitions to `total`.
pub fn add_partitions(client: &Client<Context>, topic: &str, total: u16) -> Result<(), AdminError> {
    let name = c_string(topic)?;
    // SAFETY: as in `create_topics`.
    unsafe {
        let new = c::rd_kafka_NewPartitions_new(name.as_ptr(), total.into(), ptr::null_mut(), 0);
        let new =
            Owned::new(new, c::rd_kafka_NewPartitions_destroy).ok_or(Code::InvalidArgument)?;
        let event = ask(client, Request::RD_KAFKA_ADMIN_OP_CREATEPARTITIONS, |options, queue| {
            c::rd_kafka_AdminOptions_set_operation_timeout(options, TIMEOUT_MS, ptr::null_mut(), 0);
            c::rd_kafka_CreatePartitions(client.native_ptr(), &mut new.as_ptr(), 1, options, queue);
        })?;
        let result = c::rd_kafka_event_CreatePartitions_result(event.as_ptr());
        outcomes(1, |count| c::rd_kafka_CreatePartitions_result_topics(result, count).cast_const())?
            .remove(0)
    }
}

fn c_string(text: &str) -> Result<CString, AdminError> {
    CString::new(text).map_err(|_| Code::InvalidArgument.into())
}

/// Waits for the answer to the request that `send` sends.
pub fn ask(
    client: &Client<Context>,
    request: Request,
    send: impl FnOnce(*mut c::rd_kafka_AdminOptions_t, *mut c::rd_kafka_queue_t),
) -> Result<Owned<c::rd_kafka_event_t>, AdminError> {
    // SAFETY: the client is alive, and each object is destroyed once, by its `Owned`. An answer
    // that comes after its queue is gone is dropped.
    unsafe {
        let options = c::rd_kafka_AdminOptions_new(client.native_ptr(), request);
        let options =
            Owned::new(options, c::rd_kafka_AdminOptions_destroy).ok_or(Code::InvalidArgument)?;
        let no_text = ptr::null_mut();
        c::rd_kafka_AdminOptions_set_request_timeout(options.as_ptr(), TIMEOUT_MS, no_text, 0);
        let queue = c::rd_kafka_queue_new(client.native_ptr());
        let queue = Owned::new(queue, c::rd_kafka_queue_destroy).ok_or(Code::InvalidArgument)?;
        send(options.as_ptr(), queue.as_ptr());
        let event = c::rd_kafka_queue_poll(queue.as_ptr(), TIMEOUT_MS);
        let event = Owned::new(event, c::rd_kafka_event_destroy).ok_or(Code::OperationTimedOut)?;
        let code = c::rd_kafka_event_error(event.as_ptr()).into();
        check(code, c::rd_kafka_event_error_string(event.as_ptr()))?;
        Ok(event)
    }
}

/// librdkafka gives them in the order of the request, and refuses an answer with other topics.
///
/// # Safety
/// `results` is fit for `copy`, and its items are alive.
unsafe fn outcomes(
    count: usize,
    results: impl FnOnce(&mut usize) -> *const *const c::rd_kafka_topic_result_t,
) -> Result<Vec<Result<(), AdminError>>, AdminError> {
    // SAFETY: the caller vouches for it.
    unsafe {
        let results = copy(results).filter(|all| all.len() == count).ok_or(Code::BadMessage)?;
        let outcome = |result: *const c::rd_kafka_topic_result_t| {
            if result.is_null() {
                return Err(Code::BadMessage.into());
            }
            let code = c::rd_kafka_topic_result_error(result).into();
            check(code, c::rd_kafka_topic_result_error_string(result))
        };
        Ok(results.into_iter().map(outcome).collect())
    }
}

/// # Safety
/// `reason` is null or a live string.
unsafe fn check(code: Code, reason: *const c_char) -> Result<(), AdminError> {
    if code == Code::NoError {
        return Ok(());
    }
    if reason.is_null() {
        return Err(code.into());
    }
    // SAFETY: the caller vouches for it.
    let reason = unsafe { CStr::from_ptr(reason) }.to_string_lossy().into_owned();
    Err(AdminError { code, reason })
}

impl From<Code> for AdminError {
    fn from(code: Code) -> Self {
        Self { code, reason: code.to_string() }
    }
}

/// # Safety
/// `array` returns null, or a live array whose length it stores.
pub unsafe fn copy<T: Copy>(array: impl FnOnce(&mut usize) -> *const T) -> Option<Vec<T>> {
    let mut count = 0;
    let start = array(&mut count);
    // SAFETY: the caller vouches for it.
    (!start.is_null()).then(|| unsafe { slice::from_raw_parts(start, count) }.to_vec())
}

/// An object of librdkafka's, with the function that destroys it.
pub struct Owned<T>(NonNull<T>, unsafe extern "C" fn(*mut T));

impl<T> Owned<T> {
    /// # Safety
    /// `object` is null, or nobody else's and fit for `destroy`.
    pub unsafe fn new(object: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Option<Self> {
        Some(Self(NonNull::new(object)?, destroy))
    }

    pub fn as_ptr(&self) -> *mut T {
        self.0.as_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: `new` demands it.
        unsafe { self.1(self.as_ptr()) }
    }
}
