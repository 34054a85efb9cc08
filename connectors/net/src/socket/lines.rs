//! Splits the bytes of one connection into whole lines.

use memchr::memchr;

/// A dead letter keeps this much of a line that is too long.
const SAMPLE_BYTES: usize = 1 << 10;

#[derive(Debug, PartialEq, Eq)]
pub enum Segment {
    /// Whole lines. Each ends in a line feed, unless it is the last line of its connection.
    Lines(Vec<u8>),
    /// The start of a line that is longer than `max_line`.
    TooLong(Vec<u8>),
    /// The part of a line that had arrived when the connection broke.
    Unfinished(Vec<u8>),
}

/// Turns bytes into segments, each paired with the number of its first line.
pub struct LineSplitter {
    max_line: usize,
    partial: Vec<u8>,
    /// Whether the present line has been reported as too long.
    is_skipping: bool,
    line: u64,
}

impl LineSplitter {
    pub fn new(max_line: usize) -> Self {
        Self { max_line, partial: Vec::new(), is_skipping: false, line: 1 }
    }

    pub fn push(&mut self, mut bytes: &[u8]) -> Vec<(u64, Segment)> {
        let mut segments = Vec::new();
        while !bytes.is_empty() {
            let end = memchr(b'\n', bytes);
            let (part, rest) = bytes.split_at(end.map_or(bytes.len(), |end| end + 1));
            bytes = rest;
            if !self.is_skipping && self.partial.len() + end.unwrap_or(part.len()) > self.max_line {
                let start = self.partial.iter().chain(part).take_while(|byte| **byte != b'\n');
                segments.push((
                    self.line,
                    Segment::TooLong(start.take(SAMPLE_BYTES).copied().collect()),
                ));
                (self.partial, self.is_skipping) = (Vec::new(), true);
            }
            match (end, segments.last_mut()) {
                (None, _) if self.is_skipping => {}
                (None, _) => self.partial.extend_from_slice(part),
                _ if self.is_skipping => self.is_skipping = false,
                (_, Some((_, Segment::Lines(lines)))) => lines.extend_from_slice(part),
                _ => {
                    let mut lines = std::mem::take(&mut self.partial);
                    lines.extend_from_slice(part);
                    segments.push((self.line, Segment::Lines(lines)));
                }
            }
            self.line += u64::from(end.is_some());
        }
        segments
    }

    /// Returns the last, unterminated line. `is_clean` means that the sender closed the connection
    /// itself.
    pub fn end(self, is_clean: bool) -> Option<(u64, Segment)> {
        let segment = if is_clean { Segment::Lines } else { Segment::Unfinished };
        (!self.partial.is_empty()).then(|| (self.line, segment(self.partial)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_and_their_numbers_do_not_depend_on_how_bytes_arrive() {
        let text = b"one\n\nfive5\nsix666\nfar too long\nend";
        for size in 1..=text.len() {
            let mut splitter = LineSplitter::new(5);
            let mut segments: Vec<_> = text.chunks(size).flat_map(|it| splitter.push(it)).collect();
            segments.extend(splitter.end(true));
            let shown = segments.into_iter().flat_map(|(first, segment)| match segment {
                Segment::Lines(lines) => {
                    let lines = String::from_utf8(lines).unwrap();
                    (first..).zip(lines.lines()).map(|(at, line)| format!("{at} {line}")).collect()
                }
                Segment::TooLong(start) => vec![format!("{first}!{}", start[..6].escape_ascii())],
                Segment::Unfinished(_) => panic!("it ended cleanly"),
            });
            let expected = ["1 one", "2 ", "3 five5", "4!six666", "5!far to", "6 end"];
            assert_eq!(shown.collect::<Vec<_>>(), expected, "{size}");
        }
    }
}
