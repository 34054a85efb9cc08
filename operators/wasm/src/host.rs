//! Loads and links modules, and opens a task for each component with `code`.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use gale_operator::{
    Code, Declaration, Description, Fault, Gate, Kind, OpenContext, Operator, Role, Sandbox,
    async_trait,
};
use gale_tuple::abi::Setup;
use tokio::sync::OnceCell;
use wasmtime::component::{Component, HasSelf, Linker};
use wasmtime::{Config, Engine, ProfilingStrategy};

use crate::bindings::exports::gale::guest::operator as wit;
use crate::bindings::{Guest, GuestPre};
use crate::cache::Cache;
use crate::guest_log::GuestLog;
use crate::instance::Instance;
use crate::operator::GuestTask;
use crate::store::StoreData;
use crate::ticker::Ticker;

/// Why a module cannot be run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ModuleError {
    #[error("is not WebAssembly")]
    NotWasm,
    #[error("is a core WebAssembly module, not a component")]
    NotComponent,
    #[error("is not a valid component: {0}")]
    Invalid(String),
    #[error("imports what Gale does not offer: {0}")]
    Imports(String),
    #[error("exports no Gale bolt or spout: {0}")]
    Exports(String),
    #[error("cannot start: {0}")]
    Start(String),
}

/// One bolt or spout of a module.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Offered {
    pub name: String,
    pub role: Role,
}

/// A worker outlives many updates. Past this many, modules are loaded from disk again when needed.
const LOADED_MODULES: usize = 32;

type Loaded = Arc<OnceCell<Result<GuestPre<StoreData>, ModuleError>>>;

/// The [`Kind`] that runs every component with `code`. Each module is compiled or loaded once.
pub struct Host {
    linker: Arc<Linker<StoreData>>,
    ticker: Arc<Ticker>,
    cache: Cache,
    modules: Mutex<HashMap<String, Loaded>>,
    logs: Mutex<HashMap<(String, String), GuestLog>>,
}

impl Host {
    pub fn new(cache: Cache) -> Result<Self, String> {
        let start = || -> wasmtime::Result<_> {
            let engine = Engine::new(&config())?;
            let mut linker = Linker::new(&engine);
            wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
            Guest::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;
            Ok((Arc::new(linker), Arc::new(Ticker::start(&engine)?)))
        };
        let (linker, ticker) =
            start().map_err(|error| format!("cannot start wasmtime: {error:#}"))?;
        Ok(Self { linker, ticker, cache, modules: Mutex::default(), logs: Mutex::default() })
    }

    /// Checks that Gale can run a module, and asks it what it offers. `hash` is its SHA-256.
    pub async fn inspect(&self, hash: &str, module: &Bytes) -> Result<Vec<Offered>, ModuleError> {
        let (pre, log) =
            (self.load(hash, module).await?, GuestLog::new(format!("module {hash:.8}")));
        let describe = async {
            Instance::new(&pre, self.ticker.clone(), &Sandbox::default(), &Gate::default(), log)
                .await?
                .describe()
                .await
        };
        let manifest = describe.await.map_err(ModuleError::Start)?;
        let offered = manifest.operators.into_iter().map(|wit::Entry { name, role }| Offered {
            name,
            role: if matches!(role, wit::Role::Spout) { Role::Spout } else { Role::Bolt },
        });
        Ok(offered.collect())
    }

    async fn load(&self, hash: &str, module: &Bytes) -> Result<GuestPre<StoreData>, ModuleError> {
        let loaded = {
            let mut modules = lock(&self.modules);
            if modules.len() >= LOADED_MODULES && !modules.contains_key(hash) {
                modules.clear();
            }
            modules.entry(hash.to_owned()).or_default().clone()
        };
        let load = || async {
            let (linker, cache, hash, module) =
                (self.linker.clone(), self.cache.clone(), hash.to_owned(), module.clone());
            let compile = move || {
                check_header(&module)?;
                let component = cache.load_or_compile(linker.engine(), &hash, &module);
                link(
                    &linker,
                    &component
                        .map_err(|error| ModuleError::Invalid(error.root_cause().to_string()))?,
                )
            };
            let compiled = tokio::task::spawn_blocking(compile).await;
            compiled.map_err(|error| ModuleError::Invalid(error.to_string()))?
        };
        loaded.get_or_init(load).await.clone()
    }

    fn log_of(&self, setup: &Setup) -> GuestLog {
        let task = format!("{}[{}]", setup.component, setup.task);
        lock(&self.logs)
            .entry((setup.topology.clone(), task.clone()))
            .or_insert_with(|| GuestLog::new(task))
            .clone()
    }
}

#[async_trait]
impl Kind for Host {
    /// User code emits what its topology file says, and reads its own options.
    fn describe(&self, declared: &Declaration<'_>) -> Description {
        Description { emits: declared.emits.map(<[_]>::to_vec), ..Description::default() }
    }

    async fn compile(&self, code: &Code) {
        self.load(&code.hash, &code.module).await.ok();
    }

    async fn open(
        &self,
        OpenContext { setup, code, gate, state, .. }: &OpenContext,
    ) -> Result<Operator, Fault> {
        let code = code.as_ref().ok_or_else(|| Fault::Fatal("it has no module".into()))?;
        let pre = self.load(&code.hash, &code.module).await;
        let pre = pre.map_err(|error| Fault::Fatal(format!("its module {error}")))?;
        let open = async {
            let instance =
                Instance::new(&pre, self.ticker.clone(), &code.sandbox, gate, self.log_of(setup))
                    .await;
            GuestTask::open(instance.map_err(Fault::Fatal)?, setup, state.as_ref()).await
        };
        let task =
            Box::new(open.await.map_err(|fault| Fault::Fatal(format!("cannot open: {fault}")))?);
        Ok(if setup.inputs.is_empty() { Operator::Spout(task) } else { Operator::Bolt(task) })
    }
}

pub fn config() -> Config {
    let mut config = Config::new();
    config.epoch_interruption(true);
    // Lets `perf` name the functions of guests.
    if std::env::var_os("GALE_PERF_MAP").is_some() {
        config.profiler(ProfilingStrategy::PerfMap);
    }
    config
}

fn check_header(module: &[u8]) -> Result<(), ModuleError> {
    match module.strip_prefix(b"\0asm") {
        None => Err(ModuleError::NotWasm),
        Some([1, 0, 0, 0, ..]) => Err(ModuleError::NotComponent),
        Some(_) => Ok(()),
    }
}

fn link(
    linker: &Linker<StoreData>,
    component: &Component,
) -> Result<GuestPre<StoreData>, ModuleError> {
    let linked = linker.instantiate_pre(component).map_err(|error| {
        // wasmtime's message quotes the import, and then talks about its linker.
        let message = error.to_string();
        ModuleError::Imports(
            message.split('`').nth(1).map_or(message.clone(), |name| format!("`{name}`")),
        )
    })?;
    GuestPre::new(linked).map_err(|error| ModuleError::Exports(error.to_string()))
}

fn lock<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
