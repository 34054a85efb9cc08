//! Who is tapping and tracing a topology, and what has been found for them.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use gale_proto::{ProbeResults, Probes, Sample, Topology, Trace};
use prost::Message;

use super::traces::TraceAssembler;
use crate::clock::Now;
use crate::lifecycle::Lifecycle;

/// Sampling ends this long after the last request, so nobody has to turn it off.
const LEASE: Duration = Duration::from_secs(5);

const MAX_TAP_RATE: u32 = 1000;
const MAX_TRACE_RATE: u32 = 100;
const RECENT_BYTES: usize = 4 << 20;

#[derive(Debug, Default)]
pub struct Probing {
    /// When each lease ends. The key is the tapped component, or `None` for tracing, and the rate.
    leases: BTreeMap<(Option<String>, u32), Duration>,
    /// Goes up whenever the probes in the workers' orders change.
    pub version: u64,
    samples: RecentItems<Sample>,
    assembler: TraceAssembler,
    traces: RecentItems<Trace>,
}

impl Probing {
    /// Renews a tap. Returns the next cursor, and the samples since the cursor `after`.
    pub fn tap(
        &mut self,
        component: &str,
        rate: u32,
        after: Option<u64>,
        now: Now,
    ) -> (u64, Vec<Sample>) {
        self.renew(Some(component.into()), rate.clamp(1, MAX_TAP_RATE), now);
        self.samples.read(after, |sample| sample.component == component)
    }

    pub fn trace(&mut self, rate: u32, after: Option<u64>, now: Now) -> (u64, Vec<Trace>) {
        self.renew(None, rate.clamp(1, MAX_TRACE_RATE), now);
        self.traces.read(after, |_| true)
    }

    pub fn add(&mut self, findings: ProbeResults, lifecycle: &Lifecycle, now: Now) {
        if !self.leases.is_empty() {
            findings.samples.into_iter().for_each(|sample| self.samples.push(sample, now));
            self.assembler.add(findings.spans, lifecycle, now);
        }
    }

    pub fn advance(&mut self, lifecycle: &Lifecycle, now: Now) {
        let ended = self.leases.extract_if(.., |_, until| *until <= now.uptime).count();
        self.version += ended as u64;
        if self.leases.is_empty() {
            (self.samples, self.assembler, self.traces) = Default::default();
        }
        self.assembler
            .take_finished(lifecycle, now)
            .into_iter()
            .for_each(|it| self.traces.push(it, now));
    }

    /// The probes that workers should run. Users who watch the same thing share the highest of
    /// their rates.
    pub fn orders(&self, topology: &Topology) -> Probes {
        let mut probes = Probes::default();
        for (id, rate) in self.leases.keys() {
            let meant = topology
                .components
                .iter()
                .filter(|it| id.as_ref().map_or(it.is_spout, |id| *id == it.id));
            let rates =
                meant.map(|it| (it.id.clone(), f64::from(*rate) / f64::from(it.parallelism)));
            if id.is_some() { &mut probes.taps } else { &mut probes.traces }.extend(rates);
        }
        probes
    }

    fn renew(&mut self, component: Option<String>, rate: u32, now: Now) {
        self.version +=
            u64::from(self.leases.insert((component, rate), now.uptime + LEASE).is_none());
    }
}

/// A bounded buffer of the latest items. Each item has a cursor, which is higher than any cursor of
/// an earlier leader.
#[derive(Debug, Default)]
struct RecentItems<T> {
    items: VecDeque<(u64, T)>,
    bytes: usize,
}

impl<T: Message + Clone> RecentItems<T> {
    fn push(&mut self, item: T, now: Now) {
        self.bytes += item.encoded_len();
        self.items.push_back((now.wall.max(self.last() + 1), item));
        while let Some((_, oldest)) = self.items.pop_front_if(|_| self.bytes > RECENT_BYTES) {
            self.bytes -= oldest.encoded_len();
        }
    }

    fn read(&self, after: Option<u64>, is_wanted: impl Fn(&T) -> bool) -> (u64, Vec<T>) {
        let after = after.unwrap_or(self.last());
        let new = self.items.iter().filter(|(number, item)| *number > after && is_wanted(item));
        (self.last().max(after), new.map(|(_, item)| item.clone()).collect())
    }

    fn last(&self) -> u64 {
        self.items.back().map_or(0, |(number, _)| *number)
    }
}
