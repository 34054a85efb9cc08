//! The memory of a `lookup` whose table is ten times its budget.

use std::iter::empty;
use std::time::Instant;

use anyhow::ensure;
use gale_testbed::Gale;

use crate::scratch::Scratch;
use crate::{figure, process, spread, verdict, with_range};

const BUDGET: u64 = 16 << 20;

/// Each has 100 bytes, all of which the bolt keeps.
const ROWS: u64 = (10 * BUDGET).div_ceil(100);
const FEW_ROWS: u64 = 100;
const TUPLES: u64 = 100_000;

fn row(id: u64) -> String {
    format!("{},name{:087}", 1_000_000 + id, id * 7)
}

pub fn measure(gale: &Gale, rounds: u32) -> anyhow::Result<()> {
    let scratch = Scratch::new(gale)?;
    let ids = |rows: u64| {
        let mut rng = fastrand::Rng::with_seed(1);
        (0..TUPLES).map(move |_| rng.u64(..rows))
    };
    let files = |rows| {
        let keys = ids(rows).map(|id| (1_000_000 + id).to_string());
        let table = scratch.write(&format!("table-{rows}.csv"), "id,name", (0..rows).map(row))?;
        anyhow::Ok((rows, table, scratch.write(&format!("keys-{rows}.csv"), "id", keys)?))
    };
    let (small, large) = (files(FEW_ROWS)?, files(ROWS)?);
    ensure!(std::fs::metadata(&large.1)?.len() >= 10 * BUDGET, "the table is too small");
    let run = |(rows, table, input): &(u64, String, String), memory: u64| {
        let variables = [("table", &**table), ("input", input), ("memory", &format!("{memory}B"))];
        let start = Instant::now();
        let peak = process::own_peak_mb(&mut scratch.command("lookup", &variables))?;
        let seconds = start.elapsed().as_secs_f64();
        scratch.check(ids(*rows).map(row)).map(|()| (peak, seconds))
    };
    let samples = (0..rounds).map(|_| Ok([run(&small, BUDGET)?, run(&large, BUDGET)?]));
    let samples = samples.collect::<anyhow::Result<Vec<_>>>()?;
    let of = |pick: fn(&[(f64, f64); 2]) -> f64| spread(samples.iter().map(pick));
    let base = of(|it| it[0].0);
    let variables = [("table", &*small.1), ("input", &scratch.write("none.csv", "id", empty())?)];
    let idle = process::own_peak_mb(&mut scratch.command("lookup", &variables))?;
    figure("peak memory of a `lookup`, with no tuples", format!("{idle:.1} MB"));
    figure("  with them, and a table of 100 rows", with_range(base, 1, " MB"));
    figure("  a table of ten times the budget", with_range(of(|it| it[1].0), 1, " MB"));
    let share = of(|it| (it[1].0 - it[0].0) * 1e6 / BUDGET as f64);
    // A budget holds every time, and not just in the median.
    verdict(
        "  what it adds, over the budget",
        with_range(share, 2, ""),
        "always at most 1",
        share[2] <= 1.0,
    );
    figure("  time, loading included", with_range(of(|it| it[1].1), 1, " s"));
    let (peak, seconds) = run(&large, 100 * BUDGET)?;
    figure("  the same table in memory", format!("{peak:.1} MB, {seconds:.1} s"));
    ensure!((peak - base[1]) * 1e6 > 5.0 * BUDGET as f64, "the peak does not show a table");
    Ok(())
}
