use std::path::{Path, PathBuf};

use anyhow::Context;

use crate::exit::Usage;
use crate::{cache, log, sdk};

const SDK_FOLDER: &str = "gale-sdk";

/// Manifests are stored under other names, because Cargo would take them for packages of Gale's.
const RUST: [(&str, &str); 6] = [
    ("topology.yaml", include_str!("../../templates/rust/topology.yaml")),
    ("README.md", include_str!("../../templates/rust/README.md")),
    ("Cargo.toml", include_str!("../../templates/rust/workspace.toml")),
    ("bolts/Cargo.toml", include_str!("../../templates/rust/package.toml")),
    ("bolts/src/lib.rs", include_str!("../../templates/rust/lib.rs")),
    (".gitignore", "/target\n"),
];

#[derive(clap::Args)]
pub struct Args {
    /// The folder to make it in
    dir: PathBuf,
    /// The language of its bolts; only `rust` is supported yet
    #[arg(long, default_value = "rust")]
    lang: String,
}

pub fn execute(Args { dir, lang }: &Args) -> anyhow::Result<()> {
    match lang.as_str() {
        "rust" => {}
        "python" | "js" | "ts" | "go" => {
            return Err(Usage(format!("`--lang {lang}` is not supported yet; use `rust`")).into());
        }
        _ => return Err(Usage(format!("there is no language `{lang}`; use `rust`")).into()),
    }
    let mut paths =
        RUST.iter().map(|(path, _)| *path).chain([SDK_FOLDER]).map(|path| dir.join(path));
    if let Some(taken) = paths.find(|path| path.symlink_metadata().is_ok()) {
        return Err(
            Usage(format!("{} already exists; choose an empty folder", taken.display())).into()
        );
    }
    write_project(dir).with_context(|| format!("cannot write in {}", dir.display()))?;
    let enter =
        if dir == Path::new(".") { String::new() } else { format!("    cd {}\n", shell_word(dir)) };
    log::say(&format!(
        "made a project in {}. Try it:\n\n{enter}    echo 'to be or not to be' | gale run",
        dir.display()
    ));
    Ok(())
}

fn write_project(dir: &Path) -> std::io::Result<()> {
    std::fs::create_dir_all(dir)?;
    let name = topology_name(&dir.canonicalize()?);
    for (path, template) in RUST {
        cache::write(&dir.join(path), template.replace("PROJECT_NAME", &name).as_bytes())?;
    }
    sdk::unpack(&dir.join(SDK_FOLDER))
}

fn topology_name(dir: &Path) -> String {
    let folder = dir.file_name().unwrap_or_default().to_string_lossy();
    let words: Vec<&str> = folder
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    if words.is_empty() { "my-topology".into() } else { format!("{:.100}", words.join("-")) }
}

fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "_-./".contains(c));
    if is_plain { text.into_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
