//! The files that a `path` names: one, a folder's, or those that fit a pattern.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use gale_operator::Gate;
use glob::{MatchOptions, Pattern};
use walkdir::WalkDir;

/// A file that is being copied or downloaded has such a name until it is whole.
const UNFINISHED: [&str; 4] = [".tmp", ".partial", ".crdownload", "._COPYING_"];

const PACKED: [&str; 4] = [".gz", ".zst", ".xz", ".bz2"];

pub enum Listing {
    File(PathBuf),
    /// With no pattern it is all that is below the folder.
    Folder(PathBuf, Option<Pattern>),
}

/// A file's name, and those of its rotated copies if it is followed. All are as the topology would
/// write them.
pub type Families = Vec<(PathBuf, Vec<Member>)>;

#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    /// In microseconds.
    pub modified: i64,
    pub path: PathBuf,
    pub size: u64,
    pub inode: u64,
}

impl Member {
    fn new(path: PathBuf, facts: &Metadata) -> Self {
        Self {
            modified: facts
                .mtime()
                .saturating_mul(1_000_000)
                .saturating_add(facts.mtime_nsec() / 1000),
            path,
            size: facts.len(),
            inode: facts.ino(),
        }
    }
}

/// The folder before the first wildcard, and the pattern after it.
pub fn split_pattern(path: &str) -> Option<(&str, &str)> {
    let wildcard = path.find(['*', '?', '['])?;
    Some(path.split_at(path[..wildcard].rfind('/').map_or(0, |slash| slash + 1)))
}

impl Listing {
    pub fn of(path: &str, gate: &Gate) -> io::Result<Self> {
        let literal = gate.absolute(path);
        Ok(match split_pattern(path).filter(|_| !literal.exists()) {
            Some((folder, pattern)) => {
                Self::Folder(folder.into(), Some(Pattern::new(pattern).map_err(io::Error::other)?))
            }
            None if literal.is_dir() || path.ends_with('/') => Self::Folder(path.into(), None),
            None => Self::File(path.into()),
        })
    }

    /// Families are in the order of their names, in which `part-2` comes before `part-10`. Each
    /// family's members are the oldest first, and the one under its own name last.
    pub fn list(&self, gate: &Gate, is_followed: bool) -> io::Result<Families> {
        let (folder, depth) = match self {
            Self::File(path) => (path.parent().unwrap_or(Path::new("")), 1),
            Self::Folder(folder, Some(it)) if !it.as_str().contains("**") => {
                (&**folder, it.as_str().split('/').count())
            }
            Self::Folder(folder, _) => (&**folder, usize::MAX),
        };
        let (root, mut families) =
            (gate.file(Path::new(".").join(folder))?, BTreeMap::<_, Vec<_>>::new());
        let walk = WalkDir::new(&root).min_depth(1).max_depth(depth).into_iter();
        // A pattern or a file's own name may ask for what is hidden.
        let is_hidden = |name: &str| {
            name.starts_with(['.', '_']) || UNFINISHED.iter().any(|it| name.ends_with(it))
        };
        let is_shown = |name: &str| match self {
            Self::File(_) => true,
            Self::Folder(_, Some(it)) => {
                !is_hidden(name) || is_hidden(it.as_str()) || it.as_str().contains("/.")
            }
            Self::Folder(_, None) => !is_hidden(name),
        };
        for entry in walk.filter_entry(|it| is_shown(&it.file_name().to_string_lossy())) {
            let entry = match entry {
                Err(error) if error.depth() > 0 && error.io_error().is_some_and(is_missing) => {
                    continue;
                }
                entry => entry?,
            };
            let within = entry.path().strip_prefix(&root).map_err(io::Error::other)?;
            let stem = within.to_str().and_then(unrotated).filter(|_| is_followed).map(Path::new);
            let mut names = stem.into_iter().chain([within]);
            let Some(name) = names.find(|name| self.fits(name)) else { continue };
            if let Some(facts) = std::fs::metadata(entry.path()).ok().filter(Metadata::is_file) {
                families
                    .entry(folder.join(name))
                    .or_default()
                    .push(Member::new(folder.join(within), &facts));
            }
        }
        for (name, members) in &mut families {
            // Compressing an old copy may have changed its time. Of two that were written in the same
            // instant, `.2` is older than `.1`.
            let is_packed =
                |it: &Member| PACKED.iter().any(|end| it.path.to_string_lossy().ends_with(end));
            members.sort_by_key(|it| {
                (it.path == *name, !is_packed(it), it.modified, std::cmp::Reverse(it.path.clone()))
            });
        }
        let mut families = Vec::from_iter(families);
        families.sort_by(|(one, _), (other, _)| by_name(one, other));
        Ok(families)
    }

    fn fits(&self, name: &Path) -> bool {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        match self {
            Self::File(path) => path.file_name() == Some(name.as_os_str()),
            Self::Folder(_, pattern) => {
                pattern.as_ref().is_none_or(|it| it.matches_path_with(name, options))
            }
        }
    }
}

fn by_name(one: &Path, other: &Path) -> Ordering {
    let parts = one.iter().zip(other).map(|(a, b)| alphanumeric_sort::compare_os_str(a, b));
    parts.into_iter().find(|order| order.is_ne()).unwrap_or_else(|| one.cmp(other))
}

pub fn is_missing(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::NotFound
}

/// `app.log` for `app.log.1`, `app.log-20240501`, `app.log.old` or `app.log.2.gz`, and `syslog` for
/// `syslog.1`; but nothing for `part-1` or `day.20240501`, which are files in their own right.
fn unrotated(name: &str) -> Option<&str> {
    let name = PACKED.iter().find_map(|it| name.strip_suffix(it)).unwrap_or(name);
    if let Some(stem) = name.strip_suffix(".old") {
        return Some(stem);
    }
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit() || ".-_".contains(c));
    let (suffix, has_extension) = (&name[stem.len()..], Path::new(stem).extension().is_some());
    let is_rotated =
        suffix.starts_with(['.', '-']) && (has_extension || matches!(suffix.as_bytes(), [b'.', _]));
    (is_rotated && suffix.len() > 1).then_some(stem)
}
