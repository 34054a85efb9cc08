//! Gets Storm's jars and Gale's host program ready, and builds and inspects users' jars.

mod fetch;
mod inspect;
mod maven;

use std::fs;
use std::io::Read;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use gale_spec::{JavaFiles, ResolveError};
use include_dir::include_dir;
use tempfile::TempDir;

pub use self::maven::MAVEN;
use crate::language::BuildError;
use crate::sdk::Sdk;
use crate::{cache, console, tools};

const INSTALL: &str = "install a JDK of Java 17 or later, as with `apt install openjdk-17-jdk-headless`, and put it on PATH";

/// The program that runs in each JVM. It is compiled on first use, so that building Gale needs no Java.
static HOST: Sdk =
    Sdk { files: &[], folders: &[("", include_dir!("$CARGO_MANIFEST_DIR/../operators/jvm/java"))] };

/// Where Storm's jars and the compiled host program are in the cache.
pub struct Runtime {
    folder: PathBuf,
    lib: PathBuf,
    host: PathBuf,
}

/// A topology's Java files, where they are on this machine.
pub struct LocatedFiles {
    pub jars: Vec<PathBuf>,
    pub captured: Option<PathBuf>,
    /// The paths whose change makes them stale.
    pub inputs: Vec<PathBuf>,
}

impl Runtime {
    pub fn install(cache: &Path) -> Result<Self, ResolveError> {
        let folder = cache.join("java");
        let lib = fetch::jars(&folder, include_str!("storm-client.sha256")).map_err(explain)?;
        let host = folder.join(format!("host-{}", HOST.content_hash()));
        tools::install(&host, |host| compile_host(host, &lib)).map_err(explain)?;
        cache::record_use(&folder, false);
        Ok(Self { folder, lib, host: host.join("classes") })
    }

    /// Storm's own reader of Flux files.
    pub fn flux_jar(&self) -> Result<PathBuf, ResolveError> {
        let folder = fetch::jars(&self.folder, include_str!("flux.sha256")).map_err(explain)?;
        let mut files = fs::read_dir(&folder).into_iter().flatten().flatten().map(|it| it.path());
        files.find(|it| it.extension().is_some_and(|it| it == "jar")).ok_or_else(|| {
            ResolveError::new(
                "Flux is missing from the cache",
                format!("delete {}", folder.display()),
            )
        })
    }

    /// A `java` command with Storm's jars, the host program and then `class_path`.
    pub fn command(&self, class_path: &[PathBuf]) -> Result<Command, ResolveError> {
        let all =
            [self.host.clone(), self.lib.join("*")].into_iter().chain(class_path.iter().cloned());
        let joined = std::env::join_paths(all).map_err(|_| {
            ResolveError::new("Java cannot use a path that has a colon", "move the jar")
        })?;
        let mut java = Command::new("java");
        java.arg("-cp").arg(joined);
        // These programs are short, so they start sooner without the optimising compiler.
        java.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dfile.encoding=UTF-8"]);
        java.arg("-Dlog4j2.configurationFile=gale-log4j2.xml");
        Ok(java)
    }

    /// Links all that a worker's JVM needs into a folder, from which the topology's archive is made.
    pub fn lay_out(&self, files: &LocatedFiles) -> std::io::Result<TempDir> {
        let folder = TempDir::with_prefix("gale-")?;
        let root = folder.path();
        symlink(&self.host, root.join("host"))?;
        symlink(&self.lib, root.join("lib"))?;
        fs::create_dir(root.join("app"))?;
        for (index, jar) in files.jars.iter().enumerate() {
            symlink(jar, root.join(format!("app/{index:04}.jar")))?;
        }
        files.captured.iter().try_for_each(|file| symlink(file, root.join("captured")))?;
        Ok(folder)
    }
}

/// Finds a component's files from the topology file's `folder`, and builds each Maven project.
pub fn locate(
    folder: &Path,
    files: &JavaFiles,
    cache: &Path,
) -> Result<LocatedFiles, ResolveError> {
    let find = |written: &String| {
        folder.join(written).canonicalize().map_err(|error| {
            let help = "give a jar that has been built, or the folder of a Maven project";
            ResolveError::new(
                format!("cannot read `{}`: {error}", folder.join(written).display()),
                help,
            )
        })
    };
    let captured = files.captured.as_ref().map(find).transpose()?;
    let mut located =
        LocatedFiles { jars: Vec::new(), inputs: captured.iter().cloned().collect(), captured };
    for written in &files.jars {
        let path = find(written)?;
        if path.join("pom.xml").is_file() {
            let built = MAVEN.module_of(&path, written, cache)?;
            located.jars.push(built.module);
            located.inputs.extend(built.inputs);
            continue;
        }
        let mut start = [0; 2];
        if fs::File::open(&path).and_then(|mut file| file.read_exact(&mut start)).is_err()
            || &start != b"PK"
        {
            return Err(ResolveError::new(
                format!("`{written}` is not a jar"),
                "give a jar, or a folder that has a `pom.xml`",
            ));
        }
        located.jars.push(path.clone());
        located.inputs.push(path);
    }
    Ok(located)
}

fn compile_host(folder: &Path, lib: &Path) -> anyhow::Result<()> {
    let (sources, classes) = (folder.join("sources"), folder.join("classes"));
    HOST.unpack(&sources)?;
    let files = fs::read_dir(sources.join("gale/jvm"))?.flatten().map(|entry| entry.path());
    let mut javac = Command::new("javac");
    javac.args(["--release", "17", "-proc:none", "-encoding", "UTF-8", "-cp"]).arg(lib.join("*"));
    let compiled = tools::run(
        javac.arg("-d").arg(&classes).args(files),
        "compiling Gale's host for Java",
        INSTALL,
    )?;
    if !compiled.is_success {
        console::say(compiled.stderr.trim_end());
        return Err(BuildError::new("`javac` cannot compile for Java 17", INSTALL).into());
    }
    fs::copy(sources.join("gale-log4j2.xml"), classes.join("gale-log4j2.xml"))?;
    Ok(())
}

/// The error for a `java` that cannot be started.
pub fn missing_java(error: &std::io::Error) -> ResolveError {
    ResolveError::new(format!("cannot run `java`: {error}"), INSTALL)
}

fn explain(error: anyhow::Error) -> ResolveError {
    match error.downcast() {
        Ok(BuildError { cause, help }) => ResolveError::new(cause, help),
        Err(error) => ResolveError::new(
            format!("cannot get Java ready: {error:#}"),
            "check that the cache can be written, or set GALE_CACHE_DIR",
        ),
    }
}
