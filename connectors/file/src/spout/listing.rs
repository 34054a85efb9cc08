//! Lists the files that a `path` names: a single file, a folder's files, or those that match a
//! pattern.

use std::borrow::Cow;
use std::cmp::{Ordering, Reverse};
use std::collections::{HashMap, VecDeque};
use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata};
use std::io;
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use gale_operator::Gate;
use glob::Pattern;

use super::follow::Watcher;
use super::position::entry::{FileId, family_of, fingerprint_of};
use super::rotation::{COMPRESSED_SUFFIXES, earlier_names, unrotated};

/// A file that is being copied or downloaded has such a name until it is whole.
const UNFINISHED: [&str; 4] = [".tmp", ".partial", ".crdownload", "._COPYING_"];

/// How many links in a row are followed to find where a file really is.
const MAX_LINKS: usize = 40;

#[derive(Clone)]
pub enum Listing {
    File(PathBuf),
    Folder(PathBuf, Steps),
}

/// The parts of a pattern between its slashes.
#[derive(Clone)]
pub struct Steps {
    patterns: Vec<Pattern>,
    /// Whether the pattern asks for hidden or unfinished names, which are otherwise skipped.
    shows_hidden: bool,
}

/// The steps of a pattern that a name in some folder may match, with one bit for each step.
pub type StepMask = u64;

/// Why a file is in a listing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ListedAs {
    Named,
    /// A link to the file has a name that matches.
    Linked,
    /// The file is named like a rotated copy of a file that matches.
    Rotated,
    /// The file is named like a rotated copy of a link's target, and lies beside that target.
    RotatedTarget,
    /// The file no longer matches, and has been found by its id.
    Moved,
}

/// One file of a listing, with what was known of it at that moment.
#[derive(Clone, Debug)]
pub struct ListedFile {
    /// The path as the topology would write it, unless the file was reached in another way.
    pub path: Box<Path>,
    /// The name of the file's family, if that differs from `path`.
    family_name: Option<Box<Path>>,
    pub family: i64,
    pub listed_as: ListedAs,
    pub id: FileId,
    pub fingerprint: u64,
    /// The modification time, in microseconds.
    pub modified: i64,
}

impl ListedFile {
    pub fn new(
        path: PathBuf,
        family_name: Option<PathBuf>,
        listed_as: ListedAs,
        metadata: &Metadata,
    ) -> Self {
        Self {
            family: family_of(family_name.as_ref().unwrap_or(&path)),
            path: path.into(),
            family_name: family_name.map(Into::into),
            listed_as,
            id: FileId::of(metadata),
            fingerprint: fingerprint_of(metadata),
            modified: modified(metadata),
        }
    }

    /// The name of the file's family.
    pub fn name(&self) -> &Path {
        self.family_name.as_deref().unwrap_or(&self.path)
    }

    pub fn is_named(&self) -> bool {
        matches!(self.listed_as, ListedAs::Named | ListedAs::Linked)
    }

    /// The other families that the file may have come from, if it is a rotated log that has kept
    /// its extension.
    pub fn earlier_families(&self) -> impl Iterator<Item = i64> {
        let names = self.path.file_name().and_then(OsStr::to_str).map(earlier_names);
        let families =
            names.into_iter().flatten().map(|it| family_of(&self.path.with_file_name(it)));
        families.filter(|family| *family != self.family)
    }

    /// Whether the file is listed as a rotated copy, though its name may be that of a file in its
    /// own right.
    pub fn is_doubtful(&self) -> bool {
        let name = self.path.file_name().and_then(OsStr::to_str);
        self.listed_as == ListedAs::Rotated && name.and_then(unrotated).is_none()
    }

    pub fn has_compressed_name(&self) -> bool {
        COMPRESSED_SUFFIXES
            .iter()
            .any(|end| self.path.as_os_str().as_bytes().ends_with(end.as_bytes()))
    }
}

