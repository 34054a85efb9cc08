//! Builds users' code into WebAssembly modules, with one builder for each language, and gets
//! [`java`] ready to run.
//!
//! A [`Resolver`] turns a component's `code` into a module. The builders install pinned tools into
//! the [`cache`], and the SDKs are embedded in the binary.

pub mod cache;
mod cargo;
pub mod console;
mod fingerprint;
mod go;
pub mod java;
mod js;
mod language;
mod python;
mod resolver;
mod rust;
pub mod sdk;
mod source_tree;
mod tools;

pub use self::resolver::{ResolvedModule, Resolver, Wasm};
pub use self::{
    fingerprint::is_source, go::GO, js::JS, language::Language, python::PYTHON, rust::RUST,
};
