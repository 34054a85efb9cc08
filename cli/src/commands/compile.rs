//! The hidden `gale compile`, which turns a module into machine code. Gale runs it as a child
//! process, so that the compiler's memory is freed when the child exits.

use std::io::Read;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// The file to write the machine code to. The module is read from standard input
    file: PathBuf,
}

pub fn execute(args: &Args) -> anyhow::Result<()> {
    let mut module = Vec::new();
    std::io::stdin().read_to_end(&mut module)?;
    gale_wasm::compile_into(&args.file, &module).map_err(anyhow::Error::msg)
}
