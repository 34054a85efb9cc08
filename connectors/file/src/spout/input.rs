//! Reads the text of one file or stream, decompressed and a buffer at a time.

use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use encoding_rs::Encoding;
use gale_formats::{Decoding, Format, Utf16};

use super::decompress::{Bytes, decompressed};
use super::position::{Cursor, FilePosition, HEAD_BYTES, HeadHash, TAIL_BYTES, TailHash};

const BLOCK_BYTES: usize = 128 << 10;

#[derive(Clone)]
pub enum Source {
    /// A regular file, with its size when it was opened. Bytes added after that are left for a
    /// later scan.
    Regular(Arc<File>, u64),
    Pipe(Arc<File>),
    Stdin,
}

impl Source {
    pub fn of(file: Arc<File>, metadata: &Metadata) -> Self {
        if metadata.is_file() { Self::Regular(file, metadata.len()) } else { Self::Pipe(file) }
    }

    pub fn size(&self) -> Option<u64> {
        if let Self::Regular(_, size) = self { Some(*size) } else { None }
    }

    /// Where the data of a sparse file begins, so that a hole of gigabytes need not be read.
    fn end_of_hole(&self) -> u64 {
        let Self::Regular(file, size) = self else { return 0 };
        match rustix::fs::seek(file, rustix::fs::SeekFrom::Data(0)) {
            Err(rustix::io::Errno::NXIO) => *size,
            found => found.unwrap_or(0).min(*size),
        }
    }

    pub fn bytes_from(&self, offset: u64) -> Bytes {
        // The buffer is small because large reads bypass it.
        fn buffered(reader: impl Read + Send + 'static) -> Bytes {
            Box::new(BufReader::with_capacity(BLOCK_BYTES / 4, reader))
        }
        match self {
            Self::Regular(file, size) => {
                buffered(At(file.clone(), offset).take(size.saturating_sub(offset)))
            }
            Self::Pipe(file) => buffered(file.clone()),
            Self::Stdin => buffered(io::stdin()),
        }
    }
}

/// A buffered reader of a source's text, which also remembers the text's first bytes.
pub struct Input {
    pub source: Source,
    reader: Box<dyn Read + Send>,
    /// Whether the text is the bytes on disk, being neither compressed nor UTF-16.
    pub is_plain: bool,
    pub is_compressed: bool,
    /// How many NULs come before the text. A writer that keeps its offset leaves them when its file
    /// is truncated. Offsets count the NULs, unless the text is UTF-16.
    pub hole: u64,
    /// How much to read at once.
    block: usize,
    pub utf16: Option<&'static Encoding>,
    buffer: Vec<u8>,
    /// The range of `buffer` that has not been consumed.
    start: usize,
    end: usize,
    pub has_ended: bool,
    first_bytes: Vec<u8>,
}

