//! Fingerprints of the files that a module was built from. Checking one tells whether the module is
//! stale in far less time than asking a build tool.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::language::BuildOutput;
use super::source_tree;
use crate::cache;

const SOURCE_EXTENSIONS: [&str; 10] =
    ["rs", "py", "js", "mjs", "cjs", "ts", "mts", "cts", "go", "s"];

const EVERY_NAME: &str = "*";
const EVERY_FILE_BELOW: &str = "**";
const EVERY_SOURCE_BELOW: &str = "**.source";

/// Takes the place of the hash of a file that was edited during the build. It equals no real hash.
const DIRTY: &str = "unsettled";

/// A larger file is identified by its size, inode and change time, so that a check stays quick.
const MAX_HASHED_BYTES: u64 = 16 << 20;

/// The hash of each path, or `None` for a path that did not exist.
#[derive(Default, Serialize, Deserialize)]
pub struct Fingerprint(BTreeMap<PathBuf, Option<String>>);

impl Fingerprint {
    pub fn of(paths: impl IntoIterator<Item = PathBuf>) -> Self {
        Self(paths.into_iter().map(|path| (path.clone(), hash(&path))).collect())
    }

    /// Takes the fingerprint of a build that started at `began`, in the folder `cache`. The result
    /// is never current if the sources are not known, or if the module may lack an edit.
    pub fn take(built: BuildOutput, began: SystemTime, cache: &Path) -> Self {
        let BuildOutput { module, sources, manifests, installed } = built;
        let mut fingerprint = Self::of(sources.iter().cloned().chain(manifests));
        let is_written_by_builds =
            |path: &Path| path.starts_with(cache) || path.ends_with("Cargo.lock");
        fingerprint.mark_edits_dirty(began, |path, _| is_written_by_builds(path));
        let gone = sources.iter().filter(|path| !path.exists());
        for path in gone.chain(sources.is_empty().then_some(&module)) {
            fingerprint.0.insert(path.clone(), Some(DIRTY.into()));
        }
        fingerprint.0.extend(installed.0);
        fingerprint
    }

    /// Marks each file that was written since `began` as dirty, unless it has the same hash as in
    /// `before`.
    pub fn mark_changes_dirty(&mut self, began: SystemTime, before: &Self) {
        self.mark_edits_dirty(began, |path, hash| before.0.get(path) == Some(hash));
    }

    fn mark_edits_dirty(
        &mut self,
        began: SystemTime,
        is_harmless: impl Fn(&Path, &Option<String>) -> bool,
    ) {
        let during_build = began..=SystemTime::now();
        for (path, hash) in &mut self.0 {
            let file = fs::metadata(path).ok().filter(fs::Metadata::is_file);
            let written = file.and_then(|it| it.modified().ok());
            if written.is_some_and(|it| during_build.contains(&it)) && !is_harmless(path, hash) {
                *hash = Some(DIRTY.into());
            }
        }
    }

    pub fn read(path: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(path).ok()?).ok()
    }

    pub fn write(&self, path: &Path) -> std::io::Result<()> {
        cache::write(path, &serde_json::to_vec(self)?)
    }

    pub fn is_current(&self) -> bool {
        self.0.iter().all(|(path, then)| hash(path) == *then)
    }

    /// Whether a file has changed, though its modification time is before `taken`. Moving or
    /// unpacking a file does that, and a tool that compares times would miss the change.
    pub fn has_backdated_change(&self, taken: SystemTime) -> bool {
        let is_older = |path: &Path| {
            fs::metadata(path)
                .is_ok_and(|it| it.is_file() && it.modified().is_ok_and(|it| it < taken))
        };
        let mut clean =
            self.0.iter().filter(|(_, then)| then.as_ref().is_some_and(|it| it != DIRTY));
        clean.any(|(path, then)| is_older(path) && hash(path) != *then)
    }

    pub fn into_paths(self) -> Vec<PathBuf> {
        self.0.into_keys().collect()
    }
}

pub fn is_source(path: &Path) -> bool {
    path.extension().is_some_and(|found| SOURCE_EXTENSIONS.iter().any(|known| found == *known))
}

/// A pseudo-path whose hash covers all the names in `folder`, and not only those of source files.
pub fn listing_of(folder: &Path) -> PathBuf {
    folder.join(EVERY_NAME)
}

