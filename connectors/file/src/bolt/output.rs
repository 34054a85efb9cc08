//! Writes a file of lines, under a lock that keeps other writers out.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use gale_operator::{Fault, Gate, path_of};
use gale_tuple::{EncodeRow, Row};

use super::durable::sync_folders;
use super::parts::Part;
use super::text_sink::Destination;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfExists {
    Error,
    Append,
    Replace,
    /// An earlier task of this component wrote the file. That task may have died, or may still hold
    /// the lock.
    Continue,
}

/// What must be known of a file's format to take it over.
#[derive(Clone, Debug)]
pub enum FileFormat {
    Json,
    /// The file is only opened for a commit, which completes a torn line and so needs no format.
    Unknown,
    /// CSV or plain lines. The header is a whole line, or empty.
    Text {
        header: Vec<u8>,
    },
}

impl FileFormat {
    pub fn header(&self) -> &[u8] {
        if let Self::Text { header } = self { header } else { &[] }
    }

    /// Whether a last line with no newline is one that Gale had begun, and so may remove. JSON
    /// shows that by its syntax. Other text cannot show it, and is assumed to be Gale's.
    fn is_torn(&self, line: &[u8]) -> bool {
        let is_json = || serde_json::from_slice::<serde::de::IgnoredAny>(line).is_ok();
        // A loss of power can leave NULs where text had not reached the disk.
        matches!(self, Self::Text { .. }) || (matches!(line, [b'{' | 0, ..]) && !is_json())
    }
}

pub struct OutputFile {
    /// The path as the topology writes it.
    name: String,
    gate: Gate,
    if_exists: IfExists,
    file_format: FileFormat,
    file: Option<File>,
    /// The end of the last whole line, or `None` for a device or a pipe.
    length: Option<u64>,
    /// The offset at which the output staged so far will end.
    staged_end: u64,
}

impl OutputFile {
    /// Checks that the file can be written, and changes nothing on disk.
    pub fn new(
        name: String,
        if_exists: IfExists,
        file_format: FileFormat,
        gate: Gate,
    ) -> Result<Self, Fault> {
        let output =
            Self { name, gate, if_exists, file_format, file: None, length: None, staged_end: 0 };
        let check = || {
            let path = output.gate.file(&output.name)?;
            check_writable(&path)?;
            if if_exists != IfExists::Continue && path.is_file() {
                File::open(&path).map_or(Ok(()), |file| lock(&file))?;
            }
            output.check_unused(&path)
        };
        check().map_err(|error| output.fault(&error)).map(|()| output)
    }

