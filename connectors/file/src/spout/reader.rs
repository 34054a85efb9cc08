//! The thread that reads a task's files. It is a thread of its own, because a read can block for ever.

use std::io;
use std::sync::Arc;

use gale_operator::PositionStore;

use super::chunk::{News, Outbox};
use super::config::{Job, replaced};
use super::input::Source;
use super::position::journal::Journal;
use super::position::journal_writer::Spiller;
use super::position::{Mark, Place, Striped};
use super::scan::{Growth, Pass, Rest, Stripes};
use super::{folder, follow};

/// What one task has read.
#[derive(Clone, Debug)]
pub enum Progress {
    /// What it reads cannot be read again, and so has no position.
    None,
    /// One file that is not followed.
    File(Striped),
    Files(Box<Journal>),
}

pub struct Reader {
    pub job: Job,
    stripes: Stripes,
    pub outbox: Outbox,
}

impl Reader {
    pub fn spawn(
        job: Job,
        progress: Progress,
        store: Option<Arc<dyn PositionStore>>,
        outbox: Outbox,
    ) -> io::Result<()> {
        let (mut stripes, mut mark, mut spiller) = (Stripes::all(), Mark::default(), None);
        match progress {
            Progress::None => {}
            Progress::File(striped) => {
                stripes = Stripes { share: job.share, read: striped.lanes.map(|it| it.place) };
                mark = striped.mark;
            }
            Progress::Files(journal) => spiller = Some(Spiller::new(*journal, store)),
        }
        let mut reader = Self { job, stripes, outbox };
        let run = move || {
            reader.outbox.chunk.name = reader.job.name.as_str().into();
            let result = match spiller {
                None => reader.read_single(mark),
                Some(spiller) if reader.job.follows => follow::run(&mut reader, spiller),
                Some(spiller) => folder::read(&mut reader, spiller),
            };
            let result = result
                .map_err(|error| format!("cannot read {}: {error}", reader.outbox.chunk.name));
            reader.outbox.tell(News::End(result)).ok();
        };
        std::thread::Builder::new().name("gale-file".into()).spawn(run).map(drop)
    }

    fn read_single(&mut self, mut mark: Mark) -> io::Result<()> {
        let Some(source) = self.job.source.clone() else { return Ok(()) };
        // The task could not take the time to decompress the file when it opened.
        if mark.is_begun() && !self.job.continues(&source, &mark)? {
            return Err(replaced(&mark));
        }
        self.read(&source, &mut mark, Growth::Finished).map(drop)
    }

    /// Reads on from the mark, in as many passes as are left. The mark moves also if there is an error.
    pub fn read(&mut self, source: &Source, mark: &mut Mark, growth: Growth) -> io::Result<Rest> {
        let job = &self.job;
        let is_at_end =
            mark.is_begun() && mark.ended_at.is_some() && mark.ended_at == source.size();
        if mark.place.pass >= job.repeat || (is_at_end && mark.place.pass + 1 == job.repeat) {
            return Ok(Rest::Nothing);
        }
        loop {
            let input = job.input(source, growth != Growth::Finished)?;
            let is_same = || !mark.is_begun() || input.has(mark, job.decoding.format);
            if job.follows && (!is_same() || input.is_rewritten()) {
                return Ok(Rest::Rewritten);
            }
            *mark = Mark { head: input.head(), ended_at: None, ..*mark };
            let mut pass = Pass {
                // Compressed data says itself where it ends.
                growth: match growth {
                    Growth::Quiet if input.is_compressed => Growth::Finished,
                    _ => growth,
                },
                input,
                decoder: job.decoding.decoder(&job.fields),
                stripes: &self.stripes,
                is_followed: job.follows,
                mark,
                outbox: &mut self.outbox,
            };
            let result = pass.read(job.decoding.format, job.limit);
            mark.ended_at = source.size().filter(|_| matches!(result, Ok(Rest::Nothing)));
            self.outbox.send(*mark)?;
            let is_over = mark.place.pass + 1 >= job.repeat
                || mark.place.offset == 0
                || source.size().is_none();
            if is_over || result.is_err() {
                return result;
            }
            mark.place = Place { pass: mark.place.pass + 1, ..Place::default() };
        }
    }
}
