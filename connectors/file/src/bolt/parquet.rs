//! A Parquet file that rows are added to.
//!
//! Parquet can be read only once it is closed, so rows wait as JSON Lines in a hidden file beside
//! it. That is a stored format: the Parquet file's metadata says how many bytes of lines it has
//! ever absorbed, and the lines that follow those are in `.NAME.BYTES.jsonl`. A crash at any point
//! leaves both in step.
//!
//! A column with no declared type gets its type from all the rows that the file is first made of.
//! So until such a file is first closed, what is published is a *preview*: its lines all stay in
//! `.NAME.0.jsonl`, and the preview is rebuilt from them each time.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use gale_formats::Writer;
use gale_formats::parquet::{ParquetWriter, metadata_value};
use gale_operator::{Fault, Gate, Inputs};
use gale_tuple::{Row, Type};

use super::durable::{hidden, replace};
use super::output::{FileFormat, IfExists, OutputFile};
use super::parts::Part;
use super::text_sink::Destination;
use crate::spout::listing::is_missing;
use crate::spout::position::entry::fingerprint_of;

const ABSORBED_KEY: &str = "gale.lines.v1";

/// A preview records its bytes of lines under this key instead. A preview whose lines are gone
/// counts as an ordinary file.
const PREVIEW_KEY: &str = "gale.preview.v1";

pub struct ParquetFile {
    name: String,
    gate: Gate,
    parquet_writer: ParquetWriter,
    if_exists: IfExists,
    /// How many bytes of lines the Parquet file has absorbed, and the file of the lines that wait.
    waiting: Option<(u64, OutputFile)>,
}

impl ParquetFile {
    /// Checks that the file can be written, and changes nothing on disk.
    pub fn new(
        name: String,
        if_exists: IfExists,
        parquet_writer: ParquetWriter,
        gate: Gate,
    ) -> Result<Self, Fault> {
        OutputFile::new(name.clone(), if_exists, FileFormat::Unknown, gate.clone())?;
        let file = Self { name, gate, parquet_writer, if_exists, waiting: None };
        if if_exists != IfExists::Replace {
            let earlier = file.earlier().map_err(|error| file.fault(error))?;
            earlier
                .map_or(Ok(()), |it| file.parquet_writer.check(it).map(drop))
                .map_err(|error| file.fault(error))?;
        }
        file.lines(file.absorbed().unwrap_or(0), if_exists).map(|_| file)
    }

    fn earlier(&self) -> io::Result<Option<File>> {
        earlier(&self.gate, &self.name)
    }

    fn absorbed(&self) -> Result<u64, Fault> {
        let Some(earlier) = self.earlier().map_err(|error| self.fault(error))? else {
            return Ok(0);
        };
        let note = |key| {
            let file = earlier.try_clone().map_err(|error| self.fault(error))?;
            metadata_value(file, key).map_err(|error| self.fault(error))
        };
        let noted = note(ABSORBED_KEY)?.map_or_else(|| note(PREVIEW_KEY), |it| Ok(Some(it)))?;
        Ok(noted.and_then(|it| it.parse().ok()).unwrap_or(0))
    }

    fn lines_name(&self, absorbed: u64) -> String {
        hidden(&self.name, &format!("{absorbed}.jsonl"))
    }

    fn lines(&self, absorbed: u64, if_exists: IfExists) -> Result<OutputFile, Fault> {
        OutputFile::new(self.lines_name(absorbed), if_exists, FileFormat::Json, self.gate.clone())
    }

    /// Opens and locks the file of the lines that wait.
    fn open(&mut self) -> Result<&mut (u64, OutputFile), Fault> {
        let waiting = match self.waiting.take() {
            Some(waiting) => waiting,
            None => {
                if self.if_exists == IfExists::Replace {
                    self.remove(None)?;
                }
                let absorbed = self.absorbed()?;
                let mut lines = self.lines(absorbed, self.if_exists)?;
                lines.write(&[])?;
                if self.absorbed()? != absorbed {
                    return Err(Fault::Retry(format!("another task is writing {}", self.name)));
                }
                self.if_exists = IfExists::Continue;
                self.remove(Some(absorbed)).map(|()| (absorbed, lines))?
            }
        };
        Ok(self.waiting.insert(waiting))
    }

    /// Removes the files of lines from before the offset `before`. With `None`, removes the Parquet
    /// file and all its lines.
    fn remove(&self, before: Option<u64>) -> Result<(), Fault> {
        let remove = || {
            let (path, start) = (
                std::path::absolute(self.gate.file(&self.name)?)?,
                PathBuf::from(hidden(&self.name, "")),
            );
            let start = start.file_name().unwrap_or_default().to_string_lossy();
            for entry in fs::read_dir(path.parent().unwrap_or(Path::new("/")))?.flatten() {
                let name = entry.file_name();
                let absorbed = name.to_str().and_then(|it| {
                    it.strip_prefix(&*start)?.strip_suffix(".jsonl")?.parse::<u64>().ok()
                });
                if absorbed.is_some_and(|absorbed| before.is_none_or(|before| absorbed < before)) {
                    fs::remove_file(entry.path())?;
                }
            }
            before.map_or_else(|| fs::remove_file(path), |_| Ok(()))
        };
        remove().or_else(|error| if is_missing(&error) { Ok(()) } else { Err(self.fault(error)) })
    }

    fn fault(&self, cause: impl std::fmt::Display) -> Fault {
        Fault::Fatal(format!("cannot write {}: {cause}", self.name))
    }
}

