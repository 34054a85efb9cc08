//! Instructions for each tuple, in two builds. Unlike time, they show a change of 1%.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, ensure};

use crate::{process, spread, verdict};

const ROUNDS: usize = 3;
const MOST_ADDED: f64 = 0.03;

/// Word count runs at two sizes, so that what it takes to start and end cancels out.
const SIZES: [u64; 2] = [1, 6];

pub fn compare(gale: &Path, base: &Path, input: &Path) -> anyhow::Result<()> {
    let (scratch, words) =
        (tempfile::tempdir()?, fs::read_to_string(input)?.split_whitespace().count());
    let mut is_met = true;
    for guarantee in ["at-least-once", "at-most-once"] {
        let count = |gale: &Path, repeat: u64| {
            let (counts, mut command) = (scratch.path().join("counts"), Command::new("valgrind"));
            command.args(["--tool=cachegrind", "--cache-sim=no", "--fair-sched=yes"]);
            command.arg(format!("--cachegrind-out-file={}", counts.display())).arg(gale);
            command.args([
                "run",
                "topologies/word-count",
                &format!("--set=guarantee={guarantee}"),
                &format!("--set=repeat={repeat}"),
            ]);
            command.arg(format!("--set=input={}", input.display()));
            process::run(
                command.arg(format!("--set=output={}", scratch.path().join("out.jsonl").display())),
            )?;
            let counts = fs::read_to_string(counts).unwrap_or_default();
            anyhow::Ok(
                counts.lines().find_map(|it| it.strip_prefix("summary: ")?.parse::<f64>().ok()),
            )
        };
        let per_word = |gale: &Path| {
            let [few, many] =
                SIZES.map(|repeat| count(gale, repeat)?.context("valgrind gave no count"));
            anyhow::Ok((many? - few?) / ((SIZES[1] - SIZES[0]) as f64 * words as f64))
        };
        // Valgrind has a CPU of its own, for which modules are compiled anew.
        [gale, base].into_iter().try_for_each(|gale| count(gale, 1).map(drop))?;
        let rounds = (0..ROUNDS).map(|_| Ok((per_word(gale)?, per_word(base)?)));
        let (new, old): (Vec<_>, Vec<_>) = rounds.collect::<anyhow::Result<_>>()?;
        let ([least, new, most], [_, old, _]) = (spread(new), spread(old));
        let figure = format!(
            "{new:.0} ({least:.0} to {most:.0}) against {old:.0}, {:+.1}%",
            (new / old - 1.0) * 100.0
        );
        is_met &= new < old * (1.0 + MOST_ADDED);
        verdict(
            &format!("{guarantee}, instructions a word"),
            figure,
            "under 3% more",
            new < old * (1.0 + MOST_ADDED),
        );
    }
    ensure!(is_met, "it takes more instructions than the baseline");
    Ok(())
}
