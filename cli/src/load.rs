//! From the command line to a checked topology.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, OnceLock};

use anyhow::anyhow;
use gale_catalogue::built_ins;
use gale_operator::Catalogue;
use gale_operator::turns::TURNS_PER_LOOK;
use gale_proto::{Submission, Topology};
use gale_spec::{AnyModule, Diagnostics, Modules, Source, flux};
use gale_toolchains::cache;
use gale_wasm::{Cache, Host};
use tokio::runtime::{Builder, Handle, Runtime};

use crate::exit::Usage;
use crate::log;
use crate::resources::{Archive, Packer};
use gale_toolchains::{Found, Resolver};

const DEFAULT_FILE: &str = "topology.yaml";
const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
pub struct FileArgs {
    /// The topology file, or the folder that holds it
    #[arg(default_value = DEFAULT_FILE)]
    file: PathBuf,
    /// Give a variable a value
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = assignment)]
    variables: Vec<(String, String)>,
    /// Take the values of a Flux file's `${key}` from this properties file
    #[arg(long, value_name = "FILE")]
    filter: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

/// A topology whose code has been built and checked.
pub struct Loaded {
    pub source: Source,
    pub topology: Topology,
    /// For each component with `code`.
    pub modules: Vec<Found>,
    /// By component id, for each with `resources`.
    pub resources: BTreeMap<String, Archive>,
    pub catalogue: Catalogue,
}

impl Loaded {
    pub fn submission(&self, workers: Option<u32>) -> Submission {
        let Source { name, text, variables, parallelism, folder, .. } = self.source.clone();
        let modules =
            self.modules.iter().map(|it| (it.component.clone(), it.module.clone())).collect();
        Submission {
            file_name: name,
            source: text,
            variables,
            modules,
            resources: self
                .resources
                .iter()
                .map(|(id, it)| (id.clone(), it.hash.clone()))
                .collect(),
            workers,
            parallelism,
            folder,
        }
    }
}

/// Never dropped, since that would wait for a write that may be blocked for good.
pub fn runtime() -> std::io::Result<&'static Runtime> {
    static RUNTIME: OnceLock<Runtime> = OnceLock::new();
    match RUNTIME.get() {
        Some(runtime) => Ok(runtime),
        None => {
            let mut builder = Builder::new_multi_thread();
            builder
                .enable_all()
                .event_interval(TURNS_PER_LOOK)
                .global_queue_interval(TURNS_PER_LOOK);
            builder.build().map(|runtime| RUNTIME.get_or_init(|| runtime))
        }
    }
}

/// A thread for heartbeats, signals and the Nimbus of `gale run`, which tasks must not hold up.
pub fn control_runtime() -> std::io::Result<Handle> {
    static RUNTIME: OnceLock<Runtime> = OnceLock::new();
    let runtime = match RUNTIME.get() {
        Some(runtime) => runtime,
        None => {
            let mut builder = Builder::new_multi_thread();
            let built =
                builder.enable_all().worker_threads(1).thread_name("gale-control").build()?;
            RUNTIME.get_or_init(|| built)
        }
    };
    Ok(runtime.handle().clone())
}

pub fn load(source: Source) -> anyhow::Result<Loaded> {
    let cache = cache::folder()?;
    let _in_use = cache::begin_builds(&cache).map_err(|error| Usage(error.to_string()))?;
    let (catalogue, host) = with_code(cache.join("compiled"))?;
    let folder = &Path::new(&source.name).parent().unwrap_or(Path::new("")).to_owned();
    let mut resolver = Resolver::new(folder, &cache, &host, runtime()?);
    let mut packer = Packer::new(folder, &mut resolver);
    let source = translate_if_flux(source, &catalogue, &mut packer)?;
    let topology = gale_spec::check(&source, &catalogue, &mut packer)?;
    let resources = packer.into_archives();
    let modules = resolver.into_found();
    gale_wasm::trim_cache(&cache.join("compiled"), cache::COMPILED_BYTES);
    Ok(Loaded { source, topology, modules, resources, catalogue })
}

/// Nothing further on knows of Flux.
pub fn translate_if_flux(
    source: Source,
    catalogue: &Catalogue,
    modules: &mut dyn Modules,
) -> Result<Source, Diagnostics> {
    if !flux::is_flux(&source.text) {
        return Ok(source);
    }
    let flux::Translation { text, notes } = flux::translate(&source, catalogue, modules)?;
    notes.iter().for_each(|note| log::say(&format!("note: {note}")));
    Ok(Source { text, variables: BTreeMap::new(), filter: BTreeMap::new(), ..source })
}

impl FileArgs {
    pub fn load(&self) -> anyhow::Result<Loaded> {
        load(self.read()?)
    }

    /// Checks everything but the code, which is not built.
    pub fn load_outline(&self) -> anyhow::Result<Topology> {
        let source = translate_if_flux(self.read()?, &built_ins(), &mut AnyModule)?;
        Ok(gale_spec::check(&source, &built_ins(), &mut AnyModule)?)
    }

    pub fn read(&self) -> Result<Source, Usage> {
        let path =
            if self.file.is_dir() { self.file.join(DEFAULT_FILE) } else { self.file.clone() };
        let name = path.display().to_string();
        let text = String::from_utf8(read_bounded(&path)?)
            .map_err(|_| Usage(format!("cannot read {name}: it is not UTF-8")))?;
        let filter = match &self.filter {
            Some(_) if !flux::is_flux(&text) => {
                return Err(Usage(format!("`--filter` is for Flux files; give {name} `--set`")));
            }
            Some(path) => flux::read_properties(&read_bounded(path)?),
            None => BTreeMap::new(),
        };
        Ok(Source {
            name,
            text,
            variables: self.variables.iter().cloned().collect(),
            filter,
            ..Source::default()
        })
    }
}

fn read_bounded(path: &Path) -> Result<Vec<u8>, Usage> {
    let (mut bytes, name) = (Vec::new(), path.display());
    let read =
        File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| Usage(format!("cannot read {name}: {error}")))? as u64 > MAX_FILE_BYTES
    {
        let (limit, help) = (MAX_FILE_BYTES >> 20, "keep data in files of its own");
        return Err(Usage(format!(
            "{name} is larger than {limit} MiB, the limit for a topology; {help}"
        )));
    }
    Ok(bytes)
}

/// The built-ins, and a host for user code that keeps what it compiles in `compiled`.
pub fn with_code(compiled: PathBuf) -> anyhow::Result<(Catalogue, Arc<Host>)> {
    let on_compiling = || -> Box<dyn Send> {
        tracing::info!("compiling a module to machine code");
        Box::new(log::Spinner::start("compiling"))
    };
    let compiler = || this_program("compile");
    let cache = Cache { folder: compiled, compiler, on_compiling };
    let host = Arc::new(Host::new(cache).map_err(|error| anyhow!(error))?);
    let mut catalogue = built_ins();
    catalogue.set_code(host.clone());
    Ok((catalogue, host))
}

/// A command of this very program, even if its file has been replaced since.
pub fn this_program(command: &str) -> Command {
    let mut program = Command::new("/proc/self/exe");
    program.arg0("gale").arg(command);
    program
}

pub fn assignment(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}
