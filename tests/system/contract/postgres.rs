use std::net::SocketAddr;

use gale_testbed::{Postgres, Proxy, loopback};

use super::sinks::{self, Sink};
use super::sources::{self, Offer, Source};
use super::{Fault, Peer};

/// Supervisors have the test's own variables, so one of those stands in for a secret.
const SECRET: &str = "CARGO_MANIFEST_DIR";

const TABLE: &str = "DROP TABLE IF EXISTS numbers, gale_commits; \
    CREATE TABLE numbers (id serial, n bigint, note varchar(100))";

#[test]
fn the_postgres_bolt_keeps_the_contract() {
    sinks::hold_to_contract(&mut Database::start());
}

#[test]
fn the_postgres_spout_keeps_the_contract() {
    sources::hold_to_contract(&mut Followed(Database::start()));
}

impl Database {
    fn start() -> Self {
        let (server, proxy, door) =
            (Postgres::start(), Proxy::default(), (loopback(), 15432).into());
        proxy.forward(door, server.address);
        let password = std::env::var(SECRET).unwrap();
        server.ask(&format!("CREATE ROLE worker SUPERUSER LOGIN PASSWORD '{password}'"));
        Self { server, proxy, door, replaced: Vec::new() }
    }

    fn login(&self) -> String {
        format!("url: 'postgres://worker@{}/postgres', password: '${{env:{SECRET}}}'", self.door)
    }
}

struct Database {
    server: Postgres,
    /// The server has a process for each session, so it is frozen by blocking the way to it.
    proxy: Proxy,
    door: SocketAddr,
    /// What the database before this one had.
    replaced: Vec<i64>,
}

impl Peer for Database {
    fn faults(&self) -> &'static [Fault] {
        &[Fault::Down, Fault::Frozen, Fault::RefusesAll, Fault::Replaced]
    }

    fn begin(&mut self) -> String {
        self.replaced.clear();
        self.server.ask(TABLE);
        format!("use: postgres, with: {{ {}, table: numbers }}", self.login())
    }

    fn inflict(&mut self, fault: Fault) {
        match fault {
            Fault::Down => self.server.kill(),
            Fault::Frozen => self.proxy.set_blocked(true),
            Fault::RefusesAll => _ = self.server.ask("SELECT setval('numbers_id_seq', 2147483647)"),
            Fault::Replaced => {
                self.suffer(Fault::Down);
                self.replaced = self.received();
                self.server.ask(TABLE);
            }
        }
    }

    fn heal(&mut self, fault: Fault) {
        match fault {
            Fault::Frozen => self.proxy.set_blocked(false),
            Fault::RefusesAll => _ = self.server.ask("SELECT setval('numbers_id_seq', 1)"),
            Fault::Down | Fault::Replaced => self.server.restart(),
        }
    }

    fn allowances(&self) -> Vec<String> {
        vec![format!("--allow-net={}", self.door), format!("--allow-env={SECRET}")]
    }
}

impl Sink for Database {
    fn received(&mut self) -> Vec<i64> {
        let rows = self.server.ask("SELECT n FROM numbers");
        rows.lines().map(|n| n.parse().unwrap()).chain(self.replaced.iter().copied()).collect()
    }

    fn can_refuse_one(&self) -> bool {
        true
    }
}

/// The same server, whose table the spout follows.
struct Followed(Database);

impl Peer for Followed {
    fn faults(&self) -> &'static [Fault] {
        self.0.faults()
    }

    fn begin(&mut self) -> String {
        self.0.server.ask(
            "DROP TABLE IF EXISTS numbers; CREATE TABLE numbers (id serial PRIMARY KEY, n numeric)",
        );
        format!("use: postgres, with: {{ {}, tables: numbers }}", self.0.login())
    }

    fn inflict(&mut self, fault: Fault) {
        match fault {
            Fault::RefusesAll => _ = self.0.server.ask("ALTER ROLE worker NOLOGIN"),
            // A new server has the table, but no slot.
            Fault::Replaced => {
                self.0.suffer(Fault::Down);
                self.0
                    .server
                    .ask("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots");
                self.begin();
            }
            other => self.0.inflict(other),
        }
    }

    fn heal(&mut self, fault: Fault) {
        match fault {
            Fault::RefusesAll => _ = self.0.server.ask("ALTER ROLE worker LOGIN"),
            other => self.0.heal(other),
        }
    }

    fn allowances(&self) -> Vec<String> {
        self.0.allowances()
    }
}

impl Source for Followed {
    fn offer(&mut self, lines: &str) -> Offer {
        // What is no number becomes one that an int cannot hold.
        let rows = crate::scratch::records(lines)
            .into_iter()
            .map(|it| format!("({})", it["n"].as_f64().unwrap_or(0.5)));
        self.0
            .server
            .ask(&format!("INSERT INTO numbers (n) VALUES {}", Vec::from_iter(rows).join(",")));
        Offer::Taken
    }

    fn is_table(&self) -> bool {
        true
    }
}
