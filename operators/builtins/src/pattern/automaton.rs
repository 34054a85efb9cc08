//! A pattern's steps as a nondeterministic finite automaton (NFA) with a counter.
//!
//! A node stands for the stage that took the last tuple. Its edges lead to the stages that may take
//! the next tuple, and to the end of the match. A set of edges is a bit for each target stage.

use super::steps::{MAX_STEPS, Skip, Stage};

pub type Edges = u64;

pub const END: Edges = 1 << MAX_STEPS;

pub struct Automaton {
    nodes: Vec<NfaNode>,
    /// The edges that may skip no tuple (`skip: none`), and those that may skip any (`skip: any`).
    pub strict: Edges,
    pub loose: Edges,
}

struct NfaNode {
    min: usize,
    max: usize,
    /// The edges that leave the stage once it has taken `min` tuples.
    outgoing: Edges,
    /// Each `absent` stage that outgoing edges cross, with the edges that cross it.
    guards: Vec<(usize, Edges)>,
}

impl Automaton {
    pub fn new(stages: &[Stage]) -> Self {
        let skipping = |skip| {
            let all = stages.iter().enumerate().filter(|(_, stage)| stage.skip == skip);
            all.fold(0, |edges, (at, _)| edges | 1 << at)
        };
        let node = |(from, stage): (usize, &Stage)| {
            let later = || stages.iter().enumerate().skip(from + 1);
            let required = later().find(|(_, it)| !it.is_absent && it.min > 0).map(|(at, _)| at);
            let reached = || later().take_while(|(at, _)| required.is_none_or(|last| *at <= last));
            let outgoing = reached()
                .filter(|(_, it)| !it.is_absent)
                .fold(if required.is_none() { END } else { 0 }, |edges, (at, _)| edges | 1 << at);
            let absent = reached().filter(|(_, it)| it.is_absent);
            let guards = absent.map(|(at, _)| (at, outgoing & Edges::MAX << at)).collect();
            NfaNode { min: stage.min, max: stage.max, outgoing, guards }
        };
        let nodes = stages.iter().enumerate().map(node).collect();
        Self { nodes, strict: skipping(Skip::None), loose: skipping(Skip::Any) }
    }

    /// The edges that leave a stage which has taken `count` tuples.
    pub fn edges(&self, stage: usize, count: usize) -> Edges {
        let NfaNode { min, max, outgoing, .. } = self.nodes[stage];
        Edges::from(count < max) << stage | if count >= min { outgoing } else { 0 }
    }

    pub fn guards(&self, stage: usize) -> &[(usize, Edges)] {
        &self.nodes[stage].guards
    }

    /// Whether a match that ends at this stage is complete only when its time is up.
    pub fn waits_to_end(&self, stage: usize) -> bool {
        self.guards(stage).iter().any(|(_, edges)| edges & END != 0)
    }
}

/// The stages that these edges lead to.
pub fn stages(edges: Edges) -> impl Iterator<Item = usize> {
    let rests = std::iter::successors(Some(edges & !END), |rest| Some(rest & rest.wrapping_sub(1)));
    rests.take_while(|rest| *rest != 0).map(|rest| rest.trailing_zeros() as usize)
}
