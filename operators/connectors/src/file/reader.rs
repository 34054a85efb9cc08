//! Decides which file to read next and from where. It has a thread of its own, because a read can
//! block for ever.

use std::collections::{HashMap, HashSet};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gale_operator::SplitState;
use gale_tuple::Time;

use super::chunk::{News, Outbox};
use super::input::{Input, Source};
use super::job::Job;
use super::listing::{Families, Member, is_missing};
use super::pass::{Pass, Stripes};
use super::position::{Mark, Place, Progress, id_of};
use crate::format::Format;

/// How often followed files are looked at, unless that would take over a tenth of the time.
const POLL: Duration = Duration::from_millis(100);

/// A new file that has not changed for this long has been copied whole. The writers of a file that
/// has been rotated have as long to turn to the new one.
const QUIET: Duration = Duration::from_secs(3);

/// What is remembered of a followed file between two looks.
#[derive(Default)]
struct Watch {
    members: Vec<Member>,
    /// Whether there is more to do even if nothing changes.
    is_pending: bool,
    /// Whether rows have been added to it, so that it is a log and not a copy.
    has_grown: bool,
    has_failed: bool,
    /// When the file that is being read was first seen to have a successor.
    rotated_at: Option<Instant>,
    /// The one that was read before, as it was then.
    left: Option<Member>,
    /// Its name as a split, in a folder under event time.
    split: Option<Arc<str>>,
}

impl Watch {
    fn has_news(&self, members: &[Member]) -> bool {
        self.is_pending || self.members != members
    }

    fn warn_of_late_lines(&mut self, members: &[Member]) {
        let find = |left: &Member| {
            members.iter().find(|it| it.inode == left.inode && it.path == left.path)
        };
        if let Some(Member { path, .. }) =
            self.left.take_if(|left| find(left).is_some_and(|now| now.size > left.size))
        {
            tracing::warn!(
                "{} has grown long after it was rotated, and what was added is not read",
                path.display()
            );
        }
    }
}

pub struct Reader {
    job: Job,
    progress: Progress,
    stripes: Stripes,
    outbox: Outbox,
}

impl Reader {
    pub fn spawn(job: Job, progress: Progress, outbox: Outbox) -> io::Result<()> {
        let stripes = match &progress {
            Progress::File { lanes, .. } if !job.follows => {
                Stripes { share: job.share, read: lanes.map(|it| it.place) }
            }
            _ => Stripes::all(),
        };
        let mut reader = Self { job, progress, stripes, outbox };
        let run = move || {
            reader.outbox.chunk.name = reader.job.name.as_str().into();
            let result = reader
                .run()
                .map_err(|error| format!("cannot read {}: {error}", reader.outbox.chunk.name));
            reader.outbox.tell(News::End(result)).ok();
        };
        std::thread::Builder::new().name("gale-file".into()).spawn(run).map(drop)
    }

    fn run(&mut self) -> io::Result<()> {
        if let Some(source) = self.job.source.clone() {
            return self.read(&source, false).map(drop);
        }
        let mut watches: HashMap<i64, Watch> = HashMap::new();
        while !self.outbox.is_closed() {
            let began = Instant::now();
            self.outbox.chunk.name = self.job.name.as_str().into();
            let families = self.job.listing.list(&self.job.gate, self.job.follows)?;
            let rest = POLL.max(began.elapsed() * 10);
            if matches!(self.progress, Progress::File { .. }) && self.mark().behind.is_none() {
                // A file that is named by itself is read without the copies that it has at first.
                let copies = families
                    .iter()
                    .flat_map(|(name, all)| all.iter().filter(move |it| it.path != *name));
                let behind = Some(copies.map(|it| it.modified).max().unwrap_or(0));
                self.progress.set(0, Some(Mark { behind, ..self.mark() }));
                self.outbox.send(self.mark())?;
            }
            if self.job.has_file_splits() {
                self.announce_unread(&families, &mut watches)?;
            }
            let mut present = HashSet::new();
            for (name, members) in families {
                let id = id_of(name.as_os_str().as_bytes());
                if !self.job.share.has_file(id) {
                    continue;
                }
                present.insert(id);
                let watch = watches.entry(id).or_default();
                if watch.has_news(&members) {
                    (self.outbox.chunk.id, self.outbox.chunk.split) = (id, watch.split.clone());
                    self.visit(&name, members, watch)?;
                    self.announce_read(watch)?;
                }
            }
            if let Progress::Files(marks) = &self.progress {
                for id in Vec::from_iter(marks.keys().copied().filter(|id| !present.contains(id))) {
                    self.progress.set(id, None);
                    self.outbox.tell(News::Gone(id))?;
                }
            }
            let gone =
                watches.extract_if(|id, _| !present.contains(id)).filter_map(|it| it.1.split);
            let gone = Vec::from_iter(gone.map(|split| (split, SplitState::Gone)));
            if !gone.is_empty() {
                self.outbox.tell(News::Splits(gone))?;
            }
            if !self.job.follows {
                break;
            }
            // In a folder, a file whose rotation is awaited speaks for itself as an unread split.
            let is_read = self.job.has_file_splits() || watches.values().all(|it| !it.is_pending);
            if self.job.time_field.is_some() && is_read {
                self.outbox.tell(News::CaughtUp(began))?;
            }
            std::thread::sleep(rest);
        }
        Ok(())
    }

