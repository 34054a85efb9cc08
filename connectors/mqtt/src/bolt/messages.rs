//! Messages on their way to a broker, and the form in which a checkpoint stores them.

use gale_operator::Fault;
use gale_tuple::{Reader, write};

/// A committable is this byte, and then each message's topic and payload as MessagePack values. It
/// is a stored format.
const VERSION: u8 = 1;

#[derive(Default)]
pub struct Messages(Vec<u8>);

impl Messages {
    pub fn push(&mut self, topic: &str, payload: &[u8]) {
        write::str(&mut self.0, topic);
        write::bytes(&mut self.0, payload);
    }

    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    pub fn encode(&self) -> Vec<u8> {
        [&[VERSION][..], &self.0].concat()
    }
}

/// Each message's topic and payload.
pub fn decode(committable: &[u8]) -> Result<Vec<(&str, &[u8])>, Fault> {
    let later = || Fault::Fatal("its staged output is from a later release".into());
    let mut reader = Reader::new(committable.strip_prefix(&[VERSION]).ok_or_else(later)?);
    let mut all = Vec::new();
    while !reader.rest().is_empty() {
        let message = reader.read().and_then(|topic| Ok((topic, reader.read()?)));
        all.push(message.map_err(|_| Fault::Fatal("its staged output is damaged".into()))?);
    }
    Ok(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_is_read_and_written() {
        let (stored, mut messages) = (b"\x01\xa3a/b\xc4\x02{}", Messages::default());
        messages.push("a/b", b"{}");
        assert_eq!(messages.encode(), stored);
        assert_eq!(decode(stored), Ok(vec![("a/b", &b"{}"[..])]));
    }
}
