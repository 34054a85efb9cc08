//! Decodes the messages of `pgoutput`, version 1, into the rows of the tables' logs.

use gale_operator::changes::log;
use gale_operator::{Fault, Op};

use super::catalog::Table;
use super::log_writer::{Cell, LogWriter};
use super::position::Lsn;

/// PostgreSQL counts microseconds from the year 2000.
pub const EPOCH_MICROS: i64 = 946_684_800_000_000;

/// The rest of a message.
pub struct Bytes<'a>(pub &'a [u8]);

impl<'a> Bytes<'a> {
    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (taken, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*taken)
    }

    pub fn byte(&mut self) -> Option<u8> {
        self.array().map(|[byte]| byte)
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_be_bytes)
    }

    pub fn i64(&mut self) -> Option<i64> {
        self.array().map(i64::from_be_bytes)
    }

    /// Text that ends with a zero.
    pub fn text(&mut self) -> Option<&'a [u8]> {
        let text = self.0.split_off(..self.0.iter().position(|it| *it == 0)?)?;
        self.byte().map(|_| text)
    }

    /// Reads a row, and returns the cells at `indexes`.
    fn cells(&mut self, indexes: &[usize]) -> Option<Vec<Cell<'a>>> {
        let mut cells = vec![Cell::Null; indexes.len()];
        for column in 0..usize::from(u16::from_be_bytes(self.array()?)) {
            let cell = match self.byte()? {
                b'n' => continue,
                b'u' => Cell::Unchanged,
                _ => {
                    let length = self.u32()? as usize;
                    Cell::Text(self.0.split_off(..length)?)
                }
            };
            cells
                .iter_mut()
                .zip(indexes)
                .filter(|(_, at)| **at == column)
                .for_each(|(own, _)| *own = cell);
        }
        Some(cells)
    }
}

struct Relation<'a> {
    table: &'a Table,
    /// Where each of [`Table::columns`] is in the log's rows, if they have all.
    indexes: Option<Vec<usize>>,
    /// Whether the table's snapshot has seen the present transaction.
    is_seen: bool,
}

pub struct Decoder<'a> {
    relations: Vec<Relation<'a>>,
    /// How many changes of the present transaction have come, if there is one.
    changes: Option<i64>,
    /// The partitioned table that the last message described. The next one then describes its partition.
    parent: Option<&'a Table>,
    /// Set to a table whose changes do not fit the columns or the partitions that it has now.
    pub outdated: Option<&'a Table>,
}

impl<'a> Decoder<'a> {
    pub fn new(tables: &'a [Table]) -> Self {
        let relations =
            tables.iter().map(|table| Relation { table, indexes: None, is_seen: false }).collect();
        Self { relations, changes: None, parent: None, outdated: None }
    }

    pub fn is_in_transaction(&self) -> bool {
        self.changes.is_some()
    }

    pub fn decode(&mut self, message: &[u8], writer: &mut LogWriter) -> Result<(), Fault> {
        match (self.try_decode(&mut Bytes(message), writer), self.outdated) {
            (_, Some(table)) => {
                Err(Fault::Retry(format!("{} has been altered, so it is read again", table.name)))
            }
            (None, _) => {
                Err(Fault::Fatal("PostgreSQL has sent a change that Gale cannot read".into()))
            }
            (Some(()), _) => Ok(()),
        }
    }

    fn try_decode(&mut self, bytes: &mut Bytes<'_>, writer: &mut LogWriter) -> Option<()> {
        let kind = bytes.byte()?;
        // A description may be preceded by those of its columns' types.
        let parent = if kind == b'Y' { self.parent } else { self.parent.take() };
        match kind {
            b'B' => self.begin((bytes.i64()?, bytes.i64()?, bytes.u32()?), writer),
            b'C' => {
                let (_flags, _commit, end) = (bytes.byte()?, bytes.i64()?, bytes.i64()?);
                let position = &mut writer.position;
                (position.lsn, position.commit, position.changes, self.changes) =
                    (position.lsn.max(end), 0, 0, None);
            }
            b'R' => self.describe(bytes, parent)?,
            b'I' | b'U' | b'D' | b'T' => {
                let changes = self.changes.as_mut()?;
                *changes += 1;
                if *changes > writer.position.changes {
                    self.change(kind, bytes, writer)?;
                    writer.position.changes += 1;
                }
            }
            _ => {}
        }
        Some(())
    }

    fn begin(&mut self, (commit, time, xid): (Lsn, i64, u32), writer: &mut LogWriter) {
        if writer.position.commit != commit {
            (writer.position.commit, writer.position.changes) = (commit, 0);
        }
        self.changes = Some(0);
        writer.note_time(time.saturating_add(EPOCH_MICROS));
        for relation in &mut self.relations {
            let known = writer.position.tables.get(&relation.table.wanted.name);
            relation.is_seen = known.is_some_and(|it| it.snapshot.has_seen(commit, xid));
        }
    }

    fn describe(&mut self, bytes: &mut Bytes<'_>, parent: Option<&'a Table>) -> Option<()> {
        let (oid, _schema, _name, _identity) =
            (bytes.u32()?, bytes.text()?, bytes.text()?, bytes.byte()?);
        let columns = (0..u16::from_be_bytes(bytes.array()?)).map(|_| {
            let (flags, name, _type) = (bytes.byte()?, bytes.text()?, bytes.i64()?);
            Some((name, flags & 1 != 0))
        });
        let columns: Vec<(&[u8], bool)> = columns.collect::<Option<_>>()?;
        if let Some(Relation { table, indexes, is_seen }) =
            self.relations.iter_mut().find(|it| it.table.oid == oid)
        {
            let index = |(at, name): (usize, &String)| {
                columns.iter().position(|(own, is_key)| {
                    *own == name.as_bytes() && (*is_key || at < table.wanted.fields.len())
                })
            };
            *indexes = table.columns.iter().enumerate().map(index).collect();
            self.parent = Some(*table).filter(|it| it.is_partitioned && !*is_seen);
        } else {
            // The partition may have been made and dropped while the spout was stopped.
            self.outdated = parent.filter(|it| !it.partitions.contains(&oid));
        }
        Some(())
    }

    fn change(&mut self, kind: u8, bytes: &mut Bytes<'_>, writer: &mut LogWriter) -> Option<()> {
        let find = |oid| self.relations.iter().find(|it| it.table.oid == oid && !it.is_seen);
        if kind == b'T' {
            for _ in 0..(bytes.u32()?, bytes.byte()?).0 {
                find(bytes.u32()?)
                    .into_iter()
                    .for_each(|it| writer.signal(it.table, log::TRUNCATE, &[]));
            }
            return Some(());
        }
        let Some(Relation { table, indexes, .. }) = find(bytes.u32()?) else { return Some(()) };
        let Some(indexes) = indexes else {
            self.outdated = Some(table);
            return None;
        };
        let old_key = match bytes.byte()? {
            b'N' => Vec::new(),
            _ => bytes.cells(&indexes[table.wanted.fields.len()..])?,
        };
        if kind == b'D' {
            writer.signal(table, Op::Delete.name(), &old_key);
            return Some(());
        } else if !old_key.is_empty() {
            bytes.byte()?;
        }
        writer.insert(table, &bytes.cells(indexes)?, &old_key);
        Some(())
    }
}
