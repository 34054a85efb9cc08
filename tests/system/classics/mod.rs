//! `select`, `join`, `lookup`, `pattern` and their kin, through the binary.

mod capped;
mod duckdb;
mod repeatable;
mod skew;

use std::fmt::Write;

use gale_operator::units::format_time;

/// Taxi trips in the columns of the public sample. Some are minutes old, and some have gaps.
fn trips(count: i64) -> String {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut text = "tpep_pickup_datetime,tpep_dropoff_datetime,PULocationID,DOLocationID,\
                    fare_amount,tip_amount,color\n"
        .to_owned();
    for n in 0..count {
        let start = 1_551_398_400 + n * 4
            - if rng.u8(..40) == 0 { rng.i64(0..300) } else { rng.i64(0..20) };
        let [start, end] = [start, start + rng.i64(60..900)].map(|it| format_time(it * 1_000_000));
        let [from, to] = [(); 2].map(|()| match rng.u8(..50) {
            0 => String::new(),
            _ => (f64::powf(200.0, rng.f64()) as i64).to_string(),
        });
        let tip = if rng.u8(..10) == 0 { String::new() } else { rng.u8(..12).to_string() };
        let (fare, color) =
            (f64::from(rng.u16(250..6000)) / 100.0, rng.choice(["yellow", "green"]).unwrap());
        writeln!(text, "{start},{end},{from},{to},{fare},{tip},{color}").unwrap();
    }
    text
}

/// Some are missing, and some repeated.
fn zones() -> String {
    let ids = (1..200).filter(|id| id % 17 != 0).chain([3, 40, 40]).enumerate();
    let rows = ids.map(|(at, id)| format!("{id},\"Zone {at}, of {id}\",B{}\n", id % 5));
    format!("LocationID,zone,borough\n{}", String::from_iter(rows))
}
