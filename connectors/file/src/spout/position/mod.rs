//! How far a file has been read, and the form in which that position is stored.

pub mod entry;
pub mod journal;
pub mod journal_writer;

use std::io;

use gale_operator::Positions;
use gale_tuple::Value;
use xxhash_rust::xxh3::xxh3_64;

/// How many *shards* a shared file or a folder is divided into. Shards are the spout's splits, and
/// are dealt to its tasks as Flink deals key groups. The number is part of the stored format.
pub const SHARDS: usize = 24;

/// How much of a file's start must be the same for it to count as the same file.
pub const HEAD_BYTES: usize = 1024;

/// How many bytes just before a position are compared too, to tell apart files that start the same.
pub const TAIL_BYTES: usize = 64;

/// The keys of a stored position. Those from `ended_at` on may be absent, and `pass` holds the
/// repetition.
const KEYS: [&str; 9] = [
    "pass",
    "offset",
    "line",
    "head_bytes",
    "head_hash",
    "ended_at",
    "tail_end",
    "tail_hash",
    "behind",
];

/// A point in a file, which is always between two records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor {
    /// How many times the file has been read to its end and begun again.
    pub repetition: u64,
    /// The offset in the file's text, after decompression and conversion to UTF-8. In Parquet the
    /// offset counts rows.
    pub offset: u64,
    /// The number of the line before the cursor.
    pub line: i64,
}

/// The length and the hash of a file's first bytes. The default fits any file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HeadHash(usize, i64);

impl HeadHash {
    pub fn of(start: &[u8]) -> Self {
        let start = &start[..start.len().min(HEAD_BYTES)];
        Self(start.len(), xxh3_64(start) as i64)
    }

    pub fn is_empty(&self) -> bool {
        self.0 == 0
    }

    pub fn fits(&self, start: &[u8]) -> bool {
        self.0 == 0 || start.get(..self.0).is_some_and(|start| Self::of(start) == *self)
    }
}

/// Where [`TAIL_BYTES`] of a file end, and their hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TailHash(pub u64, i32);

impl TailHash {
    pub fn of(end: u64, bytes: &[u8; TAIL_BYTES]) -> Self {
        Self(end, xxh3_64(bytes) as i32)
    }
}

/// A cursor, with hashes of the file's contents by which to check that a file is still the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FilePosition {
    pub cursor: Cursor,
    pub head: HeadHash,
    /// The file's size on disk, if the cursor is at the file's end.
    pub ended_at: Option<u64>,
    pub tail: Option<TailHash>,
    /// Only in positions of version 1, for a followed file: its rotated copies that were last changed
    /// by this time, in microseconds, are not to be read.
    pub behind: Option<i64>,
}

impl FilePosition {
    pub fn is_begun(&self) -> bool {
        self.cursor != Cursor::default()
    }

    pub fn numbers(&self) -> impl Iterator<Item = Value> {
        let (Cursor { repetition, offset, line }, HeadHash(bytes, hash)) = (self.cursor, self.head);
        let numbers = [repetition as i64, offset as i64, line, bytes as i64, hash];
        let (tail_end, tail_hash) =
            self.tail.map(|TailHash(end, hash)| (end as i64, hash.into())).unzip();
        let optional = [self.ended_at.map(|it| it as i64), tail_end, tail_hash, self.behind];
        numbers.into_iter().map(Value::Int).chain(optional.map(Value::from))
    }

    pub fn of_numbers(number: impl Fn(usize) -> Option<i64>) -> io::Result<Self> {
        let position = || {
            let cursor = Cursor {
                repetition: number(0)? as u64,
                offset: number(1)? as u64,
                line: number(2)?,
            };
            let head = HeadHash(number(3)? as usize, number(4)?);
            let tail =
                number(6).zip(number(7)).map(|(end, hash)| TailHash(end as u64, hash as i32));
            Some(Self {
                cursor,
                head,
                ended_at: number(5).map(|it| it as u64),
                tail,
                behind: number(8),
            })
        };
        position().ok_or_else(damaged)
    }

    pub fn fields(&self) -> impl Iterator<Item = (&'static str, Value)> {
        KEYS.into_iter().zip(self.numbers())
    }

    pub fn restore(saved: &Value) -> io::Result<Self> {
        Self::of_numbers(|index| saved.get(KEYS[index])?.as_int())
    }
}

pub fn damaged() -> io::Error {
    io::Error::other("its saved position is damaged; start afresh")
}

/// Which shards belong to one task.
#[derive(Clone, Copy, Debug)]
pub struct ShardAssignment {
    pub task: usize,
    pub tasks: usize,
}

impl ShardAssignment {
    #[inline]
    pub fn has(&self, shard: usize) -> bool {
        shard % self.tasks == self.task
    }

    pub fn shards(self) -> impl Iterator<Item = usize> {
        (0..SHARDS).filter(move |shard| self.has(*shard))
    }
}

/// How far one task has read a single file, whose stripes are dealt to the shards in turn.
#[derive(Clone, Debug)]
pub struct StripedPosition {
    pub position: FilePosition,
    /// A shard may be ahead of `position`, from an earlier run with another number of tasks.
    pub shards: Box<[FilePosition; SHARDS]>,
}

impl StripedPosition {
    pub fn restore(
        split: &str,
        assignment: ShardAssignment,
        saved: &Positions,
    ) -> io::Result<Self> {
        let restore =
            |name: &str| saved.get(name).map_or(Ok(FilePosition::default()), FilePosition::restore);
        let (whole, mut shards) = (restore(split)?, Box::new([FilePosition::default(); SHARDS]));
        for shard in assignment.shards() {
            shards[shard] = further(whole, restore(&format!("{split}#{shard}"))?);
        }
        let position =
            assignment.shards().map(|shard| shards[shard]).min_by_key(|position| position.cursor);
        Ok(Self { position: position.unwrap_or_default(), shards })
    }

    pub fn save(&self, split: &str, assignment: ShardAssignment) -> Positions {
        if assignment.tasks == 1 {
            return [(split.into(), Value::map(self.position.fields()))].into();
        }
        let save = |shard: usize| Value::map(further(self.position, self.shards[shard]).fields());
        assignment.shards().map(|shard| (format!("{split}#{shard}"), save(shard))).collect()
    }
}

fn further(one: FilePosition, other: FilePosition) -> FilePosition {
    if other.cursor > one.cursor { other } else { one }
}
