use std::net::SocketAddr;

use gale_testbed::{Postgres, Proxy, loopback};

use super::sinks::{self, Sink};
use super::{Fault, Peer};

/// Supervisors have the test's own variables, so one of those stands in for a secret.
const SECRET: &str = "CARGO_MANIFEST_DIR";

const TABLE: &str = "DROP TABLE IF EXISTS numbers, gale_commits; \
    CREATE TABLE numbers (id serial, n bigint, note varchar(100))";

#[test]
fn the_postgres_bolt_keeps_the_contract() {
    let (server, proxy, door) = (Postgres::start(), Proxy::default(), (loopback(), 15432).into());
    proxy.forward(door, server.address);
    let password = std::env::var(SECRET).unwrap();
    server.ask(&format!("CREATE ROLE worker SUPERUSER LOGIN PASSWORD '{password}'"));
    sinks::hold_to_contract(&mut Database { server, proxy, door, replaced: Vec::new() });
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
        let login = format!(
            "url: 'postgres://worker@{}/postgres', password: '${{env:{SECRET}}}'",
            self.door
        );
        format!("use: postgres, with: {{ {login}, table: numbers }}")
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
