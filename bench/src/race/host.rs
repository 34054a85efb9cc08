//! The machine that the race runs on, and how much of its time the hypervisor gives to others.

use std::fs;

use anyhow::Context;

/// Such as `2 cores of AMD EPYC`.
pub fn name() -> anyhow::Result<String> {
    let text = fs::read_to_string("/proc/cpuinfo")?;
    let model = text.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    let model = model.map_or(std::env::consts::ARCH, |(_, model)| model.trim());
    Ok(format!("{} cores of {model}", std::thread::available_parallelism()?))
}

/// Gives the share of all cores' time that was stolen while `run` ran.
pub fn stolen_during(run: impl FnOnce() -> anyhow::Result<()>) -> anyhow::Result<f64> {
    let before = ticks()?;
    run()?;
    let after = ticks()?;
    Ok((after.stolen - before.stolen) / (after.all - before.all))
}

struct Ticks {
    stolen: f64,
    all: f64,
}

/// Steal is the eighth column of /proc/stat. The columns after it are counted in the first two as well.
fn ticks() -> anyhow::Result<Ticks> {
    let text = fs::read_to_string("/proc/stat")?;
    let columns = text.split_whitespace().skip(1).take(8).map(str::parse);
    let columns: Vec<f64> = columns.collect::<Result<_, _>>()?;
    let stolen = *columns.get(7).context("/proc/stat has no column for steal")?;
    Ok(Ticks { stolen, all: columns.iter().sum() })
}
