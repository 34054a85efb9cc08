//! The `postgres` bolt with an input whose rows change.

use gale_testbed::Postgres;

use super::start;
use crate::scratch::Scratch;

/// Upserts from `in.csv` into the table `t`.
fn apply(server: &Postgres, (changes, key): (&str, &str), csv: &str) -> Scratch {
    let scratch = Scratch::with_topology(&format!(
        r#"
name: apply
checkpoint_interval: 1h
spouts:
  rows: {{ use: file, with: {{ path: in.csv }}, emits: {{ id: int, name: string, _op: string }}, changes: {changes} }}
bolts:
  save: {{ use: postgres, with: {{ url: "{}", table: t, key: {key} }}, inputs: [rows] }}
  letters: {{ use: file, with: {{ path: letters.jsonl }}, inputs: [dead-letters] }}
"#,
        server.url()
    ));
    scratch.write("in.csv", format!("id,name,_op\n{csv}"));
    start(&scratch, &[]).wait().ok();
    scratch
}

#[test]
fn deletes_are_applied_in_their_order_and_an_update_deletes_nothing() {
    let (server, by_id) = (Postgres::start(), ("{ key: [id] }", "id"));
    let rows = || server.ask("SELECT id, name, other FROM t ORDER BY id, name").replace('\n', " ");
    server.ask(
        "CREATE TABLE t (id int PRIMARY KEY, name text UNIQUE, other text); CREATE TABLE child (id int REFERENCES t); \
         INSERT INTO t VALUES (1, 'x', 'kept'), (5, 'e', NULL); INSERT INTO child VALUES (1), (5)",
    );
    let csv = "1,a,insert\n2,b,insert\n1,c,insert\n2,,delete\n3,b,insert\n2,d,insert\n4,z,insert\n4,,delete\n5,e,insert\n5,,delete\n";
    let scratch = apply(&server, by_id, csv);
    assert_eq!(rows(), "1|c|kept 2|d| 3|b| 5|e|");
    let errors = scratch.column("letters.jsonl", "error");
    assert!(
        errors.len() == 1 && errors[0].contains("cannot be deleted") && errors[0].contains("23503"),
        "{errors:?}"
    );
    assert_eq!(scratch.records("letters.jsonl")[0]["record"]["_op"], "delete");

    // More than one piece of output, of which none may end between the halves of an update.
    server.ask(
        "DROP TABLE child; TRUNCATE t; CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''deleted''; END'; \
         CREATE TRIGGER refuse BEFORE DELETE ON t FOR EACH ROW EXECUTE FUNCTION refuse(); ALTER TABLE t DROP CONSTRAINT t_name_key",
    );
    let updates = String::from_iter(
        (0..900).map(|n| format!("{},{n}{},insert\n", n % 7, "x".repeat(100_000))),
    );
    assert_eq!(apply(&server, by_id, &updates).read("letters.jsonl"), "");
    assert_eq!(server.ask("SELECT min(left(name, 3)), count(*) FROM t"), "893|7");

    // An update's insert may overtake its delete, and a null is found too.
    server.ask("DROP TABLE t; CREATE TABLE t (id int UNIQUE, name text, other text)");
    let csv = "1,old,insert\n1,new,insert\n1,old,delete\n,a,insert\n,a,delete\n,b,insert\n2,a,insert\n2,a,delete\n";
    apply(&server, ("retract", "id"), csv);
    assert_eq!(rows(), "1|new| |b|");
    // A sink that is added to a running topology gets deletes of rows that it has never had.
    apply(&server, ("retract", "id"), "1,new,delete\n");
    assert_eq!(rows(), "|b|");
    server.ask("DROP TABLE t; CREATE TABLE t (id int, name text, other text, UNIQUE (id, name)); INSERT INTO t VALUES (1, NULL), (1, 'b'), (2, 'b')");
    apply(&server, ("{ key: [id] }", "[id, name]"), "1,b,insert\n1,c,insert\n");
    assert_eq!(rows(), "1|c| 1|| 2|b|");
}
