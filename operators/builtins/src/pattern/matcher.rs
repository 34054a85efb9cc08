//! Runs the automaton over the tuples of one key, which come in order.

use gale_expr::Activation;
use smallvec::SmallVec;

use super::automaton::{Automaton, END, stages};
use super::nfa_state::{NfaState, PartialMatch};
use super::steps::Steps;
use crate::keyed_process::BufferedEvent;

pub struct Matcher {
    pub steps: Steps,
    automaton: Automaton,
    pub within: i64,
    pub overlaps: bool,
    pub max_partial: usize,
}

/// What a tuple or the passing of time has led to. The matches can be read until their [`NfaState`]
/// is trimmed.
#[derive(Default)]
pub struct MatchResult {
    pub matches: Vec<PartialMatch>,
    pub dropped: Vec<PartialMatch>,
    /// The first condition that failed for the tuple, which then counted as false.
    pub error: Option<String>,
}

impl Matcher {
    pub fn new(steps: Steps, within: i64, overlaps: bool, max_partial: usize) -> Self {
        Self { automaton: Automaton::new(&steps.stages), steps, within, overlaps, max_partial }
    }

    /// When the oldest partial match times out.
    pub fn due(&self, nfa: &NfaState) -> Option<i64> {
        nfa.partials.first().map(|partial| self.due_of(nfa, partial))
    }

    fn due_of(&self, nfa: &NfaState, partial: &PartialMatch) -> i64 {
        nfa.event(partial.first()).stamp.time + self.within + 1
    }

    /// Ends the partial matches that time out first.
    pub fn expire(&self, nfa: &mut NfaState) -> MatchResult {
        let due = self.due(nfa);
        let count = nfa.partials.partition_point(|partial| Some(self.due_of(nfa, partial)) == due);
        let matches =
            nfa.partials.drain(..count).filter(|partial| partial.open & END != 0).collect();
        MatchResult { matches: self.choose(nfa, matches), ..MatchResult::default() }
    }

    pub fn feed(&self, nfa: &mut NfaState, input: usize, event: &BufferedEvent) -> MatchResult {
        let (number, mut result, mut partials) = (nfa.next(), MatchResult::default(), Vec::new());
        let initial = PartialMatch { open: 1, ..PartialMatch::default() };
        let mut is_taken = false;
        for mut partial in std::mem::take(&mut nfa.partials).into_iter().chain([initial]) {
            let mut matching_step =
                |stage| self.matching_step(stage, (input, event), nfa, &partial, &mut result.error);
            let mut matching_steps: SmallVec<[usize; 2]> =
                stages(partial.open).filter_map(&mut matching_step).collect();
            // The partial match may also skip the tuple, along those of its edges that allow
            // skipping.
            let mut open = match self.stage_of(&partial) {
                None => 0,
                Some(_) if matching_steps.is_empty() => partial.open & !self.automaton.strict,
                Some(_) => partial.open & self.automaton.loose,
            };
            for (absent, edges) in
                self.stage_of(&partial).map_or(&[][..], |it| self.automaton.guards(it))
            {
                if open & edges != 0 && matching_step(*absent).is_some() {
                    open &= !edges;
                }
            }
            is_taken |= !matching_steps.is_empty();
            while let Some(step) = matching_steps.pop() {
                let is_last_use = matching_steps.is_empty() && open == 0;
                let longer =
                    if is_last_use { std::mem::take(&mut partial) } else { partial.clone() };
                self.extend(longer, (number, step), &mut partials, &mut result.matches);
            }
            partials.extend((open != 0).then_some(PartialMatch { open, ..partial }));
        }
        if is_taken {
            nfa.push(BufferedEvent { stamp: event.stamp, row: event.row.clone() });
        }
        nfa.partials = partials;
        result.matches = self.choose(nfa, result.matches);
        result
            .dropped
            .extend(nfa.partials.drain(..nfa.partials.len().saturating_sub(self.max_partial)));
        result
    }

    fn stage_of(&self, partial: &PartialMatch) -> Option<usize> {
        partial.taken.last().map(|(_, step)| self.steps.steps[usize::from(*step)].stage)
    }

    /// The first of the stage's steps that the tuple fits.
    fn matching_step(
        &self,
        stage: usize,
        (input, event): (usize, &BufferedEvent),
        nfa: &NfaState,
        partial: &PartialMatch,
        error: &mut Option<String>,
    ) -> Option<usize> {
        self.steps.stages[stage].choices.iter().copied().find(|&step| {
            let (step, variables) =
                (&self.steps.steps[step], |variable| nfa.rows(partial, variable));
            step.input.is_none_or(|wanted| wanted == input)
                && step.condition.as_ref().is_none_or(|condition| {
                    condition.holds(&mut Activation::with(&event.row, &variables)).unwrap_or_else(
                        |cause| {
                            error.get_or_insert(cause);
                            false
                        },
                    )
                })
        })
    }

    fn extend(
        &self,
        mut partial: PartialMatch,
        (number, step): (u64, usize),
        partials: &mut Vec<PartialMatch>,
        matches: &mut Vec<PartialMatch>,
    ) {
        let stage = self.steps.steps[step].stage;
        partial.count = if self.stage_of(&partial) == Some(stage) { partial.count + 1 } else { 1 };
        partial.taken.push((number, step as u8));
        partial.open = self.automaton.edges(stage, partial.count);
        if partial.open & END != 0 && !self.automaton.waits_to_end(stage) {
            partial.open &= !END;
            matches.push(partial.clone());
        }
        partials.extend((partial.open != 0).then_some(partial));
    }

    /// Sorts complete matches. Unless matches may overlap, each one discards all others, complete
    /// or partial, that began by its last tuple.
    fn choose(&self, nfa: &mut NfaState, mut matches: Vec<PartialMatch>) -> Vec<PartialMatch> {
        matches.sort_by(|a, b| a.rank().cmp(&b.rank()));
        if !self.overlaps {
            let mut used = None;
            matches.retain(|partial| {
                let is_free = Some(partial.first()) > used;
                used = if is_free { Some(partial.last()) } else { used };
                is_free
            });
            nfa.partials.retain(|partial| Some(partial.first()) > used);
        }
        matches
    }
}
