//! Reads the objects that an `s3://` path names, once or as they come.
//!
//! Each object is copied to a temporary file and then read like any other. The journal knows an
//! object by its name, and notices a new version by its ETag.

use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gale_operator::{Fault, Gate, SplitState};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use super::backlog::Backlog;
use super::chunk::ReaderEvent;
use super::input::Source;
use super::listing::{Steps, by_name, split_pattern};
use super::position::FilePosition;
use super::position::entry::{Entry, FileId, Key, family_of};
use super::position::journal_writer::JournalWriter;
use super::reader::Reader;
use super::scan::Growth;
use crate::store::{Bucket, Object, S3Options};

/// While one object is read, this many more are fetched, if they are small.
const READ_AHEAD: usize = 8;
const SMALL_BYTES: u64 = 8 << 20;

/// How much of a text is fetched to find the time of its first record.
const HEAD_BYTES: u64 = 256 << 10;

/// An object is forgotten once it has been missing for this long. A listing that is wrongly empty
/// for a moment must not make the spout read everything again.
const FORGET_AFTER: Duration = Duration::from_secs(3600);

type Download = Result<Option<(File, Object)>, Fault>;

#[derive(Clone)]
pub struct Objects {
    bucket: Bucket,
    /// The object or the folder that the path names, or the folder before its pattern.
    place: String,
    is_pattern: bool,
    steps: Steps,
    /// The time between listings, if the path is followed.
    pub interval: Option<Duration>,
    has_format: bool,
    runtime: Handle,
}

impl Objects {
    /// This blocks, but asks nothing of the bucket yet.
    pub fn open(
        path: &str,
        s3: &S3Options,
        gate: &Gate,
        follows: bool,
        has_format: bool,
    ) -> Result<Self, Fault> {
        let (root, key) = split_bucket(path);
        let (place, pattern) = split_pattern(key).unwrap_or((key, "**"));
        Ok(Self {
            bucket: s3.connect(&root, gate)?,
            place: place.into(),
            is_pattern: place != key,
            steps: Steps::new(pattern)
                .map_err(|error| Fault::Fatal(format!("cannot read {path}: {error}")))?,
            interval: follows.then(|| s3.poll_interval()),
            has_format,
            runtime: Handle::current(),
        })
    }

    /// The objects in the order of reading. An empty one is how some tools mark a folder.
    pub async fn list(self) -> Result<Vec<Object>, Fault> {
        let may_be_object =
            !self.is_pattern && !self.place.is_empty() && !self.place.ends_with('/');
        if may_be_object
            && let Some(object) = self.bucket.head(&self.place).await?.filter(|it| it.size > 0)
        {
            return Ok(vec![object]);
        }
        let below = |it: &Object| {
            it.name
                .get(self.place.len()..)
                .is_some_and(|it| self.steps.matches(it.trim_start_matches('/')))
        };
        let mut all = self.bucket.list(&self.place, |it| it.size > 0 && below(it)).await?;
        all.sort_unstable_by(|one, other| by_name(one.name.as_ref(), other.name.as_ref()));
        Ok(all)
    }

    pub fn key_of(object: &Object) -> Key {
        Key { family: family_of(object.name.as_ref()), serial: 0 }
    }

    fn download(&self, name: &str, most: Option<u64>) -> JoinHandle<Download> {
        let (bucket, name) = (self.bucket.clone(), name.to_owned());
        self.runtime.spawn(async move { bucket.download(&name, most).await })
    }

    /// Waits out an outage. The first try may be under way already.
    fn fetch(
        &self,
        reader: &Reader,
        (name, most): (&str, Option<u64>),
        mut first: Option<JoinHandle<Download>>,
    ) -> io::Result<Option<(Source, Object)>> {
        let found = reader.event_sender.retry(&self.runtime, || {
            let download = first.take().unwrap_or_else(|| self.download(name, most));
            async { download.await.map_err(|error| Fault::Fatal(error.to_string()))? }
        })?;
        found
            .map(|(file, object)| {
                Ok((file.metadata().map(|it| Source::of(file.into(), &it))?, object))
            })
            .transpose()
    }

