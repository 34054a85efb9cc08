//! Mistakes, secrets and TLS.

use gale_testbed::{Postgres, certify};
use gale_testbed::{Process, loopback};

use super::{count, loader, run};
use crate::scratch::Scratch;

#[test]
fn a_mistake_is_named_and_no_password_is_shown() {
    let server = Postgres::start();
    server.ask("CREATE TABLE words (word text)");
    let cases = [
        ("[word]", "table: Words", "the database has no table `Words`"),
        ("[wrod]", "table: words", "has no column `wrod`: did you mean `word`?"),
        ("[word]", "table: words, key: word", "`key` needs a primary key or unique index"),
        ("[word]", "table: words, password: 'x${env:PASSWORD}'", "password authentication failed"),
    ];
    for (emits, with, message) in cases {
        let scratch = loader(&server, "at-least-once", emits, with);
        scratch.write("in.jsonl", "{}\n");
        run(&scratch).with_code(1).said(message);
    }
    let scratch = loader(&server, "at-least-once", "[word]", "table: words, key: wrod");
    scratch.write("in.jsonl", "{}\n");
    scratch.gale(&["validate"]).with_code(2).said("`rows` emits no field `wrod`");

    let topology = scratch.read("topology.yaml").replace(", key: wrod", "");
    scratch.write("topology.yaml", topology.replace("${env:PASSWORD}", "written"));
    scratch.gale(&["validate"]).with_code(2).said("has a password written out").said("${env:NAME}");
    scratch.write("topology.yaml", topology);
    let ended = Process::start(scratch.command(&["run"]).env("PASSWORD", "a@canary")).wait();
    assert!(!ended.with_code(1).said("must be `%40`").stderr.contains("canary"));
    assert_eq!(count(&server, "words"), 0);
}

#[test]
fn sslmode_decides_what_is_encrypted_and_checked() {
    let (server, stranger) = (Postgres::start(), Scratch::new());
    server.ask(
        "CREATE FUNCTION is_tls() RETURNS bool LANGUAGE sql AS
            'SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()';
        CREATE TABLE seen (n int, tls bool DEFAULT is_tls())",
    );
    certify(&stranger.path(""), &loopback().to_string());
    let [own, other] =
        [server.path("ca.pem"), stranger.path("ca.pem")].map(|it| it.display().to_string());
    // The certificate is for the address, and `hostaddr` keeps the name from being looked up.
    let (by_name, address) = (format!("other.invalid:{}", server.address.port()), server.address);
    let misnamed = |mode| {
        format!("{by_name}/postgres?hostaddr={}&sslmode={mode}&sslrootcert={own}", address.ip())
    };
    let at = |query: &str| format!("{address}/postgres?{query}");
    let cases = [
        (at("sslmode=disable"), Ok("f")),
        (at(""), Ok("t")),
        (at("sslmode=require&channel_binding=require"), Ok("t")),
        (at(&format!("sslmode=verify-full&sslrootcert={own}")), Ok("t")),
        (misnamed("verify-ca"), Ok("t")),
        (misnamed("verify-full"), Err("not valid for name")),
        (at(&format!("sslmode=require&sslrootcert={other}")), Err("invalid peer certificate")),
        (at("sslmode=verify-full"), Err("invalid peer certificate")),
    ];
    let scratch = loader(&server, "at-least-once", "[n]", "table: seen");
    let topology = scratch.read("topology.yaml");
    scratch.write("in.jsonl", "{}\n");
    let attempt = |place: &str| {
        scratch.write("topology.yaml", topology.replace(&format!("{address}/postgres"), place));
        run(&scratch)
    };
    for (place, expected) in cases {
        match expected {
            Ok(is_tls) => {
                attempt(&place).ok();
                assert_eq!(server.ask("DELETE FROM seen RETURNING tls"), is_tls, "{place}");
            }
            Err(cause) => _ = attempt(&place).with_code(1).said(cause),
        }
    }
}
