//! Turns the inserts and deletes of a changing stream into tombstones, or into Debezium's change events.

use std::collections::BTreeMap;

use gale_operator::{Op, StreamKind, clock};
use gale_tuple::Row;

use super::message::{Message, MessageEncoder};

/// Deletes are written at once when those that wait take this much.
const WAITING_BYTES: usize = 8 << 20;

pub struct ChangeEncoder {
    pub encoder: MessageEncoder,
    is_debezium: bool,
    has_deletes: Vec<bool>,
    /// The deletes since the last checkpoint, by their keys. Each may be half of an update, which must
    /// reach consumers as one message.
    waiting: BTreeMap<Vec<u8>, Delete>,
    waiting_bytes: usize,
    /// Reusable buffers for a row without its operation, and for its message.
    plain: Vec<u8>,
    message: Vec<u8>,
}

struct Delete {
    message: Vec<u8>,
    /// The row as JSON, under Debezium's format.
    before: Vec<u8>,
}

impl ChangeEncoder {
    pub fn new(encoder: MessageEncoder, is_debezium: bool, kinds: &[StreamKind]) -> Self {
        let has_deletes = kinds.iter().map(StreamKind::has_deletes).collect();
        let (waiting, waiting_bytes, plain, message) = Default::default();
        Self { encoder, is_debezium, has_deletes, waiting, waiting_bytes, plain, message }
    }

    /// Appends the tuple's message unless it has to wait, or nothing on an error.
    #[inline]
    pub fn add(&mut self, input: usize, row: Row<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        let has_deletes = self.has_deletes.get(input) == Some(&true);
        if !has_deletes && !self.is_debezium {
            return self.encoder.add(input, row, out);
        }
        let op = if has_deletes { Op::split(row, &mut self.plain)? } else { Op::Insert };
        self.message.clear();
        self.encoder.encode(
            input,
            if has_deletes { Row(&self.plain) } else { row },
            // A delete may have only its key, which a schema for whole rows would refuse.
            op == Op::Delete && !self.is_debezium,
            &mut self.message,
        )?;
        let mut message = Message::read(&mut gale_tuple::Reader::new(&self.message))
            .map_err(|it| it.to_string())?;
        // A tombstone with no key would say nothing.
        message.key = message.key.or((!self.is_debezium).then_some(b"null"));
        let (row, key) = (message.payload.unwrap_or_default(), message.key);
        let replaced = key.filter(|_| op == Op::Insert).and_then(|key| self.waiting.get(key));
        let event = self.is_debezium.then(|| match (op, replaced) {
            (Op::Delete, _) => event("d", row, b"null"),
            (Op::Insert, Some(Delete { before, .. })) => event("u", before, row),
            (Op::Insert, None) => event("c", b"null", row),
        });
        message.payload = event.as_deref().or(message.payload.filter(|_| op == Op::Insert));
        self.encoder.check_size(&message)?;
        match key {
            Some(key) if op == Op::Delete => {
                let mut delete = Delete {
                    message: Vec::new(),
                    before: if self.is_debezium { row.into() } else { Vec::new() },
                };
                message.write(&mut delete.message);
                let (key, bytes) =
                    (key.to_vec(), key.len() + delete.message.len() + delete.before.len() + 100);
                if self.waiting_bytes >= WAITING_BYTES {
                    self.flush(out);
                }
                self.waiting_bytes += bytes;
                self.waiting.insert(key, delete);
            }
            _ => {
                key.into_iter().for_each(|key| drop(self.waiting.remove(key)));
                message.write(out);
            }
        }
        Ok(())
    }

    /// Appends the deletes that wait.
    pub fn flush(&mut self, out: &mut Vec<u8>) {
        std::mem::take(&mut self.waiting)
            .into_values()
            .for_each(|delete| out.extend(delete.message));
        self.waiting_bytes = 0;
    }
}

fn event(op: &str, before: &[u8], after: &[u8]) -> Vec<u8> {
    let millis = clock::now().0 / 1000;
    let rest = format!(
        r#","source":{{"connector":"gale","ts_ms":{millis}}},"op":"{op}","ts_ms":{millis}}}"#
    );
    [br#"{"before":"#, before, br#","after":"#, after, rest.as_bytes()].concat()
}
