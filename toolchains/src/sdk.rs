//! The SDKs, which are embedded in the binary so that users need no checkout.

use std::io;
use std::path::{Path, PathBuf};

use include_dir::Dir;

use crate::cache;

/// The WIT interface that all user code is built against.
pub const WIT: &str = include_str!("../../sdk/wit/guest.wit");

/// One language's SDK. Each part has the path that it is unpacked to.
pub struct Sdk {
    pub files: &'static [(&'static str, &'static str)],
    pub folders: &'static [(&'static str, Dir<'static>)],
}

impl Sdk {
    pub fn unpack(&self, folder: &Path) -> io::Result<()> {
        let write =
            |(path, contents): &(PathBuf, &[u8])| cache::write(&folder.join(path), contents);
        self.contents().iter().try_for_each(write)
    }

    /// A hash that changes with any file of the SDK, or with the WIT.
    pub fn content_hash(&self) -> String {
        let contents = self.contents().into_iter().map(|(_, contents)| contents);
        cache::key(&contents.chain([WIT.as_bytes()]).collect::<Vec<_>>().concat())
    }

    fn contents(&self) -> Vec<(PathBuf, &'static [u8])> {
        let files = self.files.iter().map(|(path, text)| (path.into(), text.as_bytes()));
        let in_folders = self.folders.iter().flat_map(|(path, folder)| {
            files_in(folder).into_iter().map(move |(file, it)| (Path::new(path).join(file), it))
        });
        files.chain(in_folders).collect()
    }
}

/// Every file at any depth, except Python's `__pycache__`.
pub fn files_in(folder: &'static Dir<'static>) -> Vec<(&'static Path, &'static [u8])> {
    let below = folder.dirs().filter(|it| !it.path().ends_with("__pycache__")).flat_map(files_in);
    folder.files().map(|file| (file.path(), file.contents())).chain(below).collect()
}
