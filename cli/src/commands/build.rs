//! `gale build`: builds a topology's code to WebAssembly modules.

use std::fs;
use std::path::PathBuf;

use anyhow::Context;
use serde_json::json;

use crate::load::FileArgs;
use crate::report;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    file: FileArgs,
    /// Copy each component's module to this folder, as ID.wasm
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn execute(args: &Args) -> anyhow::Result<()> {
    let mut modules = args.file.load()?.modules;
    if let Some(folder) = &args.out {
        for found in &mut modules {
            found.wasm.path = folder.join(format!("{}.wasm", found.component));
            let copy = fs::create_dir_all(folder)
                .and_then(|()| fs::write(&found.wasm.path, &found.wasm.bytes));
            copy.with_context(|| format!("cannot write {}", found.wasm.path.display()))?;
        }
    }
    if args.file.json {
        let entries = modules.iter().map(|found| {
            let module = json!({
                "path": found.wasm.path.to_string_lossy(),
                "operator": found.module.operator,
                "bytes": found.wasm.bytes.len(),
                "sha256": found.module.hash,
            });
            (found.component.clone(), module)
        });
        return report::print_json(&json!({ "modules": serde_json::Map::from_iter(entries) }));
    }
    let width = modules.iter().map(|found| found.component.len()).max().unwrap_or(0);
    let lines = modules
        .iter()
        .map(|found| format!("{:width$}  {}\n", found.component, found.wasm.path.display()));
    report::print(&lines.collect::<String>())
}
