//! Runs a Storm program's `main`, and passes on what it asks of Nimbus.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use gale_spec::{JavaFiles, Source};
use gale_toolchains::cache;
use gale_toolchains::java::{self, Runtime};
use serde::Deserialize;
use serde_json::json;
use tempfile::TempDir;

use super::usage;
use crate::exit::Usage;

const FLUX: &str = "org.apache.storm.flux.Flux";
const CAPTURED_FILE: &str = "topology.storm";

/// What `main` has done. It waits for the answer to each.
#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "lowercase")]
pub enum Call {
    /// The folder has a `topology.yaml`, and the captured file that it names.
    Submit {
        folder: PathBuf,
    },
    Kill {
        name: String,
        wait_seconds: Option<u64>,
    },
    Activate {
        name: String,
    },
    Deactivate {
        name: String,
    },
    Fail {
        error: String,
    },
    Return,
}

/// A `main` that is running. Dropping this ends it.
pub struct Program {
    child: Child,
    socket: BufReader<UnixStream>,
    _folder: TempDir,
}

impl Program {
    /// `config` has Storm's `-c KEY=VALUE`. With `is_quiet`, `main` has no standard input or output.
    pub fn start(
        jars: &[String],
        (main, args): (&str, &[String]),
        config: &[(String, String)],
        is_quiet: bool,
    ) -> anyhow::Result<Self> {
        let cache = cache::folder()?;
        let files = JavaFiles { jars: jars.into(), captured: None };
        let mut jars = java::locate(Path::new(""), &files, &cache).map_err(usage)?.jars;
        let runtime = Runtime::install(&cache).map_err(usage)?;
        jars.extend((main == FLUX).then(|| runtime.flux_jar()).transpose().map_err(usage)?);
        let folder = TempDir::with_prefix("gale-").context("cannot make a temporary folder")?;
        let address = folder.path().join("socket");
        let listener = UnixListener::bind(&address)
            .with_context(|| format!("cannot listen on {}", address.display()))?;

        // As under `storm jar`, a `storm.yaml` in `~/.storm` has the user's settings.
        let settings = std::env::home_dir().map(|home| home.join(".storm"));
        let mut java =
            runtime.command(&[&jars[..], settings.as_slice()].concat()).map_err(usage)?;
        let options = config.iter().flat_map(|(key, value)| {
            format!("{key}={value}")
                .into_bytes()
                .into_iter()
                .map(|it| format!("%{it:02X}"))
                .chain([",".into()])
        });
        java.arg(format!("-Dstorm.options={}", String::from_iter(options)));
        java.args(jars.first().map(|jar| format!("-Dstorm.jar={}", jar.display())));
        java.arg("gale.jvm.Capture").arg(&address).arg(main).args(args);
        if is_quiet {
            java.stdin(Stdio::null()).stdout(Stdio::null());
        }
        // SAFETY: `prctl` is safe between fork and exec. It ends `main` if this process is killed.
        unsafe { java.pre_exec(|| Ok(_ = libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL))) };
        let mut child = java.spawn().map_err(|error| usage(java::missing_java(&error)))?;
        listener.set_nonblocking(true)?;
        let mut socket = loop {
            match (listener.accept(), child.try_wait()?) {
                (Ok((socket, _)), _) => break socket,
                (_, Some(status)) => bail!(
                    "`java` has ended with {status}\n  help: Gale needs Java 17 or later on PATH"
                ),
                _ => std::thread::sleep(Duration::from_millis(10)),
            }
        };
        writeln!(socket, "{}", json!({ "jars": jars, "folder": folder.path() }))?;
        Ok(Self { child, socket: BufReader::new(socket), _folder: folder })
    }

    /// Waits for the next call. `None` means that the program has exited with success.
    pub fn next_call(&mut self) -> anyhow::Result<Option<Call>> {
        let mut line = String::new();
        if self.socket.read_line(&mut line).unwrap_or(0) > 0 {
            return Ok(Some(serde_json::from_str(&line)?));
        }
        let status = self.child.wait()?;
        status.success().then_some(None).ok_or_else(|| anyhow!("`main` has ended with {status}"))
    }

    /// An error is thrown in `main`, where the call was made.
    pub fn answer(&mut self, error: Option<String>) {
        writeln!(self.socket.get_mut(), "{}", json!({ "error": error })).ok();
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Copies a submitted topology into a folder that lasts.
    pub fn save(from: &Path, to: &Path) -> anyhow::Result<Source> {
        for name in [CAPTURED_FILE, "topology.yaml"] {
            cache::write(&to.join(name), &std::fs::read(from.join(name))?)
                .with_context(|| format!("cannot write in {}", to.display()))?;
        }
        Self::source(to)
    }

    pub fn source(folder: &Path) -> anyhow::Result<Source> {
        let file = folder.join("topology.yaml");
        Ok(Source {
            text: std::fs::read_to_string(&file)?,
            name: file.display().to_string(),
            ..Source::default()
        })
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

/// Has Storm's own Flux build a topology whose classes are in `jars`. The result is kept in the cache.
pub fn capture_flux(flux: &Source, jars: &[String]) -> anyhow::Result<Source> {
    let mut properties = tempfile::NamedTempFile::new()?;
    for (key, value) in flux.filter.iter().chain(&flux.variables) {
        let escape =
            |text: &str| String::from_iter(text.encode_utf16().map(|it| format!("\\u{it:04x}")));
        writeln!(properties, "{}={}", escape(key), escape(value))?;
    }
    let filter = properties.path().display().to_string();
    let args = ["--no-splash", "--no-detail", "--env-filter", "--filter", &filter, &flux.name]
        .map(String::from);
    let mut program = Program::start(jars, (FLUX, &args), &[], true)?;
    match program.next_call()? {
        Some(Call::Submit { folder }) => {
            let name = cache::key(std::path::absolute(&flux.name)?.as_os_str().as_encoded_bytes());
            let kept = cache::folder()?.join("java/flux").join(name);
            // The captured file has the values of the Flux file's variables, which may be secrets.
            std::os::unix::fs::DirBuilderExt::mode(
                std::fs::DirBuilder::new().recursive(true),
                0o700,
            )
            .create(&kept)?;
            Program::save(&folder, &kept)
        }
        Some(Call::Fail { error }) => Err(Usage(error.replace("`main` failed", &flux.name)).into()),
        _ => bail!("Flux has submitted nothing"),
    }
}
