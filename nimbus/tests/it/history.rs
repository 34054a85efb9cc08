//! Updates, rollbacks and rewinds through seeded faults. The workers of `tasks` check that each start
//! has the state that was saved with its position, and that no start but a rewind goes back.

use std::collections::BTreeSet;

use gale_proto::change_request::Action;
use gale_proto::rewind::To;
use gale_proto::submit::Mode;
use gale_proto::{Rewind, Rollback, State};

use crate::checkpoints::Trial;
use crate::simulation::*;
use crate::tasks::position_of;

fn version(timeout: u32) -> String {
    EXACTLY_ONCE.replace("history: off", &format!("history: 10m\nmessage_timeout: {timeout}s"))
}

fn rewind(to: To) -> Action {
    Action::Rewind(Rewind { to: Some(to), ..Rewind::default() })
}

fn kept_blobs(simulation: &Simulation) -> BTreeSet<String> {
    let history = &simulation.cluster.topology(NAME).unwrap().history;
    history.checkpoints().flat_map(|it| it.blobs()).map(String::from).collect()
}

#[test]
fn any_sequence_of_updates_rollbacks_rewinds_and_faults_ends_where_a_model_does() {
    let mut rewinds = 0;
    for seed in 0..15 {
        // The model is the `message_timeout` of each version.
        let (mut trial, mut versions) = (Trial::of(&version(100), seed), vec![100]);
        trial.heal();
        for step in 1..12 {
            let Trial { simulation, rng, .. } = &mut trial;
            simulation.run(rng.u32(6..40));
            if rng.u8(..4) == 0 {
                simulation.kill();
            }
            let (mut target, mut timeout) = (None, *versions.last().unwrap());
            let action = match rng.u8(..4) {
                0 => {
                    timeout = 100 + step;
                    submit(
                        &version(timeout),
                        if simulation.is_over() { Mode::Resume } else { Mode::Update },
                    )
                }
                1 => {
                    let index = rng.usize(..versions.len());
                    timeout = versions[index];
                    Action::Rollback(Rollback { version: Some(index as u64 + 1), dropped: vec![] })
                }
                _ => {
                    let history = &simulation.cluster.topology(NAME).unwrap().history;
                    let id =
                        rng.choice(Vec::from_iter(history.checkpoints().map(|it| it.id))).unwrap();
                    target = Some(position_of(&history.checkpoint(id).unwrap().positions));
                    rewind(To::Checkpoint(id))
                }
            };
            (simulation.storage.rewinding_to, simulation.storage.rewound_to) = (target, None);
            simulation.ask(action).unwrap();
            for _ in 0..rng.u8(..6) {
                simulation.step();
                rng.bool().then(|| simulation.change_leader());
            }
            simulation.run_until("the change", |it| it.last_outcome().is_some());
            assert_eq!(simulation.last_outcome(), Some(Ok(())));
            trial.inject_faults();
            trial.heal();

            let simulation = &trial.simulation;
            versions.extend((versions.last() != Some(&timeout)).then_some(timeout));
            let running = simulation.cluster.topology(NAME).unwrap().topology();
            assert_eq!(
                (
                    running.message_timeout_micros,
                    simulation.status().version,
                    simulation.storage.rewound_to
                ),
                (u64::from(timeout) * 1_000_000, versions.len() as u64, target)
            );
            simulation.storage.assert_has(kept_blobs(simulation).iter().map(String::as_str));
            rewinds += usize::from(target.is_some());
        }
        trial.simulation.kill();
        trial.simulation.run(11 * 60);
        assert_eq!(kept_blobs(&trial.simulation), [].into());
        assert!(trial.simulation.store.keys().all(|key| !key.starts_with("kept/")));
        trial.end();
    }
    assert!(rewinds > 50, "{rewinds}");
}

#[test]
fn a_rewind_that_a_source_refuses_changes_nothing() {
    let mut simulation = Simulation::running(&["a", "b"], &version(100));
    simulation.run(30);
    let refusal = simulation.ask(rewind(To::Age(3_600_000_000))).unwrap_err().to_string();
    assert!(refusal.contains("keeps no checkpoint from"), "{refusal}");

    let epoch = simulation.status().epoch;
    simulation.refusal = Some("the messages have expired".into());
    simulation.ask(rewind(To::Age(20_000_000))).unwrap();
    simulation.run(5);
    assert!(simulation.last_outcome().unwrap().unwrap_err().contains("have expired"));
    assert_eq!((simulation.status().state(), simulation.status().epoch), (State::Active, epoch));
    // A later plan must not carry the refused rewind out.
    simulation.refusal = None;
    simulation.host("a").workers.clear();
    simulation.run(5);
    assert!(simulation.status().epoch > epoch);
}
