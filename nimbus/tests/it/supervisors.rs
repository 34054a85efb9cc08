//! What is shown of a supervisor that is lost, and of the topology that ran on it.

use gale_nimbus::Cluster;
use gale_proto::diagnosis::Cause;

use crate::simulation::*;

fn listed(cluster: &Cluster) -> Vec<(String, &'static str, u32, Option<u64>)> {
    let all = cluster.supervisors().into_iter();
    all.map(|it| (it.name.clone(), it.state_name(), it.slots, it.away_since)).collect()
}

#[test]
fn a_lost_supervisor_stays_listed_through_new_leaders_until_it_is_forgotten() {
    let mut simulation = Simulation::running(&["a", "b", "c"], PLAIN);
    simulation.run(2);
    let slots = listed(&simulation.cluster)[0].2;
    simulation.host("a").is_cut_off = true;
    simulation.run(10);
    let lost = listed(&simulation.cluster).remove(0);
    assert!(matches!(lost, (_, "away", own, Some(_)) if own == slots), "{lost:?}");
    for _ in 0..3 {
        simulation.change_leader();
        simulation.run(100);
        assert_eq!(listed(&simulation.cluster)[0], lost);
    }
    assert!(simulation.cluster.forget_supervisor("b").is_err());
    simulation.cluster.forget_supervisor("a").unwrap();
    simulation.run(1);
    simulation.change_leader();
    simulation.run(5);
    assert_eq!(listed(&simulation.cluster)[0].0, "b");

    simulation.host("a").is_cut_off = false;
    simulation.run(5);
    assert_eq!(listed(&simulation.cluster)[0], ("a".into(), "ready", slots, None));
}

#[test]
fn with_every_machine_gone_the_rate_is_zero_also_for_a_new_leader() {
    let mut simulation = Simulation::running(&["a", "b"], PLAIN);
    simulation.hosts.values_mut().for_each(|host| host.is_cut_off = true);
    for _ in 0..2 {
        simulation.run(80);
        let status = simulation.status();
        assert_eq!(status.per_second(), Some(0.0));
        assert_eq!(status.diagnosis.unwrap().cause(), Cause::LostWorker);
        simulation.change_leader();
    }
}

#[test]
fn a_supervisor_record_of_version_1_is_read_and_expires_after_a_week() {
    let stored = include_bytes!("../../../tests/fixtures/stored/1/supervisor");
    let day = 86_400_000_000;
    let mut cluster = Cluster::load(vec![("supervisors/s1".into(), stored.into())], day).unwrap();
    for (days, is_listed) in [(6, true), (8, false)] {
        cluster.set_wall_clock(days * day);
        cluster.tick(std::time::Duration::from_secs(1));
        let expected = is_listed.then(|| ("s1".into(), "away", 4, Some(1_000_000)));
        assert_eq!(listed(&cluster).pop(), expected);
    }
}
