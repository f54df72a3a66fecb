//! Asks the brokers what the user may do, which needs no ACL and changes nothing.
//!
//! librdkafka's Rust wrapper lacks these requests.
#![allow(unsafe_code)]

use std::ffi::CString;

use rdkafka::bindings::{
    self as c, rd_kafka_AclOperation_t as AclOperation, rd_kafka_admin_op_t as Request,
};
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode as Code;

use super::admin_api::{Owned, ask, copy};
use super::context::Context;
use crate::kafka::Operation;

/// Whether the user is allowed to read, write or join. Nothing if the brokers do not say.
pub fn allows(client: &Client<Context>, operation: Operation) -> Option<bool> {
    const READ: AclOperation = AclOperation::RD_KAFKA_ACL_OPERATION_READ;
    const WRITE: AclOperation = AclOperation::RD_KAFKA_ACL_OPERATION_WRITE;
    let (allowed, needed) = match operation {
        Operation::Read(topic) => (on_topic(client, topic)?, READ),
        Operation::Write(topic) => (on_topic(client, topic)?, WRITE),
        Operation::Join(group) => (on_group(client, group)?, READ),
        _ => return None,
    };
    Some(allowed.contains(&needed))
}

fn on_topic(client: &Client<Context>, topic: &str) -> Option<Vec<AclOperation>> {
    const REQUEST: Request = Request::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS;
    let topic = CString::new(topic).ok()?;
    // SAFETY: the client is alive, and the request copies the name. All that is read from the
    // answer belongs to `event`, which lives to the end of the block.
    unsafe {
        let names = c::rd_kafka_TopicCollection_of_topic_names(&mut topic.as_ptr(), 1);
        let names = Owned::new(names, c::rd_kafka_TopicCollection_destroy)?;
        let event = describe(client, REQUEST, |options, queue| {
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

fn on_group(client: &Client<Context>, group: &str) -> Option<Vec<AclOperation>> {
    const REQUEST: Request = Request::RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS;
    let group = CString::new(group).ok()?;
    // SAFETY: as for a topic.
    unsafe {
        let event = describe(client, REQUEST, |options, queue| {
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

/// Sends a request for a description that includes the allowed operations.
fn describe(
    client: &Client<Context>,
    request: Request,
    send: impl FnOnce(*const c::rd_kafka_AdminOptions_t, *mut c::rd_kafka_queue_t),
) -> Option<Owned<c::rd_kafka_event_t>> {
    let answer = ask(client, request, |options, queue| {
        // SAFETY: the options are alive. Setting the flag cannot fail for these requests.
        unsafe { c::rd_kafka_AdminOptions_set_include_authorized_operations(options, 1) };
        send(options, queue);
    });
    answer.ok()
}

/// A user who may not even describe a resource may do nothing with it.
///
/// # Safety
/// `error` is null or alive, and `operations` is fit for `copy`.
unsafe fn unless_denied(
    error: *const c::rd_kafka_error_t,
    operations: impl FnOnce(&mut usize) -> *const AclOperation,
) -> Option<Vec<AclOperation>> {
    // SAFETY: the caller vouches for both. A null error has the code of success.
    match unsafe { c::rd_kafka_error_code(error) }.into() {
        Code::NoError => unsafe { copy(operations) },
        Code::TopicAuthorizationFailed | Code::GroupAuthorizationFailed => Some(Vec::new()),
        _ => None,
    }
}
