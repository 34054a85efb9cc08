//! How soon a follower of a table sees a row, what its polls cost, and the memory of whole-file output.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use gale_testbed::{Gale, S3};

use crate::scratch::Scratch;
use crate::{figure, process, report_growth, spread, verdict, with_range};

const TYPED: &str = "use: file, with: { path: '-', format: jsonl }, emits: { n: int }";
const PRINTED: &str = "use: file, with: { path: '-' }";

/// Rows are sent this far apart, so that they fall all over a checkpoint's interval.
const ROW_INTERVAL: Duration = Duration::from_millis(70);
const TIMED_ROWS: usize = 300;

const IDLE_TIME: Duration = Duration::from_secs(15);
/// The smaller input must span several checkpoints, or commits would never overlap with staging.
const ROWS: u64 = 2_000_000;

/// Kills its process when dropped.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

fn follower(table: &str, start: &str) -> String {
    format!(
        "use: file, with: {{ path: {table}, format: delta, follow: true, start: {start} }}, emits: {{ n: int }}"
    )
}

pub fn measure(gale: &Gale, rounds: u32) -> anyhow::Result<()> {
    let (scratch, s3) = (Scratch::new(gale)?, S3::start());
    for (place, table) in [("a folder", "table"), ("a bucket", "s3://gale/table")] {
        let delay = delays(&scratch, table, &s3)?;
        verdict(
            &format!("from a row's input to its follower, {place}"),
            with_range(delay, 2, " s"),
            "always under 2",
            delay[2] < 2.0,
        );
    }
    for files in [1000, 100_000] {
        fill(&scratch, files)?;
    }
    let samples = (0..rounds)
        .map(|_| Ok([idle_cpu(&scratch, 1000)?, idle_cpu(&scratch, 100_000)?]))
        .collect::<anyhow::Result<Vec<_>>>()?;
    figure(
        "CPU of an idle follower, at 1,000 files",
        with_range(spread(samples.iter().map(|it| it[0])), 2, " ms/s"),
    );
    let growth = spread(samples.iter().map(|it| it[1] / it[0]));
    verdict(
        "  at 100,000 files",
        with_range(growth, 2, " times"),
        "at most 1.25",
        growth[1] <= 1.25,
    );
    memory(&scratch, &s3, rounds)
}

/// The time from a row's entering the writer, which is before its checkpoint, to its leaving the follower.
fn delays(scratch: &Scratch, table: &str, s3: &S3) -> anyhow::Result<[f64; 3]> {
    let start = |guarantee, spout: &str, bolt: &str| {
        let mut run = scratch.pipeline(guarantee, spout, bolt)?;
        run.envs(s3.environment())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .map(Running)
    };
    let mut writer = start(
        "exactly-once",
        TYPED,
        &format!("use: file, with: {{ path: {table}, format: delta }}"),
    )?;
    let mut reader = start("at-least-once", &follower(table, "earliest"), PRINTED)?;
    let (mut input, mut lines) = (
        writer.0.stdin.take().context("no input")?,
        BufReader::new(reader.0.stdout.take().context("no output")?).lines(),
    );
    // The first row also waits for both processes to start, and for the table to be made.
    writeln!(input, "{{\"n\":-1}}")?;
    lines.next().context("the follower has ended")??;
    let sending = std::thread::spawn(move || {
        let send = |n| {
            (std::thread::sleep(ROW_INTERVAL), Instant::now(), writeln!(input, "{{\"n\":{n}}}")).1
        };
        (Vec::from_iter((0..TIMED_ROWS).map(send)), input)
    });
    let arrivals = (0..TIMED_ROWS).map(|n| {
        ensure!(
            lines.next().context("the follower has ended")?? == format!("{{\"n\":{n}}}"),
            "row {n} is out of place"
        );
        Ok(Instant::now())
    });
    let arrivals = arrivals.collect::<anyhow::Result<Vec<_>>>()?;
    let (sent, _) = sending.join().ok().context("sending failed")?;
    Ok(spread(arrivals.iter().zip(sent).map(|(arrived, sent)| (*arrived - sent).as_secs_f64())))
}

