//! One action for the children of many inputs does what an emit for each would.

use std::collections::BTreeSet;

use gale_proto::Grouping;
use gale_tuple::EncodeRow;
use gale_tuple::abi::{Action, Offspring};

use super::scripts::{Shared, each, number, numbers, sorted};
use super::simulation::Simulation;
use super::sketch::{bolt, from, millis, shuffled, spout, topology};

const ROOTS: i64 = 600;

fn count_of(n: i64) -> u8 {
    let mixed = [1, 0, Offspring::ITSELF, 254, 3, Offspring::ITSELF, 0];
    if n % 100 < 60 { Offspring::ITSELF } else { mixed[n as usize % 7] }
}

/// The children of `n`. Every child other than `n` itself is numbered above every root.
fn family(n: i64) -> Vec<i64> {
    match count_of(n) {
        Offspring::ITSELF => vec![n],
        count => (1..=i64::from(count)).map(|place| place * ROOTS + n).collect(),
    }
}

#[test]
fn children_pass_full_links_once_each_and_a_failure_replays_their_own_root() {
    for seed in 0..10 {
        let components = vec![
            spout("numbers", 1),
            bolt("breed", 2, [shuffled(0)]),
            bolt("slow", 1 + seed as u32 % 2 * 2, [from(1, Grouping::Fields)]),
        ];
        let (seen, failed) = (Shared::<Vec<i64>>::default(), Shared::<BTreeSet<i64>>::default());
        let mut simulation = Simulation::new(&topology(components), seed, |id, _| match id {
            "numbers" => numbers(ROOTS),
            "breed" => each(|id, row, turn| {
                let (n, out) = (number(row), &mut turn.out);
                for child in family(n).into_iter().filter(|child| *child != n) {
                    (child,).encode_row(&mut out.rows);
                    out.ends.push(out.rows.len() as u32);
                }
                if out.actions.is_empty() {
                    let offspring = Offspring { first: id, ..Offspring::default() };
                    out.actions.push(Action::Offspring(offspring.into()));
                }
                let [Action::Offspring(offspring)] = &mut out.actions[..] else { unreachable!() };
                offspring.counts.push(count_of(n));
            }),
            _ => {
                let (seen, failed) = (seen.clone(), failed.clone());
                each(move |id, row, turn| {
                    let n = number(row);
                    turn.took += millis(1) / 10;
                    // Only inputs that are not forwarded as their own child fail, so that no
                    // sibling is repeated.
                    if n % 5 == 0 && family(n % ROOTS).len() == 1 && failed.borrow_mut().insert(n) {
                        return turn.out.actions.push(Action::Fail(id, "once".into()));
                    }
                    seen.borrow_mut().push(n);
                })
            }
        });
        simulation.finish().unwrap();
        let mut expected: Vec<i64> = (0..ROOTS).flat_map(family).collect();
        expected.sort_unstable();
        let replays = failed.borrow().len();
        assert!(sorted(&seen) == expected && replays > 40, "seed {seed}");
        assert_eq!(simulation.total("numbers").replayed, replays as u64);
        assert_eq!(simulation.total("breed").emitted, (expected.len() + replays) as u64);
    }
}
