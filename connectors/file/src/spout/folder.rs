//! Reads a folder or a pattern once, without following it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;

use gale_operator::SplitState;

use super::backlog::Backlog;
use super::chunk::ReaderEvent;
use super::config::ReadConfig;
use super::input::Source;
use super::listing::{ListedFile, in_order};
use super::position::FilePosition;
use super::position::entry::{Entry, FileId, FileStatus, Key, fingerprint_of};
use super::position::journal_writer::JournalWriter;
use super::reader::Reader;
use super::scan::Growth;

pub fn read(reader: &mut Reader, mut journal_writer: JournalWriter) -> io::Result<()> {
    let entries = journal_writer.load(&reader.event_sender)?;
    let (config, mut files) = (&reader.config, Vec::new());
    config.listing.walk(&config.gate, false, None, |found| {
        files.push((None, found));
        ControlFlow::Continue(())
    })?;
    for key in match_up(&mut files, &entries).filter(|key| config.assignment.has(key.shard())) {
        journal_writer.record(vec![(key, None)], &reader.event_sender)?;
    }
    files.retain(|(key, found)| {
        let key = key.unwrap_or_else(|| Key::next(found.family, &entries));
        config.assignment.has(key.shard())
            && !entries.get(&key).is_some_and(|it| is_read(config, it, found))
    });
    files.shrink_to_fit();
    files.sort_unstable_by(|(_, one), (_, other)| in_order(one, other));

    let split = |index: usize| Arc::<str>::from(files[index].1.path.to_string_lossy());
    let mut backlog = config.has_file_splits().then(|| {
        let is_begun = |key: &Option<Key>| key.is_some_and(|key| entries[&key].position.is_begun());
        Backlog::new(config, files.iter().map(|(key, it)| (!is_begun(key)).then_some(&*it.path)))
    });
    if backlog.is_some() && files.is_empty() {
        reader.event_sender.send_event(ReaderEvent::Splits(Vec::new()))?;
    }
    for (index, (key, found)) in files.iter().enumerate() {
        let (name, key) = (split(index), key.unwrap_or_else(|| Key::next(found.family, &entries)));
        let changes = backlog.as_mut().map(|it| it.before(index, split));
        if let Some(changes) = changes.filter(|it| !it.is_empty()) {
            reader.event_sender.send_event(ReaderEvent::Splits(changes))?;
        }
        reader.event_sender.chunk.split = backlog.is_some().then(|| name.clone());
        reader.event_sender.chunk.name = name.clone();
        let entry = read_file(reader, key, found, entries.get(&key))?;
        journal_writer.record(vec![(key, Some(entry))], &reader.event_sender)?;
        if backlog.is_some() {
            reader.event_sender.send_event(ReaderEvent::Splits(vec![(name, SplitState::Gone)]))?;
        }
    }
    Ok(())
}

/// Gives each file the key of its entry, if it has one, and returns the keys that are left over.
///
/// An entry stays in its shard when its file is renamed, so all tasks agree on which task reads the
/// file.
fn match_up(
    files: &mut [(Option<Key>, ListedFile)],
    entries: &BTreeMap<Key, Entry>,
) -> impl Iterator<Item = Key> + use<> {
    let mut left = HashSet::<Key>::from_iter(entries.keys().copied());
    // First match the same file under the same name. Two names of one file are two inputs, as they
    // are to `cat`.
    for (key, found) in files.iter_mut() {
        let mut family = entries.range(Key::range(found.family));
        *key = family.find(|(key, it)| it.id == found.id && left.remove(key)).map(|it| *it.0);
    }
    // Then match the same file under another name.
    let mut by_id = HashMap::<FileId, Vec<Key>>::new();
    left.iter().for_each(|key| by_id.entry(entries[key].id).or_default().push(*key));
    by_id.values_mut().for_each(|keys| keys.sort_unstable());
    for (key, found) in files.iter_mut().filter(|(key, _)| key.is_none()) {
        *key = by_id.get_mut(&found.id).and_then(Vec::pop).filter(|key| left.remove(key));
    }
    // Last, match another file under the same name, as after a restore from a backup. Its contents
    // are checked when it is read.
    for (key, found) in files.iter_mut().filter(|(key, _)| key.is_none()) {
        let mut family = entries.range(Key::range(found.family)).rev();
        *key = family
            .find(|(key, it)| it.status == FileStatus::Named && left.remove(key))
            .map(|it| *it.0);
    }
    left.into_iter()
}

fn is_read(config: &ReadConfig, entry: &Entry, found: &ListedFile) -> bool {
    let is_unchanged = (entry.id, entry.fingerprint) == (found.id, found.fingerprint);
    is_unchanged
        && (entry.position.cursor.repetition + 1 >= config.repeat
            || entry.status == FileStatus::Skipped)
}

fn read_file(
    reader: &mut Reader,
    key: Key,
    found: &ListedFile,
    saved: Option<&Entry>,
) -> io::Result<Entry> {
    let (file, metadata) = reader.config.open_file(&found.path)?;
    let (source, mut position) =
        (Source::of(file, &metadata), saved.map_or_else(FilePosition::default, |it| it.position));
    let mut entry = Entry::new(FileId::of(&metadata));
    let is_skipped = saved.is_some_and(|it| it.status == FileStatus::Skipped);
    if !position.is_begun() && !is_skipped {
        position = FilePosition::default();
    } else if !reader.config.continues(&source, &position)? {
        let name = found.path.display();
        tracing::warn!("{name} has been replaced or cut short, and is read from its start");
        position = FilePosition::default();
    } else if is_skipped {
        return Ok(Entry {
            status: FileStatus::Skipped,
            fingerprint: fingerprint_of(&metadata),
            position,
            ..entry
        });
    }
    reader.event_sender.chunk.entry = Some((key, entry.clone()));
    reader.read(&source, &mut position, Growth::Finished)?;
    (entry.position, entry.fingerprint) = (position, fingerprint_of(&metadata));
    Ok(entry)
}
