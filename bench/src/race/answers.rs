//! Every run's output is compared with an answer that is worked out here, with no engine.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use serde::Deserialize;

use super::job::{Inputs, Job, READINGS_PER_MINUTE, SENSORS};

const SECOND: i64 = 1_000_000;
const MINUTE: i64 = 60 * SECOND;
const WINDOW_MINUTES: usize = 10;

/// Minutes are counted from before the first window: readings begin at noon, up to 3 minutes old.
const EARLY_MINUTES: usize = WINDOW_MINUTES + 3;
const NOON: i64 = 1_714_564_800 * SECOND;
const ORIGIN: i64 = NOON - EARLY_MINUTES as i64 * MINUTE;

/// `output` is a file, or a folder of committed parts.
pub fn check(inputs: &Inputs, job: Job, passes: u64, output: &Path) -> anyhow::Result<()> {
    let text = read(output).with_context(|| format!("cannot read {}", output.display()))?;
    match job {
        Job::Windows => check_windows(&text, passes as usize),
        _ => check_totals(&text, inputs.totals(job), passes),
    }
}

fn read(output: &Path) -> std::io::Result<String> {
    if !output.is_dir() {
        return fs::read_to_string(output);
    }
    let parts = fs::read_dir(output)?.flatten();
    let committed = parts.filter(|part| !part.file_name().to_string_lossy().starts_with('.'));
    committed.map(|part| fs::read_to_string(part.path())).collect()
}

/// Totals only grow, so a word's greatest is its last.
fn check_totals(text: &str, of_pass: &HashMap<String, u64>, passes: u64) -> anyhow::Result<()> {
    #[derive(Deserialize)]
    struct Total {
        word: String,
        count: u64,
    }
    let mut totals = HashMap::<String, u64>::new();
    for line in text.lines() {
        let Total { word, count } = serde_json::from_str(line)?;
        totals.entry(word).and_modify(|it| *it = count.max(*it)).or_insert(count);
    }
    ensure!(totals.len() == of_pass.len(), "{} words, not {}", totals.len(), of_pass.len());
    for (word, count) in of_pass {
        let (found, wanted) = (totals.get(word).copied().unwrap_or(0), count * passes);
        ensure!(found == wanted, "`{word}` was counted {found} times, not {wanted}");
    }
    Ok(())
}

fn check_windows(text: &str, minutes: usize) -> anyhow::Result<()> {
    let mut windows = windows(minutes);
    for row in text.lines().filter(|row| !row.starts_with("sensor,")) {
        let [sensor, start, _, n, mean] = row.split(',').collect::<Vec<_>>()[..] else {
            bail!("not a window: {row}");
        };
        let start = (start.parse::<jiff::Timestamp>()?.as_microsecond() - ORIGIN) / MINUTE;
        let window = windows.get_mut(sensor.trim_start_matches('s').parse::<usize>()?);
        let window = window.and_then(|it| it.get_mut(start as usize)).map(std::mem::take);
        let (count, tenths) = window.with_context(|| format!("there is no such window: {row}"))?;
        let wanted = f64::from(tenths) / 10.0 / f64::from(count);
        let is_right = n.parse() == Ok(count) && (mean.parse::<f64>()? - wanted).abs() < 1e-9;
        ensure!(is_right, "{row} should end {count},{wanted}, and come once");
    }
    let missing = windows.iter().flatten().filter(|(count, _)| *count > 0).count();
    ensure!(missing == 0, "{missing} windows are missing");
    Ok(())
}

/// By sensor and start, the count and the sum in tenths of the readings of topologies/sensors.
fn windows(minutes: usize) -> Vec<Vec<(u32, u32)>> {
    let mix = |bits: u64| (bits ^ (bits >> 31)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let (sensors, period) = (SENSORS as i64, 5 * SECOND);
    let mut windows = vec![vec![(0, 0); EARLY_MINUTES + minutes]; SENSORS];
    for index in 0..(minutes * READINGS_PER_MINUTE) as i64 {
        let (sensor, dice) = (index % sensors, (mix(mix(index as u64 + 1)) >> 1) as i64);
        let arrival = NOON + index / sensors * period + sensor * period / sensors;
        let delay = dice / 1000 % if dice % 1000 == 0 { 180 * SECOND } else { 4 * SECOND };
        let minute = ((arrival - delay - ORIGIN) / MINUTE) as usize;
        for (count, tenths) in &mut windows[sensor as usize][minute + 1 - WINDOW_MINUTES..=minute] {
            *count += 1;
            *tenths += (150 + sensor % 100 + dice % 21) as u32;
        }
    }
    windows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_total_that_is_wrong_or_missing_is_found() {
        let of_pass = HashMap::from([("a".to_owned(), 2), ("b".to_owned(), 1)]);
        let check = |totals: &[(&str, u64)]| {
            let line =
                |(word, count): &(&str, u64)| format!(r#"{{"word":"{word}","count":{count}}}"#);
            check_totals(&totals.iter().map(line).collect::<Vec<_>>().join("\n"), &of_pass, 3)
                .is_ok()
        };
        assert!(check(&[("a", 1), ("b", 3), ("a", 6)]));
        assert!(!check(&[("a", 7), ("b", 3)]));
        assert!(!check(&[("a", 6)]));
        assert!(!check(&[("a", 6), ("b", 3), ("c", 1)]));
    }

    #[test]
    fn a_window_that_is_wrong_or_missing_is_found() {
        let error = |text| check_windows(text, 1).unwrap_err().to_string();
        assert!(error("").contains("windows are missing"));
        assert!(error("s0,2024-05-01T12:00:00Z,,99,15.0").contains("should end"));
        assert!(error("s0,2025-05-01T12:00:00Z,,1,15.0").contains("no such window"));
    }
}
