//! The `postgres` spout beside `pg_recvlogical`, and whether an as-of join stays flat.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{anyhow, ensure};
use gale_testbed::{Gale, Postgres, Process, wait_for};

use crate::scratch::Scratch;
use crate::storage::bytes_in;
use crate::{figure, process, report_peak, spread, verdict, with_range};

const ROWS: u64 = 100_000;

/// Each pass updates every row, a hundred rows in a transaction.
const PASSES: u64 = 20;

/// One comes each millisecond.
const ORDERS: u64 = 1_000_000;
const CURRENCIES: u64 = 1000;

pub fn postgres(gale: &Gale, rounds: u32) -> anyhow::Result<()> {
    let server = Postgres::start();
    let samples = (0..rounds).map(|_| race(gale, &server)).collect::<anyhow::Result<Vec<_>>>()?;
    let rate =
        |side: usize| spread(samples.iter().map(|it| (ROWS * PASSES) as f64 / it[side] / 1e3));
    figure("updates that `pg_recvlogical` reads", with_range(rate(0), 0, " k/s"));
    figure("  the `postgres` spout, into an `aggregate`", with_range(rate(1), 0, " k/s"));
    let ratio = spread(samples.iter().map(|it| it[0] / it[1]));
    verdict("  as a share of that", with_range(ratio, 2, ""), "at least 0.5", ratio[1] >= 0.5);
    Ok(())
}

/// The seconds that each takes for the same backlog, from the start of its process.
fn race(gale: &Gale, server: &Postgres) -> anyhow::Result<[f64; 2]> {
    let scratch = Scratch::new(gale)?;
    server.ask(&format!(
        "DROP TABLE IF EXISTS accounts; CREATE TABLE accounts (id int PRIMARY KEY, branch int, balance bigint, owner text); \
         INSERT INTO accounts SELECT id, id % 100, 0, md5(id::text) FROM generate_series(1, {ROWS}) id"
    ));
    let run_until = |total: u64| {
        let url = format!("postgres://gale@{}/postgres?sslmode=disable", server.address);
        let mut command = scratch.command("changes", &[("url", &url)]);
        command.arg("--data-dir").arg(scratch.path("state")).env("PASSWORD", Postgres::PASSWORD);
        let (start, run, last) =
            (Instant::now(), Process::start(&mut command), format!("\n{ROWS},{total},insert\n"));
        while !fs::read_to_string(scratch.path("output.csv")).is_ok_and(|it| it.ends_with(&last)) {
            ensure!(start.elapsed().as_secs() < 600, "the sum never came: {}", run.stderr());
            std::thread::sleep(Duration::from_millis(10));
        }
        let seconds = start.elapsed().as_secs_f64();
        run.signal(libc::SIGINT);
        run.wait().ok();
        Ok(seconds)
    };
    run_until(0)?;
    let publication = server.ask("SELECT pubname FROM pg_publication");
    server.ask("SELECT pg_create_logical_replication_slot('peer', 'pgoutput')");
    for _ in 0..PASSES {
        server.ask(&format!(
            "DO $$ BEGIN FOR low IN 1..{ROWS} BY 100 LOOP \
             UPDATE accounts SET balance = balance + 1 WHERE id BETWEEN low AND low + 99; COMMIT; END LOOP; END $$"
        ));
    }
    let (end, mut peer) =
        (server.ask("SELECT pg_current_wal_lsn()"), server.client("pg_recvlogical"));
    peer.args([
        "--dbname=postgres",
        "--slot=peer",
        "--start",
        "--no-loop",
        "--file=/dev/null",
        "--fsync-interval=0",
    ]);
    peer.args([
        "--option=proto_version=1",
        &format!("--option=publication_names={publication}"),
        &format!("--endpos={end}"),
    ]);
    let start = Instant::now();
    process::run(&mut peer)?;
    let seconds = [start.elapsed().as_secs_f64(), run_until(ROWS * PASSES)?];
    wait_for("the slots", || {
        (server.ask("SELECT bool_or(active) FROM pg_replication_slots") == "f").then_some(())
    });
    server.ask("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots");
    Ok(seconds)
}

/// Every order brings a new version of one currency's rate, and is priced by an earlier one of another.
pub fn as_of(gale: &Gale, rounds: u32) -> anyhow::Result<()> {
    let scratch = Scratch::new(gale)?;
    let write = |orders: u64| {
        let line = |kind, currency: u64, n: u64| {
            format!("{kind},{},{n},{}", currency % CURRENCIES, 1_700_000_000_000 + n)
        };
        let lines =
            (0..orders).flat_map(|n| [line("rate", n, n), line("order", n + CURRENCIES - 7, n)]);
        scratch.write(&format!("{orders}.csv"), "kind,currency,n,at", lines)
    };
    let run = |orders: u64, input: &str| {
        let (state, mut command) =
            (tempfile::tempdir()?, scratch.command("as-of", &[("input", input)]));
        command.arg("--data-dir").arg(state.path());
        let peaks = std::thread::scope(|scope| {
            let (run, mut stored) = (scope.spawn(|| process::own_peak_mb(&mut command)), 0);
            while !run.is_finished() {
                stored = stored.max(bytes_in(&state.path().join("checkpoints")).unwrap_or(0));
                std::thread::sleep(Duration::from_millis(100));
            }
            let memory = run.join().map_err(|_| anyhow!("its watcher has panicked"))??;
            anyhow::Ok([stored as f64 / 1e6, memory])
        })?;
        scratch.check((7..orders).map(|n| format!("{n},{}", n - 7))).map(|()| peaks)
    };
    let (small, large) = (write(ORDERS)?, write(10 * ORDERS)?);
    let peaks = (0..rounds).map(|_| Ok([run(ORDERS, &small)?, run(10 * ORDERS, &large)?]));
    let peaks = peaks.collect::<anyhow::Result<Vec<_>>>()?;
    for (index, what) in ["checkpoints of an as-of `join`", "memory"].into_iter().enumerate() {
        let runs = peaks.iter().map(|round| round.map(|it| it[index]));
        report_peak(what, &Vec::from_iter(runs));
    }
    Ok(())
}
