//! A guest as a spout or a bolt.

use std::borrow::Cow;
use std::time::Duration;

use gale_operator::{Bolt, Fault, Inputs, Next, Output, Positions, Spout, Stateful, async_trait};
use gale_tuple::Value;
use gale_tuple::abi::{Action, Event, Outcome, Setup};
use tokio::time::{Instant, sleep_until};

use crate::instance::{self, Instance};
use crate::state::KeyedState;
use crate::{floats, reply};

/// A spout that has nothing to emit is asked again after a wait that doubles from the first of
/// these to the second.
const IDLE_MIN: Duration = Duration::from_millis(1);
const IDLE_MAX: Duration = Duration::from_millis(100);

pub struct GuestTask {
    instance: Instance,
    setup: Setup,
    idle_wait: Duration,
    idle_until: Instant,
    /// The latest positions that a spout has reported.
    positions: Positions,
    /// When a bolt has asked to be woken.
    wake_at: Option<Instant>,
}

impl GuestTask {
    pub async fn open(
        mut instance: Instance,
        setup: &Setup,
        state: Option<&Stateful>,
    ) -> Result<Self, Fault> {
        instance.describe().await.map_err(Fault::Crashed)?;
        let (idle_until, positions) = (Instant::now(), Positions::new());
        let mut task = Self {
            instance,
            setup: setup.clone(),
            idle_wait: IDLE_MIN,
            idle_until,
            positions,
            wake_at: None,
        };
        let knows_decimals = task.instance.knows_decimals();
        *task.instance.keyed_state() =
            state.map(|state| KeyedState::new(state, setup, knows_decimals));
        let told = if knows_decimals { setup.clone() } else { floats::in_setup(setup.clone()) };
        task.call_expecting_done(&Event::Open(Box::new(told)), &mut Output::default()).await?;
        task.instance.keyed_state().iter_mut().for_each(|keyed_state| keyed_state.is_open = true);
        Ok(task)
    }

    /// Makes a call, and returns its outcome unless that is a fault.
    async fn call(
        &mut self,
        event: &Event,
        inputs: Option<&Inputs<'_>>,
        out: &mut Output,
    ) -> Result<Outcome, Fault> {
        let mut encoded = Vec::new();
        let mut rows = Cow::from(inputs.map_or(&[][..], |inputs| inputs.rows));
        match (self.instance.keyed_state(), inputs) {
            (Some(keyed_state), Some(inputs)) => {
                let keyed;
                (keyed, rows) = keyed_state.begin_with(inputs).map_err(Fault::Fatal)?;
                keyed.write(&mut encoded);
            }
            (keyed_state, _) => {
                keyed_state.iter_mut().for_each(KeyedState::begin);
                event.write(&mut encoded);
            }
        }
        let reply = self.instance.call(encoded, &rows).await.map_err(Fault::Crashed);
        let limit = self.instance.reply_limit;
        let mut outcome = reply.and_then(|it| {
            let outcome = reply::read(it, &self.setup.streams, limit, out).map_err(malformed)?;
            reply::check_forwarded(out, inputs, &self.setup).map(|()| outcome).map_err(malformed)
        });
        if let (Some(keyed_state), Some(inputs)) = (self.instance.keyed_state(), inputs) {
            outcome = outcome.and_then(|it| {
                keyed_state.commit(inputs, &it, out).map(|()| it).map_err(malformed)
            });
            outcome = outcome.inspect_err(|_| keyed_state.abort());
        }
        let outcome = outcome?;
        self.take_host_actions(out)?;
        match outcome {
            Outcome::Failed(error) => Err(Fault::Failed(error)),
            Outcome::Retry { taken, error } => {
                out.taken = Some(taken as usize);
                Err(Fault::Retry(error))
            }
            outcome => Ok(outcome),
        }
    }

