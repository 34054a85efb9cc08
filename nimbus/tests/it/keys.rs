//! Changes to the key of a stateful bolt.

use gale_proto::submit::Mode;
use gale_proto::{ProgressRecord, State};
use gale_storage::record;

use crate::simulation::*;

/// A topology whose bolt `seen` has these inputs. `first` and `second` both emit `fields`.
fn keyed(fields: &str, inputs: &[&str]) -> String {
    let inputs = inputs.iter().map(|input| format!("{{ grouping: fields, from: {input} }}"));
    let sources = ["first", "second"]
        .map(|id| format!("  {id}: {{ code: a.rs, inputs: [source], emits: {fields} }}\n"));
    let source = EXACTLY_ONCE
        .replace("{ from: source, grouping: fields, by: [n] }", &Vec::from_iter(inputs).join(", "));
    source + &sources.concat()
}

const FIELDS: &str = "{ land: string, town: string, item: string }";

#[test]
fn state_is_not_read_by_other_fields_unless_they_were_only_renamed() {
    let renamed = "{ nation: string, town: string }";
    let cases: [(&str, &[&str], Option<&str>); 9] = [
        (
            FIELDS,
            &["first, by: [item, town]"],
            Some("its key was [land, town], and would be [item, town]"),
        ),
        (FIELDS, &["first, by: [town, land]"], Some("add `renamed_from: [land, town]`")),
        (FIELDS, &["second, by: [item, town]"], Some("would be [item, town]")),
        (
            "{ land: int, town: string }",
            &["first, by: [land, town]"],
            Some("would be [land: int, town"),
        ),
        (renamed, &["first, by: [nation, town], renamed_from: [item, town]"], Some("its key was")),
        (renamed, &["first, by: [nation, town], renamed_from: [land, town]"], None),
        ("[town, item, land]", &["first, by: [land, town]"], None),
        (FIELDS, &["second, by: [land, town]"], None),
        (FIELDS, &["second, by: [item, town]", "first, by: [land, town]"], None),
    ];
    for (fields, inputs, refusal) in cases {
        for mode in [Mode::Update, Mode::Resume] {
            let mut simulation =
                Simulation::running(&["a", "b"], &keyed(FIELDS, &["first, by: [land, town]"]));
            // The second time, the state is saved under the new names.
            for _ in 0..2 {
                (mode == Mode::Resume).then(|| simulation.kill());
                let answer = simulation.ask(submit(&keyed(fields, inputs), mode));
                simulation.run(3);
                match refusal {
                    Some(cause) => {
                        assert!(answer.unwrap_err().to_string().contains(cause), "{inputs:?}")
                    }
                    None => {
                        assert_eq!(
                            (answer.err(), simulation.status().state()),
                            (None, State::Active)
                        )
                    }
                }
            }
        }
    }
}

#[test]
fn a_checkpoint_that_names_no_keys_has_those_of_the_topology_stored_with_it() {
    let mut simulation = Simulation::running(&["a", "b"], &keyed(FIELDS, &["first, by: [land]"]));
    simulation.kill();
    let mut progress: ProgressRecord =
        record::decode(2, &simulation.store["progress/job"]).unwrap();
    progress.checkpoint.as_mut().unwrap().bolts.values_mut().for_each(|bolt| bolt.keys.clear());
    simulation.store.insert("progress/job".into(), record::encode(1, &progress));
    simulation.change_leader();
    let refusal = simulation.ask(submit(&keyed(FIELDS, &["first, by: [item]"]), Mode::Resume));
    assert!(refusal.unwrap_err().to_string().contains("its key was [land]"));
}
