//! Walks the files of a local library, skipping what editors and build tools leave among them.

use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

/// A folder with one of these files is a virtual environment, or a cache such as Cargo's `target`.
const MARKS_OF_A_TOOL: [&str; 2] = ["pyvenv.cfg", "CACHEDIR.TAG"];

/// Yields both files and folders, and follows symbolic links.
pub fn walk(top: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    let cache = crate::cache::folder().ok();
    let is_wanted = move |entry: &DirEntry| {
        entry.depth() == 0 || !(is_left_by_a_tool(entry) || cache.as_deref() == Some(entry.path()))
    };
    WalkDir::new(top).follow_links(true).into_iter().filter_entry(is_wanted).flatten()
}

pub fn files(top: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    walk(top).filter(|entry| entry.file_type().is_file()).map(DirEntry::into_path)
}

fn is_left_by_a_tool(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    if !entry.file_type().is_dir() {
        return matches!(&*name, ".DS_Store" | ".coverage") || name.ends_with(".swp");
    }
    let has = |file: &str| entry.path().join(file).exists();
    name.starts_with('.')
        || matches!(&*name, "__pycache__" | "node_modules")
        || name.ends_with(".egg-info")
        || (entry.depth() == 1 && matches!(&*name, "build" | "dist") && !has("__init__.py"))
        || MARKS_OF_A_TOOL.into_iter().any(has)
}
