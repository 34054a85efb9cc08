//! Reads a folder or a pattern once, without following it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;

use gale_operator::SplitState;

use super::backlog::Backlog;
use super::chunk::News;
use super::config::Job;
use super::input::Source;
use super::listing::{Found, in_order};
use super::position::Mark;
use super::position::entry::{Entry, FileId, Key, Standing, stamp_of};
use super::position::journal_writer::Spiller;
use super::reader::Reader;
use super::scan::Growth;

pub fn read(reader: &mut Reader, mut spiller: Spiller) -> io::Result<()> {
    let entries = spiller.load(&reader.outbox)?;
    let (job, mut files) = (&reader.job, Vec::new());
    job.listing.walk(&job.gate, false, None, |found| {
        files.push((None, found));
        ControlFlow::Continue(())
    })?;
    for key in match_up(&mut files, &entries).filter(|key| job.share.has(key.lane())) {
        spiller.record(vec![(key, None)], &reader.outbox)?;
    }
    files.retain(|(key, found)| {
        let key = key.unwrap_or_else(|| Key::next(found.family, &entries));
        job.share.has(key.lane()) && !entries.get(&key).is_some_and(|it| is_read(job, it, found))
    });
    files.shrink_to_fit();
    files.sort_unstable_by(|(_, one), (_, other)| in_order(one, other));

    let split = |index: usize| Arc::<str>::from(files[index].1.path.to_string_lossy());
    let mut backlog = job.has_file_splits().then(|| {
        let is_begun = |key: &Option<Key>| key.is_some_and(|key| entries[&key].mark.is_begun());
        Backlog::new(job, files.iter().map(|(key, it)| (!is_begun(key)).then_some(&*it.path)))
    });
    if backlog.is_some() && files.is_empty() {
        reader.outbox.tell(News::Splits(Vec::new()))?;
    }
    for (index, (key, found)) in files.iter().enumerate() {
        let (name, key) = (split(index), key.unwrap_or_else(|| Key::next(found.family, &entries)));
        let changes = backlog.as_mut().map(|it| it.before(index, split));
        if let Some(changes) = changes.filter(|it| !it.is_empty()) {
            reader.outbox.tell(News::Splits(changes))?;
        }
        reader.outbox.chunk.split = backlog.is_some().then(|| name.clone());
        reader.outbox.chunk.name = name.clone();
        let entry = read_file(reader, key, found, entries.get(&key))?;
        spiller.record(vec![(key, Some(entry))], &reader.outbox)?;
        if backlog.is_some() {
            reader.outbox.tell(News::Splits(vec![(name, SplitState::Gone)]))?;
        }
    }
    Ok(())
}

/// Gives each file the key of its entry, if it has one, and returns the keys that are left over.
///
/// An entry stays in its lane when its file is renamed, so all tasks agree on whose the file is.
fn match_up(
    files: &mut [(Option<Key>, Found)],
    entries: &BTreeMap<Key, Entry>,
) -> impl Iterator<Item = Key> + use<> {
    let mut left = HashSet::<Key>::from_iter(entries.keys().copied());
    // The same file under the same name. Two names of one file are two inputs, as they are to `cat`.
    for (key, found) in files.iter_mut() {
        let mut family = entries.range(Key::range(found.family));
        *key = family.find(|(key, it)| it.id == found.id && left.remove(key)).map(|it| *it.0);
    }
    // The same file under another name.
    let mut by_id = HashMap::<FileId, Vec<Key>>::new();
    left.iter().for_each(|key| by_id.entry(entries[key].id).or_default().push(*key));
    by_id.values_mut().for_each(|keys| keys.sort_unstable());
    for (key, found) in files.iter_mut().filter(|(key, _)| key.is_none()) {
        *key = by_id.get_mut(&found.id).and_then(Vec::pop).filter(|key| left.remove(key));
    }
    // Another file under the same name, as after a restore from a backup. Its contents will tell.
    for (key, found) in files.iter_mut().filter(|(key, _)| key.is_none()) {
        let mut family = entries.range(Key::range(found.family)).rev();
        *key = family
            .find(|(key, it)| it.standing == Standing::Named && left.remove(key))
            .map(|it| *it.0);
    }
    left.into_iter()
}

fn is_read(job: &Job, entry: &Entry, found: &Found) -> bool {
    let is_unchanged = (entry.id, entry.stamp) == (found.id, found.stamp);
    is_unchanged && (entry.mark.place.pass + 1 >= job.repeat || entry.standing == Standing::Skipped)
}

fn read_file(
    reader: &mut Reader,
    key: Key,
    found: &Found,
    saved: Option<&Entry>,
) -> io::Result<Entry> {
    let (file, facts) = reader.job.open_file(&found.path)?;
    let (source, mut mark) =
        (Source::of(file, &facts), saved.map_or_else(Mark::default, |it| it.mark));
    let mut entry = Entry::new(FileId::of(&facts));
    let is_skipped = saved.is_some_and(|it| it.standing == Standing::Skipped);
    if !mark.is_begun() && !is_skipped {
        mark = Mark::default();
    } else if !reader.job.continues(&source, &mark)? {
        let name = found.path.display();
        tracing::warn!("{name} has been replaced or cut short, and is read from its start");
        mark = Mark::default();
    } else if is_skipped {
        return Ok(Entry { standing: Standing::Skipped, stamp: stamp_of(&facts), mark, ..entry });
    }
    reader.outbox.chunk.entry = Some((key, entry.clone()));
    reader.read(&source, &mut mark, Growth::Finished)?;
    (entry.mark, entry.stamp) = (mark, stamp_of(&facts));
    Ok(entry)
}
