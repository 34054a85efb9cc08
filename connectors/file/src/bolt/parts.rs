//! Writes output as *parts*, which are files that get closed: Parquet, and any format that rolls.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use gale_formats::Framer;
use gale_operator::{Fault, Gate};
use gale_tuple::{EncodeRow, Reader, Row};

use super::durable::{hidden, replace};
use super::output::IfExists;
use super::text_sink::Destination;
use crate::spout::listing::is_missing;

pub const NUMBER: &str = "{n}";

/// A file that does not roll is published this long after it gets a record.
const PUBLISH_AFTER: Duration = Duration::from_secs(10);

/// Publishing copies the file, so the wait is also at least this many times as long as the last
/// copy took.
const PUBLISH_COST_RATIO: u32 = 20;

/// Each publication adds this much to the wait, because each adds a row group and a file has at
/// most 32,767.
const PUBLISH_SLOWING: Duration = Duration::from_millis(100);

/// One output file. Offsets count the bytes of text that the file has been given.
pub trait Part: Send {
    /// Appends the text, opening the file if need be, and returns the new length.
    fn append(&mut self, text: &[u8]) -> Result<u64, Fault>;

    /// Writes and syncs as much of `text` as is not at `offset` yet.
    fn put(&mut self, offset: u64, text: &[u8]) -> Result<(), Fault>;

    fn save(&mut self) -> Result<(), Fault>;

    /// Finishes the file, so that other programs can read it.
    fn close(&mut self) -> Result<(), Fault>;

    /// Whether other programs cannot read what has been appended until it is published or closed.
    fn hides_rows(&self) -> bool {
        false
    }

    /// Lets other programs read what the file has so far. More may be appended afterwards.
    fn publish(&mut self) -> Result<(), Fault> {
        Ok(())
    }
}

pub type Opener = Box<dyn Fn(String, IfExists) -> Result<Box<dyn Part>, Fault> + Send>;

#[derive(Clone, Copy, Default)]
pub struct Rolling {
    pub size: Option<u64>,
    pub every: Option<Duration>,
}

/// Whether a bolt has written to this `path`. For Parquet that is still open, and for files that
/// roll, only a hidden file may exist.
pub fn has_output(path: &Path) -> bool {
    let start = hidden(&path.file_name().unwrap_or_default().to_string_lossy(), "");
    let beside = || path.parent().into_iter().flat_map(fs::read_dir).flatten().flatten();
    let is_own = |name: &str| {
        name.starts_with(&start) && (name.ends_with(".closed") || name.ends_with(".jsonl"))
    };
    path.exists() || beside().any(|it| is_own(&it.file_name().to_string_lossy()))
}

/// The files of one task.
pub struct Parts {
    /// The path, which contains [`NUMBER`] if the output rolls.
    template: String,
    rolling: Rolling,
    if_exists: IfExists,
    opener: Opener,
    framer: Framer,
    header_bytes: u64,
    gate: Gate,
    /// The number of the first part that is not closed for good, once that is known, and that part
    /// while it is open.
    number: Option<u64>,
    part: Option<Box<dyn Part>>,
    /// The number and the offset at which the next text goes. Staged text is ahead of what is written.
    next: Option<(u64, u64)>,
    /// When the part in `next` got its first record, or its first since it was published.
    since: Option<Instant>,
    /// How often the file has been published, and how long the last publication took.
    published: (u32, Duration),
}

impl Parts {
    /// Checks that the files can be written, and changes nothing on disk.
    pub fn new(
        (template, rolling, if_exists): (String, Rolling, IfExists),
        (framer, header_bytes): (Framer, u64),
        opener: Opener,
        gate: Gate,
    ) -> Result<Self, Fault> {
        let (number, part, next, since, published) = Default::default();
        let parts = Self {
            template,
            rolling,
            if_exists,
            opener,
            framer,
            header_bytes,
            gate,
            number,
            part,
            next,
            since,
            published,
        };
        let first = if if_exists == IfExists::Error {
            parts.present()?.into_iter().map(|it| it.0).min()
        } else {
            None
        };
        match if_exists {
            IfExists::Append | IfExists::Continue if parts.rolls() => {}
            _ => drop((parts.opener)(name_of(&parts.template, first.unwrap_or(0)), if_exists)?),
        }
        Ok(parts)
    }