    fn check_unused(&self, path: &Path) -> io::Result<()> {
        let has_data = fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() > 0);
        if has_data && self.if_exists == IfExists::Error {
            let help = "remove it, or set `if_exists` to `append` or `replace`";
            return Err(io::Error::other(format!("it already has data in it; {help}")));
        }
        if has_data && self.if_exists != IfExists::Replace {
            self.check_header(path)
        } else {
            Ok(())
        }
    }

    /// Refuses a file with another header, under which the new rows would be misread.
    fn check_header(&self, path: &Path) -> io::Result<()> {
        let (Some(header), mut start) = (self.file_format.header().strip_suffix(b"\n"), Vec::new())
        else {
            return Ok(());
        };
        File::open(path)?.take(header.len() as u64 + 4).read_to_end(&mut start)?;
        let is_torn = self.if_exists == IfExists::Continue && header.starts_with(&start);
        match start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&start).strip_prefix(header) {
            Some([] | [b'\n' | b'\r', ..]) => Ok(()),
            _ if is_torn => Ok(()),
            _ => Err(io::Error::other(format!(
                "it does not begin with the header `{:.200}`; write to another file",
                String::from_utf8_lossy(header)
            ))),
        }
    }

    fn open(&mut self) -> io::Result<File> {
        let path = self.gate.file(&self.name)?;
        let mut file = self.gate.append_to(&self.name)?;
        if !file.metadata()?.is_file() {
            return file.write_all(self.file_format.header()).map(|()| file);
        }
        lock(&file)?;
        self.check_unused(&path)?;
        let length = file.metadata()?.len();
        if self.if_exists == IfExists::Replace {
            file.set_len(0)?;
        } else if length > 0 && !matches!(self.file_format, FileFormat::Unknown) {
            match unended_line(&File::open(&path)?, length)? {
                line if line.is_empty() => {}
                // The torn line's tuple was never acked, and will be replayed.
                line if self.if_exists == IfExists::Continue && self.file_format.is_torn(&line) => {
                    file.set_len(length - line.len() as u64)?;
                }
                _ => file.write_all(b"\n")?,
            }
        }
        if file.metadata()?.len() == 0 {
            file.write_all(self.file_format.header())?;
        }
        sync_folders(&path, &file)?;
        self.length = Some(file.metadata()?.len());
        Ok(file)
    }

    /// How many bytes of `text` the file already has at `offset`. Other bytes there are an error.
    fn present(&self, offset: u64, text: &[u8]) -> io::Result<usize> {
        let Some(file) = &self.file else { return Ok(0) };
        let changed = || {
            io::Error::other(format!(
                "it has been changed by something else, at or before byte {offset}"
            ))
        };
        let beyond = file.metadata()?.len().checked_sub(offset).ok_or_else(changed)?;
        let mut found = vec![0; beyond.min(text.len() as u64) as usize];
        if !found.is_empty() {
            File::open(path_of(file))?.read_exact_at(&mut found, offset)?;
        }
        text.starts_with(&found).then_some(found.len()).ok_or_else(changed)
    }

    /// Writes as much of `text` as is not at `offset` yet.
    fn write_at(&mut self, offset: Option<u64>, text: &[u8]) -> Result<(), Fault> {
        self.write(&[])?;
        let present = offset.map_or(Ok(0), |offset| self.present(offset, text));
        self.write(&text[present.map_err(|error| self.fault(&error))?..])?;
        self.sync()
    }

    fn full_name(&self) -> String {
        self.gate.absolute(&self.name).to_string_lossy().into_owned()
    }

    fn fault(&self, error: &io::Error) -> Fault {
        let message = format!("cannot write {}: {error}", self.name);
        let is_transient = error.kind() == io::ErrorKind::WouldBlock;
        match is_transient && self.if_exists == IfExists::Continue {
            true => Fault::Retry(message),
            false => Fault::Fatal(message),
        }
    }
}

impl Destination for OutputFile {
    fn start(&mut self) -> Result<(), Fault> {
        match self.write(&[]) {
            Err(Fault::Retry(_)) => Ok(()),
            result => result,
        }
    }

    fn write(&mut self, text: &[u8]) -> Result<(), Fault> {
        let file = match self.file.take() {
            Some(file) => file,
            None => self.open().map_err(|error| self.fault(&error))?,
        };
        let file = self.file.insert(file);
        if let Err(error) = file.write_all(text) {
            // None of this batch will be acked, so leave no torn line of it.
            self.length.map(|length| file.set_len(length));
            return Err(self.fault(&error));
        }
        self.length = self.length.map(|length| length + text.len() as u64);
        Ok(())
    }

    fn sync(&mut self) -> Result<(), Fault> {
        let regular = self.file.as_ref().filter(|_| self.length.is_some());
        regular.map_or(Ok(()), File::sync_data).map_err(|error| self.fault(&error))
    }

    /// The committable is a row of the file's path, the text's offset in the file, and the text.
    /// This is a stored format.
    fn stage(&mut self, text: Vec<u8>) -> Vec<u8> {
        let offset = self.length.map(|length| length.max(self.staged_end));
        self.staged_end = offset.unwrap_or(0) + text.len() as u64;
        let mut staged = Vec::with_capacity(text.len() + 256);
        (self.full_name(), offset.map(|it| it as i64), text).encode_row(&mut staged);
        staged
    }

