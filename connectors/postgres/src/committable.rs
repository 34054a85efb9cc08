//! Rows on their way to a table, and the form in which a checkpoint stores them.

use gale_tuple::{DecodeError, Encode, Reader, write};

use crate::table::TableSpec;

const VERSION: i64 = 1;
const TUPLES_VERSION: i64 = 2;
/// These are the two versions above, for output with deletes. A record that deletes has the complement
/// of its index, and a tuple of a changing input has its operation as one more value.
const DELETES_VERSION: i64 = 3;
const CHANGES_VERSION: i64 = 4;

/// An encoded tuple, after the index of its input.
pub type Tuple = (usize, Vec<u8>);

/// The table that rows go to, with names spelt as the database has them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Target {
    pub schema: String,
    pub table: String,
    /// The columns of the upsert key. The list is empty if rows are only inserted.
    pub key: Vec<String>,
    /// For each input of the bolt, the columns that its fields go to.
    pub input_columns: Vec<Vec<String>>,
}

/// One row: its cells as text, and the index of its columns in [`Target::input_columns`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub input_index: usize,
    /// A delete has only the cells of the key.
    pub cells: Vec<Option<String>>,
    pub is_delete: bool,
}

impl Target {
    /// The record's cells in the key, or `None` if a cell is null, since such a key equals no
    /// other.
    pub fn key_of<'a>(&self, record: &'a Record) -> Option<Vec<&'a str>> {
        self.key_cells(record).collect::<Option<Vec<_>>>().filter(|key| !key.is_empty())
    }

    pub fn key_cells<'a>(&self, record: &'a Record) -> impl Iterator<Item = Option<&'a str>> {
        let columns = &self.input_columns[record.input_index];
        self.key
            .iter()
            .map(|name| record.cells[columns.iter().position(|it| it == name)?].as_deref())
    }
}

impl Record {
    /// Roughly the memory that the record takes.
    pub fn bytes(&self) -> usize {
        let cells = self.cells.iter().flatten().map(String::len).sum::<usize>();
        size_of::<Self>() + size_of_val(&self.cells[..]) + cells
    }
}

/// The rows that one task staged for one checkpoint, with all that another task needs to commit
/// them.
#[derive(Debug, PartialEq, Eq)]
pub struct Committable {
    /// The name of the commit marker. The name is random and new each time that a task opens, so no
    /// run can mistake another run's marker for its own.
    pub writer: String,
    /// Counts the committables of one `writer`, from 1.
    pub sequence: i64,
    pub target: Target,
    pub records: Vec<Record>,
}

/// What a task stages while it has never reached the database, and so knows no column's type.
#[derive(Debug, PartialEq, Eq)]
pub struct StagedTuples {
    pub writer: String,
    pub sequence: i64,
    pub spec: TableSpec,
    pub tuples: Vec<Tuple>,
}

impl StagedTuples {
    /// This is a stored format.
    pub fn encode(writer: &str, sequence: i64, spec: &TableSpec, tuples: &[Tuple]) -> Vec<u8> {
        let (mut out, TableSpec { table, key, input_fields }) = (Vec::new(), spec);
        let has_op =
            |(input, row): &Tuple| Reader::new(row).list() != Ok(input_fields[*input].len());
        let version = if tuples.iter().any(has_op) { CHANGES_VERSION } else { TUPLES_VERSION };
        let head: [&dyn Encode; 6] = [&version, &writer, &sequence, table, key, input_fields];
        head.iter().for_each(|value| value.encode(&mut out));
        for (input, row) in tuples {
            write::int(&mut out, *input as i64);
            out.extend_from_slice(row);
        }
        out
    }

    /// Returns `None` for a committable of another version.
    pub fn decode(bytes: &[u8]) -> Option<Result<Self, String>> {
        let mut reader = Reader::new(bytes);
        matches!(reader.read(), Ok(TUPLES_VERSION | CHANGES_VERSION)).then(|| {
            let is_sound =
                |it: &Self| it.tuples.iter().all(|row| row.0 < it.spec.input_fields.len());
            Self::read(&mut reader).ok().filter(is_sound).ok_or_else(damaged)
        })
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let (writer, sequence, table) = (reader.read()?, reader.read()?, reader.read()?);
        let spec = TableSpec { table, key: reader.read()?, input_fields: reader.read()? };
        let mut tuples = Vec::new();
        while !reader.rest().is_empty() {
            tuples.push((reader.read::<u32>()? as usize, reader.skip()?.into()));
        }
        Ok(Self { writer, sequence, spec, tuples })
    }
}

