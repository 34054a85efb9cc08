//! The text of one file or stream: decompressed, and a buffer at a time.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use encoding_rs::Encoding;
use gale_operator::units::format_size;

use super::position::{HEAD_BYTES, Head, Mark, TAIL_BYTES, Tail};
use crate::format::{Decoding, Format, Utf16};

const BLOCK_BYTES: usize = 128 << 10;

/// Unless `max_decompressed` says, a file may grow to this size, and beyond it this many times.
const FREE_BYTES: u64 = 256 << 20;
const MAX_RATIO: u64 = 500;

type Bytes = Box<dyn BufRead + Send>;

#[derive(Clone)]
pub enum Source {
    /// With its size when it was opened. What is added later is for a later look.
    Regular(Arc<File>, u64),
    Pipe(Arc<File>),
    Stdin,
}

impl Source {
    pub fn of(file: File) -> io::Result<Self> {
        let facts = file.metadata()?;
        Ok(if facts.is_file() {
            Self::Regular(file.into(), facts.len())
        } else {
            Self::Pipe(file.into())
        })
    }

    pub fn size(&self) -> Option<u64> {
        if let Self::Regular(_, size) = self { Some(*size) } else { None }
    }

    fn bytes_from(&self, offset: u64) -> Bytes {
        // Large reads pass a small buffer by.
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

pub struct Input {
    pub source: Source,
    reader: Box<dyn Read + Send>,
    /// Whether its text is the bytes on disk.
    pub is_plain: bool,
    pub utf16: Option<&'static Encoding>,
    buffer: Vec<u8>,
    /// What is unread in `buffer`.
    start: usize,
    end: usize,
    pub has_ended: bool,
    first_bytes: Vec<u8>,
}

impl Input {
    /// For a regular file it has the first block at hand.
    pub fn open(
        source: Source,
        decoding: &Decoding,
        limit: Option<u64>,
        may_grow: bool,
    ) -> io::Result<Self> {
        let (mut bytes, mut is_plain, mut utf16) =
            (source.bytes_from(0), source.size().is_some(), None);
        if decoding.format != Format::Parquet {
            let is_compressed;
            (bytes, is_compressed) = decompressed(bytes, limit)?;
            utf16 = decoding.utf16_of(bytes.fill_buf()?);
            is_plain &= !is_compressed && utf16.is_none();
        }
        let reader: Box<dyn Read + Send> = match utf16 {
            Some(order) => Box::new(Utf16::new(bytes, order, may_grow)),
            None => bytes,
        };
        let (buffer, start, end, has_ended, first_bytes) = Default::default();
        let mut input =
            Self { source, reader, is_plain, utf16, buffer, start, end, has_ended, first_bytes };
        while input.source.size().is_some() && !input.has_ended && input.end < BLOCK_BYTES {
            match input.fill() {
                // What comes before the damage can be read, and then the error comes again.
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

    pub fn head(&self) -> Head {
        Head::of(&self.first_bytes)
    }

    /// Whether it is the file that this mark was made in, as far as can be told without reading it.
    pub fn has(&self, mark: &Mark, format: Format) -> bool {
        let is_short = self.is_plain
            && format != Format::Parquet
            && self.source.size() < Some(mark.place.offset);
        mark.head.fits(&self.first_bytes)
            && !is_short
            && mark.tail.is_none_or(|it| self.has_tail(it))
    }

    fn has_tail(&self, tail: Tail) -> bool {
        let (Source::Regular(file, _), true) = (&self.source, self.is_plain) else { return true };
        let (mut bytes, start) = ([0; TAIL_BYTES], tail.0.saturating_sub(TAIL_BYTES as u64));
        file.read_exact_at(&mut bytes, start).is_ok() && Tail::of(tail.0, &bytes) == tail
    }

    /// What it has just consumed, if enough of that is at hand. `offset` is where it stands.
    pub fn tail(&self, offset: u64) -> Option<Tail> {
        let bytes = self.buffer[..self.start].last_chunk().filter(|_| offset > HEAD_BYTES as u64);
        bytes.map(|bytes| Tail::of(offset, bytes))
    }

    /// Whether the file has been cut and written anew since it was opened.
    pub fn is_rewritten(&self) -> bool {
        let (Source::Regular(file, _), true) = (&self.source, self.is_plain) else { return false };
        let mut now = vec![0; self.first_bytes.len()];
        file.read_exact_at(&mut now, 0).is_err() || now != self.first_bytes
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
        // A long record is searched from its start each time, so its reads must grow.
        let room = self.end + self.end.max(BLOCK_BYTES);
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

    /// Goes to an offset in its text, if nothing has been consumed yet.
    pub fn jump(&mut self, mut offset: u64) -> io::Result<()> {
        if self.is_plain && offset > self.end as u64 {
            (self.reader, self.end, self.has_ended) = (self.source.bytes_from(offset), 0, false);
            return Ok(());
        }
        while offset > self.end as u64 {
            if self.has_ended {
                return Err(io::Error::other("it is shorter than when it was last read"));
            }
            offset -= std::mem::take(&mut self.end) as u64;
            self.fill()?;
        }
        self.start = offset as usize;
        Ok(())
    }
}

/// By its first bytes, whatever its name.
fn decompressed(mut bytes: Bytes, limit: Option<u64>) -> io::Result<(Bytes, bool)> {
    let taken = Arc::new(AtomicU64::new(0));
    let counted = |bytes| Counted(bytes, taken.clone());
    let reader: Box<dyn Read + Send> = match bytes.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(counted(bytes))),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(zstd::Decoder::new(counted(bytes))?)
        }
        [b'P', b'K', 3, 4, ..] => {
            return Err(io::Error::other(
                "it is a ZIP archive or a workbook; unpack it, or save it as CSV",
            ));
        }
        [0xfd, b'7', b'z', b'X', b'Z', ..] | [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => {
            return Err(io::Error::other("it is xz or bzip2, and only gzip and zstd are read"));
        }
        [b'P', b'A', b'R', b'1', 0x15, ..] => {
            return Err(io::Error::other("it is Parquet; set `format: parquet`"));
        }
        _ => return Ok((bytes, false)),
    };
    Ok((Box::new(BufReader::new(Bounded { reader, taken, given: 0, limit })), true))
}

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

struct Counted(Bytes, Arc<AtomicU64>);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|count| _ = self.1.fetch_add(*count as u64, Ordering::Relaxed))
    }
}

struct Bounded {
    reader: Box<dyn Read + Send>,
    taken: Arc<AtomicU64>,
    given: u64,
    limit: Option<u64>,
}

impl Read for Bounded {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => {
                io::Error::new(error.kind(), "its compressed data is cut short")
            }
            kind => io::Error::new(kind, format!("it cannot be decompressed: {error}")),
        })?;
        self.given += count as u64;
        let usual = FREE_BYTES.max(self.taken.load(Ordering::Relaxed).saturating_mul(MAX_RATIO));
        if self.given <= self.limit.unwrap_or(usual) {
            return Ok(count);
        }
        let limit = self.limit.map_or(format!("{MAX_RATIO} times its size"), format_size);
        Err(io::Error::other(format!(
            "it decompresses to more than {limit}; `max_decompressed` sets the limit"
        )))
    }
}
