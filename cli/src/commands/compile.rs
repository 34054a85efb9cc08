//! Gale runs this for itself, so that the memory that compiling takes goes with a process.

use std::io::Read;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// Where to put the machine code of the module on standard input
    file: PathBuf,
}

pub fn execute(args: &Args) -> anyhow::Result<()> {
    let mut module = Vec::new();
    std::io::stdin().read_to_end(&mut module)?;
    gale_wasm::compile_into(&args.file, &module).map_err(anyhow::Error::msg)
}