fn damaged() -> String {
    "its staged rows are damaged".into()
}

impl Committable {
    /// Encodes a committable as MessagePack values, one after another. This is a stored format.
    pub fn encode(writer: &str, sequence: i64, target: &Target, records: &[Record]) -> Vec<u8> {
        let (mut out, Target { schema, table, key, input_columns }) = (Vec::new(), target);
        let version = if records.iter().any(|it| it.is_delete) { DELETES_VERSION } else { VERSION };
        let head: [&dyn Encode; 7] =
            [&version, &writer, &sequence, schema, table, key, input_columns];
        head.iter().for_each(|value| value.encode(&mut out));
        for record in records {
            let index = record.input_index as i64;
            write::int(&mut out, if record.is_delete { !index } else { index });
            record.cells.encode(&mut out);
        }
        out
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, String> {
        let mut reader = Reader::new(bytes);
        if !matches!(reader.read(), Ok(VERSION | DELETES_VERSION)) {
            return Err("its staged rows are from a later release of Gale".into());
        }
        let committable = Self::read(&mut reader).ok().filter(|committable| {
            let width = |record: &Record| {
                committable.target.input_columns.get(record.input_index).map(Vec::len)
            };
            committable.records.iter().all(|record| width(record) == Some(record.cells.len()))
        });
        committable.ok_or_else(damaged)
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let (writer, sequence) = (reader.read()?, reader.read()?);
        let (schema, table) = (reader.read()?, reader.read()?);
        let target = Target { schema, table, key: reader.read()?, input_columns: reader.read()? };
        let mut records = Vec::new();
        while !reader.rest().is_empty() {
            let index: i64 = reader.read()?;
            records.push(Record {
                input_index: index.max(!index) as usize,
                cells: reader.read()?,
                is_delete: index < 0,
            });
        }
        Ok(Self { writer, sequence, target, records })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_version_is_read_as_it_was_written() {
        let stored = b"\x01\xa1w\x02\xa1s\xa1t\x91\xa1k\x91\x92\xa1k\xa1v\x00\x92\xa17\xc0";
        let (key, input_columns) = (vec!["k".into()], vec![vec!["k".into(), "v".into()]]);
        let target = Target { schema: "s".into(), table: "t".into(), key, input_columns };
        let records =
            vec![Record { input_index: 0, cells: vec![Some("7".into()), None], is_delete: false }];
        assert_eq!(Committable::encode("w", 2, &target, &records), stored);
        let committable = Committable { writer: "w".into(), sequence: 2, target, records };
        assert_eq!(Committable::decode(stored), Ok(committable));
        assert!(Committable::decode(&stored[..stored.len() - 1]).unwrap_err().contains("damaged"));
        assert!(Committable::decode(b"\x05").unwrap_err().contains("later release"));
    }

    #[test]
    fn deletes_are_read_as_they_were_written() {
        let stored = b"\x03\xa1w\x02\xa1s\xa1t\x91\xa1k\x91\x92\xa1k\xa1v\xff\x92\xa17\xc0";
        let Committable { target, records, .. } = Committable::decode(stored).unwrap();
        assert_eq!(
            records,
            [Record { input_index: 0, cells: vec![Some("7".into()), None], is_delete: true }]
        );
        assert_eq!(Committable::encode("w", 2, &target, &records), stored);
        let stored = b"\x04\xa1w\x01\xa1t\x91\xa1k\x91\x91\xa1k\x00\x92\x07\xa6delete";
        let StagedTuples { spec, tuples, .. } = StagedTuples::decode(stored).unwrap().unwrap();
        assert_eq!(StagedTuples::encode("w", 1, &spec, &tuples), stored);
    }

    #[test]
    fn staged_tuples_are_read_as_they_were_written() {
        let stored = b"\x02\xa1w\x01\xa1t\x90\x91\x91\xa1k\x00\x91\x07";
        let spec =
            TableSpec { table: "t".into(), key: vec![], input_fields: vec![vec!["k".into()]] };
        let tuples = vec![(0, b"\x91\x07".to_vec())];
        assert_eq!(StagedTuples::encode("w", 1, &spec, &tuples), stored);
        let staged = StagedTuples { writer: "w".into(), sequence: 1, spec, tuples };
        assert_eq!(StagedTuples::decode(stored), Some(Ok(staged)));
        assert_eq!(StagedTuples::decode(&stored[..stored.len() - 1]), Some(Err(damaged())));
    }
}
