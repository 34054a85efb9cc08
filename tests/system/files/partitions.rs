//! Output in partitions, and compressed, as DuckDB reads it.

use serde_json::json;

use super::{copier, duckdb};
use crate::scratch::Scratch;

#[test]
fn duckdb_finds_every_value_in_its_partition_and_none_leaves_the_folder() {
    let places = [
        json!("Oslo"),
        json!("../../up"),
        json!(".."),
        json!("a=b/c%20 é"),
        json!("_x"),
        json!(null),
    ];
    let row = |n: usize| json!({ "n": n, "at": format!("2024-05-0{}T23:30:00Z", 1 + n % 2), "place": places[n % 6] });
    for (name, reader) in [
        ("part.parquet", "read_parquet"),
        ("part.jsonl.gz", "read_json"),
        ("part.csv.zst", "read_csv"),
    ] {
        let spout = "with: { path: in.jsonl }, emits: { n: int, at: time, place: string }";
        let bolt =
            format!("path: 'a/b/out/day={{at:%F}}/town={{place}}/{name}', timezone: Europe/Oslo");
        let scratch = Scratch::with_topology(&copier(spout, &bolt));
        scratch.write("in.jsonl", String::from_iter((0..600).map(|n| format!("{}\n", row(n)))));
        scratch.run(&[]).ok();
        let from = format!("{reader}('a/b/out/*/*/*', hive_partitioning = true)");
        let found = duckdb(&scratch, &format!("SELECT n, day, town FROM {from} ORDER BY n"));
        let expected = (0..600).map(
            |n| json!({ "n": n, "day": format!("2024-05-0{}", 2 + n % 2), "town": places[n % 6] }),
        );
        assert_eq!(found, Vec::from_iter(expected), "{name}");
        assert_eq!(["a", "a/b"].map(|it| scratch.path(it).read_dir().unwrap().count()), [1, 1]);
    }
}

#[test]
fn a_value_that_is_a_whole_name_hides_nothing_and_one_that_is_too_long_is_a_dead_letter() {
    let letters =
        "  letters: { use: file, with: { path: letters.jsonl }, inputs: [dead-letters] }\n";
    let scratch = Scratch::with_topology(
        &(copier("with: { path: in.txt }", "path: 'out/{line}/part.jsonl'") + letters),
    );
    scratch.write("in.txt", format!("..\n.\n\n_a\nb.tmp\n/etc\n{}\n", "x".repeat(300)));
    scratch.run(&[]).ok();
    assert!(scratch.column("letters.jsonl", "error")[0].contains("its path would be too long"));

    scratch.write(
        "topology.yaml",
        copier("with: { path: out, format: jsonl }, emits: [line]", "path: back.jsonl"),
    );
    scratch.run(&[]).ok();
    let mut lines = scratch.column("back.jsonl", "line");
    lines.sort();
    assert_eq!(lines, ["", ".", "..", "/etc", "_a", "b.tmp"]);
}
