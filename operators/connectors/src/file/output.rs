//! A file of lines with one locked writer.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use gale_operator::{Fault, Gate};

use crate::sink::Destination;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfExists {
    Error,
    Append,
    Replace,
    /// An earlier task of this component wrote it, and may have died, or not have let go yet.
    Continue,
}

pub struct OutputFile {
    /// As its topology has it.
    name: String,
    gate: Gate,
    if_exists: IfExists,
    file: Option<File>,
    /// The end of the last whole line. `None` for a device or a pipe.
    length: Option<u64>,
}

impl OutputFile {
    /// Checks what it can, and changes nothing.
    pub fn new(name: String, if_exists: IfExists, gate: Gate) -> Result<Self, Fault> {
        let output = Self { name, gate, if_exists, file: None, length: None };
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
        Ok(())
    }

    fn open(&mut self) -> io::Result<File> {
        let path = self.gate.file(&self.name)?;
        let mut file = self.gate.append_to(&self.name)?;
        if !file.metadata()?.is_file() {
            return Ok(file);
        }
        lock(&file)?;
        self.check_unused(&path)?;
        let length = file.metadata()?.len();
        if self.if_exists == IfExists::Replace {
            file.set_len(0)?;
        } else if length > 0 {
            match unended_line(&File::open(&path)?, length)? {
                line if line.is_empty() => {}
                // Its tuple was never acked, and will come again.
                line if self.if_exists == IfExists::Continue && is_torn(&line) => {
                    file.set_len(length - line.len() as u64)?;
                }
                _ => file.write_all(b"\n")?,
            }
        }
        self.length = Some(file.metadata()?.len());
        Ok(file)
    }

    fn fault(&self, error: &io::Error) -> Fault {
        let message = format!("cannot write {}: {error}", self.name);
        let may_pass = error.kind() == io::ErrorKind::WouldBlock;
        match may_pass && self.if_exists == IfExists::Continue {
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
}

/// A file system with no locks is no reason to refuse.
fn lock(file: &File) -> io::Result<()> {
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => {
            Err(io::Error::new(io::ErrorKind::WouldBlock, "another task or topology is writing it"))
        }
        _ => Ok(()),
    }
}

/// Whether the file could be written, or else made.
fn check_writable(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let present = path.ancestors().find(|part| part.exists()).unwrap_or(&path);
    match (present == path, present.is_dir()) {
        (true, true) => Err(io::ErrorKind::IsADirectory.into()),
        (false, false) => Err(io::ErrorKind::NotADirectory.into()),
        _ => Ok(rustix::fs::access(present, rustix::fs::Access::WRITE_OK)?),
    }
}

/// What follows the last newline; or, if that is longer than any line of Gale's, the end of it.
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

/// Whether it is the start of a JSON object and no more. Anything else is not Gale's to remove.
fn is_torn(line: &[u8]) -> bool {
    let parsed = serde_json::from_slice::<serde::de::IgnoredAny>(line);
    line.starts_with(b"{") && parsed.is_err()
}
