//! Builds a `.rs` file or a Cargo package.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Context;
use include_dir::include_dir;

use super::cargo;
use super::language::{BuildJob, BuildOutput, Language};
use crate::cache;
use crate::sdk::Sdk;

pub static RUST: Language = Language {
    name: "rust",
    sdk: Sdk {
        files: &[
            ("rust/Cargo.toml", include_str!("../../sdk/rust/Cargo.toml")),
            ("tuple/Cargo.toml", include_str!("../../sdk/tuple/Cargo.toml")),
        ],
        folders: &[
            ("rust/src", include_dir!("$CARGO_MANIFEST_DIR/../sdk/rust/src")),
            ("tuple/src", include_dir!("$CARGO_MANIFEST_DIR/../sdk/tuple/src")),
        ],
    },
    build,
};

const MANIFESTS: [&str; 4] =
    ["Cargo.toml", "Cargo.lock", "rust-toolchain.toml", ".cargo/config.toml"];

fn build(job: &BuildJob<'_>) -> anyhow::Result<BuildOutput> {
    let mut built = if job.source.is_dir() {
        if job.has_backdated_change {
            // Cargo compares modification times, and cannot be told which of its outputs are stale.
            std::fs::remove_dir_all(job.folder.join("target")).ok();
        }
        // Each package has its own target folder, because Cargo would confuse two packages of the
        // same name.
        cargo::build(job.source, &job.folder.join("target"))?
    } else {
        write_package(job)?;
        if job.has_backdated_change {
            cargo::clean(job.folder, &package_name(job), &job.shared.join("target"));
        }
        cargo::build(job.folder, &job.shared.join("target"))?
    };
    let folders: BTreeSet<&Path> =
        built.sources.iter().flat_map(|path| path.ancestors().skip(1)).collect();
    let manifests = folders.iter().flat_map(|folder| MANIFESTS.map(|name| folder.join(name)));
    built.manifests.extend(manifests);
    Ok(built)
}

/// Makes a package of one file, with the SDK as its only dependency.
fn write_package(job: &BuildJob<'_>) -> anyhow::Result<()> {
    // A JSON string is also a TOML string.
    let quoted = |path: &Path| serde_json::to_string(path).context("its path is not UTF-8");
    let (source, sdk) = (quoted(job.source)?, quoted(&job.sdk.join("rust"))?);
    let name = package_name(job);
    let manifest = format!(
        "[package]\nname = \"{name}\"\nedition = \"2024\"\n\n\
         [lib]\npath = {source}\n\n\
         [dependencies]\ngale-sdk = {{ path = {sdk} }}\n\n\
         [profile.release]\ncodegen-units = 1\nlto = true\n\n\
         [workspace]\n"
    );
    cache::write(&job.folder.join("Cargo.toml"), manifest.as_bytes())?;
    cargo::lock_offline(job.folder);
    Ok(())
}

fn package_name(job: &BuildJob<'_>) -> String {
    format!("guest-{}", job.folder.file_name().unwrap_or_default().display())
}
