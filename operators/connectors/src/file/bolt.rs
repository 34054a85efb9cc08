use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use gale_operator::{
    Bolt, Declaration, Description, Fault, Kind, Opening, Operator, Options, async_trait,
};
use gale_tuple::Value;

use super::{STANDARD_STREAM, is_standard_stream};
use crate::format::JsonLines;
use crate::sink::{Destination, Sink, Stdout};

const TASK: &str = "{task}";

pub struct FileBoltKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum IfExists {
    Error,
    Append,
    Replace,
}

fn settings(with: &Value, tasks: u32) -> (&str, IfExists, Options<'_>) {
    let mut options = Options::new("file", with);
    let path = options.required_text("path").unwrap_or(STANDARD_STREAM);
    super::format(&mut options, path, &[("jsonl", ())]);
    let choices =
        [("error", IfExists::Error), ("append", IfExists::Append), ("replace", IfExists::Replace)];
    let if_exists = options.choice("if_exists", &choices).unwrap_or(IfExists::Error);
    if tasks > 1 && !path.contains(TASK) && !is_stream(path) {
        let message = format!("{tasks} tasks cannot write one file");
        options.refuse("path", message, "put `{task}` in the path, or set `parallelism: 1`");
    }
    (path, if_exists, options)
}

/// Whether any number of writers can share it.
fn is_stream(path: &str) -> bool {
    is_standard_stream(path) || path == "/dev/null"
}

fn path_of(path: &str, task: u32) -> PathBuf {
    path.replace(TASK, &task.to_string()).into()
}

#[async_trait]
impl Kind for FileBoltKind {
    fn describe(&self, declared: &Declaration<'_>) -> Description {
        let (path, _, options) = settings(declared.options, declared.tasks);
        let writes =
            (0..declared.tasks).filter(|_| !is_stream(path)).map(|task| path_of(path, task));
        Description {
            writes: writes.collect(),
            problems: options.finish(&[]),
            ..Description::default()
        }
    }

    async fn open(&self, Opening { setup, .. }: &Opening) -> Result<Operator, Fault> {
        let (path, if_exists, options) = settings(&setup.options, setup.tasks);
        options.finish_opening()?;
        let writer = Box::new(JsonLines::new(&setup.inputs));
        let bolt: Box<dyn Bolt> = if is_standard_stream(path) {
            Box::new(Sink::new(writer, Stdout))
        } else {
            let file =
                OutputFile { path: path_of(path, setup.task), if_exists, file: None, length: None };
            file.check_unused().map_err(|error| file.fault(&error))?;
            Box::new(Sink::new(writer, file))
        };
        Ok(Operator::Bolt(bolt))
    }
}

struct OutputFile {
    path: PathBuf,
    if_exists: IfExists,
    file: Option<File>,
    /// The end of the last whole line. `None` for a device or a pipe.
    length: Option<u64>,
}

impl OutputFile {
    fn check_unused(&self) -> io::Result<()> {
        let has_data = fs::metadata(&self.path).is_ok_and(|file| file.is_file() && file.len() > 0);
        if has_data && self.if_exists == IfExists::Error {
            let help = "remove it, or set `if_exists` to `append` or `replace`";
            return Err(io::Error::other(format!("it already has data in it; {help}")));
        }
        Ok(())
    }

    fn open(&mut self) -> io::Result<()> {
        self.path.parent().filter(|folder| !folder.exists()).map_or(Ok(()), fs::create_dir_all)?;
        let mut file = OpenOptions::new().append(true).create(true).open(&self.path)?;
        if file.metadata()?.is_file() {
            // A file system with no locks is no reason to refuse.
            if let Err(TryLockError::WouldBlock) = file.try_lock() {
                return Err(io::Error::other("another task or topology is writing it"));
            }
            self.check_unused()?;
            if self.if_exists == IfExists::Replace {
                file.set_len(0)?;
            } else if file.metadata()?.len() > 0 && !ends_in_newline(&self.path)? {
                file.write_all(b"\n")?;
            }
            self.length = Some(file.metadata()?.len());
        }
        self.file = Some(file);
        Ok(())
    }

    fn fault(&self, error: &io::Error) -> Fault {
        Fault::Fatal(format!("cannot write {}: {error}", self.path.display()))
    }
}

impl Destination for OutputFile {
    fn start(&mut self) -> Result<(), Fault> {
        self.open().map_err(|error| self.fault(&error))
    }

    fn write(&mut self, text: &[u8]) -> Result<(), Fault> {
        let mut file =
            self.file.as_ref().ok_or_else(|| self.fault(&io::Error::other("it is not open")))?;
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

fn ends_in_newline(path: &Path) -> io::Result<bool> {
    let (mut file, mut last) = (File::open(path)?, [0]);
    file.seek(SeekFrom::End(-1))?;
    file.read_exact(&mut last)?;
    Ok(last == *b"\n")
}
