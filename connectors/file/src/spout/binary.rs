//! Scans a file of Avro or Parquet. A block or a row group counts as a stripe, and a row as a line.

use std::io;

use gale_formats::avro::container::ContainerReader;

use super::position::Cursor;
use super::scan::{FileScan, Origin, Remainder};

impl FileScan<'_> {
    pub fn read_avro(&mut self, limit: Option<u64>) -> io::Result<Remainder> {
        let mut file =
            ContainerReader::open(self.input.source.bytes_from(0), self.decoder.clone(), limit)?;
        if self.position.cursor == Cursor::default() {
            self.log_warnings(file.notes());
        }
        let (name, from) = (self.event_sender.chunk.name.clone(), self.position.cursor);
        let after =
            |row: u64| Cursor { repetition: from.repetition, offset: row, line: row as i64 };
        let (mut block, mut first) = (0, 0);
        let after_record = |row: u64| {
            move |error: io::Error| {
                io::Error::new(error.kind(), format!("{error}, after record {row}"))
            }
        };
        while let Some(count) = file.next_block().map_err(after_record(first))? {
            let is_wanted = |after| after > from && self.stripes.wants(block, after);
            for after in (first + 1..=first + count)
                .map(after)
                .take_while(|_| is_wanted(after(first + count)))
            {
                let (rows, mut unwanted) = (&mut self.event_sender.chunk.rows, Vec::new());
                let read = file
                    .next_record(
                        &Origin(&name, after.line),
                        if is_wanted(after) { rows } else { &mut unwanted },
                    )
                    .map_err(after_record(after.offset - 1))?;
                match read {
                    _ if !is_wanted(after) => continue,
                    Ok(()) => self.event_sender.add_row(after.line, after),
                    Err((raw, error)) => {
                        self.event_sender.add_unread(after.line, after, raw, error)
                    }
                }
                self.position.cursor = after;
                if self.event_sender.is_full() {
                    self.event_sender.send(*self.position)?;
                }
            }
            (block, first) = (block + 1, first + count);
            self.position.cursor = from.max(after(first));
        }
        Ok(Remainder::Nothing)
    }

    #[cfg(feature = "parquet")]
    pub fn read_parquet(&mut self, limit: Option<u64>) -> io::Result<Remainder> {
        let super::input::Source::Regular(file, _) = &self.input.source else {
            return Err(io::Error::other("Parquet is read from its end, so it must be a file"));
        };
        let table = gale_formats::parquet::ParquetReader::open(
            file.try_clone()?,
            self.decoder.clone(),
            limit,
        );
        let table = table.map_err(|cause| {
            match cause.contains("footer") || cause.contains("too small") {
                true => io::Error::new(
                    io::ErrorKind::UnexpectedEof,
                    "it is not Parquet, or is cut short",
                ),
                false => io::Error::other(cause),
            }
        })?;
        if self.position.cursor == Cursor::default() {
            self.log_warnings(&table.notes);
        }
        let (name, repetition, mut first) =
            (self.event_sender.chunk.name.clone(), self.position.cursor.repetition, 0);
        let after = |row: u64| Cursor { repetition, offset: row, line: row as i64 };
        for (group, count) in table.groups().into_iter().enumerate() {
            let (rows, from) = (first + 1..=first + count, self.position.cursor);
            first += count;
            if after(first) > from && self.stripes.wants(group as u64, after(first)) {
                let mut reader = table.rows(group).map_err(io::Error::other)?;
                for after in rows.map(after) {
                    reader.advance().map_err(io::Error::other)?;
                    if after <= from || !self.stripes.wants(group as u64, after) {
                        continue;
                    }
                    match reader
                        .write(&Origin(&name, after.line), &mut self.event_sender.chunk.rows)
                    {
                        Ok(()) => self.event_sender.add_row(after.line, after),
                        Err(error) => {
                            self.event_sender.add_unread(after.line, after, reader.json(), error)
                        }
                    }
                    self.position.cursor = after;
                    if self.event_sender.is_full() {
                        self.event_sender.send(*self.position)?;
                    }
                }
            }
            self.position.cursor = from.max(after(first));
        }
        Ok(Remainder::Nothing)
    }

    #[cfg(not(feature = "parquet"))]
    pub fn read_parquet(&mut self, _: Option<u64>) -> io::Result<Remainder> {
        Err(io::Error::other(crate::NO_PARQUET))
    }
}
