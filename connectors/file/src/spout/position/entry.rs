//! What the spout remembers of each file of a folder, and of each file that it follows.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::Metadata;
use std::io;
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use gale_tuple::{Encode, Reader, Row, Value, write};
use xxhash_rust::xxh3::xxh3_64;

use super::{FilePosition, SHARDS, damaged};

/// A *family* is the files that have had one name: a log and its rotated copies. A family is known
/// by the hash of that name, which is part of the stored format.
pub fn family_of(name: &Path) -> i64 {
    xxh3_64(name.as_os_str().as_bytes()) as i64
}

/// The key of a file's entry in the journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub family: i64,
    /// Tells the files of a family apart. A later file has a higher serial number.
    pub serial: u32,
}

impl Key {
    pub fn shard(self) -> usize {
        (self.family as u64 % SHARDS as u64) as usize
    }

    pub fn range(family: i64) -> RangeInclusive<Self> {
        Self { family, serial: 0 }..=Self { family, serial: u32::MAX }
    }

    /// A key of the family that `entries` does not have.
    pub fn next<T>(family: i64, entries: &BTreeMap<Self, T>) -> Self {
        let last = entries.range(Self::range(family)).next_back();
        Self { family, serial: last.map_or(0, |(key, _)| key.serial.wrapping_add(1)) }
    }
}

/// Identifies a file even after it is renamed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileId {
    pub inode: u64,
    /// The hash of the file's time of birth, because a new file often gets the inode of a deleted one.
    /// If the file system keeps no such time, it is the hash of the device's number, which may change
    /// with each mount.
    origin: u32,
}

impl FileId {
    /// The id of a file from a position of version 1, which knew only the file's name and contents.
    pub const UNKNOWN: Self = Self { inode: 0, origin: 0 };

    /// The id of contents that their file no longer has, and that may yet turn up in a copy.
    pub const LOST: Self = Self { inode: 0, origin: 1 };

    pub fn of(metadata: &Metadata) -> Self {
        let birth = metadata.created().ok().and_then(|it| it.duration_since(UNIX_EPOCH).ok());
        let origin = birth.map_or(metadata.dev(), |birth| birth.as_nanos() as u64);
        Self { inode: metadata.ino(), origin: xxh3_64(&origin.to_le_bytes()) as u32 }
    }

    /// The id of one version of an object in a bucket.
    pub fn of_object(name: &str, version: u64) -> Self {
        Self { inode: xxh3_64(name.as_bytes()), origin: version as u32 }
    }

    pub fn is_real(self) -> bool {
        self != Self::UNKNOWN && self != Self::LOST
    }
}

/// The hash of a file's size and times, which any change to the file alters. The hash is never 0.
pub fn fingerprint_of(metadata: &Metadata) -> u64 {
    let times = [metadata.mtime(), metadata.mtime_nsec(), metadata.ctime(), metadata.ctime_nsec()];
    let numbers = [metadata.len() as i64, times[0], times[1], times[2], times[3]];
    xxh3_64(numbers.map(i64::to_le_bytes).as_flattened()).max(1)
}

/// How a known file relates to the option `path`. The numbers are part of the stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileStatus {
    /// The file has a name that `path` matches.
    Named = 0,
    /// The file has been rotated or moved away, and is followed at its new name.
    Moved = 1,
    /// A rotated copy that is not to be read: it existed before the first start, or all its
    /// contents were read from another file.
    Skipped = 2,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub id: FileId,
    pub status: FileStatus,
    /// The [fingerprint](fingerprint_of) that the file had when it was read to its end, or 0.
    pub fingerprint: u64,
    /// Where the file really is, if it is behind a link or has been moved away.
    pub real_path: Option<Arc<PathBuf>>,
    pub position: FilePosition,
}

/// A file's new entry, or `None` to forget the file.
pub type Change = (Key, Option<Entry>);

impl Entry {
    pub fn new(id: FileId) -> Self {
        Self {
            id,
            status: FileStatus::Named,
            fingerprint: 0,
            real_path: None,
            position: FilePosition::default(),
        }
    }
}

/// Appends a list of the key's two numbers and then, unless the file is forgotten, its inode,
/// origin, status, fingerprint and real path, and the numbers of its position. This is a stored
/// format.
pub fn encode(key: Key, entry: Option<&Entry>, out: &mut Vec<u8>) {
    write::list(out, entry.map_or(2, |it| 7 + it.position.numbers().count()));
    write::int(out, key.family);
    write::int(out, key.serial.into());
    let Some(Entry { id, status, fingerprint, real_path, position }) = entry else { return };
    for number in [id.inode as i64, id.origin.into(), *status as i64, *fingerprint as i64] {
        write::int(out, number);
    }
    match real_path {
        Some(real_path) => write::bytes(out, real_path.as_os_str().as_bytes()),
        None => write::null(out),
    }
    position.numbers().for_each(|number| number.encode(out));
}

/// One encoded change.
#[derive(Clone, Copy)]
pub struct Encoded<'a> {
    pub key: Key,
    pub forgets: bool,
    pub bytes: &'a [u8],
}

/// Iterates over changes that were [encoded](encode) one after another. The caller must stop at the
/// first error.
pub fn split(bytes: &[u8]) -> impl Iterator<Item = io::Result<Encoded<'_>>> {
    let mut reader = Reader::new(bytes);
    std::iter::from_fn(move || {
        if reader.rest().is_empty() {
            return None;
        }
        let mut next = || {
            let bytes = reader.skip().ok()?;
            let mut items = Reader::new(bytes);
            let forgets = items.list().ok()? == 2;
            let (family, serial) = (items.read::<i64>().ok()?, items.read::<i64>().ok()?);
            Some(Encoded { key: Key { family, serial: serial.try_into().ok()? }, forgets, bytes })
        };
        Some(next().ok_or_else(damaged))
    })
}

impl Encoded<'_> {
    pub fn decode(self) -> io::Result<Change> {
        if self.forgets {
            return Ok((self.key, None));
        }
        let items = Row(self.bytes).values().map_err(|_| damaged())?;
        let number = |index: usize| items.get(index)?.as_int();
        let position = FilePosition::of_numbers(|index| number(7 + index))?;
        let entry = || {
            let id = FileId { inode: number(2)? as u64, origin: number(3)? as u32 };
            let statuses = [FileStatus::Named, FileStatus::Moved, FileStatus::Skipped];
            let status = *statuses.get(usize::try_from(number(4)?).ok()?)?;
            let real_path = match items.get(6)? {
                Value::Bytes(real_path) => Some(Arc::new(OsStr::from_bytes(real_path).into())),
                _ => None,
            };
            Some(Entry { id, status, fingerprint: number(5)? as u64, real_path, position })
        };
        entry().map(|entry| (self.key, Some(entry))).ok_or_else(damaged)
    }
}
