//! A `resources` folder as a tar archive of nothing but folders and files.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use tar::{Archive, Builder, EntryType, Header};
use walkdir::{DirEntry, WalkDir};

/// These folders change even when the code that runs has not.
const LEFT_OUT: [&str; 2] = [".git", "__pycache__"];

/// Returns the archive, and the paths that were read. The same files give the same bytes, whenever
/// and by whomever they were written. Links are followed.
pub fn pack_resources(folder: &Path, max_bytes: usize) -> Result<(Vec<u8>, Vec<PathBuf>), String> {
    let (mut archive, mut paths) = (Builder::new(Vec::new()), vec![folder.to_owned()]);
    let entries = WalkDir::new(folder).min_depth(1).follow_links(true).sort_by_file_name();
    let is_wanted = |entry: &DirEntry| LEFT_OUT.iter().all(|name| entry.file_name() != *name);
    let too_large = || format!("it holds more than {} MiB", max_bytes >> 20);
    for entry in entries.into_iter().filter_entry(is_wanted) {
        let entry = entry.map_err(|error| error.to_string())?;
        let room = max_bytes.checked_sub(archive.get_ref().len()).ok_or_else(too_large)?;
        append(&mut archive, folder, &entry, room as u64)
            .map_err(|error| format!("{}: {error}", entry.path().display()))?;
        paths.push(entry.into_path());
    }
    let bytes = archive.into_inner().map_err(|error| error.to_string())?;
    (bytes.len() <= max_bytes).then_some((bytes, paths)).ok_or_else(too_large)
}

/// Reads at most `room` bytes of a file. A file that is cut there still makes the archive too
/// large, so the caller fails.
fn append(
    archive: &mut Builder<Vec<u8>>,
    folder: &Path,
    entry: &DirEntry,
    room: u64,
) -> io::Result<()> {
    let (about, mut header, mut contents) = (entry.metadata()?, Header::new_gnu(), Vec::new());
    if about.is_file() {
        File::open(entry.path())?.take(room).read_to_end(&mut contents)?;
    } else if !about.is_dir() {
        return Err(io::Error::other("it is neither a file nor a folder"));
    }
    header.set_entry_type(if about.is_dir() { EntryType::Directory } else { EntryType::Regular });
    header.set_mode(plain_mode(about.permissions().mode()));
    header.set_size(contents.len() as u64);
    let name = entry.path().strip_prefix(folder).map_err(io::Error::other)?;
    archive.append_data(&mut header, name, &contents[..])
}

/// `folder` must be new. No link is ever made in it, so a plain name cannot lead out of it.
pub fn unpack(archive: &[u8], folder: &Path) -> io::Result<()> {
    fs::create_dir(folder)?;
    for entry in Archive::new(archive).entries()? {
        let mut entry = entry?;
        let name = entry.path()?.into_owned();
        let refuse = |why: &str| Err(io::Error::other(format!("`{}` {why}", name.display())));
        if !name.components().all(|part| matches!(part, Component::Normal(_))) {
            return refuse("leads out of the folder");
        }
        match entry.header().entry_type() {
            EntryType::Directory => fs::create_dir(folder.join(&name))?,
            EntryType::Regular => {
                let mode = plain_mode(entry.header().mode()?);
                let mut file = File::options()
                    .write(true)
                    .create_new(true)
                    .mode(mode)
                    .open(folder.join(&name))?;
                if io::copy(&mut entry, &mut file)? != entry.size() {
                    return refuse("is cut short");
                }
            }
            _ => return refuse("is neither a file nor a folder"),
        }
    }
    Ok(())
}

/// Keeps only whether a file is executable.
fn plain_mode(mode: u32) -> u32 {
    if mode & 0o111 == 0 { 0o644 } else { 0o755 }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    const LIMIT: usize = 1 << 20;

    #[test]
    fn a_folder_comes_back_with_its_executable_bits_and_without_its_links() {
        let root = tempfile::tempdir().unwrap();
        let (from, to) = (root.path().join("from"), root.path().join("to"));
        let long = format!("lib/{}.py", "n".repeat(150));
        for folder in ["lib", "empty", "__pycache__"] {
            fs::create_dir_all(from.join(folder)).unwrap();
        }
        fs::write(from.join(&long), "text").unwrap();
        fs::write(from.join("run"), "#!/bin/sh").unwrap();
        fs::set_permissions(from.join("run"), fs::Permissions::from_mode(0o700)).unwrap();
        symlink(&long, from.join("link")).unwrap();

        let (archive, _) = pack_resources(&from, LIMIT).unwrap();
        unpack(&archive, &to).unwrap();
        let can_run = |name| fs::metadata(to.join(name)).unwrap().permissions().mode() & 0o100 != 0;
        assert!(can_run("run") && !can_run(&long));
        assert_eq!(fs::read_to_string(to.join("link")).unwrap(), "text");
        assert!(to.join("empty").is_dir() && !to.join("__pycache__").exists());
        assert_eq!(pack_resources(&to, LIMIT).unwrap().0, archive);

        fs::write(from.join("big"), vec![0; LIMIT]).unwrap();
        assert_eq!(pack_resources(&from, LIMIT).unwrap_err(), "it holds more than 1 MiB");
    }

    fn archive_of(name: &str, kind: EntryType) -> Vec<u8> {
        let (mut header, mut archive) = (Header::new_gnu(), Builder::new(Vec::new()));
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_mode(0o644);
        header.set_size(4);
        header.set_cksum();
        archive.append(&header, &b"text"[..]).unwrap();
        archive.into_inner().unwrap()
    }

    #[test]
    fn an_archive_that_is_damaged_or_leads_out_of_its_folder_is_refused() {
        let root = tempfile::tempdir().unwrap();
        let outside = root.path().join("outside");
        let mut flipped = archive_of("a", EntryType::Regular);
        flipped[0] ^= 1;
        let cases = [
            (archive_of("../outside", EntryType::Regular), "leads out"),
            (archive_of(outside.to_str().unwrap(), EntryType::Regular), "leads out"),
            (archive_of("a", EntryType::Symlink), "neither a file"),
            (archive_of("a", EntryType::Link), "neither a file"),
            (archive_of("a", EntryType::Regular)[..514].to_vec(), "cut short"),
            (flipped, "checksum"),
        ];
        for (index, (archive, why)) in cases.iter().enumerate() {
            let error = unpack(archive, &root.path().join(index.to_string())).unwrap_err();
            assert!(error.to_string().contains(why), "{index}: {error}");
        }
        assert!(!outside.exists());
    }
}