    /// The file needs no commit marker: either the text is at its offset already, or it is not.
    fn commit(&mut self, staged: &[u8]) -> Result<(), Fault> {
        let row = Row(staged);
        let parts =
            (|| Ok((row.get::<&str>(0)?, row.get::<Option<u64>>(1)?, row.get::<&[u8]>(2)?)))();
        let (name, offset, text) =
            parts.map_err(|_: gale_tuple::DecodeError| super::staged_for_another_kind())?;
        let is_same_file = || {
            fs::canonicalize(name)
                .is_ok_and(|it| fs::canonicalize(self.full_name()).is_ok_and(|own| it == own))
        };
        if name != self.full_name() && !is_same_file() {
            // The text was staged by a task that is gone, or before the path was changed.
            return Self::new(
                name.into(),
                IfExists::Continue,
                FileFormat::Unknown,
                self.gate.clone(),
            )?
            .write_at(offset, text);
        }
        self.write_at(offset, text)
    }
}

impl Part for OutputFile {
    fn append(&mut self, text: &[u8]) -> Result<u64, Fault> {
        self.write(text).map(|()| self.length.unwrap_or(0))
    }

    fn put(&mut self, offset: u64, text: &[u8]) -> Result<(), Fault> {
        self.write_at(Some(offset), text)
    }

    fn save(&mut self) -> Result<(), Fault> {
        self.sync()
    }

    fn close(&mut self) -> Result<(), Fault> {
        self.write(&[]).and_then(|()| self.sync())
    }
}

/// Locks the file. On a file system without locks, the file is written unlocked.
fn lock(file: &File) -> io::Result<()> {
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => {
            Err(io::Error::new(io::ErrorKind::WouldBlock, "another task or topology is writing it"))
        }
        _ => Ok(()),
    }
}

/// Checks that the file could be written, or else created.
fn check_writable(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let present = path.ancestors().find(|part| part.exists()).unwrap_or(&path);
    match (present == path, present.is_dir()) {
        (true, true) => Err(io::ErrorKind::IsADirectory.into()),
        (false, false) => Err(io::ErrorKind::NotADirectory.into()),
        _ => Ok(rustix::fs::access(present, rustix::fs::Access::WRITE_OK)?),
    }
}

/// The bytes after the file's last newline. If they are longer than any line that Gale writes, only
/// their end is returned.
fn unended_line(file: &File, length: u64) -> io::Result<Vec<u8>> {
    const LONGEST: u64 = 128 << 20;
    let mut reach = 4096;
    loop {
        let mut tail = vec![0; reach.min(length) as usize];
        file.read_exact_at(&mut tail, length - reach.min(length))?;
        match memchr::memrchr(b'\n', &tail) {
            Some(newline) => return Ok(tail.split_off(newline + 1)),
            None if reach >= length.min(LONGEST) => return Ok(tail),
            None => reach *= 8,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As version 1 of a checkpoint has it: `two\n` at byte 4 of `out`.
    const STAGED: &[u8] = b"\x93\xa3out\x04\xc4\x04two\n";

    #[test]
    fn stored_output_is_committed_once_and_never_over_something_else() {
        let folder = tempfile::tempdir().unwrap();
        let (path, gate) =
            (folder.path().join("out"), Gate::default().within(folder.path().to_str().unwrap()));
        let commit_onto = |before: &str| {
            fs::write(&path, before).unwrap();
            let mut other =
                OutputFile::new("other".into(), IfExists::Continue, FileFormat::Json, gate.clone())
                    .unwrap();
            (other.commit(STAGED).is_ok(), fs::read_to_string(&path).unwrap())
        };
        for before in ["one\n", "one\ntw", "one\ntwo\n"] {
            assert_eq!(commit_onto(before), (true, "one\ntwo\n".into()));
        }
        for before in ["", "one\nsix\n"] {
            assert_eq!(commit_onto(before), (false, before.into()));
        }
    }
}
