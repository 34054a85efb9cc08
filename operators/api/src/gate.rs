//! The checks behind a supervisor's `--allow-*` flags: which files, variables, hosts and commands a
//! task may reach. Guests, built-ins and `${env:}` all go through them.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{Mode, OFlags, mkdirat, openat};

use crate::Hosts;

/// A folder with a file of this name belongs to Gale, and no task may reach it, wherever it is.
pub const OWN_MARK: &str = ".gale-own";

/// How many subfolders are searched for [`OWN_MARK`] before a guest is given a whole folder.
const SEARCHED_FOLDERS: usize = 2000;

/// Decides what a task may reach on its machine. The default gate allows everything, as `gale run`
/// does.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Gate {
    /// The folder that paths are relative to.
    folder: PathBuf,
    rules: Option<Arc<Rules>>,
}

/// What a supervisor's operator lets topologies reach.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Allowed {
    pub dirs: Vec<PathBuf>,
    pub env: Vec<String>,
    pub net: Vec<Hosts>,
    pub shell: bool,
}

/// Every path in the rules has had its links resolved.
#[derive(Debug, PartialEq, Eq)]
struct Rules {
    allowed: Allowed,
    own: Vec<PathBuf>,
}

impl Gate {
    /// Lets tasks reach only what is `allowed`, and never Gale's `own` folders.
    pub fn allowing(allowed: Allowed, own: &[PathBuf]) -> Result<Self, String> {
        let real = |all: &[PathBuf]| {
            let each = |path: &PathBuf| {
                resolve(path).map_err(|error| format!("cannot use {}: {error}", path.display()))
            };
            all.iter().map(each).collect::<Result<Vec<_>, _>>()
        };
        let allowed = Allowed { dirs: real(&allowed.dirs)?, ..allowed };
        // `/proc` would give away this process's own memory and environment.
        let rules = Rules { allowed, own: [real(own)?, vec!["/proc".into()]].concat() };
        Ok(Self { folder: PathBuf::new(), rules: Some(Arc::new(rules)) })
    }

    /// The same gate, for a topology whose paths are relative to `folder`.
    pub fn within(&self, folder: &str) -> Self {
        Self { folder: folder.into(), rules: self.rules.clone() }
    }

    /// The path as its topology means it, whether or not it is allowed.
    pub fn absolute(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = self.folder.join(path);
        std::path::absolute(&path).unwrap_or(path)
    }

    /// The path to open for a file, which need not exist yet.
    pub fn file(&self, path: impl AsRef<Path>) -> io::Result<PathBuf> {
        let path = self.folder.join(path);
        let Some(rules) = &self.rules else { return Ok(path) };
        let real = resolve(&path)?;
        rules.check(&real).map(|()| real)
    }

    /// Opens a file to append to, and makes it and its folders if they are missing.
    pub fn append_to(&self, path: &str) -> io::Result<File> {
        let real = std::path::absolute(self.file(path)?)?;
        let (Some(folder), Some(name)) = (real.parent(), real.file_name()) else {
            return Err(io::ErrorKind::IsADirectory.into());
        };
        if self.rules.is_none() || real == *"/dev/null" {
            std::fs::create_dir_all(folder)?;
            return File::options().append(true).create(true).open(real);
        }
        // Each step starts from a folder that is open and checked, and follows no link, so nothing
        // is made outside even if links change meanwhile.
        let present = folder.ancestors().find(|part| part.exists()).unwrap_or(folder);
        let mut at = File::open(present)?;
        self.confirm(&at)?;
        let strictly = OFlags::NOFOLLOW | OFlags::CLOEXEC;
        for part in folder.strip_prefix(present).unwrap_or(Path::new("")) {
            mkdirat(&at, part, Mode::from(0o777)).ok();
            at = openat(&at, part, strictly | OFlags::DIRECTORY, Mode::empty())?.into();
        }
        let append = OFlags::WRONLY | OFlags::APPEND | OFlags::CREATE;
        let file = openat(&at, name, strictly | append, Mode::from(0o666))?.into();
        self.confirm(&file).map(|()| file)
    }

    /// Opens a folder that a guest is to be given whole. Reach it by [`path_of`] the result.
    pub fn whole_folder(&self, path: &str) -> io::Result<File> {
        let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
        let folder = File::from(rustix::fs::open(self.file(path)?, flags, Mode::empty())?);
        let Some(rules) = &self.rules else { return Ok(folder) };
        let real = std::fs::read_link(path_of(&folder))?;
        rules.check(&real)?;
        match rules
            .own
            .iter()
            .find(|own| own.starts_with(&real))
            .cloned()
            .or_else(|| find_mark(real))
        {
            Some(own) => Err(refuse(format!("it holds {}, which is Gale's own", own.display()))),
            None => Ok(folder),
        }
    }

    /// Checks what was really opened, since a link may have changed after [`Self::file`].
    pub fn confirm(&self, file: &File) -> io::Result<()> {
        let Some(rules) = &self.rules else { return Ok(()) };
        rules.check(&std::fs::read_link(path_of(file))?)
    }

    /// Reads an environment variable, if that is allowed. Returns `None` if the variable is not
    /// set.
    pub fn env(&self, name: &str) -> Result<Option<String>, String> {
        if self.rules.as_ref().is_some_and(|rules| rules.allowed.env.iter().all(|it| it != name)) {
            return Err(format!("the supervisor was not started with `--allow-env {name}`"));
        }
        Ok(std::env::var(name).ok())
    }

