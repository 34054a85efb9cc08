//! The stack of a Rust guest that has trapped. Other languages' runtimes print their own.

use wasmtime::WasmBacktrace;

const FRAMES: usize = 12;

/// The functions that a panic passes through on its way to the trap.
const PANICKING: [&str; 5] =
    ["panic", "__rustc::", "std::process::", "std::sys::", "core::result::unwrap_failed"];

/// One line for each function, innermost first, each after a line feed. Inlined functions are
/// missing.
pub fn of(error: &wasmtime::Error) -> String {
    let frames = error.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
    let names =
        frames.iter().filter_map(|frame| rustc_demangle::try_demangle(frame.func_name()?).ok());
    let names = names.map(|name| format!("{name:#}"));
    let after_panic = names.skip_while(|name| PANICKING.iter().any(|part| name.contains(part)));
    after_panic.take(FRAMES).map(|name| format!("\n  at {name:.200}")).collect()
}
