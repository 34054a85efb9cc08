//! The data of a guest's wasmtime store: the sandbox's limits, and the host functions that the
//! guest imports.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use gale_operator::units::format_size;
use gale_operator::{Gate, Sandbox, path_of};
use wasmtime::ResourceLimiter;
use wasmtime::component::ResourceTable;
use wasmtime_wasi::{FsPerms, WasiCtx, WasiCtxView, WasiView};

use crate::bindings::exports::gale::guest::operator::{Encoding, Payload};
use crate::bindings::gale::guest::{http, log, state};
use crate::floats;
use crate::guest_log::{GuestLog, Pipe};
use crate::http::Http;
use crate::state::KeyedState;
use crate::timer::Pauses;

/// The most open files and streams. They live in the host, so the memory limit does not count them.
const MAX_RESOURCES: usize = 512;
const MAX_RANDOM_BYTES: u64 = 1 << 20;

/// A limit that a guest has passed, in words for its user.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct OverLimit(String);

pub struct StoreData {
    pub log: GuestLog,
    /// The encoding that the guest's manifest names, once the manifest has been read.
    pub encoding: Encoding,
    pub knows_decimals: bool,
    pub pauses: Arc<Pauses>,
    /// Present for a `stateful` bolt.
    pub keyed_state: Option<KeyedState>,
    http: Http,
    wasi: WasiCtx,
    resources: ResourceTable,
    /// The total over all of the guest's memories and tables.
    memory_used: usize,
    memory_limit: u64,
}

/// A guest reads the clock that its timers go by.
struct StateClock;

impl wasmtime_wasi::HostWallClock for StateClock {
    fn resolution(&self) -> std::time::Duration {
        std::time::Duration::from_micros(1)
    }

    fn now(&self) -> std::time::Duration {
        std::time::Duration::from_micros(gale_state::clock::now().0.try_into().unwrap_or(0))
    }
}

impl StoreData {
    /// Every guest gets a clock, random numbers and a log. It gets anything else only if `sandbox`
    /// allows that.
    pub fn new(sandbox: &Sandbox, gate: &Gate, log: GuestLog) -> Result<Self, String> {
        let mut wasi = WasiCtx::builder();
        wasi.stdout(log.pipe(Pipe::Stdout)).stderr(log.pipe(Pipe::Stderr));
        wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
        wasi.max_random_size(MAX_RANDOM_BYTES).wall_clock(StateClock);
        for name in &sandbox.env {
            if let Some(value) = gate.env(name)? {
                wasi.env(name, value);
            }
        }
        for dir in &sandbox.dirs {
            let refuse = |cause: &dyn std::fmt::Display| {
                format!("cannot open {dir}, from `allow.dirs`: {cause}")
            };
            let folder = gate.whole_folder(dir).map_err(|error| refuse(&error))?;
            // The folder is opened under both names, so that a path works whichever way the guest
            // was given it.
            for name in [dir, &normalized(&gate.absolute(dir))] {
                wasi.preopened_dir(path_of(&folder), name, FsPerms::ReadWrite)
                    .map_err(|error| refuse(&error))?;
            }
        }
        if !sandbox.dirs.is_empty() {
            // Without `PWD`, Go takes a relative path to begin in the first preopened folder.
            wasi.env("PWD", normalized(&gate.absolute(".")));
        }
        let mut resources = ResourceTable::new();
        resources.set_max_capacity(MAX_RESOURCES);
        Ok(Self {
            log,
            encoding: Encoding::MessagePack,
            knows_decimals: false,
            pauses: Arc::default(),
            keyed_state: None,
            http: Http::new(&sandbox.http, gate)?,
            wasi: wasi.build(),
            resources,
            memory_used: 0,
            memory_limit: sandbox.memory,
        })
    }

    /// Converts one message to the guest's encoding, and to the types that the guest knows.
    pub fn message(&self, packed: Vec<u8>) -> Result<Payload, String> {
        let converted = if self.knows_decimals { None } else { floats::for_decimals(&packed) };
        self.encoding.message(converted.unwrap_or(packed))
    }

    /// Like `message`, for a sequence of rows.
    pub fn series(&self, packed: &[u8]) -> Result<Payload, String> {
        let converted = if self.knows_decimals { None } else { floats::for_decimals(packed) };
        self.encoding.series(converted.as_deref().unwrap_or(packed))
    }

    /// Traps rather than refuses, or the guest's own abort would hide the cause.
    fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.memory_used = self.memory_used.saturating_add(bytes);
        if self.memory_used as u64 > self.memory_limit {
            let limit = format_size(self.memory_limit);
            return Err(OverLimit(format!(
                "it went past its memory limit of {limit} (`limits.memory`)"
            ))
            .into());
        }
        if tracing::enabled!(tracing::Level::DEBUG) {
            let grown = format!("its memory has grown to {} KiB", self.memory_used >> 10);
            self.log.write(log::Level::Debug, &grown);
        }
        Ok(true)
    }
}

/// An absolute path with no `.` or `..`, which is how Go spells one before it looks for its folder.
fn normalized(path: &Path) -> String {
    let mut normalized = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = normalized.pop(),
            part => normalized.push(part),
        }
    }
    normalized.to_string_lossy().into_owned()
}

impl ResourceLimiter for StoreData {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current))
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current).saturating_mul(size_of::<usize>()))
    }

    /// Each memory reserves gigabytes of address space, however small it is.
    fn memories(&self) -> usize {
        16
    }
}

impl WasiView for StoreData {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.resources }
    }
}

impl log::Host for StoreData {
    fn write(&mut self, level: log::Level, message: String) {
        self.log.write(level, &message);
    }
}

impl http::Host for StoreData {
    async fn send(&mut self, request: http::Payload) -> wasmtime::Result<Vec<u8>> {
        let encoding = self.encoding;
        let request = encoding.unpack_message(match request {
            http::Payload::Bytes(bytes) => bytes,
            http::Payload::Text(text) => text.into_bytes(),
        });
        let send = self.http.send(request, |head| encoding.message(head).map(Payload::into_bytes));
        self.pauses.on_network(send).await.map_err(wasmtime::Error::msg)
    }

    async fn receive(&mut self, max: u32) -> wasmtime::Result<Result<Vec<u8>, String>> {
        Ok(self.pauses.on_network(self.http.receive(max as usize)).await)
    }
}

impl state::Host for StoreData {
    fn request(&mut self, request: state::Payload) -> wasmtime::Result<state::Payload> {
        let request = self.encoding.unpack_message(match request {
            state::Payload::Bytes(bytes) => bytes,
            state::Payload::Text(text) => text.into_bytes(),
        });
        let answer =
            request.map(|request| crate::state::answer(self.keyed_state.as_mut(), &request));
        let answer = answer.and_then(|answer| self.message(answer));
        Ok(match answer.map_err(wasmtime::Error::msg)? {
            Payload::Bytes(bytes) => state::Payload::Bytes(bytes),
            Payload::Text(text) => state::Payload::Text(text),
        })
    }
}
