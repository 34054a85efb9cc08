//! How far a file has been read, in a form that can be saved.

pub mod entry;
pub mod journal;
pub mod journal_writer;

use std::io;

use gale_operator::Positions;
use gale_tuple::Value;
use xxhash_rust::xxh3::xxh3_64;

/// How many splits a shared file or a folder has. It is part of the stored format.
pub const LANES: usize = 24;

/// How much of a file's start must be the same for it to count as the same file.
pub const HEAD_BYTES: usize = 1024;

/// How much is compared again just before a place, so that a file with the same start is told apart.
pub const TAIL_BYTES: usize = 64;

/// All from `ended_at` on may be absent.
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

/// Always between two records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// How many times the file has been read to its end and begun again.
    pub pass: u64,
    /// In its text, once that is decompressed and UTF-8. In Parquet it counts rows.
    pub offset: u64,
    /// The number of the line before it.
    pub line: i64,
}

/// The length and the hash of a file's first bytes. The default fits any file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Head(usize, i64);

impl Head {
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
pub struct Tail(pub u64, i32);

impl Tail {
    pub fn of(end: u64, bytes: &[u8; TAIL_BYTES]) -> Self {
        Self(end, xxh3_64(bytes) as i32)
    }
}

/// A place in one file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mark {
    pub place: Place,
    pub head: Head,
    /// The file's size on disk, if this is its end.
    pub ended_at: Option<u64>,
    pub tail: Option<Tail>,
    /// Only in positions of version 1, for a followed file: its rotated copies that were last changed
    /// by this time, in microseconds, are not to be read.
    pub behind: Option<i64>,
}

impl Mark {
    pub fn is_begun(&self) -> bool {
        self.place != Place::default()
    }

    pub fn numbers(&self) -> impl Iterator<Item = Value> {
        let (Place { pass, offset, line }, Head(bytes, hash)) = (self.place, self.head);
        let numbers = [pass as i64, offset as i64, line, bytes as i64, hash];
        let (tail_end, tail_hash) =
            self.tail.map(|Tail(end, hash)| (end as i64, hash.into())).unzip();
        let optional = [self.ended_at.map(|it| it as i64), tail_end, tail_hash, self.behind];
        numbers.into_iter().map(Value::Int).chain(optional.map(Value::from))
    }

    pub fn of_numbers(number: impl Fn(usize) -> Option<i64>) -> io::Result<Self> {
        let mark = || {
            let place =
                Place { pass: number(0)? as u64, offset: number(1)? as u64, line: number(2)? };
            let head = Head(number(3)? as usize, number(4)?);
            let tail = number(6).zip(number(7)).map(|(end, hash)| Tail(end as u64, hash as i32));
            Some(Self {
                place,
                head,
                ended_at: number(5).map(|it| it as u64),
                tail,
                behind: number(8),
            })
        };
        mark().ok_or_else(damaged)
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

/// Which lanes are one task's.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    pub task: usize,
    pub tasks: usize,
}

impl Share {
    #[inline]
    pub fn has(&self, lane: usize) -> bool {
        lane % self.tasks == self.task
    }

    pub fn lanes(self) -> impl Iterator<Item = usize> {
        (0..LANES).filter(move |lane| self.has(*lane))
    }
}

/// How far one task has read a file whose stripes go round the lanes.
#[derive(Clone, Debug)]
pub struct Striped {
    pub mark: Mark,
    /// A lane may be ahead of `mark` from an earlier run.
    pub lanes: Box<[Mark; LANES]>,
}

impl Striped {
    pub fn restore(split: &str, share: Share, saved: &Positions) -> io::Result<Self> {
        let restore = |name: &str| saved.get(name).map_or(Ok(Mark::default()), Mark::restore);
        let (whole, mut lanes) = (restore(split)?, Box::new([Mark::default(); LANES]));
        for lane in share.lanes() {
            lanes[lane] = further(whole, restore(&format!("{split}#{lane}"))?);
        }
        let mark = share.lanes().map(|lane| lanes[lane]).min_by_key(|mark| mark.place);
        Ok(Self { mark: mark.unwrap_or_default(), lanes })
    }

    pub fn save(&self, split: &str, share: Share) -> Positions {
        if share.tasks == 1 {
            return [(split.into(), Value::map(self.mark.fields()))].into();
        }
        let save = |lane: usize| Value::map(further(self.mark, self.lanes[lane]).fields());
        share.lanes().map(|lane| (format!("{split}#{lane}"), save(lane))).collect()
    }
}

fn further(one: Mark, other: Mark) -> Mark {
    if other.place > one.place { other } else { one }
}
