//! A store on a local or mounted disk. Every method but `run` blocks.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use gale_operator::{Fault, Gate};

use super::bucket::SMALL_BYTES;
use super::off_thread;
use crate::bolt::sync_folders;

/// Files are written in this hidden folder, and then moved to their places.
const DRAFTS: &str = ".gale-drafts";

/// A draft of this age was left by a crash.
const ABANDONED: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub struct Folder {
    pub root: String,
    gate: Gate,
}

fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

impl Folder {
    pub fn open(root: String, gate: Gate) -> Result<Self, Fault> {
        gate.file(Path::new(".").join(&root))
            .map_err(|error| Fault::Fatal(format!("cannot use {root}: {error}")))?;
        Ok(Self { root, gate })
    }

    /// Calls `work` with the path of the file of this name.
    pub async fn run<T: Send + 'static>(
        &self,
        name: &str,
        work: impl FnOnce(&Self, &Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T, Fault> {
        let (folder, path) = (self.clone(), format!("{}{name}", self.root));
        off_thread(move || {
            let real = folder.gate.file(&path).and_then(std::path::absolute);
            real.and_then(|real| work(&folder, &real)).map_err(|error| match error.kind() {
                ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
                    Fault::Retry(format!("cannot write {path}: {error}"))
                }
                _ => Fault::Fatal(format!("cannot use {path}: {error}")),
            })
        })
        .await
    }

    pub fn put(&self, path: &Path, bytes: &[u8], replaces: bool) -> io::Result<bool> {
        if !replaces && path.exists() {
            return Ok(false);
        }
        let drafts = self.gate.file(format!("{}{DRAFTS}", self.root))?;
        fs::create_dir_all(&drafts)?;
        for old in fs::read_dir(&drafts)?.flatten() {
            if old
                .metadata()
                .and_then(|it| it.modified())
                .is_ok_and(|at| at.elapsed().is_ok_and(|it| it > ABANDONED))
            {
                fs::remove_file(old.path()).ok();
            }
        }
        let mut draft = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(&drafts)?;
        self.gate.confirm(draft.as_file())?;
        draft.write_all(bytes).and_then(|()| draft.as_file().sync_all())?;
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        match if replaces { draft.persist(path) } else { draft.persist_noclobber(path) } {
            Ok(file) => sync_folders(path, &file).map(|()| true),
            Err(refusal) if refusal.error.kind() == ErrorKind::AlreadyExists => Ok(false),
            Err(refusal) => Err(refusal.error),
        }
    }

    pub fn file(&self, path: &Path) -> io::Result<Option<File>> {
        if_present(File::open(path).and_then(|file| self.gate.confirm(&file).map(|()| file)))
    }

    pub fn get(&self, path: &Path) -> io::Result<Option<Bytes>> {
        let (Some(file), mut bytes) = (self.file(path)?, Vec::new()) else { return Ok(None) };
        match file.take(SMALL_BYTES + 1).read_to_end(&mut bytes)? as u64 {
            ..=SMALL_BYTES => Ok(Some(bytes.into())),
            _ => Err(ErrorKind::FileTooLarge.into()),
        }
    }

    /// Also removes the file's folder, if that is then empty and is no longer written to.
    pub fn delete(&self, path: &Path) -> io::Result<()> {
        if_present(fs::remove_file(path))?;
        let today = crate::today();
        path.parent().filter(|it| !it.ends_with(&today)).map(fs::remove_dir);
        Ok(())
    }
}
