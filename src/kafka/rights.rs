//! Asks the brokers what the user may do, which takes no right and changes nothing.
//!
//! librdkafka's Rust wrapper lacks these requests.
#![allow(unsafe_code)]

use std::ffi::{CString, c_int};
use std::ptr::NonNull;
use std::slice;

use rdkafka::bindings::{
    self as c, rd_kafka_AclOperation_t as Operation, rd_kafka_admin_op_t as Request,
};
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode as Code;

use super::Task;
use super::client::{Context, TIMEOUT};

/// Whether the user has the right to read, write or join. Nothing if the brokers do not say.
pub fn allows(client: &Client<Context>, task: Task) -> Option<bool> {
    const READ: Operation = Operation::RD_KAFKA_ACL_OPERATION_READ;
    const WRITE: Operation = Operation::RD_KAFKA_ACL_OPERATION_WRITE;
    let (allowed, needed) = match task {
        Task::Read(topic) => (on_topic(client, topic)?, READ),
        Task::Write(topic) => (on_topic(client, topic)?, WRITE),
        Task::Join(group) => (on_group(client, group)?, READ),
        _ => return None,
    };
    Some(allowed.contains(&needed))
}

fn on_topic(client: &Client<Context>, topic: &str) -> Option<Vec<Operation>> {
    let topic = CString::new(topic).ok()?;
    // SAFETY: the client is alive, and the request copies the name. All that is read from the
    // answer belongs to `event`, which lives to the end of the block.
    unsafe {
        let names = c::rd_kafka_TopicCollection_of_topic_names(&mut topic.as_ptr(), 1);
        let names = Owned::new(names, c::rd_kafka_TopicCollection_destroy)?;
        let event = ask(client, Request::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS, |options, queue| {
            c::rd_kafka_DescribeTopics(client.native_ptr(), names.as_ptr(), options, queue);
        })?;
        let result = c::rd_kafka_event_DescribeTopics_result(event.as_ptr());
        let found =
            *copy(|count| c::rd_kafka_DescribeTopics_result_topics(result, count).cast_const())?
                .first()?;
        unless_denied(c::rd_kafka_TopicDescription_error(found), |count| {
            c::rd_kafka_TopicDescription_authorized_operations(found, count)
        })
    }
}

fn on_group(client: &Client<Context>, group: &str) -> Option<Vec<Operation>> {
    const REQUEST: Request = Request::RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS;
    let group = CString::new(group).ok()?;
    // SAFETY: as for a topic.
    unsafe {
        let event = ask(client, REQUEST, |options, queue| {
            let names = &mut group.as_ptr();
            c::rd_kafka_DescribeConsumerGroups(client.native_ptr(), names, 1, options, queue);
        })?;
        let result = c::rd_kafka_event_DescribeConsumerGroups_result(event.as_ptr());
        let groups = copy(|count| {
            c::rd_kafka_DescribeConsumerGroups_result_groups(result, count).cast_const()
        })?;
        let found = *groups.first()?;
        unless_denied(c::rd_kafka_ConsumerGroupDescription_error(found), |count| {
            c::rd_kafka_ConsumerGroupDescription_authorized_operations(found, count)
        })
    }
}

/// Waits for the answer to what `send` sends, and gives it unless it is an error.
fn ask(
    client: &Client<Context>,
    request: Request,
    send: impl FnOnce(*const c::rd_kafka_AdminOptions_t, *mut c::rd_kafka_queue_t),
) -> Option<Owned<c::rd_kafka_event_t>> {
    // SAFETY: the client is alive, and each object is destroyed once, by its `Owned`. Setting the
    // flag cannot fail for these requests. An answer that comes after its queue is gone is dropped.
    unsafe {
        let options = c::rd_kafka_AdminOptions_new(client.native_ptr(), request);
        let options = Owned::new(options, c::rd_kafka_AdminOptions_destroy)?;
        c::rd_kafka_AdminOptions_set_include_authorized_operations(options.as_ptr(), 1);
        let queue =
            Owned::new(c::rd_kafka_queue_new(client.native_ptr()), c::rd_kafka_queue_destroy)?;
        send(options.as_ptr(), queue.as_ptr());
        let event = c::rd_kafka_queue_poll(queue.as_ptr(), TIMEOUT.as_millis() as c_int);
        Owned::new(event, c::rd_kafka_event_destroy)
            .filter(|event| c::rd_kafka_event_error(event.as_ptr()) as c_int == 0)
    }
}

/// A user who may not even describe a resource has no rights on it.
///
/// # Safety
/// `error` is null or alive, and `operations` is fit for `copy`.
unsafe fn unless_denied(
    error: *const c::rd_kafka_error_t,
    operations: impl FnOnce(&mut usize) -> *const Operation,
) -> Option<Vec<Operation>> {
    // SAFETY: the caller vouches for both. A null error has the code of success.
    match unsafe { c::rd_kafka_error_code(error) }.into() {
        Code::NoError => unsafe { copy(operations) },
        Code::TopicAuthorizationFailed | Code::GroupAuthorizationFailed => Some(Vec::new()),
        _ => None,
    }
}

/// # Safety
/// `array` returns null, or a live array whose length it stores.
unsafe fn copy<T: Copy>(array: impl FnOnce(&mut usize) -> *const T) -> Option<Vec<T>> {
    let mut count = 0;
    let start = array(&mut count);
    // SAFETY: the caller vouches for it.
    (!start.is_null()).then(|| unsafe { slice::from_raw_parts(start, count) }.to_vec())
}

/// An object of librdkafka's, with the function that destroys it.
struct Owned<T>(NonNull<T>, unsafe extern "C" fn(*mut T));

impl<T> Owned<T> {
    /// # Safety
    /// `object` is null, or nobody else's and fit for `destroy`.
    unsafe fn new(object: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Option<Self> {
        Some(Self(NonNull::new(object)?, destroy))
    }

    fn as_ptr(&self) -> *mut T {
        self.0.as_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: `new` demands it.
        unsafe { self.1(self.as_ptr()) }
    }
}
