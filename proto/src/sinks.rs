//! What a topology's guarantee comes to at each of its ends.

use crate::{Commit, Component, Guarantee, SinkStatus, Topology};

impl Topology {
    /// Each bolt that nothing reads.
    pub fn sinks(&self) -> Vec<SinkStatus> {
        let mut is_read = vec![false; self.components.len()];
        // For each component, a spout upstream of it whose own conduct the guarantee depends on.
        let mut relies_on: Vec<Option<&Component>> = Vec::new();
        // And one that drops tuples.
        let mut shed_by: Vec<Option<&str>> = Vec::new();
        for component in &self.components {
            let sources =
                component.inputs.iter().filter_map(|input| input.component.map(|it| it as usize));
            sources.clone().for_each(|source| is_read[source] = true);
            let is_trusted = match self.guarantee() {
                Guarantee::ExactlyOnce => component.is_spout && component.is_users_own(),
                _ => component.replays_itself,
            };
            let sheds = component.shed_micros.map(|_| &*component.id);
            shed_by.push(sheds.or_else(|| sources.clone().find_map(|source| shed_by[source])));
            let own = is_trusted.then_some(component);
            relies_on.push(own.or_else(|| sources.filter_map(|source| relies_on[source]).next()));
        }
        let sinks = (0..is_read.len()).filter(|&at| !self.components[at].is_spout && !is_read[at]);
        let status = |at: usize| {
            let sink = &self.components[at];
            let (guarantee, mut why) = self.guarantee_at(sink, relies_on[at]);
            why.extend(shed_by[at].map(|id| format!("; and what `{id}` sheds never comes")));
            SinkStatus { id: sink.id.clone(), guarantee: guarantee.into(), why }
        };
        sinks.map(status).collect()
    }

    fn guarantee_at(&self, sink: &Component, spout: Option<&Component>) -> (Guarantee, String) {
        use Guarantee::{AtLeastOnce, AtMostOnce, ExactlyOnce};
        let (guarantee, why) = match (self.guarantee(), sink.commit(), spout) {
            (AtMostOnce, ..) => (AtMostOnce, "nothing is tracked, so a tuple that fails is lost"),
            (AtLeastOnce, _, None) => {
                (AtLeastOnce, "what fails is replayed, so a tuple may come twice")
            }
            (AtLeastOnce, _, Some(Component { id, .. })) => {
                return (
                    AtLeastOnce,
                    format!("but only if `{id}` sends failed tuples again (`replay: spout`)"),
                );
            }
            (_, Commit::Immediate, _) => {
                (AtLeastOnce, "it writes at once, so after a crash some output comes twice")
            }
            (_, Commit::Own, _) if !sink.is_stateful => {
                (AtLeastOnce, "after a crash it gets again what came since the last checkpoint")
            }
            (_, Commit::Own, _) => {
                (ExactlyOnce, "its state is, but what it does outside Gale may be done twice")
            }
            (_, Commit::Staged, _) => (
                AtLeastOnce,
                "it writes after each checkpoint, and a crash just then repeats that much",
            ),
            (_, Commit::StagedOnce, _) => (ExactlyOnce, "it commits what each checkpoint covers"),
        };
        match spout {
            Some(Component { id, replays_itself: true, .. }) if self.guarantee() == ExactlyOnce => {
                (
                    AtLeastOnce,
                    format!(
                        "`{id}` sends again for itself what was not acked, unless it gives positions"
                    ),
                )
            }
            Some(Component { id, .. }) if self.guarantee() == ExactlyOnce => {
                (guarantee, format!("{why}; but only if `{id}` gives positions"))
            }
            _ => (guarantee, why.into()),
        }
    }
}
