//! Changes to files and folders that survive a loss of power.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use gale_operator::Gate;

/// The name of a file that Gale keeps beside this one.
pub fn hidden(name: &str, suffix: &str) -> String {
    let (folder, file) = name.split_at(name.rfind('/').map_or(0, |slash| slash + 1));
    format!("{folder}.{file}.{suffix}")
}

/// Replaces a file's contents atomically, even through a loss of power.
pub fn replace(
    gate: &Gate,
    name: &str,
    write: impl FnOnce(&File) -> io::Result<()>,
) -> io::Result<()> {
    let draft = hidden(name, "tmp");
    let (file, path) = (gate.append_to(&draft)?, std::path::absolute(gate.file(name)?)?);
    file.set_len(0)?;
    write(&file).and_then(|()| file.sync_all())?;
    fs::rename(gate.file(&draft)?, &path)?;
    path.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())
}

/// Syncs the folders above a file, which any task may just have made, so that the file's name
/// survives a loss of power. A folder that cannot be opened for reading was not made by Gale, and
/// is skipped.
pub fn sync_folders(path: &Path, file: &File) -> io::Result<()> {
    let (path, device) = (path.canonicalize()?, file.metadata()?.dev());
    for folder in path.ancestors().skip(1).flat_map(File::open) {
        if folder.metadata()?.dev() != device {
            break;
        }
        match folder.sync_all() {
            // Not every file system can sync a folder.
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported
                ) =>
            {
                break;
            }
            result => result?,
        }
    }
    Ok(())
}
