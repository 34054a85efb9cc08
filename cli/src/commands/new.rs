//! `gale new`: makes a project from a template.

use std::path::{Path, PathBuf};

use anyhow::Context;
use gale_toolchains::{GO, JS, Language, PYTHON, RUST, cache, sdk};
use include_dir::{Dir, include_dir};

use crate::exit::Usage;
use crate::log;

const SDK_FOLDER: &str = "gale-sdk";
const SCHEMA_FILE: &str = "topology.schema.json";

/// The `tests` section that is appended to every language's topology file.
const TESTS: &str = include_str!("../../templates/tests.yaml");

/// One folder of templates for each language. The names of manifests end in `.template`, or build
/// tools would take them for part of Gale.
static TEMPLATES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/templates");

#[derive(clap::Args)]
pub struct Args {
    /// The folder to make the project in
    dir: PathBuf,
    /// The language of the project's bolts
    #[arg(long, value_enum, default_value = "rust")]
    lang: Lang,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Lang {
    Rust,
    #[value(alias = "py")]
    Python,
    #[value(alias = "javascript")]
    Js,
    #[value(alias = "typescript")]
    Ts,
    Go,
    Java,
}

impl Lang {
    /// The name of the language's folder of templates, and the toolchain whose SDK they use.
    fn parts(self) -> (&'static str, &'static Language) {
        match self {
            Self::Rust => ("rust", &RUST),
            Self::Python => ("python", &PYTHON),
            Self::Js => ("js", &JS),
            Self::Ts => ("ts", &JS),
            Self::Go => ("go", &GO),
            Self::Java => ("java", &gale_toolchains::java::MAVEN),
        }
    }
}

pub fn execute(Args { dir, lang }: &Args) -> anyhow::Result<()> {
    let (name, language) = lang.parts();
    let files = template(name).with_context(|| format!("this Gale has no template for {name}"))?;
    let paths = files.iter().map(|(path, _)| &**path).chain([SDK_FOLDER.as_ref()]);
    if let Some(taken) = paths.map(|it| dir.join(it)).find(|it| it.symlink_metadata().is_ok()) {
        return Err(
            Usage(format!("{} already exists; choose an empty folder", taken.display())).into()
        );
    }
    write_project(dir, &files, language)
        .with_context(|| format!("cannot write in {}", dir.display()))?;
    let enter =
        if dir == Path::new(".") { String::new() } else { format!("    cd {}\n", shell_word(dir)) };
    log::say(&format!(
        "made a project in {}. Try it:\n\n{enter}    echo 'to be or not to be' | gale run",
        dir.display()
    ));
    Ok(())
}

fn template(name: &str) -> Option<Vec<(PathBuf, &'static str)>> {
    let file = |(path, contents): (&Path, &'static [u8])| {
        let path = path.strip_prefix(name).ok()?.to_str()?;
        Some((path.trim_end_matches(".template").into(), str::from_utf8(contents).ok()?))
    };
    sdk::files_in(TEMPLATES.get_dir(name)?).into_iter().map(file).collect()
}

fn write_project(
    dir: &Path,
    files: &[(PathBuf, &str)],
    language: &Language,
) -> std::io::Result<()> {
    std::fs::create_dir_all(dir)?;
    let name = topology_name(&dir.canonicalize()?);
    for (path, template) in files {
        let mut text = template.replace("PROJECT_NAME", &name);
        if path == "topology.yaml" {
            text = format!(
                "# yaml-language-server: $schema={SDK_FOLDER}/{SCHEMA_FILE}\n{text}{TESTS}"
            );
        }
        cache::write(&dir.join(path), text.as_bytes())?;
    }
    cache::write(&dir.join(SDK_FOLDER).join(SCHEMA_FILE), gale_spec::SCHEMA.as_bytes())?;
    language.sdk.unpack(&dir.join(SDK_FOLDER))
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
