//! A stored protobuf message: two bytes of version, big-endian, then the message.

use prost::Message;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum RecordError {
    #[error("the record has version {found}, but this Gale reads up to {known}: upgrade Gale")]
    TooNew { found: u16, known: u16 },
    #[error("the record is damaged")]
    Damaged,
}

pub fn encode(version: u16, message: &impl Message) -> Vec<u8> {
    [version.to_be_bytes().to_vec(), message.encode_to_vec()].concat()
}

/// Reads a record of version 1 to `known`.
pub fn decode<M: Message + Default>(known: u16, bytes: &[u8]) -> Result<M, RecordError> {
    let (version, message) = bytes.split_first_chunk().ok_or(RecordError::Damaged)?;
    match u16::from_be_bytes(*version) {
        0 => Err(RecordError::Damaged),
        found if found > known => Err(RecordError::TooNew { found, known }),
        _ => M::decode(message).map_err(|_| RecordError::Damaged),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn older_records_open_and_newer_or_damaged_ones_say_so() {
        let stored = encode(2, &"text".to_owned());
        assert_eq!(decode(3, &stored), Ok("text".to_owned()));
        assert_eq!(decode::<String>(1, &stored), Err(RecordError::TooNew { found: 2, known: 1 }));
        for damaged in [&stored[..1], &stored[..5], &[0; 8]] {
            assert_eq!(decode::<String>(2, damaged), Err(RecordError::Damaged));
        }
    }
}
