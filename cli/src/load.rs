//! Reads the topology file that a command names, checks it, and builds its code.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::anyhow;
use gale_catalogue::built_ins;
use gale_operator::Catalogue;
use gale_proto::{SourceFile, Submission, Topology};
use gale_spec::{AnyModule, Diagnostics, Modules, Source, flux};
use gale_toolchains::{ResolvedModule, Resolver, cache};
use gale_wasm::{Cache, Host};

use crate::exit::Usage;
use crate::java::{JavaPacker, capture_flux};
use crate::log;
use crate::process::{runtime, this_program};
use crate::resources::{Archive, Packer};

const DEFAULT_FILE: &str = "topology.yaml";
const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
pub struct FileArgs {
    /// The topology file, or the folder that holds it
    #[arg(default_value = DEFAULT_FILE)]
    file: PathBuf,
    /// Set one of the topology's variables. May be repeated
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = assignment)]
    variables: Vec<(String, String)>,
    /// Take variables from this YAML file. May be repeated; a later file and `--set` override it
    #[arg(long, value_name = "FILE")]
    pub values: Vec<PathBuf>,
    /// Take the values of a Flux file's `${key}` from this properties file
    #[arg(long, value_name = "FILE")]
    filter: Option<PathBuf>,
    /// A jar with the Java classes of a Flux file. May be repeated
    #[arg(long, value_name = "JAR")]
    pub jar: Vec<String>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

/// A topology whose code has been built and checked.
pub struct LoadedTopology {
    pub source: Source,
    pub topology: Topology,
    /// The module of each component that has `code`.
    pub modules: Vec<ResolvedModule>,
    /// The archive of each component that has `resources`, by component id.
    pub resources: BTreeMap<String, Archive>,
    pub catalogue: Catalogue,
}

impl LoadedTopology {
    pub fn submission(&self, workers: Option<u32>) -> Submission {
        let Source { name, text, variables, values, subgraphs, parallelism, folder, java, .. } =
            self.source.clone();
        let modules =
            self.modules.iter().map(|it| (it.component.clone(), it.module.clone())).collect();
        Submission {
            file_name: name,
            source: text,
            variables,
            values,
            subgraphs,
            modules,
            resources: self
                .resources
                .iter()
                .map(|(id, it)| (id.clone(), it.hash.clone()))
                .collect(),
            java,
            workers,
            parallelism,
            folder,
        }
    }
}

pub fn load(source: Source) -> anyhow::Result<LoadedTopology> {
    let cache = cache::folder()?;
    let _in_use = cache::begin_builds(&cache).map_err(|error| Usage(error.to_string()))?;
    let (catalogue, host) = catalogue_with_host(cache.join("compiled"))?;
    let folder = &Path::new(&source.name).parent().unwrap_or(Path::new("")).to_owned();
    let mut resolver = Resolver::new(folder, &cache, &host, runtime()?);
    let mut packer = Packer::new(folder, &mut resolver);
    let mut source = with_subgraphs(translate_if_flux(source, &catalogue, &mut packer)?)?;
    packer.java = JavaPacker::prepare(&mut source)?;
    let topology = gale_spec::check(&source, &catalogue, &mut packer)?;
    let resources = packer.into_archives();
    let modules = resolver.into_modules();
    gale_wasm::trim_cache(&cache.join("compiled"), cache::COMPILED_BYTES);
    Ok(LoadedTopology { source, topology, modules, resources, catalogue })
}

fn with_subgraphs(mut source: Source) -> Result<Source, Diagnostics> {
    gale_spec::gather_subgraphs(&mut source, text_of).map(|()| source)
}

/// Translates a Flux file, so that no later step needs to know about Flux.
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
    pub fn load(&self) -> anyhow::Result<LoadedTopology> {
        load(self.read()?)
    }

    /// Checks everything but the code, which is not built. Only Java is asked what it emits.
    pub fn load_without_building(&self) -> anyhow::Result<Topology> {
        let mut source =
            with_subgraphs(translate_if_flux(self.read()?, &built_ins(), &mut AnyModule)?)?;
        JavaPacker::prepare(&mut source)?;
        Ok(gale_spec::check(&source, &built_ins(), &mut AnyModule)?)
    }

    /// The topology file, or for a Flux file with `--jar` the topology that Storm's Flux makes of it.
    pub fn read(&self) -> anyhow::Result<Source> {
        let source = self.read_as_written()?;
        match (self.jar.is_empty(), flux::is_flux(&source.text)) {
            (true, _) => Ok(source),
            (false, true) => capture_flux(&source, &self.jar),
            (false, false) => Err(Usage(format!(
                "`--jar` is for Flux files; in {}, write `jar` beside `java`",
                source.name
            ))
            .into()),
        }
    }

    pub fn read_as_written(&self) -> Result<Source, Usage> {
        let path =
            if self.file.is_dir() { self.file.join(DEFAULT_FILE) } else { self.file.clone() };
        let SourceFile { name, text } = read_file(&path)?;
        if !self.values.is_empty() && flux::is_flux(&text) {
            return Err(Usage(format!("`--values` is not for Flux files; give {name} `--filter`")));
        }
        let values = self.values.iter().map(|path| read_file(path)).collect::<Result<_, _>>()?;
        let filter = match &self.filter {
            Some(_) if !flux::is_flux(&text) => {
                return Err(Usage(format!("`--filter` is for Flux files; give {name} `--set`")));
            }
            Some(path) => {
                flux::read_properties(&bytes_of(path).map_err(|cause| unreadable(path, &cause))?)
            }
            None => BTreeMap::new(),
        };
        Ok(Source {
            name,
            text,
            variables: self.variables.iter().cloned().collect(),
            values,
            filter,
            ..Source::default()
        })
    }
}

fn read_file(path: &Path) -> Result<SourceFile, Usage> {
    let text = text_of(path).map_err(|cause| unreadable(path, &cause))?;
    Ok(SourceFile { name: path.display().to_string(), text })
}

fn unreadable(path: &Path, cause: &str) -> Usage {
    Usage(format!("cannot read {}: {cause}", path.display()))
}

fn text_of(path: &Path) -> Result<String, String> {
    String::from_utf8(bytes_of(path)?).map_err(|_| "it is not UTF-8".into())
}

fn bytes_of(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| error.to_string())? as u64 > MAX_FILE_BYTES {
        let (limit, help) = (MAX_FILE_BYTES >> 20, "keep data in files of its own");
        return Err(format!("it is larger than {limit} MiB, the limit for a topology; {help}"));
    }
    Ok(bytes)
}

/// The built-ins, and a host for user code that keeps what it compiles in `compiled`.
pub fn catalogue_with_host(compiled: PathBuf) -> anyhow::Result<(Catalogue, Arc<Host>)> {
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

pub fn assignment(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}
