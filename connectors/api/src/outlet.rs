//! What every bolt that sends records over a network has in common.

use std::mem;
use std::ops::Range;

use bytes::Bytes;
use gale_formats::Writer;
use gale_operator::{Bolt, Committer, Fault, Inputs, Output, Refusals, Refused, async_trait};
use gale_tuple::abi::Action;
use gale_tuple::{Reader, write};

/// Staged output is this byte, and then each record as MessagePack bytes. It is a stored format.
const VERSION: u8 = 1;

/// Records, each with its line end.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Records {
    text: Vec<u8>,
    ends: Vec<usize>,
}

impl Records {
    pub fn count(&self) -> usize {
        self.ends.len()
    }

    pub fn text(&self, records: Range<usize>) -> &[u8] {
        let start = |index: usize| index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.text[start(records.start)..start(records.end)]
    }

    fn stage(&self, staged: &mut Vec<u8>) {
        for index in 0..self.count() {
            staged.extend(staged.is_empty().then_some(VERSION));
            write::bytes(staged, self.text(index..index + 1));
        }
    }

    fn unstage(staged: &[u8]) -> Result<Self, String> {
        let rest = staged.strip_prefix(&[VERSION]);
        let mut reader = Reader::new(rest.ok_or("its staged output is from a later release")?);
        let mut records = Self::default();
        while !reader.rest().is_empty() {
            let record = reader.read::<&[u8]>().map_err(|_| "its staged output is damaged")?;
            records.text.extend_from_slice(record);
            records.ends.push(records.text.len());
        }
        Ok(records)
    }
}

#[derive(Debug, Default)]
pub struct Progress {
    /// How many records, from the first, have been taken or refused.
    pub done: usize,
    /// Those that the destination will never take, and why.
    pub refused: Vec<(usize, String)>,
}

#[async_trait]
pub trait Courier: Send {
    /// Its host and port.
    fn destination(&self) -> String;

    /// Goes on from `progress`, and keeps that true whatever it returns.
    async fn send(&mut self, records: &Records, progress: &mut Progress) -> Result<(), Fault>;

    /// Whether `send` can refuse single records.
    fn may_refuse(&self) -> bool;

    /// All records have been sent, and the process may exit after this call.
    async fn settle(&mut self) {}
}

/// Sends each batch before it returns, so that nothing unsent is ever acked; or else stages it.
pub struct Outlet<C> {
    writer: Box<dyn Writer>,
    courier: C,
    /// Present if records are kept back for a commit.
    staged: Option<Vec<u8>>,
    /// How many of its own pieces await their commit.
    uncommitted: usize,
    /// How many records of the oldest are behind it, after a `Retry`.
    committed: usize,
    refusals: Refusals,
    /// Whether input has ended or drained, and the courier has yet to settle.
    is_closing: bool,
}

impl<C: Courier> Outlet<C> {
    pub fn new(writer: Box<dyn Writer>, courier: C, stages: bool) -> Self {
        let (staged, refusals) = (stages.then(Vec::new), Refusals::default());
        Self { writer, courier, staged, uncommitted: 0, committed: 0, refusals, is_closing: false }
    }

    async fn settle_if_committed(&mut self) {
        if self.is_closing && self.uncommitted == 0 && self.staged_bytes() == 0 {
            self.courier.settle().await;
            self.is_closing = false;
        }
    }
}

#[async_trait]
impl<C: Courier> Bolt for Outlet<C> {
    async fn process(&mut self, inputs: &Inputs<'_>, out: &mut Output) -> Result<(), Fault> {
        let (mut records, mut ids, mut rejected) = (Records::default(), Vec::new(), Vec::new());
        self.writer.prepare(inputs);
        for (id, input, row) in inputs.iter() {
            let start = records.text.len();
            if let Err(cause) = self.writer.write(input, row, &mut records.text) {
                records.text.truncate(start);
                rejected.push((id, cause));
            } else {
                records.ends.push(records.text.len());
                ids.push(id);
            }
        }
        let (mut progress, mut result) = (Progress::default(), Ok(()));
        match &mut self.staged {
            Some(staged) => records.stage(staged),
            None => result = self.courier.send(&records, &mut progress).await,
        }
        if let Some(first_left) = ids.get(progress.done).filter(|_| result.is_err()) {
            out.taken = Some((first_left.0 - inputs.first.0) as usize);
            rejected.retain(|(id, _)| id.0 < first_left.0);
        }
        rejected.extend(progress.refused.into_iter().map(|(index, cause)| (ids[index], cause)));
        out.actions.extend(rejected.into_iter().map(|(id, why)| Action::Reject(id, why.into())));
        result
    }

    async fn last_flush(&mut self, _out: &mut Output) -> Result<(), Fault> {
        self.is_closing = true;
        self.settle_if_committed().await;
        Ok(())
    }

    fn waits_on_outside(&self) -> bool {
        true
    }

    fn committer(&mut self) -> Option<&mut dyn Committer> {
        Some(self)
    }
}

#[async_trait]
impl<C: Courier> Committer for Outlet<C> {
    fn staged_bytes(&self) -> usize {
        self.staged.as_ref().map_or(0, Vec::len)
    }

    fn take_staged(&mut self) -> Vec<u8> {
        self.uncommitted += 1;
        self.staged.as_mut().map(mem::take).unwrap_or_default()
    }

    async fn commit(&mut self, staged: Bytes) -> Result<(), Fault> {
        let records = Records::unstage(&staged).map_err(Fault::Fatal)?;
        let mut progress = Progress { done: self.committed, ..Progress::default() };
        let result = self.courier.send(&records, &mut progress).await;
        let refused = progress.refused.into_iter().map(|(index, error)| Refused {
            destination: self.courier.destination(),
            error,
            parts: Vec::new(),
            raw: records.text(index..index + 1).into(),
        });
        self.refusals.records.extend(refused);
        self.committed = if result.is_ok() { 0 } else { progress.done };
        result?;
        // Pieces from before it opened are committed before it has any of its own.
        self.uncommitted = self.uncommitted.saturating_sub(1);
        self.settle_if_committed().await;
        Ok(())
    }

    fn refusals(&mut self) -> Option<&mut Refusals> {
        self.courier.may_refuse().then_some(&mut self.refusals)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_version_is_read_as_it_was_written() {
        let (stored, mut staged) = (b"\x01\xc4\x02a\n\xc4\x04b\nc\n", Vec::new());
        let records = Records { text: b"a\nb\nc\n".into(), ends: vec![2, 6] };
        records.stage(&mut staged);
        assert_eq!(staged, stored);
        assert_eq!(Records::unstage(stored), Ok(records));
        assert!(Records::unstage(&stored[..7]).is_err() && Records::unstage(b"\x02").is_err());
    }
}
