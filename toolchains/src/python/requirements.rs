//! A requirements file, and the files that it includes.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

const MAX_DEPTH: u32 = 8;

const INCLUDE: [&str; 2] = ["-r", "--requirement"];
const CONSTRAINT: [&str; 2] = ["-c", "--constraint"];
const EDITABLE: [&str; 2] = ["-e", "--editable"];
const FIND_LINKS: [&str; 2] = ["-f", "--find-links"];

/// The path and text of each file. The first file includes the others.
#[derive(Debug, Default)]
pub struct Requirements(Vec<(PathBuf, String)>);

impl Requirements {
    pub fn read(path: &Path) -> Self {
        let mut all = Self::default();
        all.add(path, 0);
        all
    }

    fn add(&mut self, path: &Path, depth: u32) {
        if depth > MAX_DEPTH || self.paths().any(|known| known == path) {
            return;
        }
        let text = String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
        let text = text.trim_start_matches('\u{feff}').to_owned();
        self.0.push((path.to_owned(), text.clone()));
        for (_, included) in text.lines().filter_map(|line| included_by(path, line)) {
            self.add(&included, depth + 1);
        }
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|(path, _)| &**path)
    }

    /// The folder in which pip runs, from which relative requirements start.
    pub fn home(&self) -> Option<&Path> {
        self.paths().next()?.parent()
    }

    pub fn has_packages(&self) -> bool {
        self.lines().any(|(_, line)| !without_comment(line).is_empty())
    }

    /// The folders on this machine in which pip is told to look for archives.
    pub fn link_folders(&self) -> impl Iterator<Item = PathBuf> {
        self.lines().filter_map(|(file, line)| self.link_folder(file, line))
    }

    fn link_folder(&self, file: &Path, line: &str) -> Option<PathBuf> {
        let named = value_of(FIND_LINKS, line)?;
        let named = named.strip_prefix("file://").unwrap_or(named);
        [file.parent()?, self.home()?].map(|it| it.join(named)).into_iter().find(|it| it.exists())
    }

    /// The file to give to pip. An editable package would be installed as a pointer to its folder,
    /// which the sandbox cannot follow, so copies without `-e` are then written to `scratch`.
    pub fn for_pip(&self, scratch: &Path) -> io::Result<PathBuf> {
        if !self.lines().any(|(_, line)| value_of(EDITABLE, line).is_some()) {
            return Ok(self.paths().take(1).filter_map(Path::file_name).collect());
        }
        let copy_of = |file: &Path| match self.paths().position(|path| path == file) {
            Some(index) => scratch.join(format!("requirements-{index}.txt")),
            None => file.to_owned(),
        };
        let rewritten = |file: &Path, line: &str| {
            if let Some((flag, included)) = included_by(file, line) {
                format!("{flag} {:?}\n", copy_of(&included))
            } else if let Some(folder) = self.link_folder(file, line) {
                format!("-f {folder:?}\n")
            } else if let Some(package) = value_of(EDITABLE, line) {
                // After `-e` a bare name is a folder, but alone it would be sought in the index.
                let is_bare = !package.contains(':') && !package.starts_with(['.', '/', '$', '~']);
                format!("{}{package}\n", if is_bare { "./" } else { "" })
            } else {
                format!("{line}\n")
            }
        };
        for (file, text) in &self.0 {
            let lines = text.lines().map(|line| rewritten(file, line));
            fs::write(copy_of(file), lines.collect::<String>())?;
        }
        Ok(scratch.join("requirements-0.txt"))
    }

    fn lines(&self) -> impl Iterator<Item = (&Path, &str)> {
        self.0.iter().flat_map(|(path, text)| text.lines().map(|line| (&**path, line)))
    }
}

/// The flag and the file, if this line of `file` includes another on this machine.
fn included_by(file: &Path, line: &str) -> Option<(&'static str, PathBuf)> {
    let named = |flags: [&'static str; 2]| Some((flags[0], value_of(flags, line)?));
    let (flag, name) = named(INCLUDE).or_else(|| named(CONSTRAINT))?;
    let path = file.parent()?.join(name);
    path.is_file().then_some((flag, path))
}

/// The value of an option, in any of its spellings: `-r a`, `-ra`, `--requirement=a`.
fn value_of<'a>([short, long]: [&str; 2], line: &'a str) -> Option<&'a str> {
    let line = without_comment(line);
    let after_long = line.strip_prefix(long).and_then(|it| it.strip_prefix(['=', ' ', '\t']));
    Some(after_long.or_else(|| line.strip_prefix(short))?.trim().trim_matches(['"', '\'']))
}

/// A `#` starts a comment only where it starts a word, since a URL may have one.
fn without_comment(line: &str) -> &str {
    let starts_word = |at: &usize| line[..*at].chars().next_back().is_none_or(char::is_whitespace);
    let end = line.match_indices('#').map(|(at, _)| at).find(starts_word);
    line[..end.unwrap_or(line.len())].trim()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn editable_packages_become_plain_ones_in_every_included_file() {
        let (home, scratch) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        fs::create_dir_all(home.path().join("more/wheels")).unwrap();
        let first = "\u{feff}-e lib # ours\r\n--requirement=more/base.txt\r\nsix\r\n";
        fs::write(home.path().join("requirements.txt"), first).unwrap();
        let base = "-fwheels\n--editable \"../a b[fast]\"\n-e git+https://localhost/c#egg=c\n";
        fs::write(home.path().join("more/base.txt"), base).unwrap();

        let requirements = Requirements::read(&home.path().join("requirements.txt"));
        let (wheels, copy) =
            (home.path().join("more/wheels"), scratch.path().join("requirements-1.txt"));
        assert!(requirements.link_folders().eq([wheels.clone()]));
        let given = fs::read_to_string(requirements.for_pip(scratch.path()).unwrap()).unwrap();
        assert_eq!(given, format!("./lib\n-r {copy:?}\nsix\n"));
        assert_eq!(
            fs::read_to_string(copy).unwrap(),
            format!("-f {wheels:?}\n../a b[fast]\ngit+https://localhost/c#egg=c\n")
        );
    }
}