/// Makes a table of this many files, by copying the second entry of the one that `delays` wrote.
fn fill(scratch: &Scratch, files: u64) -> anyhow::Result<()> {
    let (table, name) = (scratch.path(&format!("table-{files}")), |version: u64| {
        format!("_delta_log/{version:020}.json")
    });
    let entry = fs::read_to_string(scratch.path("table").join(name(1)))?;
    let file = entry
        .split_once("\"path\":\"")
        .and_then(|it| it.1.split('"').next())
        .context("the entry adds no file")?;
    fs::create_dir_all(table.join("_delta_log"))?;
    (0..files).try_for_each(|version| {
        fs::copy(scratch.path("table").join(file), table.join(format!("{version}.parquet")))?;
        Ok(fs::write(
            table.join(name(version)),
            entry.replace(file, &format!("{version}.parquet")),
        )?)
    })
}

/// Milliseconds of CPU for each second in which no entry comes.
fn idle_cpu(scratch: &Scratch, files: u64) -> anyhow::Result<f64> {
    let mut run = scratch.pipeline(
        "at-least-once",
        &follower(&format!("table-{files}"), "latest"),
        PRINTED,
    )?;
    let mut run = Running(run.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?);
    let after = |wait| {
        std::thread::sleep(wait);
        // SAFETY: `timespec` is plain numbers, and each call writes only through its pointer.
        unsafe {
            let (mut clock, mut time) = (0, std::mem::zeroed::<libc::timespec>());
            libc::clock_getcpuclockid(run.0.id() as i32, &mut clock);
            libc::clock_gettime(clock, &mut time);
            time.tv_sec as f64 * 1e3 + time.tv_nsec as f64 / 1e6
        }
    };
    let [before, after] = [Duration::from_secs(1), IDLE_TIME].map(after);
    ensure!(run.0.try_wait()?.is_none(), "the follower has ended");
    Ok((after - before) / IDLE_TIME.as_secs_f64())
}

fn memory(scratch: &Scratch, s3: &S3, rounds: u32) -> anyhow::Result<()> {
    let emits = "emits: { n: int, shop: int, note: string }";
    for rows in [ROWS, 10 * ROWS] {
        scratch.write(
            &format!("{rows}.csv"),
            "n,shop,note",
            (0..rows).map(|n| format!("{n},{},order number {n}", n % 100)),
        )?;
    }
    let (input, table) =
        ("with: { path: ROWS.csv }", "with: { path: s3://gale/ROUND-ROWS, format: delta }");
    for (what, from, to) in [
        ("100 partitions", input, "with: { path: 'out/shop={shop}/part.jsonl.zst' }"),
        ("a table's writer", input, table),
        ("a table's reader", table, "with: { path: /dev/null }, commit: immediate"),
    ] {
        let run = |round: u32, rows: u64| {
            let fill = |text: &str| {
                text.replace("ROUND", &round.to_string()).replace("ROWS", &rows.to_string())
            };
            let (spout, bolt) =
                (format!("use: file, {}, {emits}", fill(from)), format!("use: file, {}", fill(to)));
            let start = Instant::now();
            let peak = process::own_peak_mb(
                scratch.pipeline("exactly-once", &spout, &bolt)?.envs(s3.environment()),
            )?;
            anyhow::Ok((peak, rows as f64 / 1e6 / start.elapsed().as_secs_f64()))
        };
        let samples = (0..rounds)
            .map(|round| Ok([run(round, ROWS)?, run(round, 10 * ROWS)?]))
            .collect::<anyhow::Result<Vec<_>>>()?;
        report_growth(what, &Vec::from_iter(samples.iter().map(|it| it.map(|it| it.0))));
        figure(
            "  rows a second",
            with_range(spread(samples.iter().map(|it| it[1].1)), 2, " million"),
        );
    }
    Ok(())
}
