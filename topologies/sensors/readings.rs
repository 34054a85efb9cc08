use std::time::Duration;

use gale_sdk::{Context, Next, Output, Positions, Result, Spout, Time};

gale_sdk::export!(Readings);

const SECOND: i64 = 1_000_000;
const PERIOD: i64 = 5 * SECOND;

/// Noon on 1 May 2024, UTC.
const PAST: i64 = 1_714_564_800 * SECOND;

/// Made-up readings that are the same on every run. Most are some seconds old, and a few minutes.
#[derive(Default)]
struct Readings {
    sensors: i64,
    is_live: bool,
    start: i64,
    sent: i64,
    total: i64,
}

impl Spout for Readings {
    fn open(&mut self, context: &Context) -> Result {
        (self.sensors, self.is_live) = (context.option("sensors")?, context.option("live")?);
        self.start = if self.is_live { Time::now().0 } else { PAST };
        let is_wanted = context.option::<String>("instead")? == "/dev/null" && context.task() == 0;
        self.total = match (is_wanted && self.sensors > 0, self.is_live) {
            (false, _) => 0,
            (_, true) => i64::MAX,
            _ => self.sensors * context.option::<i64>("minutes")? * 60 * SECOND / PERIOD,
        };
        Ok(())
    }

    fn resume(&mut self, saved: &Positions) -> Result {
        if let Some([start, sent]) = saved.get::<Vec<i64>>("readings")?.as_deref() {
            (self.start, self.sent) = (*start, *sent);
        }
        Ok(())
    }

    fn positions(&self) -> Positions {
        match self.total {
            0 => Positions::new(),
            _ => Positions::new().with("readings", vec![self.start.into(), self.sent.into()]),
        }
    }

    fn next(&mut self, out: &mut Output) -> Result<Next> {
        if self.sent >= self.total {
            return Ok(Next::Ended);
        }
        let (round, sensor) = (self.sent / self.sensors, self.sent % self.sensors);
        let arrival = self.start + round * PERIOD + sensor * PERIOD / self.sensors;
        if self.is_live
            && let Ok(wait @ 1..) = u64::try_from(arrival - Time::now().0)
        {
            return Ok(Next::Wait(Duration::from_micros(wait)));
        }
        let dice = scramble(self.sent);
        let delay = dice / 1000 % if dice % 1000 == 0 { 180 * SECOND } else { 4 * SECOND };
        let value = (150 + sensor % 100 + dice % 21) as f64 / 10.0;
        self.sent += 1;
        out.emit((format!("s{sensor}"), Time((arrival - delay) / 1000 * 1000), value))?;
        Ok(Next::More)
    }
}

/// A number of 0 or more that looks random.
fn scramble(n: i64) -> i64 {
    let mix = |bits: u64| (bits ^ (bits >> 31)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mix(mix(n as u64 + 1)) >> 1) as i64
}
