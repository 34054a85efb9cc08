//! Carries out `gale reset-watermark`.

use gale_operator::suggest;

use super::Lifecycle;
use crate::clock::Now;
use crate::error::RequestError;

impl Lifecycle {
    /// Forgets a spout's watermark. A running topology drains first, as for a rebalance. For a
    /// topology that has ended, only the stored event times are forgotten.
    pub fn reset_watermark(
        &mut self,
        spout: String,
        (request, wait): (u64, Option<u64>),
        now: Now,
    ) -> Result<(), RequestError> {
        let topology = self.topology().clone();
        let timed = topology.components.iter().filter(|it| it.event_time.is_some());
        let timed = Vec::from_iter(timed.map(|it| it.id.as_str()));
        if !timed.contains(&spout.as_str()) {
            let help =
                if timed.is_empty() { "it has none".into() } else { suggest(&spout, &timed) };
            let name = &topology.name;
            return Err(RequestError::Invalid(format!(
                "`{name}` has no spout `{spout}` with `event_time`; {help}"
            )));
        }
        let spouts = vec![spout];
        if self.record.plan.is_some() && !self.has_ended() {
            self.redefine(self.changeable()?.clone(), request, wait, now);
            self.record.change.iter_mut().for_each(|it| it.reset_watermarks.clone_from(&spouts));
            return Ok(());
        }
        if self.record.starts_from.is_some() {
            let why = "has yet to start from its savepoint; reset the watermark once it runs";
            return Err(RequestError::Conflict(format!("`{}` {why}", topology.name)));
        }
        self.forget_event_times(&spouts);
        self.record_request(request, true);
        Ok(())
    }

    pub(super) fn forget_event_times(&mut self, spouts: &[String]) {
        self.progress.reset_watermarks(spouts, &self.topology().clone());
        self.has_progressed = true;
        self.events.extend(spouts.iter().map(|id| format!("the watermark of `{id}` is reset")));
    }
}
