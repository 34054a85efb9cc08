//! Reads the rows of a Parquet file.

use std::fs::File;

use gale_operator::suggest;
use gale_operator::units::format_size;
use gale_tuple::{Reader, Type, write};
use jiff::tz::TimeZone;
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};

use super::column::Column;
use super::field_tree::FieldTree;
use crate::convert::{convert, follow};
use crate::csv::header::column_of;
use crate::decode::{Decoder, Extras, row};
use crate::json_write;
use crate::pick::{OutputField, Source};

/// How many rows of each column are decoded at once.
const BATCH_ROWS: usize = 1024;

/// The default of `max_decompressed`: the most that one column of one row group may decompress to.
const COLUMN_BYTES: u64 = 2 << 30;

/// An open Parquet file, and which of its columns to read.
pub struct ParquetReader {
    file: SerializedFileReader<File>,
    decoder: Decoder,
    trees: Vec<FieldTree>,
    /// The file's index of each leaf that is read.
    leaves: Vec<usize>,
    /// For each field, the index of the tree that it reads.
    sources: Vec<Option<usize>>,
    pub notes: Vec<String>,
}

fn cause(error: ParquetError) -> String {
    error.to_string().replace("Parquet error: ", "")
}

impl ParquetReader {
    pub fn open(file: File, decoder: Decoder, limit: Option<u64>) -> Result<Self, String> {
        let file = SerializedFileReader::new(file).map_err(cause)?;
        let schema = file.metadata().file_metadata().schema_descr_ptr();
        let fields = schema.root_schema().get_fields();
        let names: Vec<String> = fields.iter().map(|field| field.name().into()).collect();
        let (mut found, mut notes) = (Vec::new(), Vec::new());
        for wanted in &decoder.wanted {
            let column = wanted.source.column().map_or(Ok(None), |it| column_of(it, &names))?;
            if let Some(name) = wanted.source.column().filter(|_| column.is_none()) {
                let help = suggest(name, &names);
                notes.push(format!(
                    "it has no column `{name}`, so `{}` is null: {help:.300}",
                    wanted.name
                ));
            }
            found.push(column);
        }
        let takes_all = decoder.wanted.iter().any(|it| it.source == Source::WHOLE);
        let read: Vec<usize> =
            (0..fields.len()).filter(|it| takes_all || found.contains(&Some(*it))).collect();
        if read.is_empty() && !notes.is_empty() {
            return Err(format!(
                "it has none of the fields under `emits`, but {:.300}",
                gale_operator::listed(&names, "and")
            ));
        }
        let (mut count, leaves) = (0, 0..schema.num_columns());
        let trees = read
            .iter()
            .map(|&it| FieldTree::of(&fields[it], &mut count))
            .collect::<Result<_, _>>()?;
        let leaves: Vec<usize> =
            leaves.filter(|&it| read.contains(&schema.get_column_root_idx(it))).collect();
        let limit = limit.unwrap_or(COLUMN_BYTES);
        let mut chunks = file
            .metadata()
            .row_groups()
            .iter()
            .flat_map(|group| leaves.iter().map(|&it| group.column(it)));
        if let Some(chunk) = chunks.find(|it| it.uncompressed_size() as u64 > limit) {
            let (name, limit) = (chunk.column_path(), format_size(limit));
            return Err(format!(
                "the column {name} has over {limit} in one row group; `max_decompressed` raises the limit"
            ));
        }
        let sources =
            found.iter().map(|column| read.iter().position(|it| Some(*it) == *column)).collect();
        Ok(Self { file, decoder, trees, leaves, sources, notes })
    }

    /// How many rows each row group has.
    pub fn groups(&self) -> Vec<u64> {
        self.file.metadata().row_groups().iter().map(|it| it.num_rows().max(0) as u64).collect()
    }