/// The existing file that new rows are added to, unless there is none or it is a preview.
fn earlier(gate: &Gate, name: &str) -> io::Result<Option<File>> {
    let file = match File::open(gate.file(name)?) {
        Err(error) if is_missing(&error) => return Ok(None),
        file => file?,
    };
    gate.confirm(&file)?;
    let is_preview = gate.file(hidden(name, "0.jsonl"))?.exists()
        && matches!(metadata_value(file.try_clone()?, PREVIEW_KEY), Ok(Some(_)));
    Ok((file.metadata()?.len() > 0 && !is_preview).then_some(file))
}

impl Part for ParquetFile {
    fn hides_rows(&self) -> bool {
        true
    }
    fn append(&mut self, text: &[u8]) -> Result<u64, Fault> {
        let (absorbed, lines) = self.open()?;
        Ok(*absorbed + lines.append(text)?)
    }

    fn put(&mut self, offset: u64, text: &[u8]) -> Result<(), Fault> {
        let (absorbed, lines) = self.open()?;
        // The Parquet file may have absorbed all of the text, or the part that was written before a
        // crash.
        match text.get(absorbed.saturating_sub(offset) as usize..) {
            Some(rest) if !rest.is_empty() => lines.put(offset.saturating_sub(*absorbed), rest),
            _ => Ok(()),
        }
    }

    fn save(&mut self) -> Result<(), Fault> {
        self.waiting.as_mut().map_or(Ok(()), |(_, lines)| lines.sync())
    }

    fn close(&mut self) -> Result<(), Fault> {
        let (length, absorbed) = (self.append(&[])?, self.open()?.0);
        let lines_name = self.lines_name(absorbed);
        let mut close = || {
            let (earlier, lines) = (self.earlier()?, self.gate.file(&lines_name)?);
            if length > absorbed || earlier.is_none() {
                let (lines, note) = (File::open(&lines)?, (ABSORBED_KEY, length.to_string()));
                replace(&self.gate, &self.name, |out| {
                    self.parquet_writer
                        .write(earlier, &lines, Some(note), out)
                        .map_err(io::Error::other)
                })?;
            }
            fs::remove_file(lines)
        };
        close()
            .map_err(|error| self.fault(format!("{error}; its new rows are in {lines_name}")))?;
        self.waiting = None;
        Ok(())
    }

    fn publish(&mut self) -> Result<(), Fault> {
        let has_earlier = self.earlier().map_err(|error| self.fault(error))?.is_some();
        if has_earlier || !self.parquet_writer.has_untyped_fields() {
            // The next file of lines is opened at once, because that file holds the lock.
            return self.close().and_then(|()| self.open().map(drop));
        }
        let (length, absorbed) = (self.append(&[])?, self.open()?.0);
        let (lines, note) = (self.lines_name(absorbed), (PREVIEW_KEY, length.to_string()));
        self.save()?;
        let published = self.gate.file(lines).and_then(File::open).and_then(|lines| {
            replace(&self.gate, &self.name, |out| {
                self.parquet_writer.write(None, &lines, Some(note), out).map_err(io::Error::other)
            })
        });
        published.map_err(|error| self.fault(error))
    }
}

/// Refuses the tuples that a file's columns cannot hold. A field with no type gets one when the file
/// is first made, and one line that did not fit would keep all later ones out.
pub struct TypeCheckedWriter {
    lines: Box<dyn Writer>,
    parquet_writer: ParquetWriter,
    name: String,
    gate: Gate,
    /// The types of the columns, which are known once the file exists.
    types: Option<Vec<Type>>,
    /// The file's fingerprint when its types were last looked for.
    fingerprint: Option<u64>,
}

impl TypeCheckedWriter {
    pub fn around(
        lines: Box<dyn Writer>,
        parquet_writer: ParquetWriter,
        name: &str,
        gate: &Gate,
    ) -> Box<dyn Writer> {
        match parquet_writer.has_untyped_fields() {
            true => Box::new(Self {
                lines,
                parquet_writer,
                name: name.into(),
                gate: gate.clone(),
                types: None,
                fingerprint: None,
            }),
            false => lines,
        }
    }
}

impl Writer for TypeCheckedWriter {
    fn prepare(&mut self, _: &Inputs<'_>) {
        if self.types.is_none() {
            // The footer is read only if the file has changed. A preview stays a preview until the
            // topology stops, and reading its footer for each batch would be costly.
            let fingerprint = self
                .gate
                .file(&self.name)
                .and_then(fs::metadata)
                .ok()
                .map(|it| fingerprint_of(&it));
            if std::mem::replace(&mut self.fingerprint, fingerprint) == fingerprint {
                return;
            }
            let file = earlier(&self.gate, &self.name).ok().flatten();
            self.types = file.and_then(|file| self.parquet_writer.check(file).ok());
        }
    }

    fn write(&mut self, input: usize, row: Row<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        let start = out.len();
        self.lines.write(input, row, out)?;
        let Some(types) = &self.types else { return Ok(()) };
        self.parquet_writer.admit(&String::from_utf8_lossy(&out[start..]), types)
    }
}

/// A whole Parquet file with the rows of these JSON Lines.
pub fn of_lines(mut writer: ParquetWriter, lines: &[u8]) -> io::Result<Vec<u8>> {
    let (mut text, out) = (tempfile::tempfile()?, tempfile::tempfile()?);
    io::Write::write_all(&mut text, lines)?;
    writer.write(None, &text, None, &out).map_err(io::Error::other)?;
    contents(out)
}

pub fn contents(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    io::Seek::rewind(&mut file)
        .and_then(|()| io::Read::read_to_end(&mut file, &mut bytes))
        .map(|_| bytes)
}
