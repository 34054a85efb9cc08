//! Converts a UTF-16 file to UTF-8 as it is read, before its records are found.

use std::io::{self, BufRead, Read};

use encoding_rs::{DecoderResult, Encoding, UTF_16LE};

/// Reads UTF-16 as UTF-8. A malformed unit becomes a byte that is invalid in UTF-8, and so spoils
/// only its own record.
pub struct Utf16<R> {
    input: R,
    decoder: Option<encoding_rs::Decoder>,
    decoded: io::Cursor<Vec<u8>>,
    /// Whether half a character at the end may yet be completed.
    may_grow: bool,
}

impl<R: BufRead> Utf16<R> {
    pub fn new(input: R, order: &'static Encoding, may_grow: bool) -> Self {
        let decoder = Some(order.new_decoder_with_bom_removal());
        Self { input, decoder, decoded: io::Cursor::default(), may_grow }
    }
}

impl Utf16<()> {
    /// Converts text back to the UTF-16 that it was read from, for a dead letter.
    pub fn original(text: &[u8], order: &'static Encoding) -> Vec<u8> {
        let bytes = if order == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
        String::from_utf8_lossy(text).encode_utf16().flat_map(bytes).collect()
    }
}

impl<R: BufRead> Read for Utf16<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.decoded.fill_buf()?.is_empty()
            && let Some(decoder) = &mut self.decoder
        {
            let input = self.input.fill_buf()?;
            let (has_ended, mut text) = (input.is_empty(), vec![0; input.len() * 2 + 16]);
            let is_last = has_ended && !self.may_grow;
            let (result, read, written) =
                decoder.decode_to_utf8_without_replacement(input, &mut text, is_last);
            text.truncate(written);
            text.extend(matches!(result, DecoderResult::Malformed(..)).then_some(0xff));
            self.input.consume(read);
            self.decoded = io::Cursor::new(text);
            self.decoder.take_if(|_| has_ended);
        }
        self.decoded.read(buffer)
    }
}