    pub fn rows(&self, group: usize) -> Result<Rows<'_>, String> {
        let group = self.file.get_row_group(group).map_err(cause)?;
        let zone = self.decoder.wanted.first().map_or(TimeZone::UTC, |it| it.times.zone().clone());
        let column = |&leaf: &usize| {
            let descriptor = group.metadata().column(leaf).column_descr();
            let (zone, text) = (zone.clone(), self.decoder.text.clone());
            Ok(Column::new(group.get_column_reader(leaf)?, descriptor, zone, text))
        };
        let mut columns =
            self.leaves.iter().map(column).collect::<Result<Vec<_>, _>>().map_err(cause)?;
        for (wanted, tree) in self.decoder.wanted.iter().zip(&self.sources) {
            if let Some(tree) = tree.filter(|_| wanted.holds == Type::Decimal) {
                let leaves = &mut columns[self.trees[tree].columns.clone()];
                leaves.iter_mut().for_each(|column| column.keeps_decimals = true);
            }
            let is_alone = self.sources.iter().filter(|it| *it == tree).count() == 1;
            let is_column = matches!(&wanted.source, Source::Record(steps) if steps.len() == 1);
            if let Some(tree) =
                tree.map(|it| &self.trees[it]).filter(|it| it.is_leaf() && is_alone && is_column)
            {
                columns[tree.columns.start].wanted = wanted.holds;
            }
        }
        let fits = |(index, (wanted, tree)): (usize, (&OutputField, &FieldTree))| {
            let holds = columns[tree.columns.start].holds().filter(|_| tree.is_leaf());
            self.sources[index] == Some(index)
                && matches!(&wanted.source, Source::Record(steps) if steps.len() == 1)
                && holds.is_some_and(|holds| [holds, Type::Any].contains(&wanted.holds))
        };
        let is_as_wanted = self.trees.len() == self.sources.len()
            && self.decoder.wanted.iter().zip(&self.trees).enumerate().all(fits);
        Ok(Rows {
            is_as_wanted,
            table: self,
            columns,
            loaded: 0,
            values: Vec::new(),
            ends: Vec::new(),
            error: None,
        })
    }
}

/// A cursor over the rows of one row group.
pub struct Rows<'a> {
    table: &'a ParquetReader,
    columns: Vec<Column>,
    loaded: usize,
    /// Whether the trees are exactly the fields, in order and type, so that a row can be copied as
    /// it is.
    is_as_wanted: bool,
    /// The value of each tree in the present row, and where each value ends.
    values: Vec<u8>,
    ends: Vec<usize>,
    error: Option<String>,
}

impl Rows<'_> {
    /// Moves to the next row, which must exist. After an error no further row can be read.
    #[inline]
    pub fn advance(&mut self) -> Result<(), String> {
        if self.loaded == 0 {
            self.loaded = BATCH_ROWS;
            for (index, column) in self.columns.iter_mut().enumerate() {
                let rows = column.load(BATCH_ROWS).map_err(cause)?;
                if rows == 0 || (index > 0 && rows != self.loaded) {
                    return Err("it is damaged: a column lacks rows".into());
                }
                self.loaded = rows;
            }
        }
        (self.loaded, self.error, _, _) =
            (self.loaded - 1, None, self.values.clear(), self.ends.clear());
        for tree in &self.table.trees {
            tree.write(&mut self.columns, &mut self.values, &mut self.error);
            self.ends.push(self.values.len());
        }
        Ok(())
    }

    /// Appends the present row, or nothing on an error.
    #[inline]
    pub fn write(&mut self, extras: &impl Extras, out: &mut Vec<u8>) -> Result<(), String> {
        self.error.take().map_or(Ok(()), Err)?;
        if self.is_as_wanted {
            write::list(out, self.ends.len());
            out.extend_from_slice(&self.values);
            return Ok(());
        }
        let (ParquetReader { decoder, sources, .. }, start) = (self.table, out.len());
        let written = row(&decoder.wanted, extras, out, |index, wanted, out| {
            let whole;
            let value = match (&wanted.source, sources[index]) {
                (Source::Record(steps), Some(tree)) => {
                    follow(self.value(tree), &steps[1..]).ok().flatten()
                }
                (source, _) if *source == Source::WHOLE => {
                    whole = self.whole();
                    Some(&whole[..])
                }
                _ => None,
            };
            match value {
                Some(value) => convert(value, wanted, &decoder.text, out),
                None => ().write(0, Type::Any, out),
            }
        });
        written.inspect_err(|_| out.truncate(start))
    }

    /// The columns that are read, as JSON, for a dead letter.
    pub fn json(&self) -> Vec<u8> {
        let mut json = Vec::new();
        json_write::value(&mut Reader::new(&self.whole()), &mut json).ok();
        json
    }

    #[inline]
    fn value(&self, tree: usize) -> &[u8] {
        &self.values[tree.checked_sub(1).map_or(0, |it| self.ends[it])..self.ends[tree]]
    }

    fn whole(&self) -> Vec<u8> {
        let mut whole = Vec::with_capacity(self.values.len() * 2);
        write::map(&mut whole, self.ends.len());
        for (index, tree) in self.table.trees.iter().enumerate() {
            write::str(&mut whole, &tree.name);
            whole.extend_from_slice(self.value(index));
        }
        whole
    }
}
