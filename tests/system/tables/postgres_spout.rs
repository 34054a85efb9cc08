//! The `postgres` spout against a real server.

use gale_testbed::{Postgres, Process, wait_for};

use super::{applied, await_table, start, stop};
use crate::scratch::Scratch;

/// From the table `t` to `out.jsonl`.
fn topology(server: &Postgres, emits: &str, with: &str) -> String {
    format!(
        r#"
name: follow
checkpoint_interval: 50ms
retry_backoff: {{ max: 100ms }}
spouts:
  rows: {{ use: postgres, with: {{ url: "{}", tables: t, {with} }}, emits: {emits} }}
bolts:
  save: {{ use: file, with: {{ path: out.jsonl }}, inputs: [rows] }}
  letters: {{ use: file, with: {{ path: letters.jsonl }}, inputs: [dead-letters] }}
"#,
        server.url()
    )
}

#[track_caller]
fn has(run: &mut Process, scratch: &Scratch, rows: &[&str]) {
    await_table(run, &scratch.path("out.jsonl"), rows);
}

#[test]
fn a_snapshot_and_the_log_give_the_same_values_whatever_the_database_has_set() {
    let server = Postgres::start();
    server.ask(
        r#"ALTER DATABASE postgres SET DateStyle = 'SQL, DMY'; ALTER DATABASE postgres SET TimeZone = 'Asia/Kolkata';
        ALTER DATABASE postgres SET bytea_output = 'escape'; ALTER DATABASE postgres SET extra_float_digits = -3;
        CREATE DOMAIN cents AS int; CREATE TYPE mood AS ENUM ('ok');
        CREATE TABLE t (id int, at timestamptz, "Odd ""name" text, yes bool, c cents, f float8, n numeric, b bytea,
          local timestamp, day date, m mood, doc jsonb, grid int[], words text[], nothing int, PRIMARY KEY (id, at))"#,
    );
    let insert = |id| {
        server.ask(&format!(
            r#"INSERT INTO t VALUES ({id}, '2024-05-01 12:00:00.5+02', E'é\t"\\', true, 5, 0.30000000000000004, 1.50, '\x00ff',
            '0044-03-15 12:00 BC', '10000-01-01', 'ok', '{{"a": [1]}}', '[0:1][1:2]={{{{1,2}},{{3,NULL}}}}', ARRAY['a,b', 'NULL', NULL, '"'])"#
        ))
    };
    let row = |id| {
        format!(
            r#"{{"id":{id},"at":"2024-05-01T10:00:00.5Z","Odd \"name":"é\t\"\\","yes":true,"c":5,"f":0.30000000000000004,"n":1.5,"b":"AP8=","local":"-000043-03-15T12:00:00Z","day":"+010000-01-01T00:00:00Z","m":"ok","doc":{{"a":[1]}},"grid":[[1,2],[3,null]],"words":["a,b","NULL",null,"\""],"nothing":null}}"#
        )
    };
    insert(1);
    let emits = r#"[id, at, 'Odd "name', yes, c, f, n, b, local, { day: time }, m, { doc: map }, grid, words, nothing]"#;
    let scratch = Scratch::with_topology(&topology(&server, emits, ""));
    let mut run = start(&scratch, &[]);
    has(&mut run, &scratch, &[&row(1)]);
    insert(2);
    has(&mut run, &scratch, &[&row(1), &row(2)]);
    server.ask("DELETE FROM t WHERE id = 1");
    has(&mut run, &scratch, &[&row(2)]);
    server.ask("UPDATE t SET local = 'infinity'");
    has(&mut run, &scratch, &[]);
    scratch.wait_for(
        "letters.jsonl",
        "field `local`: its type cannot hold `infinity`; declare it as `string`",
    );
    assert!(scratch.read("out.jsonl").contains(r#""n":1.50,"#));
}

#[test]
fn large_unchanged_values_new_keys_truncation_and_partitions_are_followed() {
    let server = Postgres::start();
    server.ask(
        "CREATE TABLE t (id int PRIMARY KEY, n int, big text) PARTITION BY RANGE (id); ALTER TABLE t ALTER big SET STORAGE EXTERNAL; \
         CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (100); CREATE TABLE high PARTITION OF t DEFAULT; \
         INSERT INTO t VALUES (1, 0, repeat('x', 10000))",
    );
    let row = |id, n| format!(r#"{{"id":{id},"n":{n},"big":"{}"}}"#, "x".repeat(10_000));
    let scratch = Scratch::with_topology(&topology(&server, "[id, n, big]", ""));
    let mut run = start(&scratch, &[]);
    has(&mut run, &scratch, &[&row(1, 0)]);
    for (change, id, n) in [("n = 1", 1, 1), ("id = 2", 2, 1), ("id = 200, n = 2", 200, 2)] {
        server.ask(&format!("UPDATE t SET {change}"));
        has(&mut run, &scratch, &[&row(id, n)]);
    }
    server.ask("ALTER TABLE high REPLICA IDENTITY FULL; ALTER TABLE t REPLICA IDENTITY FULL; UPDATE t SET n = 3");
    has(&mut run, &scratch, &[&row(200, 3)]);
    server.ask(
        "INSERT INTO t SELECT generate_series(1000, 21000); TRUNCATE t; INSERT INTO t VALUES (7)",
    );
    has(&mut run, &scratch, &[r#"{"id":7,"n":null,"big":null}"#]);
    stop(run);
    assert_eq!(scratch.read("letters.jsonl"), "");
}

#[test]
fn added_and_retyped_columns_and_a_replaced_table_are_read_again_and_only_differences_are_sent() {
    let server = Postgres::start();
    server.ask("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1), (2, 0)");
    let scratch = Scratch::with_topology(&topology(&server, "[id, n]", ""));
    let mut run = start(&scratch, &[]);
    has(&mut run, &scratch, &[r#"{"id":1,"n":1}"#, r#"{"id":2,"n":0}"#]);
    server.ask("ALTER TABLE t ADD note text DEFAULT 'old'; UPDATE t SET n = 2 WHERE id = 1");
    has(&mut run, &scratch, &[r#"{"id":1,"n":2}"#, r#"{"id":2,"n":0}"#]);
    server.ask("ALTER TABLE t ALTER n TYPE bigint USING n * 10");
    has(&mut run, &scratch, &[r#"{"id":1,"n":20}"#, r#"{"id":2,"n":0}"#]);
    assert_eq!(scratch.read("out.jsonl").matches(r#""id":2"#).count(), 1);
    server.ask("CREATE TABLE u (LIKE t INCLUDING ALL); INSERT INTO u VALUES (3, 3); DROP TABLE t; ALTER TABLE u RENAME TO t");
    has(&mut run, &scratch, &[r#"{"id":3,"n":3}"#]);
    stop(run);

    scratch.write("topology.yaml", topology(&server, "[note, id, n]", ""));
    let mut run = start(&scratch, &[]);
    scratch.wait_for("out.jsonl", "{\"note\":null,\"id\":3,\"n\":3,\"_op\":\"delete\"}\n{\"note\":\"old\",\"id\":3,\"n\":3,\"_op\":\"insert\"}\n");
    server.ask("ALTER TABLE t DROP note; UPDATE t SET n = 4");
    run.wait_to_say("has no column `note`");
}

#[test]
fn one_large_transaction_is_emitted_once_though_runs_end_in_the_middle_of_it() {
    const ROWS: usize = 60_000;
    let server = Postgres::start();
    server.ask("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (0, 0)");
    let scratch = Scratch::with_topology(&topology(&server, "[id, n]", "primary_key: id"));
    let mut run = start(&scratch, &[]);
    has(&mut run, &scratch, &[r#"{"id":0,"n":0}"#]);
    // Each change differs from the one before, so one that came twice would show.
    server.ask(&format!("DO $$ BEGIN FOR i IN 1..{ROWS} LOOP INSERT INTO t VALUES (i % 1000, i) ON CONFLICT (id) DO UPDATE SET n = i; END LOOP; END $$"));
    for signal in [libc::SIGKILL, libc::SIGTERM, libc::SIGKILL] {
        let before = scratch.read("out.jsonl").len();
        let has_ended = |text: &str| text.contains(&format!(r#""n":{ROWS},"#));
        wait_for("more rows", || {
            Some(scratch.read("out.jsonl")).filter(|it| it.len() > before || has_ended(it))
        });
        run.signal(signal);
        run.wait();
        run = start(&scratch, &[]);
    }
    scratch.wait_for("out.jsonl", &format!("\"n\":{ROWS},\"_op\":\"insert\"}}\n"));
    let inserted = scratch.records("out.jsonl").into_iter().filter(|it| it["_op"] == "insert");
    assert!(inserted.map(|it| it["n"].as_u64().unwrap()).eq(0..=ROWS as u64));
    assert_eq!(applied(&scratch.read("out.jsonl")).len(), 1000);
}

#[test]
fn each_mistake_in_the_database_says_what_to_run_and_leaves_nothing_behind() {
    let mut server = Postgres::start();
    let fails = |server: &Postgres, emits: &str, with: &str, message: &str| {
        let scratch = Scratch::with_topology(
            &topology(server, emits, with).replace("://gale:", "://reader:"),
        );
        start(&scratch, &[]).wait().with_code(1).said(message);
    };
    server.ask(&format!("CREATE ROLE reader LOGIN PASSWORD '{}'", Postgres::PASSWORD));
    for (sql, emits, with, message) in [
        ("SELECT 1", "[id]", "", "has no table `t`"),
        (
            "CREATE UNLOGGED TABLE t (id int, name text, twice int GENERATED ALWAYS AS (id * 2) STORED)",
            "[id]",
            "",
            "Run `ALTER TABLE public.t SET LOGGED;`",
        ),
        ("ALTER TABLE t SET LOGGED", "[id]", "", "Run `ALTER TABLE public.t ADD PRIMARY KEY"),
        (
            "ALTER TABLE t ADD PRIMARY KEY (id), REPLICA IDENTITY NOTHING",
            "[id]",
            "",
            "Run `ALTER TABLE public.t REPLICA IDENTITY DEFAULT;`",
        ),
        ("ALTER TABLE t REPLICA IDENTITY DEFAULT", "[id]", "", "Run `GRANT SELECT ON public.t"),
        ("GRANT SELECT ON t TO reader", "[id, nmae]", "", "did you mean `name`?"),
        ("SELECT 1", "{ name: int }", "", "is text, which int cannot hold. Write `name: string`"),
        ("SELECT 1", "[twice]", "", "is generated"),
        ("SELECT 1", "[id, name]", "primary_key: name", "the key of `t` is [id]"),
        ("SELECT 1", "[id]", "", "Have the tables' owner run `CREATE PUBLICATION"),
        (
            "CREATE PUBLICATION own",
            "[id]",
            "publication: own",
            "Run `ALTER PUBLICATION \"own\" ADD TABLE ONLY public.t;`",
        ),
        (
            "ALTER PUBLICATION own ADD TABLE t",
            "[id]",
            "publication: own",
            "Run `ALTER ROLE .. REPLICATION;`",
        ),
        (
            "SELECT 1",
            "[id]",
            "publication: own, slot: own",
            "Run `SELECT pg_create_logical_replication_slot('own', 'pgoutput');`",
        ),
    ] {
        server.ask(sql);
        fails(&server, emits, with, message);
    }
    assert_eq!(server.ask("SELECT count(*) FROM pg_replication_slots UNION ALL SELECT count(*) FROM pg_publication"), "0\n1");
    server.ask("ALTER SYSTEM SET wal_level = replica");
    server.kill();
    server.restart();
    fails(&server, "[id]", "", "Run `ALTER SYSTEM SET wal_level = logical;`");
}

#[test]
fn a_lost_slot_is_an_error_whose_cure_sends_what_was_missed() {
    let server = Postgres::start();
    server.ask("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)");
    let scratch = Scratch::with_topology(&topology(&server, "[id]", ""));
    let mut run = start(&scratch, &[]);
    has(&mut run, &scratch, &[r#"{"id":1}"#, r#"{"id":2}"#]);
    stop(run);
    wait_for("the slot", || {
        (server.ask("SELECT active FROM pg_replication_slots") == "f").then_some(())
    });
    server.ask("UPDATE t SET id = 3 WHERE id = 2");
    for (sql, loss) in [
        ("pg_replication_slot_advance(slot_name, pg_current_wal_lsn())", "past the saved position"),
        ("pg_drop_replication_slot(slot_name)", "is gone"),
    ] {
        server.ask(&format!("SELECT {sql} FROM pg_replication_slots"));
        start(&scratch, &[]).wait().with_code(1).said(loss).said("add `on_lost_slot: snapshot`");
    }
    scratch.write("topology.yaml", topology(&server, "[id]", "on_lost_slot: snapshot"));
    has(&mut start(&scratch, &[]), &scratch, &[r#"{"id":1}"#, r#"{"id":3}"#]);
    assert_eq!(scratch.read("out.jsonl").lines().count(), 4);
}

#[test]
fn lookup_waits_for_the_snapshot_and_an_as_of_join_goes_by_the_time_of_each_commit() {
    let server = Postgres::start();
    server.ask("CREATE TABLE t (id int PRIMARY KEY, country text); INSERT INTO t SELECT generate_series(20000, 1, -1), 'no'");
    let scratch = Scratch::with_topology(&format!(
        r#"
name: enrich
checkpoint_interval: 50ms
spouts:
  customers: {{ use: postgres, with: {{ url: "{}", tables: t }}, emits: {{ id: int, country: string }} }}
  orders:
    use: file
    with: {{ path: orders.jsonl, follow: true }}
    emits: {{ at: time, customer: int }}
    event_time: {{ field: at }}
bolts:
  now: {{ use: lookup, inputs: [orders], with: {{ table: customers, match: {{ customer: id }}, fields: [country], missing: keep }} }}
  then:
    use: join
    inputs: [{{ from: orders, grouping: fields, by: [customer] }}, {{ from: customers, grouping: fields, by: [id] }}]
    with: {{ type: as-of }}
  save-now: {{ use: file, with: {{ path: now.jsonl }}, inputs: [now] }}
  save-then: {{ use: file, with: {{ path: then.jsonl }}, inputs: [then] }}
  countries: {{ use: aggregate, inputs: [customers], with: {{ aggregates: {{ n: count() }} }} }}
  save: {{ use: file, with: {{ path: out.jsonl }}, inputs: [countries] }}
"#,
        server.url()
    ));
    let order = |at: jiff::Timestamp| format!("{{\"at\":\"{at}\",\"customer\":1}}\n");
    let mut orders = order("2020-01-01T00:00:00Z".parse().unwrap());
    scratch.write("orders.jsonl", &orders);
    let mut run = start(&scratch, &[]);
    scratch.wait_for("now.jsonl", "\"country\":\"no\"}\n");
    for change in [
        "UPDATE t SET country = 'se' WHERE id = 1",
        "UPDATE t SET country = 'dk' WHERE id = 1",
        "DELETE FROM t WHERE id = 1",
    ] {
        server.ask(change);
        orders += &order(jiff::Timestamp::now());
    }
    has(&mut run, &scratch, &[r#"{"n":19999}"#]);
    orders += &order(jiff::Timestamp::now());
    std::io::Write::write_all(
        &mut std::fs::File::options().write(true).open(scratch.path("orders.jsonl")).unwrap(),
        orders.as_bytes(),
    )
    .unwrap();
    let countries = |name: &str, count: usize| {
        let text = wait_for(name, || {
            Some(scratch.read(name)).filter(|it| it.matches('\n').count() >= count)
        });
        Vec::from_iter(crate::scratch::records(&text).iter().map(|it| it["country"].to_string()))
            .join(" ")
    };
    assert_eq!(countries("then.jsonl", 4), r#""no" "se" "dk" null"#);
    assert_eq!(countries("now.jsonl", 5), r#""no" null null null null"#);
}

#[test]
fn what_happens_to_one_partition_is_followed_though_the_log_lacks_it() {
    let server = Postgres::start();
    let partition = |n: u8| format!("CREATE TABLE p{n} PARTITION OF t FOR VALUES IN ({n});");
    server.ask(&format!(
        "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id); {}{} INSERT INTO t VALUES (1), (2); \
         CREATE TABLE p3 (id int PRIMARY KEY); INSERT INTO p3 VALUES (3)",
        partition(1),
        partition(2)
    ));
    let scratch = Scratch::with_topology(&topology(&server, "[id]", ""));
    let run_until = |sql: &str, ids: &[u8]| {
        server.ask(sql);
        let (mut run, rows) = (
            start(&scratch, &[]),
            Vec::from_iter(ids.iter().map(|id| format!(r#"{{"id":{id}}}"#))),
        );
        has(&mut run, &scratch, &Vec::from_iter(rows.iter().map(String::as_str)));
        run
    };
    let mut run = run_until("", &[1, 2]);
    server.ask("TRUNCATE p1");
    has(&mut run, &scratch, &[r#"{"id":2}"#]);
    stop(run);
    stop(run_until("ALTER TABLE t ATTACH PARTITION p3 FOR VALUES IN (3)", &[2, 3]));
    stop(run_until("ALTER TABLE t DETACH PARTITION p2", &[3]));
    server.ask(&format!("{} INSERT INTO t VALUES (4)", partition(4)));
    stop(run_until("DROP TABLE p4; INSERT INTO t VALUES (1)", &[1, 3]));

    let run = run_until(&format!("{} DELETE FROM t WHERE id = 1", partition(5)), &[3]);
    run.signal(libc::SIGINT);
    let log = run.wait().ok().stderr;
    assert!(!log.contains("snapshot"), "an empty partition needs none: {log}");
}

#[test]
fn a_run_that_saves_nothing_leaves_no_slot() {
    let server = Postgres::start();
    server.ask("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
    let scratch = Scratch::with_topology(&topology(&server, "[id]", ""));
    let mut run = Process::start(scratch.command(&["run"]).env("PASSWORD", Postgres::PASSWORD));
    has(&mut run, &scratch, &[r#"{"id":1}"#]);
    stop(run);
    let made =
        "SELECT (SELECT count(*) FROM pg_replication_slots), (SELECT count(*) FROM pg_publication)";
    assert_eq!(server.ask(made), "0|0");
}

#[test]
fn a_row_that_cannot_be_read_is_missing_until_it_is_repaired_and_then_whole() {
    let server = Postgres::start();
    server.ask(
        "CREATE TABLE t (id int PRIMARY KEY, at timestamptz, big text); ALTER TABLE t ALTER big SET STORAGE EXTERNAL; \
         INSERT INTO t VALUES (1, NULL, repeat('a', 9000)), (2, 'infinity', repeat('b', 9000))",
    );
    let row = |id, big: &str| format!(r#"{{"id":{id},"at":null,"big":"{}"}}"#, big.repeat(9000));
    let scratch = Scratch::with_topology(&topology(&server, "[id, at, big]", ""));
    let mut run = start(&scratch, &[]);
    has(&mut run, &scratch, &[&row(1, "a")]);
    server.ask("UPDATE t SET id = 3, at = 'infinity', big = repeat('c', 9000) WHERE id = 1");
    has(&mut run, &scratch, &[]);
    server.ask("UPDATE t SET at = NULL");
    has(&mut run, &scratch, &[&row(2, "b"), &row(3, "c")]);
    stop(run);
    assert_eq!(scratch.records("letters.jsonl").len(), 2);
}

#[test]
fn rows_that_a_change_of_the_schema_rewrites_are_read_again() {
    let server = Postgres::start();
    server.ask(
        "CREATE TYPE mood AS ENUM ('sad'); CREATE TABLE t (id int PRIMARY KEY, n int, m mood); \
         INSERT INTO t VALUES (1, 1, 'sad'); CREATE TABLE u (LIKE t INCLUDING ALL)",
    );
    let topology = topology(&server, "[id, n, m]", "");
    let scratch = Scratch::with_topology(&topology);
    for (sql, row) in [
        ("", r#"{"id":1,"n":1,"m":"sad"}"#),
        ("ALTER TABLE t ALTER n TYPE int USING n * 100", r#"{"id":1,"n":100,"m":"sad"}"#),
        ("ALTER TYPE mood RENAME VALUE 'sad' TO 'glad'", r#"{"id":1,"n":100,"m":"glad"}"#),
    ] {
        server.ask(sql);
        let mut run = start(&scratch, &[]);
        has(&mut run, &scratch, &[row]);
        stop(run);
    }
    scratch.write("topology.yaml", topology.replace("tables: t", "tables: u"));
    has(&mut start(&scratch, &[]), &scratch, &[]);
    assert_eq!(server.ask("SELECT tablename FROM pg_publication_tables"), "u");
}

#[test]
fn a_renamed_spout_keeps_its_slot_and_its_tables_and_a_sink_can_be_removed() {
    let server = Postgres::start();
    server.ask(
        "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE u (LIKE t INCLUDING ALL); CREATE TABLE copy (LIKE t INCLUDING ALL); \
         INSERT INTO t VALUES (1); INSERT INTO u VALUES (2)",
    );
    let (url, scratch) = (server.url(), Scratch::new());
    let write = |spout: &str, more: &str| {
        let text = format!(
            r#"
name: follow
spouts:
  {spout}: {{ use: postgres, with: {{ url: "{url}", tables: [t, u] }}, streams: {{ t: [id], u: [id] }} }}
bolts:
  save: {{ use: file, with: {{ path: out.jsonl }}, inputs: [{spout}.t, {spout}.u] }}
  {more}"#
        );
        scratch.write("topology.yaml", text);
    };
    write(
        "old",
        &format!(
            r#"copy: {{ use: postgres, with: {{ url: "{url}", table: copy, key: id }}, inputs: [old.t] }}"#
        ),
    );
    let mut run = start(&scratch, &[]);
    has(&mut run, &scratch, &[r#"{"id":1}"#, r#"{"id":2}"#]);
    stop(run);
    write("new", "");
    server.ask("DELETE FROM u");
    has(&mut start(&scratch, &[]), &scratch, &[r#"{"id":1}"#]);
    assert_eq!(server.ask("SELECT count(*) FROM pg_replication_slots"), "1");
}
