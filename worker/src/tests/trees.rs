//! Runs random graphs with network faults, against a model that counts deliveries where the engine
//! XORs.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use gale_operator::{Fault, Next};
use gale_proto::{Counters, Grouping, Topology};
use gale_tuple::abi::{Action, Anchors, InputId};

use super::scripts::{Script, Shared, Turn, number};
use super::simulation::{NetworkFaults, Simulation};
use super::sketch::{bolt, from, millis, spout, topology};
use crate::anchor::RootId;
use crate::flow::{BoltCall, SpoutCall};

const ROOTS_PER_TASK: usize = 30;

type Trees = BTreeSet<RootId>;

#[derive(Default)]
struct Model {
    last_id: i64,
    /// The trees of each tuple that a bolt has emitted.
    tuples: BTreeMap<i64, Trees>,
    /// For each root that a spout has emitted: how many deliveries it makes, and its attempts.
    roots: BTreeMap<i64, (usize, Trees)>,
    /// For each attempt, how many deliveries have not been acked.
    unacked: BTreeMap<RootId, usize>,
    acked: BTreeSet<i64>,
    failed: BTreeSet<i64>,
    joins: usize,
    lost_anchors: usize,
}

impl Model {
    fn new_root(&mut self, deliveries: usize) -> i64 {
        self.last_id += 1;
        self.roots.insert(self.last_id, (deliveries, Trees::new()));
        self.last_id
    }

    fn new_child(&mut self, trees: Trees, deliveries: usize) -> i64 {
        trees.iter().for_each(|tree| *self.unacked.get_mut(tree).unwrap() += deliveries);
        self.joins += usize::from(trees.len() > 1);
        self.last_id += 1;
        self.tuples.insert(self.last_id, trees);
        self.last_id
    }

    /// Attempts at one root look alike, so the model borrows the engine's id for each attempt, and
    /// nothing else.
    fn receive(&mut self, id: i64, named: Trees) -> Trees {
        if let Some((deliveries, attempts)) = self.roots.get_mut(&id) {
            let [attempt] = Vec::from_iter(named.clone()).try_into().unwrap();
            attempts.insert(attempt);
            self.unacked.entry(attempt).or_insert(*deliveries);
            return named;
        }
        // A held input that has timed out anchors nothing. This delivery then stays unacked in its
        // trees, so the model refuses them if they ever complete.
        let of_spouts: Trees =
            named.into_iter().filter(|it| self.unacked.contains_key(it)).collect();
        assert!(of_spouts.is_subset(&self.tuples[&id]), "tuple {id} is in a stranger's tree");
        self.lost_anchors += self.tuples[&id].len() - of_spouts.len();
        of_spouts
    }

    fn ack(&mut self, trees: &Trees) {
        trees.iter().for_each(|tree| *self.unacked.get_mut(tree).unwrap() -= 1);
    }

    fn end(&mut self, root: i64, is_acked: bool) {
        let (deliveries, attempts) = &self.roots[&root];
        let is_complete = *deliveries == 0 || attempts.iter().any(|it| self.unacked[it] == 0);
        assert!(is_complete || !is_acked, "root {root} completed early");
        assert!(!self.acked.contains(&root) && !self.failed.contains(&root), "{root} ended twice");
        if is_acked { &mut self.acked } else { &mut self.failed }.insert(root);
    }
}

fn random_topology(rng: &mut Rng) -> Topology {
    use Grouping::{All, Fields, Global, LocalOrShuffle, PartialKey, Shuffle};

    let spouts = rng.u32(1..3);
    let mut components: Vec<_> =
        (0..spouts).map(|id| spout(&id.to_string(), rng.u32(1..3))).collect();
    components.iter_mut().for_each(|spout| spout.replays_itself = rng.bool());
    for id in spouts..spouts + rng.u32(1..5) {
        let sources = BTreeSet::from([rng.u32(..id), rng.u32(id.saturating_sub(2)..id)]);
        let groupings = [Shuffle, LocalOrShuffle, Fields, PartialKey, All, Global];
        let (tasks, mut pick) = (rng.u32(1..4), || rng.choice(groupings).unwrap());
        components.push(bolt(
            &id.to_string(),
            tasks,
            sources.into_iter().map(|it| from(it, pick())),
        ));
    }
    Topology {
        workers: rng.u32(1..4),
        max_pending: rng.bool().then(|| rng.u32(1..20)),
        max_retries: u32::MAX,
        message_timeout_micros: 2_000_000,
        backoff_max_micros: 100_000,
        ..topology(components)
    }
}

/// How many tasks get each tuple that this component emits.
fn deliveries(topology: &Topology, source: u32) -> usize {
    let readers = topology.components.iter().flat_map(|reader| {
        let inputs = reader.inputs.iter().filter(|input| input.component == Some(source));
        inputs.map(|input| if input.grouping() == Grouping::All { reader.parallelism } else { 1 })
    });
    readers.sum::<u32>() as usize
}

/// Emits its roots, and a fresh one for each that is handed back.
fn modelled_spout(model: Shared<Model>, deliveries: usize) -> Script {
    let mut left = ROOTS_PER_TASK;
    Script::Spout(Box::new(move |call, turn| {
        let mut model = model.borrow_mut();
        match call {
            SpoutCall::Next { max } => {
                for _ in 0..left.min(*max) {
                    let id = model.new_root(deliveries);
                    turn.out.emit(0, Anchors::Tagged(id), (id,));
                    left -= 1;
                }
                Ok(Some(if left == 0 { Next::Ended } else { Next::More }))
            }
            SpoutCall::Settled(settled) => {
                settled.acked.iter().for_each(|&root| model.end(root, true));
                settled.failed.iter().for_each(|&root| model.end(root, false));
                left += settled.failed.len();
                Ok(None)
            }
            SpoutCall::Pause => Ok(None),
            _ => unreachable!(),
        }
    }))
}

