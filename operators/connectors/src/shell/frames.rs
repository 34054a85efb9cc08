//! Splits a child's output into messages: each is a JSON object, and then a line `end`.

use gale_tuple::MAX_ROW_BYTES;

pub const END: &[u8] = b"\nend\n";

/// JSON takes more room than a tuple's own encoding.
const MAX_FRAME_BYTES: usize = 4 * MAX_ROW_BYTES;
const READ_BYTES: usize = 64 << 10;

#[derive(Debug, Default)]
pub struct Frames {
    buffer: Vec<u8>,
    /// Where the next message begins, and how many bytes of it are known not to begin its `END`.
    start: usize,
    searched: usize,
}

impl Frames {
    /// Where to append what has been read.
    pub fn space(&mut self) -> &mut Vec<u8> {
        self.buffer.drain(..std::mem::take(&mut self.start));
        if self.buffer.is_empty() {
            self.buffer.shrink_to(2 * READ_BYTES);
        }
        self.buffer.reserve(READ_BYTES);
        &mut self.buffer
    }

    /// Whether `take` would give anything.
    pub fn has_next(&mut self) -> bool {
        self.find().is_some()
    }

    /// An error says what the child did, and nothing can follow it.
    pub fn take(&mut self) -> Option<Result<&[u8], String>> {
        Some(self.find()?.map(|length| {
            let frame = &self.buffer[self.start..][..length];
            (self.start, self.searched) = (self.start + length + END.len(), 0);
            frame
        }))
    }

    /// The length of the next message.
    fn find(&mut self) -> Option<Result<usize, String>> {
        let rest = self.buffer[self.start..].trim_ascii_start();
        self.start = self.buffer.len() - rest.len();
        if *rest.first()? != b'{' {
            return Some(Err(stray(rest)));
        }
        if let Some(at) = memchr::memmem::find(&rest[self.searched..], END) {
            self.searched += at;
            return Some(Ok(self.searched));
        }
        self.searched = rest.len().saturating_sub(END.len());
        (rest.len() > MAX_FRAME_BYTES)
            .then(|| Err(format!("wrote over {} MiB with no line `end`", MAX_FRAME_BYTES >> 20)))
    }
}

/// The complaint about text that is no message, which quotes its first line.
pub fn stray(text: &[u8]) -> String {
    let text = String::from_utf8_lossy(&text[..text.len().min(300)]);
    format!(
        "printed `{}` on standard output, which is only for multilang's messages",
        text.lines().next().unwrap_or_default()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_come_whole_however_they_are_read() {
        let text = b"{\"a\":\n\"end\"}\nend\n\n{}\nend\n";
        for size in 1..text.len() {
            let (mut frames, mut found) = (Frames::default(), Vec::new());
            for piece in text.chunks(size) {
                frames.space().extend_from_slice(piece);
                while frames.has_next() {
                    found.push(frames.take().unwrap().unwrap().to_vec());
                }
            }
            assert_eq!(found, [&b"{\"a\":\n\"end\"}"[..], b"{}"]);
        }
    }

    #[test]
    fn stray_text_and_a_message_without_end_are_refused() {
        let mut frames = Frames::default();
        frames.space().extend_from_slice(b"hello\n{}");
        assert!(frames.take().unwrap().unwrap_err().starts_with("printed `hello` on"));
        let mut frames = Frames::default();
        frames.space().resize(MAX_FRAME_BYTES + 1, b'{');
        assert!(frames.take().unwrap().unwrap_err().contains("no line `end`"));
    }
}
