//! The thread that reads a task's files. Reading has a thread of its own, because a read can block
//! for ever.

use std::io;
use std::sync::Arc;

use gale_operator::PositionStore;

use super::chunk::{EventSender, ReaderEvent};
use super::config::{ReadConfig, replaced};
use super::input::Source;
use super::position::journal::Journal;
use super::position::journal_writer::JournalWriter;
use super::position::{Cursor, FilePosition, StripedPosition};
use super::scan::{FileScan, Growth, Remainder, Stripes};
use super::{folder, follow};

/// What one task has read.
#[derive(Clone, Debug)]
pub enum Progress {
    /// The input is a stream, which cannot be read again and so has no position.
    None,
    /// One file that is not followed.
    File(StripedPosition),
    Files(Box<Journal>),
}

pub struct Reader {
    pub config: ReadConfig,
    stripes: Stripes,
    pub event_sender: EventSender,
}

impl Reader {
    pub fn spawn(
        config: ReadConfig,
        progress: Progress,
        store: Option<Arc<dyn PositionStore>>,
        event_sender: EventSender,
    ) -> io::Result<()> {
        let (mut stripes, mut position, mut journal_writer) =
            (Stripes::all(), FilePosition::default(), None);
        match progress {
            Progress::None => {}
            Progress::File(striped) => {
                stripes = Stripes {
                    assignment: config.assignment,
                    read: striped.shards.map(|it| it.cursor),
                };
                position = striped.position;
            }
            Progress::Files(journal) => journal_writer = Some(JournalWriter::new(*journal, store)),
        }
        let mut reader = Self { config, stripes, event_sender };
        let run = move || {
            reader.event_sender.chunk.name = reader.config.name.as_str().into();
            let result = match journal_writer {
                None => reader.read_single(position),
                Some(journal_writer) if let Some(objects) = reader.config.objects.clone() => {
                    objects.read(&mut reader, journal_writer)
                }
                Some(journal_writer) if reader.config.follows => {
                    follow::run(&mut reader, journal_writer)
                }
                Some(journal_writer) => folder::read(&mut reader, journal_writer),
            };
            let result = result.map_err(|error| match error.downcast::<gale_operator::Fault>() {
                Ok(fault) => fault.to_string(),
                Err(error) => format!("cannot read {}: {error}", reader.event_sender.chunk.name),
            });
            reader.event_sender.send_event(ReaderEvent::End(result)).ok();
        };
        std::thread::Builder::new().name("gale-file".into()).spawn(run).map(drop)
    }

    fn read_single(&mut self, mut position: FilePosition) -> io::Result<()> {
        let Some(source) = self.config.source.clone() else { return Ok(()) };
        // A compressed file is checked here, because decompressing it would have taken too long
        // when the task opened.
        if position.is_begun() && !self.config.continues(&source, &position)? {
            return Err(replaced(&position));
        }
        self.read(&source, &mut position, Growth::Finished).map(drop)
    }

    /// Reads from `position` on, for as many repetitions as are left. The position moves even if
    /// there is an error.
    pub fn read(
        &mut self,
        source: &Source,
        position: &mut FilePosition,
        growth: Growth,
    ) -> io::Result<Remainder> {
        let config = &self.config;
        let is_at_end = position.is_begun()
            && position.ended_at.is_some()
            && position.ended_at == source.size();
        if position.cursor.repetition >= config.repeat
            || (is_at_end && position.cursor.repetition + 1 == config.repeat)
        {
            return Ok(Remainder::Nothing);
        }
        loop {
            let input = config.input(source, growth != Growth::Finished)?;
            let is_same = || !position.is_begun() || input.has(position, config.decoding.format);
            if config.follows && (!is_same() || input.is_rewritten()) {
                return Ok(Remainder::Rewritten);
            }
            *position = FilePosition { head: input.head(), ended_at: None, ..*position };
            let mut repetition = FileScan {
                // A quiet compressed file is finished, because compressed data marks its own end.
                growth: match growth {
                    Growth::Quiet if input.is_compressed => Growth::Finished,
                    _ => growth,
                },
                input,
                decoder: config.decoding.decoder(&config.fields),
                stripes: &self.stripes,
                is_followed: config.follows,
                position,
                event_sender: &mut self.event_sender,
            };
            let result = repetition.read(config.decoding.format, config.limit);
            position.ended_at = source.size().filter(|_| matches!(result, Ok(Remainder::Nothing)));
            self.event_sender.send(*position)?;
            let is_over = position.cursor.repetition + 1 >= config.repeat
                || position.cursor.offset == 0
                || source.size().is_none();
            if is_over || result.is_err() {
                return result;
            }
            position.cursor =
                Cursor { repetition: position.cursor.repetition + 1, ..Cursor::default() };
        }
    }
}