/// Fans out, joins, fails, forgets, crashes and retries, all at random.
struct ModelledBolt {
    model: Shared<Model>,
    rng: Rng,
    deliveries: usize,
    /// How many inputs it joins at a time.
    group: usize,
    held: Vec<(InputId, Trees)>,
    /// The chance of each sort of fault. Faults stop after a while, so that large trees end too.
    faults: f64,
}

impl ModelledBolt {
    fn call(&mut self, call: &BoltCall, turn: &mut Turn) -> Result<(), Fault> {
        let faults = if turn.now < millis(20_000) { self.faults } else { 0.0 };
        turn.took += millis(self.rng.u64(..3));
        let BoltCall::Process(slice) = call else {
            self.join(turn);
            return Ok(());
        };
        if self.rng.f64() < faults {
            self.held.clear();
            return Err(Fault::Crashed("on purpose".into()));
        }
        for (index, (id, _, row)) in slice.inputs(0).iter().enumerate() {
            let at = slice.tuples.start + index;
            let named = slice.batch.anchors(at..at + 1).iter().map(|anchor| anchor.root);
            let trees = self.model.borrow_mut().receive(number(row), named.collect());
            if self.rng.f64() < faults {
                turn.out.taken = Some(index);
                return Err(Fault::Retry("on purpose".into()));
            } else if self.rng.f64() < faults {
                turn.out.actions.push(Action::Fail(id, "on purpose".into()));
            } else if self.rng.f64() < faults {
                turn.out.actions.push(Action::Hold(id));
            } else if self.group > 1 {
                turn.out.actions.push(Action::Hold(id));
                self.held.push((id, trees));
            } else {
                for _ in 0..self.rng.u8(..3) {
                    let child = self.model.borrow_mut().new_child(trees.clone(), self.deliveries);
                    turn.out.emit(0, Anchors::One(id), (child,));
                }
                self.model.borrow_mut().ack(&trees);
            }
            if self.held.len() == self.group {
                self.join(turn);
            }
        }
        Ok(())
    }

    fn join(&mut self, turn: &mut Turn) {
        if self.held.is_empty() {
            return;
        }
        let (mut model, held) = (self.model.borrow_mut(), std::mem::take(&mut self.held));
        let trees = held.iter().flat_map(|(_, trees)| trees.clone()).collect();
        let child = model.new_child(trees, self.deliveries);
        turn.out.emit(0, Anchors::Many(held.iter().map(|(id, _)| *id).collect()), (child,));
        for (id, trees) in held {
            turn.out.actions.push(Action::Ack(id));
            model.ack(&trees);
        }
    }
}

/// Gives the spouts' counts, and how many tuples were in several trees.
fn simulate(seed: u64, faults: f64, network_faults: NetworkFaults) -> (Counters, usize) {
    let mut rng = Rng::with_seed(seed);
    let (topology, model) = (random_topology(&mut rng), Shared::<Model>::default());
    let groups: Vec<usize> =
        topology.components.iter().map(|_| rng.choice([1, 1, 2, 7]).unwrap()).collect();
    let mut simulation = Simulation::new(&topology, seed, |id, _| {
        let index: usize = id.parse().unwrap();
        let (model, deliveries) = (model.clone(), deliveries(&topology, index as u32));
        if topology.components[index].is_spout {
            return modelled_spout(model, deliveries);
        }
        let (rng, group, held) = (rng.fork(), groups[index], Vec::new());
        let mut bolt = ModelledBolt { model, rng, deliveries, group, held, faults };
        Script::Bolt(Box::new(move |call, turn| bolt.call(call, turn)))
    });
    println!("seed {seed}");
    simulation.network_faults = network_faults;
    simulation.run_for(millis(20_000));
    simulation.network_faults =
        NetworkFaults { jitter: network_faults.jitter, ..NetworkFaults::default() };
    simulation.finish().unwrap();

    let (model, mut total) = (model.borrow(), Counters::default());
    let spouts = topology.components.iter().filter(|component| component.is_spout);
    spouts.clone().for_each(|spout| total += simulation.total(&spout.id));
    let roots = spouts.map(|spout| spout.parallelism as usize).sum::<usize>() * ROOTS_PER_TASK;
    assert_eq!((model.acked.len(), total.acked, total.pending), (roots, roots as u64, 0));
    assert_eq!(model.acked.len() + model.failed.len(), model.roots.len());
    assert!(model.lost_anchors == 0 || faults > 0.0, "an anchor was lost with no timeout");
    (total, model.joins)
}

#[test]
fn with_acks_only_reordered_every_tree_completes_at_its_first_attempt() {
    let mut joins = 0;
    for seed in 0..200 {
        let (total, joined) =
            simulate(seed, 0.0, NetworkFaults { jitter: millis(5), ..NetworkFaults::default() });
        assert_eq!((total.replayed, total.failed, total.timed_out), (0, 0, 0), "seed {seed}");
        joins += joined;
    }
    assert!(joins > 1000, "only {joins} joins");
}

#[test]
fn with_faults_and_lost_acks_no_tree_completes_early_and_each_root_ends_once() {
    let mut all = Counters::default();
    for seed in 0..400 {
        all += simulate(seed, 0.01, NetworkFaults { jitter: millis(5), lost: 0.02, late: 0.02 }).0;
    }
    assert!(all.failed > 500 && all.timed_out > 500 && all.replayed > 500, "{all:?}");
}