/// A pseudo-path whose hash covers the names of the source files in `folder`, at any depth.
pub fn sources_below(folder: &Path) -> PathBuf {
    folder.join(EVERY_SOURCE_BELOW)
}

/// The paths to fingerprint for a file, or for a folder's files, including any that are added
/// later.
pub fn all_of(path: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> =
        source_tree::walk(path).map(walkdir::DirEntry::into_path).collect();
    paths.push(if path.is_dir() { path.join(EVERY_FILE_BELOW) } else { path.to_owned() });
    paths
}

/// The hash includes the canonical path, since a symbolic link can be pointed at another copy of a
/// library.
fn hash(path: &Path) -> Option<String> {
    let folder = path.parent().unwrap_or(path);
    let mut names: Vec<PathBuf> = match path.file_name().and_then(|name| name.to_str()) {
        Some(EVERY_NAME) => names_in(folder)?.collect(),
        Some(EVERY_FILE_BELOW) => source_tree::files(folder).collect(),
        Some(EVERY_SOURCE_BELOW) => source_tree::files(folder).filter(|it| is_source(it)).collect(),
        _ if path.is_dir() => {
            let sources = names_in(path)?.filter(|it| is_source(it));
            sources.chain(path.canonicalize().ok()).collect()
        }
        _ => return hash_file(path),
    };
    names.sort();
    Some(cache::key(format!("{names:?}").as_bytes()))
}

fn names_in(folder: &Path) -> Option<impl Iterator<Item = PathBuf> + use<>> {
    Some(fs::read_dir(folder).ok()?.flatten().map(|entry| entry.path()))
}

pub fn hash_file(path: &Path) -> Option<String> {
    let file = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    let mut contents = match file.len() {
        ..=MAX_HASHED_BYTES => fs::read(path).ok()?,
        size => format!("{:?}", (size, file.ino(), file.ctime(), file.ctime_nsec())).into_bytes(),
    };
    contents.extend(path.canonicalize().ok()?.as_os_str().as_encoded_bytes());
    Some(cache::key(&contents))
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::os::unix::fs::symlink;
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_folder_is_outdated_by_any_change_but_for_what_tools_leave_in_it() {
        let top = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| {
            fs::create_dir_all(top.path().join(name).parent().unwrap()).unwrap();
            fs::write(top.path().join(name), text).unwrap();
        };
        let outdates = |change: &dyn Fn()| {
            let fingerprint = Fingerprint::of(all_of(&top.path().join("lib")));
            change();
            !fingerprint.is_current()
        };
        write("one/shop/rates.txt", "20");
        write("two/shop/rates.txt", "20");
        symlink("one", top.path().join("lib")).unwrap();
        for left in [".git/index", "build/a.py", "shop/__pycache__/a.pyc", "shop.egg-info/a"] {
            assert!(!outdates(&|| write(&format!("lib/{left}"), "")), "{left}");
        }
        assert!(outdates(&|| write("lib/shop/rates.txt", "25")));
        assert!(outdates(&|| write("lib/shop/build/new.txt", "")));
        assert!(outdates(&|| fs::remove_dir_all(top.path().join("lib/shop/build")).unwrap()));
        write("two/shop/rates.txt", "25");
        assert!(outdates(&|| {
            fs::remove_file(top.path().join("lib")).unwrap();
            symlink("two", top.path().join("lib")).unwrap();
        }));
    }

    #[test]
    fn a_manifest_that_is_edited_during_a_build_calls_for_another() {
        let top = tempfile::tempdir().unwrap();
        let began = SystemTime::now() - Duration::from_secs(60);
        let [source, manifest, lock] = ["a.rs", "Cargo.toml", "Cargo.lock"].map(|name| {
            File::create(top.path().join(name)).unwrap();
            top.path().join(name)
        });
        File::open(&source).unwrap().set_modified(began - Duration::from_secs(1)).unwrap();
        let is_current = |manifest: &PathBuf| {
            let built =
                BuildOutput::new("a.wasm".into(), vec![source.clone()], vec![manifest.clone()]);
            Fingerprint::take(built, began, Path::new("/cache")).is_current()
        };
        assert!(is_current(&lock) && !is_current(&manifest));
    }
}
