//! The `kafka` spout on the same records as JSON, as Avro and as Protobuf.

use gale_testbed::{Gale, Kafka};

use crate::scratch::Scratch;
use crate::{figure, process, report_growth, spread, verdict, with_range};

const RECORDS: u64 = 3_000_000;
const FIELDS: &str = "emits: { id: int, at: time, sensor: string, value: float, ok: bool }";

const AVRO: &str = r#"{ "type": "record", "name": "Reading", "fields": [
  { "name": "id", "type": "long" },
  { "name": "at", "type": { "type": "long", "logicalType": "timestamp-millis" } },
  { "name": "sensor", "type": "string" },
  { "name": "value", "type": ["null", "double"] },
  { "name": "ok", "type": "boolean" } ] }"#;

const PROTO: &str = r#"syntax = "proto3";
import "google/protobuf/timestamp.proto";
message Reading { int64 id = 1; google.protobuf.Timestamp at = 2; string sensor = 3; optional double value = 4; bool ok = 5; }"#;

const FORMATS: [(&str, &str); 3] =
    [("json", ""), ("avro", "schema: reading.avsc"), ("protobuf", "schema: reading.proto")];

fn reading(id: u64) -> String {
    format!(
        "{id},{},sensor-{},{}.25,true",
        gale_operator::units::format_time(1_700_000_000_000_000 + id as i64 * 1000),
        id % 1000,
        id % 97
    )
}

pub fn measure(gale: &Gale, rounds: u32) -> anyhow::Result<()> {
    let (kafka, scratch) = (Kafka::start(), Scratch::new(gale)?);
    std::fs::write(scratch.path("reading.avsc"), AVRO)?;
    std::fs::write(scratch.path("reading.proto"), PROTO)?;
    let with = |(format, schema): (&str, &str), count| {
        format!(
            "brokers: '{}', topic: {format}-{count}, format: {format}, {schema}",
            kafka.address()
        )
    };
    for count in [RECORDS / 10, RECORDS] {
        let input = scratch.write("in.csv", "id,at,sensor,value,ok", (0..count).map(reading))?;
        for format in FORMATS {
            kafka.admin(&[&format!("create {}-{count} 1", format.0)]);
            let spout = format!("use: file, with: {{ path: {input} }}, {FIELDS}");
            process::run(&mut scratch.pipeline(
                "at-least-once",
                &spout,
                &format!("use: kafka, with: {{ {} }}", with(format, count)),
            )?)?;
        }
    }
    let reader = |format, count| {
        let spout =
            format!("use: kafka, with: {{ until: end, {} }}, {FIELDS}", with(format, count));
        let bolts = "use: select, with: { where: 'id % 100000 == 7' } }\n  c: { use: file, with: { path: output.csv, if_exists: replace }, inputs: [b]";
        scratch.pipeline("at-least-once", &spout, bolts)
    };
    let mut samples = Vec::new();
    for _ in 0..rounds {
        let costs = FORMATS.map(|format| {
            let cost = process::run(&mut reader(format, RECORDS)?)?;
            scratch.check((7..RECORDS).step_by(100_000).map(reading)).map(|()| cost)
        });
        samples.push(costs.into_iter().collect::<anyhow::Result<Vec<_>>>()?);
    }
    figure(
        "JSON from Kafka, records a second",
        with_range(
            spread(samples.iter().map(|it| RECORDS as f64 / 1e6 / it[0].wall)),
            2,
            " million",
        ),
    );
    for (index, format) in FORMATS.into_iter().enumerate().skip(1) {
        let time = spread(samples.iter().map(|it| it[index].wall / it[0].wall));
        verdict(
            &format!("time for {}, over JSON", format.0),
            with_range(time, 2, " times"),
            "at most 1",
            time[1] <= 1.0,
        );
        figure(
            "  CPU, over JSON",
            with_range(spread(samples.iter().map(|it| it[index].cpu / it[0].cpu)), 2, " times"),
        );
        let peak = |count| process::own_peak_mb(&mut reader(format, count)?);
        let peaks = (0..rounds)
            .map(|_| Ok([peak(RECORDS / 10)?, peak(RECORDS)?]))
            .collect::<anyhow::Result<Vec<_>>>()?;
        report_growth(format.0, &peaks);
    }
    Ok(())
}
