//! A `select` beside the same filter as a Rust bolt.

use gale_testbed::Gale;

use crate::process::{self, Cost};
use crate::scratch::Scratch;
use crate::{figure, spread, verdict, with_range};

const PAYMENTS: usize = 200_000;
const REPEAT: usize = 15;

const COUNTRIES: [&str; 5] = ["NO", "SE", "DK", "FI", "IS"];

pub fn measure(gale: &Gale, rounds: u32) -> anyhow::Result<()> {
    let (scratch, mut rng) = (Scratch::new(gale)?, fastrand::Rng::with_seed(1));
    let payment = |id| (id, rng.u32(..1100), COUNTRIES[rng.usize(..COUNTRIES.len())]);
    let payments = Vec::from_iter((0..PAYMENTS).map(payment));
    let line = |&(id, amount, country): &(usize, u32, &str)| format!("{id},{amount},{country}");
    let input = scratch.write("payments.csv", "id,amount,country", payments.iter().map(line))?;
    let run = |topology, repeat: usize| {
        let variables = [("input", &*input), ("repeat", &repeat.to_string())];
        let cost = process::run(&mut scratch.command(topology, &variables))?;
        let large = payments.iter().filter(|it| it.1 > 1000 && it.2 != "NO");
        scratch.check((0..repeat).flat_map(|_| large.clone().map(line))).map(|()| cost)
    };
    // It builds the bolt.
    run("filter-rust", 1)?;
    let mut samples = Vec::new();
    for _ in 0..rounds {
        // In this order, a steady drift of the machine cancels within a round.
        let [a, b, c, d] = ["filter-select", "filter-rust", "filter-rust", "filter-select"]
            .map(|topology| run(topology, REPEAT));
        samples.push([[a?, d?], [b?, c?]]);
    }
    report("CPU", &samples, |cost| cost.cpu);
    report("wall time", &samples, |cost| cost.wall);
    Ok(())
}

fn report(what: &str, samples: &[[[Cost; 2]; 2]], pick: fn(&Cost) -> f64) {
    let per_tuple =
        |[a, b]: [Cost; 2]| (pick(&a) + pick(&b)) * 1e9 / (2 * PAYMENTS * REPEAT) as f64;
    let samples = Vec::from_iter(samples.iter().map(|round| round.map(per_tuple)));
    let of = |pick: fn(&[f64; 2]) -> f64| spread(samples.iter().map(pick));
    figure(&format!("{what} per tuple, with `select`"), with_range(of(|it| it[0]), 0, " ns"));
    figure("  with a Rust bolt", with_range(of(|it| it[1]), 0, " ns"));
    let ratio = of(|it| it[0] / it[1]);
    verdict("  `select` over Rust", with_range(ratio, 2, ""), "at most 1", ratio[1] <= 1.0);
}
