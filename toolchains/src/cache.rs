//! The build cache, which holds tools, modules and machine code. All of it can be made again.

use std::env;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Context;
use gale_operator::units::parse_size;
use walkdir::WalkDir;

use crate::console;

/// Machine code beyond this size is removed, the least recently used first.
pub const COMPILED_BYTES: u64 = 1 << 30;

/// The limit on the rest of the cache, unless `GALE_CACHE_LIMIT` is set. The tools of all four
/// languages take about a fifth of this.
const BUILD_BYTES: u64 = 8 << 30;

/// Measuring the cache is slow, so it is trimmed this long after a build, and not after each build.
const TRIM_DELAY: Duration = Duration::from_secs(3600);

/// A marker file that the first build since the last trim creates.
const GROWN: &str = "grown";
/// A marker file in each language's folder, whose time says when the folder was last used.
const USED: &str = "used";

#[derive(Debug, thiserror::Error)]
#[error("GALE_CACHE_LIMIT takes a size, such as `8GiB`")]
pub struct BadLimit;

pub fn folder() -> anyhow::Result<PathBuf> {
    let from = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let folder = from("GALE_CACHE_DIR")
        .or_else(|| from("XDG_CACHE_HOME").map(|cache| cache.join("gale")))
        .or_else(|| env::home_dir().map(|home| home.join(".cache/gale")))
        .context("there is no home folder to keep a cache in; set GALE_CACHE_DIR")?;
    Ok(std::path::absolute(folder)?)
}

/// Trims the cache if a trim is due and no build is running. Returns a lock that prevents trimming
/// until it is dropped.
pub fn begin_builds(cache: &Path) -> Result<Option<File>, BadLimit> {
    let limit =
        env::var("GALE_CACHE_LIMIT").ok().filter(|it| !it.is_empty()).map(|it| parse_size(&it));
    let limit = limit.unwrap_or(Some(BUILD_BYTES)).ok_or(BadLimit)?;
    let Ok(lock) = fs::create_dir_all(cache).and_then(|()| File::create(cache.join("lock"))) else {
        return Ok(None);
    };
    let since_growth = modified(&cache.join(GROWN)).and_then(|time| time.elapsed().ok());
    if since_growth.is_some_and(|time| time >= TRIM_DELAY) && lock.try_lock().is_ok() {
        fs::remove_file(cache.join(GROWN)).ok();
        trim(cache, limit);
    }
    Ok(lock.lock_shared().ok().map(|()| lock))
}

pub fn record_use(language: &Path, has_built: bool) {
    File::create(language.join(USED)).ok();
    if has_built {
        File::create_new(language.with_file_name(GROWN)).ok();
    }
}

/// Removes the least recently used languages. A language's folder is removed whole, since its tools
/// and its builds refer to each other.
fn trim(cache: &Path, limit: u64) {
    let folders = fs::read_dir(cache).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut languages =
        Vec::from_iter(folders.filter_map(|it| Some((modified(&it.join(USED))?, it))));
    languages.sort();
    let mut total = 0;
    for (_, folder) in languages.into_iter().rev() {
        let files = WalkDir::new(&folder).into_iter().flatten().filter_map(|it| it.metadata().ok());
        let bytes: u64 = files.map(|file| file.len()).sum();
        if total + bytes <= limit {
            total += bytes;
            continue;
        }
        console::say(&format!(
            "emptying {}, since the cache is past GALE_CACHE_LIMIT",
            folder.display()
        ));
        // The folder is renamed first, so that a half-deleted tool cannot look installed.
        let doomed = folder.with_extension("old");
        fs::remove_dir_all(&doomed).ok();
        fs::rename(&folder, &doomed).and_then(|()| fs::remove_dir_all(&doomed)).ok();
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|file| file.modified()).ok()
}

/// Replaces a file atomically. A file that already has these contents is left alone, so that Cargo
/// sees no change.
pub fn write(path: &Path, contents: &[u8]) -> io::Result<()> {
    if fs::read(path).is_ok_and(|present| present == contents) {
        return Ok(());
    }
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    file.write_all(contents)?;
    file.persist(path)?;
    Ok(())
}

/// A short hash of these bytes, for use as a file name.
pub fn key(bytes: &[u8]) -> String {
    format!("{:.16}", gale_storage::hash(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_its_limit_the_cache_loses_the_language_that_has_gone_longest_unused() {
        let cache = tempfile::tempdir().unwrap();
        let at = |name: &str| cache.path().join(name);
        let age = |name: &str, hours: u32| {
            File::create(at(name))
                .unwrap()
                .set_modified(SystemTime::now() - TRIM_DELAY * hours)
                .unwrap();
        };
        for (language, hours) in [("go", 3), ("rust", 5), ("js", 4)] {
            fs::create_dir(at(language)).unwrap();
            File::create(at(language).join("large")).unwrap().set_len(BUILD_BYTES * 2 / 5).unwrap();
            record_use(&at(language), true);
            age(&format!("{language}/{USED}"), hours);
        }
        let building = begin_builds(cache.path()).unwrap();
        age(GROWN, 2);
        drop((begin_builds(cache.path()).unwrap(), building));
        assert!(at("rust").exists());
        begin_builds(cache.path()).unwrap();
        assert_eq!(["go", "rust", "js"].map(|it| at(it).exists()), [true, false, true]);
    }
}