pub fn modified(metadata: &Metadata) -> i64 {
    metadata.mtime().saturating_mul(1_000_000).saturating_add(metadata.mtime_nsec() / 1000)
}

/// The order of reading: files that have been moved away, and then families in the order of their
/// names, in which `part-2` comes before `part-10`. In a family the oldest is first.
pub fn in_order(one: &ListedFile, other: &ListedFile) -> Ordering {
    // Compressed copies come first, because compressing an old copy may have changed its time. Of
    // two copies that were written in the same instant, `.2` is older than `.1`.
    fn age(it: &ListedFile) -> impl Ord {
        (it.is_named(), !it.has_compressed_name(), it.modified, Reverse(&it.path))
    }
    let by_family = match (one.listed_as == ListedAs::Moved, other.listed_as == ListedAs::Moved) {
        (false, false) => by_name(one.name(), other.name()),
        (one, other) => other.cmp(&one),
    };
    by_family.then_with(|| age(one).cmp(&age(other)))
}

pub fn by_name(one: &Path, other: &Path) -> Ordering {
    fn parts(path: &Path) -> impl Iterator<Item = &OsStr> {
        path.as_os_str().as_bytes().split(|it| *it == b'/').map(OsStr::from_bytes)
    }
    let differing = parts(one).zip(parts(other)).filter(|(one, other)| one != other);
    let mut orders = differing.map(|(one, other)| alphanumeric_sort::compare_os_str(one, other));
    orders.find(|order| order.is_ne()).unwrap_or_else(|| one.cmp(other))
}

/// The folder before the first wildcard, and the pattern after it.
pub fn split_pattern(path: &str) -> Option<(&str, &str)> {
    let wildcard = path.find(['*', '?', '['])?;
    Some(path.split_at(path[..wildcard].rfind('/').map_or(0, |slash| slash + 1)))
}

pub fn is_hidden(name: &str) -> bool {
    name.starts_with(['.', '_']) || UNFINISHED.iter().any(|it| name.ends_with(it))
}

impl Steps {
    pub fn new(pattern: &str) -> io::Result<Self> {
        let parts = pattern.split('/').filter(|it| !["", "."].contains(it));
        let patterns: Vec<_> =
            parts.map(Pattern::new).collect::<Result<_, _>>().map_err(io::Error::other)?;
        if patterns.len() >= StepMask::BITS as usize {
            return Err(io::Error::other("its pattern has too many folders"));
        }
        Ok(Self { patterns, shows_hidden: is_hidden(pattern) || pattern.contains("/.") })
    }

    /// Whether the pattern matches this whole path.
    pub fn matches(&self, path: &str) -> bool {
        let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
        let mask =
            folders.split_terminator('/').fold(self.widen(1), |mask, it| self.enter(mask, it));
        self.fits(mask, name) && (self.shows_hidden || !path.split('/').any(is_hidden))
    }

    /// Adds the steps that follow a `**`, which may stand for no folder at all.
    fn widen(&self, mut mask: StepMask) -> StepMask {
        for (index, pattern) in self.patterns.iter().enumerate() {
            if mask & 1 << index != 0 && pattern.as_str() == "**" {
                mask |= 1 << (index + 1);
            }
        }
        mask & ((1 << self.patterns.len()) - 1)
    }

    fn fits(&self, mask: StepMask, name: &str) -> bool {
        let last = self.patterns.len() - 1;
        mask & 1 << last != 0 && self.patterns[last].matches(name)
    }

    /// The steps that apply within the subfolder `name`. The mask is 0 if nothing there can match.
    fn enter(&self, mask: StepMask, name: &str) -> StepMask {
        let reached = self.patterns.iter().enumerate().filter(|(index, _)| mask & 1 << index != 0);
        let next = reached.map(|(index, pattern)| match pattern.as_str() {
            "**" => 1 << index,
            _ => StepMask::from(pattern.matches(name)) << (index + 1),
        });
        self.widen(next.fold(0, |all, step| all | step))
    }
}