    fn rolls(&self) -> bool {
        self.template.contains(NUMBER)
    }

    fn is_due(&self) -> bool {
        self.due().is_some_and(|due| due <= Instant::now())
    }

    /// Publishes a file that does not roll, which readers would otherwise not see until the
    /// topology ends. A file that rolls is seen when it is closed.
    fn publish_if_due(&mut self) -> Result<(), Fault> {
        if self.rolls() || !self.is_due() {
            return Ok(());
        }
        let began = Instant::now();
        self.part()?.publish()?;
        (self.since, self.published) =
            (None, (self.published.0.saturating_add(1), began.elapsed()));
        Ok(())
    }

    /// The number and the path of each part on disk, and of each file that is kept beside one.
    fn present(&self) -> Result<Vec<(u64, PathBuf)>, Fault> {
        let path = Path::new(&self.template);
        let file = path.file_name().unwrap_or_default().to_string_lossy();
        let Some((before, after)) = file.split_once(NUMBER) else { return Ok(Vec::new()) };
        let number_of = |name: &str| {
            let (name, is_hidden) = name
                .strip_prefix('.')
                .filter(|it| it.starts_with(before))
                .map_or((name, false), |it| (it, true));
            let rest = name.strip_prefix(before)?;
            let (digits, rest) =
                rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
            let fits =
                rest == after || (is_hidden && rest.starts_with(after) && rest.ends_with(".jsonl"));
            digits.parse().ok().filter(|_| fits && digits.len() >= 6)
        };
        let folder = self.gate.file(Path::new(".").join(path.parent().unwrap_or(Path::new(""))));
        match folder.and_then(fs::read_dir) {
            Ok(entries) => Ok(entries
                .flatten()
                .filter_map(|it| Some((number_of(it.file_name().to_str()?)?, it.path())))
                .collect()),
            Err(error) if is_missing(&error) => Ok(Vec::new()),
            Err(error) => Err(self.fault(&error)),
        }
    }

    /// How many parts are closed. Users may remove closed parts, so a hidden file keeps the count.
    /// That file is a stored format.
    fn closed(&self, template: &str) -> Result<u64, Fault> {
        let text = match self.gate.file(hidden(template, "closed")).and_then(fs::read_to_string) {
            Err(error) if is_missing(&error) => return Ok(0),
            text => text.map_err(|error| self.fault(&error))?,
        };
        let count = text.strip_prefix("v1 ").and_then(|count| count.trim().parse().ok());
        count.ok_or_else(|| {
            Fault::Fatal(format!("{} is damaged; remove it", hidden(template, "closed")))
        })
    }

    fn save_closed_count(&self, template: &str, count: u64) -> Result<(), Fault> {
        let noted = replace(&self.gate, &hidden(template, "closed"), |mut file| {
            writeln!(file, "v1 {count}")
        });
        noted.map_err(|error| self.fault(&error))
    }

    /// The number of the first part that is not closed. The first call applies `if_exists`.
    fn number(&mut self) -> Result<u64, Fault> {
        let number = match (self.number, self.if_exists) {
            (Some(number), _) => return Ok(number),
            _ if !self.rolls() => 0,
            (_, IfExists::Continue) => self.closed(&self.template)?,
            (_, IfExists::Append) => {
                // The last part may hold rows that have yet to be converted to Parquet, so it is
                // closed first.
                let (closed, last) =
                    (self.closed(&self.template)?, self.present()?.iter().map(|it| it.0).max());
                if let Some(last) = last.filter(|last| *last >= closed) {
                    (self.opener)(name_of(&self.template, last), IfExists::Continue)?.close()?;
                }
                closed.max(last.map_or(0, |last| last + 1))
            }
            (_, if_exists) => {
                for (_, path) in self.present()?.iter().filter(|_| if_exists == IfExists::Replace) {
                    fs::remove_file(path).map_err(|error| self.fault(&error))?;
                }
                0
            }
        };
        if self.rolls() && self.if_exists != IfExists::Continue {
            self.save_closed_count(&self.template, number)?;
        }
        Ok(*self.number.insert(number))
    }

