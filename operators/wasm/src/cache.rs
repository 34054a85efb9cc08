//! Compiled modules on disk. Each file is the machine code, then its XXH3-128.

use std::fs::{self, File, FileTimes};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::SystemTime;

use wasmtime::Engine;
use wasmtime::component::Component;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

/// A module of this size takes hundreds of megabytes to compile, which the allocator would keep, so
/// a child process compiles it.
const LARGE_BYTES: usize = 1 << 20;

const CHECKSUM_BYTES: u64 = 16;

/// Where compiled code is kept, and how to compile a large module.
#[derive(Clone)]
pub struct Cache {
    pub folder: PathBuf,
    /// A program that calls [`compile_into`] with its last argument and its standard input.
    pub compiler: fn() -> Command,
    /// Is called when a large module starts to compile. The guard that it returns is dropped when
    /// that ends.
    pub on_compiling: fn() -> Box<dyn Send>,
}

impl Cache {
    pub(crate) fn load_or_compile(
        &self,
        engine: &Engine,
        hash: &str,
        module: &[u8],
    ) -> wasmtime::Result<Component> {
        let (path, is_large) = (self.path(engine, hash), module.len() >= LARGE_BYTES);
        let load = || load(engine, &path, is_large);
        if let Some(component) = load() {
            return Ok(component);
        }
        if is_large {
            let _notice = (self.on_compiling)();
            // Other processes may want the same module, and each compiler takes every core, so they
            // take turns.
            let lock_folder =
                fs::create_dir_all(&self.folder).and_then(|()| File::open(&self.folder));
            lock_folder.iter().for_each(|folder| drop(folder.lock()));
            if let Some(component) =
                load().or_else(|| self.compile_in_child(&path, module).ok().and_then(|()| load()))
            {
                return Ok(component);
            }
        }
        // This also runs if the child process failed. Compiling here reports the cause, or does
        // without the cache.
        let component = Component::from_binary(engine, module)?;
        if let Err(error) = save(&path, &component.serialize()?) {
            tracing::warn!("cannot cache compiled code in {}: {error}", self.folder.display());
        }
        Ok(component)
    }

    fn compile_in_child(&self, path: &Path, module: &[u8]) -> io::Result<()> {
        let mut command = (self.compiler)();
        command.arg(path).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let mut child = command.spawn()?;
        let sent = child.stdin.take().map_or(Ok(()), |mut input| input.write_all(module));
        child.wait().and(sent)
    }

    /// wasmtime refuses code that was compiled with other settings, so they are part of the name.
    fn path(&self, engine: &Engine, hash: &str) -> PathBuf {
        let mut settings = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut settings);
        self.folder.join(format!("{hash}-{:016x}", settings.finish()))
    }
}

/// Compiles a module into a file of the cache.
pub fn compile_into(path: &Path, module: &[u8]) -> Result<(), String> {
    let compile = || -> wasmtime::Result<()> {
        Ok(save(path, &Engine::new(&crate::host::config())?.precompile_component(module)?)?)
    };
    compile().map_err(|error| format!("{error:#}"))
}

/// Removes the files that have gone longest unused, until the rest fit in `limit` bytes.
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

/// Large code is mapped, so that processes share it and only what runs is in memory.
fn load(engine: &Engine, path: &Path, is_large: bool) -> Option<Component> {
    let file = File::open(path).ok()?;
    if !has_valid_checksum(&file).ok()? {
        return None;
    }
    file.set_times(FileTimes::new().set_accessed(SystemTime::now())).ok();
    // SAFETY: these are the very bytes that `save` wrote, in a folder of the user's own, and a
    // file there is only ever replaced or removed.
    match is_large {
        true => unsafe { Component::deserialize_file(engine, path) }.ok(),
        false => unsafe { Component::deserialize(engine, fs::read(path).ok()?) }.ok(),
    }
}

fn has_valid_checksum(file: &File) -> io::Result<bool> {
    let code_bytes = file.metadata()?.len().saturating_sub(CHECKSUM_BYTES);
    let (mut code, mut hash) =
        (BufReader::with_capacity(1 << 18, file).take(code_bytes), Xxh3::new());
    while let bytes @ [_, ..] = code.fill_buf()? {
        hash.update(bytes);
        let read = bytes.len();
        code.consume(read);
    }
    let mut checksum = [0; CHECKSUM_BYTES as usize];
    code.into_inner().read_exact(&mut checksum)?;
    Ok(hash.digest128().to_le_bytes() == checksum)
}

fn save(path: &Path, code: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(code)?;
    file.write_all(&xxh3_128(code).to_le_bytes())?;
    file.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn trimming_keeps_what_was_used_last() {
        let folder = tempfile::tempdir().unwrap();
        for (name, age) in [("old", 300), ("new", 100), ("middle", 200)] {
            save(&folder.path().join(name), &[0; 84]).unwrap();
            let used = FileTimes::new().set_accessed(SystemTime::now() - Duration::from_secs(age));
            File::open(folder.path().join(name)).unwrap().set_times(used).unwrap();
        }
        trim_cache(folder.path(), 250);
        let kept = ["old", "new", "middle"].map(|name| folder.path().join(name).exists());
        assert_eq!(kept, [false, true, true]);
    }
}
