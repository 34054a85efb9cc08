//! The time that is handed to the state machines, which never read a clock themselves.

use std::time::Duration;

#[derive(Clone, Copy, Debug, Default)]
pub struct Now {
    /// How long this leader has been running. It stands still while the leader is frozen or waits
    /// for its store, so that no lease runs out merely because nobody was listening.
    pub uptime: Duration,
    /// Microseconds since the Unix epoch, for what must outlast a leader.
    pub wall: u64,
}
