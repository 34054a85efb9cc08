//! Cuts what one connection sends into whole lines.

use memchr::memchr;

/// How much of a line that is too long its dead letter keeps.
const SAMPLE_BYTES: usize = 1 << 10;

#[derive(Debug, PartialEq, Eq)]
pub enum Cut {
    /// Each ends in a line feed, unless it is the last of its connection.
    Lines(Vec<u8>),
    /// The start of one line.
    TooLong(Vec<u8>),
    /// What had come of one line when the connection broke.
    Unfinished(Vec<u8>),
}

/// Each cut comes with the number of its first line.
pub struct Cutter {
    max_line: usize,
    partial: Vec<u8>,
    /// Whether the present line has been reported as too long.
    is_skipping: bool,
    line: u64,
}

impl Cutter {
    pub fn new(max_line: usize) -> Self {
        Self { max_line, partial: Vec::new(), is_skipping: false, line: 1 }
    }

    pub fn push(&mut self, mut bytes: &[u8]) -> Vec<(u64, Cut)> {
        let mut cuts = Vec::new();
        while !bytes.is_empty() {
            let end = memchr(b'\n', bytes);
            let (part, rest) = bytes.split_at(end.map_or(bytes.len(), |end| end + 1));
            bytes = rest;
            if !self.is_skipping && self.partial.len() + end.unwrap_or(part.len()) > self.max_line {
                let start = self.partial.iter().chain(part).take_while(|byte| **byte != b'\n');
                cuts.push((self.line, Cut::TooLong(start.take(SAMPLE_BYTES).copied().collect())));
                (self.partial, self.is_skipping) = (Vec::new(), true);
            }
            match (end, cuts.last_mut()) {
                (None, _) if self.is_skipping => {}
                (None, _) => self.partial.extend_from_slice(part),
                _ if self.is_skipping => self.is_skipping = false,
                (_, Some((_, Cut::Lines(lines)))) => lines.extend_from_slice(part),
                _ => {
                    let mut lines = std::mem::take(&mut self.partial);
                    lines.extend_from_slice(part);
                    cuts.push((self.line, Cut::Lines(lines)));
                }
            }
            self.line += u64::from(end.is_some());
        }
        cuts
    }

    /// `is_clean` if the sender closed the connection itself.
    pub fn end(self, is_clean: bool) -> Option<(u64, Cut)> {
        let cut = if is_clean { Cut::Lines } else { Cut::Unfinished };
        (!self.partial.is_empty()).then(|| (self.line, cut(self.partial)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_and_their_numbers_do_not_depend_on_how_bytes_arrive() {
        let text = b"one\n\nfive5\nsix666\nfar too long\nend";
        for size in 1..=text.len() {
            let mut cutter = Cutter::new(5);
            let mut cuts: Vec<_> = text.chunks(size).flat_map(|it| cutter.push(it)).collect();
            cuts.extend(cutter.end(true));
            let shown = cuts.into_iter().flat_map(|(first, cut)| match cut {
                Cut::Lines(lines) => {
                    let lines = String::from_utf8(lines).unwrap();
                    (first..).zip(lines.lines()).map(|(at, line)| format!("{at} {line}")).collect()
                }
                Cut::TooLong(start) => vec![format!("{first}!{}", start[..6].escape_ascii())],
                Cut::Unfinished(_) => panic!("it ended cleanly"),
            });
            let expected = ["1 one", "2 ", "3 five5", "4!six666", "5!far to", "6 end"];
            assert_eq!(shown.collect::<Vec<_>>(), expected, "{size}");
        }
    }
}
