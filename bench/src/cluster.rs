//! How long output stops for, when a cluster at half load is changed or loses a part.

use std::thread::sleep;
use std::time::{Duration, Instant};

use gale_testbed::{Cluster, Gale, Layout, Numbers, signal};

use crate::{figure, spread, verdict, with_range};

const NAME: &str = Numbers::NAME;
const TOP_COUNT: usize = 10_000_000;
const POLL: Duration = Duration::from_millis(1);

/// How long to go on watching after a change or a fault.
const AFTERMATH: Duration = Duration::from_millis(500);

pub fn measure(gale: &Gale, rounds: u32) {
    let rate = top_rate(gale) / 2.0;
    figure("half of the cluster's top rate", format!("{rate:.0} tuples a second"));
    let start = || {
        let cluster = Cluster::start(gale, Layout::ON_ETCD);
        let numbers = Numbers::submit(&cluster, &[&format!("--set=per_second={rate:.0}")]);
        (cluster, numbers)
    };
    let (cluster, numbers) = start();
    changes(&cluster, &numbers, rounds);
    drop(cluster);
    let (mut cluster, numbers) = start();
    faults(&mut cluster, &numbers, rounds);
}

fn top_rate(gale: &Gale) -> f64 {
    let cluster = Cluster::start(gale, Layout::ON_ETCD);
    let (count, unlimited) = (format!("--set=count={TOP_COUNT}"), "--set=per_second=1000000000");
    cluster.gale(&["submit", Numbers::FILE, &count, unlimited]).ok();
    let status = cluster.gale(&["wait", NAME, "--json"]).ok().json();
    TOP_COUNT as f64 / status["elapsed_seconds"].as_f64().unwrap_or(f64::NAN)
}

fn changes(cluster: &Cluster, numbers: &Numbers, rounds: u32) {
    let pause_of = |args: &[&str]| {
        sleep(AFTERMATH);
        longest_pause(|| numbers.bytes(), || drop(cluster.gale(args).ok())).as_secs_f64() * 1e3
    };
    let sizes = [["-n3", "-epass=5", "-enumbers=3"], ["-n2", "-epass=2", "-enumbers=2"]];
    let rebalances = sizes.iter().cycle().take(2 * rounds as usize);
    let rebalances =
        spread(rebalances.map(|size| pause_of(&[&["rebalance", NAME], &size[..]].concat())));
    let versions = (2..2 + rounds).map(|version| format!("--set=version={version}"));
    let updates =
        spread(versions.map(|version| pause_of(&["submit", Numbers::FILE, "--update", &version])));
    for (name, pauses) in [("a rebalance", rebalances), ("an update", updates)] {
        let what = format!("pause in output for {name}");
        verdict(&what, with_range(pauses, 0, " ms"), "under 250 ms", pauses[1] < 250.0);
    }
    let repeated = numbers.finish(cluster);
    verdict("tuples lost, and repeated", format!("0, and {repeated}"), "none", repeated == 0);
}

fn faults(cluster: &mut Cluster, numbers: &Numbers, rounds: u32) {
    let mut all = Vec::new();
    for _ in 0..rounds {
        let first_file = || numbers.bytes_of(0);
        let pid = cluster.locate(&numbers.await_health(cluster, 2), "save", 0).1;
        let worker = longest_pause(first_file, || signal(pid, libc::SIGKILL));

        let machine = cluster.locate(&numbers.await_health(cluster, 2), "save", 0).0;
        let lost_machine = longest_pause(first_file, || cluster.kill_machine(machine));
        cluster.restart_all();

        let (leader, killed) = (cluster.leader(), Instant::now());
        cluster.nimbus[leader].process = None;
        cluster.leader();
        all.push([worker, lost_machine, killed.elapsed()].map(|time| time.as_secs_f64()));
        cluster.restart_all();
        // A new leader plans nothing at first, and the spouts have a gap to catch up on.
        sleep(Duration::from_secs(3));
    }
    let targets = [
        ("a killed worker's keys flow again", 1.0),
        ("a lost machine's", 10.0),
        ("a new leader answers", 10.0),
    ];
    for (index, (what, limit)) in targets.into_iter().enumerate() {
        let seconds = spread(all.iter().map(|round| round[index]));
        verdict(
            what,
            with_range(seconds, 2, " s"),
            &format!("within {limit} s"),
            seconds[1] <= limit,
        );
    }
    figure("tuples lost, and repeated", format!("0, and {}", numbers.finish(cluster)));
}

/// The longest that `size` stays the same, from before `act` until it grows well after it.
pub fn longest_pause(size: impl Fn() -> u64 + Sync, act: impl FnOnce()) -> Duration {
    let acted = std::sync::OnceLock::<Instant>::new();
    let watch = || {
        let (mut last, mut since, mut longest) = (size(), Instant::now(), Duration::ZERO);
        while acted.get().is_none_or(|at| since < *at + AFTERMATH) {
            sleep(POLL);
            assert!(since.elapsed() < Duration::from_secs(120), "output has stopped");
            if std::mem::replace(&mut last, size()) != last {
                longest = longest.max(std::mem::replace(&mut since, Instant::now()).elapsed());
            }
        }
        longest
    };
    std::thread::scope(|scope| {
        let watcher = scope.spawn(watch);
        act();
        acted.get_or_init(Instant::now);
        watcher.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
