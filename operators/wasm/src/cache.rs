//! Compiled modules on disk. Each file is the machine code, then its SHA-256.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use wasmtime::Engine;
use wasmtime::component::Component;

/// Loads the module's machine code from `folder`, or compiles it and leaves it there.
pub fn load_or_compile(
    engine: &Engine,
    folder: &Path,
    hash: &str,
    module: &[u8],
) -> wasmtime::Result<Component> {
    let path = path(engine, folder, hash);
    if let Some(component) = load(engine, &path) {
        return Ok(component);
    }
    let component = Component::from_binary(engine, module)?;
    if let Err(error) = save(folder, &path, &component.serialize()?) {
        tracing::warn!("cannot cache compiled code in {}: {error}", folder.display());
    }
    Ok(component)
}

/// Removes the files that have gone longest unread, until the rest fit in `limit` bytes.
pub fn trim_cache(folder: &Path, limit: u64) {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut files: Vec<_> =
        entries.filter_map(|it| Some((it.metadata().ok()?, it.path()))).collect();
    files.sort_by_key(|(file, _)| std::cmp::Reverse(file.accessed().ok()));
    let mut total = 0;
    for (file, path) in files {
        total += file.len();
        if total > limit {
            fs::remove_file(path).ok();
        }
    }
}

/// wasmtime refuses code that was compiled with other settings, so they are part of the name.
fn path(engine: &Engine, folder: &Path, hash: &str) -> PathBuf {
    let mut settings = DefaultHasher::new();
    engine.precompile_compatibility_hash().hash(&mut settings);
    folder.join(format!("{hash}-{:016x}", settings.finish()))
}

fn load(engine: &Engine, path: &Path) -> Option<Component> {
    let file = fs::read(path).ok()?;
    let (code, checksum) = file.split_last_chunk::<32>()?;
    if Sha256::digest(code)[..] != *checksum {
        return None;
    }
    // SAFETY: these are the very bytes that `save` wrote, in a folder of the user's own.
    unsafe { Component::deserialize(engine, code) }.ok()
}

fn save(folder: &Path, path: &Path, code: &[u8]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(code)?;
    file.write_all(&Sha256::digest(code))?;
    file.persist(path)?;
    Ok(())
}
