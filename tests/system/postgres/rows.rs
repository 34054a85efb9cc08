//! What becomes of each row.

use gale_testbed::Postgres;
use serde_json::json;

use super::{GUARANTEES, count, loader, run, start};

#[test]
fn values_become_their_columns_types_and_text_stays_text() {
    let server = Postgres::start();
    server.ask(
        r#"CREATE SCHEMA "My Shop"; CREATE TYPE mood AS ENUM ('sad', 'glad');
        CREATE DOMAIN blob AS bytea;
        CREATE TABLE "My Shop"."a""b" (id serial, small int2, big int8, real float8, money numeric(30, 2),
            "Odd ""name" text, yes bool, raw blob, at timestamptz, wall timestamp, day date, doc jsonb,
            parsed json, uuid uuid, grid int[], words varchar(9)[], moods mood[], docs jsonb[], folded text)"#,
    );
    let emits = r#"{ small: float, big: int, real: float, money: string, 'Odd "name': string,
      yes: bool, raw: bytes, at: time, wall: time, day: time, doc: map, parsed: string, uuid: string,
      grid: list, words: list, moods: list, docs: list, Folded: int }"#;
    let (at, uuid) = ("2024-02-29T23:30:00.000001-02:00", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11");
    let row = json!({
        "small": 2.0, "big": i64::MIN, "real": 0.1, "money": "12345678901234567890.25",
        "Odd \"name": "'); DROP TABLE x; --\\n é", "yes": true, "raw": "AP9c", "at": at, "wall": at,
        "day": at, "doc": { "a": [1, null, "\""] }, "parsed": "[1, 2]", "uuid": uuid,
        "grid": [[1, 2], [3, null]], "words": ["NULL", null, "a,\"b\\}", ""], "moods": ["glad"],
        "docs": [[1], { "b": true }], "Folded": 7,
    });
    let expected = json!({
        "small": 2, "big": i64::MIN, "real": 0.1, "money": "12345678901234567890.25",
        "Odd \"name": row["Odd \"name"], "yes": true, "raw": "\\x00ff5c",
        "at": "2024-03-01T01:30:00.000001+00:00", "wall": "2024-03-01T01:30:00.000001",
        "day": "2024-03-01", "doc": row["doc"], "parsed": [1, 2], "uuid": uuid, "grid": row["grid"],
        "words": row["words"], "moods": ["glad"], "docs": row["docs"], "folded": "7",
    });
    for guarantee in GUARANTEES {
        let scratch = loader(&server, guarantee, emits, r#"table: 'My Shop.a"b'"#);
        scratch.write("in.jsonl", format!("{row}\n{{}}\n"));
        run(&scratch).ok();
        assert_eq!(scratch.read("letters.jsonl"), "");
        let rows = server.ask(
            r#"SET timezone = 0; WITH gone AS (DELETE FROM "My Shop"."a""b" RETURNING *)
            SELECT to_jsonb(gone) - 'id' || jsonb_build_object('money', money::text) FROM gone ORDER BY id"#,
        );
        let rows = crate::scratch::records(&rows);
        assert_eq!((rows.len(), &rows[0]), (2, &expected));
        assert!(rows[1].as_object().unwrap().values().all(|cell| cell.is_null()));
    }
}

#[test]
fn each_row_that_is_refused_is_a_dead_letter_and_the_rest_are_written() {
    let server = Postgres::start();
    server.ask(
        "CREATE TABLE owners (id int PRIMARY KEY); INSERT INTO owners VALUES (1);
        CREATE TABLE pets (id int PRIMARY KEY, name varchar(3) NOT NULL, born date,
            owner int REFERENCES owners DEFERRABLE INITIALLY DEFERRED);
        CREATE FUNCTION veto() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN IF new.name = 'no' THEN RAISE 'vetoed' USING errcode = 'X1234'; END IF; RETURN new; END $$;
        CREATE TRIGGER veto BEFORE INSERT ON pets FOR EACH ROW EXECUTE FUNCTION veto()",
    );
    let bad = [
        (json!({ "id": 0, "name": "dup" }), "duplicate key"),
        (json!({ "id": -1, "name": "long" }), "too long"),
        (json!({ "id": -2 }), "not-null"),
        (json!({ "id": 2.5, "name": "a" }), "invalid input syntax"),
        (json!({ "id": -3, "name": "a", "owner": 2 }), "foreign key"),
        (json!({ "id": -4, "name": "no" }), "vetoed"),
        (json!({ "id": -5, "name": "\0" }), "the column `name` cannot take text with a NUL"),
        (json!({ "id": -6, "name": "a", "born": 170101 }), "not a number"),
    ];
    let mut lines: Vec<_> =
        (0..4000).map(|id| json!({ "id": id, "name": "ok", "owner": 1 })).collect();
    for (index, (row, _)) in bad.iter().enumerate() {
        lines.insert(3900 - index * 450, row.clone());
    }
    for guarantee in GUARANTEES {
        let scratch = loader(&server, guarantee, "[id, name, born, owner]", "table: pets");
        scratch.write("in.jsonl", lines.iter().map(|row| format!("{row}\n")).collect::<String>());
        run(&scratch).ok();
        assert_eq!(server.ask("SELECT count(*), min(name), max(name) FROM pets"), "4000|ok|ok");
        let letters = scratch.records("letters.jsonl");
        assert_eq!(letters.len(), bad.len(), "{letters:?}");
        for (row, cause) in &bad {
            let letter = letters.iter().find(|it| it["record"]["id"] == row["id"]).unwrap();
            assert!(letter["error"].as_str().unwrap().contains(cause), "{letter}");
            assert_eq!(letter["reason"], "rejected");
        }
        server.ask("TRUNCATE pets");
    }
}

#[test]
fn an_upsert_keeps_the_last_row_of_a_key_that_the_table_takes() {
    let server = Postgres::start();
    server
        .ask("CREATE TABLE totals (k int, j text, v int CHECK (v >= 0), note text, UNIQUE (k, j))");
    let rows = (0..3000).map(|v| format!("{{\"k\":{},\"j\":\"x\",\"v\":{v}}}\n", v % 3));
    // The first has another spelling of a key, and the table refuses the second.
    let last = "{\"k\":\"01\",\"j\":\"x\",\"v\":7}\n{\"k\":2,\"j\":\"x\",\"v\":-1}\n";
    let rows = rows.collect::<String>() + last;
    for guarantee in GUARANTEES {
        server.ask("TRUNCATE totals; INSERT INTO totals VALUES (0, 'x', 0, 'kept')");
        let scratch = loader(&server, guarantee, "[k, j, v]", "table: totals, key: [k, j]");
        scratch.write("in.jsonl", &rows);
        run(&scratch).ok();
        let totals = server.ask("SELECT k, v, note FROM totals ORDER BY k");
        assert_eq!(totals, "0|2997|kept\n1|7|\n2|2999|");
        assert_eq!(scratch.records("letters.jsonl").len(), 1);
    }
}

#[test]
fn a_row_that_is_refused_only_at_its_commit_is_a_dead_letter_even_in_the_last_commit() {
    let server = Postgres::start();
    // A sequence is not rolled back, so the rows 2 and 4 pass their trials and fail their commits.
    server.ask(
        "CREATE SEQUENCE tries2; CREATE SEQUENCE tries4;
        CREATE TABLE once (n int CHECK (n % 2 = 1 OR nextval(('tries' || n)::regclass) = 1))",
    );
    let scratch = loader(&server, "exactly-once", "[n]", "table: once");
    let typed = scratch.read("topology.yaml").replace("in.jsonl", "\"-\", format: jsonl");
    scratch.write("topology.yaml", typed + "checkpoint_interval: 50ms\n");
    let mut gale = start(&scratch, &[]);
    gale.type_in("{\"n\":1}\n{\"n\":2}\n{\"n\":3}\n");
    scratch.wait_for("letters.jsonl", "refused at commit");
    gale.type_in("{\"n\":5}\n{\"n\":4}\n");
    gale.end_input().ok();
    assert_eq!(server.ask("SELECT n FROM once ORDER BY n"), "1\n3\n5");
    let letters = scratch.records("letters.jsonl");
    assert_eq!(Vec::from_iter(letters.iter().map(|it| &it["record"]["n"])), ["2", "4"]);
    assert_eq!(scratch.column("letters.jsonl", "origin"), ["public.once"; 2]);
}

#[test]
fn a_fault_of_the_whole_table_blames_no_row() {
    let server = Postgres::start();
    let tables = [
        ("(n int, id serial); SELECT setval('t_id_seq', 2147483647)", "2200H"),
        ("(n int, id int DEFAULT nextval('wide'))", "22003"),
        ("(n int) PARTITION BY RANGE (n)", "no partition"),
        ("(n int, added text NOT NULL)", "23502"),
        ("(n int, CHECK (false))", "23514"),
        ("(n int, id int DEFAULT 1 PRIMARY KEY); INSERT INTO t DEFAULT VALUES", "23505"),
    ];
    server.ask("CREATE SEQUENCE wide START 3000000000");
    for ((table, cause), guarantee) in tables.into_iter().zip(GUARANTEES.into_iter().cycle()) {
        server.ask(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t {table}"));
        let scratch = loader(&server, guarantee, "[n]", "table: t");
        scratch.write("in.jsonl", "{\"n\":1}\n{\"n\":2}\n");
        let mut gale = start(&scratch, &[]);
        gale.wait_to_say("waits to retry");
        assert!(gale.stderr().contains(cause), "{}", gale.stderr());
        // The sink of dead letters makes its file when it starts, which may be after that warning.
        let letters = || std::fs::read_to_string(scratch.path("letters.jsonl")).ok();
        assert_eq!(gale_testbed::wait_for("the file of dead letters", letters), "");
    }
}

/// Fails its first tuple once, and sends each other on.
const FLAKY: &str = r#"
import json, sys
def read():
    text = ""
    while (line := sys.stdin.readline()) != "end\n":
        text += line or sys.exit()
    return json.loads(text)
def send(**message): print(json.dumps(message) + "\nend", flush=True)
read(); send(pid=1); has_failed = False
while tup := read():
    if tup["stream"] == "__heartbeat": send(command="sync")
    elif tup["tuple"][1] == "new" and not has_failed: has_failed = True; send(command="fail", id=tup["id"])
    else: send(command="emit", tuple=tup["tuple"], anchors=[tup["id"]], need_task_ids=False); send(command="ack", id=tup["id"])
"#;

#[test]
fn a_replay_puts_no_older_row_over_a_newer_one() {
    let server = Postgres::start();
    server.ask("CREATE TABLE orders (id int PRIMARY KEY, status text)");
    for (guarantee, input) in GUARANTEES.into_iter().flat_map(|it| [(it, "rows"), (it, "flaky")]) {
        let scratch = loader(&server, guarantee, "[id, status]", "table: orders, key: id");
        let topology = scratch.read("topology.yaml").replace("[rows]", &format!("[{input}]"));
        let flaky =
            "  flaky: { shell: [python3, flaky.py], inputs: [rows], emits: [id, status] }\n";
        scratch.write("topology.yaml", topology + flaky);
        scratch.write("flaky.py", FLAKY);
        // Calls begin small, so the rows that matter come when they share one.
        let others =
            String::from_iter((2..500).map(|id| format!("{{\"id\":{id},\"status\":\"x\"}}\n")));
        scratch.write(
            "in.jsonl",
            others + "{\"id\":1,\"status\":\"new\"}\n{\"id\":1,\"status\":\"paid\"}\n",
        );
        run(&scratch).ok();
        let kept = server.ask("SELECT status FROM orders WHERE id = 1; TRUNCATE orders");
        assert_eq!(kept, "paid", "{guarantee}, from {input}");
    }
}

#[test]
fn a_fresh_run_writes_again_and_prunes_only_its_own_old_markers() {
    let server = Postgres::start();
    // The tables as the first release makes them.
    server.ask(
        "CREATE TABLE numbers (n int);
        CREATE TABLE gale_commits (writer text PRIMARY KEY, sequence bigint NOT NULL,
            topology text NOT NULL, component text NOT NULL, committed_at timestamptz NOT NULL DEFAULT now());
        INSERT INTO gale_commits VALUES ('old', 9, 'load', 'save', now() - interval '31 days'),
            ('recent', 9, 'load', 'save', now() - interval '29 days'),
            ('theirs', 9, 'other', 'save', now() - interval '31 days')",
    );
    let scratch = loader(&server, "exactly-once", "[n]", "table: numbers");
    scratch.write("in.jsonl", "{\"n\":1}\n");
    for rows in [1, 2] {
        run(&scratch).ok();
        assert_eq!(count(&server, "numbers"), rows);
    }
    let markers = "SELECT writer FROM gale_commits WHERE sequence = 9 ORDER BY 1";
    assert_eq!((&*server.ask(markers), count(&server, "gale_commits")), ("recent\ntheirs", 4));
}
