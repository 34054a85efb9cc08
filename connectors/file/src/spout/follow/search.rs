//! Finds files that have been renamed to where no listing shows them.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fs::{self, Metadata};
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::PathBuf;

use gale_operator::Gate;

use crate::spout::position::entry::FileId;

/// How many names are looked at beyond those of the listing, first below the folders that the files
/// were in, and then below those folders' parents.
const NAMES: usize = 20_000;

/// Looks for the `wanted` files in and below `folders`, and then beside those folders, the nearest
/// first. `listed` is how many files the listing had.
pub fn search(
    gate: &Gate,
    folders: HashSet<PathBuf>,
    listed: usize,
    mut wanted: HashSet<FileId>,
) -> HashMap<FileId, (PathBuf, Metadata)> {
    let inodes = HashSet::<u64>::from_iter(wanted.iter().map(|id| id.inode));
    // A rename cannot leave its file system.
    let devices =
        HashSet::<u64>::from_iter(folders.iter().flat_map(fs::metadata).map(|it| it.dev()));
    let parents = HashSet::from_iter(folders.iter().filter_map(|it| Some(it.parent()?.to_owned())));
    let (mut found, mut visited) = (HashMap::new(), HashSet::new());
    for (tops, mut allowance) in [(&folders, NAMES + listed), (&parents, NAMES)] {
        let mut queue = VecDeque::from_iter(tops.iter().cloned());
        while let Some(folder) = queue.pop_front().filter(|_| !wanted.is_empty()) {
            let is_near = fs::metadata(&folder).is_ok_and(|it| devices.contains(&it.dev()));
            if !is_near || !visited.insert(folder.clone()) {
                continue;
            }
            // The folder that a file was in is searched whole, however large it is.
            let most = if folders.contains(&folder) { usize::MAX } else { allowance };
            let entries = gate.file(&folder).and_then(fs::read_dir).into_iter().flatten().flatten();
            for entry in entries.take(most) {
                allowance = allowance.saturating_sub(1);
                if entry.file_type().is_ok_and(|it| it.is_dir()) {
                    queue.push_back(entry.path());
                } else if inodes.contains(&entry.ino())
                    && let Some(metadata) = entry.metadata().ok().filter(Metadata::is_file)
                    && wanted.remove(&FileId::of(&metadata))
                {
                    found.insert(FileId::of(&metadata), (entry.path(), metadata));
                }
            }
            if allowance == 0 {
                queue.retain(|it| folders.contains(it));
            }
        }
    }
    found
}
