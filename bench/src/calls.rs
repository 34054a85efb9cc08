//! How many slow HTTP calls one task of `http-lookup` holds, and in how much memory.

use std::time::{Duration, Instant};

use gale_testbed::{Gale, loopback};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::scratch::Scratch;
use crate::{process, report_growth, spread, verdict, with_range};

const DELAY: Duration = Duration::from_millis(200);
const CALLS: u64 = 30_000;

/// Answers `GET /N` with twice N.
async fn answer(stream: TcpStream) -> anyhow::Result<()> {
    let (mut stream, mut head) = (BufReader::new(stream), String::new());
    while stream.read_line(&mut head).await? > 0 {
        if head.ends_with("\r\n\r\n") {
            let number: u64 = head.split([' ', '/']).nth(2).unwrap_or_default().parse()?;
            let body = format!("{{\"double\":{}}}", number * 2);
            tokio::time::sleep(DELAY).await;
            stream
                .write_all(
                    format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len())
                        .as_bytes(),
                )
                .await?;
            head.clear();
        }
    }
    Ok(())
}

pub fn measure(gale: &Gale, rounds: u32) -> anyhow::Result<()> {
    let (runtime, scratch) = (tokio::runtime::Runtime::new()?, Scratch::new(gale)?);
    let listener = runtime.block_on(TcpListener::bind((loopback(), 0)))?;
    let address = listener.local_addr()?;
    runtime.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(answer(stream));
        }
    });
    for guarantee in ["at-least-once", "exactly-once"] {
        let run = |calls: u64| {
            let spout = format!(
                "use: file, with: {{ path: {} }}, emits: {{ n: int }}",
                scratch.write("in.csv", "n", (0..calls).map(|n| n.to_string()))?
            );
            let lookup = format!(
                "use: http-lookup, with: {{ url: 'http://{address}/{{n}}', fields: [double], concurrency: 300 }}"
            );
            let bolts = format!(
                "{lookup} }}\n  c: {{ use: file, with: {{ path: output.csv, if_exists: replace }}, inputs: [b]"
            );
            let start = Instant::now();
            let peak = process::own_peak_mb(&mut scratch.pipeline(guarantee, &spout, &bolts)?)?;
            let rate = calls as f64 / start.elapsed().as_secs_f64();
            scratch.check((0..calls).map(|n| format!("{n},{}", n * 2))).map(|()| (rate, peak))
        };
        let samples = (0..rounds)
            .map(|_| Ok([run(CALLS / 10)?, run(CALLS)?]))
            .collect::<anyhow::Result<Vec<_>>>()?;
        let (rate, peak) =
            (spread(samples.iter().map(|it| it[1].0)), spread(samples.iter().map(|it| it[1].1)));
        verdict(
            &format!("calls of 200 ms a second, {guarantee}"),
            with_range(rate, 0, ""),
            "at least 1,000",
            rate[0] >= 1000.0,
        );
        verdict("  peak memory", with_range(peak, 0, " MB"), "under 100", peak[2] < 100.0);
        report_growth("3,000 calls", &Vec::from_iter(samples.iter().map(|it| it.map(|it| it.1))));
    }
    Ok(())
}
