//! Resolves a component's `code` to a module that Gale can run, building it if need be.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use gale_operator::{Role, is_near, listed, suggest};
use gale_proto::Module;
use gale_spec::{Modules, ResolveError};
use gale_storage::MAX_MODULE_BYTES;
use gale_wasm::{Host, ModuleError, Offered};
use tokio::runtime::Runtime;

use crate::language::CachedModule;
use crate::{GO, JS, PYTHON, RUST};

const FORMS: &str = "give a `.py`, `.js`, `.ts` or `.rs` file, the folder of a Go or Cargo \
                     package, or a `.wasm` component";

/// One component's module.
#[derive(Clone, Debug)]
pub struct ResolvedModule {
    pub component: String,
    pub module: Module,
    pub wasm: Wasm,
}

#[derive(Clone, Debug)]
pub struct Wasm {
    pub path: PathBuf,
    pub bytes: Bytes,
    /// The paths whose change makes the module stale.
    pub inputs: Vec<PathBuf>,
    hash: String,
    offered: Vec<Offered>,
}

/// Builds and checks each source once, however many components use it.
pub struct Resolver<'a> {
    /// The folder of the topology file.
    folder: &'a Path,
    cache: &'a Path,
    host: &'a Host,
    runtime: &'a Runtime,
    loaded: HashMap<String, Result<Wasm, ResolveError>>,
    found: Vec<ResolvedModule>,
}

impl<'a> Resolver<'a> {
    pub fn new(folder: &'a Path, cache: &'a Path, host: &'a Host, runtime: &'a Runtime) -> Self {
        Self { folder, cache, host, runtime, loaded: HashMap::new(), found: Vec::new() }
    }

    pub fn into_modules(self) -> Vec<ResolvedModule> {
        self.found
    }

    fn load(&self, written: &str) -> Result<Wasm, ResolveError> {
        let CachedModule { module: path, inputs } = self.build(written)?;
        let refuse =
            |cause: String| ResolveError::new(format!("cannot read `{written}`: {cause}"), FORMS);
        if fs::metadata(&path).is_ok_and(|file| file.len() > MAX_MODULE_BYTES as u64) {
            return Err(refuse(format!("it is larger than {} MiB", MAX_MODULE_BYTES >> 20)));
        }
        let bytes = Bytes::from(fs::read(&path).map_err(|error| refuse(error.to_string()))?);
        let hash = gale_storage::hash(&bytes);
        let offered = self.runtime.block_on(self.host.inspect(&hash, &bytes));
        let offered = offered
            .map_err(|error| ResolveError::new(format!("`{written}` {error}"), advice(&error)))?;
        Ok(Wasm { path, bytes, inputs, hash, offered })
    }

    fn build(&self, written: &str) -> Result<CachedModule, ResolveError> {
        let path = self.folder.join(written);
        let extension = path.extension().and_then(|extension| extension.to_str());
        let language = match extension.unwrap_or_default() {
            _ if !path.exists() => return Err(self.missing(written, &path)),
            _ if path.join("Cargo.toml").is_file() => &RUST,
            _ if has_go_files(&path) => &GO,
            "rs" if path.is_file() => &RUST,
            "py" if path.is_file() => &PYTHON,
            "js" | "mjs" | "ts" | "mts" if path.is_file() => &JS,
            "go" if path.is_file() => &GO,
            "wasm" if path.is_file() => {
                return Ok(CachedModule { inputs: vec![path.clone()], module: path });
            }
            _ => {
                return Err(ResolveError::new(
                    format!("`{written}` is not code that Gale can run"),
                    FORMS,
                ));
            }
        };
        language.module_of(&path, written, self.cache)
    }

    fn missing(&self, written: &str, path: &Path) -> ResolveError {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let neighbours =
            path.parent().and_then(|folder| fs::read_dir(Path::new(".").join(folder)).ok());
        let mut names: Vec<PathBuf> = neighbours
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.file_name().into())
            .collect();
        names.sort();
        let near = names.iter().find(|other| {
            other.file_stem() == path.file_stem() || is_near(&name, &other.to_string_lossy())
        });
        let help = match near {
            Some(near) => {
                format!("did you mean `{}`?", Path::new(written).with_file_name(near).display())
            }
            None => "paths to code are relative to the topology file".into(),
        };
        ResolveError::new(format!("there is no file or folder `{}`", path.display()), help)
    }
}

impl Modules for Resolver<'_> {
    fn resolve(&mut self, component: &str, role: Role, code: &str) -> Result<Module, ResolveError> {
        let split = code.rsplit_once(':').filter(|_| !self.folder.join(code).exists());
        let (written, name) = split.map_or((code, None), |(path, name)| (path, Some(name)));
        if !self.loaded.contains_key(written) {
            self.loaded.insert(written.to_owned(), self.load(written));
        }
        let wasm = self.loaded[written].clone()?;
        let module = Module {
            hash: wasm.hash.clone(),
            operator: choose(&wasm.offered, role, written, name)?,
        };
        self.found.push(ResolvedModule {
            component: component.to_owned(),
            module: module.clone(),
            wasm,
        });
        Ok(module)
    }
}

fn has_go_files(folder: &Path) -> bool {
    let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.any(|entry| entry.path().extension().is_some_and(|extension| extension == "go"))
}

/// Chooses the operator with this name or, without a name, the only operator in this role.
fn choose(
    offered: &[Offered],
    role: Role,
    path: &str,
    name: Option<&str>,
) -> Result<String, ResolveError> {
    let fitting: Vec<&str> =
        offered.iter().filter(|it| it.role == role).map(|it| &*it.name).collect();
    let misplaced = offered.iter().find(|it| name.is_none_or(|name| name == it.name));
    match (name, &fitting[..], misplaced) {
        (Some(name), _, _) if fitting.contains(&name) => Ok(name.to_owned()),
        (None, [only], _) => Ok((*only).to_owned()),
        (None, [first, ..], _) => Err(ResolveError::new(
            format!("`{path}` has several {role}s: {}", listed(&fitting, "and")),
            format!("name one, as in `{path}:{first}`"),
        )),
        (_, _, Some(other)) => Err(ResolveError::new(
            format!("`{}` in `{path}` is a {}, not a {role}", other.name, other.role),
            format!("move this component under `{}s`", other.role),
        )),
        (None, _, None) => Err(ResolveError::new(
            format!("`{path}` has no {role}"),
            "in Go, register one in `init`; in JavaScript, `export` its class",
        )),
        (Some(name), _, None) => Err(ResolveError::new(
            format!("`{path}` has no {role} `{name}`"),
            suggest(name, &fitting),
        )),
    }
}

fn advice(error: &ModuleError) -> &'static str {
    match error {
        ModuleError::NotWasm | ModuleError::Invalid(_) | ModuleError::Start(_) => {
            "build it again, or point `code` at its source"
        }
        ModuleError::NotComponent => "build it for `wasm32-wasip2`, or point `code` at its source",
        ModuleError::Imports(_) => {
            "guests get Gale's log and HTTP, and WASI 0.2 without `wasi:http`"
        }
        ModuleError::Exports(_) => "in Rust, add `gale_sdk::export!(YourBolt);`",
    }
}
