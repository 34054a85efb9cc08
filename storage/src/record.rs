//! A stored protobuf message: two bytes of version, the message, and four of checksum. Numbers are
//! big-endian. The checksum is the start of the SHA-256 of all that comes before it.

use prost::Message;
use sha2::{Digest, Sha256};

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum RecordError {
    #[error("the record has version {found}, but this Gale reads up to {known}: upgrade Gale")]
    TooNew { found: u16, known: u16 },
    #[error("the record is damaged")]
    Damaged,
}

pub fn encode(version: u16, message: &impl Message) -> Vec<u8> {
    let mut record = Vec::with_capacity(message.encoded_len() + 6);
    record.extend_from_slice(&version.to_be_bytes());
    // Encoding fails only for lack of room, and a vector grows.
    message.encode(&mut record).ok();
    record.extend_from_slice(&Sha256::digest(&record)[..4]);
    record
}

pub fn has_valid_checksum(bytes: &[u8]) -> bool {
    bytes
        .split_last_chunk::<4>()
        .is_some_and(|(record, sum)| Sha256::digest(record).starts_with(sum))
}

/// Reads a record of version 1 to `known`.
pub fn decode<M: Message + Default>(known: u16, bytes: &[u8]) -> Result<M, RecordError> {
    let (record, _) = bytes
        .split_last_chunk::<4>()
        .filter(|_| has_valid_checksum(bytes))
        .ok_or(RecordError::Damaged)?;
    let (version, message) = record.split_first_chunk().ok_or(RecordError::Damaged)?;
    match u16::from_be_bytes(*version) {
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
        for damaged in [&stored[..1], &stored[..2], &stored[..7], &[0; 8], b"garbage"] {
            assert_eq!(decode::<String>(2, damaged), Err(RecordError::Damaged));
        }
    }
}