/// The links to files that a walk has met, by each target's real folder and its name there.
type Targets = HashMap<PathBuf, HashMap<OsString, PathBuf>>;

impl Listing {
    pub fn of(path: &str, gate: &Gate) -> io::Result<Self> {
        let literal = gate.absolute(path);
        Ok(match split_pattern(path).filter(|_| !literal.exists()) {
            Some((folder, pattern)) => Self::Folder(folder.into(), Steps::new(pattern)?),
            None if literal.is_dir() || path.ends_with('/') => {
                Self::Folder(path.into(), Steps::new("**")?)
            }
            None => Self::File(path.into()),
        })
    }

    /// The folder that a walk begins in, as the topology writes it.
    fn folder(&self) -> &Path {
        match self {
            Self::File(path) => path.parent().unwrap_or(Path::new("")),
            Self::Folder(folder, _) => folder,
        }
    }

    pub fn root(&self, gate: &Gate) -> io::Result<PathBuf> {
        gate.file(Path::new(".").join(self.folder()))
    }

    /// The name under which a file matches `path`: its own, or the one it had before a rotation.
    pub fn wanted<'a>(
        &self,
        mask: StepMask,
        name: &'a OsStr,
        follows: bool,
    ) -> Option<Cow<'a, OsStr>> {
        let fits = |name: &OsStr| match self {
            Self::File(path) => path.file_name() == Some(name),
            Self::Folder(_, steps) => steps.fits(mask, &name.to_string_lossy()),
        };
        if matches!(self, Self::Folder(_, it) if !it.shows_hidden && is_hidden(&name.to_string_lossy()))
        {
            return None;
        }
        let text = name.to_str().filter(|_| follows);
        let own = text.and_then(unrotated).map(OsStr::new).into_iter().chain([name]).map(Cow::from);
        let earlier = text.into_iter().flat_map(earlier_names).map(|it| Cow::Owned(it.into()));
        own.chain(earlier).find(|it| fits(it))
    }

    /// The steps that apply within the subfolder `name`. The mask is 0 if nothing there is wanted.
    pub fn enter(&self, mask: StepMask, name: &OsStr) -> StepMask {
        let name = name.to_string_lossy();
        match self {
            Self::Folder(_, steps) if steps.shows_hidden || !is_hidden(&name) => {
                steps.enter(mask, &name)
            }
            _ => 0,
        }
    }

    /// Visits each file, and its rotated copies too if `follows` is set. Returns the real paths of
    /// the linked folders that the walk went through.
    ///
    /// A folder is visited once, however many links lead to it, and under its own name if that
    /// matches. So a loop of links does no harm.
    pub fn walk(
        &self,
        gate: &Gate,
        follows: bool,
        mut watcher: Option<&mut Watcher>,
        mut visit: impl FnMut(ListedFile) -> ControlFlow<()>,
    ) -> io::Result<Vec<PathBuf>> {
        let mask = if let Self::Folder(_, steps) = self { steps.widen(1) } else { 1 };
        let mut folders = VecDeque::from([(self.folder().to_owned(), self.root(gate)?, mask)]);
        let (mut visited, mut targets, mut linked) = (HashMap::new(), Targets::new(), Vec::new());
        while let Some((folder, real, mask)) = folders.pop_front() {
            let opened =
                fs::metadata(&real).and_then(|metadata| Ok((metadata, fs::read_dir(&real)?)));
            let (metadata, entries) = match opened {
                Err(error) if visited.is_empty() => return Err(error),
                Err(error) if is_missing(&error) => continue,
                opened => opened.map_err(|error| within(&folder, &error))?,
            };
            let reached: &mut StepMask =
                visited.entry((metadata.dev(), metadata.ino())).or_default();
            let earlier = std::mem::replace(reached, *reached | mask);
            let mask = mask & !earlier;
            if mask == 0 {
                continue;
            }
            watcher.iter_mut().for_each(|it| it.watch(&folder, &real, mask));
            let mut links = Vec::new();
            for entry in entries {
                let entry = entry.map_err(|error| within(&folder, &error))?;
                let (name, Ok(file_type)) = (entry.file_name(), entry.file_type()) else {
                    continue;
                };
                let metadata = match file_type.is_symlink() {
                    true => fs::metadata(entry.path()).ok(),
                    false => None,
                };
                if file_type.is_dir() || metadata.as_ref().is_some_and(Metadata::is_dir) {
                    match self.enter(mask, &name) {
                        0 => {}
                        mask if file_type.is_dir() => {
                            folders.push_front((folder.join(name), entry.path(), mask))
                        }
                        mask => links.push((folder.join(name), mask)),
                    }
                    continue;
                }
                let Some(wanted) = self.wanted(mask, &name, follows) else { continue };
                let family_name = (*wanted != *name).then(|| folder.join(wanted));
                let listed_as = match (&family_name, file_type.is_symlink()) {
                    (Some(_), _) => ListedAs::Rotated,
                    (None, true) => ListedAs::Linked,
                    (None, false) => ListedAs::Named,
                };
                if follows && listed_as == ListedAs::Linked {
                    note_target(&mut targets, &entry.path(), folder.join(&name));
                    watcher.iter_mut().for_each(|it| it.note_unwatched());
                }
                let metadata = match (file_type.is_symlink(), metadata) {
                    (true, metadata) => metadata,
                    (false, _) => match entry.metadata() {
                        Err(error) if is_missing(&error) => None,
                        metadata => {
                            Some(metadata.map_err(|error| within(&folder.join(&name), &error))?)
                        }
                    },
                };
                if let Some(metadata) = metadata.filter(Metadata::is_file)
                    && visit(ListedFile::new(folder.join(name), family_name, listed_as, &metadata))
                        .is_break()
                {
                    return Ok(linked);
                }
            }
            // The links are sorted so that, of two links to one folder, the same link names the
            // files each time.
            links.sort();
            for (link, mask) in links {
                let real = gate.file(&link).map_err(|error| within(&link, &error))?;
                linked.extend(real.canonicalize());
                folders.push_back((link, real, mask));
            }
        }
        let _ = rotated_targets(gate, &targets).try_for_each(visit);
        Ok(linked)
    }
}

