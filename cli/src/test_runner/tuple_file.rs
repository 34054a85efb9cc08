//! Reads a test's `file` with the `file` spout, so that a test takes every format that a topology does.

use anyhow::{Context, bail};
use gale_operator::testing::{Component, Drained};
use gale_operator::{Catalogue, Next, Role};
use gale_spec::{TupleFile, Tuples};

use super::mocks::MAX_TUPLES;

/// The tuples that are listed, and then those of the file if there is one.
pub async fn with_rows(listed: &Tuples, catalogue: &Catalogue) -> anyhow::Result<Tuples> {
    let mut all = listed.clone();
    let Some(TupleFile { path, options }) = &listed.file else { return Ok(all) };
    let mut reader = Component { emits: Some(listed.fields.clone()), ..Component::with([]) };
    reader.options = gale_tuple::Value::map(
        options.iter().cloned().chain([("path".into(), path.as_str().into())]),
    );
    let kind = catalogue.built_in(Role::Spout, "file").context("there is no `file` spout")?;
    let (mut spout, mut read) = (reader.spout(&**kind).await?, Drained::default());
    loop {
        let next = read.pull(&mut *spout, 1024).await?;
        if let Some(record) = read.unreadable.first() {
            bail!("cannot read {}: {}", record.origin.as_ref().unwrap_or(path), record.error);
        }
        if read.rows.len() > MAX_TUPLES {
            bail!("{path} has over {MAX_TUPLES} tuples");
        }
        if next == Next::Ended {
            all.tuples.extend(read.rows.into_iter().map(|row| row.into_iter().map(Some).collect()));
            return Ok(all);
        }
    }
}