impl Input {
    /// Opens the source. For a regular file, this also reads the first block.
    pub fn open(
        source: Source,
        decoding: &Decoding,
        limit: Option<u64>,
        may_grow: bool,
    ) -> io::Result<Self> {
        let (mut bytes, mut is_plain, mut utf16) =
            (source.bytes_from(0), source.size().is_some(), None);
        let (mut is_compressed, mut hole) = (false, 0);
        if !decoding.format.is_binary() {
            (bytes, is_compressed) = decompressed(bytes, limit)?;
            if source.size().is_some() && bytes.fill_buf()?.starts_with(&[0, 0]) {
                if !is_compressed {
                    hole = source.end_of_hole();
                    bytes = source.bytes_from(hole);
                }
                hole += skip_nuls(&mut bytes, hole, decoding)?;
            }
            utf16 = decoding.utf16_of(bytes.fill_buf()?);
            is_plain &= !is_compressed && utf16.is_none();
        }
        let reader: Box<dyn Read + Send> = match utf16 {
            Some(order) => Box::new(Utf16::new(bytes, order, may_grow)),
            None => bytes,
        };
        let (buffer, start, end, has_ended, first_bytes) = Default::default();
        let hole = if utf16.is_some() { 0 } else { hole };
        // A folder may have a million small files, and a whole block for each would be most of the work.
        let block = source.size().filter(|_| is_plain).map_or(BLOCK_BYTES, |size| {
            size.saturating_sub(hole).saturating_add(1).min(BLOCK_BYTES as u64) as usize
        });
        let mut input = Self {
            source,
            reader,
            is_plain,
            is_compressed,
            hole,
            block,
            utf16,
            buffer,
            start,
            end,
            has_ended,
            first_bytes,
        };
        while input.source.size().is_some() && !input.has_ended && input.end < BLOCK_BYTES {
            match input.fill() {
                // The text before the damage can still be read, and the error is returned again
                // after that text.
                Err(error) if input.end > 0 => {
                    input.reader = Box::new(Failing(error));
                    break;
                }
                result => result?,
            }
        }
        input.first_bytes = input.bytes()[..input.end.min(HEAD_BYTES)].into();
        Ok(input)
    }

    pub fn head(&self) -> HeadHash {
        HeadHash::of(&self.first_bytes)
    }

    /// Whether this is the file that `position` was saved in, as far as can be told without reading
    /// it through.
    pub fn has(&self, position: &FilePosition, format: Format) -> bool {
        let is_short = self.is_plain
            && !format.is_binary()
            && self.source.size() < Some(position.cursor.offset);
        let is_in_hole = position.cursor.offset > 0 && position.cursor.offset <= self.hole;
        self.has_head(position.head)
            && !is_short
            && !is_in_hole
            && position.tail.is_none_or(|it| self.has_tail(it))
    }

    pub fn has_head(&self, head: HeadHash) -> bool {
        // Positions of version 1 took the NULs for a part of the head.
        let with_hole = || {
            [&vec![0; self.hole.min(HEAD_BYTES as u64) as usize][..], &self.first_bytes].concat()
        };
        head.fits(&self.first_bytes) || (self.hole > 0 && head.fits(&with_hole()))
    }

    /// Whether this file's text is the start of the other's, as far as their heads show.
    pub fn begins(&self, other: &Self) -> bool {
        other.first_bytes.starts_with(&self.first_bytes)
    }

    /// Checks what [`Self::has`] cannot for compressed or UTF-16 text: that the text reaches
    /// `position`, and is the same there. Nothing may have been consumed yet.
    pub fn reaches(mut self, position: &FilePosition) -> io::Result<bool> {
        let Some(tail) = position.tail else { return self.jump(position.cursor.offset) };
        if !self.jump(tail.0.saturating_sub(TAIL_BYTES as u64))? {
            return Ok(false);
        }
        while self.bytes().len() < TAIL_BYTES && !self.has_ended {
            self.fill()?;
        }
        Ok(self.bytes().first_chunk().is_some_and(|bytes| TailHash::of(tail.0, bytes) == tail))
    }

    /// The offset at which the text ends. A compressed file is read through, and so must be
    /// complete.
    pub fn length(mut self) -> io::Result<u64> {
        if let Some(size) = self.source.size().filter(|_| self.is_plain) {
            return Ok(size);
        }
        let rest = io::copy(&mut self.reader, &mut io::sink())?;
        Ok(self.hole + self.end as u64 + rest)
    }

    /// A position by which to recognize the file later, made without reading its records.
    pub fn position_at_end(&self) -> FilePosition {
        let offset = self.source.size().filter(|_| self.is_plain).unwrap_or(0);
        let tail = self.bytes_before(offset).map(|bytes| TailHash::of(offset, &bytes));
        let cursor = Cursor { offset, ..Cursor::default() };
        FilePosition { cursor, head: self.head(), ended_at: self.source.size(), tail, behind: None }
    }

