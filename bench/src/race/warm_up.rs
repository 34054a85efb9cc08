//! Decides from a peer's progress when its JVM is warm.

use std::fs;
use std::path::Path;

/// A peer is steady when its rate in one window is at most this many times that of the window before.
const STEADY: f64 = 1.05;

/// A peer whose rate still rises after this many seconds ends the race with an error.
pub const LONGEST: f64 = 180.0;

#[derive(Clone, Copy, Debug)]
pub struct Point {
    /// Seconds since the Unix epoch.
    pub time: f64,
    /// How many input records were done by then.
    pub records: f64,
}

/// The points that a peer has written to its folder, from its first record on.
pub fn progress(folder: &Path) -> Vec<Point> {
    let text = fs::read_to_string(folder.join("progress")).unwrap_or_default();
    let point = |line: &str| {
        let (millis, records) = line.strip_suffix('\n')?.split_once(' ')?;
        Some(Point { time: millis.parse::<f64>().ok()? / 1e3, records: records.parse().ok()? })
    };
    text.split_inclusive('\n').filter_map(point).filter(|it| it.records > 0.0).collect()
}

pub fn rate(from: Point, to: Point) -> f64 {
    (to.records - from.records) / (to.time - from.time)
}

/// The time from which the rate is steady. Windows last half as long as the `measured` seconds, and
/// the rate must have stopped rising twice in a row, so that one slow window ends no warm-up.
pub fn steady_from(points: &[Point], measured: f64) -> Option<f64> {
    let start = points.first()?.time;
    let at = |time: f64| points.get(points.partition_point(|it| it.time < time)).copied();
    let edges = Vec::from_iter((0..).map_while(|n| at(start + f64::from(n) * measured / 2.0)));
    edges.array_windows().find_map(|&[a, b, c, d]| {
        let [first, second, third] = [rate(a, b), rate(b, c), rate(c, d)];
        (second <= first * STEADY && third <= first.max(second) * STEADY).then_some(d.time)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each rate lasts for one window of 5 s.
    fn steady_after(rates: &[f64]) -> Option<f64> {
        let mut points = vec![Point { time: 0.0, records: 1.0 }];
        for rate in rates {
            let last = points[points.len() - 1];
            points.push(Point { time: last.time + 5.0, records: last.records + rate * 5.0 });
        }
        steady_from(&points, 10.0)
    }

    #[test]
    fn a_peer_is_warm_only_once_its_rate_has_stopped_rising() {
        assert_eq!(steady_after(&[100.0, 101.0, 99.0, 100.0]), Some(15.0));
        assert_eq!(steady_after(&[10.0, 50.0, 100.0, 102.0, 100.0]), Some(25.0));
        assert_eq!(steady_after(&[10.0, 20.0, 30.0, 40.0, 50.0]), None);
        assert_eq!(steady_after(&[50.0, 40.0, 80.0, 100.0]), None);
    }
}
