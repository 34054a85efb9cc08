//! The interface of a language's builder, and the check that runs it only when a source has
//! changed.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use gale_spec::ResolveError;

use super::fingerprint::Fingerprint;
use crate::sdk::Sdk;
use crate::{cache, console};

pub struct Language {
    /// The name of the language's folder in the cache.
    pub name: &'static str,
    pub sdk: Sdk,
    pub build: fn(&BuildJob<'_>) -> anyhow::Result<BuildOutput>,
}

/// One source to build. A lock keeps other processes from building it at the same time.
pub struct BuildJob<'a> {
    /// The canonical path of a file or a folder.
    pub source: &'a Path,
    /// The source's own folder in the cache, which lasts from build to build.
    pub folder: &'a Path,
    /// The language's folder in the cache, which all its sources share.
    pub shared: &'a Path,
    /// Where the SDK is unpacked.
    pub sdk: &'a Path,
    /// Whether a file has changed since the last build, though its modification time is older than
    /// that build.
    pub has_backdated_change: bool,
}

pub struct BuildOutput {
    pub module: PathBuf,
    /// Every file of the user's that went into the module. Empty if the builder cannot tell.
    pub sources: Vec<PathBuf>,
    /// Other paths whose change or creation makes the module stale. A folder stands for the names
    /// of the source files in it.
    pub manifests: Vec<PathBuf>,
    /// The fingerprint of the local dependencies that were copied for the build, taken when they
    /// were copied.
    pub installed: Fingerprint,
}

impl BuildOutput {
    pub fn new(module: PathBuf, sources: Vec<PathBuf>, manifests: Vec<PathBuf>) -> Self {
        Self { module, sources, manifests, installed: Fingerprint::default() }
    }
}

/// A failure that the user must fix. Any other error is reported as a problem with the cache.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct BuildError {
    pub cause: String,
    pub help: String,
}

impl BuildError {
    pub fn new(cause: impl Into<String>, help: impl Into<String>) -> Self {
        Self { cause: cause.into(), help: help.into() }
    }
}

/// A module in the cache, and the paths whose change makes it stale.
pub struct CachedModule {
    pub module: PathBuf,
    pub inputs: Vec<PathBuf>,
}

impl Language {
    /// Returns the module of `source`, and builds it if it is stale. `written` is the path as the
    /// topology file has it, for messages.
    pub fn module_of(
        &self,
        source: &Path,
        written: &str,
        cache: &Path,
    ) -> Result<CachedModule, ResolveError> {
        let built = self.build_if_stale(source, written, &cache.join(self.name));
        built.map_err(|error| match error.downcast() {
            Ok(BuildError { cause, help }) => {
                ResolveError::new(format!("cannot build `{written}`: {cause}"), help)
            }
            Err(error) => ResolveError::new(
                format!("cannot build `{written}`: {error:#}"),
                format!("check that {} can be written, or set GALE_CACHE_DIR", cache.display()),
            ),
        })
    }

    fn build_if_stale(
        &self,
        source: &Path,
        written: &str,
        shared: &Path,
    ) -> anyhow::Result<CachedModule> {
        let (source, version) = (source.canonicalize()?, self.sdk.content_hash());
        let key = [source.as_os_str().as_encoded_bytes(), version.as_bytes()].concat();
        let folder = shared.join("modules").join(cache::key(&key));
        let (module, fingerprint) = (folder.join("module.wasm"), folder.join("stamp.json"));
        let fresh = || {
            let fingerprint =
                Fingerprint::read(&fingerprint).filter(|it| module.is_file() && it.is_current())?;
            cache::record_use(shared, false);
            Some(CachedModule { module: module.clone(), inputs: fingerprint.into_paths() })
        };
        if let Some(cached) = fresh() {
            return Ok(cached);
        }
        fs::create_dir_all(&folder)?;
        // Another process may be building the same source.
        let lock = File::create(folder.join("lock"))?;
        lock.lock().ok();
        if let Some(cached) = fresh() {
            return Ok(cached);
        }

        console::say(&format!("building {written}"));
        cache::record_use(shared, true);
        let sdk = shared.join("sdk").join(version);
        self.sdk.unpack(&sdk)?;
        let began = SystemTime::now();
        let recorded_at = fs::metadata(&fingerprint).and_then(|file| file.modified()).ok();
        let has_backdated_change = Fingerprint::read(&fingerprint)
            .zip(recorded_at)
            .is_some_and(|(it, at)| it.has_backdated_change(at));
        let job =
            BuildJob { source: &source, folder: &folder, shared, sdk: &sdk, has_backdated_change };
        let built = (self.build)(&job)?;
        fs::remove_file(&fingerprint).ok();
        cache::write(&module, &fs::read(&built.module)?)?;
        let taken = Fingerprint::take(built, began, shared);
        taken.write(&fingerprint)?;
        Ok(CachedModule { module, inputs: taken.into_paths() })
    }
}
