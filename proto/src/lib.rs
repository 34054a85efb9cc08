//! The messages, ids and gRPC plumbing that Gale's daemons share.

mod access;
mod activity;
mod carry;
mod checkpoint;
mod errors;
mod guarantees;
mod ids;
mod insight;
mod keys;
mod listener;
mod locator;
mod record;
mod reopen;
pub mod tls;
mod topology;
pub mod transport;
pub mod uplink;
pub mod version;

#[allow(clippy::all)]
mod generated {
    tonic::include_proto!("gale.v1");
}

pub use access::{Access, Link, Token};
pub use activity::Latencies;
pub use checkpoint::BlobName;
pub use errors::ErrorGroups;
pub use generated::*;
pub use ids::{Epoch, TaskId, child_edge};
pub use listener::{Caller, Listener};
pub use locator::{Locator, NoLeader};
pub use record::{follow_renames, times_of};
pub use reopen::OpenSettings;

/// How often supervisors and workers report, even with nothing new to say.
pub const HEARTBEAT: std::time::Duration = std::time::Duration::from_secs(1);

/// The id of the hidden bolt that stores dead letters in the dead-letter queue. No component may
/// have this id.
pub const DEAD_LETTER_SINK_ID: &str = "dead-letters";

/// The kind of the bolt that Gale adds before a sink that upserts.
pub const MATERIALIZE: &str = "materialize";

/// The id of the hidden spout that replays dead letters, and the name of its one split.
pub const REPLAY_ID: &str = "dead-letters.replay";

/// Microseconds since the Unix epoch.
pub fn wall_micros() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64
}

impl Cause {
    /// Whether another try would end the same way.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Rejected | Self::TooLarge | Self::Late)
    }
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Active => "active",
            Self::Inactive => "inactive",
            Self::Rebalancing => "rebalancing",
            Self::Killing => "killing",
            Self::Finished => "finished",
            Self::Failed => "failed",
            Self::Killed => "killed",
        }
    }

    pub fn has_ended(self) -> bool {
        matches!(self, Self::Finished | Self::Failed | Self::Killed)
    }
}

impl SupervisorStatus {
    pub fn state_name(&self) -> &'static str {
        match (self.is_connected, self.is_drained, self.used) {
            (_, true, 0) => "drained",
            (_, true, _) => "draining",
            (true, ..) => "ready",
            (false, ..) => "away",
        }
    }
}
