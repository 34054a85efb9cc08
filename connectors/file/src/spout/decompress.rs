//! Decompresses gzip and zstd, within a limit that stops a decompression bomb.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use gale_operator::units::format_size;

/// Without `max_decompressed`, a file may decompress to this size, or to this many times its own
/// size if that is more.
const FREE_BYTES: u64 = 256 << 20;
const MAX_RATIO: u64 = 500;

pub type Bytes = Box<dyn BufRead + Send>;

/// Decompresses `bytes` if their first bytes, whatever the file's name, show gzip or zstd. Also
/// returns whether they did.
pub fn decompressed(mut bytes: Bytes, limit: Option<u64>) -> io::Result<(Bytes, bool)> {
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
        [b'O', b'b', b'j', 1, ..] => {
            return Err(io::Error::other("it is Avro; set `format: avro`"));
        }
        _ => return Ok((bytes, false)),
    };
    Ok((Box::new(BufReader::new(Bounded { reader, taken, given: 0, limit })), true))
}

/// A reader that counts the compressed bytes which it hands on.
struct Counted(Bytes, Arc<AtomicU64>);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|count| _ = self.1.fetch_add(*count as u64, Ordering::Relaxed))
    }
}

/// A decompressing reader that fails once its output passes the limit.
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
