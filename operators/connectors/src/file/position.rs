//! How far files have been read, in a form that can be saved.

use std::collections::BTreeMap;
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
    /// For a followed file: its rotated copies that were last changed by this time, in microseconds,
    /// are not to be read.
    pub behind: Option<i64>,
}

impl Mark {
    fn numbers(&self) -> impl Iterator<Item = Value> {
        let (Place { pass, offset, line }, Head(bytes, hash)) = (self.place, self.head);
        let numbers = [pass as i64, offset as i64, line, bytes as i64, hash];
        let (tail_end, tail_hash) =
            self.tail.map(|Tail(end, hash)| (end as i64, hash.into())).unzip();
        let optional = [self.ended_at.map(|it| it as i64), tail_end, tail_hash, self.behind];
        numbers.into_iter().map(Value::Int).chain(optional.map(Value::from))
    }

    fn of_numbers(number: impl Fn(usize) -> Option<i64>) -> io::Result<Self> {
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

    fn save(&self) -> Value {
        Value::map(KEYS.into_iter().zip(self.numbers()))
    }

    fn restore(saved: &Value) -> io::Result<Self> {
        Self::of_numbers(|index| saved.get(KEYS[index])?.as_int())
    }
}

fn damaged() -> io::Error {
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

    pub fn has_file(&self, id: i64) -> bool {
        self.has(lane_of(id))
    }

    pub fn lanes(self) -> impl Iterator<Item = usize> {
        (0..LANES).filter(move |lane| self.has(*lane))
    }
}

/// A file in a folder is known by the hash of its name there.
pub fn id_of(name: &[u8]) -> i64 {
    xxh3_64(name) as i64
}

fn lane_of(id: i64) -> usize {
    (id as u64 % LANES as u64) as usize
}

/// What one task has read.
#[derive(Clone, Debug)]
pub enum Progress {
    /// One file, whose stripes go round the lanes. A lane may be ahead of `mark` from an earlier run.
    File { mark: Mark, lanes: Box<[Mark; LANES]> },
    /// Many files, each in one lane.
    Files(BTreeMap<i64, Mark>),
}

impl Progress {
    pub fn of_file(split: &str, share: Share, saved: &Positions) -> io::Result<Self> {
        let restore = |name: &str| saved.get(name).map_or(Ok(Mark::default()), Mark::restore);
        let (whole, mut lanes) = (restore(split)?, Box::new([Mark::default(); LANES]));
        for lane in share.lanes() {
            lanes[lane] = further(whole, restore(&format!("{split}#{lane}"))?);
        }
        let mark = share.lanes().map(|lane| lanes[lane]).min_by_key(|mark| mark.place);
        Ok(Self::File { mark: mark.unwrap_or_default(), lanes })
    }

    pub fn of_files(split: &str, share: Share, saved: &Positions) -> io::Result<Self> {
        let mut marks = BTreeMap::new();
        for lane in share.lanes().filter_map(|lane| saved.get(&format!("{split}#{lane}"))) {
            for file in lane.get("files").and_then(Value::as_list).ok_or_else(damaged)? {
                let number = |index: usize| file.as_list()?.get(index)?.as_int();
                marks
                    .insert(number(0).ok_or_else(damaged)?, Mark::of_numbers(|it| number(it + 1))?);
            }
        }
        Ok(Self::Files(marks))
    }

    pub fn mark(&self, id: i64) -> Mark {
        match self {
            Self::File { mark, .. } => *mark,
            Self::Files(marks) => marks.get(&id).copied().unwrap_or_default(),
        }
    }

    /// `None` forgets a file that is gone.
    pub fn set(&mut self, id: i64, to: Option<Mark>) {
        match (self, to) {
            (Self::File { mark, .. }, _) => *mark = to.unwrap_or(*mark),
            (Self::Files(marks), Some(mark)) => _ = marks.insert(id, mark),
            (Self::Files(marks), None) => _ = marks.remove(&id),
        }
    }

    pub fn save(&self, split: &str, share: Share) -> Positions {
        let lanes = share.lanes();
        match self {
            Self::File { mark, .. } if share.tasks == 1 => [(split.into(), mark.save())].into(),
            Self::File { mark, lanes: ahead } => lanes
                .map(|lane| (format!("{split}#{lane}"), further(*mark, ahead[lane]).save()))
                .collect(),
            Self::Files(marks) => {
                let mut files = vec![Vec::new(); LANES];
                for (id, mark) in marks {
                    files[lane_of(*id)].push(Value::List(
                        [Value::Int(*id)].into_iter().chain(mark.numbers()).collect(),
                    ));
                }
                let mut save = |lane: usize| {
                    Value::map([("files", Value::List(std::mem::take(&mut files[lane])))])
                };
                lanes.map(|lane| (format!("{split}#{lane}"), save(lane))).collect()
            }
        }
    }
}

fn further(one: Mark, other: Mark) -> Mark {
    if other.place > one.place { other } else { one }
}
