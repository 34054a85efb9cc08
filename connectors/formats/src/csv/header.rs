//! Infers from the start of a CSV file its delimiter, its header, and how it writes numbers and
//! dates.

use std::cmp::Reverse;

use gale_operator::{listed, suggest};
use gale_tuple::Type;

use super::cells::{Cells, Dialect};
use super::read::{CsvReader, Layout};
use crate::decode::Start;
use crate::framer::{Frame, Framer};
use crate::pick::OutputField;
use crate::text::TextDecoder;

const DELIMITERS: [u8; 4] = *b",;\t|";

/// The header is searched for among this many non-empty records.
const SEARCHED: usize = 20;

pub struct FileStart<'a> {
    pub bytes: &'a [u8],
    /// Whether the file ends with `bytes`.
    pub is_last: bool,
    /// Whether waiting for more bytes would not help.
    pub is_enough: bool,
    pub newline: u8,
    pub text: &'a TextDecoder,
}

struct Record {
    frame: Frame,
    text: String,
    cells: Vec<String>,
}

/// A record that may be the header or, if there is none, the first row.
struct Candidate {
    dialect: Dialect,
    record: Record,
    is_first: bool,
    score: usize,
    /// Whether the record has several cells, each of which names a field.
    is_sure: bool,
}

impl FileStart<'_> {
    /// The non-empty records that can be read in this dialect.
    fn records(&self, dialect: Dialect) -> impl Iterator<Item = Record> {
        let frames = Framer::Csv { newline: self.newline, dialect }.all(self.bytes, self.is_last);
        frames.flatten().filter_map(move |frame| {
            let (bytes, mut cells) = (&self.bytes[frame.record.clone()], Cells::default());
            let text = self.text.decode(bytes).unwrap_or_else(|_| String::from_utf8_lossy(bytes));
            cells.split(&text, dialect).ok().filter(|()| !cells.are_blank(&text, 0))?;
            Some(Record { frame, cells: cells.texts(&text), text: text.into_owned() })
        })
    }
}

impl CsvReader {
    /// Infers how the file is written. Returns `None` if that takes more of the file.
    pub fn learn(
        &mut self,
        head: &FileStart<'_>,
        wanted: &mut [OutputField],
    ) -> Result<Option<Start>, String> {
        let columns: Vec<&str> = wanted.iter().filter_map(|it| it.source.column()).collect();
        let Some(Candidate { dialect, record, is_first, score, .. }) = self.best(head, &columns)
        else {
            let framer = Framer::Csv { newline: head.newline, dialect: self.dialect };
            return match head
                .bytes
                .iter()
                .all(|byte| byte.is_ascii_whitespace() || DELIMITERS.contains(byte))
            {
                true => Ok(head.is_last.then(|| Start::at_once(framer))),
                false if !head.is_enough => Ok(None),
                false if self.has_header => {
                    Err("it has no header that can be read; set `quote`, or `header: false`".into())
                }
                false => Ok(Some(Start::at_once(framer))),
            };
        };
        let is_named = self.has_header && self.given.is_none();
        if is_named && score == 0 && !columns.is_empty() {
            if !head.is_enough && head.records(dialect).count() < SEARCHED {
                return Ok(None);
            }
            return Err(format!(
                "its header has none of the fields under `emits`, but {:.300}\n  help: set `delimiter`, \
                 or name the columns of a file with no header under `columns`",
                listed(&record.cells, "and")
            ));
        }
        let is_spaced = is_named
            && record.cells.len() > 1
            && record.cells[1..].iter().all(|it| it.starts_with(' '));
        self.dialect = Dialect { is_spaced, ..dialect };
        self.numbers.has_semicolons = dialect.delimiter == b';';
        let mut start =
            Start::at_once(Framer::Csv { newline: head.newline, dialect: self.dialect });
        if self.has_header {
            (start.offset, start.line) = (record.frame.next, record.frame.lines.1);
            if !is_first {
                let line = record.frame.lines.0 + 1;
                start.notes.push(format!(
                    "line {line} is the header, so the text above it is passed over"
                ));
            }
        }
        if is_named {
            self.name_columns(&record.text, wanted, &mut start.notes)?;
        } else if let Some(names) = self.given.as_ref().filter(|it| it.len() > 1) {
            // A log may have its header only until it is first truncated.
            self.layout.header = Some(names.join(&char::from(dialect.delimiter).to_string()));
        }
        let rows = head.records(self.dialect).filter(|it| it.frame.record.start >= start.offset);
        for (index, row) in rows.enumerate() {
            if index == 0 {
                let padding = row.cells.len().saturating_sub(self.layout.names.len());
                self.layout.padding = self.layout.padding.max(padding);
            }
            self.learn_from(&row.cells, wanted);
        }
        Ok(Some(start))
    }

