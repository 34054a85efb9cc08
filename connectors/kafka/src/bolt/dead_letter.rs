//! Makes the dead letter of a message that was refused at a commit.

use gale_operator::Refused;
use gale_tuple::{Time, Value};

use super::message::Message;
use crate::headers;

/// The letter's parts have the same forms that the `kafka` spout emits and the bolt accepts.
pub fn of(message: &Message<'_>, topic: &str, error: String) -> Refused {
    let headers = headers::by_name(message.headers.iter().copied()).into_iter();
    let headers = headers.map(|(name, values)| match values[..] {
        [only] => (name.into(), text_or_bytes(only)),
        _ => (name.into(), Value::List(values.into_iter().map(text_or_bytes).collect())),
    });
    let time = message.time.map(|millis| Value::Time(Time(millis.saturating_mul(1000))));
    let parts = [
        ("key", text_or_bytes(message.key)),
        ("headers", Value::Map(headers.collect())),
        ("time", time.unwrap_or_default()),
        ("tombstone", message.payload.is_none().into()),
    ];
    Refused {
        destination: topic.into(),
        error,
        parts: parts.map(|(name, value)| (name.into(), value)).into(),
        raw: message.payload.unwrap_or_default().into(),
    }
}

fn text_or_bytes(bytes: Option<&[u8]>) -> Value {
    let Some(bytes) = bytes else { return Value::Null };
    std::str::from_utf8(bytes).map_or_else(|_| Value::Bytes(bytes.into()), Value::from)
}