    fn part(&mut self) -> Result<&mut Box<dyn Part>, Fault> {
        let part = match self.part.take() {
            Some(part) => part,
            None => {
                let name = name_of(&self.template.clone(), self.number()?);
                let mut part = (self.opener)(name, self.if_exists)?;
                part.append(&[])?;
                self.if_exists = IfExists::Continue;
                part
            }
        };
        Ok(self.part.insert(part))
    }

    /// Finds the part and the offset for the next text. A rolled part is created only once there is
    /// text for it.
    fn locate(&mut self) -> Result<(), Fault> {
        if self.next.is_none() {
            let number = self.number()?;
            let is_there = self.part.is_some()
                || !self.rolls()
                || self.present()?.iter().any(|it| it.0 == number);
            let length = if is_there { self.part()?.append(&[])? } else { self.header_bytes };
            self.next = Some((number, length));
            self.since = (length > self.header_bytes).then(Instant::now);
        }
        Ok(())
    }

    /// Slices `text` at record boundaries, and gives each slice its part and offset.
    fn assign_to_parts<'a>(&mut self, mut text: &'a [u8]) -> Vec<(u64, u64, &'a [u8])> {
        let ((mut number, mut offset), mut slices) = (self.next.unwrap_or_default(), Vec::new());
        let (size, mut is_due) =
            (self.rolling.size.unwrap_or(u64::MAX), self.rolls() && self.is_due());
        while !text.is_empty() {
            let room = size.saturating_sub(offset);
            let mut ends = self.framer.all(text, true).flatten().map(|frame| frame.next);
            let length = match text.len() as u64 <= room {
                _ if is_due => None,
                true => Some(text.len()),
                // A record that is too large for any part gets a part to itself.
                false if offset <= self.header_bytes => {
                    let first = ends.next();
                    ends.take_while(|end| *end as u64 <= room).last().or(first)
                }
                false => ends.take_while(|end| *end as u64 <= room).last(),
            };
            match length {
                Some(length) => {
                    slices.push((number, offset, &text[..length]));
                    (text, offset) = (&text[length..], offset + length as u64);
                    self.since.get_or_insert_with(Instant::now);
                }
                None => {
                    (number, offset, is_due, self.since) =
                        (number + 1, self.header_bytes, false, None)
                }
            }
        }
        self.next = Some((number, offset));
        slices
    }

    /// The part with this number, after those before it have been closed.
    fn roll_to(&mut self, number: u64) -> Result<&mut Box<dyn Part>, Fault> {
        while self.number()? < number {
            self.close_part()?;
        }
        self.part()
    }

    fn close_part(&mut self) -> Result<(), Fault> {
        self.part()?.close()?;
        self.part = None;
        if self.rolls() {
            let count = self.number()? + 1;
            self.save_closed_count(&self.template, count)?;
            self.number = Some(count);
        }
        Ok(())
    }

    /// Commits text that was staged by a task that is gone, or before the path was changed.
    fn commit_for_another(
        &self,
        template: &str,
        number: u64,
        offset: u64,
        text: &[u8],
    ) -> Result<(), Fault> {
        let open = |number| (self.opener)(name_of(template, number), IfExists::Continue);
        let closed = self.closed(template)?;
        if number < closed {
            return Ok(());
        }
        (closed..number).try_for_each(|earlier| open(earlier)?.close())?;
        let mut part = open(number)?;
        part.put(offset, text).and_then(|()| part.close())
    }

    fn full_name(&self) -> String {
        self.gate.absolute(&self.template).to_string_lossy().into_owned()
    }

    fn fault(&self, error: &io::Error) -> Fault {
        Fault::Fatal(format!("cannot write {}: {error}", self.template))
    }
}

