//! What a topology adds to the library that reads each format, and the Kafka spout beside kcat.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;

use anyhow::ensure;
use gale_testbed::{Gale, Kafka};
use jiff::Timestamp;
use tempfile::TempDir;

use crate::{figure, process, spread, verdict, with_range};

const RECORDS: u64 = 10_000_000;

const FIELDS: &str = "{ sensor: string, at: time, n: int, value: float }";
const ENDINGS: [&str; 7] = ["txt", "jsonl", "json", "csv", "csv.gz", "csv.zst", "parquet"];

/// As Gale has them, or else kcat would rest for a second whenever its queue is full.
const KCAT_TUNING: [&str; 2] = ["-Xfetch.queue.backoff.ms=10", "-Xfetch.wait.max.ms=100"];

pub fn files(gale: &Gale, rounds: u32) -> anyhow::Result<()> {
    let (small, large) = (Inputs::make(gale, RECORDS / 10)?, Inputs::make(gale, RECORDS)?);
    for ending in ENDINGS {
        let emits = if ending == "txt" { "[line]" } else { FIELDS };
        let spout = format!("use: file, with: {{ path: in.{ending} }}, emits: {emits}");
        let mut bare = Command::new(std::env::current_exe()?);
        bare.arg("bare").arg(large.path().join(format!("in.{ending}"))).arg(RECORDS.to_string());
        // It builds the bolt.
        small.run(&spout)?;
        let samples = (0..rounds).map(|_| {
            Ok([process::run(&mut bare)?.cpu, large.run(&spout)?.cpu]
                .map(|it| it * 1e9 / RECORDS as f64))
        });
        let samples = samples.collect::<anyhow::Result<Vec<_>>>()?;
        figure(
            &format!("{ending}: CPU per record, the library"),
            with_range(spread(samples.iter().map(|it| it[0])), 0, " ns"),
        );
        let added = spread(samples.iter().map(|it| it[1] - it[0]));
        verdict(
            "  what a topology adds",
            with_range(added, 0, " ns"),
            "at most 150",
            added[1] <= 150.0,
        );
        memory(&mut small.command(&spout)?, &mut large.command(&spout)?, rounds)?;
    }
    Ok(())
}

pub fn kafka(gale: &Gale, rounds: u32) -> anyhow::Result<()> {
    let (broker, small, large) =
        (Kafka::start(), Inputs::json(gale, RECORDS / 10)?, Inputs::json(gale, RECORDS)?);
    for (topic, inputs) in [("small", &small), ("large", &large)] {
        process::run(broker.kcat(&["-P", "-l", "-t", topic]).arg(inputs.path().join("in.jsonl")))?;
    }
    let spout = |topic| {
        format!(
            "use: kafka, with: {{ brokers: '{}', topic: {topic}, until: end }}, emits: {FIELDS}",
            broker.address()
        )
    };
    let mut kcat =
        broker.kcat(&["-C", "-t", "large", "-q", "-obeginning", &format!("-c{RECORDS}")]);
    kcat.args(KCAT_TUNING);
    small.run(&spout("small"))?;
    let samples = (0..rounds).map(|_| {
        Ok([process::run(&mut kcat)?.wall, large.run(&spout("large"))?.wall]
            .map(|it| RECORDS as f64 / it / 1e6))
    });
    let samples = samples.collect::<anyhow::Result<Vec<_>>>()?;
    let of = |pick: fn(&[f64; 2]) -> f64| spread(samples.iter().map(pick));
    figure("messages a second, kcat", with_range(of(|it| it[0]), 2, " million"));
    figure("the `kafka` spout", with_range(of(|it| it[1]), 2, " million"));
    let share = of(|it| it[1] / it[0]);
    verdict("the spout over kcat", with_range(share, 2, ""), "at least 0.5", share[1] >= 0.5);
    memory(&mut small.command(&spout("small"))?, &mut large.command(&spout("large"))?, rounds)
}

