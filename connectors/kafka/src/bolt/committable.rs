//! The messages that one task staged for one checkpoint, with all that another task needs to commit
//! them.

use gale_tuple::{DecodeError, Encode, Reader, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Committable<'a> {
    /// The staging task's transactional id, which also names the group of its marker. The id is new
    /// each time that a task opens.
    pub writer: &'a str,
    /// Counts the committables of one `writer`, from 1.
    pub sequence: i64,
    pub topic: &'a str,
    pub staged_at: Time,
    /// Whether the brokers had a marker for `writer` when this was staged. That is what version 2
    /// adds.
    pub had_marker: bool,
    pub messages: &'a [u8],
}

impl<'a> Committable<'a> {
    /// Encodes the committable as MessagePack values, one after another. This is a stored format.
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.messages.len() + 512);
        let version: i64 = if self.had_marker { 2 } else { 1 };
        let head: [&dyn Encode; 5] =
            [&version, &self.writer, &self.sequence, &self.topic, &self.staged_at];
        head.iter().for_each(|value| value.encode(&mut out));
        out.extend_from_slice(self.messages);
        out
    }

    pub fn decode(bytes: &'a [u8]) -> Result<Self, String> {
        let mut reader = Reader::new(bytes);
        let had_marker = match reader.read::<i64>() {
            Ok(version @ (1 | 2)) => version == 2,
            _ => return Err("its staged messages are from a later release of Gale".into()),
        };
        let mut read = || {
            let (writer, sequence, topic, staged_at) =
                (reader.read()?, reader.read()?, reader.read()?, reader.read()?);
            Ok(Self { writer, sequence, topic, staged_at, had_marker, messages: reader.rest() })
        };
        read().map_err(damaged)
    }
}

pub fn damaged(error: DecodeError) -> String {
    format!("its staged messages are damaged: {error}")
}

#[cfg(test)]
mod tests {
    use super::super::message::Message;
    use super::*;

    #[test]
    fn each_version_is_read_as_it_was_written() {
        let messages = b"\xc4\x01v\xc4\x01k\x07\x92\xa1h\xc0\xc0\xc0\xc0\x90";
        let committable = Committable {
            writer: "w",
            sequence: 2,
            topic: "t",
            staged_at: Time(3),
            had_marker: false,
            messages,
        };
        let stored = [b"\x01\xa1w\x02\xa1t\xd7\x01\0\0\0\0\0\0\0\x03", &messages[..]].concat();
        assert_eq!(committable.encode(), stored);
        assert_eq!(Committable::decode(&stored), Ok(committable));
        let second = [b"\x02", &stored[1..]].concat();
        assert_eq!(Committable { had_marker: true, ..committable }.encode(), second);
        assert_eq!(
            Committable::decode(&second),
            Ok(Committable { had_marker: true, ..committable })
        );
        let expected = [
            Message {
                payload: Some(b"v"),
                key: Some(b"k"),
                time: Some(7),
                headers: vec![("h", None)],
            },
            Message { payload: None, key: None, time: None, headers: vec![] },
        ];
        assert_eq!(Message::read_all(messages).unwrap(), expected);
        let mut written = Vec::new();
        expected.iter().for_each(|message| message.write(&mut written));
        assert_eq!(written, messages);
        assert!(
            Message::read_all(&messages[..5]).is_err()
                && Committable::decode(&stored[..5]).is_err()
        );
        assert!(Committable::decode(b"\x03").unwrap_err().contains("later release"));
    }
}