    fn bytes_before(&self, offset: u64) -> Option<[u8; TAIL_BYTES]> {
        let Source::Regular(file, _) = &self.source else { return None };
        let mut bytes = [0; TAIL_BYTES];
        file.read_exact_at(&mut bytes, offset.checked_sub(TAIL_BYTES as u64)?).ok().map(|()| bytes)
    }

    fn has_tail(&self, tail: TailHash) -> bool {
        !self.is_plain
            || self.bytes_before(tail.0).is_some_and(|it| TailHash::of(tail.0, &it) == tail)
    }

    /// The hash of the bytes just consumed, if enough of them are in the buffer. `offset` is the
    /// present offset.
    pub fn tail(&self, offset: u64) -> Option<TailHash> {
        let bytes = self.buffer[..self.start].last_chunk().filter(|_| offset > HEAD_BYTES as u64);
        bytes.map(|bytes| TailHash::of(offset, bytes))
    }

    /// Whether the file has been truncated and written again since it was opened.
    pub fn is_rewritten(&self) -> bool {
        let (Source::Regular(file, _), true) = (&self.source, self.is_plain) else { return false };
        let mut now = vec![0; self.first_bytes.len()];
        file.read_exact_at(&mut now, self.hole).is_err() || now != self.first_bytes
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    #[inline]
    pub fn consume(&mut self, count: usize) {
        self.start += count;
    }

    /// Reads once more, which may block for ever.
    pub fn fill(&mut self) -> io::Result<()> {
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        // A long record is searched from its start after each read, so the reads must grow to keep
        // that linear.
        let room = self.end + self.end.max(self.block);
        self.buffer.resize(room.max(self.buffer.len()), 0);
        let count = loop {
            match self.reader.read(&mut self.buffer[self.end..room]) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => break result?,
            }
        };
        (self.end, self.has_ended) = (self.end + count, count == 0);
        Ok(())
    }

    /// Skips to an offset in the text, and returns whether the text reaches that far. Nothing may
    /// have been consumed yet.
    pub fn jump(&mut self, offset: u64) -> io::Result<bool> {
        let mut left = offset.saturating_sub(self.hole);
        if self.is_plain && left > self.end as u64 {
            (self.reader, self.end, self.has_ended) = (self.source.bytes_from(offset), 0, false);
            return Ok(true);
        }
        while left > self.end as u64 {
            if self.has_ended {
                return Ok(false);
            }
            left -= std::mem::take(&mut self.end) as u64;
            self.fill()?;
        }
        self.start = left as usize;
        Ok(true)
    }
}

/// Consumes the NULs at `offset`, and counts them.
fn skip_nuls(bytes: &mut Bytes, offset: u64, decoding: &Decoding) -> io::Result<u64> {
    const NULS: [u8; 512] = [0; 512];
    let mut skipped = 0;
    loop {
        let block = bytes.fill_buf()?;
        let whole =
            block.chunks_exact(NULS.len()).take_while(|it| *it == NULS).count() * NULS.len();
        let count = whole + block[whole..].iter().take_while(|it| **it == 0).count();
        let is_last = count < block.len() || block.is_empty();
        // In big-endian UTF-16, the last NUL is the first half of a character.
        let is_half = is_last
            && count > 0
            && (offset + skipped + count as u64) % 2 == 1
            && decoding.utf16_of(&block[count - 1..]).is_some();
        let count = count - usize::from(is_half);
        bytes.consume(count);
        skipped += count as u64;
        if is_last {
            return Ok(skipped);
        }
    }
}

/// Reads from an offset without moving the file's own cursor, so that readers can share the file.
struct At(Arc<File>, u64);

impl Read for At {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read_at(buffer, self.1).inspect(|count| self.1 += *count as u64)
    }
}

struct Failing(io::Error);

impl Read for Failing {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::Error::new(self.0.kind(), self.0.to_string()))
    }
}
