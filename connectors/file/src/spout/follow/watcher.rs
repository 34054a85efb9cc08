//! Learns from inotify which files have changed, so that a large folder seldom needs listing.
//!
//! This is only a shortcut. A network file system reports nothing that other machines do, so the
//! folder is still listed from time to time.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use crate::spout::listing::{Listing, StepMask};

/// All of a user's programs share one allowance of watches, which may be as low as 8,192.
const MAX_FOLDERS: usize = 4096;

/// After this many events at once, listing the folder is as quick as handling them.
const MAX_EVENTS: usize = 1 << 15;

type Watches = HashMap<i32, (PathBuf, StepMask)>;

pub struct Watcher {
    inotify: Option<OwnedFd>,
    /// Each watched folder, as the topology would write it.
    folders: Watches,
    /// The watches of the last listing that the present listing has not reached yet.
    earlier: Watches,
    /// Whether every file of the last listing is in a watched folder.
    pub is_complete: bool,
}

#[derive(Default)]
pub struct Events {
    /// The files with matching names that have been created or written.
    pub changed: HashSet<PathBuf>,
    /// The changed files that were renamed into place from a name that does not match.
    pub published: Vec<PathBuf>,
    /// Whether something has happened that only a listing can make sense of.
    pub needs_listing: bool,
}

impl Watcher {
    pub fn new() -> Self {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        Self { inotify, folders: Watches::new(), earlier: Watches::new(), is_complete: false }
    }

    pub fn begin_listing(&mut self) {
        (self.earlier, self.is_complete) = (std::mem::take(&mut self.folders), true);
    }

    pub fn watch(&mut self, folder: &Path, real: &Path, mask: StepMask) {
        let flags = WatchFlags::CREATE
            | WatchFlags::MODIFY
            | WatchFlags::ATTRIB
            | WatchFlags::MOVE
            | WatchFlags::DELETE
            | WatchFlags::ONLYDIR;
        let inotify = self.inotify.as_ref().filter(|_| self.folders.len() < MAX_FOLDERS);
        match inotify.and_then(|it| inotify::add_watch(it, real, flags).ok()) {
            Some(watch) => {
                self.folders.entry(watch).or_insert_with(|| (folder.into(), 0)).1 |= mask
            }
            None => self.is_complete = false,
        }
    }

    /// Records that a listed file is in a folder that is not watched.
    pub fn note_unwatched(&mut self) {
        self.is_complete = false;
    }

    pub fn end_listing(&mut self) {
        let Some(inotify) = &self.inotify else { return };
        for (watch, _) in self.earlier.drain().filter(|(it, _)| !self.folders.contains_key(it)) {
            inotify::remove_watch(inotify, watch).ok();
        }
    }

    /// Returns what has happened since the last call.
    pub fn take_events(&self, listing: &Listing) -> Events {
        let mut events = Events::default();
        let Some(inotify) = &self.inotify else { return events };
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut reader = inotify::Reader::new(inotify, &mut buffer);
        // The cookies of renames that began at a wanted name.
        let mut rotations = HashSet::new();
        for count in 0.. {
            if count >= MAX_EVENTS && reader.is_buffer_empty() {
                events.needs_listing = true;
                break;
            }
            let Ok(event) = reader.next() else { break };
            let (flags, watched) = (event.events(), self.folders.get(&event.wd()));
            events.needs_listing |= flags.contains(ReadFlags::QUEUE_OVERFLOW);
            let Some(((folder, mask), name)) = watched.zip(event.file_name()) else { continue };
            let name = OsStr::from_bytes(name.to_bytes());
            let is_gone = flags.intersects(ReadFlags::DELETE | ReadFlags::MOVED_FROM);
            match listing.wanted(*mask, name, true).filter(|_| !flags.contains(ReadFlags::ISDIR)) {
                None => {
                    let is_new = flags.intersects(ReadFlags::CREATE | ReadFlags::MOVED_TO);
                    events.needs_listing |= (is_new || is_gone) && listing.enter(*mask, name) != 0;
                }
                Some(wanted) if is_gone || *wanted != *name => {
                    events.needs_listing = true;
                    rotations.extend(flags.contains(ReadFlags::MOVED_FROM).then(|| event.cookie()));
                }
                Some(_) => {
                    if flags.contains(ReadFlags::MOVED_TO) && !rotations.contains(&event.cookie()) {
                        events.published.push(folder.join(name));
                    }
                    events.changed.insert(folder.join(name));
                }
            }
        }
        events
    }
}
