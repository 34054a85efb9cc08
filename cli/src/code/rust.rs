//! Builds Rust source to a component in the cache, when it has changed.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Context;
use gale_spec::Refusal;

use super::cargo::{self, BuildError};
use super::stamp::Stamp;
use crate::{cache, log, sdk};

/// `source` is a `.rs` file or a Cargo package, and `written` the user's name for it.
pub fn build(source: &Path, written: &str, cache: &Path) -> Result<PathBuf, Refusal> {
    build_if_stale(source, written, &cache.join("rust")).map_err(|error| match error.downcast() {
        Ok(BuildError { cause, help }) => {
            Refusal::new(format!("cannot build `{written}`: {cause}"), help)
        }
        Err(error) => Refusal::new(
            format!("cannot build `{written}`: {error:#}"),
            format!("check that {} can be written, or set GALE_CACHE_DIR", cache.display()),
        ),
    })
}

fn build_if_stale(source: &Path, written: &str, cache: &Path) -> anyhow::Result<PathBuf> {
    let (source, sdk) = (source.canonicalize()?, sdk::fingerprint());
    let key = cache::key(&[source.as_os_str().as_encoded_bytes(), sdk.as_bytes()].concat());
    let folder = cache.join("modules").join(&key);
    let (module, stamp) = (folder.join("module.wasm"), folder.join("stamp.json"));
    let is_fresh =
        || module.is_file() && Stamp::read(&stamp).is_some_and(|stamp| stamp.is_current());
    if is_fresh() {
        return Ok(module);
    }
    fs::create_dir_all(&folder)?;
    // Another run may be building the same source.
    let lock = File::create(folder.join("lock"))?;
    lock.lock().ok();
    if is_fresh() {
        return Ok(module);
    }

    log::say(&format!("building {written}"));
    let (built, began) = if source.is_dir() {
        // Its own target folder, because Cargo would take two packages of one name for the same.
        let began = SystemTime::now();
        (cargo::build(&source, &folder.join("target"))?, began)
    } else {
        write_package(&folder, &source, &key, &cache.join("sdk").join(sdk))?;
        let began = SystemTime::now();
        (cargo::build(&folder, &cache.join("target"))?, began)
    };
    fs::remove_file(&stamp).ok();
    cache::write(&module, &fs::read(&built.module)?)?;
    if let Some(taken) = Stamp::take(&built.sources, began) {
        taken.write(&stamp)?;
    }
    Ok(module)
}

/// Makes a package of one file, with the SDK as its only dependency.
fn write_package(folder: &Path, source: &Path, key: &str, sdk: &Path) -> anyhow::Result<()> {
    sdk::unpack(sdk)?;
    // A JSON string is also a TOML string.
    let quoted = |path: &Path| serde_json::to_string(path).context("its path is not UTF-8");
    let (source, sdk) = (quoted(source)?, quoted(&sdk.join("rust"))?);
    let manifest = format!(
        "[package]\nname = \"guest-{key}\"\nedition = \"2024\"\n\n\
         [lib]\npath = {source}\n\n\
         [dependencies]\ngale-sdk = {{ path = {sdk} }}\n\n\
         [profile.release]\ncodegen-units = 1\nlto = true\n\n\
         [workspace]\n"
    );
    cache::write(&folder.join("Cargo.toml"), manifest.as_bytes())?;
    cargo::lock_offline(folder);
    Ok(())
}
