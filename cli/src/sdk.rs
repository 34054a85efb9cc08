//! The Rust SDK, carried in the binary so that users need no checkout.

use std::io;
use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};

use crate::cache;

static CRATES: [(&str, &str, Dir<'_>); 2] = [
    (
        "rust",
        include_str!("../../sdk/rust/Cargo.toml"),
        include_dir!("$CARGO_MANIFEST_DIR/../sdk/rust/src"),
    ),
    (
        "tuple",
        include_str!("../../sdk/tuple/Cargo.toml"),
        include_dir!("$CARGO_MANIFEST_DIR/../sdk/tuple/src"),
    ),
];

/// Writes it into `folder`. Its crate is then in `folder/rust`.
pub fn unpack(folder: &Path) -> io::Result<()> {
    files().iter().try_for_each(|(path, contents)| cache::write(&folder.join(path), contents))
}

/// Differs between any two versions of it.
pub fn fingerprint() -> String {
    cache::key(&files().into_iter().map(|(_, contents)| contents).collect::<Vec<_>>().concat())
}

fn files() -> Vec<(PathBuf, &'static [u8])> {
    let mut files = Vec::new();
    for (name, manifest, sources) in &CRATES {
        files.push((Path::new(name).join("Cargo.toml"), manifest.as_bytes()));
        let mut folders = vec![sources];
        while let Some(folder) = folders.pop() {
            folders.extend(folder.dirs());
            files.extend(
                folder
                    .files()
                    .map(|file| (Path::new(name).join("src").join(file.path()), file.contents())),
            );
        }
    }
    files
}
