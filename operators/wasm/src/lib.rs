//! Runs user code on wasmtime.

mod cache;
mod floats;
mod guest_log;
mod host;
mod http;
mod instance;
mod json;
mod operator;
mod reply;
mod stack;
mod state;
mod store;
mod ticker;
mod timer;
mod under_way;

pub use cache::{Cache, compile_into, trim_cache};
pub use host::{Host, ModuleError, Offered};

mod bindings {
    wasmtime::component::bindgen!({
        path: "../../sdk/wit",
        world: "guest",
        imports: { "gale:guest/http": async | trappable, "gale:guest/state": trappable },
        exports: { default: async },
    });
}
