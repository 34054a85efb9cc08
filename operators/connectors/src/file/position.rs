//! How far a file has been read, in a form that can be saved.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use gale_tuple::Value;
use xxhash_rust::xxh3::xxh3_64;

/// How much of a file's start must be the same for it to count as the same file.
const HEAD_BYTES: usize = 1024;

/// Always at the start of a line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    /// How many times the file has been read to its end and begun again.
    pub pass: u64,
    pub offset: u64,
    /// The number of the line before it.
    pub line: i64,
}

/// The length and the hash of a file's first bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head(i64, i64);

impl Head {
    pub fn of(file: &File) -> io::Result<Self> {
        Self::of_first(file, file.metadata()?.len().min(HEAD_BYTES as u64) as usize)
    }

    fn of_first(file: &File, length: usize) -> io::Result<Self> {
        let mut bytes = vec![0; length];
        file.read_exact_at(&mut bytes, 0)?;
        Ok(Self(length as i64, xxh3_64(&bytes) as i64))
    }
}

impl Place {
    pub fn save(self, head: Head) -> Value {
        Value::map([
            ("pass", Value::Int(self.pass as i64)),
            ("offset", Value::Int(self.offset as i64)),
            ("line", Value::Int(self.line)),
            ("head_bytes", Value::Int(head.0)),
            ("head_hash", Value::Int(head.1)),
        ])
    }

    /// Refuses a file that is not the one that was being read, since to go on would skip lines.
    pub fn restore(saved: &Value, file: &File) -> io::Result<Self> {
        let number = |key| {
            let damaged = || io::Error::other("its saved position is damaged; start afresh");
            saved.get(key).and_then(Value::as_int).ok_or_else(damaged)
        };
        let (pass, offset) = (number("pass")? as u64, number("offset")? as u64);
        let (head, line) = (Head(number("head_bytes")?, number("head_hash")?), number("line")?);
        let length = file.metadata()?.len();
        let head_bytes = (head.0 as usize).min(HEAD_BYTES);
        if length < offset.max(head_bytes as u64) || Head::of_first(file, head_bytes)? != head {
            return Err(io::Error::other(format!(
                "it has been replaced or cut short since it was read up to line {line}\n  help: \
                 to read it from its start, use `gale submit --fresh`, or a new `--data-dir`"
            )));
        }
        Ok(Self { pass, offset, line })
    }
}
