//! Messages as librdkafka hands them over in batches, which the `rdkafka` crate does not wrap.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::{null, null_mut};
use std::time::Duration;

use rdkafka::bindings::{self, rd_kafka_message_t, rd_kafka_queue_t};
use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode as Code;

use super::Consumer;
use crate::client;

const CAPACITY: usize = 2048;

/// The messages of the last poll.
pub struct Batch<'a> {
    queue: *mut rd_kafka_queue_t,
    messages: Vec<*mut rd_kafka_message_t>,
    _consumer: &'a Consumer,
}

impl<'a> Batch<'a> {
    /// `None` if the consumer has no group.
    pub fn new(consumer: &'a Consumer) -> Option<Self> {
        // SAFETY: the client is alive, and outlives the queue.
        let queue =
            unsafe { bindings::rd_kafka_queue_get_consumer(consumer.client().native_ptr()) };
        let messages = Vec::with_capacity(CAPACITY);
        (!queue.is_null()).then(|| Self { queue, messages, _consumer: consumer })
    }

    /// Takes the messages that librdkafka has ready, and waits up to `timeout` only if there are
    /// none.
    pub fn poll(&mut self, timeout: Duration) -> impl Iterator<Item = Message<'_>> {
        self.clear();
        self.take(CAPACITY, 0);
        if self.messages.is_empty() {
            self.take(1, timeout.as_millis() as c_int);
            self.take(CAPACITY - self.messages.len(), 0);
        }
        // SAFETY: each message is alive until `clear`, which cannot run while the messages are
        // borrowed.
        self.messages.iter().map(|&message| Message(unsafe { &*message }))
    }

    fn take(&mut self, most: usize, milliseconds: c_int) {
        let room = &mut self.messages.spare_capacity_mut()[..most];
        // SAFETY: librdkafka writes at most `most` pointers, and returns how many it wrote.
        unsafe {
            let room = room.as_mut_ptr().cast();
            let count =
                bindings::rd_kafka_consume_batch_queue(self.queue, milliseconds, room, most);
            self.messages.set_len(self.messages.len() + count.max(0) as usize);
        }
    }

    fn clear(&mut self) {
        for message in self.messages.drain(..) {
            // SAFETY: this batch owns the message, and nothing borrows it.
            unsafe { bindings::rd_kafka_message_destroy(message) };
        }
    }
}

impl Drop for Batch<'_> {
    fn drop(&mut self) {
        self.clear();
        // SAFETY: this batch owns the queue, which is not used again.
        unsafe { bindings::rd_kafka_queue_destroy(self.queue) };
    }
}

/// A message, or else an event of a partition or of the consumer, such as an error or the end of a
/// partition.
#[derive(Clone, Copy)]
pub struct Message<'a>(&'a rd_kafka_message_t);

impl<'a> Message<'a> {
    #[inline]
    pub fn code(self) -> Code {
        self.0.err.into()
    }

    pub fn error_text(self) -> String {
        // SAFETY: librdkafka returns null or a C string that lives as long as the message.
        unsafe { client::text(bindings::rd_kafka_message_errstr(self.0)) }
    }

    /// A cheap key for the message's partition. Within a batch, equal keys mean the same partition.
    #[inline]
    pub fn source(self) -> (usize, i32) {
        (self.0.rkt.addr(), self.0.partition)
    }

    pub fn topic(self) -> Option<&'a str> {
        // SAFETY: a message keeps its topic alive, whose name is a C string.
        let name = || unsafe { CStr::from_ptr(bindings::rd_kafka_topic_name(self.0.rkt)) };
        (!self.0.rkt.is_null()).then(name)?.to_str().ok()
    }

    pub fn partition(self) -> i32 {
        self.0.partition
    }

    #[inline]
    pub fn offset(self) -> i64 {
        self.0.offset
    }

    #[inline]
    pub fn payload(self) -> Option<&'a [u8]> {
        // SAFETY: the message owns that many bytes there.
        unsafe { bytes(self.0.payload, self.0.len) }
    }

    pub fn key(self) -> Option<&'a [u8]> {
        // SAFETY: the message owns `key_len` bytes at `key`.
        unsafe { bytes(self.0.key, self.0.key_len) }
    }

    /// The message's timestamp, in milliseconds since the Unix epoch.
    pub fn time(self) -> Option<i64> {
        // SAFETY: the function accepts null in place of a pointer for the kind of timestamp.
        Some(unsafe { bindings::rd_kafka_message_timestamp(self.0, null_mut()) })
            .filter(|time| *time != -1)
    }

    /// The name and the value of each header, in order.
    pub fn headers(self) -> Result<impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)>, Code> {
        let mut all = null_mut();
        // SAFETY: the message keeps the headers that it parses.
        let count = unsafe {
            match bindings::rd_kafka_message_headers(self.0, &mut all).into() {
                Code::NoError => bindings::rd_kafka_header_cnt(all),
                Code::NoEnt => 0,
                code => return Err(code),
            }
        };
        Ok((0..count).map(move |index| {
            let (mut name, mut value, mut size) = (null(), null(), 0);
            // SAFETY: there is a header at that index, and its name is a C string.
            unsafe {
                bindings::rd_kafka_header_get_all(all, index, &mut name, &mut value, &mut size);
                (CStr::from_ptr(name).to_bytes(), bytes(value, size))
            }
        }))
    }
}

#[inline]
unsafe fn bytes<'a>(start: *const c_void, length: usize) -> Option<&'a [u8]> {
    // SAFETY: the caller vouches for the length and the lifetime.
    (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start.cast(), length) })
}
