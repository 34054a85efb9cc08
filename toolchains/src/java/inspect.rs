//! Asks Java classes which streams and ticks they declare.

use std::collections::BTreeMap;
use std::fs;

use gale_proto::{Field, JavaDeclaration, Stream};
use gale_spec::{JavaComponent, ResolveError};
use gale_tuple::write;
use serde::Deserialize;

use super::{INSTALL, LocatedFiles, Runtime, explain};
use crate::{cache, tools};

#[derive(Deserialize)]
struct Answer {
    error: Option<String>,
    #[serde(default)]
    streams: BTreeMap<String, Vec<String>>,
    tick_seconds: Option<u64>,
}

impl Runtime {
    /// Returns each component's declaration, or why its class cannot be used. The answers are kept
    /// under the `hash` of the files, since asking takes a JVM.
    pub fn inspect(
        &self,
        (files, hash): (&LocatedFiles, &str),
        components: &[&JavaComponent],
    ) -> Result<Vec<Result<JavaDeclaration, String>>, ResolveError> {
        let mut questions = Vec::new();
        write::list(&mut questions, components.len());
        for component in components {
            write::list(&mut questions, 3);
            write::str(&mut questions, &component.class);
            write::str(&mut questions, &component.role.to_string());
            questions.extend_from_slice(&component.args);
        }
        let kept =
            self.folder.join("declared").join(cache::key(&[hash.as_bytes(), &questions].concat()));
        let mut java = self.command(&files.jars)?;
        let mut ask = || -> anyhow::Result<Vec<Answer>> {
            if let Ok(text) = fs::read(&kept) {
                return Ok(serde_json::from_slice(&text)?);
            }
            let folder = tempfile::tempdir()?;
            let [asked, answered] = ["asked", "answered"].map(|name| folder.path().join(name));
            fs::write(&asked, &questions)?;
            java.arg("gale.jvm.Inspect").args([&asked, &answered]);
            tools::run(&mut java, "reading its classes", INSTALL)?
                .or_fail("cannot read its classes")?;
            let text = fs::read(answered)?;
            let answers: Vec<Answer> = serde_json::from_slice(&text)?;
            // A constructor may fail for a cause that is not in the jar.
            if answers.iter().all(|it| it.error.is_none()) {
                cache::write(&kept, &text)?;
            }
            Ok(answers)
        };
        Ok(ask().map_err(explain)?.into_iter().map(declaration).collect())
    }
}

fn declaration(
    Answer { error, mut streams, tick_seconds }: Answer,
) -> Result<JavaDeclaration, String> {
    error.map_or(Ok(()), Err)?;
    let default = ("default".into(), streams.remove("default").unwrap_or_default());
    let stream = |(name, fields): (String, Vec<String>)| Stream {
        name,
        fields: fields.into_iter().map(|name| Field { name, holds: "any".into() }).collect(),
        ..Stream::default()
    };
    Ok(JavaDeclaration {
        streams: [default].into_iter().chain(streams).map(stream).collect(),
        tick_micros: tick_seconds.filter(|it| *it > 0).map(|it| it.saturating_mul(1_000_000)),
    })
}
