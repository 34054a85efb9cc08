//! The contract of every spout and sink, checked against its real peer.
//!
//! A connector joins by implementing [`sinks::Sink`] or [`sources::Source`] for its peer, and
//! calling `hold_to_contract` in one test. The suite asks `gale validate` which guarantee the
//! connector states, and holds it to that one.

mod file;
mod http;
mod http_lookup;
mod job;
#[cfg(feature = "kafka")]
mod kafka;
#[cfg(feature = "mqtt")]
mod mqtt;
mod postgres;
mod request;
mod s3;
mod sinks;
mod socket;
mod sources;
#[cfg(feature = "parquet")]
mod table;

use std::time::Duration;

use gale_operator::Role;

const GUARANTEES: [&str; 2] = ["at-least-once", "exactly-once"];

/// How long a fault lasts if nothing shows that Gale has met it. It spans several checkpoints.
const FAULT_TIME: Duration = Duration::from_millis(300);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The peer has crashed. Healing this restarts it with its data.
    Down,
    /// The peer keeps its connections open and answers nothing.
    Frozen,
    /// The peer refuses every record, for a cause that is in none of them.
    RefusesAll,
    /// An empty peer of the same name has taken its place. This is never healed.
    Replaced,
}

/// What is at the other end of a connector. Records are `{"n":1,"note":""}` and so on.
pub trait Peer: Send {
    /// The faults that its protocol can have.
    fn faults(&self) -> &'static [Fault];

    /// Makes a new topic, table or file for the next scenario, and gives the connector's `use` and
    /// `with` for it.
    fn begin(&mut self) -> String;

    /// The same, with a login whose rights `RefusesAll` can take. Its password is in `PASSWORD`.
    fn begin_restricted(&mut self) -> String {
        self.begin()
    }

    fn inflict(&mut self, fault: Fault);

    fn heal(&mut self, fault: Fault);

    /// The `--allow-*` flags that a supervisor needs for it.
    fn allowances(&self) -> Vec<String>;

    fn has(&self, fault: Fault) -> bool {
        self.faults().contains(&fault)
    }

    /// Has the fault for a moment, if it can.
    fn suffer(&mut self, fault: Fault) {
        if self.has(fault) {
            self.inflict(fault);
            std::thread::sleep(FAULT_TIME);
            self.heal(fault);
        }
    }
}

/// Checks the numbers that arrived against those below `count`, as far as the guarantee promises.
#[track_caller]
fn check(guarantee: &str, mut arrived: Vec<i64>, count: i64) {
    arrived.sort_unstable();
    let repeated = Vec::from_iter(arrived.windows(2).filter(|it| it[0] == it[1]).take(5));
    let lost = Vec::from_iter((0..count).filter(|n| arrived.binary_search(n).is_err()).take(5));
    assert!(!arrived.is_empty() && arrived.iter().all(|n| (0..count).contains(n)), "{arrived:?}");
    assert!(guarantee == "at-most-once" || lost.is_empty(), "{guarantee} lost {lost:?}");
    assert!(
        guarantee != "exactly-once" || repeated.is_empty(),
        "{guarantee} repeated {repeated:?}"
    );
}

/// The field `n` of each whole line.
fn numbers(text: &str) -> Vec<i64> {
    let whole = &text[..text.rfind('\n').map_or(0, |at| at + 1)];
    crate::network::numbers(&crate::scratch::records(whole))
}

#[test]
fn every_connector_that_has_a_peer_is_under_contract() {
    let catalogue = gale_catalogue::built_ins();
    let mut without_io = gale_operator::Catalogue::default();
    gale_builtins::register(&mut without_io);
    for (role, module) in [(Role::Spout, "sources"), (Role::Bolt, "sinks")] {
        // `console` writes to the terminal, `lookup` only reads a table, and the peer of `reply` is
        // the caller of `request`.
        let peerless = [vec!["console", "lookup", "reply"], without_io.names(role)].concat();
        for name in catalogue.names(role).into_iter().filter(|name| !peerless.contains(name)) {
            let path = crate::scratch::checkout()
                .join(format!("tests/system/contract/{}.rs", name.replace('-', "_")));
            let tests = std::fs::read_to_string(path).unwrap_or_default();
            assert!(tests.contains(&format!("{module}::hold_to_contract(")), "the {role} `{name}`");
        }
    }
}
