//! Whether `join` and `pattern` stay flat, on orders and their payments.

use gale_testbed::Gale;

use crate::scratch::Scratch;
use crate::{process, report_growth};

/// One comes each millisecond, so even these last for far longer than the topologies' 10 s, and
/// than the lead that one spout may have over another.
const ORDERS: u64 = 300_000;

/// How many orders later a payment comes.
const DELAY: u64 = 7_500;

const START_MILLIS: u64 = 1_700_000_000_000;

fn is_paid(id: u64) -> bool {
    !id.is_multiple_of(10)
}

fn amount(id: u64) -> u64 {
    id * 7 % 1000
}

/// Each order with its payment's amount, if that is among the third which the topology keeps.
pub fn join(gale: &Gale, rounds: u32) -> anyhow::Result<()> {
    let paid = |id| if is_paid(id) && id % 3 == 0 { amount(id).to_string() } else { String::new() };
    measure(gale, rounds, "join", &|id| Some(format!("{id},{}", paid(id))))
}

/// The orders that have no payment.
pub fn pattern(gale: &Gale, rounds: u32) -> anyhow::Result<()> {
    measure(gale, rounds, "pattern", &|id| (!is_paid(id)).then(|| id.to_string()))
}

/// No id comes again, so whatever is left behind for a key adds up.
fn events(orders: u64) -> impl Iterator<Item = String> {
    (0..orders + DELAY).flat_map(move |now| {
        let line = |kind, id| format!("{kind},{id},{},{}", amount(id), START_MILLIS + now);
        let payment =
            now.checked_sub(DELAY).filter(|id| is_paid(*id)).map(|id| line("payment", id));
        (now < orders).then(|| line("order", now)).into_iter().chain(payment)
    })
}

fn measure(
    gale: &Gale,
    rounds: u32,
    topology: &str,
    row_of: &dyn Fn(u64) -> Option<String>,
) -> anyhow::Result<()> {
    let scratch = Scratch::new(gale)?;
    let write =
        |orders| scratch.write(&format!("{orders}.csv"), "kind,id,amount,at", events(orders));
    let (small, large) = (write(ORDERS)?, write(10 * ORDERS)?);
    let run = |input: &str, orders| {
        let peak = process::own_peak_mb(&mut scratch.command(topology, &[("input", input)]))?;
        scratch.check((0..orders).filter_map(row_of)).map(|()| peak)
    };
    let peaks = (0..rounds).map(|_| Ok([run(&small, ORDERS)?, run(&large, 10 * ORDERS)?]));
    report_growth(&format!("a `{topology}`"), &peaks.collect::<anyhow::Result<Vec<_>>>()?);
    Ok(())
}