    /// Names the files that have more before any is read, so that the watermark waits for each.
    fn announce_unread(
        &self,
        families: &Families,
        watches: &mut HashMap<i64, Watch>,
    ) -> io::Result<()> {
        let mut changes = Vec::new();
        for (name, members) in families {
            let id = id_of(name.as_os_str().as_bytes());
            let (watch, mark) = (watches.entry(id).or_default(), self.progress.mark(id));
            if !watch.has_news(members) {
                continue;
            }
            let is_begun = mark.place != Place::default();
            let state = match &members[..] {
                [only] if mark.ended_at == Some(only.size) && self.job.repeat == 1 => {
                    self.state_at_end()
                }
                [oldest, ..] if !is_begun => {
                    SplitState::Unread { first: self.job.first_time(&oldest.path) }
                }
                _ => SplitState::Unread { first: None },
            };
            changes.push((watch.split.insert(name.to_string_lossy().into()).clone(), state));
        }
        self.outbox.tell(News::Splits(changes))
    }

    fn announce_read(&self, watch: &Watch) -> io::Result<()> {
        match watch.split.clone().filter(|_| !watch.is_pending || !self.job.follows) {
            Some(split) => self.outbox.tell(News::Splits(vec![(split, self.state_at_end())])),
            None => Ok(()),
        }
    }

    fn state_at_end(&self) -> SplitState {
        if self.job.follows { SplitState::AtEnd } else { SplitState::Gone }
    }

