//! What a topology's guarantee comes to at each of its sources and sinks.

use crate::Guarantee::{AtLeastOnce, AtMostOnce, ExactlyOnce};
use crate::{Commit, Component, Guarantee, SinkStatus, Topology};

const UNTRACKED: &str = "nothing is tracked, so a tuple that fails is lost";

impl Topology {
    /// The guarantee that each spout gives.
    pub fn sources(&self) -> Vec<SinkStatus> {
        let spouts = self.components.iter().filter(|it| it.is_spout);
        spouts.map(|spout| status(spout, self.guarantee_of(spout))).collect()
    }

    /// The guarantee that each sink gets. A sink is a bolt that no other bolt reads.
    pub fn sinks(&self) -> Vec<SinkStatus> {
        let mut is_read = vec![false; self.components.len()];
        let sources = self.components.iter().flat_map(|it| &it.inputs);
        sources.filter_map(|input| input.component).for_each(|it| is_read[it as usize] = true);
        let spouts = self.components.iter().filter(|it| it.is_spout);
        let reaches =
            Vec::from_iter(spouts.map(|spout| (spout, self.reached_from(|it| it.id == spout.id))));
        let sinks = (0..is_read.len()).filter(|&at| !self.components[at].is_spout && !is_read[at]);
        let of_sink = |at: usize| {
            let spouts =
                Vec::from_iter(reaches.iter().filter(|(_, reach)| reach[at]).map(|(it, _)| *it));
            status(&self.components[at], self.guarantee_through(&self.components[at], &spouts))
        };
        sinks.map(of_sink).collect()
    }

    fn guarantee_of(&self, spout: &Component) -> (Guarantee, String) {
        let own = spout.is_users_own();
        let (guarantee, why) = match (self.guarantee(), &spout.best_guarantee) {
            (AtMostOnce, _) => (AtMostOnce, UNTRACKED),
            (_, Some(best_guarantee)) => (best_guarantee.guarantee(), &*best_guarantee.why),
            (AtLeastOnce, _) if spout.replays_itself => {
                (AtLeastOnce, "but only if it sends failed tuples again (`replay: spout`)")
            }
            (ExactlyOnce, _) if spout.replays_itself => (
                AtLeastOnce,
                "it sends again for itself what was not acked, unless it gives positions",
            ),
            (guarantee, _) if own => {
                (guarantee, "after a crash of its own worker, only if it gives positions")
            }
            (AtLeastOnce, _) => (AtLeastOnce, "after a crash it goes back to its saved position"),
            (ExactlyOnce, _) => (ExactlyOnce, "after a crash it goes back to the last checkpoint"),
        };
        (guarantee, why.into())
    }

    /// A sink gets no more than the weakest of its `spouts` gives.
    fn guarantee_through(&self, sink: &Component, spouts: &[&Component]) -> (Guarantee, String) {
        let (mut guarantee, why) = self.guarantee_at(sink);
        let mut why = why.to_owned();
        let weakest = spouts.iter().map(|it| (self.guarantee_of(it), &it.id));
        let weakest = weakest.min_by_key(|((given, _), _)| strength(*given));
        let replayer = spouts.iter().find(|it| it.replays_itself);
        if let Some(((given, cause), id)) =
            weakest.filter(|it| strength(it.0.0) < strength(guarantee))
        {
            (guarantee, why) = (given, format!("`{id}` gives no more, since {cause}"));
        } else if let (AtLeastOnce, Some(Component { id, .. })) = (self.guarantee(), replayer) {
            why += &format!("; but only if `{id}` sends failed tuples again (`replay: spout`)");
        } else if let Some(Component { id, .. }) = spouts.iter().find(|it| it.is_users_own())
            && self.guarantee() == ExactlyOnce
        {
            why += &format!("; but only if `{id}` gives positions");
        }
        if let Some(Component { id, .. }) = spouts.iter().find(|it| it.shed_micros.is_some()) {
            why += &format!("; and what `{id}` sheds never comes");
        }
        (guarantee, why)
    }

    fn guarantee_at<'a>(&self, sink: &'a Component) -> (Guarantee, &'a str) {
        match (self.guarantee(), sink.commit(), &sink.best_guarantee) {
            (AtMostOnce, ..) => (AtMostOnce, UNTRACKED),
            (_, _, Some(best_guarantee)) => (best_guarantee.guarantee(), &best_guarantee.why),
            (AtLeastOnce, ..) if !sink.upsert_key.is_empty() => (
                AtLeastOnce,
                "after a crash the last rows are written again in their order, and end on the newest",
            ),
            (AtLeastOnce, ..) => (AtLeastOnce, "what fails is replayed, so a tuple may come twice"),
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
        }
    }
}

fn strength(guarantee: Guarantee) -> u8 {
    match guarantee {
        AtMostOnce => 0,
        AtLeastOnce => 1,
        ExactlyOnce => 2,
    }
}

fn status(component: &Component, (guarantee, why): (Guarantee, String)) -> SinkStatus {
    SinkStatus { id: component.id.clone(), guarantee: guarantee.into(), why }
}
