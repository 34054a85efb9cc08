//! A topology's side of the dead-letter queue: its cap, and replays.
//!
//! A replay is a plan with one more spout, so replayed letters have the topology's own guarantee.
//! The letters leave storage only once that spout's saved position is past the last of them.

use gale_operator::units::{format_count, format_size};
use gale_proto::submit::Mode;
use gale_proto::{REPLAY_ID, Replay, ReplayPosition, State};
use gale_tuple::Reader;
use prost::Message;

use super::Lifecycle;
use crate::clock::Now;
use crate::error::RequestError;

impl Lifecycle {
    /// Begins a replay of the dead letters. A topology that has finished starts again, and its own
    /// spouts then emit nothing.
    pub fn replay(
        &mut self,
        request: u64,
        wait: Option<u64>,
        now: Now,
    ) -> Result<(), RequestError> {
        let name = self.topology().name.clone();
        if self.ended_replay().is_some() {
            return Err(RequestError::Busy(format!("`{name}` is ending a replay")));
        }
        if self.has_ended() && self.record.end() == State::Finished {
            let definition = self.record.definition.clone().unwrap_or_default();
            *self = Self::submitted(definition, (Mode::Resume, None), Some(self), request)?;
            self.record.only_replays = true;
        } else {
            let definition = self.changeable()?.clone();
            if self.open_replay().is_some() {
                return Err(RequestError::Conflict(format!(
                    "`{name}` is replaying dead letters already"
                )));
            }
            self.redefine(definition, request, wait, now);
        }
        self.record_mut().replay = Some(Replay { id: request, ..Replay::default() });
        self.events.push("replaying its dead letters".into());
        Ok(())
    }

    /// The replay whose letters have all been acked or failed, and are still to be deleted.
    pub fn ended_replay(&self) -> Option<Replay> {
        self.replay_position().filter(|replay| replay.is_done)
    }

    pub fn close_replay(&mut self) {
        let Some(replay) = self.ended_replay() else { return };
        self.note_letters_removed(replay.fed + replay.kept + replay.passed);
        self.record_mut().replay = Some(replay);
        let fed = format_count(replay.fed, "dead letter");
        self.events.push(format!("replayed {fed}, and no bolt could take {} more", replay.kept));
    }

    /// `cap` is set if the topology's dead letters have reached the cap. No letter is ever evicted,
    /// so the spouts must pause.
    pub fn set_dead_letter_cap(&mut self, cap: Option<u64>) {
        if self.record.dead_letter_cap != cap && !self.has_ended() {
            self.record_mut().dead_letter_cap = cap;
            let event = self
                .dead_letter_cap_reason()
                .unwrap_or("its dead letters are under their cap again".into());
            self.events.push(event);
        }
    }

    pub fn note_letters_removed(&mut self, letters: u64) {
        (self.progress.removed_letters, self.has_progressed) =
            (self.progress.removed_letters + letters, true);
    }

    pub(super) fn dead_letter_cap_reason(&self) -> Option<String> {
        let (name, cap) = (&self.topology().name, format_size(self.record.dead_letter_cap?));
        Some(format!(
            "it is paused, because its parked dead letters have reached {cap} (Nimbus's `--max-parked`); \
             fix it and use `gale dead-letters {name} --replay`, or take them out with `--clear`"
        ))
    }

    pub fn open_replay(&self) -> Option<u64> {
        self.record.replay.filter(|replay| !replay.is_done).map(|replay| replay.id)
    }

    pub(super) fn replay_status(&self) -> Option<Replay> {
        self.replay_position().map(|it| Replay { is_done: false, ..it }).or(self.record.replay)
    }

    fn replay_position(&self) -> Option<Replay> {
        let (id, saved) = (self.open_replay()?, self.progress.positions.get(REPLAY_ID)?);
        let bytes: &[u8] = Reader::new(saved.splits.get(REPLAY_ID)?).read().ok()?;
        ReplayPosition::decode(bytes).ok()?.replay.filter(|replay| replay.id == id)
    }
}
