//! Where built and compiled code is kept. All of it can be made again.

use std::env;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;

/// Compiled code beyond this much is removed, the longest unused first.
pub const COMPILED_BYTES: u64 = 1 << 30;

pub fn folder() -> anyhow::Result<PathBuf> {
    let from = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let folder = from("GALE_CACHE_DIR")
        .or_else(|| from("XDG_CACHE_HOME").map(|cache| cache.join("gale")))
        .or_else(|| env::home_dir().map(|home| home.join(".cache/gale")))
        .context("there is no home folder to keep a cache in; set GALE_CACHE_DIR")?;
    Ok(std::path::absolute(folder)?)
}

/// Replaces a file in one step. One that is already right is left alone, so Cargo sees no change.
pub fn write(path: &Path, contents: &[u8]) -> io::Result<()> {
    if std::fs::read(path).is_ok_and(|present| present == contents) {
        return Ok(());
    }
    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder)?;
    let mut file =
        tempfile::Builder::new().make_in(folder, |path| std::fs::File::create_new(path))?;
    file.write_all(contents)?;
    file.persist(path)?;
    Ok(())
}

/// A short file name that stands for these bytes.
pub fn key(bytes: &[u8]) -> String {
    format!("{:.16}", gale_storage::hash(bytes))
}