    fn visit(&mut self, name: &Path, members: Vec<Member>, watch: &mut Watch) -> io::Result<()> {
        let newest = members.iter().map(|it| it.modified).max().unwrap_or(0);
        let is_quiet = Time::now().0.saturating_sub(newest) >= QUIET.as_micros() as i64;
        watch.warn_of_late_lines(&members);
        let is_in_folder = matches!(self.progress, Progress::Files(_));
        watch.has_grown |=
            !watch.is_pending && self.mark().ended_at.is_some() && !watch.members.is_empty();
        // Of a line of text there is no telling whether it is whole.
        let may_be_copy =
            is_in_folder && !watch.has_grown && self.job.decoding.format != Format::Lines;
        let result =
            self.read_family(name, &members, watch, self.job.follows && !(may_be_copy && is_quiet));
        (watch.members, watch.is_pending) = (members, false);
        match result {
            Ok(has_ended) => {
                watch.is_pending =
                    (!has_ended && may_be_copy && !is_quiet) || watch.rotated_at.is_some()
            }
            // It has been renamed or deleted since it was listed.
            Err(error) if is_missing(&error) && self.job.follows => watch.is_pending = true,
            Err(error)
                if error.kind() == io::ErrorKind::UnexpectedEof
                    && self.job.follows
                    && !is_quiet =>
            {
                watch.is_pending = true
            }
            // One bad file does not stop a folder that is watched.
            Err(error) if self.job.follows && is_in_folder && !self.outbox.is_closed() => {
                if !std::mem::replace(&mut watch.has_failed, true) {
                    self.outbox.add_unread(0, self.mark().place, Vec::new(), error.to_string());
                    self.outbox.send(self.mark())?;
                }
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Goes on in whichever member was being read, and then through the newer ones.
    fn read_family(
        &mut self,
        name: &Path,
        members: &[Member],
        watch: &mut Watch,
        may_grow: bool,
    ) -> io::Result<bool> {
        self.outbox.chunk.name = name.to_string_lossy().into();
        let (mut sources, mut has_ended) = (self.unread(name, members)?, true);
        let rotated_at = watch.rotated_at.take().unwrap_or_else(Instant::now);
        while let Some((member, source)) = sources.pop() {
            self.outbox.chunk.name = member.path.to_string_lossy().into();
            if sources.is_empty() {
                return self.read(&source, may_grow);
            }
            let is_awaited = sources.len() == 1 && rotated_at.elapsed() < QUIET;
            has_ended = self.read(&source, is_awaited)?;
            if is_awaited {
                watch.rotated_at = Some(rotated_at);
                break;
            }
            let behind = self.mark().behind.max(Some(member.modified));
            self.progress.set(self.outbox.chunk.id, Some(Mark { behind, ..Mark::default() }));
            watch.left = Some(member.clone());
        }
        Ok(has_ended)
    }

    /// The members that have more, the oldest last. That one is the file of the mark.
    fn unread<'a>(
        &mut self,
        name: &Path,
        members: &'a [Member],
    ) -> io::Result<Vec<(&'a Member, Source)>> {
        let (mark, mut sources) = (self.mark(), Vec::new());
        let is_begun = mark.place != Place::default();
        // Until a new file has text in it, its writer may not have turned to it.
        for member in members.iter().rev().filter(|it| it.size > 0 || !self.job.follows) {
            if is_begun || member.path == name || Some(member.modified) > mark.behind {
                let source = self.job.open(&member.path)?;
                let is_it = |input: Input| input.has(&mark, self.job.decoding.format);
                let is_found = is_begun
                    && match self.job.input(&source, true) {
                        Err(error) if member.path == name => return Err(error),
                        input => input.is_ok_and(is_it),
                    };
                sources.push((member, source));
                if is_found {
                    return Ok(sources);
                }
            }
        }
        if sources.iter().all(|(member, _)| member.path != name) && is_begun {
            return Ok(Vec::new());
        }
        let mut behind = mark.behind;
        if is_begun {
            tracing::warn!(
                "{} has been replaced or cut short, and is read from its start",
                name.display()
            );
            let copies = sources.extract_if(.., |(member, _)| member.path != name);
            behind = behind.max(copies.map(|(member, _)| member.modified).max());
        }
        self.progress.set(self.outbox.chunk.id, Some(Mark { behind, ..Mark::default() }));
        Ok(sources)
    }

    fn mark(&self) -> Mark {
        self.progress.mark(self.outbox.chunk.id)
    }

    /// Reads on from its mark, in as many passes as are left. Says whether nothing was held back.
    fn read(&mut self, source: &Source, may_grow: bool) -> io::Result<bool> {
        let (mut mark, job) = (self.mark(), &self.job);
        if mark.place.pass >= job.repeat
            || (mark.ended_at.is_some()
                && mark.ended_at == source.size()
                && mark.place.pass + 1 == job.repeat)
        {
            return Ok(true);
        }
        loop {
            let (input, decoder) =
                (job.input(source, may_grow)?, job.decoding.decoder(&job.fields));
            mark = Mark { head: input.head(), ended_at: None, ..mark };
            let (stripes, outbox) = (&self.stripes, &mut self.outbox);
            let mut pass = Pass {
                input,
                decoder,
                stripes,
                is_followed: job.follows,
                may_grow,
                mark: &mut mark,
                outbox,
            };
            let result = pass.read(job.decoding.format, job.limit);
            mark.ended_at = source.size().filter(|_| matches!(result, Ok(true)));
            self.progress.set(self.outbox.chunk.id, Some(mark));
            self.outbox.send(mark)?;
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
