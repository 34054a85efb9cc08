//! One version of a table: its rows as entries, in memory or in a temporary file.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use gale_tuple::{Reader, Type};

/// An entry is its key's hash, the length of the rest, its key, its line, and the values to add.
pub const HEAD_BYTES: usize = size_of::<u64>() + size_of::<u32>();

pub struct Table {
    pub entries: Entries,
    /// The ranges into which the entries are divided. No entry spans two blocks.
    pub blocks: Vec<Range<u64>>,
    /// Each entry's hash and offset, sorted. The index is empty unless the entries are in memory.
    pub index: Vec<(u64, u64)>,
    /// For each column of the key, the type of its values, if it has any.
    pub key_types: Vec<Option<Type>>,
}

pub enum Entries {
    Memory(Vec<u8>),
    Disk(File),
}

pub struct Entry<'a> {
    pub key: &'a [u8],
    pub line: i64,
    pub values: &'a [u8],
}

impl<'a> Entry<'a> {
    #[inline]
    pub fn of(entry: &'a [u8]) -> Self {
        let mut reader = Reader::new(entry.get(HEAD_BYTES..).unwrap_or_default());
        let (key, line) = (reader.skip().unwrap_or_default(), reader.read().unwrap_or(0));
        Self { key, line, values: reader.rest() }
    }
}

/// The hash of the entry that starts here, and its whole length.
#[inline]
fn head(bytes: &[u8]) -> Option<(u64, usize)> {
    let (hash, rest) = bytes.split_first_chunk()?;
    Some((
        u64::from_le_bytes(*hash),
        HEAD_BYTES + u32::from_le_bytes(*rest.first_chunk()?) as usize,
    ))
}

/// The hash and the bytes of each entry.
#[inline]
pub fn entries(mut block: &[u8]) -> impl Iterator<Item = (u64, &[u8])> {
    std::iter::from_fn(move || {
        let (hash, length) = head(block)?;
        let (entry, rest) = block.split_at_checked(length)?;
        block = rest;
        Some((hash, entry))
    })
}

/// The hash and the offset of each entry of a block that starts at `offset`.
#[inline]
pub fn hashes(block: &[u8], mut offset: u64) -> impl Iterator<Item = (u64, u64)> {
    entries(block).map(move |(hash, entry)| {
        offset += entry.len() as u64;
        (hash, offset - entry.len() as u64)
    })
}

impl Table {
    pub fn is_in_memory(&self) -> bool {
        matches!(self.entries, Entries::Memory(_))
    }

    /// The range of `index` that has the entries with this hash, in the order of the file.
    #[inline]
    pub fn find(&self, hash: u64) -> Range<usize> {
        let from = self.index.partition_point(|(other, _)| *other < hash);
        // Most keys have one row, but one may have them all.
        let rest = &self.index[from..];
        let rest = if rest.get(1).is_some_and(|it| it.0 != hash) { &rest[..1] } else { rest };
        from..from + rest.partition_point(|(other, _)| *other == hash)
    }

    /// The entry at this place in `index`.
    #[inline]
    pub fn indexed(&self, place: usize) -> Option<&[u8]> {
        let Entries::Memory(bytes) = &self.entries else { return None };
        entries(bytes.get(self.index.get(place)?.1 as usize..)?).next().map(|it| it.1)
    }

    pub fn entry_at(&self, offset: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read(offset..offset + HEAD_BYTES as u64, &mut bytes)?;
        let (_, length) = head(&bytes).ok_or(io::ErrorKind::UnexpectedEof)?;
        self.read(offset..offset + length as u64, &mut bytes).map(|()| bytes)
    }

    /// Replaces the contents of `bytes` with this range of the entries. This blocks.
    pub fn read(&self, range: Range<u64>, bytes: &mut Vec<u8>) -> io::Result<()> {
        bytes.resize((range.end - range.start) as usize, 0);
        match &self.entries {
            Entries::Memory(all) => {
                let part = all.get(range.start as usize..range.end as usize);
                bytes.copy_from_slice(part.ok_or(io::ErrorKind::UnexpectedEof)?);
                Ok(())
            }
            Entries::Disk(file) => file.read_exact_at(bytes, range.start),
        }
    }
}
