//! Flux has no mark for the stream that closes a cycle, so this finds it.

use std::collections::VecDeque;

/// For each edge between `count` components, whether it is feedback. Edges are taken outwards from
/// the spouts, so each bolt keeps an input that is not feedback.
pub fn find_feedback(edges: &[(usize, usize)], spouts: Vec<usize>, count: usize) -> Vec<bool> {
    let (mut leaving, mut forward) = (vec![Vec::new(); count], vec![Vec::new(); count]);
    edges.iter().enumerate().for_each(|(edge, &(from, _))| leaving[from].push(edge));
    let (mut is_feedback, mut frontier) = (vec![false; edges.len()], VecDeque::from(spouts));
    while let Some(from) = frontier.pop_front() {
        for edge in std::mem::take(&mut leaving[from]) {
            let to = edges[edge].1;
            is_feedback[edge] = reaches(&forward, to, from);
            forward[from].extend((!is_feedback[edge]).then_some(to));
            frontier.push_back(to);
        }
    }
    is_feedback
}

fn reaches(readers: &[Vec<usize>], start: usize, goal: usize) -> bool {
    let (mut is_seen, mut frontier) = (vec![false; readers.len()], vec![start]);
    while let Some(at) = frontier.pop() {
        if !std::mem::replace(&mut is_seen[at], true) {
            frontier.extend(&readers[at]);
        }
    }
    is_seen[goal]
}
