//! Runs one of bench/topologies on files in a temporary folder, and checks what it writes.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::Command;

use anyhow::ensure;
use gale_testbed::Gale;
use tempfile::TempDir;

pub struct Scratch<'a> {
    gale: &'a Gale,
    folder: TempDir,
}

impl<'a> Scratch<'a> {
    pub fn new(gale: &'a Gale) -> io::Result<Self> {
        Ok(Self { gale, folder: TempDir::new()? })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes a file of these lines, and gives its path as the value of a variable.
    pub fn write(
        &self,
        name: &str,
        header: &str,
        mut lines: impl Iterator<Item = String>,
    ) -> io::Result<String> {
        let mut file = BufWriter::new(File::create(self.path(name))?);
        writeln!(file, "{header}")?;
        lines.try_for_each(|line| writeln!(file, "{line}"))?;
        file.flush().map(|()| self.path(name).display().to_string())
    }

    /// The topology must write CSV to its variable `output`.
    pub fn command(&self, topology: &str, variables: &[(&str, &str)]) -> Command {
        let mut run = Command::new(&self.gale.binary);
        run.args(["run", &format!("bench/topologies/{topology}.yaml")]);
        run.arg(format!("--set=output={}", self.path("output.csv").display()));
        run.args(variables.iter().map(|(name, value)| format!("--set={name}={value}")));
        run
    }

    /// Runs a topology in this folder, from a spout with these keys to the bolt `b` with these.
    pub fn pipeline(&self, guarantee: &str, spout: &str, bolt: &str) -> io::Result<Command> {
        let text = format!(
            "name: bench\nguarantee: {guarantee}\nspouts:\n  a: {{ {spout} }}\nbolts:\n  b: {{ inputs: [a], {bolt} }}\n"
        );
        let (file, path) =
            tempfile::Builder::new().suffix(".yaml").tempfile_in(&self.folder)?.keep()?;
        (&file).write_all(text.as_bytes())?;
        let mut run = Command::new(std::path::absolute(&self.gale.binary)?);
        run.arg("run").arg(path).current_dir(&self.folder);
        Ok(run)
    }

    /// Fails unless the last run wrote just these rows, in any order.
    pub fn check(&self, expected: impl Iterator<Item = String>) -> anyhow::Result<()> {
        let text = std::fs::read_to_string(self.path("output.csv"))?;
        let (mut found, mut expected) =
            (Vec::from_iter(text.lines().skip(1)), Vec::from_iter(expected));
        found.sort_unstable();
        expected.sort_unstable();
        let odd = found.iter().zip(&expected).find(|(found, expected)| *found != *expected);
        let counts = (found.len(), expected.len());
        ensure!(
            odd.is_none() && counts.0 == counts.1,
            "the rows and those expected differ: {counts:?}, {odd:?}"
        );
        Ok(())
    }
}
