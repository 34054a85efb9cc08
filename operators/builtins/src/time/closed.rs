//! How far a bolt has closed time, and the record in which checkpoints keep that.
//!
//! Each key group has a built-in's record named `0`, whose value is the closed time as a MessagePack
//! int. This is a stored format.

use gale_state::State;
use gale_tuple::{Reader, write};

/// The time up to which a bolt has emitted its results and dropped their state. A tuple that needs
/// state from before this time is late, whatever the watermark of its own split says.
#[derive(Debug)]
pub struct ClosedTime {
    /// The name of the record.
    record: Vec<u8>,
    time: i64,
    /// The value of `time` while nothing is closed. A reset stores it, so a bolt must not change it.
    initial: i64,
    /// The value in the records of every key group, or `None` if they must be written again.
    saved: Option<i64>,
    /// The last watermark while the bolt handles the end of input, and `i64::MAX` at other times.
    final_watermark: i64,
}

impl ClosedTime {
    pub fn new(initial: i64) -> Self {
        Self::in_record(vec![0], initial)
    }

    /// Keeps another such time, in a record of another name.
    pub fn in_record(record: Vec<u8>, initial: i64) -> Self {
        Self { record, time: initial, initial, saved: Some(initial), final_watermark: i64::MAX }
    }

    #[inline]
    pub fn get(&self) -> i64 {
        self.time
    }

    #[inline]
    pub fn advance_to(&mut self, time: i64) {
        self.time = self.time.max(time);
    }

    /// Notes that the bolt has closed a period, such as a window.
    ///
    /// A period that starts after the final watermark closes only because the input has ended. It
    /// leaves the closed time alone, or future-dated tuples would make those of a later run late.
    #[inline]
    pub fn close_period(&mut self, start: i64, end: i64) {
        if start <= self.final_watermark {
            self.advance_to(end);
        }
    }

    /// Sets the watermark at which the input has ended, until `clear_final_watermark`.
    pub fn set_final_watermark(&mut self, watermark: i64) {
        self.final_watermark = watermark;
    }

    pub fn clear_final_watermark(&mut self) {
        self.final_watermark = i64::MAX;
    }

    /// Reopens all time, because the watermark has gone back.
    pub fn reset(&mut self) {
        if self.time != self.initial {
            (self.time, self.saved) = (self.initial, None);
        }
    }

    /// Writes the record to every key group of the task, unless the records are up to date.
    pub fn save(&mut self, state: &mut State) {
        if self.saved.replace(self.time) != Some(self.time) {
            let mut value = Vec::new();
            write::int(&mut value, self.time);
            for group in state.key_group_range() {
                state.put_builtin_record(group, &[&self.record], Some(&value));
            }
        }
    }

    /// Takes the latest time among the key groups, which may come from several tasks after a rescale.
    pub fn load(&mut self, state: &mut State) {
        for group in state.key_group_range() {
            match state.builtin_record(group, &[&self.record]).map(|it| Reader::new(it).read()) {
                Some(Ok(time)) => self.advance_to(time),
                Some(Err(error)) => state.report_malformed(error),
                None => {}
            }
        }
    }
}