    /// Whether every variable may be read, and so passed on to a child process.
    pub fn is_open(&self) -> bool {
        self.rules.is_none()
    }

    pub fn shell(&self) -> Result<(), String> {
        match &self.rules {
            Some(rules) if !rules.allowed.shell => {
                Err("the supervisor was not started with `--allow-shell`".into())
            }
            _ => Ok(()),
        }
    }

    pub fn net(&self, hosts: &Hosts) -> Result<(), String> {
        match &self.rules {
            Some(rules) if !rules.allowed.net.iter().any(|allowed| allowed.covers(hosts)) => {
                Err(format!("the supervisor was not started with `--allow-net {hosts}`"))
            }
            _ => Ok(()),
        }
    }
}

/// A path that leads to this open file, and no other, for as long as the file is open.
pub fn path_of(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

impl Rules {
    fn check(&self, real: &Path) -> io::Result<()> {
        let is_marked = || real.ancestors().any(|folder| folder.join(OWN_MARK).exists());
        if self.own.iter().any(|own| real.starts_with(own)) || is_marked() {
            return Err(refuse(format!("{} is in Gale's own folder", real.display())));
        }
        if real == "/dev/null" || self.allowed.dirs.iter().any(|dir| real.starts_with(dir)) {
            return Ok(());
        }
        Err(refuse(format!("{} is not under an `--allow-dir` of the supervisor", real.display())))
    }
}

/// Looks for a folder with [`OWN_MARK`], breadth first and following no link.
fn find_mark(top: PathBuf) -> Option<PathBuf> {
    let mut folders = vec![top];
    for index in 0..SEARCHED_FOLDERS {
        let folder = folders.get(index)?;
        if folder.join(OWN_MARK).exists() {
            return Some(folder.clone());
        }
        let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
        let below = entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir()));
        let room = SEARCHED_FOLDERS - folders.len();
        folders.extend(below.map(|entry| entry.path()).take(room));
    }
    None
}

fn refuse(why: String) -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, why)
}

/// Resolves links and `..` in as much of the path as exists. The rest must be plain names.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let present = path.ancestors().find(|part| part.symlink_metadata().is_ok()).unwrap_or(&path);
    let rest = path.strip_prefix(present).unwrap_or(Path::new(""));
    if rest.components().any(|part| part == Component::ParentDir) {
        return Err(refuse("it has `..` after a folder that does not exist".into()));
    }
    let mut real = present.canonicalize().map_err(|error| match present.is_symlink() {
        true => refuse(format!("the link {} leads nowhere", present.display())),
        false => error,
    })?;
    real.extend(rest);
    Ok(real)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn no_link_or_dots_lead_out_of_an_allowed_folder() {
        let root = tempfile::tempdir().unwrap();
        let at = |name: &str| root.path().canonicalize().unwrap().join(name);
        for folder in ["data/own", "data/sub", "data-other", "secret"] {
            fs::create_dir_all(at(folder)).unwrap();
        }
        fs::write(at("secret/key"), "").unwrap();
        symlink(at("secret"), at("data/out")).unwrap();
        symlink(at("secret/new"), at("data/dangling")).unwrap();
        symlink(at("data/sub"), at("way-in")).unwrap();
        let allowed = Allowed { dirs: vec![at("data")], ..Allowed::default() };
        let gate = Gate::allowing(allowed, &[at("data/own")]).unwrap();
        let gate = gate.within(at("data").to_str().unwrap());

        assert_eq!(gate.file("sub/../new/a.txt").unwrap(), at("data/new/a.txt"));
        assert_eq!(gate.file("../way-in/a").unwrap(), at("data/sub/a"));
        let outside = ["..", "../data-other/a", "out/key", "out/../secret", "new/../../secret/key"];
        for path in outside.into_iter().chain(["dangling", "own/lock", "/etc/hostname"]) {
            assert_eq!(
                gate.file(path).unwrap_err().kind(),
                io::ErrorKind::PermissionDenied,
                "{path}"
            );
        }
        gate.append_to("made/deep/a.txt").unwrap();
        assert!(at("data/made/deep/a.txt").is_file() && gate.append_to("out/new").is_err());
        assert!(gate.whole_folder("sub").is_ok() && gate.whole_folder(".").is_err());
        fs::create_dir_all(at("data/sub/deep/nimbus")).unwrap();
        fs::write(at("data/sub/deep/nimbus").join(OWN_MARK), "").unwrap();
        assert!(gate.whole_folder("sub").is_err() && gate.file("sub/deep/nimbus/a/b").is_err());
        let wide =
            Gate::allowing(Allowed { dirs: vec!["/".into()], ..Allowed::default() }, &[]).unwrap();
        assert!(wide.file("/etc/hostname").is_ok() && wide.file("/proc/self/environ").is_err());
        assert!(gate.confirm(&File::open(at("secret/key")).unwrap()).is_err());
        assert!(gate.confirm(&File::create(at("data/a")).unwrap()).is_ok());
    }

    #[test]
    fn only_allowed_variables_are_read() {
        let allowed = Allowed { env: vec!["PATH".into()], ..Allowed::default() };
        let gate = Gate::allowing(allowed, &[]).unwrap();
        assert_eq!(gate.env("PATH"), Ok(std::env::var("PATH").ok()));
        assert!(gate.env("HOME").unwrap_err().contains("--allow-env HOME"));
        assert!(Gate::default().env("HOME").is_ok());
    }
}
