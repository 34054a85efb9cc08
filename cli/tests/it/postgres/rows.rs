//! What becomes of each row.

use gale_testbed::Postgres;
use gale_testbed::wait_for;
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
    assert_eq!(count(&server, "gale_rejects"), 0);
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
fn a_row_that_is_refused_only_at_its_commit_is_kept_and_holds_nothing_up() {
    let server = Postgres::start();
    // A sequence is not rolled back, so the row 2 passes its trial and fails its commit.
    server.ask(
        "CREATE SEQUENCE tries; CREATE TABLE once (n int CHECK (n <> 2 OR nextval('tries') = 1))",
    );
    let scratch = loader(&server, "exactly-once", "[n]", "table: once");
    let typed = scratch.read("topology.yaml").replace("in.jsonl", "\"-\", format: jsonl");
    scratch.write("topology.yaml", typed + "checkpoint_interval: 50ms\n");
    let mut gale = start(&scratch, &[]);
    gale.type_in("{\"n\":1}\n{\"n\":2}\n{\"n\":3}\n");
    scratch.wait_for("letters.jsonl", "refused at commit");
    gale.type_in("{\"n\":4}\n");
    wait_for("the rest", || (count(&server, "once") == 3).then_some(()));
    gale.end_input().ok().said("public.gale_rejects: refused at commit");
    let kept = "SELECT topology, component, target, record, error ~ 'check' FROM gale_rejects";
    assert_eq!(server.ask(kept), r#"load|save|once|{"n":"2"}|t"#);
    assert_eq!(scratch.column("letters.jsonl", "origin"), ["public.gale_rejects"]);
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