fn memory(small: &mut Command, large: &mut Command, rounds: u32) -> anyhow::Result<()> {
    let peaks =
        (0..rounds).map(|_| Ok([process::own_peak_mb(small)?, process::own_peak_mb(large)?]));
    let peaks = peaks.collect::<anyhow::Result<Vec<_>>>()?;
    figure("  peak memory", with_range(spread(peaks.iter().map(|it| it[1])), 0, " MB"));
    let growth = spread(peaks.iter().map(|it| it[1] / it[0]));
    verdict(
        "  over that at a tenth of the input",
        with_range(growth, 2, ""),
        "at most 1.25",
        growth[1] <= 1.25,
    );
    Ok(())
}

/// A folder with the same readings in each format.
struct Inputs<'a> {
    gale: &'a Gale,
    folder: TempDir,
    records: u64,
}

impl<'a> Inputs<'a> {
    fn json(gale: &'a Gale, records: u64) -> anyhow::Result<Self> {
        let (inputs, mut rng) =
            (Self { gale, folder: TempDir::new()?, records }, fastrand::Rng::with_seed(1));
        let create = |name| File::create(inputs.path().join(name)).map(BufWriter::new);
        let (mut lines, mut array) = (create("in.jsonl")?, create("in.json")?);
        for n in 0..records {
            let (sensor, at, value) = (
                rng.u32(..1000),
                Timestamp::from_second(1_700_000_000 + n as i64)?,
                rng.f64() * 100.0,
            );
            let record =
                format!(r#"{{"sensor":"s{sensor}","at":"{at}","n":{n},"value":{value:.2}}}"#);
            writeln!(lines, "{record}")?;
            write!(array, "{}\n{record}", if n == 0 { '[' } else { ',' })?;
        }
        array.write_all(b"]")?;
        lines.flush().and(array.flush())?;
        Ok(inputs)
    }

    fn make(gale: &'a Gale, records: u64) -> anyhow::Result<Self> {
        let inputs = Self::json(gale, records)?;
        let at = |ending: &str| inputs.path().join(format!("in.{ending}"));
        for ending in ["csv", "parquet"] {
            let spout = format!("use: file, with: {{ path: in.jsonl }}, emits: {FIELDS}");
            process::run(
                &mut inputs
                    .topology(&spout, &format!("use: file, with: {{ path: in.{ending} }}"))?,
            )?;
        }
        fs::hard_link(at("jsonl"), at("txt"))?;
        let mut gzip = flate2::write::GzEncoder::new(
            File::create(at("csv.gz"))?,
            flate2::Compression::default(),
        );
        std::io::copy(&mut File::open(at("csv"))?, &mut gzip)?;
        gzip.finish()?;
        zstd::stream::copy_encode(File::open(at("csv"))?, File::create(at("csv.zst"))?, 0)?;
        Ok(inputs)
    }

    fn path(&self) -> &Path {
        self.folder.path()
    }

    fn topology(&self, spout: &str, bolt: &str) -> anyhow::Result<Command> {
        let parts = format!(
            "spouts: {{ rows: {{ {spout} }} }}\nbolts: {{ take: {{ {bolt}, inputs: [rows] }} }}"
        );
        fs::write(self.path().join("topology.yaml"), format!("name: read\n{parts}\n"))?;
        let mut run = Command::new(std::path::absolute(&self.gale.binary)?);
        run.args(["run", "--stats=stats.json"]).current_dir(self.path());
        Ok(run)
    }

    /// Each tuple is tracked through a bolt in WebAssembly that does nothing.
    fn command(&self, spout: &str) -> anyhow::Result<Command> {
        let bolts = std::path::absolute("bench/topologies/bolts.rs")?;
        self.topology(spout, &format!("code: '{}:Ignore'", bolts.display()))
    }

    fn run(&self, spout: &str) -> anyhow::Result<process::Cost> {
        let cost = process::run(&mut self.command(spout)?)?;
        let stats: serde_json::Value =
            serde_json::from_slice(&fs::read(self.path().join("stats.json"))?)?;
        ensure!(stats["components"]["rows"]["acked"] == self.records, "not all were read: {stats}");
        Ok(cost)
    }
}
