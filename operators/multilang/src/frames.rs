//! Splits a child's output into messages and stray text. A message is a JSON object and then a
//! line `end`, where a line ends with LF, CR or both, as in Storm.

use gale_operator::TaskLog;
use gale_tuple::MAX_ROW_BYTES;

pub const END: &[u8] = b"\nend\n";

/// JSON takes more room than a tuple's own encoding. This much stray text counts as a flood too.
const MAX_FRAME_BYTES: usize = 4 * MAX_ROW_BYTES;
const READ_BYTES: usize = 64 << 10;

#[derive(Debug, Default)]
pub struct Frames {
    buffer: Vec<u8>,
    /// Where the next frame begins, and how many bytes of it are known not to begin its line `end`.
    start: usize,
    searched: usize,
    /// How much stray text there has been since the last frame.
    stray_bytes: usize,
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

    /// Takes the next line if no message can start in it. A long line comes in pieces.
    pub fn take_stray(&mut self) -> Option<&[u8]> {
        let rest = &self.buffer[self.start..];
        let head = &rest[..rest.len().min(TaskLog::LINE_BYTES)];
        let length = match memchr::memchr3(b'{', b'\n', b'\r', head) {
            Some(at) if head[at] != b'{' => at + 1,
            None if head.len() == TaskLog::LINE_BYTES => head.len(),
            _ => return None,
        };
        (self.start, self.searched) = (self.start + length, 0);
        self.stray_bytes += length;
        Some(&head[..length])
    }

    /// The text before the next line `end`, which may have stray text around its message. Call this
    /// once `take_stray` has no more. An error says what the child did wrong, and no frame can
    /// follow an error.
    pub fn take(&mut self) -> Option<Result<&[u8], String>> {
        Some(self.find()?.map(|length| {
            let frame = &self.buffer[self.start..][..length];
            (self.start, self.searched, self.stray_bytes) = (self.start + length + END.len(), 0, 0);
            frame
        }))
    }

    /// Takes all that is left, once the child can write no more.
    pub fn take_rest(&mut self) -> Vec<u8> {
        let Self { mut buffer, start, .. } = std::mem::take(self);
        buffer.split_off(start)
    }

    /// The length of the next frame.
    fn find(&mut self) -> Option<Result<usize, String>> {
        let rest = &self.buffer[self.start..];
        let is_line_end = |byte: &u8| matches!(byte, b'\n' | b'\r');
        let unsearched = &rest[self.searched..];
        let found = memchr::memchr2_iter(b'\n', b'\r', unsearched).find(|at| {
            matches!(&unsearched[at + 1..], [b'e', b'n', b'd', after, ..] if is_line_end(after))
        });
        if let Some(at) = found {
            self.searched += at;
            return Some(Ok(self.searched));
        }
        self.searched = rest.len().saturating_sub(END.len());
        (self.stray_bytes + rest.len() > MAX_FRAME_BYTES).then(|| {
            let most = MAX_FRAME_BYTES >> 20;
            Err(format!(
                "flooded its standard output: {most} MiB, and no message with a line `end`"
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The stray text and the frames of this output, when it is read in pieces of this size.
    fn split(text: &str, size: usize) -> (String, Vec<String>) {
        let (mut frames, mut stray, mut found) = (Frames::default(), Vec::new(), Vec::new());
        for piece in text.as_bytes().chunks(size) {
            frames.space().extend_from_slice(piece);
            loop {
                while let Some(line) = frames.take_stray() {
                    stray.extend_from_slice(line);
                }
                let Some(frame) = frames.take() else { break };
                found.push(str::from_utf8(frame.unwrap()).unwrap().trim().to_owned());
            }
        }
        (str::from_utf8(&stray).unwrap().split_whitespace().collect(), found)
    }

    #[test]
    fn messages_come_whole_however_they_are_read_and_their_lines_end() {
        let text = "{\"a\":\n\"end\"}\nend\n\none\nend\n{}\r\nend\r\ntwo{\nending}\rend\rthree\n";
        for size in 1..text.len() {
            let (stray, frames) = split(text, size);
            assert_eq!(frames, ["{\"a\":\n\"end\"}", "{}", "two{\nending}"]);
            assert_eq!(stray, "oneendthree");
        }
    }

    #[test]
    fn output_without_a_message_is_bounded() {
        for byte in *b"{x" {
            let (mut frames, mut written) = (Frames::default(), 0);
            while frames.take().is_none() {
                frames.space().extend_from_slice(&vec![byte; 8 << 20]);
                written += 8 << 20;
                while frames.take_stray().is_some() {}
            }
            assert_eq!(written, MAX_FRAME_BYTES + (8 << 20));
            assert!(frames.take().unwrap().unwrap_err().contains("flooded its standard output"));
        }
    }
}
