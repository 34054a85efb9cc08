//! Builds a Maven project into its jar.

use std::fs;
use std::process::Command;

use crate::language::{BuildError, BuildJob, BuildOutput, Language};
use crate::sdk::Sdk;
use crate::{console, fingerprint, tools};

/// Its SDK is Storm's own, which the project gets from Maven.
pub static MAVEN: Language =
    Language { name: "maven", sdk: Sdk { files: &[], folders: &[] }, build };

fn build(job: &BuildJob<'_>) -> anyhow::Result<BuildOutput> {
    let mut mvn = Command::new("mvn");
    mvn.args(["--quiet", "--batch-mode", "-Dmaven.test.skip=true", "package"])
        .current_dir(job.source);
    let built = tools::run(
        &mut mvn,
        "building with Maven",
        "install Maven, or build the jar yourself and name it under `jar`",
    )?;
    if !built.is_success {
        console::say(format!("{}{}", built.stdout, built.stderr).trim_end());
        return Err(BuildError::new("Maven failed", "its messages are above").into());
    }
    // The jar that has the project's dependencies is larger than its others.
    let files =
        fs::read_dir(job.source.join("target")).into_iter().flatten().flatten().map(|it| it.path());
    let jars = files.filter(|it| it.extension().is_some_and(|it| it == "jar"));
    let jars = Vec::from_iter(jars.filter_map(|it| Some((fs::metadata(&it).ok()?, it))));
    let newest = jars.iter().filter_map(|(file, _)| file.modified().ok()).max();
    let is_recent = |file: &fs::Metadata| {
        newest.zip(file.modified().ok()).is_some_and(|(newest, own)| own + SAME_BUILD >= newest)
    };
    let jar = jars.iter().filter(|(file, _)| is_recent(file)).max_by_key(|(file, _)| file.len());
    let (_, jar) = jar.ok_or_else(|| {
        BuildError::new("it has made no jar in `target`", "name the jar itself under `jar`")
    })?;
    Ok(BuildOutput::new(
        jar.clone(),
        vec![job.source.join("pom.xml")],
        fingerprint::all_of(&job.source.join("src/main")),
    ))
}

/// An older jar is left from a build under another name or version.
const SAME_BUILD: std::time::Duration = std::time::Duration::from_secs(10);
