//! Asks the brokers for a topic's id and its configuration.
//!
//! The `rdkafka` crate does not wrap the first call, and offers the second only on a client of its
//! own, with more threads and connections.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_int};

use gale_operator::Fault;
use rdkafka::bindings::{
    self, rd_kafka_AdminOptions_t, rd_kafka_ResourceType_t, rd_kafka_admin_op_t, rd_kafka_event_t,
    rd_kafka_queue_t, rd_kafka_t,
};
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode as Code;

use crate::client::{self, Context, REQUEST_TIMEOUT, text};
use crate::identity::TopicIdentity;

/// The identity of the topic that has this name now.
pub fn identity<T: Send + Sync>(
    client: &Client<Context<T>>,
    topic: &str,
) -> Result<TopicIdentity, Fault> {
    let (native, (leader, name)) = (client.native_ptr(), leader_and_name(client, topic)?);
    // SAFETY: the client is alive. The request copies its arguments, and all that is read from the
    // reply is copied before the reply is dropped.
    let found = unsafe {
        let topics = bindings::rd_kafka_TopicCollection_of_topic_names(&mut name.as_ptr(), 1);
        let reply = ask(native, leader, |options, queue| {
            bindings::rd_kafka_DescribeTopics(native, topics, options, queue);
        });
        bindings::rd_kafka_TopicCollection_destroy(topics);
        reply.and_then(|reply| {
            let (result, mut count) = (bindings::rd_kafka_event_DescribeTopics_result(reply.0), 0);
            let all = bindings::rd_kafka_DescribeTopics_result_topics(result, &mut count);
            let &topic = items(all, count).first().ok_or(Code::UnknownTopicOrPartition)?;
            let error = bindings::rd_kafka_TopicDescription_error(topic);
            if !error.is_null() {
                check(bindings::rd_kafka_error_code(error).into())?;
            }
            let id = bindings::rd_kafka_TopicDescription_topic_id(topic);
            let high = bindings::rd_kafka_Uuid_most_significant_bits(id).cast_unsigned();
            let low = bindings::rd_kafka_Uuid_least_significant_bits(id).cast_unsigned();
            // The reply has just brought the cluster's id up to date.
            let owned = bindings::rd_kafka_clusterid(native, 0);
            let cluster = text(owned);
            bindings::rd_kafka_mem_free(native, owned.cast());
            Ok(TopicIdentity::new(&cluster, u128::from(high) << 64 | u128::from(low)))
        })
    };
    found.map_err(|code| client.context().retry(&format!("find the id of `{topic}`"), code))
}

/// The topic's configuration. It is empty if this user may not see it, or if the brokers do not
/// support the request.
pub fn config<T: Send + Sync>(
    client: &Client<Context<T>>,
    topic: &str,
) -> Result<BTreeMap<String, String>, Fault> {
    let (native, (leader, name)) = (client.native_ptr(), leader_and_name(client, topic)?);
    // SAFETY: as in `identity`.
    let found = unsafe {
        let kind = rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC;
        let mut wanted = bindings::rd_kafka_ConfigResource_new(kind, name.as_ptr());
        let reply = ask(native, leader, |options, queue| {
            bindings::rd_kafka_DescribeConfigs(native, &mut wanted, 1, options, queue);
        });
        bindings::rd_kafka_ConfigResource_destroy(wanted);
        reply.and_then(|reply| {
            let (result, mut count) = (bindings::rd_kafka_event_DescribeConfigs_result(reply.0), 0);
            let all = bindings::rd_kafka_DescribeConfigs_result_resources(result, &mut count);
            let &topic = items(all, count).first().ok_or(Code::UnknownTopicOrPartition)?;
            check(bindings::rd_kafka_ConfigResource_error(topic).into())?;
            let entries = bindings::rd_kafka_ConfigResource_configs(topic, &mut count);
            let pairs = items(entries, count).iter().map(|&entry| {
                let name = text(bindings::rd_kafka_ConfigEntry_name(entry));
                (name, text(bindings::rd_kafka_ConfigEntry_value(entry)))
            });
            Ok(pairs.collect())
        })
    };
    match found {
        Err(
            Code::TopicAuthorizationFailed
            | Code::ClusterAuthorizationFailed
            | Code::UnsupportedFeature
            | Code::UnsupportedVersion,
        ) => Ok(BTreeMap::new()),
        found => found.map_err(|code| {
            client.context().retry(&format!("read the configuration of `{topic}`"), code)
        }),
    }
}

/// Picks a partition's leader to ask. librdkafka would ask the controller, which may be down while
/// the topic is up.
fn leader_and_name<T: Send + Sync>(
    client: &Client<Context<T>>,
    topic: &str,
) -> Result<(i32, CString), Fault> {
    let unusable = |code| Fault::Retry(client::unusable(topic, code));
    let metadata = client::look_up(client, topic)?.map_err(unusable)?;
    let mut leaders = metadata.topics().iter().flat_map(|it| it.partitions()).map(|it| it.leader());
    let leader = leaders.find(|id| *id >= 0).ok_or_else(|| unusable(Code::LeaderNotAvailable))?;
    Ok((leader, CString::new(topic).map_err(|_| unusable(Code::InvalidTopic))?))
}

struct Reply(*mut rd_kafka_event_t);

impl Drop for Reply {
    fn drop(&mut self) {
        // SAFETY: the event is ours, and is not used again.
        unsafe { bindings::rd_kafka_event_destroy(self.0) };
    }
}

/// Waits for the reply to the one request that `send` makes.
///
/// # Safety
/// The client must be alive, and outlive the reply.
unsafe fn ask(
    client: *mut rd_kafka_t,
    broker: i32,
    send: impl FnOnce(*const rd_kafka_AdminOptions_t, *mut rd_kafka_queue_t),
) -> Result<Reply, Code> {
    let (millis, mut why) = (REQUEST_TIMEOUT.as_millis() as c_int, [0 as c_char; 128]);
    // SAFETY: the options and the queue are ours. A request keeps its own reference to the queue.
    unsafe {
        let options =
            bindings::rd_kafka_AdminOptions_new(client, rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY);
        // These two setters fail only for a number below 0.
        let (why, room) = (why.as_mut_ptr(), why.len());
        bindings::rd_kafka_AdminOptions_set_request_timeout(options, millis, why, room);
        bindings::rd_kafka_AdminOptions_set_broker(options, broker, why, room);
        let queue = bindings::rd_kafka_queue_new(client);
        send(options, queue);
        let event = bindings::rd_kafka_queue_poll(queue, millis * 2);
        bindings::rd_kafka_AdminOptions_destroy(options);
        bindings::rd_kafka_queue_destroy(queue);
        if event.is_null() {
            return Err(Code::OperationTimedOut);
        }
        let reply = Reply(event);
        check(bindings::rd_kafka_event_error(event).into()).map(|()| reply)
    }
}

fn check(code: Code) -> Result<(), Code> {
    if code == Code::NoError { Ok(()) } else { Err(code) }
}

/// # Safety
/// `start` must be null, or have that many items for as long as they are used.
unsafe fn items<'a, T>(start: *const T, count: usize) -> &'a [T] {
    // SAFETY: as the caller promised.
    if start.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(start, count) } }
}