fn name_of(template: &str, number: u64) -> String {
    template.replace(NUMBER, &format!("{number:06}"))
}

impl Destination for Parts {
    fn start(&mut self) -> Result<(), Fault> {
        match self.locate() {
            Err(Fault::Retry(_)) => Ok(()),
            result => result,
        }
    }

    fn write(&mut self, text: &[u8]) -> Result<(), Fault> {
        self.locate()?;
        let slices = self.assign_to_parts(text);
        let written = slices
            .into_iter()
            .try_for_each(|(number, _, text)| self.roll_to(number)?.append(text).map(drop));
        written.inspect_err(|_| self.next = None)?;
        // An empty write precedes commits, whose text may be in the file already, so it must not
        // publish.
        if text.is_empty() { Ok(()) } else { self.publish_if_due() }
    }

    fn sync(&mut self) -> Result<(), Fault> {
        self.part.as_mut().map_or(Ok(()), |part| part.save())
    }

    /// The committable has a row for each slice: the path, the part's number, the offset and the
    /// text. This is a stored format.
    fn stage(&mut self, text: Vec<u8>) -> Vec<u8> {
        let (name, mut staged) = (self.full_name(), Vec::with_capacity(text.len() + 256));
        let reminder =
            self.next.filter(|_| text.is_empty()).map(|(number, offset)| (number, offset, &[][..]));
        for (number, offset, text) in self.assign_to_parts(&text).into_iter().chain(reminder) {
            (&name, number as i64, offset as i64, text).encode_row(&mut staged);
        }
        staged
    }

    fn commit(&mut self, staged: &[u8]) -> Result<(), Fault> {
        let mut slices = Reader::new(staged);
        while !slices.rest().is_empty() {
            let slice = slices.skip().map(Row).and_then(|row| {
                Ok((
                    row.get::<&str>(0)?,
                    row.get::<u64>(1)?,
                    row.get::<u64>(2)?,
                    row.get::<&[u8]>(3)?,
                ))
            });
            let (name, number, offset, text) =
                slice.map_err(|_| super::staged_for_another_kind())?;
            if name != self.full_name() {
                if Path::new(name).extension() != Path::new(&self.template).extension() {
                    return Err(super::staged_for_another_kind());
                }
                self.commit_for_another(name, number, offset, text)?;
            } else if number >= self.number()? {
                self.roll_to(number)?.put(offset, text)?;
                // Text that an earlier task staged lies beyond the end that this task found on
                // disk.
                self.next = self.next.max(Some((number, offset + text.len() as u64)));
                self.since.get_or_insert_with(Instant::now);
            }
        }
        self.publish_if_due()
    }

    fn hides_rows(&self) -> bool {
        self.since.is_some() && self.part.as_ref().is_some_and(|it| it.hides_rows())
    }

    fn due(&self) -> Option<Instant> {
        let (count, took) = self.published;
        let publishing = (PUBLISH_AFTER + PUBLISH_SLOWING * count).max(took * PUBLISH_COST_RATIO);
        self.since?.checked_add(if self.rolls() { self.rolling.every? } else { publishing })
    }

    fn on_due(&mut self) -> Result<(), Fault> {
        if self.rolls() { self.close() } else { self.publish_if_due() }
    }

    fn close(&mut self) -> Result<(), Fault> {
        self.locate()?;
        if self.part.is_some() {
            self.close_part()?;
        }
        self.since = None;
        if self.rolls() {
            self.next = Some((self.number()?, self.header_bytes));
        }
        Ok(())
    }
}