    /// Takes the actions that are for the host and not for the engine off the end of `out`.
    fn take_host_actions(&mut self, out: &mut Output) -> Result<(), Fault> {
        let is_for_host =
            |last: &mut _| matches!(last, Action::Positions(_) | Action::WakeAfter(_));
        match out.actions.pop_if(is_for_host) {
            Some(Action::Positions(map)) => {
                let Value::Map(splits) = *map else {
                    return Err(malformed("positions must be a map".into()));
                };
                self.positions = splits.into_iter().collect();
            }
            Some(Action::WakeAfter(micros)) => {
                self.wake_at = Instant::now().checked_add(Duration::from_micros(micros));
            }
            _ => {}
        }
        Ok(())
    }

    async fn call_expecting_done(&mut self, event: &Event, out: &mut Output) -> Result<(), Fault> {
        match self.call(event, None, out).await? {
            Outcome::Done { .. } => Ok(()),
            other => Err(malformed(format!("this call cannot end in {other:?}"))),
        }
    }
}

fn malformed(cause: String) -> Fault {
    Fault::Crashed(instance::malformed(cause))
}

#[async_trait]
impl Bolt for GuestTask {
    async fn process(&mut self, inputs: &Inputs<'_>, out: &mut Output) -> Result<(), Fault> {
        let event = Event::Process { first: inputs.first, runs: inputs.runs.to_vec() };
        match self.call(&event, Some(inputs), out).await? {
            Outcome::Done { taken } if (1..=inputs.count()).contains(&(taken as usize)) => {
                out.taken = Some(taken as usize);
                Ok(())
            }
            other => Err(malformed(format!(
                "a call with {} inputs cannot end in {other:?}",
                inputs.count()
            ))),
        }
    }

    async fn tick(&mut self, out: &mut Output) -> Result<(), Fault> {
        self.call_expecting_done(&Event::Tick, out).await
    }

    async fn flush(&mut self, out: &mut Output) -> Result<(), Fault> {
        self.call_expecting_done(&Event::Flush, out).await
    }

    async fn finish(&mut self, out: &mut Output) -> Result<(), Fault> {
        self.call_expecting_done(&Event::Finish, out).await
    }

    async fn ready(&mut self) {
        match self.wake_at {
            Some(due) if due <= Instant::now() => {}
            Some(due) => sleep_until(due).await,
            None => std::future::pending().await,
        }
    }

    async fn wake(&mut self, out: &mut Output) -> Result<(), Fault> {
        // A tick or a flush may have come first, and moved `wake_at`.
        if self.wake_at.is_some_and(|due| due > Instant::now()) {
            return Ok(());
        }
        self.wake_at = None;
        self.call_expecting_done(&Event::Wake, out).await
    }
}

#[async_trait]
impl Spout for GuestTask {
    async fn start(&mut self, saved: &Positions) -> Result<(), Fault> {
        let event = Event::Resume(Value::Map(saved.clone().into_iter().collect()));
        let resumed = self.call_expecting_done(&event, &mut Output::default()).await;
        resumed.map_err(|fault| Fault::Fatal(format!("cannot resume: {fault}")))
    }

    fn positions(&self) -> Positions {
        self.positions.clone()
    }

    async fn next(&mut self, max: usize, out: &mut Output) -> Result<Next, Fault> {
        let outcome = self.call(&Event::Next { max: max as u32 }, None, out).await?;
        if !out.actions.is_empty() {
            self.idle_wait = IDLE_MIN;
        }
        let wait = match outcome {
            Outcome::Ended => return Ok(Next::Ended),
            Outcome::Done { .. } if !out.actions.is_empty() => return Ok(Next::More),
            Outcome::Idle(Some(micros)) => Duration::from_micros(micros.into()),
            _ => {
                let next_wait = (self.idle_wait * 2).min(IDLE_MAX);
                std::mem::replace(&mut self.idle_wait, next_wait)
            }
        };
        self.idle_until = Instant::now() + wait;
        Ok(Next::Idle)
    }

    async fn ready(&mut self) {
        sleep_until(self.idle_until).await;
    }

    fn wants_acks(&self) -> bool {
        true
    }

    async fn settled(
        &mut self,
        acked: Vec<i64>,
        failed: Vec<i64>,
        out: &mut Output,
    ) -> Result<(), Fault> {
        self.call_expecting_done(&Event::Settled { acked, failed }, out).await
    }
}
