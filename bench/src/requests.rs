//! How long a caller waits for a reply through three bolts on two workers.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::ensure;
use gale_testbed::{Cluster, Gale, Layout, loopback};

use crate::{figure, spread, verdict, with_range};

const PER_SECOND: u32 = 2000;
const SECONDS: u32 = 10;
const CALLERS: u32 = 20;

pub fn measure(gale: &Gale, rounds: u32) -> anyhow::Result<()> {
    let at = SocketAddr::from((loopback(), 18080));
    let mut cluster = Cluster::start(gale, Layout { supervisors: 0, ..Layout::SMALL });
    for name in ["a", "b"] {
        cluster.add_supervisor(name, &["--slots=1", &format!("--allow-net={}", at.ip())]);
    }
    let file = std::fs::canonicalize("bench/topologies/requests.yaml")?.display().to_string();
    cluster.gale(&["submit", &file, &format!("--set=listen={at}")]).ok();
    let rounds = (0..rounds).map(|_| sorted_millis(at)).collect::<anyhow::Result<Vec<_>>>()?;
    let at_share = |share: f64| {
        spread(rounds.iter().map(|all| all[((all.len() - 1) as f64 * share) as usize]))
    };
    figure("a request at 2,000 a second, p50", with_range(at_share(0.5), 2, " ms"));
    let p99 = at_share(0.99);
    verdict("  p99", with_range(p99, 2, " ms"), "under 5 ms", p99[1] < 5.0);
    figure("  the slowest", with_range(at_share(1.0), 1, " ms"));
    Ok(())
}

fn sorted_millis(at: SocketAddr) -> anyhow::Result<Vec<f64>> {
    let start = Instant::now() + Duration::from_millis(100);
    let mut all = std::thread::scope(|scope| {
        let callers =
            Vec::from_iter((0..CALLERS).map(|it| scope.spawn(move || call(at, it, start))));
        let results = callers
            .into_iter()
            .map(|it| it.join().unwrap_or_else(|it| std::panic::resume_unwind(it)));
        results.collect::<anyhow::Result<Vec<_>>>()
    })?
    .concat();
    all.sort_by(f64::total_cmp);
    Ok(all)
}

/// Each time counts from when the request was due, so a stall is charged to all that it delays.
fn call(at: SocketAddr, caller: u32, start: Instant) -> anyhow::Result<Vec<f64>> {
    let (mut stream, mut millis) = (BufReader::new(TcpStream::connect(at)?), Vec::new());
    stream.get_ref().set_nodelay(true)?;
    for n in (caller..PER_SECOND * SECONDS).step_by(CALLERS as usize) {
        let (due, body) =
            (start + Duration::from_secs(n.into()) / PER_SECOND, format!("{{\"n\":{n}}}"));
        let request = format!(
            "POST / HTTP/1.1\r\nHost: {at}\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        sleep(due.saturating_duration_since(Instant::now()));
        stream.get_mut().write_all(request.as_bytes())?;
        let mut reply = Vec::new();
        stream.read_until(b'}', &mut reply)?;
        millis.push(due.elapsed().as_secs_f64() * 1e3);
        ensure!(reply.ends_with(body.as_bytes()), "{}", reply.escape_ascii());
    }
    Ok(millis)
}
