//! Wraps the WASI 0.1 module from Go's compiler in a WebAssembly component.

use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};
use wit_parser::Resolve;

use crate::language::BuildError;
use crate::sdk::WIT;

pub fn wrap(core: &[u8]) -> Result<Vec<u8>, BuildError> {
    encode(core.to_vec()).map_err(|error| {
        BuildError::new(
            format!("cannot make a component of it: {error:#}"),
            "only Gale's SDK may use `//go:wasmimport` and `//go:wasmexport`",
        )
    })
}

fn encode(mut core: Vec<u8>) -> anyhow::Result<Vec<u8>> {
    let mut resolve = Resolve::default();
    let package = resolve.push_str("guest.wit", WIT)?;
    let world = resolve.select_world(&[package], None)?;
    embed_component_metadata(&mut core, &resolve, world, StringEncoding::UTF8)?;
    ComponentEncoder::default()
        .module(&core)?
        .adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER)?
        .encode()
}
