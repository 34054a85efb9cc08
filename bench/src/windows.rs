//! What a window costs: taking a tuple in, and memory.

use std::process::Command;
use std::time::Instant;

use anyhow::{Context, ensure};
use gale_operator::testing::Component;
use gale_operator::{Catalogue, Inputs, Output, Role, Stamp};
use gale_state::{Budget, State, TaskState};
use gale_testbed::Gale;
use gale_tuple::abi::Run;
use gale_tuple::{EncodeRow, Field, Time, Value};
use tempfile::TempDir;

use crate::{figure, process, report_growth, spread, verdict, with_range};

const SECOND: i64 = 1_000_000;

/// Three hours of readings, up to `LAG` out of order.
const SECONDS: i64 = 3 * 3600;
const PER_SECOND: i64 = 1000;
const KEYS: i64 = 100;
const LAG: i64 = 5 * SECOND;

pub fn measure(gale: &Gale, rounds: u32) -> anyhow::Result<()> {
    let (runtime, mut samples) =
        (tokio::runtime::Builder::new_current_thread().build()?, Vec::new());
    for _ in 0..rounds {
        samples.push([runtime.block_on(intake("1h"))?, runtime.block_on(intake("1s"))?]);
    }
    let of = |pick: fn(&[f64; 2]) -> f64| spread(samples.iter().map(pick));
    figure("a tuple into a tumbling hour", with_range(of(|it| it[0]), 0, " ns"));
    figure("into an hour that slides by 1 s", with_range(of(|it| it[1]), 0, " ns"));
    let ratio = of(|it| it[1] / it[0]);
    verdict("sliding over tumbling", with_range(ratio, 2, ""), "at most 2", ratio[1] <= 2.0);
    memory(gale, rounds)
}

/// Nanoseconds for each tuple. Windows close as they would, but that is not timed.
async fn intake(slide: &str) -> anyhow::Result<f64> {
    let mut catalogue = Catalogue::default();
    gale_builtins::register(&mut catalogue);
    let aggregates = Value::map([("sum", "sum(value)".into()), ("mean", "avg(value)".into())]);
    let state = State::new(0, 1, 128, Budget::unlimited());
    let component = Component {
        input: ["sensor", "value"].map(Field::any).into(),
        state: Some(TaskState::new(state)),
        ..Component::with([
            ("size", "1h".into()),
            ("slide", slide.into()),
            ("aggregates", aggregates),
        ])
    };
    let mut bolt =
        component.bolt(&**catalogue.built_in(Role::Bolt, "window").context("no window")?).await?;

    let (mut rng, mut seconds, mut emitted) = (fastrand::Rng::with_seed(1), 0.0, 0);
    for now in (0..SECONDS).map(|second| second * SECOND) {
        let (mut rows, watermark, mut out) = (Vec::new(), now - LAG, Output::default());
        let stamps = (0..PER_SECOND).map(|sequence| {
            (format!("s{}", rng.i64(0..KEYS)), rng.f64() * 100.0).encode_row(&mut rows);
            Stamp { time: rng.i64(watermark..now + SECOND), sequence, watermark, ..Stamp::NONE }
        });
        let (stamps, runs) = (Vec::from_iter(stamps), [Run { input: 0, count: PER_SECOND as u32 }]);
        let (inputs, start) =
            (Inputs { stamps: &stamps, ..Inputs::plain(&runs, &rows) }, Instant::now());
        bolt.process(&inputs, &mut out).await?;
        seconds += start.elapsed().as_secs_f64();
        ensure!(out.actions.is_empty() && out.taken.is_none(), "a tuple was not taken");
        let windows = bolt.timed_state().context("a window has state")?;
        while windows.next_closing().is_some_and(|due| due.0 <= watermark) {
            let mut out = Output::default();
            windows.advance(Time(watermark), &mut out).await?;
            emitted += out.ends.len();
        }
    }
    ensure!(emitted > 0, "no window closed");
    Ok(seconds * 1e9 / (SECONDS * PER_SECOND) as f64)
}

/// topologies/sensors with the same sliding hour, on 3 and on 30 hours of readings.
fn memory(gale: &Gale, rounds: u32) -> anyhow::Result<()> {
    let folder = TempDir::new()?;
    let run = |minutes: u32| {
        let mut run = Command::new(&gale.binary);
        run.args([
            "run",
            "topologies/sensors",
            "--set=size=1h",
            "--set=slide=1s",
            "--set=sensors=50",
        ]);
        run.args([format!("--set=minutes={minutes}"), "--set=output=/dev/null".into()]);
        process::own_peak_mb(
            run.arg(format!("--set=late={}", folder.path().join("late.csv").display())),
        )
    };
    // It builds the spout.
    run(1)?;
    let peaks = (0..rounds).map(|_| Ok([run(180)?, run(1800)?]));
    report_growth("a sliding window", &peaks.collect::<anyhow::Result<Vec<_>>>()?);
    Ok(())
}
