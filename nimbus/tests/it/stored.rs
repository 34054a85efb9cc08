//! Records that are old, damaged or too new.

use gale_nimbus::Cluster;
use gale_nimbus::store::StoreError;
use gale_proto::change_request::Action;
use gale_proto::submit::Mode;
use gale_proto::{Empty, State};

use crate::simulation::*;

#[test]
fn a_damaged_record_fails_its_own_topology_which_can_start_afresh() {
    for key in ["topologies/job", "progress/job"] {
        let mut simulation = Simulation::running(&["a", "b"], PLAIN);
        simulation.store.get_mut(key).unwrap()[1] ^= 4;
        let damaged = simulation.store.clone();
        simulation.change_leader();
        assert_eq!(simulation.status().state(), State::Failed);
        assert!(simulation.status().error.unwrap().contains(key));
        simulation.ask(Action::Kill(Empty {})).unwrap();
        assert!(simulation.ask(submit(PLAIN, Mode::Resume)).is_err());
        assert_eq!(simulation.store, damaged);

        simulation.ask(submit(PLAIN, Mode::Fresh)).unwrap();
        simulation.run(2);
        simulation.change_leader();
        assert_eq!(simulation.status().state(), State::Active);
    }
}

#[test]
fn a_record_from_a_later_release_stops_nimbus() {
    let entries = vec![("topologies/job".into(), gale_storage::record::encode(3, &Empty {}))];
    let Err(StoreError::Broken(error)) = Cluster::load(entries, 0) else { panic!("it was loaded") };
    assert!(error.contains("upgrade Gale"), "{error}");
}
