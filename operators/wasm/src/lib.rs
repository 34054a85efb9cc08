//! Runs user code on wasmtime.

mod cache;
mod guest_log;
mod host;
mod instance;
mod operator;
mod reply;
mod store;
mod ticker;

pub use cache::trim_cache;
pub use host::{Host, ModuleError, Offered};

mod bindings {
    wasmtime::component::bindgen!({
        path: "../../sdk/wit",
        world: "guest",
        exports: { default: async },
    });
}