fn within(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

/// Records where a link leads. The target may be missing for the moment, while it is being rotated.
fn note_target(targets: &mut Targets, link: &Path, name: PathBuf) {
    let step = |path: &PathBuf| Some(path.parent()?.join(fs::read_link(path).ok()?));
    let target = std::iter::successors(Some(link.to_owned()), step).take(MAX_LINKS).last();
    let Some(target) = target else { return };
    if let Some((folder, file)) = target.parent().zip(target.file_name()) {
        let known = targets.entry(folder.into()).or_default().entry(file.into());
        let known = known.or_insert_with(|| name.clone());
        *known = name.min(std::mem::take(known));
    }
}

/// The rotated copies that lie beside the files that links lead to.
fn rotated_targets(gate: &Gate, targets: &Targets) -> impl Iterator<Item = ListedFile> {
    targets.iter().flat_map(|(folder, links)| {
        let real = folder.canonicalize().and_then(|it| gate.file(it));
        real.and_then(fs::read_dir).into_iter().flatten().flatten().filter_map(move |entry| {
            let link = links.get(OsStr::new(unrotated(entry.file_name().to_str()?)?))?;
            let metadata = entry.metadata().ok().filter(Metadata::is_file)?;
            Some(ListedFile::new(
                entry.path(),
                Some(link.clone()),
                ListedAs::RotatedTarget,
                &metadata,
            ))
        })
    })
}

pub fn is_missing(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::NotFound
}