    pub fn read(&self, reader: &mut Reader, mut journal: JournalWriter) -> io::Result<()> {
        let (mut entries, mut missing_since) =
            (journal.load(&reader.event_sender)?, HashMap::new());
        entries.retain(|key, _| reader.config.assignment.has(key.shard()));
        loop {
            let began = Instant::now();
            let mut objects = reader.event_sender.retry(&self.runtime, || self.clone().list())?;
            self.check(&objects, entries.is_empty())?;
            let mut listed = Vec::from_iter(objects.iter().map(Self::key_of));
            listed.sort_unstable();
            missing_since.retain(|key, _| listed.binary_search(key).is_err());
            let is_forgotten = |key: &Key| {
                listed.binary_search(key).is_err()
                    && missing_since.entry(*key).or_insert(began).elapsed() > FORGET_AFTER
            };
            for key in Vec::from_iter(entries.keys().copied().filter(is_forgotten)) {
                (_, _) = (entries.remove(&key), missing_since.remove(&key));
                journal.record(vec![(key, None)], &reader.event_sender)?;
            }
            objects.retain(|object| {
                let key = Self::key_of(object);
                reader.config.assignment.has(key.shard())
                    && entries.get(&key).is_none_or(|it| it.fingerprint != object.version)
            });
            let mut backlog =
                self.backlog(reader, &objects, |it| entries.contains_key(&Self::key_of(it)))?;
            let (url, mut ahead) = (
                |index: usize| Arc::from(format!("{}{}", self.bucket.root, objects[index].name)),
                VecDeque::new(),
            );
            for (index, object) in objects.iter().enumerate() {
                let upcoming =
                    objects.iter().take(index + 1 + READ_AHEAD).skip(index + ahead.len());
                ahead.extend(
                    upcoming
                        .map(|it| (it.size <= SMALL_BYTES).then(|| self.download(&it.name, None))),
                );
                let (key, changes) =
                    (Self::key_of(object), backlog.as_mut().map(|it| it.before(index, url)));
                if let Some(changes) = changes.filter(|it| !it.is_empty()) {
                    reader.event_sender.send_event(ReaderEvent::Splits(changes))?;
                }
                (reader.event_sender.chunk.name, reader.event_sender.chunk.split) =
                    (url(index), backlog.is_some().then(|| url(index)));
                if let Some((source, object)) =
                    self.fetch(reader, (&object.name, None), ahead.pop_front().flatten())?
                {
                    let entry = self.read_object(reader, (&source, &object), entries.get(&key))?;
                    entries.insert(key, entry.clone());
                    journal.record(vec![(key, Some(entry))], &reader.event_sender)?;
                }
                if backlog.is_some() {
                    reader
                        .event_sender
                        .send_event(ReaderEvent::Splits(vec![(url(index), SplitState::Gone)]))?;
                }
            }
            let Some(interval) = self.interval else { return Ok(()) };
            reader.event_sender.chunk.name = reader.config.name.as_str().into();
            reader.event_sender.send_event(ReaderEvent::CaughtUp(began))?;
            reader.event_sender.wait(&self.runtime, async move {
                tokio::time::sleep_until((began + interval).into()).await
            })?;
        }
    }

    fn check(&self, objects: &[Object], is_first: bool) -> io::Result<()> {
        let has_fields = |it: &&Object| {
            !self.has_format && crate::format_of(crate::uncompressed(&it.name)).is_some()
        };
        match objects.iter().find(has_fields) {
            Some(object) => Err(io::Error::other(format!(
                "{} would be read as plain lines; set `format`",
                object.name
            ))),
            None if objects.is_empty() && is_first && self.interval.is_none() => {
                Err(io::Error::other("it names no object; `follow: true` waits for some"))
            }
            None => Ok(()),
        }
    }

    /// Under event time, the watermark waits for each object that is yet to be read.
    fn backlog(
        &self,
        reader: &Reader,
        objects: &[Object],
        is_begun: impl Fn(&Object) -> bool,
    ) -> io::Result<Option<Backlog>> {
        if !reader.config.has_file_splits() {
            return Ok(None);
        }
        if objects.is_empty() {
            reader.event_sender.send_event(ReaderEvent::Splits(Vec::new()))?;
        }
        let first_time = |object: &Object| {
            if is_begun(object) || objects.len() == 1 {
                return Ok(None);
            }
            let most = Some(HEAD_BYTES)
                .filter(|it| object.size > *it && !reader.config.decoding.format.is_binary());
            Ok(self
                .fetch(reader, (&object.name, most), None)?
                .and_then(|(source, _)| reader.config.first_time_in(&source)))
        };
        objects
            .iter()
            .map(first_time)
            .collect::<io::Result<_>>()
            .map(|firsts| Some(Backlog::of_firsts(firsts)))
    }

    fn read_object(
        &self,
        reader: &mut Reader,
        (source, object): (&Source, &Object),
        saved: Option<&Entry>,
    ) -> io::Result<Entry> {
        let (key, entry) =
            (Self::key_of(object), Entry::new(FileId::of_object(&object.name, object.version)));
        let mut position = saved.map_or_else(FilePosition::default, |it| it.position);
        if saved.is_some_and(|it| it.id != entry.id) {
            // An object that was uploaded again with more lines goes on where it ended. Its size alone
            // cannot show that nothing else has changed, so one of the same size is read again.
            let is_longer = position.ended_at.is_none_or(|size| size < object.size);
            position.ended_at = None;
            if !is_longer
                || reader.config.decoding.format.is_binary()
                || !reader.config.continues(source, &position).unwrap_or(false)
            {
                tracing::warn!(
                    "{} has been replaced, and is read from its start",
                    reader.event_sender.chunk.name
                );
                position = FilePosition::default();
            }
        }
        reader.event_sender.chunk.entry = Some((key, entry.clone()));
        match reader.read(source, &mut position, Growth::Finished) {
            // One damaged object must not stop a stream that others go on adding to.
            Err(error) if self.interval.is_some() && !reader.event_sender.is_closed() => {
                reader.event_sender.add_unread(0, position.cursor, Vec::new(), error.to_string());
                reader.event_sender.send(position)?;
            }
            read => drop(read?),
        }
        Ok(Entry { position, fingerprint: object.version, ..entry })
    }
}

/// The URL of a path's bucket, with a slash at its end, and the rest of the path.
pub fn split_bucket(path: &str) -> (String, &str) {
    let place = path.trim_start_matches("s3://");
    let (bucket, key) = place.split_once('/').unwrap_or((place, ""));
    (format!("s3://{bucket}/"), key)
}