    /// Picks the header: the earliest of the records that fit best, with the most usual delimiter.
    fn best(&self, head: &FileStart<'_>, columns: &[&str]) -> Option<Candidate> {
        let others = DELIMITERS
            .into_iter()
            .filter(|it| !self.is_delimiter_stated && Some(*it) != self.dialect.quote);
        let candidates = [self.dialect.delimiter].into_iter().chain(others).flat_map(|delimiter| {
            let dialect = Dialect { delimiter, ..self.dialect };
            let records = head.records(dialect).take(if self.has_header { SEARCHED } else { 1 });
            let mut above = (0, 0);
            records.enumerate().map(move |(index, record)| {
                let filled = record.cells.iter().filter(|cell| !cell.trim().is_empty()).count();
                // A record directly below an equally wide row is data, even if it happens to spell
                // a field's name.
                let is_data = above.1 == record.frame.lines.0 && above.0 >= filled.max(2);
                above = (filled, record.frame.lines.1);
                let score =
                    if is_data { 0 } else { self.score(&record.cells, columns, index == 0) };
                Candidate {
                    dialect,
                    record,
                    is_first: index == 0,
                    score,
                    is_sure: score >= filled.max(2),
                }
            })
        });
        let is_named = self.has_header && self.given.is_none();
        candidates.min_by_key(|it| {
            let width = if is_named { it.record.cells.len() } else { 0 };
            (
                !it.is_sure,
                Reverse(if it.is_sure { 0 } else { it.score }),
                it.record.frame.record.start,
                Reverse(width),
            )
        })
    }

    fn score(&self, cells: &[String], columns: &[&str], is_first: bool) -> usize {
        if !self.has_header || self.given.is_some() {
            return usize::from(cells.len() == self.layout.names.len());
        }
        if columns.is_empty() {
            // With no name to look for, only a row with empty cells can be told to be a title.
            let filled = cells.iter().filter(|cell| !cell.trim().is_empty()).count();
            return usize::from(
                filled > 1 || (is_first && cells.len() == 1 && self.is_delimiter_stated),
            );
        }
        columns.iter().filter(|column| column_of(column, cells) != Ok(None)).count()
    }

    fn name_columns(
        &mut self,
        header: &str,
        wanted: &[OutputField],
        notes: &mut Vec<String>,
    ) -> Result<(), String> {
        self.cells.split(header, self.dialect)?;
        let mut names = self.cells.texts(header);
        let named =
            names.iter().rposition(|name| !name.trim().is_empty()).map_or(0, |last| last + 1);
        let padding = names.split_off(named).len();
        let mut columns = Vec::new();
        for OutputField { name, source, .. } in wanted {
            let column = source.column().map(|column| (column, column_of(column, &names)));
            if let Some((column, Ok(None))) = column {
                let help = suggest(column, &names);
                notes.push(format!(
                    "the header has no column `{column}`, so `{name}` is null: {help:.300}"
                ));
            }
            columns.push(column.map_or(Ok(None), |(_, found)| found)?);
        }
        // In one column, a value may well be the same as the header.
        let header = Some(header.to_owned()).filter(|_| names.len() > 1);
        self.layout = Layout { names, columns, padding, header };
        Ok(())
    }

    fn learn_from(&mut self, cells: &[String], wanted: &mut [OutputField]) {
        for (field, column) in self.layout.columns.iter().enumerate() {
            let Some(cell) = column.and_then(|column| cells.get(column)) else { continue };
            match wanted[field].holds {
                Type::Int | Type::Float | Type::Decimal => self.numbers.learn(cell.trim()),
                Type::Time if let Some(order) = wanted[field].times.order_in(cell.trim()) => {
                    wanted.iter_mut().for_each(|it| it.times.shown[order] = true);
                }
                _ => {}
            }
        }
    }
}

/// Finds a field's column: by exact name, or else ignoring case, or else also ignoring what
/// separates the words.
pub fn column_of(field: &str, names: &[String]) -> Result<Option<usize>, String> {
    let forms: [fn(&str) -> String; 3] = [
        str::to_owned,
        |name| name.trim().to_lowercase(),
        |name| name.to_lowercase().replace(|c: char| c.is_whitespace() || "_-\"".contains(c), ""),
    ];
    for form in forms {
        let wanted = form(field);
        let mut found = (0..names.len()).filter(|&column| form(&names[column]) == wanted);
        match (found.next(), found.next()) {
            (Some(column), None) => return Ok(Some(column)),
            (Some(_), Some(_)) => {
                return Err(format!(
                    "its header has `{field}` twice\n  help: name them apart under `columns`, with `header: true`"
                ));
            }
            (None, _) => {}
        }
    }
    Ok(None)
}
