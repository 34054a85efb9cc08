//! Emits the rows of the table that match one tuple. That may take several calls, as a key may have
//! any number of rows.

use std::borrow::Cow;
use std::ops::Range;

use gale_connector::lookup::Missing;
use gale_operator::{Output, key};
use gale_tuple::abi::{Action, Anchors, InputId};
use gale_tuple::{DecodeError, Reader, write};

use super::load::{key_type, shown};
use super::settings::{Duplicates, Settings};
use super::table::{Entry, Table, entries};

pub struct Matches<'a> {
    id: InputId,
    row: Cow<'a, [u8]>,
    rest: Candidates,
    is_held: bool,
    has_match: bool,
}

/// The entries that have yet to be compared with the tuple, in the order of the file.
pub enum Candidates {
    /// A range of the table's index.
    Indexed(Range<usize>),
    /// The entries in `bytes` from `at` on, and then the entries of these blocks.
    Copied { bytes: Vec<u8>, at: usize, blocks: Range<usize> },
}

impl Candidates {
    /// The next entry that is in memory.
    #[inline]
    fn next<'a>(&'a mut self, table: &'a Table) -> Option<&'a [u8]> {
        match self {
            Self::Indexed(places) => table.indexed(places.next()?),
            Self::Copied { bytes, at, .. } => {
                let (_, entry) = entries(bytes.get(*at..)?).next()?;
                *at += entry.len();
                Some(entry)
            }
        }
    }

    fn is_empty(&self) -> bool {
        match self {
            Self::Indexed(places) => places.is_empty(),
            Self::Copied { bytes, at, blocks } => *at == bytes.len() && blocks.is_empty(),
        }
    }
}

impl<'a> Matches<'a> {
    /// Starts on an input of the present call, which is not held.
    pub fn at_once(id: InputId, row: &'a [u8], rest: Candidates) -> Self {
        Self { id, row: row.into(), rest, is_held: false, has_match: false }
    }

    pub fn of_held(id: InputId, row: Box<[u8]>, rest: Candidates) -> Self {
        Self { id, row: row.into_vec().into(), rest, is_held: true, has_match: false }
    }

    /// Holds the input of `at_once`, so that a later call can finish it.
    pub fn hold(self, out: &mut Output) -> Matches<'static> {
        out.actions.push(Action::Hold(self.id));
        Matches {
            has_match: self.has_match,
            ..Matches::of_held(self.id, self.row.into(), self.rest)
        }
    }

    /// The block that must be read before matching can continue, and the buffer to read it into.
    pub fn next_block(&mut self) -> Option<(usize, &mut Vec<u8>)> {
        let Candidates::Copied { bytes, at, blocks } = &mut self.rest else { return None };
        let block = (*at == bytes.len()).then(|| blocks.next())??;
        *at = 0;
        Some((block, bytes))
    }

    /// Emits the matches in memory until `out` is full, and returns whether the tuple is finished.
    pub fn proceed(
        &mut self,
        (settings, table): (&Settings, &Table),
        key: &mut Vec<u8>,
        out: &mut Output,
    ) -> Result<bool, DecodeError> {
        key.clear();
        key::write(&self.row, &settings.by, key);
        let (id, mut own) = (self.id, Reader::new(&self.row));
        own.list()?;
        let begin_row = |out: &mut Output| {
            write::list(&mut out.rows, settings.emits.len());
            out.rows.extend_from_slice(own.rest());
        };
        while !out.is_full()
            && let Some(entry) = self.rest.next(table).map(Entry::of)
        {
            if entry.key != key {
                continue;
            }
            begin_row(out);
            out.rows.extend_from_slice(entry.values);
            out.cover_last_row(0, Anchors::One(id));
            self.has_match = true;
            if settings.duplicates != Duplicates::All {
                self.rest = Candidates::Indexed(0..0);
            }
        }
        if !self.rest.is_empty() {
            return Ok(false);
        }
        if !self.has_match {
            if let Some(error) = self.rejection(settings, table, key) {
                out.actions.push(Action::Reject(id, error.into()));
                return Ok(true);
            }
            if settings.missing == Missing::Keep {
                begin_row(out);
                settings.added.iter().for_each(|_| write::null(&mut out.rows));
                out.cover_last_row(0, Anchors::One(id));
            }
        }
        out.actions.extend(self.is_held.then_some(Action::Ack(id)));
        Ok(true)
    }

    /// Why a tuple with no matching row is a dead letter, if it is one.
    fn rejection(&self, settings: &Settings, table: &Table, key: &[u8]) -> Option<String> {
        let path = &settings.file.path;
        for (&index, known) in settings.by.iter().zip(&table.key_types) {
            if let Some((found, known)) = key_type(&self.row, index).zip(*known)
                && !key::can_be_equal(found, known)
            {
                return Some(format!(
                    "its key `{}` is of the type {found}, and those of {path} of the type {known}. \
                     Give the field a type under `emits`, or convert it with a `select`",
                    settings.emits[index].name
                ));
            }
        }
        let help = Missing::HELP;
        (settings.missing == Missing::DeadLetter)
            .then(|| format!("{path} has no row with the key {}. {help}", shown(key)))
    }
}
