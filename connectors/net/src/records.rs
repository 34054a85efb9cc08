//! Records of text on their way to a peer, and the form in which a checkpoint stores them.

use std::ops::Range;

use gale_tuple::{Reader, write};

/// A committable is this byte, and then each record as MessagePack bytes. It is a stored format.
const VERSION: u8 = 1;

/// Records, each with its line end.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Records {
    text: Vec<u8>,
    ends: Vec<usize>,
    /// How many bytes MessagePack puts before the records, in all.
    header_bytes: usize,
}

impl Records {
    pub fn count(&self) -> usize {
        self.ends.len()
    }

    pub fn text(&self, records: Range<usize>) -> &[u8] {
        let start = |index: usize| index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.text[start(records.start)..start(records.end)]
    }

    /// Adds the record that `write` appends, or nothing if `write` fails.
    #[inline]
    pub fn push(
        &mut self,
        write: impl FnOnce(&mut Vec<u8>) -> Result<(), String>,
    ) -> Result<(), String> {
        let start = self.text.len();
        write(&mut self.text).inspect_err(|_| self.text.truncate(start))?;
        self.ends.push(self.text.len());
        self.header_bytes += match self.text.len() - start {
            ..=0xff => 2,
            0x100..=0xffff => 3,
            _ => 5,
        };
        Ok(())
    }

    /// The length of what `encode` returns, or 0 if there is no record.
    pub fn encoded_bytes(&self) -> usize {
        usize::from(self.count() > 0) + self.header_bytes + self.text.len()
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.encoded_bytes());
        out.push(VERSION);
        (0..self.count()).for_each(|index| write::bytes(&mut out, self.text(index..index + 1)));
        out
    }

    pub fn decode(committable: &[u8]) -> Result<Self, String> {
        let rest = committable.strip_prefix(&[VERSION]);
        let mut reader = Reader::new(rest.ok_or("its staged output is from a later release")?);
        let mut records = Self::default();
        while !reader.rest().is_empty() {
            records.push(|text| {
                let record = reader.read::<&[u8]>().map_err(|_| "its staged output is damaged")?;
                text.extend_from_slice(record);
                Ok(())
            })?;
        }
        Ok(records)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_version_is_read_as_it_was_written() {
        let stored = b"\x01\xc4\x02a\n\xc4\x04b\nc\n";
        let records = Records { text: b"a\nb\nc\n".into(), ends: vec![2, 6], header_bytes: 4 };
        assert_eq!(records.encode(), stored);
        assert_eq!(Records::decode(stored), Ok(records));
        assert!(Records::decode(&stored[..7]).is_err() && Records::decode(b"\x02").is_err());
    }

    #[test]
    fn the_size_is_known_before_the_records_are_encoded() {
        let mut records = Records::default();
        assert_eq!(records.encoded_bytes(), 0);
        for length in [1, 0xff, 0x100, 0xffff, 0x10000] {
            let write = |text: &mut Vec<u8>| {
                text.resize(text.len() + length, b'a');
                Ok(())
            };
            records.push(write).unwrap();
            assert_eq!(records.encoded_bytes(), records.encode().len());
        }
    }
}
